"""The tables that `srsflow stats` writes."""

import pickle
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple

import pyarrow as pa

from srsflow.popgen.io.region import Region
from srsflow.popgen.statistics.pipeline import StatisticsPipeline
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.site_tables import convert_to_table, create_empty_rows, downsample_for_plot
from srsflow.popgen.statistics.status_counts import StatusCounts, build_status_columns, report_status_counts
from srsflow.tables.write import open_table_writer, write_table
from srsflow.utils.files import StrPath
from srsflow.utils.parallel import resolve_thread_count, stream_in_threads


class SiteOutputSummary(NamedTuple):
    scale: Scale  # computed from the data itself
    row_count: int
    plot_data: pa.Table | None


def write_sites(
    pipeline: StatisticsPipeline,
    region: Region,
    path: StrPath,
    windows_path: StrPath | None,
    references: Mapping[StrPath, Scale],
    bin_count: int,
    reasons: bool,
    collect_plot_data: bool,
) -> SiteOutputSummary:
    """Score `region` with `pipeline`, and write the sites to `path` and any windows to `windows_path`.

    Scores are standardised against the pooled `references` or, without any, against the data in `bin_count` bins.
    That needs all scores, so chunks are spooled to a temporary file. `reasons` adds the columns `<name>_reason`.
    Returns the data's scale, the row count and, if `collect_plot_data`, a downsampled table.
    """
    plan, chunk_count, plot_tables = pipeline.plan, 0, []
    data_scale = Scale.of(create_empty_rows(plan.statistics).columns, bin_count)
    for name, reference in references.items():
        reference.validate_mode(plan.mode, name)
    with ExitStack() as stack:
        write, spool = (
            stack.enter_context(open_table_writer(path, pipeline.threads)),
            stack.enter_context(TemporaryFile()),
        )
        write_windows = stack.enter_context(open_table_writer(windows_path)) if windows_path else None
        for chunk_result in pipeline.score_region(region):
            data_scale += Scale.of(chunk_result.sites.columns, bin_count)
            pickle.dump(chunk_result.sites, spool, pickle.HIGHEST_PROTOCOL)
            chunk_count += 1
            if write_windows and chunk_result.windows:
                write_windows(convert_to_table(chunk_result.windows, mode=plan.mode))
        site_count = report_status_counts(pipeline.status_counts, f"{pipeline.reader.name} {region}".strip())
        data_scale = replace(
            data_scale, provenance=plan.provenance | {"haplotypes": list(pipeline.haplotype_counts.values())}
        )
        for name, reference in references.items():
            data_scale.compare_provenance(reference, name)
        scale = Scale.pool_scales(references.values()) if references else data_scale
        spool.seek(0)
        chunk_rows = (pickle.load(spool) for _ in range(chunk_count))
        standardise_rows = partial(convert_to_table, scale=scale, reasons=reasons, mode=plan.mode)
        for table in stream_in_threads(
            standardise_rows, chunk_rows, min(resolve_thread_count(pipeline.threads), 2)
        ):
            write(table)
            if collect_plot_data and len(table):
                plot_tables.append(downsample_for_plot(table, site_count))
    return SiteOutputSummary(
        data_scale, site_count, pa.concat_tables(plot_tables) if collect_plot_data else None
    )


def write_status_counts(status_counts: StatusCounts, path: StrPath) -> None:
    """Write `status_counts` to `path` as a table of subject, outcome and count."""
    write_table(pa.table(build_status_columns(status_counts)), path)
