"""Readers of the UK Biobank and NHANES data for the HbA1c experiment."""
