import json

import numpy as np
import pytest

from srsflow.preprocessing.batches import BatchModel, compute_batch_offsets, fit_batch_model
from srsflow.preprocessing.drift import estimate_drift
from srsflow.preprocessing.outliers import compute_pca
from srsflow.preprocessing.quality_control import DriftModel, assess_features

ORDER = np.arange(100.0)
LABELS = np.arange(80) // 40


def measure_drift_error(curve, qc_count, outlier=0):
    qc_order = np.linspace(0, 99, qc_count)
    qc_logs = curve(qc_order)[:, None] + np.random.default_rng(0).normal(0, 0.1, (qc_count, 200))
    qc_logs[1] += outlier
    return np.sqrt(np.mean((estimate_drift(qc_logs, qc_order, ORDER)[0] - curve(ORDER)[:, None]) ** 2))


@pytest.mark.parametrize("qc_count", [3, 5, 12, 30])
def test_linear_drift_is_estimated(qc_count):
    assert measure_drift_error(lambda order: order / 50, qc_count) < 0.1


def test_curved_drift_is_estimated():
    assert measure_drift_error(lambda order: np.sin(order / 16), 24) < 0.08


@pytest.mark.parametrize("qc_count", [5, 12, 30])
def test_failed_injection_is_ignored(qc_count):
    assert measure_drift_error(lambda order: order / 50, qc_count, outlier=-4) < 0.1


def test_absent_drift_is_shrunk():
    assert measure_drift_error(np.zeros_like, 30) < 0.7 * 0.1 * np.sqrt(7 / 30)


def test_unstable_features_are_removed_after_correction():
    is_qc, rng = ORDER % 4 == 0, np.random.default_rng(0)
    logs = rng.normal(size=(100, 5)) * np.where(is_qc[:, None], [0.05, 1, 0.2, 0.05, 1], [1, 4, 0.2, 1, 1])
    logs += ORDER[:, None] / 20
    logs[:50, 3], logs[:, 4] = np.nan, np.nan
    drift = DriftModel.fit(logs, is_qc, ORDER // 50, ORDER)
    corrected = logs - drift.compute_offsets(100, ORDER // 50, ORDER)
    expected = ["", "rsd", "d_ratio", "detection_rate", "detection_rate"]
    assert assess_features(corrected, is_qc, drift).reason.tolist() == expected


def test_new_batch_is_aligned_by_its_own_qcs():
    trained = DriftModel.fit(np.full((3, 2), [10, np.nan]), np.ones(3, bool))
    drift = DriftModel.from_dict(json.loads(json.dumps(trained.to_dict(), allow_nan=False)))
    is_qc = ORDER % 11 == 0
    logs = np.tile(13 + ORDER / 50 + ~is_qc, (2, 1)).T
    offsets = drift.fit_curve(logs[is_qc], ORDER[is_qc], ORDER).interpolate_offsets(ORDER)
    np.testing.assert_allclose((logs - offsets)[:, 0], 10 + ~is_qc, atol=1e-4)


def simulate_study(rng):
    logs = rng.normal(10, 0.5, (80, 200))
    logs[40:, :20] += 1
    return logs


def test_batch_offsets_omit_a_batch_of_few_subjects():
    logs, batches = simulate_study(np.random.default_rng(0)), np.repeat(["a", "b"], [70, 10])
    offsets = compute_batch_offsets(logs, batches, subjects=np.arange(80) // 5)
    assert list(offsets) == ["a"]
    np.testing.assert_allclose(offsets["a"], logs[:70].mean(axis=0) - logs.mean(axis=0), atol=1e-4)


def test_new_batch_of_cases_keeps_its_markers():
    rng = np.random.default_rng(0)
    stored = json.dumps(
        fit_batch_model(simulate_study(rng), LABELS, None, {}, False).to_dict(), allow_nan=False
    )
    model, cases = BatchModel.from_dict(json.loads(stored)), simulate_study(rng)[40:]
    shifted = cases + rng.normal(1, 0.4, 200)
    error = shifted - model.estimate_offset(shifted) - cases
    assert abs(error[:, :20].mean()) < 0.2
    assert error[:, 20:].std() < 0.15
    assert model.detect_shift(shifted)
    assert not model.detect_shift(cases)


def test_pca_flags_both_kinds_of_outlier():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(2, 100))
    logs = rng.normal(size=(80, 2)) @ loadings + rng.normal(size=(80, 100))
    logs[0] += 12 * loadings[0]
    logs[1] += rng.normal(0, 3, 100)
    pca = compute_pca(logs)
    assert pca.score_distance[0] > pca.score_limit
    assert pca.orthogonal_distance[1] > pca.orthogonal_limit
    assert pca.outlying[2:].sum() <= 1
