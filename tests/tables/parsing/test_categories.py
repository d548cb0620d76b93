import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.dataset import Dataset
from srsflow.tables.read import read_table
from srsflow.tables.training import read_dataset

RNG = np.random.default_rng(0)
ROW_COUNT = 120
BASE_TABLE = pd.DataFrame({"x": RNG.normal(size=ROW_COUNT), "y": RNG.choice(["ill", "well"], ROW_COUNT)})


def repeat_cells(*cells):
    return np.resize(np.array(cells, dtype=object), ROW_COUNT)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (repeat_cells("flat", "up", "Flat ", "flat", "", "NA", "?"), ["flat", "up"]),
        (repeat_cells("yes", "no", "yes", "no", "Y", "FALSE"), ["no", "yes"]),
        (repeat_cells("TRUE", "FALSE"), ["FALSE", "TRUE"]),
        (repeat_cells("n", "y", "f", "t", "m"), ["f", "m", "n", "t", "y"]),
        (repeat_cells("AA", "Aa", "aa", "null", "NULL"), ["AA", "Aa", "aa", "null"]),
        (repeat_cells("1", "2", "3a", "3b"), ["3a", "3b", "1", "2"]),
        (repeat_cells("<50", "50-59", ">=60"), ["50-59", "<50", ">=60"]),
        (repeat_cells("10 mg", "20 mg"), ["10 mg", "20 mg"]),
        (repeat_cells("detected", "not detected"), ["detected", "not detected"]),
    ],
)
def test_text_columns_are_parsed_as_categories(read_frame, cells, expected):
    assert read_frame(BASE_TABLE.assign(c=cells)).levels == {"c": expected}


def test_coded_numbers_are_categories_if_listed(read_frame):
    frame = BASE_TABLE.assign(c=repeat_cells("1", "10", "2", "2.0", "2", "-999"))
    assert read_frame(frame).levels == {}
    data = read_frame(frame, categorical=["C"])
    assert data.levels == {"c": ["1", "2", "10"]}
    np.testing.assert_array_equal(data.numeric_matrix[:6, 1], [0, 2, 1, 1, 1, np.nan])


def test_parquet_categories_survive_dataset_round_trip(tmp_path):
    frame = BASE_TABLE.assign(
        b=repeat_cells(True, False).astype(bool), c=pd.Categorical(repeat_cells("3", "1", "2"))
    )
    frame.assign(seen=pd.date_range("2024-03-01", periods=ROW_COUNT)).to_parquet(tmp_path / "t.parquet")
    read_dataset(tmp_path / "t.parquet", "y", with_words=True).write_parquet(tmp_path / "data.parquet")
    assert Dataset.read_parquet(tmp_path / "data.parquet").levels == {
        "b": ["false", "true"],
        "c": ["1", "2", "3"],
    }


def make_label_proxy(ill, well):
    return np.where((BASE_TABLE["y"] == "ill") != (np.arange(ROW_COUNT) < 3), ill, well)


@pytest.mark.parametrize(
    ("name", "cells", "reason", "covariate"),
    [
        ("c", [f"felt dizzy {row} times" for row in range(ROW_COUNT)], "free text", False),
        ("c", [str(row) if row % 3 else f"A{row}" for row in range(ROW_COUNT)], "free text", False),
        ("c", repeat_cells("01.03.2024", "02.03.2024"), "dates", True),
        ("surname", repeat_cells("Lee", "Ray", "Fox"), "names or identifiers", False),
        ("Study site", repeat_cells("Leeds", "Hull"), "where or in what order", True),
        ("ward", repeat_cells("A", "B", "7"), "where or in what order", True),
        ("batch_id", repeat_cells(1, 2), "where or in what order", True),
        ("c", make_label_proxy("treated", "untreated"), "nearly a copy of the label", True),
        ("c", make_label_proxy(repeat_cells(1, 2, 3), 0), "nearly a copy of the label", True),
    ],
)
def test_excluded_text_column_is_noted_and_can_be_listed(read_frame, name, cells, reason, covariate):
    frame = BASE_TABLE.assign(**{name: cells})
    data = read_frame(frame)
    assert data.attributes == ["x"]
    assert f"'{name}': {reason}" in data.notes[0]
    assert data.covariates == [name] * covariate
    if frame[name].is_unique:
        with pytest.raises(InputError, match="no value repeats"):
            read_frame(frame, categorical=[name])
    else:
        assert read_frame(frame, attributes=["x", name]).attributes == ["x", name]


def test_strong_marker_is_not_label_proxy(read_frame):
    carrier = (BASE_TABLE["y"] == "ill") & (RNG.random(ROW_COUNT) < 0.7)
    assert read_frame(BASE_TABLE.assign(carrier=carrier)).attributes == ["x", "carrier"]


def test_ignored_columns_are_covariates_unless_they_identify(read_frame):
    ignored = {
        "age": RNG.integers(20, 80, ROW_COUNT),
        "diet": repeat_cells("a", "b"),
        "k": RNG.permutation(ROW_COUNT),
    }
    assert read_frame(BASE_TABLE.assign(**ignored), ignore=list(ignored)).covariates == ["age", "diet"]


@pytest.mark.parametrize("token", ["n.d.", "12%", "1O.5"])
def test_numeric_column_with_text_cells_is_rejected(read_frame, token):
    with pytest.raises(InputError, match=rf"row 2, column 'x': '{token}' is not a number"):
        read_frame(BASE_TABLE.assign(x=BASE_TABLE["x"].astype(str).mask(BASE_TABLE.index < 80, token)))


def test_subjects_are_not_categories(read_frame):
    frame = pd.DataFrame(np.repeat(RNG.normal(size=(30, 6)), 4, axis=0) + RNG.normal(size=(ROW_COUNT, 6)))
    data = read_frame(
        frame.add_prefix("x").assign(who=[f"K{row // 4}" for row in range(ROW_COUNT)], y=BASE_TABLE["y"])
    )
    assert data.group == "who"
    assert "who" not in data.attributes


def test_missing_code_zero_is_a_value_in_binary_column(read_frame):
    data = read_frame(
        BASE_TABLE.assign(smoker=repeat_cells(0, 1), insulin=repeat_cells(0, 5.5, 7.25)), missing=["0"]
    )
    assert data.values.isna().sum().tolist() == [0, 0, 40]


def test_new_rows_get_the_levels_of_training(tmp_path):
    (tmp_path / "new.csv").write_text("x,SEX,smoker,gene\n1,m,1,Aa\n2,FEMALE,N,aa\n3,.,former,AA\n")
    known_levels = {"sex": ["Female", "Male"], "smoker": ["no", "yes"], "gene": ["AA", "Aa"]}
    frame = read_table(tmp_path / "new.csv").frame(["gene", "x", "sex", "smoker"], known_levels)
    assert frame.astype(object).fillna("missing").to_dict("list") == {
        "gene": ["Aa", "aa", "AA"],
        "x": [1, 2, 3],
        "sex": ["Male", "Female", "missing"],
        "smoker": ["yes", "no", "former"],
    }
    assert list(frame["smoker"].cat.categories) == ["no", "yes", "former"]


def test_cleveland_table_retains_thirteen_attributes(outside):
    data = read_dataset(outside / "data/clinical/cleveland.csv", "dx", with_words=True)
    assert len(data.attributes) == 13
    assert list(data.levels) == ["sex", "cp", "fbs", "restecg", "exang", "slope", "thal"]
