"""The figures of the kind `classify`."""

import logging

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from srsflow.errors import InputError
from srsflow.figures.evaluation import draw_confusion_matrix, draw_curves
from srsflow.figures.explanation import plot_explanation_summary
from srsflow.figures.probability import plot_reliability_diagram
from srsflow.figures.row_explanation import plot_row_explanation
from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    Plot,
    add_shared_legend,
    apply_style,
    create_figure,
    truncate_label,
)
from srsflow.kinds.classify.names import (
    ALL_CLASSES,
    CV_SPLIT,
    TEST_SPLIT,
    find_primary_model,
    format_model_name,
)
from srsflow.model.conformal.trust import format_percent
from srsflow.model.fitted_model import FittedModel
from srsflow.model.probability import reliability_diagram

log = logging.getLogger(__name__)

SPLIT_STYLES = {CV_SPLIT: ("Cross-validation", BLUE, "o"), TEST_SPLIT: ("Test set", VERMILION, "s")}
METRIC_LABELS = {
    "roc_auc": "ROC area",
    "balanced_accuracy": "Balanced accuracy",
    "mcc": "MCC",
    "log_loss": "Log loss",
}
MAX_BAR_COUNT = 21
VARIED_PARAMETER_LABELS = {
    "rows": "Training rows",
    "components": "max_components",
    "attributes": "max_attributes",
}


