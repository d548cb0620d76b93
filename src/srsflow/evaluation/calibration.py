"""Calibration of the probabilities of one class: intercept, slope and curve.

In every function, `probabilities`, the Boolean `observed` and the integer `group_codes` (None for independent rows)
have shape (rows,), and `variance_inflation` multiplies the variance of the 95% interval.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from srsflow.numerics.folds import encode_groups
from srsflow.numerics.proportions import (
    NO_INTERVAL,
    Z_CRITICAL,
    compute_jackknife_half_width,
    estimate_proportion,
)
from srsflow.tables.disclosure_control import merge_small_bins

PROBABILITY_CLIP = 1e-12  # minimum distance from 0 and 1, where the log odds are infinite
MAX_BIN_COUNT, MIN_ROWS_PER_BIN = 10, 20
MAX_NEWTON_STEPS = 100
INFORMATION_RIDGE = 1e-9  # keeps the information matrix invertible when one group holds all of it


def estimate_calibration_intercept(
    probabilities: np.ndarray,
    observed: np.ndarray,
    group_codes: np.ndarray | None,
    variance_inflation: float = 1,
) -> tuple[float, float, float]:
    """Return `(intercept, low, high)` of the logistic regression of `observed` with the log odds as an offset.

    It is 0 for calibrated probabilities, positive if they are too low, and NaN if `observed` is constant.
    """
    if observed.all() or not observed.any():
        return np.nan, *NO_INTERVAL
    log_odds, intercept = _compute_log_odds(probabilities), 0.0
    for _ in range(MAX_NEWTON_STEPS):
        fitted = expit(log_odds + intercept)
        # Steps are limited, because the likelihood is almost linear where the probabilities are extreme.
        step = np.clip((observed - fitted).sum() / (fitted @ (1 - fitted) + INFORMATION_RIDGE), -1, 1)
        intercept += step
        if abs(step) < 1e-9:
            break
    half_width = _compute_half_width(
        np.ones((len(observed), 1)), fitted, observed, group_codes, variance_inflation
    )
    return intercept, intercept - half_width, intercept + half_width


def estimate_calibration_slope(
    probabilities: np.ndarray,
    observed: np.ndarray,
    group_codes: np.ndarray | None,
    variance_inflation: float = 1,
) -> tuple[float, float, float]:
    """Return `(slope, low, high)` of the logistic regression of `observed` on the log odds of `probabilities`.

    It is 1 for calibrated probabilities, below 1 if they are too extreme, and NaN under perfect separation.
    """
    log_odds = _compute_log_odds(probabilities)
    if observed.all() or not observed.any():
        return np.nan, *NO_INTERVAL
    if (
        log_odds[observed].min() >= log_odds[~observed].max()
        or log_odds[observed].max() <= log_odds[~observed].min()
    ):
        return np.nan, *NO_INTERVAL
    design, coefficients = np.column_stack([np.ones(len(log_odds)), log_odds - log_odds.mean()]), np.zeros(2)
    for _ in range(MAX_NEWTON_STEPS):
        fitted = expit(design @ coefficients)
        step = np.linalg.pinv(design.T * (fitted * (1 - fitted)) @ design) @ (design.T @ (observed - fitted))
        coefficients += step
        if np.abs(step).max() < 1e-9:
            break
    half_width = _compute_half_width(design, fitted, observed, group_codes, variance_inflation)
    return coefficients[1], coefficients[1] - half_width, coefficients[1] + half_width


def _compute_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP))


def _compute_half_width(
    design: np.ndarray,
    fitted: np.ndarray,
    observed: np.ndarray,
    group_codes: np.ndarray | None,
    variance_inflation: float,
) -> float:
    """Return the half-width of the last coefficient's Wald interval, or of the jackknife's if that is wider."""
    group_codes = encode_groups(group_codes, len(observed))
    group_gradients = np.zeros((group_codes.max() + 1, design.shape[1], 1))
    group_information = np.zeros((group_codes.max() + 1, design.shape[1], design.shape[1]))
    np.add.at(group_gradients, group_codes, np.einsum("ij,i->ij", design, observed - fitted)[..., np.newaxis])
    np.add.at(
        group_information, group_codes, np.einsum("ij,ik,i->ijk", design, design, fitted * (1 - fitted))
    )
    information = group_information.sum(axis=0) + INFORMATION_RIDGE * np.eye(design.shape[1])
    # One Newton step from the fit gives the effect of deleting each group (Mancl and DeRouen 2001).
    influence = np.linalg.solve(information - group_information, group_gradients)[:, -1, 0]
    half_width = Z_CRITICAL * np.sqrt(np.linalg.inv(information)[-1, -1])
    return np.sqrt(variance_inflation) * max(half_width, compute_jackknife_half_width(influence))


def compute_calibration_bins(
    probabilities: np.ndarray, observed: np.ndarray, group_codes: np.ndarray, variance_inflation: float = 1
) -> pd.DataFrame:
    """Return the mean probability (`stated`), `observed` frequency, `low`, `high` and `rows` in equal-count bins."""
    bin_count = np.clip(len(observed) // MIN_ROWS_PER_BIN, 1, MAX_BIN_COUNT)
    # Tied rows share a bin, or a file sorted by class would show a spurious trend across them.
    bin_indices = merge_small_bins(
        np.searchsorted(np.sort(probabilities), probabilities) * bin_count // len(observed)
    )
    records = [
        (
            probabilities[mask].mean(),
            *estimate_proportion(observed[mask], group_codes[mask], variance_inflation),
            mask.sum(),
        )
        for mask in (bin_indices == index for index in np.unique(bin_indices))
    ]
    return pd.DataFrame(records, columns=["stated", "observed", "low", "high", "rows"])
