"""Describe a biomarker study's design and corrections, and the size and added value of its panel."""

import pandas as pd

from srsflow.figures.style import save_plots
from srsflow.kinds.biomarkers.design_figures import plot_panel_size, plot_pca
from srsflow.kinds.biomarkers.design_tables import build_design_tables
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, inputs = start_job(snakemake), snakemake.input
data = Dataset.read_parquet(inputs.data)
tables = build_design_tables(data, pd.read_parquet(inputs.split), pd.read_table(inputs.tuning), settings)
for stem, table in tables.items():
    write_table(table, snakemake.output[f"{stem}_table"])
plots = {"pca": plot_pca(tables["pca"], data.classes), "panel_size": plot_panel_size(tables["panel_size"])}
save_plots(plots, snakemake.output, data.attribution)
