"""Tests for association between the class and covariates such as the batch, and the ROC AUC within their strata."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION
from srsflow.evaluation.metrics import compute_ranking_scores
from srsflow.numerics.association import compute_chi_squared
from srsflow.numerics.folds import encode_groups, factorize_values
from srsflow.numerics.proportions import compute_wilson_interval
from srsflow.tables.dataset import Dataset
from srsflow.tables.parsing.missing import MISSING_TOKENS

SIGNIFICANCE_LEVEL = 0.05  # family-wise, over all covariates
MIN_CRAMERS_V = 0.1  # a weaker association is negligible, even if a large table makes it significant
MAX_NOMINAL_LEVELS = 12  # numeric columns with at most this many values are nominal, such as plates 1 to 12
# For continuous covariates. Stratifying by quintile leaves about 10% of a linear confounding bias (Cochran 1968).
QUANTILE_BIN_COUNT = 5
DATE_FORMATS = ("ISO8601", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")
CONFOUNDING_COLUMNS = ["column", "levels", "association", "p_value", "predicts_class"]
CONFOUNDING_COLUMNS += ["roc_auc", "roc_auc_within", "low", "high"]


class OutOfSampleScores(NamedTuple):
    """Predictions for held-out rows. A row may appear once for each model that was not trained on it."""

    row_indices: np.ndarray
    fit_ids: np.ndarray
    probabilities: np.ndarray  # (rows, classes)


def build_confounding_table(
    data: Dataset, scores: OutOfSampleScores, groups: np.ndarray | None
) -> pd.DataFrame:
    """Return CONFOUNDING_COLUMNS for each covariate of `data`, with those that predict the class first.

    `scores` gives the AUCs. `groups`, shape (rows,), identifies related rows; None makes all rows independent.
    """
    class_indices, group_codes = (
        pd.Index(data.classes).get_indexer(data.labels),
        encode_groups(groups, len(data.frame)),
    )
    covariates = list(_iterate_covariate_strata(data))
    overall_auc = compute_stratified_auc(
        scores, class_indices, np.zeros(len(class_indices), int), group_codes
    )[0]
    rows = []
    for name, strata, continuous_values in covariates:
        association, p_value = _compute_association(class_indices, strata, continuous_values, group_codes)
        p_value = min(p_value * len(covariates), 1)
        predicts_class = p_value <= SIGNIFICANCE_LEVEL and association >= MIN_CRAMERS_V
        levels = str(strata.max() + 1) if continuous_values is None else "fifths"
        rows.append(
            (
                name,
                levels,
                association,
                p_value,
                predicts_class,
                overall_auc,
                *compute_stratified_auc(scores, class_indices, strata, group_codes),
            )
        )
    table = pd.DataFrame(rows, columns=CONFOUNDING_COLUMNS)
    return table.sort_values(["predicts_class", "association"], ascending=False, ignore_index=True)


def _iterate_covariate_strata(data: Dataset) -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
    """Yield `(name, strata, continuous_values or None)` for each varying covariate. Missing values are a stratum."""
    for name in data.covariates:
        text = data.frame[name].astype("str")
        text = text.mask(text.isin(MISSING_TOKENS))
        continuous_values = _parse_continuous_values(text) if text.nunique() > MAX_NOMINAL_LEVELS else None
        if continuous_values is None:
            strata = factorize_values(text.str.casefold().to_numpy())
        else:
            strata = factorize_values(
                pd.qcut(continuous_values, QUANTILE_BIN_COUNT, labels=False, duplicates="drop")
            )
        if 0 < strata.max() < len(strata) / 2:
            yield name, strata, continuous_values


def _parse_continuous_values(text: pd.Series) -> np.ndarray | None:
    """Parse numbers, or dates as ranks. Return None for text, and for integer codes with many rows each (30 plates)."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if numbers.count() < 0.9 * text.count():
        date_candidates = [
            pd.to_datetime(text, errors="coerce", format=date_format, utc=True)
            for date_format in DATE_FORMATS
        ]
        dates = max(date_candidates, key=pd.Series.count)
        has_few_rows_per_date = text.count() < 10 * text.nunique()
        return (
            dates.rank().to_numpy() if has_few_rows_per_date and dates.count() >= 0.9 * text.count() else None
        )
    is_integer_code = numbers.min() in (0, 1) and (numbers.dropna() % 1 == 0).all()
    return None if is_integer_code and text.count() >= 5 * text.nunique() else numbers.to_numpy(float)


