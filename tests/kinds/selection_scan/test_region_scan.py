"""The region scan at a small size, from an msprime-simulated VCF to the ranked table."""

import json
import runpy
from dataclasses import replace

import demes
import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan import summary
from srsflow.kinds.selection_scan.regions.figures import build_region_plots
from srsflow.kinds.selection_scan.regions.model_selection import (
    build_size_table,
    load_or_fit_model,
    open_genome,
    open_vcf,
)
from srsflow.kinds.selection_scan.regions.tables import annotate_regions, rank_regions, write_bed
from srsflow.popgen.io.region import Region
from srsflow.popgen.scan import serialization
from srsflow.popgen.scan.detection.detector import train_detector
from srsflow.popgen.scan.detection.peak_tables import evaluate_replicates, scan_contigs
from srsflow.popgen.scan.detection.peaks import find_peaks
from srsflow.popgen.scan.detection.replicates import simulate_replicates, split_replicates
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES, SWEEP_TYPE
from srsflow.popgen.scan.detection.significance import NullDistribution, PeakSignificance, simulate_null_peaks
from srsflow.popgen.scan.genome.genotypes import PackedContig, SampleSpec
from srsflow.popgen.scan.genome.packing import pack_genotypes
from srsflow.popgen.scan.null_model import fitting
from srsflow.popgen.scan.null_model.goodness_of_fit import compare_fit_statistics, compute_fit_statistics
from srsflow.popgen.scan.null_model.window_statistics import WindowStatistics
from srsflow.popgen.simulation.smc.backward_trajectory import BalancingSelection, Sweep
from srsflow.popgen.simulation.smc.epochs import Epochs
from srsflow.workflow.config import load_config

GENOME_PATH = "resources/simulated/genome.vcf.gz"
VCF_HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"


def build_settings(**overrides):
    return load_config(
        {"analyses": {"scan": {"kind": "selection_scan", "vcfs": GENOME_PATH} | overrides}}
    ).analyses["scan"]


def pack_genome(settings, directory):
    files = [
        (directory / f"{index}.bits", directory / f"{index}.json") for index in range(len(settings.vcfs))
    ]
    for vcf, paths in zip(settings.vcfs, files, strict=True):
        pack_genotypes(
            open_vcf(vcf, settings), [Region.parse_string(text) for text in settings.region or [""]], *paths
        )
    return open_genome(*zip(*files, strict=True), settings)


def write_vcf(path, contigs):
    """Write `contigs`, which maps each name to rows of genotype strings, with sites 100 bp apart."""
    samples = "\t".join(f"s{index}" for index in range(len(next(iter(contigs.values()))[0])))
    lines = [
        f"{name}\t{100 * (index + 1)}\t.\tA\tG\t.\t.\t.\tGT\t" + "\t".join(row)
        for name, rows in contigs.items()
        for index, row in enumerate(rows)
    ]
    path.write_text("\n".join([VCF_HEADER + samples, *lines, ""]))
    return str(path)


@pytest.fixture(scope="module")
def trained_scan(tmp_path_factory):
    directory, settings = tmp_path_factory.mktemp("scan"), build_settings()
    genome = pack_genome(settings, directory)
    fit_report, demes_yaml = load_or_fit_model(genome, settings, directory, "code")
    model = serialization.load_neutral_model(
        directory / fit_report.model_directory_name / "neutral.npz"
    ).model
    serialization.save_replicates(simulate_replicates(model, range(500), 1), directory / "replicates.npz")
    detectors, evaluations = {}, []
    for selection_type in SELECTION_TYPES:
        training, test = split_replicates(
            serialization.load_replicates([directory / "replicates.npz"], selection_type)
        )
        detectors[selection_type.name] = train_detector(selection_type, training, 1)
        evaluations.append(evaluate_replicates(selection_type, detectors[selection_type.name], test))
    serialization.save_detectors(detectors, directory / "detectors.npz")
    detectors = serialization.load_detectors(directory / "detectors.npz")
    evidence, length = simulate_null_peaks(model, detectors, 10_000, 1)
    null = PeakSignificance(
        {name: NullDistribution(np.sort(values)[::-1], length) for name, values in evidence.items()}
    )

    def rank_contigs(contigs, fit_report=fit_report):
        scanned = scan_contigs(contigs, model.sample, model.window_length, detectors)
        return rank_regions(fit_report, model, null, pd.concat(evaluations), *scanned, settings)

    return {
        "directory": directory,
        "genome": genome,
        "fit_report": fit_report,
        "demes_yaml": demes_yaml,
        "model": model,
        "detectors": detectors,
        "rank_contigs": rank_contigs,
    }


