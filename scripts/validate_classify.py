"""Write the classifier's performance by subgroup and on left-out sites, and against a logistic regression."""

import pandas as pd

from srsflow.figures.style import save_plot, save_plots_to_directory
from srsflow.kinds.classify.validation import validate_classifier
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, inputs, outputs = start_job(snakemake), snakemake.input, snakemake.output
data, split, scores = Dataset.read_parquet(inputs.data), *map(pd.read_parquet, (inputs.split, inputs.scores))
tables, plots = validate_classifier(data, split, scores, inputs.models, settings, snakemake.threads)
for stem, table in tables.items():
    write_table(table, outputs[stem])
for stem in ("overview", "clinical_utility"):
    save_plot(plots.pop(stem), outputs[stem], data.attribution)
save_plots_to_directory(plots, outputs.subgroup_figures, data.attribution)
