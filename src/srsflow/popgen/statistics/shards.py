"""Statistics of several VCFs and regions, computed in shards by separate jobs and then merged."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.region import MissingContigError, Region, normalise_contig_name
from srsflow.popgen.io.vcf.source import open_genotype_file
from srsflow.popgen.statistics.api import GeneticMapInput, open_pipeline
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.popgen.statistics.ehh_decay import EHH_DECAY_COLUMNS, compute_ehh_decay
from srsflow.popgen.statistics.pipeline import StatisticsPipeline
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.settings import DEFAULT_DISTANCES, Settings, StatisticSettings, VcfSettings
from srsflow.popgen.statistics.site_tables import convert_to_table, create_empty_rows, downsample_for_plot
from srsflow.popgen.statistics.status_counts import StatusCounts
from srsflow.tables.statistics_mode import build_mode_name
from srsflow.tables.write import open_table_writer
from srsflow.utils.files import StrPath, write_atomically

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROW_COUNT = 1 << 18


@dataclass(frozen=True)
class VcfProfile:
    """The properties of one analysis's VCFs, applied uniformly to all shards and simulations."""

    haplotype_counts: dict[str, int] = field(default_factory=dict)  # by population; empty without a VCF
    polarised: bool = True
    inferred_settings: dict[str, Any] = field(default_factory=dict)  # inferred from the data

    @property
    def mode(self) -> str:
        return build_mode_name(not self.inferred_settings.get("unphased"), self.polarised)

    def resolve_settings(self, settings: StatisticSettings, statistics: Sequence[str] = ()) -> Settings:
        """Return `settings` for the named `statistics`, overridden by `inferred_settings`."""
        return replace(settings.select_statistics(tuple(statistics)), **self.inferred_settings)

    def write_json(self, path: StrPath) -> None:
        """Write the profile to `path` atomically."""
        document = {
            "haplotypes": self.haplotype_counts,
            "polarised": self.polarised,
            "decided": self.inferred_settings,
        }
        with write_atomically(path) as temporary:
            temporary.write_text(json.dumps(document))

    @classmethod
    def read_json(cls, path: StrPath) -> Self:
        """Read the profile that `write_json` wrote to `path`."""
        document = json.loads(Path(path).read_bytes())
        return cls(
            haplotype_counts=document["haplotypes"],
            polarised=document["polarised"],
            inferred_settings=document["decided"],
        )


def open_vcf_pipeline(
    vcf: StrPath,
    vcf_settings: VcfSettings,
    settings: Settings,
    genetic_map: GeneticMapInput = None,
    threads: int | None = 1,
) -> StatisticsPipeline:
    """Call `open_pipeline` on `vcf` with `settings`, `genetic_map`, `threads` and the inputs of `vcf_settings`."""
    population_arguments = vcf_settings.target, vcf_settings.outgroups, vcf_settings.samples
    return open_pipeline(
        vcf, *population_arguments, genetic_map, vcf_settings.ancestral, vcf_settings.mask, settings, threads
    )


def parse_regions(vcf_settings: VcfSettings, pipeline: StatisticsPipeline) -> dict[str, Region]:
    """Parse the regions of `vcf_settings` against the contigs of `pipeline`. Returns them by their text."""
    return {
        text: Region.parse_string(text, pipeline.reader.contig_lengths)
        for text in vcf_settings.region or [""]
    }


