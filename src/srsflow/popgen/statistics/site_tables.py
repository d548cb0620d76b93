"""Scored sites as rows of a table."""

import numpy as np
import pyarrow as pa

from srsflow.popgen.statistics.pipeline import StatisticRows
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.status_counts import REASON_LABELS, UndefinedReason
from srsflow.tables.statistics_mode import DEFAULT_MODE

MAX_PLOTTED_SITES = 50_000


def convert_to_table(
    rows: StatisticRows, scale: Scale | None = None, reasons: bool = False, mode: str = DEFAULT_MODE
) -> pa.Table:
    """Convert `rows` to a table, with `<name>_z` columns if `scale` is given and `<name>_reason` if `reasons`.

    A non-default `mode` is stored as a column, so that it stays with the scores when they are copied.
    """
    numeric_columns = rows.columns | (scale.standardise(rows.columns) if scale else {})
    columns = {"chrom": pa.array(rows.contigs, pa.string()).take(rows.contig_indices)} | numeric_columns
    if mode != DEFAULT_MODE:
        columns["mode"] = pa.DictionaryArray.from_arrays(np.zeros(len(rows.contig_indices), np.int8), [mode])
    if reasons:
        labels = [REASON_LABELS[reason] for reason in UndefinedReason]
        for name, codes in rows.reasons.items():
            undefined = pa.array(codes, mask=codes == UndefinedReason.DEFINED)
            columns[f"{name}_reason"] = pa.DictionaryArray.from_arrays(undefined, labels)
    return pa.table(columns)


def create_empty_rows(statistics: tuple[str, ...]) -> StatisticRows:
    """Return zero rows with the columns pos, daf and `statistics`."""
    columns = {"pos": np.empty(0, np.int64)} | {name: np.empty(0) for name in ("daf", *statistics)}
    return StatisticRows([], np.empty(0, int), columns, {name: np.empty(0, np.int8) for name in statistics})


def downsample_for_plot(table: pa.Table, site_count: int) -> pa.Table:
    """Return the z-scores of `table`, a part of `site_count` sites; above MAX_PLOTTED_SITES, only local extremes."""
    names = [name for name in table.column_names if name.endswith("_z")]
    table = table.select(["chrom", "pos", *names])
    if site_count <= MAX_PLOTTED_SITES:
        return table
    # Each run of sites retains at most two for each statistic.
    run_length = -(-site_count * 2 * len(names) // MAX_PLOTTED_SITES)
    scores = np.full((len(names), -(-len(table) // run_length) * run_length), np.nan)
    scores[:, : len(table)] = [table[name].to_numpy() for name in names]
    runs = scores.reshape(len(names), -1, run_length)
    extremes = [np.nan_to_num(sign * runs, nan=-np.inf).argmax(2) for sign in (1, -1)]
    return table.take(np.unique(np.array(extremes) + run_length * np.arange(runs.shape[1])))
