"""The output columns `trusted`, `reason` and `possible`."""

from collections.abc import Sequence
from enum import IntEnum, auto

import numpy as np
import pandas as pd

from srsflow.errors import quote_names
from srsflow.model.conformal.calibration_set import compute_min_calibration_rows, hash_row_patterns
from srsflow.model.conformal.error_limit import compute_min_prediction_count
from srsflow.model.conformal.thresholds import DecisionThresholds, RowDecisions

MAX_LISTED_CLASSES = 5  # per `reason` string


class RejectionReason(IntEnum):
    """Why a prediction is not trusted. If several apply, the highest value is reported."""

    NONE = 0
    LOW_CONFIDENCE = auto()
    NO_THRESHOLD = auto()
    ALTERNATIVE_CLASS = auto()
    RELIABILITY_UNDEFINED = auto()
    UNRELIABLE = auto()
    UNCALIBRATED = auto()
    UNSEEN_LEVEL = auto()
    NO_VALUES = auto()


REASON_TEMPLATES = {
    RejectionReason.NONE: "",
    RejectionReason.LOW_CONFIDENCE: "not confident enough for at most {limit} errors",
    RejectionReason.NO_THRESHOLD: "the training data cannot support a limit of {limit} errors",
    RejectionReason.ALTERNATIVE_CLASS: "cannot rule out {alternatives}",
    RejectionReason.RELIABILITY_UNDEFINED: "too few training rows of '{prediction}' to judge its reliability",
    RejectionReason.UNRELIABLE: "unlike the training rows of '{prediction}'",
    RejectionReason.UNCALIBRATED: "the model has no calibration",
    RejectionReason.UNSEEN_LEVEL: "has a level that training never saw",
    RejectionReason.NO_VALUES: "has no values",
}


def build_trust_columns(
    classes: Sequence[str],
    probability: np.ndarray,
    predicted: np.ndarray,
    decisions: RowDecisions | None,
    reliable: pd.arrays.BooleanArray,
    unseen_mask: np.ndarray,
    empty_mask: np.ndarray,
    max_error: float,
) -> dict[str, object]:
    """Return the columns `trusted`, `reason` and `possible`, by name.

    Args:
        classes: The class names.
        probability: Shape (classes, rows).
        predicted: Each row's predicted class index.
        decisions: The prediction sets and confidence thresholds, or None without calibration.
        reliable: Whether each row's reliability reaches alpha, or NA if it is undefined.
        unseen_mask: The rows with a level that was not in the training data.
        empty_mask: The rows without any value.
        max_error: The error limit, as a fraction, that the reasons quote.
    """
    reason_codes = np.full(
        len(predicted), RejectionReason.UNCALIBRATED if decisions is None else RejectionReason.NONE, np.uint8
    )
    mask_by_reason = {RejectionReason.UNSEEN_LEVEL: unseen_mask, RejectionReason.NO_VALUES: empty_mask}
    prediction_sets = np.zeros(probability.shape, bool) if decisions is None else decisions.prediction_sets
    if decisions is not None:
        mask_by_reason |= {
            RejectionReason.LOW_CONFIDENCE: probability.max(axis=0) < decisions.min_confidence,
            RejectionReason.NO_THRESHOLD: np.isinf(decisions.min_confidence),
            RejectionReason.ALTERNATIVE_CLASS: DecisionThresholds.has_alternative_class(
                prediction_sets, predicted
            ),
            RejectionReason.RELIABILITY_UNDEFINED: reliable.isna(),
            RejectionReason.UNRELIABLE: ~reliable.to_numpy(dtype=bool, na_value=True),
        }
    for reason, row_mask in mask_by_reason.items():
        np.maximum(reason_codes, row_mask * np.uint8(reason), out=reason_codes)

    # Few combinations of set, prediction and reason are distinct, so each is formatted once.
    combinations, distinct = pd.factorize(
        hash_row_patterns(prediction_sets.T)
        + (predicted * len(RejectionReason) + reason_codes).view(np.uint64),
        size_hint=1024,
    )
    example_rows = np.empty(len(distinct), np.int64)
    example_rows[combinations] = np.arange(len(combinations))
    sets, reasons = [], []
    for row in example_rows:
        names, predicted_class = (
            [classes[c] for c in np.flatnonzero(prediction_sets[:, row]).tolist()],
            classes[predicted[row]],
        )
        alternatives = quote_names([name for name in names if name != predicted_class], MAX_LISTED_CLASSES)
        template = REASON_TEMPLATES[RejectionReason(reason_codes[row])]
        reasons.append(
            template.format(
                prediction=predicted_class, alternatives=alternatives, limit=format_percent(max_error)
            )
        )
        sets.append(None if empty_mask[row] or not names else ";".join(names))
    return {
        "trusted": reason_codes == RejectionReason.NONE,
        "reason": pd.array(reasons, dtype="str").take(combinations),
        "possible": pd.array(sets, dtype="str").take(combinations),
    }


def format_threshold_warnings(
    classes: Sequence[str], thresholds: DecisionThresholds, row_count: int, alpha: float, max_error: float
) -> list[str]:
    """Return a warning for each guarantee, of `alpha` or `max_error`, that `thresholds` cannot give.

    `thresholds` were fitted to `row_count` calibration rows, and `classes` are the class names.
    """
    messages = []
    if small_classes := [
        name for name, is_shared in zip(classes, thresholds.shared_threshold_mask, strict=True) if is_shared
    ]:
        messages.append(
            f"Too few training rows of {quote_names(small_classes)} for `possible` to contain the true class in "
            f"{format_percent(1 - alpha)} of rows: alpha={alpha:g} requires {compute_min_calibration_rows(alpha)} "
            "per class. The threshold of the pooled classes is used instead."
        )
    unsupported_mask = np.isinf(thresholds.min_confidence)
    if unsupported_mask.all():
        messages.append(
            f"No prediction can be trusted: no confidence threshold limits the error rate to max_error={max_error:g} "
            f"on the {row_count:,} training rows. That requires at least {compute_min_prediction_count(max_error)} "
            "confident predictions that rule out every other class. "
            "Train on more rows or more informative attributes, or increase --max-error (`max_error`)."
        )
    elif unsupported_classes := [
        classes[c] for c in np.flatnonzero(unsupported_mask & (thresholds.priors > 0)).tolist()
    ]:
        messages.append(
            f"No prediction of {quote_names(unsupported_classes)} can be trusted: no confidence threshold limits "
            f"their error rate to max_error={max_error:g} on the {row_count:,} training rows."
        )
    return messages


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, such as "5%" for 0.05."""
    return f"{100 * fraction:g}%"
