"""Estimation of the class frequencies of unlabelled rows, by black box shift estimation on probabilities."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from srsflow.model.conformal.error_limit import rescale_to_priors
from srsflow.model.conformal.thresholds import ThresholdEstimator

FALSE_ALARM_BOUND = 0.04  # for a table; Bernstein's inequality makes the actual rate several times lower
MIN_ODDS_RATIO = 1.3  # smaller changes are within the difference between the folds' models and the final one
FIXED_POINT_SCALE = 2**24  # probabilities are summed as integers, so that the row order has no effect


class FrequencyEstimate(NamedTuple):
    """Each array has shape (classes,)."""

    estimated: np.ndarray
    expected: np.ndarray  # the priors if they were given, and otherwise the training frequencies
    standard_errors: np.ndarray  # approximate
    is_shifted: bool

    @property
    def conservative_estimate(self) -> np.ndarray:
        """`estimated`, with each frequency that has risen raised by its standard error."""
        frequencies = self.estimated + self.standard_errors.clip(max=1) * (self.estimated > self.expected)
        return frequencies / frequencies.sum()


class ClassFrequencyEstimator:
    """Finds the mixture of the classes' out-of-fold probabilities that has the same mean as the new rows'."""

    def __init__(self, threshold_estimator: ThresholdEstimator) -> None:
        self._threshold_estimator, self._expected = (
            threshold_estimator,
            threshold_estimator.expected_frequencies,
        )
        self._row_counts = Counter[int]()  # by missingness bin, as missing values weaken the probabilities
        self._sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(self._expected), np.int64))

    def add_rows(self, probability: np.ndarray, missing_mask: np.ndarray) -> None:
        """Add rows with `probability` (classes, rows) and `missing_mask` (rows, attributes)."""
        bins = self._threshold_estimator.compute_missingness_bins(missing_mask)
        fixed_point = (self._rescale_probability(probability) * FIXED_POINT_SCALE).astype(np.int64)
        for missingness_bin in np.flatnonzero(np.bincount(bins)).tolist():
            row_mask = bins == missingness_bin
            self._row_counts[missingness_bin] += int(row_mask.sum())
            self._sums[missingness_bin] += fixed_point.sum(axis=1, where=row_mask)

    def estimate_frequencies(self) -> FrequencyEstimate:
        """Return the estimate from the rows that were added, of which there must be at least one."""
        estimator, expected, row_count = self._threshold_estimator, self._expected, self._row_counts.total()
        observed = np.sum(list(self._sums.values()), axis=0) / FIXED_POINT_SCALE / row_count
        # Entry [i, k] is the mean, or the mean square, of the probability of class i in rows of class k.
        means, mean_squares = np.sum(
            [
                count / row_count * self._compute_moments(key)
                for key, count in sorted(self._row_counts.items())
            ],
            axis=0,
        )
        active_mask, estimated = expected > 0, np.zeros(len(expected))
        # A frequency of 0 cannot be told from less than one row.
        estimated[active_mask] = np.linalg.lstsq(means[:, active_mask], observed)[0].clip(
            min=0.5 / (row_count + 1)
        )
        estimated /= estimated.sum()

        null_means = means @ expected
        row_variances = (mean_squares @ expected - null_means**2).clip(min=1e-12)
        if estimator.class_frequencies is None:  # the training frequencies are a sample too
            training_variances = row_variances / len(estimator.labels)
        else:
            class_counts = np.bincount(estimator.labels, minlength=len(expected)).clip(min=1)
            training_variances = (mean_squares - means**2).clip(min=0) @ (expected**2 / class_counts)
        variances, differences = row_variances / row_count + training_variances, observed - null_means
        max_steps = np.where(differences > 0, 1 - null_means, null_means) / min(
            row_count, len(estimator.labels)
        )
        exponents = differences**2 / (2 * variances + 2 / 3 * max_steps * np.abs(differences))
        test_count = 2 * active_mask.sum() if active_mask.sum() > 2 else 2
        ratios = estimated[active_mask] / expected[active_mask]
        gradients = (means.diagonal() - null_means) / (1 - expected).clip(min=1e-12)
        return FrequencyEstimate(
            estimated,
            expected,
            np.sqrt(variances) / gradients.clip(min=1e-12) * active_mask,
            bool(
                exponents.max() > math.log(test_count / FALSE_ALARM_BOUND)
                and ratios.max() >= MIN_ODDS_RATIO * ratios.min()
            ),
        )

    def _rescale_probability(self, probability: np.ndarray) -> np.ndarray:
        """If calibrated, the result has the mean `_expected`, whichever attributes are missing."""
        return rescale_to_priors(
            probability.clip(min=1e-100), self._threshold_estimator.priors, self._expected
        )

    def _compute_moments(self, missingness_bin: int) -> np.ndarray:
        estimator = self._threshold_estimator
        sample = estimator.get_calibration_sample(missingness_bin) or estimator.get_calibration_sample(0)
        assert sample is not None
        probability = self._rescale_probability(sample.probability)
        class_mask = sample.labels[:, np.newaxis] == np.arange(len(probability))
        return np.array([probability, probability**2]) @ (class_mask / class_mask.sum(axis=0).clip(min=1))
