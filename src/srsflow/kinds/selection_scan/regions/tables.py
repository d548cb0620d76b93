"""Build the region tables from the observed and the simulated peaks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.kinds.selection_scan.regions.model_selection import NeutralFitReport, summarise_model
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.popgen.io.genes import find_overlapping_genes, read_genes
from srsflow.popgen.io.region import normalise_contig_name
from srsflow.popgen.scan.detection import ranking
from srsflow.popgen.scan.detection.empirical_ranking import (
    combine_window_scores,
    compute_selected_fraction,
    find_combined_peaks,
    rank_empirically,
)
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES, SWEEP_TYPE
from srsflow.popgen.scan.detection.significance import NullDistribution, PeakSignificance
from srsflow.popgen.scan.detection.window_scores import compute_site_scores, compute_window_scores
from srsflow.popgen.scan.genome.cleaning import drop_artifact_peaks
from srsflow.popgen.scan.genome.packing import USED_STATUS, PackedGenome
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel
from srsflow.utils.files import StrPath, write_atomically

REGION_COLUMNS = [
    *(
        "chrom",
        "start",
        "end",
        "class",
        "calls",
        "peak",
        "P",
        "SRS",
        "score",
        "p_value",
        "q_value",
        "reliability",
    ),
    *("reliable", "likely_sites", "called_sites", "genes"),
    "percentile",
    *("selection_strength", "selection_strength_low", "selection_strength_high"),
]
POWER_COLUMNS = [
    "class",
    "strength",
    "from",
    "to",
    "replicates",
    "power",
    "median_error_bp",
    "interval_holds_site",
]
MAX_LISTED_GENES, MAX_LISTED_SITES = 20, 5
ANNOTATED_REGION_COUNT = 1000  # top regions to annotate; all candidates are annotated in any case
DETECTOR_CHECK_NAME, MAX_SELECTED_FRACTION = "Share of the genome where the detector favours a sweep", 0.75
BED_SCORE_SCALE = 100  # BED score per unit of -log10(p)


class RegionTables(NamedTuple):
    regions: pd.DataFrame
    candidates: pd.DataFrame
    power: pd.DataFrame
    windows: pd.DataFrame  # includes each selection type's score
    summary: dict[str, object]


def concatenate_parquet_files(paths: Sequence[StrPath]) -> pd.DataFrame:
    """Return the rows of the Parquet files `paths` as one table."""
    return pd.concat([table for table in map(pd.read_parquet, paths) if len(table)], ignore_index=True)


def load_null_distributions(paths: Sequence[StrPath]) -> PeakSignificance:
    """Pool the batches of neutral peaks in the .npz files `paths` into one null distribution per selection type."""
    batches = [dict(np.load(path)) for path in paths]
    length = float(sum(batch["length"] for batch in batches))
    joined = {
        selection_type.name: np.concatenate([batch[selection_type.name] for batch in batches])
        for selection_type in SELECTION_TYPES
    }
    return PeakSignificance(
        {name: NullDistribution(np.sort(evidence)[::-1], length) for name, evidence in joined.items()}
    )


def rank_regions(
    fit_report: NeutralFitReport,
    model: NeutralModel,
    significance: PeakSignificance,
    simulated: pd.DataFrame,
    peaks: pd.DataFrame,
    windows: pd.DataFrame,
    settings: Settings,
) -> RegionTables:
    """Rank the `peaks` and score the `windows` from `scan_contigs`, against the null distributions `significance`.

    `simulated` is from `evaluate_replicates`, and gives the power and the reliability. `settings` supplies `fdr`,
    `alpha` and the seed. If `fit_report` has neither sufficient data nor a named demography for `model`, the p-values
    and q-values are NaN.
    """
    genome_length, model_fits = float(windows["accessible_bp"].sum()), all(fit_report.fit_checks["fits"])
    null_length = next(iter(significance.nulls.values())).length
    if fit_report.has_sufficient_data:
        significance = ranking.calibrate_nulls(significance, peaks, simulated, genome_length, model_fits)
    regions = ranking.rank_peaks(peaks, significance, genome_length)
    regions = ranking.add_reliability(regions, simulated, settings.alpha, settings.seed)
    regions = ranking.add_strength_intervals(regions, simulated)
    score_threshold = ranking.compute_score_threshold(
        regions, significance.tests_per_bp * genome_length, settings.fdr
    )
    power = ranking.build_power_table(simulated, significance, score_threshold, model)
    has_p_values = fit_report.has_sufficient_data or bool(fit_report.demography_name)
    if not has_p_values:
        regions, power, score_threshold = regions.assign(p_value=np.nan, q_value=np.nan), power[:0], np.nan
    scores = {
        selection_type.name: np.maximum(
            significance.compute_scores(selection_type.name, windows[selection_type.name].to_numpy()), 0
        )
        for selection_type in SELECTION_TYPES
    }
    sample = model.sample
    summary = {
        "contigs": windows["chrom"].nunique(),
        "accessible_bp": round(genome_length),
        "snps": fit_report.status_counts[USED_STATUS],
        "haplotypes": sample.haplotype_counts[0],
        "haplotypes_in_vcf": fit_report.available_haplotype_count,
        "calls": _describe_genotype_calls(model, fit_report),
        "polarised": sample.polarised,
        "missing_calls": round(
            1 - np.bitwise_count(model.layout.called_bits).sum(axis=1).mean() / sum(sample.haplotype_counts),
            4,
        ),
        "outgroups_used": len(sample.haplotype_counts) - 1,
        "outgroups_given": len(settings.outgroups),
        "history": fit_report.demography_name or "fitted",
        "long_enough_to_fit": fit_report.has_sufficient_data,
        "model_reused": fit_report.is_reused,
        "null_widened": fit_report.has_sufficient_data and not model_fits,
        "window_bp": round(model.window_length),
        "effective_size": round(model.effective_size),
        "mutation_rate": "not identified" if model.has_sparse_snps else f"{model.mutation_rate:.3g}",
        "recombination_rate": f"{model.mean_recombination_rate:.3g}",
        "genetic_map": model.layout.map_rate is not None,
        "sd_of_log_recombination": round(np.sqrt(model.recombination_variance.sum()), 2),
        "sd_of_log_mutation": round(np.sqrt(model.mutation_variance.sum()), 2),
        **summarise_model(model),
        "sweep_replicates": settings.sweep_replicates,
        "null_bp": round(null_length),
        "fdr": settings.fdr,
        "score_needed": round(score_threshold, 3),
    }
    return RegionTables(
        regions, regions[regions["q_value"] <= settings.fdr], power, windows.assign(**scores), summary
    )


def add_detector_check(fit_report: NeutralFitReport, windows: pd.DataFrame) -> NeutralFitReport:
    """Return `fit_report` with a failed check if the detector favours a sweep in most of `windows`.

    The detector then responds to a difference from the simulations that the other checks miss. A short genome can be
    one sweep, so it is not tested.
    """
    fraction = compute_selected_fraction(windows)
    if not fit_report.has_sufficient_data or fraction <= MAX_SELECTED_FRACTION:
        return fit_report
    row = {
        "statistic": DETECTOR_CHECK_NAME,
        "genome": fraction,
        "allowed": MAX_SELECTED_FRACTION,
        "fits": False,
        "cause": "the detector takes most of the genome for a sweep, so no region is a candidate",
    }
    checks = {name: [*values, row.get(name, np.nan)] for name, values in fit_report.fit_checks.items()}
    return replace(fit_report, fit_checks=checks)


def apply_empirical_ranking(
    ranked: RegionTables,
    fit_report: NeutralFitReport,
    genome: PackedGenome,
    windows: pd.DataFrame,
    artifacts: pd.DataFrame | None = None,
) -> RegionTables:
    """Return `ranked` ordered by empirical ranks if `fit_report` has no model that fits, and otherwise unchanged.

    The model-free statistics are those of `genome` in `windows` (from `scan_contigs`). No region
    is placed in `artifacts`.
    """
    is_calibrated = (
        all(fit_report.fit_checks["fits"]) if fit_report.has_sufficient_data else fit_report.demography_name
    )
    if is_calibrated:
        return ranked._replace(summary=ranked.summary | {"ranking": "model"})
    window_length = float(str(ranked.summary["window_bp"]))
    sites = compute_site_scores(genome.iterate_contigs(), genome.sample, window_length, genome.genetic_map)
    candidate_count, detector_regions = len(ranked.candidates), ranked.regions
    if DETECTOR_CHECK_NAME in fit_report.fit_checks["statistic"]:  # its sweep evidence has no information
        candidate_count, windows = 0, windows.assign(**{SWEEP_TYPE.name: 0.0})
        detector_regions = detector_regions[detector_regions["family"] != SWEEP_TYPE.name]
    windows = combine_window_scores(windows, compute_window_scores(sites, windows))
    peaks = find_combined_peaks(windows, detector_regions, window_length)
    if artifacts is not None:
        peaks = drop_artifact_peaks(peaks, artifacts)
    regions, windows = rank_empirically(peaks, detector_regions, candidate_count, windows, window_length)
    summary = ranked.summary | {"ranking": "empirical"}
    return RegionTables(regions, regions[:candidate_count], ranked.power, windows, summary)


def _describe_genotype_calls(model: NeutralModel, fit_report: NeutralFitReport) -> str:
    if fit_report.inbred:
        return "inbred lines"
    return ("phased" if model.sample.phased else "unphased") if model.sample.diploid else "haploid or mixed"


def summarise_cleaning(
    exclusions: pd.DataFrame, artifacts: pd.DataFrame, keep_artifacts: bool
) -> dict[str, object]:
    """Return the summary items that count `exclusions` and `artifacts`, the tables of `clean_genome`.

    `keep_artifacts` is the setting of that name. No item names an individual.
    """
    return {
        "samples_flagged": len(exclusions),
        "samples_excluded": int(exclusions["excluded"].sum()),
        "artifacts": len(artifacts),
        "artifacts_excluded": 0 if keep_artifacts else len(artifacts),
    }


def create_empty_tables(fit_report: NeutralFitReport) -> RegionTables:
    """Return tables without rows, whose summary is the error message of `fit_report`."""
    empty_regions = pd.DataFrame(columns=REGION_COLUMNS)
    return RegionTables(
        empty_regions,
        empty_regions,
        pd.DataFrame(columns=POWER_COLUMNS),
        pd.DataFrame({"chrom": []}),
        {"problem": fit_report.error_message},
    )


def annotate_regions(
    ranked: RegionTables, gene_path: StrPath | None, site_path: StrPath | None
) -> RegionTables:
    """Return `ranked` with the columns `genes` and `called_sites` filled in for the top regions.

    Genes are read from `gene_path` and listed nearest first. Sites that are reliably predicted as selected are read
    from the Parquet file `site_path` and listed by descending log odds.
    """
    top_regions = ranked.regions.head(max(ANNOTATED_REGION_COUNT, len(ranked.candidates)))
    rows = list(
        zip(top_regions["chrom"], top_regions["start"], top_regions["end"], top_regions["peak"], strict=True)
    )
    columns, summary = {}, dict(ranked.summary)
    if gene_path:
        table, names = read_genes(gene_path), []
        for contig, start, end, peak in rows:
            overlapping = find_overlapping_genes(table, contig, start, end)
            distance = np.maximum(overlapping["start"] - peak, peak - overlapping["end"]).to_numpy()
            names.append(
                ";".join(overlapping["name"].iloc[np.argsort(distance)].unique()[:MAX_LISTED_GENES]) or None
            )
        columns["genes"] = names
        summary["contigs_with_genes"] = int(
            ranked.windows["chrom"].drop_duplicates().map(normalise_contig_name).isin(table["contig"]).sum()
        )
    if site_path:
        sites = pd.read_parquet(site_path).query("called and reliable_call")
        sites = sites.sort_values("log_odds", ascending=False)
        region_positions = (
            sites["pos"][(sites["chrom"] == row[0]) & sites["pos"].between(*row[1:3])] for row in rows
        )
        columns["called_sites"] = [
            ";".join(map(str, positions[:MAX_LISTED_SITES])) or None for positions in region_positions
        ]
    regions = ranked.regions.assign(
        **{name: pd.Series(values, dtype="str") for name, values in columns.items()}
    )
    regions = regions.reindex(columns=REGION_COLUMNS).round({"P": 4, "SRS": 3, "reliability": 4})
    return ranked._replace(regions=regions, candidates=regions.loc[ranked.candidates.index], summary=summary)


def write_bed(regions: pd.DataFrame, path: StrPath) -> None:
    """Write `regions` to `path` as BED: 0-based starts, no header, and scores from 0 to 1000."""
    ordered = regions.sort_values(["chrom", "start"])
    rows = zip(*(ordered[key] for key in ("chrom", "start", "end", "class", "score")), strict=True)
    lines = [
        f"{chrom}\t{start - 1}\t{end}\t{name}\t{min(round(BED_SCORE_SCALE * score), 1000)}\n"
        for chrom, start, end, name, score in rows
    ]
    with write_atomically(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
