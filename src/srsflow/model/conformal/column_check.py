"""Detection of columns whose units or codes differ from training, in all rows of a table or in some.

The evidence is integer counts, so it does not depend on the order or the chunking of the rows.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

FALSE_ALARM_BOUND = 0.05  # for a table; the Chernoff and Bonferroni bounds make the actual rate far lower
# Cohorts differ a little in most columns. A tail must have this multiple of its odds in training, or else exceed
# its training fraction even after its boundary is moved outwards by MIN_SCALE_FACTOR.
MIN_ODDS_RATIO, MIN_SCALE_FACTOR = 10, 1.5
MIN_EVIDENCE_ROWS = 5  # fewer rows in a tail are outliers, which reliability handles
TAIL_QUANTILES = np.array([0, 0.005, 0.01, 0.02, *np.linspace(0.05, 0.9, 18)])
OUTER_TAIL_MASK = TAIL_QUANTILES < 0.51
# In TAIL_QUANTILES. The highest converted values are too few to show, but are the most often misclassified.
BOUNDARY_MARGIN = 2
MIN_OVERLAP_LOG_RATIO = 3  # the evidence that affected values also lie within the training range
MAX_PARTIAL_FRACTION = 0.6  # if more rows than this are affected, all count as affected
MAX_MINORITY_FRACTION = 0.25  # a code this rare in training must not be the majority
MIN_UNSEEN_FRACTION = 0.1
MIN_ZERO_FRACTION = 0.05  # from which a column's non-zero values are compared separately

type Side = Literal["low", "high", "small", "large"]  # the last two refer to the absolute value


class ColumnChange(NamedTuple):
    """The rows of a column that may be in other units or codes."""

    column_index: int
    side: Side = "low"
    boundary: float = math.inf  # the affected rows are below it on the scale of `side`

    def find_affected_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return the mask of the affected rows of the encoded `matrix`, of shape (rows, attributes)."""
        return _convert_to_side(matrix[:, self.column_index], self.side) < self.boundary


def _convert_to_side(values: np.ndarray, side: Side) -> np.ndarray:
    """Return `values` on a scale whose lower tail is the tail `side`."""
    values = np.abs(values) if side in ("small", "large") else values
    return -values if side in ("high", "large") else values


def _count_below(sorted_values: np.ndarray, side: Side, boundaries: np.ndarray) -> np.ndarray:
    """Return how many of `sorted_values` are below each of `boundaries` on the scale of `side`."""
    below = np.searchsorted(sorted_values, boundaries)
    above = len(sorted_values) - np.searchsorted(sorted_values, -boundaries, "right")
    match side:
        case "low":
            return below
        case "high":
            return above
        case "small":
            return (below + above - len(sorted_values)).clip(min=0)
        case "large":
            return below + above


class _Fractions(NamedTuple):
    """The fractions of a sample that lie in each of several regions."""

    fractions: np.ndarray
    row_count: float  # the effective count, if the rows are weighted

    @property
    def odds(self) -> np.ndarray:
        counts = self.fractions * self.row_count
        return (counts + 0.5) / (self.row_count - counts + 0.5)

    @property
    def variances(self) -> np.ndarray:
        return self.odds / (1 + self.odds) ** 2 / self.row_count

    def find_excess(self, other: _Fractions, min_log_ratio: float) -> np.ndarray:
        """Return where the fractions exceed those of `other` with a log likelihood ratio above `min_log_ratio`."""
        pooled = np.average([self.fractions, other.fractions], 0, [self.row_count, other.row_count])
        log_ratio = sum(
            sample.row_count * observed * np.log(observed.clip(min=1e-300) / expected.clip(min=1e-300))
            for sample in (self, other)
            for observed, expected in ((sample.fractions, pooled), (1 - sample.fractions, 1 - pooled))
        )
        supported_mask = self.fractions * self.row_count > MIN_EVIDENCE_ROWS - 0.5
        return supported_mask & (self.fractions > other.fractions) & (log_ratio > min_log_ratio)

    def find_large_excess(self, other: _Fractions, min_log_ratio: float) -> np.ndarray:
        """Like `find_excess`, and the odds must be MIN_ODDS_RATIO times those of `other`."""
        return self.find_excess(other, min_log_ratio) & (self.odds >= MIN_ODDS_RATIO * other.odds)


def _compute_weighted_fractions(region_mask: np.ndarray, weights: np.ndarray) -> _Fractions:
    """`region_mask` has shape (regions, rows). The row count is Kish's effective sample size."""
    return _Fractions(
        (region_mask @ weights / weights.sum()).clip(0, 1), weights.sum() ** 2 / (weights @ weights)
    )


