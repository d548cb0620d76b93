"""Absent 0/0 calls, pseudo-haploid samples and frequency filters are detected, and ordinary data has none."""

import msprime
import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_reader import open_genotypes
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings

GENOTYPE_STRINGS = np.array(["0/0", "0/1", "1/1", "./."])  # by dosage; -1 is missing
SWEEP = msprime.SweepGenicSelection(position=5e4, start_frequency=5e-5, end_frequency=0.7, s=0.1, dt=1e-6)


def simulate_dosages(
    seed, sample_counts=(20,), length=1e5, rate=1e-8, bottleneck=False, sweep=False, split=2000
):
    """The ALT dosages, of shape (SNPs, samples), of populations that split `split` generations ago."""
    demography = msprime.Demography.isolated_model([10_000] * len(sample_counts))
    if bottleneck:
        demography.add_population_parameters_change(5, initial_size=20, population=0)
        demography.add_population_parameters_change(15, initial_size=10_000, population=0)
    for population in range(1, len(sample_counts)):
        demography.add_mass_migration(split, source=population, dest=0, proportion=1)
    trees = msprime.sim_ancestry(
        dict(enumerate(sample_counts)),
        demography=demography,
        sequence_length=length,
        recombination_rate=rate,
        model=[SWEEP, "hudson"] if sweep else None,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, 2e-8, model="binary", random_seed=seed)
    return trees.genotype_matrix().reshape(-1, sum(sample_counts), 2).sum(2)


def write_vcf(directory, dosages, target_count=None, genotype_strings=GENOTYPE_STRINGS):
    """Returns the arguments that open it. The samples after `target_count` are the outgroup."""
    names = [f"s{sample}" for sample in range(dosages.shape[1])]
    lines = [
        "##fileformat=VCFv4.2",
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names]),
    ]
    lines += [
        "\t".join([f"1\t{10 * row + 1}\t.\tA\tG\t.\t.\t.\tGT", *calls])
        for row, calls in enumerate(np.asarray(genotype_strings)[dosages].tolist())
    ]
    (directory / "in.vcf").write_text("\n".join(lines) + "\n")
    if not target_count:
        return directory / "in.vcf", [], None
    rows = [f"{name}\t{'A' if sample < target_count else 'B'}\n" for sample, name in enumerate(names)]
    (directory / "samples.txt").write_text("".join(rows))
    return directory / "in.vcf", ["A", "B"], directory / "samples.txt"


def compute_window(arguments, **settings):
    path, populations, samples = arguments
    settings = Settings(statistics=("none",), windows=10**6, **settings)
    result = selection_statistics(
        path, *populations[:1], outgroups=populations[1:], samples=samples, settings=settings
    )
    return result.windows.iloc[0]


def drop_calls(dosages, fraction):
    return np.where(np.random.default_rng(0).random(dosages.shape) < fraction, -1, dosages)


@pytest.fixture(scope="module")
def dosages():
    return simulate_dosages(1, (20, 10), length=5e5)


@pytest.mark.parametrize("merge", ["all samples", "some samples", "cohorts", "haploids"])
def test_missing_reference_calls_are_rejected_or_restored(tmp_path, dosages, merge):
    genotype_strings = ["0", "1", "1", "."] if merge == "haploids" else GENOTYPE_STRINGS
    missing_mask = dosages == 0
    if merge == "some samples":
        missing_mask[:, 2:] = False
    if merge == "cohorts":
        missing_mask = np.repeat(
            np.column_stack([missing_mask[:, :20].all(1), missing_mask[:, 20:].all(1)]), [20, 10], axis=1
        )
    expected = compute_window(write_vcf(tmp_path, dosages, 20, genotype_strings))
    arguments = write_vcf(tmp_path, np.where(missing_mask, -1, dosages), 20, genotype_strings)
    with pytest.raises(InputError, match=r"merged.*--missing-as-ref"):
        compute_window(arguments)
    pd.testing.assert_series_equal(compute_window(arguments, missing_as_ref=True), expected)
    assert compute_window(arguments, missing_as_ref=False)["pi"] != expected["pi"]


@pytest.mark.parametrize("call", ["./.:0", "0/0:0", "./1:9"])
def test_missing_as_ref_keeps_calls_without_reads_and_half_calls_missing(case, call):
    case.records[case.core_row][9] = ".|."
    expected = case.compute_statistics().sites
    case.records[case.core_row][8:10] = "GT:DP", call
    pd.testing.assert_frame_equal(case.compute_statistics(missing_as_ref=True).sites, expected)


