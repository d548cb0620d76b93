"""Explain each file of `apply_to`, test it for shift from the training table, and validate on it if labelled."""

from pathlib import Path

from srsflow.evaluation.subgroups import select_subgroup_columns
from srsflow.figures.style import save_plots_to_directory
from srsflow.kinds.common.external_validation import ValidationOptions
from srsflow.kinds.common.inference import detect_file_shifts, explain_files
from srsflow.kinds.common.interface import load_kind
from srsflow.kinds.common.new_row_validation import summarise_validations, validate_labelled_files
from srsflow.kinds.common.training import get_model_path
from srsflow.model.screening import ScreeningRule
from srsflow.model.serialization import load_model
from srsflow.report.validation_page import write_validation_report
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, inputs, outputs = start_job(snakemake), snakemake.input, snakemake.output
fit_name = load_kind(settings.kind).final_fit_name
data, model = Dataset.read_parquet(inputs.data), load_model(get_model_path(inputs.models, fit_name))
explain_files(model, inputs.new_tables, outputs.explanation_directory, snakemake.threads)
shift_statuses, plots = detect_file_shifts(model, data, inputs.new_tables)
write_table(shift_statuses, outputs.shift)
save_plots_to_directory(plots, outputs.shift_figures, data.attribution)
options = ValidationOptions(
    data.label,
    select_subgroup_columns(data, settings.by),
    positive=settings.positive,
    screening_rule=ScreeningRule.fit(model, settings.min_sensitivity),
)
validations = validate_labelled_files(model, data, inputs.new_tables, options, snakemake.threads)
Path(outputs.validation_reports).mkdir(exist_ok=True)
for stem, validation in validations.items():
    if validation.rows is not None:
        write_validation_report(validation, model.options.max_error, Path(outputs.validation_reports, stem))
predictions, metrics, plots = summarise_validations(validations)
write_table(predictions, outputs.validation_predictions)
write_table(metrics, outputs.validation)
save_plots_to_directory(plots, outputs.validation_figures, f"{data.attribution} for training")
