"""Conversion between linear abundances and the scale of an input file."""

import numpy as np

LOG_BASES = {"log2": 2.0, "ln": np.e, "log10": 10.0}
SCALES = ("linear", *LOG_BASES, "other")


def convert_to_abundances(values: np.ndarray, scale: str) -> np.ndarray:
    """Return `values` with a logarithmic `scale` inverted, or with negative values clipped to 0 on the linear scale."""
    if scale == "linear" and (values < 0).any():
        return np.maximum(values, 0)
    return LOG_BASES[scale] ** values if scale in LOG_BASES else values


def convert_to_scale(abundances: np.ndarray, scale: str) -> np.ndarray:
    """Return linear `abundances` on `scale`, one of SCALES. This is the inverse of `convert_to_abundances`."""
    return np.log(abundances) / np.log(LOG_BASES[scale]) if scale in LOG_BASES else abundances
