"""Random forests and gradient boosting on quantised features, compiled with numba.

The algorithms and hyperparameters are scikit-learn's, whose overhead for each tree dominates on small tables.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logit

from srsflow.model.panel.trees import (
    LEAF,
    DecisionTree,
    TreeEnsemble,
    convert_to_probability,
    expand_probability,
)
from srsflow.utils.jit import njit

TREE_QUANTISATION_STEP = 1 / 8  # standard deviations
MAX_BIN = 127  # values beyond this many steps from the mean share the outermost bin
LEFT, RIGHT, FEATURE, THRESHOLD, WEIGHT, FIRST_VALUE = range(6)  # the columns of a node


def encode_targets(labels: np.ndarray) -> np.ndarray:
    """Return indicators (samples, outputs) of the class codes `labels`: one output for two classes, else one each."""
    indicators = np.eye(int(labels.max()) + 1)[labels.astype(int)]
    return np.ascontiguousarray(indicators[:, 1:] if indicators.shape[1] == 2 else indicators)


@dataclass(frozen=True)
class HistogramEnsemble:
    """A fitted ensemble, with the part of scikit-learn's interface that a study uses."""

    nodes: np.ndarray  # (trees, nodes, FIRST_VALUE + outputs); unused nodes have the weight 0
    offset: np.ndarray  # (outputs,)
    learning_rate: float | None  # None for a forest
    feature_importances_: np.ndarray  # each feature's fraction of the decrease in impurity

    @classmethod
    def fit(cls, parameters: dict[str, Any], seed: int, X: np.ndarray, labels: np.ndarray) -> Self:
        """Fit to autoscaled `X`, (samples, features), and the class codes `labels`, with the random state `seed`.

        `parameters` are gradient boosting's if they have a `learning_rate`, and otherwise a random forest's.
        """
        learning_rate, targets = parameters.get("learning_rate"), encode_targets(labels)
        frequencies, tried_count = targets.mean(axis=0), parameters.get("max_features", X.shape[1])
        if isinstance(tried_count, str):
            tried_count = max(int({"sqrt": np.sqrt, "log2": np.log2}[tried_count](X.shape[1])), 1)
        offset = (logit if len(frequencies) == 1 else np.log)(frequencies) * (learning_rate is not None)
        bins = np.clip(np.round(X.T / TREE_QUANTISATION_STEP), -MAX_BIN, MAX_BIN) + MAX_BIN
        max_depth = min(parameters["max_depth"] or len(X), len(X))
        node_count = min(2 * len(X), 2 << max_depth)
        nodes = np.zeros((parameters["n_estimators"], node_count, FIRST_VALUE + targets.shape[1]))
        gains, rng = np.zeros(X.shape[1]), np.random.default_rng(seed)
        draws = rng.random(
            (len(nodes), len(X) + 1)
        )  # a row for each tree, so that smaller ensembles are prefixes
        if learning_rate is None:
            sampled = (draws[:, 1:] * len(X)).astype(int) + len(X) * np.arange(len(nodes))[:, None]
            weights = np.bincount(sampled.ravel(), minlength=sampled.size).reshape(sampled.shape)
        else:
            weights = (draws[:, 1:].argsort(axis=1) < max(int(parameters["subsample"] * len(X)), 1)).astype(
                int
            )
        _grow_trees(
            np.ascontiguousarray(bins, np.int64),
            targets,
            weights.astype(float),
            (draws[:, 0] * 2**31).astype(np.int64),
            np.tile(offset, (len(X), 1)),
            float(learning_rate or 0),
            (
                max_depth,
                parameters.get("min_samples_split", 2),
                parameters.get("min_samples_leaf", 1),
                tried_count,
            ),
            nodes,
            gains,
        )
        return cls(nodes, offset, learning_rate, gains / (gains.sum() or 1))

    @property
    def unit(self) -> Any:
        return "probability" if self.learning_rate is None else "log odds"

    def predict_stages(self, X: np.ndarray, sizes: list[int]) -> np.ndarray:
        """Return the probabilities (sizes, rows, classes) of `X` under the first `sizes` trees."""
        leaves = _find_all_leaves(self.nodes, np.ascontiguousarray(X, np.float32))
        totals = self.nodes[np.arange(len(leaves))[:, None], leaves, FIRST_VALUE:].cumsum(axis=0)
        outputs = [
            self.offset + totals[size - 1] / (size if self.learning_rate is None else 1) for size in sizes
        ]
        return np.array(
            [
                expand_probability(convert_to_probability(squeeze_outputs(output), self.unit))
                for output in outputs
            ]
        )

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, classes) of `X`."""
        return self.predict_stages(X, [len(self.nodes)])[0]

    @cached_property
    def trees(self) -> TreeEnsemble:
        divisor, trees = len(self.nodes) if self.learning_rate is None else 1, []
        for nodes in self.nodes:
            nodes = nodes[nodes[:, WEIGHT] > 0]
            left, right, feature, threshold, weight = nodes[:, :FIRST_VALUE].T.copy()
            value = squeeze_outputs(nodes[:, FIRST_VALUE:]) / divisor
            trees.append(
                DecisionTree(
                    left.astype(int), right.astype(int), feature.astype(int), threshold, value, weight
                )
            )
        return TreeEnsemble(trees, squeeze_outputs(self.offset)[()], self.unit)


def squeeze_outputs(array: np.ndarray) -> np.ndarray:
    """Return `array` without its last axis, that of the outputs, if there is only one output."""
    return array[..., 0] if array.shape[-1] == 1 else array


@njit(cache=True, nogil=True)
def _grow_trees(
    bins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    output: np.ndarray,
    learning_rate: float,
    limits: tuple[int, int, int, int],
    nodes: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Fill `nodes` and `gains` with least-squares trees on `targets`, or on their residuals if `learning_rate` > 0.

    `weights` has shape (trees, rows), and `output`, (rows, outputs), has the initial log odds.
    """
    max_depth, min_split, min_leaf, tried_count = limits
    (feature_count, row_count), output_count = bins.shape, targets.shape[1]
    residuals, hessians = targets.copy(), np.ones(targets.shape)
    rows, features = np.arange(row_count), np.arange(feature_count)
    ranges = np.zeros((nodes.shape[1], 3), np.int64)  # each node's start and end in `rows`, and its depth
    histogram = np.zeros(
        (2 * MAX_BIN + 1, output_count + 2)
    )  # the sums of residuals, the weight and the row count
    total, running = np.zeros(output_count + 2), np.zeros(output_count + 2)
    for tree in range(len(nodes)):
        state, weight = seeds[tree], weights[tree]
        for row in range(row_count if learning_rate > 0 else 0):
            denominator = 1.0 if output_count == 1 else 0.0
            for k in range(output_count):
                denominator += np.exp(output[row, k])
            for k in range(output_count):
                probability = np.exp(output[row, k]) / denominator
                residuals[row, k], hessians[row, k] = (
                    targets[row, k] - probability,
                    probability * (1 - probability),
                )
        ranges[0, 1], node, node_count = row_count, 0, 1
        while node < node_count:
            start, end, depth = ranges[node, 0], ranges[node, 1], ranges[node, 2]
            squares = 0.0
            for k in range(output_count + 2):
                total[k] = running[k] = 0
            for index in range(start, end):
                row = rows[index]
                total[-2] += weight[row]
                total[-1] += weight[row] > 0
                for k in range(output_count):
                    total[k] += weight[row] * residuals[row, k]
                    running[k] += weight[row] * hessians[row, k]
                    squares += weight[row] * residuals[row, k] ** 2
            parent_score, result = 0.0, nodes[tree, node]
            step = (
                1.0
                if learning_rate == 0
                else learning_rate * (1.0 if output_count == 1 else 1 - 1 / output_count)
            )
            for k in range(output_count):
                parent_score += total[k] ** 2 / total[-2]
                result[FIRST_VALUE + k] = step * total[k] / max(running[k], 1e-12)
            result[LEFT], result[RIGHT], result[WEIGHT] = LEAF, LEAF, total[-2]
            best_score, best_feature, best_bin_sum, varying_count = -1.0, -1, 0, 0
            is_splittable = depth < max_depth and total[-1] >= min_split and squares - parent_score > 1e-12
            for position in range(feature_count if is_splittable else 0):
                if varying_count == tried_count:
                    break
                state = (
                    state * 48271 + 11
                ) % 2147483647  # a linear congruential generator shuffles the features
                other = position + state % (feature_count - position)
                features[position], features[other] = features[other], features[position]
                column, lowest, highest = bins[features[position]], 2 * MAX_BIN, 0
                for index in range(start, end):
                    row = rows[index]
                    if weight[row] > 0:
                        level = int(column[row])
                        lowest, highest = min(lowest, level), max(highest, level)
                        histogram[level, output_count] += weight[row]
                        histogram[level, output_count + 1] += 1
                        for k in range(output_count):
                            histogram[level, k] += weight[row] * residuals[row, k]
                varying_count += highest > lowest
                for k in range(output_count + 2):
                    running[k] = 0
                previous = lowest
                for level in range(lowest, highest + 1):
                    if histogram[level, output_count] == 0:
                        continue
                    if min(running[-1], total[-1] - running[-1]) >= min_leaf:
                        score = 0.0
                        for k in range(output_count):
                            score += running[k] ** 2 / running[-2]
                            score += (total[k] - running[k]) ** 2 / (total[-2] - running[-2])
                        if score > best_score:
                            best_score, best_feature, best_bin_sum = (
                                score,
                                features[position],
                                previous + level,
                            )
                    for k in range(output_count + 2):
                        running[k] += histogram[level, k]
                        histogram[level, k] = 0
                    previous = level
            if best_feature < 0:
                for index in range(start, end):
                    for k in range(output_count):
                        output[rows[index], k] += result[FIRST_VALUE + k]
            else:
                middle = start
                for index in range(start, end):
                    if 2 * int(bins[best_feature, rows[index]]) <= best_bin_sum:
                        rows[index], rows[middle] = rows[middle], rows[index]
                        middle += 1
                gains[best_feature] += best_score - parent_score
                result[LEFT], result[RIGHT], result[FEATURE] = node_count, node_count + 1, best_feature
                result[THRESHOLD] = (best_bin_sum / 2 - MAX_BIN) * TREE_QUANTISATION_STEP
                ranges[node_count, 0], ranges[node_count, 1] = start, middle
                ranges[node_count + 1, 0], ranges[node_count + 1, 1] = middle, end
                ranges[node_count, 2] = ranges[node_count + 1, 2] = depth + 1
                node_count += 2
            node += 1


@njit(cache=True, nogil=True)
def _find_all_leaves(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    leaves = np.empty((len(nodes), len(values)), np.int64)
    for tree in range(len(nodes)):
        for row in range(len(values)):
            node = 0
            while nodes[tree, node, LEFT] != LEAF:
                is_left = values[row, int(nodes[tree, node, FEATURE])] <= nodes[tree, node, THRESHOLD]
                node = int(nodes[tree, node, LEFT if is_left else RIGHT])
            leaves[tree, row] = node
    return leaves
