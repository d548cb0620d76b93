import allel
import msprime
import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.statistics.api import Genotypes, selection_statistics
from srsflow.popgen.statistics.settings import Settings


def compute_sites(directory, **settings):
    return selection_statistics(
        directory / "all.vcf.gz",
        "YRI",
        ["CEU", "CHB"],
        samples=directory / "samples.tsv",
        genetic_map=directory / "genetic_map.tsv",
        ancestral="ref",
        settings=Settings(**settings),
    ).sites


@pytest.mark.parametrize(("truncate", "name"), [(False, "expected"), (True, "expected_truncate")])
def test_statistics_match_selscan_and_betascan(reference_directory, truncate, name):
    expected = pd.read_csv(reference_directory / f"{name}.tsv.gz", sep="\t")
    sites = compute_sites(reference_directory, truncate=truncate).query("daf < 1")
    assert sites["pos"].tolist() == expected["pos"].tolist()
    for column in expected:
        if column.startswith("Beta"):  # BetaScan gives 0 for an empty window
            expected[column] = expected[column].mask(expected[column] == 0)
        np.testing.assert_allclose(sites[column], expected[column], rtol=1e-5, atol=1e-6, err_msg=column)


@pytest.mark.parametrize(
    ("column", "min_correlation"),
    {
        "iHS_unphased": 0.93,
        "nSL_unphased": 0.93,
        "XP-EHH_unphased": 0.98,
        "XP-nSL_unphased": 0.98,
        "XP-nSL": 0.98,
    }.items(),
)
def test_statistics_correlate_with_selscan(reference_directory, column, min_correlation):
    name, _, unphased = column.partition("_")
    expected = pd.read_table(reference_directory / "expected_unphased.tsv.gz").set_index("pos")[column]
    actual = compute_sites(
        reference_directory, truncate=True, unphased=bool(unphased), statistics=(name,)
    ).set_index("pos")[name]
    assert (actual + expected).count() > 1000
    assert actual.corr(expected, "spearman") > min_correlation


def test_ihs_matches_scikit_allel(reference_directory):
    data = allel.read_vcf(str(reference_directory / "all.vcf.gz"))
    target = data["calldata/GT"][:, [name.startswith("YRI") for name in data["samples"]]]
    haplotypes = target.reshape(len(target), -1)
    frequency = haplotypes.mean(1)
    common = (frequency >= 0.05) & (1 - frequency >= 0.05)
    position, knots = (
        data["variants/POS"][common],
        pd.read_csv(reference_directory / "genetic_map.tsv", sep="\t"),
    )
    genetic = np.interp(position, knots["pos"], knots["cM"])
    expected = allel.ihs(haplotypes[common], position, genetic, use_threads=False) / np.log(10)
    actual = compute_sites(reference_directory, statistics=("iHS",)).set_index("pos")["iHS"][position]
    assert actual.notna().sum() > 1000
    np.testing.assert_allclose(actual[actual.notna()], expected[actual.notna()], atol=1e-9)
    # selscan leaves a site undefined if its curve first decays on the outermost site.
    assert (actual.isna() & np.isfinite(expected)).sum() < 0.01 * len(actual)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_fst_matches_scikit_allel(case):
    genotypes = allel.GenotypeArray(case.alleles.reshape(len(case.alleles), -1, 2))
    pair, rows = [list(range(8)), list(range(8, 14))], case.groups[0].any(1)
    numerator, denominator = allel.hudson_fst(
        *(genotypes.count_alleles(subpop=individuals) for individuals in pair)
    )
    np.testing.assert_allclose(
        case.compute_statistics().sites["Fst"], (numerator / denominator)[rows], atol=1e-12
    )
    a, b, c = (part.sum(1) for part in allel.weir_cockerham_fst(genotypes, pair))
    np.testing.assert_allclose(
        case.compute_statistics(fst="weir-cockerham").sites["Fst"], (a / (a + b + c))[rows], atol=1e-12
    )


@pytest.mark.parametrize("is_default_mode", [True, False])
def test_tree_sequence_and_arrays_match_vcf(tmp_path, is_default_mode):
    demography = msprime.Demography.island_model([5000] * 3, 1e-4)
    sample_counts = {"pop_0": 5, "pop_1": 9, "pop_2": 3}
    trees = msprime.sim_ancestry(
        sample_counts, demography=demography, sequence_length=20_000, recombination_rate=2e-8, random_seed=1
    )
    trees = msprime.sim_mutations(trees, 3e-7, random_seed=1)
    (tmp_path / "a.vcf").write_text(trees.as_vcf(allow_position_zero=True))
    (tmp_path / "samples").write_text(
        "".join(f"tsk_{i.id} pop_{i.population}\n" for i in trees.individuals())
    )
    settings = Settings(fst="weir-cockerham", windows=3000, unphased=not is_default_mode)
    options = {
        "genetic_map": 2e-8,
        "settings": settings,
        "reasons": True,
        "ancestral": "ref" if is_default_mode else "none",
    }
    populations = "pop_1", ["pop_2", "pop_0"]
    from_trees = selection_statistics(trees, *populations, **options)
    from_vcf = selection_statistics(tmp_path / "a.vcf", *populations, samples=tmp_path / "samples", **options)
    pd.testing.assert_frame_equal(from_trees.sites, from_vcf.sites, check_exact=True)
    pd.testing.assert_frame_equal(from_trees.account, from_vcf.account)
    pd.testing.assert_frame_equal(from_trees.windows, from_vcf.windows, check_exact=True)
    calls = trees.genotype_matrix().reshape(trees.num_sites, -1, 2)
    labels = [f"pop_{index}" for index in trees.individuals_population]
    arrays = selection_statistics(Genotypes(trees.sites_position, calls, labels), *populations, **options)
    pd.testing.assert_frame_equal(arrays.sites, from_vcf.sites, check_exact=True)
    assert "multiallelic" in from_trees.account["outcome"].tolist()
    assert from_trees.sites["iHS"].notna().sum() > 50
    assert from_trees.haplotypes == {"pop_1": 18, "pop_2": 6, "pop_0": 10}
    with pytest.raises(InputError, match="no samples of a population 'AFR'"):
        selection_statistics(trees, "AFR", ["pop_0"])


@pytest.mark.slow
def test_cftr_region_matches_full_scan_with_official_panel(outside):
    directory = outside / "data" / "1000g"

    def scan_region(region=None):
        return selection_statistics(
            directory / "chr7_CFTR_1Mb.allvariants.vcf.gz",
            "YRI",
            ["CEU", "CHB"],
            samples=directory / "integrated_call_samples_v3.20130502.ALL.panel",
            genetic_map=directory / "chr7.b37.gmap.gz",
            region=region,
        )

    full_result, region_result = scan_region(), scan_region("chr7:117,100,000-117,200,000")
    assert full_result.haplotypes == {"YRI": 216, "CEU": 198, "CHB": 206}
    assert full_result.account.query("subject == 'records'")["count"].sum() == 24_417
    assert full_result.sites["iHS"].notna().sum() > 1000
    expected = full_result.sites.query("117_100_000 <= pos <= 117_200_000").reset_index(drop=True)
    pd.testing.assert_frame_equal(region_result.sites, expected, check_exact=True)
