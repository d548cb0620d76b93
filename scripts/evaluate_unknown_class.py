"""Measure how well the SRS, reliability and other detectors detect each class excluded from training."""

import pandas as pd

from srsflow.kinds.unknown_class.evaluate import build_result_tables
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
split, scores = pd.read_parquet(snakemake.input.split), pd.read_parquet(snakemake.input.scores)
tables = build_result_tables(
    Dataset.read_parquet(snakemake.input.data), split, scores, snakemake.input.models, settings
)
for stem, table in (tables | {"auc_parquet": tables["auc_splits"]}).items():
    write_table(table, snakemake.output[stem])
