"""Detection of categorical columns whose levels each stand for one subject, from their values alone.

A model stores class frequencies and means per level, so such a column would disclose each subject's data.
"""

import numpy as np
import pandas as pd

from srsflow.tables.column_roles.personal_names import are_personal_names, has_name_format, is_personal_name
from srsflow.tables.table import MIN_DISCLOSED_COUNT

PERSONAL_NAMES_EVIDENCE = "its values look like personal names or subject codes"
CONSTANT_VALUES_EVIDENCE = "other columns barely vary within each of its levels"
FEW_ROWS_EVIDENCE = "it has many levels with few rows each"
MIN_LEVEL_COUNT = 10  # for evidence other than the text of the levels
MAX_VISIT_COUNT = 12  # rows of a typical level
MAX_SCHEDULED_VISIT_COUNT = 20  # if the levels have equal row counts or consecutive rows
MAX_SUBJECT_ROW_COUNT = 30
MIN_EXPLAINED_VARIANCE = 0.6
_MAX_COMPARED_COLUMN_COUNT = 50


def find_identifying_columns(
    categories: pd.DataFrame, numbers: pd.DataFrame, subjects: np.ndarray | None
) -> dict[str, str]:
    """Return the evidence for each column of `categories` that identifies subjects, the strongest first.

    `numbers` has the numeric attributes of the same rows. `subjects`, of shape (rows,), has the known subject of
    each row; a column whose levels each span several subjects is then identifying only if it holds names.
    """
    numbers = numbers.iloc[:, :_MAX_COMPARED_COLUMN_COUNT]
    evidence = {str(name): _get_evidence(column, numbers, subjects) for name, column in categories.items()}
    return {
        name: kind
        for kind in (PERSONAL_NAMES_EVIDENCE, CONSTANT_VALUES_EVIDENCE, FEW_ROWS_EVIDENCE)
        for name in evidence
        if evidence[name] == kind
    }


def _get_evidence(column: pd.Series, numbers: pd.DataFrame, subjects: np.ndarray | None) -> str | None:
    all_codes, levels = pd.factorize(column)
    if len(levels) < 2:
        return None
    observed_mask = all_codes >= 0
    codes = all_codes[observed_mask]
    row_counts = np.bincount(codes)
    typical_row_count = float(np.median(row_counts[codes]))
    if are_personal_names([str(level) for level in levels], typical_row_count):
        return PERSONAL_NAMES_EVIDENCE
    if len(levels) < MIN_LEVEL_COUNT or typical_row_count < 3:
        return None
    if subjects is not None:
        subject_counts = pd.Series(subjects[observed_mask]).groupby(codes).nunique().to_numpy()
        if len(pd.unique(subjects)) > len(levels) and np.median(subject_counts[codes]) >= 3:
            return None
    if _has_constant_values(numbers[observed_mask], codes, typical_row_count):
        return CONSTANT_VALUES_EVIDENCE
    is_scheduled = np.ptp(row_counts) <= 1 or np.count_nonzero(np.diff(codes)) < len(levels)
    max_row_count = min(MAX_SCHEDULED_VISIT_COUNT if is_scheduled else MAX_VISIT_COUNT, 0.75 * len(levels))
    return FEW_ROWS_EVIDENCE if typical_row_count <= max_row_count else None


def _has_constant_values(numbers: pd.DataFrame, codes: np.ndarray, typical_row_count: float) -> bool:
    """Return whether the levels `codes` fix two columns, as a subject does sex and height, or explain most."""
    numbers = numbers.loc[:, numbers.std() > 0]
    if numbers.shape[1] < 2:
        return False
    explained = 1 - numbers.groupby(codes).var().mean() / numbers.var()
    constant_mask = explained > 0.99
    if constant_mask.sum() >= 2 and numbers.loc[:, constant_mask].nunique().max() > codes.max() / 2:
        return True
    return typical_row_count <= MAX_SUBJECT_ROW_COUNT and explained.median() > MIN_EXPLAINED_VARIANCE


def is_personal_level(level: str, row_count: int, max_row_count: int) -> bool:
    """Return whether a `level` with `row_count` rows names a person, among levels of up to `max_row_count` rows."""
    if row_count <= MAX_SUBJECT_ROW_COUNT and is_personal_name(level):
        return True
    return row_count <= min(MAX_VISIT_COUNT, max_row_count / 3) and has_name_format(level)


def mask_single_subject_levels(
    attributes: pd.DataFrame,
    text: pd.DataFrame,
    identifying: dict[str, str],
    groups: np.ndarray,
    notes: list[str],
) -> pd.DataFrame:
    """Return `attributes` with NaN for each frequent level that only one subject has, and append to `notes`.

    The subjects are the values of `text` in the first column of `identifying`. A model counts the support of a
    level in `groups`, so only a level that spans several groups needs masking.
    """
    if not identifying:
        return attributes
    subjects, attributes = text[next(iter(identifying))], attributes.copy(deep=False)
    for name, column in attributes.select_dtypes(exclude="number").items():
        support = subjects.mask(subjects == "").groupby(column).agg(["nunique", "count"])
        group_counts = pd.Series(groups).groupby(column).nunique()
        personal = support[
            (support["nunique"] == 1) & (support["count"] >= MIN_DISCLOSED_COUNT) & (group_counts > 1)
        ]
        if 0 < len(personal) < len(support):
            attributes[name] = column.astype("category").cat.remove_categories(list(personal.index))
            notes.append(
                f"Levels of '{name}' that only one subject has count as missing, in "
                f"{personal['count'].sum():,} of the rows."
            )
    return attributes


def format_identifying_note(name: str, evidence: str) -> str:
    """Return the warning that column `name` is excluded because of `evidence`. It quotes no level."""
    remedy = (
        "give each level a column of 0 and 1"
        if evidence == PERSONAL_NAMES_EVIDENCE
        else "set `group` to the subjects, or to a column with another value in each row"
    )
    return (
        f"Not trained on '{name}': {evidence}, so a level may stand for one person, whose data the model would "
        f"disclose. `include` does not restore it. If it is an ordinary category, {remedy}."
    )
