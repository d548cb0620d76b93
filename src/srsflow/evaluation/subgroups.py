"""Subgroups of rows by the levels of a column, or by the tertiles of a quantity. None has under five subjects."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.tables.column_roles.identifiers import normalise_column_name
from srsflow.tables.dataset import Dataset
from srsflow.tables.disclosure_control import compute_smoothed_quantiles
from srsflow.tables.table import MIN_DISCLOSED_COUNT, Header, Table

MAX_NOMINAL_LEVELS = 12  # a numeric column with more distinct values is a quantity
MAX_LEVEL_COUNT = 50  # the less frequent levels are pooled
OTHER_LEVEL, MISSING_LEVEL = "(other)", "(missing)"
SITE_NAME_PATTERN = re.compile(
    r"((study|trial|recruit\w*|enrol\w*|collection|assessment|clinical|medical|source) ?)?"
    r"(site|cent(er|re)|hospital|hosp|clinic|institution|facility|cohort|dataset|study|zentrum|klinik|centro)"
    r"( ?(id|no|nr|num|number|code|name))?"
)
DEMOGRAPHIC_NAME_PATTERN = re.compile(r"sex|gender|age( (in )?(years?|yrs?|y|group|band))?")


def find_site_column(names: Iterable[str]) -> str | None:
    """Return the first of the column `names` that denotes a hospital, centre or cohort, or None."""
    return next((name for name in names if SITE_NAME_PATTERN.fullmatch(normalise_column_name(name))), None)


def select_subgroup_columns(data: Dataset, requested_names: Sequence[str] | None) -> list[str]:
    """Return `requested_names` as `data` spells them, or for None its columns that denote sex, age and the site."""
    names = [name for name in data.frame.columns if name != data.label]
    if requested_names is not None:
        header = Header(Path(data.source), names)
        return [names[header.get_column_index(name)] for name in requested_names]
    demographic_names = [
        name for name in names if DEMOGRAPHIC_NAME_PATTERN.fullmatch(normalise_column_name(name))
    ]
    return [*demographic_names, *filter(None, [find_site_column(names)])]


def read_subgroup_columns(
    table: Table, names: Sequence[str], attribute_values: pd.DataFrame, missing: Iterable[str] = ()
) -> pd.DataFrame:
    """Return the columns `names` of `table`, as floats for quantities and as categories otherwise.

    A column of `attribute_values`, the parsed attributes of the same rows, is used as it is. `missing` lists additional
    missing-value codes.
    """
    columns = {}
    for name in names:
        if name in attribute_values:
            columns[name] = attribute_values[name].array
            continue
        columns[name] = table.frame([name], {name: []}, missing)[name].array
        if len(columns[name].categories) > MAX_NOMINAL_LEVELS and not find_site_column([name]):
            is_numeric = columns[name].categories.str.fullmatch(r"[<>≤≥]?=? ?[-+]?[\d.,]+([eE][-+]?\d+)?")
            if is_numeric.mean() > 0.9:
                try:
                    columns[name] = table.numbers([name], missing)[:, 0]
                except InputError as error:
                    raise InputError(
                        f"{error} The column is binned as a quantity for the subgroups."
                    ) from None
    return pd.DataFrame(columns, index=range(len(table)))


def assign_levels(column: pd.Series, groups: np.ndarray) -> pd.Categorical:
    """Return the level of each row of `column`: its value as text, or MISSING_LEVEL.

    Levels with fewer than MIN_DISCLOSED_COUNT distinct `groups`, or beyond the MAX_LEVEL_COUNT most frequent, become
    OTHER_LEVEL, so that no level names a subject.
    """
    values = pd.Categorical(column)
    names = [f"{level:.12g}" if isinstance(level, float) else str(level) for level in values.categories]
    subject_counts = (
        pd.Series(groups).groupby(values.codes).nunique().drop(-1, errors="ignore").nlargest(MAX_LEVEL_COUNT)
    )
    retained_codes = set(subject_counts.index[subject_counts >= MIN_DISCLOSED_COUNT])
    names = [
        *(name if code in retained_codes else OTHER_LEVEL for code, name in enumerate(names)),
        MISSING_LEVEL,
    ]
    order = pd.Index(sorted(dict.fromkeys(names), key=lambda name: name in (OTHER_LEVEL, MISSING_LEVEL)))
    return pd.Categorical.from_codes(
        order.get_indexer(pd.Index(names))[values.codes], order
    ).remove_unused_categories()


def build_subgroup_masks(
    columns: pd.DataFrame, groups: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the row mask of each subgroup of `columns`, by a name such as `sex=F`, and a note for each omission.

    A subgroup with fewer than MIN_DISCLOSED_COUNT distinct `groups` is omitted.
    """
    masks, notes = {}, []
    for name, column in columns.items():
        is_quantity = column.dtype.kind == "f" and column.nunique() > MAX_NOMINAL_LEVELS
        levels, omitted_count = assign_levels(_bin_quantity(column) if is_quantity else column, groups), 0
        for level in levels.categories:
            if len(np.unique(groups[mask := np.asarray(levels == level)])) >= MIN_DISCLOSED_COUNT:
                masks[f"{name}={level}"] = mask
            else:
                omitted_count += mask.sum()
        if omitted_count:
            notes.append(
                f"In no subgroup of '{name}', because it would have under {MIN_DISCLOSED_COUNT} subjects: "
                f"{omitted_count:,} of the rows."
            )
    return masks, notes


def _bin_quantity(column: pd.Series) -> pd.Series:
    """Cut `column` at its smoothed tertiles, rounded to a power of ten that is below a fifth of their distance."""
    tertiles = compute_smoothed_quantiles(column.dropna().to_numpy(), [1 / 3, 2 / 3])
    decimals = -int(np.floor(np.log10((np.ptp(tertiles) or column.std()) / 5)))
    if (column.dropna() % 1 == 0).all():
        decimals = min(decimals, 0)
    edges = np.unique(tertiles.round(decimals))
    if edges[0] <= column.min():  # many rows share the minimum, as with zeros
        edges = np.unique(np.maximum(edges, np.round(edges[0] + 10.0**-decimals, decimals)))
    names = [
        f"under {edges[0]:.12g}",
        *(f"{low:.12g} to under {high:.12g}" for low, high in pairwise(edges)),
        f"{edges[-1]:.12g} or more",
    ]
    return pd.cut(column, [-np.inf, *edges, np.inf], right=False, labels=names)
