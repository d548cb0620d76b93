"""No level that stands for one person reaches a model file or a note, and ordinary categories stay."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.cli.train import train
from srsflow.preprocessing.levels import CategoryLevels, encode_one_hot

GIVEN_NAMES = ["Maria", "John", "Wei", "Fatima", "Quillon", "Ysolde"]
SURNAMES = ["Abernethy", "Zoltay", "Okonjo", "Marchetti", "Drummond"]
UNLISTED_NAMES = [
    f"{first}{last}"
    for first in ("Bral", "Tev", "Oru", "Wen", "Kas", "Yol")
    for last in ("ka", "dor", "ith", "une", "ax")
]
SUBJECT_LEVELS = {
    "full names": [f"{given} {surname}" for given in GIVEN_NAMES for surname in SURNAMES],
    "surname first": [f"{surname.upper()}, {given}" for given in GIVEN_NAMES for surname in SURNAMES],
    "unlisted names": [f"{a} {b}son" for a, b in zip(UNLISTED_NAMES, UNLISTED_NAMES[::-1], strict=True)],
    "single words": UNLISTED_NAMES,
    "serial numbers": [f"R-{number:04d}" for number in range(30)],
    "email addresses": [f"{name}@example.org" for name in UNLISTED_NAMES],
}


def make_table(levels, rows_per_level, seed=0):
    """Return noise with a column `c` of `levels` in random order and with unequal row counts."""
    rng = np.random.default_rng(seed)
    row_count = len(levels) * rows_per_level
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(3), columns=["x0", "x1", "x2"])
    return frame.assign(c=rng.choice(levels, row_count), y=rng.choice(["ill", "well"], row_count))


@pytest.mark.parametrize("options", [[], ["--categorical", "resident"], ["--attributes", "resident,crp"]])
def test_train_writes_no_name_to_model_file(cases, tmp_path, caplog, options):
    arguments = [str(cases / "visits/visits.csv"), "--label", "diagnosis", "--classifier", "swifr", *options]
    result = CliRunner().invoke(train, [*arguments, "-o", str(tmp_path / "model.json")])
    assert result.exit_code == 0
    assert "Surname" not in (tmp_path / "model.json").read_text() + result.output + caplog.text


def test_column_of_names_becomes_group(cases, read_frame):
    data = read_frame(pd.read_csv(cases / "visits/visits.csv"), "diagnosis")
    assert (data.attributes, data.group, data.covariates) == (["glucose", "crp", "bmi"], "resident", [])


@pytest.mark.parametrize("kind", SUBJECT_LEVELS)
def test_subjects_are_detected_from_values(read_frame, kind):
    data = read_frame(make_table(SUBJECT_LEVELS[kind], 7))
    assert (data.attributes, data.group) == (["x0", "x1", "x2"], "c")
    assert not any(level in note for level in SUBJECT_LEVELS[kind] for note in data.notes)


@pytest.mark.parametrize("kind", ["full names", "unlisted names"])
def test_few_subjects_with_many_rows_are_detected(read_frame, kind):
    assert read_frame(make_table(SUBJECT_LEVELS[kind][:12], 40)).group == "c"


def test_more_subjects_than_a_category_may_have_levels_become_group(read_frame):
    levels = [f"{given} {name}" for given in GIVEN_NAMES[:3] for name in UNLISTED_NAMES]
    assert read_frame(make_table(levels, 4)).group == "c"


def test_subjects_are_detected_from_constant_columns(read_frame):
    frame = make_table([f"k{number}" for number in range(12)], 40)
    by_subject = frame.groupby("c")[["x0", "x1"]].transform("first")
    assert read_frame(frame.assign(**by_subject)).group == "c"


def test_names_and_single_subject_levels_are_excluded_with_another_group(read_frame):
    frame = make_table(SUBJECT_LEVELS["full names"], 9)
    frame["visit"] = [f"v{row}" for row in frame.index]
    frame["diet"] = np.where(frame["c"] == frame["c"].mode()[0], "tube fed", np.resize(["meat", "fish"], 270))
    data = read_frame(frame, group="visit")
    assert (data.group, data.levels) == ("visit", {"diet": ["fish", "meat"]})


@pytest.mark.parametrize(
    ("levels", "rows_per_level"),
    [
        ([f"v{number}" for number in range(40)], 25),
        (
            ["Mayo Clinic", "Johns Hopkins", "Mount Sinai", "Royal Infirmary", "St Thomas", "Kings College"],
            20,
        ),
        (["New York", "Los Angeles", "Boston", "San Diego", "Buenos Aires", "Leeds"], 15),
        (
            ["Insulin Glargine", "Metformin Hydrochloride", "Valproic Acid", "Warfarin Sodium", "Folic Acid"],
            15,
        ),
        ([f"{a}/{b}" for a in "ACGT" for b in "ACGT"], 20),
        ([f"Site {letter}" for letter in "ABCDEFGHIJKL"], 12),
    ],
)
def test_ordinary_categories_keep_all_levels(read_frame, levels, rows_per_level):
    data = read_frame(make_table(levels, rows_per_level))
    assert data.group is None
    assert sorted(CategoryLevels.fit(data.frame["c"], None).common) == sorted(levels)


def test_small_levels_stay_if_each_has_several_patients(read_frame):
    frame = make_table(UNLISTED_NAMES, 7)
    assert "c" in read_frame(frame.assign(patient_id=frame.index)).attributes


@pytest.mark.parametrize("name", ["Maria Zoltay", "Bralka Tevdor"])
def test_name_among_ordinary_levels_is_rare(name):
    levels = CategoryLevels.fit(pd.Series(["home"] * 60 + ["hostel"] * 50 + [name] * 8), None)
    assert (levels.common, levels.rare) == (["home", "hostel"], [name])


def test_one_hot_has_no_column_for_level_of_one_subject():
    values = pd.DataFrame({"job": ["mayor"] * 6 + ["clerk", "nurse"] * 57})
    assert list(encode_one_hot(values, groups=np.arange(120) // 6)) == ["job=clerk", "job=nurse"]


@pytest.mark.parametrize("classifier", [SwifrClassifier(), ReliableClassifier(categorical=["c"])])
def test_classifier_excludes_names_and_holds_subjects_out_together(tmp_path, classifier):
    frame = make_table(SUBJECT_LEVELS["unlisted names"], 7)
    classifier.fit(frame.drop(columns="y"), frame["y"]).save(tmp_path / "model.json")
    assert classifier.model_.attributes == ["x0", "x1", "x2"]
    assert "Bralka" not in json.dumps(json.loads((tmp_path / "model.json").read_text()))
    assert pd.Series(classifier.model_.calibration_set.folds).groupby(frame["c"]).nunique().max() == 1
    assert len(classifier.predict(frame.drop(columns="y"))) == len(frame)
