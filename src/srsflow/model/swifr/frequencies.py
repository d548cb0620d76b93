"""Mixtures for categorical attributes. A level is a zero-variance component whose mean is the level index.

The mixture of two categorical attributes is sparse. It lists level combinations in order, with weights that sum to
at most 1. The remainder is distributed over all combinations as `distribute_remainder` defines.
"""

from collections.abc import Callable

import numpy as np

from srsflow.model.swifr.density import distribute_remainder
from srsflow.model.swifr.disclosure import (
    count_combinations,
    find_dominated_rows,
    floor_counts,
    replace_smallest_cell,
)
from srsflow.model.swifr.em import MEAN_X, MEAN_Y, VAR_X, VAR_Y, WEIGHT
from srsflow.numerics.constants import MIN_SUPPORT

# Each estimate is shrunk towards a simpler prior estimate, which has the weight of this many rows.
POOLED_CLASS_PSEUDOCOUNT = 2
INDEPENDENCE_PSEUDOCOUNT = 20
POOLED_LEVEL_PSEUDOCOUNT = 20


def fit_categorical_marginal(class_counts: np.ndarray, pooled_counts: np.ndarray) -> np.ndarray:
    """Return a categorical attribute's mixture in one class, of shape (levels, 6).

    `class_counts` and `pooled_counts`, of shape (levels,), are the level counts in that class and in all classes.
    """
    level_count = len(class_counts)
    pooled = _shrink_frequencies(pooled_counts, np.full(level_count, 1 / level_count), 1)
    mixture = np.zeros((level_count, 6))
    mixture[:, WEIGHT], mixture[:, MEAN_X] = (
        _shrink_frequencies(class_counts, pooled, POOLED_CLASS_PSEUDOCOUNT),
        range(level_count),
    )
    return mixture


def fit_categorical_pair(
    x: np.ndarray,
    y: np.ndarray,
    x_marginal: np.ndarray,
    y_marginal: np.ndarray,
    round_counts: bool,
    subjects: np.ndarray | None,
) -> np.ndarray:
    """Return the sparse mixture of the columns `x` and `y` (level indices or NaN), given `x_marginal` and `y_marginal`.

    Counts are rounded down if any is below MIN_SUPPORT, or if `round_counts`. So at most one combination is
    listed for every MIN_SUPPORT rows. One that is dominated by one of the rows' `subjects` is not counted.
    """
    if subjects is not None:
        x = np.where(find_dominated_rows(x * len(y_marginal) + y, subjects), np.nan, x)
    codes = x * len(y_marginal) + y
    codes, counts = np.unique(codes[~np.isnan(codes)].astype(int), return_counts=True)
    if len(codes) == len(x_marginal) * len(y_marginal) and counts.min() >= MIN_SUPPORT and not round_counts:
        weights = _shrink_frequencies(
            counts, np.outer(x_marginal[:, WEIGHT], y_marginal[:, WEIGHT]).ravel(), INDEPENDENCE_PSEUDOCOUNT
        )
    else:
        if len(x_marginal) == len(y_marginal) == 2:
            codes, counts = np.arange(4), replace_smallest_cell(count_combinations(x, y, 2, 2)).ravel()
        weights = floor_counts(counts) / (counts.sum() + INDEPENDENCE_PSEUDOCOUNT)
    return _build_cells(codes[weights > 0], weights[weights > 0], len(y_marginal))


def expand_level_pair(cells: np.ndarray, x_marginal: np.ndarray, y_marginal: np.ndarray) -> np.ndarray:
    """Return the sparse mixture `cells` with a component for every level of `x_marginal` and of `y_marginal`."""
    weights = np.outer(*_factorise_remainder(cells, x_marginal, y_marginal))
    weights[cells[:, MEAN_X].astype(int), cells[:, MEAN_Y].astype(int)] += cells[:, WEIGHT]
    return _build_cells(np.arange(weights.size), weights.ravel(), len(y_marginal))


def compute_expected_conditionals(
    cells: np.ndarray, x_marginal: np.ndarray, y_marginal: np.ndarray
) -> tuple[float, float]:
    """Return the means of log f(x | y) and of log f(y | x) under the sparse mixture `cells`, in linear time.

    `x_marginal` and `y_marginal` are the mixtures of the two attributes.
    """
    x_factors, y_factors = _factorise_remainder(cells, x_marginal, y_marginal)
    background = x_factors[cells[:, MEAN_X].astype(int)] * y_factors[cells[:, MEAN_Y].astype(int)]
    joint = _sum_w_log_w(x_factors) * y_factors.sum() + _sum_w_log_w(y_factors) * x_factors.sum()
    joint += _sum_w_log_w(background + cells[:, WEIGHT]) - _sum_w_log_w(background)
    x_totals, _ = distribute_remainder(cells, MEAN_X, x_marginal)
    y_totals, _ = distribute_remainder(cells, MEAN_Y, y_marginal)
    return joint - _sum_w_log_w(y_totals), joint - _sum_w_log_w(x_totals)


