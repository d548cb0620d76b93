"""Reliability from SWIF(r)'s pairwise conformity and the nearest-neighbour distance, calibrated as one score."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from srsflow.model.conformal.neighbours import MAX_REFERENCE_ROWS, NeighbourIndex, compute_neighbour_distances
from srsflow.model.conformal.p_values import (
    MAX_CALIBRATION_ROWS,
    TIE_TOLERANCE,
    MissingPatternGroup,
    compute_p_value,
)
from srsflow.numerics.vector_math import compile_kernel, compute_log
from srsflow.utils.parallel import map_in_threads

PAIR_WEIGHT = 0.4  # the neighbour score has weight 1; both are in standard deviations of the calibration rows
SQUARED_DISTANCE_OFFSET = 0.01  # per attribute; smaller squared distances are uninformative
MIN_STANDARD_DEVIATION = 0.05
# Each rare missingness pattern costs calibration rows x reference rows, and every row may have a distinct pattern.
MAX_MASKED_REFERENCES = 256
MAX_MASKED_CALIBRATION_ROWS, MAX_SCATTERED_CALIBRATION_ROWS = 999, 199
SCATTERED_PATTERN_THRESHOLD = 300  # a pattern is scattered if more patterns than this have its missing count
ROWS_PER_TASK = 16_384


@dataclass(frozen=True)
class CombinedConformityScore:
    """One class's calibration rows, for ranking by the combined score."""

    numeric_indices: np.ndarray  # categorical attributes enter only the pairwise score
    neighbours: NeighbourIndex
    row_indices: np.ndarray  # the class's indices among the training rows, ascending
    imputed_values: np.ndarray  # their standardised numeric attributes
    folds: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, row_indices: np.ndarray, folds: np.ndarray, numeric_indices: np.ndarray
    ) -> Self:
        """Fit to one class's `row_indices` and the attributes at `numeric_indices`.

        `values` (rows, attributes) and `folds` (rows,) cover all training rows.
        """
        values, shuffled = values[:, numeric_indices], np.random.default_rng(0).permutation(row_indices)
        variance = np.ma.masked_invalid(values).var(axis=0).filled(0)
        neighbours = NeighbourIndex.fit(values[shuffled], folds[shuffled], folds.max() + 1, variance)
        return cls(
            numeric_indices,
            neighbours,
            row_indices,
            neighbours.standardise_and_impute_values(values[row_indices]),
            folds[row_indices],
        )

    def compute_p_values(
        self,
        pattern_group: MissingPatternGroup,
        values: np.ndarray,
        conformity: np.ndarray,
        folds: np.ndarray,
        threads: int | None,
    ) -> np.ndarray:
        """Return the p-values and their calibration row counts, of shape (2, rows), using `threads` threads.

        `values` (rows, attributes), `conformity` and `folds` (rows,) are sorted by the patterns of `pattern_group`.
        `folds` is -1 except for training rows.
        """
        calibration_indices, result = (
            np.searchsorted(self.row_indices, pattern_group.calibration_indices),
            np.empty((2, len(values))),
        )
        attribute_count, observed_counts = values.shape[1], pattern_group.observed_mask.sum(axis=1)
        max_row_counts, max_reference_count = (
            np.full(len(observed_counts), MAX_CALIBRATION_ROWS),
            MAX_REFERENCE_ROWS,
        )
        if pattern_group.is_masked:
            is_scattered = [
                math.comb(attribute_count, size) > SCATTERED_PATTERN_THRESHOLD
                for size in range(attribute_count + 1)
            ]
            scattered_mask = np.array(is_scattered)[observed_counts]
            max_row_counts, max_reference_count = (
                np.where(scattered_mask, MAX_SCATTERED_CALIBRATION_ROWS, MAX_MASKED_CALIBRATION_ROWS),
                MAX_MASKED_REFERENCES,
            )
        # Each pattern starts at a different calibration row, so that patterns do not share one sampling error.
        start_indices = pattern_group.observed_mask @ np.random.default_rng(0).integers(
            2**20, size=attribute_count
        )
        numeric_masks = np.ascontiguousarray(pattern_group.observed_mask[:, self.numeric_indices])
        patterns = (
            pattern_group.calibration_conformity,
            pattern_group.expected_conformity,
            observed_counts,
            numeric_masks,
            start_indices,
            np.maximum(max_row_counts, pattern_group.min_calibration_rows),
        )

        def rank_rows(start: int) -> None:
            rows = slice(start, start + ROWS_PER_TASK)
            z_scores = np.nan_to_num(
                self.neighbours.standardise_values(values[rows][:, self.numeric_indices]), copy=False
            )
            result[:, rows] = _compute_combined_p_values(
                self.neighbours.kernel_arrays,
                max_reference_count,
                patterns,
                (self.imputed_values[calibration_indices], self.folds[calibration_indices]),
                np.clip(pattern_group.row_offsets - start, 0, len(z_scores)),
                (z_scores, folds[rows] % len(self.neighbours.reference_counts), conformity[rows].copy()),
            )

        map_in_threads(rank_rows, range(0, len(values), ROWS_PER_TASK), threads)
        return result

    def compute_typicality(self, values: np.ndarray) -> np.ndarray:
        """Return each attribute's contribution to the log10 density of a row's offset from its neighbours.

        The calibration rows' median contribution is subtracted. `values` and the result are (rows, attributes).
        """
        baseline = self._compute_distance_contributions(
            self.imputed_values[:MAX_CALIBRATION_ROWS], self.folds[:MAX_CALIBRATION_ROWS]
        )
        z_scores = self.neighbours.standardise_values(values[:, self.numeric_indices])
        contributions = self._compute_distance_contributions(
            z_scores, np.full(len(z_scores), len(self.neighbours.reference_counts) - 1)
        )
        result = np.zeros(values.shape)
        result[:, self.numeric_indices] = np.where(
            np.isnan(z_scores), 0, np.median(baseline, axis=0) - contributions
        ) / (2 * math.log(10))
        return result

    def _compute_distance_contributions(self, z_scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
        contributions = np.zeros(z_scores.shape)
        patterns, pattern_indices = np.unique(~np.isnan(z_scores), axis=0, return_inverse=True)
        by_pattern = np.split(np.argsort(pattern_indices), np.cumsum(np.bincount(pattern_indices))[:-1])
        for observed_mask, rows in zip(patterns, by_pattern, strict=True):
            pattern_contributions, distances = np.zeros((len(rows), z_scores.shape[1])), np.empty(len(rows))
            compute_neighbour_distances(
                self.neighbours.kernel_arrays,
                MAX_REFERENCE_ROWS,
                np.flatnonzero(observed_mask),
                z_scores[rows],
                folds[rows],
                distances,
                pattern_contributions,
            )
            contributions[rows] = pattern_contributions
        return contributions


@compile_kernel
def _compute_combined_p_values(
    kernel_arrays: tuple,
    max_reference_count: int,
    patterns: tuple,
    calibration: tuple,
    row_offsets: np.ndarray,
    query: tuple,
) -> np.ndarray:
    """Rows `row_offsets[p]` to `row_offsets[p + 1]` of `query` have pattern p."""
    scores, expected, observed_counts, numeric_masks, start_indices, max_row_counts = patterns
    calibration_z, calibration_folds = calibration
    z_scores, folds, conformity = query
    (calibration_count, attribute_count), no_contributions = calibration_z.shape, np.empty((0, 0))
    result, observed_indices = np.empty((2, len(z_scores))), np.empty(attribute_count, np.int64)
    selected_z, selected_folds = (
        np.empty((calibration_count, attribute_count)),
        np.empty(calibration_count, np.int64),
    )
    pair_scores, neighbour_scores, query_distances = (
        np.empty(calibration_count),
        np.empty(calibration_count),
        np.empty(len(z_scores)),
    )
    for p in range(len(scores)):
        start, stop = row_offsets[p], row_offsets[p + 1]
        if start == stop:
            continue
        observed_count = support = 0
        for j in range(attribute_count):
            if numeric_masks[p, j]:
                observed_indices[observed_count] = j
                observed_count += 1
        for step in range(calibration_count):
            index = (start_indices[p] + step) % calibration_count
            if support == max_row_counts[p]:
                break
            if not math.isnan(scores[p, index]):
                pair_scores[support] = _compute_pair_score(scores[p, index], expected[p], observed_counts[p])
                selected_folds[support] = calibration_folds[index]
                for j in range(attribute_count):
                    selected_z[support, j] = calibration_z[index, j]
                support += 1
        compute_neighbour_distances(
            kernel_arrays,
            max_reference_count,
            observed_indices[:observed_count],
            selected_z[:support],
            selected_folds[:support],
            neighbour_scores,
            no_contributions,
        )
        compute_neighbour_distances(
            kernel_arrays,
            max_reference_count,
            observed_indices[:observed_count],
            z_scores[start:stop],
            folds[start:stop],
            query_distances[start:stop],
            no_contributions,
        )
        for index in range(support):
            neighbour_scores[index] = _compute_neighbour_score(neighbour_scores[index], observed_count)
        pair_weight, neighbour_weight = (
            PAIR_WEIGHT / _compute_standard_deviation(pair_scores[:support]),
            1 / _compute_standard_deviation(neighbour_scores[:support]),
        )
        min_score = np.inf
        for index in range(support):
            pair_scores[index] = pair_weight * pair_scores[index] + neighbour_weight * neighbour_scores[index]
            min_score = min(min_score, pair_scores[index])
        for row in range(start, stop):
            score = pair_weight * _compute_pair_score(conformity[row], expected[p], observed_counts[p])
            score += neighbour_weight * _compute_neighbour_score(query_distances[row], observed_count)
            below_count = 0
            for index in range(support):
                below_count += pair_scores[index] <= score + TIE_TOLERANCE
            result[0, row], result[1, row] = (
                compute_p_value(below_count, support, 3 * (min_score - score)),
                support,
            )
    return result


@compile_kernel
def _compute_pair_score(conformity: float, expected: float, observed_count: int) -> float:
    """Compress the centred conformity with asinh, so that the outliers of a heavy tail do not set the scale."""
    return math.asinh((conformity - expected) / math.sqrt(max(observed_count, 1)))


@compile_kernel
def _compute_neighbour_score(distance: float, observed_count: int) -> float:
    return -compute_log(distance + SQUARED_DISTANCE_OFFSET * max(observed_count, 1)) / 2


@compile_kernel
def _compute_standard_deviation(scores: np.ndarray) -> float:
    total = squares = 0.0
    for i in range(len(scores)):
        total += scores[i]
    for i in range(len(scores)):
        squares += (scores[i] - total / len(scores)) ** 2
    return max(math.sqrt(squares / max(len(scores), 1)), MIN_STANDARD_DEVIATION)
