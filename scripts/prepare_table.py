"""Write the user's table as a Dataset."""

from srsflow.tables.settings import ColumnSettings
from srsflow.tables.training import read_dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = read_dataset(snakemake.input.table, with_words=True, **vars(settings.extract_settings(ColumnSettings)))
data.add_attribution(settings.source, settings.stand_in).write_parquet(snakemake.output.data)
