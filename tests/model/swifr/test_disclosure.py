"""A target row's values must not be computable from model.json.

Most tests change the target value and require identical parameters, so that the value cannot be solved for.
"""

import json

import numpy as np
import pandas as pd
import pytest

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.model.ensemble.design_matrix import DesignMatrixEncoder
from srsflow.model.swifr.disclosure import find_similar_subsets, smooth_small_counts
from srsflow.model.swifr.em import MEAN_X, VAR_X, WEIGHT


def generate_table(row_count=200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 10, (row_count, 2)).round(), columns=["x", "y"])
    return table, np.where(np.arange(row_count) % 2, "well", "ill").astype(object)


def save_document(table, labels, directory, groups=None):
    SwifrClassifier(calibrate=False).fit(table, labels, groups=groups).save(directory / "m.json")
    return json.loads((directory / "m.json").read_text())


def get_mixtures(document, class_name):
    return [entry for entry in document["marginals"] + document["pairs"] if entry["class"] == class_name]


@pytest.mark.parametrize("row_count", [24, 200])
@pytest.mark.parametrize("sign", [1, -1])
def test_outlier_value_does_not_change_the_model(row_count, sign, tmp_path):
    table, labels = generate_table(row_count)
    documents = []
    for value in (7311, 7312, 7340):
        table.loc[0, "x"] = sign * value
        documents.append(save_document(table, labels, tmp_path))
    assert documents[0] == documents[1] == documents[2]


@pytest.mark.parametrize("values", [(62, 63), (7311, 7340)])
def test_value_of_a_class_of_one_row_does_not_change_the_model(values, tmp_path):
    table, labels = generate_table()
    labels[0], documents = "rare", []
    for value in values:
        table.loc[0, "x"] = value
        documents.append(save_document(table, labels, tmp_path))
    assert documents[0] == documents[1]


def test_column_with_two_observed_values_is_excluded(tmp_path, caplog):
    table, labels = generate_table()
    table.loc[[3, 4], "dose"] = [41.7, 43.9]
    assert save_document(table, labels, tmp_path)["attributes"] == ["x", "y"]
    assert "'dose'" in caplog.text


def test_difference_of_means_does_not_disclose_the_only_incomplete_row(tmp_path):
    table, labels = generate_table()
    table.loc[0] = [73.21, np.nan]
    marginal, _, pair = get_mixtures(save_document(table, labels, tmp_path), "ill")
    marginal_sum = 100 * np.dot(marginal["weights"], marginal["means"])
    assert marginal_sum == pytest.approx(table["x"][::2].sum())
    pair_mean = np.dot(pair["weights"], pair["means"])[0]
    assert abs(marginal_sum - 99 * pair_mean - 73.21) > 1
    assert abs(marginal_sum - 95 * pair_mean - 73.21) > 100


@pytest.mark.parametrize("target_level", ["c", None])
def test_level_means_do_not_disclose_the_only_excluded_row(target_level, tmp_path):
    table, labels = generate_table()
    table["site"] = np.tile(["a", "a", "b", "b"], 50)
    table.loc[1:20:2, "site"] = "c"
    table.loc[0, ["x", "site"]] = [73.21, target_level]
    entries = get_mixtures(save_document(table, labels, tmp_path), "ill")
    pair = next(entry for entry in entries if entry.get("attributes") == ["x", "site"])
    class_mean = table["x"][::2].mean()
    level_means = [mean for mean, _ in pair["means"] if abs(mean - class_mean) > 1e-4]
    assert len(level_means) == 2
    assert abs(100 * class_mean - np.dot([49, 50], level_means) - 73.21) > 1


def test_smooth_small_counts_makes_counts_of_one_and_zero_indistinguishable():
    with_row, without_row = np.array([[1, 40], [30, 52]]), np.array([[0, 41], [31, 51]])
    np.testing.assert_array_equal(smooth_small_counts(with_row), smooth_small_counts(without_row))


def test_smooth_small_counts_preserves_the_margins():
    table = np.random.default_rng(0).poisson(4, (3, 7))
    for axis in (0, 1):
        np.testing.assert_allclose(smooth_small_counts(table).sum(axis), table.sum(axis))


def generate_combinations(counts):
    """Return two categories with the contingency table `counts`, as level indices of shape (rows, 2)."""
    return np.repeat(list(np.ndindex(np.shape(counts))), np.ravel(counts), axis=0).astype(float)


