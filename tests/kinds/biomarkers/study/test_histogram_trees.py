import numpy as np
import pytest

from srsflow.kinds.biomarkers.study.explain import compute_shap_values
from srsflow.kinds.biomarkers.study.export import export_tree_ensemble
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS, HISTOGRAM_FAMILIES, fit_estimator
from srsflow.kinds.biomarkers.study.tuning import TuningFold, compute_class_auc, score_candidates
from srsflow.model.panel.trees import expand_probability


def make_problem(row_count, class_count, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(row_count) % class_count
    return (8 * (rng.normal(size=(row_count, 6)) + 1.2 * np.eye(6)[labels])).round() / 8, labels


def test_gradient_boosting_equals_scikit_learn():
    X, labels = make_problem(200, 2)
    parameters = BASELINE_PARAMETERS["gradient_boosting"] | {"n_estimators": 20, "max_depth": 2}
    actual, expected = (
        fit_estimator("gradient_boosting", parameters, 0, X, labels, method) for method in ("design", "paper")
    )
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_random_forest_is_close_to_scikit_learn(class_count, min_samples_leaf):
    training, (X, labels) = make_problem(150, class_count), make_problem(600, class_count, seed=1)
    parameters = BASELINE_PARAMETERS["random_forest"] | {"min_samples_leaf": min_samples_leaf}
    actual, expected = (
        fit_estimator("random_forest", parameters, 0, *training, method).predict_proba(X)
        for method in ("design", "paper")
    )
    assert np.abs(actual - expected).mean() < 0.05  # the Monte Carlo error of 100 trees
    assert compute_class_auc(labels, actual) == pytest.approx(compute_class_auc(labels, expected), abs=0.015)


@pytest.mark.parametrize("family", BASELINE_PARAMETERS)
def test_three_class_models_learn_and_have_additive_shap_values(family):
    training, (X, labels) = make_problem(150, 3), make_problem(90, 3, seed=1)
    parameters = BASELINE_PARAMETERS[family] | ({} if family == "pls_da" else {"n_estimators": 10})
    model = fit_estimator(family, parameters, 0, *training, "design")
    result, probability = compute_shap_values(model, X), model.predict_proba(X)
    assert compute_class_auc(labels, probability) > 0.75
    np.testing.assert_allclose(result.base_value + result.values.sum(axis=1), result.output, atol=1e-5)
    if family != "pls_da":
        exported = expand_probability(export_tree_ensemble(model).predict_probability(X))
        np.testing.assert_allclose(exported, probability, atol=1e-5)


@pytest.mark.parametrize("family", [*HISTOGRAM_FAMILIES, "xgboost"])
def test_score_candidates_equals_separate_fits_of_three_classes(family):
    fold = TuningFold(*make_problem(90, 3), *make_problem(90, 3, seed=1))
    candidates = [{"n_estimators": size, "max_depth": depth} for size in (3, 8) for depth in (1, 4)]
    models = [
        fit_estimator(
            family, BASELINE_PARAMETERS[family] | candidate, 5, fold.X_train, fold.y_train, "design"
        )
        for candidate in candidates
    ]
    expected = [
        compute_class_auc(fold.y_validation, model.predict_proba(fold.X_validation)) for model in models
    ]
    np.testing.assert_allclose(score_candidates(family, candidates, [fold], 5, 1, "design")[:, 0], expected)
