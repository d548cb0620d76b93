"""Model files store the scoring options and disclose no training row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.cli import main
from srsflow.errors import InputError


def run_command(*args):
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def generate_patients(row_count=100, seed=0):
    class_indices = np.arange(row_count) % 2
    values = np.random.default_rng(seed).normal(10, 1, (row_count, 3)) + 2 * class_indices[:, None]
    return pd.DataFrame(values, columns=list("xyz")).round(3), np.array(["well", "ill"])[class_indices]


def test_scoring_reuses_training_missing_codes_and_priors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = generate_patients()
    with_missing_codes = X.assign(x=X["x"].where(X.index % 5 > 0, 0))
    with_missing_codes.assign(dx=y).to_csv("t.csv", index=False)
    run_command(
        "train", "t.csv", "--label", "dx", "--missing", 0, "--priors", "Well=0.9,ill=0.1", "-o", "m.json"
    )
    assert json.loads(Path("m.json").read_text())["format_version"] == 4
    priors = {"well": 0.9, "ill": 0.1}
    incomplete = with_missing_codes.replace(0, np.nan)
    expected = ReliableClassifier(priors=priors).fit(incomplete, y).score_table(incomplete)
    for command in ("score", "explain"):
        run_command(command, "m.json", "t.csv", "-o", "out.tsv")
        actual = pd.read_table("out.tsv")[expected.columns].fillna({"reason": ""})
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
    pd.testing.assert_frame_equal(ReliableClassifier.load("m.json").score_table(with_missing_codes), expected)


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_saved_seed_reproduces_folds(state, tmp_path):
    model = SwifrClassifier(random_state=state).fit(*generate_patients())
    model.save(tmp_path / "m.json")
    refitted = SwifrClassifier.load(tmp_path / "m.json").fit(*generate_patients())
    np.testing.assert_array_equal(refitted.model_.calibration_set.folds, model.model_.calibration_set.folds)


def test_single_row_class_does_not_disclose_its_value():
    X, y = generate_patients(400)
    y[0], standardised_means = "rare", set()
    for value in (11.9, 12, 12.1, 12.2):
        X.loc[0, "x"] = value
        mixture = SwifrClassifier(calibrate=False).fit(X, y).model_.aode.mixtures[1, 0, 0]
        standardised_means.add(round((mixture[0, 1] - X["x"][1:].mean()) / X["x"][1:].std(ddof=0), 9))
    assert standardised_means == {0.25}


def test_fit_rejects_too_many_mixtures():
    values = np.random.default_rng(0).normal(size=(600, 300))
    with pytest.raises(InputError, match="Choose at most 54 attributes"):
        SwifrClassifier().fit(values, np.arange(600) % 200)


def test_rows_in_other_units_are_flagged_despite_high_variance_class(outside, tmp_path):
    directory = outside / "data/clinical"
    run_command("train", directory / "hcv_train.csv", "--label", "dx", "-o", tmp_path / "m.json")
    flagged_fractions = []
    for name in ("hcv_new", "hcv_new_crea_mgdl", "hcv_new_alb_gdl"):
        run_command("score", tmp_path / "m.json", directory / f"{name}.csv", "-o", tmp_path / "out.tsv")
        flagged_fractions.append(pd.read_table(tmp_path / "out.tsv")["reliable"].eq(False).mean())
    assert flagged_fractions[0] <= 0.06
    assert min(flagged_fractions[1:]) >= 0.7


def test_identifier_and_near_constant_columns_are_excluded(tmp_path, caplog):
    X, y = generate_patients(120)
    X = X.assign(patient=[f"Name {row // 6}" for row in X.index], dose=np.where(X.index == 7, 41.7, 0))
    ReliableClassifier().fit(X, y).save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["attributes"] == list("xyz")
    assert "'patient'" in caplog.text
    assert "'dose'" in caplog.text


def test_save_model_writes_the_documented_keys(tmp_path):
    ReliableClassifier().fit(*generate_patients()).save(tmp_path / "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    choice_keys = "priors formula alpha max_error seed missing_codes limits file_names mode"
    assert list(document["choices"]) == choice_keys.split()
    pool_keys = [
        *(f"design.{key}" for key in ("attribute", "level", "centre", "width", "mean", "scale", "precision")),
        *(f"logistic.{key}" for key in ("intercepts", "weights", "products")),
        *(f"trees.{key}" for key in ("start", "columns", "cuts", "leaves", "shares")),
        *(f"mix.{key}" for key in ("frequencies", "offsets", "weights", "usual_gaps")),
        *(f"kernel.{key}" for key in ("gamma", "centres", "intercepts", "weights")),
    ]
    assert list(document["pool"]) == pool_keys
    with np.load(tmp_path / "m.calibration.npz") as arrays:
        assert {key for key in arrays if not key.startswith("fold") or key.startswith("fold0.")} >= {
            *("model", "values", "labels", "components", "counts", "rare_levels", "numbers"),
            *(f"fold0.{key}" for key in pool_keys),
        }