def _factorise_remainder(
    cells: np.ndarray, x_marginal: np.ndarray, y_marginal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two vectors whose outer product is each combination's part of the remainder."""
    _, x_fractions = distribute_remainder(cells, MEAN_X, x_marginal)
    _, y_fractions = distribute_remainder(cells, MEAN_Y, y_marginal)
    return max(1 - cells[:, WEIGHT].sum(), 0) * x_fractions, y_fractions


def _sum_w_log_w(weights: np.ndarray) -> float:
    return weights @ np.log(np.maximum(weights, 1e-300))


def _build_cells(codes: np.ndarray, weights: np.ndarray, y_count: int) -> np.ndarray:
    cells = np.zeros((len(codes), 6))
    cells[:, WEIGHT] = weights
    cells[:, MEAN_X], cells[:, MEAN_Y] = np.divmod(codes, y_count)
    return cells


def fit_categorical_numeric_pair(
    level_indices: np.ndarray,
    level_marginal: np.ndarray,
    numeric_marginal: np.ndarray,
    fit_rows: Callable[[np.ndarray], np.ndarray],
    fitted_mask: np.ndarray,
    round_counts: bool,
) -> np.ndarray:
    """Return the mixture, of shape (components, 6), of a categorical attribute (x) and a numeric attribute (y).

    `level_indices`, of shape (rows,), is NaN where either is missing; `level_marginal` is the mixture of x. Within
    a level, y follows the mixture that `fit_rows` returns for a row mask, shrunk towards `numeric_marginal`: more so
    with fewer rows. Only rows in `fitted_mask` are fitted. `round_counts` is as in `fit_categorical_pair`.
    """
    counts, blocks = _count_levels(level_indices, len(level_marginal)), []
    if round_counts or counts.min() < MIN_SUPPORT:
        row_count, counts = counts.sum(), floor_counts(counts)
        cells = _build_cells(np.arange(len(counts)), counts / (row_count + INDEPENDENCE_PSEUDOCOUNT), 1)
        frequencies, _ = distribute_remainder(cells, MEAN_X, level_marginal)
    else:
        frequencies = _shrink_frequencies(counts, level_marginal[:, WEIGHT], INDEPENDENCE_PSEUDOCOUNT)
    fitted_counts = _count_levels(level_indices[fitted_mask], len(level_marginal))
    for level_index, frequency in enumerate(frequencies):
        level_row_count, blend = counts[level_index], [(numeric_marginal, frequency)]
        if fitted_counts[level_index] >= MIN_SUPPORT:
            # Squared, since any weight on the marginal raises the density of values typical only of other levels.
            level_weight = level_row_count**2 / (level_row_count**2 + POOLED_LEVEL_PSEUDOCOUNT**2)
            blend = [
                (fit_rows(fitted_mask & (level_indices == level_index)), frequency * level_weight),
                (numeric_marginal, frequency * (1 - level_weight)),
            ]
        for mixture, weight in blend:
            block = np.zeros(mixture.shape)
            block[:, WEIGHT], block[:, MEAN_X] = weight * mixture[:, WEIGHT], level_index
            block[:, MEAN_Y], block[:, VAR_Y] = mixture[:, MEAN_X], mixture[:, VAR_X]
            blocks.append(block)
    return np.concatenate(blocks)


def select_supported_levels(level_indices: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """Return the mask of the rows whose level has MIN_SUPPORT rows or more, not dominated by one subject.

    `level_indices` (NaN if missing) and the subject indices `subjects` have shape (rows,).
    """
    if subjects is not None:
        level_indices = np.where(find_dominated_rows(level_indices, subjects), np.nan, level_indices)
    codes = np.nan_to_num(level_indices + 1).astype(int)
    return (codes > 0) & (np.bincount(codes)[codes] >= MIN_SUPPORT)


def _count_levels(level_indices: np.ndarray, level_count: int) -> np.ndarray:
    return np.bincount(level_indices[~np.isnan(level_indices)].astype(int), minlength=level_count)


def _shrink_frequencies(counts: np.ndarray, prior: np.ndarray, pseudocount: float) -> np.ndarray:
    return (counts + pseudocount * prior) / (counts.sum() + pseudocount)
