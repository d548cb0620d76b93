"""Fitting and test-set evaluation of the models of every split."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from srsflow.evaluation.auc import compute_roc_auc
from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION, compute_auc_effective_size
from srsflow.evaluation.metrics import build_curve_table, metric_table, stack_tables
from srsflow.evaluation.splits import count_groups_per_class
from srsflow.kinds.biomarkers.study.designed_matrix import StudyMatrix
from srsflow.kinds.biomarkers.study.discriminant import DISCRIMINANT, convert_to_trees
from srsflow.kinds.biomarkers.study.feature_selection import FeaturePanel
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS, Hyperparameters, fit_estimator
from srsflow.kinds.biomarkers.study.protocol import (
    MAIN_SPLIT,
    NESTED_PROTOCOL,
    PAPER_PROTOCOL,
    derive_model_seed,
    get_tuned_parameters,
)
from srsflow.kinds.biomarkers.study.pruning import PrunedEnsemble, prune_ensemble
from srsflow.kinds.biomarkers.study.settings import StudySettings
from srsflow.kinds.biomarkers.study.tuning import compute_class_auc
from srsflow.model.panel.trees import expand_probability
from srsflow.numerics.proportions import compute_wilson_interval
from srsflow.utils.parallel import map_in_threads
from srsflow.utils.seeds import derive_seed

MODEL_DISPLAY_NAMES = {
    DISCRIMINANT: "linear discriminant",
    "pls_da": "PLS-DA",
    "random_forest": "random forest",
    "gradient_boosting": "gradient boosting",
    "xgboost": "XGBoost",
}
ModelKey = tuple[str, str]  # a family, and "baseline" or "tuned"


@dataclass(frozen=True)
class SplitResult:
    """One split's models, and its preprocessed test samples."""

    test_indices: np.ndarray  # into all samples
    X: np.ndarray
    labels: np.ndarray  # class codes
    panel: FeaturePanel
    models: dict[ModelKey, Any]
    paper_models: dict[ModelKey, Any]  # tuned by the paper's protocol; empty except in its main split

    def predict_probability(self, model: Any) -> np.ndarray:
        """Return the class probabilities under `model`, (test samples, classes)."""
        probability = model.predict_proba(self.X).astype(float)
        if probability.shape[1] == 2:
            return expand_probability(probability[:, 1])
        return probability / probability.sum(axis=1, keepdims=True)  # XGBoost's are in single precision

    def get_final_model(self, family: str) -> Any:
        """Return the tuned model of `family`, or its baseline in a repeat that was not tuned."""
        return self.models[family, "tuned" if (family, "tuned") in self.models else "baseline"]


def format_model_name(key: ModelKey) -> str:
    """Return the display name of `key`, such as "random forest tuned"."""
    return f"{MODEL_DISPLAY_NAMES[key[0]]} {key[1]}"


def get_headline_model(settings: StudySettings) -> ModelKey:
    """Return the model whose score the report quotes. It is fixed by `settings`: the best of many would be biased."""
    return ("random_forest", "baseline") if settings.method == "paper" else (DISCRIMINANT, "tuned")


def get_panel_size(tuned: dict[tuple[int, str, str], Hyperparameters], split: int) -> int | None:
    """Return the number of features that `tuned` has for `split`, or None with the paper's method."""
    return tuned.get((split, NESTED_PROTOCOL, DISCRIMINANT), {}).get("feature_count")


def fit_storable_model(
    family: str,
    parameters: Hyperparameters,
    seed: int,
    panel: FeaturePanel,
    rows: np.ndarray,
    labels: np.ndarray,
    method: str,
) -> PrunedEnsemble:
    """Fit `family` to the samples `rows` of `panel` and of all `labels`, as trees that disclose no sample.

    `parameters`, `seed` and `method` are as in `fit_estimator`.
    """
    X, labels = panel.X[rows], labels[rows]
    if family == DISCRIMINANT:
        assert panel.discriminant is not None
        return convert_to_trees(panel.discriminant, parameters["slope"], X, labels)
    return prune_ensemble(fit_estimator(family, parameters, seed, X, labels, method), X, labels)


