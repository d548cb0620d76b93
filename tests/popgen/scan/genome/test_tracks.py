from itertools import combinations

import numpy as np
import pytest

from srsflow.popgen.scan.genome import kernels
from srsflow.popgen.scan.genome.genotypes import PackedContig, PackedGenotypes, SampleSpec
from srsflow.popgen.scan.genome.tracks import (
    LD_DISTANCES,
    TrackIndex,
    compute_balancing_tracks,
    compute_haplotype_sharing,
    compute_ld_sums,
    compute_sweep_tracks,
)

WINDOW_LENGTH = 1000


def pack_bits(bits):
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64)))
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def build_segment(position, alleles, called):
    genotypes = PackedGenotypes(
        position, pack_bits(alleles & called), pack_bits(called), np.ones(len(position), bool)
    )
    return PackedContig("1", genotypes).build_segment(WINDOW_LENGTH)


@pytest.mark.parametrize("phased", [True, False])
def test_haplotype_sharing_matches_brute_force(mosaic_haplotypes, phased):
    position, alleles, called = mosaic_haplotypes
    flank_lengths = np.array([0, 2])
    actual = compute_haplotype_sharing(
        build_segment(*mosaic_haplotypes), SampleSpec((70,), phased, True), flank_lengths
    ).reshape(7, 2, -1)
    allele_counts = (alleles & called).sum(axis=1)
    non_singleton_mask = np.minimum(allele_counts, called.sum(axis=1) - allele_counts) > 1
    values = np.where(called, alleles, np.nan)
    values = values if phased else values.reshape(-1, 35, 2).mean(axis=2)
    row_count = values.shape[1]
    for window in range(7):
        for index, flank_length in enumerate(flank_lengths):
            window_values = values[
                non_singleton_mask & (np.abs(position // WINDOW_LENGTH - window) <= flank_length)
            ]
            differences = np.full((row_count, row_count), np.inf)
            for first, second in combinations(range(row_count), 2):
                differences[first, second] = differences[second, first] = np.sum(
                    np.abs(window_values[:, first] - window_values[:, second]) == 1
                )
            mean = differences[np.isfinite(differences)].mean()
            neighbour_counts = [
                (differences <= threshold * mean).sum(axis=1) for threshold in kernels.SIMILARITY_THRESHOLDS
            ]
            expected = [np.log((counts.sum() + row_count / 10) / row_count**2) for counts in neighbour_counts]
            for counts in neighbour_counts[: kernels.CLUSTERED_THRESHOLD_COUNT]:
                expected += [
                    np.sqrt(counts.max() / row_count),
                    np.log(np.mean(1 / (1 + counts))),
                    np.sqrt(np.mean(counts == 0)),
                ]
            expected += [np.sqrt(differences.min(axis=1) / (mean + 1)).mean(), np.log(mean + 0.1)]
            assert actual[window, index] == pytest.approx(expected, abs=1e-5)


def test_haplotype_sharing_is_exact_after_int16_overflow(mosaic_haplotypes):
    position, alleles, called = mosaic_haplotypes
    tiled = build_segment(
        (position + 7000 * np.arange(40)[:, None]).ravel(),
        *(np.tile(matrix, (40, 1)) for matrix in (alleles, called)),
    )
    actual = compute_haplotype_sharing(tiled, SampleSpec((70,), True, True), np.array([16]))
    assert actual[21:28] == pytest.approx(actual[-28:-21])


@pytest.mark.parametrize("phased", [True, False])
def test_ld_sums_match_bias_corrected_squared_correlation(mosaic_haplotypes, phased):
    position, alleles, called = mosaic_haplotypes
    values = np.where(called, alleles, np.nan)
    common = np.abs(np.nanmean(values, axis=1) - 0.5) <= 0.4
    position, values = position[common], (values if phased else values.reshape(-1, 35, 2).sum(axis=2))[common]
    expected = np.zeros((2, 7, len(LD_DISTANCES)))
    for index, distance in enumerate(LD_DISTANCES * WINDOW_LENGTH):
        for first, second in enumerate(np.searchsorted(position, position + distance)):
            if second < len(position) and position[second] < position[first] + 2 * distance:
                pair = values[[first, second]]
                pair = pair[:, np.isfinite(pair).all(axis=0)]
                excess = (np.corrcoef(pair)[0, 1] ** 2 * (pair.shape[1] - 1) - 1) / (pair.shape[1] - 2)
                expected[:, (position[first] + position[second]) // (2 * WINDOW_LENGTH), index] += excess, 1
    assert compute_ld_sums(
        build_segment(*mosaic_haplotypes), SampleSpec((70,), phased, True)
    ) == pytest.approx(expected)


@pytest.mark.parametrize("compute_tracks", [compute_sweep_tracks, compute_balancing_tracks])
def test_unphased_unpolarised_tracks_are_invariant_to_phase_and_polarity(mosaic_haplotypes, compute_tracks):
    position, alleles, called = mosaic_haplotypes
    rng, sample = np.random.default_rng(2), SampleSpec((70,), False, False)
    shuffled = rng.permuted(alleles.reshape(-1, 35, 2), axis=2).reshape(-1, 70) ^ (rng.random((601, 1)) < 0.5)
    first, second = (
        compute_tracks(build_segment(position, matrix, called), sample).values
        for matrix in (alleles, shuffled)
    )
    assert first == pytest.approx(second, abs=1e-5)


def test_assembly_gap_does_not_lower_diversity(mosaic_haplotypes):
    position, alleles, called = mosaic_haplotypes
    outside = (position < 2500) | (position > 4500)
    tracks = compute_sweep_tracks(
        build_segment(position[outside], alleles[outside], called[outside]), SampleSpec((70,), True, True)
    )
    assert tracks.accessible_fraction[1:6] == pytest.approx([1, 0.5, 0, 0.5, 1])
    assert tracks.values[2, TrackIndex.DIVERSITY] == pytest.approx(
        tracks.values[1, TrackIndex.DIVERSITY], rel=0.25
    )
