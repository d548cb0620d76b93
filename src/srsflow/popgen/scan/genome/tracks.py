"""Tracks: per-bin summary statistics of a segment, transformed to be approximately normal."""

from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.genome.genotypes import (
    CELLS_PER_WINDOW,
    GenomeSegment,
    PackedGenotypes,
    SampleSpec,
    swap_haplotype_bits,
)
from srsflow.popgen.scan.genome.kernels import (
    SHARING_SUMMARY_COUNT,
    LinkageSites,
    sum_neighbour_r4,
    sum_r2_by_distance,
    summarise_sharing,
)

MAF_BIN_EDGES = np.array([0.05, 0.1, 0.2, 0.3, 0.4])
DAF_BIN_EDGES = np.array([0.5, 0.7, 0.85, 0.95])
FLANK_LENGTHS = np.array([0, 1, 2, 4, 8, 16])  # windows on each side
REDUCED_FLANK_LENGTHS = np.array([1, 4])
MIN_LD_MAF = 0.1  # minimum minor allele frequency of the SNPs used for LD
LD_DISTANCES = np.array([1 / 16, 1 / 4, 1, 4, 12])  # windows
LD_PROXY_DISTANCES = np.array([0.15, 0.4, 1.0])  # cells


class Tracks(NamedTuple):
    """One row per bin: a window for sweeps, a cell for balancing selection."""

    values: np.ndarray  # (windows, tracks)
    accessible_fraction: np.ndarray


class TrackIndex:
    """Column indices of the tracks that are accessed by name."""

    DIVERSITY, SNPS = range(2)
    HIGHEST_MAF_BIN = 4 + len(MAF_BIN_EDGES)
    # The first column of LD_DISTANCES in sweep tracks, and of LD_PROXY_DISTANCES in balancing tracks.
    LD = LD_PROXIES = HIGHEST_MAF_BIN + 1

    @staticmethod
    def get_sharing_index(flank_length: int, summary_index: int) -> int:
        """Return the column of the sharing statistic `summary_index` at `flank_length` windows."""
        return (
            TrackIndex.LD
            + len(LD_DISTANCES)
            + SHARING_SUMMARY_COUNT * FLANK_LENGTHS.tolist().index(flank_length)
            + summary_index
        )


def compute_sweep_tracks(segment: GenomeSegment, sample: SampleSpec) -> Tracks:
    """Return the tracks of `segment`, one row per window. `sample` determines the optional columns."""
    genotypes, window_count, bin_indices = (
        segment.genotypes,
        segment.window_count,
        segment.compute_bin_indices(CELLS_PER_WINDOW),
    )
    accessible = segment.accessible_fraction.reshape(window_count, CELLS_PER_WINDOW).mean(axis=1)
    sums, pair_counts = compute_ld_sums(segment, sample)
    columns = [
        _compute_spectrum_tracks(genotypes, sample, bin_indices, accessible),
        np.sqrt(np.maximum(sums / (pair_counts + 1) + 0.02, 0)),
        compute_haplotype_sharing(segment, sample, FLANK_LENGTHS),
    ]
    if not sample.phased:
        columns.append(
            compute_haplotype_sharing(segment, sample, REDUCED_FLANK_LENGTHS, compare_heterozygosity=True)
        )
    if sample.polarised:
        columns.append(_compute_derived_tracks(genotypes, sample, bin_indices, accessible))
    for outgroup in range(1, len(sample.haplotype_counts)):
        columns.append(_compute_differentiation_tracks(genotypes, sample, outgroup, bin_indices, accessible))
        columns.append(compute_haplotype_sharing(segment, sample, REDUCED_FLANK_LENGTHS, outgroup))
    if segment.map_rate is not None:
        columns.append(
            _compute_map_track(segment.map_rate.reshape(window_count, CELLS_PER_WINDOW).mean(axis=1))
        )
    if segment.genic_fraction is not None:
        columns.append(
            segment.genic_fraction.reshape(window_count, CELLS_PER_WINDOW).mean(axis=1, keepdims=True)
        )
    return Tracks(np.hstack(columns, dtype=np.float32), accessible.astype(np.float32))


