"""Reader of a feature table, or of a workbook with the sheets Data and Peak."""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.kinds.biomarkers.study.classes import resolve_classes
from srsflow.kinds.biomarkers.study.covariates import DEMOGRAPHIC_PATTERN
from srsflow.kinds.biomarkers.study.layout import Injections, StudyLayout, build_layout, detect_counts
from srsflow.kinds.biomarkers.study.scale import find_undetected_zero_columns, resolve_scale
from srsflow.kinds.biomarkers.study.settings import NO_COLUMN, StudySettings
from srsflow.tables import injections
from srsflow.tables.column_roles.non_data import find_non_data_names
from srsflow.tables.dataset import Dataset
from srsflow.tables.layout.orientation import has_samples_in_columns
from srsflow.tables.parsing.missing import MISSING_TOKENS, MissingValueSpec
from srsflow.tables.parsing.names import deduplicate_names, normalise_name
from srsflow.tables.read import Table, is_feature_workbook, read_table
from srsflow.tables.samples import (
    SAMPLE_NAME_COLUMN,
    join_label_table,
    orient_by_label,
)
from srsflow.tables.training import build_dataset, drop_oversampled_duplicates

log = logging.getLogger(__name__)

SAMPLE_COLUMN = "srsflow sample"  # the column that names the samples in results
_METADATA_PATTERN = re.compile(
    "|".join(
        pattern.pattern
        for pattern in (
            DEMOGRAPHIC_PATTERN,
            injections.QC_FLAG_PATTERN,
            *injections.BATCH_PATTERNS,
            *injections.RUN_ORDER_PATTERNS,
        )
    )
)
# The columns of the sheet Peak with quality measures, matched after `strip_punctuation`.
_SHEET_MEASURE_PATTERNS = {
    "qc_rsd": re.compile(r"(qc)?(rsd|cv)(qc)?(perc(ent)?)?"),
    "d_ratio": re.compile(r"dratio"),
    "missing_share": re.compile(r"(perc(ent)?|pct)missing|missing(perc(ent)?|pct)"),
}


