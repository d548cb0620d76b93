"""Thresholds for prediction sets and for trusted predictions, from any classifier's out-of-fold probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from srsflow.model.conformal.error_limit import (
    TIE_TOLERANCE_FACTOR,
    compute_min_confidences,
    rescale_to_priors,
)
from srsflow.numerics.association import compute_attribute_importance

# The baseline thresholds apply up to this quantile of the training rows' missing importance.
BASELINE_MISSINGNESS_QUANTILE = 0.95
MISSINGNESS_BIN_COUNT = 10
SAMPLED_PATTERN_COUNT, NEAREST_PATTERN_COUNT = 4096, 128
MAX_MASKED_ROWS = 20_000  # calibration rows per missingness bin
# A small table is masked repeatedly, up to this many rows, so that its thresholds do not depend on one draw.
TARGET_MASKED_ROWS, MAX_MASK_REPEATS = 3000, 10


def compute_balanced_probabilities(probability: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Rescale `probability` (classes, rows) from `priors` to uniform priors, so that rare classes are not penalised."""
    return rescale_to_priors(probability, priors, np.ones(len(priors)))


@dataclass(frozen=True)
class DecisionThresholds:
    """The thresholds of prediction sets and trusted predictions. Probabilities have shape (classes, rows)."""

    priors: np.ndarray
    min_balanced_probability: np.ndarray  # for each class, to be in the prediction set
    min_confidence: (
        np.ndarray
    )  # for each predicted class, to be trusted; infinite if none meets the error limit
    shared_threshold_mask: np.ndarray  # for each class, whether it has too few rows for a separate threshold

    @classmethod
    def fit(
        cls,
        probability: np.ndarray,
        labels: np.ndarray,
        priors: np.ndarray,
        class_frequencies: np.ndarray | None,
        alpha: float,
        max_error: float,
        repeat_count: int = 1,
        excluded_mask: np.ndarray | bool = False,
    ) -> Self:
        """Fit to the calibration rows' out-of-fold `probability`, computed under `priors`, and class indices `labels`.

        Prediction sets miss the true class with probability at most `alpha`. The trusted predictions of each class
        have an error rate of at most `max_error` under `class_frequencies`, which default to those of `labels`. Each
        training row occurs `repeat_count` times. Rows like those in `excluded_mask` will never be trusted.
        """
        true_class_scores = compute_balanced_probabilities(probability, priors)[
            labels, np.arange(len(labels))
        ]
        thresholds = np.array(
            [
                _compute_conformal_quantile(true_class_scores[labels == c], alpha, repeat_count)
                for c in range(len(priors))
            ]
        )
        shared_mask = np.isnan(thresholds) & (priors > 0)
        # The pooled threshold is close to 1 if the other classes are separable, which a small class may not be.
        thresholds[shared_mask] = min(
            np.nan_to_num(
                _compute_conformal_quantile(true_class_scores[priors[labels] > 0], alpha, repeat_count)
            ),
            0.5,
        )
        for c in np.flatnonzero(shared_mask):
            # It must also cover the class's rows, unless very few rows would then block predictions of other classes.
            if (labels == c).sum() / repeat_count >= 0.5 / alpha - 1 or (~shared_mask).sum() < 2:
                thresholds[c] = (
                    true_class_scores[labels == c].min(initial=thresholds[c]) if (labels == c).any() else 0
                )
        set_thresholds = cls(
            priors,
            np.where(priors > 0, thresholds * TIE_TOLERANCE_FACTOR, np.inf),
            np.full(len(priors), np.inf),
            shared_mask,
        )

        predicted = probability.argmax(axis=0)
        eligible_mask = np.logical_not(excluded_mask) & ~cls.has_alternative_class(
            set_thresholds.compute_prediction_sets(probability, predicted), predicted
        )
        return replace(
            set_thresholds,
            min_confidence=compute_min_confidences(
                probability, labels, eligible_mask, priors, class_frequencies, max_error, repeat_count
            ),
        )

    def compute_trusted_mask(self, probability: np.ndarray) -> np.ndarray:
        """Return whether each row of `probability` (classes, rows) is confident and rules out every other class."""
        predicted = probability.argmax(axis=0)
        return ~self.has_alternative_class(
            self.compute_prediction_sets(probability, predicted), predicted
        ) & (probability.max(axis=0) >= self.min_confidence[predicted])

    def compute_prediction_sets(self, probability: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return the prediction sets as a mask shaped like `probability`. An empty set gets the `predicted` class."""
        prediction_sets = (
            compute_balanced_probabilities(probability, self.priors)
            >= self.min_balanced_probability[:, np.newaxis]
        )
        empty_rows = np.flatnonzero(~prediction_sets.any(axis=0))
        prediction_sets[predicted[empty_rows], empty_rows] = True
        return prediction_sets

    def combine_thresholds(self, other: Self) -> Self:
        """Return the more conservative of each threshold of this and `other`."""
        min_probability = np.minimum(self.min_balanced_probability, other.min_balanced_probability)
        return replace(
            self,
            min_balanced_probability=min_probability,
            min_confidence=np.maximum(self.min_confidence, other.min_confidence),
        )

    @staticmethod
    def has_alternative_class(prediction_sets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return, for each row, whether `prediction_sets` (classes, rows) has a class other than `predicted`."""
        return (prediction_sets & (np.arange(len(prediction_sets))[:, np.newaxis] != predicted)).any(axis=0)


def _compute_conformal_quantile(scores: np.ndarray, alpha: float, repeat_count: int) -> float:
    """Return the value that a new score reaches with probability >= 1 - `alpha`, or NaN if `scores` are too few."""
    rank = math.floor(alpha * (len(scores) / repeat_count + 1) + 1e-9)
    index = rank * repeat_count - 1 - repeat_count // 2  # the median of the repeats of that rank
    return np.partition(scores, index)[index] if rank else np.nan


class CellMask(NamedTuple):
    """Cells to mask in a subset of the calibration rows."""

    missingness_bin: int  # the same bin always masks the same cells
    row_indices: np.ndarray
    masked_cells: np.ndarray  # (rows, attributes)


class CalibrationSample(NamedTuple):
    """Out-of-fold predictions, in which each calibration row occurs `repeat_count` times."""

    probability: np.ndarray  # (classes, rows)
    labels: np.ndarray
    row_indices: np.ndarray
    repeat_count: int


class RowDecisions(NamedTuple):
    prediction_sets: np.ndarray  # (classes, rows)
    min_confidence: np.ndarray  # for each row


@dataclass(frozen=True)
class ThresholdEstimator:
    """Baseline thresholds, and separate ones for rows with more missing values than the training rows.

    For the latter, the calibration rows are classified again with an equivalent amount masked.
    """

    values: np.ndarray  # of the calibration rows
    labels: np.ndarray
    # Their out-of-fold probabilities, optionally with masked cells. None if the classifier cannot mask cells.
    predict_out_of_fold: Callable[[CellMask | None], np.ndarray | None]
    priors: np.ndarray  # under which those probabilities are computed
    class_frequencies: np.ndarray | None  # of new rows; None means those of `labels`
    alpha: float
    max_error: float
    excluded_mask: np.ndarray | None = None  # calibration rows whose like are not trusted for another reason
    _thresholds_by_bin: dict[int, DecisionThresholds] = field(default_factory=dict, init=False, repr=False)
    _samples_by_bin: dict[int, CalibrationSample | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def baseline_thresholds(self) -> DecisionThresholds:
        return self._get_bin_thresholds(0)

    @property
    def expected_frequencies(self) -> np.ndarray:
        """The class frequencies for which the error limit holds."""
        if self.class_frequencies is not None:
            return self.class_frequencies
        return np.bincount(self.labels, minlength=len(self.priors)) / len(self.labels)

    def replace_priors(self, priors: np.ndarray) -> Self:
        """Return the estimator for probabilities under `priors`, and for new rows with those class frequencies."""

        def predict_out_of_fold(cell_mask: CellMask | None) -> np.ndarray | None:
            probability = self.predict_out_of_fold(cell_mask)
            return (
                None
                if probability is None
                else rescale_to_priors(probability.clip(min=1e-100), self.priors, priors)
            )

        return replace(self, predict_out_of_fold=predict_out_of_fold, priors=priors, class_frequencies=priors)

    @property
    def accuracy(self) -> float:
        probability = self.predict_out_of_fold(None)
        assert probability is not None
        return float(np.mean(probability.argmax(axis=0) == self.labels))

    @property
    def majority_class_fraction(self) -> float:
        return np.bincount(self.labels).max() / len(self.labels)

    def compute_decisions(
        self, probability: np.ndarray, predicted: np.ndarray, missing_mask: np.ndarray
    ) -> RowDecisions:
        """Return each row's prediction set and confidence threshold.

        `probability` has shape (classes, rows), `predicted` holds class indices, and `missing_mask` has shape
        (rows, attributes).
        """
        prediction_sets = self.baseline_thresholds.compute_prediction_sets(probability, predicted)
        min_confidence = self.baseline_thresholds.min_confidence[predicted]
        if missing_mask.any():
            bins = self.compute_missingness_bins(missing_mask)
            for missingness_bin in np.unique(bins[bins > 0]).tolist():
                rows = np.flatnonzero(bins == missingness_bin)
                # A row between two bins must satisfy both.
                thresholds = self._get_bin_thresholds(missingness_bin).combine_thresholds(
                    self._get_bin_thresholds(missingness_bin - 1)
                )
                prediction_sets[:, rows] = thresholds.compute_prediction_sets(
                    probability[:, rows], predicted[rows]
                )
                min_confidence[rows] = thresholds.min_confidence[predicted[rows]]
        return RowDecisions(prediction_sets, min_confidence)

    def compute_missingness_bins(self, missing_mask: np.ndarray) -> np.ndarray:
        """Return the bin of each row of `missing_mask` (rows, attributes). Bin 0 has the training missingness."""
        if not (missing_mask.any() and len(self.labels)):
            return np.zeros(len(missing_mask), int)
        missing_importance = self._compute_missing_importance(missing_mask)
        return np.ceil(missing_importance * MISSINGNESS_BIN_COUNT - 1e-9).astype(int) * (
            missing_importance > self._baseline_missing_importance
        )

    def get_calibration_sample(self, missingness_bin: int) -> CalibrationSample | None:
        """Return the cached predictions for a missing importance of `missingness_bin` / MISSINGNESS_BIN_COUNT.

        Above bin 0, the result is None if the classifier cannot mask cells.
        """
        if missingness_bin not in self._samples_by_bin:
            cell_mask, rows, repeat_count = None, np.arange(len(self.labels)), 1
            if missingness_bin:
                repeat_count = min(max(TARGET_MASKED_ROWS // len(rows), 1), MAX_MASK_REPEATS)
                cell_mask = self._draw_cell_mask(missingness_bin, repeat_count)
                rows = cell_mask.row_indices
            probability = self.predict_out_of_fold(cell_mask)
            self._samples_by_bin[missingness_bin] = (
                None
                if probability is None
                else CalibrationSample(probability, self.labels[rows], rows, repeat_count)
            )
        return self._samples_by_bin[missingness_bin]

    def _compute_missing_importance(self, missing_mask: np.ndarray) -> np.ndarray:
        """Return the fraction of the total attribute importance that is missing in each row."""
        return np.einsum("ij,j->i", missing_mask, self._importance)

    @cached_property
    def _importance(self) -> np.ndarray:
        return compute_attribute_importance(self.values, self.labels)

    @cached_property
    def _baseline_missing_importance(self) -> float:
        return (
            np.quantile(
                self._compute_missing_importance(np.isnan(self.values)),
                BASELINE_MISSINGNESS_QUANTILE,
                method="higher",
            )
            + 1e-9
        )

    def _draw_cell_mask(self, missingness_bin: int, repeat_count: int) -> CellMask:
        rng = np.random.default_rng(missingness_bin)
        rows = np.tile(rng.permutation(len(self.labels))[:MAX_MASKED_ROWS], repeat_count)
        patterns = rng.random((SAMPLED_PATTERN_COUNT, self.values.shape[1])) < rng.random(
            (SAMPLED_PATTERN_COUNT, 1)
        )
        patterns = patterns[patterns.any(axis=1)]
        distances = np.abs(
            self._compute_missing_importance(patterns) - missingness_bin / MISSINGNESS_BIN_COUNT
        )
        nearest_patterns = np.argsort(distances, kind="stable")[:NEAREST_PATTERN_COUNT]
        return CellMask(missingness_bin, rows, patterns[rng.choice(nearest_patterns, len(rows))])

    def _get_bin_thresholds(self, missingness_bin: int) -> DecisionThresholds:
        if missingness_bin not in self._thresholds_by_bin:
            sample = self.get_calibration_sample(missingness_bin)
            # If cells cannot be masked, bin 1 uses the baseline, and in higher bins no prediction is trusted.
            if sample is None and missingness_bin == 1:
                return self.baseline_thresholds
            probability, labels, rows, repeat_count = sample or (
                np.empty((len(self.priors), 0)),
                self.labels[:0],
                np.arange(0),
                1,
            )
            self._thresholds_by_bin[missingness_bin] = DecisionThresholds.fit(
                probability,
                labels,
                self.priors,
                self.class_frequencies,
                self.alpha,
                self.max_error,
                repeat_count,
                self.excluded_mask is not None and self.excluded_mask[rows],
            )
        return self._thresholds_by_bin[missingness_bin]
