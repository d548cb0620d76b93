"""Probability calibration."""

import numpy as np
import pytest

from srsflow import SwifrClassifier


def test_calibrated_proba_corrects_overconfidence_under_priors():
    def generate_redundant_rows(negative_count, positive_count, rng):
        labels = np.repeat([0, 1], [negative_count, positive_count])
        latent = rng.normal(size=(len(labels), 2)) + labels[:, None] * 0.8
        # Each attribute is repeated four times, which the model counts as independent evidence.
        return np.repeat(latent, 4, axis=1) + 0.2 * rng.normal(size=(len(labels), 8)), labels

    rng = np.random.default_rng(0)
    model = SwifrClassifier(priors=[0.9, 0.1], max_components=1).fit(
        *generate_redundant_rows(2000, 2000, rng)
    )
    values, labels = generate_redundant_rows(9000, 1000, rng)
    raw, calibrated = model.predict_proba(values), model.calibrated_proba(values)
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)
    assert calibrated[:, 1].mean() == pytest.approx(0.1, abs=0.01)
    assert np.mean((calibrated[:, 1] - labels) ** 2) < np.mean((raw[:, 1] - labels) ** 2)
    assert 0 < calibrated.min() < calibrated.max() < 1
