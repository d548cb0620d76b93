"""Univariate relevance of attributes. Pass training rows only, or a selection leaks test labels."""

import numpy as np
import pandas as pd

from srsflow.numerics.association import compute_chi_squared
from srsflow.numerics.folds import factorize_values
from srsflow.tables.dataset import convert_to_floats


def select_relevant_columns(values: pd.DataFrame, labels: np.ndarray, max_count: int) -> list[str]:
    """Return the names of the `max_count` columns of `values` that are most relevant to `labels`, in column order."""
    if values.shape[1] <= max_count:
        return list(values)
    order = np.argsort(-compute_relevance(values, labels), kind="stable")
    return list(values.columns[np.sort(order[:max_count])])


def compute_relevance(values: pd.DataFrame | np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the association of each column of `values`, shape (rows, columns), with `labels`.

    It is the Kruskal-Wallis statistic, or for a pandas category a chi-squared statistic on the same scale.
    """
    frame = pd.DataFrame(values)
    relevance = _compute_numeric_relevance(convert_to_floats(frame), labels)
    for index in np.flatnonzero(frame.dtypes == "category"):
        relevance[index] = _compute_categorical_relevance(frame.iloc[:, index].cat.codes.to_numpy(), labels)
    return relevance


def _compute_categorical_relevance(level_codes: np.ndarray, labels: np.ndarray) -> float:
    """Return the chi-squared statistic, rescaled to the null mean and variance that it has with two levels."""
    observed_mask = level_codes >= 0
    statistic, degrees_of_freedom = compute_chi_squared(
        level_codes[observed_mask], factorize_values(labels)[observed_mask]
    )
    if not degrees_of_freedom:
        return 0.0
    level_degrees = len(np.unique(level_codes[observed_mask])) - 1  # their part of the degrees of freedom
    return max(
        degrees_of_freedom / level_degrees + (statistic - degrees_of_freedom) / np.sqrt(level_degrees), 0.0
    )


def _compute_numeric_relevance(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return rank statistics for a difference between the classes in location or in scale."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    centred_ranks = _centre_columns(ranks)
    # The scale statistic is halved, so that among thousands of columns its noise does not outrank true location shifts.
    return np.maximum(
        _compute_between_class_statistic(centred_ranks, labels),
        _compute_between_class_statistic(_centre_columns(np.abs(centred_ranks)), labels) / 2,
    )


def _centre_columns(values: np.ndarray) -> np.ndarray:
    return values - np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _compute_between_class_statistic(centred: np.ndarray, labels: np.ndarray) -> np.ndarray:
    class_indices = factorize_values(labels)
    class_indicators = np.eye(class_indices.max() + 1)[class_indices].T
    counts, zero_filled = class_indicators @ ~np.isnan(centred), np.nan_to_num(centred)
    between_sum_of_squares = ((class_indicators @ zero_filled) ** 2 / np.maximum(counts, 1)).sum(axis=0)
    return (
        np.maximum(counts.sum(axis=0) - 1, 0)
        * between_sum_of_squares
        / np.maximum((zero_filled**2).sum(axis=0), 1e-9)
    )
