"""Conformal p-values from conformity, among calibration rows that have, or are masked to, a missingness pattern."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srsflow.numerics.log_sum_exp import BLOCK_ROW_COUNT
from srsflow.numerics.vector_math import compile_kernel
from srsflow.utils.parallel import map_in_threads

MAX_CALIBRATION_ROWS = 2000  # per class, for masking to other patterns
TIE_TOLERANCE = 1e-7  # closer conformities are equal, so that ties do not depend on rounding or units


def sum_factors_by_pair(factors: np.ndarray) -> np.ndarray:
    """Sum both directions of each pair in `factors` (attributes, attributes, rows), giving (pairs i <= j, rows)."""
    i, j = np.triu_indices(len(factors))
    return factors[i, j] + factors[j, i] * (i != j)[:, np.newaxis]


class MissingPatternGroup(NamedTuple):
    """A batch of missingness patterns, each with one class's calibration rows restricted to it."""

    observed_mask: np.ndarray  # (patterns, attributes)
    row_offsets: np.ndarray  # query rows row_offsets[p] to row_offsets[p + 1] have pattern p
    calibration_indices: np.ndarray  # indices among the training rows
    calibration_conformity: np.ndarray  # (patterns, calibration rows); NaN where a row is ineligible
    expected_conformity: np.ndarray  # the class's mean conformity, by pattern
    min_calibration_rows: int  # required to reach alpha
    is_masked: bool  # false if the calibration rows have exactly this pattern


