"""Figures of the region scan: the Manhattan plot, the top regions, the power and the neutral model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    Plot,
    apply_style,
    assign_class_styles,
    create_figure,
    truncate_label,
)
from srsflow.kinds.selection_scan.genome_axis import configure_genome_axis
from srsflow.kinds.selection_scan.summary import CLASS_DISPLAY_NAMES, ScanSummary, format_length
from srsflow.popgen.io.genes import find_overlapping_genes
from srsflow.popgen.names import BALANCING

CLASS_STYLES = assign_class_styles(list(CLASS_DISPLAY_NAMES))
SOURCE_STYLES: dict[str, dict[str, Any]] = {
    "genome": {"color": BLACK, "marker": "o", "linestyle": "", "ms": 3.5},
    "simulations": {"color": VERMILION},
}
SCORE_LABEL, EMPIRICAL_SCORE_LABEL = "Score (-log10 p)", "Score (-log10 empirical rank)"
THRESHOLD_STYLE: dict[str, Any] = {"color": BLACK, "linestyle": "--", "linewidth": 0.8}
CONTIGS_PER_ROW, MAX_MANHATTAN_ROW_COUNT = 50, 5
MIN_ACCESSIBLE_FRACTION = 0.05  # of a window, for it to be drawn
MAX_PANEL_COUNT, MIN_PANEL_COUNT, PANEL_COLUMN_COUNT = 12, 3, 3
PANEL_FLANK_WINDOWS = 35  # windows on each side of a sweep's peak
GENE_ROW_COUNT, MAX_LABELLED_GENES = 4, 12


def build_region_plots(
    windows: pd.DataFrame,
    regions: pd.DataFrame,
    genes: pd.DataFrame | None,
    power: pd.DataFrame,
    curves: pd.DataFrame,
    summary: ScanSummary,
) -> dict[str, Plot]:
    """Return the scan's four plots by file stem, or placeholders if `summary` reports a problem.

    `windows`, `regions` and `power` are the fields of `RegionTables`, `genes` is from `read_genes`, and `curves` has
    the rows of `build_size_table` and `build_curve_table`.
    """
    if "problem" in summary:
        stems = ("manhattan", "top_regions", "power", "neutral_model")
        return {stem: plot_placeholder("No regions were looked for", summary["problem"]) for stem in stems}
    return {
        "manhattan": plot_manhattan(windows, regions, summary),
        "top_regions": plot_regions(windows, regions, genes, summary),
        "power": plot_power(power),
        "neutral_model": plot_neutral_model(curves, summary),
    }


@apply_style()
def plot_placeholder(title: str, reason: str) -> Plot:
    """Return a plot named `title` that shows only the text `reason`."""
    figure, [[axes]] = create_figure(size=(7, 1.6))
    axes.axis("off")
    axes.text(0.5, 0.5, reason, ha="center", va="center", wrap=True)
    return Plot(figure, pd.DataFrame({"reason": [reason]}), title, reason)


@apply_style()
def plot_manhattan(windows: pd.DataFrame, regions: pd.DataFrame, summary: ScanSummary) -> Plot:
    """Plot the scores of `windows` along the genome, marking the `regions` that pass the FDR in `summary`."""
    windows = windows.copy()
    windows.loc[
        windows["accessible_bp"] < MIN_ACCESSIBLE_FRACTION * summary.get_float("window_bp"),
        ["sweeps", "balance"],
    ] = np.nan
    contigs = np.asarray(windows["chrom"].unique())
    row_count = min(-(-len(contigs) // CONTIGS_PER_ROW), MAX_MANHATTAN_ROW_COUNT)
    figure, grid = create_figure(row_count, 1, size=(11, 1.6 + 2.4 * row_count), sharey=True)
    highlighted = _select_highlighted_regions(
        regions, summary, 0 if summary.has_calibrated_scores else MIN_PANEL_COUNT
    )
    for [axes], row_contigs in zip(grid, np.array_split(contigs, row_count), strict=True):
        _draw_manhattan_row(
            axes, *(table[table["chrom"].isin(row_contigs)] for table in (windows, highlighted))
        )
        axes.set_ylabel(SCORE_LABEL if summary.has_calibrated_scores else EMPIRICAL_SCORE_LABEL)
        if summary.has_calibrated_scores:
            axes.axhline(summary.get_float("score_needed"), **THRESHOLD_STYLE)
    handles = [
        Line2D([], [], linestyle="", label=CLASS_DISPLAY_NAMES[name], **CLASS_STYLES[name])
        for name in CLASS_DISPLAY_NAMES
        if name in set(highlighted["class"])
    ]
    if not highlighted["reliable"].astype("boolean").fillna(False).all():
        handles.append(
            Line2D(
                [],
                [],
                linestyle="",
                marker="o",
                color=BLACK,
                mfc="white",
                label="unlike its class"
                if summary.has_calibrated_scores
                else "unlike its class, or untested",
            )
        )
    if summary.has_calibrated_scores:
        handles.append(Line2D([], [], label=f"false discovery rate {summary['fdr']}", **THRESHOLD_STYLE))
    grid[0][0].legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=6)
    axes.set_ylim(0, 1.07 * axes.get_ylim()[1])
    symbol_description = (
        "the peaks of the candidates" if summary.has_calibrated_scores else "the highest peaks"
    )
    return Plot(
        figure,
        windows[["chrom", "pos", "sweeps", "balance"]].round(3),
        "Evidence of selection along the genome",
        f"Each grey point is a window of {format_length(summary.get_float('window_bp'))}, and the symbols "
        f"are {symbol_description}. "
        "A sweep raises many windows around it, and counts once. Regions without data are blank.",
    )


def _draw_manhattan_row(axes: Axes, windows: pd.DataFrame, highlighted: pd.DataFrame) -> None:
    points = pd.concat(
        [windows[["chrom", "pos"]], highlighted[["chrom", "peak"]].rename(columns={"peak": "pos"})],
        ignore_index=True,
    )
    x_positions = configure_genome_axis(points, axes, [axes], highlighted["chrom"].unique()).to_numpy()
    scores = windows[["sweeps", "balance"]].max(axis=1)
    shades = np.where(pd.factorize(windows["chrom"])[0] % 2, "#777777", "#B5B5B5")
    displayed_mask = (scores >= 0).to_numpy()
    axes.scatter(
        x_positions[: len(windows)][displayed_mask],
        scores[displayed_mask],
        c=shades[displayed_mask],
        s=4,
        linewidths=0,
        rasterized=True,
    )
    for name, style in CLASS_STYLES.items():
        class_mask = (highlighted["class"] == name).to_numpy()
        if class_mask.any():
            fill = np.where(
                highlighted["reliable"][class_mask].astype("boolean").fillna(False), style["color"], "white"
            )
            options = {
                "marker": style["marker"],
                "edgecolors": style["color"],
                "facecolors": fill,
                "s": 30,
                "zorder": 3,
            }
            axes.scatter(x_positions[len(windows) :][class_mask], highlighted["score"][class_mask], **options)
    axes.margins(x=0.01)


def _select_highlighted_regions(regions: pd.DataFrame, summary: ScanSummary, min_count: int) -> pd.DataFrame:
    return regions.head(max(min_count, int((regions["q_value"] <= summary.get_float("fdr")).sum())))


@apply_style()
def plot_regions(
    windows: pd.DataFrame, regions: pd.DataFrame, genes: pd.DataFrame | None, summary: ScanSummary
) -> Plot:
    """Plot the tracks of `windows` and any `genes` around the top `regions`, with the threshold in `summary`."""
    title, top_regions = (
        "The strongest regions",
        _select_highlighted_regions(regions, summary, MIN_PANEL_COUNT).head(MAX_PANEL_COUNT),
    )
    if top_regions.empty:
        return plot_placeholder(title, "The scan has no peaks.")
    column_count = min(len(top_regions), PANEL_COLUMN_COUNT)
    row_count, heights = -(-len(top_regions) // column_count), [2, 1, 1] + ([] if genes is None else [1.5])
    figure = Figure(
        figsize=(max(3.8 * column_count, 6), 0.7 + 0.72 * sum(heights) * row_count), layout="constrained"
    )
    grid, plotted_windows = figure.add_gridspec(row_count, column_count, hspace=0.16), []
    genome_medians = windows[["diversity", "sharing"]].median() * [1e3, 1]
    for rank, (_, region) in enumerate(top_regions.iterrows()):
        cell = grid[divmod(rank, column_count)].subgridspec(len(heights), 1, height_ratios=heights)
        panels = np.ravel(np.array(cell.subplots(sharex=True)))
        flank_length = summary.get_float("window_bp") * (
            PANEL_FLANK_WINDOWS / 7 if region["class"] == BALANCING else PANEL_FLANK_WINDOWS
        )
        local_windows = windows[
            (windows["chrom"] == region["chrom"]) & ((windows["pos"] - region["peak"]).abs() <= flank_length)
        ]
        _draw_region(panels, local_windows, region, genome_medians, summary)
        q_value = f", q = {region['q_value']:.2g}" if pd.notna(region["q_value"]) else ""
        reliability_note = "" if pd.isna(region["reliable"]) or region["reliable"] else ", unlike its class"
        panels[0].set_title(
            f"{rank + 1}. {CLASS_DISPLAY_NAMES[region['class']].capitalize()}{q_value}{reliability_note}",
            loc="left",
        )
        if genes is not None:
            _draw_genes(
                panels[3],
                find_overlapping_genes(genes, str(region["chrom"]), *np.multiply(panels[0].get_xlim(), 1e6)),
                region["peak"],
            )
        panels[-1].set_xlabel(f"{truncate_label(str(region['chrom']))} (Mb)")
        plotted_windows.append(local_windows.assign(rank=rank + 1))
    return Plot(
        figure,
        pd.concat(plotted_windows),
        title,
        "The band is the interval that holds the selected site in about nine cases of ten, and the line is the peak. "
        "Under the score are the diversity per kb, and the share of pairs with nearly the same haplotype over five "
        "windows; the dotted lines are the genome's medians. The dashed line is the threshold. Where there are fewer "
        f"than {MIN_PANEL_COUNT} candidates, the next highest peaks are shown too.",
    )


def _draw_region(
    panels: np.ndarray,
    local_windows: pd.DataFrame,
    region: pd.Series,
    genome_medians: pd.Series,
    summary: ScanSummary,
) -> None:
    x_positions, colour = local_windows["pos"] / 1e6, CLASS_STYLES[region["class"]]["color"]
    score = local_windows["balance" if region["class"] == BALANCING else "sweeps"]
    tracks = {
        "Score": score,
        "Diversity": 1e3 * local_windows["diversity"],
        "Sharing": local_windows["sharing"],
    }
    for axes, (label, values), median in zip(panels, tracks.items(), [None, *genome_medians], strict=False):
        axes.plot(
            x_positions,
            values,
            color=colour if median is None else BLACK,
            linewidth=1.4 if median is None else 0.9,
        )
        if median is not None:
            axes.axhline(median, color=GREY, linestyle=":", linewidth=1)
        elif summary.has_calibrated_scores:
            axes.axhline(summary.get_float("score_needed"), color=BLACK, linestyle="--", linewidth=0.7)
        axes.set_ylabel(label, fontsize=8)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_locator(MaxNLocator(3 if median is None else 2))
    for axes in panels:
        axes.axvspan(region["start"] / 1e6, region["end"] / 1e6, color=colour, alpha=0.15, linewidth=0)
        axes.axvline(region["peak"] / 1e6, color=colour, linewidth=0.7)
        axes.tick_params(labelsize=8)
    panels[0].set_xlim(x_positions.min(), x_positions.max())
    panels[0].xaxis.set_major_locator(MaxNLocator(5))
    panels[0].ticklabel_format(axis="x", useOffset=False, style="plain")


def _draw_genes(axes: Axes, genes: pd.DataFrame, peak: int) -> None:
    """Draw genes in order of distance from `peak`, each in the first row where it and its label fit."""
    left, right = axes.get_xlim()
    character_width = (right - left) / 58  # approximate
    occupied_spans: list[list[tuple[float, float]]] = [[] for _ in range(GENE_ROW_COUNT)]
    order = np.argsort(np.maximum(genes["start"] - peak, peak - genes["end"]).to_numpy())
    for gene in genes.iloc[order[: 4 * MAX_LABELLED_GENES]].itertuples():
        start, end, name = (
            max(gene.start / 1e6, left),
            min(gene.end / 1e6, right),
            truncate_label(gene.name, 16),
        )
        half_label_width = character_width * (len(name) + 1) / 2
        label_centre = np.clip((start + end) / 2, left + half_label_width, right - half_label_width)
        span = min(start, label_centre - half_label_width), max(end, label_centre + half_label_width)
        free_rows = [
            row
            for row in range(GENE_ROW_COUNT)
            if all(span[0] > span_end or span[1] < span_start for span_start, span_end in occupied_spans[row])
        ]
        axes.plot(
            [start, end],
            [-free_rows[0] if free_rows else 0.6 - GENE_ROW_COUNT] * 2,
            color=BLACK if free_rows else GREY,
            linewidth=2,
            solid_capstyle="butt",
        )
        if free_rows:
            occupied_spans[free_rows[0]].append(span)
            axes.text(
                label_centre,
                0.14 - free_rows[0],
                name,
                ha="center",
                va="bottom",
                fontsize=6.5,
                style="italic",
            )
    axes.set(ylim=(-GENE_ROW_COUNT + 0.4, 1), yticks=[], xlim=(left, right))
    axes.set_ylabel("Genes", fontsize=8)


@apply_style()
def plot_power(power: pd.DataFrame) -> Plot:
    """Plot the `power` table by class and strength."""
    title = "What this scan can find"
    if power.empty:
        return plot_placeholder(title, "Without q-values there is no threshold, and so no power to state.")
    figure, [[sweeps, balance]] = create_figure(1, 2, size=(9, 3.7), sharey=True)
    for name, rows in power.groupby("class", sort=False):
        error = np.sqrt(rows["power"] * (1 - rows["power"]) / rows["replicates"])
        axes = balance if name == BALANCING else sweeps
        axes.errorbar(
            np.sqrt(rows["from"] * rows["to"]),
            rows["power"],
            error,
            label=CLASS_DISPLAY_NAMES[str(name)],
            **CLASS_STYLES[str(name)],
        )
    sweeps.set(
        xlabel="Strength, 2Ns",
        ylabel="Power",
        ylim=(-0.02, 1.02),
        title="Sweeps",
    )
    balance.set(xlabel="Age of the allele (N generations)", title="Balancing selection")
    for axes in (sweeps, balance):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    sweeps.yaxis.set_major_formatter(PercentFormatter(1))
    sweeps.legend()
    return Plot(
        figure,
        power,
        title,
        "The share of held-out simulations, with this genome's model and this scan's threshold, that give a candidate "
        "within 30 windows of a sweep's site, or one window of a balanced allele. "
        "Bars are standard errors. The favoured homozygote has a fitness of 1 + s, and N is the smaller of the "
        "recent and the long-term effective size.",
    )


@apply_style()
def plot_neutral_model(curves: pd.DataFrame, summary: ScanSummary) -> Plot:
    """Plot the population sizes, spectrum and LD decay in `curves`, labelled from `summary`."""
    figure, [[sizes, spectrum, linkage]] = create_figure(1, 3, size=(11.5, 3.7))
    size_rows = curves[curves["curve"] == "size"]
    times = size_rows["x"].to_numpy()
    max_time = max(2 * times[-1], 4 * summary.get_float("effective_size"))
    min_time = max(times[1] / 2, max_time / 1e4) if len(times) > 1 else max_time / 1e3
    sizes.stairs(
        size_rows["y"],
        np.append(np.maximum(times, min_time), max_time),
        baseline=None,
        color=BLUE,
        linewidth=1.8,
    )
    is_fitted = summary["history"] == "fitted"
    sizes.set(
        xscale="log",
        yscale="log",
        xlabel="Generations ago",
        ylabel="Effective size",
        title="Fitted history" if is_fitted else "Named history",
    )
    sizes.set_ylim(min(size_rows["y"].min() / 2, size_rows["y"].max() / 10), 2 * size_rows["y"].max())
    for axes, curve in ((spectrum, "spectrum"), (linkage, "linkage")):
        for source, style in SOURCE_STYLES.items():
            rows = curves[(curves["curve"] == curve) & (curves["source"] == source) & (curves["y"] > 0)]
            axes.plot(rows["x"] / (1e3 if curve == "linkage" else 1), rows["y"], label=source, **style)
    spectrum.set(
        xscale="log",
        yscale="log",
        xlabel="Copies of the minor allele",
        ylabel="SNPs per Mb",
        title="Frequency spectrum",
    )
    linkage.set(
        xscale="log",
        xlabel="Distance (kb)",
        ylabel="r² beyond chance",
        ylim=(0, None),
        title="Linkage of common SNPs",
    )
    for axis in (sizes.xaxis, sizes.yaxis, spectrum.xaxis, spectrum.yaxis, linkage.xaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    for axes in (sizes, spectrum):
        if np.divide(*axes.get_ylim()) > 1 / 300:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    linkage.legend()
    scale_note = f" Sizes and times assume {summary.assumed_rate}." if is_fitted else ""
    return Plot(
        figure,
        curves,
        "The neutral model",
        "The target's history, and the genome beside its simulations in the windows that are least like a sweep. The "
        f"model is made to give the null of the scan, and other histories can give the same curves.{scale_note}",
    )
