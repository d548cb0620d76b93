import json
import subprocess
import sys
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from srsflow.cli import main
from srsflow.errors import InputError
from srsflow.kinds.biomarkers import kind
from srsflow.kinds.biomarkers.evaluate import build_result_tables
from srsflow.kinds.biomarkers.study.explain import compute_shap_values
from srsflow.kinds.biomarkers.study.export import export_tree_ensemble
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS, fit_estimator
from srsflow.kinds.biomarkers.study.pruning import prune_ensemble
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.kinds.biomarkers.train import train_panel
from srsflow.model.conformal.thresholds import DecisionThresholds
from srsflow.model.panel.trees import LEAF, TreeEnsemble
from srsflow.model.reference_ranges import compute_reference_ranges
from srsflow.model.serialization import load_model, save_model
from srsflow.model.shift import build_shift_report
from srsflow.preprocessing.scaling import FeatureScaler

TREE_FAMILIES = ("random_forest", "gradient_boosting", "xgboost")


@pytest.fixture(autouse=True)
def small_baselines(monkeypatch):
    for family in TREE_FAMILIES:
        monkeypatch.setitem(BASELINE_PARAMETERS[family], "n_estimators", 10)


@pytest.fixture(scope="module")
def make_settings(make_settings):
    """These tests are of tree ensembles on the paper's filter. test_designs.py has those of the default method."""
    return partial(make_settings, method="paper")


def save_and_evaluate(data, settings, path):
    """Save the model to `path` and return the result tables, with the baseline as every tuned candidate."""
    searches = [
        (0, protocol, family) for protocol in ("inside_folds", "paper") for family in BASELINE_PARAMETERS
    ]
    tuning = pd.DataFrame(searches, columns=["split", "protocol", "family"])
    tuning = tuning.assign(role="tuned", parameters="{}", roc_auc=0.5, sd=0.0)
    data = kind.add_main_split(data, settings)
    split = kind.split_dataset(data, settings, 0)
    save_model(train_panel(data, split, tuning, settings, 1), path)
    return build_result_tables(data, split, tuning, load_model(path), settings, 1)


def run_command(name, directory, table, *extra_arguments):
    result = CliRunner().invoke(
        main, [name, *map(str, (directory / "m.json", table, "-o", directory / "o.tsv", *extra_arguments))]
    )
    assert result.exit_code == 0, result.output
    return pd.read_table(directory / "o.tsv")


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_export_tree_ensemble_matches_library_probabilities_and_shap_values(family):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(150, 4)).round(1)  # ties, so that rows fall on thresholds
    positive = values[:, 0] + values[:, 1] * values[:, 2] + rng.normal(size=150) > 0.6
    model = fit_estimator(
        family, BASELINE_PARAMETERS[family] | {"n_estimators": 30}, 0, values[:100], positive[:100]
    )
    trees, expected = export_tree_ensemble(model), compute_shap_values(model, values)
    np.testing.assert_allclose(
        trees.predict_probability(values), model.predict_proba(values)[:, 1], atol=1e-6
    )
    np.testing.assert_allclose(trees.compute_shapley_values(values), expected.values, atol=1e-5)
    assert (trees.base_value, trees.unit) == (pytest.approx(expected.base_value, abs=1e-5), expected.unit)


@pytest.mark.parametrize(
    ("family", "scale"), list(zip(TREE_FAMILIES, ("linear", "log10", "other"), strict=True))
)
@pytest.mark.slow
def test_saved_model_reproduces_predictions_and_shap_values_in_new_process(
    read_frame, make_abundances, tmp_path, family, scale
):
    frame = make_abundances(row_count=72)
    features = frame.columns[2:]
    frame[features] = frame[features] if scale == "linear" else np.log10(frame[features])
    frame.loc[::5, "m0"] = np.nan
    frame.loc[1::9, "m1"] = 0 if scale == "linear" else -999
    data, settings = read_frame(frame, explain=family, scale=scale, repeats=2)
    tables = save_and_evaluate(data, settings, tmp_path / "m.json")
    samples = tables["samples"].set_index("sample")
    frame.set_index("id").loc[samples.index].iloc[:, ::-1].to_csv(tmp_path / "new.csv")

    program = [sys.executable, "-c", "from srsflow.cli import main; main()"]
    subprocess.run([*program, "score", "m.json", "new.csv", "-o", "s.tsv"], cwd=tmp_path, check=True)
    scored = pd.read_table(tmp_path / "s.tsv")
    for score_column, sample_column in {
        "P(case)": "probability",
        "predicted": "predicted",
        "reliability": "reliability",
    }.items():
        assert list(scored[score_column]) == list(samples[sample_column])
    accuracy = tables["metrics"].query("split == 'test' and metric == 'accuracy'").set_index("model")["value"]
    assert (scored["predicted"] == scored["status"]).mean() == accuracy[samples["model"].iloc[0]]

    explained = run_command(
        "explain", tmp_path, tmp_path / "new.csv", "--plot", tmp_path / "why.png", "--row", 1
    )
    for feature, rows in tables["shap"].groupby("feature"):
        np.testing.assert_array_equal(explained[f"shap({feature})"], rows["shap"])
    total = explained["shap_base"] + explained.filter(like="shap(").sum(axis=1)
    np.testing.assert_allclose(total, explained["shap_output"], atol=1e-5)