def read_features(path: Path, settings: StudySettings) -> Dataset:
    """Read the file `path` as `settings` specify. Values are not transformed, and QC injections are no rows."""
    is_workbook = is_feature_workbook(path)
    table, label_file_columns, notes = _read_sample_table(path, settings, is_workbook)
    peaks = read_table(path, sheet="Peak") if is_workbook else None
    display_names = {} if peaks is None else _read_peak_names(table, peaks)
    label, column_by_display_name = (
        table.resolve_column_name(settings.label),
        {normalise_name(name): column for column, name in display_names.items()},
    )

    def resolve_columns(requested_names: list[str] | None) -> list[str]:
        return [
            table.resolve_column_name(column_by_display_name.get(normalise_name(name), name))
            for name in requested_names or []
        ]

    classes, class_notes = resolve_classes(table, label, settings, is_workbook)
    features, ignored = (
        resolve_columns(settings.attributes),
        resolve_columns([*settings.ignore, *settings.categorical]),
    )
    listed_columns = [name for name in (settings.batch, settings.run_order) if name not in (None, NO_COLUMN)]
    design_names = resolve_columns([*(settings.adjust_for or ()), *filter(None, listed_columns)])
    if label in design_names:
        raise InputError(f"{path}: the label '{label}' cannot be under `adjust_for`, `batch` or `run_order`.")
    ignored += design_names
    assigned_columns = {
        label,
        *features,
        *ignored,
        *resolve_columns(settings.include),
        *resolve_columns([settings.group] if settings.group else []),
    }
    metadata = [name for name in table.columns if name not in assigned_columns]
    if is_workbook:
        metadata = [name for name in metadata if name not in display_names]
    else:
        metadata = [
            name
            for name in metadata
            if name in label_file_columns or _METADATA_PATTERN.fullmatch(injections.strip_punctuation(name))
        ]
    locations = pa.array([f"{table.row_axis_name} {number}" for number in table.row_numbers], pa.string())
    non_data_columns = find_non_data_names(table.columns, are_features=True) | table.non_data_columns
    data = build_dataset(
        replace(
            table,
            cells=table.cells.append_column(SAMPLE_COLUMN, locations),
            non_data_columns=non_data_columns,
        ),
        label,
        attributes=features or None,
        ignore=[SAMPLE_COLUMN, *metadata, *ignored],
        include=resolve_columns(settings.include),
        are_features=True,
        group=settings.group,
        classes=classes,
        missing=settings.missing,
    )
    data, categories = _move_categories_to_covariates(data, are_features_listed=bool(features))
    notes += class_notes
    if (
        inferred_metadata := [
            name for name in metadata if name not in label_file_columns and not is_workbook and not features
        ]
        + categories
    ):
        use = " (batches, run order or covariates)" if settings.method == "design" else ""
        notes.append(
            f"Took {quote_names(inferred_metadata)} as metadata{use}, not as features. "
            "List any that is a feature under `include`."
        )
    for reason, find_rows in (
        ("being quality controls", _find_quality_controls),
        ("having no values", _find_empty_rows),
    ):
        if (mask := find_rows(data)).any():
            first_location = data.frame[SAMPLE_COLUMN].iloc[mask.argmax()]
            notes.append(
                f"Left out {mask.sum():,} of the {table.row_axis_name}s for {reason}, first {first_location}."
            )
            data = data.select_rows(~mask)
    data, scale_notes = _handle_out_of_scale_values(drop_oversampled_duplicates(data), settings)
    if settings.method == "design":
        listed_covariates = None if settings.adjust_for is None else resolve_columns(settings.adjust_for)
        data = replace(data, covariates=[name for name in data.covariates if name not in display_names])
        data, layout_notes = _add_layout(data, table, peaks, listed_covariates, settings)
        if qc_count := StudyLayout.get_from_dataset(data).qc_count:
            notes.append(
                f"The {qc_count:,} QC injections are not samples, but were used for quality control."
            )
        scale_notes += layout_notes
    for note in notes + scale_notes:
        log.warning("%s: %s", path, note)
    return _apply_display_names(replace(data, notes=data.notes + notes + scale_notes), display_names)


def _add_layout(
    data: Dataset,
    table: Table,
    peaks: Table | None,
    listed_covariates: list[str] | None,
    settings: StudySettings,
) -> tuple[Dataset, list[str]]:
    """Return `data` with its `StudyLayout`, from the QC rows of the whole `table` and the sheet `peaks`, and notes."""
    features = set(data.attributes)
    metadata_names = [name for name in table.columns if name not in features and name != data.label]

    def resolve_column(name: str | None, patterns: tuple[re.Pattern, ...]) -> str | None:
        if name is None:
            varying = (
                other for other in metadata_names if other in data.frame and data.frame[other].nunique() > 1
            )
            return injections.find_column(varying, patterns)
        return None if name == NO_COLUMN else table.resolve_column_name(name)

    batch = resolve_column(settings.batch, injections.BATCH_PATTERNS)
    run_order = resolve_column(settings.run_order, injections.RUN_ORDER_PATTERNS)
    design_names = [name for name in (batch, run_order) if name]
    names = [*injections.select_injection_columns([data.label, *metadata_names], data.label), *design_names]
    metadata = pd.DataFrame({name: table.get_strings(name) for name in names})
    qc_mask = injections.find_qc_rows(metadata, data.label)
    if any(
        injections.QC_PATTERN.fullmatch(normalise_name(name)) for name in data.classes
    ):  # listed as a class
        qc_mask[:] = False
    qc_values = np.empty((0, len(features)))
    if qc_mask.any():
        qc_values = table.filter_rows(qc_mask).numbers(
            data.attributes, settings.missing, data.missing_codes, None, data.limits
        )
    scale, _ = resolve_scale(data, settings.scale)
    if settings.scale == "counts" or (
        settings.scale == "auto"
        and (peaks is None and not qc_mask.any() and settings.normalisation != "probabilistic_quotient")
        and scale == "linear"
        and detect_counts(data.values.to_numpy())
    ):
        scale = "counts"
    layout, notes = build_layout(
        data,
        settings,
        scale,
        (batch, run_order, listed_covariates),
        Injections(qc_values, metadata.loc[qc_mask, design_names]),
        {} if peaks is None else _read_sheet_quality(peaks, table, data.attributes),
    )
    covariates = list(dict.fromkeys([*data.covariates, *design_names, *layout.covariates]))
    return replace(data, covariates=covariates, annotations=layout.convert_to_annotations()), notes


