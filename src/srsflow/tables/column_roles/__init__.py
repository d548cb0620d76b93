"""Stage 4: classification of columns as attributes, label, identifiers, subjects or metadata."""
