"""Empirical-Bayes moderation of variances: Smyth (2004), Stat Appl Genet Mol Biol 3, article 3."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma

from srsflow.numerics.least_squares import build_spline_basis

VARIANCE_FLOOR = 1e-5  # relative to the median variance, so that logarithms are finite
MIN_TRENDED_FEATURES = 30
TREND_KNOT_COUNT = 4


class ModeratedVariances(NamedTuple):
    variance: np.ndarray  # posterior, by feature
    prior_freedom: float  # 0 without moderation; infinite where all features have one variance


def moderate_variances(
    variance: np.ndarray, freedom: np.ndarray, abundance: np.ndarray | None = None
) -> ModeratedVariances:
    """Shrink each `variance`, which has integer degrees of `freedom`, towards a prior fitted by moments.

    With `abundance`, each feature's mean logarithm, the prior variance is a natural spline of it.
    """
    usable = (freedom > 0) & np.isfinite(variance)
    if usable.sum() < 2:
        return ModeratedVariances(np.where(usable, variance, np.nan), 0.0)
    floored = np.maximum(variance[usable], VARIANCE_FLOOR * np.median(variance[usable]))
    halves, index = np.arange(1, freedom.max() + 1) / 2, freedom[usable] - 1
    unbiased = np.log(floored) - (digamma(halves) - np.log(halves))[index]
    location, rank = np.full(len(variance), unbiased.mean()), 1
    if abundance is not None and usable.sum() >= MIN_TRENDED_FEATURES:
        knots = np.unique(np.quantile(abundance[usable], np.linspace(0, 1, TREND_KNOT_COUNT)))
        basis = build_spline_basis(abundance, knots)
        coefficients, _, rank, _ = np.linalg.lstsq(basis[usable], unbiased)  # type: ignore[assignment]
        location = basis @ coefficients
    log_variance_dispersion = ((unbiased - location[usable]) ** 2).sum() / (len(unbiased) - rank)
    excess = log_variance_dispersion - polygamma(1, halves)[index].mean()
    if excess <= 1e-12:
        common = np.exp(location) if rank > 1 else np.full(len(variance), floored.mean())
        return ModeratedVariances(common, np.inf)
    half = np.exp(brentq(lambda log_half: polygamma(1, np.exp(log_half)) - excess, -20, 40))
    prior = np.exp(location + digamma(half) - np.log(half))
    freedom = np.where(usable, freedom, 0)
    posterior = (2 * half * prior + freedom * np.where(usable, variance, 0)) / (2 * half + freedom)
    return ModeratedVariances(posterior, float(2 * half))
