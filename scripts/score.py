"""Compute the probabilities, SRS and reliability of each fit's held-out rows."""

import pandas as pd

from srsflow.kinds.common.interface import load_kind
from srsflow.kinds.common.training import score_fits
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
kind = load_kind(settings.kind)
scores = score_fits(data, split, kind, snakemake.input.models, snakemake.threads)
write_table(scores, snakemake.output.scores)
