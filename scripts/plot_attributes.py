"""Plot the attributes of the first split, singly and in pairs."""

import pandas as pd

from srsflow.evaluation.feature_selection import select_top_attributes
from srsflow.figures.style import save_plot
from srsflow.kinds.unknown_class.attribute_figures import (
    MAX_DISPLAYED_ATTRIBUTES,
    plot_attribute_pairs,
    plot_train_test_split,
)
from srsflow.model.settings import WidthSettings
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
split = pd.read_parquet(snakemake.input.split)
first_split = split[split["fit"] == split["fit"][0]]
data = Dataset.read_parquet(snakemake.input.data).select_rows(first_split["row"].to_numpy())
values, labels = (
    data.frame[select_top_attributes(data, WidthSettings(max_attributes=MAX_DISPLAYED_ATTRIBUTES))],
    data.frame[data.label],
)
save_plot(
    plot_train_test_split(values, labels, first_split["set"], data.classes, data.groups),
    snakemake.output.attributes,
    data.attribution,
)
save_plot(
    plot_attribute_pairs(values, labels, data.classes, data.groups),
    snakemake.output.attribute_pairs,
    data.attribution,
)
