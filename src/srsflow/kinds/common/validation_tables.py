"""The tables and figures of a validation, shared by `srsflow validate`, `apply_to` and the kind `classify`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from srsflow.evaluation.metrics import stack_tables
from srsflow.evaluation.validation import (
    LabelledScores,
    compute_calibration_curves,
    compute_net_benefit,
    compute_validation_metrics,
)
from srsflow.figures.style import Plot
from srsflow.figures.validation import plot_clinical_utility, plot_outcomes, plot_subgroups
from srsflow.kinds.common.interface import ResultTables
from srsflow.kinds.common.summary import format_estimates

ALL = "all"  # the value of `subgroup` and `class` for all rows and for an overall metric
SUBGROUP_METRICS = [
    *("roc_auc", "sensitivity", "specificity", "precision", "negative_predictive_value"),
    *(
        "calibration_intercept",
        "calibration_slope",
        "observed_expected_ratio",
        "trusted_fraction",
        "trusted_error",
    ),
]


def get_class_label(name: str) -> str:
    """Return the value of the column `class` for the class `name`, which must differ from ALL."""
    return f"{name} (class)" if name == ALL else name


def list_reported_classes(rows: LabelledScores) -> list[str]:
    """Return the classes of `rows` that figures and summaries display: the positive one of two, or else all."""
    return [rows.positive] if rows.positive is not None else list(rows.classes)


def evaluate_subgroups(rows: LabelledScores, masks: Mapping[str, np.ndarray]) -> dict[str, pd.DataFrame]:
    """Return the tables `metrics`, `net_benefit` and `calibration_curve`, for all `rows` and each of `masks`.

    Each starts with the columns `subgroup` and `class`. `subgroups` has the main metrics, formatted for reading.
    """
    subsets = {ALL: rows} | {name: rows.select_rows(mask) for name, mask in masks.items()}
    functions = {
        "metrics": compute_validation_metrics,
        "net_benefit": compute_net_benefit,
        "calibration_curve": compute_calibration_curves,
    }
    tables = {}
    for stem, compute_table in functions.items():
        table = stack_tables({name: compute_table(subset) for name, subset in subsets.items()}, "subgroup")
        tables[stem] = table.assign(**{"class": table["class"].map(get_class_label, "ignore").fillna(ALL)})
    return tables | {"subgroups": _format_subgroup_table(tables["metrics"], list_reported_classes(rows))}


def _format_subgroup_table(metrics: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    row_counts = metrics[metrics["metric"] == "rows"].set_index(["subgroup", "class"])["value"].astype(int)
    metrics = metrics[metrics["class"].isin(map(get_class_label, classes))]
    names = [*SUBGROUP_METRICS, *(name for name in metrics["metric"].unique() if name.startswith("screen_"))]
    index = pd.MultiIndex.from_frame(metrics[["subgroup", "class"]].drop_duplicates())
    cells = metrics.assign(text=format_estimates(metrics, 2)).pivot(
        index=["subgroup", "class"], columns="metric", values="text"
    )
    counts = {
        "rows": row_counts.xs(ALL, level="class")[index.get_level_values("subgroup")].to_numpy(),
        "rows_of_class": row_counts[index].to_numpy(),
    }
    return pd.DataFrame(counts, index).join(cells[names]).reset_index()


def build_validation_plots(
    tables: ResultTables, rows: LabelledScores, row_description: str
) -> dict[str, Plot]:
    """Return the plots `overview` and `clinical_utility`, and `subgroups` if there are any, by file stem.

    `tables` are those of `evaluate_subgroups(rows, ...)` with `outcomes`. `row_description` names `rows` in captions.
    """
    class_labels = list(map(get_class_label, list_reported_classes(rows)))
    calibration, net_benefit = (
        tables[stem][(tables[stem]["subgroup"] == ALL) & tables[stem]["class"].isin(class_labels)]
        for stem in ("calibration_curve", "net_benefit")
    )
    plots = {
        "overview": plot_outcomes(tables["outcomes"]),
        "clinical_utility": plot_clinical_utility(calibration, net_benefit, row_description),
    }
    if (metrics := tables["metrics"])["subgroup"].nunique() > 1:
        class_label = ALL if rows.positive is None else class_labels[0]
        plots["subgroups"] = plot_subgroups(metrics[metrics["class"] == class_label], row_description)
    return plots
