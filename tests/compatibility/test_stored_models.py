"""Model and calibration files of released versions load completely and give the same results."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.cli import main
from srsflow.model.serialization import load_model, save_model

FORMAT_1_DIRECTORY = Path(__file__).parent / "f8f1173/models"
FORMAT_2_DIRECTORY = Path(__file__).parent / "28ea925/models"
MODEL_NAMES = ["pooled", "categorical", "selected", "python", "biomarker"]
# Computed at scoring time by the current rule, which limits the errors of each predicted class.
TRUST_COLUMNS = ["trusted", "reason", "possible"]


def run_command(output_directory, *arguments):
    """Return the table that the command writes."""
    output_path = output_directory / "output.tsv"
    result = CliRunner().invoke(main, list(map(str, [*arguments, "-o", output_path])), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return pd.read_table(output_path)


def assert_tables_equal(actual, expected):
    """The tolerance allows only for another processor's rounding."""
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-12)


def assert_contains(actual, expected):
    """Every key of the JSON value `expected` is in `actual` with an equal value, at any depth."""
    if not isinstance(expected, dict):
        assert actual == expected
        return
    assert actual.keys() >= expected.keys()
    for key, value in expected.items():
        assert_contains(actual[key], value)


@pytest.mark.parametrize("command", ["score", "explain", "shift"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_format_2_model_reproduces_released_output(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(FORMAT_2_DIRECTORY)
    training, new = (
        ("abundances.csv", "new_abundances.csv") if name == "biomarker" else ("training.csv", "new.csv")
    )
    arguments = {"score": [new, "--calibrate"], "explain": [new], "shift": [training, new]}[command]
    actual = run_command(tmp_path, command, f"{name}.json", *arguments)
    expected = pd.read_table(f"{name}.{command}.tsv")
    assert list(actual) == list(expected)
    if command == "shift":
        # The released intervals of proportions and effect sizes were too narrow. Those of mean scores are unchanged.
        revised_mask = expected["measure"] != "t"
        expected.loc[revised_mask, ["low", "high"]] = actual.loc[revised_mask, ["low", "high"]]
    assert_tables_equal(*(table.drop(columns=TRUST_COLUMNS, errors="ignore") for table in (actual, expected)))
    if "possible" in expected:
        # The prediction sets of incomplete rows now come from repeated masking.
        complete_mask = expected["n_missing"] == 0
        assert complete_mask.any()
        assert_tables_equal(*(table.loc[complete_mask, ["possible"]] for table in (actual, expected)))


@pytest.mark.parametrize("name", ["pooled", "categorical", "selected", "python"])
def test_format_2_model_gets_the_current_trust_rule(name, tmp_path):
    model_path = FORMAT_2_DIRECTORY / f"{name}.json"
    scores = run_command(tmp_path, "score", model_path, FORMAT_2_DIRECTORY / "new.csv")
    confidence = scores.filter(regex=r"^P\(").max(axis=1)[scores["trusted"]]
    assert (confidence >= 1 - 4 * load_model(model_path).options.max_error).all()
    assert (scores["trusted"] == scores["reason"].isna()).all()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_format_2_model_retains_every_key_after_load_and_save(name, tmp_path):
    save_model(load_model(FORMAT_2_DIRECTORY / f"{name}.json"), tmp_path / f"{name}.json")
    directories = tmp_path, FORMAT_2_DIRECTORY
    actual, expected = (json.loads((directory / f"{name}.json").read_bytes()) for directory in directories)
    del expected["format_version"]
    assert_contains(actual, expected)
    actual, expected = (dict(np.load(directory / f"{name}.calibration.npz")) for directory in directories)
    assert actual.keys() >= expected.keys()
    for key, array in expected.items():
        np.testing.assert_array_equal(actual[key], array, err_msg=key, strict=True)


def test_format_2_estimator_restores_parameters_and_classes():
    estimator = ReliableClassifier.load(FORMAT_2_DIRECTORY / "python.json")
    assert_contains(
        estimator.get_params(), {"max_components": 2, "alpha": 0.1, "max_error": 0.2, "random_state": 7}
    )
    assert estimator.classes_.tolist() == [0, 1]
    expected = pd.read_table(FORMAT_2_DIRECTORY / "python.score.tsv")
    np.testing.assert_allclose(estimator.predict_proba(expected), expected[["P(0)", "P(1)"]], rtol=1e-9)


@pytest.mark.parametrize(("name", "seed"), [("command", 0), ("python", 7)])
def test_format_1_model_reproduces_released_scores(name, seed, tmp_path):
    model_path = FORMAT_1_DIRECTORY / f"{name}.json"
    expected = pd.read_table(model_path.with_suffix(".tsv")).drop(columns=["reliability", "reliable"])
    scores = run_command(tmp_path, "score", model_path, FORMAT_1_DIRECTORY / "new.csv")
    assert_tables_equal(scores[expected.columns], expected)
    assert scores["possible"].notna().any()
    assert (scores["trusted"] == scores["reason"].isna()).all()

    SwifrClassifier.load(model_path).save(tmp_path / "copy.json")
    for path in (model_path, tmp_path / "copy.json"):
        estimator = SwifrClassifier.load(path)
        scores = estimator.score_table(expected).join(expected[["x", "y", "z"]])
        assert_tables_equal(scores[expected.columns], expected)
        assert estimator.random_state == seed
