"""Declaration and validation of settings. Each package declares its own in its `settings.py`."""
