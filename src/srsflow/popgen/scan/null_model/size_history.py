"""The expected spectrum and LD under piecewise-constant population sizes, and a least-squares fit of those sizes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import least_squares

# Epoch start times in N generations, where N is the constant size that gives the same diversity.
RELATIVE_EPOCH_STARTS = np.append(0, np.geomspace(0.005, 12, 17))
# The change in log size between epochs that is penalised like a residual of one standard error. Few lineages
# survive to the oldest epochs, whose sizes would otherwise be very sensitive to the slope of the spectrum.
LOG_SIZE_STEP_SCALES = np.where(RELATIVE_EPOCH_STARTS[1:] < 1.5, 0.5, 0.1)
RELATIVE_SIZE_RANGE = (1 / 300, 1000)  # relative to N
RECENT_COALESCENT_TIME = 0.1  # in units of 2N generations


def compute_survival_times(
    starts: np.ndarray,
    sizes: np.ndarray,
    pair_counts: np.ndarray,
    loss_rates: np.ndarray,
    min_age: float = 0.0,
) -> np.ndarray:
    """Return the expected generations in each epoch before the first event, of shape (cases, epochs).

    `starts` (generations) and diploid `sizes` define the epochs. In each case, the event is a coalescence among
    `pair_counts` pairs of lineages, or a competing event at `loss_rates` per generation. Only generations at least
    `min_age` ago are counted.
    """
    rate = pair_counts[:, None] / (2 * sizes) + loss_rates[:, None]
    durations = np.append(np.diff(starts), np.inf)
    cumulative_hazard = np.zeros_like(rate)
    np.cumsum(rate[:, :-1] * durations[:-1], axis=1, out=cumulative_hazard[:, 1:])
    skipped = np.clip(min_age - starts, 0, durations)
    return np.exp(-cumulative_hazard - rate * skipped) * -np.expm1(-rate * (durations - skipped)) / rate


def compute_effective_size(starts: np.ndarray, sizes: np.ndarray) -> float:
    """Return the constant size with the diversity of the epochs with `starts` (generations) and diploid `sizes`."""
    return float(compute_survival_times(starts, sizes, np.ones(1), np.zeros(1)).sum() / 2)


def compute_recent_size(starts: np.ndarray, sizes: np.ndarray) -> float:
    """Return the harmonic mean of the diploid `sizes` over the last RECENT_COALESCENT_TIME.

    `starts` are the epochs' starts in generations ago.
    """
    durations = np.append(np.diff(starts), 2 * sizes[-1])
    coalescent_times = np.append(0, np.cumsum(durations / (2 * sizes)))
    generations = np.interp(RECENT_COALESCENT_TIME, coalescent_times, np.append(0, np.cumsum(durations)))
    return float(generations / (2 * RECENT_COALESCENT_TIME))


@cache
def _compute_spectrum_weights(n: int) -> np.ndarray:
    """W of Polanski and Kimmel (2003), equations 13 to 15: a row for each count, a column for j from 2 to n."""
    b = np.arange(1, n)
    columns = [np.full(n - 1, 6 / (n + 1)), 30 * (n - 2 * b) / ((n + 1) * (n + 2))]
    for j in range(2, n - 1):
        older = -(1 + j) * (3 + 2 * j) * (n - j) / (j * (2 * j - 1) * (n + j + 1))
        columns.append(older * columns[-2] + (3 + 2 * j) * (n - 2 * b) / (j * (n + j + 1)) * columns[-1])
    return np.column_stack(columns)


def compute_folded_spectrum(
    starts: np.ndarray, sizes: np.ndarray, n: int, min_age: float = 0.0
) -> np.ndarray:
    """Return the expected SNP count at each minor allele count from 0, in `n` haplotypes at a mutation rate of 1.

    `starts` (generations) and diploid `sizes` define the epochs. Mutations are at least `min_age` generations old.
    """
    lineages = np.arange(2, n + 1)
    waiting_times = compute_survival_times(
        starts, sizes, lineages * (lineages - 1) / 2, np.zeros(n - 1), min_age
    ).sum(axis=1)
    derived = np.arange(1, n)
    return np.bincount(np.minimum(derived, n - derived), _compute_spectrum_weights(n) @ waiting_times)


def compute_linkage_probability(starts: np.ndarray, sizes: np.ndarray, morgans: np.ndarray) -> np.ndarray:
    """Return the probability that a pair coalesces before it recombines, at each distance in `morgans`.

    It approximates r² (Sved 1971). `starts` (generations) and diploid `sizes` define the epochs.
    """
    return compute_survival_times(starts, sizes, np.ones(len(morgans)), 2 * morgans) @ (0.5 / sizes)


def fit_regularised_sizes(
    compute_residuals: Callable[[np.ndarray, np.ndarray], np.ndarray],
    log_sizes: np.ndarray,
    others: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the squares of `compute_residuals(log_sizes, others)` plus a penalty on size changes.

    Residuals are in standard errors. Starts from the relative `log_sizes` and the unbounded parameters `others`, and
    returns their fitted values.
    """

    def compute_penalised_residuals(values: np.ndarray) -> np.ndarray:
        trial_log_sizes, trial_others = np.split(values, [len(log_sizes)])
        return np.append(
            compute_residuals(trial_log_sizes, trial_others), np.diff(trial_log_sizes) / LOG_SIZE_STEP_SCALES
        )

    low, high = (
        np.append(np.full(len(log_sizes), np.log(size)), np.full(len(others), bound))
        for size, bound in zip(RELATIVE_SIZE_RANGE, (-np.inf, np.inf), strict=True)
    )
    solution = least_squares(
        compute_penalised_residuals, np.append(log_sizes, others), bounds=(low, high), ftol=1e-4
    ).x
    return solution[: len(log_sizes)], solution[len(log_sizes) :]