@dataclass
class _NumericCounts:
    """The counts of a numeric column's new values in the tails of its training values."""

    column_index: int
    training_values: np.ndarray
    labels: np.ndarray
    ignores_zeros: bool = False  # if so, `training_values` has none

    def __post_init__(self) -> None:
        is_signed = (self.training_values < 0).any()
        # A change of units scales the distance from zero, and leaves the fraction of zeros as it is.
        self.scaled_sides: list[Side] = ["small", "large"] if is_signed else ["low", "high"]
        sides = self.scaled_sides + (["low", "high"] if is_signed else [])
        if _is_zero_inflated(self.training_values):
            self.scaled_sides = []
        self.boundaries: dict[Side, np.ndarray] = {}
        ranks = (TAIL_QUANTILES * (len(self.training_values) - 1)).astype(int)
        for side in sides:
            quantiles = np.sort(_convert_to_side(self.training_values, side))[ranks]
            self.boundaries[side] = np.array([quantiles, quantiles * MIN_SCALE_FACTOR ** -np.sign(quantiles)])
        self.counts = {side: np.zeros((2, len(ranks)), np.int64) for side in self.boundaries}
        self.row_count = 0

    def add_values(self, values: np.ndarray, unseen_mask: np.ndarray) -> None:
        sorted_values = np.sort(values[values != 0] if self.ignores_zeros else values)
        sorted_values = sorted_values[: np.searchsorted(sorted_values, np.nan)]  # NaN sorts last
        self.row_count += len(sorted_values)
        for side, boundaries in self.boundaries.items():
            self.counts[side] += _count_below(sorted_values, side, boundaries)

    def find_changes(self, class_weights: np.ndarray, min_log_ratio: float) -> list[ColumnChange]:
        column_changes = []
        for side, (boundaries, _) in self.boundaries.items():
            new, training = self._compare_tails(side, class_weights)
            is_changed = new.find_large_excess(training, min_log_ratio)[OUTER_TAIL_MASK].any()
            if not is_changed and side in self.scaled_sides:
                closed_tail_mask = _convert_to_side(self.training_values, side) <= boundaries[:, np.newaxis]
                is_changed = (
                    _Fractions(self.counts[side][1] / self.row_count, self.row_count)
                    .find_excess(
                        _compute_weighted_fractions(closed_tail_mask, class_weights[self.labels]),
                        min_log_ratio,
                    )
                    .any()
                )
            if is_changed:
                # Values within MIN_SCALE_FACTOR of the training range suggest that others lie inside it.
                is_adjacent = self.counts[side][0, 0] - self.counts[side][1, 0] >= MIN_EVIDENCE_ROWS
                boundary = _find_boundary(boundaries, new, training, is_adjacent)
                column_changes.append(ColumnChange(self.column_index, side, boundary))
        return column_changes

    def is_consistent(self, class_weights: np.ndarray, min_log_ratio: float) -> bool:
        """Return whether the new values show no significant difference from training, of any size."""
        comparisons = (self._compare_tails(side, class_weights) for side in self.boundaries)
        return not any(new.find_excess(training, min_log_ratio).any() for new, training in comparisons)

    def _compare_tails(self, side: Side, class_weights: np.ndarray) -> tuple[_Fractions, _Fractions]:
        tail_mask = _convert_to_side(self.training_values, side) < self.boundaries[side][0, :, np.newaxis]
        return (
            _Fractions(self.counts[side][0] / self.row_count, self.row_count),
            _compute_weighted_fractions(tail_mask, class_weights[self.labels]),
        )


def _is_zero_inflated(values: np.ndarray) -> bool:
    return MIN_ZERO_FRACTION <= np.mean(values == 0) < 1


def _find_boundary(boundaries: np.ndarray, new: _Fractions, training: _Fractions, is_adjacent: bool) -> float:
    """Return the boundary of the tail that holds the affected rows, or infinity if most rows are affected.

    `is_adjacent` is whether the new values outside the training range begin close to it.
    """
    outside_fraction = new.fractions[0]
    if outside_fraction > MAX_PARTIAL_FRACTION:
        return math.inf
    inside = _Fractions(
        (new.fractions - outside_fraction) / (1 - outside_fraction), new.row_count * (1 - outside_fraction)
    )
    if not (is_adjacent or inside.find_excess(training, MIN_OVERLAP_LOG_RATIO)[OUTER_TAIL_MASK].any()):
        return float(boundaries[0])  # as for a code such as 0 or 999
    standard_errors = np.sqrt(new.variances + training.variances)
    affected_fraction = (
        (new.fractions - training.fractions - np.sqrt(new.variances)) / (1 - training.fractions)
    ).max()
    if affected_fraction > MAX_PARTIAL_FRACTION:
        return math.inf
    # Unaffected rows alone would have (1 - affected_fraction) times the training density. The tail extends as far
    # as the density exceeds that by a quarter of affected_fraction times the training density.
    excess = new.fractions - (1 - 0.75 * affected_fraction) * training.fractions
    return float(
        boundaries[min(int(np.argmax(excess - standard_errors)) + BOUNDARY_MARGIN, len(boundaries) - 1)]
    )


