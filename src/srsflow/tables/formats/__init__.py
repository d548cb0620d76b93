"""Stage 1: decoding of a file into rows of cells."""
