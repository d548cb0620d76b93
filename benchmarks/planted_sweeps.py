"""The scan against windows of iHS and nSL, on real haplotypes with planted sweeps.

    python benchmarks/planted_sweeps.py ceu.vcf.gz --haplotype-length 100000 --tile-length 1000000
    python benchmarks/planted_sweeps.py rice.bed --samples populations.tsv --target IND \
        --haplotype-length 1000000 --tile-length 8000000

The input must be phased, or of inbred lines. Each replicate divides the genome into tiles and plants a sweep in a
fifth of them: 40 to 100% of the haplotypes get one donor's alleles around a site, over an exponential length on each
side (a star genealogy). The scan is fitted and trained on the first replicate. A sweep is found if its tile's best
peak is near the site, and higher than the best peak of 95% of the unplanted tiles, whose real sweeps count as false.
"""

import argparse
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from srsflow.kinds.selection_scan.regions.model_selection import load_or_fit_model, open_genome, open_vcf
from srsflow.kinds.selection_scan.regions.tables import (
    add_detector_check,
    apply_empirical_ranking,
    rank_regions,
)
from srsflow.popgen.io.region import Region
from srsflow.popgen.scan.detection.detector import train_detector
from srsflow.popgen.scan.detection.peak_tables import evaluate_replicates, scan_contigs
from srsflow.popgen.scan.detection.replicates import simulate_replicates, split_replicates
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES
from srsflow.popgen.scan.detection.significance import NullDistribution, PeakSignificance, simulate_null_peaks
from srsflow.popgen.scan.detection.window_scores import compute_site_scores
from srsflow.popgen.scan.genome.cleaning import MAX_UNCLEANED_HAPLOTYPES, clean_genome
from srsflow.popgen.scan.genome.packing import pack_genotypes, write_packed_genome
from srsflow.popgen.scan.serialization import load_neutral_model, load_replicates, save_replicates
from srsflow.workflow.config import load_config

PLANTED_FRACTION, FALSE_POSITIVE_RATE, FREQUENCY_RANGE = 0.2, 0.05, (0.4, 1.0)
MAX_ERROR_FRACTION = 0.2  # of a tile's length
BASELINE_WINDOW_FRACTIONS = (0.05, 0.1, 0.2)  # of a tile's length; each statistic gets the best one
MIN_WINDOW_SITE_COUNT = 10


def load_genome(settings, directory):
    """Pack and clean the input of `settings` in `directory`, as the workflow does."""
    packed, cleaned = (
        [directory / f"{stem}.bits", directory / f"{stem}.json"] for stem in ("packed", "cleaned")
    )
    pack_genotypes(open_vcf(settings.vcfs[0], settings), [Region()], *packed, MAX_UNCLEANED_HAPLOTYPES)
    clean_genome(open_genome(packed[:1], packed[1:], settings), *cleaned)
    return open_genome(cleaned[:1], cleaned[1:], settings)


def plant_sweep(genotypes, haplotype_count, site, mean_length, rng):
    """Return `genotypes` with a sweep at `site`, without the SNPs that it fixes."""
    donor, *carriers = rng.permutation(haplotype_count)[
        : round(rng.uniform(*FREQUENCY_RANGE) * haplotype_count)
    ]
    bounds = site + rng.exponential(mean_length, (len(carriers), 2)) * [-1, 1]
    alleles, called = (
        np.unpackbits(plane.view(np.uint8), axis=1, bitorder="little")
        for plane in (genotypes.alleles, genotypes.called_bits)
    )
    donor_alleles = np.where(called[:, donor], alleles[:, donor], 2 * alleles.sum(1) > called.sum(1))
    for carrier, (first, stop) in zip(carriers, np.searchsorted(genotypes.position, bounds), strict=True):
        alleles[first:stop, carrier] = donor_alleles[first:stop]
    genotypes = genotypes._replace(
        alleles=np.packbits(alleles & called, axis=1, bitorder="little").view(np.uint64)
    )
    allele_counts, called_counts = genotypes.count_alleles(slice(None))
    return genotypes.select_sites(np.flatnonzero((allele_counts > 0) & (allele_counts < called_counts)))


def plant_genome(genome, settings, directory, arguments, rng):
    """Return the planted genome, and its tiles with the `site` of each sweep."""
    records = {entry["name"]: genome.load_record(entry) for entry in genome.contig_entries}
    rows = []
    for name, record in records.items():
        position = record.genotypes.position
        for run in np.split(position, np.flatnonzero(np.diff(position) > arguments.tile_length) + 1):
            edges = np.linspace(run[0], run[-1] + 1, round((run[-1] - run[0]) / arguments.tile_length) + 1)
            rows += [(name, start, end) for start, end in pairwise(edges)]
    tiles = pd.DataFrame(rows, columns=["chrom", "start", "end"]).assign(site=np.nan)
    for index in rng.permutation(len(tiles))[: round(PLANTED_FRACTION * len(tiles))]:
        name, start, end, _ = tiles.loc[index]
        tiles.loc[index, "site"] = site = start + rng.uniform(0.3, 0.7) * (end - start)
        mean_length = arguments.haplotype_length * 2 ** rng.uniform(-1, 1)
        genotypes = plant_sweep(
            records[name].genotypes, genome.sample.haplotype_counts[0], site, mean_length, rng
        )
        records[name] = records[name]._replace(genotypes=genotypes)
    paths = directory / "planted.bits", directory / "planted.json"
    write_packed_genome(records.values(), Counter(), genome.contig_lengths, genome.inbred, *paths)
    return open_genome(paths[:1], paths[1:], settings), tiles


