"""Gradient-boosted symmetric (oblivious) trees with random split thresholds.

All nodes at one depth of a tree use the same split, so finding a row's leaf is a few comparisons that vectorise, and
a tree's Shapley values fit in a lookup table. On small tables, random thresholds give smoother probabilities than
optimal ones. No leaf has fewer than MIN_SUPPORT rows.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from srsflow.model.ensemble.logits import compute_prior_logits
from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.numerics.vector_math import compile_kernel, compute_exp

TREE_DEPTH = 6
LEAF_COUNT = 2**TREE_DEPTH
MAX_THRESHOLD_COUNT = 63  # per column
THRESHOLD_GRID_STEP = 1 / 32  # standard deviations
MAX_CANDIDATE_SPLITS = 48  # per depth
LEAF_L2_PENALTY = 0.5
BLOCK_ROW_COUNT = 256


@dataclass(frozen=True)
class SymmetricTrees:
    """A row's leaf index has one bit per depth, most significant first: 1 if the column exceeds the threshold."""

    initial_logits: np.ndarray  # (outputs,)
    split_columns: np.ndarray  # (trees, TREE_DEPTH)
    split_thresholds: np.ndarray  # (trees, TREE_DEPTH)
    leaf_values: np.ndarray  # (trees, outputs, LEAF_COUNT)
    right_child_fractions: np.ndarray  # (trees, LEAF_COUNT - 1): of each node's rows, in breadth-first order

    def compute_logits(self, design_matrix: np.ndarray) -> np.ndarray:
        """Return logits of shape (outputs, rows) for a float32 `design_matrix` of shape (columns, rows)."""
        logits = np.repeat(self.initial_logits[:, np.newaxis], design_matrix.shape[1], axis=1)
        _add_leaf_values(
            design_matrix,
            self.split_columns,
            self.split_thresholds.astype(np.float32),
            self.leaf_values,
            logits,
        )
        return logits

    def take_first_trees(self, count: int) -> Self:
        """Return the first `count` trees."""
        return type(self)(
            self.initial_logits, *(getattr(self, field.name)[:count] for field in fields(self)[1:])
        )


