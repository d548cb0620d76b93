"""Plot the ROC curves, the false positive rates and the SRS by source."""

import pandas as pd

from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan.sites.counts import summarise_by_source
from srsflow.kinds.selection_scan.sites.figures import plot_performance, plot_srs_by_source
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
attribution = Dataset.read_parquet(snakemake.input.data).attribution
curves, counts = pd.read_parquet(snakemake.input.curves), pd.read_parquet(snakemake.input.counts)
save_plot(
    plot_performance(curves, pd.read_table(snakemake.input.positive_rates)),
    snakemake.output.performance,
    attribution,
)
save_plot(
    plot_srs_by_source(counts, summarise_by_source(counts)), snakemake.output.srs_by_source, attribution
)
