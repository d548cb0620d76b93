"""Count sites by SRS bin and missing attribute. Counts are additive, so memory does not grow with the genome."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

SRS_BIN_WIDTH = 0.05
SRS_RANGE_EDGES = [-np.inf, -16, -8, -4, np.inf]  # the paper reports sites below -16 separately
UNSCORED_LABEL = "no attributes"


def count_sites(sites: pd.DataFrame, attributes: Sequence[str], source: str | pd.Series) -> pd.DataFrame:
    """Count `sites`, their flags and their missing `attributes`, by `source` and SRS bin (`SRS` is its lower edge)."""
    counts = {
        "sites": 1,
        "missing": sites["n_missing"],
        **{f"missing({name.removesuffix('_z')})": sites[name].isna() for name in attributes},
        "flagged": ~sites["reliable"].astype("boolean").fillna(True),
        "undecided": sites["reliable"].isna(),
        "called": sites["called"],
        "called_reliably": sites["called"] & sites["reliable_call"],
    }
    keys = {"source": source, "SRS": np.floor(sites["SRS"] / SRS_BIN_WIDTH) / round(1 / SRS_BIN_WIDTH)}
    return merge_counts(pd.DataFrame(keys | counts).astype(dict.fromkeys(counts, np.int64)))


def merge_counts(*count_tables: pd.DataFrame) -> pd.DataFrame:
    """Sum `count_tables` from `count_sites` by source and SRS bin."""
    return pd.concat(count_tables).groupby(["source", "SRS"], dropna=False, sort=False, as_index=False).sum()


def _compute_missing_means(sums: pd.DataFrame) -> pd.DataFrame:
    return sums.filter(like="missing").div(sums["sites"], axis=0)


def summarise_by_source(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the totals, SRS quantiles and mean missingness of `counts`, one row per source."""
    groups = counts.groupby("source", sort=False)
    sums = groups.sum()
    quantiles = {
        name: groups[["SRS", "sites"]].apply(_compute_srs_quantile, probability)
        for name, probability in {"median_SRS": 0.5, "first_percentile_SRS": 0.01, "lowest_SRS": 0}.items()
    }
    flags = sums[["sites", "flagged", "undecided", "called", "called_reliably"]]
    return pd.concat([flags, pd.DataFrame(quantiles), _compute_missing_means(sums)], axis=1).reset_index()


def _compute_srs_quantile(counts: pd.DataFrame, probability: float) -> float:
    scored = counts.dropna()
    if scored.empty:
        return np.nan
    return np.quantile(scored["SRS"], probability, weights=scored["sites"], method="inverted_cdf")


def summarise_by_srs(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the site count and mean missingness of `counts`, one row per source and SRS range."""
    finite_edges = SRS_RANGE_EDGES[1:-1]
    names = [
        f"below {finite_edges[0]}",
        *(f"from {low} to {high}" for low, high in pairwise(finite_edges)),
        f"from {finite_edges[-1]} up",
    ]
    ranges = pd.cut(counts["SRS"], SRS_RANGE_EDGES, right=False, labels=names).cat.add_categories(
        UNSCORED_LABEL
    )
    sources = pd.Categorical(counts["source"], counts["source"].unique())
    sums = (
        counts.assign(source=sources, SRS=ranges.fillna(UNSCORED_LABEL))
        .groupby(["source", "SRS"], observed=True)
        .sum()
    )
    return pd.concat([sums["sites"], _compute_missing_means(sums)], axis=1).reset_index()
