"""Comment lines, summary rows, SAS's zero and thousands separators."""

import numpy as np
import pandas as pd
import pytest

from srsflow import SwifrClassifier
from srsflow.errors import InputError
from srsflow.tables.read import read_table
from srsflow.tables.samples import stream_samples
from srsflow.tables.training import read_dataset

SAS_ZERO = 16.0**-65


def read_text(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    return read_table(tmp_path / "t.txt")


def test_cbioportal_file_equals_plain_table(cases):
    data = read_dataset(cases / "cbioportal/data_clinical.txt", "SUBTYPE")
    assert data.values.shape == (150, 3)
    assert data.values.isna().sum().sum() == 9
    assert "Skipped 4 of the lines for being comments." in data.notes
    pd.testing.assert_frame_equal(data.frame, read_dataset(cases / "cbioportal/plain.tsv", "SUBTYPE").frame)


@pytest.mark.parametrize(
    ("text", "first_name", "comment_count"),
    [
        ("# exported, checked, signed\nid,a,b\nr1,1,2\nr2,3,4\n", "id", 1),
        ("# setting\n" * 150 + "id,a,b\nr1,1,2\nr2,3,4\n", "id", 150),
        ("# Constructed from biom file\n#OTU ID\ta\tb\nr1\t1\t2\nr2\t3\t4\n", "#OTU ID", 1),
        ("id,a,b\n#first batch\nr1,1,2\n# r9,5,6\nr2,3,4\n#end,,\n", "id", 3),
        (
            "!Series_title\tx\n!Sample_title\tp\tq\nID_REF\ta\tb\nr1\t1\t2\nr2\t3\t4\n!table_end\n",
            "ID_REF",
            3,
        ),
        ("#,a,b\n#1,1,2\n#N/A,3,4\n", "#", 0),
    ],
    ids=["full width", "many", "header with prefix", "in body", "GEO", "data with prefix"],
)
def test_comment_lines_are_skipped_and_counted(tmp_path, text, first_name, comment_count):
    table = read_text(tmp_path, text)
    assert (table.columns, table.comment_count) == ([first_name, "a", "b"], comment_count)
    assert table.numbers(["a", "b"]).tolist() == [[1, 2], [3, 4]]


def test_comment_rows_of_workbook_are_skipped(tmp_path):
    rows = [["#Name", "A", "B"], ["id", "a", "b"], ["r1", 1, 2], ["# rerun", None, None], ["r2", 3, 4]]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    table = read_table(tmp_path / "t.xlsx")
    assert (table.numbers(["a", "b"]).tolist(), table.comment_count) == ([[1, 2], [3, 4]], 2)


def test_trailing_summary_rows_are_excluded_and_counted(read_frame):
    frame = pd.DataFrame({"id": [*"abcd", "Total", "Mean"], "x": [1, 3, 2, 6, 12, 3], "y": [*"ppqq", "", ""]})
    data = read_frame(frame)
    assert data.frame["x"].tolist() == [1, 3, 2, 6]
    assert "Left out 2 of the rows for being totals" in data.notes[0]


@pytest.mark.parametrize(
    ("first_cells", "row_count"), [("a b Total", 2), ("a b Max", 3), ("total partial total", 3)]
)
def test_trailing_total_of_new_rows_is_excluded(tmp_path, first_cells, row_count):
    pd.DataFrame({"id": first_cells.split(), "x": [1, 2, 3]}).to_csv(tmp_path / "new.csv", index=False)
    assert sum(map(len, stream_samples(tmp_path / "new.csv", ["x"]))) == row_count


def test_column_of_currency_amounts_is_rejected(read_frame):
    frame = pd.DataFrame(
        {"x": np.sin(range(20)), "cost": [f"${row}.50" for row in range(20)], "y": [*"ab"] * 10}
    )
    with pytest.raises(InputError, match=r"column 'cost': '\$0\.50' is not a number"):
        read_frame(frame)


def test_sas_zero_is_read_as_zero(cases):
    actual, expected = (read_dataset(cases / "sas-zero" / name, "dx") for name in ("t.csv", "clean.csv"))
    pd.testing.assert_frame_equal(actual.frame, expected.frame)


@pytest.mark.parametrize("cell", ["5.397605e-79", "5.4E-79", "5,39761E-079"])
def test_sas_zero_in_new_rows_matches_level_zero(tmp_path, cell):
    table = read_text(tmp_path, f"a\tb\tc\n{cell}\t{cell}\t{cell}\n1\t1\t1\n")
    frame = table.frame(["a", "b", "c"], {"b": [0, 1], "c": ["0", "1", "2"]})
    assert frame.iloc[0].tolist() == [0, 0, "0"]


@pytest.mark.parametrize(("training_zero", "new_zero"), [(SAS_ZERO, 0), (0, SAS_ZERO)])
def test_classifier_reads_sas_zero_as_zero(cases, training_zero, new_zero):
    frame = pd.read_csv(cases / "sas-zero/clean.csv")
    values = frame[["age", "smoker"]]
    classifier = SwifrClassifier(calibrate=False).fit(values.replace(0, training_zero), frame["dx"])
    assert classifier.model_.levels["smoker"].common == [0, 1]
    np.testing.assert_array_equal(
        classifier.predict_proba(values.replace(0, new_zero)), classifier.predict_proba(values)
    )


def test_points_between_thousands_are_rejected(cases):
    with pytest.raises(InputError, match=r"row 2, column 'platelets': '1\.127' is ambiguous"):
        read_dataset(cases / "thousands/thousands.tsv", "diagnosis")


@pytest.mark.parametrize(
    "text",
    ["a;b\n12,400;1\n681;2\n", "a,b\n52,0.5\n68,1.5\nNA,1\n950,2.5\n2.000,1\n", "a\tb\n-1.250\t1\n-740\t2\n"],
)
def test_ambiguous_thousands_are_rejected(tmp_path, text):
    with pytest.raises(InputError, match="decimals or thousands"):
        read_text(tmp_path, text).numbers(["a", "b"])


@pytest.mark.parametrize("cells", [["1.127", "0", "2.500"], ["1.127", "681", "2.5"], ["1.127", "999", "3"]])
def test_decimals_with_three_digits_are_accepted(tmp_path, cells):
    table = read_text(tmp_path, "a,b\n" + "".join(f"{cell},x\n" for cell in cells))
    assert table.numbers(["a"]).ravel().tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["1.125", "0.375", "2", "12.5", "150"],
        ["1.125", "2", "150"],
        ["1.125", "2.375", "10", "20", "50", "750"],  # doses
        ["121", "118.667", "135", "140.333", "109"],  # means of three readings
        ["233", "286", "246.693", "199", "564", "246.693"],  # an imputed mean
    ],
)
def test_laboratory_decimals_beside_integers_are_accepted(tmp_path, cells):
    table = read_text(tmp_path, "a,b\n" + "".join(f"{cell},x\n" for cell in cells))
    assert table.numbers(["a"]).ravel().tolist() == list(map(float, cells))


@pytest.mark.parametrize("cells", [["1.125", "681", "702", "950"], ["3", "15", "120", "12.437", "1.873"]])
def test_plausible_thousands_beside_integers_are_rejected(tmp_path, cells):
    with pytest.raises(InputError, match="decimals or thousands"):
        read_text(tmp_path, "a,b\n" + "".join(f"{cell},x\n" for cell in cells)).numbers(["a"])


def test_null_in_angle_brackets_is_missing(tmp_path):
    assert np.isnan(read_text(tmp_path, "a,b\n1.5,1\n<null>,2\n").numbers(["a"])[1, 0])
