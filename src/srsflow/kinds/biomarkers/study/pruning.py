"""Pruning of the saved and explained ensemble to at least MIN_DISCLOSED_COUNT training samples per leaf."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srsflow.kinds.biomarkers.study.export import export_tree_ensemble
from srsflow.kinds.biomarkers.study.histogram_trees import (
    TREE_QUANTISATION_STEP,
    encode_targets,
    squeeze_outputs,
)
from srsflow.model.panel.trees import (
    LEAF,
    DecisionTree,
    TreeEnsemble,
    convert_to_probability,
    expand_probability,
)
from srsflow.tables.table import MIN_DISCLOSED_COUNT

THRESHOLD_STEP = TREE_QUANTISATION_STEP / 2  # standard deviations
L2_PENALTY = 1.0  # on the leaf values of boosted trees; XGBoost's default


@dataclass(frozen=True)
class PrunedEnsemble:
    """Pruned trees with the part of scikit-learn's interface that a study uses."""

    trees: TreeEnsemble
    feature_importances_: np.ndarray  # (features,), of the ensemble before pruning

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the class probabilities, (samples, classes), of the autoscaled values `X`, (samples, features)."""
        return expand_probability(self.trees.predict_probability(X))


def prune_ensemble(model: Any, X: np.ndarray, labels: np.ndarray) -> PrunedEnsemble:
    """Move or remove each split with fewer than MIN_DISCLOSED_COUNT samples on one side, and refit all leaf values.

    `model` is a forest or a boosted ensemble from `fit_estimator`. `X`, (samples, features), and the class
    codes `labels` are its training data. In the result, a node's `weight` is its sample count.
    """
    ensemble, values = export_tree_ensemble(model), X.astype(np.float32)
    targets = squeeze_outputs(encode_targets(labels))
    output, trees = np.full(targets.shape, ensemble.offset), []
    for original in ensemble.trees:
        tree, leaf_indices = _prune_tree(original, values)
        membership = np.arange(len(tree.left))[:, None] == leaf_indices
        if ensemble.unit == "probability":
            leaf_values = ((membership @ targets).T / tree.weight).T / len(ensemble.trees)
        else:  # one Newton step on the log loss
            probability = convert_to_probability(output, ensemble.unit)
            gradients, hessians = (
                membership @ (targets - probability),
                membership @ (probability * (1 - probability)),
            )
            leaf_values = model.learning_rate * gradients / (hessians + L2_PENALTY)
            if targets.ndim > 1:  # each of XGBoost's trees adds to one class
                leaf_values *= original.value.any(axis=0)
        output += leaf_values[leaf_indices]
        trees.append(tree._replace(value=leaf_values))
    return PrunedEnsemble(replace(ensemble, trees=trees), model.feature_importances_)


def _prune_tree(tree: DecisionTree, values: np.ndarray) -> tuple[DecisionTree, np.ndarray]:
    """Return the pruned tree in preorder, with all values 0, and the leaf index of each row of `values`.

    A split that `adjust_threshold` cannot retain is replaced by the subtree of its larger side.
    """
    nodes: list[list] = []
    leaf_indices = np.empty(len(values), int)

    def copy_subtree(node: int, rows: np.ndarray) -> int:
        index = len(nodes)
        if tree.left[node] == LEAF:
            nodes.append([LEAF, LEAF, 0, 0.0, 0.0, float(len(rows))])
            leaf_indices[rows] = index
            return index
        column, left, right = values[rows, tree.feature[node]], tree.left[node], tree.right[node]
        if (threshold := adjust_threshold(column, tree.threshold[node])) is None:
            return copy_subtree(left if (column <= tree.threshold[node]).mean() > 0.5 else right, rows)
        nodes.append([LEAF, LEAF, int(tree.feature[node]), threshold, 0.0, float(len(rows))])
        left_mask = column <= threshold
        nodes[index][:2] = copy_subtree(left, rows[left_mask]), copy_subtree(right, rows[~left_mask])
        return index

    copy_subtree(0, np.arange(len(values)))
    return DecisionTree(*map(np.array, zip(*nodes, strict=True))), leaf_indices


def adjust_threshold(column: np.ndarray, threshold: float) -> float | None:
    """Return the grid point nearest `threshold` with MIN_DISCLOSED_COUNT values of `column` per side, or None."""
    if len(column) < 2 * MIN_DISCLOSED_COUNT:
        return None
    steps = np.sort(column).astype(float) / THRESHOLD_STEP
    lowest, highest = math.ceil(steps[MIN_DISCLOSED_COUNT - 1]), math.ceil(steps[-MIN_DISCLOSED_COUNT]) - 1
    if lowest > highest:
        return None
    return THRESHOLD_STEP * min(max(math.floor(threshold / THRESHOLD_STEP), lowest), highest)
