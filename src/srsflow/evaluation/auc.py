"""Areas under the ROC and precision-recall curves, for a sample and for its bootstrap resamples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srsflow.evaluation.bootstrap import build_count_matrix, divide_or_nan


def compute_roc_auc(positive_mask: np.ndarray, scores: np.ndarray) -> Any:
    """Return the ROC AUC along the last axis of `scores`, shape (..., rows), by the Mann-Whitney U statistic.

    `positive_mask` has shape (rows,). The result is NaN unless both positive and negative rows occur.
    """
    from scipy.stats import rankdata  # deferred: the import takes a tenth of the time of `srsflow validate`

    positive_mask = np.asarray(positive_mask, bool)
    positive_count, negative_count = positive_mask.sum(), (~positive_mask).sum()
    u_statistic = (
        rankdata(np.asarray(scores, float), axis=-1)[..., positive_mask].sum(axis=-1)
        - positive_count * (positive_count + 1) / 2
    )
    return (
        u_statistic / (positive_count * negative_count)
        if positive_count and negative_count
        else u_statistic * np.nan
    )


def build_weighted_auc_function(
    positive_mask: np.ndarray, scores: np.ndarray, group_codes: np.ndarray
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """Return a function from weights of shape (groups, resamples) to `roc_auc` and `pr_auc`, each (resamples,).

    `positive_mask`, `scores` and `group_codes` have shape (rows,), and are sorted only once. `pr_auc` is the
    average precision.
    """
    thresholds = np.unique(-scores[positive_mask])  # either curve steps only at the scores of positive rows
    left_indices, right_indices = (np.searchsorted(thresholds, -scores, side) for side in ("left", "right"))
    # Three cells per threshold: negatives with a higher score, tied negatives, and positives.
    count_matrix = build_count_matrix(
        3 * left_indices + (right_indices - left_indices) + positive_mask,
        3 * len(thresholds) + 1,
        group_codes,
    )

    def compute_aucs(weights: np.ndarray) -> dict[str, np.ndarray]:
        counts = count_matrix @ weights
        higher_negatives, tied_negatives, threshold_positives = counts[:-1:3], counts[1::3], counts[2::3]
        false_positives, true_positives = (
            np.cumsum(higher_negatives + tied_negatives, axis=0),
            np.cumsum(threshold_positives, axis=0),
        )
        positive_counts = threshold_positives.sum(axis=0)
        negative_counts = false_positives[-1:].sum(axis=0) + counts[-1]
        precision = true_positives / (true_positives + false_positives + np.finfo(float).tiny)
        return {
            "roc_auc": 1
            - divide_or_nan(
                (threshold_positives * (false_positives - tied_negatives / 2)).sum(axis=0),
                positive_counts * negative_counts,
            ),
            "pr_auc": np.where(
                negative_counts > 0,
                divide_or_nan((threshold_positives * precision).sum(axis=0), positive_counts),
                np.nan,
            ),
        }

    return compute_aucs