def simulate_contigs(model, contig_count, seed, selection=None, site=0.0, max_window_count=500):
    rng, [cells, *_] = np.random.default_rng(seed), model.layout.split_into_segments(max_window_count)
    simulated = [model.simulate_segment(cells, rng, selection, site).genotypes for _ in range(contig_count)]
    return [
        PackedContig(str(index), genotypes._replace(position=genotypes.position.astype(int)))
        for index, genotypes in enumerate(simulated)
    ]


@pytest.mark.slow
def test_fit_recovers_growth_and_recombination_rate_despite_sweeps(trained_scan):
    graph = demes.loads(trained_scan["demes_yaml"])
    assert graph["target"].size_at(1000) == pytest.approx(24_000, rel=0.4)  # at 1e-8 instead of 1.2e-8
    assert graph["target"].size_at(20_000) == pytest.approx(4800, rel=0.3)
    assert graph.metadata["recombination_rate"] == pytest.approx(1e-8 / 1.2, rel=0.35)
    assert all(trained_scan["fit_report"].fit_checks["fits"])


@pytest.mark.slow
def test_each_sweep_gives_one_top_ranked_region(trained_scan, root, tmp_path):
    ranked = annotate_regions(
        trained_scan["rank_contigs"](trained_scan["genome"].iterate_contigs()),
        root / "resources/simulated/genes.bed",
        None,
    )
    truth = pd.read_table(root / "resources/simulated/sweeps.tsv")
    top = ranked.regions.head(4).merge(truth, on="chrom")
    assert sorted(top["chrom"]) == list(truth["chrom"])
    assert top["site"].between(top["start"], top["end"]).sum() >= 3
    assert 3 <= len(ranked.candidates) <= 5
    assert ranked.regions["q_value"].is_monotonic_increasing
    assert (ranked.regions["q_value"] >= ranked.regions["p_value"]).all()
    assert top["genes"].str.startswith("sim").all()
    write_bed(ranked.candidates, tmp_path / "out.bed")
    bed = pd.read_table(tmp_path / "out.bed", header=None)
    assert sorted(bed[1] + 1) == sorted(ranked.candidates["start"])


@pytest.mark.slow
def test_strength_intervals_cover_new_sweeps(trained_scan):
    model, strengths = trained_scan["model"], np.geomspace(200, 4000, 40)
    contigs = [
        simulate_contigs(model, 1, seed, Sweep(strength / (2 * model.sweep_size)), 1e6)[0]._replace(
            name=str(seed)
        )
        for seed, strength in enumerate(strengths)
    ]
    fit_report = replace(trained_scan["fit_report"], has_sufficient_data=False, demography_name="named_model")
    regions = trained_scan["rank_contigs"](contigs, fit_report).regions
    top = regions[regions["class"] != "balancing"].drop_duplicates("chrom")
    expected = pd.Series(strengths[top["chrom"].astype(int)], top.index)
    assert expected.between(top["selection_strength_low"], top["selection_strength_high"]).mean() >= 0.8
    assert expected.corr(top["selection_strength"], "spearman") > 0.7


@pytest.mark.slow
def test_neutral_peaks_have_uniform_p_values(trained_scan):
    ranked = trained_scan["rank_contigs"](simulate_contigs(trained_scan["model"], 150, 1))
    assert len(ranked.candidates) <= 1
    assert (ranked.regions["p_value"] < 0.2).mean() == pytest.approx(0.2, abs=0.07)


