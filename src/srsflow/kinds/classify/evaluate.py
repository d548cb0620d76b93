"""The result tables of the kind `classify`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION
from srsflow.evaluation.confounding import OutOfSampleScores, build_confounding_table
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import (
    build_class_curve_table,
    build_confusion_table,
    get_class_probabilities,
    metric_table,
    stack_tables,
)
from srsflow.evaluation.splits import encode_groups
from srsflow.kinds.classify.names import CV_SPLIT, FINAL_FIT, TEST_SPLIT, find_primary_model
from srsflow.kinds.classify.trust import count_rejection_reasons, summarise_trusted_predictions
from srsflow.kinds.common.summary import format_estimates
from srsflow.model.file_scoring import concatenate_columns
from srsflow.numerics.proportions import estimate_proportion
from srsflow.preprocessing.relevance import compute_relevance
from srsflow.tables.dataset import Dataset
from srsflow.tables.disclosure_control import compute_smoothed_quantiles
from srsflow.tables.table import MIN_DISCLOSED_COUNT

MAIN_METRICS = ["roc_auc", "balanced_accuracy", "accuracy", "mcc", "log_loss"]
CLASS_METRICS = ["sensitivity", "specificity", "precision", "roc_auc", "pr_auc"]


def build_result_tables(
    data: Dataset, scores: pd.DataFrame, seed: int, max_error: float
) -> dict[str, pd.DataFrame]:
    """Return the result tables by file stem, from each model's out-of-sample `scores` of `data`.

    Cross-validation folds are pooled. `seed` seeds the bootstrap; `max_error` is reported as the column `limit`.
    """
    groups = encode_groups(compute_split_groups(data), len(data.frame))
    scores = scores.assign(split=np.where(scores["set"] == TEST_SPLIT, TEST_SPLIT, CV_SPLIT))
    metrics, confusion, curves, reliable, coverage, trusted, rejections = {}, {}, {}, {}, {}, {}, {}
    primary_model, model_order = find_primary_model(scores["model"].unique()), list(scores["model"].unique())
    parts = scores.sort_values("row").groupby(["model", "split"])
    for (model, split), rows in sorted(parts, key=lambda part: model_order.index(part[0][0])):
        labels, row_groups, predicted = (
            data.labels[rows["row"]],
            groups[rows["row"]],
            rows["predicted"].to_numpy(),
        )
        probabilities = get_class_probabilities(rows, data.classes).fillna(0)
        inflation = CV_VARIANCE_INFLATION if split == CV_SPLIT else 1
        metrics[model, split] = metric_table(
            labels,
            probabilities,
            predicted=predicted,
            groups=row_groups,
            seed=seed,
            variance_inflation=inflation,
        )
        confusion[model, split] = build_confusion_table(labels, predicted, data.classes)
        curves[model, split] = build_class_curve_table(labels, probabilities)
        if model == primary_model:
            trusted[split] = summarise_trusted_predictions(
                rows, labels, data.classes, row_groups, inflation
            ).assign(limit=max_error)
            rejections[split] = count_rejection_reasons(rows, labels)
            reliable[split] = compute_accuracy_by_reliability(
                predicted == labels, rows["reliable"], row_groups, inflation
            )
            for name, score in {"reliability": rows["reliability"], "P": probabilities.max(axis=1)}.items():
                coverage[split, name] = compute_coverage_curve(predicted == labels, score.to_numpy())
    table, primary_scores = stack_tables(metrics, "model", "split"), scores[scores["model"] == primary_model]
    overall = table[table["class"].isna()].drop(columns="class")
    out_of_sample_scores = OutOfSampleScores(
        primary_scores["row"].to_numpy(),
        primary_scores["fit"].to_numpy(),
        get_class_probabilities(primary_scores, data.classes).fillna(0).to_numpy(),
    )
    return {
        "trusted_calls": stack_tables(trusted, "split"),
        "reasons": stack_tables(rejections, "split"),
        "metrics": overall,
        "class_metrics": table.dropna(subset="class"),
        "summary": summarise_models(overall),
        "classes": summarise_classes(
            metrics[primary_model, TEST_SPLIT], confusion[primary_model, TEST_SPLIT]
        ),
        "confusion": stack_tables(confusion, "model", "split"),
        "curves": stack_tables(curves, "model", "split"),
        "reliable_calls": stack_tables(reliable, "split"),
        "coverage": stack_tables(coverage, "split", "kept_by"),
        "predictions": build_prediction_table(data, primary_scores),
        "confounding": build_confounding_table(data, out_of_sample_scores, groups),
    }


def compute_accuracy_by_reliability(
    correct_mask: np.ndarray, reliable: pd.Series, groups: np.ndarray, variance_inflation: float
) -> pd.DataFrame:
    """Return the mean of `correct_mask` with its 95% interval, overall and by value of `reliable`.

    `groups` and `variance_inflation` are as in `estimate_proportion`. All arrays have shape (rows,).
    """
    statuses = reliable.map({True: "reliable", False: "unreliable"}).fillna("undecided").to_numpy()
    subsets = {"all": np.ones(len(correct_mask), bool)} | {
        status: statuses == status for status in ("reliable", "unreliable", "undecided")
    }
    records = [
        (
            name,
            mask.sum(),
            mask.mean(),
            *estimate_proportion(correct_mask[mask], groups[mask], variance_inflation),
        )
        for name, mask in subsets.items()
        if mask.any()
    ]
    return pd.DataFrame(records, columns=["calls", "rows", "share", "accuracy", "low", "high"])


def compute_coverage_curve(correct_mask: np.ndarray, score: np.ndarray) -> pd.DataFrame:
    """Return the coverage and the mean of `correct_mask` for thresholds on `score`, from all rows to the top 10%.

    Both have shape (rows,). A threshold is the mean of MIN_DISCLOSED_COUNT scores, because an unsmoothed quantile
    would disclose one row's score.
    """
    score = np.nan_to_num(score)
    fractions = np.linspace(0.05, 0.9, 18).tolist()
    thresholds = np.union1d(
        0.0, compute_smoothed_quantiles(score, fractions) if len(score) >= MIN_DISCLOSED_COUNT else []
    )
    records = [
        (threshold, (retained_mask := score >= threshold).mean(), correct_mask[retained_mask].mean())
        for threshold in thresholds
    ]
    curve = pd.DataFrame(records, columns=["threshold", "coverage", "accuracy"])
    return curve.drop_duplicates("coverage", keep="last", ignore_index=True)


def _format_metric_table(metrics: pd.DataFrame, index: list[str], names: list[str]) -> pd.DataFrame:
    """Return one column per metric in `names`, with cells such as "0.912 (0.874 to 0.951)"."""
    return metrics.assign(text=format_estimates(metrics, 3)).pivot(
        index=index, columns="metric", values="text"
    )[names]


def summarise_models(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return the formatted `metrics` by model and split, in descending order of cross-validated ROC AUC."""
    cv_auc = metrics[(metrics["split"] == CV_SPLIT) & (metrics["metric"] == "roc_auc")]
    order = cv_auc.sort_values("value", ascending=False, kind="stable")["model"]
    return _format_metric_table(metrics, ["model", "split"], MAIN_METRICS).loc[list(order)].reset_index()


