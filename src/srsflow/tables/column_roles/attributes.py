"""Selection of the attribute columns, and of the missing codes and limits with which to parse them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.tables.column_roles import metadata, outcomes, text_columns
from srsflow.tables.column_roles.identifiers import (
    MAX_LEADING_COLUMNS,
    find_identifier_columns,
    is_index_name,
)
from srsflow.tables.parsing.censoring import estimate_column_limits
from srsflow.tables.parsing.missing import (
    NEGATION_PREFIX,
    AmbiguousCodeError,
    MissingValueSpec,
    find_categorical_sentinel_codes,
    find_exempt_codes,
    find_sentinel_codes,
    format_missing_notes,
    format_numeric_code,
)
from srsflow.tables.parsing.numbers import compute_integer_column_mask
from srsflow.tables.settings import INCLUDE_REMEDY
from srsflow.tables.table import Table

MAX_INTEGER_CODED_LEVELS = 6  # an integer column with so few values may be a recoded label


@dataclass(frozen=True)
class ParsedAttributes:
    frame: pd.DataFrame  # floats and categories
    missing_codes: dict[str, list[str]]
    limits: dict[str, list[float]]
    exclusion_reasons: dict[str, str]  # the reason for each column
    notes: list[str]


def read_attributes(
    table: Table,
    names: list[str],
    label: str,
    labels: np.ndarray,
    missing: list[str],
    *,
    categorical: list[str],
    include: list[str],
    are_features: bool,
    is_user_selected: bool,
    include_text_columns: bool,
) -> ParsedAttributes:
    """Parse the columns `names` of `table`, and exclude those that are not attributes.

    Args:
        label: The name of the class column.
        labels: The class of each row.
        missing: The user's missing tokens.
        categorical: Columns to read as categories, which are never excluded.
        include: Further columns that are never excluded.
        are_features: Whether the numeric columns are omics features, which one class may lack.
        is_user_selected: Whether the user listed `names`, in which case none is excluded.
        include_text_columns: Whether text columns are read as categories, or excluded.
    """
    user_selected_names = names if is_user_selected else [*categorical, *include]
    reasons = {name: "row names" for name in names if is_index_name(name)}
    reasons |= dict.fromkeys(
        metadata.find_result_columns(names, list(set(labels))), metadata.RESULT_COLUMN_REASON
    )
    reasons = {name: reason for name, reason in reasons.items() if name not in user_selected_names}
    token_counts: Counter[Any] = Counter()
    candidates = [name for name in names if name not in reasons]
    numeric_names, values = _read_numeric_columns(
        table, candidates, missing, categorical, token_counts, is_user_selected
    )
    text_names = sorted(set(candidates) - set(numeric_names))
    reasons |= {
        name: reason
        for name in text_names
        if name not in user_selected_names
        and (reason := text_columns.get_cardinality_exclusion_reason(table, name))
    }
    text_names = [name for name in text_names if name not in reasons]
    categories = table.frame(text_names, dict.fromkeys(text_names, ()), missing)

    empty_names = [
        *categories.columns[categories.count() == 0],
        *np.array(numeric_names, object)[np.isnan(values).all(axis=0)],
    ]
    if required_names := sorted(set(empty_names) & set(user_selected_names)):
        raise InputError(f"{table.path}, column '{required_names[0]}' has no values.")
    if unique_valued_names := [
        name for name in categories if name in user_selected_names and categories[name].dropna().is_unique
    ]:
        raise InputError(
            f"{table.path}, column '{unique_valued_names[0]}' holds no numbers, and no categories either: "
            "no value repeats."
        )
    if not is_user_selected:
        zero_padded_names = text_columns.find_zero_padded_columns(table, numeric_names[:MAX_LEADING_COLUMNS])
        detected_reasons = dict.fromkeys(
            zero_padded_names, "looks like an identifier, as it has zeros in front"
        )
        if not include_text_columns:
            detected_reasons |= dict.fromkeys(text_names, "words, which need with_words=True")
        detected_reasons |= _find_exclusion_reasons(categories, numeric_names, values, labels)
        numbers = pd.DataFrame(values, columns=numeric_names, copy=False)
        single_class_names = _find_single_class_columns(
            table, categories, numbers, labels, missing, are_features
        )
        detected_reasons = dict.fromkeys(single_class_names, outcomes.SINGLE_CLASS_REASON) | detected_reasons
        outcome_names = outcomes.find_outcome_columns(
            pd.concat([numbers, categories], axis=1), label, labels, table.columns
        )
        detected_reasons |= dict.fromkeys(outcome_names, outcomes.FOLLOW_UP_REASON)
        detected_reasons |= dict.fromkeys(empty_names, text_columns.EMPTY_REASON)
        reasons |= {
            name: reason for name, reason in detected_reasons.items() if name not in user_selected_names
        }
    retained_names = [name for name in names if name not in reasons]
    notes = format_exclusion_notes({name: reasons[name] for name in names if name in reasons})
    if not retained_names:
        raise InputError(" ".join([f"{table.path} has no column to train on.", *notes]))
    for name in retained_names:
        if name.startswith("Unnamed: ") and not is_user_selected:
            row = int(np.argmax(~table.get_missing_mask(name)))
            raise InputError(
                f"{table.format_cell_location(row, name)} has no name in the header. Name it or ignore it."
            )

    values = values[:, [name not in reasons for name in numeric_names]]
    numeric_names = [name for name in numeric_names if name not in reasons]
    codes = {name: list(missing) for name in retained_names if missing}
    amended_codes, code_notes = _find_column_missing_codes(
        table, numeric_names, values, categories.filter(retained_names), missing
    )
    codes |= amended_codes
    levels = {name: () for name in [*text_names, *categorical] if name not in reasons}
    limits = dict(zip(numeric_names, _round_limits(estimate_column_limits(values)), strict=True))
    limits = {name: pair for name, pair in limits.items() if name not in levels}
    if amended_codes or token_counts.keys() - {""} or categorical:  # parse again, exactly as for new rows
        token_counts.clear()
        frame = table.frame(retained_names, levels, (), codes, token_counts, limits)
    else:
        categories = table.frame(levels, levels, missing, token_counts=token_counts)
        frame = pd.concat([pd.DataFrame(values, columns=numeric_names), categories], axis=1)[retained_names]
    return ParsedAttributes(
        frame, codes, limits, reasons, notes + code_notes + format_missing_notes(token_counts)
    )


def format_exclusion_notes(reasons: dict[str, str]) -> list[str]:
    """Return one note per distinct reason in `reasons`, which maps column names to exclusion reasons."""
    category_remedy = f". If it is an ordinary category, {INCLUDE_REMEDY}."
    suffix_by_reason = {
        text_columns.EMPTY_REASON: ".",
        text_columns.CONSTANT_REASON: ".",
        text_columns.FREE_TEXT_REASON: category_remedy,
        text_columns.IDENTIFIER_REASON: category_remedy,
    }
    return [
        f"Not trained on {quote_names(name for name in reasons if reasons[name] == reason)}: {reason}"
        + suffix_by_reason.get(reason, f"; {INCLUDE_REMEDY} to use it.")
        for reason in sorted(set(reasons.values()))
    ]


def _read_numeric_columns(
    table: Table,
    names: list[str],
    missing: list[str],
    categorical: list[str],
    token_counts: Counter[Any],
    is_user_selected: bool,
) -> tuple[list[str], np.ndarray]:
    """Return the numeric columns and their values, with NaN for cells censored at an unstated limit."""

    def parse_remaining_columns(text_names: set[str]) -> tuple[list[str], np.ndarray]:
        numeric_names = [name for name in names if name not in text_names]
        unknown_limits = dict.fromkeys(numeric_names, (np.nan, np.nan))
        return numeric_names, table.numbers(
            numeric_names, missing, token_counts=token_counts, limits=unknown_limits
        )

    text_names = set(
        text_columns.find_non_numeric_columns(table, names, MissingValueSpec.parse_tokens(missing))
    )
    try:
        return parse_remaining_columns(text_names)
    except InputError:
        remaining_names = [name for name in names if name not in text_names]
        text_names.update(
            text_columns.find_mixed_text_columns(
                table, remaining_names, MissingValueSpec.parse_tokens(missing), categorical
            )
        )
    try:
        return parse_remaining_columns(text_names)
    except InputError as error:
        hint = "" if is_user_selected else " If it is no measurement, ignore it."
        raise InputError(
            f"{error} If the column holds categories, list it under `categorical`.{hint}"
        ) from None


def _find_exclusion_reasons(
    categories: pd.DataFrame, numeric_names: list[str], values: np.ndarray, labels: np.ndarray
) -> dict[str, str]:
    reasons = {
        name: reason
        for name in categories
        if (reason := text_columns.get_category_exclusion_reason(name, categories[name]))
    }
    identifiers = find_identifier_columns(numeric_names, values, labels)
    reasons |= {name: f"looks like an identifier, as {reason}" for name, reason in identifiers.items()}
    for name, reason in metadata.find_metadata_columns(numeric_names, values, labels).items():
        has_few_levels = len(np.unique(values[:, numeric_names.index(name)])) <= len(values) / 5
        if (
            name not in reasons or has_few_levels or "order" in name.lower()
        ):  # "batch id" is metadata, not an identifier
            reasons[name] = reason

    levels = {name: categories[name].cat.codes.to_numpy(int) for name in categories}
    for index in np.flatnonzero(compute_integer_column_mask(values)):
        if (level_codes := pd.factorize(values[:, index])[0]).max() < MAX_INTEGER_CODED_LEVELS:
            levels[numeric_names[index]] = level_codes
    label_codes = pd.factorize(labels)[0]
    proxy_names = [
        name
        for name in levels
        if name not in reasons and text_columns.is_label_proxy(levels[name], label_codes)
    ]
    return reasons | dict.fromkeys(proxy_names, text_columns.LABEL_PROXY_REASON)


def _find_single_class_columns(
    table: Table,
    categories: pd.DataFrame,
    numbers: pd.DataFrame,
    labels: np.ndarray,
    missing: list[str],
    are_features: bool,
) -> list[str]:
    """Return the columns that only one class fills. Omics features are exempt: that is how a marker can look."""
    if are_features or numbers.shape[1] > MAX_LEADING_COLUMNS:
        numbers = numbers.iloc[:, :0]
    filled_mask = pd.concat([numbers, categories], axis=1).notna()
    names = list(filled_mask.columns[outcomes.find_single_class_columns(filled_mask.to_numpy(bool), labels)])
    if numeric_names := [
        name for name in names if name in numbers
    ]:  # '<LOD' is NaN in `numbers`, but is a value
        limits = dict.fromkeys(numeric_names, (0.0, 0.0))
        filled_mask[numeric_names] = ~np.isnan(table.numbers(numeric_names, missing, limits=limits))
    return list(filled_mask.columns[outcomes.find_single_class_columns(filled_mask.to_numpy(bool), labels)])


def _find_column_missing_codes(
    table: Table, names: list[str], values: np.ndarray, categories: pd.DataFrame, missing: list[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the missing tokens of columns that need their own list, and notes. Sets codes to NaN in `values`."""
    exempt_codes = MissingValueSpec.parse_tokens(missing).exempt_codes
    try:
        sentinel_codes = find_sentinel_codes(values, exempt_codes)
    except AmbiguousCodeError as error:
        row_mask, token = values[:, error.column_index] == error.code, format_numeric_code(error.code)
        location = table.format_cell_location(int(row_mask.argmax()), names[error.column_index])
        raise InputError(
            f"{location}: {token} fills {row_mask.sum():,} cells at the end of the column's range. If it is a missing "
            f"code, list {token} under `missing` or `--missing`. If it is a value, list "
            f"'{NEGATION_PREFIX}{token}' there."
        ) from None
    codes = {names[index]: tokens for index, tokens in find_exempt_codes(values, missing).items()}
    names_by_code: dict[str, list[str]] = {}
    for index, column_codes in sentinel_codes.items():
        for code in column_codes:
            codes.setdefault(names[index], list(missing)).append(format_numeric_code(code))
            if (code_mask := values[:, index] == code).any():
                values[code_mask, index] = np.nan
                names_by_code.setdefault(format_numeric_code(code), []).append(names[index])
    table_codes = set().union(*sentinel_codes.values())
    for name in categories:
        if column_codes := find_categorical_sentinel_codes(
            categories[name].cat.categories, table_codes, exempt_codes
        ):
            codes[name] = [*missing, *map(format_numeric_code, column_codes)]
    return codes, [
        f"Took {code} for a missing value in {quote_names(column_names)}, as it is far from the other values. "
        f"If it is a value, list '{NEGATION_PREFIX}{code}' under `missing` or `--missing`."
        for code, column_names in names_by_code.items()
    ]


def _round_limits(limits: np.ndarray) -> list[list[float]]:
    """Return `limits` without the floating-point error from scaling by powers of ten."""
    return [[float(f"{limit:.12g}") for limit in pair] for pair in limits.tolist()]
