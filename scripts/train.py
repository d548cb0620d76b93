"""Train and save a model for each fit."""

import pandas as pd

from srsflow.kinds.common.interface import load_kind
from srsflow.kinds.common.training import train_fits
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
train_fits(data, split, load_kind(settings.kind), settings, snakemake.output.models, snakemake.threads)
