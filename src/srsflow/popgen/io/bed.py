"""The BED reader, and helpers for other tables of genomic coordinates."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.bed_text import read_bed_text
from srsflow.popgen.io.bgzf import open_bytes
from srsflow.popgen.io.region import MAX_POSITION, normalise_contig_name
from srsflow.tables.read import Table, read_table
from srsflow.utils.files import StrPath


def read_bed(path: StrPath) -> tuple[Table, np.ndarray, np.ndarray]:
    """Read `path`. Returns its data rows and their 0-based, half-open starts and ends, each of shape (rows,)."""
    table = read_bed_text(Path(path)) or _read_spreadsheet(path)
    contig, *coordinate_columns = table.columns[:3]
    start, end = table.numbers(coordinate_columns, missing=()).T
    integer_mask = (start == start.round()) & (end == end.round())
    if (invalid_mask := ~(integer_mask & (start >= 0) & (start <= end) & (end <= MAX_POSITION))).any():
        row = int(invalid_mask.argmax())
        values = quote_names(
            table.get_arrow_strings(column)[row].as_py()[:30] for column in coordinate_columns
        )
        raise InputError(
            f"{table.format_cell_location(row, coordinate_columns[0])}: {values} is no start and end of an "
            "interval. BED's columns are contig, start and end, with integers 0 <= start <= end."
        )
    if (unnamed_rows := group_rows_by_contig(table, contig).get("")) is not None:
        raise InputError(f"{table.format_cell_location(unnamed_rows[0], contig)}: the contig is missing.")
    return table, start.astype(np.int64), end.astype(np.int64)


def _read_spreadsheet(path: StrPath) -> Table:
    """The data rows of intervals that were saved as CSV or as a workbook, with or without a header."""
    table = read_table(path, header=False)
    if len(table.columns) < 3:
        raise InputError(f"{path} is not a BED file: it needs the columns contig, start and end.")
    reject_short_first_rows(
        table, rb"[^#\s]+([\t,;]+\d+\b| +\d+\s*$)", "BED's columns are contig, start and end."
    )
    coordinate_columns = table.columns[1:3]
    has_header = len(table) > 1 and not any(
        table.get_arrow_strings(column)[0].as_py()[:1].isdigit() for column in coordinate_columns
    )
    return replace(table, cells=table.cells[1:], row_numbers=table.row_numbers[1:]) if has_header else table


def group_rows_by_contig(table: Table, column: str) -> dict[str, np.ndarray]:
    """Return the row indices of `table` by normalised name in `column`. A spreadsheet may save contig 1 as 1.0."""
    encoded = table.get_arrow_strings(column).combine_chunks().dictionary_encode()
    normalised_names = [
        normalise_contig_name(name).removesuffix(".0") for name in encoded.dictionary.to_pylist()
    ]
    keys, key_indices = np.unique(normalised_names, return_inverse=True)
    contig_indices = key_indices[encoded.indices.to_numpy()]
    groups = np.split(np.argsort(contig_indices, kind="stable"), np.cumsum(np.bincount(contig_indices))[:-1])
    return dict(zip(keys.tolist(), groups, strict=True))


def reject_short_first_rows(table: Table, short_row_pattern: bytes, hint: str) -> None:
    """Raise InputError, ending in `hint`, if a line above `table` matches `short_row_pattern`.

    Without a header, the table reader would skip such a line as a title.
    """
    if not len(table) or table.row_numbers[0] == 1:
        return
    with open_bytes(table.path) as stream:
        for line_number, line in enumerate(islice(stream, table.row_numbers[0] - 1), 1):
            if re.match(short_row_pattern, line):
                raise InputError(f"{table.path}, row {line_number} lacks a cell. {hint}")
