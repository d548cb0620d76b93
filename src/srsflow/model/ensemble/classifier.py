"""The stacked ensemble: a weighted sum of its members' clipped log probabilities."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srsflow.model.ensemble.boosting import SymmetricTrees
from srsflow.model.ensemble.design_matrix import DesignMatrixEncoder
from srsflow.model.ensemble.kernel import KernelRegression
from srsflow.model.ensemble.logistic import RidgeLogisticRegression
from srsflow.model.ensemble.logits import compute_log_softmax, expand_to_classes
from srsflow.model.ensemble.tree_shap import TreeShap
from srsflow.model.interface import ClassScores, ScoringOptions, ShapleyExplanation, compute_log_joint
from srsflow.model.shapley import compute_shapley_values
from srsflow.model.swifr.aode import ROWS_PER_TASK, Aode
from srsflow.utils.parallel import map_in_threads

MEMBER_NAMES = ("SWIF(r)", "logistic regression", "boosted trees", "kernel regression")
MIN_LOG_PROBABILITY = math.log(5e-4)  # bounds one member's evidence against a class
DESIGN_CELLS_PER_TASK = 1_000_000  # limits the rows of a task, since each level is a design column
HIGH_MISSING_FRACTION = 0.5  # the fraction of cells that is masked to fit the second set of weights


def compute_clipped_log_probability(log_likelihood: np.ndarray) -> np.ndarray:
    """Return log probabilities under uniform priors, clipped below. Axis 0 of `log_likelihood` is the class."""
    return np.maximum(compute_log_softmax(log_likelihood), MIN_LOG_PROBABILITY)


@dataclass(frozen=True)
class StackingWeights:
    """A row's log-likelihood is the weighted sum of the members' clipped log probabilities, plus a class offset."""

    class_frequencies: np.ndarray  # of the classes in training
    # Row 0 is for the training missingness, and row 1 for HIGH_MISSING_FRACTION of the other cells masked too.
    offsets: np.ndarray  # (2, classes)
    weights: np.ndarray  # (2, members)
    training_missing_fraction: np.ndarray  # a scalar, over all training cells

    def interpolate_weights(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights (members, rows) and offsets (classes, rows) for each row's missing fraction in `values`."""
        excess = (np.isnan(values).mean(axis=1) - self.training_missing_fraction) / (
            1 - self.training_missing_fraction
        )
        fraction = np.clip(excess / HIGH_MISSING_FRACTION, 0, 1)
        coefficients = np.array([1 - fraction, fraction])
        return self.weights.T @ coefficients, self.offsets.T @ coefficients

    def format_weights(self) -> str:
        """Return each member's name and its weight at the training missingness."""
        return ", ".join(
            f"{name} {weight:.2f}" for name, weight in zip(MEMBER_NAMES, self.weights[0], strict=False)
        )

    def convert_to_log_likelihood(self, outputs: np.ndarray) -> np.ndarray:
        """Convert logits `outputs`, fitted at the training frequencies, to log-likelihoods of shape (classes, rows)."""
        return (
            expand_to_classes(outputs, len(self.class_frequencies))
            - np.log(self.class_frequencies)[:, np.newaxis]
        )


