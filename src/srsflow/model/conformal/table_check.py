"""Withdrawal of trust where a whole table shows that its rows are not drawn like the training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from srsflow.errors import quote_names
from srsflow.model.conformal.class_frequencies import ClassFrequencyEstimator, FrequencyEstimate
from srsflow.model.conformal.column_check import ColumnChange, ColumnCheck
from srsflow.model.conformal.error_limit import rescale_to_priors
from srsflow.model.conformal.thresholds import ThresholdEstimator
from srsflow.model.conformal.trust import REASON_TEMPLATES, RejectionReason, format_percent
from srsflow.preprocessing.levels import CategoryLevels

MIN_CHECKED_ROWS = 5
MAX_REFERENCE_ROWS = 5000  # the training rows that columns are compared with
MAX_REPORTED_STANDARD_ERROR = 0.15  # of a class frequency
MAX_LISTED_NAMES = 10
COLUMN_REASON = "'{attribute}' differs from training in this file: check its units or codes"
FREQUENCY_REASON = "not confident enough for at most {limit} errors at this file's class shares"
RETAINED_REASONS = [
    REASON_TEMPLATES[RejectionReason.NO_VALUES],
    REASON_TEMPLATES[RejectionReason.UNSEEN_LEVEL],
]


@dataclass(frozen=True)
class TableCheckResult:
    """What a table's rows show together, and the resulting changes to `trusted` and `reason`."""

    classes: Sequence[str]
    attributes: Sequence[str]
    threshold_estimator: ThresholdEstimator
    column_changes: list[ColumnChange]
    frequencies: FrequencyEstimate

    @property
    def has_changes(self) -> bool:
        return bool(self.column_changes) or self.frequencies.is_shifted

    def withdraw_trust(self, scores: pd.DataFrame, matrix: np.ndarray) -> pd.DataFrame:
        """Return `scores` with amended `trusted` and `reason`. `matrix` has the same rows, encoded."""
        trusted_mask, reasons = scores["trusted"].to_numpy(copy=True), scores["reason"]
        limit = format_percent(self.threshold_estimator.max_error)
        for estimator, exempt_class, template in self._refitted_estimators:
            rows = np.flatnonzero(trusted_mask)
            probability = _get_probability(scores, self.classes)[:, rows]
            predicted = probability.argmax(axis=0)
            probability = rescale_to_priors(probability, self.threshold_estimator.priors, estimator.priors)
            min_confidence = estimator.compute_decisions(
                probability, predicted, np.isnan(matrix[rows])
            ).min_confidence
            withdrawn_mask = np.zeros(len(scores), bool)
            withdrawn_mask[rows] = (probability[predicted, np.arange(len(rows))] < min_confidence) & (
                predicted != exempt_class
            )
            trusted_mask &= ~withdrawn_mask
            reasons = reasons.mask(withdrawn_mask, template.format(limit=limit))
        replaceable_mask = ~reasons.isin(RETAINED_REASONS).to_numpy()
        for change in sorted(self.column_changes, key=lambda change: not math.isinf(change.boundary)):
            row_mask = change.find_affected_rows(matrix) & replaceable_mask
            reasons = reasons.mask(
                row_mask, COLUMN_REASON.format(attribute=self.attributes[change.column_index])
            )
            trusted_mask &= ~row_mask
            replaceable_mask &= ~row_mask
        return scores.assign(trusted=trusted_mask, reason=reasons)

    def format_warnings(self) -> list[str]:
        """Return a message for each kind of change."""
        complete = {change.column_index for change in self.column_changes if math.isinf(change.boundary)}
        partial = {change.column_index for change in self.column_changes} - complete
        messages = [
            f"{quantifier} values of {quote_names([self.attributes[j] for j in sorted(indices)], MAX_LISTED_NAMES)} "
            f"are unlike those in training, so {rows} not trusted. Check the units and the codes."
            for indices, quantifier, rows in (
                (complete, "Most", "rows that have one are"),
                (partial, "Some", "the rows with such values are"),
            )
            if indices
        ]
        if self.frequencies.is_shifted and not complete:
            messages.append(
                f"The class shares seem to be {self._format_frequencies(self.frequencies.estimated)}, "
                f"but the model expects {self._format_frequencies(self.frequencies.expected)}. "
                "Calls that would exceed the limit on errors at these shares are not trusted. "
                "The probabilities are unchanged: --priors (`priors`) adjusts them."
            )
        return messages

    def format_column_warning(self) -> str:
        """Return a message that names the columns of `column_changes`, for an output without `trusted`."""
        names = dict.fromkeys(self.attributes[change.column_index] for change in self.column_changes)
        return (
            f"Values of {quote_names(list(names), MAX_LISTED_NAMES)} are unlike those in training. "
            "Check the units and the codes."
        )

    def format_frequency_note(self) -> str:
        """Return the estimated frequencies, or "" if they are too uncertain or `format_warnings` applies."""
        if self.has_changes or self.frequencies.standard_errors.max() > MAX_REPORTED_STANDARD_ERROR:
            return ""
        return (
            f"Estimated class shares: {self._format_frequencies(self.frequencies.estimated)}. "
            f"The model expects {self._format_frequencies(self.frequencies.expected)}."
        )

    def _format_frequencies(self, frequencies: np.ndarray) -> str:
        largest = np.sort(np.argsort(-self.frequencies.estimated, kind="stable")[:MAX_LISTED_NAMES])
        return ", ".join(f"'{self.classes[c]}' {frequencies[c]:.1%}" for c in largest.tolist())

    @cached_property
    def _refitted_estimators(self) -> list[tuple[ThresholdEstimator, int, str]]:
        """The further thresholds that a call must meet, each with an exempt class index, or -1, and a reason."""
        estimator, frequencies, refitted = self.threshold_estimator, self.frequencies, []
        if (
            self.column_changes
        ):  # without the affected rows, often the easiest ones, the others' error rate is higher
            excluded_mask = np.any(
                [change.find_affected_rows(estimator.values) for change in self.column_changes], axis=0
            )
            refitted.append(
                (
                    replace(estimator, excluded_mask=excluded_mask),
                    -1,
                    REASON_TEMPLATES[RejectionReason.LOW_CONFIDENCE],
                )
            )
        if frequencies.is_shifted:
            # Predictions of the class whose frequency rose most can only have become more accurate.
            safest_class = int(np.argmax(frequencies.estimated / frequencies.expected.clip(min=1e-300)))
            refitted.append(
                (estimator.replace_priors(frequencies.conservative_estimate), safest_class, FREQUENCY_REASON)
            )
        return refitted