def profile_vcfs(vcfs: Sequence[StrPath], vcf_settings: VcfSettings) -> VcfProfile:
    """Profile the first records of `vcfs`, counting haplotypes where the first region of `vcf_settings` starts."""
    haplotype_counts: dict[str, int] = {}
    plans = {}
    for vcf in vcfs:
        pipeline = open_vcf_pipeline(vcf, vcf_settings, vcf_settings.select_statistics(()))
        plans[vcf], region = pipeline.plan, next(iter(parse_regions(vcf_settings, pipeline).values()))
        with suppress(MissingContigError):
            if not haplotype_counts and (
                block := next(
                    (
                        candidate
                        for candidate in pipeline.reader.read_blocks(region)
                        if candidate.called_counts.any()
                    ),
                    None,
                )
            ):
                haplotype_counts = dict(
                    zip(pipeline.populations, map(len, block.sample_layout.haplotype_bits), strict=True)
                )
    if not haplotype_counts:
        raise InputError(f"{', '.join(map(str, vcfs))}: there are no called SNPs in {str(region) or 'them'}.")
    polarised = {plan.polarised: vcf for vcf, plan in plans.items()}
    if len(polarised) > 1:
        raise InputError(
            f"{polarised[True]} has ancestral alleles and {polarised[False]} has none. Set `ancestral` to a FASTA "
            "file, or to none."
        )
    inferred_settings = {
        key: max(getattr(plan, key) for plan in plans.values()) for key in ("unphased", *DEFAULT_DISTANCES)
    }
    return VcfProfile(haplotype_counts, True in polarised, inferred_settings)


def compute_shard(
    vcf: StrPath,
    shard_index: int,
    vcf_settings: VcfSettings,
    profile: VcfProfile,
    recombination_rate: float,
    output_paths: Sequence[StrPath],
    threads: int,
) -> None:
    """Score shard `shard_index` of each region of `vcf_settings` in `vcf`, with `profile` and `threads` threads.

    `output_paths` are the site table, the window table and a JSON summary. Without a map, distances use
    `recombination_rate` (per bp and generation), that of the simulations that the sites are compared with.
    """
    pipeline = open_vcf_pipeline(
        vcf,
        vcf_settings,
        profile.resolve_settings(vcf_settings),
        vcf_settings.map or recombination_rate,
        threads,
    )
    file, plan, matched_regions = open_genotype_file(vcf), pipeline.plan, []
    with (
        open_table_writer(output_paths[0]) as write_sites,
        open_table_writer(output_paths[1]) as write_windows,
    ):
        write_sites(convert_to_table(create_empty_rows(plan.statistics), reasons=True, mode=plan.mode))
        for text, region in parse_regions(vcf_settings, pipeline).items():
            previous_total = pipeline.status_counts.total()
            with suppress(MissingContigError):
                for shard_region in file.split_into_shards(region, vcf_settings.pieces, plan.windows or 1)[
                    shard_index
                ]:
                    for chunk_result in pipeline.score_region(shard_region):
                        write_sites(convert_to_table(chunk_result.sites, reasons=True, mode=plan.mode))
                        if chunk_result.windows:
                            write_windows(convert_to_table(chunk_result.windows, mode=plan.mode))
            if pipeline.status_counts.total() > previous_total:
                matched_regions.append(text)
    content = {
        "regions": matched_regions,
        "account": list(pipeline.status_counts.items()),
        "assumed": pipeline.genetic_map.assumed_contigs,
    }
    with write_atomically(output_paths[2]) as temporary:
        temporary.write_text(json.dumps(content))


def merge_status_counts(summaries: Sequence[StrPath], vcf_settings: VcfSettings) -> StatusCounts:
    """Sum the counts of the shards' `summaries`. Rejects a region of `vcf_settings` that no shard has records in."""
    status_counts: StatusCounts = Counter()
    matched_regions, assumed_contigs = set(), set()
    for path in summaries:
        summary = json.loads(Path(path).read_bytes())
        status_counts.update({tuple(key): count for key, count in summary["account"]})
        matched_regions.update(summary["regions"])
        assumed_contigs.update(summary["assumed"])
    if len(assumed_contigs) > 1:
        raise InputError(
            f"The map names no contig, so it cannot serve all of {quote_names(sorted(assumed_contigs))}."
        )
    for region in vcf_settings.region:
        if region and region not in matched_regions:
            raise InputError(f"None of the VCFs has a record in the region {region}.")
    return status_counts