SAME_MARGINS = [
    ([[1, 40], [30, 52]], [[0, 41], [31, 51]]),
    ([[31, 1, 0], [0, 32, 1], [1, 0, 33]], [[31, 0, 1], [1, 32, 0], [0, 1, 33]]),
]


@pytest.mark.parametrize("tables", SAME_MARGINS)
def test_combination_of_one_row_does_not_change_the_mixtures(tables, tmp_path):
    frames = [
        pd.DataFrame(generate_combinations(counts), columns=["a", "b"]).map("v{:g}".format)
        for counts in tables
    ]
    first, second = (save_document(frame, np.zeros(len(frame), int), tmp_path) for frame in frames)
    assert first == second


@pytest.mark.parametrize("tables", SAME_MARGINS)
def test_combination_of_one_row_does_not_change_the_precision_matrix(tables):
    first, second = (
        DesignMatrixEncoder.fit(
            generate_combinations(counts), np.zeros(np.sum(counts), int), np.array(np.shape(counts))
        )
        for counts in tables
    )
    np.testing.assert_allclose(first.precision, second.precision, rtol=1e-4)


def test_regression_has_no_product_for_a_combination_of_one_row():
    table = pd.DataFrame(generate_combinations([[1, 40], [30, 52]]), columns=["a", "b"])
    table["x"] = np.random.default_rng(0).normal(size=len(table))
    products = (
        ReliableClassifier().fit(table, table.index % 2).model_.classifier.logistic.interaction_weights[0]
    )
    assert products[0, 1] == 0
    assert products[0, 2] != 0


@pytest.mark.parametrize("value", [110, 7311])
def test_subject_with_repeated_rows_gets_no_component(value):
    table, labels = generate_table(400)
    subjects = np.arange(400) // 16 * 2 + np.arange(400) % 2
    table.loc[subjects == 0, "x"] = value + np.arange(8) % 2
    mixtures = SwifrClassifier(calibrate=False).fit(table, labels, groups=subjects).model_.aode.mixtures
    assert mixtures[0, 0, 0][:, MEAN_X].max() < 80
    assert mixtures[0, 0, 1][:, MEAN_X].max() < 80


def test_level_of_one_subject_in_a_class_gets_no_mean():
    table, labels = generate_table(400)
    subjects = np.arange(400) // 16 * 2 + np.arange(400) % 2
    table["site"] = np.where((subjects == 0) | (subjects % 4 == 1), "a", "b")
    table.loc[subjects == 0, "x"] = 75
    mixtures = SwifrClassifier(calibrate=False).fit(table, labels, groups=subjects).model_.aode.mixtures
    assert mixtures[0, 0, 2][:, MEAN_X].max() < 70
    assert mixtures[0, 2, 2][0, WEIGHT] < 5 / 200


def test_class_of_one_subject_is_shrunk_towards_the_other_classes():
    table, labels = generate_table(400)
    subjects = np.arange(400) // 8
    labels[subjects == 0], table.loc[subjects == 0, "x"] = "rare", 75
    mixture = (
        SwifrClassifier(calibrate=False).fit(table, labels, groups=subjects).model_.aode.mixtures[1, 0, 0]
    )
    assert mixture[0, MEAN_X] < 60
    assert mixture[0, VAR_X] > 50


@pytest.mark.parametrize("row_count", [60, 68, 76, 94])
def test_rounded_counts_do_not_flag_a_common_combination(row_count, tmp_path):
    labels = np.arange(row_count) % 2
    table = pd.DataFrame(
        {"a": np.where(labels, "p", "q"), "b": np.where(labels | (np.arange(row_count) % 3 == 0), "r", "s")}
    )
    SwifrClassifier().fit(table, labels).save(tmp_path / "m.json")
    assert SwifrClassifier.load(tmp_path / "m.json").score_table(table)["reliable"].all()


def test_find_similar_subsets_equals_pairwise_comparison():
    masks = np.random.default_rng(0).random((12, 131)) < 0.5
    masks[:6] = masks[0] ^ (np.arange(131) >= np.array([[131], [130], [127], [123], [100], [100]]))
    expected = [any(0 < (mask != other).sum() <= 3 for other in masks) for mask in masks]
    assert sum(expected) == 3
    assert find_similar_subsets(masks, 3).tolist() == expected
