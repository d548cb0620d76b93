"""Whole studies with the default method, and their saved models on raw samples."""

import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from srsflow.cli import main
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.biomarkers import kind
from srsflow.kinds.biomarkers.design_figures import plot_panel_size, plot_pca
from srsflow.kinds.biomarkers.design_tables import build_design_tables
from srsflow.kinds.biomarkers.evaluate import build_result_tables
from srsflow.kinds.biomarkers.figures import build_study_plots
from srsflow.kinds.biomarkers.study.designed_matrix import build_matrix
from srsflow.kinds.biomarkers.study.protocol import build_test_masks, tune_hyperparameters
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.kinds.biomarkers.summary import TABLE_CAPTIONS, build_summary, describe_methods
from srsflow.kinds.biomarkers.train import train_panel
from srsflow.model.panel.trees import LEAF
from srsflow.model.serialization import load_model, save_model
from srsflow.tables.dataset import MAX_SEPARATE_COLUMNS, Dataset
from srsflow.tables.write import write_table

STUDY_NAMES = ("qcs", "batches", "counts", "three_classes")
GRIDS = {family: {"n_estimators": [10]} for family in ("random_forest", "gradient_boosting", "xgboost")}


@pytest.fixture(scope="module")
def run_study(tmp_path_factory, make_study, make_settings):
    @cache
    def run_named_study(name, explain=None):
        frame = make_study(has_qcs=name == "qcs")
        if name in ("counts", "three_classes"):
            batches = [make_study(seed, case_fractions=[0.5], has_qcs=False) for seed in range(3)]
            frame = pd.concat(batches, ignore_index=True).drop(columns=["batch", "run_order"])
            features = frame.filter(regex="^m").columns
            values = np.log2(frame[features])
            frame[features] = 2 ** (values - values.groupby(frame.index // 30).transform("mean") + 6)
            if name == "counts":
                frame[features] = frame[features].round()
            else:
                frame.loc[::3, "status"] = "other"
                frame.loc[::3, "m20":"m27"] *= 2
        directory = tmp_path_factory.mktemp(name)
        frame.to_csv(directory / "table.csv", index=False)
        settings = make_settings(
            repeats=2, folds=2, repeat_folds=0, grids=GRIDS, max_components=1, explain=explain
        )
        data = kind.add_main_split(read_features(directory / "table.csv", settings), settings)
        split, matrix, groups = (
            kind.split_dataset(data, settings, 0),
            build_matrix(data, settings),
            compute_split_groups(data),
        )
        tuning = tune_hyperparameters(
            matrix, build_test_masks(matrix, split, groups, settings), groups, settings, 1
        )
        save_model(train_panel(data, split, tuning, settings, 1), directory / "model.json")
        model = load_model(directory / "model.json")
        tables = build_result_tables(data, split, tuning, model, settings, 1)
        tables |= build_design_tables(data, split, tuning, settings)
        return SimpleNamespace(
            frame=frame, directory=directory, model=model, tables=tables, data=data, settings=settings
        )

    return run_named_study


def invoke_command(name, study, frame):
    frame.to_csv(study.directory / "new.csv", index=False)
    paths = [str(study.directory / file) for file in ("model.json", "new.csv", "out.tsv")]
    return CliRunner().invoke(main, [name, *paths[:2], "-o", paths[2]])


def run_command(name, study, frame):
    result = invoke_command(name, study, frame)
    assert result.exit_code == 0, result.output
    return pd.read_table(study.directory / "out.tsv", index_col="id")


@pytest.mark.parametrize("name", STUDY_NAMES)
@pytest.mark.parametrize("rows", ["all", "without QCs", "test samples"])
def test_explain_reproduces_the_workflow_on_raw_training_samples(run_study, name, rows):
    study = run_study(name)
    samples, frame = study.tables["samples"].set_index("sample"), study.frame
    row_masks = {
        "all": frame["id"] != "",
        "without QCs": frame["status"] != "QC",
        "test samples": frame["id"].isin(samples.index),
    }
    explained = run_command("explain", study, frame[row_masks[rows]]).loc[samples.index]
    np.testing.assert_allclose(explained["shap_output"], samples["output"])
    np.testing.assert_allclose(explained["reliability"], samples["reliability"])
    np.testing.assert_allclose(
        explained["shap_base"] + explained.filter(like="shap(").sum(axis=1), samples["output"]
    )
    assert list(explained["predicted"]) == list(samples["predicted"])


@pytest.mark.parametrize(("name", "has_qcs"), [("qcs", True), ("qcs", False), ("batches", False)])
def test_score_corrects_a_new_batch_that_reuses_a_training_name(run_study, make_study, name, has_qcs):
    new = make_study(7, case_fractions=[0.5], has_qcs=has_qcs)
    scores = run_command("score", run_study(name), new).query("status != 'QC'")
    assert roc_auc_score(scores["status"] == "case", scores["P(case)"]) > 0.85
    if has_qcs:  # without them, a batch's offset in the markers resembles another fraction of cases
        assert (scores["predicted"] == scores["status"]).mean() > 0.75
    assert scores["reliable"].mean() > 0.8


def test_score_table_normalises_a_raw_data_frame(run_study):
    study = run_study("three_classes")
    values = study.frame.filter(regex="^m")
    expected, actual = (study.model.score_table(values * factor)["P(other)"] for factor in (1, 8))
    np.testing.assert_allclose(actual, expected)


def test_score_rejects_a_table_without_the_reference_features(run_study):
    study = run_study("counts")
    result = invoke_command("score", study, study.frame[study.model.attributes])
    assert "normalisation: none" in result.output


@pytest.mark.parametrize("name", STUDY_NAMES)
def test_model_file_has_no_value_or_name_of_a_sample(run_study, name):
    study = run_study(name)
    text, values = (study.directory / "model.json").read_text(), study.frame.filter(regex="^m").to_numpy()
    assert not any(name in text for name in study.frame["id"])
    stored = np.array(re.findall(r"\d+\.\d{5,}", text), float)
    assert not np.isin(stored.round(8), np.round([values, np.log2(values + 1e-300)], 8)).any()
    assert min(tree.weight[tree.left == LEAF].min() for tree in study.model.classifier.trees.trees) >= 5


@pytest.mark.parametrize("name", STUDY_NAMES)
def test_panel_is_the_smallest_within_one_standard_error_of_the_best(run_study, name):
    study = run_study(name)
    table = study.tables["panel_size"]
    expected = table["feature_count"][
        table["smoothed_roc_auc"] >= table["smoothed_roc_auc"].max() - table["standard_error"] - 1e-9
    ].min()
    assert list(table["feature_count"][table["chosen"]]) == [expected] == [len(study.model.attributes)]
    assert study.tables["added_value"].set_index("predictors")["roc_auc"]["gain from the panel"] > 0.2


@pytest.mark.parametrize("explain", ["random_forest", "gradient_boosting", "xgboost"])
@pytest.mark.slow
def test_tree_families_are_saved_with_three_classes(run_study, explain):
    study = run_study("three_classes", explain)
    scores = run_command("score", study, study.frame)
    assert (scores["predicted"] == scores["status"]).mean() > 0.7
    assert study.tables["additivity"]["largest_gap"].max() < 1e-4


def test_report_names_the_model_and_not_the_paper(run_study):
    study = run_study("three_classes")
    for stem, table in study.tables.items():
        write_table(table, study.directory / f"{stem}.tsv")
    plots = build_study_plots(
        study.data, [study.directory / f"{stem}.tsv" for stem in study.tables], study.settings
    )
    plots |= {
        "pca": plot_pca(study.tables["pca"], study.data.classes),
        "size": plot_panel_size(study.tables["panel_size"]),
    }
    sentences = [*build_summary(study.tables), describe_methods(study.tables)]
    assert "Moderated F-test of 3 classes" in sentences[0]
    assert (
        "paper"
        not in json.dumps([sentences, TABLE_CAPTIONS, [plot.caption for plot in plots.values()]]).lower()
    )
    assert plots["pca"].private


def test_wide_dataset_survives_parquet(tmp_path):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(4, MAX_SEPARATE_COLUMNS + 1))).add_prefix("g")
    frame = pd.concat([pd.DataFrame({"status": list("abab")}), values.mask(values > 2)], axis=1)
    Dataset(frame, list(values), "status", ["a", "b"]).write_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(Dataset.read_parquet(tmp_path / "data.parquet").frame, frame)
