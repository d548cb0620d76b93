"""Detection of sheets with a cell far outside the table. Calamine allocates all cells between: gigabytes."""

import re
import zlib
from html import unescape
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from srsflow.errors import InputError

MAX_EMPTY_CELLS = 5_000_000
MAX_UNCOMPRESSED_BYTES = 1 << 31

CellAddress = tuple[int, int]  # 1-based row and column

_CORRUPT_ARCHIVE_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    UnicodeError,
    ElementTree.ParseError,
    RuntimeError,
)
_XLSX_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)\b(?!-)([^>]*)>")


def find_oversized_sheets(path: Path, stream: IO[bytes]) -> dict[str, CellAddress]:
    """Return the last row and column of each almost empty, oversized sheet in `stream`, by sheet name.

    Raises InputError, naming `path`, for such a sheet in an ods file. An xls sheet cannot be that large.
    """
    try:
        with ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise InputError(
                    f"{path} unpacks to over {MAX_UNCOMPRESSED_BYTES >> 30} GB. Save the sheet as CSV."
                )
            is_ods = "content.xml" in archive.namelist()  # opening an ods file loads all its sheets
            extents = _read_ods_extents(archive) if is_ods else _read_xlsx_extents(archive)
    except _CORRUPT_ARCHIVE_ERRORS:  # calamine reports the error
        extents = {}
    stream.seek(0)
    oversized_sheets = {
        name: (row_count, column_count)
        for name, (row_count, column_count, filled_count) in extents.items()
        if row_count * column_count > MAX_EMPTY_CELLS + 20 * filled_count
    }
    if oversized_sheets and is_ods:
        raise build_oversized_sheet_error(path, *next(iter(oversized_sheets.items())))
    return oversized_sheets


def build_oversized_sheet_error(path: Path, sheet: str, cell: CellAddress) -> InputError:
    """Return the error for `sheet` of the workbook `path`, whose last cell is `cell`."""
    (row, column), letters = cell, ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return InputError(
        f"{path}, sheet '{sheet}' reaches to cell {letters}{row}, far from its table. A cell there may hold only "
        "a space. Delete the rows and columns beyond the table, or copy the table to a new workbook."
    )


def _read_xlsx_extents(archive: ZipFile) -> dict[str, tuple[int, int, int]]:
    """Return each sheet's row, column and filled cell counts. Its declared dimension is unreliable."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    extents = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        part = next((parts[value] for key, value in sheet.items() if key.endswith("}id")), "")
        if cells := _XLSX_CELL.findall(archive.read(part[1:] if part.startswith("/") else f"xl/{part}")):
            letters = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
            column_count = sum(
                (letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(letters[::-1])
            )
            extents[sheet.get("name", "")] = (
                max(map(int, {row for _, row in cells})),
                column_count,
                len(cells),
            )
    return extents


def _read_ods_extents(archive: ZipFile) -> dict[str, tuple[int, int, int]]:
    extents: dict[str, tuple[int, int, int]] = {}
    name, row, column = "", 0, 0
    for tag, attributes in _ODS_TAG.findall(archive.read("content.xml")):
        repeat_count = (
            int(repeat_match[1]) if (repeat_match := re.search(rb'-repeated="(\d+)"', attributes)) else 1
        )
        if tag == b"table":
            name_match = re.search(rb'table:name="([^"]*)"', attributes)
            name, row = unescape(name_match[1].decode()) if name_match else "", 0
        elif tag == b"table-row":
            row, column = row + repeat_count, 0
        else:
            column += repeat_count
            if b"value-type" in attributes:
                _, column_count, filled_count = extents.get(name, (0, 0, 0))
                extents[name] = (row, max(column_count, column), filled_count + 1)
    return extents
