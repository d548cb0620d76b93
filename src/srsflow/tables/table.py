"""The in-memory table, and access to its columns as numbers, categories or strings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.tables.parsing.categories import FALSE_TOKENS, TRUE_TOKENS, parse_categories
from srsflow.tables.parsing.censoring import impute_censored_values, split_censored_cells
from srsflow.tables.parsing.missing import (
    MISSING_TOKENS,
    NEGATION_PREFIX,
    MissingValueSpec,
    format_numeric_code,
    parse_numeric_code,
)
from srsflow.tables.parsing.names import FORMULA_ESCAPE_PATTERN, deduplicate_names, normalise_name
from srsflow.tables.parsing.numbers import (
    SAS_ZERO_PATTERN,
    CellParseError,
    NumberFormat,
    compute_missing_mask,
    is_numeric_type,
    parse_numbers,
    stack_columns,
)

if TYPE_CHECKING:
    import pandas as pd

MIN_DISCLOSED_COUNT = 5  # subjects per count or bin of restricted data: fewer could identify one


class Header:
    """A file's column names, with lookup that ignores letter case and spacing."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, self.names = path, names
        self._indices_by_name: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._indices_by_name.setdefault(normalise_name(name), []).append(index)
        for index, name in enumerate(deduplicate_names(names)):
            if name != names[index]:
                self._indices_by_name.setdefault(normalise_name(name), [index])

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`. Raises InputError if it is missing or duplicated."""
        equivalent_indices = self._indices_by_name.get(normalise_name(name), [])
        indices = [index for index in equivalent_indices if self.names[index] == name] or equivalent_indices
        if not indices:
            raise InputError(f"{self.path} has no column '{name}'. {suggest_name(name, self.names)}")
        if len(indices) > 1:
            column_numbers = " and ".join(str(index + 1) for index in indices[:2])
            raise InputError(
                f"{self.path}, header row: column {quote_names({self.names[i]: 0 for i in indices})} is repeated, "
                f"as columns {column_numbers}. Give each column its own name."
            )
        return indices[0]

    def __contains__(self, name: str) -> bool:
        return normalise_name(name) in self._indices_by_name


@dataclass(frozen=True)
class Table:
    """All rows of a file, or one chunk of them."""

    path: Path
    cells: pa.Table  # text as in the file; Parquet keeps its own types
    row_numbers: np.ndarray  # 1-based, as a spreadsheet displays them
    number_format: NumberFormat = field(default_factory=NumberFormat)  # shared by the chunks of a file
    confidential: bool = False  # messages give the location of a cell, but never its value
    subheadings: dict[int, list[str]] = field(default_factory=dict)  # additional header rows, by row number
    is_transposed: bool = False  # each row is a column of the file, and `row_numbers` has its column number
    comment_count: int = 0  # comment lines that were skipped
    non_data_columns: dict[str, str] = field(default_factory=dict)  # decoys and counters, with the reason

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Skipped row {number} as a further header, such as one of units." for number in self.subheadings
        ]
        if self.comment_count:
            notes.append(f"Skipped {self.comment_count:,} of the lines for being comments.")
        return notes

    @cached_property
    def columns(self) -> list[str]:
        return self.cells.column_names

    @cached_property
    def header(self) -> Header:
        return Header(self.path, self.columns)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def resolve_column_name(self, name: str) -> str:
        """Return the file's form of the column `name`, ignoring letter case and spacing."""
        return self.columns[self.header.get_column_index(name)]

    def format_cell_location(self, row: int, column: str) -> str:
        """Return the location in the file of the cell at index `row` of `column`, for a message."""
        column_axis_name = "row" if self.is_transposed else "column"
        return f"{self.path}, {self.row_axis_name} {self.row_numbers[row]}, {column_axis_name} '{column}'"

    @property
    def row_axis_name(self) -> str:
        """The axis of the file that the table's rows correspond to."""
        return "column" if self.is_transposed else "row"

    def get_arrow_strings(self, column: str) -> pa.ChunkedArray:
        """Return `column` as trimmed Arrow strings. An empty cell is the empty string."""
        cells = self.cells.column(self.header.get_column_index(column))
        text = pc.utf8_trim_whitespace(stack_columns(pa.table([cells], [column])))
        if pc.any(pc.ends_with(text, "79")).as_py():
            text = pc.replace_substring_regex(text, SAS_ZERO_PATTERN, "0")
        if pc.any(pc.starts_with(text, "'")).as_py():
            return pc.replace_substring_regex(text, FORMULA_ESCAPE_PATTERN, r"\1")
        return text

    def get_missing_mask(self, column: str) -> np.ndarray:
        """Return a mask of the rows in which the text `column` is empty or in MISSING_TOKENS."""
        return compute_missing_mask(self.get_arrow_strings(column), MISSING_TOKENS).to_numpy()

    def get_strings(self, column: str) -> np.ndarray:
        """Return `get_arrow_strings(column)` as an array of Python objects."""
        return self.get_arrow_strings(column).to_numpy()

    def numbers(
        self,
        columns: Iterable[str],
        missing: Iterable[str] = (),
        codes: Mapping[str, Sequence[str]] | None = None,
        token_counts: Counter[Any] | None = None,
        limits: Mapping[str, Sequence[float]] | None = None,
    ) -> np.ndarray:
        """Return `columns` as floats of shape (rows, columns), with NaN for missing values.

        Args:
            missing: Tokens that are missing in all columns, in addition to the defaults.
            codes: Additional missing tokens per column, as in `Dataset.missing_codes`.
            token_counts: Updated with the counts of missing and censored cells, for `format_missing_notes`.
            limits: The substitutes for '<LOD' and '>ULOQ' per column, as in `Dataset.limits`.
        """
        columns = list(columns)
        cells = self.cells.select([self.header.get_column_index(name) for name in columns])
        indices_by_token: dict[str, list[int]] = {}
        for index, name in enumerate(columns):
            for token in (codes or {}).get(name, ()):
                indices_by_token.setdefault(token, []).append(index)
        numeric_tokens = [
            token
            for token in indices_by_token
            if parse_numeric_code(token.removeprefix(NEGATION_PREFIX)) is not None
        ]
        shared_spec = MissingValueSpec.parse_tokens(
            [*missing, *(token for token in indices_by_token if token not in numeric_tokens)]
        )
        masks_by_side: dict[str, np.ndarray] = {}
        try:
            values = self._parse_cells(cells, shared_spec.tokens)
        except InputError:
            cells, masks_by_side = split_censored_cells(cells, shared_spec.tokens)
            values = self._parse_cells(cells, shared_spec.tokens)
        counts: Counter[Any] = (
            Counter() if token_counts is None else _count_missing_tokens(cells, np.isnan(values))
        )
        stated_limits = values.copy() if masks_by_side else values

        column_masks = {code: np.ones(len(columns), bool) for code in shared_spec.codes}
        for token in numeric_tokens:
            if (code := float(token.removeprefix(NEGATION_PREFIX))) not in shared_spec.exempt_codes:
                column_masks.setdefault(code, np.zeros(len(columns), bool))[
                    indices_by_token[token]
                ] = not token.startswith(NEGATION_PREFIX)
        for code, column_mask in column_masks.items():
            if (code_mask := values == code).any():
                np.putmask(values, code_mask & column_mask, np.nan)
                counts[format_numeric_code(code)] += int((code_mask & column_mask).sum())
        for side, censored_mask in masks_by_side.items():
            for index in np.flatnonzero(censored_mask.any(axis=0)).tolist():
                rows, name = np.flatnonzero(censored_mask[:, index]), columns[index]
                if (
                    name not in (limits or {})
                    and (unstated_mask := np.isnan(stated_limits[rows, index])).any()
                ):
                    raise InputError(
                        f"{self.format_cell_location(rows[unstated_mask][0], name)} is {side} a limit that neither the "
                        "cell nor the model states. Write the limit, as in <0.5, or train the model again."
                    )
                column_limits = (limits or {}).get(name, (np.nan, np.nan))
                values[rows, index] = impute_censored_values(stated_limits[rows, index], side, column_limits)
                counts[side, name] += len(rows)
        if token_counts is not None:
            token_counts += counts
        return values

    def frame(
        self,
        columns: Iterable[str],
        levels: Mapping[str, Sequence],
        missing: Iterable[str] = (),
        codes: Mapping[str, Sequence[str]] | None = None,
        token_counts: Counter[Any] | None = None,
        limits: Mapping[str, Sequence[float]] | None = None,
    ) -> pd.DataFrame:
        """Return `columns` as a data frame. `missing`, `codes`, `token_counts` and `limits` are as in `numbers`.

        A column in `levels` is categorical, with the listed levels first. A column whose levels are numbers stays
        numeric; if they are 0 and 1, it also accepts no and yes.
        """
        import pandas as pd

        table = self._encode_booleans(
            [name for name, known_levels in levels.items() if list(known_levels) == [0, 1]]
        )
        levels = {
            name: known_levels
            for name, known_levels in levels.items()
            if not known_levels or isinstance(known_levels[0], str)
        }
        columns, missing = list(columns), list(missing)
        numeric_names = [name for name in columns if name not in levels]
        frame = pd.DataFrame(
            table.numbers(numeric_names, missing, codes, token_counts, limits),
            columns=numeric_names,
            copy=False,
        )
        categories = {
            name: parse_categories(
                self.get_arrow_strings(name),
                levels[name],
                MissingValueSpec.parse_tokens([*missing, *(codes or {}).get(name, ())]),
                token_counts,
            )
            for name in columns
            if name in levels
        }
        return pd.concat([frame, pd.DataFrame(categories)], axis=1)[columns] if categories else frame

    def _encode_booleans(self, columns: list[str]) -> Self:
        cells = self.cells
        for name in columns:
            index, text = self.header.get_column_index(name), self.get_arrow_strings(name)
            lower = pc.utf8_lower(text)
            for digit, tokens in (("1", TRUE_TOKENS), ("0", FALSE_TOKENS)):
                text = pc.if_else(pc.is_in(lower, pa.array(tokens)), digit, text)
            cells = cells.set_column(index, self.columns[index], text)
        return replace(self, cells=cells) if columns else self

    def _parse_cells(self, cells: pa.Table, missing: list[str]) -> np.ndarray:
        if not cells.num_columns:
            return np.empty((len(self), 0))
        try:
            return parse_numbers(cells, missing, self.number_format)
        except CellParseError as error:
            value = "the value" if self.confidential else f"'{error.value[:60]}'"
            raise InputError(
                f"{self.format_cell_location(error.row_index, error.column)}: {value} {error.cause}"
            ) from None

    def filter_rows(self, retained_mask: np.ndarray) -> Self:
        """Return the rows in which `retained_mask` is true."""
        return (
            self
            if retained_mask.all()
            else replace(
                self, cells=self.cells.filter(retained_mask), row_numbers=self.row_numbers[retained_mask]
            )
        )

    def list_disclosable_values(self, values: Iterable[str]) -> list[str]:
        """Return the distinct `values` that a message may list: if confidential, only the frequent ones."""
        min_count = MIN_DISCLOSED_COUNT if self.confidential else 1
        return sorted(value for value, count in Counter(values).items() if value and count >= min_count)


def _count_missing_tokens(cells: pa.Table, missing_mask: np.ndarray) -> Counter[str]:
    """Return the count of each token of `cells` where `missing_mask`, (rows, columns), is true."""
    numeric_type_mask = np.array([is_numeric_type(data_type) for data_type in cells.schema.types], dtype=bool)
    if not len(text_indices := np.flatnonzero(missing_mask.any(axis=0) & ~numeric_type_mask)):
        return Counter()
    tokens = stack_columns(cells.select(text_indices.tolist())).filter(
        missing_mask[:, text_indices].T.ravel()
    )
    counts = pc.value_counts(pc.utf8_trim_whitespace(tokens)).to_pylist()
    return Counter({token["values"]: token["counts"] for token in counts})
