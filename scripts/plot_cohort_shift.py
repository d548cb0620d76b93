"""Plot the cohorts' SRS, confusion matrices and attribute distributions under both models."""

from srsflow.figures.style import save_plots
from srsflow.kinds.cohort_shift.figures import build_cohort_plots
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
save_plots(
    build_cohort_plots(data, snakemake.input.binned_tables, settings), snakemake.output, data.attribution
)