def compute_balancing_tracks(segment: GenomeSegment, sample: SampleSpec) -> Tracks:
    """Return the tracks of `segment` for `sample`, one row per cell: LD around an old balanced allele is short."""
    genotypes, cell_count = segment.genotypes, len(segment.accessible_fraction)
    site_indices, maf, sites = _select_common_sites(genotypes, sample)
    proxy_counts = sum_neighbour_r4(sites, LD_PROXY_DISTANCES * segment.cell_length)
    cell_indices = segment.compute_bin_indices(1)
    cell_maxima = np.zeros((2 * len(LD_PROXY_DISTANCES), cell_count))
    for row, values in zip(cell_maxima, [*proxy_counts.T, *(proxy_counts.T * 4 * maf**2)], strict=True):
        np.maximum.at(row, cell_indices[site_indices], values)
    columns = [
        _compute_spectrum_tracks(genotypes, sample, cell_indices, segment.accessible_fraction),
        np.sqrt(cell_maxima.T),
    ]
    if segment.map_rate is not None:
        columns.append(_compute_map_track(segment.map_rate))
    return Tracks(np.hstack(columns, dtype=np.float32), segment.accessible_fraction.astype(np.float32))


def compute_ld_sums(segment: GenomeSegment, sample: SampleSpec) -> np.ndarray:
    """Return the r² sums and pair counts of `sample`'s target in `segment`, of shape (2, windows, LD_DISTANCES)."""
    window_length = CELLS_PER_WINDOW * segment.cell_length
    return sum_r2_by_distance(
        _select_common_sites(segment.genotypes, sample)[2],
        LD_DISTANCES * window_length,
        window_length,
        segment.window_count,
    )


def _select_common_sites(
    genotypes: PackedGenotypes, sample: SampleSpec
) -> tuple[np.ndarray, np.ndarray, LinkageSites]:
    """Return the indices, minor allele frequencies and kernel input of the target's common SNPs."""
    words = sample.word_slices[0]
    allele_counts, called_counts = genotypes.count_alleles(words)
    maf = np.minimum(allele_counts, called_counts - allele_counts) / np.maximum(called_counts, 1)
    site_indices = np.flatnonzero(maf >= MIN_LD_MAF)
    alleles, called_bits = (
        plane[:, words].take(site_indices, axis=0) for plane in (genotypes.alleles, genotypes.called_bits)
    )
    mates = np.zeros_like(alleles) if sample.phased else swap_haplotype_bits(alleles)
    position = genotypes.position[site_indices].astype(float)
    return (
        site_indices,
        maf[site_indices],
        LinkageSites(position, alleles, mates, called_bits, 1 if sample.phased else 2),
    )


def _compute_sqrt_density(counts: np.ndarray, accessible: np.ndarray) -> np.ndarray:
    return np.sqrt(counts / np.maximum(accessible, 0.05)[:, None])


def _count_by_category(
    bin_indices: np.ndarray, category: np.ndarray, bin_count: int, category_count: int
) -> np.ndarray:
    return np.bincount(bin_indices * category_count + category, minlength=bin_count * category_count).reshape(
        bin_count, category_count
    )


def compute_site_diversity(allele_counts: np.ndarray, called_counts: np.ndarray) -> np.ndarray:
    """Return each site's unbiased heterozygosity, from `allele_counts` among `called_counts` haplotypes."""
    return (
        2
        * allele_counts
        * (called_counts - allele_counts)
        / np.maximum(called_counts * (called_counts - 1), 1)
    )


def _compute_spectrum_tracks(
    genotypes: PackedGenotypes, sample: SampleSpec, bin_indices: np.ndarray, accessible: np.ndarray
) -> np.ndarray:
    """Columns: diversity, all SNPs, singletons, doubletons, and the other SNPs by minor allele frequency."""
    allele_counts, called_counts = genotypes.count_alleles(sample.word_slices[0])
    minor_counts = np.minimum(allele_counts, called_counts - allele_counts)
    category = np.where(
        minor_counts <= 2,
        minor_counts,
        3 + np.searchsorted(MAF_BIN_EDGES, minor_counts / np.maximum(called_counts, 1)),
    )
    counts = _count_by_category(bin_indices, category, len(accessible), len(MAF_BIN_EDGES) + 4)[:, 1:]
    total = np.bincount(bin_indices, compute_site_diversity(allele_counts, called_counts), len(accessible))
    return _compute_sqrt_density(np.column_stack([total, counts.sum(axis=1), counts]), accessible)


