"""The decision thresholds against a naive implementation."""

import numpy as np

from srsflow.model.conformal.thresholds import DecisionThresholds


def test_decision_thresholds_match_naive_implementation():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    odds = (
        np.exp(rng.normal(size=(3, 600)) + 2.2 * (np.arange(3)[:, None] == labels)).round(1) + 0.1
    )  # with ties
    probability, priors = odds / odds.sum(axis=0), np.full(3, 1 / 3)
    thresholds = DecisionThresholds.fit(probability, labels, priors, None, alpha=0.1, max_error=0.1)
    min_probabilities = [
        np.sort(probability[c, labels == c])[int(0.1 * ((labels == c).sum() + 1)) - 1] for c in range(3)
    ]
    np.testing.assert_allclose(thresholds.min_balanced_probability, min_probabilities)
    predicted = probability.argmax(axis=0)
    expected_mask = [
        probability[predicted[i], i] >= thresholds.min_confidence[predicted[i]]
        and all(probability[c, i] < min_probabilities[c] - 1e-12 or c == predicted[i] for c in range(3))
        for i in range(600)
    ]
    assert any(expected_mask)
    assert thresholds.compute_trusted_mask(probability).tolist() == expected_mask
