"""Least squares for many features at once, each with its own weights and missing values."""

from typing import NamedTuple

import numpy as np

PIVOT_TOLERANCE = 1e-9  # a column with a smaller relative pivot is linearly dependent on the previous ones
RIDGE = 1e-9


class NormalEquations(NamedTuple):
    """Cross products of a design X and responses y. The last axis is the feature; `xx` may broadcast on it."""

    xx: np.ndarray  # (columns, columns, features or 1)
    xy: np.ndarray  # (columns, features)
    yy: np.ndarray  # (features,)


def build_equations(matrix: np.ndarray, values: np.ndarray, weights: np.ndarray) -> NormalEquations:
    """From `matrix` (rows, columns), finite `values` (rows, features) and `weights` (rows, features or 1)."""
    row_count, column_count = matrix.shape
    products = (matrix[:, :, None] * matrix[:, None, :]).reshape(row_count, -1)
    weighted = values if weights.shape[1] == 1 and (weights == 1).all() else values * weights
    xx = (products.T @ weights).reshape(column_count, column_count, -1)
    return NormalEquations(xx, matrix.T @ weighted, np.einsum("ij,ij->j", weighted, values))


def eliminate_columns(
    equations: NormalEquations, column_count: int, tolerance: np.ndarray | float
) -> tuple[NormalEquations, np.ndarray]:
    """Regress out the first `column_count` columns, skipping pivots that do not exceed `tolerance`.

    Returns the Schur complement, whose `yy` is the residual sum of squares, and the eliminated rank by feature.
    """
    xx, xy, yy = equations
    rank = np.zeros(len(yy), dtype=int)
    for _ in range(column_count):
        independent = xx[0, 0] > tolerance
        inverse = independent / np.where(independent, xx[0, 0], 1)
        factor = xx[1:, 0] * inverse
        xx, xy, yy = (
            xx[1:, 1:] - factor[:, None] * xx[0, 1:],
            xy[1:] - factor * xy[0],
            yy - xy[0] ** 2 * inverse,
        )
        rank += independent
    return NormalEquations(xx, xy, yy), rank


def solve_weighted(matrix: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coefficients (columns, features), of minimum norm where not identified. NaN in `values` has weight 0.

    They are the weighted least-squares fit of `values` on the design `matrix`, with `weights`.
    """
    observed = ~np.isnan(values)
    if not observed.all():
        values, weights = np.where(observed, values, 0), weights * observed
    xx, xy, _ = build_equations(matrix, values, weights)
    regularised = xx.T + RIDGE * np.eye(len(xx))
    if len(regularised) == 1:
        return np.linalg.solve(regularised[0], xy)
    return np.linalg.solve(regularised, xy.T[:, :, None])[:, :, 0].T


def build_spline_basis(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Natural cubic splines (points, knots): a constant, a line, then curvature. `knots` increase strictly."""
    if len(knots) < 2:
        return np.ones((len(points), 1))
    points, knots = (points - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    ramps = np.maximum(points[:, None] - knots, 0)
    cubes = ramps * ramps * ramps
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
    return np.column_stack([np.ones(len(points)), points, differences[:, :-1] - differences[:, -1:]])
