import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.training import read_dataset
from srsflow.tables.write import write_table

RNG = np.random.default_rng(0)


@pytest.fixture
def read_csv_text(tmp_path):
    def read_csv_text(text, label="y", **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_dataset(tmp_path / "t.csv", label, **options)

    return read_csv_text


def test_excluded_columns_stay_in_frame_and_are_noted(read_csv_text):
    data = read_csv_text(",Sample ID,x,site,gap,Y\n0,007,1.5,A1,,b\n1,012,-998,B2,NA,a\n")
    assert (data.attributes, data.label, data.classes) == (["x"], "Y", ["a", "b"])
    assert list(data.frame["Sample ID"]) == ["007", "012"]
    np.testing.assert_array_equal(data.values["x"], [1.5, np.nan])
    for name in ("Unnamed: 0", "Sample ID", "site", "gap"):
        assert f"'{name}'" in " ".join(data.notes)


def test_listed_attributes_are_matched_by_name_and_never_excluded(read_csv_text):
    data = read_csv_text("id,x,z,y\n1,2,abc,a\n2,3,4,b\n", attributes=["X", "id"])
    assert data.values.to_numpy().tolist() == [[2, 1], [3, 2]]


def test_label_variants_are_merged(read_csv_text):
    data = read_csv_text("x,y\n.1,Rosa\n.2, rosa \n.3,Rosa\n.4,ROSA.\n.5,1\n.6,1.0\n")
    assert list(data.labels) == ["Rosa"] * 4 + ["1"] * 2
    assert len(data.notes) == 3


def test_listed_classes_preserve_order_and_exclude_other_rows(read_csv_text):
    data = read_csv_text("x,y\n.1,NA\nbad,QC\n.3,\n.4,eu\n", classes=["NA", "EU"])
    assert (data.classes, list(data.labels)) == (["NA", "EU"], ["NA", "EU"])
    assert "first row 4" in data.notes[1]
    assert "QC" not in data.notes[2]  # a rare label may be a name


@pytest.mark.parametrize(
    "classes",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["Tg/Tg", "Tg/tg", "WT"],
        ["Lepr/+", "WT", "lepr/+"],
        ["1", "1,000", "1.000"],
        ["None", "null", "-"],
    ],
)
def test_distinct_classes_are_not_merged(read_csv_text, classes):
    text = "x,y\n" + "".join(f'0.5,"{name}"\n' for name in classes)
    assert list(read_csv_text(text).labels) == classes
    assert list(read_csv_text(text, classes=[classes[0], classes[2]]).labels) == [classes[0], classes[2]]


@pytest.mark.parametrize("effect_size", [0, 3])
def test_case_variants_are_rejected_if_measurements_differ(read_csv_text, effect_size):
    labels = np.tile(["Bt", "bt", "other"], 20)
    text = pd.DataFrame({"x": RNG.normal(effect_size * (labels == "bt")), "y": labels}).to_csv(index=False)
    if effect_size:
        with pytest.raises(InputError, match="the measurements of their rows differ too"):
            read_csv_text(text)
    else:
        assert read_csv_text(text).classes == ["Bt", "other"]
    assert len(read_csv_text(text, classes=["Bt", "bt", "other"]).classes) == 3


def test_formula_escape_is_removed_from_names(tmp_path):
    frame = pd.DataFrame({"-log p": [0.5, 1.5, 2.5], "'tis": [0.1, 0.3, 0.2], "y": ["+ve", "-ve", "'x"]})
    write_table(frame, tmp_path / "t.csv")
    data = read_dataset(tmp_path / "t.csv", "y")
    assert (data.attributes, list(data.labels)) == (["-log p", "'tis"], ["+ve", "-ve", "'x"])


@pytest.mark.parametrize("date", ["01.03.2024", "1.3.24 10:30", "2024-03-01", "3 Mar", "01MAR2024", "10:30"])
def test_date_column_is_excluded(read_csv_text, date):
    assert read_csv_text(f"seen,x,y\n{date},0.5,a\n{date},1.25,b\n").attributes == ["x"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,R\n2,r\n", {}, "differ only in case"),
        ("x,y\n1,a\n2,\n3,b\n", {}, "row 3, column 'y': the label is missing"),
        ("x,y\n1,a\n2,a\n", {}, "only 'a'"),
        ("x,y\n1,a\n2,b\n", {"classes": ["a", "bb"]}, "has no 'bb'. Did you mean 'b'"),
        ("x,y\n1,a\n2,b\n", {"ignore": ["xx"]}, "no column 'xx'"),
        ("x,y\n1,a\n2,b\n", {"attributes": ["x", "y"]}, "both an attribute and the label"),
        ("x,y\n,a\n,b\n", {"attributes": ["x"]}, "has no values"),
        ("x,y\nlow,a\nlow,a\n2,b\n", {}, "row 2, column 'x': 'low' is not a number"),
        ("x,y\n12%,a\n13%,b\n", {}, "'12%' is not a number"),
        ("x,y\nu,a\nv,b\n", {}, "no column to train on"),
        ("x,,y\n1,2.5,a\n2,3,b\n", {}, "has no name in the header"),
        ("x,g,y\n1,f,a\n2,,b\n", {"group": "g"}, "row 3, column 'g': the group is missing"),
    ],
)
def test_invalid_input_error_names_cause_and_location(read_csv_text, text, options, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_csv_text(text, **options)


@pytest.mark.parametrize(
    ("file", "label", "classes"),
    [("geno", "genotype", ["Tg/Tg", "Tg/tg", "WT", "tg/tg"]), ("dose", "dose", ["1", "1,000", "10", "100"])],
)
def test_genotypes_and_doses_are_not_merged(cases, file, label, classes):
    assert read_dataset(cases / f"merged-classes/{file}.csv", label).classes == classes


def test_oversized_sheet_error_names_last_cell(cases):
    with pytest.raises(InputError, match="reaches to cell ZZ100000"):
        read_dataset(cases / "far-cell/mid.xlsx", "diagnosis")
