"""Write the scan's neutral model, its goodness of fit, and its demography as a demes file."""

from pathlib import Path

from srsflow.kinds.selection_scan.regions.model_selection import load_or_fit_model, open_genome
from srsflow.utils.files import write_atomically
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
genome = open_genome(snakemake.input.genotypes, snakemake.input.contigs, settings)
models_directory = Path(snakemake.output.fit).with_name("models")
fit_report, demography_yaml = load_or_fit_model(
    genome, settings, models_directory, snakemake.params.job["code"]
)
with write_atomically(snakemake.output.neutral_demography) as temporary_path:
    temporary_path.write_text(demography_yaml, encoding="utf-8")
fit_report.write_json(snakemake.output.fit)
