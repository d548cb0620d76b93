"""Nearest neighbours by Euclidean distance over jointly observed columns, rescaled to the total column count."""

import math

import numpy as np

from srsflow.numerics.vector_math import compile_kernel

DISTANCE_NEIGHBOUR_COUNT, IMPUTATION_NEIGHBOUR_COUNT = 3, 5


def query_nearest_neighbours(rows: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean distance to its nearest `training` rows, and `rows` imputed as by KNNImputer.

    Both arrays have shape (rows, columns) and are standardised, so a value without an eligible neighbour becomes 0.
    """
    imputed, columns = np.array(rows, dtype=np.float64, order="C"), np.ascontiguousarray(training.T)
    return _search_and_impute(imputed, np.nan_to_num(columns), 1.0 - np.isnan(columns)), imputed


@compile_kernel
def _search_and_impute(rows: np.ndarray, columns: np.ndarray, observed: np.ndarray) -> np.ndarray:
    column_count, training_count = columns.shape
    distances, squared_distances, overlap_counts, all_eligible = (
        np.empty(len(rows)),
        np.empty(training_count),
        np.empty(training_count),
        np.ones(training_count),
    )
    neighbour_indices, smallest = (
        np.empty(IMPUTATION_NEIGHBOUR_COUNT, np.int64),
        np.empty(IMPUTATION_NEIGHBOUR_COUNT),
    )
    for index, row in enumerate(rows):
        squared_distances[:], overlap_counts[:] = 0.0, 0.0
        for j in range(column_count):
            for candidate in range(0 if math.isnan(row[j]) else training_count):
                squared_distances[candidate] += observed[j, candidate] * (columns[j, candidate] - row[j]) ** 2
                overlap_counts[candidate] += observed[j, candidate]
        for candidate in range(training_count):
            squared_distances[candidate] = (
                squared_distances[candidate] * column_count / overlap_counts[candidate]
                if overlap_counts[candidate]
                else np.inf
            )
        neighbour_count = min(
            _find_smallest(squared_distances, all_eligible, neighbour_indices, smallest),
            DISTANCE_NEIGHBOUR_COUNT,
        )
        distances[index] = (
            np.sqrt(smallest[:neighbour_count]).sum() / neighbour_count if neighbour_count else np.nan
        )
        for j in range(column_count):
            if math.isnan(row[j]):
                neighbour_count, row[j] = (
                    _find_smallest(squared_distances, observed[j], neighbour_indices, smallest),
                    0.0,
                )
                for candidate in neighbour_indices[:neighbour_count]:
                    row[j] += columns[j, candidate] / neighbour_count
    return distances


@compile_kernel
def _find_smallest(
    squared_distances: np.ndarray, eligible: np.ndarray, neighbour_indices: np.ndarray, smallest: np.ndarray
) -> int:
    """Insertion-sort the lowest eligible distances into `smallest` and `neighbour_indices`. Returns their count."""
    smallest[:], neighbour_count = np.inf, 0
    for candidate in range(len(squared_distances)):
        if squared_distances[candidate] < smallest[-1] and eligible[candidate]:
            slot, neighbour_count = len(smallest) - 1, neighbour_count + 1
            while slot and squared_distances[candidate] < smallest[slot - 1]:
                smallest[slot], neighbour_indices[slot] = smallest[slot - 1], neighbour_indices[slot - 1]
                slot -= 1
            smallest[slot], neighbour_indices[slot] = squared_distances[candidate], candidate
    return min(neighbour_count, len(smallest))
