from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.evaluation.leakage import compute_split_groups, validate_split
from srsflow.kinds.biomarkers import kind as biomarkers
from srsflow.kinds.biomarkers import shap_figures, study_figures
from srsflow.kinds.biomarkers.evaluate import build_result_tables
from srsflow.kinds.biomarkers.study.feature_selection import FeatureMatrix
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS
from srsflow.kinds.biomarkers.study.protocol import build_test_masks, tune_hyperparameters
from srsflow.kinds.biomarkers.summary import build_summary
from srsflow.kinds.biomarkers.train import train_panel

TREE_FAMILIES = ("random_forest", "gradient_boosting", "xgboost")
FAST_SETTINGS = {
    "grids": {family: {"n_estimators": [5, 10]} for family in TREE_FAMILIES},
    "folds": 4,
    "positive": "case",
    "method": "paper",
}


@pytest.fixture(autouse=True)
def small_baselines(monkeypatch):
    for family in TREE_FAMILIES:
        monkeypatch.setitem(BASELINE_PARAMETERS[family], "n_estimators", 10)


def split_and_tune(data, settings):
    data = biomarkers.add_main_split(data, settings)
    split, matrix, groups = (
        biomarkers.split_dataset(data, settings, 0),
        FeatureMatrix.build_from_dataset(data, settings),
        compute_split_groups(data),
    )
    validate_split(data, split)
    return (
        data,
        split,
        tune_hyperparameters(matrix, build_test_masks(matrix, split, groups, settings), groups, settings, 1),
    )


def run_study(data, settings):
    data, split, tuning = split_and_tune(data, settings)
    return build_result_tables(
        data, split, tuning, train_panel(data, split, tuning, settings, 1), settings, 1
    )


