"""The analysis kinds. Each is a package with the modules `settings`, `kind`, `evaluate`, `figures` and `summary`."""