@dataclass(frozen=True)
class StackedEnsemble:
    """The pooled classifier. It implements `Classifier`."""

    density: Aode
    design: DesignMatrixEncoder
    logistic: RidgeLogisticRegression
    trees: SymmetricTrees
    kernel: KernelRegression | None  # None in a model of format version 3 or earlier
    stacking: StackingWeights

    @property
    def class_frequencies(self) -> np.ndarray:
        return self.stacking.class_frequencies

    def compute_scores(
        self, values: np.ndarray, formula: str = "exact", threads: int | None = 1
    ) -> ClassScores:
        """Return SWIF(r)'s scores of `values` under `formula`, with the stacked log-likelihood, using `threads`."""
        scores = self.density.compute_scores(values, formula, threads)
        log_likelihood = np.empty(scores.log_likelihood.shape)

        def score_rows(start: int) -> None:
            rows = slice(start, start + self._task_row_count)
            members = self.compute_member_likelihoods(values[rows], scores.log_likelihood[:, rows])
            weights, offsets = self.stacking.interpolate_weights(values[rows])
            total = sum(
                weight * compute_clipped_log_probability(member)
                for weight, member in zip(weights, members, strict=True)
            )
            log_likelihood[:, rows] = (total + offsets) * ~np.isnan(scores.srs[rows])

        map_in_threads(score_rows, range(0, len(values), self._task_row_count), threads)
        return scores._replace(log_likelihood=log_likelihood)

    def compute_member_likelihoods(
        self, values: np.ndarray, swifr_log_likelihood: np.ndarray
    ) -> list[np.ndarray]:
        """Return each member's (classes, rows) log-likelihood of `values`. The first is `swifr_log_likelihood`."""
        design_matrix = self.design.build_design_matrix(values)
        return [
            swifr_log_likelihood,
            *(
                self.stacking.convert_to_log_likelihood(member.compute_logits(design_matrix))
                for member in (self.logistic, self.trees, self.kernel)
                if member is not None
            ),
        ]

    def explain_prediction(
        self, values: np.ndarray, priors: np.ndarray, options: ScoringOptions, threads: int | None = 1
    ) -> ShapleyExplanation:
        """Return the weighted sum of the members' Shapley values, for the log odds against the runner-up class.

        `values`, `priors`, `options` and `threads` are as in `Classifier.explain_prediction`.
        """
        scores = self.compute_scores(values, options.formula, threads)
        joint, rows = compute_log_joint(scores.log_likelihood, priors), np.arange(len(values))
        predicted_class, runner_up_class = np.argsort(-joint, axis=0, kind="stable")[:2]

        def compute_contrast(by_class: np.ndarray) -> np.ndarray:
            return by_class[predicted_class] - by_class[runner_up_class]

        def compute_swifr_contrast(task_rows: slice, subsets: np.ndarray) -> np.ndarray:
            log_probability = compute_clipped_log_probability(
                self.density.compute_subset_likelihoods(values[task_rows], subsets, options.formula)
            )
            row_indices = np.arange(log_probability.shape[2])
            return (
                log_probability[predicted_class[task_rows], :, row_indices]
                - log_probability[runner_up_class[task_rows], :, row_indices]
            ).T

        swifr_explanation = compute_shapley_values(
            compute_swifr_contrast, np.isnan(values), options.seed, threads
        )
        weights, offsets = self.stacking.interpolate_weights(values)
        contributions = weights[0] * swifr_explanation.contributions.T
        for start in range(0, len(values), self._task_row_count):
            task = slice(start, start + self._task_row_count)
            design_matrix, classes = (
                self.design.build_design_matrix(values[task]),
                (predicted_class[task], runner_up_class[task]),
            )
            contributions[:, task] += weights[2, task] * self._tree_shap.compute_shapley_contrast(
                design_matrix, *classes, values.shape[1]
            )
            column_contributions = weights[1, task] * self.logistic.compute_shapley_contrast(
                design_matrix, *classes, len(priors)
            )
            np.add.at(contributions[:, task], self.design.attribute_indices, column_contributions)
            if self.kernel is not None:
                contributions[:, task] += weights[3, task] * self.kernel.compute_shapley_contrast(
                    design_matrix, *classes, len(priors), self.design.attribute_indices
                )

        log_frequencies = np.log(self.class_frequencies)
        base_value = compute_contrast(np.log(priors, where=priors > 0, out=np.zeros(len(priors))))
        base_value += offsets[predicted_class, rows] - offsets[runner_up_class, rows]
        base_value += weights[1] * compute_contrast(
            expand_to_classes(self.logistic.intercepts, len(priors)) - log_frequencies
        )
        base_value += weights[2] * compute_contrast(self._tree_shap.expected_logits - log_frequencies)
        if self.kernel is not None:
            baseline_logits = self.kernel.compute_logits(np.zeros((len(self.design.attribute_indices), 1)))
            base_value += weights[3] * compute_contrast(
                self.stacking.convert_to_log_likelihood(baseline_logits)[:, 0]
            )
        total, missing_mask = joint[predicted_class, rows] - joint[runner_up_class, rows], np.isnan(values)
        return ShapleyExplanation(
            base_value,
            total,
            contributions.T * ~missing_mask,
            weights[0] * swifr_explanation.standard_error,
            runner_up_class=runner_up_class,
            imputed_contribution=(contributions.T * missing_mask).sum(axis=1),
            clipping_remainder=total - base_value - contributions.sum(axis=0),
        )

    @property
    def _task_row_count(self) -> int:
        return min(ROWS_PER_TASK, DESIGN_CELLS_PER_TASK // len(self.design.attribute_indices) + 1)

    @cached_property
    def _tree_shap(self) -> TreeShap:
        return TreeShap.build_from_trees(
            self.trees, self.design.attribute_indices, len(self.class_frequencies)
        )
