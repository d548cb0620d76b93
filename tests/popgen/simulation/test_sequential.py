import runpy

import msprime
import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.scan.null_model.size_history import compute_folded_spectrum, compute_linkage_probability
from srsflow.popgen.simulation import sequential
from srsflow.popgen.simulation.demography import Demography
from srsflow.popgen.simulation.sequential import RateMaps, simulate_haplotypes
from srsflow.popgen.simulation.smc.backward_trajectory import BalancingSelection, Sweep
from srsflow.popgen.simulation.smc.epochs import (
    add_selected_allele,
    build_epochs_from_demography,
    build_epochs_from_sizes,
)

CONSTANT_EPOCHS = build_epochs_from_sizes(np.zeros(1), np.array([1000.0]))


def make_uniform_rates(length, recombination, mutation):
    return RateMaps(np.array([0.0, length]), np.array([recombination]), np.array([mutation]))


def simulate_alleles(epochs, demes, rates, rng, site=0.0):
    position, words = simulate_haplotypes(epochs, np.asarray(demes), np.arange(len(demes)), rates, site, rng)
    return position, np.unpackbits(words.view(np.uint8), axis=1, count=len(demes), bitorder="little")


def assert_same_means(actual, reference):
    error = np.sqrt(np.var(actual, axis=0) / len(actual) + np.var(reference, axis=0) / len(reference))
    assert np.abs((np.mean(actual, axis=0) - np.mean(reference, axis=0)) / error).max() < 3.5


def assert_mean_matches_expectation(replicates, expected, max_relative_error):
    """The mean over independent replicates is within 4 standard errors, which chance exceeds once in 16,000.

    SMC' has the exact coalescent's marginal trees, so an expected SNP count needs no allowance for approximation.
    `max_relative_error` bounds the standard error, so that excess variance cannot pass the test.
    """
    standard_error = np.std(replicates, axis=0, ddof=1) / np.sqrt(len(replicates))
    assert np.max(standard_error / expected) < max_relative_error
    assert np.max(np.abs(np.mean(replicates, axis=0) - expected) / standard_error) < 4


def test_spectrum_and_linkage_match_closed_forms_at_constant_size():
    counts = np.arange(1, 10)
    expected = np.bincount(np.minimum(counts, 10 - counts), 4000 / counts)
    starts, sizes = np.array([0, 70.0, 900]), np.full(3, 1000.0)
    assert compute_folded_spectrum(starts, sizes, 10) == pytest.approx(expected)
    assert compute_linkage_probability(starts, sizes, np.array([1e-3])) == pytest.approx(1 / (1 + 4))


@pytest.mark.slow
def test_spectrum_after_bottleneck_matches_closed_form():
    starts, sizes, rng = np.array([0, 200.0, 400]), np.array([3000.0, 300, 2000]), np.random.default_rng(1)
    epochs, rates, bins, spectra = (
        build_epochs_from_sizes(starts, sizes),
        make_uniform_rates(1e6, 2e-7, 2e-7),
        [1, 2, 3, 6, 12, 24],
        [],
    )
    for _ in range(300):
        position, alleles = simulate_alleles(epochs, [0] * 70, rates, rng, site=5e4)
        allele_counts = alleles.sum(axis=1, dtype=int)
        spectrum = np.bincount(np.minimum(allele_counts, 70 - allele_counts), minlength=36)
        assert (np.diff(position) >= 0).all()
        assert spectrum[0] == 0
        spectra.append(np.add.reduceat(spectrum, bins))
    expected = np.add.reduceat(compute_folded_spectrum(starts, sizes, 70), bins) * 1e6 * 2e-7
    assert_mean_matches_expectation(spectra, expected, max_relative_error=0.01)


