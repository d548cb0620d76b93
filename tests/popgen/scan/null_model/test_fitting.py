import msprime
import numpy as np
import pytest

from srsflow.popgen.scan.detection.selection_types import compute_strength_range
from srsflow.popgen.scan.genome.genotypes import PackedContig, PackedGenotypes, SampleSpec
from srsflow.popgen.scan.null_model import fitting
from srsflow.popgen.scan.null_model.fitting import find_min_unfiltered_count
from srsflow.popgen.scan.null_model.goodness_of_fit import compare_fit_statistics, compute_fit_statistics


def test_find_min_unfiltered_count_detects_frequency_filter():
    spectrum = np.append(0, 1e4 / np.arange(1, 30))
    assert find_min_unfiltered_count(spectrum) == 1
    assert find_min_unfiltered_count(spectrum * (np.arange(30) > 5)) == 7


def simulate_array_contig(seed):
    """30 animals of a breed of 200, at SNPs that are common in 200 animals and are not chosen by age."""
    trees = msprime.sim_ancestry(
        200, population_size=200, sequence_length=5e7, recombination_rate=1e-8, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, 2e-8, model=msprime.BinaryMutationModel(), random_seed=seed)
    haplotypes = trees.genotype_matrix() > 0
    typed_mask = np.abs(haplotypes.mean(axis=1) - 0.5) < 0.4
    words = np.packbits(np.pad(haplotypes[typed_mask, :60], ((0, 0), (0, 4))), axis=1, bitorder="little")
    words = words.view(np.uint64)
    position = trees.sites_position[typed_mask].astype(int) + 1
    genotypes = PackedGenotypes(position, words, np.full_like(words, 2**60 - 1), np.zeros(len(words), bool))
    return PackedContig(str(seed), genotypes)


@pytest.mark.slow
def test_fit_to_array_recovers_breed_size_at_assumed_recombination_rate():
    contigs, sample = [simulate_array_contig(seed) for seed in range(1, 9)], SampleSpec((60,), False, False)
    fit = fitting.fit_neutral_model(lambda: contigs, sample, fitting.FixedParameters(), 1)
    checks = compare_fit_statistics(
        compute_fit_statistics(fit.observed_segments, fit.observed, sample),
        compute_fit_statistics(fit.simulated_segments, fit.simulated, sample),
    )
    assert checks["fits"].all()
    assert fit.model.has_sparse_snps
    assert fit.model.mean_recombination_rate == pytest.approx(1e-8)
    assert fit.model.sweep_size == pytest.approx(200, rel=0.35)
    assert compute_strength_range(fit.model)[1] <= 2 * fit.model.sweep_size


def simulate_phased_contig(seed, switch_error_rate):
    """32 individuals over 2 Mb, whose haplotypes are exchanged at `switch_error_rate` per bp."""
    trees = msprime.sim_ancestry(
        32, population_size=10_000, sequence_length=2e6, recombination_rate=1e-8, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, 1e-8, model=msprime.BinaryMutationModel(), random_seed=seed)
    pairs, position = trees.genotype_matrix().reshape(-1, 32, 2) > 0, trees.sites_position.astype(int) + 1
    switch_counts = np.random.default_rng(seed).poisson(
        switch_error_rate * np.diff(position, prepend=0)[:, None], (len(position), 32)
    )
    pairs = np.where(switch_counts.cumsum(axis=0)[..., None] % 2, pairs[..., ::-1], pairs)
    words = np.packbits(pairs.reshape(-1, 64), axis=1, bitorder="little").view(np.uint64)
    genotypes = PackedGenotypes(position, words, np.full_like(words, 2**64 - 1), np.zeros(len(words), bool))
    return PackedContig(str(seed), genotypes)


@pytest.mark.slow
@pytest.mark.parametrize("switch_error_rate", [0, 3e-6])
def test_fit_matches_neighbour_distances_with_and_without_switch_errors(switch_error_rate):
    contigs = [simulate_phased_contig(seed, switch_error_rate) for seed in range(1, 7)]
    fit = fitting.fit_neutral_model(
        lambda: contigs, SampleSpec((64,), True, False), fitting.FixedParameters(), 1
    )
    assert fit.simulated.neighbour_distance_increase == pytest.approx(
        fit.observed.neighbour_distance_increase, abs=0.03
    )
    # Recombination and recent growth also shorten shared haplotypes, and absorb part of the rate.
    assert switch_error_rate / 3 <= fit.model.switch_error_rate <= switch_error_rate + 2e-7
