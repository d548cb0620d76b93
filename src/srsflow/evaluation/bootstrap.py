"""The Bayesian cluster bootstrap (Rubin 1981), with one extreme pseudo-observation for each limit.

Resamples are weights on groups, so one sparse product evaluates hundreds of them. A plain bootstrap cannot produce an
error that the sample lacks, so its intervals are too narrow for rare classes and near-perfect models. With the
pseudo-observation, the interval of a proportion is that of Clopper and Pearson.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from srsflow.numerics.folds import count_classes_by_group, encode_groups
from srsflow.numerics.proportions import (
    CONFIDENCE_LEVEL,
    NO_INTERVAL,
    count_effective_groups,
    estimate_proportion,
)

MIN_GROUP_COUNT = 5  # for the interval of a mean whose range is unknown
MAX_RESAMPLE_COUNT = 1000
MIN_RESAMPLE_COUNT = 200  # for the largest tables, whose intervals are narrow
MAX_TOTAL_DRAWS = 750_000  # rows times resamples; the resample count is reduced to stay below it
DRAWS_PER_BATCH = 100_000
# Each fold trains the other folds' models, which up to doubles the variance of a cross-validated metric.
CV_VARIANCE_INFLATION = 2


def resample_statistics[Key](
    compute_statistics: Callable[[np.ndarray], Mapping[Key, np.ndarray]],
    group_codes: np.ndarray,
    seed: int,
    variance_inflation: float = 1,
) -> dict[Key, np.ndarray]:
    """Return the bootstrap distribution of each statistic, of shape (..., resamples), by key.

    `compute_statistics` maps weights of shape (groups, resamples) to such arrays. `group_codes` has shape (rows,).
    The weights are drawn with `seed`, and have mean 1 and variance `variance_inflation`.
    """
    resample_count = int(np.clip(MAX_TOTAL_DRAWS // len(group_codes), MIN_RESAMPLE_COUNT, MAX_RESAMPLE_COUNT))
    rng, group_count = np.random.default_rng(seed), group_codes.max() + 1
    batch_size, batches = max(DRAWS_PER_BATCH // group_count, 8), []
    for batch_start in range(0, resample_count, batch_size):
        shape = group_count, min(batch_size, resample_count - batch_start)
        batches.append(compute_statistics(rng.gamma(1 / variance_inflation, variance_inflation, shape)))
    return {key: np.concatenate([batch[key] for batch in batches], axis=-1) for key in batches[0]}


def compute_resampled_interval(
    resampled: np.ndarray, trial_count: float, bounds: tuple[Any, Any] = (0, 1)
) -> tuple[Any, Any]:
    """Return the 95% limits `(low, high)` from the bootstrap distribution `resampled`, of shape (..., resamples).

    The statistic is treated as a mean of `trial_count` observations within `bounds`, which broadcast against
    `resampled`. Each limit is a percentile after adding one observation at that bound.
    """
    if not trial_count:
        return NO_INTERVAL
    resample_count = resampled.shape[-1]
    # Exponential quantiles serve as random weights, because the resamples are in random order.
    weights = -np.log((np.arange(resample_count) + 0.5) / resample_count)
    tail_index = max(round((resample_count + 1) * (1 - CONFIDENCE_LEVEL) / 2) - 1, 0)
    low, high = (
        np.sort(resampled + (bound - resampled) * (weights / (trial_count + weights)))[..., index]
        for bound, index in zip(bounds, (tail_index, -1 - tail_index), strict=True)
    )
    return low[()], high[()]


def compute_auc_effective_size(positive_count: float, negative_count: float) -> float:
    """Return the binomial trial count with the null variance of a ROC AUC on `positive_count` and `negative_count`.

    The resulting interval is conservative when the classes differ.
    """
    return 3 * positive_count * negative_count / (positive_count + negative_count + 1)


def build_count_matrix(cell_indices: np.ndarray, cell_count: int, group_codes: np.ndarray) -> csc_array:
    """Count rows by `cell_indices` and `group_codes`, as a sparse matrix of shape (`cell_count`, groups).

    Its product with bootstrap weights is the count of each cell in each resample.
    """
    return csc_array(
        (np.ones(len(cell_indices)), (cell_indices, group_codes)), shape=(cell_count, group_codes.max() + 1)
    )


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, with NaN where `denominator` is not positive."""
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0)


def compute_mean_with_interval(
    values: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
    labels: np.ndarray | None = None,
    *,
    bounds: tuple[float, float] | None = None,
    variance_inflation: float = 1,
) -> tuple[float, float, float]:
    """Return `(mean, low, high)` of `values`, shape (rows,), resampling `groups` with `seed`.

    Args:
        labels: Strata whose sizes are held fixed. Only for `values` that are weighted to balance the classes.
        bounds: The possible range of a value. By default it is the observed range, and the interval is NaN for
            constant values or fewer than MIN_GROUP_COUNT groups. Boolean `values` get Wilson's interval.
        variance_inflation: A factor on the variance, such as CV_VARIANCE_INFLATION.
    """
    group_codes = encode_groups(groups, len(values))
    if values.dtype == bool:
        return estimate_proportion(values, group_codes, variance_inflation)
    group_sums, group_sizes = np.bincount(group_codes, values), np.bincount(group_codes)
    if bounds is None and (len(group_sizes) < MIN_GROUP_COUNT or not np.ptp(values)):
        return np.mean(values), *NO_INTERVAL
    strata = np.zeros(len(values)) if labels is None else labels
    group_strata = (count_classes_by_group(strata, group_codes) > 0).argmax(axis=1)
    membership = group_strata == np.unique(group_strata)[:, np.newaxis]
    stratum_sums, stratum_sizes = membership * group_sums, membership * group_sizes.astype(float)
    stratum_fractions = stratum_sizes.sum(axis=1) / len(values)
    resampled = resample_statistics(
        lambda weights: {"mean": stratum_fractions @ (stratum_sums @ weights / (stratum_sizes @ weights))},
        group_codes,
        seed,
        variance_inflation,
    )
    return np.mean(values), *compute_resampled_interval(
        resampled["mean"],
        count_effective_groups(group_codes) / variance_inflation,
        bounds or (values.min(), values.max()),
    )