def _read_sheet_quality(peaks: Table, table: Table, features: list[str]) -> dict[str, np.ndarray]:
    """Return the quality measures in the sheet `peaks` as fractions, for the columns `features` of `table`."""
    rows = pd.Series(range(len(peaks)), map(table.resolve_column_name, peaks.get_strings("Name")))
    rows, measures = rows[~rows.index.duplicated()].reindex(features), {}
    for measure, pattern in _SHEET_MEASURE_PATTERNS.items():
        if column := injections.find_column(peaks.columns, [pattern]):
            values = pd.Series(peaks.numbers([column])[:, 0])
            is_percentage = measure == "missing_share" or values.median() > 1
            measures[measure] = values.reindex(rows).to_numpy() / (100 if is_percentage else 1)
    return measures


def _read_sample_table(
    path: Path, settings: StudySettings, is_workbook: bool
) -> tuple[Table, list[str], list[str]]:
    """Return the table with one row per sample and unique column names, the columns from `labels`, and notes."""
    table = read_table(path, sheet=settings.sheet or ("Data" if is_workbook else None))
    label_file_columns: list[str] = []
    notes: list[str] = []
    if settings.labels:
        labels = read_table(settings.labels)
        labels.resolve_column_name(settings.label)
        table, notes = join_label_table(table, labels)
        label_file_columns, notes = list(labels.columns), labels.notes + notes
    elif settings.label not in (table := orient_by_label(table, settings.label)).header:
        hint = (
            "Its samples are in columns."
            if has_samples_in_columns(table)
            else suggest_name(settings.label, table.columns)
        )
        raise InputError(
            f"{path} has no column or row '{settings.label}'. {hint} If the classes are in another file, with the "
            "name of each sample, name that file under `labels`."
        )
    if table.is_transposed:
        label_file_columns.append(SAMPLE_NAME_COLUMN)
    return (
        replace(table, cells=table.cells.rename_columns(deduplicate_names(table.columns))),
        label_file_columns,
        notes,
    )


def _move_categories_to_covariates(data: Dataset, are_features_listed: bool) -> tuple[Dataset, list[str]]:
    """Categorical attributes have no fold change, so they become covariates. Also returns their names."""
    categories = list(data.values.select_dtypes("category"))
    if categories and (are_features_listed or categories == data.attributes):
        raise InputError(
            f"{data.source}, column '{categories[0]}' holds categories, and a biomarker study's features are "
            "numbers. Code it as 0 and 1, or use the kind `classify`."
        )
    frame = (
        data.frame.astype(dict.fromkeys(categories, "str")).fillna(dict.fromkeys(categories, ""))
        if categories
        else data.frame
    )
    attributes = [name for name in data.attributes if name not in categories]
    return replace(
        data, frame=frame, attributes=attributes, covariates=data.covariates + categories
    ), categories


def _handle_out_of_scale_values(data: Dataset, settings: StudySettings) -> tuple[Dataset, list[str]]:
    """Report negative abundances, and convert "not detected" zeros among logarithms to missing values."""
    scale, notes = resolve_scale(data, settings.scale)
    values = data.values.to_numpy()
    if scale == "linear":
        if len(negative_indices := np.argwhere(values < 0)):
            row, column = negative_indices[0]
            notes.append(
                f"Took negative abundances for zero in {len(negative_indices):,} of the cells, first "
                f"{values[row, column]:g} in {data.frame[SAMPLE_COLUMN].iloc[row]}, for '{data.attributes[column]}'."
            )
        return data, notes
    column_mask = find_undetected_zero_columns(values)
    if (
        not (zero_mask := (values == 0) & column_mask).any()
        or 0 in MissingValueSpec.parse_tokens(settings.missing).exempt_codes
    ):
        return data, notes
    notes.append(
        f"Took {zero_mask.sum():,} zeros for missing values, as they lie far below the other logarithms and so mean "
        "'not detected'. If they are values, list 'not 0' under `missing`."
    )
    codes = {
        name: [*data.missing_codes.get(name, []), "0"]
        for name in np.array(data.attributes, object)[column_mask]
    }
    masked_values = pd.DataFrame(np.where(zero_mask, np.nan, values), columns=data.attributes)
    frame = pd.concat([data.frame.drop(columns=data.attributes), masked_values], axis=1)
    return replace(data, frame=frame, missing_codes=data.missing_codes | codes), notes


