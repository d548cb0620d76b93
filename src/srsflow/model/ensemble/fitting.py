"""Fit the ensemble: select each member's regularisation, then the stacking weights, by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from srsflow.model.ensemble.boosting import GradientBooster, SymmetricTrees
from srsflow.model.ensemble.classifier import (
    HIGH_MISSING_FRACTION,
    StackedEnsemble,
    StackingWeights,
    compute_clipped_log_probability,
)
from srsflow.model.ensemble.design_matrix import DesignMatrixEncoder
from srsflow.model.ensemble.kernel import KERNEL_L2_PENALTIES, RELATIVE_GAMMAS, KernelRegression
from srsflow.model.ensemble.logistic import L2_PENALTIES, RidgeLogisticRegression
from srsflow.model.ensemble.logits import compute_log_softmax, compute_prior_logits, expand_to_classes
from srsflow.model.swifr.aode import Aode
from srsflow.utils.parallel import map_in_threads

TREES_PER_STAGE, MAX_STAGES = 25, 12
# The final model takes each stage in up to this many smaller steps, which averages out the random thresholds.
MAX_SUBSTEP_COUNT = 4
# Stop when EARLY_STOPPING_ROUNDS steps reduce the validation log loss by less than MIN_RELATIVE_IMPROVEMENT.
EARLY_STOPPING_ROUNDS, MIN_RELATIVE_IMPROVEMENT = 2, 0.002
DEFAULT_WEIGHTS = np.array([0.15, 0.25, 0.4, 0.25])
# Penalties on the squared deviations from the prior weights, and on the squared offsets.
WEIGHT_L2_PENALTY, OFFSET_L2_PENALTY = 20.0, 1.0
# The prior of the factor that converts the kernel regression's outputs to logits, and the penalty on deviations.
DEFAULT_KERNEL_SCALE, KERNEL_SCALE_L2_PENALTY = 2.0, 0.01


class EnsembleFold(NamedTuple):
    """One fold's SWIF(r) fit, and all training rows in the columns that it uses."""

    aode: Aode
    values: np.ndarray
    level_counts: np.ndarray  # of each attribute; 0 if it is numeric
    training_mask: np.ndarray
    validation_mask: np.ndarray


class _KernelCandidate(NamedTuple):
    validation_loss: float
    relative_gamma: float
    penalty: float
    scale: float  # with `offsets`, converts the outputs to logits
    offsets: np.ndarray
    fold_kernels: list[KernelRegression]


class _MemberTrainer:
    """Fits one fold's regularisation path and boosting stages incrementally."""

    def __init__(self, fold: EnsembleFold, labels: np.ndarray, frequencies: np.ndarray, seed: int) -> None:
        self.fold, self.class_frequencies = fold, frequencies
        rows = fold.training_mask & ~np.isnan(fold.values).all(axis=1)
        self.labels, self.validation_labels = labels[rows], labels[fold.validation_mask]
        self.design = DesignMatrixEncoder.fit(fold.values[rows], self.labels, fold.level_counts)
        self.training_matrix, self.validation_matrix = (
            self.design.build_design_matrix(fold.values[rows]),
            self.design.build_design_matrix(fold.values[fold.validation_mask]),
        )
        self.regularisation_path = [
            RidgeLogisticRegression.create_intercept_only(len(self.training_matrix), frequencies)
        ]
        self.product_mask = bool(
            self.regularisation_path[0].interaction_weights.size
        ) and self.design.select_products(fold.values[rows])
        self.booster = GradientBooster(self.training_matrix, self.labels, frequencies, seed)
        self.validation_tree_logits = np.repeat(
            compute_prior_logits(frequencies)[:, np.newaxis], fold.validation_mask.sum(), axis=1
        )

    def fit_next_penalty(self) -> float:
        """Fit the regression with the next penalty, and return the validation log loss."""
        penalty = L2_PENALTIES[len(self.regularisation_path) - 1]
        self.regularisation_path.append(
            self.regularisation_path[-1].refit_with_penalty(
                self.training_matrix, self.labels, len(self.class_frequencies), penalty, self.product_mask
            )
        )
        return self._compute_validation_loss(
            self.regularisation_path[-1].compute_logits(self.validation_matrix)
        )

    def add_boosting_stage(self) -> float:
        """Add TREES_PER_STAGE trees, and return the validation log loss."""
        self.validation_tree_logits += self.booster.add_trees(TREES_PER_STAGE).compute_logits(
            self.validation_matrix
        )
        return self._compute_validation_loss(self.validation_tree_logits)

    def fit_kernel_path(self, relative_gamma: float, penalties: Sequence[float]) -> list[KernelRegression]:
        """Return the kernel regression with `relative_gamma` for each of the L2 `penalties`."""
        return KernelRegression.fit_path(
            self.training_matrix,
            self.design.precision,
            self.labels,
            len(self.class_frequencies),
            relative_gamma,
            penalties,
        )

    def get_members(
        self, penalty_count: int, stage_count: int
    ) -> tuple[Aode, DesignMatrixEncoder, RidgeLogisticRegression, SymmetricTrees]:
        """Return the members after `penalty_count` penalties and `stage_count` boosting stages."""
        return (
            self.fold.aode,
            self.design,
            self.regularisation_path[penalty_count],
            self.booster.get_trees().take_first_trees(TREES_PER_STAGE * stage_count),
        )

    def _compute_validation_loss(self, outputs: np.ndarray) -> float:
        log_frequencies, labels = np.log(self.class_frequencies)[:, np.newaxis], self.validation_labels
        clipped = compute_clipped_log_probability(
            expand_to_classes(outputs, len(self.class_frequencies)) - log_frequencies
        )
        return -compute_log_softmax(clipped + log_frequencies)[labels, np.arange(len(labels))].sum()


