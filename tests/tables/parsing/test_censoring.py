from collections import Counter

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.parsing.censoring import estimate_column_limits
from srsflow.tables.read import read_table
from srsflow.tables.training import read_dataset


@pytest.fixture
def read_column(tmp_path):
    def write_and_read(*cells):
        (tmp_path / "new.csv").write_text("id;x\n" + "".join(f"s;{cell}\n" for cell in cells), "utf-8")
        return read_table(tmp_path / "new.csv")

    return write_and_read


def test_numbers_imputes_cells_with_stated_limits(read_column):
    table, token_counts = (
        read_column("<10", "< 0,5", "≤4", "<=-2", ">2000", "≥ 1,5", "<NA>", "7", "<0"),
        Counter(),
    )
    values = table.numbers(["x"], missing=["0"], token_counts=token_counts).ravel()
    np.testing.assert_array_equal(values, [5, 0.25, 2, -2, 2000, 1.5, np.nan, 7, 0])
    assert (token_counts["below", "x"], token_counts["above", "x"]) == (5, 2)


@pytest.mark.parametrize(
    "low", ["<LOD", "< LOD", "<lloq", "BDL", "BLQ", "below detection limit", "not detected"]
)
def test_unstated_limits_use_training_substitutes(read_frame, read_column, low):
    x = [low, ">ULOQ", "-999", "-999", "8.4", "12.5", "31.7", "45.1"]
    data = read_frame(pd.DataFrame({"x": x, "y": list("aabbabab")}))
    np.testing.assert_array_equal(data.values["x"][:4], [6, 60, np.nan, np.nan])
    assert any(note.startswith("Found 1 cell below a limit, in 'x'") for note in data.notes)
    new = read_column(low, "> ULOQ", "1")
    assert new.numbers(["x"], limits=data.limits).ravel().tolist() == [6, 60, 1]
    with pytest.raises(InputError, match="row 2, column 'x' is below a limit that neither"):
        new.numbers(["x"])


@pytest.mark.parametrize("row_count", [20, 200])
def test_column_limits_bound_all_but_the_extreme_values_at_any_scale(row_count):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(rng.uniform(-9, 9, 300), rng.uniform(0.01, 2, 300), (row_count, 300))
    for values in (amounts, np.log(amounts)):
        low, high = estimate_column_limits(values).T
        assert (values <= low).sum(axis=0).max() < 5
        assert (values >= high).sum(axis=0).max() < 5
        assert (low > 0)[values.min(axis=0) > 0].all()


@pytest.mark.parametrize("row_count", [20, 200, 2000])
def test_column_limits_are_close_to_gaussian_extremes(row_count):
    values = np.random.default_rng(0).normal(size=(row_count, 300))
    low, high = estimate_column_limits(values).T
    assert 0 < np.median(high - values.max(axis=0)) < 1.5
    assert 0 < np.median(values.min(axis=0) - low) < 1.5


@pytest.mark.parametrize(("row_count", "outlier_count"), [(4, 1), (10, 1), (20, 4), (500, 4)])
def test_column_limits_are_independent_of_outliers(row_count, outlier_count):
    values = np.sort(np.random.default_rng(0).normal(100, 15, (row_count, 50)), axis=0)
    with_outliers = np.vstack([values, np.full(50, np.nan)])
    with_outliers[:outlier_count] = -731.5
    with_outliers[row_count - outlier_count : row_count] = 98_765.4
    np.testing.assert_array_equal(estimate_column_limits(with_outliers), estimate_column_limits(values))


def test_hcv_table_imputes_censored_alt(outside):
    data = read_dataset(outside / "data/clinical/hcv_lod.csv", "dx", with_words=True)
    assert (data.values["ALT"] == 5).sum() == 37
