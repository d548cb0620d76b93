import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from srsflow.evaluation.calibration import (
    PROBABILITY_CLIP,
    estimate_calibration_intercept,
    estimate_calibration_slope,
)


def test_calibration_slope_matches_logistic_regression_and_detects_overconfidence():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=2000).clip(-3, 3)
    observed = rng.random(2000) < 1 / (1 + np.exp(-log_odds))
    slope, low, high = estimate_calibration_slope(1 / (1 + np.exp(-2 * log_odds)), observed, None)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(2 * log_odds[:, np.newaxis], observed).coef_[0, 0]
    assert slope == pytest.approx(expected, abs=1e-4)
    assert 0.4 < low < slope < high < 0.6


@pytest.mark.parametrize("probabilities", [[0, 0, 0, 0], [1, 0, 1e-30, 1], [0.2, 0.999, 0.9999, 0.99]])
def test_calibration_intercept_equates_observed_and_expected_for_extreme_probabilities(probabilities):
    probabilities, observed = np.array(probabilities, float), np.array([True, False, False, False])
    intercept, _, _ = estimate_calibration_intercept(probabilities, observed, None)
    log_odds = logit(probabilities.clip(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP))
    assert expit(log_odds + intercept).sum() == pytest.approx(1)
