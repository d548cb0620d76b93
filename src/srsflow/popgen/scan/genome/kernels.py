"""Numba kernels for the window statistics that sum over pairs of haplotypes or pairs of SNPs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from srsflow.utils.jit import njit

# A pair is similar if its difference count is at most this fraction of the mean over all pairs.
SIMILARITY_THRESHOLDS = (0.0, 0.05, 0.15, 0.4)
CLUSTERED_THRESHOLD_COUNT = 3  # number of leading thresholds that also get cluster statistics
SHARING_SUMMARY_COUNT = len(SIMILARITY_THRESHOLDS) + 3 * CLUSTERED_THRESHOLD_COUNT + 2
MAX_WINDOW_DIFFERENCES = 900  # per pair and window, so that the sum over the longest flanks fits int16
SIMD_LANE_COUNT = 32  # rows are padded to a multiple of this
MIN_CALLED_COUNT = 6


class LinkageSites(NamedTuple):
    """The SNPs between which the kernels compute linkage, with one bit per haplotype."""

    position: np.ndarray  # (sites,): bp, ascending
    alleles: np.ndarray  # (sites, words)
    mates: np.ndarray  # (sites, words): the individual's other allele if unphased, else 0
    called: np.ndarray  # (sites, words)
    ploidy: int  # 2 if unphased, else 1


def _define_popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


_count_bits: Any = intrinsic(_define_popcount)  # the CPU's popcount instruction


@njit(cache=True, nogil=True)
def _add_differences(
    first_state: np.ndarray, second_state: np.ndarray, bits: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """Write `before` plus one window's pairwise difference counts to `after`. Return their mean."""
    row_count, width = before.shape
    has_first, has_second = np.empty(width, np.uint64), np.empty(width, np.uint64)
    differences = np.zeros((row_count, width), np.int16)
    for first in range(0, min(len(first_state), 64 * 500), 64):
        has_first[:], has_second[:] = 0, 0
        for site in range(first, min(first + 64, len(first_state))):
            shift = np.uint64(site - first)
            for row in range(row_count):
                word, bit = bits[row] >> np.uint64(6), bits[row] & np.uint64(63)
                has_first[row] |= (first_state[site, word] >> bit & np.uint64(1)) << shift
                has_second[row] |= (second_state[site, word] >> bit & np.uint64(1)) << shift
        for row in range(row_count):
            row_first, row_second = has_first[row], has_second[row]
            for column in range(width):
                differences[row, column] += _count_bits(
                    row_first & has_second[column] | row_second & has_first[column]
                )
    total, flat = 0, differences.ravel()
    for pair in range(len(flat)):
        total += flat[pair]
    for row in range(row_count):
        differences[row, row] = MAX_WINDOW_DIFFERENCES  # excludes self-pairs from the similar pairs
    old, new = before.ravel(), after.ravel()
    for pair in range(len(flat)):
        new[pair] = old[pair] + min(flat[pair], np.int16(MAX_WINDOW_DIFFERENCES))
    return total / (row_count * (row_count - 1))


@njit(cache=True, nogil=True, error_model="numpy")
def _summarise_differences(before: np.ndarray, after: np.ndarray, mean: float, out: np.ndarray) -> None:
    row_count, width = before.shape
    limit_0, limit_1, limit_2, limit_3 = [
        np.int16(min(fraction * mean, MAX_WINDOW_DIFFERENCES - 1)) for fraction in SIMILARITY_THRESHOLDS
    ]
    neighbour_counts = np.zeros((len(SIMILARITY_THRESHOLDS), width), np.int16)
    min_differences = np.full(width, 32767, np.int16)
    for row in range(row_count):
        for column in range(width):
            differences = np.int16(after[row, column] - before[row, column])
            neighbour_counts[0, column] += differences <= limit_0
            neighbour_counts[1, column] += differences <= limit_1
            neighbour_counts[2, column] += differences <= limit_2
            neighbour_counts[3, column] += differences <= limit_3
            min_differences[column] = min(min_differences[column], differences)
    for level in range(len(SIMILARITY_THRESHOLDS)):
        pair_count, max_neighbour_count, cluster_count, isolated_count = 0, 0, 0.0, 0
        for row in range(row_count):
            count = neighbour_counts[level, row]
            pair_count, max_neighbour_count, isolated_count = (
                pair_count + count,
                max(max_neighbour_count, count),
                isolated_count + (count == 0),
            )
            cluster_count += 1 / (1 + count)
        out[level] = math.log((pair_count + row_count / 10) / row_count**2)
        if level < CLUSTERED_THRESHOLD_COUNT:
            first = len(SIMILARITY_THRESHOLDS) + 3 * level
            out[first] = math.sqrt(max_neighbour_count / row_count)
            out[first + 1] = math.log(cluster_count / row_count)
            out[first + 2] = math.sqrt(isolated_count / row_count)
    distance_sum = 0.0
    for row in range(row_count):
        distance_sum += math.sqrt(min_differences[row] / (mean + 1))
    out[-2], out[-1] = distance_sum / row_count, math.log(mean + 0.1)


