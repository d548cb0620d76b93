"""Entry point for reading a user's table. The format is detected from the file's content."""

import io
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from srsflow.errors import InputError
from srsflow.tables.formats.delimited import read_delimited
from srsflow.tables.layout.detection import ColumnSelector
from srsflow.tables.parsing.missing import MISSING_TOKENS
from srsflow.tables.parsing.names import normalise_name
from srsflow.tables.table import Table
from srsflow.utils.compression import GZIP_ERRORS, open_decompressed
from srsflow.utils.files import StrPath

__all__ = ["MISSING_TOKENS", "Table", "read_table", "stream_table"]

log = logging.getLogger(__name__)

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CORRUPT_FILE_ERRORS: tuple = (*GZIP_ERRORS, pa.ArrowInvalid)


def read_table(
    path: StrPath, *, sheet: str | None = None, columns: ColumnSelector = None, header: bool = True
) -> Table:
    """Return all rows of the table in `path`.

    Args:
        sheet: The sheet of a workbook; by default the first that contains a table.
        columns: The names of the columns to read, or a predicate on a name; by default all.
        header: If false, the first row is data too, and the columns are named "1", "2" and so on. Comment
            lines are skipped, except leading column names such as `#chr pos cM`.
    """
    table = concatenate_chunks(list(stream_table(path, sheet=sheet, columns=columns, header=header)))
    if not header and table.comment_count:  # with a header, callers report `table.notes`
        log.info("%s: skipped %d of the lines for being comments.", path, table.comment_count)
    return table


def concatenate_chunks(chunks: list[Table]) -> Table:
    """Return one table from the consecutive `chunks` of a file."""
    return replace(
        chunks[0],
        cells=pa.concat_tables(chunk.cells for chunk in chunks),
        row_numbers=np.concatenate([chunk.row_numbers for chunk in chunks]),
        comment_count=sum(chunk.comment_count for chunk in chunks),
    )


def stream_table(
    path: StrPath, *, sheet: str | None = None, columns: ColumnSelector = None, header: bool = True
) -> Iterator[Table]:
    """Yield the table in `path` in chunks of bounded size: at least one, which may be empty.

    A workbook is a single chunk. `sheet`, `columns` and `header` are as in `read_table`.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            stream = open_decompressed(file if file.seekable() else io.BytesIO(file.read()))
            if _has_signature(stream, *_WORKBOOK_SIGNATURES):
                from srsflow.tables.formats.workbook import read_workbook

                yield read_workbook(path, stream, sheet, columns, header)
            elif _has_signature(stream, b"PAR1\x15", b"PAR1\x00") or path.suffix == ".parquet":
                from srsflow.tables.formats.parquet import read_parquet

                yield from read_parquet(path, stream, columns, header)
            else:
                yield from read_delimited(path, stream, columns, header)
    except UnicodeError:
        raise InputError(f"{path} is not all in one text encoding. Save it as CSV UTF-8.") from None
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(f"{path} is corrupt or truncated: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def is_feature_workbook(path: StrPath) -> bool:
    """Return whether `path` is a workbook with the sheets Data and Peak, the tidy metabolomics format."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        if not _has_signature(file, *_WORKBOOK_SIGNATURES):
            return False
    from srsflow.tables.formats.workbook import read_sheet_names

    return {"data", "peak"} <= set(map(normalise_name, read_sheet_names(Path(path))))


def _has_signature(stream: IO[bytes], *signatures: bytes) -> bool:
    start = stream.read(8)
    stream.seek(0)
    return start.startswith(signatures)
