"""Figures of the method "design": the samples before and after correction, and the panel's size."""

import pandas as pd
from matplotlib.ticker import NullLocator

from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    MARKERS,
    VERMILION,
    Plot,
    add_legend,
    apply_style,
    assign_class_styles,
    create_figure,
)

MAX_NUMBERED_SAMPLES = 15


@apply_style()
def plot_pca(pca: pd.DataFrame, classes: list[str]) -> Plot:
    """Plot the table `pca`, coloured by `classes`, with a marker for each batch and the outlying samples numbered."""
    figure, (panels,) = create_figure(1, 2, size=(10, 4.3))
    colours = {name: style["color"] for name, style in assign_class_styles(classes).items()}
    batches = sorted(pca["batch"].dropna().unique())
    markers = dict(zip(batches, MARKERS, strict=False)) if len(batches) <= len(MARKERS) else {}
    for axes, (stage, points) in zip(panels, pca.groupby("stage", sort=False), strict=False):
        for marker, rows in points.groupby(points["batch"].map(markers).astype(object).fillna("o")):
            axes.scatter(
                rows["pc1"], rows["pc2"], 18, list(rows["class"].map(colours)), marker=marker, linewidths=0
            )
        outliers = points[points["outlying"]]
        axes.scatter(outliers["pc1"], outliers["pc2"], 80, "none", edgecolors=BLACK, linewidths=0.7)
        for row in outliers.head(MAX_NUMBERED_SAMPLES).itertuples():
            axes.annotate(str(row.number), (row.pc1, row.pc2), (5, 5), textcoords="offset points", fontsize=8)
        axes.set(
            title=f"{str(stage).capitalize()} correction",
            xlabel=f"PC 1 ({points['pc1_share'].iloc[0]:.0%} of the variance)",
            ylabel=f"PC 2 ({points['pc2_share'].iloc[0]:.0%})",
        )
    styles = {name: {"color": colour, "marker": "o"} for name, colour in colours.items()}
    styles |= {f"batch {name}": {"color": GREY, "marker": marker} for name, marker in markers.items()}
    add_legend(figure, styles, "")
    caption = (
        "Correction is normalisation, drift correction and batch alignment, where the study needed them. Ringed "
        "samples are outlying, within these two components or away from them; tables/pca.tsv names each number."
        if len(pca)
        else "No feature varies in half of the samples, so there are no principal components."
    )
    return Plot(figure, pca, "The samples before and after correction", caption, private=True)


@apply_style()
def plot_panel_size(panel_size: pd.DataFrame) -> Plot:
    """Plot the table `panel_size`: the cross-validated ROC AUC against the number of features."""
    figure, ((axes,),) = create_figure(size=(7, 4))
    counts, smoothed = panel_size["feature_count"], panel_size["smoothed_roc_auc"]
    selected_row = panel_size[panel_size["chosen"]].iloc[0]
    axes.fill_between(counts, panel_size["low"], panel_size["high"], color=BLUE, alpha=0.15, linewidth=0)
    label = "Mean of the folds, with 95% interval"
    axes.plot(counts, panel_size["roc_auc"], "o", color=BLUE, markersize=4, label=label)
    axes.plot(counts, smoothed, color=BLUE, label="Smoothed")
    threshold, label = smoothed.max() - panel_size["standard_error"], "One standard error below the best"
    axes.plot(counts, threshold, color=GREY, linestyle="--", linewidth=1, label=label)
    axes.axhline(0.5, color=GREY, linestyle=":", linewidth=1, label="Chance")
    label = f"The chosen panel, of {selected_row['feature_count']}"
    axes.plot(
        selected_row["feature_count"],
        selected_row["smoothed_roc_auc"],
        "D",
        color=VERMILION,
        markersize=8,
        label=label,
    )
    axes.set(xscale="log", xlabel="Features in the panel", ylabel="Held-out ROC AUC")
    axes.set_xticks(counts, counts.astype(str))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.16), ncols=2)
    caption = (
        "Cross-validation within the main split's training samples; every fold corrects, tests and selects afresh. The "
        "size is the smallest whose smoothed curve reaches the dashed line. As the curve chose it, quote the panel's "
        "score on the test samples of the repeats instead."
    )
    return Plot(figure, panel_size, "How many features the panel needs", caption)
