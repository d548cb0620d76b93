"""Tree SHAP for symmetric trees. A tree has few leaves, so the Shapley values of each are precomputed."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from srsflow.model.ensemble.boosting import LEAF_COUNT, TREE_DEPTH, SymmetricTrees
from srsflow.model.ensemble.logits import expand_to_classes


@dataclass(frozen=True)
class TreeShap:
    trees: SymmetricTrees
    attribute_indices: np.ndarray  # (trees, TREE_DEPTH): the split attribute at each depth
    expected_logits: np.ndarray  # (classes,): the value of the empty coalition
    # (classes, trees, TREE_DEPTH, LEAF_COUNT). An attribute's value is at the first depth that splits on it.
    shapley_table: np.ndarray

    @classmethod
    def build_from_trees(
        cls, trees: SymmetricTrees, attribute_by_column: np.ndarray, class_count: int
    ) -> Self:
        """Tabulate the Shapley values of `trees` for `class_count` classes.

        `attribute_by_column` maps each design column to its attribute; an attribute's columns are one player.
        """
        attributes = attribute_by_column[trees.split_columns]
        same_attribute_mask = attributes[:, :, np.newaxis] == attributes[:, np.newaxis]
        is_first = same_attribute_mask.argmax(axis=2) == np.arange(TREE_DEPTH)
        player_counts = is_first.sum(axis=1)
        factorial = np.array([math.factorial(k) for k in range(TREE_DEPTH + 1)])
        leaf_values = expand_to_classes(trees.leaf_values.swapaxes(0, 1), class_count)
        table = np.zeros((class_count, len(attributes), TREE_DEPTH, LEAF_COUNT))
        for coalition_mask in map(np.array, product([False, True], repeat=TREE_DEPTH)):
            # Depths that split on the same attribute join a coalition together.
            valid = np.flatnonzero(
                ~(same_attribute_mask & (coalition_mask[:, np.newaxis] != coalition_mask)).any(axis=(1, 2))
            )
            player_count, coalition_size = (
                player_counts[valid, np.newaxis],
                (is_first[valid] & coalition_mask).sum(axis=1, keepdims=True),
            )
            other_count = coalition_size - coalition_mask
            weight = (
                factorial[other_count]
                * factorial[player_count - 1 - other_count]
                / factorial[player_count]
                * np.where(coalition_mask, 1, -1)
            )
            coalition_value = _compute_conditional_expectation(
                leaf_values[:, valid], trees.right_child_fractions[valid], coalition_mask
            )
            table[:, valid] += (weight * is_first[valid])[:, :, np.newaxis] * coalition_value[
                :, :, np.newaxis
            ]
        empty_coalition_value = _compute_conditional_expectation(
            leaf_values, trees.right_child_fractions, np.zeros(TREE_DEPTH, bool)
        )[:, :, 0].sum(axis=1)
        return cls(
            trees,
            attributes,
            expand_to_classes(trees.initial_logits, class_count) + empty_coalition_value,
            table,
        )

    def compute_shapley_contrast(
        self,
        design_matrix: np.ndarray,
        predicted_class: np.ndarray,
        runner_up_class: np.ndarray,
        attribute_count: int,
    ) -> np.ndarray:
        """Return the Shapley values of each row's logit of `predicted_class` minus that of `runner_up_class`.

        `design_matrix` has shape (columns, rows), and the result (`attribute_count`, rows).
        """
        contributions, bit_weights = (
            np.zeros((attribute_count, design_matrix.shape[1])),
            2 ** np.arange(TREE_DEPTH)[::-1],
        )
        for tree, (columns, thresholds) in enumerate(
            zip(self.trees.split_columns, self.trees.split_thresholds, strict=True)
        ):
            leaf = bit_weights @ (design_matrix[columns] > thresholds[:, np.newaxis].astype(np.float32))
            difference = (
                self.shapley_table[predicted_class, tree, :, leaf]
                - self.shapley_table[runner_up_class, tree, :, leaf]
            )
            for attribute, contribution in zip(self.attribute_indices[tree], difference.T, strict=True):
                contributions[attribute] += contribution
        return contributions


def _compute_conditional_expectation(
    leaf_values: np.ndarray, right_child_fractions: np.ndarray, coalition_mask: np.ndarray
) -> np.ndarray:
    """Return, for a row in each leaf, the tree's mean value given only the splits at the depths in `coalition_mask`."""
    value = leaf_values
    for depth in np.flatnonzero(~coalition_mask)[::-1]:
        branches = value.reshape(*leaf_values.shape[:2], 2**depth, 2, LEAF_COUNT >> (depth + 1))
        right_fraction = right_child_fractions[:, 2**depth - 1 : 2 ** (depth + 1) - 1, np.newaxis]
        mean = (1 - right_fraction) * branches[:, :, :, 0] + right_fraction * branches[:, :, :, 1]
        value = np.stack([mean, mean], axis=3).reshape(leaf_values.shape)
    return value
