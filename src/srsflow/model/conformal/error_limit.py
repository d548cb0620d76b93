"""The confidence that each predicted class requires for its error rate to stay within a limit.

Counted errors alone are too few in a small class, and stated probabilities alone may be overconfident. So a logistic
error model recalibrates the stated probabilities, and its expected errors are averaged with the counted ones.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

MAX_ROW_ERROR_FACTOR = 4  # a trusted row's stated probability of error is at most this multiple of the limit
TIE_TOLERANCE_FACTOR = 1 - 1e-9  # probabilities this close are equal
MAX_ABSOLUTE_LOG_ODDS = math.log(1e4)  # stated odds of error are clipped to this in the error model
CENTRAL_LOG_ODDS = -2.0  # the stated log odds of error at which the error model's intercept applies
# Prior standard deviations of the error model's coefficients. All zero means calibrated as stated.
INTERCEPT_PRIOR_SD, SLOPE_PRIOR_SD = 1.0, 0.4
CLASS_PRIOR_SD = 0.5  # of each class's deviations from the shared intercept and slope
MAX_NEWTON_STEPS = 50
MODEL_PSEUDOCOUNT = 100  # the expected error rate has the weight of this many counted predictions
# The standard errors by which the most confident predictions of all classes together must be below the limit.
POOLED_Z_SCORE = 1.65
# The margin at the threshold of a class with no predictions, and with twice the minimum count or more. A small class
# passes mainly when its errors happen to be few, which the wider margin offsets.
THRESHOLD_Z_SCORES = 2.15, 0.15
OVERCONFIDENCE_Z_SCORE = 0.75  # added to that margin in proportion to the errors that the probabilities omit
MIN_ALLOWED_ERROR_COUNT = 1.45  # the limit must allow this many errors among the supporting predictions


def compute_min_prediction_count(max_error: float) -> int:
    """Return the number of confident out-of-fold predictions that can support the limit `max_error`."""
    return math.ceil(MIN_ALLOWED_ERROR_COUNT / max_error - 1e-9)


def compute_confidence_floor(max_error: float) -> float:
    """Return the probability below which no prediction is trusted under the limit `max_error`."""
    return max(1 - MAX_ROW_ERROR_FACTOR * max_error, 0)


def rescale_to_priors(probability: np.ndarray, priors: np.ndarray, new_priors: np.ndarray) -> np.ndarray:
    """Rescale `probability` (classes, rows) from `priors` to `new_priors`. A class with a prior of 0 stays at 0."""
    weights = np.divide(new_priors, priors, out=np.zeros(len(priors)), where=priors > 0)
    ratios = probability * weights[:, np.newaxis]
    ratios /= ratios.sum(axis=0)
    return ratios


@dataclass(frozen=True)
class _Predictions:
    """Out-of-fold predictions. Each field has a first axis of rows."""

    confidence: np.ndarray
    weights: np.ndarray  # at most 1
    counted_errors: np.ndarray
    expected_errors: np.ndarray
    # The change in `expected_errors` per standard error of each independent direction of the error model.
    sensitivities: np.ndarray

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def overconfidence(self) -> float:
        """The fraction of the expected errors that exceeds those which `confidence` states."""
        return max(1 - (1 - self.confidence).sum() / self.expected_errors.sum(), 0)

    def find_valid_prefixes(self, max_error: float, z_score: float) -> np.ndarray:
        """Return whether the error rate of each prefix of the rows is `z_score` standard errors below `max_error`."""
        counts, error_counts = np.cumsum(self.weights), np.cumsum(self.weights * self.counted_errors)
        expected_rates = np.cumsum(self.weights * self.expected_errors) / counts
        rates = (error_counts + MODEL_PSEUDOCOUNT * expected_rates) / (counts + MODEL_PSEUDOCOUNT)
        gradients = np.cumsum(self.weights[:, np.newaxis] * self.sensitivities, axis=0)
        log_standard_errors = np.linalg.norm(gradients, axis=1) / counts / rates
        model_mask = np.log(rates) + z_score * log_standard_errors <= math.log(max_error)
        # Without errors to fit, the model's standard error is large, so a score test of the counts also suffices.
        count_mask = counts * max_error - error_counts >= POOLED_Z_SCORE * np.sqrt(
            counts * max_error * (1 - max_error)
        )
        # A prefix ends only where the confidence changes, since a threshold cannot separate ties.
        tie_end_mask = np.append(self.confidence[1:] < self.confidence[:-1] * TIE_TOLERANCE_FACTOR, True)
        return tie_end_mask & (rates <= max_error) & (model_mask | count_mask)


def compute_min_confidences(
    probability: np.ndarray,
    labels: np.ndarray,
    eligible_mask: np.ndarray,
    priors: np.ndarray,
    class_frequencies: np.ndarray | None,
    max_error: float,
    repeat_count: int = 1,
) -> np.ndarray:
    """Return, for each class, the probability from which its predictions are trusted, or infinity if none is.

    Args:
        probability: Out-of-fold probabilities under `priors`, of shape (classes, rows).
        labels: Each row's class index.
        eligible_mask: The rows whose prediction set has no other class than the predicted one.
        priors: Shape (classes,).
        class_frequencies: Those of the new rows, of shape (classes,). None means those of `labels`.
        max_error: The limit on each predicted class's error rate.
        repeat_count: How often each training row occurs among the rows.
    """
    thresholds, floor = np.full(len(priors), np.inf), compute_confidence_floor(max_error)
    retained_mask = priors[labels] > 0
    probability, labels = probability[:, retained_mask], labels[retained_mask]
    candidates = np.flatnonzero(eligible_mask[retained_mask] & (probability.max(axis=0) >= floor))
    min_row_count = compute_min_prediction_count(max_error) * repeat_count
    if len(candidates) < min_row_count:
        return thresholds
    predictions = _fit_error_model(probability, labels, priors, class_frequencies, floor, repeat_count)
    candidates = candidates[np.argsort(-predictions.confidence[candidates], kind="stable")]
    pooled_mask = predictions.take_rows(candidates).find_valid_prefixes(max_error, POOLED_Z_SCORE)
    if not pooled_mask[min_row_count - 1 :].any():
        return thresholds
    predicted = probability[:, candidates].argmax(axis=0)
    for c in np.unique(predicted):
        rows = candidates[predicted == c]
        class_predictions = predictions.take_rows(np.append(rows, len(labels) + c))
        z_score = np.interp(len(rows), [0, 2 * min_row_count], THRESHOLD_Z_SCORES)
        z_score += OVERCONFIDENCE_Z_SCORE * class_predictions.overconfidence
        if len(valid_indices := np.flatnonzero(class_predictions.find_valid_prefixes(max_error, z_score))):
            last_index = valid_indices[-1]
            # A short prefix is valid mainly where its errors are few by chance, and it then extends too far (the
            # winner's curse). So the bound on a row's stated error is proportional to the prefix length.
            row_error_factor = min(last_index + 1, len(rows)) / min_row_count
            thresholds[c] = max(
                class_predictions.confidence[last_index] * TIE_TOLERANCE_FACTOR,
                1 - row_error_factor * max_error,
                floor,
            )
    return thresholds


def _fit_error_model(
    probability: np.ndarray,
    labels: np.ndarray,
    priors: np.ndarray,
    class_frequencies: np.ndarray | None,
    floor: float,
    repeat_count: int,
) -> _Predictions:
    """Return the predictions of all rows, followed by a hypothetical one of each class with the confidence `floor`.

    The model is fitted at the frequencies of `labels`, and its odds are then converted to `class_frequencies`.
    """
    class_count, row_count = probability.shape
    label_frequencies = np.bincount(labels, minlength=class_count).clip(min=1) / row_count
    target_frequencies = label_frequencies if class_frequencies is None else class_frequencies
    predicted = np.append(probability.argmax(axis=0), np.arange(class_count))
    confidence = np.append(probability.max(axis=0), np.full(class_count, floor))
    floor_probability = np.where(np.eye(class_count), floor, (1 - floor) / max(class_count - 1, 1))
    probability = np.hstack([probability, floor_probability]).clip(min=1e-12)
    predicted_mask = np.arange(class_count)[:, np.newaxis] == predicted

    def compute_error_log_odds(frequencies: np.ndarray) -> np.ndarray:
        rescaled = rescale_to_priors(probability, priors, frequencies).clip(min=1e-100)
        return np.log(rescaled.sum(axis=0, where=~predicted_mask, initial=1e-100)) - np.log(
            rescaled.sum(axis=0, where=predicted_mask)
        )

    predicted_log_odds = compute_error_log_odds(label_frequencies)
    target_offsets = compute_error_log_odds(target_frequencies) - predicted_log_odds
    predicted_log_odds = predicted_log_odds.clip(-MAX_ABSOLUTE_LOG_ODDS, MAX_ABSOLUTE_LOG_ODDS)
    centred = predicted_log_odds - CENTRAL_LOG_ODDS
    design = np.vstack(
        [np.ones(len(predicted_log_odds)), centred, predicted_mask, predicted_mask * centred]
    ).T
    error_mask = predicted[:row_count] != labels
    coefficients, covariance = _fit_logistic_posterior(
        design[:row_count],
        predicted_log_odds[:row_count],
        error_mask,
        np.array([INTERCEPT_PRIOR_SD, SLOPE_PRIOR_SD, *[CLASS_PRIOR_SD] * (2 * class_count)]),
        1 / repeat_count,
    )
    expected_errors = _compute_sigmoid(predicted_log_odds + design @ coefficients + target_offsets)
    class_weights = (target_frequencies / label_frequencies).clip(min=1e-12)
    class_weights /= class_weights[labels].max()
    return _Predictions(
        confidence,
        np.append(class_weights[labels] / repeat_count, class_weights),
        np.append(error_mask, expected_errors[row_count:]),
        expected_errors,
        (expected_errors * (1 - expected_errors))[:, np.newaxis] * (design @ np.linalg.cholesky(covariance)),
    )


def _fit_logistic_posterior(
    design: np.ndarray, offsets: np.ndarray, outcomes: np.ndarray, prior_sds: np.ndarray, row_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode and covariance (Laplace approximation) of a logistic regression's coefficients."""
    coefficients, precisions = np.zeros(len(prior_sds)), prior_sds**-2.0

    def compute_loss(candidate: np.ndarray) -> float:
        logits = offsets + design @ candidate
        return (
            row_weight * (np.logaddexp(0, logits) - outcomes * logits).sum() + precisions @ candidate**2 / 2
        )

    for _ in range(MAX_NEWTON_STEPS):
        fitted = _compute_sigmoid(offsets + design @ coefficients)
        hessian = row_weight * (design.T * fitted * (1 - fitted)) @ design + np.diag(precisions)
        step = np.linalg.solve(hessian, row_weight * (outcomes - fitted) @ design - precisions * coefficients)
        if np.abs(step).max() < 1e-6:
            break
        loss = compute_loss(coefficients)
        while compute_loss(coefficients + step) > loss:
            step /= 2
        coefficients += step
    return coefficients, np.linalg.inv(hessian)


def _compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
