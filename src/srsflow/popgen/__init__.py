"""Population genetics: selection statistics and simulation."""
