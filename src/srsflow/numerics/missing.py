"""Reductions that skip NaN and give NaN, with no warning, where nothing is observed."""

import numpy as np

MAD_TO_SD = 1.4826


def compute_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean of the observed values along `axis`."""
    missing = np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(missing, 0, values).sum(axis) / (~missing).sum(axis)


def compute_median(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The median of the observed values along `axis`, which must not be empty."""
    ordered = np.sort(values, axis)
    count = (~np.isnan(values)).sum(axis, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, index, axis) for index in ((count - 1) // 2, count // 2))
    return (lower + upper).squeeze(axis) / 2


def compute_variance(values: np.ndarray, parameter_count: np.ndarray | int = 1) -> np.ndarray:
    """Each column's variance, with `parameter_count` degrees of freedom spent on its mean."""
    freedom = (~np.isnan(values)).sum(axis=0) - parameter_count
    return np.nansum((values - compute_mean(values)) ** 2, axis=0) / np.where(freedom > 0, freedom, np.nan)


def average_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Means (groups, columns) of the rows of `values`, by the codes `groups`, which count from 0."""
    membership = (np.arange(groups.max() + 1)[:, None] == groups).astype(float)
    missing = np.isnan(values)
    if not missing.any():
        return membership / membership.sum(axis=1, keepdims=True) @ values
    with np.errstate(invalid="ignore"):
        return membership @ np.where(missing, 0, values) / (membership @ ~missing)


def encode_array(values: np.ndarray) -> list:
    """Nested lists for strict JSON, with None for NaN. `np.array(..., dtype=float)` is the inverse."""
    return np.where(np.isnan(values), None, values.astype(object)).tolist()  # type: ignore[call-overload]
