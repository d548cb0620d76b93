"""Writer of result tables. The file suffix selects TSV, CSV (either may be gzipped) or Parquet."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from srsflow.errors import InputError
from srsflow.tables.parsing.numbers import NUMBER_PATTERN, convert_to_strings
from srsflow.utils.files import StrPath, write_atomically
from srsflow.utils.parallel import resolve_thread_count, stream_in_threads

if TYPE_CHECKING:
    import pandas as pd

type WritableTable = "pa.Table | pd.DataFrame"

CELLS_PER_CHUNK = 1 << 21
# A sign alone, or among other signs as in the genotype +/-, is not a formula.
_FORMULA = r"^\s*([=@]|[-+].*[\pL\pN])"


def write_table(frame: WritableTable, path: StrPath) -> None:
    """Write `frame` to `path` atomically, in the format of `open_table_writer`."""
    with open_table_writer(path) as write:
        write(frame)


@contextmanager
def open_table_writer(path: StrPath, threads: int | None = 1) -> Iterator[Callable[[WritableTable], None]]:
    """Yield a function that appends rows to `path`. The file is created when the block exits without an error.

    In text, missing values are NA, and floats have the shortest round-trip form. `threads` threads format the text.
    """
    name = Path(path).name.lower()
    if name.endswith((".xlsx", ".xls", ".ods")):
        raise InputError(f"{path}: workbooks are not written. End the name in .csv, which spreadsheets open.")
    with write_atomically(path) as temporary_path, ExitStack() as stack:
        file: Any = stack.enter_context(temporary_path.open("wb"))
        if name.endswith(".parquet"):
            append_rows = _build_parquet_appender(file, stack)
        else:
            if name.endswith(".gz"):
                file = stack.enter_context(igzip.IGzipFile("", "wb", 1, file, mtime=0))
            append_rows = _build_text_appender(
                file, "," if name.removesuffix(".gz").endswith(".csv") else "\t", threads
            )
        yield lambda rows: append_rows(rows if isinstance(rows, pa.Table) else _convert_to_arrow(rows))


def _convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column))
        except pa.ArrowInvalid, pa.ArrowTypeError:  # numbers and strings in one column
            columns.append(pa.array(column.map(str, na_action="ignore")))
    return pa.table(columns, names=list(map(str, frame.columns)))


def _build_parquet_appender(file: IO[bytes], stack: ExitStack) -> Callable[[pa.Table], None]:
    from pyarrow.parquet import ParquetWriter

    writer = None

    def append_rows(table: pa.Table) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(ParquetWriter(file, table.schema))
        writer.write_table(table if table.schema == writer.schema else table.cast(writer.schema))

    return append_rows


def _build_text_appender(file: IO[bytes], separator: str, threads: int | None) -> Callable[[pa.Table], None]:
    has_header = False

    def append_rows(table: pa.Table) -> None:
        nonlocal has_header
        if not has_header:
            names = _escape_cells(pa.array(table.column_names, pa.string()), separator)
            file.write(f"{separator.join(names.to_pylist())}\n".encode())
            has_header = True
        thread_count, batch_size = (
            resolve_thread_count(threads),
            max(CELLS_PER_CHUNK // max(table.num_columns, 1), 500),
        )
        if thread_count > 1:  # several batches per thread, so that writing overlaps with formatting
            batch_size = min(batch_size, len(table) // (3 * thread_count) + 500)
        batches = filter(len, table.to_batches(batch_size))
        file.writelines(stream_in_threads(partial(_format_lines, separator=separator), batches, thread_count))

    return append_rows


def _format_lines(batch: pa.RecordBatch, separator: str) -> pa.Buffer:
    cells = batch.columns
    indices_by_type: dict[pa.DataType, list[int]] = {}
    for index, column in enumerate(cells):
        indices_by_type.setdefault(column.type, []).append(index)
    # Columns of one type are formatted as one array, so that a wide table needs few Arrow calls.
    for data_type, indices in indices_by_type.items():
        if pa.types.is_dictionary(data_type):
            for index in indices:
                cells[index] = _format_cells(cells[index].dictionary, separator).take(cells[index].indices)
            continue
        text = _format_cells(pa.concat_arrays([cells[index] for index in indices]), separator)
        for order, index in enumerate(indices):
            cells[index] = text.slice(order * len(batch), len(batch))
    join_options = pc.JoinOptions("replace", "NA")
    cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n", options=join_options)
    return _get_string_buffers(pc.binary_join_element_wise(*cells, separator, options=join_options))[1]


def _format_cells(values: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values).cast(pa.string())
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    return _escape_cells(convert_to_strings(values), separator)


def _escape_cells(text: pa.Array, separator: str) -> pa.Array:
    """Return `text` quoted where it has special characters, and escaped where it would be a formula."""
    offsets, buffer = _get_string_buffers(text)
    if not (data := buffer.to_pybytes()):
        return text
    first_bytes = np.frombuffer(data, np.uint8).take(offsets[:-1], mode="clip")
    candidate_mask = pa.array(np.isin(first_bytes, list(b"=@+- \t\r\n"), kind="table"))
    if not _are_all_numbers(text.filter(candidate_mask)):
        formula_mask = pc.and_not(
            pc.match_substring_regex(text, f"(?s){_FORMULA}"),
            pc.match_substring_regex(text, rf"^\s*{NUMBER_PATTERN}%?\s*$"),
        )
        text = pc.if_else(formula_mask, pc.binary_join_element_wise("'", text, ""), text)
    special_characters = f'{separator}"\r\n'
    if any(character.encode() in data for character in special_characters):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f"[{special_characters}]"), quoted, text)
    return text


def _are_all_numbers(text: pa.Array) -> bool:
    """Fast path that avoids the regular expressions for columns of negative numbers."""
    text = text.filter(pc.not_equal(text, ""))
    try:
        text.slice(0, 10).cast(pa.float32())  # Arrow is slow to fail on many cells
        text.cast(pa.float32())
    except pa.ArrowInvalid:
        return False
    return True


def _get_string_buffers(text: pa.Array) -> tuple[np.ndarray, pa.Buffer]:
    """Return the offset of each cell, and the concatenated bytes of all cells."""
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return offsets - offsets[0], (data or pa.py_buffer(b"")).slice(offsets[0], offsets[-1] - offsets[0])
