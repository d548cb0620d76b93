"""The paper's four model families."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from xgboost import XGBClassifier

from srsflow.kinds.biomarkers.study.histogram_trees import TREE_QUANTISATION_STEP, HistogramEnsemble
from srsflow.kinds.biomarkers.study.pls import PlsDa

Hyperparameters = dict[str, Any]
HISTOGRAM_FAMILIES = ("random_forest", "gradient_boosting")

# The libraries' defaults, which the paper calls the baseline, for each hyperparameter that it tunes.
BASELINE_PARAMETERS: dict[str, Hyperparameters] = {
    "pls_da": {"n_components": 2},
    "random_forest": {
        "n_estimators": 100,
        "max_depth": None,
        "max_features": "sqrt",
        "min_samples_split": 2,
        "min_samples_leaf": 1,
    },
    "gradient_boosting": {"n_estimators": 100, "max_depth": 3, "subsample": 1.0, "learning_rate": 0.1},
    "xgboost": {
        "n_estimators": 100,
        "max_depth": 6,
        "subsample": 1.0,
        "learning_rate": 0.3,
        "min_child_weight": 1,
    },
}


def fit_estimator(
    family: str,
    parameters: Mapping[str, Any],
    seed: int,
    X: np.ndarray,
    labels: np.ndarray,
    method: str = "paper",
) -> Any:
    """Fit `family` with `parameters` and `seed` to autoscaled `X`, (samples, features), and the class codes `labels`.

    Forests and gradient boosting are scikit-learn's if `method` is "paper", and otherwise `HistogramEnsemble`s.
    """
    if method != "paper" and family in HISTOGRAM_FAMILIES:
        return HistogramEnsemble.fit(dict(parameters), seed, X, labels)
    # Quantise, because a threshold is the midpoint of two samples' values, which the saved model would disclose.
    if family != "pls_da":
        X = np.round(X / TREE_QUANTISATION_STEP) * TREE_QUANTISATION_STEP
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return create_estimator(family, parameters, seed).fit(X, labels.astype(int))


def create_estimator(family: str, parameters: Mapping[str, Any], seed: int) -> Any:
    """Return an unfitted scikit-learn classifier of `family`, with `parameters` and the random state `seed`."""
    if family == "pls_da":
        return PlsDa(**parameters)
    if family == "xgboost":
        return XGBClassifier(**parameters, random_state=seed, n_jobs=1)
    estimator_class = RandomForestClassifier if family == "random_forest" else GradientBoostingClassifier
    return estimator_class(**parameters, random_state=seed)