@pytest.mark.slow
def test_peak_evidence_increases_with_selection_strength(trained_scan):
    model, medians = trained_scan["model"], []
    for strength in (200, 1000, 5000, 15_000):
        contigs = simulate_contigs(model, 12, 1, Sweep(strength / (2 * model.effective_size)), 1e6)
        tracks = [
            SWEEP_TYPE.compute_tracks(contig.build_segment(model.window_length), model.sample)
            for contig in contigs
        ]
        medians.append(
            np.median(
                [
                    find_peaks(SWEEP_TYPE, trained_scan["detectors"]["sweeps"], contig_tracks)[0][0].evidence
                    for contig_tracks in tracks
                ]
            )
        )
    assert medians[0] < min(medians[1:])
    assert medians[2] > 0.8 * medians[1]  # evidence saturates: the widest sweeps resemble cold regions
    assert medians[3] > 0.9 * medians[2]  # beyond the training range: the sweep covers the entire contig


@pytest.mark.slow
def test_old_balanced_alleles_rank_highest_in_their_class(trained_scan):
    model = trained_scan["model"]
    contigs = simulate_contigs(
        model, 20, 1, BalancingSelection(0.5, 100 * model.effective_size), 1e5, max_window_count=8
    )
    regions = trained_scan["rank_contigs"](
        contigs, replace(trained_scan["fit_report"], has_sufficient_data=False, demography_name="named_model")
    ).regions
    top = regions[regions["class"] == "balancing"].head(5)
    assert ((top["peak"] - 1e5).abs() < 20_000).sum() >= 4


@pytest.mark.slow
def test_structured_sample_fails_fit_check_and_gives_no_candidates(trained_scan):
    model = trained_scan["model"]
    starts, coalescence = np.array([0, 3000, 3001.0]), np.tile([1 / 8000, 1 / 8000, 0], (3, 1))
    migration_rates = np.zeros((3, 3, 3))
    migration_rates[1:, 1, 0] = 40
    epochs = Epochs(starts, coalescence, migration_rates, np.zeros(3, np.int64), np.zeros(3))

    class PooledSampleSpec(SampleSpec):
        haplotype_bits = np.arange(50)

    mixed = replace(model, epochs=epochs, demes=(0, 1), sample=PooledSampleSpec((26, 24), False, False))
    mixed.sample.__dict__["word_slices"] = [slice(0, 1)]
    contigs = simulate_contigs(replace(mixed, ascertainment_fractions=np.ones(26)), 40, 1)
    segments = [contig.build_segment(model.window_length) for contig in contigs]
    expected = serialization.load_neutral_model(
        trained_scan["directory"] / trained_scan["fit_report"].model_directory_name / "neutral.npz"
    ).expected_statistics
    checks = compare_fit_statistics(
        compute_fit_statistics(
            segments,
            WindowStatistics.from_segments(segments, model.sample).exclude_sweeps(),
            model.sample,
        ),
        expected,
    )
    assert "mixes populations" in "".join(checks["cause"])
    assert (
        len(
            trained_scan["rank_contigs"](
                contigs, replace(trained_scan["fit_report"], fit_checks=checks.to_dict("list"))
            ).candidates
        )
        == 0
    )
    assert (
        len(
            trained_scan["rank_contigs"](
                contigs,
                replace(trained_scan["fit_report"], has_sufficient_data=False, demography_name="named_model"),
            ).candidates
        )
        > 3
    )


@pytest.mark.slow
def test_model_is_reused_only_for_similar_genome(trained_scan, root, tmp_path, monkeypatch):
    simulator = runpy.run_path(root / "benchmarks" / "swept_genome.py")
    contigs = list(simulator["simulate_genome"](["neutral"] * 8, 25, 2))
    monkeypatch.setattr(
        "srsflow.kinds.selection_scan.regions.model_selection.fit_neutral_model",
        lambda *_: pytest.fail("model was refitted"),
    )

    def select_model(missing_fraction):
        simulator["write_vcf"](contigs, tmp_path / "new.vcf.gz", missing_fraction, 1)
        settings = build_settings(vcfs=str(tmp_path / "new.vcf.gz"))
        return load_or_fit_model(
            pack_genome(settings, tmp_path), settings, trained_scan["directory"], "code"
        )[0]

    reused_report = select_model(0.03)
    assert (reused_report.model_directory_name, reused_report.is_reused) == (
        trained_scan["fit_report"].model_directory_name,
        True,
    )
    with pytest.raises(pytest.fail.Exception, match="model was refitted"):
        select_model(0.2)


