"""Common alternative classifiers, and their probabilities on the public tables."""

import os
import warnings
from functools import partial

import numpy as np
import xgboost
from joblib import Memory
from public_tables import load_table, mask_values, subsample_minority_class
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLD_COUNT = 3
cache_on_disk = Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0).cache

# Each is searched with up to MAX_TREE_COUNT trees.
XGBOOST_CANDIDATES = [
    {"max_depth": 2, "colsample_bynode": 0.3, "min_child_weight": 1, "reg_lambda": 5, "learning_rate": 0.15},
    {"max_depth": 3, "colsample_bynode": 1.0, "min_child_weight": 0.2, "reg_lambda": 1, "learning_rate": 0.1},
    {"max_depth": 4, "colsample_bynode": 0.3, "min_child_weight": 1, "reg_lambda": 1, "learning_rate": 0.06},
    {"max_depth": 6, "colsample_bynode": 0.2, "min_child_weight": 0.2, "reg_lambda": 3, "learning_rate": 0.1},
    {"max_depth": 8, "colsample_bynode": 0.6, "min_child_weight": 1, "reg_lambda": 5, "learning_rate": 0.1},
]
MAX_TREE_COUNT = 400
INNER_FOLDS = StratifiedKFold(5)


def predict_with_estimator(estimator, values, labels, test_values):
    """Return the out-of-fold probabilities of `values`, and the probabilities of `test_values`."""
    return (
        cross_val_predict(estimator, values, labels, cv=INNER_FOLDS, method="predict_proba"),
        clone(estimator).fit(values, labels).predict_proba(test_values),
    )


def predict_with_tuned_xgboost(values, labels, test_values):
    """Select one of XGBOOST_CANDIDATES, and its tree count, by the out-of-fold log loss."""
    objective = (
        {"objective": "binary:logistic"}
        if labels.max() == 1
        else {"objective": "multi:softprob", "num_class": labels.max() + 1}
    )
    results = []
    for candidate in XGBOOST_CANDIDATES:
        parameters = candidate | {"subsample": 0.8, "max_bin": 64, "n_jobs": 1}
        losses = xgboost.cv(
            parameters | objective,
            xgboost.DMatrix(values, labels),
            MAX_TREE_COUNT,
            folds=list(INNER_FOLDS.split(values, labels)),
            early_stopping_rounds=15,
        ).iloc[:, 2]  # the mean validation loss, up to the best tree count
        results.append((losses.iloc[-1], parameters | {"n_estimators": len(losses)}))
    best_parameters = min(results, key=lambda result: result[0])[1]
    return predict_with_estimator(xgboost.XGBClassifier(**best_parameters), values, labels, test_values)


def predict_with_catboost(values, labels, test_values):
    """Select the tree count by the out-of-fold log loss.

    The defaults, 1,000 trees at a lower learning rate with 254 borders, take about ten times as long.
    """
    from catboost import CatBoostClassifier  # other benchmarks import this module without it

    create_model = partial(
        CatBoostClassifier,
        learning_rate=0.06 if labels.max() == 1 else 0.12,
        border_count=32,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    trees_per_stage = 20
    staged = np.empty((MAX_TREE_COUNT // trees_per_stage, len(labels), labels.max() + 1))
    for train, validation in INNER_FOLDS.split(values, labels):
        model = create_model(iterations=MAX_TREE_COUNT).fit(values[train], labels[train])
        staged[:, validation] = list(
            model.staged_predict_proba(values[validation], eval_period=trees_per_stage)
        )
    best_stage = np.argmin([log_loss(labels, probability) for probability in staged])
    model = create_model(iterations=trees_per_stage * (best_stage + 1)).fit(values, labels)
    return staged[best_stage], model.predict_proba(test_values)


UNTUNED_ESTIMATORS = {
    "logistic regression": make_pipeline(
        SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000)
    ),
    "random forest": RandomForestClassifier(random_state=0),
    # Much better on tables of this size than XGBoost's defaults.
    "XGBoost": xgboost.XGBClassifier(
        n_estimators=120, max_depth=4, learning_rate=0.06, colsample_bynode=0.3, n_jobs=1
    ),
}
PEERS = {
    name: partial(predict_with_estimator, estimator) for name, estimator in UNTUNED_ESTIMATORS.items()
} | {
    "tuned XGBoost": predict_with_tuned_xgboost,
    "CatBoost": predict_with_catboost,
}


def load_case(name, case):
    values, labels = load_table(name)
    if case == "rare":
        return subsample_minority_class(*load_table(name, 3000))
    return (mask_values(values, 0.3) if case == "gaps" else values), labels


def create_splits(labels):
    return list(StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(labels, labels))


def encode_one_hot(values):
    levels = (OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category"))
    return make_column_transformer(levels, remainder="passthrough").fit_transform(values)


@cache_on_disk
def compute_peer_probabilities(name, case, peer):
    """Return, for each split, the probabilities of the training rows (out of five folds) and of the test rows."""
    values, labels = load_case(name, case)
    values = np.asarray(encode_one_hot(values), dtype=float)
    with warnings.catch_warnings(action="ignore"):
        return [
            PEERS[peer](values[train], labels[train], values[test]) for train, test in create_splits(labels)
        ]
