"""Categorical attributes: selection of the levels that a model uses, and encoding of a table as a float matrix."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.tables.column_roles.identifying_columns import is_personal_level
from srsflow.tables.parsing.categories import parse_categories
from srsflow.tables.parsing.missing import MissingValueSpec
from srsflow.tables.parsing.numbers import replace_sas_zeros

MAX_LEVEL_COUNT = 50  # per attribute; a pair's contingency table grows quadratically


@dataclass(frozen=True)
class CategoryLevels:
    """An attribute's levels. A common level is encoded as its index, and any other is scored as missing."""

    common: list  # strings, or the two values of a binary numeric column
    # These could identify a subject, so they are stored only in the calibration file.
    rare: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, column: pd.Series, groups: np.ndarray | None) -> Self:
        """Find the levels of `column`. A common level has at least MIN_SUPPORT rows, from several of the `groups`."""
        observed_mask = column.notna().to_numpy()
        observed_levels = column[observed_mask].astype(float if is_numeric_column(column) else str).to_numpy()
        row_counts = (
            pd.Series(observed_levels).value_counts().sort_index().sort_values(ascending=False, kind="stable")
        )
        supported_mask = row_counts >= MIN_SUPPORT
        if groups is not None:
            min_group_count = np.clip(len(pd.unique(groups)) // 4, 2, MIN_SUPPORT)
            supported_mask &= (
                pd.Series(groups[observed_mask]).groupby(observed_levels).nunique()[row_counts.index]
                >= min_group_count
            )
        common = {
            level
            for level, row_count in row_counts[supported_mask].iloc[:MAX_LEVEL_COUNT].items()
            if not is_personal_level(str(level), row_count, row_counts.iloc[0])
        }
        # Pandas categories keep their order, such as mild, moderate, severe.
        order = (
            column.cat.categories.astype(str)
            if column.dtype == "category"
            else row_counts.index.sort_values()
        )
        return cls(
            [level for level in order.tolist() if level in common], sorted(set(row_counts.index) - common)
        )

    @property
    def all_levels(self) -> list:
        return [*self.common, *self.rare]

    @property
    def is_text(self) -> bool:
        return isinstance(self.common[0], str)

    @property
    def names(self) -> list[str]:
        return self.common if self.is_text else [f"{value:g}" for value in self.common]

    def encode_column(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row of `column`, its level index or NaN, and whether its level was unseen in training."""
        codes, values = pd.factorize(column)
        if self.is_text:  # normalise as the file reader does
            text = pa.chunked_array([[str(value) for value in values]], pa.string())
            distinct_indices = parse_categories(text, self.all_levels, MissingValueSpec([], [], [])).codes
        else:
            distinct_indices = self._find_nearest_levels(np.asarray(values, dtype=float))
        level_indices = np.append(distinct_indices, np.nan)[
            codes
        ]  # a missing value has the code -1, which selects the NaN
        return np.where(level_indices < len(self.common), level_indices, np.nan), level_indices >= len(
            self.all_levels
        )

    def find_substituted_values(self, column: pd.Series | np.ndarray) -> list[float]:
        """Return the numbers in `column` that are no level, but are near enough to one to be accepted."""
        if self.is_text:
            return []
        values = np.setdiff1d(pd.Series(column).dropna().to_numpy(float), self._numeric_levels)
        return values[self._find_nearest_levels(values) != len(self.common)].tolist()

    @property
    def _numeric_levels(self) -> np.ndarray:
        return replace_sas_zeros(np.array(self.common, dtype=float))  # a stored model may have SAS's zero

    def _find_nearest_levels(self, values: np.ndarray) -> np.ndarray:
        """Return the index of the nearer of two numeric levels, NaN for a tie, and 2 for an unseen level.

        A value is unseen if it is further from both levels than they are apart, or is the only negative one.
        """
        levels = self._numeric_levels
        distances = np.abs(values[:, np.newaxis] - levels) / np.ptp(levels)
        indices = np.where(np.isclose(distances[:, 0], distances[:, 1]), np.nan, distances.argmin(axis=1))
        unseen_mask = (distances.min(axis=1) > 1 + 1e-6) | ((values < 0) & (levels.min() >= 0))
        return np.where(unseen_mask, len(levels), indices)


def is_numeric_column(column: pd.Series) -> bool:
    """Return whether `column` has a numeric dtype other than boolean."""
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def find_category_levels(
    values: pd.DataFrame, groups: np.ndarray | None, include_binary: bool
) -> dict[str, CategoryLevels]:
    """Return the levels of each non-numeric column of `values`, by name. `groups` has each row's subject.

    With `include_binary`, numeric columns with exactly two values, both common, are included.
    """
    levels = {}
    for name, column in values.items():
        if not is_numeric_column(column):
            levels[str(name)] = CategoryLevels.fit(column, groups)
        elif (
            include_binary
            and _has_two_values(column)
            and not (binary_levels := CategoryLevels.fit(column, groups)).rare
        ):
            levels[str(name)] = binary_levels
    return levels


def _has_two_values(column: pd.Series) -> bool:
    return column.iloc[:20].nunique() <= 2 and column.nunique() == 2  # the first rows exclude most columns


def encode_table(values: pd.DataFrame, levels: dict[str, CategoryLevels]) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` as floats, encoded by `levels`, and the mask of unseen levels, both (rows, attributes)."""
    unseen_mask = np.zeros(values.shape, dtype=bool)
    values = values.copy(deep=False)
    for name, column_levels in levels.items():
        values[name], unseen_mask[:, values.columns.get_loc(name)] = column_levels.encode_column(values[name])
    return values.to_numpy(dtype=np.float64, na_value=np.nan), unseen_mask


def encode_one_hot(
    values: pd.DataFrame, training: pd.DataFrame | None = None, groups: np.ndarray | None = None
) -> pd.DataFrame:
    """Return `values` with an indicator column `attribute=level` for each common level of `training`.

    `training` defaults to `values`. `groups` has the subject of each of its rows, so that no column is named after
    one subject's level.
    """
    training = values if training is None else training
    columns = {}
    for name, column in values.items():
        if is_numeric_column(training[name]):
            columns[name] = column
        elif (levels := CategoryLevels.fit(training[name], groups)).common:
            level_indices, _ = levels.encode_column(column)
            for level_index, level in enumerate(levels.common):
                columns[f"{name}={level}"] = np.where(column.isna(), np.nan, level_indices == level_index)
    return pd.DataFrame(columns, values.index)
