import json

import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.numerics.design import build_design
from srsflow.preprocessing.normalisation import Normalisation, convert_to_log2, fit_normalisation

LABELS = np.arange(60) // 30
DESIGN = build_design(LABELS)


def simulate_logs(feature_count):
    return np.random.default_rng(0).normal(10, 0.5, (60, feature_count))


@pytest.mark.parametrize("feature_count", [50, 300])
def test_depth_that_goes_with_the_class_is_removed(feature_count):
    counts = np.random.default_rng(1).poisson(2 ** simulate_logs(feature_count) * 1.6 ** LABELS[:, None])
    logs = convert_to_log2(counts, "counts")
    offsets = fit_normalisation(logs, DESIGN, counts=True).compute_offsets(logs)
    assert offsets[30:].mean() - offsets[:30].mean() == pytest.approx(np.log2(1.6), abs=0.06)


@pytest.mark.parametrize("feature_count", [8, 30, 80, 180])
def test_panel_in_which_most_features_differ_is_unchanged(feature_count):
    logs, marker_count = simulate_logs(feature_count), feature_count * 3 // 4
    logs[30:, :marker_count] += np.linspace(0.5, 1.5, marker_count)
    np.testing.assert_array_equal(fit_normalisation(logs, DESIGN).normalise_rows(logs), logs)


def test_markers_do_not_bias_the_dilution():
    dilution = np.random.default_rng(1).normal(size=60)
    logs = simulate_logs(300) + dilution[:, None]
    logs[30:, :75] += 1
    error = fit_normalisation(logs, DESIGN).compute_offsets(logs) - dilution
    assert abs(error[30:].mean() - error[:30].mean()) < 0.04


def test_stored_normalisation_applies_to_one_row():
    logs = simulate_logs(100)
    fitted = fit_normalisation(logs, DESIGN, mode="always")
    restored = Normalisation.from_dict(json.loads(json.dumps(fitted.to_dict(), allow_nan=False)))
    np.testing.assert_allclose(restored.normalise_rows(logs[:1] + 3), fitted.normalise_rows(logs)[:1])


def test_negative_counts_are_refused():
    with pytest.raises(InputError, match="negative value -1"):
        convert_to_log2(np.array([[-1.0]]), "counts")
