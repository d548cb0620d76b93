"""Plot the metrics, the predictions, and the ROC, precision-recall and learning curves."""

import pandas as pd

from srsflow.figures.style import save_plot
from srsflow.kinds.classify.figures import (
    plot_accuracy_by_reliability,
    plot_confusion,
    plot_coverage,
    plot_curves,
    plot_learning_curves,
    plot_metrics,
    plot_trusted_predictions,
)
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

start_job(snakemake)
inputs, outputs = snakemake.input, snakemake.output
attribution = Dataset.read_parquet(inputs.data).attribution
save_plot(
    plot_trusted_predictions(pd.read_parquet(inputs.trusted_parquet)), outputs.trusted_calls, attribution
)
save_plot(plot_metrics(pd.read_table(inputs.metrics)), outputs.metrics, attribution)
save_plot(plot_confusion(pd.read_parquet(inputs.confusion_parquet)), outputs.confusion, attribution)
save_plot(plot_curves(pd.read_parquet(inputs.curves)), outputs.curves, attribution)
save_plot(
    plot_accuracy_by_reliability(pd.read_table(inputs.reliable_calls)), outputs.reliable_calls, attribution
)
save_plot(plot_coverage(pd.read_table(inputs.coverage)), outputs.coverage, attribution)
save_plot(plot_learning_curves(pd.read_table(inputs.learning)), outputs.learning, attribution)