@dataclass(frozen=True)
class CalibrationFactors:
    """One class's calibration rows. Conformity is linear in the log factors, so masking is a matrix product."""

    row_indices: np.ndarray  # indices among the training rows
    expected_log_factors: np.ndarray  # the class's mean factor, by pair
    centred_log_factors: np.ndarray  # (pairs, calibration rows): each factor minus that mean; 0 if missing
    observed_mask: np.ndarray  # (attributes, calibration rows)

    def compute_p_values(
        self,
        observed_mask: np.ndarray,
        pattern_indices: np.ndarray,
        rank_group: Callable[[MissingPatternGroup, slice], np.ndarray],
        min_row_count: int,
        threads: int | None,
    ) -> np.ndarray:
        """Return the p-values and their calibration row counts, of shape (2, rows), using `threads` threads.

        The rows of `observed_mask` (rows, attributes) are sorted by `pattern_indices`. `rank_group` returns the
        result for a batch of patterns and its slice of rows. Calibration rows that cover only part of a pattern are
        used if fewer than `min_row_count` cover all of it.
        """
        i, j = np.triu_indices(observed_mask.shape[1])
        starts = np.append(np.flatnonzero(np.diff(pattern_indices, prepend=-1)), len(pattern_indices))
        result = np.empty((2, len(pattern_indices)))
        batch_size = max(250_000 // max(self.centred_log_factors.shape), 1)

        def rank_patterns(first_pattern: int) -> None:
            row_offsets = starts[first_pattern : first_pattern + batch_size + 1]
            pattern_masks, rows = observed_mask[row_offsets[:-1]], slice(row_offsets[0], row_offsets[-1])
            observed_counts = np.maximum(pattern_masks.sum(axis=1, keepdims=True), 1)
            weights = (pattern_masks[:, i] & pattern_masks[:, j]) / observed_counts
            expected, scores = weights @ self.expected_log_factors, weights @ self.centred_log_factors
            _convert_to_conformity(
                expected,
                scores,
                pattern_masks.astype(np.float32) @ self.observed_mask / observed_counts,
                min_row_count,
            )
            result[:, rows] = rank_group(
                MissingPatternGroup(
                    pattern_masks,
                    row_offsets - row_offsets[0],
                    self.row_indices,
                    scores,
                    expected,
                    min_row_count,
                    True,
                ),
                rows,
            )

        map_in_threads(rank_patterns, range(0, len(starts) - 1, batch_size), threads)
        return result


@compile_kernel
def _convert_to_conformity(
    expected: np.ndarray, scores: np.ndarray, observed_fractions: np.ndarray, min_row_count: int
) -> None:
    """Convert centred `scores` to conformity in place. `observed_fractions` is each row's coverage of each pattern."""
    for p in range(len(scores)):
        complete_count = 0
        for index in range(scores.shape[1]):
            complete_count += observed_fractions[p, index] == 1
        # With scattered missing values in many attributes, too few calibration rows cover a pattern. Rows that cover
        # more than half are then used, rescaled as if their missing factors were like their observed ones.
        min_fraction = 1.0 if complete_count >= min_row_count else np.nextafter(0.5, 1)
        for index in range(scores.shape[1]):
            fraction = observed_fractions[p, index]
            scores[p, index] = (
                expected[p] + scores[p, index] / fraction**2 if fraction >= min_fraction else np.nan
            )


@compile_kernel
def compute_pattern_group_p_values(
    scores: np.ndarray, row_offsets: np.ndarray, conformity: np.ndarray
) -> np.ndarray:
    """Return the p-values of `conformity` (rows,) and their calibration row counts, of shape (2, rows).

    Rows `row_offsets[p]` to `row_offsets[p + 1]` are ranked among `scores[p]`, ignoring NaN.
    """
    result = np.empty((2, len(conformity)))
    for p in range(len(scores)):
        support = 0
        for index in range(scores.shape[1]):
            support += not math.isnan(scores[p, index])
        for row in range(row_offsets[p], row_offsets[p + 1]):
            below_count, threshold = 0, conformity[row] + TIE_TOLERANCE
            for index in range(scores.shape[1]):
                below_count += scores[p, index] <= threshold
            min_score = np.inf
            for index in range(0 if below_count else scores.shape[1]):
                min_score = scores[p, index] if scores[p, index] < min_score else min_score
            result[0, row], result[1, row] = (
                compute_p_value(below_count, support, min_score - conformity[row]),
                support,
            )
    return result


@compile_kernel
def fill_p_values_by_bisection(
    sorted_scores: np.ndarray, rows: np.ndarray, conformity: np.ndarray, result: np.ndarray
) -> None:
    """Write the p-values of `conformity[rows]` among `sorted_scores`, and their count, to `result[:, rows]`.

    The binary searches of a block run in lockstep, so that the loop vectorises.
    """
    threshold, below_count = np.empty(BLOCK_ROW_COUNT), np.empty(BLOCK_ROW_COUNT, np.uint64)
    for start in range(0, len(rows), BLOCK_ROW_COUNT):
        block = rows[start : start + BLOCK_ROW_COUNT]
        for b, row in enumerate(block):
            threshold[b], below_count[b] = conformity[row] + TIE_TOLERANCE, 0
        width = len(sorted_scores)
        while width:
            half = np.uint64((width + 1) >> 1)
            probes = sorted_scores[half - np.uint64(1) :]
            for b in range(len(block)):
                below_count[b] += half * np.uint64(probes[below_count[b]] <= threshold[b])
            width >>= 1
        for b, row in enumerate(block):
            result[0, row] = compute_p_value(
                np.int64(below_count[b]), len(sorted_scores), sorted_scores[0] - conformity[row]
            )
            result[1, row] = len(sorted_scores)


@compile_kernel
def compute_p_value(below_count: int | np.int64, support: int, distance_below_min: float) -> float:
    """Return the p-value of a score that is at least `below_count` of `support` calibration scores; NaN if none.

    `distance_below_min` is the minimum calibration score minus the score, and is used if `below_count` is 0.
    """
    if below_count:
        return (below_count + 1) / (support + 1)
    # Rows below every calibration row would all tie. Their p-value decreases with the distance, which orders them
    # and changes no decision at any alpha that `support` can reach.
    return 1 / (support + 1) / (1 + min(distance_below_min, 1e100) / 2) ** 2 if support else np.nan
