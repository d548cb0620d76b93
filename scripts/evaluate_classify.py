"""Write the metrics, the curves and each row's held-out prediction."""

import pandas as pd

from srsflow.kinds.classify.evaluate import build_attribute_table, build_result_tables
from srsflow.kinds.classify.names import CLASSIFIER_DISPLAY_NAMES
from srsflow.kinds.classify.trust import score_ensemble_members
from srsflow.kinds.common.training import get_model_path
from srsflow.model.serialization import load_model
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, inputs = start_job(snakemake), snakemake.input
data = Dataset.read_parquet(inputs.data)
main_scores = pd.read_parquet(inputs.scores).assign(model=CLASSIFIER_DISPLAY_NAMES[settings.classifier])
member_scores = (
    score_ensemble_members(data, main_scores, inputs.models) if settings.classifier == "pooled" else []
)
scores = [main_scores, *member_scores, *map(pd.read_parquet, inputs.comparison)]
fit_names = pd.read_parquet(inputs.split)["fit"].unique()
tables = build_result_tables(data, pd.concat(scores, ignore_index=True), settings.seed, settings.max_error)
tables["attributes"] = build_attribute_table(
    data, {fit: load_model(get_model_path(inputs.models, fit)).attributes for fit in fit_names}
)
for stem, table in (
    tables | {"confusion_parquet": tables["confusion"], "trusted_parquet": tables["trusted_calls"]}
).items():
    write_table(table, snakemake.output[stem])
