"""Bit-packed genotypes, in one representation for observed and simulated data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

CELLS_PER_WINDOW = 10
DEFAULT_RATE_PER_BP = 1e-8  # default mutation and recombination rate, per bp and generation
MIN_GAP_SNP_COUNT = 12  # the expected number of SNPs in the shortest assembly gap
FIRST_HAPLOTYPE_MASK = np.uint64(0x5555555555555555)  # the bit of each individual's first haplotype


@dataclass(frozen=True)
class SampleSpec:
    """Haplotype count of each population (target first), and the phase, polarity and ploidy of the calls."""

    haplotype_counts: tuple[int, ...]
    phased: bool  # also for haploids and inbred lines
    polarised: bool
    diploid: bool = True  # each individual is bits 2i and 2i + 1

    def to_json(self) -> dict[str, Any]:
        """Return the fields under their stored keys."""
        return {
            "haplotypes": self.haplotype_counts,
            "phased": self.phased,
            "polarised": self.polarised,
            "diploid": self.diploid,
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> SampleSpec:
        """Parse `entry`, a dictionary from `to_json`."""
        return cls(tuple(entry["haplotypes"]), entry["phased"], entry["polarised"], entry["diploid"])

    @cached_property
    def word_slices(self) -> list[slice]:
        """Each population's slice of 64-bit words. No word is shared between populations."""
        bounds = np.cumsum([0, *(-(-count // 64) for count in self.haplotype_counts)]).tolist()
        return [slice(first, stop) for first, stop in pairwise(bounds)]

    @cached_property
    def haplotype_bits(self) -> np.ndarray:
        """Bit index of each haplotype within a site's words."""
        pairs = zip(self.word_slices, self.haplotype_counts, strict=True)
        return np.concatenate([64 * words.start + np.arange(count) for words, count in pairs])

    @property
    def spectrum_size(self) -> int:
        """Length of the target's folded spectrum, including minor allele count 0."""
        return self.haplotype_counts[0] // 2 + 1


class PackedGenotypes(NamedTuple):
    position: np.ndarray
    alleles: np.ndarray  # (sites, words): 1 is called, and derived where the site is polarised
    called_bits: np.ndarray  # (sites, words)
    polarised_mask: np.ndarray

    def select_sites(self, indices: np.ndarray) -> PackedGenotypes:
        """Return a copy with the sites at `indices`."""
        return PackedGenotypes(*(array.take(indices, axis=0) for array in self))

    def count_alleles(self, words: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return `(allele_counts, called_counts)`, each of shape (sites,), over the haplotypes in `words`."""
        allele_counts, called_counts = (
            sum(np.bitwise_count(column).astype(np.int64) for column in plane[:, words].T)
            for plane in (self.alleles, self.called_bits)
        )
        return np.asarray(allele_counts), np.asarray(called_counts)

    def compute_scaled_minor_counts(self, sample: SampleSpec) -> np.ndarray:
        """Return the target's minor allele count at each site, rescaled to its full size in `sample`."""
        allele_counts, called_counts = self.count_alleles(sample.word_slices[0])
        scaled = (
            np.minimum(allele_counts, called_counts - allele_counts)
            * sample.haplotype_counts[0]
            / np.maximum(called_counts, 1)
        )
        return np.minimum(scaled + 0.5, sample.spectrum_size - 1).astype(np.int64)


class GenomeSegment(NamedTuple):
    """Part of a contig, divided into cells from position 0. The cell count is a multiple of CELLS_PER_WINDOW."""

    genotypes: PackedGenotypes
    cell_length: float  # bp
    accessible_fraction: np.ndarray  # (cells,): excludes masked bases and assembly gaps
    map_rate: np.ndarray | None  # of each cell, per bp and generation
    genic_fraction: np.ndarray | None = None  # of each cell

    @property
    def window_count(self) -> int:
        return len(self.accessible_fraction) // CELLS_PER_WINDOW

    def compute_bin_indices(self, cells_per_bin: int) -> np.ndarray:
        """Return each site's bin index, for bins of `cells_per_bin` cells."""
        return (self.genotypes.position / (cells_per_bin * self.cell_length)).astype(np.int64)

    def slice_cells(self, cells: slice) -> GenomeSegment:
        """Return the subsegment that covers `cells`, with positions relative to its start."""
        start = cells.start * self.cell_length
        rows = np.arange(*np.searchsorted(self.compute_bin_indices(1), [cells.start, cells.stop]))
        genotypes = self.genotypes.select_sites(rows)
        return GenomeSegment(
            genotypes._replace(position=genotypes.position - start),
            self.cell_length,
            self.accessible_fraction[cells],
            *(None if values is None else values[cells] for values in (self.map_rate, self.genic_fraction)),
        )


class PackedContig(NamedTuple):
    """An observed contig, from its first SNP to its last."""

    name: str
    genotypes: PackedGenotypes
    count_accessible_before: Callable[[np.ndarray], np.ndarray] | None = None  # positions to base counts
    interpolate_morgans: Callable[[np.ndarray], np.ndarray] | None = None
    count_genic_before: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def start(self) -> int:
        return int(self.genotypes.position[0])

    @property
    def end(self) -> int:
        return int(self.genotypes.position[-1])

    def build_segment(self, window_length: float) -> GenomeSegment:
        """Return the contig as a segment with windows of `window_length` bp, starting at its first SNP."""
        cell_length, position = (
            window_length / CELLS_PER_WINDOW,
            (self.genotypes.position - self.start).astype(float),
        )
        edges = self.start + cell_length * np.arange(
            CELLS_PER_WINDOW * (int(position[-1] / window_length) + 1) + 1
        )
        clipped_edges = np.minimum(edges, self.end + 1)
        accessible = (
            np.diff(
                self.count_accessible_before(clipped_edges) if self.count_accessible_before else clipped_edges
            )
            / cell_length
        )
        rate = None
        if self.interpolate_morgans:  # cells beyond the map's ends get its mean rate
            rate = np.diff(self.interpolate_morgans(edges)) / cell_length
            mapped_mask = np.isfinite(rate)
            rate[~mapped_mask] = rate[mapped_mask].mean() if mapped_mask.any() else DEFAULT_RATE_PER_BP
        return GenomeSegment(
            self.genotypes._replace(position=position),
            cell_length,
            mask_assembly_gaps(accessible, position, cell_length),
            rate,
            np.diff(self.count_genic_before(edges)) / cell_length if self.count_genic_before else None,
        )


def mask_assembly_gaps(accessible: np.ndarray, position: np.ndarray, cell_length: float) -> np.ndarray:
    """Return `accessible` (a fraction per cell) with 0 for each run of at least one window without a SNP.

    `position` and `cell_length` are in bp. An assembly gap is indistinguishable from the centre of a sweep, so both
    are classified by their flanks only. Where SNPs are sparse, a run must also lack MIN_GAP_SNP_COUNT expected SNPs.
    """
    occupied = np.zeros(len(accessible), bool)
    occupied[(position / cell_length).astype(np.int64)] = True
    run_index = np.cumsum(occupied)
    empty_run_lengths = np.bincount(run_index, np.where(occupied, 0, accessible))
    min_gap_length = max(
        CELLS_PER_WINDOW, MIN_GAP_SNP_COUNT * accessible.sum() / (len(position) + MIN_GAP_SNP_COUNT)
    )
    return np.where(~occupied & (empty_run_lengths[run_index] >= min_gap_length), 0, accessible)


def swap_haplotype_bits(bits: np.ndarray) -> np.ndarray:
    """Return the uint64 array `bits` with the two haplotypes of each individual exchanged."""
    return ((bits & FIRST_HAPLOTYPE_MASK) << np.uint64(1)) | ((bits >> np.uint64(1)) & FIRST_HAPLOTYPE_MASK)
