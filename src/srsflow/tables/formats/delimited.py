"""Block-wise reader of delimited text files.

Arrow parses a block whose lines are all regular. Any other block is parsed by Python's csv module, which is
slower but allows trailing separators to be accepted and errors to be located exactly.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from srsflow.errors import InputError
from srsflow.tables.layout import detection
from srsflow.tables.parsing.numbers import NumberFormat
from srsflow.tables.table import Table

BLOCK_SIZE = 1 << 22  # characters
BLOCK_SIZE_PER_COLUMN = 2000  # Arrow has an overhead per column and block, so wide tables use larger blocks
SEPARATORS = "\t;,| "  # ties go to the first. The space denotes any run of spaces and tabs.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

_WHITESPACE_DELIMITED_CELL = re.compile(r'(?:"[^"]*")+\S*|\S+')


class _UnclosedQuoteError(InputError):
    """The text ends inside a quoted cell."""


def read_delimited(
    path: Path, stream: IO[bytes], columns: detection.ColumnSelector, header: bool
) -> Iterator[Table]:
    """Yield at least one chunk of the file `path`, read from the seekable `stream`.

    `columns` and `header` are as in `read_table`.
    """
    sample = stream.read(BLOCK_SIZE) + stream.readline(BLOCK_SIZE)
    if b"\0" in sample and len(sample) % 2:
        sample += stream.read(1)  # the second byte of a UTF-16 line terminator
    stream.seek(0)
    # One 1-byte chunk disables language detection, so this is the first of ENCODINGS that decodes all bytes.
    match = charset_normalizer.from_bytes(sample, 1, 1, threshold=10, cp_isolation=ENCODINGS).best()
    if match is None or str(match)[:1000].count("\0") > min(len(sample), 1000) / 20:
        raise InputError(f"{path} is not a table that can be read. Save it as CSV UTF-8, xlsx or Parquet.")
    with io.TextIOWrapper(stream, match.encoding) as text:
        lines = _read_leading_lines(text)
        parser, header_line_count = _build_parser(path, lines, columns, header)
        block_size = max(BLOCK_SIZE, BLOCK_SIZE_PER_COLUMN * len(parser.selected_indices))
        first_block = "".join(lines[header_line_count:]) + text.read(block_size) + text.readline()
        yield from parser.parse_blocks(
            chain([first_block], iter(lambda: text.read(block_size) + text.readline(), ""))
        )


def _build_parser(
    path: Path, lines: list[str], columns: detection.ColumnSelector, header: bool
) -> tuple[_BlockParser, int]:
    """Return the parser for a file that starts with `lines`, and the number of lines before the data."""
    directive_line_count = 0
    # Excel hides a `sep=` line, so it has no row number.
    if directive := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        separator, lines, directive_line_count = directive[1], lines[1:] or [""], 1
    else:
        scored_lines = [line for line in lines if header or not detection.has_comment_prefix([line])]
        scores = {separator: _score_separator(scored_lines, separator) for separator in SEPARATORS}
        separator = max(scores, key=scores.__getitem__)
    rows, end_line_numbers = _parse_sample_rows(lines, separator)
    # Rows with unquoted decimal commas resemble R's header without a row-name cell, but R quotes its names.
    layout = detection.detect_layout(
        path, rows, header, allow_row_names=separator != "," or lines[0].startswith('"')
    )
    selected_indices = detection.select_column_indices(path, layout.column_names, columns)
    parser = _BlockParser(
        path,
        separator,
        layout.column_names,
        selected_indices,
        max(len(layout.column_names), detection.find_modal_row_length(rows[layout.first_data_row :])),
        NumberFormat(is_semicolon_separated=separator == ";"),
        layout.select_subheadings(selected_indices),
        next_row_number=layout.first_data_row + 1,
        layout=layout,
        comment_count=layout.comment_count,
    )
    return parser, directive_line_count + (
        end_line_numbers[layout.first_data_row - 1] if layout.first_data_row else 0
    )


def _read_leading_lines(text: IO[str]) -> list[str]:
    lines = [text.readline().removeprefix("\ufeff")]
    character_count, row_count = 0, 1
    while row_count < detection.SAMPLED_ROW_COUNT and (character_count < BLOCK_SIZE // 4 or len(lines) < 12):
        if not (line := text.readline()):
            break
        lines.append(line)
        character_count += len(line)
        row_count += not detection.has_comment_prefix([line])
    return lines


def _collapse_whitespace(line: str) -> str:
    return " ".join(_WHITESPACE_DELIMITED_CELL.findall(line) if '"' in line else line.split())


def _parse_sample_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows in `lines`, and the number of the last line of each."""
    normalised_lines = map(_collapse_whitespace, lines) if separator == " " else lines
    reader = csv.reader(normalised_lines, delimiter=separator, skipinitialspace=True)
    rows, end_line_numbers = [], []
    try:
        for row in reader:
            rows.append(row)
            end_line_numbers.append(reader.line_num)
    except csv.Error:  # field size limit: the wrong separator, or an error that the parser will locate
        pass
    return rows, end_line_numbers


def _score_separator(lines: list[str], separator: str) -> int:
    """Return the number of rows, including the header, that `separator` splits into the modal cell count."""
    rows, _ = _parse_sample_rows(lines, separator)
    length = detection.find_modal_row_length(rows)
    if length < 2:
        return 0
    body = islice(rows, detection.find_header_row(rows) + 1, None)
    return 1 + sum(0 < detection.get_trimmed_length(row) <= length for row in body if len(row) >= length)


