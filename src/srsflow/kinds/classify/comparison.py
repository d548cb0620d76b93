"""Comparison classifiers on the same splits. Preprocessing and tuning use only a fit's training rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import compute_mean_roc_auc, stack_tables
from srsflow.evaluation.splits import (
    assign_stratified_partitions,
    build_cv_splits,
    count_groups_per_class,
    encode_groups,
    subsample_rows,
)
from srsflow.kinds.classify.settings import Settings
from srsflow.preprocessing.levels import encode_one_hot
from srsflow.preprocessing.relevance import compute_relevance
from srsflow.tables.dataset import Dataset
from srsflow.utils.parallel import map_in_threads
from srsflow.utils.seeds import derive_seed

INNER_FOLD_COUNT = 3
MAX_TUNING_ROWS = 1500
# Above these row counts, one fit takes minutes for a random forest and hours for a support vector machine.
MAX_TRAINING_ROWS = {"svm": 5000, "random_forest": 20_000, "neural_network": 20_000}


def create_estimator_and_grid(name: str, seed: int) -> tuple[Any, dict[str, list]]:
    """Return the estimator `name`, seeded with `seed`, and its hyperparameter grid.

    The first value of each hyperparameter is used if a class is too small for tuning.
    """
    models: dict[str, tuple[Any, dict[str, list]]] = {
        "naive_bayes": (GaussianNB(), {"var_smoothing": [1e-9, 1e-2]}),
        "logistic_regression": (LogisticRegression(max_iter=500), {"C": [1, 0.01, 0.1, 10]}),
        "svm": (SVC(class_weight="balanced"), {"C": [1, 0.1, 10]}),
        "random_forest": (RandomForestClassifier(random_state=seed), {"min_samples_leaf": [1, 5]}),
        "neural_network": (
            MLPClassifier((32,), learning_rate_init=0.01, random_state=seed),
            {"alpha": [1, 0.01]},
        ),
    }
    return models[name]


def compare_models(
    data: Dataset, split: pd.DataFrame, settings: Settings, threads: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit each model of `settings.compare` to `data` for each fit of `split`, using `threads` threads.

    Returns the non-training rows with each model's probabilities, and the tuned hyperparameters of each fit.
    """
    values, labels = encode_one_hot(data.values).to_numpy(), data.labels
    max_column_count = round(settings.max_attributes * values.shape[1] / len(data.attributes))
    groups = encode_groups(compute_split_groups(data), len(labels))
    training_mask = split["set"] == "train"
    scored_rows_by_fit = dict(list(split[~training_mask].groupby("fit", sort=False)))

    def fit_and_score(job: tuple[str, str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        name, fit = job
        seed, scored_rows = derive_seed(settings.seed, *job), scored_rows_by_fit[fit].drop(columns="fit")
        rows = split["row"][training_mask & (split["fit"] == fit)].to_numpy()
        default_priors = (
            pd.Series(labels[rows]).value_counts().to_dict() if settings.classifier == "pooled" else 1.0
        )
        rows = rows[_limit_row_count(labels[rows], MAX_TRAINING_ROWS.get(name, len(rows)), seed)]
        model, parameter_text = _fit_tuned_pipeline(
            name, values[rows], labels[rows], groups[rows], max_column_count, seed
        )
        # Reweight from the training class fractions to the primary model's priors, to make predictions comparable.
        priors = pd.Series(settings.priors or default_priors, data.classes)
        odds = pd.DataFrame(
            model.predict_proba(values[scored_rows["row"]]), scored_rows.index, model.classes_
        )
        odds = (odds * priors / pd.Series(labels[rows]).value_counts())[data.classes].fillna(0)
        probabilities = odds.div(odds.sum(axis=1), axis=0)
        scores = scored_rows.assign(predicted=probabilities.idxmax(axis=1)).join(
            probabilities.rename(columns="P({})".format)
        )
        return scores, pd.DataFrame([{"training_rows": len(rows), "chosen": parameter_text}])

    jobs = [(name, fit) for name in dict.fromkeys(settings.compare) for fit in scored_rows_by_fit]
    with warnings.catch_warnings(action="ignore"):  # candidates that tuning rejects need not converge
        scores, tuning = zip(*map_in_threads(fit_and_score, jobs, threads, "Comparing"), strict=True)
    return tuple(
        stack_tables(dict(zip(jobs, parts, strict=True)), "model", "fit") for parts in (scores, tuning)
    )


def _fit_tuned_pipeline(
    name: str, values: np.ndarray, labels: np.ndarray, groups: np.ndarray, max_column_count: int, seed: int
) -> tuple[Any, str]:
    estimator, grid = create_estimator_and_grid(name, seed)
    grid = {f"model__{key}": options for key, options in grid.items()}
    requires_selection = values.shape[1] > max_column_count
    pipeline = Pipeline(
        [
            ("impute", SimpleImputer(strategy="median", keep_empty_features=True)),
            (
                "select",
                SelectKBest(compute_relevance, k=max_column_count) if requires_selection else "passthrough",
            ),
            ("scale", StandardScaler()),
            ("model", estimator),
        ]
    )
    best_parameters = {key: options[0] for key, options in grid.items()}
    tuning_indices = _limit_row_count(labels, MAX_TUNING_ROWS, seed)
    if folds := _build_inner_folds(labels[tuning_indices], groups[tuning_indices], seed):
        search = GridSearchCV(
            pipeline, grid, scoring=_score_roc_auc, cv=folds, refit=False, error_score="raise"
        )
        best_parameters = search.fit(values[tuning_indices], labels[tuning_indices]).best_params_
    model = pipeline.set_params(**best_parameters)
    if not hasattr(model, "predict_proba"):
        all_indices = np.arange(len(labels))
        folds = _build_inner_folds(labels, groups, seed) or [(all_indices, all_indices)]
        model = CalibratedClassifierCV(model, cv=folds, ensemble=False)
    parameter_text = ", ".join(
        f"{key.removeprefix('model__')} = {value}" for key, value in best_parameters.items()
    )
    return model.fit(values, labels), parameter_text


def _limit_row_count(labels: np.ndarray, max_row_count: int, seed: int) -> np.ndarray:
    """Return the indices of about `max_row_count` rows. Only the large classes are subsampled."""
    return subsample_rows(
        labels,
        max_rows_per_class=max_row_count // len(set(labels))
        if len(labels) > max_row_count
        else max_row_count,
        seed=seed,
    )


def _build_inner_folds(
    labels: np.ndarray, groups: np.ndarray, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return cross-validation splits, or none if a training set would miss a class."""
    fold_count = min(INNER_FOLD_COUNT, count_groups_per_class(labels, groups).min())
    splits = build_cv_splits(assign_stratified_partitions(labels, [1] * fold_count, groups=groups, seed=seed))
    return splits if all(set(labels[train]) == set(labels) for train, _ in splits) else []


def _score_roc_auc(model: Pipeline, values: np.ndarray, labels: np.ndarray) -> float:
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(values)
    else:
        margins = model.decision_function(values)
        scores = softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)
    return compute_mean_roc_auc(labels, pd.DataFrame(scores, columns=model.classes_))
