"""Signal drift along the run order of one batch, estimated from its QC injections."""

import numpy as np

from srsflow.numerics.least_squares import build_spline_basis, solve_weighted
from srsflow.numerics.missing import MAD_TO_SD, compute_mean, compute_median, compute_variance

MIN_LINE_QCS = 3
MIN_ROBUST_QCS = 5  # with fewer, an outlier cannot be distinguished from a slope
QCS_PER_KNOT = 3
MAX_KNOTS = 7
BISQUARE_LIMIT = 6  # in robust standard deviations
MAX_EXTRAPOLATION = 0.25  # beyond the first and last QC, relative to their distance


def estimate_drift(
    qc_logs: np.ndarray, qc_order: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The QC level (len(order), features) at each run position, and each feature's effective parameter count.

    `qc_logs` (QCs, features) were injected at `qc_order`. The level is constant for 1 or 2 QCs, a line for 3 to 8
    and a natural spline for more. Slope and curvature are each shrunk by 1 - 1/F, so they vanish without evidence.
    A feature that no QC has gets NaN.
    """
    positions, centre = np.unique(qc_order), compute_median(qc_logs)
    observed_count = (~np.isnan(qc_logs)).sum(axis=0)
    if len(positions) < MIN_LINE_QCS:
        return np.tile(compute_mean(qc_logs), (len(order), 1)), np.minimum(observed_count, 1.0)
    knot_count = int(np.clip(len(positions) // QCS_PER_KNOT, 2, MAX_KNOTS))
    knots = np.quantile(positions, np.linspace(0, 1, knot_count))
    margin = MAX_EXTRAPOLATION * np.ptp(positions)
    basis = build_spline_basis(qc_order, knots)
    target = build_spline_basis(np.clip(order, positions[0] - margin, positions[-1] + margin), knots)
    centred = qc_logs - centre
    weights = _compute_robust_weights(centred, basis)

    sizes = sorted({1, 2, knot_count})
    coefficients = [solve_weighted(basis[:, :size], centred, weights) for size in sizes]
    squares = [
        np.nansum(weights * (centred - basis[:, : len(fit)] @ fit) ** 2, axis=0) for fit in coefficients
    ]
    curves = [target[:, : len(fit)] @ fit for fit in coefficients]
    used_count = (weights > 0).sum(axis=0)
    level, parameter_count = centre + curves[0], np.minimum(observed_count, 1.0)
    for index in range(1, len(sizes)):
        added, freedom = sizes[index] - sizes[index - 1], used_count - sizes[index]
        supported = (freedom > 0) & (2 * used_count > len(qc_order))
        explained = np.maximum(squares[index - 1] - squares[index], 1e-30) / added
        shrinkage = supported * np.clip(1 - squares[index] / np.maximum(freedom, 1) / explained, 0, 1)
        level += shrinkage * (curves[index] - curves[index - 1])
        parameter_count += added * shrinkage
    return level, parameter_count


def _compute_robust_weights(logs: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Bisquare weights, starting from a Theil-Sen line. Missing values have weight 0."""
    weights, position = (~np.isnan(logs)).astype(float), basis[:, 1]
    if len(logs) < MIN_ROBUST_QCS:
        return weights
    first, second = np.nonzero(position[:, None] < position)
    slope = compute_median((logs[second] - logs[first]) / (position[second] - position[first])[:, None])
    residuals = logs - position[:, None] * np.nan_to_num(slope)
    residuals -= compute_median(residuals)
    for _ in range(3):
        robust_sd = MAD_TO_SD * compute_median(np.abs(residuals))
        typical = compute_median(np.where(compute_variance(logs) > 0, robust_sd, np.nan))
        limit = BISQUARE_LIMIT * np.fmax(
            np.fmax(robust_sd, typical), 1e-6
        )  # a MAD of few values can be near 0
        weights = np.fmax(1 - (residuals / limit) ** 2, 0) ** 2
        residuals = logs - basis @ solve_weighted(basis, logs, weights)
    return weights
