"""Grid search with the same scores as scikit-learn's GridSearchCV, from fewer fits.

Candidates that differ only in size are prefixes of one fit. Those that differ in `max_depth` share the trees
that the limit does not affect. Equivalent candidates are fitted once.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sklearn
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.tree import DecisionTreeClassifier

from srsflow.evaluation.auc import compute_roc_auc
from srsflow.kinds.biomarkers.study.histogram_trees import HistogramEnsemble
from srsflow.kinds.biomarkers.study.models import (
    BASELINE_PARAMETERS,
    HISTOGRAM_FAMILIES,
    Hyperparameters,
    create_estimator,
)
from srsflow.utils.parallel import map_in_threads

UNLIMITED_DEPTH = 1 << 30


@dataclass(frozen=True)
class TuningFold:
    """The preprocessed features and the class codes of one fold."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_validation: np.ndarray
    y_validation: np.ndarray

    @property
    def class_count(self) -> int:
        return int(self.y_train.max()) + 1

    @cached_property
    def quantile_matrix(self) -> xgboost.QuantileDMatrix:
        return xgboost.QuantileDMatrix(self.X_train, self.y_train, nthread=1)


# Takes a depth limit, which must decrease between calls. Returns the validation scores, (sizes, rows),
# or (sizes, rows, classes).
DepthScorer = Callable[[int], np.ndarray]


def compute_class_auc(labels: np.ndarray, scores: np.ndarray) -> Any:
    """Return the ROC AUC of `scores`, (..., rows, classes), for the class codes `labels`.

    With over two classes, it is the mean of each class against the rest.
    """
    classes = [1] if scores.shape[-1] == 2 else range(scores.shape[-1])
    return np.mean([compute_roc_auc(labels == c, scores[..., c]) for c in classes], axis=0)


def expand_parameter_grid(grid: Mapping[str, Sequence]) -> list[Hyperparameters]:
    """Return the candidates of `grid` in the order of GridSearchCV, which uses that order to break ties."""
    return list(ParameterGrid(dict(grid)))


def score_candidates(
    family: str,
    candidates: Sequence[Hyperparameters],
    folds: Sequence[TuningFold],
    seed: int,
    threads: int | None = 1,
    method: str = "paper",
) -> np.ndarray:
    """Return the ROC AUC of the `candidates` of `family` in `folds`, (candidates, folds), using `seed` and `threads`.

    `method` is as in `fit_estimator`. A fold that lacks a class among its validation rows gives NaN.
    """

    def score_fold(fold: TuningFold) -> np.ndarray:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            scores = _predict_validation_scores(family, candidates, fold, seed, method)
        return (compute_roc_auc if scores.ndim == 2 else compute_class_auc)(fold.y_validation, scores)

    return np.column_stack(map_in_threads(score_fold, folds, threads, f"Tuning {family}"))


def find_best_candidate(scores: np.ndarray) -> int:
    """Return the first row index of `scores` with the highest mean. Means are rounded to preserve ties."""
    return int(np.nanmean(scores, axis=1).round(12).argmax())


