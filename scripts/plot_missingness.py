"""Plot Fig 4B with its related panels, and the cost of masking each attribute."""

import pandas as pd

from srsflow.figures.style import save_plot
from srsflow.kinds.missingness.figures import plot_costs, plot_removal
from srsflow.kinds.missingness.kind import get_noise_attributes
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings, data = start_job(snakemake), Dataset.read_parquet(snakemake.input.data)
points, means, costs = (
    pd.read_parquet(snakemake.input[name]) for name in ("points", "means", "costs_parquet")
)
noise_sd = settings.noise_sd[: len(get_noise_attributes(data))]
save_plot(
    plot_removal(points, means, noise_sd, settings.rescaled_sd), snakemake.output.removal, data.attribution
)
save_plot(plot_costs(costs), snakemake.output.costs, data.attribution)
