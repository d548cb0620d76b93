"""Detection of text columns, and of those among them that are usable as categorical attributes."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.tables.column_roles import metadata
from srsflow.tables.column_roles.identifiers import is_identifier_name, normalise_column_name
from srsflow.tables.parsing import censoring
from srsflow.tables.parsing.missing import MissingValueSpec, format_numeric_code
from srsflow.tables.parsing.numbers import (
    NUMBER_PATTERN,
    compute_missing_mask,
    is_numeric_type,
    stack_columns,
)
from srsflow.tables.table import Table

MAX_LEVEL_COUNT = 50
MAX_MIXED_LEVEL_COUNT = 12  # of a column such as 1, 2, 3a, 3b
MIN_ROWS_PER_LEVEL = 3  # on average
# The fraction of the majority-class classifier's errors that a proxy of the label removes.
LABEL_PROXY_ERROR_REDUCTION = 0.88
FREE_TEXT_REASON, IDENTIFIER_REASON, CONSTANT_REASON = (
    "free text or identifiers",
    "names or identifiers",
    "the same in every row",
)
EMPTY_REASON, LABEL_PROXY_REASON = "no values", "nearly a copy of the label"

# A cell that denotes a measurement even if it is not a number, such as <0.5, 12%, 1 200 and 3 mg.
_MEASUREMENT = (
    rf"({censoring.INEQUALITY_PATTERN}|^\s*[~$€£]?\s*){NUMBER_PATTERN}(\s*%|[\s\x{{a0}}\x{{202f}}]\S+)?\s*$"
)
_NUMBER_WITH_UNIT = r"[<>~≤≥$€£]?\s*-?[\d.,]+\s*[^\d\s]+$|[$€£]\s*-?[\d.,]+$"
_PERSONAL = re.compile(
    r"((first|last|sur|given|family|full|sample|file|nach|vor) ?)?name|initials|address|e ?mail|"
    r"(pr[eé])?nom|nombre|apellidos?|(cog)?nome"
)
_REMARKS = re.compile(r"(.* )?(notes?|comments?|remarks?|free text)")


def find_non_numeric_columns(table: Table, names: list[str], missing: MissingValueSpec) -> list[str]:
    """Return the columns `names` of `table` that have no measurement, or that Parquet stores as categories.

    Cells that match `missing` are not measurements.
    """
    types = dict(zip(table.columns, table.cells.schema.types, strict=True))
    dictionary_names = [name for name in names if pa.types.is_dictionary(types[name])]
    names = [name for name in names if not is_numeric_type(types[name]) and name not in dictionary_names]
    for row_count in (1, 20, len(table)):  # the first rows decide most columns
        if names:
            text = stack_columns(table.cells.select(names).slice(0, row_count))
            measurement_mask = (
                _match_pattern(text, _MEASUREMENT)
                & ~_match_pattern(text, metadata.DATE_PATTERN)
                & ~_match_missing_tokens(text, missing)
            )
            numeric_mask = measurement_mask.reshape(len(names), -1).any(axis=1)
            names = [name for name, has_number in zip(names, numeric_mask, strict=True) if not has_number]
    return names + dictionary_names


def find_mixed_text_columns(
    table: Table, names: list[str], missing: MissingValueSpec, categorical: list[str]
) -> list[str]:
    """Return the columns `names` of `table` that mix numbers and text, except measurements with typing errors.

    Cells that match `missing` are ignored. A mixed column in `categorical` is always returned.
    """
    text = stack_columns(table.cells.select(names))
    number_mask = _match_pattern(
        text, f"{censoring.VALUE_PATTERN}|{censoring.UNSTATED_LIMIT_PATTERN}"
    ) & ~_match_pattern(text, metadata.DATE_PATTERN)
    missing_mask = _match_missing_tokens(text, missing).reshape(len(names), -1)
    number_mask, text_names = number_mask.reshape(missing_mask.shape) & ~missing_mask, []
    for index in np.flatnonzero((~number_mask & ~missing_mask).any(axis=1)):
        name, cells = names[index], table.get_arrow_strings(names[index]).to_pandas()
        number_counts, token_counts = (
            cells[row_mask].value_counts()
            for row_mask in (number_mask[index], ~number_mask[index] & ~missing_mask[index])
        )
        if name in categorical or get_name_exclusion_reason(name) or _is_text(number_counts, token_counts):
            text_names.append(name)
    return text_names


def _is_text(number_counts: pd.Series, token_counts: pd.Series) -> bool:
    """Return whether a column is text, from the counts of its distinct numbers and other tokens."""
    row_count, has_repeats = (
        number_counts.sum() + token_counts.sum(),
        token_counts.max() >= MIN_ROWS_PER_LEVEL,
    )
    has_few_levels = len(number_counts) + len(token_counts) <= min(
        MAX_MIXED_LEVEL_COUNT, row_count / MIN_ROWS_PER_LEVEL
    )
    if has_few_levels and (has_repeats or number_counts.empty):  # codes such as 1, 2, 3a
        return True
    if token_counts.index.str.match(_NUMBER_WITH_UNIT).all():
        return False
    is_free_text = not has_repeats and len(token_counts) > number_counts.sum()
    return is_free_text or len(token_counts) > max(
        len(number_counts) / (4 if number_counts.index.str.isdigit().all() else 1), 5
    )


def find_zero_padded_columns(table: Table, names: list[str]) -> list[str]:
    """Return the columns `names` of `table` with codes such as 004711. Measurements have no leading zeros."""
    if not names or len(table) < 10:
        return []
    text = stack_columns(table.cells.select(names).slice(0, 200))
    padded_fractions = _match_pattern(text, r"^0\d{4,}$").reshape(len(names), -1).mean(axis=1)
    return [name for name, fraction in zip(names, padded_fractions, strict=True) if fraction > 0.05]


def get_name_exclusion_reason(name: str) -> str | None:
    """Return the reason to exclude a text column because of its `name`, or None."""
    if reason := metadata.classify_metadata_name(name):
        return reason
    if is_identifier_name(name) or _PERSONAL.fullmatch(normalise_column_name(name)):
        return IDENTIFIER_REASON
    return FREE_TEXT_REASON if _REMARKS.fullmatch(normalise_column_name(name)) else None


def get_cardinality_exclusion_reason(table: Table, name: str) -> str | None:
    """Return the reason to exclude column `name` of `table` if it has far too many levels to parse, or None."""
    if (
        len(table) <= 10 * MAX_LEVEL_COUNT
        or len(values := table.get_arrow_strings(name).unique()) <= 10 * MAX_LEVEL_COUNT
    ):
        return None
    return metadata.DATE_REASON if _are_dates(values) else get_name_exclusion_reason(name) or FREE_TEXT_REASON


def get_category_exclusion_reason(name: str, column: pd.Series) -> str | None:
    """Return the reason to exclude the categorical `column` called `name`, or None."""
    levels = column.cat.categories
    if levels.empty:
        return EMPTY_REASON
    if _are_dates(pa.array(levels)):
        return metadata.DATE_REASON
    if (
        len(levels) > min(MAX_LEVEL_COUNT, max(column.count() / MIN_ROWS_PER_LEVEL, 2))
        or column.dropna().is_unique
    ):
        return get_name_exclusion_reason(name) or FREE_TEXT_REASON
    if metadata.is_form_status(name, levels):
        return metadata.EXPORT_METADATA_REASON
    if name.startswith("Unnamed: "):
        return "no name in the header"
    return get_name_exclusion_reason(name) or (CONSTANT_REASON if len(levels) == 1 else None)


def is_label_proxy(level_codes: np.ndarray, label_codes: np.ndarray) -> bool:
    """Return whether the majority class of each level, or of missingness, almost always equals the label.

    `level_codes` and `label_codes` have shape (rows,) and start at 0; a level code of -1 is missing.
    """
    observed_mask = level_codes >= 0
    if observed_mask.sum() >= len(label_codes) / 2 and _predicts_class(
        level_codes[observed_mask], label_codes[observed_mask]
    ):
        return True
    return _predicts_class(observed_mask.astype(int), label_codes)  # such as a stage that only cases have


def _predicts_class(level_codes: np.ndarray, label_codes: np.ndarray) -> bool:
    if len(label_codes) < 12:
        return False
    class_count = label_codes.max() + 1
    counts = np.bincount(
        level_codes * class_count + label_codes, minlength=(level_codes.max() + 1) * class_count
    ).reshape(-1, class_count)
    baseline_error_count = counts.sum() - counts.sum(axis=0).max()
    error_count = counts.sum() - counts.max(axis=1).sum() + np.count_nonzero(counts.sum(axis=1) == 1)
    return bool(
        baseline_error_count >= 5 and error_count <= (1 - LABEL_PROXY_ERROR_REDUCTION) * baseline_error_count
    )


def _are_dates(values: pa.Array) -> bool:
    return _match_pattern(values[:100], metadata.DATE_PATTERN).mean() > 0.5


def _match_pattern(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _match_missing_tokens(text: pa.ChunkedArray, missing: MissingValueSpec) -> np.ndarray:
    return compute_missing_mask(text, [*missing.tokens, *map(format_numeric_code, missing.codes)]).to_numpy()