@pytest.mark.parametrize(
    ("demography_name", "expected_text"), [(None, "name a model"), ("named_model", "take that model as true")]
)
@pytest.mark.slow
def test_short_vcf_has_q_values_only_with_named_demography(
    trained_scan, tmp_path, demography_name, expected_text
):
    fit_report = replace(
        trained_scan["fit_report"], has_sufficient_data=False, demography_name=demography_name
    )
    fit_report = replace(
        fit_report, fit_checks=fit_report.fit_checks | {"fits": [False] * len(fit_report.fit_checks["fits"])}
    )
    ranked = annotate_regions(
        trained_scan["rank_contigs"](trained_scan["genome"].iterate_contigs(slice(1, 2)), fit_report),
        None,
        None,
    )
    assert ranked.regions["q_value"].notna().all() == bool(demography_name) == (len(ranked.candidates) == 1)
    assert not ranked.summary["null_widened"]
    tables = {"candidates": ranked.candidates, "regions": ranked.regions, "power": ranked.power}
    tables |= {
        "model_fit": pd.DataFrame(fit_report.fit_checks),
        "scanned_records": pd.DataFrame({"outcome": ["used"]}),
    }
    tables["scan_summary"] = pd.DataFrame(
        {"item": list(ranked.summary), "value": map(str, ranked.summary.values())}
    )
    assert expected_text in summary.build_region_summary(tables)[0]
    assert ("false discovery rate" in summary.describe_methods(tables)) == bool(demography_name)
    cleaned = pd.concat([tables["scan_summary"], pd.DataFrame({"item": ["samples_excluded"], "value": "3"})])
    assert "samples (n = 3) were excluded" in summary.describe_methods({"scan_summary": cleaned})
    curves = pd.concat([build_size_table(trained_scan["model"]), pd.DataFrame(fit_report.curves)])
    scan_summary = summary.ScanSummary.from_table(tables["scan_summary"])
    plots = build_region_plots(ranked.windows, ranked.regions, None, ranked.power, curves, scan_summary)
    save_plot(plots["manhattan"], tmp_path / "manhattan.png", "test")
    assert len(pd.read_table(tmp_path / "manhattan.tsv")) == len(ranked.windows)


@pytest.mark.slow
def test_simulations_reproduce_mask_map_missing_calls_and_frequency_filter(
    trained_scan, tmp_path, monkeypatch
):
    monkeypatch.setattr(fitting, "STEP_SIZES", (1, 1, 1))
    (tmp_path / "mask.bed").write_text("chr1\t0\t500000\nchr1\t700000\t2200000\n")
    (tmp_path / "map.txt").write_text("chr\tpos\tcM\nchr1\t1\t0\nchr1\t1100000\t0.1\nchr1\t2100000\t2.1\n")
    settings = build_settings(mask=str(tmp_path / "mask.bed"), map=str(tmp_path / "map.txt"), region=["chr1"])
    genome = pack_genome(settings, tmp_path)
    [contig] = genome.iterate_contigs()
    contig = contig._replace(
        genotypes=contig.genotypes.select_sites(
            np.flatnonzero(contig.genotypes.compute_scaled_minor_counts(genome.sample) > 3)
        )
    )
    model = fitting.fit_neutral_model(lambda: [contig], genome.sample, fitting.FixedParameters(), 1).model
    simulated = model.simulate_segment(slice(0, model.layout.contig_bounds[1]), np.random.default_rng(1))
    position = simulated.genotypes.position + contig.start
    assert not ((position > 510_000) & (position < 690_000)).any()
    assert len(position) == pytest.approx(len(contig.genotypes.position), rel=0.4)
    assert simulated.genotypes.compute_scaled_minor_counts(genome.sample).min() == 4
    assert np.bitwise_count(simulated.genotypes.called_bits).mean() / 50 == pytest.approx(0.97, abs=0.005)
    assert simulated.map_rate[-60] / simulated.map_rate[5] == pytest.approx(22, rel=0.01)


