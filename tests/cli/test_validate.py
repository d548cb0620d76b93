import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import logit
from scipy.stats import binomtest
from sklearn import metrics as skm
from sklearn.linear_model import LogisticRegression

from srsflow.cli import main

MARKUP = "<b>$x$"


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def make_patients(row_count, seed, ill_fraction=0.3):
    rng = np.random.default_rng(seed)
    ill_mask = rng.random(row_count) < ill_fraction
    return pd.DataFrame(
        {
            "x": rng.normal(size=row_count) + 1.6 * ill_mask,
            "y": rng.normal(size=row_count) + 1.2 * ill_mask,
            "sex": rng.choice(["F", "M"], row_count),
            "age": rng.integers(20, 90, row_count),
            "family": [f"f{seed}-{index // 2}" for index in range(row_count)],
            "dx": np.where(ill_mask, "ill", "healthy"),
        }
    )


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    make_patients(500, 0).to_csv(directory / "training.csv", index=False)
    options = ["--label", "dx", "--group", "family", "--ignore", "age", "--max-components", 1]
    run_command("train", directory / "training.csv", *options, "-o", directory / "model.json")
    return directory / "model.json"


@pytest.fixture
def validate_table(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_validation(patients, *options):
        patients.to_csv("new.csv", index=False)
        return run_command("validate", model_path, "new.csv", "--label", "dx", *options, "-o", "out")

    return run_validation


def read_metrics():
    return pd.read_table("out/metrics.tsv").set_index(["subgroup", "class", "metric"]).sort_index()


def test_metrics_match_references_computed_from_score_output(model_path, validate_table):
    screening = ["--min-sensitivity", "ILL=0.9"]
    result = validate_table(make_patients(400, 1).drop(columns="family"), "--by", "sex,age", *screening)
    run_command("score", model_path, "new.csv", *screening, "-o", "scores.tsv")
    scores, metrics = pd.read_table("scores.tsv").query("sex == 'F'"), read_metrics()
    ill_mask, probability, called_mask = scores["dx"] == "ill", scores["P(ill)"], scores["predicted"] == "ill"
    regression = LogisticRegression(alpha=0, tol=1e-9).fit(logit(probability).to_frame(), ill_mask)
    expected = {
        "roc_auc": skm.roc_auc_score(ill_mask, probability),
        "sensitivity": skm.recall_score(ill_mask, called_mask),
        "precision": skm.precision_score(ill_mask, called_mask),
        "calibration_slope": regression.coef_[0, 0],
        "observed_expected_ratio": ill_mask.sum() / probability.sum(),
        "trusted_fraction": scores["trusted"][called_mask].mean(),
        "trusted_error": (~ill_mask)[called_mask & scores["trusted"]].mean(),
        "screen_sensitivity": scores["screen_positive"][ill_mask].mean(),
        "screen_specificity": (~scores["screen_positive"])[~ill_mask].mean(),
    }
    actual = metrics.loc["sex=F", "ill"]
    assert actual["value"][list(expected)].to_dict() == pytest.approx(expected, abs=1e-4, nan_ok=True)
    interval = binomtest((ill_mask & called_mask).sum(), ill_mask.sum()).proportion_ci(method="wilson")
    assert actual.loc["sensitivity", ["low", "high"]].tolist() == pytest.approx(list(interval))
    recalibrated = 1 / (1 + np.exp(-logit(probability) - actual["value"]["calibration_intercept"]))
    assert recalibrated.sum() == pytest.approx(ill_mask.sum())
    curve = pd.read_table("out/net_benefit.tsv").set_index(["subgroup", "class", "threshold"])["net_benefit"]
    assert curve["sex=F", "ill", 0.2] == pytest.approx(
        ((probability >= 0.2) * np.where(ill_mask, 1, -0.25)).mean()
    )
    assert metrics.xs(("all", "rows"), level=(1, 2))["value"].filter(like="age=", axis=0).sum() == 400
    assert result.stdout.startswith("Finds ")


def test_group_column_of_model_prevents_narrower_intervals_from_repeats(model_path, validate_table):
    assert json.loads(model_path.read_text())["group"] == "family"
    patients = make_patients(120, 2).assign(family=range(120))
    repeats = pd.concat([patients.assign(x=patients["x"] + 1e-3 * visit) for visit in range(6)])
    widths = []
    for table in (patients, repeats):
        validate_table(table)
        metrics = read_metrics().loc["all", "all"].loc[["roc_auc", "accuracy", "calibration_slope"]]
        widths.append((metrics["high"] - metrics["low"]).tolist())
    assert widths[1] == pytest.approx(widths[0], rel=0.2)


def test_single_class_with_unusable_labels_and_tiny_subgroups_discloses_no_subject(
    model_path, validate_table, tmp_path
):
    patients = make_patients(60, 3, ill_fraction=1).assign(ward=["Ann Smith", *[MARKUP] * 59])
    patients.loc[1:3, "dx"] = ["", "unsure", "NA"]
    patients.loc[0, "x"] = 7.654
    validate_table(
        pd.concat([patients, pd.read_csv(model_path.with_name("training.csv"))[:7]]), "--by", "ward,family"
    )
    page, metrics = (tmp_path / "out/report.html").read_text(), read_metrics()
    assert "Rows left out: 7 in the training table, 3 without one of the model" in page
    assert MARKUP not in page
    assert set(metrics.index.get_level_values("subgroup")) == {"all", f"ward={MARKUP}", "family=(other)"}
    assert np.isnan(metrics["value"]["all", "all", "roc_auc"])
    assert metrics["low"]["all", "ill", "sensitivity"] > 0.3
    text = page + "".join(path.read_text() for path in (tmp_path / "out").rglob("*.tsv"))
    assert "Smith" not in text
    assert "f3-" not in text


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("yes", [], "must have the classes 'healthy', 'ill'"),
        ("ill", ["--by", "sexx"], "Did you mean 'sex'?"),
        ("ill", ["--positive", "il"], "Did you mean 'ill'?"),
        ("ill", ["--min-sensitivity", "ill=90"], "between 0 and 1"),
        ("ill", ["--min-sensitivity", "ill=0.999"], "requires 2302 held-out training rows"),
    ],
)
def test_invalid_input_is_reported_without_output(validate_table, tmp_path, labels, options, message):
    assert message in validate_table(make_patients(30, 4).assign(dx=labels), *options).stderr
    assert not (tmp_path / "out").exists()


def test_training_table_is_rejected(model_path, validate_table):
    assert (
        "500 in the training table"
        in validate_table(pd.read_csv(model_path.with_name("training.csv"))).stderr
    )


@pytest.mark.parametrize(("name", "table"), [("biomarker", "new_abundances"), ("categorical", "new")])
def test_stored_models_are_validated(root, tmp_path, name, table):
    directory = root / "tests/compatibility/28ea925/models"
    scores = pd.read_table(directory / f"{name}.score.tsv")
    labels = scores["predicted"].fillna("")
    pd.read_csv(directory / f"{table}.csv").assign(truth=labels).to_csv(tmp_path / "new.csv", index=False)
    run_command(
        "validate", directory / f"{name}.json", tmp_path / "new.csv", "--label", "truth", "-o", tmp_path
    )
    assert pd.read_table(tmp_path / "metrics.tsv").query("metric == 'accuracy'")["value"].tolist() == [1]
