"""The figures of a validation: outcomes, ROC curve, calibration, net benefit and subgroups."""

import numpy as np
import pandas as pd

from srsflow.figures.evaluation import draw_curves
from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    Plot,
    apply_style,
    create_figure,
    get_line_style,
    truncate_label,
)

OUTCOME_COLOURS = (BLUE, VERMILION, "#CCCCCC")  # right, wrong, not trusted
MAX_OUTCOME_CLASSES, MAX_CURVE_CLASSES, MAX_PLOTTED_SUBGROUPS = 4, 6, 60
SUBGROUP_PANELS = {
    "roc_auc": "ROC area",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "observed_expected_ratio": "Observed / expected",
}


@apply_style()
def plot_validation(curves: pd.DataFrame, bins: pd.DataFrame, classes: list[str], name: str) -> Plot:
    """Plot the ROC `curves` and calibration `bins` of a model with `classes` on the file `name`.

    In both tables, the column `calls` names the subset of rows.
    """
    figure, ((roc_axes, calibration_axes),) = create_figure(1, 2, size=(9, 4.6))
    if len(classes) == 2:
        draw_curves(roc_axes, curves[curves["class"] == classes[1]], "roc", "calls")
        x_label, y_label = (
            f"{prefix} {truncate_label(classes[1])}"
            for prefix in ("Stated probability of", "Observed share of")
        )
    else:
        draw_curves(roc_axes, curves[curves["calls"] == "all"], "roc", "class")
        x_label, y_label = "Stated probability of the call", "Share of calls that are right"
    calibration_axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, zorder=0)
    for index, (subset_name, part) in enumerate(bins.groupby("calls", sort=False)):
        error_bars = [(part["observed"] - part["low"]).clip(0), (part["high"] - part["observed"]).clip(0)]
        label = f"{subset_name} ({part['rows'].sum():,} rows)"
        style = get_line_style(index) | {
            "marker": "os^"[index],
            "markersize": 4,
            "linewidth": 1,
            "elinewidth": 0.7,
        }
        calibration_axes.errorbar(part["stated"], part["observed"], error_bars, label=label, **style)
    calibration_axes.set(
        xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), title="Calibration"
    )
    calibration_axes.legend(loc="upper left", fontsize=7.5)
    roc_axes.set_title("Discrimination")
    caption = (
        "Labelled rows that are not in the training table. Right: on the diagonal, probabilities mean what they say. "
        "Bars are 95% intervals."
    )
    return Plot(
        figure, pd.concat([curves, bins], ignore_index=True), f"External validation on {name}", caption
    )


@apply_style()
def plot_outcomes(outcomes: pd.DataFrame) -> Plot:
    """Plot the rows found, the false alarms and the trusted calls of `outcomes`, from `count_outcomes`.

    The figure is narrow, with large type, so that it can be read on a phone.
    """
    bars = []  # the title, and the counts that are right, wrong and not trusted, each with its label
    positive = outcomes[outcomes["positive"]]
    lowest_sensitivity = outcomes.loc[
        (outcomes["found"] / outcomes["rows"]).nsmallest(MAX_OUTCOME_CLASSES).index
    ]
    for _, row in (positive if len(positive) else lowest_sensitivity).iterrows():
        name = truncate_label(row["class"], 24)
        bars.append(
            (f"Rows that are '{name}'", {"found": row["found"], "missed": row["rows"] - row["found"]})
        )
        if len(positive):
            bars.append(
                (f"Calls of '{name}'", {"right": row["found"], "false alarms": row["calls"] - row["found"]})
            )
    trust_rows = [
        (f"Trusted calls of '{truncate_label(row['class'], 24)}'", row)
        for _, row in outcomes.sort_values("positive", ascending=False).iterrows()
    ]
    for title, row in trust_rows if len(positive) else [("Trusted calls", outcomes.sum(numeric_only=True))]:
        counts = {"right": row["trusted"] - row["trusted_wrong"], "wrong": row["trusted_wrong"]}
        bars.append((title, counts | {"not trusted": row["calls"] - row["trusted"]}))
    figure, ((axes,),) = create_figure(size=(4.4, 0.6 + 0.66 * len(bars)))
    for index, (title, counts) in enumerate(bars):
        fractions = np.array(list(counts.values()), float) / max(sum(counts.values()), 1)
        axes.barh(index, fractions, 0.26, np.cumsum(fractions) - fractions, color=OUTCOME_COLOURS)
        axes.text(0, index - 0.2, title, fontsize=10.5, fontweight="bold")
        for (label, count), x, alignment, colour in zip(
            counts.items(),
            (0, 1) if len(counts) == 2 else (0, 0.45, 1),
            ("left", "right") if len(counts) == 2 else ("left", "center", "right"),
            (BLUE, VERMILION, "#555555"),
            strict=False,
        ):
            axes.text(
                x, index + 0.18, f"{count:,.0f} {label}", fontsize=10, color=colour, ha=alignment, va="top"
            )
    axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5))
    axes.set_axis_off()
    caption = "Each row is called as its most probable class."
    if len(outcomes) > MAX_OUTCOME_CLASSES:
        caption += f" The {MAX_OUTCOME_CLASSES} classes that are missed most are shown."
    return Plot(
        figure,
        outcomes,
        "Found, false alarms and trusted calls" if len(positive) else "Found and trusted",
        caption,
    )


