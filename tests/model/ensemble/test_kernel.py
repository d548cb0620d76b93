"""The kernel regression against scikit-learn and the definition of Shapley values, and as a member of the pool."""

import json
import math
from itertools import combinations

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from srsflow import ReliableClassifier
from srsflow.errors import InputError
from srsflow.model.ensemble.kernel import KernelRegression


def fit_kernel(class_count, row_count=300, column_count=7, has_precision=True):
    rng = np.random.default_rng(1)
    design_matrix = rng.normal(size=(column_count, row_count)).astype(np.float32)
    labels = np.digitize(design_matrix[0] * design_matrix[1] + design_matrix[2], [0, 1][: class_count - 1])
    precision = np.eye(column_count if has_precision else 0)
    (kernel,) = KernelRegression.fit_path(design_matrix, precision, labels, class_count, 2.0, [0.2])
    return kernel, design_matrix, labels


@pytest.mark.parametrize(("class_count", "has_precision"), [(2, True), (3, True), (3, False)])
def test_outputs_match_ridge_on_nystroem_features(class_count, has_precision):
    kernel, design_matrix, labels = fit_kernel(class_count, has_precision=has_precision)
    transformer = Nystroem(gamma=float(kernel.gamma), n_components=len(kernel.centres)).fit(kernel.centres)
    features = transformer.transform(design_matrix.T.astype(float))
    targets = 2 * labels - 1 if class_count == 2 else np.eye(class_count)[labels]
    expected = Ridge(0.2).fit(features, targets).predict(features)
    np.testing.assert_allclose(kernel.compute_logits(design_matrix), np.atleast_2d(expected.T), atol=5e-3)


@pytest.mark.parametrize("attribute_indices", [[0, 1, 1, 1, 2, 3, 3], [0, 1, 2, 3, 3, 3, 4], [0] * 7])
def test_shapley_values_match_definition_with_grouped_columns(attribute_indices):
    kernel, design_matrix, _ = fit_kernel(3)
    rows, attribute_count = design_matrix[:, :4], max(attribute_indices) + 1
    predicted_class, runner_up_class = np.array([0, 1, 2, 2]), np.array([1, 2, 0, 1])

    def compute_contrast(subset):
        logits = kernel.compute_logits(rows * np.isin(attribute_indices, subset)[:, np.newaxis])
        return logits[predicted_class, range(4)] - logits[runner_up_class, range(4)]

    expected = [
        sum(
            (compute_contrast([*subset, j]) - compute_contrast(subset))
            / (attribute_count * math.comb(attribute_count - 1, size))
            for size in range(attribute_count)
            for subset in combinations(set(range(attribute_count)) - {j}, size)
        )
        for j in range(attribute_count)
    ]
    actual = kernel.compute_shapley_contrast(
        rows, predicted_class, runner_up_class, 3, np.array(attribute_indices)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_centres_are_independent_of_rows_and_at_most_half_as_many():
    small, large = (fit_kernel(2, row_count)[0] for row_count in (40, 300))
    np.testing.assert_array_equal(small.centres, large.centres[:20])


@pytest.fixture(scope="module")
def ring_model():
    values = np.random.default_rng(0).normal(size=(1400, 3))
    labels = (np.abs(np.linalg.norm(values, axis=1) - 1.5) < 0.45).astype(int)
    return ReliableClassifier().fit(values[:400], labels[:400]), values[400:], labels[400:]


def test_member_separates_spherical_shell(ring_model):
    model, values, labels = ring_model
    log_likelihood = model.model_.classifier.compute_member_likelihoods(values, None)[-1]
    assert roc_auc_score(labels, log_likelihood[1] - log_likelihood[0]) > 0.95


@pytest.mark.parametrize(
    ("key", "value"), [("kernel.gamma", -1), ("kernel.weights", [[1]]), ("kernel.centres", [])]
)
def test_load_rejects_corrupt_kernel(ring_model, tmp_path, key, value):
    ring_model[0].save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["pool"][key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"model\.json"):
        ReliableClassifier.load(path)
