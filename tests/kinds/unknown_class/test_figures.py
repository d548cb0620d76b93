import numpy as np
import pandas as pd
import pytest

from srsflow.kinds.unknown_class.attribute_figures import plot_attribute_pairs, plot_train_test_split
from srsflow.kinds.unknown_class.figures import plot_plane


@pytest.mark.parametrize(
    ("groups", "expected_levels"),
    [(np.arange(120) // 6, {"clerk", "nurse"}), (None, {"clerk", "nurse", "pilot"})],
    ids=["six rows per subject", "independent rows"],
)
def test_figures_omit_level_of_single_subject(groups, expected_levels):
    values = pd.DataFrame({"job": pd.Categorical(np.repeat(["pilot", "clerk", "nurse"], [6, 54, 60]))})
    values["height"] = np.random.default_rng(0).normal(size=120)
    classes = ["a", "b"]
    labels, set_names = pd.Series(classes * 60, name="class"), pd.Series(["train", "test"] * 60, name="set")
    points = labels.to_frame().assign(
        row=values.index, unknown="b", known=labels == "a", predicted="a", P=0.95, SRS=values["height"]
    )
    for plot in (
        plot_train_test_split(values, labels, set_names, classes, groups),
        plot_attribute_pairs(values, labels, classes, groups),
        plot_plane(points, values, classes, groups),
    ):
        tick_labels = {
            label.get_text()
            for axes in plot.figure.axes
            for label in [*axes.get_xticklabels(), *axes.get_yticklabels()]
        }
        assert tick_labels & set(values["job"]) == expected_levels, plot.title
