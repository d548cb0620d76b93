"""Write the test rows' Shapley values, their summary, and the figure of the least typical row."""

from dataclasses import replace

import pandas as pd

from srsflow.figures.style import save_plots
from srsflow.kinds.classify.figures import build_explanation_plots
from srsflow.kinds.classify.names import DEVELOPMENT_FIT, TEST_SPLIT
from srsflow.kinds.common.training import get_model_path
from srsflow.model.explain import explanation_table
from srsflow.model.file_scoring import concatenate_columns
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

start_job(snakemake)
data, split = Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.split)
test_rows = data.select_rows(split.loc[split["set"] == TEST_SPLIT, "row"].to_numpy()).frame
model = replace(
    load_model(get_model_path(snakemake.input.models, DEVELOPMENT_FIT)), threshold_warnings_enabled=False
)
explanations = explanation_table(model, test_rows, check_table=False, threads=snakemake.threads)
write_table(concatenate_columns(test_rows, explanations), snakemake.output.explanations)
save_plots(
    build_explanation_plots(model, test_rows, explanations),
    snakemake.output,
    f"{data.attribution}. Test rows",
)
