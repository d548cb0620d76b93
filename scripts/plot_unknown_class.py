"""Plot the scores of known and unknown rows, and the comparison of detectors."""

import pandas as pd

from srsflow.evaluation.feature_selection import rank_attributes, resolve_names
from srsflow.figures.style import save_plot, save_plots_to_directory
from srsflow.kinds.unknown_class.figures import (
    build_detector_plots,
    plot_all_classes,
    plot_auc_by_missingness,
    plot_auc_by_split,
    plot_plane,
    plot_scores,
)
from srsflow.tables.dataset import Dataset
from srsflow.workflow.job import start_job

settings, outputs = start_job(snakemake), snakemake.output
data = Dataset.read_parquet(snakemake.input.data)
points, curves, auc_by_split = (
    pd.read_parquet(snakemake.input[name]) for name in ("points", "curves", "auc_parquet")
)
plane = resolve_names(settings.plane or rank_attributes(data)[:2], data.attributes, "plane")

save_plot(plot_scores(points, data.classes, settings.alpha), outputs.scores, data.attribution)
save_plot(plot_plane(points, data.frame[plane], data.classes, data.groups), outputs.plane, data.attribution)
save_plot(plot_all_classes(points, data.classes), outputs.all_classes, data.attribution)
save_plot(plot_auc_by_split(auc_by_split), outputs.auc, data.attribution)
save_plot(
    plot_auc_by_missingness(pd.read_table(snakemake.input.auc_missing)), outputs.auc_missing, data.attribution
)
detectors = build_detector_plots(points, curves, list(auc_by_split["method"].unique()), data.classes)
save_plots_to_directory(detectors, outputs.detectors, data.attribution)
