import numpy as np
import pytest

from srsflow.popgen.scan.genome.genotypes import GenomeSegment, PackedGenotypes, SampleSpec
from srsflow.popgen.scan.null_model.homozygosity import (
    HomozygoteExcess,
    estimate_homozygote_excess,
    measure_homozygosity,
)
from srsflow.popgen.scan.null_model.linked_selection import compute_size_factors, sample_cold_factors
from srsflow.popgen.scan.null_model.short_loci import estimate_snps_per_locus, restrict_mutations_to_loci
from srsflow.popgen.scan.null_model.switch_errors import apply_switch_errors
from srsflow.popgen.simulation.sequential import RateMaps


@pytest.mark.parametrize(("dropout_rate", "autozygous_fraction"), [(0.2, 0), (0, 0.2), (0.1, 0.3)])
def test_dropout_and_inbreeding_are_recovered(dropout_rate, autozygous_fraction):
    rng, position = np.random.default_rng(1), np.arange(40_000.0)
    alleles = rng.integers(2**64, size=(40_000, 1), dtype=np.uint64)
    truth = HomozygoteExcess(np.linspace(0, 2 * dropout_rate, 32), np.full(32, autozygous_fraction))
    truth.apply_to_alleles(alleles, position.astype(int) // 10, rng)
    genotypes = PackedGenotypes(position, alleles, np.full_like(alleles, 2**64 - 1), np.zeros(40_000, bool))
    segment = GenomeSegment(genotypes, 1, np.ones(40_000), None)
    measured = measure_homozygosity([segment], np.ones(4000, bool), SampleSpec((64,), False, False))
    # A block that overlaps the end of a tract is not a run, which the fit corrects by simulation.
    assert measured.run_fractions.mean() == pytest.approx(0.9 * autozygous_fraction, abs=0.03)
    estimated = estimate_homozygote_excess(measured, autozygous_fraction)
    assert estimated.dropout_rates.mean() == pytest.approx(dropout_rate, abs=0.03)
    assert np.abs(estimated.dropout_rates - truth.dropout_rates).mean() < 0.04


def test_cold_regions_cover_the_requested_fraction_of_short_contigs():
    rng = np.random.default_rng(1)
    cold_mask = np.array([sample_cold_factors(500, 0.1, rng) < 1 for _ in range(3000)])
    assert cold_mask[:, [0, 250, -1]].mean(axis=0) == pytest.approx(1 - np.exp(-0.1), abs=0.015)


def test_size_factors_follow_hudson_kaplan_down_to_a_minimum():
    assert compute_size_factors(np.array([0, 1, 3, 100]), 0.2) == pytest.approx(
        [np.exp(0.2), 1, np.exp(-0.4), 0.15]
    )


def test_snps_per_locus_are_recovered_from_simulated_loci():
    rng, length = np.random.default_rng(1), 2e8
    rates = restrict_mutations_to_loci(
        RateMaps(np.array([0, length]), np.ones(1), np.full(1, 1e-4)), 20_000, rng
    )
    cumulative = np.append(0, np.cumsum(np.diff(rates.edges) * rates.mutation))
    assert cumulative[-1] == pytest.approx(20_000, rel=0.03)
    position = np.interp(np.sort(rng.uniform(0, cumulative[-1], 20_000)), cumulative, rates.edges)
    assert estimate_snps_per_locus([position], 10_000) == pytest.approx(2, rel=0.1)
    assert estimate_snps_per_locus([np.sort(rng.uniform(0, length, 20_000))], 10_000) == 0


def test_switch_errors_keep_genotypes_and_have_the_requested_rate():
    sample, haplotypes = SampleSpec((70, 10), True, False), np.zeros((20_000, 192), bool)
    haplotypes[:, sample.haplotype_bits[::2]] = True
    alleles = np.packbits(haplotypes, axis=1, bitorder="little").view(np.uint64)
    apply_switch_errors(alleles, np.arange(20_000.0), 0.005, sample, np.random.default_rng(1))
    switched = np.unpackbits(alleles.view(np.uint8), axis=1, bitorder="little").astype(bool)
    assert (switched[:, ::2] ^ switched[:, 1::2] == haplotypes[:, ::2]).all()
    assert np.diff(switched[:, sample.haplotype_bits], axis=0).sum(axis=0) == pytest.approx(100, abs=35)
