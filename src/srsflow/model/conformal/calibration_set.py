"""Reliability: the conformal p-value of a row among calibration rows restricted to the same observed attributes."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.model.conformal.combined_score import CombinedConformityScore
from srsflow.model.conformal.p_values import (
    MAX_CALIBRATION_ROWS,
    CalibrationFactors,
    MissingPatternGroup,
    compute_pattern_group_p_values,
    fill_p_values_by_bisection,
    sum_factors_by_pair,
)
from srsflow.model.conformal.thresholds import CellMask
from srsflow.model.interface import Classifier, ClassScores, compute_expected_conformity

MIN_CALIBRATION_ROWS = 19  # to calibrate a missingness pattern separately: the minimum for a p-value of 0.05
MAX_CACHED_FACTORS = 20_000_000  # per class; limits the calibration rows above 140 attributes


def compute_min_calibration_rows(alpha: float) -> int:
    """Return the minimum row count n whose smallest p-value, 1 / (n + 1), is at most `alpha`."""
    return math.ceil(1 / alpha - 1e-9) - 1


def hash_row_patterns(observed_mask: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of the boolean `observed_mask`, of shape (rows, attributes)."""
    weights = np.random.default_rng(0).integers(2**64, size=observed_mask.shape[1], dtype=np.uint64)
    return np.einsum("ij,j->i", observed_mask, weights)  # `@` would first copy the mask as 64-bit integers


class _QueryRows(NamedTuple):
    """The rows whose p-values are requested."""

    values: np.ndarray
    observed_mask: np.ndarray
    pattern_indices: np.ndarray
    conformity: np.ndarray  # (classes, rows)
    folds: np.ndarray  # the fold of each row that is a training row, and -1 for any other


class _PatternRows(NamedTuple):
    """A class's calibration rows with one missingness pattern."""

    row_indices: np.ndarray  # in a random order
    conformity: np.ndarray
    sorted_conformity: np.ndarray


