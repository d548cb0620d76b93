"""Cluster-robust two-sample tests: related rows, such as one family's, are not treated as independent."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from srsflow.numerics.proportions import (
    compute_jackknife_half_width,
    compute_wilson_interval,
    count_effective_groups,
    estimate_proportion,
)

RESAMPLE_COUNT = 1999
QUANTILE_COUNT = 512  # quantiles at which the resampled distributions are compared


class GroupedSample(NamedTuple):
    values: np.ndarray  # NaN is ignored
    groups: np.ndarray | None = None

    def get_observed_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values that are not NaN, and the group index of each."""
        observed_mask = ~np.isnan(self.values)
        groups = (
            np.arange(observed_mask.sum())
            if self.groups is None
            else pd.factorize(self.groups[observed_mask])[0]
        )
        return self.values[observed_mask], groups

    def count_groups(self) -> int:
        """Return the number of groups with an observed value."""
        return len(np.unique(self.get_observed_values()[1]))

    def estimate_mean_and_variance(self) -> tuple[float, float, int]:
        """Return the mean, its cluster-robust variance, and that variance's degrees of freedom."""
        values, groups = self.get_observed_values()
        sizes = np.bincount(groups)
        if len(sizes) < 2:
            return values.mean() if len(values) else np.nan, np.nan, 1
        totals = np.bincount(groups, values - values.mean())
        # Bell and McCaffrey's correction; with one row per group this is the sample variance over n.
        variance = (totals**2 / (1 - sizes / len(values))).sum() / len(values) ** 2
        return values.mean(), variance, max(round(len(values) ** 2 / (sizes**2.0).sum()) - 1, 1)


class TwoSampleResult(NamedTuple):
    reference: float
    new: float
    estimate: float
    low: float  # of the 95% interval
    high: float
    p_value: float


def run_welch_test(reference: GroupedSample, new: GroupedSample) -> TwoSampleResult:
    """Run Welch's t-test. The estimate is the mean of `new` minus the mean of `reference`.

    If all values are 0 or 1, the interval is Newcombe's, because the t interval is too narrow for rare events.
    """
    result = _compare_means(reference, new)
    samples = [sample.get_observed_values() for sample in (reference, new)]
    if not all(len(values) and ((values == 0) | (values == 1)).all() for values, _ in samples):
        return result
    (mean_a, low_a, high_a), (mean_b, low_b, high_b) = (
        estimate_proportion(values == 1, groups) for values, groups in samples
    )
    return result._replace(
        low=result.estimate - np.hypot(mean_b - low_b, high_a - mean_a),
        high=result.estimate + np.hypot(high_b - mean_b, mean_a - low_a),
    )


def _compare_means(reference: GroupedSample, new: GroupedSample) -> TwoSampleResult:
    (mean_a, variance_a, df_a), (mean_b, variance_b, df_b) = (
        reference.estimate_mean_and_variance(),
        new.estimate_mean_and_variance(),
    )
    variance = variance_a + variance_b
    if variance == 0:
        return TwoSampleResult(
            mean_a, mean_b, mean_b - mean_a, mean_b - mean_a, mean_b - mean_a, float(mean_a == mean_b)
        )
    degrees_of_freedom = 1 / ((variance_a / variance) ** 2 / df_a + (variance_b / variance) ** 2 / df_b)
    margin = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variance)
    p_value = 2 * stats.t.sf(abs(mean_b - mean_a) / np.sqrt(variance), degrees_of_freedom)
    return TwoSampleResult(
        mean_a, mean_b, mean_b - mean_a, mean_b - mean_a - margin, mean_b - mean_a + margin, p_value
    )


def estimate_standardised_difference(reference: GroupedSample, new: GroupedSample) -> TwoSampleResult:
    """Return the mean of `new` minus that of `reference`, over their pooled standard deviation (Cohen's d).

    The interval allows for the uncertainty of that standard deviation, by a linearised jackknife.
    """
    means, variances = np.transpose(
        [(np.nanmean(sample.values), np.nanvar(sample.values, ddof=1)) for sample in (reference, new)]
    )
    standard_deviation = np.sqrt(variances.mean()) or np.nan
    estimate = (means[1] - means[0]) / standard_deviation
    influences = []
    for sample, mean, sign in zip((reference, new), means, (-1, 1), strict=True):
        values, groups = sample.get_observed_values()
        deviations = (values - mean) / standard_deviation
        row_influence = sign * deviations - estimate * (deviations**2 - np.mean(deviations**2)) / 4
        influences.append(
            np.bincount(groups, row_influence) / np.maximum(len(values) - np.bincount(groups), 1)
        )
    half_width = compute_jackknife_half_width(np.concatenate(influences))
    return TwoSampleResult(np.nan, np.nan, estimate, estimate - half_width, estimate + half_width, np.nan)


