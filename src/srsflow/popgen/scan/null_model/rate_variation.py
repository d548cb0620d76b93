"""Estimate how the recombination rate, the mutation rate and the effective size vary along the genome."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW, GenomeSegment
from srsflow.popgen.scan.null_model.linked_selection import COLD_LENGTH_RANGE, LINKED_WINDOW_COUNT
from srsflow.popgen.scan.null_model.neutral_model import RATE_BLOCK_LENGTHS
from srsflow.popgen.scan.null_model.window_statistics import (
    ONE_WINDOW_LD_INDEX,
    VARIOGRAM_LAGS,
    WINDOWS_PER_BLOCK,
    WindowStatistics,
)

# Prior variances of the log rates at each of RATE_BLOCK_LENGTHS. A genome that is too short keeps them.
DEFAULT_RECOMBINATION_VARIANCES = np.array([0.8, 0.3, 0.15])
DEFAULT_MAP_RESIDUAL_VARIANCES = np.array([0.2, 0.05, 0.03])
DEFAULT_MUTATION_VARIANCES = np.array([0.02, 0.03, 0.02])
RECOMBINATION_PRIOR_SD, MUTATION_PRIOR_SD = 0.5, 0.1  # standard deviations around those priors
MAX_VARIANCE = 2.5
DEFAULT_BACKGROUND_LOAD, BACKGROUND_LOAD_PRIOR_SD, MAX_BACKGROUND_LOAD = 0.1, 0.2, 1.0
COVARIANCE_LAGS = range(3, 9)  # blocks; beyond the distance at which LD and diversity share a genealogy
DEFAULT_COLD_FRACTION, COLD_FRACTION_RANGE = 0.01, (0.005, 0.1)
COLD_DETECTION_RATE = 0.5  # the approximate fraction of a cold region's windows that have long-range LD


def estimate_recombination_variances(
    current_variances: np.ndarray,
    prior_variances: np.ndarray,
    observed: WindowStatistics,
    simulated: WindowStatistics,
    log_rates: np.ndarray,
) -> np.ndarray:
    """Return `current_variances` updated so that the LD variogram of `simulated` matches that of `observed`.

    `log_rates` are the true log rates of the simulated windows, which give the slope of LD on the rate. The result
    has one variance per RATE_BLOCK_LENGTHS, shrunk towards `prior_variances`.
    """
    linkage, rate = simulated.local_ld, simulated.compute_block_means(log_rates)
    finite_mask = np.isfinite(linkage)
    slope = np.clip(
        -np.cov(rate[finite_mask], linkage[finite_mask])[0, 1] / (rate[finite_mask].var() + 1e-9), 0.5, 2
    )
    residuals, errors = _compute_variogram_residuals(
        observed, observed.local_ld, simulated.compute_variogram(linkage)
    )
    return _solve_variances(
        residuals, errors, slope, current_variances, prior_variances, RECOMBINATION_PRIOR_SD
    )


def estimate_mutation_variances(
    current_variances: np.ndarray, observed: WindowStatistics, simulated: WindowStatistics
) -> np.ndarray:
    """Return `current_variances` updated so that the SNP density variogram of `simulated` matches `observed`."""
    residuals, errors = _compute_variogram_residuals(
        observed, observed.local_snp_density, simulated.compute_variogram(simulated.local_snp_density)
    )
    return _solve_variances(
        residuals, errors, 1, current_variances, DEFAULT_MUTATION_VARIANCES, MUTATION_PRIOR_SD
    )


def estimate_background_load(
    current_load: float, observed: WindowStatistics, simulated: WindowStatistics, relative_loads: np.ndarray
) -> float:
    """Return `current_load` updated so that LD and SNP density covary in `simulated` as they do in `observed`.

    Background selection lowers diversity where recombination is low, and a mutation rate does not change LD.
    `relative_loads` are the true loads of the simulated windows, which give the derivative of the covariance.
    """
    loads = simulated.compute_block_means(np.minimum(relative_loads, 1 + 2 / (current_load + 0.1)))
    derivative = min(
        _compute_lagged_covariance(simulated, loads, simulated.local_snp_density)
        - _compute_lagged_covariance(simulated, loads, simulated.local_ld),
        -0.05,
    )
    actual, expected = (
        _compute_lagged_covariance(statistics, statistics.local_ld, statistics.local_snp_density)
        for statistics in (observed, simulated)
    )
    independent_count = np.isfinite(observed.local_ld).sum() / COVARIANCE_LAGS.stop + 1
    error_variance = (
        observed.compute_variogram(observed.local_ld)[-1]
        * observed.compute_variogram(observed.local_snp_density)[-1]
        / independent_count
        / derivative**2
    )
    estimate = np.average(
        [current_load + (actual - expected) / derivative, DEFAULT_BACKGROUND_LOAD],
        weights=[BACKGROUND_LOAD_PRIOR_SD**2, error_variance],
    )
    return float(np.clip(estimate, 0, MAX_BACKGROUND_LOAD))


def _compute_lagged_covariance(statistics: WindowStatistics, first: np.ndarray, second: np.ndarray) -> float:
    """Return the covariance of the block values `first` and `second` at COVARIANCE_LAGS within a segment."""
    segment_index = statistics.segment_index[::WINDOWS_PER_BLOCK][: len(first)]
    finite_mask = np.isfinite(first + second)
    first, second = (
        values - values[finite_mask].sum() / max(finite_mask.sum(), 1) for values in (first, second)
    )
    products = np.concatenate(
        [
            (left[lag:] * right[:-lag])[segment_index[lag:] == segment_index[:-lag]]
            for lag in COVARIANCE_LAGS
            for left, right in ((first, second), (second, first))
        ]
    )
    return float(np.nansum(products) / (np.isfinite(products).sum() + 1))


def compute_gene_slope(statistics: WindowStatistics, segments: Sequence[GenomeSegment]) -> float:
    """Return the slope of the log SNP density in `statistics` on the relative gene density of their `segments`."""
    genic = np.concatenate([np.asarray(segment.genic_fraction) for segment in segments])
    smoothed = uniform_filter1d(genic.reshape(-1, CELLS_PER_WINDOW).mean(axis=1), LINKED_WINDOW_COUNT)
    blocks = np.array(
        [statistics.compute_block_means(smoothed / (genic.mean() + 1e-9)), statistics.local_snp_density]
    )
    variance, covariance = np.cov(blocks[:, np.isfinite(blocks[1])])[0]
    return float(covariance / (variance + 1e-3))


def estimate_cold_fraction(
    current_fraction: float, observed: WindowStatistics, simulated: WindowStatistics
) -> float:
    """Return `current_fraction` updated so that long-range LD is as frequent in `simulated` as in `observed`.

    All windows count, because cold regions resemble sweeps. Frequent sweeps therefore make the estimate conservative.
    """

    def compute_high_ld_fraction(statistics: WindowStatistics) -> float:
        sums, pair_counts = uniform_filter1d(statistics.ld_sums[:, :, -1], COLD_LENGTH_RANGE[0], axis=0).T
        return np.mean(sums > observed.mean_ld[ONE_WINDOW_LD_INDEX] * (pair_counts + 1))

    difference = compute_high_ld_fraction(observed) - compute_high_ld_fraction(simulated)
    return float(np.clip(current_fraction + difference / COLD_DETECTION_RATE, *COLD_FRACTION_RANGE))


def _compute_variogram_residuals(
    observed: WindowStatistics, blocks: np.ndarray, simulated_variogram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the observed minus the simulated variogram increments at each lag, and approximate standard errors."""
    variogram, block_count = observed.compute_variogram(blocks), np.isfinite(blocks).sum() + 1
    increments, spans = (
        np.diff(variogram, prepend=0),
        np.array([0, *VARIOGRAM_LAGS[1:], RATE_BLOCK_LENGTHS[-1] / WINDOWS_PER_BLOCK]),
    )
    errors = (variogram[-1] * np.sqrt(3) + np.abs(increments) * np.sqrt(spans)) / np.sqrt(block_count)
    return increments - np.diff(simulated_variogram, prepend=0), errors + 1e-6


def _solve_variances(
    residuals: np.ndarray,
    errors: np.ndarray,
    slope: float,
    current_variances: np.ndarray,
    prior_variances: np.ndarray,
    prior_sd: float,
) -> np.ndarray:
    """Fit non-negative variances to `residuals` by ridge regression towards `prior_variances`."""
    distances = np.append(1.5 * WINDOWS_PER_BLOCK * np.array(VARIOGRAM_LAGS) - 1, np.inf)
    different_block_probability = np.minimum(distances[:, None] / RATE_BLOCK_LENGTHS, 1)
    averaging_attenuation = RATE_BLOCK_LENGTHS / (RATE_BLOCK_LENGTHS + 1)
    jacobian = np.diff(slope**2 * different_block_probability * averaging_attenuation, axis=0, prepend=0)
    design = np.vstack([jacobian / errors[:, None], np.eye(len(current_variances)) / prior_sd])
    return np.minimum(
        nnls(
            design, np.append((residuals + jacobian @ current_variances) / errors, prior_variances / prior_sd)
        )[0],
        MAX_VARIANCE,
    )
