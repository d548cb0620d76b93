"""Statistics of windows that are tiled from position 1. Each site counts with its own number of called alleles."""

from collections.abc import Callable
from functools import partial

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_reader import GenotypeReader
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import POLYPLOID, SEGMENT_STRIDE, RecordStatus, SiteBlock
from srsflow.popgen.statistics.accessibility import BaseCounter
from srsflow.popgen.statistics.chunks import SiteChunk
from srsflow.popgen.statistics.frequencies import compute_fst_terms
from srsflow.popgen.statistics.haplotypes import MAX_UNKNOWN_FRACTION
from srsflow.popgen.statistics.imputation import get_sequence_bits
from srsflow.popgen.statistics.multiallelic import compute_multiallelic_terms
from srsflow.popgen.statistics.pbwt import kernel
from srsflow.popgen.statistics.plan import StatisticsPlan

MAX_WINDOWS_PER_CHUNK = 2_000_000
MIN_SNP_COUNT = 3  # for Tajima's D and Fay and Wu's H, as in scikit-allel
MIN_CALLED_ALLELES = 4  # called at a SNP, for Tajima's D. With fewer, its two estimates of theta are the same
NCD_TARGET_FREQUENCY = 0.5

WindowColumns = dict[str, np.ndarray]
WindowSumFunction = Callable[[np.ndarray], np.ndarray]  # from a term for each SNP to its sum in each window


