"""Detection of numeric columns that identify rows or subjects and are not measurements.

Tables are often sorted by class, so a model that is trained on a row number appears perfect and is useless.
"""

import re

import numpy as np
import pandas as pd

from srsflow.tables.parsing.numbers import compute_integer_column_mask

FALSE_POSITIVE_RATE = 1e-4  # per table of measurements
# Few measurements have so many significant digits, except intensities, which fill many columns.
LARGE_INTEGER_THRESHOLD = 10_000
MAX_LARGE_INTEGER_COLUMNS = 3
MAX_LEADING_COLUMNS = 100  # columns that may describe the rows; in a wider table the rest are measurements

# The names that pandas, Parquet and readr give to an unnamed column.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")
_SUBJECT_NOUNS = "subject|patient|participant|individual|person|animal|mouse|rat|donor|volunteer"
_ENTITY_NOUNS = f"{_SUBJECT_NOUNS}|u?subj|pat|pt|sample|specimen|family|record|case"
_NUMBER_NOUNS = "id|no|nr|num|number|code"
_SUBJECT = re.compile(
    rf"({_ENTITY_NOUNS}) ?({_NUMBER_NOUNS}|name)|{_SUBJECT_NOUNS}|(p|e|i|f)?id|mrn|seqn|sample"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|identifier|idx|eid|iid|fid|seqn|mrn|barcode|accession)|id .*"
    rf"|({_ENTITY_NOUNS}|row|study|hospital) ?({_NUMBER_NOUNS})|{_SUBJECT_NOUNS}"
    r"|(tele)?phone( .*)?|(zip|post|postal) ?code|zip"
)
# These also name measurements (NO, an index), so they count only where no value repeats.
_AMBIGUOUS_IDENTIFIER = re.compile(rf"|{_ENTITY_NOUNS}|row|pid|index|no|nr|number|obs|serial|key|code|name")
# These (lipid, cell number) count only if the values also resemble identifiers.
_IDENTIFIER_SUFFIX = re.compile(
    r"(?!.*(cell|copy|read) ?n).*(id|no|nr|num|number|nummer|code|key|ref)|numero .*"
)


