"""Detection of duplicate rows, which must be held out together to prevent leakage."""

import numpy as np

from srsflow.numerics.folds import factorize_values

# Identical rows are duplicates if independent columns would give a row fewer matches than this.
MAX_EXPECTED_RANDOM_MATCHES = 0.05
MAX_DUPLICATE_FRACTION = 0.1  # a row that is more frequent is a common state, such as all zeros


def round_to_float32(values: np.ndarray) -> np.ndarray:
    """Return `values` as float32, so that duplicates from different files match despite parsers' rounding errors."""
    return np.where(np.isnan(values), np.nan, values.clip(-1e38, 1e38)).astype(np.float32) + 0


def compute_duplicate_codes(values: np.ndarray) -> np.ndarray:
    """Return an integer for each row of `values` (rows, attributes) that is shared only with its duplicates.

    Identical rows that are likely to match at random, as with few discrete attributes, get different codes.
    """
    row_count = len(values)
    canonical = np.where(np.isnan(values), np.nan, values + 0.0)  # one bit pattern each for NaN and zero
    row_codes = factorize_values(np.array([row.tobytes() for row in canonical], dtype=object))
    match_counts = np.bincount(row_codes)[row_codes]
    candidates = np.flatnonzero(
        (match_counts > 1) & (match_counts <= max(MAX_DUPLICATE_FRACTION * row_count, 3))
    )
    if not len(candidates):
        return np.arange(row_count)
    expected_matches = np.full(len(candidates), float(row_count))
    for column in canonical.T:
        value_codes = factorize_values(column)
        expected_matches *= (np.bincount(value_codes)[value_codes[candidates]] - 1) / row_count
    duplicates, codes = candidates[expected_matches < MAX_EXPECTED_RANDOM_MATCHES], np.arange(row_count)
    codes[duplicates] = row_count + row_codes[duplicates]
    return factorize_values(codes)


def merge_duplicate_groups(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Return each row's group index, merging `groups` that share a duplicate row of `values` (rows, attributes).

    Returns None if `groups` is None and there are no duplicates.
    """
    codes = compute_duplicate_codes(values)
    row_count = len(codes)
    if codes.max() + 1 == row_count:
        return None if groups is None else factorize_values(groups)
    if groups is None:
        return codes
    from scipy.sparse import coo_array, csgraph

    adjacency = coo_array(
        (np.ones(row_count), (factorize_values(groups), row_count + codes)), (2 * row_count, 2 * row_count)
    )
    return factorize_values(csgraph.connected_components(adjacency, directed=False)[1][row_count + codes])