@pytest.mark.slow
def test_growth_migration_pulse_split_and_rate_map_match_msprime():
    model = msprime.Demography()
    model.add_population(name="A", initial_size=3000, growth_rate=0.003)
    model.add_population(name="B", initial_size=600)
    model.add_population(name="C", initial_size=1000)
    model.set_migration_rate("A", "B", 1e-3)
    model.add_mass_migration(100, source="B", dest="A", proportion=0.3)
    model.add_population_split(700, derived=["A", "B"], ancestral="C")
    demography = Demography(model.to_demes(), "test")
    rates = RateMaps(np.array([0, 3e4, 6e4]), np.array([2e-8, 4e-7]), np.full(2, 3e-7))

    def summarise_sample(position, alleles):
        frequency_a, frequency_b = alleles[:, :12].mean(axis=1), alleles[:, 12:].mean(axis=1)
        haplotype_counts = [
            np.unique(alleles[side], axis=1).shape[1] for side in (position < 3e4, position >= 3e4)
        ]
        return [
            frequency_a @ (1 - frequency_a),
            frequency_b @ (1 - frequency_b),
            np.sum((frequency_a - frequency_b) ** 2),
            len(position),
            *haplotype_counts,
        ]

    demes, rng = (
        np.repeat([demography.deme_names.index(name) for name in "AB"], 12),
        np.random.default_rng(1),
    )
    epochs = build_epochs_from_demography(demography, "A")
    actual = [summarise_sample(*simulate_alleles(epochs, demes, rates, rng, 4e4)) for _ in range(600)]
    rate, reference = msprime.RateMap(position=rates.edges, rate=rates.recombination), []
    for seed in range(1, 301):
        trees = msprime.sim_ancestry(
            {"A": 6, "B": 6}, demography=model, recombination_rate=rate, random_seed=seed
        )
        trees = msprime.sim_mutations(trees, 3e-7, discrete_genome=False, random_seed=seed)
        reference.append(summarise_sample(trees.sites_position, trees.genotype_matrix() > 0))
    assert_same_means(actual, reference)


def test_sweep_older_than_its_population_reduces_diversity():
    model = msprime.Demography.isolated_model([500] * 3)
    model.add_population_split(30, derived=[0, 1], ancestral=2)
    demography, rng = Demography(model.to_demes(), "split"), np.random.default_rng(1)
    epochs, demes = (
        build_epochs_from_demography(demography, "pop_0"),
        [demography.deme_names.index("pop_0")] * 30,
    )
    snp_counts = []
    for _ in range(30):
        selected = add_selected_allele(epochs, Sweep(0.2).sample_trajectory(epochs, rng))
        position, _ = simulate_alleles(selected, demes, make_uniform_rates(1e6, 2e-7, 2e-7), rng)
        snp_counts.append(np.histogram(position, [0, 1e4, 99e4, 1e6])[0])
    assert np.mean(snp_counts, axis=0)[0] < np.mean(snp_counts, axis=0)[2] / 2


def test_island_model_diversity_matches_total_size():
    demography = Demography(msprime.Demography.island_model([500, 500], 1e-3).to_demes(), "islands")
    epochs, rates, rng = (
        build_epochs_from_demography(demography, "pop_0"),
        make_uniform_rates(2e4, 1e-7, 1e-6),
        np.random.default_rng(1),
    )
    snp_counts = [len(simulate_alleles(epochs, [0, 0], rates, rng)[0]) for _ in range(4000)]
    assert_mean_matches_expectation(snp_counts, 4 * 1000 * 2e4 * 1e-6, max_relative_error=0.015)


def test_diversity_near_balanced_allele_matches_hudson_kaplan():
    rng, frequency, morgans = np.random.default_rng(1), 0.3, 2e-4
    epochs = add_selected_allele(
        CONSTANT_EPOCHS, BalancingSelection(frequency, 1e6).sample_trajectory(CONSTANT_EPOCHS, rng)
    )
    rates = RateMaps(np.array([0, 1, 2.0]), np.array([morgans, 0]), np.array([0, 1e-2]))
    times = [len(simulate_alleles(epochs, [0, 0], rates, rng)[0]) / 2e-2 for _ in range(2500)]
    assert np.mean(times) == pytest.approx(2000 + 2 * frequency * (1 - frequency) / morgans, rel=0.08)


