"""Fig 3 and S6-S11 Figs of Ahlquist et al. (2023), from aggregate tables with no participant-level data."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from scipy.interpolate import RectBivariateSpline

from srsflow.figures import style
from srsflow.figures.evaluation import draw_confusion_matrix
from srsflow.figures.shift import plot_shift
from srsflow.figures.style import (
    Plot,
    add_legend,
    apply_style,
    assign_line_styles,
    create_figure,
    truncate_label,
)
from srsflow.kinds.cohort_shift.settings import Settings
from srsflow.model.shift import shift_findings
from srsflow.tables.dataset import Dataset
from srsflow.tables.table import MIN_DISCLOSED_COUNT

COHORT_COLOURS = (style.BLUE, style.VERMILION)
COHORT_LINE_STYLES = ("-", "--")
CLASS_COLOURS = tuple(dict.fromkeys([style.VERMILION, style.BLACK, *style.COLOURS]))
CONTOUR_FRACTIONS = (0.7, 0.3)
CONTOUR_CAPTION = (
    f"Contours enclose about {CONTOUR_FRACTIONS[1]:.0%} and {CONTOUR_FRACTIONS[0]:.0%} of all the people of a cohort "
    f"and class. They are drawn from bins of at least {MIN_DISCLOSED_COUNT}, so those of a small group are coarse."
)


def _get_cohort_labels(table: pd.DataFrame) -> dict[str, str]:
    """Return the legend label of each of the two cohorts, matched first."""
    matched, mismatched = table["cohort"].unique()
    return {
        matched: f"{truncate_label(matched)} (matched)",
        mismatched: f"{truncate_label(mismatched)} (mismatched)",
    }


def _format_training_cohorts(table: pd.DataFrame) -> str:
    matched, mismatched = _get_cohort_labels(table)
    return matched if table["model"].iloc[0] == "matched" else f"{matched} and {mismatched}"


@apply_style()
def plot_srs(bins: pd.DataFrame, tests: pd.DataFrame) -> Plot:
    """Plot Fig 3A from one model's rows of the tables `srs_distributions` (`bins`) and `srs_by_cohort` (`tests`)."""
    cohorts = _get_cohort_labels(bins)
    figure, axes = create_figure(len(tests), 2, size=(9, 1.2 + 2.1 * len(tests)), width_ratios=[3, 2])
    for (left, right), (_, test) in zip(axes, tests.iterrows(), strict=True):
        for cohort_index, (cohort, colour) in enumerate(zip(cohorts, COHORT_COLOURS, strict=True)):
            selected_rows = bins[(bins["class"] == test["class"]) & (bins["cohort"] == cohort)]
            edges, participant_count = (
                [*selected_rows["from"], selected_rows["to"].iloc[-1]],
                selected_rows["people"].sum(),
            )
            density = selected_rows["people"] / participant_count / np.diff(edges)
            left.stairs(density, edges, fill=True, color=colour, alpha=0.2)
            label = f"{cohorts[cohort]}, n = {participant_count:,}"
            left.stairs(
                density,
                edges,
                color=colour,
                linestyle=COHORT_LINE_STYLES[cohort_index],
                linewidth=1.3,
                label=label,
            )
            box = selected_rows.iloc[0][["p10", "p25", "median", "p75", "p90"]]
            right.bxp(
                [dict(zip(("whislo", "q1", "med", "q3", "whishi"), box, strict=True))],
                [cohort_index],
                widths=0.5,
                orientation="horizontal",
                showfliers=False,
                patch_artist=True,
                boxprops={"facecolor": (colour, 0.4)},
                medianprops={"color": "black"},
            )
        left.set(title=f"Class {truncate_label(test['class'])}", ylabel="Density of people")
        left.set_xlabel(f"{style.SRS_LABEL}; the outer bins include all beyond")
        left.margins(y=0.3)  # space for the legend
        left.legend(loc="upper left")
        right.set_yticks([0, 1], map(truncate_label, cohorts))
        title = f"Difference in means {test['difference']:+.2f}, p = {test['p']:.2g}"
        right.set(title=title, xlabel=style.SRS_LABEL, ylim=(1.6, -0.6))
    caption = (
        "The SRS of people who were not trained on, by their true class. Bins are merged until each holds at least "
        f"{MIN_DISCLOSED_COUNT} people, and the outer bins include those beyond them. Boxes show the quartiles, and "
        "whiskers the 10th and 90th percentiles. p is from Welch's two-sided t-test."
    )
    return Plot(figure, bins, f"SRS by cohort, trained on {_format_training_cohorts(bins)}", caption)


