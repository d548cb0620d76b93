"""polars frames and pyarrow tables give the same results as pandas frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.errors import InputError

ROW_COUNT = 160
ESTIMATORS = [
    ReliableClassifier(max_components=1),
    ReliableClassifier(LogisticRegression(), max_components=1),
    SwifrClassifier(max_components=1),
]


def generate_patients():
    rng, is_ill = np.random.default_rng(0), np.arange(ROW_COUNT) % 2
    levels = np.array(["none", "dull", "sharp"])
    X = pd.DataFrame(
        {
            "marker": rng.normal(size=ROW_COUNT) + 2 * is_ill,
            "count": pd.array(rng.poisson(3 + is_ill), "Int64"),
            "sex": rng.choice(["m", "f"], ROW_COUNT),
            "pain": pd.Categorical(levels[rng.binomial(2, 0.3 + 0.3 * is_ill)], levels, ordered=True),
            "stage": pd.Categorical(rng.choice(["3", "1", "2"], ROW_COUNT)),
            "smokes": pd.array(rng.random(ROW_COUNT) < 0.4, "boolean"),
        }
    )
    return X.mask(rng.random(X.shape) < 0.05).assign(
        y=np.array(["well", "ill"])[is_ill], family=[f"f{index // 2}" for index in range(ROW_COUNT)]
    )


def convert_to_polars(frame):
    return pl.from_pandas(frame).cast({"pain": pl.Enum(["none", "dull", "sharp"]), "y": pl.Categorical})


def convert_to_arrow(frame):
    return pa.Table.from_pandas(frame).replace_schema_metadata()


@pytest.mark.parametrize("convert_frame", [convert_to_polars, convert_to_arrow])
@pytest.mark.parametrize("model", ESTIMATORS)
def test_results_equal_those_for_pandas(model, convert_frame):
    frame = generate_patients()
    table, names = convert_frame(frame), list(frame)[:-2]
    model.fit(frame[names], frame["y"], frame["family"])
    expected_table, expected_contributions = model.score_table(frame), model.explain(frame[:5], "class")
    expected_levels = model.model_.levels
    model.fit(table.select(names), table["y"], table["family"])
    assert model.model_.levels == expected_levels
    pd.testing.assert_frame_equal(model.score_table(table.select(names[::-1])), expected_table)
    np.testing.assert_allclose(model.explain(table[:5], "class"), expected_contributions, atol=1e-9)
    assert model.score(table, table["y"]) > 0.7


@pytest.mark.parametrize("convert_frame", [convert_to_polars, convert_to_arrow])
def test_shift_accepts_groups_and_dates_are_excluded(convert_frame):
    frame = generate_patients().assign(seen=pd.date_range("2020-01-01", periods=ROW_COUNT).date)
    table = convert_frame(frame)
    model = SwifrClassifier(max_components=1).fit(table.select(["marker", "sex", "seen"]), table["y"])
    assert model.model_.attributes == ["marker", "sex"]
    pd.testing.assert_frame_equal(
        model.shift(table[:80], table[80:], table["family"][:80], table["family"][80:]),
        model.shift(frame[:80], frame[80:], frame["family"][:80], frame["family"][80:]),
    )


@pytest.mark.parametrize(("column", "role"), [("y", "label"), ("family", "group")])
def test_null_label_or_group_is_rejected(column, role):
    frame = generate_patients()
    frame.loc[3, column] = None
    table = convert_to_polars(frame)
    with pytest.raises(InputError, match=f"The {role} is missing in 1 of the rows, first at index 3"):
        SwifrClassifier().fit(table.select("marker"), table["y"], table["family"])
