"""Compute the learning and validation curves."""

import logging

import pandas as pd

from srsflow.kinds.classify.learning_curves import compute_learning_curves
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
logging.getLogger("srsflow.model").setLevel(logging.ERROR)  # the training sets are deliberately small
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
curves = compute_learning_curves(data, split, settings, snakemake.input.models, snakemake.threads)
write_table(curves, snakemake.output.learning)
