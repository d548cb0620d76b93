"""Conversion to one row per sample: transposition of feature tables, and joins with a separate label table."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.errors import InputError
from srsflow.tables.column_roles.identifiers import is_identifier_name, is_index_name
from srsflow.tables.column_roles.non_data import drop_summary_rows, find_non_data_rows, get_flag_reason
from srsflow.tables.layout.orientation import (
    MZMINE_SAMPLE_PATTERN,
    build_row_names,
    get_cell_strings,
    has_samples_in_columns,
)
from srsflow.tables.parsing.censoring import UNSTATED_LIMIT_PATTERN, VALUE_PATTERN
from srsflow.tables.parsing.missing import MISSING_TOKENS
from srsflow.tables.parsing.names import normalise_name
from srsflow.tables.parsing.numbers import compute_missing_mask, stack_columns
from srsflow.tables.read import concatenate_chunks, is_feature_workbook, stream_table
from srsflow.tables.table import Header, Table
from srsflow.utils.files import StrPath

log = logging.getLogger(__name__)

SAMPLE_NAME_COLUMN = "sample name"  # the column of a transposed table that holds the original header
_FEATURE_ANNOTATION = re.compile(
    r"(average |row |calc\. )?(m/?z|rt|retention.time|mass|mw)(med|min|max)?( ?[(\[].*)?|length|start|end"
)
_SAMPLE_NAME_AFFIXES = re.compile(
    r"^(datafile:|(lfq )?intensity |(norm\. )?area: )|^.*[/\\]|"
    r"(\.(mzml|mzxml|raw|d|cdf|wiff|bam|sam|cel|gz))*( peak (area|height)|:area|( maxlfq)? intensity| \(f\d+\))?$"
)


def stream_samples(
    path: StrPath, names: Sequence[str], *, sheet: str | None = None, columns: Sequence[str] | None = None
) -> Iterator[Table]:
    """Yield chunks of `path` with one row per sample, whether the attributes `names` are its rows or columns.

    `sheet` and `columns` are as in `read_table`.
    """
    chunks = stream_table(
        path, sheet=sheet or ("Data" if is_feature_workbook(path) else None), columns=columns
    )
    try:
        first_chunk = next(chunks)
    except InputError:
        if columns is None or not Path(path).is_file():
            raise
        yield from stream_samples(path, names, sheet=sheet)  # the requested columns may be rows
        return
    if not any(name in first_chunk.header for name in names):
        first_chunk = concatenate_chunks([first_chunk, *chunks])
        features = Header(first_chunk.path, build_row_names(first_chunk))
        if any(name in features for name in names):
            first_chunk = transpose_table(first_chunk, _find_sample_columns(first_chunk))
    comment_count, notes = 0, []
    starts_with_attribute = normalise_name(first_chunk.columns[0]) in map(normalise_name, names)
    for chunk in chain([first_chunk], chunks):
        comment_count += chunk.comment_count
        data_rows, summary_notes = (chunk, []) if starts_with_attribute else drop_summary_rows(chunk, None)
        notes += summary_notes
        yield data_rows
    for note in replace(first_chunk, comment_count=comment_count).notes + notes:
        log.warning("%s: %s", path, note)


def orient_by_label(table: Table, label: str) -> Table:
    """Return `table`, transposed if `label` names one of its rows, as in MetaboAnalyst's layout."""
    if (
        label in table.header
        or list(map(normalise_name, build_row_names(table))).count(normalise_name(label)) != 1
    ):
        return table
    return transpose_table(table, _find_sample_columns(table))


