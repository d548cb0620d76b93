"""The metrics of a validation study (TRIPOD+AI): discrimination, calibration, net benefit and trusted predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from srsflow.evaluation.bootstrap import (
    build_count_matrix,
    compute_resampled_interval,
    divide_or_nan,
    resample_statistics,
)
from srsflow.evaluation.calibration import (
    compute_calibration_bins,
    estimate_calibration_intercept,
    estimate_calibration_slope,
)
from srsflow.evaluation.metrics import (
    get_class_probabilities,
    list_binary_proportions,
    metric_table,
    stack_tables,
)
from srsflow.numerics.folds import factorize_values
from srsflow.numerics.proportions import count_effective_groups, estimate_proportion

METRIC_COLUMNS = ["class", "metric", "value", "low", "high"]
CALIBRATION_METRICS = ["calibration_intercept", "calibration_slope", "observed_expected_ratio"]
SCREENING_METRICS = ["sensitivity", "specificity", "precision", "negative_predictive_value"]
DECISION_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class LabelledScores:
    """The result columns of `srsflow score` for rows whose class is known."""

    labels: np.ndarray
    scores: pd.DataFrame
    classes: Sequence[str]
    groups: np.ndarray  # equal for related rows
    positive: str | None = None  # of two classes
    screened_class: str | None = None  # to which the column `screen_positive` refers
    seed: int = 0
    variance_inflation: float = 1  # for rows that are not independent tests of one model

    @cached_property
    def group_codes(self) -> np.ndarray:
        return factorize_values(self.groups)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        return get_class_probabilities(self.scores, self.classes)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.scores["predicted"].to_numpy(object)

    @cached_property
    def observed(self) -> np.ndarray:
        """The mask of each row's class, of shape (rows, classes)."""
        return self.labels[:, np.newaxis] == np.array(self.classes, dtype=object)

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Return the rows in which `row_mask` is true."""
        return replace(
            self, labels=self.labels[row_mask], scores=self.scores[row_mask], groups=self.groups[row_mask]
        )

    def estimate_fraction(
        self, success_mask: np.ndarray, trial_mask: np.ndarray
    ) -> tuple[float, float, float]:
        """Return `(fraction, low, high)` of `success_mask` among the rows of `trial_mask`."""
        return estimate_proportion(
            success_mask[trial_mask], self.group_codes[trial_mask], self.variance_inflation
        )


def compute_validation_metrics(rows: LabelledScores) -> pd.DataFrame:
    """Return METRIC_COLUMNS for `rows`, with 95% intervals. The class of an overall metric is None.

    The overall CALIBRATION_METRICS are those of `rows.positive`. For `trusted_fraction` and `trusted_error`, the class
    is the predicted one.
    """
    table = metric_table(
        rows.labels,
        rows.probabilities,
        predicted=rows.predicted,
        groups=rows.groups,
        seed=rows.seed,
        variance_inflation=rows.variance_inflation,
    )
    all_mask, trusted_mask = np.ones(len(rows.labels), bool), rows.scores["trusted"].to_numpy(bool)
    estimates = {(None, "rows"): (len(all_mask), np.nan, np.nan)} | _estimate_probability_errors(rows)
    for name, observed in zip(rows.classes, rows.observed.T, strict=True):
        arguments = rows.probabilities[name].to_numpy(), observed, rows.group_codes, rows.variance_inflation
        estimates[name, "calibration_intercept"] = estimate_calibration_intercept(*arguments)
        estimates[name, "calibration_slope"] = estimate_calibration_slope(*arguments)
        estimates[name, "rows"] = observed.sum(), np.nan, np.nan
        estimates[name, "prevalence"] = rows.estimate_fraction(observed, all_mask)
        if name == rows.screened_class:
            proportions = list_binary_proportions(observed, rows.scores["screen_positive"].to_numpy(bool))
            for metric in SCREENING_METRICS:
                estimates[name, f"screen_{metric}"] = rows.estimate_fraction(*proportions[metric])
    if rows.positive is not None:
        estimates |= {(None, metric): estimates[rows.positive, metric] for metric in CALIBRATION_METRICS}
    for predicted_class in (None, *rows.classes):
        predicted_mask = all_mask if predicted_class is None else rows.predicted == predicted_class
        estimates[predicted_class, "trusted_fraction"] = rows.estimate_fraction(trusted_mask, predicted_mask)
        estimates[predicted_class, "trusted_error"] = rows.estimate_fraction(
            rows.predicted != rows.labels, predicted_mask & trusted_mask
        )
    records = [(*key, *estimate) for key, estimate in estimates.items()]
    table = pd.concat([table, pd.DataFrame(records, columns=METRIC_COLUMNS)])
    class_order = pd.Index(rows.classes).get_indexer(table["class"])
    return table.iloc[np.argsort(class_order, kind="stable")].reset_index(drop=True)


def _estimate_probability_errors(
    rows: LabelledScores,
) -> dict[tuple[str | None, str], tuple[float, float, float]]:
    """Return `brier`, `overconfidence` and each class's `observed_expected_ratio`, by (class, metric)."""
    probabilities, class_count = rows.probabilities.to_numpy(), len(rows.classes)
    row_values = np.column_stack(
        [
            np.ones(len(probabilities)),
            # Halved, so that with two classes it equals the binary Brier score.
            ((probabilities - rows.observed) ** 2).sum(axis=1) / 2,
            probabilities.max(axis=1) - (rows.predicted == rows.labels),
            rows.observed,
            probabilities,
        ]
    )
    group_sums = np.array([np.bincount(rows.group_codes, column) for column in row_values.T])
    sums = resample_statistics(
        lambda weights: {"sums": group_sums @ weights}, rows.group_codes, rows.seed, rows.variance_inflation
    )["sums"]
    means, resampled = row_values.mean(axis=0), sums / sums[0]
    trial_count = count_effective_groups(rows.group_codes) / rows.variance_inflation
    estimates: dict[tuple[str | None, str], tuple[float, float, float]] = {
        (None, "brier"): (means[1], *compute_resampled_interval(resampled[1], trial_count)),
        (None, "overconfidence"): (
            means[2],
            *compute_resampled_interval(resampled[2], trial_count, (1 / class_count - 1, 1)),
        ),
    }
    for index, name in enumerate(rows.classes, 3):
        expected = np.where(means[index + class_count] > 1e-200, resampled[index + class_count], np.nan)
        ratios = resampled[index] / expected
        # The extremes are a case with the lowest probability, and a non-case with the highest.
        bounds = ratios * (1 - probabilities[:, index - 3].max() / expected), ratios + 1 / expected
        low, high = compute_resampled_interval(ratios, trial_count, bounds)
        ratio = float(divide_or_nan(means[index], means[index + class_count]))
        estimates[name, "observed_expected_ratio"] = ratio, np.maximum(low, 0), high
    return estimates