def _predict_validation_scores(
    family: str, candidates: Sequence[Hyperparameters], fold: TuningFold, seed: int, method: str
) -> np.ndarray:
    plans: dict[tuple, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for index, candidate in enumerate(candidates):
        shared_parameters = _normalise_parameters(family, candidate, fold.X_train.shape[1])
        size, depth = (
            shared_parameters.pop("n_components" if family == "pls_da" else "n_estimators"),
            shared_parameters.pop("max_depth"),
        )
        plans[tuple(shared_parameters.items())][depth].append((index, size))
    scores, uses_histograms = {}, method != "paper" and family in HISTOGRAM_FAMILIES
    create_scorer = _create_histogram_scorer if uses_histograms else _SCORER_FACTORIES[family]
    for shared_items, by_depth in plans.items():
        sizes = sorted({size for members in by_depth.values() for _, size in members})
        score_at_depth = create_scorer(dict(shared_items), sizes, fold, seed)
        for depth in sorted(by_depth, reverse=True):
            by_size = score_at_depth(depth)
            for index, size in by_depth[depth]:
                scores[index] = by_size[sizes.index(size)]
    return np.array([scores[index] for index in range(len(candidates))])


def _normalise_parameters(family: str, candidate: Hyperparameters, feature_count: int) -> Hyperparameters:
    """Return complete parameters that are equal for equivalent candidates."""
    parameters = BASELINE_PARAMETERS[family] | candidate
    default_depth = BASELINE_PARAMETERS[family]["max_depth"] if family == "xgboost" else UNLIMITED_DEPTH
    parameters["max_depth"] = parameters.get("max_depth") or default_depth
    if family == "random_forest":
        rule = {"sqrt": np.sqrt, "log2": np.log2}[parameters["max_features"]]
        parameters["max_features"] = max(int(rule(feature_count)), 1)
        # A node that cannot fill two leaves is never split.
        parameters["min_samples_split"] = max(
            parameters["min_samples_split"], 2 * parameters["min_samples_leaf"]
        )
    return parameters


def _create_pls_scorer(
    shared_parameters: Hyperparameters, sizes: list[int], fold: TuningFold, seed: int
) -> DepthScorer:
    model = create_estimator("pls_da", {"n_components": sizes[-1]}, seed).fit(fold.X_train, fold.y_train)
    return lambda depth: np.array([model.predict_response(fold.X_validation, size) for size in sizes])


def _create_histogram_scorer(
    shared_parameters: Hyperparameters, sizes: list[int], fold: TuningFold, seed: int
) -> DepthScorer:
    def score_at_depth(depth: int) -> np.ndarray:
        parameters = shared_parameters | {"n_estimators": sizes[-1], "max_depth": depth}
        model = HistogramEnsemble.fit(parameters, seed, fold.X_train, fold.y_train)
        return model.predict_stages(fold.X_validation, sizes)

    return score_at_depth


@lru_cache(maxsize=16)
def _draw_bootstraps(row_count: int, tree_count: int, seed: int) -> list[tuple[int, np.ndarray]]:
    """Return the seed and row weights that a random forest gives each tree. They do not depend on the data."""
    forest = RandomForestClassifier(tree_count, random_state=seed).fit(
        np.zeros((row_count, 1)), np.zeros(row_count)
    )
    samples = zip(forest.estimators_, forest.estimators_samples_, strict=True)
    return [
        (tree.random_state, np.bincount(sample, minlength=row_count).astype(float))
        for tree, sample in samples
    ]


def _create_forest_scorer(
    shared_parameters: Hyperparameters, sizes: list[int], fold: TuningFold, seed: int
) -> DepthScorer:
    X, X_validation = (
        np.asfortranarray(fold.X_train, np.float32),
        np.ascontiguousarray(fold.X_validation, np.float32),
    )
    bootstraps, rng = _draw_bootstraps(len(X), sizes[-1], seed), np.random.RandomState()
    probabilities, tree_depths = (
        np.empty((len(bootstraps), len(X_validation))),
        np.full(len(bootstraps), UNLIMITED_DEPTH),
    )

    def score_at_depth(depth: int) -> np.ndarray:
        # A node at the limit draws no random numbers, so only a tree that is shallower than the limit is unchanged.
        for index in np.flatnonzero(tree_depths >= depth):
            tree_seed, weights = bootstraps[index]
            rng.seed(tree_seed)  # faster than creating a generator
            tree = DecisionTreeClassifier(max_depth=depth, random_state=rng, **shared_parameters)
            tree.fit(X, fold.y_train, weights, check_input=False)
            probabilities[index] = tree.predict_proba(X_validation, check_input=False)[:, 1]
            tree_depths[index] = tree.tree_.max_depth
        counts = np.array(sizes)
        return probabilities.cumsum(axis=0)[counts - 1] / counts[:, np.newaxis]

    return score_at_depth


def _create_refitting_scorer(fit_at_depth: Callable[[int], tuple[np.ndarray, int]]) -> DepthScorer:
    """For boosting, whose trees depend on earlier ones. `fit_at_depth` also returns the minimum valid depth."""
    scores, min_valid_depth = np.empty(0), UNLIMITED_DEPTH + 1

    def score_at_depth(depth: int) -> np.ndarray:
        nonlocal scores, min_valid_depth
        if depth < min_valid_depth:
            scores, min_valid_depth = fit_at_depth(depth)
        return scores

    return score_at_depth


def _create_boosting_scorer(
    shared_parameters: Hyperparameters, sizes: list[int], fold: TuningFold, seed: int
) -> DepthScorer:
    def fit_at_depth(depth: int) -> tuple[np.ndarray, int]:
        parameters = shared_parameters | {"n_estimators": sizes[-1], "max_depth": depth}
        model = create_estimator("gradient_boosting", parameters, seed).fit(fold.X_train, fold.y_train)
        stages = np.hstack(list(model.staged_decision_function(fold.X_validation))).T
        return stages[np.array(sizes) - 1], max(tree.tree_.max_depth for (tree,) in model.estimators_) + 1

    return _create_refitting_scorer(fit_at_depth)


def _create_xgboost_scorer(
    shared_parameters: Hyperparameters, sizes: list[int], fold: TuningFold, seed: int
) -> DepthScorer:
    def fit_at_depth(depth: int) -> tuple[np.ndarray, int]:
        fixed: dict[str, Any] = {"objective": "binary:logistic", "seed": seed, "nthread": 1}
        if fold.class_count > 2:
            fixed |= {"objective": "multi:softprob", "num_class": fold.class_count}
        booster = xgboost.Booster(shared_parameters | fixed | {"max_depth": depth}, [fold.quantile_matrix])
        for step in range(sizes[-1]):
            booster.update(fold.quantile_matrix, step)
        scores = [booster.inplace_predict(fold.X_validation, iteration_range=(0, size)) for size in sizes]
        dump = "".join(booster.get_dump())  # indents each node by its depth
        return np.array(scores), next(level for level in range(depth + 1) if "\t" * (level + 1) not in dump)

    return _create_refitting_scorer(fit_at_depth)


_SCORER_FACTORIES = {
    "pls_da": _create_pls_scorer,
    "random_forest": _create_forest_scorer,
    "gradient_boosting": _create_boosting_scorer,
    "xgboost": _create_xgboost_scorer,
}
