"""Compute the cross-validated ROC AUC of every candidate in the grids."""

import pandas as pd

from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.biomarkers.study.designed_matrix import build_matrix
from srsflow.kinds.biomarkers.study.protocol import build_test_masks, tune_hyperparameters
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
feature_matrix, groups = build_matrix(data, settings), compute_split_groups(data)
test_masks = build_test_masks(feature_matrix, pd.read_parquet(snakemake.input.split), groups, settings)
write_table(
    tune_hyperparameters(feature_matrix, test_masks, groups, settings, snakemake.threads),
    snakemake.output.tuning,
)