@apply_style()
def plot_clinical_utility(calibration: pd.DataFrame, net_benefit: pd.DataFrame, row_description: str) -> Plot:
    """Plot the `calibration` curve and the `net_benefit` of each `class`. `row_description` names their rows."""
    figure, ((calibration_axes, decision_axes),) = create_figure(1, 2, size=(9, 4.2))
    classes = calibration["class"].unique()[:MAX_CURVE_CLASSES]
    calibration_axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
    decision_axes.axhline(0, color=BLACK, linewidth=0.7, label="Act on no one")
    for index, name in enumerate(classes):
        bins, curve = (table[table["class"] == name] for table in (calibration, net_benefit))
        style, label = get_line_style(index), truncate_label(name)
        calibration_axes.plot(
            bins["stated"], bins["observed"], marker="o", markersize=4, label=label, **style
        )
        calibration_axes.vlines(
            bins["stated"], bins["low"], bins["high"], color=style["color"], linewidth=0.7
        )
        decision_axes.plot(curve["threshold"], curve["net_benefit"], label=f"Model: {label}", **style)
        decision_axes.fill_between(
            curve["threshold"],
            curve["low"],
            curve["high"],
            color=style["color"],
            alpha=0.15 / len(classes),
            lw=0,
        )
        decision_axes.plot(
            curve["threshold"],
            curve["treat_all"],
            ":",
            color=style["color"] if len(classes) > 1 else BLACK,
            linewidth=1,
            label=None if index else "Act on everyone",
        )
    limits, max_benefit = (-0.02, 1.02), max(net_benefit["treat_all"].max(), 0.02)
    calibration_axes.set(
        xlabel="Stated probability", ylabel="Observed share", xlim=limits, ylim=limits, title="Calibration"
    )
    decision_axes.set(
        xlabel="Probability at which one would act",
        ylabel="Net benefit",
        xlim=(0, 1),
        ylim=(-0.2 * max_benefit, 1.3 * max_benefit),
        title="Decision curve",
    )
    calibration_axes.legend(loc="best", fontsize=7.5)
    decision_axes.legend(loc="best", fontsize=7.5, frameon=True, edgecolor="none")
    caption = (
        f"On {row_description}, with 95% intervals. Left: on the diagonal, probabilities mean what they say. Right: "
        "the model helps at the thresholds where its line is above both acting on everyone and acting on no one."
    )
    if calibration["class"].nunique() > MAX_CURVE_CLASSES:
        caption += f" The first {MAX_CURVE_CLASSES} classes are shown."
    return Plot(
        figure,
        pd.concat([calibration, net_benefit], ignore_index=True),
        "Calibration and net benefit",
        caption,
    )


@apply_style()
def plot_subgroups(metrics: pd.DataFrame, row_description: str) -> Plot:
    """Plot the `metrics` of one class in each `subgroup`, as a forest plot. `row_description` names their rows."""
    names = list(metrics["subgroup"].unique())[:MAX_PLOTTED_SUBGROUPS]
    panels = {
        metric: label for metric, label in SUBGROUP_PANELS.items() if (metrics["metric"] == metric).any()
    }
    figure, grid = create_figure(1, len(panels), size=(10, 1.3 + 0.26 * len(names)))
    for axes, (metric, label) in zip(grid.flat, panels.items(), strict=True):
        rows = metrics[metrics["metric"] == metric].set_index("subgroup").reindex(names)
        is_ratio = metric == "observed_expected_ratio"
        axes.axvline(1 if is_ratio else rows["value"].iloc[0], color=GREY, linewidth=0.7)
        axes.hlines(range(len(names)), rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["value"], range(len(names)), "o", color=BLUE, markersize=4)
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5), yticks=[])
        if is_ratio:
            axes.locator_params(axis="x", nbins=4)
        else:
            axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
    grid[0, 0].set_yticks(range(len(names)), [truncate_label(name, 36) for name in names])
    class_label = metrics["class"].iloc[0]
    class_text = "averaged over the classes" if class_label == "all" else f"for '{class_label}'"
    caption = (
        f"On {row_description}, {class_text}, with 95% intervals. Grey lines mark the value of all rows, or a ratio "
        "of 1. Among many subgroups, some differ by chance."
    )
    if metrics["subgroup"].nunique() > len(names):
        caption += f" The first {len(names)} are shown."
    return Plot(figure, metrics[metrics["metric"].isin(panels)], "Performance by subgroup", caption)
