"""Conversion of a user's labelled table to a Dataset."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.tables.column_roles import metadata, text_columns
from srsflow.tables.column_roles.attributes import read_attributes
from srsflow.tables.column_roles.identifiers import MAX_LEADING_COLUMNS, is_index_name
from srsflow.tables.column_roles.identifying_columns import (
    find_identifying_columns,
    format_identifying_note,
    mask_single_subject_levels,
)
from srsflow.tables.column_roles.labels import read_labels, validate_merged_labels
from srsflow.tables.column_roles.non_data import drop_non_data_columns, drop_summary_rows
from srsflow.tables.column_roles.personal_names import has_name_format, is_personal_name
from srsflow.tables.column_roles.subjects import (
    INFERRED_SUBJECT_COLUMN,
    get_declared_subjects,
    infer_subjects,
    normalise_group_names,
)
from srsflow.tables.dataset import Dataset, convert_to_floats
from srsflow.tables.oversampling import find_oversampled_duplicates, validate_not_interpolated
from srsflow.tables.parsing.censoring import VALUE_PATTERN
from srsflow.tables.parsing.missing import MISSING_TOKENS
from srsflow.tables.read import read_table
from srsflow.tables.samples import orient_by_label
from srsflow.tables.settings import INCLUDE_REMEDY
from srsflow.tables.table import Table
from srsflow.utils.files import StrPath

log = logging.getLogger(__name__)


def read_dataset(
    path: StrPath, label: str, *, sheet: str | None = None, with_words: bool = False, **options: Any
) -> Dataset:
    """Read and validate the table in `path` (or its `sheet`), whose column `label` has the classes.

    The attributes are numeric, which any estimator accepts; `with_words` adds the text columns, as categories.
    `options` are those of `build_dataset`.
    """
    table = orient_by_label(read_table(path, sheet=sheet), label)
    return drop_oversampled_duplicates(build_dataset(table, label, with_words=with_words, **options))


def drop_oversampled_duplicates(data: Dataset) -> Dataset:
    """Return `data` without the rows that random oversampling added, which are counted in its notes."""
    duplicate_mask, notes = find_oversampled_duplicates(data.numeric_matrix, data.labels)
    for note in notes:
        log.warning("%s: %s", data.source, note)
    return replace(data.select_rows(~duplicate_mask), notes=data.notes + notes) if notes else data


def build_dataset(
    table: Table,
    label: str,
    *,
    attributes: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    include: Sequence[str] = (),
    categorical: Sequence[str] = (),
    group: str | None = None,
    classes: Sequence[str] | None = None,
    missing: Iterable[str] = (),
    with_words: bool = True,
    are_features: bool = False,
) -> Dataset:
    """Validate `table` for training, and return a Dataset whose `notes` list every exclusion.

    Args:
        label: The column of classes.
        attributes: The columns to train on. By default, all numeric and categorical columns except the label,
            the group, identifiers, metadata and those in `ignore`.
        include: Columns to train on although a guard would exclude them, unless their levels identify subjects.
        categorical: Numeric columns that encode categories.
        group: The column of subjects. By default, repeated subjects are inferred.
        classes: The classes to retain; other rows are excluded. By default, all.
        missing: Missing tokens, in addition to the defaults.
        with_words: Whether text columns are included, as categories.
        are_features: Whether the numeric columns are omics features, which one class may lack.
    """
    missing = [str(token).strip() for token in missing if token not in MISSING_TOKENS]
    for name in table.columns:
        table.resolve_column_name(name)  # raises InputError for a duplicate
    label, group = (
        table.resolve_column_name(label),
        None if group is None else table.resolve_column_name(group),
    )
    reserved = {table.resolve_column_name(name): "ignored" for name in ignore} | {label: "the label"}
    if not len(table):
        raise InputError(f"{table.path} has a header but no rows.")
    table, row_notes = drop_summary_rows(table, label)
    requested = {
        *map(table.resolve_column_name, [*(attributes or ()), *categorical, *include]),
        *reserved,
        group or label,
    }
    table, column_notes = drop_non_data_columns(table, requested)
    requested_classes = list(map(str, classes or ()))
    table, labels, classes, notes = _select_labelled_rows(table, label, requested_classes, missing)
    if group is not None:
        reserved[group] = "the group"
        _validate_no_missing_cells(table, group, table.get_missing_mask(group), "group")

    categorical = list(dict.fromkeys(map(table.resolve_column_name, categorical)))
    include = list(dict.fromkeys(map(table.resolve_column_name, include)))
    names = [name for name in table.columns if name not in reserved]
    if attributes is not None:
        names = list(dict.fromkeys([*map(table.resolve_column_name, attributes), *categorical, *include]))
    if conflicting_names := [name for name in [*names, *categorical, *include] if name in reserved]:
        raise InputError(
            f"{table.path}: column '{conflicting_names[0]}' cannot be both an attribute and "
            f"{reserved[conflicting_names[0]]}."
        )
    parsed = read_attributes(
        table,
        names,
        label,
        labels,
        missing,
        categorical=categorical,
        include=include,
        are_features=are_features,
        is_user_selected=attributes is not None,
        include_text_columns=with_words,
    )
    if notes and not requested_classes:  # without `classes`, all notes so far are of merged label variants
        validate_merged_labels(table, label, labels, convert_to_floats(parsed.frame))
    notes = table.notes + row_notes + column_notes + notes + parsed.notes

    training_names, values = {*parsed.frame, label}, parsed.frame
    other_columns = pd.DataFrame(
        {
            name: table.get_arrow_strings(name).to_pandas()
            for name in table.columns
            if name not in training_names
        }
    )
    if group in other_columns:
        other_columns[group] = normalise_group_names(other_columns[group])
    groups = None if group is None else other_columns[group].to_numpy() if group in other_columns else labels
    numbers = values.select_dtypes("number")
    validate_not_interpolated(numbers.to_numpy(), labels, groups, str(table.path))
    descriptive_names = _select_descriptive_columns(list(other_columns), parsed.exclusion_reasons)
    text = _select_unexplained_text(other_columns[descriptive_names], parsed.exclusion_reasons, group)
    identifying = find_identifying_columns(
        pd.concat([values.select_dtypes("category"), text], axis=1),
        numbers,
        get_declared_subjects(other_columns[descriptive_names]) if groups is None else groups,
    )
    for name in [name for name in identifying if name in values]:
        other_columns[name] = values[name].astype("str").fillna("")
        values = values.drop(columns=name)
        descriptive_names.append(name)
        notes.append(format_identifying_note(name, identifying[name]))
    if values.columns.empty:
        raise InputError(" ".join([f"{table.path} has no column to train on.", *notes]))
    if groups is not None:
        values = mask_single_subject_levels(values, other_columns, identifying, groups, notes)
    frame = pd.concat([values, pd.DataFrame({label: labels}), other_columns], axis=1)[table.columns]
    other_columns = other_columns[descriptive_names]
    user_selected_names = names if attributes else categorical
    # Subjects are inferred as if the guards had excluded the columns in `include`.
    included = {name: table.get_arrow_strings(name).to_pandas() for name in include if name in values}
    if group is None and (
        subjects := infer_subjects(
            other_columns.assign(**included),
            values.drop(columns=list(included)),
            labels,
            user_selected_names,
            identifying,
        )
    ):
        column, source, evidence = subjects
        if column.name in included:
            column = column.rename(INFERRED_SUBJECT_COLUMN)
        group = str(column.name)
        frame = pd.concat([frame.drop(columns=group, errors="ignore"), column], axis=1)
        if source in values and source not in included:
            values = values.drop(columns=source)
            notes.append(f"Not trained on '{source}': it marks the subjects; {INCLUDE_REMEDY} to use it.")
        notes.append(
            f"The {len(frame):,} rows seem to come from {column.nunique():,} subjects, as {evidence}. Each "
            "subject's rows are kept together in every split. Set `group` or `--group` to choose another column."
        )
    for note in notes:
        log.warning("%s: %s", table.path, note)
    covariates = [
        name
        for name in other_columns
        if name not in identifying
        and _is_covariate(
            name, other_columns[name], parsed.exclusion_reasons, name in reserved, name == group
        )
    ]
    return Dataset(
        frame,
        list(values),
        label,
        classes,
        group,
        source=table.path.name,
        notes=notes,
        missing_codes=parsed.missing_codes,
        limits=parsed.limits,
        covariates=covariates,
    )


def _select_unexplained_text(
    other_columns: pd.DataFrame, exclusion_reasons: dict[str, str], group: str | None
) -> pd.DataFrame:
    """Return the `other_columns` that may identify subjects: not numbers, dates, batches or the `group`."""
    candidate_reasons = (
        None,
        text_columns.IDENTIFIER_REASON,
        text_columns.FREE_TEXT_REASON,
        text_columns.LABEL_PROXY_REASON,
    )
    columns = {}
    for name, column in other_columns.items():
        reason = exclusion_reasons.get(str(name)) or text_columns.get_name_exclusion_reason(str(name))
        if name != group and reason in candidate_reasons:
            cells = column.mask(column.isin(MISSING_TOKENS))
            head = cells.dropna().iloc[:100]
            if (
                head.str.contains(r"\pL") & ~head.str.contains(f"{metadata.DATE_PATTERN}|{VALUE_PATTERN}")
            ).sum() > len(head) / 2:
                columns[name] = cells
    return pd.DataFrame(columns, other_columns.index)


def _select_descriptive_columns(names: list[str], exclusion_reasons: dict[str, str]) -> list[str]:
    """Return those of the non-attribute columns `names` that may describe rows, and are not measurements."""
    return [
        name
        for index, name in enumerate(names)
        if index < MAX_LEADING_COLUMNS
        or exclusion_reasons.get(name)
        or text_columns.get_name_exclusion_reason(name)
    ]


def _is_covariate(
    name: str, cells: pd.Series, exclusion_reasons: dict[str, str], is_ignored: bool, is_group: bool
) -> bool:
    """Return whether the non-attribute column `name` describes a row without identifying it."""
    reason = exclusion_reasons.get(name) or text_columns.get_name_exclusion_reason(name)
    if reason in (text_columns.IDENTIFIER_REASON, text_columns.FREE_TEXT_REASON):
        return False
    cells = cells[~cells.isin(MISSING_TOKENS)]
    if (level_count := cells.nunique()) < 2:
        return False
    has_repeats, is_numeric = level_count <= len(cells) / 2, bool(cells.str.fullmatch(r"-?[\d.,]+").all())
    if reason is None:  # excluded by the user
        # A measurement that `attributes` omits.
        if is_group or is_index_name(name) or not (is_ignored or level_count <= 10):
            return False
        return has_repeats or (is_numeric and not (level_count == len(cells) and cells.str.isdigit().all()))
    if reason == metadata.BATCH_REASON:
        return has_repeats or is_numeric
    return reason in (metadata.DATE_REASON, metadata.MONOTONIC_REASON) or (
        reason == text_columns.LABEL_PROXY_REASON and not is_group
    )


def _select_labelled_rows(
    table: Table, label: str, classes: list[str], missing: list[str]
) -> tuple[Table, np.ndarray, list[str], list[str]]:
    """Return the training rows, their labels, the classes and notes."""
    classes = list(dict.fromkeys(name.strip() for name in classes))
    labels, notes = read_labels(table, label, missing, classes)
    if not classes:
        hint = " Or list the classes: that leaves other rows out, and keeps a class with a name such as NA."
        _validate_no_missing_cells(table, label, labels == "", "label", hint)
        class_counts = Counter(labels)
        if (singleton_count := list(class_counts.values()).count(1)) > max(len(class_counts) / 2, 10):
            raise InputError(
                f"{table.path}, column '{label}' does not look like classes: {singleton_count:,} of its "
                f"{len(class_counts):,} values occur only once. "
                "Choose another label, group the values, or list the classes."
            )
        classes = sorted(class_counts)
        if all(re.fullmatch(r"-?\d+", name) for name in classes):
            classes.sort(key=int)  # 2 before 10, which is also the order that scikit-learn expects
    if len(classes) < 2:
        raise InputError(
            f"{table.path}, column '{label}': two classes are needed, but there is only {quote_names(classes)}."
        )
    retained_mask = pd.Series(labels).isin(classes).to_numpy()
    if (unlabelled_mask := labels == "").any():
        first_row_number = table.row_numbers[np.argmax(unlabelled_mask)]
        notes.append(
            f"Left out {unlabelled_mask.sum():,} of the rows for having no '{label}', "
            f"first {table.row_axis_name} {first_row_number}."
        )
    if (other_class_mask := ~retained_mask & ~unlabelled_mask).any():
        # Notes appear in the report, and a rare label may be a personal name.
        frequent = replace(table, confidential=True).list_disclosable_values(labels[other_class_mask])
        impersonal = (name for name in frequent if not is_personal_name(name) and not has_name_format(name))
        names = quote_names(impersonal) or "each of a few rows"
        notes.append(f"Left out {other_class_mask.sum():,} of the rows for another class ({names}).")
    return table.filter_rows(retained_mask), labels[retained_mask], classes, notes


def _validate_no_missing_cells(
    table: Table, column: str, missing_mask: np.ndarray, role: str, hint: str = ""
) -> None:
    if missing_mask.any():
        raise InputError(
            f"{table.format_cell_location(int(np.argmax(missing_mask)), column)}: the {role} is missing "
            f"({missing_mask.sum():,} of the rows in all). Fill it in or remove the row.{hint}"
        )