def _apply_display_names(data: Dataset, names: dict[str, str]) -> Dataset:
    """Retain the columns that the study uses, and rename the features to their display names."""
    listed = data.annotations.get("layout", {}).get("covariates", [])
    covariates = [
        name for name in data.covariates if (name not in names or name in listed) and name != SAMPLE_COLUMN
    ]
    retained_columns = list(
        dict.fromkeys([data.label, *filter(None, [data.group]), *covariates, *data.attributes])
    )
    display_names = {name: names.get(name, name) for name in data.attributes}
    return replace(
        data,
        frame=data.frame[retained_columns]
        .rename(columns=display_names)
        .copy()
        .assign(**{SAMPLE_COLUMN: _select_sample_names(data)}),
        attributes=list(display_names.values()),
        missing_codes={
            display_names[name]: codes for name, codes in data.missing_codes.items() if name in display_names
        },
        limits={display_names[name]: bounds for name, bounds in data.limits.items() if name in display_names},
        source_column_names={
            display_names[name]: name for name in display_names if display_names[name] != name
        },
        covariates=covariates,
    )


def _find_quality_controls(data: Dataset) -> np.ndarray:
    """Return a mask of the rows that a sample-type column marks as quality controls, regardless of their class."""
    columns = [
        name
        for name in data.frame.columns.difference([data.label, *data.attributes])
        if injections.SAMPLE_TYPE_PATTERN.fullmatch(injections.strip_punctuation(name))
    ]
    return injections.find_qc_rows(data.frame[columns], data.label, injections.QC_OR_BLANK_PATTERN)


def _find_empty_rows(data: Dataset) -> np.ndarray:
    """Return a mask of the rows without values, which would consist entirely of imputed values."""
    return data.values.isna().all(axis=1).to_numpy()


def _read_peak_names(data: Table, peaks: Table) -> dict[str, str]:
    """Return the display name of each feature column. Duplicates get the column name as a suffix."""
    if "Name" not in peaks.header:
        raise InputError(f"{data.path}: sheet Peak needs a column 'Name' that lists the feature columns.")
    column_names = peaks.get_strings("Name")
    labels = peaks.get_strings("Label") if "Label" in peaks.header else column_names
    names = {}
    for row, (name, label) in enumerate(zip(column_names, labels, strict=True)):
        if name not in data.header:
            raise InputError(
                f"{peaks.format_cell_location(row, 'Name')} of sheet Peak: sheet Data has no column '{name}'."
            )
        names[data.resolve_column_name(name)] = name if label in MISSING_TOKENS else label
    name_counts = Counter(
        map(normalise_name, [*names.values(), *(name for name in data.columns if name not in names)])
    )
    return {
        column: name if name_counts[normalise_name(name)] == 1 else f"{name} ({column})"
        for column, name in names.items()
    }


def _select_sample_names(data: Dataset) -> np.ndarray:
    """Return the first column with unique values, preferring text to integers, or else the row locations."""
    metadata = data.frame.drop(columns=[*data.attributes, data.label, SAMPLE_COLUMN])
    unique_columns = [
        column for _, column in metadata.items() if column.is_unique and column.fillna("").ne("").all()
    ]
    text_columns = [column for column in unique_columns if column.str.contains(r"[^\d.,eE+-]").any()]
    integer_columns = [column for column in unique_columns if column.str.fullmatch(r"\d+").all()]
    return next(iter(text_columns + integer_columns), data.frame[SAMPLE_COLUMN]).to_numpy()