@dataclass
class _BlockParser:
    path: Path
    separator: str
    names: list[str]
    selected_indices: list[int]
    row_length: int  # of a regular row; exceeds len(names) if rows have trailing separators
    number_format: NumberFormat
    subheadings: dict[int, list[str]]
    next_row_number: int
    layout: detection.TableLayout
    comment_count: int  # skipped, and not yet reported by a chunk

    def parse_blocks(self, blocks: Iterable[str]) -> Iterator[Table]:
        """Yield a chunk for each of `blocks`, which consist of complete lines."""
        pending_text, pending_error = "", None
        for block in blocks:
            try:
                yield self._parse_block(pending_text + block)
                pending_text, pending_error = "", None
            except _UnclosedQuoteError as error:  # the next block may close it
                pending_text, pending_error = pending_text + block, error
        if pending_error:
            raise pending_error

    def _parse_block(self, block: str) -> Table:
        if self.separator == " ":
            block = "\n".join(map(_collapse_whitespace, block.split("\n")))
        if block and not block.endswith("\n"):
            block += "\n"
        # The first row of a headerless table is never a comment, so `#chr pos cM` stays on the fast path.
        is_first_row = not self.layout.has_header and self.next_row_number == self.layout.first_data_row + 1
        may_have_comments = detection.may_have_comments(block.partition("\n")[2] if is_first_row else block)
        cells, retained_mask = (
            None if may_have_comments else self._parse_with_arrow(block)
        ) or self._parse_with_csv_module(block)
        comment_count, self.comment_count = self.comment_count, 0
        row_numbers = self.next_row_number + np.flatnonzero(retained_mask)
        self.next_row_number += len(retained_mask)
        return Table(
            self.path,
            cells.rename_columns([self.names[i] for i in self.selected_indices]),
            row_numbers,
            self.number_format,
            subheadings=self.subheadings,
            comment_count=comment_count,
        )

    @cached_property
    def _arrow_options(self) -> tuple:
        """Options that read the selected and then the unnamed columns as strings, in one Arrow block."""
        unnamed_indices = [i for i in range(self.row_length) if i >= len(self.names) or not self.names[i]]
        column_names, included_names = (
            list(map(str, range(self.row_length))),
            list(map(str, self.selected_indices + unnamed_indices)),
        )
        column_types = dict.fromkeys(included_names, pa.string())
        return (
            pyarrow.csv.ReadOptions(column_names=column_names, use_threads=False, block_size=1 << 30),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=column_types, include_columns=included_names, check_utf8=False
            ),
        )

    def _parse_with_arrow(self, block: str) -> tuple[pa.Table, np.ndarray] | None:
        """Return the cells of the non-empty rows and a mask of those rows, or None if `block` is irregular."""
        if self.separator != " " and '"' in block and f'{self.separator} "' in block:
            return None  # Arrow treats a quote after a space as literal text
        data = (
            block.encode() + b"\n"
        )  # an unclosed quote consumes this empty line, which changes the row count
        try:
            cells = pyarrow.csv.read_csv(pa.py_buffer(data), *self._arrow_options)
        except pa.ArrowInvalid:
            return None
        if cells.num_rows != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")):
            return None
        if not all(
            _compute_empty_mask(unnamed).all() for unnamed in cells.columns[len(self.selected_indices) :]
        ):
            return None
        cells = cells.slice(0, cells.num_rows - 1)
        retained_mask = ~_compute_empty_mask(cells.column(0))
        if not retained_mask.all():
            lines = block.split("\n")
            for row in np.flatnonzero(~retained_mask):
                retained_mask[row] = bool(lines[row].strip(f'{self.separator} \t\xa0"'))
        cells = cells.select(range(len(self.selected_indices)))
        return cells if retained_mask.all() else cells.filter(retained_mask), retained_mask

    def _parse_with_csv_module(self, block: str) -> tuple[pa.Table, np.ndarray]:
        reader = csv.reader(io.StringIO(block), delimiter=self.separator, skipinitialspace=True, strict=True)
        rows: list[list[str]] = []
        retained_mask: list[bool] = []
        comment_count = 0
        try:
            for row in reader:
                is_comment = self.layout.is_comment_row(row, self.next_row_number + len(retained_mask))
                comment_count += is_comment
                retained_mask.append(not is_comment and any(map(str.strip, row)))
                if retained_mask[-1]:
                    detection.validate_row(
                        self.path, self.next_row_number + len(retained_mask) - 1, row, self.names
                    )
                    rows.append([row[i] for i in self.selected_indices])
        except csv.Error as error:
            error_type = _UnclosedQuoteError if "end of data" in str(error) else InputError
            raise error_type(
                f"{self.path}, row {self.next_row_number + len(retained_mask)}: a cell starts with a quotation mark "
                "but does not end with one."
            ) from None
        self.comment_count += comment_count
        return build_string_table(rows, list(map(str, self.selected_indices))), np.array(
            retained_mask, dtype=bool
        )


def build_string_table(rows: list[list[str]], names: list[str]) -> pa.Table:
    """Return an Arrow table of strings from `rows`, each of which has a cell for each of `names`."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(column, pa.string()) for column in columns], names=names)


def _compute_empty_mask(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
