"""Compute the scores and accuracy of test rows with masked attributes."""

import logging

import pandas as pd

from srsflow.kinds.missingness.evaluate import build_result_tables
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
logging.getLogger("srsflow.model").setLevel(logging.ERROR)  # some of these models skip calibration on purpose
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
tables = build_result_tables(data, split, settings, snakemake.input.models, snakemake.threads)
for stem, table in (tables | {"costs_parquet": tables["costs"]}).items():
    write_table(table, snakemake.output[stem])