def fit_ensemble(
    full_data: EnsembleFold, folds: Sequence[EnsembleFold], labels: np.ndarray, seed: int, threads: int | None
) -> tuple[StackedEnsemble, list[StackedEnsemble]]:
    """Return the ensemble fitted to `full_data`, and one for each of `folds`. All have the same stacking weights.

    `labels` has the class indices of all rows. `seed` seeds the trees and the masking. `threads=None` uses all cores.
    """
    frequencies = np.bincount(labels) / len(labels)
    threads = threads if len(labels) > 300 else 1  # on a small table, threads only contend for the GIL
    final_trainer, *trainers = map_in_threads(
        lambda fold: _MemberTrainer(fold, labels, frequencies, seed), [full_data, *folds], threads
    )

    def select_step_count(
        take_step: Callable[[_MemberTrainer], float], max_step_count: int, progress_label: str
    ) -> int:
        """Return the step count with the lowest validation loss."""
        losses: list[float] = []
        while trainers and len(losses) < max_step_count and not _has_stalled(losses):
            losses.append(sum(map_in_threads(take_step, trainers, threads, progress_label)))
        return int(np.argmin(losses)) + 1 if losses else max_step_count // 2

    penalty_count = select_step_count(
        _MemberTrainer.fit_next_penalty, len(L2_PENALTIES), "Fitting the regression"
    )
    stage_count = select_step_count(_MemberTrainer.add_boosting_stage, MAX_STAGES, "Growing trees")
    for _ in range(penalty_count):
        final_trainer.fit_next_penalty()
    substep_count = min(MAX_STAGES // stage_count, MAX_SUBSTEP_COUNT)
    for _ in range(stage_count * substep_count):
        final_trainer.booster.add_trees(TREES_PER_STAGE, 1 / substep_count)
    final_kernel, *kernels = _fit_kernel_regressions(final_trainer, trainers, threads)
    missing_fraction = np.array(np.isnan(full_data.values).mean())
    stacking = StackingWeights(
        frequencies, np.zeros((2, len(frequencies))), np.array([DEFAULT_WEIGHTS] * 2), missing_fraction
    )
    ensembles = [
        StackedEnsemble(*trainer.get_members(penalty_count, stage_count), kernel, stacking)
        for trainer, kernel in zip(trainers, kernels, strict=True)
    ]
    stacking = _fit_stacking_weights(stacking, ensembles, folds, labels, seed) if folds else stacking
    return StackedEnsemble(
        *final_trainer.get_members(penalty_count, stage_count * substep_count), final_kernel, stacking
    ), [replace(ensemble, stacking=stacking) for ensemble in ensembles]


def _fit_kernel_regressions(
    final_trainer: _MemberTrainer, trainers: Sequence[_MemberTrainer], threads: int | None
) -> list[KernelRegression]:
    """Return the kernel regression of `final_trainer`, then those of `trainers`.

    They share the gamma, the penalty and the conversion to logits (Platt scaling) with the lowest validation loss.
    """
    frequencies = final_trainer.class_frequencies
    if not any(len(trainer.validation_labels) for trainer in trainers):
        return [
            trainer.fit_kernel_path(RELATIVE_GAMMAS[0], KERNEL_L2_PENALTIES[:1])[0].rescale_outputs(
                0, compute_prior_logits(frequencies)
            )
            for trainer in (final_trainer, *trainers)
        ]
    labels = np.concatenate([trainer.validation_labels for trainer in trainers])
    log_frequencies, candidates = np.log(frequencies), []

    def fit_fold(relative_gamma: float, trainer: _MemberTrainer) -> tuple[list[KernelRegression], np.ndarray]:
        """Return the path, and its validation outputs of shape (penalties, outputs, rows)."""
        path = trainer.fit_kernel_path(relative_gamma, KERNEL_L2_PENALTIES)
        # The path shares its centres, so one model with all of its outputs computes the kernel values once.
        outputs = replace(
            path[0],
            intercepts=np.concatenate([kernel.intercepts for kernel in path]),
            weights=np.concatenate([kernel.weights for kernel in path]),
        ).compute_logits(trainer.validation_matrix)
        return path, np.array(np.split(outputs, len(path)))

    for relative_gamma in RELATIVE_GAMMAS:
        paths, fold_outputs = zip(
            *map_in_threads(
                partial(fit_fold, relative_gamma), trainers, threads, "Fitting the kernel regression"
            ),
            strict=True,
        )
        for index, outputs in enumerate(np.concatenate(fold_outputs, axis=2)):
            means = outputs.mean(axis=1)
            centred = expand_to_classes(outputs - means[:, np.newaxis], len(frequencies))
            (scale,), offsets = _fit_weights(
                centred[np.newaxis],
                labels,
                log_frequencies,
                np.array([DEFAULT_KERNEL_SCALE]),
                KERNEL_SCALE_L2_PENALTY,
            )
            log_probability = compute_log_softmax(
                scale * centred + (log_frequencies + offsets)[:, np.newaxis]
            )
            candidates.append(
                _KernelCandidate(
                    -log_probability[labels, np.arange(len(labels))].sum(),
                    relative_gamma,
                    KERNEL_L2_PENALTIES[index],
                    scale,
                    compute_prior_logits(frequencies * np.exp(offsets)) - scale * means,
                    [path[index] for path in paths],
                )
            )
    # Rounding makes ties, as at a scale of 0, independent of units. The first candidate is the smoothest.
    best = min(candidates, key=lambda candidate: round(candidate.validation_loss, 3))
    kernels = final_trainer.fit_kernel_path(best.relative_gamma, [best.penalty]) + best.fold_kernels
    return [kernel.rescale_outputs(best.scale, best.offsets) for kernel in kernels]


def _has_stalled(losses: list[float]) -> bool:
    return len(losses) > EARLY_STOPPING_ROUNDS and min(losses[-EARLY_STOPPING_ROUNDS:]) > (
        1 - MIN_RELATIVE_IMPROVEMENT
    ) * min(losses[:-EARLY_STOPPING_ROUNDS])


def _fit_stacking_weights(
    stacking: StackingWeights,
    ensembles: list[StackedEnsemble],
    folds: Sequence[EnsembleFold],
    labels: np.ndarray,
    seed: int,
) -> StackingWeights:
    labels = np.concatenate([labels[fold.validation_mask] for fold in folds])
    rng = np.random.default_rng(seed)

    def predict_out_of_fold(masked_fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """Return clipped log probabilities (members, classes, rows) and labels, for rows with an observed value."""
        log_probabilities, retained_masks = [], []
        for ensemble, fold in zip(ensembles, folds, strict=True):
            values = fold.values[fold.validation_mask]
            values[rng.random(values.shape) < masked_fraction] = np.nan
            members = ensemble.compute_member_likelihoods(
                values, ensemble.density.compute_scores(values).log_likelihood
            )
            log_probabilities.append([compute_clipped_log_probability(member) for member in members])
            retained_masks.append(~np.isnan(values).all(axis=1))
        rows = np.concatenate(retained_masks)
        return np.concatenate(log_probabilities, axis=2)[:, :, rows], labels[rows]

    log_frequencies = np.log(stacking.class_frequencies)
    weights, offsets = _fit_weights(*predict_out_of_fold(0), log_frequencies, DEFAULT_WEIGHTS)
    masked_weights, additional_offsets = _fit_weights(
        *predict_out_of_fold(HIGH_MISSING_FRACTION), log_frequencies + offsets, weights
    )
    return replace(
        stacking,
        offsets=np.array([offsets, offsets + additional_offsets]),
        weights=np.array([weights, masked_weights]),
    )


def _fit_weights(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    base_offsets: np.ndarray,
    prior_weights: np.ndarray,
    weight_penalty: float = WEIGHT_L2_PENALTY,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-negative weights, and additions to `base_offsets`, that minimise the penalised log loss."""
    from scipy.optimize import minimize

    member_count, class_count = log_probabilities.shape[:2]
    one_hot_labels = np.arange(class_count)[:, np.newaxis] == labels
    centre, l2_penalty = (
        np.append(prior_weights, np.zeros(class_count)),
        np.repeat([weight_penalty, OFFSET_L2_PENALTY], [member_count, class_count]),
    )

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = compute_log_softmax(
            np.tensordot(parameters[:member_count], log_probabilities, 1)
            + (base_offsets + parameters[member_count:])[:, np.newaxis]
        )
        residuals = np.exp(log_p) - one_hot_labels
        gradient = np.append(np.tensordot(log_probabilities, residuals, 2), residuals.sum(axis=1))
        return l2_penalty @ (parameters - centre) ** 2 - np.vdot(
            log_p, one_hot_labels
        ), gradient + 2 * l2_penalty * (parameters - centre)

    bounds = [(0, None)] * member_count + [(None, None)] * class_count
    optimum = minimize(compute_loss, centre, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-7}).x
    return optimum[:member_count], optimum[member_count:]
