"""BED text as the specification defines it: whitespace between fields, comment lines anywhere, no quoting."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.errors import InputError
from srsflow.popgen.io.bgzf import open_bytes
from srsflow.tables.read import Table

COLUMNS = ("1", "2", "3", "4")  # contig, start, end and name, numbered as `read_table` numbers them
BLOCK_CHARACTER_COUNT = 1 << 22
MAX_HEADER_LINE_COUNT = 100
NON_DATA_LINE_PATTERN = r"^\s*(#|(track|browser)(\s|$)|$)"
INTERVAL_LINE_PATTERN = re.compile(r"\s*[^\s,;]+[ \t]+\d[\d.e+]*[ \t]+\d[\d.e+]*(\s|$)")

log = logging.getLogger(__name__)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open the annotation file `path`, which may be gzipped, with universal newlines."""
    with open_bytes(path) as stream, TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        yield text


def read_bed_text(path: Path) -> Table | None:
    """Read the first four fields of each data line of `path`. An absent field is the empty string.

    Returns None if none of the first MAX_HEADER_LINE_COUNT data lines is a whitespace-separated interval, as in
    a CSV file or a workbook. Titles and column headers above the first interval are skipped.
    """
    with path.open(encoding="utf-8-sig", errors="replace") if path.is_fifo() else open_text(path) as text:
        data_lines = (item for item in enumerate(text, 1) if not re.match(NON_DATA_LINE_PATTERN, item[1]))
        preamble: list[tuple[int, str]] = []
        for line_number, line in islice(data_lines, MAX_HEADER_LINE_COUNT):
            if line.startswith(("@HD\t", "@SQ\t")):
                raise InputError(
                    f"{path}, row {line_number}: this is the header of a Picard interval list, whose starts are "
                    "1-based. Convert it to BED, for example with gatk IntervalListToBed."
                )
            if INTERVAL_LINE_PATTERN.match(line):
                break
            preamble.append((line_number, line))
        else:
            if path.is_fifo():  # it cannot be read again as a spreadsheet
                raise InputError(f"{path} is a pipe with no uncompressed BED intervals. Give a file instead.")
            return None
        # A line with a coordinate is a malformed interval, not a title: keep it, so that validation reports it.
        separator = "\t" if "\t" in line else None
        blocks = [
            _split_fields([row], preamble_line_number)
            for preamble_line_number, row in preamble
            if _has_coordinate(row, separator)
        ]
        if header_line_count := len(preamble) - len(blocks):
            log.info(
                "%s: skipped %d title or header lines above row %d.", path, header_line_count, line_number
            )
        for lines in chain([[line]], iter(lambda: text.readlines(BLOCK_CHARACTER_COUNT), [])):
            blocks.append(_split_fields(lines, line_number))
            line_number += len(lines)
    cells, line_numbers = zip(*blocks, strict=True)
    return Table(path, pa.concat_tables(cells), np.concatenate(line_numbers))


def _has_coordinate(line: str, separator: str | None) -> bool:
    fields = line.split(separator)
    return any(re.fullmatch(r'"?-?\d[\d.,e+]*"?', field.strip()) for field in fields[1:3])


def _split_fields(lines: list[str], first_line_number: int) -> tuple[pa.Table, np.ndarray]:
    """The COLUMNS of the data lines among `lines`, and their line numbers."""
    text = pa.array(lines, pa.string())
    data_mask = pc.invert(pc.match_substring_regex(text, NON_DATA_LINE_PATTERN))
    text = pc.ascii_rtrim_whitespace(text.filter(data_mask))
    tab_mask = pc.greater_equal(pc.count_substring(text, "\t"), 2)  # only then may a name contain spaces
    if tab_mask.false_count:
        fields = pc.ascii_split_whitespace(pc.ascii_ltrim_whitespace(text))
        text = pc.if_else(tab_mask, text, pc.binary_join(fields, "\t"))
    padded = pc.binary_join_element_wise(text, "\t" * len(COLUMNS), "")
    fields = pc.split_pattern(padded, "\t", max_splits=len(COLUMNS))
    columns = [_strip_enclosing_quotes(pc.list_element(fields, index)) for index in range(len(COLUMNS))]
    return pa.table(columns, COLUMNS), first_line_number + np.flatnonzero(data_mask)


def _strip_enclosing_quotes(column: pa.Array) -> pa.Array:
    """R and spreadsheets enclose a whole field in quotes. An unpaired quote is part of the value."""
    if not pc.starts_with(column, '"').true_count:
        return column
    return pc.replace_substring_regex(column, r'^"(.*)"$', r"\1")