@pytest.mark.slow
def test_genes_that_predict_diversity_enter_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "STEP_SIZES", (1, 1, 1))
    (tmp_path / "genes.bed").write_text(
        "".join(f"chr{number}\t500000\t1300000\tg{number}\n" for number in range(1, 10))
    )
    settings, rng = build_settings(genes=str(tmp_path / "genes.bed")), np.random.default_rng(1)
    genome, contigs = pack_genome(settings, tmp_path), []
    for contig in genome.iterate_contigs():
        position = contig.genotypes.position
        retained_mask = (np.abs(position - 900_000) > 400_000) | (rng.random(len(position)) < 0.5)
        contigs.append(
            contig._replace(genotypes=contig.genotypes.select_sites(np.flatnonzero(retained_mask)))
        )
    monkeypatch.setattr(genome, "iterate_contigs", lambda: iter(contigs))
    fit_report, _ = load_or_fit_model(genome, settings, tmp_path, "code")
    model = serialization.load_neutral_model(tmp_path / fit_report.model_directory_name / "neutral.npz").model
    assert model.layout.genic_fraction.mean() == pytest.approx(800 / 2200, abs=0.01)
    assert model.gene_weight > 0.5
    segment = model.simulate_segment(slice(0, model.layout.contig_bounds[1]), rng)
    gene_track = SWEEP_TYPE.compute_tracks(segment, model.sample).values[:, -1]
    assert gene_track.sum() * model.window_length == pytest.approx(800_000, rel=1e-3)


def test_sample_is_unpolarised_if_few_records_have_ancestral_alleles(tmp_path):
    vcf = tmp_path / "in.vcf"
    write_vcf(vcf, {"1": np.random.default_rng(1).choice(["0/0", "0/1", "1/1"], (60, 10))})
    original_text = vcf.read_text()
    for polarised_count in (1, 50):
        vcf.write_text(original_text.replace(".\tGT", "AA=A\tGT", polarised_count))
        assert pack_genome(build_settings(vcfs=str(vcf)), tmp_path).sample.polarised == (
            polarised_count == 50
        )


def test_packed_genome_counts_every_record_by_status(tmp_path):
    rng = np.random.default_rng(1)
    diploid, haploid = rng.choice(["0/0", "0/1", "1/1"], (50, 150)), rng.choice(["0", "1"], (30, 150))
    diploid[7] = "1/1"
    vcf = write_vcf(tmp_path / "in.vcf", {"1": diploid, "tiny": diploid[:5], "MT": haploid})
    genome = pack_genome(build_settings(vcfs=vcf), tmp_path)
    assert genome.sample == SampleSpec((256,), False, False)
    assert genome.available_haplotype_count == 300
    assert sorted(genome.status_counts.values()) == [1, 5, 30, 49]
    [contig] = genome.iterate_contigs()
    used = diploid[:, np.linspace(0, 149, 128).astype(int)]
    heterozygous = np.bitwise_count(
        (contig.genotypes.alleles ^ contig.genotypes.alleles >> 1) & 0x5555555555555555
    )
    assert list(heterozygous.sum(axis=1)) == list(np.delete((used == "0/1").sum(axis=1), 7))
    assert json.loads((tmp_path / "0.json").read_text())["inbred"] is False


@pytest.mark.parametrize(
    ("calls", "individual_count", "is_duplicated", "message"),
    [
        (["0/0/0/1", "0/1/1/1"], 10, False, "haploids and diploids"),
        (["0/0", "0/1", "1/1"], 4, False, "8 haplotypes"),
        (["0/0", "0/1", "1/1"], 10, False, "needs at least 100"),
        (["0/0"], 10, False, "does not vary"),
        (["0/0", "0/1", "1/1"], 10, True, "overlap at 1:100"),
    ],
)
def test_scan_rejects_unusable_vcf(tmp_path, calls, individual_count, is_duplicated, message):
    vcf = write_vcf(
        tmp_path / "in.vcf", {"1": np.random.default_rng(1).choice(calls, (60, individual_count))}
    )
    settings = build_settings(vcfs=[vcf] * (1 + is_duplicated))
    with pytest.raises(InputError, match=message):
        load_or_fit_model(pack_genome(settings, tmp_path), settings, tmp_path, "code")
