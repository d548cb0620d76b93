"""Conversion of fitted forests and boosted trees to array-based `TreeEnsemble`s."""

import json
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from srsflow.kinds.biomarkers.study.histogram_trees import HistogramEnsemble
from srsflow.model.panel.trees import LEAF, DecisionTree, TreeEnsemble


def export_tree_ensemble(model: Any) -> TreeEnsemble:
    """Convert `model`, a fitted random forest, gradient boosting or XGBoost classifier, to a `TreeEnsemble`."""
    if isinstance(model, HistogramEnsemble):
        return model.trees
    if isinstance(model, XGBClassifier):
        return _convert_xgboost_model(model)
    if isinstance(model, RandomForestClassifier):
        sklearn_trees = [member.tree_ for member in model.estimators_]
        return TreeEnsemble(
            [_convert_sklearn_tree(tree, tree.value[:, 0, 1] / len(sklearn_trees)) for tree in sklearn_trees],
            0.0,
            "probability",
        )
    sklearn_trees = [member.tree_ for (member,) in model.estimators_]
    trees = [_convert_sklearn_tree(tree, tree.value[:, 0, 0] * model.learning_rate) for tree in sklearn_trees]
    return TreeEnsemble(trees, float(logit(model.init_.class_prior_[1])), "log odds")


def _convert_sklearn_tree(nodes: Any, value: np.ndarray) -> DecisionTree:
    columns = nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, value
    return DecisionTree(*map(np.ascontiguousarray, (*columns, nodes.weighted_n_node_samples)))


def _convert_xgboost_model(model: XGBClassifier) -> TreeEnsemble:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    trees = []
    for nodes in learner["gradient_booster"]["model"]["trees"]:
        left, right, feature = (
            np.array(nodes[key]) for key in ("left_children", "right_children", "split_indices")
        )
        condition = np.array(nodes["split_conditions"], np.float32)  # in a leaf, its value
        threshold = np.nextafter(condition, np.float32(-np.inf))  # XGBoost branches left on `<`, not `<=`
        value = np.where(left == LEAF, condition, 0).astype(float)
        trees.append(
            DecisionTree(
                left, right, feature, threshold.astype(float), value, np.array(nodes["sum_hessian"], float)
            )
        )
    if model.n_classes_ > 2:  # each tree adds to one class
        indicators = np.eye(model.n_classes_)[learner["gradient_booster"]["model"]["tree_info"]]
        trees = [
            tree._replace(value=np.outer(tree.value, row))
            for tree, row in zip(trees, indicators, strict=True)
        ]
        origin = np.zeros((1, model.n_features_in_))
        tree_sum = TreeEnsemble(trees, np.zeros(model.n_classes_), "log odds").compute_output(origin)
        return TreeEnsemble(trees, (model.predict(origin, output_margin=True) - tree_sum)[0], "log odds")
    return TreeEnsemble(trees, float(logit(np.ravel(model.intercept_)[0].astype(float))), "log odds")
