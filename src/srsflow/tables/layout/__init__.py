"""Stage 2: detection of the header, comment lines, data rows and orientation."""
