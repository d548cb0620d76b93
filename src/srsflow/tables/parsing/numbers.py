"""Parsing of cells into floats, with missing values and decimal commas. Ambiguous notation is rejected."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER_PATTERN = r"[-+\x{2212}]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?"  # with either decimal mark
# pandas reads the zero of a SAS transport file as 16**-65, which is 5.397605346934028e-79.
SAS_ZERO_PATTERN = r"^5[.,](39\d*|40*)[eE]-0?79$"

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_CHARACTERS = r" '\x{a0}\x{202f}\x{2019}"  # thousands separators in French and Swiss notation
_AMBIGUOUS_NUMBER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_INTEGER_OR_AMBIGUOUS_NUMBER = r"^\s*[-+]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})\s*$"
_MISSING_CODES = (77, 88, 97, 98, 99, 777, 888, 997, 998, 999)
_FRACTION_DIGITS = (125, 375, 625, 875, 333, 667, 167, 833)
_MIN_OUTLIER_RATIO = 30  # of the smallest cell, read as thousands, to the largest integer


@dataclass
class NumberFormat:
    """The number notation observed so far in a file."""

    is_semicolon_separated: bool = False  # as spreadsheets write in locales with a decimal comma
    decimal_marks: dict[str, str] = field(default_factory=dict)  # column -> decimal mark

    def get_observed_marks(self) -> str:
        """Return the decimal marks in use: none, one or both."""
        return "".join(sorted(set(self.decimal_marks.values())))


@dataclass
class CellParseError(Exception):
    """A cell that is not a valid number. `value` is separate from `cause`, so that it can be withheld."""

    row_index: int
    column: str
    value: str
    cause: str


def compute_missing_mask(text: pa.ChunkedArray, missing: Iterable[str]) -> pa.ChunkedArray:
    """Return a mask of the cells of `text` that are empty or in `missing`, ignoring letter case."""
    tokens = ["", *(str(token).strip().lower() for token in missing)]
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), pa.array(tokens))


def parse_numbers(cells: pa.Table, missing: list[str], number_format: NumberFormat) -> np.ndarray:
    """Return `cells` as floats of shape (rows, columns), with NaN for the tokens in `missing`.

    Records each column's decimal mark in `number_format`. Raises CellParseError for an invalid or ambiguous cell.
    """
    values = np.empty((cells.num_columns, cells.num_rows))
    numeric_type_mask = np.array([is_numeric_type(data_type) for data_type in cells.schema.types], dtype=bool)
    for index in np.flatnonzero(numeric_type_mask).tolist():
        values[index] = cells.column(index).cast(pa.float64(), safe=False).to_numpy()
    if values[~numeric_type_mask].size:
        text_cells = cells.select(np.flatnonzero(~numeric_type_mask).tolist())
        text = stack_columns(text_cells)
        values[~numeric_type_mask] = parsed = _parse_text(
            text, text_cells.column_names, missing, number_format
        )
        _validate_thousands(text, text_cells.column_names, parsed)
    if np.isinf(values).any():
        row, index = np.argwhere(np.isinf(values.T))[0]
        cause = "is infinite. Correct it, or leave the cell empty."
        raise CellParseError(row, cells.column_names[index], str(cells.column(int(index))[row]), cause)
    return np.ascontiguousarray(replace_sas_zeros(values).T)


def replace_sas_zeros(values: np.ndarray) -> np.ndarray:
    """Return `values` with 0 for SAS's zero, at any printed precision. The argument is not modified."""
    zero_mask = (values >= 5.39e-79) & (values <= 5.41e-79)
    return np.where(zero_mask, 0.0, values) if zero_mask.any() else values


