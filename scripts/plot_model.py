"""Plot the mixtures' goodness of fit, for the model with the largest training matrix."""

import pandas as pd

from srsflow.figures.mixtures import save_diagnostic_plots
from srsflow.kinds.common.training import find_largest_fit, get_model_path
from srsflow.model.diagnostics import compute_mixture_diagnostics
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
fit_name, training = find_largest_fit(data, split)
model = load_model(get_model_path(snakemake.input.models, fit_name))
units = ", in SDs from the training mean" if isinstance(model.classifier, PanelClassifier) else ""
png_paths = [snakemake.output.model_bic, snakemake.output.model_marginals, snakemake.output.model_pairs]
save_diagnostic_plots(
    *compute_mixture_diagnostics(model, training), png_paths, f"{data.attribution}. Model: {fit_name}{units}"
)
