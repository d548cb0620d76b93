"""Apply a model to a user's file in chunks."""

import logging
import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from srsflow.errors import InputError, quote_names
from srsflow.model.fitted_model import FittedModel
from srsflow.model.raw_samples import read_corrected_chunks
from srsflow.tables.parsing.missing import format_missing_notes
from srsflow.tables.samples import stream_samples
from srsflow.tables.statistics_mode import detect_non_default_mode, format_mode
from srsflow.tables.table import Header, Table
from srsflow.tables.write import open_table_writer
from srsflow.utils.files import StrPath, is_stream, mark_output_private
from srsflow.utils.parallel import create_progress_bar

log = logging.getLogger(__name__)


class _ScoredChunk(NamedTuple):
    cells: pa.Table
    values: pd.DataFrame
    results: pd.DataFrame


def write_scored_table(
    table: StrPath,
    output_path: StrPath,
    model: FittedModel,
    compute_results: Callable[[pd.DataFrame], pd.DataFrame],
    *,
    sheet: str | None = None,
    missing: Iterable[str] = (),
    on_chunk: Callable[[Table], None] = lambda chunk: None,
    on_results: Callable[[pd.DataFrame, pd.DataFrame], None] = lambda values, results: None,
    on_complete: Callable[[], None] = lambda: None,
    check_table: bool = True,
) -> int:
    """Copy `table` to `output_path`, appending the columns of `compute_results(values)`. Returns the row count.

    `model`, `sheet` and `missing` are as in `read_chunks`. With `check_table`, the results must include those of
    `score_table(check_table=False)`, and trust is withdrawn from them as the whole file requires.
    `on_chunk` receives each chunk before it is scored, and `on_results` its values and final results.
    `on_complete` runs after the last row; if it raises, no output is written.
    """

    def score_chunks() -> Iterator[_ScoredChunk]:
        with create_progress_bar(desc="Scoring", unit=" rows", unit_scale=True) as progress_bar:
            for chunk, values in read_chunks(table, model, sheet=sheet, missing=missing):
                validate_statistics_mode(chunk, model)
                on_chunk(chunk)
                yield _ScoredChunk(chunk.cells, values, compute_results(values))
                progress_bar.update(len(chunk))

    row_count, chunks = 0, score_chunks()
    if check_table:
        chunks = _apply_table_check(
            chunks, model, table, None if is_stream(output_path) else Path(output_path).parent
        )
    mark_output_private(output_path)
    with open_table_writer(output_path) as write:
        for cells, values, results in chunks:
            if not row_count and (
                duplicate_names := [name for name in cells.column_names if name in results]
            ):
                log.warning(
                    "%s has %s already: kept, with 'input' before the name.",
                    table,
                    quote_names(duplicate_names),
                )
            on_results(values, results)
            write(concatenate_columns(cells, results))
            row_count += len(results)
        on_complete()
    return row_count


def _apply_table_check(
    chunks: Iterator[_ScoredChunk], model: FittedModel, table: StrPath, spool_directory: Path | None
) -> Iterator[_ScoredChunk]:
    """Yield `chunks` with the check of all of them applied.

    They are spooled to an unnamed file in `spool_directory`, so that memory stays constant, no row is parsed or
    scored twice, and `table` may be a pipe.
    """
    if (check := model.create_table_check(model.threshold_estimator)) is None:
        yield from chunks
        return
    with tempfile.TemporaryFile(dir=spool_directory) as spool:
        chunk_count = 0
        for chunk in chunks:
            check.add_rows(chunk.results, chunk.values, model.encode_matrix(chunk.values))
            pickle.dump(chunk, spool)
            chunk_count += 1
        if check_result := check.compute_result():
            for message in check_result.format_warnings():
                log.warning("%s: %s", table, message)
            if note := check_result.format_frequency_note():
                log.info("%s: %s", table, note)
        spool.seek(0)
        for _ in range(chunk_count):
            chunk = pickle.load(spool)
            if check_result and check_result.has_changes:
                chunk = chunk._replace(
                    results=check_result.withdraw_trust(chunk.results, model.encode_matrix(chunk.values))
                )
            yield chunk


def validate_statistics_mode(chunk: Table, model: FittedModel) -> None:
    """Raise InputError unless the selection statistics of `chunk` were computed as those that trained `model`."""
    mode = detect_non_default_mode(chunk.get_arrow_strings("mode")[:1]) if "mode" in chunk.columns else None
    if len(chunk) and mode != model.options.mode:
        raise InputError(
            f"The model is for {format_mode(model.options.mode)} statistics, but those of {chunk.path} are "
            f"{format_mode(mode)}, by its column 'mode' or the lack of one. Compute both in one way: --unphased and "
            "--ancestral none take any data as unphased and as unpolarised."
        )


