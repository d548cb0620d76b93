"""Fig 2B, 2C and S2-S5 Figs, from the tables of `srsflow.kinds.unknown_class.evaluate`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from srsflow.figures.evaluation import draw_curves
from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    LINE_STYLES,
    MARKERS,
    SRS_COLOURMAP,
    SRS_LABEL,
    VERMILION,
    Plot,
    add_shared_legend,
    apply_style,
    assign_class_styles,
    create_figure,
    get_line_style,
    set_level_ticks,
    truncate_label,
    wrap_label,
)
from srsflow.kinds.unknown_class.attribute_figures import jitter_levels
from srsflow.kinds.unknown_class.names import (
    COMBINED_METHOD,
    DISTANCE_METHOD,
    MIN_CONFIDENT_PROBABILITY,
    NO_UNKNOWN_CLASS,
    RELIABILITY_METHOD,
    SRS_METHOD,
    SRSFLOW_METHODS,
)

MAX_PANEL_COUNT = 4  # unknown classes side by side
MAX_COLOURED_CLASSES = 7  # with more, rows are coloured only as known or unknown
METHOD_LABELS = {
    SRS_METHOD: SRS_LABEL,
    RELIABILITY_METHOD: "Reliability (p-value)",
    COMBINED_METHOD: "Reliability with neighbours (p-value)",
    DISTANCE_METHOD: "Minus the distance to 3 neighbours",
}


def _select_panels(points: pd.DataFrame) -> tuple[list[tuple[str, pd.DataFrame]], str]:
    """Return up to MAX_PANEL_COUNT unknown classes with their rows, and a caption note if any are omitted."""
    models = list(points[points["unknown"] != NO_UNKNOWN_CLASS].groupby("unknown", sort=False))
    note = f" The first {MAX_PANEL_COUNT} of {len(models)} left-out classes are shown." * (
        len(models) > MAX_PANEL_COUNT
    )
    return models[:MAX_PANEL_COUNT], note


def _draw_histograms(axes: Axes, rows: pd.DataFrame, score: str, classes: list[str]) -> None:
    """Draw `score` by class, with the unknown class filled. The lower tail is clipped into the first bin."""
    values = rows[score].dropna()
    axes.set(xlabel=METHOD_LABELS.get(score, f"Score of the {score}"), ylabel="Test rows")
    if values.empty:
        axes.text(0.5, 0.5, "no result", ha="center", transform=axes.transAxes)
        return
    known_scores = rows.loc[rows["known"], score]
    low = max(
        values.min(), known_scores.median() - 15 * (known_scores.quantile(0.9) - known_scores.quantile(0.1))
    )
    bin_count = int(np.clip(2 * len(values) ** 0.5, 10, 40))
    edges = (
        np.linspace(0, 1, 21)
        if score in (RELIABILITY_METHOD, COMBINED_METHOD)
        else np.histogram_bin_edges(values.clip(low), bin_count)
    )
    names = rows["class"]
    colours = {name: style["color"] for name, style in assign_class_styles(classes).items()}
    if len(classes) > MAX_COLOURED_CLASSES:
        names = names.where(~rows["known"], "known classes")
        colours = {"known classes": BLUE} | dict.fromkeys(names[~rows["known"]], VERMILION)
    handles, labels = [], []
    for index, (name, colour) in enumerate(colours.items()):
        counts = np.histogram(values[names == name].clip(edges[0]), edges)[0]
        is_unknown = name == rows["unknown"].iloc[0]
        histogram_style = (
            {"fill": True, "alpha": 0.55}
            if is_unknown
            else {"linestyle": LINE_STYLES[index % 4], "linewidth": 1.4}
        )
        handles.append(axes.stairs(counts, edges, color=colour, **histogram_style))  # type: ignore[arg-type]
        labels.append(truncate_label(name, 18) + " (unknown)" * is_unknown)
    if clipped_count := (values < edges[0]).sum():
        axes.set_xlabel(f"{axes.get_xlabel()}\n(the first bar holds {clipped_count:,} lower ones)")
    axes.locator_params(axis="x", nbins=5)
    axes.locator_params(axis="y", integer=True)
    axes.margins(y=0.3)
    if score == SRS_METHOD:
        axes.legend(handles, labels, fontsize=7.5, loc="upper left", ncols=1 + (len(labels) > 4))


@apply_style()
def plot_scores(points: pd.DataFrame, classes: list[str], alpha: float) -> Plot:
    """Plot Fig 2B from `points` by `classes`, and below it calibrated reliability with the threshold `alpha`."""
    models, note = _select_panels(points)
    figure, grid = create_figure(2, len(models), size=(max(3.3 * len(models), 5), 5.8))
    for (top, bottom), (unknown, rows) in zip(grid.T, models, strict=True):
        top.set_title(f"Trained without {truncate_label(unknown)}")
        _draw_histograms(top, rows, SRS_METHOD, classes)
        _draw_histograms(bottom, rows, RELIABILITY_METHOD, classes)
        line = bottom.axvline(alpha, color=BLACK, linewidth=0.8)
        bottom.legend([line], [f"flagged at or below {alpha:g}"], fontsize=7.5, loc="upper right")
    caption = (
        "Test rows of the first split, with the class that training lacked filled in. Top: the SRS, as in Fig 2B of "
        f"Ahlquist et al. Bottom: calibrated reliability, which has a threshold that does not depend on units.{note}"
    )
    displayed_rows = pd.concat([rows for _, rows in models])[
        ["unknown", "class", SRS_METHOD, RELIABILITY_METHOD]
    ]
    return Plot(figure, displayed_rows, "Scores of a class that training never saw", caption, private=True)


@apply_style()
def plot_all_classes(points: pd.DataFrame, classes: list[str]) -> Plot:
    """Plot S2 Fig: the `points` of the model that is trained on all `classes`."""
    rows = points[points["unknown"] == NO_UNKNOWN_CLASS]
    figure, grid = create_figure(1, 2, size=(7.5, 3.4))
    for axes, score in zip(grid.flat, (SRS_METHOD, RELIABILITY_METHOD), strict=True):
        _draw_histograms(axes, rows, score, classes)
    caption = "The control: test rows of the first split, when no class is left out. After S2 Fig of Ahlquist et al."
    return Plot(
        figure,
        rows[["class", SRS_METHOD, RELIABILITY_METHOD]],
        "Scores when training saw every class",
        caption,
        private=True,
    )


@apply_style()
def plot_plane(
    points: pd.DataFrame, plane: pd.DataFrame, classes: list[str], groups: np.ndarray | None
) -> Plot:
    """Plot Fig 2C from `points` by `classes`.

    `plane` has one or two attributes, and `groups` the subjects (or None), for all rows of the dataset.
    """
    models, note = _select_panels(points)
    figure, grid = create_figure(
        2, len(models) + 1, size=(3 * len(models) + 3.6, 6), sharex=True, sharey=True
    )
    plane, levels = jitter_levels(plane, groups)
    x, y = plane.iloc[:, 0].to_numpy(), plane.iloc[:, -1].to_numpy()
    styles, test_rows = assign_class_styles(classes), models[0][1]
    for name, rows in test_rows.groupby("class"):
        grid[0, 0].plot(x[rows["row"]], y[rows["row"]], linestyle="", ms=4, rasterized=True, **styles[name])
    grid[0, 0].set(
        title="True class", xlabel=wrap_label(plane.columns[0], 30), ylabel=wrap_label(plane.columns[-1], 30)
    )
    grid[0, 0].tick_params(labelbottom=True)
    for panel in [grid[0, 0], *grid[1, 1:]]:
        for axis, name in ((panel.xaxis, plane.columns[0]), (panel.yaxis, plane.columns[-1])):
            if levels.get(name):
                set_level_ticks(axis, levels[name])
    for (top, bottom), (unknown, rows) in zip(grid.T[1:], models, strict=True):
        row_indices, sizes = (
            rows["row"].to_numpy(),
            np.where(rows["known"], 10, 38) * min(1, (300 / len(rows)) ** 0.5),
        )
        for name, style in [*styles.items(), (None, {"color": BLACK, "marker": "D"})]:
            mask = (
                rows["P"] <= MIN_CONFIDENT_PROBABILITY
                if name is None
                else (rows["P"] > MIN_CONFIDENT_PROBABILITY) & (rows["predicted"] == name)
            )
            if mask.any():
                top.scatter(
                    x[row_indices[mask]],
                    y[row_indices[mask]],
                    sizes[mask],
                    linewidths=0,
                    rasterized=True,
                    **style,
                )
        top.set_title(f"Without {truncate_label(unknown)}:\npredicted class")
        low = rows[SRS_METHOD].quantile(0.1)
        scatter = bottom.scatter(
            x[row_indices],
            y[row_indices],
            sizes,
            rows[SRS_METHOD],
            cmap=SRS_COLOURMAP,
            vmin=low,
            linewidths=0,
            rasterized=True,
        )
        figure.colorbar(scatter, ax=bottom, location="bottom", label=SRS_LABEL, extend="min")
        bottom.set(title="SRS", xlabel=wrap_label(plane.columns[0], 30))
    grid[1, 1].set_ylabel(wrap_label(plane.columns[-1], 30))
    grid[1, 1].tick_params(labelleft=True)
    legend_entries = [(truncate_label(name, 20), style) for name, style in styles.items()][
        : 3 * MAX_COLOURED_CLASSES
    ]
    legend_entries += [
        (f"no P over {MIN_CONFIDENT_PROBABILITY}", {"color": BLACK, "marker": "D"}),
        ("row of a known class", {"color": GREY, "marker": "o", "markersize": 3}),
        ("row of the unknown class", {"color": GREY, "marker": "o", "markersize": 7}),
    ]
    grid[1, 0].set_axis_off()
    handles = [Line2D([], [], linestyle="", **style) for _, style in legend_entries]
    grid[1, 0].legend(
        handles,
        [name for name, _ in legend_entries],
        loc="center",
        fontsize=8,
        ncols=1 + (len(legend_entries) > 14),
    )
    displayed_rows = pd.concat([rows for _, rows in models])[
        ["row", "unknown", "class", "predicted", "P", SRS_METHOD]
    ]
    caption = (
        "Test rows of the first split on two attributes; the models use all. Top: the class that each model calls. "
        f"Bottom: the SRS. Large points are the class that the model never saw. After Fig 2C of Ahlquist et al.{note}"
    )
    data = displayed_rows.join(plane.add_prefix("attribute "), on="row").drop(columns="row")
    return Plot(figure, data, "Class probability and SRS of the unknown rows", caption, private=True)


@apply_style()
def plot_detectors(rows: pd.DataFrame, curves: pd.DataFrame, methods: list[str], classes: list[str]) -> Plot:
    """Plot one of S3-S5 Figs: the `rows` and `curves` of one unknown class, for `methods`, by `classes`."""
    mixtures = [name for name in methods if name.startswith("mixture")]
    others = [name for name in methods if name not in mixtures]
    figure, grid = create_figure(2, 5, size=(15, 6.6), width_ratios=[1.5, 1, 1, 1, 1])
    groups = {"Outlier detectors": others, "Gaussian mixtures": [SRS_METHOD, *mixtures]}
    for axes, (title, names) in zip(grid[:, 0], groups.items(), strict=True):
        draw_curves(axes, curves[curves["method"].isin(names)], "roc", group_column="method")
        axes.set(title=title, xlabel="Share of unknown rows accepted", ylabel="Share of known rows accepted")
    for axes, method in zip(grid[:, 1:].flat, others, strict=False):
        _draw_histograms(axes, rows, method, classes)
    grid[1, 4].set_visible(False)
    caption = (
        "Left: ROC curves for accepting known rows and rejecting unknown ones, on the first split. Right: the scores "
        "behind them, low for atypical rows. After S3-S5 Figs of Ahlquist et al."
    )
    data = pd.concat([curves, rows[["unknown", "class", *methods]]])
    return Plot(
        figure,
        data,
        f"Detectors of the unknown class {truncate_label(rows['unknown'].iloc[0], 40)}",
        caption,
        private=True,
    )


@apply_style()
def plot_auc_by_split(auc_table: pd.DataFrame) -> Plot:
    """Plot each method's ROC AUC in each split, from `auc_table` (the table `auc_splits`)."""
    displayed_rows, title = auc_table, "Without {}"
    if auc_table["unknown"].nunique() > MAX_PANEL_COUNT:
        displayed_rows = auc_table.groupby(["method", "split"], sort=False, as_index=False)["auc"].mean()
        displayed_rows, title = (
            displayed_rows.assign(unknown=auc_table["unknown"].nunique()),
            "Mean over {} left-out classes",
        )
    models = list(displayed_rows.groupby("unknown", sort=False))
    figure, grid = create_figure(1, len(models), size=(2.7 * len(models) + 3, 3.8), sharey=True, sharex=True)
    for axes, (unknown, rows) in zip(grid.flat, models, strict=True):
        table = rows.pivot(index="method", columns="split", values="auc").loc[rows["method"].unique()]
        y = np.arange(len(table))
        axes.plot(
            table.to_numpy().ravel(), np.repeat(y, table.shape[1]) + 0.22, "|", color=GREY, label="each split"
        )
        axes.plot(table[1], y + 0.22, "x", color=VERMILION, label="first split")
        axes.errorbar(
            table.mean(axis=1), y, xerr=table.std(axis=1).fillna(0), fmt="o", color=BLUE, label="mean and SD"
        )
        axes.set_yticks(y, table.index)
        axes.set(
            title=title.format(truncate_label(str(unknown))), xlabel="ROC area", ylim=(len(y) - 0.4, -0.6)
        )
    add_shared_legend(grid[0, 0])
    caption = (
        "ROC area for known against unknown rows; 0.5 is chance. The splits reuse the same rows, so their spread "
        "shows how much one split can mislead, and is not a confidence interval."
    )
    return Plot(figure, auc_table, "Detectors over random splits", caption)


