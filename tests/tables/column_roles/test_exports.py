"""Tables as other hospitals, programs and languages write them."""

import numpy as np
import pandas as pd
import pytest

from srsflow.tables.read import read_table
from srsflow.tables.training import read_dataset

RNG = np.random.default_rng(5)
ROW_COUNT = 120
BASE_TABLE = pd.DataFrame(
    {"x": RNG.normal(5, 1, ROW_COUNT).round(2), "y": np.repeat(["ill", "well"], ROW_COUNT // 2)}
)
ILL_MASK = (BASE_TABLE["y"] == "ill").to_numpy()
IDS_BLOCKED_BY_CLASS = RNG.choice(3000, ROW_COUNT, replace=False) + np.where(ILL_MASK, 1000, 5000)


def repeat_cells(*cells):
    return np.resize(np.array(cells, dtype=object), ROW_COUNT)


def prepend_to_numbers(*cells):
    return [*cells, *BASE_TABLE["x"][len(cells) :]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Fallnummer", IDS_BLOCKED_BY_CLASS),
        ("screening_no", IDS_BLOCKED_BY_CLASS),
        ("v", [f"{number:06}" for number in RNG.integers(0, 99999, ROW_COUNT)]),
        ("Sample", RNG.permutation(ROW_COUNT) / 10),
        ("phone", RNG.integers(7e9, 8e9, ROW_COUNT)),
        ("v", RNG.integers(1.7e9, 1.8e9, ROW_COUNT)),
        ("Abnahmedatum", RNG.integers(45000, 45400, ROW_COUNT)),
        ("v", repeat_cells("Mar 1, 2024", "Apr 2, 2024")),
        ("v", repeat_cells("2024-03", "2024-04")),
        ("v", repeat_cells("01MAR2024:10:00:00", "1. März 2024")),
        ("reagent lot", repeat_cells("A", "B")),
        ("Site of recruitment", repeat_cells("A", "B")),
        ("Complete?", repeat_cells("Complete", "Unverified")),
        ("memo", ["haemolysed", "12", "see 2nd tube", *[""] * (ROW_COUNT - 3)]),
        ("therapy", np.where(ILL_MASK, repeat_cells("chemo", "radio"), "")),
        ("grade", np.where(ILL_MASK, repeat_cells(1, 2, 3), "")),
    ],
)
def test_non_predictive_columns_are_excluded(read_frame, name, cells):
    data = read_frame(BASE_TABLE.assign(**{name: cells}))
    assert data.attributes == ["x"]
    assert f"Not trained on '{name}'" in data.notes[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("titre", repeat_cells("1:20", "1:40", "1:160")),
        ("chemo complete", repeat_cells(0, 1)),
        ("vaccines up to date", repeat_cells("yes", "no")),
        ("copy number", RNG.integers(20000, 90000, ROW_COUNT)),
        ("dose", repeat_cells(1, 3, 9)),
        ("score", repeat_cells(1, 2, 3, 4, 5, 9)),
    ],
)
def test_valid_attributes_are_retained_unchanged(read_frame, name, cells):
    data = read_frame(BASE_TABLE.assign(**{name: cells}))
    assert (data.attributes, data.group, data.notes) == (["x", name], None, [])


@pytest.mark.parametrize(
    ("cells", "missing_count"),
    [
        (prepend_to_numbers("#NV", "#WERT!", "#¡DIV/0!", "#VALEUR!", "\\N", "._", "n.a."), 7),
        (prepend_to_numbers(-666, -555, -32768), 3),
        (prepend_to_numbers(996, 999), 2),
        (repeat_cells(1, 2, 2, 9), 30),
        (repeat_cells("yes", "no", "no", "-999"), 30),
        (prepend_to_numbers("\uff1c0.5", "=<0.5", "<LOD (0.5)", "< L.O.D.", "> Max"), 0),
    ],
)
def test_export_missing_tokens_are_recognised(read_frame, cells, missing_count):
    assert read_frame(BASE_TABLE.assign(v=cells)).values["v"].isna().sum() == missing_count


