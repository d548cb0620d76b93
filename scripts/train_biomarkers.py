"""Train and save the explained model, with the preprocessing that scoring new samples requires."""

import pandas as pd

from srsflow.kinds.biomarkers.kind import MAIN_FIT
from srsflow.kinds.biomarkers.train import train_panel
from srsflow.kinds.common.training import get_model_path
from srsflow.model.serialization import save_model
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings, inputs = start_job(snakemake), snakemake.input
data, split, tuning = (
    Dataset.read_parquet(inputs.data),
    pd.read_parquet(inputs.split),
    pd.read_table(inputs.tuning),
)
model = train_panel(data, split, tuning, settings, snakemake.threads)
save_model(model.record_group_column(data.group), get_model_path(snakemake.output.models, MAIN_FIT))
