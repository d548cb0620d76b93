"""Write the two cohorts as a Dataset without identifiers."""

from srsflow.kinds.cohort_shift.prepare import read_participants, select_cohorts
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
select_cohorts(read_participants(settings, list(snakemake.input)), settings).write_parquet(
    snakemake.output.data
)