def _compute_derived_tracks(
    genotypes: PackedGenotypes, sample: SampleSpec, bin_indices: np.ndarray, accessible: np.ndarray
) -> np.ndarray:
    """Columns: the density of SNPs whose derived allele is the major one, by derived allele frequency."""
    allele_counts, called_counts = genotypes.count_alleles(sample.word_slices[0])
    frequency = np.where(
        genotypes.polarised_mask & (allele_counts < called_counts),
        allele_counts / np.maximum(called_counts, 1),
        0,
    )
    category = np.searchsorted(DAF_BIN_EDGES, frequency)
    return _compute_sqrt_density(
        _count_by_category(bin_indices, category, len(accessible), len(DAF_BIN_EDGES) + 1)[:, 1:], accessible
    )


def _compute_differentiation_tracks(
    genotypes: PackedGenotypes,
    sample: SampleSpec,
    outgroup: int,
    bin_indices: np.ndarray,
    accessible: np.ndarray,
) -> np.ndarray:
    """Columns: the outgroup's diversity, Hudson's Fst, and the maximum allele frequency difference."""
    counts = [genotypes.count_alleles(sample.word_slices[population]) for population in (0, outgroup)]
    target_frequency, outgroup_frequency = (
        allele_counts / np.maximum(called_counts, 1) for allele_counts, called_counts in counts
    )
    called_mask = (counts[0][1] > 1) & (counts[1][1] > 1)
    target_diversity, outgroup_diversity, divergence = (
        np.bincount(bin_indices, values * called_mask, len(accessible))
        for values in (
            compute_site_diversity(*counts[0]),
            compute_site_diversity(*counts[1]),
            target_frequency + outgroup_frequency - 2 * target_frequency * outgroup_frequency,
        )
    )
    max_difference = np.zeros(len(accessible))
    np.maximum.at(max_difference, bin_indices, np.abs(target_frequency - outgroup_frequency) * called_mask)
    fst = (divergence - (target_diversity + outgroup_diversity) / 2) / (divergence + 0.5)
    return np.column_stack(
        [_compute_sqrt_density(outgroup_diversity[:, None], accessible), fst, max_difference]
    )


def compute_haplotype_sharing(
    segment: GenomeSegment,
    sample: SampleSpec,
    flank_lengths: np.ndarray,
    population: int = 0,
    compare_heterozygosity: bool = False,
) -> np.ndarray:
    """Return `summarise_sharing` for the population of `sample` with index `population`, a row per window of `segment`.

    The shape is (windows, len(`flank_lengths`) * SHARING_SUMMARY_COUNT). Haplotypes differ by their alleles. Unphased
    individuals differ where they are opposite homozygotes, which excludes a shared haplotype; or, with
    `compare_heterozygosity`, where exactly one is heterozygous.

    Singletons are excluded: they are the most likely errors, and separate even the closest relatives.
    """
    genotypes, window_count, words = segment.genotypes, segment.window_count, sample.word_slices[population]
    allele_counts, called_counts = genotypes.count_alleles(words)
    site_indices = np.flatnonzero(np.minimum(allele_counts, called_counts - allele_counts) > 1)
    first_state, called_bits = (
        plane[:, words].take(site_indices, axis=0) for plane in (genotypes.alleles, genotypes.called_bits)
    )
    second_state = called_bits & ~first_state
    if compare_heterozygosity:
        first_state = first_state ^ swap_haplotype_bits(first_state)
        second_state = called_bits & ~first_state
    elif not sample.phased:
        first_state, second_state = (
            first_state & swap_haplotype_bits(first_state),
            second_state & swap_haplotype_bits(second_state),
        )
    row_bits = np.arange(0, sample.haplotype_counts[population], 1 if sample.phased else 2, dtype=np.uint64)
    bounds = np.searchsorted(
        segment.compute_bin_indices(CELLS_PER_WINDOW)[site_indices], np.arange(window_count + 1)
    )
    return summarise_sharing(first_state, second_state, row_bits, bounds, flank_lengths).reshape(
        window_count, -1
    )


def _compute_map_track(rate: np.ndarray) -> np.ndarray:
    return np.log(rate + 1e-10)[:, None]