@apply_style()
def plot_confusion(counts: pd.DataFrame) -> Plot:
    """Plot one confusion matrix per cohort from `counts`, one model's rows of the table `confusion`."""
    panel_size = 2.2 + 0.6 * counts["true"].nunique()
    figure, axes = create_figure(1, 2, size=(2 * panel_size + 0.6, panel_size + 0.3))
    for axis, (cohort, title) in zip(axes[0], _get_cohort_labels(counts).items(), strict=True):
        selected_rows = counts[counts["cohort"] == cohort]
        draw_confusion_matrix(axis, selected_rows)
        correct_fractions = selected_rows.loc[selected_rows["true"] == selected_rows["predicted"], "share"]
        rounding_note = ", rounded" if selected_rows["rounded"].any() else ""
        axis.set_title(
            f"{title}\nCorrect by class{rounding_note}: "
            f"{', '.join(f'{fraction:.0%}' for fraction in correct_fractions)}"
        )
    caption = (
        "Numbers of people in the test cohorts, shaded by their share of the true class. Where a cell holds "
        f"fewer than {MIN_DISCLOSED_COUNT}, its row is rounded to multiples of {MIN_DISCLOSED_COUNT}."
    )
    return Plot(
        figure, counts, f"Classification by cohort, trained on {_format_training_cohorts(counts)}", caption
    )


@apply_style()
def plot_plane(
    bins: pd.DataFrame, surface: pd.DataFrame, classes: list[str], cohorts: list[str], unit: str
) -> Plot:
    """Plot Fig 3C: contours of `bins` by `classes` and `cohorts`, over the scores in `surface`.

    `unit` is appended to the axis labels.
    """
    x, y = surface["x"].unique(), surface["y"].unique()
    x_name, y_name = surface.iloc[0][["x_name", "y_name"]]
    figure, axes = create_figure(2, 2, size=(9, 8), sharex=True, sharey=True)
    backgrounds = [
        ("SRS", style.SRS_LABEL, {"cmap": style.SRS_COLOURMAP, "vmin": surface["SRS"].quantile(0.1)}, "min"),
        (
            "probability",
            f"P({truncate_label(classes[0])})",
            {"cmap": style.PROBABILITY_COLOURMAP, "vmin": 0, "vmax": 1},
            "neither",
        ),
    ]
    line_styles = {
        name: (CLASS_COLOURS[index], style.LINE_STYLES[index % len(style.LINE_STYLES)])
        for index, name in enumerate(classes)
    }
    for row, (column, label, colours, extend) in zip(axes, backgrounds, strict=True):
        for axis, cohort, role in zip(row, cohorts, ("matched", "mismatched"), strict=True):
            mesh = axis.pcolormesh(
                x, y, surface[column].to_numpy().reshape(len(y), -1), rasterized=True, **colours
            )
            for name, line in line_styles.items():
                _draw_contours(
                    axis, bins[(bins["cohort"] == cohort) & (bins["class"] == name)], *line, has_outline=True
                )
            axis.set(title=f"{truncate_label(cohort)} ({role})", xlim=x[[0, -1]], ylim=y[[0, -1]])
            axis.set(xlabel=truncate_label(x_name) + unit, ylabel=truncate_label(y_name) + unit)
            axis.label_outer()
        figure.colorbar(mesh, ax=row, label=label, extend=extend)
    handles = [Line2D([], [], color=colour, ls=line_style) for colour, line_style in line_styles.values()]
    axes[0, 0].legend(
        handles, map(truncate_label, classes), title="True class", frameon=True, loc="upper right"
    )
    caption = (
        f"The SRS (top) and class probability (bottom) of the model trained on {cohorts[0]}, for points that have "
        f"only {x_name} and {y_name}. The other attributes are treated as missing, which leaves the model's "
        "marginal density of these two; they are not held at any value. This SRS is therefore on another scale "
        f"than that of people with all attributes. {CONTOUR_CAPTION}"
    )
    data = pd.concat([surface.assign(layer="background"), bins.assign(layer="bins")])
    return Plot(figure, data, f"The cohorts over the plane of {x_name} and {y_name}", caption)


