"""Log transformation, standardisation and median imputation of feature abundances."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from srsflow.numerics.missing import compute_median
from srsflow.preprocessing.abundances import convert_to_abundances, convert_to_scale


@dataclass(frozen=True)
class FeatureScaler:
    """Log transform and standardisation, fitted to the training samples. Each array has shape (features,)."""

    input_scale: str  # of the user's files
    zero_replacement: np.ndarray | None  # replaces 0 before the logarithm; None if no logarithm is taken
    mean: np.ndarray
    standard_deviation: np.ndarray
    fill_values: np.ndarray  # the standardised median, which replaces a missing value for the trees

    @classmethod
    def fit(cls, abundances: np.ndarray, scale: str) -> Self:
        """Fit to `abundances`, of shape (samples, features), converted from files on the given `scale`."""
        zero_replacement = (
            None if scale == "other" else np.nanmin(np.where(abundances > 0, abundances, np.nan), axis=0) / 2
        )
        if (
            zero_replacement is not None
        ):  # it and the median are rounded, or they would disclose one sample's values
            zero_replacement = 2 ** np.round(np.log2(zero_replacement))
        log_values = _apply_log_transform(abundances, zero_replacement)
        median = compute_median(log_values)
        imputed = np.where(np.isnan(log_values), median, log_values)
        mean, standard_deviation = imputed.mean(axis=0), imputed.std(axis=0)
        return cls(
            scale,
            zero_replacement,
            mean,
            standard_deviation,
            np.round(8 * (median - mean) / standard_deviation) / 8,
        )

    def scale_abundances(self, values: np.ndarray) -> np.ndarray:
        """Return the abundances `values`, log-transformed and standardised. NaN is preserved."""
        return (_apply_log_transform(values, self.zero_replacement) - self.mean) / self.standard_deviation

    def scale_input_values(self, values: np.ndarray) -> np.ndarray:
        """Like `scale_abundances`, for `values` on `input_scale`. Another scale gives unreliable outliers."""
        with np.errstate(over="ignore"):
            return self.scale_abundances(
                np.minimum(convert_to_abundances(values, self.input_scale), np.finfo(float).max)
            )

    def restore_input_values(self, scaled: np.ndarray) -> np.ndarray:
        """Return `scaled` on `input_scale`: the inverse of `scale_input_values`."""
        log_values = scaled * self.standard_deviation + self.mean
        return (
            log_values if self.zero_replacement is None else convert_to_scale(2**log_values, self.input_scale)
        )

    def impute_missing_values(self, scaled: np.ndarray) -> np.ndarray:
        """Return `scaled` with `fill_values` in place of NaN."""
        return np.where(np.isnan(scaled), self.fill_values, scaled)


def _apply_log_transform(values: np.ndarray, zero_replacement: np.ndarray | None) -> np.ndarray:
    return values if zero_replacement is None else np.log2(np.where(values == 0, zero_replacement, values))
