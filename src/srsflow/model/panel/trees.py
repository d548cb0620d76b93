"""An ensemble of decision trees as arrays, which later versions can load, score and explain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from srsflow.utils.jit import njit

LEAF = -1


class DecisionTree(NamedTuple):
    """Arrays with an entry per node, root first. A row goes left if its float32 value is at most the threshold."""

    left: np.ndarray  # LEAF in a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray  # a leaf's term of the output: (nodes,), or (nodes, classes) for more than two classes
    weight: np.ndarray  # of the training rows that reach the node: Tree SHAP's cover


@dataclass(frozen=True)
class TreeEnsemble:
    """The output is `offset` plus one leaf value from each tree.

    With two classes it is one number, for the second class. With more, outputs have a last axis of classes, and
    "log odds" are the arguments of a softmax.
    """

    trees: Sequence[DecisionTree]
    offset: Any  # a float, or an array (classes,)
    unit: Literal["probability", "log odds"]

    def compute_output(self, values: np.ndarray) -> np.ndarray:
        """Return each row's output in `unit`. `values` has shape (rows, features) and no NaN."""
        total, rounded = (
            np.full((len(values), *np.shape(self.offset)), self.offset, float),
            _round_to_float32(values),
        )
        for tree in self.trees:
            total += tree.value[_find_leaves(rounded, tree.left, tree.right, tree.feature, tree.threshold)]
        return total

    def predict_probability(self, values: np.ndarray) -> np.ndarray:
        """Return the probability of the second class for each row of `values`, or of each of more than two."""
        return convert_to_probability(self.compute_output(values), self.unit)

    def compute_shapley_values(self, values: np.ndarray) -> np.ndarray:
        """Return Tree SHAP of `values`, of shape (rows, features). A row's sum plus `base_value` is its output."""
        shapley_values = self._explainer.shap_values(_round_to_float32(values), check_additivity=False)
        return shapley_values.reshape(values.shape + np.shape(self.offset))

    @property
    def base_value(self) -> Any:
        """The mean output over the training rows."""
        leaves = [(tree.value[tree.left == LEAF], tree.weight[tree.left == LEAF]) for tree in self.trees]
        return self.offset + sum(np.average(value, axis=0, weights=weight) for value, weight in leaves)

    @cached_property
    def _explainer(self) -> Any:
        import shap  # takes seconds, and scoring does not need it

        shap_trees = [
            {
                "children_left": tree.left,
                "children_right": tree.right,
                "children_default": tree.left,
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": tree.value.reshape(len(tree.left), -1).copy(),
                "node_sample_weight": tree.weight,
            }
            for tree in self.trees
        ]
        return shap.TreeExplainer({"trees": shap_trees})

    def to_json(self) -> dict[str, Any]:
        """Return the unit, the offset and each tree's arrays as JSON values."""
        trees = [
            {
                "left": tree.left.tolist(),
                "right": tree.right.tolist(),
                "feature": tree.feature.tolist(),
                "threshold": tree.threshold.tolist(),
                "value": tree.value.tolist(),
                "weight": tree.weight.tolist(),
            }
            for tree in self.trees
        ]
        return {"unit": self.unit, "offset": np.asarray(self.offset).tolist(), "trees": trees}

    @classmethod
    def from_json(cls, entry: dict[str, Any], feature_count: int, class_count: int) -> Self:
        """Parse the result `entry` of `to_json`, and validate it against `feature_count` and `class_count`."""
        if entry["unit"] not in ("probability", "log odds") or not entry["trees"]:
            raise ValueError(
                "its panel needs at least one tree and the unit 'probability' or 'log odds', but has "
                f"{len(entry['trees'])} and {entry['unit']!r}."
            )
        output_shape = () if class_count == 2 else (class_count,)
        offset = np.array(entry["offset"], float).reshape(output_shape)[()]
        return cls(
            [parse_tree(tree, feature_count, output_shape) for tree in entry["trees"]], offset, entry["unit"]
        )


def convert_to_probability(output: np.ndarray, unit: str) -> np.ndarray:
    """Return the probabilities of an ensemble's `output` in `unit`, of shape (rows,) or (rows, classes)."""
    if unit == "probability":  # rounded, so that the summation order cannot break a forest's tied vote
        return output.round(12).clip(0, 1)
    # Importing scipy's expit and softmax would add a tenth of a second to every command.
    if output.ndim == 1:
        return np.exp(-np.logaddexp(0, -output))
    return np.exp(output - np.logaddexp.reduce(output, axis=1, keepdims=True))


def expand_probability(probability: np.ndarray) -> np.ndarray:
    """Return `probability` as (rows, classes), given the second class's (rows,) or all classes' probabilities."""
    return np.column_stack([1 - probability, probability]) if probability.ndim == 1 else probability


def parse_tree(nodes: dict[str, Any], feature_count: int, output_shape: tuple[int, ...] = ()) -> DecisionTree:
    """Parse `nodes` as a tree over `feature_count` features with values of `output_shape`, or raise ValueError.

    The kernels do no bounds checking, and would not terminate on a cycle.
    """
    integer_arrays = [np.array(nodes[key], np.int64) for key in ("left", "right", "feature")]
    tree = DecisionTree(
        *integer_arrays, *(np.array(nodes[key], float) for key in ("threshold", "value", "weight"))
    )
    node_count = len(tree.left)
    shapes = [(node_count, *output_shape) if array is tree.value else (node_count,) for array in tree]
    if (
        not node_count
        or [array.shape for array in tree] != shapes
        or not all(np.isfinite(array).all() for array in tree)
    ):
        raise ValueError("a tree's lists must hold one number for each node.")
    internal_nodes = np.flatnonzero(tree.left != LEAF)
    children = np.array([tree.left[internal_nodes], tree.right[internal_nodes]])
    is_tree = (children > internal_nodes).all() and np.array_equal(
        np.sort(children, axis=None), np.arange(1, node_count)
    )
    ends_in_leaves = (tree.right[tree.left == LEAF] == LEAF).all()
    if not (is_tree and ends_in_leaves and np.isin(tree.feature[internal_nodes], range(feature_count)).all()):
        raise ValueError("a tree refers to a node or a feature that does not exist.")
    return tree


def _round_to_float32(values: np.ndarray) -> np.ndarray:
    """scikit-learn and XGBoost both split on single precision."""
    max_value = np.finfo(np.float32).max
    return np.ascontiguousarray(values.clip(-max_value, max_value).astype(np.float32), np.float64)


@njit(cache=True, nogil=True)
def _find_leaves(
    values: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, threshold: np.ndarray
) -> np.ndarray:
    leaves = np.empty(len(values), np.int64)
    for row in range(len(values)):
        node = 0
        while left[node] != LEAF:
            node = left[node] if values[row, feature[node]] <= threshold[node] else right[node]
        leaves[row] = node
    return leaves