def fit_split_models(
    matrix: StudyMatrix,
    test_masks: list[np.ndarray],
    tuning: pd.DataFrame,
    settings: StudySettings,
    threads: int,
) -> list[SplitResult]:
    """Fit the baseline and the `tuning` models to `matrix` for each of `test_masks`, with `settings` and `threads`."""
    tuned = get_tuned_parameters(tuning)

    def fit_split(split: int) -> SplitResult:
        train_indices, test_indices = np.flatnonzero(~test_masks[split]), np.flatnonzero(test_masks[split])
        panel, labels = matrix.select_panel(train_indices, get_panel_size(tuned, split)), matrix.labels
        seed, method = derive_model_seed(settings, split), settings.method

        @cache
        def fit_cached(family: str, **parameters: Any) -> Any:
            return fit_estimator(
                family, parameters, seed, panel.X[train_indices], labels[train_indices], method
            )

        def fit_protocol_models(protocol: str) -> dict[ModelKey, Any]:
            models = {}
            for family in MODEL_DISPLAY_NAMES:
                if family in BASELINE_PARAMETERS:
                    models[family, "baseline"] = fit_cached(family, **BASELINE_PARAMETERS[family])
                if not (parameters := tuned.get((split, protocol, family))):
                    continue
                if family in (settings.explained_family, DISCRIMINANT) and protocol == NESTED_PROTOCOL:
                    # Scored as it is saved.
                    model = fit_storable_model(family, parameters, seed, panel, train_indices, labels, method)
                else:
                    model = fit_cached(family, **parameters)
                models[family, "tuned"] = model
            return models

        paper_models = fit_protocol_models(PAPER_PROTOCOL) if (split, method) == (MAIN_SPLIT, "paper") else {}
        models = fit_protocol_models(NESTED_PROTOCOL)
        return SplitResult(
            test_indices, panel.X[test_indices], labels[test_indices], panel, models, paper_models
        )

    return map_in_threads(fit_split, range(len(test_masks)), threads, "Fitting")


def score_repeated_splits(split_results: list[SplitResult]) -> pd.DataFrame:
    """Return each model's test metrics in each repeat. The first of `split_results`, the main split, is skipped."""
    rows = []
    for repeat, result in enumerate(split_results[1:], 1):
        for key, model in result.models.items():
            probability = result.predict_probability(model)
            correct_mask = probability.argmax(axis=1) == result.labels
            recalls = [correct_mask[result.labels == c].mean() for c in np.unique(result.labels)]
            rows.append(
                (
                    repeat,
                    format_model_name(key),
                    compute_class_auc(result.labels, probability),
                    np.mean(recalls),
                    len(result.panel.column_indices),
                    result.panel.passing_count,
                )
            )
    columns = ["repeat", "model", "roc_auc", "balanced_accuracy", "features", "features_passing"]
    return pd.DataFrame(rows, columns=columns)


def compute_effective_sizes(labels: np.ndarray, groups: np.ndarray | None) -> dict[str, float]:
    """Return each metric's effective sample size in a test on all `labels`, with `groups` as the units."""
    counts = count_groups_per_class(labels, groups).to_numpy()
    return {
        "roc_auc": compute_auc_effective_size(counts.min(), counts.sum() - counts.min()),
        "balanced_accuracy": len(counts) ** 2 / (1 / counts).sum(),
    }