def test_score_applies_priors_and_calibration_and_flags_rescaled_values(
    read_frame, make_abundances, tmp_path
):
    save_and_evaluate(*read_frame(make_abundances(row_count=120), repeats=2), tmp_path / "m.json")
    new = make_abundances(row_count=60, seed=1)
    new.to_csv(tmp_path / "new.csv", index=False)
    default_scores = run_command("score", tmp_path, tmp_path / "new.csv", "--calibrate", "--max-error", 0.15)
    assert default_scores["reliable"].mean() > 0.85
    assert default_scores["calibrated_P(case)"].corr(default_scores["P(case)"]) > 0.9
    assert (default_scores["trusted"] == default_scores["reason"].isna()).all()
    assert default_scores["possible"].notna().all()
    model, equal_priors = load_model(tmp_path / "m.json"), np.full(2, 0.5)
    out_of_fold_probability = model.classifier.out_of_fold_probability  # of the trees, not of SWIF(r)
    thresholds = DecisionThresholds.fit(
        np.array([1 - out_of_fold_probability, out_of_fold_probability]),
        model.calibration_set.labels,
        equal_priors,
        None,
        0.05,
        0.15,
    )
    confidence = default_scores[["P(case)", "P(control)"]].max(axis=1)
    margin = confidence - thresholds.min_confidence[default_scores["predicted"].map(model.classes.index)]
    assert margin[default_scores["trusted"]].min() >= 0
    assert (margin[default_scores["reason"].str.startswith("not confident", na=False)] < 0).all()
    reference_range = compute_reference_ranges(model, "case").loc["m0"]
    assert (
        new["m0"][new["status"] == "case"].between(reference_range["low"], reference_range["high"]).mean()
        > 0.8
    )
    run_command("explain", tmp_path, tmp_path / "new.csv", "--plot", tmp_path / "row.png", "--row", 1)
    low_prior_scores = run_command(
        "score", tmp_path, tmp_path / "new.csv", "--priors", "case=0.1,control=0.9"
    )
    np.testing.assert_allclose(
        low_prior_scores["P(case)"],
        default_scores["P(case)"] / (9 - 8 * default_scores["P(case)"]),
        atol=1e-12,
    )
    new.assign(m0=new["m0"] * 1000).to_csv(tmp_path / "new.csv", index=False)
    assert not run_command("score", tmp_path, tmp_path / "new.csv")["reliable"].any()


def test_train_panel_limits_flagged_fraction_on_wide_table(read_frame, make_abundances, tmp_path):
    frame = make_abundances(row_count=660, feature_count=1500)
    save_and_evaluate(*read_frame(frame[:60], repeats=2, max_components=1), tmp_path / "m.json")
    flagged_fraction = (~load_model(tmp_path / "m.json").score_table(frame[60:])["reliable"]).mean()
    assert flagged_fraction <= 0.068  # alpha plus two binomial standard errors for 600 samples


def test_workbook_model_accepts_source_column_names(make_abundances, make_settings, tmp_path):
    frame, workbook = make_abundances(), openpyxl.Workbook()
    peaks = [["Name", "Label"], *([name, f"acid {name}"] for name in frame.columns[2:])]
    for title, rows in {"Data": [list(frame), *frame.to_numpy().tolist()], "Peak": peaks}.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    settings = make_settings(repeats=2)
    save_and_evaluate(read_features(tmp_path / "t.xlsx", settings), settings, tmp_path / "m.json")
    frame.to_csv(tmp_path / "new.csv", index=False)
    frame.set_index("id").T.to_csv(tmp_path / "turned.csv", index_label="id")
    first, *others = (
        run_command("explain", tmp_path, tmp_path / name) for name in ("new.csv", "t.xlsx", "turned.csv")
    )
    for other in others:
        np.testing.assert_allclose(other["shap(acid m0)"], first["shap(acid m0)"])


