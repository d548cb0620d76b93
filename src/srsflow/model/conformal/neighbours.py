"""The distance from a row to the nearest training rows of a class, over all numeric attributes.

Distances are Mahalanobis distances under the class's covariance, and so independent of units. They are measured to
the closest affine combination of the NEIGHBOUR_COUNT nearest rows, which interpolates between a small table's rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from srsflow.numerics.gaussian import (
    compute_cholesky_factor,
    fit_gaussian,
    impute_missing_values,
    solve_lower_triangular,
    solve_upper_triangular,
)
from srsflow.numerics.vector_math import compile_kernel

NEIGHBOUR_COUNT = 4
MAX_REFERENCE_ROWS = 1024  # a power of 2: a reference's index is stored in the low bits of its distance
MIN_VARIANCE_FRACTION = 1e-3  # within-class variance of an attribute, as a fraction of its total variance
PRIOR_ROWS_PER_ATTRIBUTE = 0.1
GRAM_REGULARISATION = 0.3  # limits extrapolation by the affine combination
# Inflates the variance of a calibration row's imputed values, since real data have heavier tails than a Gaussian.
IMPUTATION_VARIANCE_FACTOR = 1.25
MAX_Z_SCORE = 1e6  # keeps squares finite in single precision


@dataclass(frozen=True)
class NeighbourIndex:
    """One class's reference rows for each fold. The last fold is for new rows, and excludes no training row."""

    centre: np.ndarray
    scale: np.ndarray
    # The strength of the log compression of a skewed attribute's long tail, with the sign of the skewness.
    skew_correction: np.ndarray
    mean: np.ndarray  # of the standardised rows
    covariances: np.ndarray  # (folds, attributes, attributes)
    references: np.ndarray  # (folds, attributes, rows)
    reference_counts: np.ndarray  # how many of each fold's `references` are in use

    @classmethod
    def fit(cls, values: np.ndarray, folds: np.ndarray, fold_count: int, variance: np.ndarray) -> Self:
        """Fit to one class's shuffled `values` (rows, attributes), whose `folds` are below `fold_count`.

        `variance`, of shape (attributes,), is over all classes.
        """
        attribute_count, observed = values.shape[1], np.ma.masked_invalid(values)
        min_variance = MIN_VARIANCE_FRACTION * np.where(variance > 0, variance, 1)
        centre, scale = (
            observed.mean(axis=0).filled(0),
            np.sqrt(observed.var(axis=0).filled(0) + min_variance),
        )
        skewness = (((observed - centre) / scale) ** 3).mean(axis=0).filled(0)
        skew_correction = np.sign(skewness) * np.clip(np.abs(skewness) - 1, 0, 2)
        z_scores, ridge = (
            _standardise_values(values, centre, scale, skew_correction),
            np.diag(min_variance / scale**2),
        )
        mean, covariance = fit_gaussian(z_scores, PRIOR_ROWS_PER_ATTRIBUTE * attribute_count)
        # Impute by sampling: rows imputed with conditional means would be closer together than new rows are.
        z_scores = impute_missing_values(
            z_scores, mean, np.linalg.inv(covariance + ridge), np.random.default_rng(0)
        )
        covariances, counts = (
            np.empty((fold_count + 1, attribute_count, attribute_count)),
            np.empty(fold_count + 1, np.int64),
        )
        references = np.zeros(
            (fold_count + 1, attribute_count, min(len(z_scores), MAX_REFERENCE_ROWS)), np.float32
        )
        for fold in range(fold_count + 1):
            training_rows = z_scores[folds != fold] if (folds != fold).any() else z_scores
            covariances[fold] = (
                fit_gaussian(training_rows, PRIOR_ROWS_PER_ATTRIBUTE * attribute_count)[1] + ridge
            )
            counts[fold] = min(len(training_rows), MAX_REFERENCE_ROWS)
            references[fold, :, : counts[fold]] = training_rows[:MAX_REFERENCE_ROWS].T
        return cls(centre, scale, skew_correction, mean, covariances, references, counts)

    def standardise_values(self, values: np.ndarray) -> np.ndarray:
        """Return the skew-corrected z-scores of `values`, of shape (rows, attributes)."""
        return _standardise_values(values, self.centre, self.scale, self.skew_correction)

    def standardise_and_impute_values(self, values: np.ndarray) -> np.ndarray:
        """Return the z-scores of `values` (rows, attributes), with a conditional sample for each missing value."""
        precision = np.linalg.inv(IMPUTATION_VARIANCE_FACTOR * self.covariances[-1])
        return impute_missing_values(
            self.standardise_values(values), self.mean, precision, np.random.default_rng(1)
        )

    @property
    def kernel_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first argument of `compute_neighbour_distances`."""
        return self.covariances, self.references, self.reference_counts


def _standardise_values(
    values: np.ndarray, centre: np.ndarray, scale: np.ndarray, skew_correction: np.ndarray
) -> np.ndarray:
    """Return z-scores rounded to single precision, which removes the rounding error of a unit conversion."""
    z_scores = np.clip((values - centre) / scale, -MAX_Z_SCORE, MAX_Z_SCORE)
    for j in np.flatnonzero(skew_correction):
        scaled = skew_correction[j] * z_scores[:, j]
        z_scores[:, j] = np.where(scaled > 0, np.log1p(np.abs(scaled)) / skew_correction[j], z_scores[:, j])
    return z_scores.astype(np.float32).astype(np.float64, order="C")


@compile_kernel
def compute_neighbour_distances(
    kernel_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    max_reference_count: int,
    observed_indices: np.ndarray,
    z_scores: np.ndarray,
    folds: np.ndarray,
    distances: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Write to `distances` the squared distance from each row of `z_scores` (rows, attributes) to its neighbours.

    These are among the first `max_reference_count` references in `kernel_arrays` for the row's entry in `folds`.
    Only the attributes at `observed_indices` are used. Unless `contributions` is empty, it receives each attribute's
    Shapley value in the squared distance, of shape (rows, attributes).
    """
    covariances, references, counts = kernel_arrays
    observed_count = len(observed_indices)
    cholesky, whitened = (
        np.empty((observed_count, observed_count)),
        np.empty((observed_count, min(max_reference_count, references.shape[2])), np.float32),
    )
    offsets, point = np.empty((NEIGHBOUR_COUNT, observed_count)), np.empty(observed_count)
    squared_distances, nearest = np.empty(whitened.shape[1], np.float32), np.empty(NEIGHBOUR_COUNT, np.int64)
    gram, gram_cholesky = (
        np.empty((NEIGHBOUR_COUNT, NEIGHBOUR_COUNT)),
        np.empty((NEIGHBOUR_COUNT, NEIGHBOUR_COUNT)),
    )
    weights, neighbour_indices = np.empty(NEIGHBOUR_COUNT), np.arange(NEIGHBOUR_COUNT)
    for fold in range(len(counts)):
        count, is_whitened = min(max_reference_count, counts[fold]), False
        neighbour_count = min(NEIGHBOUR_COUNT, count)
        for row in range(len(z_scores)):
            if folds[row] != fold:
                continue
            if not is_whitened:
                compute_cholesky_factor(covariances[fold], observed_indices, cholesky)
                _whiten_references(references[fold], count, observed_indices, cholesky, whitened)
                is_whitened = True
            for a in range(observed_count):
                point[a] = z_scores[row, observed_indices[a]]
            solve_lower_triangular(cholesky, point)
            _find_nearest_references(whitened, point, squared_distances[:count], nearest[:neighbour_count])
            for i in range(neighbour_count):
                for a in range(observed_count):
                    offsets[i, a] = point[a] - whitened[a, nearest[i]]
                for j in range(i + 1):
                    product = 0.0
                    for a in range(observed_count):
                        product += offsets[i, a] * offsets[j, a]
                    gram[i, j] = product if j < i else product * (1 + GRAM_REGULARISATION) + 1e-9
                weights[i] = 1.0
            # The minimum of w' G w for weights w that sum to 1 is 1 / (1' inv(G) 1).
            compute_cholesky_factor(gram, neighbour_indices[:neighbour_count], gram_cholesky)
            solve_lower_triangular(gram_cholesky, weights[:neighbour_count])
            total = 0.0
            for i in range(neighbour_count):
                total += weights[i] ** 2
            distances[row] = 1 / total
            if len(contributions):
                solve_upper_triangular(gram_cholesky, weights[:neighbour_count])
                _fill_shapley_values(
                    offsets, weights[:neighbour_count], total, cholesky, observed_indices, contributions[row]
                )


