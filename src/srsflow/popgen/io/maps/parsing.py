"""Genetic maps in the layouts of PLINK, HapMap, SHAPEIT, IMPUTE and pyrho."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.bed import group_rows_by_contig, reject_short_first_rows
from srsflow.tables.read import Table, read_table

PLINK_COLUMNS = {"contig": 0, "position": 3, "cM": 2}
PYRHO_COLUMNS = {"position": 0, "end": 1, "rate": 2}  # the rate is per bp and generation
MAX_HEADER_ROW_COUNT = 20
HEADER_PATTERNS = {
    "contig": r"chr(om(osome)?)?|contig",
    "position": r"(phys(ical)?|p)?pos(ition)?(bp)?|bp",
    "cM": r"(gen(etic)?)?(map|pos(ition)?|dist(ance)?)?(cm|centimorgans?)|(gen(etic)?)?map|gpos(ition)?",
}
CENTIMORGANS_PER_UNIT = {"cm": 1, "morgans": 100}
# Mean cM/Mb. Conifers have about 0.1 and yeast 350; most maps in Morgans fall below, and all in bp above.
PLAUSIBLE_RATE_RANGE = (0.05, 5000)

log = logging.getLogger(__name__)


class ContigMap(NamedTuple):
    path: Path
    position: np.ndarray
    centimorgans: np.ndarray


def read_map(path: Path, unit: str | None) -> dict[str, ContigMap]:
    """Read the maps of `path` by normalised contig name, which is "" if the file has no contig column.

    `unit` is "cM" or "Morgans". If None, cM is assumed and the mean rate must be in PLAUSIBLE_RATE_RANGE.
    """
    table, columns = _detect_layout(read_table(path, header=False))
    numeric_columns = [name for role, name in columns.items() if role != "contig"]
    numbers = table.numbers(numeric_columns, missing=())
    if "rate" not in columns:
        retained_mask = _select_mapped_markers(table, columns, *numbers.T)
        table, numbers = table.filter_rows(retained_mask), numbers[retained_mask]
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise InputError(f"{table.format_cell_location(row, numeric_columns[column])}: a number is missing.")
    if "rate" in columns:
        contigs = {"": _build_map_from_intervals(table, *numbers.T)}
    else:
        numbers = numbers * [1, CENTIMORGANS_PER_UNIT[(unit or "cM").casefold()]]
        contigs = _build_maps_from_points(table, columns, numbers)
    if unit is None:
        _validate_unit(path, list(contigs.values()))
    return contigs


def _select_mapped_markers(
    table: Table, columns: dict[str, str], position: np.ndarray, distance: np.ndarray
) -> np.ndarray:
    """A mask of the rows that have none of PLINK's codes for an excluded or unmapped marker. Logs the counts."""
    groups = (
        group_rows_by_contig(table, columns["contig"]) if "contig" in columns else {"": np.arange(len(table))}
    )
    unplaced_mask, no_position_mask, no_distance_mask = np.zeros((3, len(table)), bool)
    # A file with a header is not PLINK's: there, 0 is an ordinary contig name or value.
    for key, rows in groups.items() if columns["position"].isdecimal() else ():
        unplaced_mask[rows] = key == "0" and len(groups) > 1
        mapped_rows = rows[(position[rows] > 0) & (distance[rows] > 0)]
        if len(mapped_rows):  # 0 is also the origin, so it is a code only where it contradicts the order
            no_position_mask[rows] = (position[rows] == 0) & (distance[rows] > distance[mapped_rows].min())
            no_distance_mask[rows] = (distance[rows] == 0) & (position[rows] > position[mapped_rows].min())
    retained_mask = np.ones(len(table), bool)
    for reason, mask in {
        "a negative position, which excludes a marker": position < 0,
        "chromosome 0, which means unplaced": unplaced_mask,
        "position 0, which means unknown": no_position_mask,
        "0 cM after a positive value, which means unknown": no_distance_mask,
    }.items():
        if len(skipped_rows := table.row_numbers[mask & retained_mask]):
            message = "%s: skipped %d of %d markers for %s. The first is in row %d."
            log.info(message, table.path, len(skipped_rows), len(table), reason, skipped_rows[0])
        retained_mask &= ~mask
    if not retained_mask.any():
        raise InputError(
            f"{table.path}: all {len(table):,} markers have a negative position or are unplaced."
        )
    return retained_mask


