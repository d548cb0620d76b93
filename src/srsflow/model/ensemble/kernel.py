"""Kernel ridge regression of the class indicators, with a Gaussian kernel and the Nyström approximation.

The centres are not training rows: they are sampled from the design matrix's Gaussian, which the model file holds
already. There are at most half as many as training rows, so the regression cannot interpolate the labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srsflow.model.ensemble.logits import count_outputs, expand_to_classes
from srsflow.numerics.vector_math import compile_kernel, compute_exp

# The kernel is exp(-gamma * squared distance), with gamma relative to the mean squared distance between two rows.
RELATIVE_GAMMAS = (0.5, 2.0, 6.0)
KERNEL_L2_PENALTIES = (1.5, 0.2, 0.02, 0.002)
MAX_CENTRE_COUNT = 256
MAX_CENTRE_CELLS = 50_000  # centres x columns; limits the size of the model file
JITTER = 1e-4  # added to the diagonal of the centres' kernel matrix, which bounds the weights
BLOCK_ROW_COUNT = 256  # a block of kernel values fits in the L2 cache


@dataclass(frozen=True)
class KernelRegression:
    """An output is intercept + sum over the centres c of weight * exp(-gamma |z - c|^2), for a row z of the design."""

    gamma: np.ndarray  # a scalar
    centres: np.ndarray  # (centres, columns)
    intercepts: np.ndarray  # (outputs,)
    weights: np.ndarray  # (outputs, centres)

    @classmethod
    def fit_path(
        cls,
        design_matrix: np.ndarray,
        precision: np.ndarray,
        labels: np.ndarray,
        class_count: int,
        relative_gamma: float,
        penalties: Sequence[float],
    ) -> list[Self]:
        """Return a least-squares fit for each of the L2 `penalties`. Its outputs are not logits until rescaled.

        `design_matrix` has shape (columns, rows), `labels` are indices below `class_count`, and `precision` is that
        of the `DesignMatrixEncoder`. `relative_gamma` is as in RELATIVE_GAMMAS.
        """
        from scipy.linalg import cho_factor, cho_solve

        (column_count, row_count), output_count = design_matrix.shape, count_outputs(class_count)
        centre_count = max(min(MAX_CENTRE_COUNT, row_count // 2, MAX_CENTRE_CELLS // column_count), 1)
        # The draws are a fixed design. The training seed would only add variance.
        centres = np.random.default_rng(0).standard_normal((centre_count, column_count))
        if len(precision):
            covariance = np.linalg.inv(precision)
            centres, variances = centres @ np.linalg.cholesky(covariance).T, covariance.diagonal()
        else:
            variances = design_matrix.var(axis=1, dtype=np.float64) + 1e-3
            centres *= np.sqrt(variances)
        gamma = np.array(relative_gamma / (2 * variances.sum()))
        basis = cls(gamma, centres, np.zeros(output_count), np.zeros((output_count, centre_count)))

        targets = (np.arange(class_count)[:, np.newaxis] == labels).astype(np.float64)
        targets = targets[1:] - targets[0] if class_count == 2 else targets
        target_means = targets.mean(axis=1)
        gram, sums = np.zeros((centre_count, centre_count)), np.zeros(centre_count)
        cross_products = np.zeros((centre_count, output_count))
        for start in range(0, row_count, BLOCK_ROW_COUNT):
            rows = slice(start, start + BLOCK_ROW_COUNT)
            features = basis.compute_features(design_matrix[:, rows])
            gram += features @ features.T
            sums += features.sum(axis=1)
            cross_products += features @ (targets[:, rows].T - target_means)
        gram -= np.outer(sums, sums / row_count)
        penalty_matrix = basis.compute_features(centres.T) + JITTER * np.eye(centre_count)
        solutions = (
            cho_solve(cho_factor(gram + penalty * penalty_matrix), cross_products).T for penalty in penalties
        )
        return [
            replace(basis, intercepts=target_means - weights @ sums / row_count, weights=weights)
            for weights in solutions
        ]

    def rescale_outputs(self, scale: float, offsets: np.ndarray) -> Self:
        """Return the model whose outputs are `scale` times these, plus `offsets` of shape (outputs,)."""
        return replace(self, intercepts=scale * self.intercepts + offsets, weights=scale * self.weights)

    def compute_features(self, design_matrix: np.ndarray) -> np.ndarray:
        """Return the kernel values, of shape (centres, rows), for a `design_matrix` of shape (columns, rows)."""
        design_matrix = design_matrix.astype(np.float64)
        exponents = (2 * self.gamma * self.centres) @ design_matrix
        exponents -= self.gamma * (design_matrix**2).sum(axis=0)
        exponents -= self.gamma * (self.centres**2).sum(axis=1, keepdims=True)
        _exponentiate_in_place(exponents.reshape(-1))
        return exponents

    def compute_logits(self, design_matrix: np.ndarray) -> np.ndarray:
        """Return logits of shape (outputs, rows) for a `design_matrix` of shape (columns, rows)."""
        logits = np.empty((len(self.weights), design_matrix.shape[1]))
        for start in range(0, design_matrix.shape[1], BLOCK_ROW_COUNT):
            rows = slice(start, start + BLOCK_ROW_COUNT)
            logits[:, rows] = self.weights @ self.compute_features(design_matrix[:, rows])
        return logits + self.intercepts[:, np.newaxis]

    def compute_shapley_contrast(
        self,
        design_matrix: np.ndarray,
        predicted_class: np.ndarray,
        runner_up_class: np.ndarray,
        class_count: int,
        attribute_indices: np.ndarray,
    ) -> np.ndarray:
        """Return the Shapley values of each row's logit of `predicted_class` minus that of `runner_up_class`.

        Both hold indices below `class_count`. `attribute_indices` has the attribute of each column of
        `design_matrix` (columns, rows), in ascending order. The result has shape (attributes, rows), and is exact for
        the mean row, 0, as the baseline.
        """
        class_weights = expand_to_classes(self.weights, class_count)
        column_offsets = np.append(
            np.flatnonzero(np.diff(attribute_indices, prepend=-1)), len(attribute_indices)
        )
        # The integrand's degree is the attribute count minus 1, so this quadrature is exact.
        nodes, node_weights = np.polynomial.legendre.leggauss(len(column_offsets) // 2)
        return _compute_product_shapley_values(
            np.ascontiguousarray(design_matrix.T, dtype=np.float64),
            np.ascontiguousarray(self.centres.T),
            float(self.gamma),
            column_offsets,
            class_weights[predicted_class] - class_weights[runner_up_class],
            (nodes + 1) / 2,
            node_weights / 2,
        ).T


@compile_kernel
def _exponentiate_in_place(exponents: np.ndarray) -> None:
    for index in range(len(exponents)):
        exponents[index] = compute_exp(exponents[index])


@compile_kernel
def _compute_product_shapley_values(
    rows: np.ndarray,
    centres: np.ndarray,
    gamma: float,
    column_offsets: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    node_weights: np.ndarray,
) -> np.ndarray:
    """Return shape (rows, attributes), for `centres` (columns, centres) and `weights` (rows, centres).

    A kernel value is a product with a factor for each attribute: b_j at the baseline, and b_j + d_j at the row.
    The Shapley value of j is the integral over t in [0, 1] of d_j times the product of the other b_k + t d_k.
    """
    attribute_count, centre_count = len(column_offsets) - 1, centres.shape[1]
    result, products = np.zeros((len(rows), attribute_count)), np.empty(centre_count)
    baseline, factors = np.empty((attribute_count, centre_count)), np.empty((attribute_count, centre_count))
    _fill_attribute_factors(np.zeros(len(centres)), centres, gamma, column_offsets, baseline)
    for row in range(len(rows)):
        _fill_attribute_factors(rows[row], centres, gamma, column_offsets, factors)
        for node in range(len(nodes)):
            t = nodes[node]
            for c in range(centre_count):
                products[c] = node_weights[node] * weights[row, c]
            for j in range(attribute_count):
                for c in range(centre_count):
                    products[c] *= (1 - t) * baseline[j, c] + t * factors[j, c]
            for j in range(attribute_count):
                total = 0.0
                for c in range(centre_count):
                    difference = factors[j, c] - baseline[j, c]
                    total += products[c] * difference / (baseline[j, c] + t * difference)
                result[row, j] += total
    return result


@compile_kernel
def _fill_attribute_factors(
    row: np.ndarray, centres: np.ndarray, gamma: float, column_offsets: np.ndarray, factors: np.ndarray
) -> None:
    for j in range(len(factors)):
        exponents = factors[j]
        exponents[:] = 0.0
        for column in range(column_offsets[j], column_offsets[j + 1]):
            value = row[column]
            for c in range(len(exponents)):
                exponents[c] -= gamma * (value - centres[column, c]) ** 2
        _exponentiate_in_place(exponents)