def _validate_thousands(text: pa.ChunkedArray, names: list[str], values: np.ndarray) -> None:
    """Raise CellParseError for a column of integers such as 681 in which every other cell is like 1.127.

    `text` has the stacked cells of the columns `names`, and `values`, of shape (columns, rows), their numbers.
    """
    # The largest magnitude and the first rows rule out most columns.
    largest = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    columns = np.flatnonzero((largest >= 10) & (largest < 1000))
    head = values[:, :30]
    decimal_mask = head > np.floor(head)
    head_text = text.take(np.add.outer(columns * values.shape[1], np.arange(head.shape[1])).ravel())
    matches = np.asarray(pc.match_substring_regex(head_text, _INTEGER_OR_AMBIGUOUS_NUMBER))
    columns = columns[(matches.reshape(-1, head.shape[1]) | np.isnan(head[columns])).all(axis=1)]
    if not len(columns):
        return
    has_other_decimals = np.delete(decimal_mask, columns, axis=0).any()
    long_mask = np.asarray(pc.binary_length(text)).reshape(values.shape)[columns] >= len("1.000")
    for column in columns[(long_mask & ~np.isnan(values[columns])).any(axis=1)]:
        cells, magnitudes = text.slice(column * values.shape[1], values.shape[1]), np.abs(values[column])
        observed_mask = ~np.isnan(magnitudes)
        if not np.asarray(pc.match_substring_regex(cells, _INTEGER_OR_AMBIGUOUS_NUMBER))[observed_mask].all():
            continue
        ambiguous_mask = np.asarray(pc.match_substring_regex(cells, "[.,]")) & observed_mask
        integer_mask = ~ambiguous_mask & (magnitudes >= 10) & ~np.isin(magnitudes, _MISSING_CODES)
        integers = np.unique(magnitudes[integer_mask])
        # A decimal that lost its trailing zeros is an integer too, so one or two are weak evidence.
        is_ambiguous = len(integers) >= 3 or (not has_other_decimals and (integers > 100).any())
        if is_ambiguous and ambiguous_mask.any() and not _are_decimals(magnitudes[ambiguous_mask], integers):
            row = int(ambiguous_mask.argmax())
            cause = (
                "is ambiguous: its mark may set off decimals or thousands, since the column's other cells are "
                "integers below 1000 or have 3 digits after the mark too. Save the table without thousands "
                "separators or, if these are decimals, with the same number of decimals in every cell."
            )
            raise CellParseError(row, names[column], cells[row].as_py(), cause)


def _are_decimals(values: np.ndarray, integers: np.ndarray) -> bool:
    """Return whether `values` such as 1.125 are implausible as thousands beside the sorted `integers`.

    Eighths and thirds are doses or means of replicates. Values among the integers are imputed means, which as
    thousands would lie far above all other cells.
    """
    digits = np.rint(np.unique(values) * 1000) % 1000
    if (digits % 10 == 0).any():  # a program that writes 12 for 12.000 does not write 12.400
        return False
    ratio = 1000 * values.min() / integers[-1]
    if np.isin(digits, _FRACTION_DIGITS).all() and (len(digits) > 1 or ratio > 3):
        return True
    return bool(ratio > _MIN_OUTLIER_RATIO and values.min() >= integers[0] / 2)


def compute_integer_column_mask(values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `values`, (rows, columns), that have only integers and NaN."""
    integer_mask = np.ones(values.shape[1], bool)
    for rows in (values[:20], values):  # the first rows rule out most columns
        integer_mask[integer_mask] = ~(
            np.abs(rows[:, integer_mask] - np.rint(rows[:, integer_mask])) > 0
        ).any(axis=0)
    return integer_mask


def stack_columns(cells: pa.Table) -> pa.ChunkedArray:
    """Return the columns of `cells` concatenated as strings, so that a wide table needs few Arrow calls."""
    chunks = [chunk for column in cells.columns for chunk in column.chunks]
    text = [chunk if chunk.type == pa.string() else convert_to_strings(chunk) for chunk in chunks]
    column = pa.chunked_array(text, pa.string())
    if len(column) < 1000 * len(text):  # Arrow recompiles a regular expression for each chunk
        column = pa.table([column], ["text"]).combine_chunks().column(0)
    return column.fill_null("")


def convert_to_strings(chunk: pa.Array) -> pa.Array:
    """Return `chunk`, of any Arrow type, as strings."""
    try:
        return chunk.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, structs and bytes in Parquet
        return pa.array(map(str, chunk.to_pylist()), pa.string())


def is_numeric_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is an integer or floating-point type."""
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type)


def _parse_text(
    text: pa.ChunkedArray, names: list[str], missing: list[str], number_format: NumberFormat
) -> np.ndarray:
    """Return floats of shape (columns, rows)."""
    with suppress(pa.ArrowInvalid):  # raised unless all are ungrouped numbers with the file's decimal mark
        mark = number_format.get_observed_marks() or ("" if number_format.is_semicolon_separated else ".")
        if (converted := _convert_uniform_notation(text, mark)) is not None:
            missing_mask = pc.is_in(converted, pa.array([token.replace(mark, ".") for token in missing]))
            return _cast_to_floats(converted, missing_mask).reshape(len(names), -1)
    return _parse_mixed_notation(text, names, missing, number_format)