@dataclass
class _CodeCounts:
    """The counts of the levels of a category that is coded as numbers."""

    column_index: int
    training_values: np.ndarray
    labels: np.ndarray

    def __post_init__(self) -> None:
        self.counts = np.zeros(int(self.training_values.max()) + 1, np.int64)
        self.row_count = 0

    def add_values(self, values: np.ndarray, unseen_mask: np.ndarray) -> None:
        counts = np.bincount(
            values[(values < len(self.counts)) & ~unseen_mask].astype(int), minlength=len(self.counts)
        )
        self.counts += counts
        self.row_count += counts.sum() + unseen_mask.sum()

    def find_changes(self, class_weights: np.ndarray, min_log_ratio: float) -> list[ColumnChange]:
        new = _Fractions(self.counts / self.row_count, self.row_count)
        level_mask = self.training_values == np.arange(len(self.counts))[:, np.newaxis]
        training = _compute_weighted_fractions(level_mask, class_weights[self.labels])
        # 0 and 1 have become 1 and 2: a code has vanished, and an unseen one has appeared.
        is_renumbered = (
            1 - new.fractions.sum() >= MIN_UNSEEN_FRACTION
            and training.find_large_excess(new, min_log_ratio).any()
        )
        swapped_mask = (training.fractions < MAX_MINORITY_FRACTION) & (new.fractions > 0.5)
        is_swapped = (swapped_mask & new.find_large_excess(training, min_log_ratio)).any()
        return [ColumnChange(self.column_index)] if is_renumbered or is_swapped else []


class ColumnCheck:
    """Compares the columns of new rows with those of the training rows."""

    def __init__(
        self, values: np.ndarray, labels: np.ndarray, numeric_mask: np.ndarray, coded_mask: np.ndarray
    ) -> None:
        """Take the encoded training `values` (rows, attributes) and their class indices `labels`.

        `numeric_mask` marks the numeric attributes, and `coded_mask` the categories whose levels are numbers.
        """
        self._columns: list[_NumericCounts | _CodeCounts] = []
        for index in np.flatnonzero((numeric_mask | coded_mask) & ~np.isnan(values).all(axis=0)).tolist():
            observed_mask = ~np.isnan(values[:, index])
            column, column_labels = values[observed_mask, index], labels[observed_mask]
            self._columns.append(
                (_NumericCounts if numeric_mask[index] else _CodeCounts)(index, column, column_labels)
            )
            if numeric_mask[index] and _is_zero_inflated(column):
                self._columns.append(
                    _NumericCounts(index, column[column != 0], column_labels[column != 0], ignores_zeros=True)
                )

    def add_rows(self, matrix: np.ndarray, unseen_level_mask: np.ndarray) -> None:
        """Count the encoded rows `matrix`. It and `unseen_level_mask` have shape (rows, attributes)."""
        for column in self._columns:
            column.add_values(matrix[:, column.column_index], unseen_level_mask[:, column.column_index])

    def find_changes(self, class_weights: np.ndarray) -> list[ColumnChange]:
        """Return the changes that neither the training class frequencies nor the new rows' explain.

        `class_weights`, of shape (classes,), is the ratio of the new frequencies to those in training.
        """
        # Adjacent tails overlap almost entirely, so a column counts as 10 tests.
        min_log_ratio = math.log(10 * max(len(self._columns), 1) / FALSE_ALARM_BOUND)
        unit_weights, class_weights = np.ones(len(class_weights)), class_weights.clip(min=1e-9)
        columns = [column for column in self._columns if column.row_count]
        changes = [
            (column, column_changes)
            for column in columns
            if (column_changes := column.find_changes(unit_weights, min_log_ratio))
        ]
        # A rescaled marker can imitate a change of class frequencies, but then other columns do not follow it.
        is_imitated = bool(changes) and any(
            column.is_consistent(unit_weights, min_log_ratio)
            and not column.is_consistent(class_weights, min_log_ratio)
            for column in columns
            if isinstance(column, _NumericCounts)
        )
        return [
            change
            for column, column_changes in changes
            if is_imitated or column.find_changes(class_weights, min_log_ratio)
            for change in column_changes
        ]