@compile_kernel
def _whiten_references(
    references: np.ndarray,
    count: int,
    observed_indices: np.ndarray,
    cholesky: np.ndarray,
    whitened: np.ndarray,
) -> None:
    for a in range(len(observed_indices)):
        out, source, scale = (
            whitened[a, :count],
            references[observed_indices[a]],
            np.float32(1 / cholesky[a, a]),
        )
        for r in range(count):
            out[r] = source[r] * scale
        for b in range(0, a - 3, 4):  # four terms in a pass, which saves loads and stores
            s0, s1 = np.float32(cholesky[a, b] * scale), np.float32(cholesky[a, b + 1] * scale)
            s2, s3 = np.float32(cholesky[a, b + 2] * scale), np.float32(cholesky[a, b + 3] * scale)
            row0, row1, row2, row3 = whitened[b], whitened[b + 1], whitened[b + 2], whitened[b + 3]
            for r in range(count):
                out[r] -= s0 * row0[r] + s1 * row1[r] + s2 * row2[r] + s3 * row3[r]
        for b in range(a - a % 4, a):
            previous_row, slope = whitened[b], np.float32(cholesky[a, b] / cholesky[a, a])
            for r in range(count):
                out[r] -= slope * previous_row[r]


@compile_kernel
def _find_nearest_references(
    whitened: np.ndarray, point: np.ndarray, squared_distances: np.ndarray, nearest: np.ndarray
) -> None:
    squared_distances[:] = 0.0
    for a in range(0, len(point) - 3, 4):  # four terms in a pass, which saves loads and stores
        x0, x1, x2, x3 = (
            np.float32(point[a]),
            np.float32(point[a + 1]),
            np.float32(point[a + 2]),
            np.float32(point[a + 3]),
        )
        row0, row1, row2, row3 = whitened[a], whitened[a + 1], whitened[a + 2], whitened[a + 3]
        for r in range(len(squared_distances)):
            d0, d1, d2, d3 = row0[r] - x0, row1[r] - x1, row2[r] - x2, row3[r] - x3
            squared_distances[r] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
    for a in range(len(point) - len(point) % 4, len(point)):
        coordinates, x = whitened[a], np.float32(point[a])
        for r in range(len(squared_distances)):
            squared_distances[r] += (coordinates[r] - x) * (coordinates[r] - x)
    # Positive floats sort as their bits do. With the index in the low bits, a minimum also gives the argmin.
    keys, index_mask = squared_distances.view(np.uint32), np.uint32(MAX_REFERENCE_ROWS - 1)
    for r in range(len(keys)):
        keys[r] = (keys[r] & ~index_mask) | np.uint32(r)
    lower_bound = np.uint32(0)
    for i in range(len(nearest)):
        min_key = np.uint32(0xFFFFFFFF)
        for r in range(len(keys)):
            min_key = min(
                min_key, np.uint32(keys[r] - lower_bound)
            )  # keys already selected underflow to large values
        nearest[i], lower_bound = (min_key + lower_bound) & index_mask, np.uint32(min_key + lower_bound + 1)


@compile_kernel
def _fill_shapley_values(
    offsets: np.ndarray,
    weights: np.ndarray,
    total: float,
    cholesky: np.ndarray,
    observed_indices: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """In r' P r, for a residual r and a precision P, attribute j has the Shapley value r_j (P r)_j."""
    whitened = np.zeros(len(observed_indices))
    for i in range(len(weights)):
        for a in range(len(observed_indices)):
            whitened[a] += weights[i] / total * offsets[i, a]
    for a in range(len(observed_indices)):
        contributions[observed_indices[a]] = 0.0
        for b in range(a + 1):
            contributions[observed_indices[a]] += cholesky[a, b] * whitened[b]
    solve_upper_triangular(cholesky, whitened)
    for a in range(len(observed_indices)):
        contributions[observed_indices[a]] *= whitened[a]