def _draw_intervals(
    axes: Axes, table: pd.DataFrame, row_column: str, value_column: str, names: list[str]
) -> None:
    """Draw one row for each of `names`, with a point and an interval for each split."""
    for offset, (split, (label, colour, marker)) in zip((-0.14, 0.14), SPLIT_STYLES.items(), strict=True):
        rows = table[table["split"] == split].set_index(row_column).reindex(names)
        y = np.arange(len(names)) + offset
        axes.hlines(y, rows["low"], rows["high"], color=colour)
        axes.plot(rows[value_column], y, marker, color=colour, label=label, markersize=5)
    axes.set_yticks(range(len(names)), [name.replace("_", " ") for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)


@apply_style()
def plot_trusted_predictions(table: pd.DataFrame) -> Plot:
    """Plot the outcome fractions by true class, from the `table` named `trusted_calls`."""
    untrusted_counts = table["rows"] - table["trusted"]
    parts = {
        "Trusted, right": (table["trusted"] - table["wrong"], {"color": BLUE}),
        "Trusted, wrong": (table["wrong"], {"color": VERMILION}),
        "Not trusted, wrong": (
            table["wrong_untrusted"],
            {"color": "#DDDDDD", "hatch": "////", "edgecolor": GREY},
        ),
        "Not trusted, right": (untrusted_counts - table["wrong_untrusted"], {"color": "#DDDDDD"}),
    }
    bar_count = min(table["class"].nunique(), MAX_BAR_COUNT)
    figure, grid = create_figure(1, 2, size=(11, 1.9 + 0.42 * bar_count), sharey=True)
    for axes, (split, (title, *_)) in zip(grid.flat, SPLIT_STYLES.items(), strict=True):
        selected_rows, left = table[table["split"] == split].head(bar_count), np.zeros(bar_count)
        for label, (counts, bar_style) in parts.items():
            percentages = (100 * counts[selected_rows.index] / selected_rows["rows"]).to_numpy()
            axes.barh(range(bar_count), percentages, 0.65, left, label=label, linewidth=0, **bar_style)
            left = left + percentages
        for bar_index, row in enumerate(selected_rows.itertuples()):
            annotation = f"{row.trusted:,} of {row.rows:,} trusted"
            if row.trusted:
                annotation += f",\n{row.wrong:,} of them wrong"
            axes.text(102, bar_index, annotation, va="center", fontsize=7.5, color=BLACK)
        axes.set(title=title, xlabel="Share of the rows (%)", xlim=(0, 140), xticks=range(0, 101, 25))
        axes.spines["bottom"].set_bounds(0, 100)
    grid[0, 0].set_yticks(
        range(bar_count),
        ["All" if name == ALL_CLASSES else truncate_label(name) for name in selected_rows["class"]],
    )
    grid[0, 0].set(ylabel="True class", ylim=(bar_count - 0.5, -0.5))
    add_shared_legend(grid[0, 0])
    caption = (
        "A trusted call is reliable, rules out every other class, and is confident enough to keep the error within "
        f"{format_percent(table['limit'].iloc[0])} on average. At most {MAX_BAR_COUNT - 1} classes are shown."
    )
    return Plot(figure, table, "Calls that can be trusted", caption)


@apply_style()
def plot_metrics(metrics: pd.DataFrame) -> Plot:
    """Plot the overall `metrics` of each model and split, with intervals."""
    models = list(metrics["model"].unique())
    figure, grid = create_figure(1, len(METRIC_LABELS), size=(11, 1.7 + 0.4 * len(models)), sharey=True)
    for axes, (metric, label) in zip(grid.flat, METRIC_LABELS.items(), strict=True):
        _draw_intervals(axes, metrics[metrics["metric"] == metric], "model", "value", models)
        axes.set_xlabel(label + " (lower is better)" * (metric == "log_loss"))
    add_shared_legend(grid[0, 0])
    caption = (
        "Lines are 95% intervals. With more than two classes, the ROC area is the mean over classes, each "
        "against all others. MCC is Matthews' correlation coefficient."
    )
    return Plot(
        figure, metrics[metrics["metric"].isin(METRIC_LABELS)], "Performance on held-out rows", caption
    )


@apply_style()
def plot_confusion(confusion: pd.DataFrame) -> Plot:
    """Plot the primary model's matrices from the table `confusion`, one per split."""
    model = find_primary_model(confusion["model"])
    selected_rows = confusion[confusion["model"] == model]
    panel_size = np.clip(3 + 0.2 * selected_rows["true"].nunique(), 3.8, 7)
    figure, grid = create_figure(1, 2, size=(2 * panel_size + 0.6, panel_size + 0.3))
    for axes, (split, (label, *_)) in zip(grid.flat, SPLIT_STYLES.items(), strict=True):
        draw_confusion_matrix(axes, selected_rows[selected_rows["split"] == split])
        axes.set_title(label)
    return Plot(
        figure,
        selected_rows,
        f"Calls of {format_model_name(model)}",
        "Rows by true and predicted class, shaded by share of the true class.",
    )


@apply_style()
def plot_curves(curves: pd.DataFrame) -> Plot:
    """Plot the ROC and precision-recall `curves` by class, or by model for two classes and several models."""
    classes, model = curves["class"].unique(), find_primary_model(curves["model"])
    if len(classes) == 2 and curves["model"].nunique() > 1:
        # The precision at recall 1 equals the class's fraction of the rows.
        minority_class = curves[curves["curve"] == "pr"].groupby("class")["y"].last().idxmin()
        displayed_curves, group_column, title = (
            curves[curves["class"] == minority_class],
            "model",
            f"Finding the class '{minority_class}'",
        )
    else:
        displayed_curves, group_column, title = (
            curves[curves["model"] == model],
            "class",
            f"Each class against all others, by {format_model_name(model)}",
        )
    figure, grid = create_figure(2, 2, size=(8, 7.6))
    for row, (split, (label, *_)) in zip(grid, SPLIT_STYLES.items(), strict=True):
        for axes, (curve, name) in zip(
            row, {"roc": "ROC", "pr": "precision and recall"}.items(), strict=True
        ):
            draw_curves(axes, displayed_curves[displayed_curves["split"] == split], curve, group_column)
            axes.set_title(f"{label}: {name}")
    caption = (
        "Chance has a ROC area of 0.5, and a precision-recall area equal to the class's share of the rows."
    )
    return Plot(figure, displayed_curves, title, caption)


@apply_style()
def plot_accuracy_by_reliability(table: pd.DataFrame) -> Plot:
    """Plot accuracy and row fraction by reliability status, from the `table` named `reliable_calls`."""
    names = list(table["calls"].unique())
    figure, ((accuracy_axes, fraction_axes),) = create_figure(
        1, 2, size=(8.5, 1.7 + 0.45 * len(names)), sharey=True
    )
    _draw_intervals(accuracy_axes, table, "calls", "accuracy", names)
    for offset, (split, (_, colour, _)) in zip((-0.16, 0.16), SPLIT_STYLES.items(), strict=True):
        rows = table[table["split"] == split].set_index("calls").reindex(names).fillna(0)
        bars = fraction_axes.barh(np.arange(len(names)) + offset, rows["share"], 0.3, color=colour)
        fraction_axes.bar_label(
            bars, [f"n = {count:,.0f}" for count in rows["rows"]], padding=3, fontsize=7.5
        )
    accuracy_axes.set(xlabel="Accuracy", ylabel="Calls")
    fraction_axes.set(xlabel="Share of the rows", xlim=(0, 1.35), xticks=[0, 0.5, 1])
    add_shared_legend(accuracy_axes)
    caption = (
        "Lines are 95% intervals. A reliable row resembles its predicted class. It can still be called "
        "wrongly where classes overlap, which the probability shows."
    )
    return Plot(figure, table, "Accuracy among reliable calls", caption)


@apply_style()
def plot_coverage(coverage: pd.DataFrame) -> Plot:
    """Plot accuracy against coverage for each score in the table `coverage`."""
    figure, grid = create_figure(1, 2, size=(8.5, 3.5), sharex=True, sharey=True)
    for axes, (score_name, rows) in zip(grid.flat, coverage.groupby("kept_by", sort=False), strict=True):
        for split, (label, colour, marker) in SPLIT_STYLES.items():
            selected_rows = rows[rows["split"] == split]
            axes.plot(
                selected_rows["coverage"],
                selected_rows["accuracy"],
                marker=marker,
                ms=4,
                color=colour,
                label=label,
            )
        axes.set(
            title=f"Keeping the highest {score_name}", xlabel="Coverage (share of rows kept)", xlim=(0, 1.03)
        )
    grid[0, 0].set_ylabel("Accuracy among them")
    add_shared_legend(grid[0, 0])
    caption = (
        "What abstaining buys, on held-out rows. Reliability sets aside rows that are unlike the training data, and "
        "the probability P those that lie between classes."
    )
    return Plot(figure, coverage, "Accuracy against coverage", caption)


@apply_style()
def plot_learning_curves(curves: pd.DataFrame) -> Plot:
    """Plot the `curves` from `compute_learning_curves`, one panel per varied parameter."""
    figure, grid = create_figure(1, len(VARIED_PARAMETER_LABELS), size=(11, 3.5), sharey=True)
    for axes, (parameter, label) in zip(grid.flat, VARIED_PARAMETER_LABELS.items(), strict=True):
        by_value = curves[curves["varies"] == parameter].groupby("value")
        for set_name, colour, line_format in (("training", GREY, "--^"), ("validation", BLUE, "-o")):
            auc = by_value[set_name].agg(["mean", "min", "max"])
            axes.plot(
                auc.index,
                auc["mean"],
                line_format,
                color=colour,
                markersize=4,
                label=f"{set_name.capitalize()} rows",
            )
            axes.fill_between(auc.index, auc["min"], auc["max"], color=colour, alpha=0.15, linewidth=0)
        axes.set(
            xscale="log", xlabel=label, title="Learning curve" if parameter == "rows" else "Validation curve"
        )
        axes.set_xticks(auc.index, [f"{value:,}" for value in auc.index])
        axes.xaxis.set_minor_locator(NullLocator())
    grid[0, 0].set_ylabel("ROC area")
    add_shared_legend(grid[0, 0])
    caption = (
        "Mean and range over the folds; the test set takes no part. A wide gap between the lines is variance: more "
        "rows or a simpler model would help. Lines that meet at a low level are bias: more rows would not. "
        "Validation curves train on at most 2,000 rows a class."
    )
    return Plot(figure, curves, "Bias and variance of SWIF(r) alone", caption)


def build_explanation_plots(
    model: FittedModel, rows: pd.DataFrame, explanations: pd.DataFrame
) -> dict[str, Plot]:
    """Return, by file stem, the summary of the `explanations` of `model` and the least typical of `rows` (private)."""
    explanations = explanations.dropna(subset="typicality")
    least_typical_index = explanations["typicality"].idxmin()
    values = rows.loc[least_typical_index, model.attributes]
    return {
        "explanation_summary": plot_explanation_summary(explanations, model.attributes),
        "explanation_row": plot_row_explanation(
            model, explanations.loc[least_typical_index], values, "the least typical test row"
        ),
    }


def build_calibration_plots(model: FittedModel) -> dict[str, Plot]:
    """Return the reliability diagram of `model` by file stem, or no plot if its calibration set is too small."""
    try:
        return {"diagram": plot_reliability_diagram(reliability_diagram(model))}
    except InputError as error:
        log.warning("%s", error)
        return {}
