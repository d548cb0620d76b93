from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.evaluation.feature_selection import rank_attributes, select_top_attributes
from srsflow.evaluation.leakage import validate_split
from srsflow.kinds.classify import kind as classify
from srsflow.kinds.classify.comparison import compare_models
from srsflow.kinds.classify.evaluate import build_result_tables, compute_coverage_curve
from srsflow.kinds.classify.learning_curves import compute_learning_curves
from srsflow.kinds.classify.names import CLASSIFIER_DISPLAY_NAMES, DEVELOPMENT_FIT
from srsflow.kinds.classify.summary import build_summary
from srsflow.kinds.classify.trust import score_ensemble_members
from srsflow.model.settings import WidthSettings

MODELS = ["naive_bayes", "logistic_regression", "svm", "random_forest", "neural_network"]


@pytest.fixture(scope="session")
def evaluate_classifier(make_kind_settings, fit_kind):
    def train_and_evaluate(data, directory, **changes):
        settings = make_kind_settings(classify, **changes)
        split, scores = fit_kind(classify, data, settings, directory)
        others = [compare_models(data, split, settings, 1)[0]] if settings.compare else []
        primary_scores = scores.assign(model=CLASSIFIER_DISPLAY_NAMES[settings.classifier])
        members = score_ensemble_members(data, primary_scores, str(directory))
        return build_result_tables(
            data, pd.concat([primary_scores, *members, *others]), 0, settings.max_error
        )

    return train_and_evaluate


def get_roc_aucs(tables):
    return tables["metrics"].query("metric == 'roc_auc'").set_index(["split", "model"])["value"]


@pytest.mark.slow
def test_shuffled_labels_and_1000_noise_features_give_chance_performance(
    make_gaussian_dataset, evaluate_classifier, tmp_path
):
    data = make_gaussian_dataset([100, 100], 1000, shift=2)
    data = replace(data, frame=data.frame.assign(y=np.random.default_rng(0).permutation(data.labels)))
    nested_auc = get_roc_aucs(
        evaluate_classifier(data, tmp_path / "honest", max_attributes=20, folds=3, compare=MODELS[:3])
    )
    # 2.5 standard errors of a ROC AUC, on 150 and on 50 rows.
    assert (nested_auc["cross_validation"] - 0.5).abs().max() < 0.12
    assert (nested_auc["test"] - 0.5).abs().max() < 0.21
    # Positive control: the same feature selection on all rows does leak.
    preselected = replace(data, attributes=select_top_attributes(data, WidthSettings(max_attributes=20)))
    assert (
        get_roc_aucs(evaluate_classifier(preselected, tmp_path / "leaky", folds=3))["cross_validation"].min()
        > 0.7
    )


def test_cross_validation_and_tuning_are_independent_of_test_rows(
    make_gaussian_dataset, evaluate_classifier, tmp_path
):
    data, settings = (
        make_gaussian_dataset([30, 30], 12, shift=1, missing=0.1),
        {"max_attributes": 3, "folds": 2, "compare": MODELS[1:3]},
    )
    before = evaluate_classifier(data, tmp_path / "before", **settings)
    frame = data.frame.copy()
    frame.loc[before["predictions"]["scored_by"] == DEVELOPMENT_FIT, data.attributes] *= -50
    after = evaluate_classifier(replace(data, frame=frame), tmp_path / "after", **settings)
    pd.testing.assert_frame_equal(*(t["metrics"].query("split != 'test'") for t in (before, after)))
    assert (get_roc_aucs(after)["test"] != get_roc_aucs(before)["test"]).all()


@pytest.mark.slow
def test_every_model_detects_rare_class_with_missing_values(
    make_gaussian_dataset, evaluate_classifier, tmp_path
):
    data, equal_priors = make_gaussian_dataset([150, 16], 4, shift=3, missing=0.05), {"c0": 0.5, "c1": 0.5}
    tables = evaluate_classifier(data, tmp_path, folds=2, compare=MODELS, priors=equal_priors)
    assert len(get_roc_aucs(tables)) == 20
    assert get_roc_aucs(tables).min() > 0.9
    assert tables["metrics"].query("metric == 'balanced_accuracy' and split != 'test'")["value"].min() > 0.75
    assert tables["predictions"]["scored_by"].notna().all()
    assert "Of 10 models" in " ".join(build_summary(tables))