def test_user_code_with_decimal_comma_is_missing(tmp_path):
    BASE_TABLE.assign(x=prepend_to_numbers(-5.5)).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    assert read_dataset(tmp_path / "t.csv", "y", missing=["-5,5"]).values["x"].isna().sum() == 1


@pytest.mark.parametrize(("second", "row_count"), [("3-7,<5,", 3), ("BDL,BDL,c", 4), ("<1,<1,c", 4)])
def test_reference_ranges_are_subheading_but_censored_cells_are_data(tmp_path, second, row_count):
    (tmp_path / "t.csv").write_text(f"a,b,y\n{second}\n1,2,a\n3,4,b\n5,6,a\n")
    assert len(read_table(tmp_path / "t.csv")) == row_count


def test_frame_maps_synonyms_to_training_levels(tmp_path):
    (tmp_path / "t.csv").write_text("sex,flag,smoker\nmale,no,WAHR\nF,TRUE,FALSCH\nm,1,\n")
    known_levels = {"sex": ["m", "w"], "flag": [0.0, 1.0], "smoker": ["no", "yes"]}
    frame = read_table(tmp_path / "t.csv").frame(known_levels, known_levels).astype(object).fillna("missing")
    assert frame.to_numpy().tolist() == [["m", 0, "yes"], ["w", 1, "no"], ["m", 1, "missing"]]


def make_repeated_measures(subject_count, visit_count):
    subject, visit = np.divmod(np.arange(subject_count * visit_count), visit_count)
    values = RNG.normal(size=(subject_count, 6))[subject] + RNG.normal(size=(len(subject), 6))
    return pd.DataFrame(values).add_prefix("x").assign(y=subject < subject_count / 2), subject, visit


@pytest.mark.parametrize(
    ("name", "template", "subject_count", "visit_count"),
    [
        ("Tier", "{number}", 40, 3),
        ("Sample", "T{visit}_P{subject}", 40, 3),
        ("Sample", "{subject}.{visit}", 40, 3),
        ("file", "{row}_P{subject}_r{visit}.raw", 40, 3),
        ("barcode", "TCGA-A1-{number}-0{visit}A-11R", 40, 3),
        ("patient", "{letter}{subject}", 40, 3),
        ("line", "K{subject}", 8, 50),
    ],
)
def test_subjects_are_inferred_from_any_id_format(read_frame, name, template, subject_count, visit_count):
    frame, subject, visit = make_repeated_measures(subject_count, visit_count)
    numbers = RNG.choice(9000, subject_count, replace=False) + 1000
    frame[name] = [
        template.format(subject=s, visit=v, row=row, number=numbers[s], letter="pP"[v % 2])
        for row, (s, v) in enumerate(zip(subject, visit, strict=True))
    ]
    data = read_frame(frame)
    assert name not in data.attributes
    np.testing.assert_array_equal(pd.factorize(data.groups)[0], subject)


def test_subject_level_measurement_is_retained(read_frame):
    frame, subject, _ = make_repeated_measures(40, 3)
    weights = RNG.integers(2000, 4500, 40)[subject]
    data = read_frame(frame.assign(who=[f"K{number}" for number in subject], weight=weights))
    assert data.group == "who"
    assert "weight" in data.attributes


def test_outlying_group_and_drift_are_not_subjects(read_frame):
    frame = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 20))).add_prefix("x")
    frame.iloc[:10] += 5
    frame = frame.add(np.arange(ROW_COUNT) % 10 / 2, axis=0)
    names = [f"D{row % 10}-M{row // 10}" for row in range(ROW_COUNT)]
    assert read_frame(frame.assign(name=names, y=BASE_TABLE["y"])).group is None


def test_group_ignores_letter_case(read_frame):
    assert set(read_frame(BASE_TABLE.assign(g=repeat_cells("p1", "P1", "p2")), group="g").groups) == {
        "p1",
        "p2",
    }


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Sample", repeat_cells("serum", "plasma", "urine", "csf")),
        ("id", ["n/a", "n/a", *range(ROW_COUNT - 2)]),
    ],
)
def test_specimen_types_and_missing_ids_are_not_subjects(read_frame, name, cells):
    assert read_frame(BASE_TABLE.assign(**{name: cells})).group is None