def test_study_ranks_and_explains_true_markers(read_frame, make_abundances):
    frame = make_abundances(row_count=72).assign(family=np.arange(72) // 3)
    frame.loc[::7, "m0"] = np.nan
    tables = run_study(*read_frame(frame, **FAST_SETTINGS, repeats=4, group="family"))
    assert set(tables["importance"]["feature"][:2]) == set(tables["stability"]["feature"][:2]) == {"m0", "m1"}
    assert (tables["importance"]["direction"][:2] > 0).all()
    auc_rows = tables["metrics"].query("metric == 'roc_auc' and split in ['test', 'repeated']")
    assert len(auc_rows) == len(auc_rows.drop_duplicates(["model", "split"])) == 16
    assert (auc_rows.query("split == 'repeated'")["value"] > 0.75).all()
    samples = tables["samples"].set_index("sample")
    sums = tables["shap"].groupby("sample")["shap"].sum()[samples.index]
    np.testing.assert_allclose(samples["base"] + sums, samples["probability"])
    predicted_class_reliability = [row[f"reliability({row['predicted']})"] for _, row in samples.iterrows()]
    np.testing.assert_array_equal(samples["reliability"], predicted_class_reliability)
    assert "is better than chance" in build_summary(tables)[0]
    for flagged, sentence in ((0, "No call is flagged"), (1, "calls: 1 wrong and 1 right.")):
        errors = tables["errors"].assign(unreliable=flagged)
        assert sentence in build_summary(tables | {"errors": errors})[-1]


def test_study_reports_batch_effect_as_confounder(read_frame, make_abundances):
    frame = make_abundances(row_count=100, feature_count=30, marker_count=0)
    second_batch_mask = (frame["status"] == "case") ^ (np.arange(100) >= 90)
    frame.loc[second_batch_mask, frame.columns[2:12]] *= 4
    tables = run_study(
        *read_frame(frame.assign(batch=second_batch_mask + 1), **FAST_SETTINGS, repeat_folds=0)
    )
    ((auc, low, high),) = tables["confounding"][["roc_auc", "low", "high"]].to_numpy()
    assert auc > 0.8
    assert low < 0.5 < high
    sentences = build_summary(tables)
    assert sentences[0].startswith("The class is confounded with 'batch'")
    assert "better than chance" not in " ".join(sentences)
    assert "may mark 'batch'" in " ".join(sentences)


def test_study_gives_perfect_marker_an_interval_and_overall_fold_change(read_frame, make_abundances):
    frame = make_abundances(row_count=30)
    case = frame["status"] == "case"
    frame.loc[case, ["m0", "m1"]] *= 1000
    tables = run_study(*read_frame(frame, **FAST_SETTINGS, repeats=3, repeat_folds=0))
    auc_rows = tables["metrics"].query("metric == 'roc_auc' and split in ['test', 'repeated'] and value == 1")
    assert set(auc_rows["split"]) == {"test", "repeated"}
    assert auc_rows["low"].between(0.3, 0.9).all()
    change = tables["selection"].set_index("feature")["log2_fold_change_all"]["m0"]
    assert change == pytest.approx(np.log2(frame["m0"][case].mean() / frame["m0"][~case].mean()))


def test_noise_scores_at_chance_except_under_paper_protocol(read_frame, make_abundances):
    tables = run_study(
        *read_frame(
            make_abundances(row_count=60, feature_count=2000, marker_count=0),
            **FAST_SETTINGS,
            repeats=10,
            repeat_folds=0,
        )
    )
    scores = tables["performance"].set_index("model")
    assert abs(scores["repeated_auc"].mean() - 0.5) < 0.15
    assert scores.loc["PLS-DA baseline", "paper_cv_auc"] > 0.9
    assert scores["repeated_auc"].filter(like="tuned").isna().all()
    assert "cannot be told from chance" in build_summary(tables)[0]


def test_tuning_and_selection_are_independent_of_test_samples(read_frame, make_abundances):
    data, settings = read_frame(make_abundances(), **FAST_SETTINGS, repeat_folds=0)
    prepared, split, tuning = split_and_tune(data, settings)
    test, frame = prepared.frame[biomarkers.TEST_MASK_COLUMN], data.frame.copy()
    frame.loc[test, data.attributes] = frame.loc[test, data.attributes].to_numpy()[::-1, ::-1] * 9
    changed, _, retuned = split_and_tune(replace(data, frame=frame), settings)
    pd.testing.assert_frame_equal(tuning, retuned)
    first, second = (train_panel(dataset, split, tuning, settings, 1) for dataset in (prepared, changed))
    assert {"m0", "m1"} <= set(first.attributes)
    assert (first.attributes, first.classifier.to_json()) == (second.attributes, second.classifier.to_json())


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_minimal_study_produces_tables_and_plots(read_frame, make_abundances):
    """One feature, which fails the filter, and too few samples for XGBoost to split."""
    frame = make_abundances(row_count=12, feature_count=1, marker_count=0)
    data, settings = read_frame(
        frame, **FAST_SETTINGS, repeats=2, explain="xgboost", selection={"p_value": 1e-9}
    )
    tables = run_study(data, settings)
    assert tables["study"].set_index("quantity")["count"]["repeats in which no feature passed"] == 2
    plot_data = shap_figures.ShapPlotData(
        tables["samples"], tables["shap"], ["m0"], data.classes, 0.05, data.classes
    )
    plots = [
        study_figures.plot_volcano(tables["selection"], data.classes, settings.selection, settings.method),
        study_figures.plot_importance(
            tables["importance"], tables["correlations"], "XGBoost tuned", "log odds"
        ),
        study_figures.plot_stability(tables["stability"], tables["ranks"]),
        shap_figures.plot_shap_summary(plot_data),
        shap_figures.plot_dependence(plot_data, ["absent"]),
        shap_figures.plot_clustering(plot_data),
        shap_figures.plot_sample_explanation(plot_data),
        shap_figures.plot_errors(plot_data, tables["confusion"]),
    ]
    assert all(set(plot.data["feature"]) == {"m0"} for plot in plots)
    assert "No feature passed" in plots[0].caption


def test_add_main_split_rejects_small_class(read_frame, make_abundances):
    with pytest.raises(InputError, match="has 5 independent samples"):
        biomarkers.add_main_split(*read_frame(make_abundances(row_count=11)))