def _build_map_from_intervals(
    table: Table, start: np.ndarray, end: np.ndarray, rate: np.ndarray
) -> ContigMap:
    invalid_mask = (end <= start) | (rate < 0) | np.append(False, start[1:] != end[:-1])
    if invalid_mask.any():
        raise InputError(
            f"{table.path}, row {table.row_numbers[invalid_mask.argmax()]}: three columns without a header "
            "are read as pyrho's start, end and rate, but this interval does not follow the one before. "
            "If they are something else, "
            "add a header with 'pos' and 'cM'."
        )
    return ContigMap(
        table.path, np.append(start[0], end), np.append(0, 100 * np.cumsum(rate * (end - start)))
    )


def _build_maps_from_points(
    table: Table, columns: dict[str, str], numbers: np.ndarray
) -> dict[str, ContigMap]:
    if (numbers[:, 0] % 1).any() and not (numbers[:, 1] % 1).any():
        raise InputError(
            f"{table.path}: the positions in column '{columns['position']}' have decimals and the cM in column "
            f"'{columns['cM']}' have none. Are the two swapped? PLINK's order is chromosome, name, cM, position."
        )
    groups = (
        group_rows_by_contig(table, columns["contig"]) if "contig" in columns else {"": np.arange(len(table))}
    )
    contigs = {}
    for key, unsorted_rows in groups.items():
        rows = unsorted_rows[np.lexsort(numbers[unsorted_rows].T[::-1])]
        position, distance = numbers[rows].T.copy()
        if (decreasing_mask := np.diff(distance) < 0).any():
            step = decreasing_mask.argmax()
            raise InputError(
                f"{table.format_cell_location(rows[step + 1], columns['cM'])}: the genetic position falls from "
                f"{distance[step]:g} to {distance[step + 1]:g}. It must be cumulative, not a rate."
            )
        contigs[key] = ContigMap(table.path, position, distance)
    return contigs


def _validate_unit(path: Path, contigs: list[ContigMap]) -> None:
    mapped = [knots for knots in contigs if np.ptp(knots.centimorgans) and np.ptp(knots.position)]
    if not mapped:
        return
    rate = (
        1e6
        * sum(np.ptp(contig_map.centimorgans) for contig_map in mapped)
        / sum(np.ptp(contig_map.position) for contig_map in mapped)
    )
    if not PLAUSIBLE_RATE_RANGE[0] <= rate <= PLAUSIBLE_RATE_RANGE[1]:
        raise InputError(
            f"{path} averages {rate:.2g} cM/Mb, where genomes have from about 0.1 to a few hundred. Are its "
            "distances in cM and its positions in bp? Give --map-unit (in a config, map_unit:) 'Morgans' if it "
            "is in those, or 'cM' if it is right as it is."
        )


def _detect_layout(table: Table) -> tuple[Table, dict[str, str]]:
    """Return the data rows of `table`, and the column name of each role."""
    first_rows = [
        [str(cell).strip() for cell in row.values()] for row in table.cells[:MAX_HEADER_ROW_COUNT].to_pylist()
    ]
    if (
        first_rows
        and len(first_rows[0]) == len(PYRHO_COLUMNS)
        and all(cell[:1].isdigit() for cell in first_rows[0])
    ):
        return table, {role: table.columns[index] for role, index in PYRHO_COLUMNS.items()}
    if len(table) < 2:
        raise InputError(f"{table.path} has too few rows for a genetic map.")
    for row, cells in enumerate(first_rows):
        column_indices = {
            role: index
            for role, pattern in HEADER_PATTERNS.items()
            for index, cell in enumerate(cells)
            if re.fullmatch(pattern, re.sub(r"[\W_]", "", cell).casefold())
        }
        if {"position", "cM"} <= column_indices.keys() and row + 1 < len(table):
            names = {role: cells[index] for role, index in column_indices.items()}
            body = table.cells.select(column_indices.values()).rename_columns(list(names.values()))[row + 1 :]
            return replace(table, cells=body, row_numbers=table.row_numbers[row + 1 :]), names
    if (
        len(first_rows[0]) in (4, 6)
        and first_rows[0][PLINK_COLUMNS["position"]].removeprefix("-")[:1].isdigit()
    ):
        hint = "PLINK's columns are chromosome, name, cM and position; write '.' for no name."
        reject_short_first_rows(table, rb"[^#\s]+\s+\S+\s+\d+\s*$", hint)
        return table, {role: table.columns[index] for role, index in PLINK_COLUMNS.items()}
    raise InputError(
        f"{table.path} starts with {quote_names(first_rows[0])}, which is no known layout of genetic map. "
        "Use PLINK's four columns (chromosome, name, cM, position), or a header with 'chr', 'pos' and 'cM'."
    )
