"""Confidence intervals of proportions, for independent rows and for groups of related rows."""

from typing import Any

import numpy as np
from scipy.special import gammaincinv, stdtrit

CONFIDENCE_LEVEL = 0.95
Z_CRITICAL = 1.959964  # the two-sided normal quantile for CONFIDENCE_LEVEL
NO_INTERVAL = (np.nan, np.nan)
# Up to this count of the rarer outcome, Wilson's limit is too far from 0 or 1 (Brown, Cai and DasGupta 2001).
MAX_POISSON_COUNT = 3
MIN_GROUPS_PER_OUTCOME = 10  # to estimate the design effect


def compute_wilson_interval(fraction: Any, trial_count: Any) -> tuple[Any, Any]:
    """Return the Wilson interval `(low, high)` for a `fraction` of `trial_count` independent trials, elementwise.

    Its width is positive even if `fraction` is 0 or 1.
    """
    centre = fraction + Z_CRITICAL**2 / (2 * trial_count)
    half_width = Z_CRITICAL * np.sqrt(
        fraction * (1 - fraction) / trial_count + Z_CRITICAL**2 / (4 * trial_count**2)
    )
    return tuple(
        np.clip(
            [centre - half_width, centre + half_width] / np.asarray(1 + Z_CRITICAL**2 / trial_count), 0, 1
        ).round(12)
    )


def compute_t_critical(degrees_of_freedom: float) -> float:
    """Return Student's two-sided quantile for CONFIDENCE_LEVEL, with `degrees_of_freedom` of at least 1."""
    return stdtrit(max(degrees_of_freedom, 1), (1 + CONFIDENCE_LEVEL) / 2)


def compute_jackknife_half_width(influence: np.ndarray) -> float:
    """Return the half-width of the 95% interval of an estimate, from the `influence` on it of deleting each group.

    The degrees of freedom are Satterthwaite's, and so are few if a few groups dominate the variance.
    """
    squares = influence**2
    return compute_t_critical(squares.sum() ** 2 / (squares @ squares or 1)) * np.sqrt(squares.sum())


def count_effective_groups(group_codes: np.ndarray) -> float:
    """Return Kish's effective count of the groups in `group_codes`, shape (rows,): their number if equal in size."""
    return len(group_codes) ** 2 / max(np.square(np.bincount(group_codes)).sum(), 1)


def estimate_proportion(
    success_mask: np.ndarray, group_codes: np.ndarray | None = None, variance_inflation: float = 1
) -> tuple[float, float, float]:
    """Return `(fraction, low, high)` of `success_mask`, shape (rows,), with a modified Wilson interval; NaN if empty.

    Rows that share one of the integer `group_codes` count as fewer trials, by their design effect (Korn and Graubard
    1998). The trial count is also divided by `variance_inflation`.
    """
    if not len(success_mask):
        return np.nan, *NO_INTERVAL
    fraction = float(success_mask.mean())
    trial_count = (
        len(success_mask) if group_codes is None else _count_effective_trials(success_mask, group_codes)
    ) / variance_inflation
    low, high = compute_wilson_interval(fraction, trial_count)
    if 0 < (count := fraction * trial_count) <= MAX_POISSON_COUNT + 1e-9:
        low = min(low, gammaincinv(count, 1 - CONFIDENCE_LEVEL) / trial_count)
    if 0 < (count := (1 - fraction) * trial_count) <= MAX_POISSON_COUNT + 1e-9:
        high = max(high, 1 - gammaincinv(count, 1 - CONFIDENCE_LEVEL) / trial_count)
    return fraction, low, high


def _count_effective_trials(success_mask: np.ndarray, group_codes: np.ndarray) -> float:
    sizes, successes = np.bincount(group_codes), np.bincount(group_codes, success_mask)
    group_count, fraction = count_effective_groups(group_codes), success_mask.mean()
    if sizes.max() == 1 or min((successes > 0).sum(), (successes < sizes).sum()) < MIN_GROUPS_PER_OUTCOME:
        return group_count  # as if the rows of a group always agreed
    row_count = len(success_mask)
    variance = ((successes - fraction * sizes) ** 2 / (1 - sizes / row_count)).sum() / row_count**2
    variance *= (compute_t_critical(group_count - 1) / Z_CRITICAL) ** 2
    return fraction * (1 - fraction) / max(variance, fraction * (1 - fraction) / row_count)
