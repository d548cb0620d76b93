"""The discriminant's weights, the rule for the panel's size, and the interval over repeated splits."""

import numpy as np
import pytest
from scipy.stats import norm

from srsflow.evaluation.bootstrap import compute_auc_effective_size
from srsflow.kinds.biomarkers.study.discriminant import eliminate_features
from srsflow.kinds.biomarkers.study.performance import summarise_repeat_scores
from srsflow.kinds.biomarkers.study.protocol import apply_one_standard_error_rule

FOLD_OFFSETS = np.linspace(-0.1, 0.1, 20)


def test_consistent_gain_counts_although_the_folds_differ():
    areas = np.array([0.8, 0.81, 0.82, 0.82, 0.82, 0.82])[:, None] + FOLD_OFFSETS
    assert apply_one_standard_error_rule(areas)[0] == 3


def test_gain_within_its_standard_error_is_ignored():
    areas = 0.8 + np.outer([0, 1, 1, 1], FOLD_OFFSETS + 0.01)
    assert apply_one_standard_error_rule(areas)[0] == 0


def test_isolated_peak_is_smoothed_away():
    areas = np.array([0.7, 0.86, 0.7, 0.85, 0.85, 0.85])[:, None] + FOLD_OFFSETS
    assert apply_one_standard_error_rule(areas)[0] == 4


@pytest.mark.parametrize("size_count", [1, 5])
def test_perfect_single_feature_is_selected(size_count):
    assert apply_one_standard_error_rule(np.ones((size_count, 10)))[0] == 0


def test_oversized_panel_retains_most_of_its_accuracy():
    rng, labels, shift = np.random.default_rng(0), np.arange(100) % 2, 1.2 * (np.arange(200) < 3)
    areas = []
    for _ in range(20):
        values = rng.normal(size=(100, 200)) + np.outer(labels, shift)
        X = (values - values.mean(axis=0)) / values.std(axis=0)
        effects = X[labels == 1].mean(axis=0) - X[labels == 0].mean(axis=0)
        columns, weights, _ = eliminate_features(X, labels, effects[None], [30])[30]
        direction = (weights[:, 1] - weights[:, 0]) / values.std(axis=0)[columns]
        areas.append(norm.cdf(direction @ shift[columns] / np.linalg.norm(direction) / np.sqrt(2)))
    assert np.mean(areas) > 0.85  # the optimum is 0.93, and a uniform ridge penalty gives 0.81


def test_interval_over_repeats_covers_chance_without_signal():
    rng, class_size, test_count, covered = np.random.default_rng(0), 48, 8, []
    for _ in range(1000):
        cases, controls = (
            values[rng.random((10, class_size)).argsort(axis=1)]
            for values in rng.normal(size=(2, class_size, 10))
        )
        directions = (cases - controls)[:, test_count:].mean(axis=1)[..., None]
        differences = cases[:, :test_count] @ directions - (controls[:, :test_count] @ directions).mT
        summary = summarise_repeat_scores(
            (differences > 0).mean(axis=(1, 2)), 1 / 6, compute_auc_effective_size(class_size, class_size)
        )
        covered.append(summary["low"] <= 0.5 <= summary["high"])
    assert np.mean(covered) == pytest.approx(0.955, abs=0.02)
