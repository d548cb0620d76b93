"""Selection statistics in Python, for VCFs, tree sequences and arrays alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_reader import GenotypeInput, open_genotypes
from srsflow.popgen.io.in_memory import Genotypes
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.region import Region
from srsflow.popgen.statistics.pipeline import StatisticsPipeline
from srsflow.popgen.statistics.plan import build_plan
from srsflow.popgen.statistics.settings import Settings
from srsflow.popgen.statistics.site_tables import convert_to_table, create_empty_rows
from srsflow.popgen.statistics.status_counts import build_status_columns
from srsflow.utils.files import StrPath

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Genotypes", "StatisticsResult", "open_pipeline", "selection_statistics"]

type GeneticMapInput = StrPath | Sequence[StrPath] | float | GeneticMap | None
DEFAULT_SETTINGS = Settings()
ALL_SAMPLES_LABEL = "all samples"  # the target's name, where no populations are given


@dataclass(frozen=True)
class StatisticsResult:
    sites: pd.DataFrame  # chrom, pos, daf and the unstandardised statistics
    account: pd.DataFrame  # subject, outcome, count
    haplotypes: dict[str, int]  # by population
    mode: str  # such as phased_polarised
    windows: pd.DataFrame | None


def selection_statistics(
    data: GenotypeInput,
    target: str | None = None,
    outgroups: Sequence[str] = (),
    *,
    samples: StrPath | None = None,
    genetic_map: GeneticMapInput = None,
    region: str | None = None,
    ancestral: StrPath | None = None,
    mask: StrPath | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    reasons: bool = False,
    threads: int | None = None,
) -> StatisticsResult:
    """Compute the unstandardised statistics of each usable SNP. To standardise them, use `Scale`.

    Args:
        data: A VCF or BCF path, a tree sequence or `Genotypes`.
        target: The population to scan. If None, all samples.
        outgroups: The populations to compare it with.
        samples: The table of samples and populations, for a file.
        genetic_map: One or more map files, a `GeneticMap`, or a rate per bp and generation.
        region: A contig or interval, such as "7:1000-2000".
        ancestral: "info", "ref", "none" or a FASTA path. Only "none" applies to data in memory.
        mask: A BED file of accessible bases.
        settings: The statistics and their parameters.
        reasons: Add the columns `<name>_reason`.
        threads: The thread count. If None, the available cores.

    Returns:
        The site table, the status counts, the haplotype counts, the mode and the window table, if any.
    """
    import pandas as pd

    outgroups = [outgroups] if isinstance(outgroups, str) else outgroups
    pipeline = open_pipeline(
        data, target, outgroups, samples, genetic_map, ancestral, mask, settings, threads
    )
    chunk_results, plan = (
        list(pipeline.score_region(Region.parse_string(region, pipeline.reader.contig_lengths))),
        pipeline.plan,
    )
    sites = [chunk_result.sites for chunk_result in chunk_results] or [create_empty_rows(plan.statistics)]
    windows = [
        convert_to_table(chunk_result.windows, mode=plan.mode)
        for chunk_result in chunk_results
        if chunk_result.windows
    ]
    return StatisticsResult(
        pa.concat_tables(convert_to_table(rows, None, reasons, plan.mode) for rows in sites).to_pandas(
            use_threads=False
        ),
        pd.DataFrame(build_status_columns(pipeline.status_counts)),
        pipeline.haplotype_counts,
        plan.mode,
        pa.concat_tables(windows).to_pandas(use_threads=False) if windows else None,
    )


def list_populations(target: str | None, outgroups: Sequence[str]) -> list[str]:
    """Return `target` followed by `outgroups`, or [] if `target` is None and all samples are the target."""
    if outgroups and not target:
        raise InputError("Outgroups need a target to be compared with: give --target (in a config, target:).")
    return [target, *outgroups] if target else []


def open_pipeline(
    data: GenotypeInput,
    target: str | None,
    outgroups: Sequence[str],
    samples: StrPath | None,
    genetic_map: GeneticMapInput,
    ancestral: StrPath | None,
    mask: StrPath | None,
    settings: Settings,
    threads: int | None,
) -> StatisticsPipeline:
    """Open `data` and return its pipeline.

    `target`, `outgroups`, `samples`, `genetic_map`, `ancestral`, `mask`, `settings` and `threads` are as for
    `selection_statistics`.
    """
    populations = list_populations(target, outgroups)
    population_counts = [
        1 + statistic.needs_outgroup
        for statistic in settings.selected_statistics
        if statistic.uses_haplotypes
    ]
    reader = open_genotypes(
        data,
        populations,
        samples,
        ancestral,
        mask,
        unphased=settings.unphased,
        inbred=settings.inbred,
        haplotype_population_count=max(population_counts, default=1 if settings.windows else 0),
        require_sorted=settings.needs_sorted_sites,
        missing_as_ref=settings.missing_as_ref,
        needs_rare_alleles=bool(settings.windows),
    )
    names = populations or [ALL_SAMPLES_LABEL]
    resolved_map = (
        genetic_map
        if isinstance(genetic_map, GeneticMap)
        else GeneticMap(genetic_map, reader.contig_lengths, settings.map_unit)
    )
    return StatisticsPipeline(reader, names, resolved_map, build_plan(settings, reader, names), threads)
