"""Assignment of rows to folds and partitions, stratified by class and without splitting groups."""

import heapq
from collections.abc import Sequence

import numpy as np
import pandas as pd


def factorize_values(values: np.ndarray) -> np.ndarray:
    """Return an integer code for each of `values`, from 0 in order of first appearance."""
    return pd.factorize(np.asarray(values), use_na_sentinel=False)[0]


def encode_groups(groups: np.ndarray | None, row_count: int) -> np.ndarray:
    """Return the group index of each of `row_count` rows. If `groups` is None, each row is a separate group."""
    return np.arange(row_count) if groups is None else factorize_values(groups)


def count_classes_by_group(labels: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
    """Return the row counts by `group_indices` and `labels`, of shape (groups, classes).

    The classes are sorted by the number of groups that contain them, ascending.
    """
    class_indices = factorize_values(labels)
    counts = np.zeros((group_indices.max() + 1, class_indices.max() + 1), np.int32)
    np.add.at(counts, (group_indices, class_indices), 1)
    return counts[:, np.argsort((counts > 0).sum(axis=0), kind="stable")]


def assign_stratified_partitions(
    labels: np.ndarray, partition_fractions: Sequence[float], *, groups: np.ndarray | None = None, seed: int
) -> np.ndarray:
    """Return each row's partition as an index into `partition_fractions`, stratified by `labels`.

    For each class, rarest first, its `groups` are shuffled with `seed` and assigned to the partition with the lowest
    relative load. So every partition gets one group of a class before any gets two. scikit-learn's grouped splitters
    are slow on many groups.
    """
    group_indices = encode_groups(groups, len(labels))
    counts, rng = count_classes_by_group(labels, group_indices), np.random.default_rng(seed)
    partitions, fractions = (
        np.full(len(counts), -1),
        np.asarray(partition_fractions) / np.sum(partition_fractions),
    )
    for sizes in counts.T:
        assigned_mask = partitions >= 0
        class_loads = np.bincount(partitions[assigned_mask], sizes[assigned_mask], len(fractions)) / fractions
        total_loads = (
            np.bincount(partitions[assigned_mask], counts[assigned_mask].sum(axis=1), len(fractions))
            / fractions
        )
        heap = sorted(
            zip(
                class_loads.tolist(),
                (-fractions).tolist(),
                total_loads.tolist(),
                range(len(fractions)),
                strict=True,
            )
        )
        pending = rng.permutation(np.flatnonzero(~assigned_mask & (sizes > 0)))
        # A group that would overflow the smallest partition is assigned first, and so to the largest.
        pending = pending[np.argsort(sizes[pending] <= fractions.min() * sizes.sum(), kind="stable")]
        for group_index, size in zip(pending.tolist(), sizes[pending].tolist(), strict=True):
            load, negative_fraction, total_load, partition = heap[0]
            heapq.heapreplace(
                heap, (load - size / negative_fraction, negative_fraction, total_load, partition)
            )
            partitions[group_index] = partition
    return partitions[group_indices]


def assign_calibration_folds(labels: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Return each row's calibration fold, stratified by the class indices `labels`.

    `groups` are shuffled with `seed` and assigned round-robin, which is fast enough to run in every fit.
    """
    group_indices = encode_groups(groups, len(labels))
    by_class = np.zeros((group_indices.max() + 1, labels.max() + 1))
    np.add.at(by_class, (group_indices, labels), 1 / np.bincount(labels)[labels])
    shuffled = np.random.default_rng(seed).permutation(len(by_class))
    order = np.lexsort((shuffled, by_class.argmax(axis=1)))
    # Small tables get more folds: omitting a fifth of few rows makes a model much worse than the final one.
    return np.argsort(order)[group_indices] % (10 if len(labels) < 1000 else 5)