def _convert_uniform_notation(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray | None:
    """Return `text` with decimal points, or None if `mark` alone does not determine the conversion."""
    if " " in text[len(text) - 1].as_py():  # a file that pads one cell pads them all
        text = pc.ascii_trim_whitespace(text)
    if mark == "," and not pc.any(pc.match_substring(text, ".")).as_py():
        return pc.replace_substring(text, ",", ".")
    return text if mark == "." else None


def _cast_to_floats(text: pa.ChunkedArray, missing_mask: pa.ChunkedArray) -> np.ndarray:
    if pc.any(missing_mask).as_py():
        text = pc.if_else(missing_mask, None, text)
    return text.cast(pa.float64()).to_numpy()


def _parse_mixed_notation(
    cells: pa.ChunkedArray, names: list[str], missing: list[str], number_format: NumberFormat
) -> np.ndarray:
    missing_mask = compute_missing_mask(cells, missing)
    text = pc.replace_substring(pc.utf8_trim_whitespace(pc.if_else(missing_mask, "0", cells)), "\u2212", "-")

    def match_pattern(pattern: str) -> np.ndarray:
        return pc.match_substring_regex(text, pattern).to_numpy().reshape(len(names), -1)

    def reject_cells(invalid_mask: np.ndarray, cause: str) -> None:
        if invalid_mask.any():
            row, index = np.argwhere(invalid_mask.T)[0]
            if (other_count := invalid_mask.sum() - 1) > 0:
                cause += f" The same goes for {other_count:,} more of the cells read."
            raise CellParseError(row, names[index], cells[index * invalid_mask.shape[1] + row].as_py(), cause)

    point_mask, comma_mask = (
        match_pattern(_build_number_pattern(".")),
        match_pattern(_build_number_pattern(",")),
    )
    if not (point_mask | comma_mask).all():
        reject_cells(
            match_pattern(r"(?i)^[-+]?inf(inity)?$"), "is infinite. Correct it, or leave the cell empty."
        )
        reject_cells(
            ~(point_mask | comma_mask),
            "is not a number. Correct it, or list it under `missing` or `--missing`.",
        )

    # Only an unambiguous value, such as 0,5 or 1,234.5, determines the decimal mark of its column.
    for mark, unambiguous_mask in ((".", point_mask & ~comma_mask), (",", comma_mask & ~point_mask)):
        for index in np.flatnonzero(unambiguous_mask.any(axis=1)):
            number_format.decimal_marks.setdefault(names[index], mark)
    column_marks = np.array([number_format.decimal_marks.get(name, "") for name in names])
    mixed_mask = ((column_marks == ".")[:, None] & ~point_mask) | (
        (column_marks == ",")[:, None] & ~comma_mask
    )
    reject_cells(
        mixed_mask, "is in a column that has both decimal points and decimal commas. Use one of them."
    )

    file_marks = number_format.get_observed_marks() or ("," if number_format.is_semicolon_separated else ".")
    marks = np.where(column_marks == "", file_marks if len(file_marks) == 1 else "", column_marks)
    if (ambiguous_mask := match_pattern(_AMBIGUOUS_NUMBER)).any():
        has_comma = pc.match_substring(text, ",").to_numpy().reshape(ambiguous_mask.shape)
        is_decimal = np.where(has_comma, (marks == ",")[:, None], (marks == ".")[:, None])
        # A single 1,234 among decimal points may be a typing error, unless its column has other grouped numbers.
        is_grouped = (
            match_pattern(r"[.,].*[.,]").any(axis=1, keepdims=True)
            if (ambiguous_mask & ~is_decimal).any()
            else False
        )
        reject_cells(
            ambiguous_mask & ~(is_decimal | is_grouped),
            "is ambiguous: its mark may set off decimals or thousands. "
            "Save the table with decimal points, commas or tabs between cells, and no thousands separators.",
        )
    return _cast_to_floats(_normalise_decimal_marks(text, marks == ","), missing_mask).reshape(len(names), -1)


def _build_number_pattern(mark: str) -> str:
    """Return the pattern of a number with the decimal `mark` and optional thousands separators."""
    integer_part = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_GROUPING_CHARACTERS}]\d{{3}})+)"
    return rf"^[-+]?({integer_part}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _normalise_decimal_marks(text: pa.ChunkedArray, has_commas: np.ndarray) -> pa.ChunkedArray:
    """Return `text` with decimal points and ungrouped digits. `has_commas` has one entry per column."""
    if has_commas.any():
        swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        text = pc.if_else(np.repeat(has_commas, len(text) // len(has_commas)), swapped, text)
    if pc.any(pc.match_substring_regex(text, f"[,{_GROUPING_CHARACTERS}]")).as_py():
        text = pc.replace_substring_regex(text, f"[,{_GROUPING_CHARACTERS}]", "")
    return text
