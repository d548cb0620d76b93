"""Trust is withdrawn where a whole table shows other units, codes or class shares than training."""

import logging

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow.cli import main
from srsflow.cli.swifr import swifr_test
from srsflow.model import file_scoring
from srsflow.model.conformal.column_check import ColumnCheck, _convert_to_side, _count_below
from srsflow.model.serialization import save_model
from srsflow.model.training import train_model


def generate_rows(row_count, seed, prevalence=0.4):
    rng = np.random.default_rng(seed)
    ill_mask = rng.random(row_count) < prevalence
    values = {
        "crp": np.exp(1.2 + 0.5 * rng.normal(size=row_count) + 0.9 * ill_mask),
        "score": rng.normal(size=row_count) + 1.6 * ill_mask - 0.8,
        "cholesterol": rng.normal(240, 40, row_count).round(),
        "pack_years": rng.exponential(15, row_count) * (rng.random(row_count) < 0.35),
        "sex": rng.integers(2, size=row_count).astype(float),
        "smoker": (rng.random(row_count) < 0.12).astype(float),
    }
    return pd.DataFrame(values), np.where(ill_mask, "ill", "well")


def fit_model(row_count, prevalence, seed=0):
    rows = generate_rows(row_count, seed, prevalence)
    return train_model(*rows, classifier="pooled", max_components=1, threads=1)


@pytest.fixture(scope="module")
def model():
    return fit_model(600, 0.4)


def score_with_several_models(generate_new_rows, row_count, prevalence):
    """Concatenate the results of several training sets and tables, since the limit holds on average over them."""
    tables = []
    for seed in range(100, 106):
        model, (values, labels) = fit_model(row_count, prevalence, seed), generate_new_rows(seed + 100)
        unchecked = model.score_table(values, check_table=False)["trusted"]
        tables.append(model.score_table(values).assign(label=labels, unchecked=unchecked))
    return pd.concat(tables).reset_index(names="row")


def compute_worst_class_error(scores):
    return (scores["predicted"] != scores["label"]).groupby(scores["predicted"]).mean().max()


@pytest.mark.parametrize("side", ["low", "high", "small", "large"])
def test_count_below_matches_naive_count(side):
    values = np.random.default_rng(0).normal(size=200).round(1)
    converted = _convert_to_side(values, side)
    expected = [(converted < boundary).sum() for boundary in converted]
    assert _count_below(np.sort(values), side, converted).tolist() == expected


@pytest.mark.parametrize(
    ("name", "factor", "offset"),
    [
        ("crp", 0.1, 0),
        ("crp", 10, 0),
        ("score", 0.1, 0),
        ("score", 5, 0),
        ("cholesterol", 1 / 38.67, 0),
        ("cholesterol", 1.8, 32),
        ("pack_years", 0.05, 0),
        ("sex", 1, 1),
        ("smoker", -1, 1),
    ],
)
def test_other_units_or_codes_withdraw_all_trust_and_keep_probabilities(model, name, factor, offset):
    values, _ = generate_rows(400, 1)
    values[name] = values[name] * factor + offset
    scores, unchecked = model.score_table(values), model.score_table(values, check_table=False)
    assert not scores["trusted"].any()
    assert scores["reason"].str.contains(f"'{name}' differs from training|never saw").all()
    pd.testing.assert_frame_equal(
        *(table.drop(columns=["trusted", "reason"]) for table in (scores, unchecked))
    )


@pytest.mark.parametrize("code", [0, -9, 999])
def test_code_in_some_rows_is_reported_for_only_those_rows(model, code):
    values, _ = generate_rows(400, 2)
    values.loc[:79, "cholesterol"] = code
    reported_mask = model.score_table(values)["reason"].str.startswith("'cholesterol'")
    assert reported_mask[:80].all()
    assert reported_mask[80:].mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_doubled_bounded_column_is_reported_inside_the_training_range_too(seed):
    """Inside that range, the doubled values have nearly the training distribution."""
    rng = np.random.default_rng(seed)
    check = ColumnCheck(rng.beta(0.7, 1.2, (600, 1)), np.zeros(600, int), np.array([True]), np.array([False]))
    matrix = 2 * rng.beta(0.7, 1.2, (300, 1))
    check.add_rows(matrix, np.zeros(matrix.shape, bool))
    (change,) = check.find_changes(np.ones(1))
    assert change.find_affected_rows(matrix)[matrix[:, 0] > 0.75].all()


def generate_graded_rows(row_count, seed):
    values, labels = generate_rows(row_count, seed)
    return values.assign(grade=2.0 + (values.pop("score") > 0)), labels


@pytest.mark.parametrize("row_count", [30, 400])
@pytest.mark.parametrize("name", ["sex", "smoker"])
def test_binary_column_recoded_from_1_withdraws_all_trust(model, name, row_count):
    values, _ = generate_rows(row_count, 3)
    values[name] += 1
    assert model.score_table(values, check_table=False)["trusted"].any()
    scores = model.score_table(values)
    assert not scores["trusted"].any()
    assert scores["reason"].str.startswith(f"'{name}' differs from training").all()