@pytest.mark.parametrize("samples", [[3], [0, 1, 2, 25], list(range(20, 23))])
def test_pseudo_haploids_count_once(tmp_path, samples):
    dosages, rng = simulate_dosages(2, (20, 10), length=3e6), np.random.default_rng(0)
    sampled_alleles = rng.binomial(1, dosages[:, samples] / 2)
    dosages[:, samples] = np.where(rng.random(sampled_alleles.shape) < 0.3, -1, 2 * sampled_alleles)
    arguments = write_vcf(tmp_path, dosages, 20)
    actual, uncorrected = compute_window(arguments), compute_window(arguments, inbred=False)
    assert open_genotypes(*arguments).get_pseudo_haploids() == [f"s{sample}" for sample in samples]
    dosages[:, samples] = np.where(dosages[:, samples] < 0, 5, 3 + sampled_alleles)
    expected = compute_window(write_vcf(tmp_path, dosages, 20, [*GENOTYPE_STRINGS[:3], "0", "1", "."]))
    columns = ["pi", "thetaW", "TajimaD", "Fst", "dxy"]
    pd.testing.assert_series_equal(actual[columns], expected[columns])
    assert uncorrected["Fst"] != actual["Fst"]


def test_run_of_homozygosity_is_not_pseudo_haploid(tmp_path, monkeypatch):
    monkeypatch.setattr("srsflow.popgen.io.genotype_reader.PREVIEW_SNP_COUNT", 3000)
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 20_000)
    dosages = simulate_dosages(3, length=2e6)
    dosages[:5000, :2] = 2 * np.random.default_rng(0).binomial(1, dosages[:5000, :2] / 2)
    arguments = write_vcf(tmp_path, dosages)
    assert open_genotypes(*arguments).get_pseudo_haploids() == []
    monkeypatch.setattr("srsflow.popgen.io.quality.pseudo_haploids.MAX_VERIFIED_SNP_COUNT", 4000)
    with pytest.raises(InputError, match=r"looks pseudo-haploid.*--outbred"):
        compute_window(arguments)


@pytest.mark.parametrize("min_count", [2, 3, 6, 12])
@pytest.mark.parametrize("filtered_samples", [slice(20), slice(None)], ids=["target", "all samples"])
def test_frequency_filter_is_detected(tmp_path, dosages, min_count, filtered_samples):
    counts = dosages[:, filtered_samples].sum(1), (2 - dosages[:, filtered_samples]).sum(1)
    min_count = min(min_count, 8) if filtered_samples.stop else min_count
    arguments = write_vcf(tmp_path, dosages[np.minimum(*counts) >= min_count], 20)
    window = compute_window(arguments)
    assert window[["pi", "thetaW", "TajimaD", "NCD1", "dxy"]].isna().all()
    assert window[["Fst", "H12"]].notna().all()
    biased_window = compute_window(arguments, ignore_frequency_filter=True)
    assert (biased_window[["pi", "thetaW", "TajimaD", "dxy"]] > 0).all()


ORDINARY_DATA = {
    "one sample": {"sample_counts": (1,)},
    "three samples": {"sample_counts": (3,)},
    "short region": {"length": 2e4},
    "no recombination": {"rate": 0},
    "bottleneck": {"bottleneck": True, "sample_counts": (50,)},
    "sweep": {"sweep": True, "sample_counts": (40,)},
    "distant outgroup": {"sample_counts": (10, 2), "split": 2_000_000, "length": 5e4},
}


@pytest.mark.parametrize("missing_fraction", [0, 0.5])
@pytest.mark.parametrize("scenario", ORDINARY_DATA)
def test_ordinary_data_passes_all_checks(tmp_path, scenario, missing_fraction):
    options = ORDINARY_DATA[scenario]
    for seed in range(1, 6):
        dosages = drop_calls(simulate_dosages(seed, **options), missing_fraction)
        arguments = write_vcf(tmp_path, dosages, 10 if "split" in options else None)
        calls = open_genotypes(*arguments, needs_rare_alleles=True)
        assert calls.get_pseudo_haploids() == []
        assert calls.min_minor_count == 0


@pytest.mark.parametrize("missing_fraction", [0.1, 0.3])
def test_frequency_filter_is_detected_with_missing_calls(tmp_path, missing_fraction):
    dosages = drop_calls(simulate_dosages(4, (100,), length=3e5), missing_fraction)
    frequency = np.ma.masked_less(dosages, 0).mean(1) / 2
    assert np.isnan(compute_window(write_vcf(tmp_path, dosages[np.abs(frequency - 0.5) <= 0.45]))["TajimaD"])


def test_inbred_lines_do_not_look_frequency_filtered(tmp_path, dosages):
    lines = 2 * np.random.default_rng(0).binomial(1, dosages / 2)
    assert np.isfinite(compute_window(write_vcf(tmp_path, lines))["TajimaD"])
    assert np.isnan(compute_window(write_vcf(tmp_path, lines[np.abs(lines.sum(1) - 30) <= 24]))["TajimaD"])
