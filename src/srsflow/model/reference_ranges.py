"""Reference ranges by class that do not disclose a training value."""

import math

import numpy as np
import pandas as pd

from srsflow.model.fitted_model import FittedModel
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.swifr.em import MEAN_X, VAR_X, WEIGHT

REFERENCE_RANGE_COVERAGE = 0.95  # the central fraction of a class, as for a laboratory's reference range
MAX_LISTED_LEVELS = 3


def compute_reference_ranges(model: FittedModel, class_name: str) -> pd.DataFrame:
    """Return the reference ranges of the class `class_name` in `model`, indexed by attribute.

    `low` and `high` are in input units, and NaN for a category. `usual` is the range, or the top levels, as text.
    """
    c, rows = model.classes.index(class_name), []
    for j, name in enumerate(model.attributes):
        mixture = model.aode.mixtures[c, j, j]
        if name in model.levels:
            most_frequent = mixture[np.argsort(-mixture[:, WEIGHT], kind="stable")[:MAX_LISTED_LEVELS]]
            levels = model.levels[name].names
            level_frequencies = [
                f"{levels[int(level[MEAN_X])]} {level[WEIGHT]:.0%}" for level in most_frequent
            ]
            rows.append((np.nan, np.nan, ", ".join(level_frequencies)))
            continue
        low, high = _compute_central_interval(mixture)
        if isinstance(model.classifier, PanelClassifier):  # whose mixtures are of scaled values
            low, high = model.classifier.scaler.restore_input_values(np.array([[low], [high]]))[:, j].tolist()
        elif model.calibration_set is not None:
            training_values = model.calibration_set.final_matrix[:, j]
            if not (training_values < 0).any():
                low = max(low, 0)  # a Gaussian's tail extends below zero even for a concentration
            if not (training_values % 1 > 0).any() and round(low) < round(high):  # counts and scores
                low, high = round(low), round(high)
        digits = 2 - math.ceil(math.log10((high - low) / 2))  # two significant digits of the range
        low, high = round(low, digits) + 0.0, round(high, digits) + 0.0
        rows.append((low, high, f"{low:.10g} to {high:.10g}"))
    return pd.DataFrame(rows, pd.Index(model.attributes, name="attribute"), ["low", "high", "usual"])


def _compute_central_interval(mixture: np.ndarray) -> tuple[float, float]:
    from scipy.special import ndtr

    means, standard_deviations = mixture[:, MEAN_X], np.sqrt(mixture[:, VAR_X])
    grid = np.sort((means + standard_deviations * np.linspace(-4, 4, 161)[:, np.newaxis]).ravel())
    cumulative_probability = ndtr((grid[:, np.newaxis] - means) / standard_deviations) @ mixture[:, WEIGHT]
    low, high = np.interp(
        [(1 - REFERENCE_RANGE_COVERAGE) / 2, (1 + REFERENCE_RANGE_COVERAGE) / 2], cumulative_probability, grid
    )
    return float(low), float(high)
