"""Joins of feature tables with label tables."""

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.read import read_table
from srsflow.tables.samples import join_label_table

MATRIX = pd.DataFrame(
    np.arange(24.0).reshape(4, 6) + 0.5, list("abcd"), [f"{number}-s" for number in range(6)]
)
LABELS = pd.DataFrame({"name": MATRIX.columns, "y": list("uuuvvv")})


@pytest.fixture
def join_labels(tmp_path):
    def join_with_labels(table):
        table.to_csv(tmp_path / "t.csv")
        LABELS.to_csv(tmp_path / "labels.csv")
        return join_label_table(read_table(tmp_path / "t.csv"), read_table(tmp_path / "labels.csv"))

    return join_with_labels


@pytest.mark.parametrize(
    "table",
    [
        MATRIX.add_prefix("LFQ intensity "),
        MATRIX.add_prefix("Area: ").add_suffix(".raw (F1)"),
        MATRIX.rename(columns=lambda name: f"X{name.replace('-', '.')}"),
        MATRIX.assign(formula="C6H12O6"),
        MATRIX.assign(mz=100.5, RT=2.5),
        (2 * MATRIX).add_suffix(" Peak height").join(MATRIX.add_suffix(" Peak area")),
    ],
)
def test_join_ignores_sample_name_affixes(join_labels, table):
    joined, notes = join_labels(table.iloc[:, ::-1])
    assert (list(joined.get_strings("y")), notes) == (list("vvvuuu"), [])
    np.testing.assert_array_equal(joined.numbers(list("abcd")), MATRIX.T[::-1])


def test_two_files_are_never_joined_by_their_row_numbers(join_labels):
    with pytest.raises(InputError, match="Spell the names alike"):
        join_labels(MATRIX.add_prefix("other").T[::-1].reset_index())


def test_join_retains_sample_with_thousands_separators(join_labels):
    assert len(join_labels(MATRIX.assign(**{"1-s": "2 604.5"}))[0]) == 6


def test_join_rejects_sample_in_first_column(join_labels):
    with pytest.raises(InputError, match="names first"):
        join_labels(MATRIX.set_index("0-s"))


def test_join_rejects_two_columns_of_one_sample(join_labels):
    with pytest.raises(InputError, match="are of one sample"):
        join_labels(MATRIX.add_prefix("Intensity ").join(MATRIX.add_prefix("LFQ intensity ")))