def _compute_association(
    class_indices: np.ndarray,
    strata: np.ndarray,
    continuous_values: np.ndarray | None,
    group_codes: np.ndarray,
) -> tuple[float, float]:
    """Return Cramér's V and a p-value. Each group counts once per class, regardless of its row count."""
    first_row_mask = ~pd.DataFrame({"group": group_codes, "label": class_indices}).duplicated().to_numpy()
    columns = factorize_values(class_indices[first_row_mask]), strata[first_row_mask]
    corrected_statistic, degrees_of_freedom = compute_chi_squared(*columns, continuity_correction=True)
    if not degrees_of_freedom:
        return 0.0, 1.0
    p_value = stats.chi2.sf(corrected_statistic, degrees_of_freedom)
    # Kruskal-Wallis has more power for a monotonic trend; chi-squared on quintiles detects non-monotonic ones.
    if continuous_values is not None:
        values_by_class = [
            continuous_values[first_row_mask & (class_indices == c) & ~np.isnan(continuous_values)]
            for c in np.unique(class_indices)
        ]
        if all(map(len, values_by_class)):
            p_value = min(2 * np.fmin(p_value, stats.kruskal(*values_by_class).pvalue), 1)
    max_statistic = first_row_mask.sum() * (min(len(np.unique(column)) for column in columns) - 1)
    return np.sqrt(compute_chi_squared(*columns)[0] / max_statistic), p_value


def compute_stratified_auc(
    scores: OutOfSampleScores, class_indices: np.ndarray, strata: np.ndarray, group_codes: np.ndarray
) -> tuple[float, float, float]:
    """Return `(auc, low, high)` over the pairs in `scores` that share a stratum and a model, or NaN if there are none.

    `class_indices`, `strata` and `group_codes` have one element per row of the dataset. Pairs from different models
    would be biased: holding out one of a batch's few cases lowers the predicted probability for that batch.
    """
    cell_indices = factorize_values(
        factorize_values(scores.fit_ids) * len(strata) + strata[scores.row_indices]
    )
    class_estimates = []
    for c, class_scores in enumerate(compute_ranking_scores(scores.probabilities).T):
        positive_mask = class_indices[scores.row_indices] == c
        positive_counts, negative_counts = (
            np.bincount(cell_indices, positive_mask),
            np.bincount(cell_indices, ~positive_mask),
        )
        if pair_count := positive_counts @ negative_counts:
            ranks = pd.Series(class_scores).groupby(cell_indices).rank().to_numpy()
            u_statistic = ranks[positive_mask].sum() - positive_counts @ (positive_counts + 1) / 2
            # The null variance of the Mann-Whitney statistic, assuming perfectly correlated scores within a group.
            pair_fractions = (
                np.bincount(
                    group_codes[scores.row_indices],
                    np.where(positive_mask, negative_counts[cell_indices], positive_counts[cell_indices]),
                )
                / pair_count
            )
            class_estimates.append(
                (u_statistic / pair_count, (pair_fractions @ pair_fractions + 1 / pair_count) / 12)
            )
    if not class_estimates:
        return np.nan, np.nan, np.nan
    auc, variance = np.mean(class_estimates, axis=0)
    return auc, *compute_wilson_interval(auc, 1 / (4 * CV_VARIANCE_INFLATION * variance))
