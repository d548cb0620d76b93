"""SHAP values of the test samples, and the feature rankings derived from them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shap
from scipy import stats
from scipy.cluster import hierarchy
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from srsflow.kinds.biomarkers.study.designed_matrix import StudyMatrix
from srsflow.kinds.biomarkers.study.discriminant import DISCRIMINANT
from srsflow.kinds.biomarkers.study.export import export_tree_ensemble
from srsflow.kinds.biomarkers.study.histogram_trees import HistogramEnsemble
from srsflow.kinds.biomarkers.study.performance import SplitResult, format_model_name
from srsflow.kinds.biomarkers.study.pls import PlsDa
from srsflow.kinds.biomarkers.study.pruning import PrunedEnsemble

TOP_RANK_COUNT = 5


class ShapResult(NamedTuple):
    """For each sample, `base_value` plus the sum of its `values` equals the model's `output`."""

    values: np.ndarray  # (samples, features)
    base_value: Any  # one number, or one for each sample
    output: np.ndarray
    unit: str


def compute_shap_values(model: Any, X: np.ndarray) -> ShapResult:
    """Return the SHAP values of `model` for `X`, (samples, features): for the positive class, or the predicted one.

    The base value is the mean output on the training samples.
    """
    result = _compute_class_shap_values(model, X)
    if result.output.ndim == 1:
        return result
    rows, predicted = np.arange(len(X)), result.output.argmax(axis=1)
    return ShapResult(
        result.values[rows, :, predicted],
        result.base_value[predicted],
        result.output[rows, predicted],
        result.unit,
    )


def _compute_class_shap_values(model: Any, X: np.ndarray) -> ShapResult:
    if isinstance(model, PlsDa):  # a linear model's SHAP values have a closed form
        return ShapResult(
            model.compute_contributions(X), model.target_mean_, model.predict_response(X), "response"
        )
    if isinstance(model, PrunedEnsemble | HistogramEnsemble) or model.n_classes_ > 2:
        trees = model.trees if isinstance(model, PrunedEnsemble) else export_tree_ensemble(model)
        return ShapResult(
            trees.compute_shapley_values(X), trees.base_value, trees.compute_output(X), trees.unit
        )
    explanation = shap.TreeExplainer(model)(X)
    if isinstance(model, RandomForestClassifier):
        return ShapResult(
            explanation.values[..., 1],
            explanation.base_values[0, 1],
            model.predict_proba(X)[:, 1],
            "probability",
        )
    output = (
        model.predict(X, output_margin=True)
        if isinstance(model, XGBClassifier)
        else model.decision_function(X)
    )
    return ShapResult(
        explanation.values.astype(float), float(explanation.base_values[0]), output.astype(float), "log odds"
    )


def measure_additivity_error(main_result: SplitResult) -> pd.DataFrame:
    """Return the maximum difference between summed SHAP values and output, for each model of `main_result`."""
    rows = []
    for key, model in main_result.models.items():
        shap_result = compute_shap_values(model, main_result.X)
        max_error = np.abs(shap_result.base_value + shap_result.values.sum(axis=1) - shap_result.output).max()
        rows.append((format_model_name(key), shap_result.unit, np.mean(shap_result.base_value), max_error))
    return pd.DataFrame(rows, columns=["model", "unit", "base", "largest_gap"])


def build_importance_table(
    matrix: StudyMatrix, main_result: SplitResult, family: str, shap_result: ShapResult
) -> pd.DataFrame:
    """Return the features of `matrix` that `main_result` selected, ranked by the mean absolute value in `shap_result`.

    The Gini importance is that of the model `family`, or for the linear discriminant that of the random forest.
    """
    gini_family = "random_forest" if family == DISCRIMINANT else family
    table = pd.DataFrame(
        {
            "feature": matrix.feature_names[main_result.panel.column_indices],
            "mean_abs_shap": np.abs(shap_result.values).mean(axis=0),
            "vip": main_result.get_final_model("pls_da").vip,
            "gini": main_result.get_final_model(gini_family).feature_importances_.astype(float),
            "direction": [
                _compute_pearson(x, phi)[0] if matrix.labels.max() == 1 else np.nan
                for x, phi in zip(main_result.X.T, shap_result.values.T, strict=True)
            ],
        }
    )
    table.insert(1, "shap_rank", _rank_descending(table["mean_abs_shap"]))
    table.insert(2, "vip_rank", _rank_descending(table["vip"]))
    return table.sort_values("shap_rank", kind="stable", ignore_index=True)


def correlate_importance_measures(importance: pd.DataFrame) -> pd.DataFrame:
    """Return Pearson's r of the mean absolute SHAP value with VIP and with Gini importance, from `importance`."""
    rows = [
        (name, *_compute_pearson(importance["mean_abs_shap"], importance[name])) for name in ("vip", "gini")
    ]
    return pd.DataFrame(rows, columns=["measure", "pearson_r", "p_value"]).assign(features=len(importance))


def rank_features_by_repeat(
    matrix: StudyMatrix, split_results: list[SplitResult], family: str
) -> pd.DataFrame:
    """Return the SHAP rank, under the model `family`, of the features of `matrix` in each repeat of `split_results`."""
    parts = []
    for repeat, result in enumerate(split_results[1:], 1):
        ranks = _rank_descending(
            np.abs(compute_shap_values(result.get_final_model(family), result.X).values).mean(axis=0)
        )
        parts.append(
            pd.DataFrame(
                {
                    "repeat": repeat,
                    "feature": matrix.feature_names[result.panel.column_indices],
                    "rank": ranks,
                }
            )
        )
    return pd.concat(parts, ignore_index=True)


def summarise_rank_stability(ranks: pd.DataFrame) -> pd.DataFrame:
    """Summarise `ranks` by feature, most frequently top-ranked first.

    Fractions are over all repeats; rank statistics are over the repeats that selected the feature.
    """
    by_feature, repeat_count = ranks.groupby("feature")["rank"], ranks["repeat"].nunique()
    table = pd.DataFrame(
        {
            "share_selected": by_feature.size() / repeat_count,
            f"share_top_{TOP_RANK_COUNT}": (ranks["rank"] <= TOP_RANK_COUNT).groupby(ranks["feature"]).sum()
            / repeat_count,
            "median_rank": by_feature.median(),
            "best_rank": by_feature.min(),
            "worst_rank": by_feature.max(),
        }
    )
    order = [f"share_top_{TOP_RANK_COUNT}", "share_selected", "median_rank"]
    return table.sort_values(order, ascending=[False, False, True]).reset_index()


def embed_shap_values(values: np.ndarray) -> dict[str, np.ndarray]:
    """Return 2 principal components and the 1-based dendrogram position of `values`, (samples, features)."""
    left_vectors, singular_values, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    components = np.pad(
        (left_vectors * singular_values)[:, :2], [(0, 0), (0, 1)]
    )  # one feature has no second component
    leaves = hierarchy.leaves_list(hierarchy.linkage(values, "complete", optimal_ordering=True))
    return {"pc1": components[:, 0], "pc2": components[:, 1], "cluster_order": np.argsort(leaves) + 1}


def _rank_descending(values: Any) -> np.ndarray:
    """Return 1 for the largest value. Ties, such as features that no tree uses, get their maximum rank."""
    return stats.rankdata(-np.asarray(values), "max").astype(int)


def _compute_pearson(x: Any, y: Any) -> tuple[float, float]:
    if len(x) < 3 or np.allclose(x, np.mean(x), atol=1e-12) or np.allclose(y, np.mean(y), atol=1e-12):
        return np.nan, np.nan
    return tuple(stats.pearsonr(x, y))