class _ContigRun(NamedTuple):
    """Consecutive rows of one contig in one row group of a shard."""

    contig_index: int  # in the order of appearance
    first_position: int
    last_position: int
    name: str
    row_group: tuple[StrPath, int]
    rows: range


def merge_shards(shard_paths: Sequence[StrPath], path: StrPath, position_column: str = "pos") -> None:
    """Merge the Parquet files `shard_paths` into `path`, by contig and `position_column` ("start" for windows)."""
    runs, contig_indices = [], dict[str, int]()
    for shard in filter(lambda shard: Path(shard).stat().st_size, shard_paths):
        file = pq.ParquetFile(shard)
        for group in range(file.num_row_groups):
            table, begin = file.read_row_group(group, ["chrom", position_column]), 0
            contigs, positions = pc.run_end_encode(table[0].combine_chunks()), table[1].to_numpy()
            for name, end in zip(contigs.values.to_pylist(), contigs.run_ends.to_pylist(), strict=True):
                contig_index = contig_indices.setdefault(normalise_contig_name(name), len(contig_indices))
                runs.append(
                    _ContigRun(
                        contig_index,
                        positions[begin],
                        positions[end - 1],
                        name,
                        (shard, group),
                        range(begin, end),
                    )
                )
                begin = end
    runs.sort(key=lambda run: (run.contig_index, run.first_position))
    for previous, run in pairwise(runs):
        if run.contig_index == previous.contig_index and run.first_position <= previous.last_position:
            raise InputError(
                f"The VCFs or the regions overlap at {run.name}:{run.first_position}, which would count twice."
                + ("" if position_column == "pos" else " Two regions may not share a window.")
            )
    with open_table_writer(path) as write:
        for (shard, group), group_runs in groupby(runs, lambda run: run.row_group):
            rows = np.concatenate([np.arange(run.rows.start, run.rows.stop) for run in group_runs])
            write(pq.ParquetFile(shard).read_row_group(group).take(rows))


def load_site_plot_data(path: StrPath) -> tuple[pd.DataFrame, int]:
    """Return the self-standardised scores of the Parquet file `path`, downsampled, and its total site count."""
    file = pq.ParquetFile(path)
    names = [name for name in STATISTICS if name in file.schema_arrow.names]

    def read_batches() -> Iterator[pd.DataFrame]:
        for batch in file.iter_batches(BATCH_ROW_COUNT, columns=["chrom", "pos", "daf", *names]):
            yield batch.to_pandas()

    scale, site_count = Scale.pool_scales(map(Scale.of, read_batches())), file.metadata.num_rows
    tables = (pa.Table.from_pandas(batch.assign(**scale.standardise(batch))) for batch in read_batches())
    return pa.concat_tables(
        downsample_for_plot(table, site_count) for table in tables
    ).to_pandas(), site_count


def compute_decay_plot_data(
    vcfs: Sequence[StrPath], vcf_settings: VcfSettings, profile: VcfProfile, sites: pd.DataFrame
) -> pd.DataFrame:
    """Return the EHH decay in `vcfs`, read with `vcf_settings` and `profile`.

    The core is `ehh_site`, or else the most extreme iHS or nSL in `sites`. Without either, the table is empty.
    """
    import pandas as pd

    scores = sites.filter(["iHS_z", "nSL_z"]).dropna(axis=1, how="all")
    extremes = [np.nanargmax(scores[name].abs()) for name in scores]
    if not vcf_settings.ehh_site and not extremes:
        return pd.DataFrame(columns=EHH_DECAY_COLUMNS)
    site = vcf_settings.ehh_site or f"{sites['chrom'][extremes[0]]}:{sites['pos'][extremes[0]]}"
    errors = []
    for vcf in vcfs:
        try:
            return compute_ehh_decay(
                open_vcf_pipeline(vcf, vcf_settings, profile.resolve_settings(vcf_settings)), site
            )
        except InputError as error:
            errors.append(error)
    raise min(errors, key=lambda error: isinstance(error, MissingContigError))