class GradientBooster:
    """Incremental boosting on a (columns, rows) design matrix and class indices."""

    def __init__(
        self, design_matrix: np.ndarray, labels: np.ndarray, frequencies: np.ndarray, seed: int
    ) -> None:
        self._design_matrix, self._labels = design_matrix, labels
        self._thresholds = np.array([_compute_candidate_thresholds(column) for column in design_matrix])
        self._rng = np.random.default_rng(seed)
        # A larger table tolerates a higher learning rate, and has more structure to fit.
        self._learning_rate = np.clip(0.06 * (len(labels) / 500) ** 0.4, 0.06, 0.2)
        self._initial_logits = compute_prior_logits(frequencies)
        self._logits = np.repeat(self._initial_logits[:, np.newaxis], len(labels), axis=1)
        self._stages: list[tuple[np.ndarray, ...]] = []

    def add_trees(self, count: int, step_fraction: float = 1.0) -> SymmetricTrees:
        """Add `count` trees at `step_fraction` of the learning rate, and return those alone."""
        column_count, output_count = len(self._design_matrix), len(self._initial_logits)
        candidate_count = min(max(column_count // 2, 4), MAX_CANDIDATE_SPLITS)
        order = self._rng.random((count, TREE_DEPTH, column_count)).argsort(axis=2)
        candidates = np.ascontiguousarray(order[:, :, np.arange(candidate_count) % column_count])
        thresholds = self._thresholds[
            candidates, self._rng.integers(MAX_THRESHOLD_COUNT, size=candidates.shape)
        ]
        stage = (
            np.empty((count, TREE_DEPTH), np.int64),
            np.empty((count, TREE_DEPTH)),
            np.empty((count, output_count, LEAF_COUNT)),
            np.empty((count, LEAF_COUNT - 1)),
        )
        _fit_trees(
            self._design_matrix,
            self._labels,
            candidates,
            thresholds,
            self._learning_rate * step_fraction,
            self._logits,
            *stage,
        )
        self._stages.append(stage)
        return SymmetricTrees(np.zeros(output_count), *stage)

    def get_trees(self) -> SymmetricTrees:
        """Return all trees so far, with values rounded for storage."""
        columns, thresholds, leaf_values, right_child_fractions = map(
            np.concatenate, zip(*self._stages, strict=True)
        )
        return SymmetricTrees(
            self._initial_logits, columns, thresholds, leaf_values.round(5), right_child_fractions.round(3)
        )


def _compute_candidate_thresholds(column: np.ndarray) -> np.ndarray:
    """Return MAX_THRESHOLD_COUNT thresholds for a standardised column, at approximately equal rank intervals.

    They are stored in model.json, so each lies on a fixed grid and has at least MIN_SUPPORT rows on either side.
    """
    unique_values, sorted_values = np.unique(column), np.sort(column)
    lower_indices = np.searchsorted(
        unique_values,
        sorted_values[np.arange(1, MAX_THRESHOLD_COUNT + 1) * len(column) // (MAX_THRESHOLD_COUNT + 1)],
    )
    lower_indices = (
        np.minimum(lower_indices, len(unique_values) - 2) if len(unique_values) > 1 else lower_indices[:0]
    )
    # Not the midpoint, which is a likely value if the values are rounded.
    thresholds = unique_values[lower_indices] + np.float32(0.47) * np.diff(unique_values)[lower_indices]
    # Grid cells' centres, which exclude 0: the value of a missing cell.
    thresholds = np.unique((np.floor(thresholds / THRESHOLD_GRID_STEP) + 0.5) * THRESHOLD_GRID_STEP)
    left_counts = np.searchsorted(sorted_values, thresholds, side="right")
    thresholds = thresholds[np.minimum(left_counts, len(column) - left_counts) >= MIN_SUPPORT]
    return (
        np.resize(thresholds, MAX_THRESHOLD_COUNT)
        if len(thresholds)
        else np.full(MAX_THRESHOLD_COUNT, 100, np.float32)
    )


@compile_kernel
def _fit_trees(
    design_matrix: np.ndarray,
    labels: np.ndarray,
    candidates: np.ndarray,
    candidate_thresholds: np.ndarray,
    learning_rate: float,
    logits: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    leaf_values: np.ndarray,
    right_child_fractions: np.ndarray,
) -> None:
    """Take Newton steps on the log loss, updating `logits`. The last four arguments receive the trees.

    A node holds the rows order[spans[node, 0] : spans[node, 1]], so that its sums run over contiguous memory.
    """
    output_count, row_count = logits.shape
    derivatives, ordered_derivatives = (
        np.empty((2 * output_count, row_count), np.float32),
        np.empty((2 * output_count, row_count), np.float32),
    )
    order, split_results = np.empty(row_count, np.uint32), np.empty(row_count, np.float32)
    spans, totals = np.empty((LEAF_COUNT, 2), np.int64), np.empty((LEAF_COUNT, 2 * output_count))
    node_by_path, right_children = np.empty(LEAF_COUNT, np.int64), np.empty(LEAF_COUNT, np.int64)
    for tree in range(len(candidates)):
        _compute_derivatives(logits, labels, derivatives)
        for row in range(row_count):
            order[row] = row
        spans[0, 0], spans[0, 1], node_by_path[0], node_count = 0, row_count, 0, 1
        for depth in range(TREE_DEPTH + 1):
            _gather_derivatives(derivatives, order, spans[:node_count], ordered_derivatives, totals)
            if depth == TREE_DEPTH:
                break
            best_gain = -np.inf
            for candidate in range(candidates.shape[2]):
                column, threshold = (
                    candidates[tree, depth, candidate],
                    candidate_thresholds[tree, depth, candidate],
                )
                _evaluate_split(design_matrix[column], threshold, order, split_results)
                gain = _compute_split_gain(split_results, ordered_derivatives, spans[:node_count], totals)
                if gain > best_gain:
                    best_gain, columns[tree, depth], thresholds[tree, depth] = gain, column, threshold
            _evaluate_split(
                design_matrix[columns[tree, depth]], np.float32(thresholds[tree, depth]), order, split_results
            )
            node_count = _split_nodes(split_results, order, spans, node_count, right_children)
            for path in range(2**depth - 1, -1, -1):
                left, right = node_by_path[path], right_children[node_by_path[path]]
                node_by_path[2 * path], node_by_path[2 * path + 1] = left, right
                left_count, right_count = spans[left, 1] - spans[left, 0], spans[right, 1] - spans[right, 0]
                right_child_fractions[tree, 2**depth - 1 + path] = right_count / (right_count + left_count)
        for k in range(output_count):
            for node in range(node_count):
                step = totals[node, k] = (
                    learning_rate * totals[node, k] / (totals[node, output_count + k] + LEAF_L2_PENALTY)
                )
                for row_index in order[spans[node, 0] : spans[node, 1]]:
                    logits[k, row_index] += step
            for path in range(LEAF_COUNT):
                leaf_values[tree, k, path] = totals[node_by_path[path], k]


@compile_kernel
def _compute_derivatives(logits: np.ndarray, labels: np.ndarray, derivatives: np.ndarray) -> None:
    """Write each output's log-likelihood gradient, then each output's negative second derivative."""
    output_count, row_count = logits.shape
    is_binary = output_count == 1  # then the first class has no output, and a score of 0
    max_logit, total, odds = np.empty(row_count), np.empty(row_count), np.empty((output_count, row_count))
    max_logit[:] = 0.0 if is_binary else -np.inf
    for k in range(output_count):
        for row in range(row_count):
            max_logit[row] = logits[k, row] if logits[k, row] > max_logit[row] else max_logit[row]
    for row in range(row_count):
        total[row] = compute_exp(-max_logit[row]) if is_binary else 0.0
    for k in range(output_count):
        for row in range(row_count):
            odds[k, row] = compute_exp(logits[k, row] - max_logit[row])
            total[row] += odds[k, row]
    for k in range(output_count):
        for row in range(row_count):
            p = odds[k, row] / total[row]
            derivatives[k, row], derivatives[output_count + k, row] = (
                (labels[row] == k + is_binary) - p,
                p * (1 - p),
            )


@compile_kernel
def _gather_derivatives(
    derivatives: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    ordered_derivatives: np.ndarray,
    totals: np.ndarray,
) -> None:
    for k in range(len(derivatives)):
        for index in range(len(order)):
            ordered_derivatives[k, index] = derivatives[k, order[index]]
        for node in range(len(spans)):
            node_derivatives, total = ordered_derivatives[k, spans[node, 0] : spans[node, 1]], np.float32(0)
            for index in range(len(node_derivatives)):
                total += node_derivatives[index]
            totals[node, k] = total


@compile_kernel
def _evaluate_split(
    column_values: np.ndarray, threshold: np.float32, order: np.ndarray, split_results: np.ndarray
) -> None:
    for index in range(len(order)):
        split_results[index] = column_values[order[index]] > threshold


@compile_kernel
def _count_right_rows(split_results: np.ndarray) -> int:
    """Return the row count of a node's right child, or 0 if either child would be below MIN_SUPPORT."""
    count = np.float32(0)
    for index in range(len(split_results)):
        count += split_results[index]
    return int(count) if MIN_SUPPORT <= count <= len(split_results) - MIN_SUPPORT else 0


@compile_kernel
def _compute_split_gain(
    split_results: np.ndarray, derivatives: np.ndarray, spans: np.ndarray, totals: np.ndarray
) -> float:
    output_count, gain = len(derivatives) // 2, 0.0
    for node in range(len(spans)):
        rows = slice(spans[node, 0], spans[node, 1])
        node_results = split_results[rows]
        for k in range(output_count if _count_right_rows(node_results) else 0):
            gradients, hessians = derivatives[k, rows], derivatives[output_count + k, rows]
            right_gradient = right_hessian = np.float32(0)
            for index in range(len(node_results)):
                right_gradient += node_results[index] * gradients[index]
                right_hessian += node_results[index] * hessians[index]
            total_gradient, total_hessian = totals[node, k], totals[node, output_count + k] + LEAF_L2_PENALTY
            gain += (
                right_gradient**2 / (right_hessian + LEAF_L2_PENALTY)
                + (total_gradient - right_gradient) ** 2 / (total_hessian - right_hessian)
                - total_gradient**2 / total_hessian
            )
    return gain


@compile_kernel
def _split_nodes(
    split_results: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    parent_count: int,
    right_children: np.ndarray,
) -> int:
    """Move the rows of each node's right child to a new node, and return the node count.

    A node that cannot be split serves as both of its children.
    """
    node_count, right_rows = parent_count, np.empty(len(order), np.uint32)
    for node in range(parent_count):
        start, stop = spans[node]
        node_results, rows, right_children[node] = split_results[start:stop], order[start:stop], node
        if _count_right_rows(node_results):
            left_count = right_count = 0
            for index in range(len(rows)):  # without a branch, which would be mispredicted half of the time
                rows[left_count] = right_rows[right_count] = rows[index]
                right_count += node_results[index] > 0
                left_count = index + 1 - right_count
            for index in range(right_count):
                rows[left_count + index] = right_rows[index]
            spans[node, 1], spans[node_count, 0], spans[node_count, 1] = (
                start + left_count,
                start + left_count,
                stop,
            )
            right_children[node] = node_count
            node_count += 1
    return node_count


@compile_kernel
def _add_leaf_values(
    design_matrix: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    leaf_values: np.ndarray,
    logits: np.ndarray,
) -> None:
    leaf = np.empty(BLOCK_ROW_COUNT, np.uint32)
    for start in range(0, design_matrix.shape[1], BLOCK_ROW_COUNT):
        size = min(BLOCK_ROW_COUNT, design_matrix.shape[1] - start)
        for tree in range(len(columns)):
            leaf[:] = 0
            for depth in range(TREE_DEPTH):
                column_values, threshold = (
                    design_matrix[columns[tree, depth], start : start + size],
                    thresholds[tree, depth],
                )
                for index in range(size):
                    leaf[index] = leaf[index] + leaf[index] + (column_values[index] > threshold)
            for k in range(len(logits)):
                block_logits, tree_values = logits[k, start : start + size], leaf_values[tree, k]
                for index in range(size):
                    block_logits[index] += tree_values[leaf[index]]
