"""An excess of homozygotes, from missed heterozygotes (allelic dropout) and from inbreeding (autozygous tracts)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.genome.genotypes import (
    CELLS_PER_WINDOW,
    FIRST_HAPLOTYPE_MASK,
    GenomeSegment,
    SampleSpec,
    swap_haplotype_bits,
)
from srsflow.popgen.scan.genome.tracks import compute_site_diversity

TRACT_WINDOW_COUNT = 100  # the length of a simulated autozygous tract
RUN_WINDOW_COUNT = 16  # the length of the blocks in which runs of homozygosity are counted
MAX_RUN_HETEROZYGOSITY = 0.1  # in a run of homozygosity, relative to the expectation
MIN_HOMOZYGOTE_EXCESS = 0.01  # a lower F is not modelled
MAX_DROPOUT_RATE = 0.35  # of the sample's mean, which a depth of 3.5 reads gives
DROPOUT_MASK_COUNT = 512  # per segment; sampling sites from these masks is faster than drawing each bit


@dataclass(frozen=True)
class HomozygoteExcess:
    """The arrays have one value for each diploid individual of the target."""

    dropout_rates: np.ndarray  # the probability that a heterozygote is called as either homozygote
    autozygous_fractions: np.ndarray  # of the genome
    dropout_dispersion: float = (
        0.0  # variance of a gamma factor on an individual's rate, as depth varies by segment
    )

    def apply_to_alleles(
        self, alleles: np.ndarray, window_indices: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Overwrite haplotypes with their individual's other haplotype, in place, with `rng`.

        `alleles` are the target's words, of shape (sites, words), and `window_indices` has each site's window.
        """
        individual_count, window_count = len(self.dropout_rates), window_indices.max(initial=0) + 1
        offsets = rng.integers(TRACT_WINDOW_COUNT, size=individual_count)
        tract_indices = (np.arange(window_count)[:, None] + offsets) // TRACT_WINDOW_COUNT
        is_autozygous = rng.random((tract_indices.max() + 1, individual_count)) < self.autozygous_fractions
        window_mask = np.take_along_axis(is_autozygous, tract_indices, axis=0)
        variance = max(self.dropout_dispersion, 1e-9)
        rates = np.minimum(self.dropout_rates * rng.gamma(1 / variance, variance, individual_count), 1)
        draws = rng.random((DROPOUT_MASK_COUNT, individual_count))
        for masks, rows in (
            (_pack_haplotypes(window_mask, np.zeros_like(window_mask)), window_indices),
            (
                _pack_haplotypes(draws < rates / 2, 1 - draws < rates / 2),
                rng.integers(DROPOUT_MASK_COUNT, size=len(alleles)),
            ),
        ):
            alleles ^= (alleles ^ swap_haplotype_bits(alleles)) & masks.take(rows, axis=0)


def _pack_haplotypes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Interleave two boolean arrays of shape (rows, individuals) into 64-bit words."""
    bit_count = 2 * first.shape[1]
    bits = np.zeros((len(first), -(-bit_count // 64) * 64), bool)
    bits[:, 0:bit_count:2], bits[:, 1:bit_count:2] = first, second
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


class Homozygosity(NamedTuple):
    """Both arrays have one value for each diploid individual of the target."""

    excess: np.ndarray  # F: 1 minus the ratio of observed to expected heterozygotes
    run_fractions: np.ndarray  # of the expected heterozygotes, those in runs of homozygosity


def measure_homozygosity(
    segments: Sequence[GenomeSegment], retained_mask: np.ndarray, sample: SampleSpec
) -> Homozygosity:
    """Measure the target of `sample` in the windows of `segments` at which `retained_mask` is True."""
    words, blocks = sample.word_slices[0], []
    bounds = np.cumsum([segment.window_count for segment in segments])

    def unpack_individuals(plane: np.ndarray) -> np.ndarray:
        bits = (plane & FIRST_HAPLOTYPE_MASK).view(np.uint8)
        return np.unpackbits(bits, axis=1, count=sample.haplotype_counts[0], bitorder="little")[:, ::2]

    for segment, segment_mask in zip(segments, np.split(retained_mask, bounds[:-1]), strict=True):
        window_indices = segment.compute_bin_indices(CELLS_PER_WINDOW)
        site_indices = np.flatnonzero(segment_mask[window_indices])
        genotypes = segment.genotypes.select_sites(site_indices)
        alleles, called = genotypes.alleles[:, words], genotypes.called_bits[:, words]
        called = called & swap_haplotype_bits(called)
        block_indices = window_indices[site_indices] // RUN_WINDOW_COUNT
        membership = (np.unique(block_indices)[:, None] == block_indices).astype(np.float32)
        diversity = compute_site_diversity(*genotypes.count_alleles(words)).astype(np.float32)
        blocks.append(
            [
                membership @ unpack_individuals((alleles ^ swap_haplotype_bits(alleles)) & called),
                (membership * diversity) @ unpack_individuals(called),
            ]
        )
    observed, expected = np.concatenate(blocks, axis=1, dtype=float)
    totals = expected.sum(axis=0) + 1
    return Homozygosity(
        (expected - observed).sum(axis=0) / totals,
        (expected * (observed < MAX_RUN_HETEROZYGOSITY * expected)).sum(axis=0) / totals,
    )


def estimate_homozygote_excess(observed: Homozygosity, autozygous_fraction: float) -> HomozygoteExcess:
    """Attribute the mean `autozygous_fraction` of the `observed` excess to inbreeding, and the remainder to dropout."""

    def distribute_mean(mean: float, weights: np.ndarray) -> np.ndarray:
        weights = np.maximum(weights, 1e-6)
        return np.minimum(mean * weights / weights.mean(), 0.95)

    total = observed.excess.mean()
    autozygous_fraction = np.clip(autozygous_fraction, 0, total)
    dropout_rate = min((total - autozygous_fraction) / (1 - autozygous_fraction + 1e-9), MAX_DROPOUT_RATE)
    excess_outside_runs = observed.excess - observed.run_fractions
    return HomozygoteExcess(
        distribute_mean(dropout_rate, dropout_rate + excess_outside_runs - excess_outside_runs.mean()),
        distribute_mean(autozygous_fraction, observed.run_fractions),
    )