@pytest.mark.parametrize("classifier", ["pooled", "swifr"])
def test_build_summary_starts_with_trusted_predictions(
    make_gaussian_dataset, evaluate_classifier, tmp_path, classifier
):
    tables = evaluate_classifier(
        make_gaussian_dataset([200, 200], 3, shift=1.8), tmp_path, folds=2, classifier=classifier
    )
    test = tables["predictions"].query("scored_by == 'development'")
    trusted, error_mask = test["trusted"].astype(bool), test["predicted"] != test["y"]
    first, *others = build_summary(tables)
    assert trusted.sum() > 40
    assert f"trusted ({trusted.sum()} of 100), and {(trusted & error_mask).sum()} of those" in first
    assert tables["reasons"].query("split == 'test'")["rows"].sum() == (~trusted).sum()
    assert any("Its members alone: SWIF(r) 0.9" in text for text in others) == (classifier == "pooled")
    assert len(get_roc_aucs(tables)) == {"pooled": 10, "swifr": 2}[classifier]


def test_minimal_classes_run_with_small_test_set_warning(
    make_kind_settings, make_gaussian_dataset, evaluate_classifier, tmp_path
):
    tables = evaluate_classifier(make_gaussian_dataset([3, 3, 4], 3, shift=4), tmp_path, compare=["svm"])
    assert tables["classes"]["rows"].tolist() == [1, 1, 1]
    assert "The test is rough" in build_summary(tables)[-1]
    with pytest.raises(InputError, match=r"at least 3 distinct rows.*'c1'"):
        classify.split_dataset(make_gaussian_dataset([30, 2], 3), make_kind_settings(classify), 0)


@pytest.mark.parametrize("seed", range(10))
def test_split_dataset_accepts_three_uneven_groups_per_class(make_kind_settings, make_gaussian_dataset, seed):
    data = make_gaussian_dataset([60, 60], 2)
    data = replace(
        data, frame=data.frame.assign(mouse=np.repeat(range(6), [50, 9, 1, 57, 2, 1])), group="mouse"
    )
    split = classify.split_dataset(data, make_kind_settings(classify), seed)
    validate_split(data, split)
    for (_, name), rows in split.groupby(["fit", "set"])["row"]:
        assert name == "validation" or set(data.labels[rows]) == {"c0", "c1"}


def test_learning_curves_show_lower_variance_with_more_rows(
    make_kind_settings, make_gaussian_dataset, fit_kind, tmp_path
):
    data, settings = (
        make_gaussian_dataset([100, 100], 12, shift=1),
        make_kind_settings(classify, folds=3, max_components=2),
    )
    split, _ = fit_kind(classify, data, settings, tmp_path)
    curves = compute_learning_curves(data, split, settings, tmp_path, 1)
    means = curves.groupby(["varies", "value"])[["training", "validation"]].mean()
    generalisation_gap = (means["training"] - means["validation"])["rows"]
    assert generalisation_gap.iloc[0] > generalisation_gap.iloc[-1] > 0
    assert means.loc["rows"].iloc[-1].tolist() == means.loc["attributes", 12].tolist()


def test_compute_coverage_curve_groups_tied_scores():
    correct_mask, score = np.repeat([0, 0, 1, 1, 1], 40), np.repeat([np.nan, 0.2, 0.2, 0.9, 0.9], 40)
    curve = compute_coverage_curve(correct_mask, score)
    assert curve.to_numpy().tolist() == [[0, 1, 0.6], [0.2, 0.8, 0.75], [0.9, 0.4, 1]]


def test_prediction_table_retains_group_and_colliding_input_columns(
    make_gaussian_dataset, evaluate_classifier, tmp_path
):
    data = make_gaussian_dataset([12, 12], 2, shift=3)
    metadata = {"family": np.arange(24) // 2, "SRS": "old", "input SRS": "older"}
    predictions = evaluate_classifier(
        replace(data, frame=data.frame.assign(**metadata), group="family"), tmp_path
    )["predictions"]
    assert predictions.columns.is_unique
    assert predictions["family"].tolist() == metadata["family"].tolist()
    assert predictions.loc[0, ["input input SRS", "input SRS"]].tolist() == ["old", "older"]


def test_every_model_selects_and_uses_categorical_attributes(
    make_gaussian_dataset, categorise_attributes, evaluate_classifier, tmp_path
):
    data = categorise_attributes(make_gaussian_dataset([80, 80], 8, shift=2.5, missing=0.05))
    assert set(rank_attributes(data)[:2]) == {"x0", "x1"}
    tables = evaluate_classifier(
        data, tmp_path, folds=2, max_attributes=4, compare=["logistic_regression", "naive_bayes"]
    )
    assert len(get_roc_aucs(tables)) == 14
    assert get_roc_aucs(tables).min() > 0.9
