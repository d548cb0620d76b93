"""Quick versions of benchmarks/interval_coverage.py."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, binomtest, norm

from srsflow.evaluation.bootstrap import compute_mean_with_interval
from srsflow.evaluation.metrics import estimate_auc_difference, metric_table
from srsflow.numerics.proportions import estimate_proportion
from srsflow.numerics.two_samples import GroupedSample, run_mann_whitney_test, run_welch_test


@pytest.mark.parametrize(
    ("prevalence", "separation", "rows_per_group"), [(0.1, 1, 1), (0.3, 4, 1), (0.4, 1.5, 4)]
)
def test_metric_intervals_cover_true_values(prevalence, separation, rows_per_group):
    rng, groups, hits = np.random.default_rng(0), np.arange(120) // rows_per_group, []
    threshold = separation / 2 - np.log(prevalence / (1 - prevalence)) / separation
    sensitivity, specificity = norm.sf(threshold - separation), norm.cdf(threshold)
    truth = pd.Series(
        {
            "accuracy": prevalence * sensitivity + (1 - prevalence) * specificity,
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "roc_auc": norm.cdf(separation / np.sqrt(2)),
            "sensitivity": sensitivity,
        }
    )
    for _ in range(60):
        positive_mask = (rng.random(120) < prevalence)[groups]
        probability = expit(
            separation * (rng.normal(size=120)[groups] + separation * positive_mask - threshold)
        )
        probabilities = pd.DataFrame({"a": 1 - probability, "b": probability})
        table = metric_table(np.where(positive_mask, "b", "a"), probabilities, positive="b", groups=groups)
        limits = table[table["class"].isna()].set_index("metric").loc[truth.index]
        hits.append((limits["low"] <= truth) & (truth <= limits["high"]))
    assert np.mean(hits, axis=0).min() >= 0.88  # 2.5 standard errors below 0.95


@pytest.mark.parametrize("row_count", [10, 40, 200])
def test_proportion_interval_has_no_coverage_gap_near_zero(row_count):
    counts, fractions = np.arange(row_count + 1), np.geomspace(1e-4, 0.5, 300)[:, np.newaxis]
    _, low, high = np.transpose([estimate_proportion(np.arange(row_count) < count) for count in counts])
    coverage = (binom.pmf(counts, row_count, fractions) * ((low <= fractions) & (fractions <= high))).sum(
        axis=1
    )
    assert coverage.min() > 0.92
    assert coverage.mean() > 0.95


@pytest.mark.parametrize("success_count", [0, 3, 20])
def test_bootstrap_of_binary_values_matches_clopper_pearson(success_count):
    _, *interval = compute_mean_with_interval((np.arange(40) < success_count) * 1.0, None, 0, bounds=(0, 1))
    assert interval == pytest.approx(list(binomtest(success_count, 40).proportion_ci()), abs=0.015)


def test_paired_auc_difference_is_narrower_than_either_auc():
    rng = np.random.default_rng(0)
    labels, score = np.repeat(["a", "b"], 200), rng.normal(size=400) + np.repeat([0, 1], 200)
    pair = [
        pd.DataFrame({"a": expit(-x), "b": expit(x)}) for x in (score, score + 0.3 * rng.normal(size=400))
    ]
    first, second = (metric_table(labels, table).query("metric == 'roc_auc'").iloc[0] for table in pair)
    difference, low, high = estimate_auc_difference(labels, *pair, None, 0)
    assert difference == pytest.approx(first["value"] - second["value"])
    assert low < difference < high < low + (first["high"] - first["low"]) / 2


def test_two_sample_intervals_have_positive_width_at_the_boundary():
    zeros = GroupedSample(np.zeros(30))
    assert run_welch_test(zeros, zeros).high == pytest.approx(
        binomtest(0, 30).proportion_ci(method="wilson").high
    )
    assert run_mann_whitney_test(GroupedSample(np.arange(10.0, 20)), GroupedSample(np.arange(10.0))).low < 0.9
