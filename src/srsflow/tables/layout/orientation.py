"""Layout of feature tables, which have one row per feature and one column per sample."""

import re

from srsflow.tables.parsing.names import deduplicate_names
from srsflow.tables.parsing.numbers import convert_to_strings
from srsflow.tables.table import Table

_MZMINE_FEATURE_COLUMNS = (
    ("row ID", "row m/z", "row retention time"),
    ("id", "mz", "rt"),
)  # old and new export
MZMINE_SAMPLE_PATTERN = re.compile(r".* peak (area|height)|datafile:.*:area", re.IGNORECASE)


def has_samples_in_columns(table: Table) -> bool:
    """Return whether the header of `table` marks columns as samples, as MZmine's does."""
    return any(map(MZMINE_SAMPLE_PATTERN.fullmatch, table.columns))


def get_cell_strings(table: Table, column_index: int) -> list[str]:
    """Return the trimmed cells of the column of `table` at `column_index`."""
    return [
        (cell or "").strip()
        for cell in convert_to_strings(table.cells.column(column_index).combine_chunks()).to_pylist()
    ]


def build_row_names(table: Table) -> list[str]:
    """Return a unique name for each subheading and row of `table`: its first cell, or MZmine's ID, m/z and time."""
    names = get_cell_strings(table, 0)
    for columns in _MZMINE_FEATURE_COLUMNS:
        if has_samples_in_columns(table) and all(name in table.header for name in columns):
            masses, times = table.numbers(columns[1:]).T
            names = [
                f"{number}/{mass:.4f}mz/{time:.2f}min"
                for number, mass, time in zip(table.get_strings(columns[0]), masses, times, strict=True)
            ]
    names = [row[0].strip() for row in table.subheadings.values()] + names
    row_numbers = [*table.subheadings, *table.row_numbers]
    return deduplicate_names(
        [name or f"row {number}" for name, number in zip(names, row_numbers, strict=True)]
    )