def run_mann_whitney_test(reference: GroupedSample, new: GroupedSample) -> TwoSampleResult:
    """Run the Mann-Whitney test. The estimate is P(`new` value < `reference` value), with DeLong's interval."""
    values_a, values_b = (np.sort(sample.get_observed_values()[0]) for sample in (reference, new))

    def compute_placements(sample: GroupedSample, sorted_values: np.ndarray) -> GroupedSample:
        doubled_ranks = np.searchsorted(sorted_values, sample.values, "left") + np.searchsorted(
            sorted_values, sample.values, "right"
        )
        return GroupedSample(
            np.where(np.isnan(sample.values), np.nan, doubled_ranks / (2 * len(sorted_values))), sample.groups
        )

    placements = _compare_means(compute_placements(reference, values_b), compute_placements(new, values_a))
    probability, margin = placements.reference, placements.high - placements.estimate
    if reference.groups is None and new.groups is None:
        p_value = stats.mannwhitneyu(values_a, values_b).pvalue
    else:
        pooled = np.sort(np.concatenate([values_a, values_b]))
        p_value = run_welch_test(
            compute_placements(reference, pooled), compute_placements(new, pooled)
        ).p_value
    # DeLong's interval shrinks to a point as the samples separate, so it is joined with a score interval.
    min_group_count = min(
        count_effective_groups(sample.get_observed_values()[1]) for sample in (reference, new)
    )
    low, high = compute_wilson_interval(probability, 2 * min_group_count)
    return TwoSampleResult(
        np.nan,
        np.nan,
        probability,
        np.clip(probability - margin, 0, low),
        np.clip(probability + margin, high, 1),
        p_value,
    )


def run_kolmogorov_smirnov_test(reference: GroupedSample, new: GroupedSample, seed: int) -> TwoSampleResult:
    """Run the Kolmogorov-Smirnov test. The estimate is the maximum distance between the CDFs of `reference` and `new`.

    With groups, the p-value is from a wild cluster bootstrap, seeded by `seed`.
    """
    (values_a, groups_a), (values_b, groups_b) = reference.get_observed_values(), new.get_observed_values()
    statistic, p_value = stats.ks_2samp(values_a, values_b)[:2]
    if reference.groups is not None or new.groups is not None:
        pooled = np.concatenate([values_a, values_b])
        bins = np.searchsorted(np.quantile(pooled, np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT), pooled)
        pooled_cdf = np.cumsum(np.bincount(bins, minlength=QUANTILE_COUNT)) / len(pooled)
        group_indices = np.concatenate([groups_a, groups_a.max() + 1 + groups_b])
        weights = np.repeat([1 / len(values_a), -1 / len(values_b)], [len(values_a), len(values_b)])

        def compute_statistic(signed_weights: np.ndarray) -> float:
            return np.abs(
                np.cumsum(np.bincount(bins, signed_weights, QUANTILE_COUNT))
                - pooled_cdf * signed_weights.sum()
            ).max()

        # Under the null hypothesis, each group's deviation from the pooled distribution has either sign.
        rng, group_count = np.random.default_rng(seed), group_indices.max() + 1
        sign_vectors = (
            rng.integers(2, size=group_count, dtype=np.int8) * 2 - 1 for _ in range(RESAMPLE_COUNT)
        )
        null_statistics = np.array(
            [compute_statistic(weights * signs[group_indices]) for signs in sign_vectors]
        )
        p_value = (1 + (null_statistics >= compute_statistic(weights) - 1e-12).sum()) / (1 + RESAMPLE_COUNT)
    return TwoSampleResult(np.nan, np.nan, statistic, np.nan, np.nan, p_value)


def format_p_value(p_value: float) -> str:
    """Format `p_value`. One that underflows, as when both samples are constant, is shown as an upper bound."""
    return "p < 1e-300" if p_value < 1e-300 else f"p = {p_value:.2g}"
