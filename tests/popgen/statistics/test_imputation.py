"""Statistics of data with missing calls, compared with those of the complete data."""

import msprime
import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.io.genotype_reader import open_genotypes
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import SiteBlock
from srsflow.popgen.statistics import imputation
from srsflow.popgen.statistics.api import Genotypes, selection_statistics
from srsflow.popgen.statistics.settings import Settings


@pytest.fixture(scope="module")
def genome():
    """A population that has grown, and so has many of the rare SNPs that missing calls hide."""
    demography = msprime.Demography.isolated_model([100_000])
    demography.add_population_parameters_change(1000, initial_size=10_000)
    trees = msprime.sim_ancestry(
        30, demography=demography, sequence_length=3e6, recombination_rate=1e-8, random_seed=1
    )
    trees = msprime.sim_mutations(trees, 1.5e-8, model="binary", random_seed=1)
    return trees.sites_position + 1, trees.genotype_matrix().reshape(-1, 30, 2)


def drop_calls(calls, fraction):
    return np.where(np.random.default_rng(0).random((*calls.shape[:2], 1)) < fraction, -1, calls)


@pytest.mark.parametrize("phased", [True, False])
def test_missing_calls_leave_most_scores_defined_and_unbiased(genome, phased):
    position, calls = genome
    complete, incomplete = (
        selection_statistics(Genotypes(position, data, phased=phased), settings=Settings(windows=20_000))
        for data in (calls, drop_calls(calls, 0.05))
    )
    before, after = (result.sites.set_index("pos") for result in (complete, incomplete))
    for name in ("iHS", "nSL", "iHH12"):
        assert (before[name] + after[name]).count() > 0.9 * before[name].count() > 500
        assert before[name].corr(after[name]) > 0.95
    assert after["iHH12"].mean() == pytest.approx(before["iHH12"].mean(), rel=0.03)
    before, after = (result.windows.mean(numeric_only=True) for result in (complete, incomplete))
    pd.testing.assert_series_equal(after[["pi", "thetaW"]], before[["pi", "thetaW"]], rtol=0.02, atol=0)
    assert after["TajimaD"] == pytest.approx(before["TajimaD"], abs=0.02)


def test_mostly_missing_sample_does_not_bias_nsl(genome):
    position, calls = genome
    incomplete_calls = drop_calls(calls, 0.05)
    incomplete_calls[:, :1] = drop_calls(calls[:, :1], 0.9)
    complete, incomplete = (
        selection_statistics(Genotypes(position, data)).sites for data in (calls, incomplete_calls)
    )
    assert complete.set_index("pos")["nSL"].corr(incomplete.set_index("pos")["nSL"]) > 0.95


@pytest.mark.parametrize("phased", [True, False])
def test_impute_alleles_matches_naive_implementation(genome, phased):
    position, calls, flank_length = genome[0][:400], drop_calls(genome[1][:400, :12], 0.1), 20_000
    sites = SiteBlock.concatenate_blocks(
        list(open_genotypes(Genotypes(position, calls, phased=phased)).read_blocks(Region()))
    )
    bits = np.unpackbits(imputation.impute_alleles(sites, 1, phased, flank_length), axis=1, bitorder="little")
    imputed = bits if phased else bits.reshape(400, -1, 2).sum(2)
    observed = calls.reshape(400, -1) if phased else calls.sum(2)
    observed_mask = observed >= 0
    assert (imputed == observed)[observed_mask].all()
    frequency = np.ma.masked_less(calls, 0).mean((1, 2))
    context, width = np.flatnonzero(np.minimum(frequency, 1 - frequency) >= 0.05 - 1e-9), 1 if phased else 2
    for row, recipient in np.argwhere(~observed_mask):
        flank_rows = context[np.abs(position[context] - position[row]) <= flank_length]
        sides = flank_rows[flank_rows < row][::-1][: 30 // width], flank_rows[flank_rows > row][: 30 // width]
        weights = observed_mask[row] * np.where(
            2 * observed_mask[np.r_[sides]].sum(0) >= len(np.r_[sides]), 1, 2.0**-60
        )
        for side in sides:
            match_mask = (
                (observed[side] == observed[side, recipient, None])
                | ~observed_mask[side]
                | ~observed_mask[side, recipient, None]
            )
            weights = weights * 2.0 ** (width * match_mask.cumprod(0).sum(0))
        draw = weights.sum() * imputation._hash_to_uniform(int(position[row]), width * recipient)
        assert imputed[row, recipient] == sum(
            draw < weights[observed[row] > dosage].sum() for dosage in range(width)
        )