@pytest.mark.parametrize(
    "case", ["complete", "recently completed", "partial", "soft, one origin", "soft, many origins", "local"]
)
def test_sweeps_match_stored_slim_results(root, case):
    validation = runpy.run_path(root / "benchmarks" / "validate_sweeps.py")
    table = validation["compare_with_slim"](case, pd.read_table(validation["FIXTURE"]), 150)
    assert len(table) >= 20
    assert table["z"].abs().max() < 4


def test_simulate_haplotypes_returns_same_output_after_buffer_reallocation(monkeypatch):
    def simulate_sweep():
        rng = np.random.default_rng(3)
        epochs = add_selected_allele(CONSTANT_EPOCHS, Sweep(0.05).sample_trajectory(CONSTANT_EPOCHS, rng))
        return simulate_alleles(epochs, [0] * 30, make_uniform_rates(1e6, 1e-7, 1e-7), rng, 5e5)

    expected = simulate_sweep()
    monkeypatch.setattr(sequential, "SPARE_NODE_COUNT", 4)
    for first, second in zip(expected, simulate_sweep(), strict=True):
        np.testing.assert_array_equal(first, second)


def test_spectrum_of_old_mutations_matches_closed_form():
    rng, rates, bins = np.random.default_rng(1), make_uniform_rates(1e5, 2e-7, 1e-6), [1, 2, 4]
    spectra = []
    for _ in range(400):
        _, words = simulate_haplotypes(
            CONSTANT_EPOCHS, np.zeros(20, int), np.arange(20), rates, 0.0, rng, 700
        )
        counts = np.bitwise_count(words[:, 0])
        spectra.append(np.add.reduceat(np.bincount(np.minimum(counts, 20 - counts), minlength=11), bins))
    expected = compute_folded_spectrum(np.array([0, 300.0, 900]), np.full(3, 1000.0), 20, 700) * 1e5 * 1e-6
    assert_mean_matches_expectation(spectra, np.add.reduceat(expected, bins), max_relative_error=0.03)


@pytest.mark.parametrize("site", [0.0, 1.5e6])
def test_size_factors_scale_local_diversity(site):
    rng, edges = np.random.default_rng(1), np.array([0, 1e6, 2e6])
    rates = RateMaps(edges, np.full(2, 2e-7), np.full(2, 1e-7), np.array([1, 0.3]))
    snp_counts = [
        np.histogram(simulate_alleles(CONSTANT_EPOCHS, [0, 0], rates, rng, site)[0], edges)[0]
        for _ in range(200)
    ]
    assert np.mean(snp_counts, axis=0) == pytest.approx([400, 120], rel=0.04)


def test_gene_conversion_lowers_linkage_as_in_msprime():
    rng, rates, conversion_rate = np.random.default_rng(1), make_uniform_rates(1e4, 0.0, 5e-7), 1e-4

    def compute_mean_r2(alleles):
        common = alleles[np.abs(alleles.mean(axis=1) - 0.5) < 0.4]
        return np.corrcoef(common)[np.triu_indices(len(common), 1)] ** 2 if len(common) > 1 else []

    def simulate_r2(rate):
        _, words = simulate_haplotypes(
            CONSTANT_EPOCHS, np.zeros(30, int), np.arange(30), rates, 0.0, rng, 0, rate
        )
        return compute_mean_r2(np.unpackbits(words.view(np.uint8), axis=1, count=30, bitorder="little"))

    # Each of 20 sites converts independently, as with tracts that are shorter than the distance between SNPs.
    genealogies = msprime.sim_ancestry(
        15,
        population_size=1000,
        sequence_length=20,
        gene_conversion_rate=conversion_rate,
        gene_conversion_tract_length=1,
        num_replicates=200,
        random_seed=1,
    )
    expected = [
        compute_mean_r2(
            msprime.sim_mutations(trees, 2.5e-4, discrete_genome=False, random_seed=seed).genotype_matrix()
            > 0
        )
        for seed, trees in enumerate(genealogies, 1)
    ]
    without, converted = (
        np.concatenate([simulate_r2(rate) for _ in range(200)]).mean() for rate in (0, conversion_rate)
    )
    assert converted < 0.85 * without
    assert converted == pytest.approx(np.concatenate(expected).mean(), rel=0.25)