def build_metric_table(
    matrix: StudyMatrix,
    main_result: SplitResult,
    repeats: pd.DataFrame,
    tuning: pd.DataFrame,
    groups: np.ndarray | None,
    settings: StudySettings,
) -> pd.DataFrame:
    """Return `model`, `split`, `metric`, `value`, the 95% interval `low`, `high`, and `sd` over folds or repeats.

    Test metrics come from `main_result`, repeated ones from `repeats`, and cross-validated ones from `tuning`.
    The labels of `matrix` and `groups` give the effective sample size; `settings` gives the test fraction and seed.
    """
    rows: list[dict[Any, Any]] = []
    effective_sizes = compute_effective_sizes(matrix.labels, groups)
    search_results = tuning[(tuning["split"] == MAIN_SPLIT) & (tuning["role"] != "candidate")]
    for key, model in main_result.models.items():
        probability, name = main_result.predict_probability(model), format_model_name(key)
        test_metrics = metric_table(
            main_result.labels.astype(str),
            pd.DataFrame(probability).rename(columns=str),
            positive="1" if probability.shape[1] == 2 else None,
            groups=None if groups is None else groups[main_result.test_indices],
            seed=derive_seed(settings.seed, "bootstrap"),
        )
        model_rows = (
            test_metrics[test_metrics["class"].isna()]
            .drop(columns="class")
            .assign(split="test")
            .to_dict("records")
        )
        if len(scores := repeats[repeats["model"] == name]):
            for metric, size in effective_sizes.items():
                summary = summarise_repeat_scores(scores[metric].to_numpy(), settings.test_share, size)
                model_rows.append({"split": "repeated", "metric": metric} | summary)
        for search in search_results[
            (search_results["family"] == key[0]) & (search_results["role"] == key[1])
        ].itertuples():
            nested_split_name = "cv" if key[1] == "baseline" else "cv_best_of_grid"
            split = "paper_cv" if search.protocol == PAPER_PROTOCOL else nested_split_name
            model_rows.append({"split": split, "metric": "roc_auc", "value": search.roc_auc, "sd": search.sd})
        if main_result.paper_models:
            predicted = main_result.predict_probability(main_result.paper_models[key])[:, 1] > 0.5
            prediction_auc = compute_roc_auc(main_result.labels, predicted)
            model_rows.append({"split": "paper_test", "metric": "roc_auc_of_calls", "value": prediction_auc})
        rows += [{"model": name} | row for row in model_rows]
    return pd.DataFrame(rows, columns=["model", "split", "metric", "value", "low", "high", "sd"])


def summarise_repeat_scores(
    scores: np.ndarray, test_fraction: float, effective_size: float
) -> dict[str, float]:
    """Return the mean of `scores` as `value`, with its 95% interval and `sd`.

    Repeats share samples, so the variance has Nadeau and Bengio's correction for `test_fraction`. That
    understates it near chance, so the interval is at least as wide as the Wilson interval for `effective_size`,
    that of a test on all samples, with the inflated variance of a cross-validation.
    """
    mean, sd = scores.mean(), scores.std(ddof=1)
    standard_error = sd * np.sqrt(1 / len(scores) + test_fraction / (1 - test_fraction))
    half_width = stats.t.ppf(0.975, len(scores) - 1) * standard_error
    low, high = compute_wilson_interval(mean, effective_size / CV_VARIANCE_INFLATION)
    return {
        "value": mean,
        "low": np.clip(mean - half_width, 0, low),
        "high": np.clip(mean + half_width, high, 1),
        "sd": sd,
    }


def build_performance_table(metrics: pd.DataFrame) -> pd.DataFrame:
    """Pivot `metrics` to one row per model, with the leak-free scores first."""
    auc_rows = metrics[metrics["metric"].str.startswith("roc_auc")].replace(
        {"split": {"cv_best_of_grid": "cv"}}
    )
    wide = auc_rows.pivot(index="model", columns="split").reindex(metrics["model"].unique())
    columns = {
        "repeated_auc": ("value", "repeated"),
        "repeated_sd": ("sd", "repeated"),
        "repeated_low": ("low", "repeated"),
        "repeated_high": ("high", "repeated"),
        "test_auc": ("value", "test"),
        "cv_auc": ("value", "cv"),
        "cv_sd": ("sd", "cv"),
        "paper_cv_auc": ("value", "paper_cv"),
        "paper_cv_sd": ("sd", "paper_cv"),
        "paper_test_score": ("value", "paper_test"),
    }
    return pd.DataFrame(
        {name: wide[source] for name, source in columns.items() if source in wide}
    ).reset_index()


def build_roc_curve_table(main_result: SplitResult, classes: list[str], family: str) -> pd.DataFrame:
    """Return the test-set curves of the tuned models of `main_result`.

    With more than two `classes`, they are those of each class against the rest, under the model `family`.
    """
    if len(classes) > 2:
        probability = main_result.predict_probability(main_result.get_final_model(family))
        curves = {
            name: build_curve_table(main_result.labels == c, probability[:, c])
            for c, name in enumerate(classes)
        }
        return stack_tables(curves, "class")
    curves = {
        MODEL_DISPLAY_NAMES[key[0]]: build_curve_table(
            main_result.labels, main_result.predict_probability(model)[:, 1]
        )
        for key, model in main_result.models.items()
        if key[1] == "tuned"
    }
    return stack_tables(curves, "model")
