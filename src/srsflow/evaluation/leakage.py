"""Checks for leakage of labels into attributes, and of test rows into training sets."""

import logging

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.numerics.duplicates import compute_duplicate_codes, merge_duplicate_groups
from srsflow.numerics.folds import factorize_values
from srsflow.tables.dataset import Dataset

log = logging.getLogger(__name__)

# Per class. With fewer rows, one attribute can separate all classes by chance.
MIN_ROWS_FOR_SEPARATION_WARNING = 20


def compute_split_groups(data: Dataset) -> np.ndarray | None:
    """Return the groups to split and resample by: those of `data`, merged wherever they share a duplicate row."""
    if data.simulated:
        return data.groups
    return merge_duplicate_groups(data.numeric_matrix, data.groups)


def validate_split(data: Dataset, split: pd.DataFrame) -> None:
    """Raise InputError if `split` (columns `fit`, `set`, `row`) has a row or group of `data` in training and test.

    Also checks the training rows for label leakage, and warns of test rows that duplicate training rows.
    """
    rows, training_mask = split["row"].to_numpy(), (split["set"] == "train").to_numpy()
    check_label_leakage(data.select_rows(np.unique(rows[training_mask])))
    fit_codes = pd.factorize(split["fit"])[0]

    def find_leaked_rows(row_codes: np.ndarray) -> np.ndarray:
        keys = fit_codes * len(row_codes) + row_codes[rows]
        return np.unique(rows[~training_mask][np.isin(keys[~training_mask], keys[training_mask])])

    if len(leaked_rows := find_leaked_rows(np.arange(len(data.frame)))):
        raise InputError(
            f"{data.source}: {len(leaked_rows):,} rows are in both a model's training and test sets."
        )
    if data.groups is not None and len(leaked_rows := find_leaked_rows(factorize_values(data.groups))):
        raise InputError(
            f"{data.source}: {len(set(data.groups[leaked_rows])):,} groups of '{data.group}' are in both a model's "
            "training and test sets."
        )
    if not data.simulated and len(
        leaked_rows := find_leaked_rows(compute_duplicate_codes(data.numeric_matrix))
    ):
        log.warning(
            "%s: %d test rows have an exact copy among the training rows.", data.source, len(leaked_rows)
        )


def check_label_leakage(data: Dataset) -> None:
    """Raise InputError if an attribute of `data` encodes the label. Warn if one separates the classes perfectly."""
    class_indices, values = factorize_values(data.labels), data.numeric_matrix
    values_by_class = [values[class_indices == c] for c in range(class_indices.max() + 1)]
    if len(values_by_class) < 2:
        return
    minima = np.array([np.fmin.reduce(rows) for rows in values_by_class])
    maxima = np.array([np.fmax.reduce(rows) for rows in values_by_class])
    observed_counts = np.array([(~np.isnan(rows)).sum(axis=0) for rows in values_by_class])
    class_sizes = np.bincount(class_indices)[:, np.newaxis]

    # Among many sparse columns, a few observed values can match the classes by chance.
    informative_mask = (observed_counts >= class_sizes / 2).all(axis=0) & (
        observed_counts.sum(axis=0) - observed_counts.max(axis=0) >= 5
    )
    constant_within_class = (minima == maxima).all(axis=0) & (minima != minima[0]).any(axis=0)
    if (label_copy_mask := informative_mask & constant_within_class).any():
        name = data.attributes[label_copy_mask.argmax()]
        raise InputError(
            f"{data.source}, column '{name}' copies the label '{data.label}': it is constant within each class, "
            "so it would leak the label to the model. Exclude it with `ignore` or `--ignore`."
        )
    separating_mask = (np.sort(minima, axis=0)[1:] > np.sort(maxima, axis=0)[:-1]).all(axis=0)
    for index in np.flatnonzero(
        separating_mask & (observed_counts >= MIN_ROWS_FOR_SEPARATION_WARNING).all(axis=0)
    ):
        log.warning(
            "%s, column '%s' separates the classes without a single error. If it or '%s' was derived from "
            "the other, leave it out.",
            *(data.source, data.attributes[index], data.label),
        )
