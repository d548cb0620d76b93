"""Splits for evaluation: test sets, folds and subsamples, and the table that lists them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.numerics.folds import assign_stratified_partitions, encode_groups, factorize_values
from srsflow.utils.seeds import derive_seed


def count_groups_per_class(labels: np.ndarray, groups: np.ndarray | None = None) -> pd.Series:
    """Return the number of distinct `groups` in each class of `labels`. Without `groups`, each row is a group."""
    return pd.Series(encode_groups(groups, len(labels))).groupby(np.asarray(labels), sort=False).nunique()


def hold_out(labels: np.ndarray, share: float, *, groups: np.ndarray | None = None, seed: int) -> np.ndarray:
    """Return a mask of test rows, drawn with `seed`: about `share` of each class in `labels`, in entire `groups`."""
    _validate_group_counts(labels, groups)
    return assign_stratified_partitions(labels, [1 - share, share], groups=groups, seed=seed) == 1


def draw_test_masks(
    labels: np.ndarray,
    test_fraction: float,
    repeat_count: int,
    *,
    groups: np.ndarray | None = None,
    seed: int,
) -> list[np.ndarray]:
    """Return `repeat_count` masks from `hold_out(labels, test_fraction, groups=groups)`.

    With the same `seed`, increasing `repeat_count` leaves the earlier masks unchanged.
    """
    return [
        hold_out(labels, test_fraction, groups=groups, seed=derive_seed(seed, index))
        for index in range(repeat_count)
    ]


def assign_cv_folds(
    labels: np.ndarray, fold_count: int, *, groups: np.ndarray | None = None, seed: int
) -> np.ndarray:
    """Return each row's 0-based fold index, stratified by `labels` and drawn with `seed`.

    `groups` are not split, so there are fewer than `fold_count` folds if there are too few groups.
    """
    _validate_group_counts(labels, groups)
    return np.unique(
        assign_stratified_partitions(labels, [1] * fold_count, groups=groups, seed=seed), return_inverse=True
    )[1]


def build_cv_splits(fold_indices: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and validation row indices of each fold in `fold_indices`, as scikit-learn's `cv`."""
    return [
        (np.flatnonzero(fold_indices != k), np.flatnonzero(fold_indices == k))
        for k in range(fold_indices.max() + 1)
    ]


def subsample_rows(
    labels: np.ndarray, *, fraction: float = 1, max_rows_per_class: float = np.inf, seed: int
) -> np.ndarray:
    """Return the sorted row indices of a `fraction` of each class in `labels`, up to `max_rows_per_class`.

    With the same `seed`, a larger sample contains every smaller one.
    """
    class_indices = factorize_values(labels)
    order = np.random.default_rng(seed).permutation(len(class_indices))
    rank = pd.Series(class_indices[order]).groupby(class_indices[order]).cumcount().to_numpy()
    return np.sort(
        order[
            rank < np.minimum(fraction * np.bincount(class_indices), max_rows_per_class)[class_indices[order]]
        ]
    )


def build_split_table(fits: Mapping[str, Mapping[str, np.ndarray]]) -> pd.DataFrame:
    """Convert `fits`, {fit: {set: row mask or indices}}, to the table (`fit`, `set`, `row`) of `split_dataset`."""
    parts = [
        (fit, name, np.flatnonzero(rows) if rows.dtype == bool else rows)
        for fit, sets in fits.items()
        for name, rows in sets.items()
    ]
    names = pd.DataFrame([part[:2] for part in parts], columns=["fit", "set"])
    table = names.take(np.repeat(names.index, [len(part[2]) for part in parts])).reset_index(drop=True)
    return table.assign(row=np.concatenate([part[2] for part in parts]))


def _validate_group_counts(labels: np.ndarray, groups: np.ndarray | None) -> None:
    group_counts = count_groups_per_class(labels, groups)
    if group_counts.min() < 2:
        cause = "has only one row" if groups is None else "lies within one group of related rows"
        raise InputError(
            f"Class '{group_counts.idxmin()}' {cause}, so it cannot be in both the training and the test set. "
            "Add data, or list the other classes under `classes`."
        )
