"""Shapley values of a prediction, for any classifier that can score a subset of the attributes."""

import math
from collections.abc import Callable

import numpy as np

from srsflow.errors import InputError
from srsflow.model.interface import ShapleyExplanation, compute_log_joint
from srsflow.numerics.log_sum_exp import LOG_ZERO, compute_log_sum_exp
from srsflow.utils.parallel import map_in_threads

MAX_EXACT_ATTRIBUTE_COUNT = 12  # the cost doubles with each attribute
PERMUTATION_COUNT = 32  # sampled above MAX_EXACT_ATTRIBUTE_COUNT, each with its reverse (antithetic sampling)
CELLS_PER_TASK = 500_000


def explain_log_odds(
    compute_log_likelihood: Callable[[np.ndarray, np.ndarray], np.ndarray],
    values: np.ndarray,
    priors: np.ndarray,
    seed: int,
    threads: int | None,
) -> ShapleyExplanation:
    """Return the Shapley values of the one-vs-rest log odds of each row's most probable class under `priors`.

    `compute_log_likelihood(values, subsets)` has shape (classes, subsets, rows), for `values` of shape
    (rows, attributes). `seed` and `threads` are as in `compute_shapley_values`.
    """
    if (priors > 0).sum() < 2:
        raise InputError(
            f"Shapley values require at least two classes with a prior above 0, but priors={priors.tolist()} "
            f"has {(priors > 0).sum()}."
        )

    def compute_log_odds(rows: slice, subsets: np.ndarray) -> np.ndarray:
        likelihoods = compute_log_likelihood(values[rows], subsets)
        joint = compute_log_joint(likelihoods.reshape(len(priors), -1), priors).reshape(likelihoods.shape)
        predicted_mask = np.arange(len(priors)).reshape(-1, 1, 1) == joint[:, -1].argmax(axis=0)
        other_log_joint = np.where(predicted_mask, LOG_ZERO, joint).reshape(len(priors), -1)
        return np.where(predicted_mask, joint, 0).sum(axis=0) - compute_log_sum_exp(other_log_joint).reshape(
            len(subsets), -1
        )

    return compute_shapley_values(compute_log_odds, np.isnan(values), seed, threads)


def compute_shapley_values(
    value_function: Callable[[slice, np.ndarray], np.ndarray],
    missing_mask: np.ndarray,
    seed: int,
    threads: int | None,
) -> ShapleyExplanation:
    """Return the Shapley values of `value_function(rows, subsets)`, which has shape (subsets, rows).

    Cells in `missing_mask`, of shape (rows, attributes), get 0. Above MAX_EXACT_ATTRIBUTE_COUNT the values are
    estimated from permutations drawn with `seed`. `threads=None` uses all cores.
    """
    row_count, attribute_count = missing_mask.shape
    subsets, estimate_contributions = (
        _enumerate_subsets(attribute_count)
        if attribute_count <= MAX_EXACT_ATTRIBUTE_COUNT
        else _sample_subsets(attribute_count, seed)
    )
    contributions, (base_value, total, standard_error) = (
        np.empty((row_count, attribute_count)),
        np.empty((3, row_count)),
    )
    task_row_count = max(CELLS_PER_TASK // max(len(subsets), attribute_count * attribute_count), 16)

    def explain_rows(start: int) -> None:
        rows = slice(start, start + task_row_count)
        coalition_values = value_function(rows, subsets)
        base_value[rows], total[rows] = coalition_values[0], coalition_values[-1]
        contributions[rows], standard_error[rows] = estimate_contributions(coalition_values)

    map_in_threads(explain_rows, range(0, row_count, task_row_count), threads)
    return ShapleyExplanation(base_value, total, contributions * ~missing_mask, standard_error)


def _enumerate_subsets(attribute_count: int) -> tuple:
    """Return all subsets, empty first and full last, and a function from their values to (Shapley values, 0)."""
    subsets = (np.arange(2**attribute_count)[:, np.newaxis] >> np.arange(attribute_count) & 1).astype(bool)
    weight_by_size = np.array(
        [
            1 / (attribute_count * math.comb(attribute_count - 1, other_count))
            for other_count in range(attribute_count)
        ]
        + [0]
    )
    size = subsets.sum(axis=1, keepdims=True)
    weights = np.where(subsets, weight_by_size[size - 1], -weight_by_size[size])
    return subsets, lambda coalition_values: (coalition_values.T @ weights, 0)


def _sample_subsets(attribute_count: int, seed: int) -> tuple:
    """Like `_enumerate_subsets`, for the prefixes of random permutations, and with a standard error."""
    forward_ranks = np.random.default_rng(seed).permuted(
        np.tile(np.arange(attribute_count), (PERMUTATION_COUNT, 1)), axis=1
    )
    ranks = np.concatenate([forward_ranks, attribute_count - 1 - forward_ranks])  # (permutations, attributes)
    subsets = (ranks[:, np.newaxis] < np.arange(attribute_count + 1)[:, np.newaxis]).reshape(
        -1, attribute_count
    )

    def estimate_contributions(coalition_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        increments = np.diff(coalition_values.reshape(len(ranks), attribute_count + 1, -1), axis=1)
        marginal_contributions = increments[np.arange(len(ranks))[:, np.newaxis], ranks]
        antithetic_means = (
            marginal_contributions[:PERMUTATION_COUNT] + marginal_contributions[PERMUTATION_COUNT:]
        ) / 2
        return antithetic_means.mean(axis=0).T, antithetic_means.std(axis=0, ddof=1).max(axis=0) / math.sqrt(
            PERMUTATION_COUNT
        )

    return subsets, estimate_contributions