def read_sample_header(table: StrPath, model: FittedModel) -> Header:
    """Return the header of `table`, transposed if necessary to a row per sample of `model`'s attributes."""
    return next(stream_samples(table, list(_get_source_column_names(model).values()))).header


def find_rows_by_name(chunk: Table, model: FittedModel, name: str) -> list[int]:
    """Return the indices of the rows of `chunk` that have `name` in a column that is no attribute of `model`."""
    attributes = set(map(chunk.resolve_column_name, _get_source_column_names(model).values()))
    other_columns = [column for column in chunk.columns if column not in attributes]
    return np.flatnonzero(
        np.any([chunk.get_strings(column) == name.strip() for column in other_columns], axis=0)
    ).tolist()


def _get_source_column_names(model: FittedModel) -> dict[str, str]:
    return {name: model.options.source_column_names.get(name, name) for name in model.attributes}


def read_chunks(
    table: StrPath,
    model: FittedModel,
    *,
    extra_columns: Sequence[str] | None = None,
    sheet: str | None = None,
    missing: Iterable[str] = (),
) -> Iterator[tuple[Table, pd.DataFrame]]:
    """Yield each chunk of `table` with its attribute values, parsed as the training rows of `model` were.

    A chunk has every column, or only the attributes and `extra_columns` if those are given. `sheet` selects a
    worksheet, and `missing` lists additional missing-value codes.
    """
    if model.correction:
        yield from read_corrected_chunks(table, model, sheet=sheet, missing=missing)
        return
    row_count, missing_counts, source_names = 0, Counter[Any](), _get_source_column_names(model)
    names = list(source_names.values())

    def rename_keys(by_attribute: Mapping[str, Any]) -> dict[str, Any]:
        return {source_names[name]: value for name, value in by_attribute.items() if name in source_names}

    levels_by_column = rename_keys({name: levels.all_levels for name, levels in model.levels.items()})
    missing_codes, limits = rename_keys(model.options.missing_codes), rename_keys(model.options.limits)
    for chunk in stream_samples(
        table, names, sheet=sheet, columns=None if extra_columns is None else [*names, *extra_columns]
    ):
        if missing_columns := [name for name in names if name not in chunk.header]:
            raise InputError(
                f"{chunk.path} has no column {quote_names(missing_columns)}, which the model uses. Rename a "
                f"column, or add an empty one if it was not measured. The file has {quote_names(chunk.columns)}."
            )
        row_count += len(chunk)
        yield (
            chunk,
            chunk.frame(names, levels_by_column, missing, missing_codes, missing_counts, limits).set_axis(
                model.attributes, axis=1
            ),
        )
    if not row_count:
        raise InputError(f"{chunk.path} has a header but no rows.")
    for note in format_missing_notes(missing_counts):
        log.warning("%s: %s", chunk.path, note)


def concatenate_columns(inputs: pa.Table | pd.DataFrame, results: pd.DataFrame) -> pa.Table:
    """Return the columns of `inputs`, then those of `results`. A conflicting input becomes `input <name>`."""
    left, right = (
        part if isinstance(part, pa.Table) else pa.Table.from_pandas(part, preserve_index=False)
        for part in (inputs, results)
    )
    names, result_names = left.column_names, set(right.column_names)
    for index, name in enumerate(names):
        if name in result_names:
            while name in names:
                name = f"input {name}"
            names[index] = name
    return pa.table(left.columns + right.columns, names=names + right.column_names)


def read_values_and_groups(
    table: StrPath,
    model: FittedModel,
    group: str | None,
    *,
    sheet: str | None = None,
    missing: Iterable[str] = (),
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Return the attribute values of `table` and its column `group` (None if `group` is None).

    `model`, `sheet` and `missing` are as in `read_chunks`.
    """
    values, groups = [], []
    for chunk, chunk_values in read_chunks(
        table, model, extra_columns=[group] if group else [], sheet=sheet, missing=missing
    ):
        values.append(chunk_values)
        if group:
            groups.append(chunk.get_strings(group))
            if (missing_mask := chunk.get_missing_mask(group)).any():
                location = chunk.format_cell_location(int(missing_mask.argmax()), group)
                raise InputError(f"{location}: the group is missing. Fill it in or remove the row.")
    return pd.concat(values, ignore_index=True), np.concatenate(groups) if group else None
