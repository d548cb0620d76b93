"""Missing values: default tokens, the user's tokens, and sentinel codes such as -999 inferred from the data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Self

import numpy as np

from srsflow.errors import quote_names
from srsflow.tables.parsing.censoring import SUBSTITUTION_DESCRIPTIONS

# As written by R, pandas, SPSS, Stata, SAS, MySQL, SWIF(r) and Excel in its most used locales.
MISSING_TOKENS = (
    "", "NA", "N/A", "n.a.", "NaN", "NaT", "<NA>", "<null>", ".", "\\N", "-998",
    "#N/A", "#NULL!", "#DIV/0!", "#NUM!", "#VALUE!", "#REF!", "#NAME?",
    "#NV", "#WERT!", "#ZAHL!", "#BEZUG!", "#NUL!", "#VALEUR!", "#NOMBRE!", "#N/B", "#WAARDE!", "#DEEL/0!", "#GETAL!",
    "#N/D", "#VALOR!", "#VALORE!", "#NÚM!", "#¡DIV/0!", "#¡VALOR!", "#¡NUM!", "#¡NULO!", "#¡REF!",
    # cBioPortal and TCGA
    "Not Available", "[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]",
    "[Pending]",
)  # fmt: skip
# Missing only in numeric columns: in a text column they may be levels, such as the genotype null.
NUMERIC_MISSING_TOKENS = ("NULL", "?", *(f".{letter}" for letter in f"_{ascii_lowercase}"))
SWIFR_MISSING_CODE = -998
NEGATION_PREFIX = "not "  # "not -998" in the user's list makes -998 a value

_REPEATED_DIGIT_CODES = [
    f"{digit * length}{last}" for length in range(1, 9) for digit, last in ("99", "98", "97", "88", "77")
]
_LARGE_CODES = [
    *map(float, _REPEATED_DIGIT_CODES),
    995,
    996,
    9995,
    9996,
    99.9,
    99.99,
    999.9,
    999.99,
    9999.9,
    9999.99,
]
_NEGATIVE_CODES = [-1, -7, -8, -9, *range(-666, 0, 111), *range(-6666, 0, 1111), -32767, -32768]
_CANDIDATE_CODES = np.array([9, *_LARGE_CODES, *(-code for code in _LARGE_CODES), *_NEGATIVE_CODES])
_MIN_UNAMBIGUOUS_CODE = 777  # a code of at least this magnitude is rarely a measurement


@dataclass(frozen=True)
class MissingValueSpec:
    """The default missing tokens and codes, as amended by the user."""

    tokens: list[str]
    codes: list[float]  # numeric, so that -998 also matches -998.0
    exempt_codes: list[float]  # never treated as sentinel codes

    @classmethod
    def parse_tokens(
        cls,
        user_tokens: Iterable[str],
        default_tokens: Iterable[str] = (*MISSING_TOKENS, *NUMERIC_MISSING_TOKENS),
    ) -> Self:
        """Return `default_tokens` plus `user_tokens`, in which "not X" removes X from the defaults."""
        user_tokens, default_tokens = [str(token).strip() for token in user_tokens], list(default_tokens)
        negated_tokens = {
            token.removeprefix(NEGATION_PREFIX).strip().lower()
            for token in user_tokens
            if token.startswith(NEGATION_PREFIX)
        }
        exempt_codes = [code for code in map(parse_numeric_code, negated_tokens) if code is not None]
        # `user_tokens` retains "not done", which is a missing token and negates nothing.
        tokens = [
            token
            for token in default_tokens
            if token.lower() not in negated_tokens and parse_numeric_code(token) not in exempt_codes
        ] + user_tokens
        codes = [code for code in map(parse_numeric_code, tokens) if code is not None]
        return cls([token for token in tokens if parse_numeric_code(token) is None], codes, exempt_codes)


def parse_numeric_code(token: str) -> float | None:
    """Return `token` as a finite float, or None."""
    try:
        return float(token) if np.isfinite(float(token)) else None
    except ValueError:
        return None


def format_numeric_code(code: float) -> str:
    """Return `code` as the token that a user would list, such as -999."""
    return f"{code:.15g}"


def format_missing_notes(token_counts: Counter[Any]) -> list[str]:
    """Return notes on the missing and censored cells in `token_counts`, except for empty cells."""
    counts = [
        f"'{token}' in {_format_cell_count(count)}"
        for token, count in token_counts.items()
        if isinstance(token, str) and token
    ]
    notes = [f"Read as missing: {', '.join(counts)}."] if counts else []
    for side, description in SUBSTITUTION_DESCRIPTIONS.items():
        if censored_counts := {
            key[1]: count for key, count in token_counts.items() if isinstance(key, tuple) and key[0] == side
        }:
            notes.append(
                f"Found {_format_cell_count(sum(censored_counts.values()))} {side} a limit, "
                f"in {quote_names(censored_counts)}: {description}."
            )
    return notes


def _format_cell_count(count: int) -> str:
    return "1 cell" if count == 1 else f"{count:,} cells"


@dataclass
class AmbiguousCodeError(Exception):
    """A frequent extreme value of a column, which may be a sentinel code or the end of a scale."""

    column_index: int
    code: float


def find_sentinel_codes(values: np.ndarray, exempt_codes: list[float]) -> dict[int, list[float]]:
    """Return, by column index, codes such as -999 that are too far from the other values to be measurements.

    `values` is (rows, columns). `exempt_codes` are never returned. Raises AmbiguousCodeError for an undecidable code.
    """
    candidates = np.setdiff1d(_CANDIDATE_CODES, exempt_codes)
    candidate_mask = np.isin(np.fmin.reduce(values), candidates) | np.isin(np.fmax.reduce(values), candidates)
    codes_by_column = {}
    for column in np.flatnonzero(candidate_mask).tolist():
        if codes := _find_column_codes(values[:, column], candidates, column):
            codes_by_column[column] = codes
    # An export uses one code throughout, so new rows may have it in columns that are complete in training.
    for code in sorted(
        {code for codes in codes_by_column.values() for code in codes if abs(code) >= _MIN_UNAMBIGUOUS_CODE}
    ):
        measurements = np.where(
            np.isin(values, candidates[np.abs(candidates) >= _MIN_UNAMBIGUOUS_CODE]), np.nan, values
        )
        low, high = np.fmin.reduce(measurements), np.fmax.reduce(measurements)
        outlier_mask = (np.maximum(low - code, code - high) > high - low) | ((code < 0) & (low >= 0))
        for column in np.flatnonzero(outlier_mask).tolist():
            codes_by_column[column] = sorted({*codes_by_column.get(column, []), code})
    return codes_by_column


def find_categorical_sentinel_codes(
    levels: Iterable[str], table_codes: set[float], exempt_codes: list[float]
) -> list[float]:
    """Return a text column's codes: those in `levels`, such as -999 among yes and no, and in `table_codes`.

    `table_codes` are those of the numeric columns. `exempt_codes` are never returned.
    """
    numbers = {code for code in map(parse_numeric_code, levels) if code is not None}
    column_codes = numbers if all(abs(code) >= 99 and code in _CANDIDATE_CODES for code in numbers) else set()
    return sorted((column_codes | {code for code in table_codes if code <= -99}) - set(exempt_codes))


def find_exempt_codes(values: np.ndarray, missing: list[str]) -> dict[int, list[str]]:
    """Return the amended list `missing` for each column, by index, in which a code is evidently a value.

    `values` is (rows, columns), with NaN in place of the codes.
    """
    tokens_by_column: dict[int, list[str]] = {}
    if format_numeric_code(SWIFR_MISSING_CODE) not in missing:
        for column in np.flatnonzero(_compute_spanning_mask(values, SWIFR_MISSING_CODE)).tolist():
            tokens_by_column[column] = [*missing, f"{NEGATION_PREFIX}{SWIFR_MISSING_CODE}"]
    # In a column of 0 and 1, 0 means no.
    if zero_tokens := [token for token in missing if parse_numeric_code(token) == 0]:
        for column in np.flatnonzero((np.fmin.reduce(values) == 1) & (np.fmax.reduce(values) == 1)).tolist():
            tokens_by_column[column] = [
                *(token for token in missing if token not in zero_tokens),
                f"{NEGATION_PREFIX}0",
            ]
    return tokens_by_column


def _compute_spanning_mask(values: np.ndarray, code: float) -> np.ndarray:
    """Return a mask of the columns with integers just above and below `code`, which may then be a value."""
    spanning_mask = np.fmin.reduce(values) < code
    offsets = values[:, spanning_mask] - code
    spanning_mask[spanning_mask] = np.isin(offsets, range(2, 20)).any(axis=0) & np.isin(
        -offsets, range(2, 20)
    ).any(axis=0)
    return spanning_mask


def _find_column_codes(values: np.ndarray, candidates: np.ndarray, column: int) -> list[float]:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    measurement_indices = np.flatnonzero(~np.isin(levels, candidates))
    if len(measurement_indices) < 2:
        return (
            levels[levels <= -99].tolist()
            if len(measurement_indices) and levels[measurement_indices[0]] >= 0
            else []
        )
    first, last = measurement_indices[0], measurement_indices[-1]
    measurements, codes = levels[first : last + 1], []
    below, above = np.arange(first)[::-1], np.arange(last + 1, len(levels))
    for tail_indices, adjacent_counts in (
        (below, counts[first : first + 5]),
        (above, counts[: last + 1][-5:]),
    ):
        for step, level in enumerate(tail_indices):
            if _is_outlier_code(levels[level], int(counts[tail_indices[step:]].sum()), measurements):
                codes += levels[tail_indices[step:]].tolist()
                break
            if abs(levels[level]) >= _MIN_UNAMBIGUOUS_CODE and counts[level] >= max(
                5, 3 * adjacent_counts.max()
            ):
                raise AmbiguousCodeError(column, levels[level])
    return codes


def _is_outlier_code(code: float, cell_count: int, measurements: np.ndarray) -> bool:
    """`measurements` has the column's other values, distinct and sorted."""
    distance, value_range = (
        max(measurements[0] - code, code - measurements[-1]),
        measurements[-1] - measurements[0],
    )
    if (
        code < 0 <= measurements[0]
    ):  # the only negative value of a quantity, unless it continues an integer scale
        continues_scale = distance <= 1 and (measurements == measurements.round()).all()
        if code <= -99 or (cell_count >= 2 and len(measurements) >= 5 and not continues_scale):
            return True
    if abs(code) >= _MIN_UNAMBIGUOUS_CODE:
        return distance > (value_range if cell_count >= 2 else 10 * value_range)
    # 9 is a code after consecutive answers such as 1 and 2, but not after doses such as 1 and 3.
    if code == 9 and (np.diff(measurements) != 1).any():
        return False
    return cell_count >= 3 and distance > 2 * value_range
