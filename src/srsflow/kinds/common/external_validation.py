"""External validation of a model on a labelled file, for `srsflow validate` and for `apply_to`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.cohorts import Cohort, build_cohort_table
from srsflow.evaluation.subgroups import build_subgroup_masks, read_subgroup_columns
from srsflow.evaluation.validation import LabelledScores, count_outcomes
from srsflow.kinds.common.positive_class import select_positive_class
from srsflow.kinds.common.summary import EXCLUSION_REASONS, describe_exclusions
from srsflow.kinds.common.validation_summary import CLASSIFIER_DESCRIPTIONS, describe_validation_methods
from srsflow.kinds.common.validation_tables import evaluate_subgroups
from srsflow.model.ensemble.classifier import StackedEnsemble
from srsflow.model.file_scoring import read_chunks, validate_statistics_mode
from srsflow.model.fitted_model import FittedModel
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.screening import ScreeningRule, add_screening_column
from srsflow.numerics.duplicates import compute_duplicate_codes, merge_duplicate_groups, round_to_float32
from srsflow.numerics.folds import encode_groups, factorize_values
from srsflow.tables.column_roles.identifiers import is_subject_name
from srsflow.tables.column_roles.subjects import normalise_group_names
from srsflow.tables.dataset import Dataset
from srsflow.tables.parsing.names import find_matching_class
from srsflow.tables.table import MIN_DISCLOSED_COUNT, Table
from srsflow.utils.files import StrPath

log = logging.getLogger(__name__)

MIN_INFERRED_SUBJECTS = 10  # a column `patient` with fewer values is a category, such as yes and no


@dataclass(frozen=True)
class ValidationOptions:
    label: str
    subgroup_columns: Sequence[str] = ()
    group: str | None = None  # by default the model's group column, or else one that is named like a subject
    positive: str | None = None
    screening_rule: ScreeningRule | None = None
    sheet: str | None = None
    missing: Iterable[str] = ()


@dataclass(frozen=True)
class ExternalValidation:
    """The result for one file. With fewer than MIN_DISCLOSED_COUNT usable rows, it has only the counts."""

    file_name: str
    row_counts: dict[str, int]  # `rows`, each of EXCLUSION_REASONS, and `used`
    training_group_mask: np.ndarray  # the used rows whose group is in the training table
    rows: LabelledScores | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by file stem
    notes: list[str] = field(default_factory=list)
    methods: str = ""


def validate_file(
    model: FittedModel,
    path: StrPath,
    options: ValidationOptions,
    training: Dataset | None = None,
    threads: int | None = None,
) -> ExternalValidation:
    """Score the table at `path` with `model` on `threads` threads, and evaluate it as `options` specify.

    Copies of training rows are excluded. They are recognised by the model's calibration set, or more completely by
    the `training` table.
    """
    table, values = _read_table(model, path, options)
    labels = _read_labels(table, options.label, model.classes)
    exclusion_masks = [
        _find_training_duplicates(model, training, values, table),
        pd.isna(labels),
        values.isna().all(axis=1),
    ]
    status_codes = np.select(exclusion_masks, range(len(exclusion_masks)), len(exclusion_masks))
    used_mask = status_codes == len(exclusion_masks)
    status_counts = np.bincount(status_codes, minlength=len(exclusion_masks) + 1).tolist()
    row_counts = {"rows": len(table)} | dict(zip([*EXCLUSION_REASONS, "used"], status_counts, strict=True))
    group = options.group or _find_group_column(model, table, options.label, training)
    groups, training_group_mask = _read_groups(table, group, training)
    result = ExternalValidation(Path(path).name, row_counts, training_group_mask[used_mask])
    if used_mask.sum() < MIN_DISCLOSED_COUNT:
        return result

    source_names = {model.options.source_column_names.get(name, name): name for name in model.attributes}
    attribute_values = values.set_axis(list(map(table.resolve_column_name, source_names)), axis=1)
    subgroup_names = list(map(table.resolve_column_name, options.subgroup_columns))
    columns = read_subgroup_columns(table, subgroup_names, attribute_values, options.missing)[used_mask]
    # The whole file is scored, as by `srsflow score`, because trust depends on the file.
    scores = add_screening_column(model.score_table(values, threads=threads), options.screening_rule)
    screened_class = options.screening_rule.class_name if options.screening_rule else None
    positive, notes = select_positive_class(model, options.positive or screened_class)
    group_codes = merge_duplicate_groups(model.encode_matrix(values[used_mask]), groups[used_mask])
    rows = LabelledScores(
        labels[used_mask],
        scores[used_mask],
        model.classes,
        encode_groups(group_codes, used_mask.sum()),
        positive,
        screened_class,
        model.options.seed,
    )
    masks, subgroup_notes = build_subgroup_masks(columns, rows.groups)
    other_columns = columns.drop(columns=attribute_values.columns, errors="ignore")
    cohorts = _get_training_cohorts(model) | {
        "validation": Cohort(rows.labels, pd.concat([other_columns, values[used_mask]], axis=1), rows.groups)
    }
    tables = evaluate_subgroups(rows, masks) | {
        "outcomes": count_outcomes(rows),
        "cohorts": build_cohort_table(cohorts),
    }
    if len(untrusted_reasons := rows.scores["reason"][~rows.scores["trusted"]]):
        notes.append(f"The commonest reason not to trust a call: {untrusted_reasons.mode().iloc[0]}.")
    if (group_count := len(np.unique(groups[used_mask]))) < used_mask.sum():
        notes.append(f"The rows come from {group_count:,} groups of '{group}'. The intervals allow for that.")
    if model.calibration_set is None and training is None:
        notes.append("Copies of training rows cannot be recognised without the model's calibration file.")
    notes += [options.screening_rule.description] if options.screening_rule else []
    return replace(
        result,
        rows=rows,
        tables=tables,
        notes=[*filter(None, [describe_exclusions(row_counts)]), *notes, *subgroup_notes],
        methods=describe_validation_methods(
            _describe_design(model, row_counts), model.options.max_error, bool(masks)
        ),
    )


def require_usable_rows(validation: ExternalValidation, model: FittedModel, label: str) -> None:
    """Raise InputError if `validation` of `model` has too few rows. `label` is the name of the label column."""
    if validation.rows is None:
        counts = validation.row_counts
        remedy = "Give a table of other subjects than those that the model was trained on."
        if counts["no_known_class"] > counts["in_training_table"]:
            remedy = f"Column '{label}' must have the classes {quote_names(model.classes)}."
        details = f" {describe_exclusions(counts)} {remedy}" if counts["used"] < counts["rows"] else ""
        raise InputError(
            f"{validation.file_name} has {counts['used']} usable rows, and a validation requires "
            f"{MIN_DISCLOSED_COUNT}.{details}"
        )


def _read_table(model: FittedModel, path: StrPath, options: ValidationOptions) -> tuple[Table, pd.DataFrame]:
    """Return the whole file, and its attribute values."""
    chunks, values = zip(*read_chunks(path, model, sheet=options.sheet, missing=options.missing), strict=True)
    validate_statistics_mode(chunks[0], model)
    table = replace(
        chunks[0],
        cells=pa.concat_tables(chunk.cells for chunk in chunks),
        row_numbers=np.concatenate([chunk.row_numbers for chunk in chunks]),
    )
    for name in options.subgroup_columns:
        table.resolve_column_name(name)  # raises InputError for an unknown name
    # Chunks have different categories, which `concat` would convert to text.
    categorical_types = dict.fromkeys(values[0].select_dtypes("category"), "category")
    return table, pd.concat(values, ignore_index=True).astype(categorical_types)


def _read_labels(table: Table, label: str, classes: list[str]) -> np.ndarray:
    """Return the matching element of `classes` for each row of the column `label`, or NaN."""
    raw_labels = pd.Series(table.get_strings(label))
    class_by_token = {token: find_matching_class(token, classes) for token in raw_labels.unique()}
    labels = raw_labels.map(class_by_token)
    if len(unknown_labels := raw_labels[labels.isna() & ~table.get_missing_mask(label)]):
        log.warning(
            "%s, column '%s': %s rows have a label that is not a class of the model, and are left out: %s.",
            *(table.path, label, f"{len(unknown_labels):,}", quote_names(unknown_labels.unique(), 5)),
        )
    return labels.to_numpy(dtype=object)


def _find_training_duplicates(
    model: FittedModel, training: Dataset | None, values: pd.DataFrame, table: Table
) -> np.ndarray:
    """Return a mask of duplicates of training rows. Low-precision values match only if an identifier matches too."""
    if training is not None:
        training_matrix = model.encode_matrix(training.frame)
        other_columns = training.frame.drop(columns=training.attributes)
    elif model.calibration_set is not None:
        training_matrix, other_columns = model.calibration_set.final_matrix, pd.DataFrame()
    else:
        return np.zeros(len(values), bool)
    training_row_count = len(training_matrix)
    combined_matrix = round_to_float32(np.concatenate([training_matrix, model.encode_matrix(values)]))
    codes = compute_duplicate_codes(combined_matrix)
    duplicate_mask = np.isin(codes[training_row_count:], codes[:training_row_count])
    for name in other_columns.columns:
        if name in table.header and other_columns[name].is_unique:
            identifiers = np.concatenate([other_columns[name], table.get_strings(name)])
            rows = pd.DataFrame(combined_matrix).assign(identifier=identifiers)
            codes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
            duplicate_mask |= np.isin(codes[training_row_count:], codes[:training_row_count])
    return duplicate_mask


def _find_group_column(model: FittedModel, table: Table, label: str, training: Dataset | None) -> str | None:
    group = model.extra_metadata.get("group") if training is None else training.group
    if isinstance(group, str):
        if group in table.header:
            return group
        log.warning("%s has no column '%s', which marked related rows in training.", table.path, group)
    candidates = (
        name for name in table.columns if is_subject_name(name) and name not in [label, *model.attributes]
    )
    return next(
        (name for name in candidates if len(set(table.get_strings(name))) >= MIN_INFERRED_SUBJECTS), None
    )


def _read_groups(table: Table, group: str | None, training: Dataset | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's group code (unique if its group is missing), and a mask of the groups in `training`."""
    if group is None:
        return np.arange(len(table)), np.zeros(len(table), bool)
    names = normalise_group_names(pd.Series(table.get_strings(group), dtype="str"))
    codes = np.where(
        table.get_missing_mask(group), len(names) + np.arange(len(names)), factorize_values(names.to_numpy())
    )
    training_names = training.frame[group].astype(str) if training and training.group == group else []
    return codes, names.isin(training_names).to_numpy()


