"""The two cohorts of an analysis as a Dataset, from a user's table, UK Biobank or NHANES."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.kinds.cohort_shift.datasets.hba1c import COHORT_COLUMNS, ParticipantTable
from srsflow.kinds.cohort_shift.datasets.nhanes import read_cdc_files, read_extract
from srsflow.kinds.cohort_shift.datasets.uk_biobank import read_uk_biobank
from srsflow.kinds.cohort_shift.settings import Settings
from srsflow.tables.column_roles.labels import normalise_label, read_labels
from srsflow.tables.dataset import Dataset
from srsflow.tables.read import Table, read_table
from srsflow.tables.training import build_dataset

MAX_CLASS_COUNT = 8  # each has a row of panels in the figures

log = logging.getLogger(__name__)


def read_participants(settings: Settings, files: Sequence[str]) -> ParticipantTable:
    """Read `files` as the first of `table`, `uk_biobank` and `nhanes` that `settings` sets."""
    if settings.table:
        table = replace(read_table(files[0], sheet=settings.sheet), confidential=True)
        return ParticipantTable(table, table.path.name, False, [])
    if settings.uk_biobank:
        return read_uk_biobank(files[0], settings.withdrawn, settings.ancestry_file)
    return read_extract(files[0]) if settings.nhanes == "extract" else read_cdc_files(files)


def select_cohorts(participants: ParticipantTable, settings: Settings) -> Dataset:
    """Return the `participants` in the two cohorts of `settings`, with only attributes, label, cohort and group code.

    The cohort column is categorical, with the matched cohort first.
    """
    missing = settings.missing
    table, notes = participants.table, list(participants.notes)
    cohorts = [settings.matched.strip(), settings.mismatched.strip()]
    if normalise_label(cohorts[0]) == normalise_label(cohorts[1]):
        raise InputError(f"`matched` and `mismatched` are both '{cohorts[0]}'. Set two different cohorts.")
    for column, values in [*settings.only.items(), (settings.cohort, cohorts)]:
        table, labels = _filter_by_values(table, table.resolve_column_name(column), values, missing, notes)

    unused_columns = [] if settings.table else [name for name in COHORT_COLUMNS if name in table.header]
    data = build_dataset(
        table,
        settings.label,
        attributes=settings.attributes,
        ignore=[*settings.ignore, *settings.only, settings.cohort, *unused_columns],
        include=settings.include,
        categorical=settings.categorical,
        group=settings.group,
        classes=settings.classes,
        missing=missing,
    )
    _validate_columns(data, table, settings.cohort)
    class_labels, _ = read_labels(table, data.label, missing, data.classes)
    frame = data.frame[[*data.attributes, data.label]].copy()
    frame[settings.cohort] = pd.Categorical(labels[np.isin(class_labels, data.classes)], cohorts)
    if data.group is not None:
        frame[data.group] = pd.factorize(data.groups)[0]
    notes += data.notes
    data = replace(data, covariates=[])

    missing_mask = data.values.isna()
    excluded_mask = missing_mask.any(axis=1) if settings.complete_only else missing_mask.all(axis=1)
    if excluded_mask.any():
        top_missing_counts = missing_mask.sum().nlargest(3)
        counts = ", ".join(f"{name} in {count:,}" for name, count in top_missing_counts.items() if count)
        notes.append(
            f"Left out {excluded_mask.sum():,} of {len(frame):,} people for missing values: {counts}."
        )
    for note in notes:
        log.info("%s", note)
    source, is_substitute = (
        settings.source or participants.source,
        settings.stand_in or participants.is_substitute,
    )
    return replace(
        data, frame=frame, source=source, is_substitute=is_substitute, notes=notes, restricted=True
    ).select_rows(~excluded_mask.to_numpy())


def _filter_by_values(
    table: Table, column: str, values: list[str], missing: Sequence[str], notes: list[str]
) -> tuple[Table, np.ndarray]:
    """Return the rows whose `column` is one of `values`, and their values. Appends to `notes`."""
    labels, label_notes = read_labels(table, column, missing, values)
    retained_mask = np.isin(labels, values)
    notes += label_notes
    if not retained_mask.all():
        notes.append(
            f"Left out {(~retained_mask).sum():,} people whose '{column}' is none of {quote_names(values)}."
        )
    return table.filter_rows(retained_mask), labels[retained_mask]


def _validate_columns(data: Dataset, table: Table, cohort: str) -> None:
    if table.resolve_column_name(cohort) in (data.label, data.group):
        raise InputError(f"{table.path}: column '{cohort}' cannot be the cohort and also the label or group.")
    if len(data.classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"{table.path}, column '{data.label}' has {len(data.classes):,} classes, and at most {MAX_CLASS_COUNT} "
            "can be compared. Check the label, or list some under 'classes'."
        )
    if len(data.attributes) < 2:
        raise InputError(f"{table.path}: comparing cohorts needs two attributes, but there is only 1.")
