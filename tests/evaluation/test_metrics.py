import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics as skm

from srsflow.evaluation import metrics
from srsflow.evaluation.auc import build_weighted_auc_function


def make_predictions(row_count, classes, seed):
    rng = np.random.default_rng(seed)
    true_indices = rng.integers(len(classes), size=row_count)
    votes = (
        rng.integers(1, 5, (row_count, len(classes))) + 2 * np.eye(len(classes))[true_indices]
    )  # with many ties
    return np.array(classes, object)[true_indices], pd.DataFrame(
        votes / votes.sum(axis=1)[:, None], columns=classes
    )


def get_overall_metrics(table, column="value"):
    return table[table["class"].isna()].set_index("metric")[column]


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c", "d"]])
def test_metric_table_matches_scikit_learn(classes):
    labels, probabilities = make_predictions(200, classes, 0)
    predicted = probabilities.idxmax(axis=1)
    table = metrics.metric_table(labels, probabilities)
    precision, recall, f1, _ = skm.precision_recall_fscore_support(labels, predicted, average="macro")
    expected = {
        "accuracy": skm.accuracy_score(labels, predicted),
        "balanced_accuracy": skm.balanced_accuracy_score(labels, predicted),
        "mcc": skm.matthews_corrcoef(labels, predicted),
        "precision": precision,
        "false_discovery_rate": 1 - precision,
        "sensitivity": recall,
        "f1": f1,
        "log_loss": skm.log_loss(labels, probabilities),
        "roc_auc": skm.roc_auc_score(pd.get_dummies(labels), probabilities),
        "pr_auc": skm.average_precision_score(pd.get_dummies(labels), probabilities),
    }
    assert get_overall_metrics(table)[list(expected)].to_dict() == pytest.approx(expected)
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()
    class_b_metrics = table[table["class"] == "b"].set_index("metric")["value"]
    assert class_b_metrics["specificity"] == pytest.approx(skm.recall_score(labels != "b", predicted != "b"))
    assert class_b_metrics["false_positive_rate"] == pytest.approx(1 - class_b_metrics["specificity"])
    assert class_b_metrics["negative_predictive_value"] == pytest.approx(
        skm.precision_score(labels != "b", predicted != "b")
    )
    assert class_b_metrics["mcc"] == pytest.approx(skm.matthews_corrcoef(labels == "b", predicted == "b"))
    with_positive = metrics.metric_table(labels, probabilities, positive="b", seed=None)
    assert get_overall_metrics(with_positive)["specificity"] == class_b_metrics["specificity"]


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auc_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    positive, score, group = rng.random(90) < 0.3, rng.integers(12, size=90) / 3, np.arange(90) // 3
    weights = rng.poisson(1.0, (30, 3)).astype(float)
    aucs = build_weighted_auc_function(positive, score, group)(weights)
    for name, reference in {"roc_auc": skm.roc_auc_score, "pr_auc": skm.average_precision_score}.items():
        expected = [reference(positive, score, sample_weight=column[group]) for column in weights.T]
        assert aucs[name] == pytest.approx(expected)


def test_duplicating_rows_within_groups_preserves_interval_width():
    labels, probabilities = make_predictions(80, ["a", "b"], 1)
    rows = np.repeat(np.arange(80), 9)

    def compute_interval_width(rows, groups):
        table = metrics.metric_table(labels[rows], probabilities.iloc[rows], groups=groups)
        return get_overall_metrics(table, "high")["roc_auc"] - get_overall_metrics(table, "low")["roc_auc"]

    assert compute_interval_width(rows, rows) == pytest.approx(compute_interval_width(np.arange(80), None))
    assert compute_interval_width(rows, None) < 0.5 * compute_interval_width(rows, rows)


def test_auc_intervals_cover_true_auc():
    rng, positive = np.random.default_rng(0), np.arange(100) < 40
    true_auc = 0.7602  # of two unit-variance Gaussians whose means differ by 1
    tables = [metrics.build_auc_table(positive, positive + rng.normal(size=100)).iloc[0] for _ in range(60)]
    assert sum(row["low"] < true_auc < row["high"] for row in tables) >= 52


def test_perfect_accuracy_on_few_rows_uses_wilson_interval():
    labels = np.repeat(["a", "b"], 8)
    table = metrics.metric_table(labels, pd.get_dummies(labels))
    assert get_overall_metrics(table)["accuracy"] == 1
    assert get_overall_metrics(table, "low")["accuracy"] == pytest.approx(
        binomtest(16, 16).proportion_ci(method="wilson").low
    )
    assert 0.6 < get_overall_metrics(table, "low")["roc_auc"] < 0.8
    assert not (table["low"] == table["high"]).any()


def test_class_with_three_rows_has_wide_intervals():
    labels, probabilities = make_predictions(90, ["a", "b", "c"], 0)
    labels[np.flatnonzero(labels == "c")[3:]] = "a"
    table = metrics.metric_table(labels, probabilities)
    width = (table["high"] - table["low"])[table["class"] == "c"].set_axis(
        table["metric"][table["class"] == "c"]
    )
    assert width["sensitivity"] > 0.55
    assert width["pr_auc"] > 0.55


def test_metric_table_counts_missing_prediction_as_error_and_skips_empty_class():
    labels, predicted = np.array(list("aabb"), object), np.array(["a", None, "b", "b"], object)
    probabilities = pd.DataFrame(
        {"a": [0.8, 0.4, 0.1, 0.1], "b": [0.1, 0.3, 0.8, 0.8], "c": [0.1, 0.3, 0.1, 0.1]}
    )
    table = metrics.metric_table(labels, probabilities, predicted=predicted)
    assert get_overall_metrics(table)[["accuracy", "balanced_accuracy", "roc_auc"]].tolist() == [
        0.75,
        0.75,
        1,
    ]
    confusion = metrics.build_confusion_table(labels, predicted, ["a", "b", "c"]).set_index(
        ["true", "predicted"]
    )
    assert confusion.loc[("a", metrics.NO_PREDICTION_LABEL)].tolist() == [1, 0.5]


def test_mean_roc_auc_preserves_order_of_saturated_probabilities():
    probabilities = pd.DataFrame({"a": 1.0, "b": [1e-90, 1e-80, 1e-40, 1e-30]})
    assert metrics.compute_mean_roc_auc(np.array(list("aabb")), probabilities) == 1


def test_downsampled_curve_preserves_auc():
    rng = np.random.default_rng(0)
    positive = rng.random(20_000) < 0.2
    roc = metrics.build_curve_table(positive, positive + rng.normal(size=20_000)).query("curve == 'roc'")
    assert len(roc) <= metrics.MAX_CURVE_POINTS
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(roc["area"].iloc[0], abs=1e-3)