def _get_training_cohorts(model: FittedModel) -> dict[str, Cohort]:
    """Return the rows of the calibration set, if there is one, under the key `training`. Rare levels are missing."""
    if (calibration_set := model.calibration_set) is None:
        return {}
    matrix = calibration_set.final_matrix
    if isinstance(model.classifier, PanelClassifier):
        matrix = model.classifier.scaler.restore_input_values(matrix)
    columns = pd.DataFrame(matrix, columns=model.attributes)
    for name, levels in model.levels.items():
        columns[name] = pd.Categorical.from_codes(
            columns[name].fillna(-1).astype(int), pd.Index(levels.names)
        )
    labels = np.array(model.classes, object)[calibration_set.labels]
    return {"training": Cohort(labels, columns, np.arange(len(labels)))}


def _describe_design(model: FittedModel, row_counts: dict[str, int]) -> str:
    classifier_name = {StackedEnsemble: "pooled", PanelClassifier: "panel"}.get(
        type(model.classifier), "swifr"
    )
    training_text = (
        f", trained on {len(model.calibration_set.labels):,} rows" if model.calibration_set else ""
    )
    return (
        f"The model was {CLASSIFIER_DESCRIPTIONS[classifier_name]} on {len(model.attributes):,} attributes"
        f"{training_text}. It was applied "
        f"without refitting to a table of {row_counts['rows']:,} rows, of which {row_counts['used']:,} were "
        f"evaluated. {describe_exclusions(row_counts)}"
    ).strip()
