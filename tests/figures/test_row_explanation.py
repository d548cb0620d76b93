import numpy as np
import pandas as pd

from srsflow import ReliableClassifier
from srsflow.figures.row_explanation import plot_row_explanation
from srsflow.model.explain import explanation_table


def test_plot_row_explanation_shows_status_values_and_reference_ranges(root):
    wheat = pd.read_table(root / "resources/wheat/seeds.tsv")
    X = wheat.iloc[:, :7]
    model, new = (
        ReliableClassifier().fit(X, wheat["variety"]).model_,
        X[:1].assign(asymmetry=40.0, area=np.nan),
    )
    row = explanation_table(model, new).iloc[0]
    plot = plot_row_explanation(model, row, new.iloc[0], "row 1")
    texts = [text.get_text().replace("\n", " ") for axes in plot.figure.axes for text in axes.texts]
    assert "not trusted" in plot.title
    assert {"40", "missing"} <= set(texts)
    assert texts[0].startswith("Not trusted: unlike")
    assert "Check asymmetry first: it is 40" in texts[0]
    reference_ranges, class_rows = plot.data.set_index("attribute"), X[wheat["variety"] == row["predicted"]]
    assert (
        ((class_rows >= reference_ranges["low"]) & (class_rows <= reference_ranges["high"]))
        .mean()
        .between(0.9, 1)
        .all()
    )
