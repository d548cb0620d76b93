"""A screening threshold on one class's probability that reaches a requested sensitivity on new rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError, suggest_name
from srsflow.model.conformal.error_limit import TIE_TOLERANCE_FACTOR
from srsflow.model.fitted_model import FittedModel
from srsflow.model.interface import compute_posterior
from srsflow.tables.parsing.names import find_matching_class

# The probability, over training sets, that the sensitivity on new rows reaches the requested one.
SCREENING_CONFIDENCE = 0.9


@dataclass(frozen=True)
class ScreeningRule:
    """Flags the rows whose probability of `class_name` is at least `threshold`."""

    class_name: str
    min_sensitivity: float
    threshold: float
    description: str  # the rule and its performance on the held-out training rows

    @classmethod
    def fit(cls, model: FittedModel, min_sensitivity: Mapping[str, float] | None) -> Self | None:
        """Fit to the out-of-fold probabilities of `model`. Returns None if `min_sensitivity` is None or empty.

        `min_sensitivity` maps one class to a fraction. The threshold is a distribution-free tolerance limit (Wilks
        1941): the highest order statistic that reaches the fraction with probability SCREENING_CONFIDENCE.
        """
        if not min_sensitivity:
            return None
        from scipy.special import bdtr  # scoring without a screening threshold does not need scipy

        ((requested_name, sensitivity),) = min_sensitivity.items()
        if (name := find_matching_class(requested_name, model.classes)) is None:
            raise InputError(
                f"min_sensitivity names '{requested_name}', which is not a class of the model. "
                f"{suggest_name(requested_name, model.classes)}"
            )
        if (calibration_set := model.calibration_set) is None:
            raise InputError(
                f"min_sensitivity requires held-out training rows, but {model.uncalibrated_reason}."
            )
        log_likelihood, class_index = model.compute_out_of_fold_likelihood(), model.classes.index(name)
        assert log_likelihood is not None
        probabilities = compute_posterior(log_likelihood, model.get_prior_vector())[class_index]
        class_mask = calibration_set.labels[calibration_set.row_indices] == class_index
        row_count = class_mask.sum()
        rank = (bdtr(np.arange(row_count), row_count, 1 - sensitivity) <= 1 - SCREENING_CONFIDENCE).sum()
        if not rank:
            raise InputError(
                f"min_sensitivity {name}={sensitivity:g} requires "
                f"{math.ceil(math.log(1 - SCREENING_CONFIDENCE, sensitivity))} held-out training rows of '{name}', "
                f"and the model has {row_count}. Request a lower sensitivity, or train on more rows."
            )
        threshold = np.sort(probabilities[class_mask])[rank - 1] * TIE_TOLERANCE_FACTOR
        description = (
            f"screen_positive is true where P({name}) is at least {threshold:.3g}, to find at least "
            f"{100 * sensitivity:g}% of '{name}'. {_describe_performance(class_mask, probabilities >= threshold)}"
        )
        return cls(name, sensitivity, threshold, description)


def add_screening_column(scores: pd.DataFrame, rule: ScreeningRule | None) -> pd.DataFrame:
    """Return `scores` with the column `screen_positive` of `rule`, if any. It is NA for a row without values."""
    if rule is None:
        return scores
    positive_mask = scores[f"P({rule.class_name})"] >= rule.threshold
    return scores.assign(screen_positive=positive_mask.astype("boolean").mask(scores["predicted"].isna()))


def _describe_performance(class_mask: np.ndarray, positive_mask: np.ndarray) -> str:
    from srsflow.numerics.proportions import estimate_proportion  # imports scipy

    success_masks = {
        "sensitivity": positive_mask[class_mask],
        "specificity": ~positive_mask[~class_mask],
        "positive predictive value": class_mask[positive_mask],
        "negative predictive value": ~class_mask[~positive_mask],
    }
    estimates = ", ".join(
        "{} {:.0%} ({:.0%} to {:.0%})".format(name, *estimate_proportion(mask))
        for name, mask in success_masks.items()
        if len(mask)
    )
    return f"On the held-out training rows, where that class is {class_mask.mean():.0%}: {estimates}."
