"""Ridge logistic regression on the design matrix, with pairwise interactions if it has few columns."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from srsflow.model.ensemble.logits import (
    compute_log_softmax,
    compute_prior_logits,
    count_outputs,
    expand_to_classes,
)

L2_PENALTIES = (500, 100, 20, 4, 0.8, 0.16, 0.03)
MAX_INTERACTION_COLUMNS = 64
MAX_INTERACTION_TERMS = 25_000  # of all outputs together
MAX_ITERATIONS = 60


@dataclass(frozen=True)
class RidgeLogisticRegression:
    """An output is intercept + weights z + z' interaction_weights z, for a row z of the design."""

    intercepts: np.ndarray  # (outputs,)
    weights: np.ndarray  # (outputs, columns)
    interaction_weights: np.ndarray  # (outputs, columns, columns), symmetric; empty if there are none

    @classmethod
    def create_intercept_only(cls, column_count: int, frequencies: np.ndarray) -> Self:
        """Return the model that predicts the class `frequencies`, with zero weights for `column_count` columns."""
        output_count = count_outputs(len(frequencies))
        interaction_column_count = (
            column_count
            if column_count <= MAX_INTERACTION_COLUMNS
            and output_count * column_count * column_count <= MAX_INTERACTION_TERMS
            else 0
        )
        return cls(
            compute_prior_logits(frequencies),
            np.zeros((output_count, column_count)),
            np.zeros((output_count, interaction_column_count, interaction_column_count)),
        )

    def compute_logits(self, design_matrix: np.ndarray) -> np.ndarray:
        """Return logits of shape (outputs, rows) for a `design_matrix` of shape (columns, rows)."""
        design_matrix = design_matrix.astype(np.float64, copy=False)
        logits = self.intercepts[:, np.newaxis] + self.weights @ design_matrix
        if self.interaction_weights.size:
            for output, interaction_weights in zip(logits, self.interaction_weights, strict=True):
                output += np.einsum("jn,jn->n", interaction_weights @ design_matrix, design_matrix)
        return logits

    def compute_shapley_contrast(
        self,
        design_matrix: np.ndarray,
        predicted_class: np.ndarray,
        runner_up_class: np.ndarray,
        class_count: int,
    ) -> np.ndarray:
        """Return the Shapley values of each row's logit of `predicted_class` minus that of `runner_up_class`.

        Both hold indices below `class_count`. The result has the shape of `design_matrix`, (columns, rows). It is exact
        for the mean row, 0, as the baseline: an interaction is divided equally between its two columns.
        """
        coefficients = np.zeros(design_matrix.shape)
        for output, c in enumerate(range(class_count - len(self.weights), class_count)):
            for sign, rows in ((1, predicted_class == c), (-1, runner_up_class == c)):
                interaction_term = (
                    self.interaction_weights[output] @ design_matrix[:, rows]
                    if self.interaction_weights.size
                    else 0
                )
                coefficients[:, rows] += sign * (self.weights[output, :, np.newaxis] + interaction_term)
        return coefficients * design_matrix

    def refit_with_penalty(
        self,
        design_matrix: np.ndarray,
        labels: np.ndarray,
        class_count: int,
        penalty: float,
        product_mask: np.ndarray | bool = True,
    ) -> RidgeLogisticRegression:
        """Fit to `design_matrix` and `labels` (indices below `class_count`) with the L2 `penalty`, from a warm start.

        Interactions outside `product_mask` keep their weights.
        """
        from scipy.optimize import minimize

        design_matrix, (output_count, column_count) = design_matrix.astype(np.float64), self.weights.shape
        one_hot_labels = np.arange(class_count)[:, np.newaxis] == labels
        # There are column_count times as many interactions as columns, so each is penalised that much more.
        interaction_scale = 1 / math.sqrt(2 * column_count)

        def unpack_parameters(parameters: np.ndarray) -> RidgeLogisticRegression:
            interaction_weights = interaction_scale * parameters[
                output_count + output_count * column_count :
            ].reshape(self.interaction_weights.shape)
            return RidgeLogisticRegression(
                parameters[:output_count],
                parameters[output_count : output_count + output_count * column_count].reshape(
                    output_count, column_count
                ),
                interaction_weights,
            )

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = compute_log_softmax(
                expand_to_classes(unpack_parameters(parameters).compute_logits(design_matrix), class_count)
            )
            residuals = (np.exp(log_p) - one_hot_labels)[-output_count:]
            gradient_blocks = [residuals.sum(axis=1), residuals @ design_matrix.T]
            if self.interaction_weights.size:
                gradient_blocks += [
                    product_mask * (interaction_scale * (design_matrix * residual) @ design_matrix.T)
                    for residual in residuals
                ]
            gradient = np.concatenate(gradient_blocks, axis=None)
            gradient[output_count:] += penalty * parameters[output_count:]
            return penalty / 2 * parameters[output_count:] @ parameters[output_count:] - np.vdot(
                log_p, one_hot_labels
            ), gradient

        initial_parameters = np.concatenate(
            [self.intercepts, self.weights, self.interaction_weights / interaction_scale], axis=None
        )
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-5}
        return unpack_parameters(
            minimize(compute_loss, initial_parameters, jac=True, method="L-BFGS-B", options=options).x
        )
