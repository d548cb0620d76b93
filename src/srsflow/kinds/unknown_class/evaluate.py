"""The result tables of the kind `unknown_class`."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from srsflow.evaluation.feature_selection import select_top_attributes
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import build_auc_table, build_curve_table, compute_roc_auc, stack_tables
from srsflow.evaluation.splits import encode_groups, subsample_rows
from srsflow.kinds.common.training import get_model_path
from srsflow.kinds.unknown_class.detectors import fit_detectors
from srsflow.kinds.unknown_class.kind import plan_fits
from srsflow.kinds.unknown_class.names import (
    COMBINED_METHOD,
    MASKED_FRACTIONS,
    MIN_CONFIDENT_PROBABILITY,
    NO_UNKNOWN_CLASS,
    RELIABILITY_METHOD,
    SRS_METHOD,
    SRSFLOW_METHODS,
)
from srsflow.kinds.unknown_class.settings import Settings
from srsflow.model.fitted_model import FittedModel
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

MAX_MASKED_ROWS_PER_CLASS = (
    100  # per split; limited because each missing-value pattern is calibrated separately
)


def build_result_tables(
    data: Dataset, split: pd.DataFrame, scores: pd.DataFrame, model_directory: str, settings: Settings
) -> dict[str, pd.DataFrame]:
    """Return the result tables by file stem, and for the figures the first split's `points` and `curves`.

    `scores` are those of the test rows of `split` in `data`. The fits of `settings` are loaded from `model_directory`.
    """
    fit_plan = plan_fits(data.classes, settings)
    groups = encode_groups(compute_split_groups(data), len(data.frame))
    training_indices = dict(list(split[split["set"] == "train"].groupby("fit")["row"]))
    parts, masked_scores = {}, {}
    for fit, rows in scores.dropna(subset=SRS_METHOD).groupby("fit", sort=False):
        training_data, test_indices = (
            data.select_rows(training_indices[fit].to_numpy()),
            rows["row"].to_numpy(),
        )
        values = training_data.frame[select_top_attributes(training_data, settings)].dropna(axis=1, how="all")
        seed, test_values = derive_seed(settings.seed, fit), data.frame[values.columns].iloc[test_indices]
        score_detectors = fit_detectors(values, seed, fit_plan[fit][0])
        detector_scores = score_detectors(test_values)
        model = load_model(get_model_path(model_directory, fit))
        combined_model = model.add_neighbour_score()
        if (unknown := fit_plan[fit][1]) != NO_UNKNOWN_CLASS:
            subsample = test_values.iloc[
                subsample_rows(
                    data.labels[test_indices], max_rows_per_class=MAX_MASKED_ROWS_PER_CLASS, seed=seed
                )
            ]
            for fraction in MASKED_FRACTIONS:
                masked_values = mask_random_cells(subsample, fraction, derive_seed(seed, "gaps", fraction))
                seen_class_mask = data.labels[masked_values.index] != unknown
                masked_scores[fraction, *fit_plan[fit]] = _compute_srsflow_scores(
                    model, combined_model, masked_values
                ).assign(**score_detectors(masked_values), known=seen_class_mask)
        detector_scores = {
            COMBINED_METHOD: _compute_srsflow_scores(model, combined_model, test_values)[
                COMBINED_METHOD
            ].to_numpy(),
            **detector_scores,
        }
        probabilities = rows[[f"P({name})" for name in data.classes if name != unknown]]
        parts[fit_plan[fit]] = rows[["row", "predicted", "reliable", SRS_METHOD, RELIABILITY_METHOD]].assign(
            **detector_scores,
            **{"class": data.labels[test_indices]},
            P=probabilities.max(axis=1),
            group=groups[test_indices],
        )
    methods = [SRS_METHOD, RELIABILITY_METHOD, *detector_scores]
    points = stack_tables(parts, "split", "unknown").assign(
        known=lambda rows: rows["class"] != rows["unknown"]
    )
    first_split_points, excluded_class_points = (
        points[points["split"] == 1],
        points[points["unknown"] != NO_UNKNOWN_CLASS],
    )
    auc_values = compute_auc_by_split(excluded_class_points, methods)
    first_split_auc, curves = compute_first_split_auc(
        excluded_class_points[excluded_class_points["split"] == 1], methods, settings.seed
    )
    auc_by_fraction = {0.0: auc_values} | {
        fraction: compute_auc_by_split(rows, methods)
        for fraction, rows in stack_tables(masked_scores, "missing", "split", "unknown").groupby("missing")
    }
    auc_summary = _aggregate_splits(auc_values.set_index(["unknown", "method"])["auc"], ["unknown", "method"])
    grouped_auc = stack_tables(auc_by_fraction, "missing").groupby(
        ["missing", "method", "split"], sort=False
    )["auc"]
    return {
        "auc": auc_summary.reset_index().merge(first_split_auc, how="left")[
            ["unknown", "method", *first_split_auc.columns[2:], *auc_summary]
        ],
        "auc_splits": auc_values,
        "auc_missing": _aggregate_splits(grouped_auc.mean(skipna=False), ["missing", "method"]).reset_index(),
        "flagged": compute_flagged_fractions(excluded_class_points),
        "srs_tests": compare_srs_by_class(first_split_points, data.classes),
        "sample_sizes": build_sample_size_table(data, split, first_split_points, fit_plan),
        "points": first_split_points.drop(columns=["split", "group"]),
        "curves": curves,
    }


def _compute_srsflow_scores(
    model: FittedModel, combined_model: FittedModel, rows: pd.DataFrame
) -> pd.DataFrame:
    encoded = model.encode_table(rows)
    scores = model.compute_scores(encoded.matrix)
    columns = (
        scores.srs,
        model.compute_reliability(encoded, scores),
        combined_model.compute_reliability(encoded, scores),
    )
    return pd.DataFrame(dict(zip(SRSFLOW_METHODS, columns, strict=True)), rows.index)


def mask_random_cells(values: pd.DataFrame, fraction: float, seed: int) -> pd.DataFrame:
    """Mask each cell of `values` with probability `fraction`, using `seed`. Each row retains at least one value."""
    draws = np.where(values.isna(), -1, np.random.default_rng(seed).random(values.shape))
    return values.mask((draws < fraction) & (draws < draws.max(axis=1, keepdims=True)))


def _aggregate_splits(auc_values: pd.Series, group_columns: list[str]) -> pd.DataFrame:
    return auc_values.groupby(group_columns, sort=False).agg(mean="mean", sd="std", splits="count")


def _get_labels_and_scores(rows: pd.DataFrame, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the known-class mask and the scores of `method`. A missing score ranks as least typical."""
    score = rows[method]
    return rows["known"].to_numpy(), score.fillna(score.min() - 1).to_numpy()


