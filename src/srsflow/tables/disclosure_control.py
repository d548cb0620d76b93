"""Statistical disclosure control: summaries in which no number depends on fewer than MIN_DISCLOSED_COUNT rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from srsflow.tables.table import MIN_DISCLOSED_COUNT

SUPPRESSED_FRACTION = 0.12  # of a bivariate Gaussian sample, in bins below MIN_DISCLOSED_COUNT
IQR_PER_SD = 1.349


def compute_smoothed_quantiles(values: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Return the quantiles of `values` at `fractions`, each the mean of MIN_DISCLOSED_COUNT order statistics.

    An ordinary quantile is one subject's value. `values` is 1-D, without NaN, and at least that long.
    """
    sorted_values = np.sort(values)
    start_indices = np.round(np.multiply(fractions, len(values)) - MIN_DISCLOSED_COUNT / 2).astype(int)
    start_indices = np.clip(start_indices, 0, len(values) - MIN_DISCLOSED_COUNT)
    windows = sorted_values[start_indices[:, np.newaxis] + np.arange(MIN_DISCLOSED_COUNT)]
    return windows.mean(axis=1).clip(windows[:, 0], windows[:, -1])  # the mean of tied values is exact


def compute_median(values: np.ndarray) -> float:
    """Return the smoothed median of `values`, or NaN if they are fewer than MIN_DISCLOSED_COUNT."""
    return (
        float(compute_smoothed_quantiles(values, [0.5])[0]) if len(values) >= MIN_DISCLOSED_COUNT else np.nan
    )


def merge_small_bins(bin_indices: np.ndarray) -> np.ndarray:
    """Merge adjacent bins until each has at least MIN_DISCLOSED_COUNT rows, or only one is left.

    `bin_indices` has each row's non-negative bin index. Returns the lowest bin index of each row's merged bin.
    """
    starts = np.array(_find_merged_edges(np.bincount(bin_indices))[:-1])
    return starts[np.searchsorted(starts, bin_indices, side="right") - 1]


def _find_merged_edges(counts: np.ndarray) -> list[int]:
    """Return the indices of the bin edges to retain so that each count is at least MIN_DISCLOSED_COUNT."""
    cumulative = np.concatenate([[0], np.cumsum(counts)])
    edge_indices = [0]
    for edge_index in range(1, len(counts)):
        if (
            min(
                cumulative[edge_index] - cumulative[edge_indices[-1]], cumulative[-1] - cumulative[edge_index]
            )
            >= MIN_DISCLOSED_COUNT
        ):
            edge_indices.append(edge_index)
    return [*edge_indices, len(counts)]


def compute_merged_histogram(values: np.ndarray, edges: np.ndarray) -> pd.DataFrame:
    """Return the histogram of `values` over `edges`, with small bins merged, as columns from, to and people.

    The outer bins include the values beyond them.
    """
    counts, _ = np.histogram(np.clip(values, edges[0], edges[-1]), edges)
    edge_indices = _find_merged_edges(counts)
    subject_counts = np.add.reduceat(counts, edge_indices[:-1])
    return pd.DataFrame(
        {"from": edges[edge_indices[:-1]], "to": edges[edge_indices[1:]], "people": subject_counts}
    )


def compute_plane_bins(points: np.ndarray) -> pd.DataFrame:
    """Return the centre, size, count and fraction of each disclosable 2-D bin of `points`, of shape (rows, 2).

    A Gaussian sample of n rows, in bins w standard deviations wide, has a fraction 2 pi k / (n w^2) in bins of
    fewer than k rows, so smaller cohorts get coarser bins. In large ones the width shrinks only as the fourth
    root of n, as in Scott's rule, or the counts would be mostly noise.
    """
    points = points[~np.isnan(points).any(axis=1)]
    if len(points) < MIN_DISCLOSED_COUNT:
        return pd.DataFrame(columns=["x", "y", "width", "height", "people", "share"], dtype=float)
    lower_quartile, median, upper_quartile = np.transpose(
        [compute_smoothed_quantiles(axis, [0.25, 0.5, 0.75]) for axis in points.T]
    )
    standard_deviation = np.where(
        upper_quartile > lower_quartile, (upper_quartile - lower_quartile) / IQR_PER_SD, points.std(axis=0)
    )
    width = max(
        np.sqrt(2 * np.pi * MIN_DISCLOSED_COUNT / (SUPPRESSED_FRACTION * len(points))),
        5 * len(points) ** -0.25,
    )
    bin_size = width * np.where(standard_deviation > 0, standard_deviation, 1)
    bins = pd.DataFrame(np.round((points - median) / bin_size)).value_counts().sort_index()
    bins = bins[bins >= MIN_DISCLOSED_COUNT]
    x, y = (median + bin_size * bins.index.to_frame().to_numpy()).T
    subject_counts = bins.to_numpy()
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "width": bin_size[0],
            "height": bin_size[1],
            "people": subject_counts,
            "share": subject_counts / len(points),
        }
    )


def round_small_counts(counts: np.ndarray) -> np.ndarray:
    """Return `counts`, all rounded if any is small, since their sum is known and would disclose it."""
    if ((counts > 0) & (counts < MIN_DISCLOSED_COUNT)).any():
        return MIN_DISCLOSED_COUNT * np.round(counts / MIN_DISCLOSED_COUNT).astype(int)
    return counts
