"""Score each file of `apply_to` with the final model, and count its predictions."""

from srsflow.kinds.common.inference import score_files
from srsflow.kinds.common.interface import load_kind
from srsflow.kinds.common.training import get_model_path
from srsflow.model.screening import ScreeningRule
from srsflow.model.serialization import load_model
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
model = load_model(get_model_path(snakemake.input.models, load_kind(settings.kind).final_fit_name))
counts = score_files(
    model,
    snakemake.input.new_tables,
    snakemake.output.score_directory,
    settings.calibrate,
    snakemake.threads,
    ScreeningRule.fit(model, settings.min_sensitivity),
)
write_table(counts, snakemake.output.prediction_counts)
