"""Plot the figures of a biomarker study."""

from srsflow.figures.style import save_plots
from srsflow.kinds.biomarkers.figures import build_study_plots
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
save_plots(build_study_plots(data, snakemake.input.tables, settings), snakemake.output, data.attribution)