@pytest.mark.parametrize(
    ("key", "value"), [("left", 0), ("right", 10**6), ("feature", 99), ("threshold", None)]
)
def test_load_model_rejects_corrupt_tree(read_frame, make_abundances, tmp_path, key, value):
    save_and_evaluate(*read_frame(make_abundances(), repeats=2), tmp_path / "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    document["panel"]["trees"][0][key][0] = value
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="is not a srsflow model: a tree"):
        load_model(tmp_path / "m.json")


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_fit_estimator_quantises_tree_thresholds(family):
    values = np.random.default_rng(0).normal(size=(80, 3))
    trees = export_tree_ensemble(
        fit_estimator(family, BASELINE_PARAMETERS[family], 0, values, values.sum(axis=1) > 0)
    ).trees
    steps = 16 * np.concatenate([tree.threshold[tree.left >= 0] for tree in trees])
    np.testing.assert_allclose(steps, steps.round(), atol=1e-4)


@pytest.mark.parametrize("family", TREE_FAMILIES)
@pytest.mark.parametrize("row_count", [12, 72])
def test_each_stored_leaf_has_at_least_five_training_samples(
    read_frame, make_abundances, tmp_path, family, row_count
):
    frame = make_abundances(row_count=row_count)
    frame.loc[0, "m0"] *= 1e4
    data, settings = read_frame(frame, explain=family, repeats=2)
    save_and_evaluate(data, settings, tmp_path / "m.json")
    model = load_model(tmp_path / "m.json")
    values = model.classifier.scaler.impute_missing_values(model.calibration_set.final_matrix)
    for tree in model.classifier.trees.trees:
        indexed_tree = tree._replace(value=np.arange(len(tree.left), dtype=float))
        leaf_indices = TreeEnsemble([indexed_tree], 0.0, "log odds").compute_output(values).astype(int)
        leaf_counts = np.bincount(leaf_indices, minlength=len(tree.left))[tree.left == LEAF]
        assert leaf_counts.min() >= 5
        np.testing.assert_array_equal(tree.weight[tree.left == LEAF], leaf_counts)


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_pruning_retains_test_roc_auc(family):
    values = np.random.default_rng(0).normal(size=(1100, 6))
    positive = values[:, 0] + values[:, 1] + values[:, 5] > 0
    training = values[:100, :5], positive[:100]
    model = fit_estimator(family, BASELINE_PARAMETERS[family] | {"n_estimators": 50}, 0, *training)
    expected, actual = (
        roc_auc_score(positive[100:], ensemble.predict_proba(values[100:, :5])[:, 1])
        for ensemble in (model, prune_ensemble(model, *training))
    )
    assert actual > expected - 0.01


def test_feature_scaler_stores_no_sample_value():
    values = np.random.default_rng(0).lognormal(size=(41, 30))
    scaler = FeatureScaler.fit(values, "linear")
    np.testing.assert_array_equal(np.log2(scaler.zero_replacement), np.log2(values.min(axis=0) / 2).round())
    np.testing.assert_allclose(
        scaler.fill_values, np.median(scaler.scale_abundances(values), axis=0), atol=1 / 16
    )
    for stored_values in (2 * scaler.zero_replacement, scaler.restore_input_values(scaler.fill_values)):
        assert not np.isclose(stored_values, values, rtol=1e-6, atol=0).any()


def test_shift_report_flags_same_rows_as_score_table(read_frame, make_abundances, tmp_path):
    frame = make_abundances(row_count=72)
    save_and_evaluate(*read_frame(frame, scale="linear", repeats=2), tmp_path / "m.json")
    new, path = frame[frame.columns[2:]] * 1.001, tmp_path / "m.json"
    document = json.loads(path.read_text())
    document["panel"]["offset"] = 1  # the trees now predict "case" for every sample, unlike SWIF(r)
    path.write_text(json.dumps(document))
    model = load_model(path)
    report = build_shift_report(model, frame, new)
    flagged = report.set_index("measure").loc["flagged", "new"]
    assert flagged == pytest.approx(1 - model.score_table(new)["reliable"].mean())
    means = report.query("measure == 'mean'").set_index("attribute")["new"]
    np.testing.assert_allclose(means, new[means.index].mean())