def normalise_column_name(name: str) -> str:
    """Return `name` in lower case, split by single spaces at punctuation and camel-case boundaries."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_index_name(name: str) -> bool:
    """Return whether `name` denotes the unnamed index column that R and pandas write first."""
    return bool(_INDEX.fullmatch(name))


def is_identifier_name(name: str) -> bool:
    """Return whether the column `name` denotes an identifier."""
    return bool(_IDENTIFIER.fullmatch(normalise_column_name(name))) or is_subject_name(name)


def is_subject_name(name: str) -> bool:
    """Return whether the column `name` denotes a subject or sample."""
    return bool(_SUBJECT.fullmatch(normalise_column_name(name)))


def find_identifier_columns(names: list[str], values: np.ndarray, labels: np.ndarray) -> dict[str, str]:
    """Return the reason for each of the columns `names` that is an identifier.

    `values` is (rows, columns) with NaN for missing, and `labels` is (rows,).
    """
    integer_mask = compute_integer_column_mask(values)
    large_mask = integer_mask & (np.fmin.reduce(values) >= LARGE_INTEGER_THRESHOLD)
    has_intensities = (
        np.count_nonzero(integer_mask & (np.fmax.reduce(values) >= LARGE_INTEGER_THRESHOLD))
        > MAX_LARGE_INTEGER_COLUMNS
    )
    label_codes, significance_level, reasons = (
        pd.factorize(labels)[0],
        FALSE_POSITIVE_RATE / max(len(names), 1),
        {},
    )
    # A value shared by two classes rules out subject IDs. A few pairs of rows decide most columns.
    first_class_values = values[label_codes == 0][:10, np.newaxis]
    shared_mask = (first_class_values == values[label_codes != 0][:50]).any(axis=(0, 1))
    for index in np.flatnonzero(integer_mask):
        observed_mask = ~np.isnan(values[:, index])
        column, normalised_name = values[observed_mask, index], normalise_column_name(names[index])
        reason = _detect_row_identifier(normalised_name, column, significance_level)
        if not reason and not shared_mask[index]:
            reason = _detect_subject_number(column, label_codes[observed_mask], significance_level)
        has_identifier_suffix = bool(_IDENTIFIER_SUFFIX.fullmatch(normalised_name))
        if not reason and (large_mask[index] or has_identifier_suffix):
            reason = _detect_serial_number(
                column,
                label_codes[observed_mask],
                large_mask[index] and not has_intensities,
                has_identifier_suffix,
            )
        if reason:
            reasons[names[index]] = reason
    # Non-integer IDs such as 7.1 and 7.2, two samples of subject 7.
    for index in np.flatnonzero(~integer_mask[:MAX_LEADING_COLUMNS]):
        if is_subject_name(names[index]) and pd.Index(values[:, index]).is_unique:
            reasons[names[index]] = "its name says so and no value repeats"
    return reasons


def is_subject_id_candidate(values: np.ndarray) -> bool:
    """Return whether the integers `values` repeat although they are too sparse to coincide by chance."""
    levels, row_counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 10 or np.abs(levels).max() > 2**62:
        return False
    rounding_step = max(np.gcd.reduce(levels.astype(np.int64)), 1)  # what a measurement is rounded to
    return bool(np.median(np.diff(levels)) > 10 * rounding_step and np.mean(row_counts > 1) > 0.7)


def _detect_row_identifier(normalised_name: str, values: np.ndarray, significance_level: float) -> str | None:
    row_count = len(values)
    if _IDENTIFIER.fullmatch(normalised_name):
        return "its name says so"
    if row_count >= 8 and np.count_nonzero(np.diff(values) == 1) > 0.9 * (row_count - 1):
        return "it counts the rows"
    if row_count < 3 or len(np.unique(values)) < row_count:
        return None
    if _AMBIGUOUS_IDENTIFIER.fullmatch(normalised_name):
        return "its name says so and no value repeats"
    # Birthday problem: measured integers in so narrow a range would repeat. A uniform distribution minimises
    # repeats, so this bounds the p-value. The interquartile range is tested too, in case of outliers.
    sorted_values = np.sort(values)
    for subset in (sorted_values, sorted_values[row_count // 4 : row_count - row_count // 4]):
        if np.log1p(-np.arange(len(subset)) / (np.ptp(subset) + 1)).sum() < np.log(significance_level):
            return "it holds whole numbers, close together, that never repeat"
    return None


def _detect_subject_number(
    values: np.ndarray, label_codes: np.ndarray, significance_level: float
) -> str | None:
    """Return a reason if `values` are consecutive subject numbers, each with a few rows of one class."""
    levels, first_indices, level_codes, row_counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    if (
        len(levels) < 10
        or np.mean(np.diff(levels) == 1) < 0.8
        or (label_codes != label_codes[first_indices][level_codes]).any()
    ):
        return None
    p_value = (np.bincount(label_codes).max() / len(label_codes)) ** (len(values) - len(levels))
    # A thresholded score also has one class per value, but neither alternating classes nor equal row counts.
    is_alternating = np.count_nonzero(np.diff(label_codes[first_indices])) > 2 * (label_codes.max() + 1)
    if p_value < significance_level and (
        is_alternating or np.mean(row_counts == np.median(row_counts)) > 0.7
    ):
        return "it numbers sets of rows that have one class"
    return None


def _detect_serial_number(
    values: np.ndarray, label_codes: np.ndarray, is_large: bool, has_identifier_suffix: bool
) -> str | None:
    """Return a reason if `values` are non-consecutive serial numbers. A subject's rows may share one."""
    run_start_mask = np.diff(values, prepend=np.nan) != 0
    values, label_codes = values[run_start_mask], label_codes[run_start_mask]
    if len(values) < 12 or len(np.unique(values)) < len(values) or values.max() > 2**62:
        return None
    if np.gcd.reduce(values.astype(np.int64)) > 1:  # a rounded measurement, such as a platelet count
        return None
    if np.count_nonzero(np.diff(values) < 0) <= min(label_codes.max(), len(values) // 12):
        return "it holds whole numbers that rise from row to row"
    change_count = np.count_nonzero(np.diff(label_codes[np.argsort(values)]))
    is_large = is_large and values.max() < 10 * values.min()
    if has_identifier_suffix and (is_large or change_count == label_codes.max()):
        return "its name says so and no value repeats"
    if not is_large:
        return None
    expected_change_count = len(label_codes) - np.sum(np.bincount(label_codes) ** 2) / len(label_codes)
    # Slightly overlapping ID ranges differ from a strong marker in their digit count and uniform distribution.
    is_uniform = (
        np.abs((np.sort(values) - values.min()) / np.ptp(values) - np.linspace(0, 1, len(values))).max()
        < 0.15
    )
    if change_count == label_codes.max() or (
        change_count < expected_change_count / 4
        and is_uniform
        and values.min() >= 10 * LARGE_INTEGER_THRESHOLD
    ):
        return "it holds long whole numbers that never repeat, in a block for each class"
    return None
