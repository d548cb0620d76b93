"""Constants shared by preprocessing and the models."""

# Minimum number of rows behind a stored parameter. A mixture component with fewer rows would be degenerate and
# would disclose those subjects' values.
MIN_SUPPORT = 5
