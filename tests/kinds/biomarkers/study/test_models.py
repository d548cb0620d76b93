import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV

from srsflow.evaluation.splits import assign_cv_folds, build_cv_splits
from srsflow.kinds.biomarkers.study.explain import compute_shap_values
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS, create_estimator
from srsflow.kinds.biomarkers.study.pls import PlsDa
from srsflow.kinds.biomarkers.study.tuning import (
    TuningFold,
    expand_parameter_grid,
    find_best_candidate,
    score_candidates,
)

# Depth limits that bind always, sometimes and never, and equivalent candidates.
GRIDS = {
    "pls_da": {"n_components": [1, 2, 5, 12]},
    "random_forest": {
        "n_estimators": [2, 5],
        "max_depth": [2, 5, None],
        "max_features": ["sqrt", "log2"],
        "min_samples_split": [2, 6],
        "min_samples_leaf": [1, 3],
    },
    "gradient_boosting": {"n_estimators": [2, 6], "max_depth": [1, 4, 6, 20, None], "subsample": [0.6, 1.0]},
    "xgboost": {
        "n_estimators": [2, 8],
        "max_depth": [1, 2, 3, None],
        "subsample": [0.7, 1.0],
        "min_child_weight": [0, 2, 50],
    },
}


def make_problem(row_count=60, feature_count=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    return X, (X[:, 0] + X[:, -1] + rng.normal(size=row_count) > 0.3).astype(int)


@pytest.mark.parametrize("family", GRIDS)
def test_score_candidates_matches_grid_search(family):
    X, y = make_problem(100)
    splits = build_cv_splits(assign_cv_folds(y, 2, seed=0))
    search = GridSearchCV(
        create_estimator(family, {}, 7), GRIDS[family], scoring="roc_auc", cv=splits, refit=False
    )
    search.fit(X, y)
    folds = [TuningFold(X[train], y[train], X[validation], y[validation]) for train, validation in splits]
    scores = score_candidates(family, expand_parameter_grid(GRIDS[family]), folds, 7, threads=2)
    expected = np.column_stack([search.cv_results_[f"split{k}_test_score"] for k in range(2)])
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    assert search.cv_results_["mean_test_score"][find_best_candidate(scores)] == pytest.approx(
        search.best_score_
    )


@pytest.mark.parametrize("family", BASELINE_PARAMETERS)
def test_baseline_parameters_equal_library_defaults(family):
    X, y = make_problem()
    actual, reference = (
        create_estimator(family, parameters, 1).fit(X, y) for parameters in (BASELINE_PARAMETERS[family], {})
    )
    np.testing.assert_array_equal(actual.predict_proba(X + 0.1), reference.predict_proba(X + 0.1))


@pytest.mark.parametrize("family", BASELINE_PARAMETERS)
def test_shap_values_sum_to_model_output(family):
    X, y = make_problem()
    model = create_estimator(family, {}, 1).fit(X[:45], y[:45])
    shap_result = compute_shap_values(model, X[45:])
    np.testing.assert_allclose(
        shap_result.base_value + shap_result.values.sum(axis=1), shap_result.output, atol=1e-5
    )
    assert np.array_equal(
        shap_result.output > (0 if shap_result.unit == "log odds" else 0.5), model.predict(X[45:])
    )


@pytest.mark.parametrize("components", [1, 3, 8])
def test_vip_matches_its_definition(components):
    X, y = make_problem(seed=components)
    model = PlsDa(components).fit(X, y)
    residual, total, weighted = X - X.mean(axis=0), 0, 0
    for _ in range(components):  # Wold's algorithm
        weights = residual.T @ y / np.linalg.norm(residual.T @ y)
        score = residual @ weights
        explained = (score @ y) ** 2 / (score @ score)
        total, weighted = total + explained, weighted + explained * weights**2
        residual = residual - np.outer(score, score @ residual) / (score @ score)
    np.testing.assert_allclose(model.vip, np.sqrt(8 * weighted / total))
    assert np.mean(model.vip**2) == pytest.approx(1)
    np.testing.assert_allclose(
        model.predict_response(X), PLSRegression(components, scale=False).fit(X, y).predict(X)
    )


def test_pls_vip_is_unchanged_by_duplicate_features():
    X, y = make_problem(feature_count=2)
    np.testing.assert_allclose(PlsDa(4).fit(np.tile(X, 2), y).vip, np.tile(PlsDa(2).fit(X, y).vip, 2))
