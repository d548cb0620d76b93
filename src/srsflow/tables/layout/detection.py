"""Detection of the header row, column names, comment lines and first data row of a sheet or text file."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from srsflow.errors import InputError
from srsflow.tables.parsing.censoring import INEQUALITY_PATTERN, UNSTATED_LIMIT_PATTERN
from srsflow.tables.parsing.missing import MISSING_TOKENS, MissingValueSpec
from srsflow.tables.parsing.names import remove_formula_escape
from srsflow.tables.table import Header

TextRow = Sequence[str]
ColumnSelector = Sequence[str] | Callable[[str], bool] | None  # names, a predicate on a name, or all columns

SAMPLED_ROW_COUNT = 100  # leading rows from which the layout is detected
MAX_SUBHEADING_ROWS = 3
_VALUE = re.compile(r"\s*([-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|NA|NaN)\s*")
_COMMENT_PREFIX = re.compile(r"#(?!\d)|![A-Za-z]")  # `#12` numbers a row; GEO's metadata lines start with `!`

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableLayout:
    first_data_row: int  # 0-based
    column_names: list[str]  # one per cell of a row; empty for a column without a name or values
    subheadings: dict[int, TextRow] = field(default_factory=dict)  # by 1-based row number
    comment_count: int = 0  # comment lines before `first_data_row`
    has_header: bool = True

    def is_comment_row(self, row: TextRow, row_number: int) -> bool:
        """Return whether `row`, at the 1-based `row_number` in the data, is a comment line."""
        if self.has_header:
            return is_comment(row, len(self.column_names))
        # The first row may be a header such as `#chr pos cM`.
        return row_number > self.first_data_row + 1 and has_comment_prefix(row)

    def select_subheadings(self, column_indices: list[int]) -> dict[int, list[str]]:
        """Return the cells of each subheading row at `column_indices`, by row number."""
        return {
            row_number: [row[index] if index < len(row) else "" for index in column_indices]
            for row_number, row in self.subheadings.items()
        }


def get_trimmed_length(row: TextRow) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((len(row) - offset for offset, cell in enumerate(reversed(row)) if cell.strip()), 0)


def has_comment_prefix(row: TextRow) -> bool:
    """Return whether `row` starts like a comment. A header such as `#OTU ID` does too."""
    return bool(row and _COMMENT_PREFIX.match(row[0])) and row[0].strip().upper() not in MISSING_TOKENS


def may_have_comments(block: str) -> bool:
    """Return whether a line of the text `block` starts with a comment prefix, quoted or not."""
    has_marker = "#" in block or "!" in block
    return has_marker and bool(re.search(rf'\n"?(?:{_COMMENT_PREFIX.pattern})', f"\n{block}"))


def is_comment(row: TextRow, column_count: int) -> bool:
    """Return whether `row`, below a header of `column_count` names, is a comment line and not data."""
    if not has_comment_prefix(row):
        return False
    fits_header = len(row) >= column_count and min(2, column_count) <= get_trimmed_length(row) <= column_count
    return not fits_header or bool(re.match(r"#(#| \D)", row[0]))


def _find_header_below_comments(rows: Sequence[TextRow]) -> int | None:
    """Return the index of the header if only comment lines precede it, even ones with a cell per column."""
    indices = [index for index, row in enumerate(rows[: 10 * SAMPLED_ROW_COUNT]) if get_trimmed_length(row)]
    # cBioPortal's fourth line has the priorities, as in `#1`.
    index = next((index for index in indices if not rows[index][0].startswith(("#", "!"))), indices[0])
    if index == indices[0] or not has_comment_prefix(rows[indices[0]]):
        return None
    names, body = [cell.strip() for cell in rows[index]], rows[index + 1 : index + SAMPLED_ROW_COUNT]
    is_complete = all(names[1 : get_trimmed_length(names)]) and get_trimmed_length(
        names
    ) >= find_modal_row_length([row[: get_trimmed_length(row)] for row in body])
    is_distinct = len(set(names[: get_trimmed_length(names)])) == get_trimmed_length(names)
    has_name_in_body = any(
        name and name == cell.strip() for row in body for name, cell in zip(names, row, strict=False)
    )
    return index if is_complete and is_distinct and not has_name_in_body and not _has_values(names) else None


def find_modal_row_length(rows: Sequence[TextRow]) -> int:
    """Return the most frequent length of the non-empty `rows`, ignoring comment lines unless all are."""
    rows = [row for row in rows if get_trimmed_length(row)]
    lengths = Counter(map(len, [row for row in rows if not has_comment_prefix(row)] or rows))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def find_header_row(rows: Sequence[TextRow]) -> int:
    """Return the index of the header, below any title or comments. `rows` must not all be empty."""
    if (header_index := _find_header_below_comments(rows)) is not None:
        return header_index
    modal_length = find_modal_row_length(rows)
    filled_counts = [sum(map(bool, map(str.strip, row))) for row in rows]
    max_filled_count = max(
        count
        for count, row in zip(filled_counts, rows, strict=True)
        if get_trimmed_length(row) <= modal_length
    )
    fullest_index = filled_counts.index(max_filled_count)
    if (
        fullest_index
        and filled_counts[fullest_index - 1] == max_filled_count - 1
        and 2 * len(set(rows[fullest_index])) < max_filled_count
    ):
        return (
            fullest_index - 1
        )  # a header with an unnamed index column, followed by a row of classes or units
    if not _has_values(rows[fullest_index]) and any(map(_has_values, rows[fullest_index + 1 :])):
        return fullest_index
    # The first fullest row is data if an earlier row omits only a few names, such as that of an index column.
    for index, row in enumerate(rows[:fullest_index]):
        is_shifted_left = max_filled_count > 2 and bool(
            row and row[0]
        )  # R writes no cell at all for the index
        expected_length = (
            get_trimmed_length(rows[fullest_index]) - 1
            if is_shifted_left
            else get_trimmed_length(rows[fullest_index])
        )
        has_unnamed_index = (
            filled_counts[index] == max_filled_count - 1 and get_trimmed_length(row) == expected_length
        )
        is_mostly_names = 2 * filled_counts[index] > max_filled_count and not _has_values(row)
        if filled_counts[index] and (has_unnamed_index or is_mostly_names):
            return index
    return fullest_index


def detect_layout(
    path: Path, rows: Sequence[TextRow], header: bool, allow_row_names: bool = False
) -> TableLayout:
    """Return the layout of the file `path`, which starts with `rows`.

    If `header` is false, the columns are named "1", "2" and so on. `allow_row_names` accepts R's header, which has
    no cell for the row names.
    """
    if not any(map(get_trimmed_length, rows)):
        raise InputError(f"{path} is empty.")
    if not header:
        return _detect_headerless_layout(path, rows)
    header_index = find_header_row(rows)
    names = [
        remove_formula_escape(cell.strip())
        for cell in rows[header_index][: get_trimmed_length(rows[header_index])]
    ]
    body_indices = [
        index
        for index in range(header_index + 1, len(rows))
        if get_trimmed_length(rows[index]) and not is_comment(rows[index], len(names))
    ]
    body = [rows[index] for index in body_indices]
    if all(_VALUE.fullmatch(name) for name in names) and names != [str(n) for n in range(len(names))]:
        raise InputError(
            f"{path}, row {header_index + 1}: expected a header of column names, but found numbers."
        )
    if any(map(get_trimmed_length, rows[:header_index])):
        log.info("%s: the header is in row %d; the text above it is skipped.", path, header_index + 1)
    first_data_row, subheadings = header_index + 1, {}
    for row_index in body_indices[:MAX_SUBHEADING_ROWS]:
        if not _is_subheading(rows[row_index], body[1:SAMPLED_ROW_COUNT]):
            break
        subheadings[row_index + 1] = rows[row_index]
        first_data_row, body = row_index + 1, body[1:]

    if allow_row_names and body and _has_r_row_names(rows[header_index], body):
        names.insert(0, "")
    elif len(rows[header_index]) == find_modal_row_length(body):
        names += [""] * (len(rows[header_index]) - len(names))
    for index, name in enumerate(names):
        if not name and any(row[index].strip() for row in body if index < len(row)):
            names[index] = f"Unnamed: {index}"  # pandas' convention
    comment_count = sum(bool(row) and row[0].startswith(("#", "!")) for row in rows[:header_index])
    comment_count += sum(is_comment(row, len(names)) for row in rows[header_index + 1 : first_data_row])
    return TableLayout(first_data_row, names[: get_trimmed_length(names)], subheadings, comment_count)


def select_column_indices(path: Path, names: Sequence[str], columns: ColumnSelector) -> list[int]:
    """Return the indices of the `names` that `columns` selects.

    Raises InputError, naming `path`, if none is selected or a requested name is missing or duplicated.
    """
    if columns is None or callable(columns):
        indices = [index for index, name in enumerate(names) if name and (columns is None or columns(name))]
    else:
        indices = list(dict.fromkeys(map(Header(path, names).get_column_index, columns)))
        name_counts = Counter(names)
        if any(name_counts[names[index]] > 1 for index in indices):
            # A name such as `leucine (2)` is resolved by its order among the duplicates.
            return select_column_indices(path, names, None)
    if not indices:
        raise InputError(f"{path}: the header has none of the columns that are needed.")
    return indices


def validate_row(path: Path, row_number: int, row: TextRow, names: Sequence[str]) -> None:
    """Raise InputError, naming `path` and `row_number`, if `row` does not align with the header `names`."""
    if len(row) < len(names) or (len(row) > len(names) and get_trimmed_length(row) > len(names)):
        is_short = len(row) < len(names)
        hint = (
            f"It ends before column '{names[len(row)]}'. Check for an omitted cell or a truncated file."
            if is_short
            else f"It continues after column '{names[-1]}'. Check for an unquoted separator in a cell."
        )
        cell_count = len(row) if is_short else get_trimmed_length(row)
        raise InputError(
            f"{path}, row {row_number} has {cell_count:,} cells, but the header has {len(names):,}. {hint}"
        )
    if "" in names:
        for index, (name, cell) in enumerate(zip(names, row, strict=False)):
            if not name and cell.strip():
                raise InputError(
                    f"{path}, row {row_number}, column {index + 1} has a value, but no name in the header."
                )


def _detect_headerless_layout(path: Path, rows: Sequence[TextRow]) -> TableLayout:
    """Return a layout whose data starts at the first non-comment row of at least the modal length.

    Column names with a comment prefix, such as `#chr pos cM`, are retained as the first row for the caller to read.
    """
    trimmed_lengths = [0 if has_comment_prefix(row) else get_trimmed_length(row) for row in rows]
    if not any(trimmed_lengths):
        raise InputError(f"{path} has only comment lines.")
    modal_trimmed_length = find_modal_row_length(
        [row[:end] for row, end in zip(rows, trimmed_lengths, strict=True)]
    )
    modal_length = find_modal_row_length(rows)
    first_data_row = next(
        i
        for i, row in enumerate(rows)
        if trimmed_lengths[i] >= min(modal_trimmed_length, 2) and len(row) >= modal_trimmed_length
    )
    column_count = max(
        end for end in trimmed_lengths[first_data_row:] if end <= max(modal_length, modal_trimmed_length)
    )
    for index in reversed(range(first_data_row)):
        if trimmed_lengths[index]:
            break
        if _is_commented_header(rows[index], column_count):
            first_data_row = index
            break
    return TableLayout(
        first_data_row,
        [str(index + 1) for index in range(column_count)],
        comment_count=sum(map(has_comment_prefix, rows[:first_data_row])),
        has_header=False,
    )


def _is_commented_header(row: TextRow, column_count: int) -> bool:
    """Return whether the comment line `row` has a name for each column, and is not prose or `key: value`."""
    names = [cell.strip() for cell in row[: get_trimmed_length(row)]]
    return (
        len(names) == column_count > 1
        and bool(re.fullmatch(r"# ?[^\s#]+", names[0]))
        and all(re.search(r"[^\W\d]", name) and ":" not in name for name in names)
    )


def _has_values(row: TextRow) -> bool:
    return any(map(_VALUE.fullmatch, row))


def _is_subheading(row: TextRow, following_rows: Sequence[TextRow]) -> bool:
    """Return whether `row` has no number, and has text that does not recur above the numeric columns."""
    missing_tokens = {token.lower() for token in MissingValueSpec.parse_tokens(()).tokens}
    tokens = {
        index: cell.strip() for index, cell in enumerate(row) if cell.strip().lower() not in missing_tokens
    }
    if any(_VALUE.fullmatch(token) or re.match(UNSTATED_LIMIT_PATTERN, token) for token in tokens.values()):
        return False
    numeric_indices = set()
    for index in range(len(row)):
        cells = [other[index].strip() for other in following_rows if index < len(other)]
        if index in tokens and tokens[index] in cells:  # such as a class
            return False
        if sum(map(bool, map(_VALUE.fullmatch, cells))) >= 2:
            numeric_indices.add(index)
    labelled_indices = numeric_indices & tokens.keys()
    # `<5` is a censored value; among other text it is a reference range.
    if all(re.match(INEQUALITY_PATTERN, tokens[index]) for index in labelled_indices):
        return False
    return len(labelled_indices) == len(tokens) or 2 * len(labelled_indices) >= len(numeric_indices)


def _has_r_row_names(header: TextRow, body: Sequence[TextRow]) -> bool:
    """Return whether rows start with a unique name that has no header cell, as R's write.table writes."""
    longer_rows = [row for row in body if len(row) == len(header) + 1]
    return (
        2 * len(longer_rows) > len(body)
        and any(row[-1].strip() for row in longer_rows)
        and len({row[0] for row in body}) == len(body)
    )
