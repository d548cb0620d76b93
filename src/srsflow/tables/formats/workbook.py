"""Reader of xlsx, xls and ods workbooks."""

import logging
from collections.abc import Container
from pathlib import Path
from typing import IO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.tables.formats.delimited import build_string_table
from srsflow.tables.layout import detection
from srsflow.tables.layout.sheet_extent import build_oversized_sheet_error, find_oversized_sheets
from srsflow.tables.parsing.names import normalise_name
from srsflow.tables.table import Table

log = logging.getLogger(__name__)


def read_workbook(
    path: Path, stream: IO[bytes], sheet: str | None, columns: detection.ColumnSelector, header: bool
) -> Table:
    """Return one sheet of the workbook `path`, read from `stream`.

    `sheet`, `columns` and `header` are as in `read_table`.
    """
    try:
        oversized_sheets = find_oversized_sheets(path, stream)
        workbook = CalamineWorkbook.from_filelike(stream)
        if (name := _select_sheet(path, workbook, sheet, oversized_sheets)) in oversized_sheets:
            raise build_oversized_sheet_error(path, name, oversized_sheets[name])
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        grid = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Unpack a zip archive, and remove any password."
        ) from None
    rows = [list(map(_format_cell, row)) if row.count("") < len(row) else [] for row in grid]
    layout = detection.detect_layout(path, rows, header)
    selected_indices = detection.select_column_indices(path, layout.column_names, columns)
    row_indices = [
        row_index
        for row_index in range(layout.first_data_row, len(rows))
        if detection.get_trimmed_length(rows[row_index])
    ]
    comment_indices = {index for index in row_indices if layout.is_comment_row(rows[index], index + 1)}
    row_indices = [index for index in row_indices if index not in comment_indices]
    cells = build_string_table(
        [[rows[row_index][i] for i in selected_indices] for row_index in row_indices],
        [layout.column_names[i] for i in selected_indices],
    )
    return Table(
        path,
        cells,
        np.array(row_indices, dtype=int) + 1,
        subheadings=layout.select_subheadings(selected_indices),
        comment_count=layout.comment_count + len(comment_indices),
    )


def read_sheet_names(path: Path) -> list[str]:
    """Return the sheet names of `path`, or [] if it is not a valid workbook, which reading it will report."""
    try:
        with path.open("rb") as file:
            find_oversized_sheets(path, file)
            return CalamineWorkbook.from_filelike(file).sheet_names
    except CalamineError:
        return []


def _select_sheet(
    path: Path, workbook: CalamineWorkbook, requested_name: str | None, oversized_sheets: Container[str]
) -> str:
    if requested_name is not None:
        for name in workbook.sheet_names:
            if normalise_name(name) == normalise_name(requested_name):
                return name
        raise InputError(
            f"{path} has no sheet '{requested_name}'. {suggest_name(requested_name, workbook.sheet_names)}"
        )
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(names) > 1:  # skip empty sheets and cover sheets
        names = [
            name for name in names if name in oversized_sheets or _contains_table(workbook, name)
        ] or names
    if not names:
        raise InputError(f"{path} is empty.")
    if len(names) > 1:
        log.warning(
            "%s: reading sheet '%s', not %s. Set `sheet` or `--sheet` to select another.",
            path,
            names[0],
            quote_names(names[1:]),
        )
    return names[0]


def _contains_table(workbook: CalamineWorkbook, name: str) -> bool:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return min(sheet.height, sheet.width) > 1


def _format_cell(cell: object) -> str:
    """Return `cell` as a spreadsheet displays it. A workbook stores all numbers as floats."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
