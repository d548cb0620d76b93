"""The limit on each predicted class's errors, on simulated out-of-fold probabilities."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr
from sklearn.linear_model import LogisticRegression

from srsflow.model.conformal.error_limit import _fit_logistic_posterior
from srsflow.model.conformal.thresholds import DecisionThresholds


def generate_probabilities(row_count, rng, prevalence=0.5, separation=2.5, sharpness=1):
    """Return `(probability, labels)` of two Gaussian classes. A `sharpness` above 1 is overconfident."""
    labels = (rng.random(row_count) < prevalence).astype(int)
    values = rng.normal(size=row_count) + separation * (labels - 0.5)
    positive = expit(sharpness * (separation * values + logit(prevalence)))
    return np.array([1 - positive, positive]), labels


def fit_thresholds(probability, labels, repeat_count=1):
    return DecisionThresholds.fit(
        probability, labels, np.bincount(labels) / len(labels), None, 0.05, 0.05, repeat_count
    )


@pytest.mark.parametrize(
    ("row_count", "prevalence", "separation", "sharpness"),
    [(1500, 0.05, 3, 1), (3000, 0.04, 3.5, 1), (400, 0.5, 2, 1), (600, 0.2, 2.5, 2)],
)
def test_each_predicted_class_meets_the_limit(row_count, prevalence, separation, sharpness):
    rng, counts = np.random.default_rng(0), np.zeros((2, 2))
    for _ in range(60):
        thresholds = fit_thresholds(
            *generate_probabilities(row_count, rng, prevalence, separation, sharpness)
        )
        probability, labels = generate_probabilities(5000, rng, prevalence, separation, sharpness)
        trusted_mask = thresholds.compute_trusted_mask(probability)
        assert probability.max(axis=0)[trusted_mask].min(initial=1) >= 0.8
        np.add.at(counts, (probability.argmax(axis=0)[trusted_mask], labels[trusted_mask]), 1)
    assert counts.diagonal().min() > 1000
    assert (counts.diagonal() / counts.sum(axis=1)).min() >= 0.945


@pytest.mark.parametrize(
    ("row_count", "prevalence", "separation"),
    [(1000, 0.06, 2.5), (300, 0.4, 1.5)],
)
def test_class_with_few_confident_predictions_meets_the_limit_after_recalibration(
    row_count, prevalence, separation
):
    """The probabilities are fitted to the calibration rows, as by stacking, so both share their sampling error."""
    rng, error_fraction, trusted_fraction = np.random.default_rng(0), 0, 0
    for _ in range(300):
        labels = (rng.random(row_count) < prevalence).astype(int)
        values = rng.normal(size=row_count) + separation * labels
        design = np.column_stack([np.ones(row_count), values])
        coefficients, _ = _fit_logistic_posterior(design, np.zeros(row_count), labels, np.full(2, 10.0), 1)
        positive = expit(design @ coefficients)
        thresholds = fit_thresholds(np.array([1 - positive, positive]), labels)
        min_value = (logit(min(thresholds.min_confidence[1], 1)) - coefficients[0]) / coefficients[1]
        false_fraction = (1 - prevalence) * ndtr(-min_value)
        error_fraction += false_fraction
        trusted_fraction += false_fraction + prevalence * ndtr(separation - min_value)
    assert trusted_fraction > 0.1
    assert error_fraction / trusted_fraction <= 0.05


@pytest.mark.parametrize(("row_count", "noise"), [(200, 0.08), (100, 0.12)])
def test_label_noise_above_the_limit_rarely_yields_trust(row_count, noise):
    rng, trusting_count = np.random.default_rng(0), 0
    for _ in range(200):
        labels = rng.integers(2, size=row_count)
        positive = expit((2 * labels - 1) * rng.normal(logit(1 - noise), 0.5, row_count))
        thresholds = fit_thresholds(
            np.array([1 - positive, positive]), labels ^ (rng.random(row_count) < noise)
        )
        trusting_count += np.isfinite(thresholds.min_confidence).any()
    assert trusting_count <= 10


@pytest.mark.parametrize(("positive_count", "expected"), [(15, 0.975), (29, 0.95), (58, 0.9), (116, 0.8)])
def test_few_correct_predictions_do_not_justify_a_higher_stated_error(positive_count, expected):
    positive = np.append(1 - np.geomspace(0.002, 0.19, positive_count), np.geomspace(1e-4, 0.02, 1500))
    thresholds = fit_thresholds(np.array([1 - positive, positive]), (positive > 0.5).astype(int))
    assert thresholds.min_confidence[1] == pytest.approx(expected, abs=0.005)


def test_separable_classes_are_trusted():
    labels = np.arange(80) % 2
    assert fit_thresholds(np.eye(2)[:, labels], labels).compute_trusted_mask(np.eye(2)).all()


def test_repeated_rows_add_no_evidence():
    probability, labels = generate_probabilities(300, np.random.default_rng(0), separation=3)
    expected, actual = (
        fit_thresholds(probability, labels),
        fit_thresholds(np.tile(probability, 3), np.tile(labels, 3), 3),
    )
    np.testing.assert_allclose(actual.min_balanced_probability, expected.min_balanced_probability)
    np.testing.assert_allclose(actual.min_confidence, expected.min_confidence)


def test_logistic_posterior_mode_matches_scikit_learn():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 3))
    outcomes = rng.random(200) < expit(design @ [2, -1, 0])
    actual, _ = _fit_logistic_posterior(design, np.zeros(200), outcomes, np.ones(3), 1)
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(design, outcomes).coef_[0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
