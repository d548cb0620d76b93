"""The table of cohort characteristics that opens a clinical paper. It discloses no single subject's value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.evaluation.subgroups import MISSING_LEVEL, assign_levels
from srsflow.tables.disclosure_control import compute_smoothed_quantiles
from srsflow.tables.table import MIN_DISCLOSED_COUNT

MAX_CHARACTERISTIC_COUNT = 60
SMALL_COUNT_TEXT = f"under {MIN_DISCLOSED_COUNT}"


class Cohort(NamedTuple):
    labels: np.ndarray
    columns: pd.DataFrame  # floats or categories, with NaN for missing
    groups: np.ndarray  # equal for the rows of one subject


def build_cohort_table(cohorts: Mapping[str, Cohort]) -> pd.DataFrame:
    """Return a row for each `characteristic`, with its formatted summary in a column for each of `cohorts`."""
    all_columns = [column for cohort in cohorts.values() for _, column in cohort.columns.items()]
    names = list(dict.fromkeys(column.name for column in all_columns))[:MAX_CHARACTERISTIC_COUNT]
    quantity_names = {
        column.name for column in all_columns if column.dtype.kind == "f" and column.nunique() > 2
    }
    class_counts = {
        key: {"rows": f"{len(cohort.labels):,}"}
        | {
            f"class: {label}": f"{count:,} ({count / len(cohort.labels):.0%})"
            for label, count in pd.Series(cohort.labels).value_counts().sort_index().items()
        }
        for key, cohort in cohorts.items()
    }
    parts = [pd.DataFrame(class_counts).fillna("0")]
    for name in names:
        summaries = {
            key: _summarise_column(cohort.columns[name], cohort.groups, name in quantity_names)
            for key, cohort in cohorts.items()
            if name in cohort.columns
        }
        part = pd.DataFrame(summaries).fillna(SMALL_COUNT_TEXT)
        parts.append(part[~part.isin(["0", SMALL_COUNT_TEXT]).all(axis=1)])
    return pd.concat(parts).rename_axis("characteristic").reset_index()


def _summarise_column(column: pd.Series, groups: np.ndarray, is_quantity: bool) -> dict[str, str]:
    summary, observed_mask = {}, column.notna().to_numpy()
    if not is_quantity:
        counts = assign_levels(column, groups).value_counts().to_dict() | {
            MISSING_LEVEL: (~observed_mask).sum()
        }
    else:
        counts, text = {MISSING_LEVEL: (~observed_mask).sum()}, "too few values"
        if len(np.unique(groups[observed_mask])) >= 2 * MIN_DISCLOSED_COUNT:
            quartiles = compute_smoothed_quantiles(column.to_numpy(float)[observed_mask], [0.5, 0.25, 0.75])
            # U+2212: a cell that starts with a hyphen would be escaped against spreadsheet formula injection.
            text = "{:,.10g} ({:,.10g} to {:,.10g})".format(*(float(f"{value:.3g}") for value in quartiles))
        summary[f"{column.name}, median (quartiles)"] = text.replace("-", "\N{MINUS SIGN}")
    return summary | {
        f"{column.name}: {level}": f"{count:,} ({count / len(column):.0%})" if count else "0"
        for level, count in counts.items()
        if not 0 < count < MIN_DISCLOSED_COUNT
    }
