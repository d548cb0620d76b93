"""Figures, drawn from result tables. No other package imports matplotlib."""