class TableCheck:
    """Accumulates the evidence of a table's chunks in constant memory. Their order and sizes have no effect."""

    def __init__(
        self,
        classes: Sequence[str],
        attributes: Sequence[str],
        levels: Mapping[str, CategoryLevels],
        threshold_estimator: ThresholdEstimator,
    ) -> None:
        """`classes`, `attributes` and `levels` are the model's, and `threshold_estimator` has its training rows."""
        self._classes, self._attributes, self._threshold_estimator = classes, attributes, threshold_estimator
        rows = np.random.default_rng(0).permutation(len(threshold_estimator.labels))[:MAX_REFERENCE_ROWS]
        self._coded_levels = {
            index: levels[name]
            for index, name in enumerate(attributes)
            if name in levels and pd.to_numeric(pd.Series(levels[name].names), errors="coerce").notna().all()
        }
        self._column_check = ColumnCheck(
            threshold_estimator.values[rows],
            threshold_estimator.labels[rows],
            np.array([name not in levels for name in attributes]),
            np.isin(np.arange(len(attributes)), list(self._coded_levels)),
        )
        self._frequency_estimator, self._row_count = ClassFrequencyEstimator(threshold_estimator), 0

    def add_rows(self, scores: pd.DataFrame, values: pd.DataFrame | np.ndarray, matrix: np.ndarray) -> None:
        """Add the rows `values`, given their `scores` and their encoded `matrix` of shape (rows, attributes)."""
        unseen_mask = np.zeros(matrix.shape, bool)
        for index, levels in self._coded_levels.items():
            column = (
                values[self._attributes[index]]
                if isinstance(values, pd.DataFrame)
                else pd.Series(values[:, index])
            )
            unseen_mask[:, index] = column.isin(levels.find_substituted_values(column)) | (
                column.notna() & np.isnan(matrix[:, index])
            )
        self._column_check.add_rows(matrix, unseen_mask)
        self._frequency_estimator.add_rows(_get_probability(scores, self._classes), np.isnan(matrix))
        self._row_count += len(matrix)

    def compute_result(self) -> TableCheckResult | None:
        """Return the result for all rows that were added, or None if they are too few."""
        if self._row_count < MIN_CHECKED_ROWS:
            return None
        frequencies, estimator = self._frequency_estimator.estimate_frequencies(), self._threshold_estimator
        class_counts = np.bincount(estimator.labels, minlength=len(self._classes)).clip(min=1)
        column_changes = self._column_check.find_changes(frequencies.estimated / class_counts)
        return TableCheckResult(self._classes, self._attributes, estimator, column_changes, frequencies)


def _get_probability(scores: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    return np.array([scores[f"P({name})"].to_numpy() for name in classes])
