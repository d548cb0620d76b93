"""Write the tables that compare the cohorts, and the figures' data under binned/."""

from pathlib import Path

import pandas as pd

from srsflow.kinds.cohort_shift.evaluate import CohortExperiment, build_result_tables
from srsflow.kinds.cohort_shift.kind import FIT_NAMES
from srsflow.kinds.common.training import get_model_path
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
experiment = CohortExperiment(
    Dataset.read_parquet(snakemake.input.data),
    settings.cohort,
    pd.read_parquet(snakemake.input.split),
    pd.read_parquet(snakemake.input.scores),
    {fit: load_model(get_model_path(snakemake.input.models, fit)) for fit in FIT_NAMES},
)
for stem, table in build_result_tables(experiment, settings).items():
    write_table(table, Path(snakemake.output.binned_tables, f"{stem}.parquet"))
    if path := snakemake.output.get(stem):
        write_table(table, path)
