"""Plot the odds of selection and the SRS along the scanned regions."""

import pandas as pd

from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan.sites.figures import plot_genome
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
save_plot(
    plot_genome(pd.read_parquet(snakemake.input.points), data.classes),
    snakemake.output.genome,
    data.attribution,
)
