"""Compute the comparison models' probabilities for the rows on which the main classifier is scored."""

import pandas as pd

from srsflow.kinds.classify.comparison import compare_models
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
scores, tuning = compare_models(data, split, settings, snakemake.threads)
write_table(scores, snakemake.output.comparison)
write_table(tuning, snakemake.output.tuning)
