"""Write the study's scores, explanations and error analysis as tables."""

import pandas as pd

from srsflow.kinds.biomarkers.evaluate import build_result_tables
from srsflow.kinds.biomarkers.kind import MAIN_FIT
from srsflow.kinds.common.training import get_model_path
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data, tuning = Dataset.read_parquet(snakemake.input.data), pd.read_csv(snakemake.input.tuning, sep="\t")
split, model = (
    pd.read_parquet(snakemake.input.split),
    load_model(get_model_path(snakemake.input.models, MAIN_FIT)),
)
for stem, table in build_result_tables(data, split, tuning, model, settings, snakemake.threads).items():
    write_table(table, snakemake.output[stem])