def compute_net_benefit(rows: LabelledScores) -> pd.DataFrame:
    """Return each class's decision curve (Vickers and Elkin 2006) on `rows`, at DECISION_THRESHOLDS.

    The columns are `class`, `threshold`, the `net_benefit` of acting where the class's probability is at least the
    threshold, its 95% interval `low`, `high`, and the net benefit of acting on every row, `treat_all`.
    """
    bin_count, odds = (
        len(DECISION_THRESHOLDS) + 1,
        (DECISION_THRESHOLDS / (1 - DECISION_THRESHOLDS))[:, np.newaxis],
    )
    count_matrices = {
        name: build_count_matrix(
            bin_count * observed + np.searchsorted(DECISION_THRESHOLDS, rows.probabilities[name], "right"),
            2 * bin_count,
            rows.group_codes,
        )
        for name, observed in zip(rows.classes, rows.observed.T, strict=True)
    }

    def compute_curves(weights: np.ndarray) -> dict[str, np.ndarray]:
        curves = {}
        for name, count_matrix in count_matrices.items():
            counts = (count_matrix @ weights).reshape(2, bin_count, -1)
            false_positives, true_positives = counts[:, ::-1].cumsum(axis=1)[:, -2::-1]
            curves[name] = (true_positives - odds * false_positives) / counts.sum(axis=(0, 1))
        return curves

    values = compute_curves(np.ones((rows.group_codes.max() + 1, 1)))
    resampled = resample_statistics(compute_curves, rows.group_codes, rows.seed, rows.variance_inflation)
    trial_count, tables = count_effective_groups(rows.group_codes) / rows.variance_inflation, {}
    for name, prevalence in zip(rows.classes, rows.observed.mean(axis=0), strict=True):
        low, high = compute_resampled_interval(resampled[name], trial_count, (-odds, 1))
        tables[name] = pd.DataFrame(
            {
                "threshold": DECISION_THRESHOLDS,
                "net_benefit": values[name][:, 0],
                "low": low,
                "high": high,
                "treat_all": prevalence - (1 - prevalence) * odds[:, 0],
            }
        )
    return stack_tables(tables, "class")


def compute_calibration_curves(rows: LabelledScores) -> pd.DataFrame:
    """Return the `compute_calibration_bins` of `rows` for each `class` against all others."""
    curves = {
        name: compute_calibration_bins(
            rows.probabilities[name].to_numpy(), observed, rows.group_codes, rows.variance_inflation
        )
        for name, observed in zip(rows.classes, rows.observed.T, strict=True)
    }
    return stack_tables(curves, "class")


def count_outcomes(rows: LabelledScores) -> pd.DataFrame:
    """Return for each `class` its `rows`, those `found`, its `calls`, those `trusted`, and their `trusted_wrong`.

    `low` and `high` bound the sensitivity, `trusted_error_low` is the lower limit of the error among the trusted, and
    `positive` marks `rows.positive`. The screened class also has the counts `screen_calls` and `screen_found`.
    """
    trusted_mask, records = rows.scores["trusted"].to_numpy(bool), []
    for name, observed in zip(rows.classes, rows.observed.T, strict=True):
        predicted_mask = rows.predicted == name
        _, low, high = rows.estimate_fraction(predicted_mask, observed)
        record = {
            "class": name,
            "positive": name == rows.positive,
            "rows": observed.sum(),
            "found": (observed & predicted_mask).sum(),
            "low": low,
            "high": high,
            "calls": predicted_mask.sum(),
            "trusted": (predicted_mask & trusted_mask).sum(),
            "trusted_wrong": (predicted_mask & trusted_mask & ~observed).sum(),
            "trusted_error_low": rows.estimate_fraction(~observed, predicted_mask & trusted_mask)[1],
        }
        if name == rows.screened_class:
            screen_mask = rows.scores["screen_positive"].to_numpy(bool)
            record |= {"screen_calls": screen_mask.sum(), "screen_found": (screen_mask & observed).sum()}
        records.append(record)
    return pd.DataFrame(records)