@dataclass(frozen=True)
class CalibrationSet:
    """The training rows, each with a model fitted without its group. As sensitive as the training data."""

    final_classifier: Classifier  # fitted to all rows
    values: np.ndarray  # each row in the columns of its fold's model
    labels: np.ndarray  # class indices
    folds: np.ndarray  # indices into `fold_classifiers`; -1 where no model could be fitted without the row
    fold_classifiers: list[Classifier]
    # With feature selection per fold: the rows in the final model's columns. A fold's other features substitute
    # for those that it did not select, and its scores are shifted to the final model's expected conformity.
    final_column_values: np.ndarray | None = None
    # The indices of the numeric attributes, if reliability includes the nearest-neighbour distance.
    numeric_indices: np.ndarray | None = None
    # Whether out-of-fold conformity is capped at that under `final_classifier`. Purely categorical rows tie, so if
    # rounded counts put the final model below every fold at one combination, all new rows with it would be flagged.
    cap_conformity: bool = False
    _scores: dict[tuple[str, int], ClassScores] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def final_matrix(self) -> np.ndarray:
        """The rows in the final model's columns."""
        return self.values if self.final_column_values is None else self.final_column_values

    def group_rows_by_fold(self, folds: np.ndarray) -> list[tuple[Classifier, np.ndarray]]:
        """Return the classifier and row indices of each distinct value in `folds`. Fold -1 is the final model."""
        models = [*self.fold_classifiers, self.final_classifier]
        return [(models[fold], np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

    def compute_scores_by_fold(self, folds: np.ndarray, values: np.ndarray, formula: str) -> ClassScores:
        """Score `values` (rows, attributes) under `formula`, each row with its classifier in `folds`."""
        scores = ClassScores(
            *(
                np.empty((*fold_scores.shape[:-1], len(values)))
                for fold_scores in self.final_classifier.compute_scores(values[:1])
            )
        )
        for model, rows in self.group_rows_by_fold(folds):
            for output, fold_scores in zip(
                scores, model.compute_scores(values[rows], formula, None), strict=True
            ):
                output[..., rows] = fold_scores
            if self.final_column_values is not None:
                observed_mask = ~np.isnan(values[rows])
                offset = compute_expected_conformity(
                    self.final_classifier.density, observed_mask
                ) - compute_expected_conformity(model.density, observed_mask)
                scores.conformity[:, rows] += offset
                scores.srs[rows] += offset.mean(axis=0) / math.log(10)
        return scores

    @cached_property
    def row_indices(self) -> np.ndarray:
        return np.flatnonzero(self.folds >= 0)

    def compute_out_of_fold_scores(
        self, formula: str = "exact", cell_mask: CellMask | None = None
    ) -> ClassScores:
        """Return the cached scores under `formula` of `row_indices`, or of the masked rows of `cell_mask`."""
        if (key := (formula, cell_mask.missingness_bin if cell_mask else 0)) not in self._scores:
            rows = self.row_indices[cell_mask.row_indices] if cell_mask else self.row_indices
            values = (
                np.where(cell_mask.masked_cells, np.nan, self.values[rows])
                if cell_mask
                else self.values[rows]
            )
            self._scores[key] = self.compute_scores_by_fold(self.folds[rows], values, formula)
        return self._scores[key]

    def compute_p_values(
        self,
        values: np.ndarray,
        conformity: np.ndarray,
        min_row_count: int,
        threads: int | None = 1,
        training_indices: np.ndarray | None = None,
        class_index: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's p-value and the number of calibration rows behind it, both of shape (classes, rows).

        Calibration rows with the same missingness pattern are preferred. If they are fewer than `min_row_count`,
        masked rows are used, so that adding training rows never makes a reliability undefined.

        Args:
            values: Shape (rows, attributes).
            conformity: Shape (classes, rows).
            min_row_count: The number of calibration rows required to reach alpha.
            threads: Thread count.
            training_indices: Each row's index among the training rows, or -1, so that no row is its own neighbour.
            class_index: If given, the results of the other classes are uninitialised.
        """
        observed_mask, folds = ~np.isnan(values), np.broadcast_to(-1, len(values))
        if training_indices is not None:
            folds = np.where(training_indices < 0, -1, self.folds[training_indices])
            values = np.where(folds[:, np.newaxis] < 0, values, self.final_matrix[training_indices])
        pattern_indices, pattern_hashes = pd.factorize(hash_row_patterns(observed_mask), size_hint=1024)
        query, order = (
            _QueryRows(values, observed_mask, pattern_indices, conformity, folds),
            np.argsort(pattern_indices, kind="stable"),
        )
        offsets = np.concatenate(
            [[0], np.cumsum(np.bincount(pattern_indices, minlength=len(pattern_hashes)))]
        )
        results, has_values = np.empty((len(conformity), 2, len(values))), observed_mask.any(axis=1)
        for c, by_pattern in enumerate(self._rows_by_pattern):
            if class_index not in (None, c):
                continue
            is_calibrated = np.isin(pattern_hashes, np.array(list(by_pattern), dtype=np.uint64))
            for p in np.flatnonzero(is_calibrated):
                rows, pattern_rows = order[offsets[p] : offsets[p + 1]], by_pattern[pattern_hashes[p]]
                if self.numeric_indices is None:
                    fill_p_values_by_bisection(
                        pattern_rows.sorted_conformity, rows, conformity[c], results[c]
                    )
                else:
                    results[c][:, rows] = self._rank_among_same_pattern(
                        c, pattern_rows, query, rows, min_row_count, threads
                    )
            if not is_calibrated.all():
                rows = order[~is_calibrated[pattern_indices[order]]]
                results[c][:, rows] = self._rank_among_masked_rows(
                    c, self._class_factors[c], query, rows, MIN_CALIBRATION_ROWS, threads
                )
            low_support_mask = (results[c, 1] < min_row_count) & has_values
            if low_support_mask.any() and len(self._get_class_rows(c)) >= min_row_count:
                rows = order[low_support_mask[order]]
                fallback = self._rank_among_class_rows(c, query, rows, min_row_count)
                sufficient_mask = fallback[1] >= min_row_count
                results[c][:, rows[sufficient_mask]] = fallback[:, sufficient_mask]
        results[:, 0, ~has_values] = np.nan
        return results[:, 0], results[:, 1]

    @cached_property
    def combined_scores(self) -> list[CombinedConformityScore | None]:
        """Each class's combined score; None without `numeric_indices` or if the class has no calibration row."""
        by_class = map(self._get_class_rows, range(self.labels.max() + 1))
        return [
            CombinedConformityScore.fit(self.final_matrix, rows, self.folds, self.numeric_indices)
            if self.numeric_indices is not None and len(rows)
            else None
            for rows in by_class
        ]

    def _rank_pattern_group(
        self,
        class_index: int,
        pattern_group: MissingPatternGroup,
        query: _QueryRows,
        rows: np.ndarray,
        threads: int | None = 1,
    ) -> np.ndarray:
        if (combined_score := self.combined_scores[class_index]) is None:
            return compute_pattern_group_p_values(
                pattern_group.calibration_conformity,
                pattern_group.row_offsets,
                query.conformity[class_index, rows],
            )
        return combined_score.compute_p_values(
            pattern_group, query.values[rows], query.conformity[class_index, rows], query.folds[rows], threads
        )

    def _rank_among_same_pattern(
        self,
        class_index: int,
        pattern_rows: _PatternRows,
        query: _QueryRows,
        rows: np.ndarray,
        min_row_count: int,
        threads: int | None,
    ) -> np.ndarray:
        observed_mask, row_offsets, max_row_count = (
            query.observed_mask[rows[:1]],
            np.array([0, len(rows)]),
            max(MAX_CALIBRATION_ROWS, min_row_count),
        )
        expected = compute_expected_conformity(self.final_classifier.density, observed_mask)[class_index]
        pattern_group = MissingPatternGroup(
            observed_mask,
            row_offsets,
            pattern_rows.row_indices[:max_row_count],
            pattern_rows.conformity[np.newaxis, :max_row_count],
            expected,
            min_row_count,
            False,
        )
        return self._rank_pattern_group(class_index, pattern_group, query, rows, threads)

    def _rank_among_masked_rows(
        self,
        class_index: int,
        factors: CalibrationFactors,
        query: _QueryRows,
        rows: np.ndarray,
        min_row_count: int,
        threads: int | None = 1,
    ) -> np.ndarray:
        def rank_group(pattern_group: MissingPatternGroup, row_slice: slice) -> np.ndarray:
            return self._rank_pattern_group(class_index, pattern_group, query, rows[row_slice])

        return factors.compute_p_values(
            query.observed_mask[rows], query.pattern_indices[rows], rank_group, min_row_count, threads
        )

    def _rank_among_class_rows(
        self, class_index: int, query: _QueryRows, rows: np.ndarray, min_row_count: int
    ) -> np.ndarray:
        """Like `_rank_among_masked_rows`, but use any `min_row_count` eligible rows if the cached ones are too few."""
        result = self._rank_among_masked_rows(
            class_index, self._class_factors[class_index], query, rows, min_row_count
        )
        class_rows, pattern_indices = self._get_class_rows(class_index), query.pattern_indices[rows]
        if len(class_rows) > self._max_cached_row_count:
            observed_mask = ~np.isnan(self.values[class_rows])
            for p in np.unique(pattern_indices[result[1] < min_row_count]):
                row_slice = slice(*np.searchsorted(pattern_indices, [p, p + 1]))
                observed_fractions = observed_mask[:, query.observed_mask[rows[row_slice][0]]].mean(axis=1)
                if (observed_fractions > 0.5).sum() >= min_row_count:
                    factors = self._compute_factors(
                        class_index,
                        class_rows[np.argsort(-observed_fractions, kind="stable")[:min_row_count]],
                    )
                    result[:, row_slice] = self._rank_among_masked_rows(
                        class_index, factors, query, rows[row_slice], min_row_count
                    )
        return result

    def _get_class_rows(self, class_index: int) -> np.ndarray:
        return self.row_indices[self.labels[self.row_indices] == class_index]

    @property
    def _max_cached_row_count(self) -> int:
        return min(MAX_CALIBRATION_ROWS, MAX_CACHED_FACTORS // math.comb(self.values.shape[1] + 1, 2))

    @cached_property
    def _calibration_conformity(self) -> tuple[np.ndarray, np.ndarray]:
        """The conformity of `row_indices` to their classes, and `folds` with -1 where the final model capped it."""
        indices, folds = (self.labels[self.row_indices], np.arange(len(self.row_indices))), self.folds.copy()
        conformity = self.compute_out_of_fold_scores().conformity[indices]
        if not self.cap_conformity:
            return conformity, folds
        final_conformity = self.final_classifier.compute_scores(self.values[self.row_indices]).conformity[
            indices
        ]
        folds[self.row_indices[final_conformity < conformity]] = -1
        return np.minimum(conformity, final_conformity), folds

    @cached_property
    def _rows_by_pattern(self) -> list[dict[int, _PatternRows]]:
        """For each class, the missingness patterns with at least MIN_CALIBRATION_ROWS rows, by hash."""
        labels, rng = self.labels[self.row_indices], np.random.default_rng(0)
        conformity, _ = self._calibration_conformity
        grouped = pd.Series(conformity).groupby(
            [labels, hash_row_patterns(~np.isnan(self.values[self.row_indices]))]
        )
        by_class: list[dict[int, _PatternRows]] = [{} for _ in range(self.labels.max() + 1)]
        for (c, key), rows in grouped.indices.items():
            if len(rows) >= MIN_CALIBRATION_ROWS:
                rows = rng.permutation(rows)
                by_class[c][key] = _PatternRows(
                    self.row_indices[rows], conformity[rows], np.sort(conformity[rows])
                )
        return by_class

    @cached_property
    def _class_factors(self) -> list[CalibrationFactors]:
        return [self._build_class_factors(c) for c in range(self.labels.max() + 1)]

    def _build_class_factors(self, class_index: int) -> CalibrationFactors:
        max_row_count, rows = (
            self._max_cached_row_count,
            np.random.default_rng(0).permutation(self._get_class_rows(class_index)),
        )
        # Half are the most complete rows, which cover most patterns. The rest cover the attributes that those miss.
        complete_indices = np.argsort(np.isnan(self.values[rows]).sum(axis=1), kind="stable")[
            : max_row_count // 2
        ]
        return self._compute_factors(
            class_index,
            np.concatenate([rows[complete_indices], np.delete(rows, complete_indices)])[:max_row_count],
        )

    def _compute_factors(self, class_index: int, rows: np.ndarray) -> CalibrationFactors:
        observed_mask = ~np.isnan(self.values[rows].T)
        expected = sum_factors_by_pair(
            self.final_classifier.density.expected_log_factors[class_index, :, :, np.newaxis]
        )
        centred_factors = np.empty((len(expected), len(rows)))
        _, folds = self._calibration_conformity
        for model, fold_rows in self.group_rows_by_fold(folds[rows]):
            baseline = (
                self.final_classifier if self.final_column_values is None else model
            ).density.expected_log_factors[class_index, :, :, np.newaxis]
            centred_factors[:, fold_rows] = sum_factors_by_pair(
                model.density.compute_log_factors(self.values[rows[fold_rows]], class_index)
            ) - sum_factors_by_pair(baseline)
        i, j = np.triu_indices(len(observed_mask))
        return CalibrationFactors(
            rows,
            expected[:, 0],
            centred_factors * (observed_mask[i] & observed_mask[j]),
            observed_mask.astype(np.float32),
        )