@njit(cache=True, nogil=True)
def summarise_sharing(
    first_state: np.ndarray,
    second_state: np.ndarray,
    row_bits: np.ndarray,
    bounds: np.ndarray,
    flank_lengths: np.ndarray,
) -> np.ndarray:
    """Summarise pairwise similarity within each of `flank_lengths` (ascending, in windows) of each window.

    Rows are the haplotypes or individuals at the bit indices `row_bits`. Two rows differ at a site if one has its bit
    set in `first_state` and the other in `second_state`, both of shape (sites, words). Window w has the sites
    `bounds[w]:bounds[w + 1]`.

    Returns shape (windows, flank lengths, SHARING_SUMMARY_COUNT): the log fraction of similar pairs at each of
    SIMILARITY_THRESHOLDS; for the first CLUSTERED_THRESHOLD_COUNT, the largest cluster, the cluster count and the
    fraction of isolated rows; the nearest-neighbour distance; and the log mean difference count.
    """
    window_count, row_count, max_flank_length = len(bounds) - 1, len(row_bits), flank_lengths[-1]
    ring_size = 2 * max_flank_length + 2
    # A ring buffer of cumulative sums. They overflow int16, but their differences remain exact.
    totals = np.zeros((ring_size, row_count, -(-row_count // SIMD_LANE_COUNT) * SIMD_LANE_COUNT), np.int16)
    cumulative_means = np.zeros(window_count + 1)
    out = np.empty((window_count, len(flank_lengths), SHARING_SUMMARY_COUNT), np.float32)
    for newest in range(window_count + max_flank_length):
        if newest < window_count:
            first, stop = bounds[newest], bounds[newest + 1]
            cumulative_means[newest + 1] = cumulative_means[newest] + _add_differences(
                first_state[first:stop],
                second_state[first:stop],
                row_bits,
                totals[newest % ring_size],
                totals[(newest + 1) % ring_size],
            )
        for index, flank_length in enumerate(flank_lengths):
            if 0 <= newest - flank_length < window_count:
                first, stop = max(newest - 2 * flank_length, 0), min(newest + 1, window_count)
                mean = cumulative_means[stop] - cumulative_means[first]
                _summarise_differences(
                    totals[first % ring_size],
                    totals[stop % ring_size],
                    mean,
                    out[newest - flank_length, index],
                )
    return out


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _compute_r2(
    alleles: np.ndarray, mates: np.ndarray, called: np.ndarray, site: int, other_site: int, ploidy: int
) -> float:
    """Return the bias-corrected r² of two sites. The arrays are the fields of `LinkageSites`."""
    n = x = y = xx = yy = xy = 0
    for word in range(alleles.shape[1]):
        both_called = called[site, word] & called[other_site, word]
        a, b = alleles[site, word] & both_called, alleles[other_site, word] & both_called
        n, x, y = n + _count_bits(both_called), x + _count_bits(a), y + _count_bits(b)
        xx, yy = xx + _count_bits(a & mates[site, word]), yy + _count_bits(b & mates[other_site, word])
        xy += _count_bits(a & b) + _count_bits(a & mates[other_site, word])
    n //= ploidy
    variance_product = (n * (x + xx) - x * x) * (n * (y + yy) - y * y)
    if n < MIN_CALLED_COUNT or variance_product <= 0:
        return 0.0
    return ((n * xy - x * y) ** 2 / variance_product * (n - 1) - 1) / (n - 2)


@njit(cache=True, nogil=True)
def sum_r2_by_distance(
    sites: LinkageSites, distances: np.ndarray, window_length: float, window_count: int
) -> np.ndarray:
    """Sum r² and count pairs of `sites` by the window of their midpoint. Returns shape (2, `window_count`, distances).

    For each of `distances`, a site is paired with the first site at least that far downstream, unless it is twice as
    far or more. `distances` and `window_length` are in bp.
    """
    position, alleles, mates, called, ploidy = sites
    sums = np.zeros((2, window_count, len(distances)))
    for index, distance in enumerate(distances):
        other_site = 0
        for site in range(len(position)):
            while other_site < len(position) and position[other_site] < position[site] + distance:
                other_site += 1
            if other_site < len(position) and position[other_site] < position[site] + 2 * distance:
                midpoint_window = int((position[site] + position[other_site]) / (2 * window_length))
                sums[0, midpoint_window, index] += _compute_r2(
                    alleles, mates, called, site, other_site, ploidy
                )
                sums[1, midpoint_window, index] += 1
    return sums


@njit(cache=True, nogil=True)
def sum_neighbour_r4(sites: LinkageSites, distances: np.ndarray) -> np.ndarray:
    """Sum r⁴ between each of `sites` and its neighbours within each of `distances` (bp, ascending).

    Returns shape (sites, distances). The sum approximates the site's number of perfect LD proxies.
    """
    position, alleles, mates, called, ploidy = sites
    sums = np.zeros((len(position), len(distances)))
    for site in range(len(position)):
        other_site = site + 1
        while other_site < len(position) and position[other_site] - position[site] <= distances[-1]:
            r4 = _compute_r2(alleles, mates, called, site, other_site, ploidy) ** 2
            for index in range(len(distances)):
                if position[other_site] - position[site] <= distances[index]:
                    sums[site, index] += r4
                    sums[other_site, index] += r4
            other_site += 1
    return sums
