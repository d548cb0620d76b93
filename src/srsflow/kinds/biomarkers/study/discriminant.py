"""The panel's model: a ridge-regularised linear discriminant, with recursive feature elimination."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from srsflow.kinds.biomarkers.study.pruning import PrunedEnsemble, adjust_threshold
from srsflow.model.panel.trees import LEAF, DecisionTree, TreeEnsemble

DISCRIMINANT = "linear_discriminant"  # the family's name
MIN_RIDGE_PENALTY, MAX_SHRINKAGE = 0.05, 0.7
RANKING_PENALTY_FACTOR = 2  # a stronger ridge penalty gives a more stable order of elimination
HALF_WEIGHT_F_STATISTIC = 4  # the adaptive penalty halves the weight of a feature with this F, or |t| = 2
MAX_STANDARD_SCORE = 3.0  # values are clipped to it, so that no outlier dominates a sample's score
PANEL_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100, 140, 200, 300)
CALIBRATION_SLOPES = np.geomspace(0.01, 5, 70)
STEP_TREE_DEPTH = 4  # a feature's term is stored as a step function of up to 16 steps


class Discriminant(NamedTuple):
    """Class scores that are linear in some columns of a matrix of autoscaled features."""

    columns: np.ndarray  # ascending
    weights: np.ndarray  # (columns, classes)
    intercepts: np.ndarray  # (classes,), without the priors

    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scores (rows, classes) of `X`, which has all the columns of the fit."""
        return (
            np.clip(X[:, self.columns], -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) @ self.weights
            + self.intercepts
        )


def eliminate_features(
    X: np.ndarray, labels: np.ndarray, effects: np.ndarray, sizes: list[int]
) -> dict[int, Discriminant]:
    """Return a discriminant for each of `sizes`, by repeatedly removing the features with the smallest weights.

    `X`, (samples, features), is autoscaled, and `labels` are class codes. `effects`, (classes - 1, features), are
    the differences from the first class in the units of `X`, adjusted for the study's design.
    """
    means = np.vstack([np.zeros(X.shape[1]), effects])
    means -= np.bincount(labels) @ means / len(labels)
    clipped = np.clip(X, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    means *= (clipped * X).sum(axis=0) / (X * X).sum(axis=0)  # clipping attenuates a difference by this slope
    clipped_means = clipped.mean(axis=0)
    residuals = clipped - clipped_means - means[labels]
    covariance = residuals.T @ residuals / len(X)
    ranked, discriminants = np.arange(X.shape[1]), {}
    for size in sorted(
        {X.shape[1], *sizes, *(size for size in PANEL_SIZES if size > min(sizes))}, reverse=True
    ):
        if size > X.shape[1] and size not in sizes:
            continue
        columns = np.sort(ranked[:size])
        block, block_means = covariance.take(columns, 0).take(columns, 1), means[:, columns].T
        penalty = _estimate_ridge_penalty(block, len(X))
        if size in sizes:
            weights = _fit_adaptive_ridge(block, block_means, penalty, np.bincount(labels))
            intercepts = -((block_means.T / 2 + clipped_means[columns]) * weights.T).sum(axis=1)
            discriminants[size] = Discriminant(columns, weights, intercepts)
        ranking_weights = _solve_ridge(block, block_means, RANKING_PENALTY_FACTOR * penalty)
        ranked = columns[np.argsort(-ranking_weights.std(axis=1), kind="stable")]
    return {size: discriminants[size] for size in sizes}


def _solve_ridge(covariance: np.ndarray, means: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    penalised = covariance.copy()
    penalised.flat[:: len(penalised) + 1] += penalty
    return np.linalg.solve(penalised, means)


def _fit_adaptive_ridge(
    covariance: np.ndarray, means: np.ndarray, penalty: float, class_sizes: np.ndarray
) -> np.ndarray:
    """Return weights, (features, classes), for the centred class `means`, with a higher penalty on weak features.

    Each feature's addition to `penalty` is inverse to the F-statistic of its ridge weights, so that a panel
    that is larger than necessary loses little accuracy.
    """
    variances = covariance.diagonal() + penalty
    partial_means = _solve_ridge(covariance, means, penalty) * variances[:, None]
    f_statistics = np.maximum(partial_means**2 @ class_sizes / (len(class_sizes) - 1), 1e-9)
    return _solve_ridge(covariance, means, penalty + HALF_WEIGHT_F_STATISTIC * variances / f_statistics)


def _estimate_ridge_penalty(covariance: np.ndarray, sample_count: int) -> float:
    """Return the addition to the diagonal that is equivalent to oracle approximating shrinkage (Chen et al. 2010)."""
    trace, squares = covariance.trace(), np.vdot(covariance, covariance)
    dispersion = max(squares - trace**2 / len(covariance), 1e-9)
    shrinkage = min((squares + trace**2) / ((sample_count + 1) * dispersion), MAX_SHRINKAGE)
    return max(shrinkage / (1 - shrinkage) * trace / len(covariance), MIN_RIDGE_PENALTY)


def fit_slope(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the factor that turns out-of-fold `scores`, (samples, classes), into log-likelihoods of `labels`.

    It maximises the likelihood, with a standard normal prior that bounds it if the classes are separated.
    """
    log_probabilities = log_softmax(
        CALIBRATION_SLOPES[:, None, None] * scores + np.log(np.bincount(labels)), axis=2
    )
    log_posterior = (
        log_probabilities[:, np.arange(len(labels)), labels].sum(axis=1) - CALIBRATION_SLOPES**2 / 2
    )
    return round(float(CALIBRATION_SLOPES[log_posterior.argmax()]), 3)


def convert_to_trees(
    discriminant: Discriminant, slope: float, X: np.ndarray, labels: np.ndarray
) -> PrunedEnsemble:
    """Return `slope` times `discriminant` as one tree for each feature, a step function like a points table.

    `X`, (samples, the discriminant's columns), and `labels` are its training data. Each step has at least
    MIN_DISCLOSED_COUNT samples.
    """
    weights, offset = (
        slope * discriminant.weights,
        slope * discriminant.intercepts + np.log(np.bincount(labels)),
    )
    if len(offset) == 2:
        weights, offset = weights[:, 1] - weights[:, 0], offset[1] - offset[0]
    else:
        weights, offset = weights - weights.mean(axis=1, keepdims=True), offset - offset.mean()
    trees = [_build_step_tree(column, feature, weights[feature]) for feature, column in enumerate(X.T)]
    magnitudes = np.abs(weights).reshape(len(weights), -1).sum(axis=1)
    return PrunedEnsemble(TreeEnsemble(trees, offset, "log odds"), magnitudes / (magnitudes.sum() or 1))


def _build_step_tree(column: np.ndarray, feature: int, weight: np.ndarray) -> DecisionTree:
    nodes: list[list] = []

    def add_subtree(values: np.ndarray, depth: int) -> int:
        index, mean = len(nodes), float(values.sum()) / len(values)
        nodes.append([LEAF, LEAF, feature, 0.0, round(mean, 2) * weight, float(len(values))])
        if depth < STEP_TREE_DEPTH and (threshold := adjust_threshold(values, mean)) is not None:
            left_mask = values <= threshold
            children = add_subtree(values[left_mask], depth + 1), add_subtree(values[~left_mask], depth + 1)
            nodes[index][:4] = *children, feature, threshold
        return index

    add_subtree(np.clip(column, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE).astype(np.float32), 0)
    return DecisionTree(*map(np.array, zip(*nodes, strict=True)))
