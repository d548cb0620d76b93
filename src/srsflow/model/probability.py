"""Probability calibration: smoothed isotonic regression on held-out rows, at given class frequencies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, logsumexp

from srsflow.errors import InputError
from srsflow.model.fitted_model import FittedModel, Priors
from srsflow.model.interface import ClassScores, compute_log_joint, compute_posterior
from srsflow.tables.disclosure_control import merge_small_bins


@dataclass(frozen=True)
class ProbabilityCalibrator:
    """For each class, a monotonic map from its log odds to its empirical frequency."""

    priors: np.ndarray
    knots: list[tuple[np.ndarray, np.ndarray]]  # by class: scores, and their empirical log odds

    @classmethod
    def fit(cls, log_likelihood: np.ndarray, labels: np.ndarray, priors: np.ndarray) -> Self:
        """Fit to out-of-fold `log_likelihood`, of shape (classes, rows), and class indices `labels`.

        Rows are weighted so that the class frequencies equal `priors`.
        """
        weights = _compute_row_weights(labels, priors)
        knots = []
        for c, score in enumerate(_compute_compressed_log_odds(log_likelihood, priors)):
            class_mask = labels == c
            # Pseudo-observations (a positive at the lowest score, a negative at the highest) exclude 0 and 1.
            score = np.concatenate([score, [score.min(), score.max()]])
            weight = np.concatenate([weights, [weights[class_mask].mean(), weights[~class_mask].mean()]])
            unique_scores, score_indices = np.unique(score, return_inverse=True)
            total_weights = np.bincount(score_indices, weight)
            class_weights = np.bincount(score_indices, weight * np.append(class_mask, [True, False]))
            regression = isotonic_regression(class_weights / total_weights, weights=total_weights)
            # Smoothing: each constant block becomes a knot at its weighted mean score, for interpolation.
            starts = regression.blocks[:-1]
            centres = np.add.reduceat(total_weights * unique_scores, starts) / regression.weights
            knots.append((centres, logit(np.clip(regression.x[starts], 1e-300, 1 - 1e-15))))
        return cls(priors, knots)

    @classmethod
    def fit_to_model(cls, model: FittedModel) -> Self:
        """Fit to the calibration set of `model`, for class frequencies equal to its priors."""
        log_likelihood, labels, _ = _compute_calibration_scores(model)
        return cls.fit(log_likelihood, labels, model.get_prior_vector())

    def __call__(self, scores: ClassScores) -> np.ndarray:
        """Return calibrated probabilities for `scores`, of shape (classes, rows). An empty row gets the priors."""
        return np.where(
            np.isnan(scores.srs),
            self.priors[:, np.newaxis],
            self.predict_probabilities(scores.log_likelihood),
        )

    def predict_probabilities(self, log_likelihood: np.ndarray) -> np.ndarray:
        """Return calibrated probabilities for `log_likelihood`. Both have shape (classes, rows)."""
        log_odds = [
            PchipInterpolator(x, y)(np.clip(score, x[0], x[-1])) if len(x) > 1 else np.full(len(score), y[0])
            for score, (x, y) in zip(
                _compute_compressed_log_odds(log_likelihood, self.priors), self.knots, strict=True
            )
        ]
        return expit(log_odds) / expit(log_odds).sum(axis=0)


def reliability_diagram(
    model: FittedModel, priors: Priors = None, formula: str | None = None
) -> pd.DataFrame:
    """Return binned predicted and observed probabilities, and Brier scores, before and after calibration.

    `priors` and `formula` override the options of `model` unless None. The stage "after" is cross-validated too:
    each fold is calibrated on the other folds.
    """
    model = model.replace_options(priors, formula)
    log_likelihood, labels, folds = _compute_calibration_scores(model)
    prior_vector, calibrated = model.get_prior_vector(), np.empty(log_likelihood.shape)
    for fold in np.unique(folds):
        training_mask = folds != fold
        calibrator = ProbabilityCalibrator.fit(
            log_likelihood[:, training_mask], labels[training_mask], prior_vector
        )
        calibrated[:, ~training_mask] = calibrator.predict_probabilities(log_likelihood[:, ~training_mask])
    bin_count = 10 if len(labels) >= 1000 else 5
    weights, parts = _compute_row_weights(labels, prior_vector), []
    for stage, probability in {
        "before": compute_posterior(log_likelihood, prior_vector),
        "after": calibrated,
    }.items():
        for c, name in enumerate(model.classes):
            predicted_probability, class_mask = probability[c], labels == c
            sums = pd.DataFrame(
                {
                    "rows": 1,
                    "share": weights,
                    "stated": weights * predicted_probability,
                    "observed": weights * class_mask,
                }
            )
            bins = sums.groupby(
                merge_small_bins(np.minimum(predicted_probability * bin_count, bin_count - 1).astype(int))
            ).sum()
            bins[["stated", "observed"]] = bins[["stated", "observed"]].div(bins["share"], axis=0)
            brier = weights @ (predicted_probability - class_mask) ** 2
            constant_columns = {"class": name, "frequency": prior_vector[c], "stage": stage, "brier": brier}
            parts.append(bins.assign(**constant_columns)[[*constant_columns, *bins]])
    return pd.concat(parts, ignore_index=True)


def _compute_calibration_scores(model: FittedModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if (calibration_set := model.calibration_set) is None:
        raise InputError(f"Probabilities cannot be calibrated: {model.uncalibrated_reason}.")
    if len(model.classes) < 2 or not model.get_prior_vector().all():
        raise InputError(
            "Calibrating probabilities requires two or more classes, each with a prior above 0, but the priors are "
            f"{model.get_prior_vector().tolist()}."
        )
    labels, folds = (
        calibration_set.labels[calibration_set.row_indices],
        calibration_set.folds[calibration_set.row_indices],
    )
    for c, name in enumerate(model.classes):
        if len(np.unique(folds[labels == c])) < 2:
            raise InputError(
                f"Probabilities cannot be calibrated: class '{name}' needs two or more rows or groups."
            )
    log_likelihood = model.compute_out_of_fold_likelihood()
    assert log_likelihood is not None
    return log_likelihood, labels, folds


def _compute_row_weights(labels: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return row weights that sum to each class's prior."""
    return priors[labels] / np.bincount(labels)[labels]


def _compute_compressed_log_odds(log_likelihood: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return each class's one-vs-rest log odds, through arcsinh so that outliers do not move a block's mean."""
    joint = compute_log_joint(log_likelihood, priors)
    log_odds = [
        joint[c] - logsumexp(np.delete(joint, c, axis=0), axis=0) - logit(priors[c])
        for c in range(len(joint))
    ]
    return np.arcsinh(log_odds)
