"""Write the table's usable rows with added noise attributes."""

from srsflow.kinds.missingness.kind import add_noise
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
add_noise(Dataset.read_parquet(snakemake.input.table), settings).write_parquet(snakemake.output.data)