def join_label_table(table: Table, labels: Table) -> tuple[Table, list[str]]:
    """Return the inner join of `table` and `labels` on sample name, with the columns of `labels` first.

    The second result has notes on the excluded samples. The samples may be the rows or the columns of `table`.
    """
    keys = {name: list(map(_normalise_sample_name, labels.get_strings(name))) for name in labels.columns}
    keys = {name: column for name, column in keys.items() if 2 * len(set(column)) > len(column)} or keys
    # Two files may share numbers by chance, such as row numbers, so columns of names take precedence.
    if text_columns := [name for name in keys if any(re.search(r"[^\d ]", key) for key in keys[name])]:
        identifier_columns = [name for name in keys if not is_index_name(name) and is_identifier_name(name)]
        keys = {name: keys[name] for name in [*text_columns, *identifier_columns]}
    sample_column_indices = set(_find_sample_columns(table))
    names_by_location = {
        -1: [name if index in sample_column_indices else "" for index, name in enumerate(table.columns)]
    }
    if not has_samples_in_columns(table):
        names_by_location |= {
            index: get_cell_strings(table, index) for index in range(min(len(table.columns), 20))
        }
    keys_by_location = {
        location: list(map(_normalise_sample_name, cells)) for location, cells in names_by_location.items()
    }
    shared_keys = {
        (name, location): set(keys[name]) & set(keys_by_location[location]) - {""}
        for name in keys
        for location in keys_by_location
    }
    name, location = max(
        shared_keys, key=lambda pair: sum(1 if key.isdigit() else 2 for key in shared_keys[pair])
    )
    matches = shared_keys[name, location]
    if len(matches) < min(len(set(keys[name])), len(set(keys_by_location[location]))) / 2 or len(matches) < 3:
        raise InputError(
            f"No column of {labels.path} has the names of the samples, as the header or a column of {table.path} "
            "has them. Spell the names alike in both files."
        )
    if duplicate_rows := [
        row for row, key in enumerate(keys[name]) if key in matches and key in keys[name][:row]
    ]:
        raise InputError(
            f"{labels.format_cell_location(duplicate_rows[0], name)}: this sample is in an earlier row too."
        )

    notes, row_by_key = [], {key: row for row, key in enumerate(keys[name])}
    sample_indices = [index for index, key in enumerate(keys_by_location[location]) if key in matches]
    if location < 0:
        if _normalise_sample_name(table.columns[0]) in set(keys[name]) - matches - {""}:
            raise InputError(
                f"{table.path}: the first column is the sample '{table.columns[0]}'. Put the features' names first."
            )
        _validate_one_column_per_sample(
            table, {index: keys_by_location[location][index] for index in sample_indices}
        )
    if unlabelled := sorted(
        (sample_column_indices if location < 0 else set(range(len(table)))) - set(sample_indices)
    ):
        axis_name, first_number = (
            ("column", unlabelled[0] + 1) if location < 0 else ("row", table.row_numbers[unlabelled[0]])
        )
        notes.append(
            f"Left out {len(unlabelled):,} of the {axis_name}s for not being in {labels.path.name}, "
            f"first {axis_name} {first_number}."
        )
    if unmeasured := [row for row, key in enumerate(keys[name]) if key not in matches]:
        notes.append(
            f"Left out {len(unmeasured):,} of the rows of {labels.path.name} for not being in the table, "
            f"first row {labels.row_numbers[unmeasured[0]]}."
        )
    table = (
        transpose_table(table, sample_indices)
        if location < 0
        else table.filter_rows(np.isin(np.arange(len(table)), sample_indices))
    )
    label_cells = labels.cells.take(
        [row_by_key[keys_by_location[location][index]] for index in sample_indices]
    )
    measurement_cells = table.cells.select(
        [index for index, column in enumerate(table.columns) if column not in labels.header]
    )
    cells = pa.table(
        label_cells.columns + measurement_cells.columns,
        names=label_cells.column_names + measurement_cells.column_names,
    )
    return replace(table, cells=cells), notes


def _validate_one_column_per_sample(table: Table, keys_by_index: dict[int, str]) -> None:
    """Raise InputError for two columns of one sample, such as `Intensity S1` and `LFQ intensity S1`."""
    first_name_by_key: dict[str, str] = {}
    for index, key in keys_by_index.items():
        if normalise_name(other := first_name_by_key.setdefault(key, table.columns[index])) != normalise_name(
            table.columns[index]
        ):
            raise InputError(
                f"{table.path}: columns '{other}' and '{table.columns[index]}' are of one sample. Keep one "
                "column for each sample, all of the same kind."
            )


def transpose_table(table: Table, sample_indices: Sequence[int]) -> Table:
    """Return `table` with the columns at `sample_indices` as rows, and each row as a column."""
    if not sample_indices:
        raise InputError(f"{table.path} names its rows, but has no column of a sample.")
    feature_names, subheading_count = build_row_names(table), len(table.subheadings)
    text = stack_columns(table.cells.select(sample_indices)).combine_chunks()
    by_feature = text.take(np.arange(len(text)).reshape(len(sample_indices), -1).T.ravel())
    columns = [
        pa.array([table.columns[index] for index in sample_indices], pa.string()),
        *(
            pa.array([row[index] for index in sample_indices], pa.string())
            for row in table.subheadings.values()
        ),
        *(
            by_feature.slice(row * len(sample_indices), len(sample_indices))
            for row in range(len(feature_names) - subheading_count)
        ),
    ]
    cells = pa.table(columns, names=[SAMPLE_NAME_COLUMN, *feature_names])
    return replace(
        table,
        cells=cells,
        row_numbers=np.array(sample_indices) + 1,
        subheadings={},
        is_transposed=True,
        non_data_columns=find_non_data_rows(table, feature_names[subheading_count:]),
    )


def _find_sample_columns(table: Table) -> list[int]:
    """Return the indices of all columns except feature annotations."""
    if has_samples_in_columns(table):
        peak_indices = [
            index for index, name in enumerate(table.columns) if MZMINE_SAMPLE_PATTERN.fullmatch(name)
        ]
        return [
            index for index in peak_indices if table.columns[index].lower().endswith("area")
        ] or peak_indices
    indices = [
        index
        for index, name in enumerate(table.columns)
        if index and not _FEATURE_ANNOTATION.fullmatch(normalise_name(name)) and not get_flag_reason(name)
    ]
    if not indices or not len(table):
        return indices
    head = stack_columns(table.cells.select(indices).slice(0, 50))
    value_mask = np.asarray(
        pc.match_substring_regex(head, f"{VALUE_PATTERN}|{UNSTATED_LIMIT_PATTERN}")
    ).reshape(len(indices), -1)
    missing_mask = compute_missing_mask(head, MISSING_TOKENS).to_numpy().reshape(value_mask.shape)
    return np.array(indices)[value_mask.any(axis=1) | missing_mask.all(axis=1)].tolist() or indices


def _normalise_sample_name(name: str) -> str:
    """Return `name` without the directory, file suffix and affixes that programs add."""
    stem = _SAMPLE_NAME_AFFIXES.sub("", normalise_name(name))
    return re.sub(r"^x(?=\d)|(?<=\w)[-. _](?=\w)", " ", stem).strip()  # R writes 1-a as X1.a