def train_scan(genome, settings, directory):
    """Fit and train on `genome`. Returns the fit's report, the model, the detectors, the null and the held-out rows."""
    fit_report, _ = load_or_fit_model(genome, settings, directory, "benchmark")
    model = load_neutral_model(directory / fit_report.model_directory_name / "neutral.npz").model
    save_replicates(
        simulate_replicates(model, range(settings.sweep_replicates), 1), directory / "replicates.npz"
    )
    detectors, held_out = {}, []
    for selection_type in SELECTION_TYPES:
        training, test = split_replicates(load_replicates([directory / "replicates.npz"], selection_type))
        detectors[selection_type.name] = train_detector(selection_type, training, 1)
        held_out.append(evaluate_replicates(selection_type, detectors[selection_type.name], test))
    evidence, length = simulate_null_peaks(model, detectors, settings.null_windows, 1)
    nulls = {name: NullDistribution(np.sort(values)[::-1], length) for name, values in evidence.items()}
    return fit_report, model, detectors, PeakSignificance(nulls), pd.concat(held_out)


def compute_peaks(genome, trained_scan, settings, tile_length):
    """Return a table of `chrom`, `peak` and `score` for each method."""
    fit_report, model, detectors, significance, held_out = trained_scan
    peaks, windows = scan_contigs(genome.iterate_contigs(), genome.sample, model.window_length, detectors)
    fit_report = add_detector_check(fit_report, windows)
    ranked = rank_regions(fit_report, model, significance, held_out, peaks, windows, settings)
    methods = {
        "srsflow scan": apply_empirical_ranking(ranked, fit_report, genome, windows).regions,
        "detector alone": ranked.regions,
    }
    sites = compute_site_scores(genome.iterate_contigs(), genome.sample, model.window_length)
    for name in ("iHS", "nSL"):
        scored = sites.dropna(subset=name)
        for length in np.multiply(BASELINE_WINDOW_FRACTIONS, tile_length):
            groups = scored.assign(extreme=scored[name].abs() > 2, absolute=scored[name].abs()).groupby(
                ["chrom", scored["pos"] // length], observed=True
            )
            for label, column in {"fraction above 2": "extreme", "mean": "absolute"}.items():
                table = groups.agg(chrom=("chrom", "first"), peak=("pos", "mean"), score=(column, "mean"))
                methods[f"|{name}|, {label}, {length / 1000:g} kb"] = table[
                    groups.size() >= MIN_WINDOW_SITE_COUNT
                ]
    return methods


def score_tiles(tiles, peaks):
    """Return `tiles` with the `score` and `peak` of the best of `peaks` in each."""
    pairs = tiles.reset_index().merge(peaks[["chrom", "peak", "score"]].reset_index(drop=True), on="chrom")
    best = (
        pairs[pairs["peak"].between(pairs["start"], pairs["end"])]
        .sort_values("score")
        .groupby("index")
        .last()
    )
    return tiles.join(best[["peak", "score"]]).fillna({"score": -1e9})


def compute_power(tiles):
    """Return the fraction of the planted `tiles` that are found at FALSE_POSITIVE_RATE."""
    planted = tiles.dropna(subset="site")
    threshold = tiles["score"][tiles["site"].isna()].quantile(1 - FALSE_POSITIVE_RATE)
    is_near = (planted["peak"] - planted["site"]).abs() <= MAX_ERROR_FRACTION * (
        planted["end"] - planted["start"]
    )
    return (is_near & (planted["score"] > threshold)).mean()


def run_benchmark(arguments, directory):
    """Print each method's power."""
    keys = ("vcfs", "samples", "target", "sweep_replicates", "null_windows")
    entry = {key: value for key in keys if (value := getattr(arguments, key))}
    settings = load_config({"analyses": {"scan": {"kind": "selection_scan", **entry}}}).analyses["scan"]
    genome, rng = load_genome(settings, directory), np.random.default_rng(arguments.seed)
    if not genome.sample.phased:
        raise SystemExit(f"{arguments.vcfs} is unphased, and planting a sweep requires haplotypes.")
    trained_scan, tables = None, []
    for _ in range(arguments.replicates):
        planted, tiles = plant_genome(genome, settings, directory, arguments, rng)
        trained_scan = trained_scan or train_scan(planted, settings, directory)
        for method, peaks in compute_peaks(planted, trained_scan, settings, arguments.tile_length).items():
            tables.append(score_tiles(tiles, peaks).assign(method=method))
    sweep_count = arguments.replicates * tiles["site"].count()
    print(f"{sweep_count} sweeps. The fit passes its checks: {all(trained_scan[0].fit_checks['fits'])}.")
    print(pd.concat(tables).groupby("method", sort=False).apply(compute_power).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("vcfs")
    parser.add_argument("--samples")
    parser.add_argument("--target")
    parser.add_argument(
        "--haplotype-length", type=float, required=True, help="Median over sweeps, bp on each side"
    )
    parser.add_argument("--tile-length", type=float, required=True)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--sweep-replicates", type=int)
    parser.add_argument("--null-windows", type=int)
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmark(parser.parse_args(), Path(temporary_directory))