def summarise_classes(metrics: pd.DataFrame, confusion: pd.DataFrame) -> pd.DataFrame:
    """Return one row per class: its row count from `confusion`, and its formatted `metrics`."""
    row_counts = confusion.groupby("true", sort=False)[["rows"]].sum().rename_axis("class")
    return row_counts.join(
        _format_metric_table(metrics.dropna(subset="class"), ["class"], CLASS_METRICS)
    ).reset_index()


def build_prediction_table(data: Dataset, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the label and identifier columns of `data`, with each row's out-of-sample `scores`."""
    results = scores.set_index("row").reindex(data.frame.index).drop(columns=["model", "set", "split"])
    metadata = data.frame.drop(columns=data.attributes)
    return concatenate_columns(metadata, results.rename(columns={"fit": "scored_by"})).to_pandas()


def build_attribute_table(data: Dataset, attributes_by_fit: Mapping[str, list[str]]) -> pd.DataFrame:
    """Return the relevance, missing fraction in `data` and usage of each attribute in `attributes_by_fit`."""
    fold_counts = pd.Series(
        [name for fit in attributes_by_fit if fit.startswith("fold") for name in attributes_by_fit[fit]]
    ).value_counts()
    names = list(dict.fromkeys([*attributes_by_fit[FINAL_FIT], *fold_counts.index]))
    columns = {
        "attribute": names,
        "relevance": compute_relevance(data.frame[names], data.labels),
        "share_missing": data.frame[names].isna().mean().to_numpy(),
        "folds": fold_counts.reindex(names, fill_value=0).to_numpy(),
        "in_final_model": np.isin(names, attributes_by_fit[FINAL_FIT]),
    }
    return pd.DataFrame(columns).sort_values("relevance", ascending=False)