@apply_style()
def plot_principal_components(bins: pd.DataFrame, classes: list[str], cohorts: list[str]) -> Plot:
    """Plot contours of `bins`, with a row for each of `classes` and a line style for each of `cohorts`."""
    pairs = list(bins.groupby(["x_name", "y_name"], sort=False))
    size = (max(1 + 2.4 * len(pairs), 6), 1.2 + 2.3 * len(classes))
    figure, axes = create_figure(len(classes), max(len(pairs), 1), size=size, sharex="col", sharey="col")
    for column, ((x_name, y_name), pair) in zip(axes.T, pairs, strict=False):
        for axis, name in zip(column, classes, strict=True):
            for cohort, colour, line_style in zip(cohorts, COHORT_COLOURS, COHORT_LINE_STYLES, strict=True):
                _draw_contours(
                    axis, pair[(pair["cohort"] == cohort) & (pair["class"] == name)], colour, line_style
                )
            axis.set(title=f"Class {truncate_label(name, 22)}", xlabel=x_name, ylabel=y_name)
            axis.tick_params(labelbottom=True)
    add_legend(figure, assign_line_styles(cohorts), "Cohort")
    caption = (
        "Principal components of the standardised attributes, with each cohort and class weighted equally. "
        f"{CONTOUR_CAPTION}"
    )
    return Plot(figure, bins, "The cohorts on principal components", caption)


def _draw_contours(
    axis: Axes, bins: pd.DataFrame, colour: str, line_style: str, has_outline: bool = False
) -> None:
    """Draw smoothed highest-density contours of one stratum's `bins`."""
    if bins.empty:
        return
    centres, bin_indices = [], []
    for position, size in (("x", "width"), ("y", "height")):
        step, start = bins[size].iloc[0], bins[position].min()
        bin_indices.append(np.round((bins[position] - start) / step).to_numpy(int) + 2)
        centres.append(start + step * (np.arange(bin_indices[-1].max() + 3) - 2))
    fractions = np.zeros([len(coordinates) for coordinates in centres])
    fractions[tuple(bin_indices)] = bins["share"]
    x, y = (np.linspace(coordinates[1], coordinates[-2], 100) for coordinates in centres)
    # Interpolate the square root: a polynomial fits it better than a Gaussian, and its square is non-negative.
    density = RectBivariateSpline(*centres, np.sqrt(fractions))(x, y).clip(0) ** 2
    sorted_density = np.sort(density.ravel())[::-1]
    enclosed_fractions = np.cumsum(sorted_density) / sorted_density.sum() * fractions.sum()
    levels = [
        sorted_density[np.argmax(enclosed_fractions >= fraction)]
        for fraction in CONTOUR_FRACTIONS
        if fraction < enclosed_fractions[-1]
    ]
    if levels:
        lines = axis.contour(x, y, density.T, levels, colors=colour, linestyles=line_style, linewidths=1.5)
        if has_outline:
            lines.set_path_effects([withStroke(linewidth=3.2, foreground="white")])


def build_cohort_plots(data: Dataset, table_directory: str, settings: Settings) -> dict[str, Plot]:
    """Return the plots of `data` and `settings` by file stem, from the result tables in `table_directory` (Parquet)."""

    def read_table(stem: str, model: str | None = None) -> pd.DataFrame:
        table = pd.read_parquet(Path(table_directory, f"{stem}.parquet"))
        return table if model is None else table[table["model"] == model]

    cohorts, shift = list(data.frame[settings.cohort].cat.categories), read_table("shift", "matched")
    unit = "" if settings.table else " (SD from the mean)"
    title = f"Shift from {cohorts[0]} (reference) to {cohorts[1]} (new)"
    return {
        "srs": plot_srs(read_table("srs_distributions", "matched"), read_table("srs_by_cohort", "matched")),
        "srs_both": plot_srs(read_table("srs_distributions", "both"), read_table("srs_by_cohort", "both")),
        "confusion": plot_confusion(read_table("confusion", "matched")),
        "confusion_both": plot_confusion(read_table("confusion", "both")),
        "plane": plot_plane(
            read_table("plane_bins"), read_table("plane_scores"), data.classes, cohorts, unit
        ),
        "principal_components": plot_principal_components(
            read_table("principal_components"), data.classes, cohorts
        ),
        "shift": plot_shift(shift, shift_findings(shift), title),
    }