@apply_style()
def plot_auc_by_missingness(auc_table: pd.DataFrame) -> Plot:
    """Plot each method's mean ROC AUC against the masked fraction, from `auc_table` (the table `auc_missing`)."""
    figure, ((axes,),) = create_figure(size=(7, 4))
    for index, (method, rows) in enumerate(auc_table.dropna(subset="mean").groupby("method", sort=False)):
        is_srsflow_method = method in SRSFLOW_METHODS
        style = get_line_style(index) | {
            "marker": MARKERS[index % len(MARKERS)],
            "linewidth": 2.2 if is_srsflow_method else 1,
        }
        axes.plot(100 * rows["missing"], rows["mean"], label=method, **style)
    axes.set(
        xlabel="Test cells missing (%)", ylabel="Mean ROC area", xticks=100 * auc_table["missing"].unique()
    )
    figure.legend(loc="outside right center")
    caption = (
        "ROC area for known against unknown rows, over all splits and left-out classes. Cells are removed at random. "
        "Our scores and the distance use the values that remain; the others get nearest-neighbour imputation."
    )
    return Plot(figure, auc_table, "Detectors on incomplete rows", caption)


def build_detector_plots(
    points: pd.DataFrame, curves: pd.DataFrame, methods: list[str], classes: list[str]
) -> dict[str, Plot]:
    """Return `plot_detectors` of `points`, `curves` and `methods` for each excluded one of `classes`, by file stem."""
    return {
        f"without_class_{classes.index(unknown) + 1}": plot_detectors(
            points[points["unknown"] == unknown], class_curves, methods, classes
        )
        for unknown, class_curves in curves.groupby("unknown", sort=False)
    }
