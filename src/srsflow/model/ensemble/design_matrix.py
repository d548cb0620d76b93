"""The design matrix of the regression and the trees: unit-invariant, with compressed tails and imputed values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from srsflow.model.swifr.disclosure import count_combinations, smooth_small_counts
from srsflow.numerics.association import compute_chi_squared
from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.numerics.gaussian import fit_gaussian, impute_missing_values

NUMERIC_COLUMN, MISSING_INDICATOR_COLUMN = -1, -2  # in `DesignMatrixEncoder.level_indices`
MAX_Z_SCORE = 6.0  # standard deviations
PRIOR_ROW_COUNT = 10
MAX_COVARIANCE_COLUMNS = 400  # a wider design uses mean imputation
# A missing indicator is added if (chi-squared - df) / sqrt(df) for missingness against class exceeds this.
INFORMATIVE_MISSINGNESS_THRESHOLD = 8.0


@dataclass(frozen=True)
class DesignMatrixEncoder:
    """Every field but `precision` has an entry for each column."""

    attribute_indices: np.ndarray  # the source attribute
    level_indices: np.ndarray  # the level of an indicator, or NUMERIC_COLUMN, or MISSING_INDICATOR_COLUMN
    centre: np.ndarray  # a number x becomes asinh((x - centre) / width)
    width: np.ndarray
    mean: np.ndarray  # every column is then standardised
    scale: np.ndarray
    precision: np.ndarray  # of the standardised columns; empty above MAX_COVARIANCE_COLUMNS

    @classmethod
    def fit(cls, values: np.ndarray, labels: np.ndarray, level_counts: np.ndarray) -> Self:
        """Fit to `values`, of shape (rows, attributes), and class indices `labels`.

        `level_counts` has each attribute's number of levels, and 0 for a numeric attribute.
        """
        columns = []
        for j, (column, level_count) in enumerate(zip(values.T, level_counts, strict=True)):
            missing_mask = np.isnan(column)
            if level_count:
                columns += [
                    (j, level, 0.0, 1.0) for level in range(1 if level_count == 2 else 0, level_count)
                ]
            else:
                columns.append((j, NUMERIC_COLUMN, *_estimate_centre_and_width(column[~missing_mask])))
            statistic, degrees_of_freedom = (
                compute_chi_squared(missing_mask.astype(int), labels)
                if missing_mask.sum() >= MIN_SUPPORT
                else (0, 0)
            )
            if statistic - degrees_of_freedom > INFORMATIVE_MISSINGNESS_THRESHOLD * np.sqrt(
                degrees_of_freedom
            ):
                columns.append((j, MISSING_INDICATOR_COLUMN, 0.0, 1.0))
        attribute, level, centre, width = map(np.array, zip(*columns, strict=True))
        column_count = len(columns)
        design = cls(
            attribute, level, centre, width, np.zeros(column_count), np.ones(column_count), np.empty((0, 0))
        )
        raw = np.ma.masked_invalid(design._expand_columns(values))
        standard_deviation = raw.std(axis=0).filled(0)
        # Indicators are not scaled: standardising a rare level would weaken the regression's penalty on it.
        scale = np.where((level == NUMERIC_COLUMN) & (standard_deviation > 1e-9), standard_deviation, 1)
        design = replace(design, mean=raw.mean(axis=0).filled(0), scale=scale)
        if column_count > MAX_COVARIANCE_COLUMNS:
            return design
        mean, covariance = fit_gaussian(design._standardise_columns(values), PRIOR_ROW_COUNT)
        covariance = design._smooth_covariance(covariance, values)
        return replace(design, mean=design.mean + mean * scale, precision=np.linalg.inv(covariance))

    def build_design_matrix(self, values: np.ndarray) -> np.ndarray:
        """Return the design matrix of `values`, of shape (columns, rows).

        It is float32, which removes the rounding differences that a change of units causes.
        """
        standardised = self._standardise_columns(values)
        standardised = (
            impute_missing_values(standardised, np.zeros(standardised.shape[1]), self.precision)
            if len(self.precision)
            else np.nan_to_num(standardised)
        )
        return standardised.T.astype(np.float32, order="C")

    def select_products(self, values: np.ndarray) -> np.ndarray:
        """Return the mask, of shape (columns, columns), of the products that may have a coefficient.

        `values` are the training rows. A coefficient would show whether any row has a rare combination of levels.
        """
        mask = np.ones((len(self.level_indices), len(self.level_indices)), dtype=bool)
        for x_columns, y_columns, _ in self._find_small_tables(values):
            mask[np.ix_(x_columns, y_columns)] = False
        return mask & mask.T

    def _smooth_covariance(self, covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return `covariance` as if the counts of each two categories were those of `smooth_small_counts`."""
        change = np.zeros(covariance.shape)
        for x_columns, y_columns, table in self._find_small_tables(values):
            difference = smooth_small_counts(table) - table
            change[np.ix_(x_columns, y_columns)] = difference[
                np.ix_(self.level_indices[x_columns], self.level_indices[y_columns])
            ]
        if not change.any():
            return covariance
        # The change can make the matrix indefinite. The lower bound is the contribution of PRIOR_ROW_COUNT.
        total_rows = len(values) + PRIOR_ROW_COUNT
        eigenvalues, vectors = np.linalg.eigh(covariance + (change + change.T) / total_rows)
        min_eigenvalue = covariance.diagonal().min() * PRIOR_ROW_COUNT / total_rows
        return (vectors * np.maximum(np.abs(eigenvalues), min_eigenvalue)) @ vectors.T

    def _find_small_tables(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the column indices and the contingency table of each two categories with a count below MIN_SUPPORT."""
        is_level = self.level_indices >= 0
        columns = {
            j: np.flatnonzero(is_level & (self.attribute_indices == j))
            for j in np.unique(self.attribute_indices[is_level])
        }
        for (i, x_columns), (j, y_columns) in combinations(columns.items(), 2):
            sizes = self.level_indices[[x_columns[-1], y_columns[-1]]] + 1
            if (table := count_combinations(values[:, i], values[:, j], *sizes)).min() < MIN_SUPPORT:
                yield x_columns, y_columns, table

    def _standardise_columns(self, values: np.ndarray) -> np.ndarray:
        standardised = np.clip(
            (self._expand_columns(values) - self.mean) / self.scale, -MAX_Z_SCORE, MAX_Z_SCORE
        )
        return standardised.astype(np.float32).astype(np.float64)

    def _expand_columns(self, values: np.ndarray) -> np.ndarray:
        source = values[:, self.attribute_indices]
        with np.errstate(over="ignore"):
            raw = np.arcsinh((source - self.centre) / self.width)
        for column in np.flatnonzero(self.level_indices != NUMERIC_COLUMN):
            missing_mask, level = np.isnan(source[:, column]), self.level_indices[column]
            raw[:, column] = (
                missing_mask
                if level == MISSING_INDICATOR_COLUMN
                else np.where(missing_mask, np.nan, source[:, column] == level)
            )
        return raw


def _estimate_centre_and_width(observed: np.ndarray) -> tuple[float, float]:
    """Use winsorised moments, since a median or a quantile would disclose a subject's value."""
    if not len(observed) or observed.min() == observed.max():
        return (observed[0], abs(observed[0]) or 1.0) if len(observed) else (0.0, 1.0)
    winsorised = np.clip(observed, *np.quantile(observed, [0.1, 0.9]))
    return (
        (winsorised.mean(), 1.5 * winsorised.std())
        if winsorised.min() < winsorised.max()
        else (observed.mean(), observed.std())
    )
