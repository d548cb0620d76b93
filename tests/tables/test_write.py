import csv

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.read import read_table
from srsflow.tables.write import open_table_writer, write_table


def write_and_read_cells(tmp_path, frame):
    write_table(frame, tmp_path / "out.tsv")
    with (tmp_path / "out.tsv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t"))


@pytest.mark.parametrize("suffix", ["tsv", "csv", "tsv.gz", "CSV.gz", "parquet"])
def test_written_chunks_round_trip(tmp_path, suffix):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=60) * 10.0 ** rng.integers(-300, 300, 60),
            "text": rng.choice(["007", "a,b", "a\tb", 'say "a"', "two\nlines", "é", ""], 60),
        }
    )
    frame.loc[3, "x"] = np.nan
    with open_table_writer(tmp_path / f"out.{suffix}") as write:
        for part in (frame[:0], frame[:25], frame[25:]):
            write(part)
    table = read_table(tmp_path / f"out.{suffix}")
    np.testing.assert_array_equal(table.numbers(["x"]).ravel(), frame["x"])
    assert list(table.get_strings("text")) == list(frame["text"])


def test_missing_values_of_every_type_are_na(tmp_path):
    columns = {
        "float": [0.5, np.nan],
        "integer": pd.array([1, None]),
        "boolean": pd.array([True, None]),
        "category": pd.Categorical(["=a", None]),
        "mixed": [1, "a"],
        "nothing": [None, None],
    }
    assert write_and_read_cells(tmp_path, pd.DataFrame(columns))[1:] == [
        ["0.5", "1", "True", "'=a", "1", "NA"],
        ["NA", "NA", "NA", "NA", "a", "NA"],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-cmd|'x'!A0", "-\nA1"])
def test_formulas_are_escaped(tmp_path, text):
    assert write_and_read_cells(tmp_path, pd.DataFrame({text: ["-1", text]})) == [
        [f"'{text}"],
        ["-1"],
        [f"'{text}"],
    ]


def test_identifiers_and_numbers_pass_unchanged(tmp_path):
    cells = [
        "007",
        "-1",
        "-1.5e-3",
        "-0,5",
        "+2",
        "-",
        "+/-",
        "HG-1",
        "a=b",
        "a@b.org",
        "(-)-catechin",
        " -3",
    ]
    assert write_and_read_cells(tmp_path, pd.DataFrame({"id": cells}))[1:] == [[cell] for cell in cells]


def test_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(RuntimeError), open_table_writer(tmp_path / "out.parquet") as write:
        write(pd.DataFrame({"x": [1]}))
        raise RuntimeError
    with pytest.raises(InputError, match="workbooks are not written"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
