import numpy as np
import pytest

from srsflow.popgen.scan.detection.significance import NullDistribution, compute_q_values


def test_null_tail_extrapolates_conservatively_and_monotonically():
    rng = np.random.default_rng(1)
    nulls = [NullDistribution(np.sort(rng.logistic(size=5000))[::-1], 5000) for _ in range(50)]
    ratios = np.exp([null.compute_log_peak_rate(np.array([0, 3, 12.0])) for null in nulls]) * (
        1 + np.exp([0, 3, 12])
    )
    assert ratios[:, :2].mean(axis=0) == pytest.approx(1, abs=0.03)
    # An evidence of 12 is 30 times rarer than the highest simulated peak.
    assert 1 < np.median(ratios[:, 2]) < 3
    assert (np.diff(nulls[0].compute_log_peak_rate(np.linspace(-5, 500, 2000))) < 0).all()


def test_null_calibration_ignores_sweeps_and_never_lowers_evidence():
    rng = np.random.default_rng(1)
    null, observed = (
        NullDistribution(np.sort(rng.logistic(size=20_000))[::-1], 20_000),
        rng.logistic(size=5000),
    )

    def compute_shift(evidence):
        """Return the calibration's increase in evidence at the upper 0.1% quantile."""
        return (
            null.calibrate_to_genome(evidence, np.ones(len(evidence)), 5000).evidence[20] - null.evidence[20]
        )

    assert compute_shift(observed - 1) == pytest.approx(0)
    assert compute_shift(np.where(np.arange(5000) < 300, 15, observed)) < 0.5
    assert compute_shift(1.5 * observed + 0.85) == pytest.approx(0.5 * null.evidence[20] + 0.85, abs=0.7)
    assert (null.inflate_to_genome(observed / 2 - 1, 5000).evidence >= null.evidence).all()
    assert null.inflate_to_genome(2 * observed + 1, 5000).evidence[20] >= 2 * null.evidence[20] + 0.5


def test_q_values_match_benjamini_hochberg():
    assert compute_q_values(np.array([1e-4, 0.002, 0.0021, 0.5]), 100) == pytest.approx([0.01, 0.07, 0.07, 1])


def test_inflated_null_is_not_widened_by_significant_peaks():
    rng = np.random.default_rng(1)
    null = NullDistribution(np.sort(rng.gumbel(size=20_000))[::-1], 20_000)
    neutral = 1.5 * rng.gumbel(size=1000)
    with_sweeps = np.where(np.arange(1000) < 80, rng.uniform(10, 30, 1000), neutral)
    expected, actual = (
        null.inflate_to_genome(evidence, 1000).evidence[20] for evidence in (neutral, with_sweeps)
    )
    assert actual == pytest.approx(expected, rel=0.1)