@pytest.mark.parametrize(("row_count", "substituted_count"), [(20, 3), (400, 5), (400, 60)])
def test_third_grade_in_some_rows_withdraws_no_trust(row_count, substituted_count):
    model = train_model(*generate_graded_rows(600, 0), classifier="pooled", max_components=1, threads=1)
    values, _ = generate_graded_rows(row_count, 4)
    grade_4_values = values.copy()
    grade_4_values.loc[values.index[values["grade"] == 3][:substituted_count], "grade"] = 4
    expected = model.score_table(values, check_table=False)["trusted"]
    assert expected[grade_4_values["grade"] == 4].any()
    pd.testing.assert_series_equal(model.score_table(grade_4_values)["trusted"], expected)


def test_other_units_in_some_rows_leave_other_rows_trusted():
    def generate_mixed_rows(seed):
        values, labels = generate_rows(2000, seed)
        values.loc[:599, "crp"] /= 10
        return values, labels

    scores = score_with_several_models(generate_mixed_rows, 600, 0.4)
    assert scores["trusted"][scores["row"] < 600].mean() < 0.05
    assert scores["trusted"][scores["row"] >= 600].mean() > 0.4
    assert compute_worst_class_error(scores[scores["unchecked"]]) > 0.1
    assert compute_worst_class_error(scores[scores["trusted"]]) <= 0.06


@pytest.mark.parametrize("row_count", [1, 5, 20, 300, 5000])
def test_ordinary_tables_lose_no_trust(model, row_count):
    for seed in range(10, 14):
        values, _ = generate_rows(row_count, seed)
        pd.testing.assert_frame_equal(model.score_table(values), model.score_table(values, check_table=False))


def test_higher_prevalence_withdraws_only_calls_of_the_diminished_class(caplog):
    scores = score_with_several_models(lambda seed: generate_rows(2000, seed, prevalence=0.6), 1500, 0.05)
    withdrawn = scores[scores["unchecked"] & ~scores["trusted"]]
    assert compute_worst_class_error(scores[scores["unchecked"]]) > 0.06
    assert compute_worst_class_error(scores[scores["trusted"]]) <= 0.055
    assert set(withdrawn["predicted"]) == {"well"}
    assert withdrawn["reason"].str.endswith("at this file's class shares").all()
    assert "The class shares seem to be" in caplog.text
    assert "units" not in caplog.text


@pytest.mark.parametrize("prevalence", [0.04, 0.4, 0.9])
def test_class_frequencies_are_estimated(model, prevalence):
    values, _ = generate_rows(3000, 5, prevalence)
    check, matrix = model.create_table_check(model.threshold_estimator), model.encode_matrix(values)
    check.add_rows(model.score_table(values, check_table=False), values, matrix)
    check_result = check.compute_result()
    assert check_result.frequencies.estimated[0] == pytest.approx(prevalence, abs=0.05)
    assert check_result.frequencies.is_shifted == (prevalence != 0.4)
    assert not check_result.column_changes


@pytest.mark.parametrize("command", ["score", "explain"])
def test_commands_match_score_table_in_any_chunks_and_order(model, command, tmp_path, monkeypatch, caplog):
    values, _ = generate_rows(300, 6, prevalence=0.08)
    values.loc[:59, "cholesterol"] = 0
    expected = model.score_table(values)
    values = values.sort_values("crp")
    values.to_csv(tmp_path / "new.csv", index=False)
    save_model(model, tmp_path / "model.json")
    stream_samples = file_scoring.stream_samples

    def stream_parts(path, *arguments, **keywords):
        for start in range(0, len(values), 70):
            values.iloc[start : start + 70].to_csv(path, index=False)
            yield from stream_samples(path, *arguments, **keywords)

    monkeypatch.setattr(file_scoring, "stream_samples", stream_parts)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    result = CliRunner().invoke(
        main, [command, "model.json", "new.csv", "-o", "out.tsv"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    actual = pd.read_table("out.tsv", keep_default_na=False)
    assert actual["reason"].tolist() == expected["reason"][values.index].tolist()
    assert actual["trusted"].tolist() == expected["trusted"][values.index].tolist()
    well_mask = expected["predicted"] == "well"
    class_line = f"{expected['trusted'][well_mask].sum()} of {well_mask.sum()} calls of 'well'"
    assert (class_line in caplog.text) == (command == "score")


@pytest.mark.parametrize("factor", [1, 10])
def test_swifr_test_warns_about_other_units(factor, tmp_path, caplog):
    values, labels = generate_rows(300, 7)
    (tmp_path / "AODE_params").mkdir()
    save_model(
        train_model(values[["crp", "score"]], labels, max_components=1, threads=1),
        tmp_path / "AODE_params/model.json",
    )
    values, _ = generate_rows(100, 8)
    values.assign(crp=values["crp"] * factor).to_csv(tmp_path / "new.txt", sep="\t", index=False)
    arguments = ["--path2trained", str(tmp_path), "--file", str(tmp_path / "new.txt"), "--pi", "0.99", "0.01"]
    result = CliRunner().invoke(swifr_test, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert ("Values of 'crp' are unlike those in training" in caplog.text) == (factor != 1)
