"""A multivariate Gaussian for data with missing values: fitting, conditional imputation and small linear solvers."""

import math

import numpy as np

from srsflow.numerics.vector_math import compile_kernel

BURN_IN_ITERATIONS, AVERAGED_ITERATIONS = 3, 5  # of stochastic expectation-maximisation


def fit_gaussian(values: np.ndarray, prior_row_count: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of `values` (rows, attributes), approximately standardised and NaN if missing.

    The covariance is shrunk towards its diagonal, which has the weight of `prior_row_count` rows.
    """
    row_count, missing_mask = len(values), np.isnan(values)
    observed_counts = np.maximum((~missing_mask).sum(axis=0), 1)
    mean = np.nansum(values, axis=0) / observed_counts
    diagonal_prior = np.diag(np.nansum((values - mean) ** 2, axis=0) / observed_counts + 1e-3)

    def compute_moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = rows - rows.mean(axis=0)
        return rows.mean(axis=0), (centred.T @ centred + prior_row_count * diagonal_prior) / (
            row_count + prior_row_count
        )

    if not missing_mask.any():
        return compute_moments(values)
    rng, estimates = np.random.default_rng(0), [(mean, diagonal_prior)]
    for _ in range(BURN_IN_ITERATIONS + AVERAGED_ITERATIONS):
        mean, covariance = estimates[-1]
        estimates.append(compute_moments(impute_missing_values(values, mean, np.linalg.inv(covariance), rng)))
    means, covariances = zip(*estimates[-AVERAGED_ITERATIONS:], strict=True)
    return np.mean(means, axis=0), np.mean(covariances, axis=0)


def impute_missing_values(
    values: np.ndarray, mean: np.ndarray, precision: np.ndarray, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Return `values` (rows, attributes) with each NaN imputed from the Gaussian with `mean` and `precision`.

    The imputed value is the conditional mean given the rest of the row, or a conditional sample if `rng` is given.
    """
    missing_count = np.count_nonzero(np.isnan(values))
    if not missing_count:
        return values
    result = np.array(values, dtype=np.float64, order="C")
    noise = np.zeros(missing_count) if rng is None else rng.standard_normal(missing_count)
    _impute_in_place(result, mean, np.ascontiguousarray(precision), noise)
    return result


@compile_kernel
def _impute_in_place(values: np.ndarray, mean: np.ndarray, precision: np.ndarray, noise: np.ndarray) -> None:
    attribute_count = len(mean)
    missing_indices, deviations, x, cholesky = (
        np.empty(attribute_count, np.int64),
        np.empty(attribute_count),
        np.empty(attribute_count),
        np.empty((attribute_count, attribute_count)),
    )
    noise_offset = 0
    for row in values:
        missing_count = 0
        for j in range(attribute_count):
            deviations[j] = 0.0 if math.isnan(row[j]) else row[j] - mean[j]
            missing_indices[missing_count] = j
            missing_count += math.isnan(row[j])
        for a in range(missing_count):
            gradient = 0.0
            for j in range(attribute_count):
                gradient -= precision[missing_indices[a], j] * deviations[j]
            x[a] = gradient
        compute_cholesky_factor(precision, missing_indices[:missing_count], cholesky)
        solve_lower_triangular(cholesky, x[:missing_count])
        for a in range(missing_count):
            x[a] += noise[noise_offset + a]
        solve_upper_triangular(cholesky, x[:missing_count])
        for a in range(missing_count):
            row[missing_indices[a]] = mean[missing_indices[a]] + x[a]
        noise_offset += missing_count


# LAPACK's call overhead would dominate, as these matrices are small and differ by row.
@compile_kernel
def compute_cholesky_factor(matrix: np.ndarray, indices: np.ndarray, cholesky: np.ndarray) -> None:
    """Write L to the top left of `cholesky`, where L L' is the submatrix of `matrix` at `indices`."""
    for a in range(len(indices)):
        for b in range(a + 1):
            remainder = matrix[indices[a], indices[b]]
            for k in range(b):
                remainder -= cholesky[a, k] * cholesky[b, k]
            cholesky[a, b] = remainder / cholesky[b, b] if b < a else math.sqrt(max(remainder, 1e-12))


@compile_kernel
def solve_lower_triangular(cholesky: np.ndarray, x: np.ndarray) -> None:
    """Overwrite `x` with the solution y of L y = x, where L is the top left of `cholesky`."""
    for a in range(len(x)):
        remainder = x[a]
        for k in range(a):
            remainder -= cholesky[a, k] * x[k]
        x[a] = remainder / cholesky[a, a]


@compile_kernel
def solve_upper_triangular(cholesky: np.ndarray, x: np.ndarray) -> None:
    """Overwrite `x` with the solution y of L' y = x, where L is the top left of `cholesky`."""
    for a in range(len(x) - 1, -1, -1):
        x[a] /= cholesky[a, a]
        for k in range(a):
            x[k] -= cholesky[a, k] * x[a]
