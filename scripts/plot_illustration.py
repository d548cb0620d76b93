"""Plot probability and SRS along a line and over planes."""

import pandas as pd

from srsflow.figures.style import save_plot
from srsflow.kinds.illustration.figures import plot_line, plot_planes
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
attribution = Dataset.read_parquet(snakemake.input.data).attribution
points = pd.read_parquet(snakemake.input.points)
on_line = points["y"].isna()
save_plot(plot_line(points[on_line]), snakemake.output.one_attribute, attribution)
save_plot(plot_planes(points[~on_line]), snakemake.output.two_attributes, attribution)