def compute_window_statistics(
    chunk: SiteChunk,
    snps: SiteBlock,
    sequences: np.ndarray,
    reader: GenotypeReader,
    region: Region,
    plan: StatisticsPlan,
) -> tuple[np.ndarray, WindowColumns]:
    """Return the segment index and the columns, each of shape (windows,), of the windows of `chunk` in `region`.

    `snps` are the chunk's SNPs and `sequences` their imputed alleles. `reader` gives the mask and contig lengths,
    and `plan` the window size.
    """
    first, last = _compute_window_bounds(chunk, reader, region, plan.windows or 0)
    counter = BaseCounter(chunk.sites, first, last, reader.mask)
    base_counts = counter.count_unfiltered()
    multiallelic = compute_multiallelic_terms(chunk.sites)
    multiallelic_rows, multiallelic_window = _assign_windows(multiallelic.coordinate, first, last)

    def sum_multiallelic(terms: np.ndarray) -> np.ndarray:
        return np.bincount(multiallelic_window, terms[multiallelic_rows], len(first))

    retained_mask, window = _assign_windows(snps.coordinate, first, last)
    sites, sequences = snps[retained_mask], sequences[retained_mask]
    sum_by_window = partial(np.bincount, window, minlength=len(first))
    derived, called = sites.derived_counts[:, 0].astype(float), sites.called_counts[:, 0]
    segregating_mask = (derived > 0) & (derived < called)

    def count_called_bases(min_allele_counts: list[int]) -> np.ndarray:
        """Count the bases with at least `min_allele_counts` called alleles in the first populations."""
        if reader.source.has_invariant_sites:
            return counter.count_called(min_allele_counts)
        # Assume that the fraction of bases with sufficient calls equals that of the SNPs.
        sufficient_mask = (sites.called_counts[:, : len(min_allele_counts)] >= min_allele_counts).all(1)
        return base_counts * np.where(
            sum_by_window() > 0, sum_by_window(sufficient_mask) / sum_by_window(), 1
        )

    snp_count = sum_by_window(segregating_mask) + sum_multiallelic(multiallelic.mutation_count > 0)
    columns = {
        "start": first % SEGMENT_STRIDE,
        "end": last % SEGMENT_STRIDE,
        "snps": snp_count.astype(np.int64),
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        target_base_counts = count_called_bases([2])
        columns["accessible"] = target_base_counts if reader.source.has_invariant_sites else base_counts
        pi = np.where(segregating_mask, 2 * derived * (called - derived) / (called * (called - 1.0)), 0)
        extrapolated_counts, sample_size = _extrapolate_snp_counts(sites)
        watterson = np.where(
            segregating_mask, extrapolated_counts / _compute_harmonic_sums(sample_size, 1), 0
        )
        multiallelic_watterson = multiallelic.mutation_count / _compute_harmonic_sums(
            np.maximum(multiallelic.called_counts, 2), 1
        )
        columns["pi"] = (sum_by_window(pi) + sum_multiallelic(multiallelic.diversity)) / target_base_counts
        columns["thetaW"] = (
            sum_by_window(watterson) + sum_multiallelic(multiallelic_watterson)
        ) / target_base_counts
        columns["TajimaD"] = _compute_tajimas_d(
            sum_by_window, pi - watterson, sample_size, segregating_mask & (called >= MIN_CALLED_ALLELES)
        )
        if reader.polarised:
            terms = pi - derived / (called - 1)
            columns["FayWuH"] = _compute_fay_and_wus_h(
                sum_by_window, terms, called, segregating_mask & (sites.status == RecordStatus.USED)
            )
        if not reader.polyploid[0]:
            columns |= _compute_homozygosities(sites, sequences, window, base_counts, plan)
        minor = np.minimum(derived, called - derived) / called
        columns["NCD1"] = np.sqrt(
            sum_by_window(np.where(segregating_mask, (minor - NCD_TARGET_FREQUENCY) ** 2, 0))
            / sum_by_window(segregating_mask)
        )
        if sites.called_counts.shape[1] > 1:
            frequency = sites.derived_counts[:, :2] / sites.called_counts[:, :2]
            between = (frequency * (1 - frequency[:, ::-1])).sum(1)
            columns["Fst"] = _compute_window_fst(sum_by_window, sites, [0, 1], plan)
            differences = sum_by_window(np.nan_to_num(between)) + sum_multiallelic(multiallelic.divergence)
            columns["dxy"] = differences / count_called_bases([1, 1])
        if sites.called_counts.shape[1] > 2:
            fst = np.array(
                [
                    columns["Fst"],
                    _compute_window_fst(sum_by_window, sites, [0, 2], plan),
                    _compute_window_fst(sum_by_window, sites, [1, 2], plan),
                ]
            )
            branches = -np.log1p(-fst.clip(0, 0.999))  # a fixed difference alone would be infinitely far
            columns["PBS"] = (branches[0] + branches[1] - branches[2]) / 2
    undefined = {name: np.full(len(first), np.nan) for name in plan.undefined_columns if name in columns}
    return first // SEGMENT_STRIDE, columns | undefined


def _compute_window_bounds(
    chunk: SiteChunk, reader: GenotypeReader, region: Region, window_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first and last coordinate of each window, from a contig's first record to its last."""
    coordinate, region = chunk.sites.coordinate, region.align_to_windows(window_size)
    segments, first_rows = np.unique(coordinate // SEGMENT_STRIDE, return_index=True)
    origin, last_covered = segments * SEGMENT_STRIDE, np.maximum.reduceat(chunk.sites.span[:, 1], first_rows)
    low = np.maximum(np.maximum(coordinate[first_rows], chunk.start) - origin, max(region.start, 1))
    high = np.minimum(np.minimum(last_covered, chunk.end) - origin, region.end)
    counts = np.where(low <= high, (high - 1) // window_size - (low - 1) // window_size + 1, 0)
    if counts.sum() > MAX_WINDOWS_PER_CHUNK:
        raise InputError(
            f"{reader.name}: nearly all windows of {window_size:,} bp would be empty. Choose larger ones."
        )
    window_offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    first = (
        np.repeat(origin + (low - 1) // window_size * window_size + 1, counts) + window_size * window_offsets
    )
    contig_lengths = [
        _get_contig_length(chunk.sites.sample_layout.contigs[segment], reader) for segment in segments
    ]
    return first, np.minimum(
        first + window_size - 1, np.repeat(np.maximum(origin + contig_lengths, last_covered), counts)
    )


def _get_contig_length(contig: str, reader: GenotypeReader) -> int:
    """Return the length in the header, or else the end of the mask, or else 0."""
    return reader.contig_lengths.get(contig) or (
        reader.mask.get_intervals(contig)[1, -1] if reader.mask else 0
    )


def _assign_windows(
    coordinate: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the sites in a window, and their window indices. tskit can write position 0."""
    window = np.searchsorted(first, coordinate, "right") - 1
    retained_mask = coordinate <= np.append(last, -1)[window]
    return retained_mask, window[retained_mask]


def _extrapolate_snp_counts(sites: SiteBlock) -> tuple[np.ndarray, np.ndarray]:
    """Return each SNP's expected count in a sample without missing calls, and that sample's allele count.

    Missing calls hide rare SNPs. The estimator of Good and Toulmin (1956) recovers their number from the observed
    rare SNPs, for any demography.
    """
    derived, called, ploidies = (
        sites.derived_counts[:, 0],
        sites.called_counts[:, 0],
        sites.sample_layout.get_ploidies(0),
    )
    if POLYPLOID in ploidies:
        return np.ones(len(sites)), called
    carriers, extra_allele_count = (
        np.array([derived, called - derived]),
        called // 2,
    )  # extrapolating further is noisy
    if ploidies == {2}:  # whole individuals are missing
        carriers, extra_allele_count = (
            (carriers + sites.heterozygous_counts[:, 0]) // 2,
            extra_allele_count // 2 * 2,
        )
    sample_size = np.minimum(len(sites.sample_layout.haplotype_bits[0]), called + extra_allele_count)
    extrapolation_ratio = (sample_size - called) / np.maximum(called, 1)
    return 1 - ((-extrapolation_ratio) ** np.minimum(carriers, 20)).sum(0), sample_size


def _compute_harmonic_sums(called: np.ndarray, power: int) -> np.ndarray:
    """The sum of 1 / i ** power for i below each count."""
    return np.append([0, 0], np.cumsum(1.0 / np.arange(1, called.max(initial=0)) ** power))[called]


def _standardise_sums(
    sum_by_window: WindowSumFunction,
    terms: np.ndarray,
    linear: np.ndarray,
    square: np.ndarray,
    used_mask: np.ndarray,
) -> np.ndarray:
    """The sum of `terms`, whose variance is linear * S + square * S * (S - 1) for S SNPs of one sample size."""
    snp_count = sum_by_window(used_mask)
    sums, linear, square = (
        sum_by_window(np.where(used_mask, values, 0)) for values in (terms, linear, square)
    )
    variance = linear + square * (snp_count - 1)
    return np.where((snp_count >= MIN_SNP_COUNT) & (variance > 1e-12), sums / np.sqrt(variance), np.nan)


def _compute_tajimas_d(
    sum_by_window: WindowSumFunction, terms: np.ndarray, called: np.ndarray, used_mask: np.ndarray
) -> np.ndarray:
    """Tajima (1989), equations 36 to 38."""
    n, a, b = called.astype(float), _compute_harmonic_sums(called, 1), _compute_harmonic_sums(called, 2)
    linear = ((n + 1) / (3 * (n - 1)) - 1 / a) / a
    square = (2 * (n * n + n + 3) / (9 * n * (n - 1)) - (n + 2) / (a * n) + b / a**2) / (a**2 + b)
    return _standardise_sums(sum_by_window, terms, linear, square, used_mask)


def _compute_fay_and_wus_h(
    sum_by_window: WindowSumFunction, terms: np.ndarray, called: np.ndarray, used_mask: np.ndarray
) -> np.ndarray:
    """As normalised by Zeng et al. (2006), equations 11 and 12."""
    n, a, b = called.astype(float), _compute_harmonic_sums(called, 1), _compute_harmonic_sums(called, 2)
    numerator = 18 * n * n * (3 * n + 2) * (b + 1 / n**2) - (88 * n**3 + 9 * n * n - 13 * n + 6)
    return _standardise_sums(
        sum_by_window,
        terms,
        (n - 2) / (6 * (n - 1) * a),
        numerator / (9 * n * (n - 1) ** 2 * (a**2 + b)),
        used_mask,
    )


def _compute_window_fst(
    sum_by_window: WindowSumFunction, sites: SiteBlock, population_pair: list[int], plan: StatisticsPlan
) -> np.ndarray:
    within, total_variation = compute_fst_terms(sites, population_pair, plan.fst)
    defined = np.isfinite(within + total_variation)
    return 1 - sum_by_window(np.where(defined, within, 0)) / sum_by_window(
        np.where(defined, total_variation, 0)
    )


def _compute_homozygosities(
    sites: SiteBlock, sequences: np.ndarray, window: np.ndarray, base_counts: np.ndarray, plan: StatisticsPlan
) -> WindowColumns:
    """Garud et al. (2015); without phase, the G12 and G2/G1 of Harris et al. (2018)."""
    values = np.full((2, len(base_counts)), np.nan)
    rows = np.flatnonzero(
        (sites.derived_counts[:, 0] > 0) & (sites.derived_counts[:, 0] < sites.called_counts[:, 0])
    )
    bits = get_sequence_bits(sites, 0, plan.phased).astype(np.uint32)
    _fill_homozygosities(sequences, sites.unknown_bits, rows, window, bits, 1 if plan.phased else 3, values)
    return {"H12": values[0], "H2/H1": values[1]}


@kernel
def _fill_homozygosities(
    sequences: np.ndarray,
    unknown: np.ndarray,
    rows: np.ndarray,
    window: np.ndarray,
    bits: np.ndarray,
    code_mask: int,
    values: np.ndarray,
) -> None:
    """Sequences are compared by a 64-bit hash. Those imputed at over MAX_UNKNOWN_FRACTION of SNPs are excluded."""
    hashes, missing_counts, snp_count = np.zeros(len(bits), np.uint64), np.zeros(len(bits), np.int32), 0
    for index, row in enumerate(rows):
        snp_count += 1
        for i in range(len(bits)):
            byte, shift = np.uint32(bits[i] >> 3), bits[i] & 7
            missing_counts[i] += unknown[row, byte] >> shift & 1
            mixed = (hashes[i] ^ hashes[i] >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
            hashes[i] = mixed + np.uint64(sequences[row, byte] >> shift & code_mask)
        if index + 1 < len(rows) and window[rows[index + 1]] == window[row]:
            continue
        sequence_count = squares = largest = runner_up = begin = 0
        for i in range(len(bits)):
            hashes[sequence_count] = hashes[i]
            sequence_count += missing_counts[i] <= MAX_UNKNOWN_FRACTION * snp_count
        hashes[:sequence_count].sort()
        for i in range(1, sequence_count + 1):
            if i == sequence_count or hashes[i] != hashes[begin]:
                size, begin = i - begin, i
                squares += size * size
                largest, runner_up = max(largest, size), max(runner_up, min(largest, size))
        if sequence_count > 1:
            values[0, window[row]] = (squares + 2 * largest * runner_up) / sequence_count**2
            values[1, window[row]] = (squares - largest**2) / squares
        hashes[:], missing_counts[:], snp_count = 0, 0, 0
