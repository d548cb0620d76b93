"""Sample rows from known Gaussians, and generate the points to score."""

from srsflow.kinds.illustration.kind import sample_dataset
from srsflow.workflow.job import start_job

sample_dataset(start_job(snakemake)).write_parquet(snakemake.output.data)
