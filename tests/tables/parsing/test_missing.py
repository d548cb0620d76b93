from collections import Counter

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.parsing.missing import find_sentinel_codes
from srsflow.tables.read import read_table
from srsflow.tables.training import read_dataset

RNG = np.random.default_rng(0)


def test_sentinel_code_is_missing_in_training_and_new_rows(cases):
    data = read_dataset(cases / "code-999/train.csv", "group")
    assert data.values.isna().sum().to_dict() == {"glucose": 0, "ldl": 0, "crp": 28, "albumin": 0}
    assert "Read as missing: '-999' in 28 cells." in data.notes
    new, token_counts = read_table(cases / "code-999/new.csv"), Counter()
    as_written = new.numbers(data.attributes)  # a new file's outliers are not inferred to be codes
    values = new.numbers(data.attributes, codes=data.missing_codes, token_counts=token_counts)
    np.testing.assert_array_equal(np.isnan(values), as_written == -999)
    assert token_counts == {"-999": np.isnan(values).sum()} != {"-999": 0}


def test_negated_sentinel_code_is_a_value(cases):
    assert (
        read_dataset(cases / "code-999/train.csv", "group", missing=["not -999"]).values["crp"].min() == -999
    )


@pytest.mark.parametrize(
    ("values", "added", "codes"),
    [
        (RNG.integers(18, 90, 80), [999] * 2, [999]),
        (RNG.integers(18, 90, 80), [99] * 4, []),
        (RNG.integers(1, 6, 80), [77, 99, 99], [77, 99]),
        (RNG.normal(0, 1, 80), [-99] * 3 + [9999], [-99, 9999]),
        (RNG.lognormal(10, 1, 80), [-999], [-999]),
        (RNG.lognormal(0, 1, 80), [-1] * 4, [-1]),
        (RNG.integers(0, 9, 80), [-1] * 4, []),
        (RNG.integers(0, 2, 80), [-1] * 30, []),
        (RNG.integers(90, 99, 80), [99] * 50, []),
        (RNG.integers(0, 400, 80), [999], []),
    ],
)
def test_find_sentinel_codes_returns_outlying_codes(values, added, codes):
    assert (
        sorted(find_sentinel_codes(np.append(values, added)[:, None].astype(float), []).get(0, [])) == codes
    )


def test_counts_have_no_codes():
    counts = RNG.negative_binomial(0.5, 10 ** RNG.uniform(-3, 0, 5000), (40, 5000))
    assert find_sentinel_codes(counts.astype(float), []) == {}


def test_sentinel_code_applies_only_to_columns_where_it_is_an_outlier(read_frame):
    frame = pd.DataFrame({"age": RNG.integers(18, 90, 60), "count": RNG.integers(0, 3000, 60)})
    frame.loc[:2] = 999
    data = read_frame(frame.assign(y=["a", "b"] * 30))
    assert data.values.isna().sum().tolist() == [3, 0]


def test_ambiguous_code_requires_missing_setting(read_frame):
    frame = pd.DataFrame({"x": np.append(RNG.uniform(30, 800, 50), [999] * 10), "y": ["a", "b"] * 30})
    with pytest.raises(InputError, match=r"row 52, column 'x': 999 fills 10 cells.*'not 999'"):
        read_frame(frame)
    assert read_frame(frame, missing=["999"]).values["x"].isna().sum() == 10
    assert read_frame(frame, missing=["not 999"]).values["x"].max() == 999


def test_default_code_is_a_value_in_column_that_spans_it(read_frame):
    frame = pd.DataFrame({"x": np.arange(-1100, -900) // 2 * 2, "z": [-998, 0.5, 1.5, 0.7] * 50})
    data = read_frame(frame.assign(y=["a", "b"] * 100))
    assert data.values.isna().sum().tolist() == [0, 50]
    assert data.notes == ["Read as missing: '-998' in 50 cells."]


def test_user_codes_extend_default_codes(cases):
    data = read_dataset(cases / "missing-list/in.csv", "group", missing=["."])
    assert data.values["ldl"].mean() == pytest.approx(3.189, abs=5e-4)
    assert data.notes == ["Read as missing: '.' in 1 cell, '-998' in 3 cells."]


def test_missing_code_does_not_remove_class(cases, read_frame):
    data = read_dataset(cases / "missing-zero/in.csv", "group", missing=["0"])
    assert Counter(data.labels) == {"0": 100, "1": 100}
    assert data.missing_codes["crp"] == ["0"]
    assert not (data.values == 0).any(axis=None)
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "g": [0, 1, 2], "y": ["ND", "T1D", "T2D"]})
    with pytest.raises(InputError, match="'ND' is listed as missing, but may be a class"):
        read_frame(frame, missing=["ND"])
    assert read_frame(frame[:2], missing=["ND", "0"], group="g").classes == ["ND", "T1D"]


@pytest.mark.parametrize(
    ("file", "missing_count"),
    [("missing-words/stata.csv", 3), ("missing-words/spss.xlsx", 3), ("units-row/units.csv", 0)],
)
def test_ordinary_exports_are_read(cases, file, missing_count):
    values = read_dataset(cases / file, "Label").values
    assert (values.shape, values.isna().sum().sum()) == ((60, 12), missing_count)
