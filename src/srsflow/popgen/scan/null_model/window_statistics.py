"""Per-window statistics for fitting the neutral model, computed identically for observed and simulated genomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW, GenomeSegment, PackedContig, SampleSpec
from srsflow.popgen.scan.genome.kernels import SHARING_SUMMARY_COUNT
from srsflow.popgen.scan.genome.tracks import (
    LD_DISTANCES,
    compute_haplotype_sharing,
    compute_ld_sums,
    compute_site_diversity,
)
from srsflow.popgen.scan.null_model.neutral_model import GenomeLayout, split_cells_evenly

MIN_CONTIG_WINDOWS = 5  # shorter contigs are not scanned
MIN_FIT_WINDOWS = 300  # accessible windows per genome
MAX_SEGMENT_WINDOWS = 200
MAX_FIT_WINDOWS = 30_000  # longer genomes are subsampled
MISSINGNESS_RUN_LENGTH, MISSINGNESS_RUN_COUNT = 200, 250  # runs of sites whose missing calls simulations copy
SHARING_FLANK_LENGTHS = np.array([1, 4, 12])  # similar pairs at the last are checked, and not fitted
# Indices into the last axis of `summarise_sharing`.
SIMILAR_PAIRS_INDEX, CLUSTER_COUNT_INDEX, NEIGHBOUR_DISTANCE_INDEX = 2, 5, -2
ONE_WINDOW_LD_INDEX = LD_DISTANCES.tolist().index(1)
SWEEP_FLANK_LENGTH = 5  # windows
RETAINED_WINDOW_FRACTION = 0.7  # of the observed windows: those with the lowest sweep score are fitted
WINDOWS_PER_BLOCK = 2  # block length for the variograms
VARIOGRAM_LAGS = (1, 4, 16)  # blocks
MAX_RARE_FREQUENCY = 0.15


def build_genome_layout(
    contigs: Iterable[PackedContig], window_length: float, genome_length: float
) -> tuple[GenomeLayout, list[slice], list[GenomeSegment]]:
    """Return the layout of `contigs`, and the cell slices and segments of a systematic sample of them.

    `window_length` and the approximate `genome_length`, both in bp, set the sampling fraction.
    """
    sampling_fraction, accumulator = min(MAX_FIT_WINDOWS * window_length / genome_length, 1), 0.5
    bounds, accessible, rates, genic, cells, segments = [0], [], [], [], [], []
    for contig in contigs:
        segment = contig.build_segment(window_length)
        if segment.window_count < MIN_CONTIG_WINDOWS:
            continue
        for part in split_cells_evenly(0, len(segment.accessible_fraction), MAX_SEGMENT_WINDOWS):
            accumulator += sampling_fraction * segment.accessible_fraction[part].any()
            if accumulator >= 1:
                accumulator -= 1
                cells.append(slice(bounds[-1] + part.start, bounds[-1] + part.stop))
                segments.append(segment.slice_cells(part))
        bounds.append(bounds[-1] + len(segment.accessible_fraction))
        accessible.append(segment.accessible_fraction.astype(np.float32))
        rates += [] if segment.map_rate is None else [segment.map_rate.astype(np.float32)]
        genic += [] if segment.genic_fraction is None else [segment.genic_fraction.astype(np.float32)]
    if not segments:
        return GenomeLayout(np.array(bounds), np.zeros(0), None, np.zeros(0), 0), [], []
    called = np.concatenate([segment.genotypes.called_bits for segment in segments])
    if len(called) > MISSINGNESS_RUN_LENGTH * MISSINGNESS_RUN_COUNT:
        run_starts = np.linspace(0, len(called) - MISSINGNESS_RUN_LENGTH, MISSINGNESS_RUN_COUNT).astype(int)
        called = called[(run_starts[:, None] + np.arange(MISSINGNESS_RUN_LENGTH)).ravel()]
    polarised_fraction = np.concatenate([segment.genotypes.polarised_mask for segment in segments]).mean()
    rate, genic_fraction = (np.concatenate(arrays) if arrays else None for arrays in (rates, genic))
    return (
        GenomeLayout(
            np.array(bounds),
            np.concatenate(accessible),
            rate,
            called,
            float(polarised_fraction),
            genic_fraction,
        ),
        cells,
        segments,
    )


@dataclass(frozen=True)
class WindowStatistics:
    """One row per window. One threshold on `sweep_score` excludes sweeps from the genome and from its simulations.

    It also excludes some neutral windows, but equally from both, so it biases no comparison.
    """

    segment_index: np.ndarray
    accessible_fraction: np.ndarray
    sweep_score: np.ndarray
    spectrum: np.ndarray  # (windows, classes)
    diversity: np.ndarray
    rare_counts: np.ndarray  # (windows, 2): SNPs with a rare derived allele, and with a rare ancestral allele
    ld_sums: np.ndarray  # (windows, 2, distances): the sum of r² and the pair count
    sharing: np.ndarray  # (windows, SHARING_FLANK_LENGTHS, SHARING_SUMMARY_COUNT)
    max_sweep_score: float = np.inf

    @classmethod
    def from_segments(cls, segments: Sequence[GenomeSegment], sample: SampleSpec) -> WindowStatistics:
        """Compute the statistics of all windows of `segments`, for the target population of `sample`."""
        rows = [
            _compute_window_columns(segment_index, segment, sample)
            for segment_index, segment in enumerate(segments)
        ]
        columns: list[Any] = [np.concatenate(column) for column in zip(*rows, strict=True)]
        return cls(*columns)

    def exclude_sweeps(self) -> WindowStatistics:
        """Return a copy whose `max_sweep_score` retains RETAINED_WINDOW_FRACTION of the accessible windows."""
        return replace(
            self,
            max_sweep_score=np.quantile(
                self.sweep_score[self.accessible_fraction > 0], RETAINED_WINDOW_FRACTION
            ),
        )

    @property
    def has_sufficient_data(self) -> bool:
        return bool(self.accessible_fraction.sum() >= MIN_FIT_WINDOWS)

    @cached_property
    def retained_mask(self) -> np.ndarray:
        """Windows under the threshold. Simulations have no sweeps, so the fraction excluded from them is capped."""
        usable = self.accessible_fraction > 0
        return usable & (
            self.sweep_score
            <= max(
                self.max_sweep_score, np.quantile(self.sweep_score[usable], 0.9 * RETAINED_WINDOW_FRACTION)
            )
        )

    def sum_retained(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, of shape (windows, ...), over the retained windows."""
        return values[self.retained_mask].sum(axis=0)

    def average_retained(self, values: np.ndarray) -> np.ndarray:
        """Average `values`, of shape (windows, ...), per fully accessible retained window."""
        return self.sum_retained(values) / self.sum_retained(self.accessible_fraction)

    @property
    def mean_ld(self) -> np.ndarray:
        sums, pair_counts = self.sum_retained(self.ld_sums)
        return np.maximum(sums, 0) / np.maximum(pair_counts, 1)

    @property
    def mean_sharing(self) -> np.ndarray:
        return self.sharing[self.retained_mask, :2, SIMILAR_PAIRS_INDEX].mean(axis=0)

    @property
    def neighbour_distance_increase(self) -> float:
        """The mean increase in a haplotype's nearest-neighbour distance from the shortest flanks to the longest."""
        distances = self.sharing[self.retained_mask, :, NEIGHBOUR_DISTANCE_INDEX].mean(axis=0)
        return float(distances[-1] - distances[0])

    def compute_block_means(self, values: np.ndarray) -> np.ndarray:
        """Average the per-window `values` in blocks; NaN for a block with an excluded or mostly inaccessible window."""
        masked = np.where(self.retained_mask & (self.accessible_fraction > 0.2), values, np.nan)
        return (
            masked[: len(masked) // WINDOWS_PER_BLOCK * WINDOWS_PER_BLOCK]
            .reshape(-1, WINDOWS_PER_BLOCK)
            .mean(axis=1)
        )

    @property
    def local_ld(self) -> np.ndarray:
        """An LD score per block, high where recombination is low. LD within a window mostly reflects demography."""
        sums, pair_counts = self.ld_sums[:, :, ONE_WINDOW_LD_INDEX].T
        return self.compute_block_means(
            self.sharing[:, 0, SIMILAR_PAIRS_INDEX]
            + 2.5 * np.sqrt(np.maximum(sums / (pair_counts + 1) + 0.02, 0))
        )

    @property
    def local_snp_density(self) -> np.ndarray:
        return np.log(
            (self.compute_block_means(self.spectrum[:, 1:].sum(axis=1)) + 1)
            / self.compute_block_means(self.accessible_fraction)
        )

    def compute_variogram(self, blocks: np.ndarray) -> np.ndarray:
        """Return the semivariance of `blocks` at each of VARIOGRAM_LAGS, then their overall variance."""
        segment_index, semivariances = self.segment_index[::WINDOWS_PER_BLOCK][: len(blocks)], []
        variance = np.nanvar(blocks) if np.isfinite(blocks).any() else 0.0
        for lag in VARIOGRAM_LAGS:
            differences = np.concatenate(
                [
                    (blocks[step:] - blocks[:-step])[segment_index[step:] == segment_index[:-step]]
                    for step in range(lag, 2 * lag)
                ]
            )
            differences = differences[np.isfinite(differences)]
            semivariances.append((np.sum(differences**2) / 2 + variance) / (len(differences) + 1))
        return np.append(semivariances, variance)


def _compute_window_columns(
    segment_index: int, segment: GenomeSegment, sample: SampleSpec
) -> tuple[np.ndarray, ...]:
    genotypes, window_count, window_indices = (
        segment.genotypes,
        segment.window_count,
        segment.compute_bin_indices(CELLS_PER_WINDOW),
    )
    allele_counts, called_counts = genotypes.count_alleles(sample.word_slices[0])
    flat_indices = window_indices * sample.spectrum_size + genotypes.compute_scaled_minor_counts(sample)
    rare_counts = [
        np.bincount(
            window_indices,
            genotypes.polarised_mask & (count > 0) & (count <= MAX_RARE_FREQUENCY * called_counts),
            window_count,
        )
        for count in (allele_counts, called_counts - allele_counts)
    ]
    sharing = compute_haplotype_sharing(segment, sample, SHARING_FLANK_LENGTHS).reshape(
        window_count, -1, SHARING_SUMMARY_COUNT
    )
    return (
        np.full(window_count, segment_index),
        segment.accessible_fraction.reshape(window_count, CELLS_PER_WINDOW).mean(axis=1),
        maximum_filter1d(sharing[:, 1, SIMILAR_PAIRS_INDEX], 2 * SWEEP_FLANK_LENGTH + 1),
        np.bincount(flat_indices, minlength=window_count * sample.spectrum_size)
        .reshape(window_count, -1)
        .astype(np.int32),
        np.bincount(window_indices, compute_site_diversity(allele_counts, called_counts), window_count),
        np.column_stack(rare_counts),
        compute_ld_sums(segment, sample).transpose(1, 0, 2),
        sharing,
    )
