"""Plot the reliability diagram of the final model's held-out rows, if their count is sufficient."""

from srsflow.figures.style import save_plots_to_directory
from srsflow.kinds.classify.figures import build_calibration_plots
from srsflow.kinds.classify.names import FINAL_FIT
from srsflow.kinds.common.training import get_model_path
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
model = load_model(get_model_path(snakemake.input.models, FINAL_FIT))
save_plots_to_directory(
    build_calibration_plots(model),
    snakemake.output.figure_directory,
    Dataset.read_parquet(snakemake.input.data).attribution,
)
