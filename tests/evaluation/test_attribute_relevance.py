import numpy as np
import pandas as pd
import pytest
from scipy.stats import kruskal

from srsflow.evaluation.feature_selection import select_top_attributes
from srsflow.model.settings import WidthSettings
from srsflow.preprocessing.relevance import compute_relevance
from srsflow.tables.dataset import Dataset


def test_compute_relevance_matches_kruskal_wallis_and_detects_variance_difference():
    rng, codes = np.random.default_rng(0), np.repeat(range(3), [40, 50, 60])
    values, classes = rng.normal(size=(len(codes), 30)), ["c0", "c1", "c2"]
    values[:, :2] += codes[:, np.newaxis]
    frame = pd.DataFrame(values).add_prefix("x").mask(rng.random(values.shape) < 0.2)
    data = Dataset(frame.assign(y=np.array(classes)[codes]), list(frame), "y", classes, source="t.csv")
    data.frame["x0"] = data.frame["x0"].round()
    data.frame["x9"] *= np.where(data.labels == "c2", 6, 1)
    by_class = [data.frame["x0"][data.labels == name].dropna() for name in data.classes]
    assert compute_relevance(data.values.to_numpy(), data.labels)[0] == pytest.approx(
        kruskal(*by_class).statistic
    )
    assert select_top_attributes(data, WidthSettings(max_attributes=3)) == ["x0", "x1", "x9"]


def test_compute_relevance_is_unbiased_for_many_level_categories():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(20, size=(400, 300))).add_prefix("x").astype("category")
    assert compute_relevance(frame, np.arange(400) % 2).mean() == pytest.approx(1, abs=0.4)
