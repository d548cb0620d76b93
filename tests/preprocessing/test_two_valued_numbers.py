"""A numeric attribute with two training values accepts a third."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow import SwifrClassifier
from srsflow.cli import main
from srsflow.preprocessing.levels import CategoryLevels


@pytest.mark.parametrize(
    ("levels", "value", "expected_index", "is_unseen"),
    [
        ([2, 3], 4, 1, False),
        ([2, 3], 1, 0, False),
        ([2, 3], 2.8, 1, False),
        ([2, 4], 3, np.nan, False),
        ([0.1, 0.2], 0.3, 1, False),
        ([2, 3], 9, np.nan, True),
        ([0, 1], 7, np.nan, True),
        ([0, 1], -1, np.nan, True),
    ],
)
def test_third_value_is_encoded_as_the_nearer_level(levels, value, expected_index, is_unseen):
    indices, unseen_mask = CategoryLevels(levels).encode_column(pd.Series([value, *levels, np.nan]))
    np.testing.assert_array_equal(indices, [expected_index, 0, 1, np.nan])
    assert unseen_mask.tolist() == [is_unseen, False, False, False]


def test_stored_model_scores_a_third_grade_and_flags_a_far_value(tmp_path, caplog):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame(
        {
            "size": rng.normal(size=200) + 2 * y,
            "grade": 2 + rng.binomial(1, 0.3 + 0.4 * y),
            "smoker": rng.integers(2, size=200),
        }
    )
    SwifrClassifier(max_components=1).fit(X, y).save(tmp_path / "m.json")
    (tmp_path / "new.csv").write_text("size,grade,smoker\n2,3,1\n2,4,1\n2,3,7\n")
    paths = [str(tmp_path / name) for name in ("m.json", "new.csv", "out.csv")]
    CliRunner().invoke(main, ["score", *paths[:2], "-o", paths[2]])
    table = pd.read_csv(paths[2])
    assert table["reliable"].tolist() == [True, True, False]
    assert table["unseen_level"].notna().tolist() == [False, False, True]
    assert table["P(1)"][1] == table["P(1)"][0]
    assert "Training saw only 2 and 3 in 'grade'" in caplog.text
    coded = SwifrClassifier(max_components=1, categorical=["grade"]).fit(X, y)
    assert coded.score_table(table[:2])["reliable"].tolist() == [True, False]