def compute_auc_by_split(points: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """Return the ROC AUC for known against unknown `points`, by excluded class, split and each of `methods`."""
    auc_values = [
        (
            unknown,
            method,
            split_number,
            compute_roc_auc(*_get_labels_and_scores(rows, method)) if rows[method].notna().any() else np.nan,
        )
        for (unknown, split_number), rows in points.groupby(["unknown", "split"], sort=False)
        for method in methods
    ]
    return pd.DataFrame(auc_values, columns=["unknown", "method", "split", "auc"])


def compute_first_split_auc(
    points: pd.DataFrame, methods: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the ROC AUC with its bootstrap interval (from `seed`) and the ROC curve of `methods` on `points`."""
    auc_values, curves = {}, {}
    for unknown, rows in points.groupby("unknown", sort=False):
        for method in rows[methods].dropna(axis=1, how="all"):
            seen_class_mask, score = _get_labels_and_scores(rows, method)
            auc_table = build_auc_table(seen_class_mask, score, groups=rows["group"].to_numpy(), seed=seed)
            auc_values[unknown, method] = auc_table.query("metric == 'roc_auc'").drop(columns="metric")
            curves[unknown, method] = build_curve_table(seen_class_mask, score).query("curve == 'roc'")
    first_split_auc = stack_tables(auc_values, "unknown", "method").rename(columns={"value": "first_split"})
    return first_split_auc, stack_tables(curves, "unknown", "method")


def compute_flagged_fractions(points: pd.DataFrame) -> pd.DataFrame:
    """Return the confident, flagged and undecided fractions of the known and the unknown `points`."""
    indicators = pd.DataFrame(
        {
            "unknown": points["unknown"],
            "rows_of": np.where(points["known"], "known", "unknown"),
            "confident": points["P"] > MIN_CONFIDENT_PROBABILITY,
            "flagged": ~points["reliable"].fillna(True).astype(bool),
            "undecided": points["reliable"].isna(),
        }
    )
    return indicators.groupby(["unknown", "rows_of"], as_index=False).mean()


def compare_srs_by_class(points: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Return Mann-Whitney tests of the SRS of `points` for each pair of `classes`.

    Rows of one group are not independent, so each group contributes its mean per class.
    """
    tests = []
    for unknown, rows in points.groupby("unknown", sort=False):
        by_class = dict(list(rows.groupby(["class", "group"])[SRS_METHOD].mean().groupby("class")))
        for pair in combinations([name for name in classes if name in by_class], 2):
            class_a, class_b = sorted(pair, key=lambda name: name != unknown)
            srs_a, srs_b = by_class[class_a].to_numpy(), by_class[class_b].to_numpy()
            comparison = "all trained" if unknown == NO_UNKNOWN_CLASS else "two known"
            if class_a == unknown:
                comparison = "unknown with known"
            tests.append(
                (
                    unknown,
                    comparison,
                    class_a,
                    class_b,
                    np.median(srs_a) - np.median(srs_b),
                    *mannwhitneyu(srs_a, srs_b),
                )
            )
    return pd.DataFrame(
        tests, columns=["unknown", "compares", "class_a", "class_b", "median_difference", "U", "p"]
    )


def build_sample_size_table(
    data: Dataset, split: pd.DataFrame, points: pd.DataFrame, fit_plan: Mapping[str, tuple[int, str]]
) -> pd.DataFrame:
    """Count the rows of `data` by class and set, for the fits of `split` that `fit_plan` assigns to the first split.

    Test rows that are not in `points` are counted as `without_values`.
    """

    def count_by_class(rows: pd.Series) -> pd.Series:
        return pd.Series(data.labels[rows]).value_counts().reindex(data.classes, fill_value=0)

    sizes = {}
    for fit, rows in split.groupby("fit", sort=False):
        split_number, unknown = fit_plan[fit]
        if split_number == 1:
            columns = {"in_table": count_by_class(data.frame.index)}
            columns |= {name: count_by_class(part) for name, part in rows.groupby("set", sort=False)["row"]}
            columns["without_values"] = columns["test"] - count_by_class(
                points["row"][points["unknown"] == unknown]
            )
            sizes[unknown] = pd.DataFrame(columns).rename_axis("class").reset_index()
    return stack_tables(sizes, "unknown")
