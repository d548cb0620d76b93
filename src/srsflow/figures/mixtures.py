"""Diagnostic plots of a model's Gaussian mixtures: component selection by BIC, and goodness of fit."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from srsflow.figures.style import (
    GREY,
    Plot,
    add_legend,
    apply_style,
    assign_line_styles,
    create_figure,
    save_plot,
    set_level_ticks,
    truncate_label,
)
from srsflow.tables.table import MIN_DISCLOSED_COUNT

CELL_MARGIN = 0.06  # on each side, as a fraction of the cell size


def save_diagnostic_plots(
    bic: pd.DataFrame, marginals: pd.DataFrame, pairs: pd.DataFrame, png_paths: list[Path], attribution: str
) -> None:
    """Plot `bic`, `marginals` and `pairs` (from `compute_mixture_diagnostics`) to `png_paths`, with `attribution`."""
    plots = [plot_bic(bic, marginals), plot_marginals(marginals), plot_pairs(pairs, marginals)]
    for plot, png_path in zip(plots, png_paths, strict=True):
        save_plot(plot, png_path, attribution)


@apply_style()
def plot_marginals(marginals: pd.DataFrame) -> Plot:
    """Plot each class's fitted density over its histogram, with a panel for each attribute in `marginals`."""
    names, classes = marginals["attribute"].unique(), list(marginals["class"].unique())
    levels = _get_category_levels(marginals)
    column_count = min(len(names), 4 if len(names) < 13 else 6)
    row_count = math.ceil(len(names) / column_count)
    figure, axes = create_figure(
        row_count,
        column_count,
        size=(max(2.2 * column_count, 5) + 1.2, (2.3 if levels else 1.7) * row_count + 1),
    )
    panels, styles = dict(zip(names, axes.flat, strict=False)), assign_line_styles(classes)
    for (name, class_name, series_type), part in marginals.groupby(
        ["attribute", "class", "what"], sort=False
    ):
        if name in levels:
            _draw_levels(
                panels[name],
                part,
                series_type,
                (classes.index(class_name) + 0.5) / len(classes) - 0.5,
                styles[class_name]["color"],
                len(classes),
            )
        elif series_type == "fit":
            panels[name].plot(part["x"], part["density"], **styles[class_name])
        else:
            panels[name].fill_between(
                part["x"],
                part["density"],
                step="mid",
                color=styles[class_name]["color"],
                alpha=0.25,
                linewidth=0,
            )
    for name, panel in panels.items():
        panel.set(xlabel=truncate_label(name), ylim=(0, None))
        panel.locator_params(nbins=3)
        if name in levels:
            set_level_ticks(panel.xaxis, levels[name])
    for panel in axes[:, 0]:
        panel.set_ylabel("Density or share" if levels else "Density")
    for panel in axes.flat[len(names) :]:
        panel.remove()
    add_legend(figure, styles)
    caption = (
        "Each class's Gaussian mixture (line) over a histogram of its training rows (shaded), in the units that "
        f"the model sees. Bins are merged until each has {MIN_DISCLOSED_COUNT} rows. "
        "A line that misses its histogram means that the SRS misjudges that attribute."
    )
    if levels:
        caption += (
            " For a category, bars are the levels' shares of the rows, and dashes their smoothed frequencies."
        )
    return Plot(figure, marginals, "Fitted marginals", caption)


def _get_category_levels(marginals: pd.DataFrame) -> dict[str, list[str]]:
    level_rows = marginals.dropna(subset="level") if "level" in marginals else marginals[:0].assign(level="")
    return {str(name): list(part.unique()) for name, part in level_rows.groupby("attribute")["level"]}


def _draw_levels(
    axes: Axes, part: pd.DataFrame, series_type: str, offset: float, colour: str, class_count: int
) -> None:
    x, width = part["x"] + 0.8 * offset, 0.8 / class_count
    if series_type == "fit":
        axes.hlines(part["density"], x - width / 2, x + width / 2, color=colour)
    else:
        axes.bar(x, part["density"], width, color=colour, alpha=0.25)


@apply_style()
def plot_pairs(pairs: pd.DataFrame, marginals: pd.DataFrame) -> Plot:
    """Plot the binned rows and mixture components in `pairs`, over the attribute ranges in `marginals`."""
    ranges = marginals.groupby("attribute", sort=False)["x"].agg(["min", "max"])
    levels = _get_category_levels(marginals)
    ranges.loc[list(levels)] += np.array([-0.5, 0.5])
    names, styles = list(ranges.index), assign_line_styles(marginals["class"].unique())
    figure, axes, cell_points = _create_triangular_grid(names[:-1], names[1:])

    def scale_to_cell(values: np.ndarray, attributes: pd.Series) -> np.ndarray:
        """Map `values`, shape (rows, points), from the ranges of `attributes` to cell coordinates; NaN if outside."""
        low, high = ranges.loc[attributes].to_numpy().T[:, :, np.newaxis]
        fraction = (values - low) / (high - low)
        return np.where(np.abs(fraction - 0.5) <= 0.5, CELL_MARGIN + (1 - 2 * CELL_MARGIN) * fraction, np.nan)

    for (class_name, series_type), part in pairs.groupby(["class", "what"], sort=False) if len(pairs) else ():
        x, y, fraction = (part[[name]].to_numpy() for name in ("x", "y", "share"))
        # Offset the classes within a level, so that they do not overlap.
        class_offset = 0.5 * ((list(styles).index(class_name) + 0.5) / len(styles) - 0.5)
        x, y = (
            values + class_offset * part[[name]].isin(list(levels)).to_numpy()
            for values, name in ((x, "x_attribute"), (y, "y_attribute"))
        )
        if series_type == "component":
            x_variance, covariance, y_variance = (
                part[[name]].to_numpy() for name in ("x_variance", "covariance", "y_variance")
            )
            angle = np.linspace(0, 2 * np.pi, 41)
            slope = covariance / np.where(x_variance > 0, x_variance, 1)
            x_offsets, y_residuals = (
                2 * np.sqrt(x_variance) * np.cos(angle),
                2 * np.sqrt(y_variance - slope * covariance) * np.sin(angle),
            )
            x, y = x + x_offsets, y + slope * x_offsets + y_residuals
        x = scale_to_cell(x, part["x_attribute"]) + _get_attribute_indices(part["x_attribute"], names)
        y = (
            scale_to_cell(y, part["y_attribute"])
            + len(names)
            - 1
            - _get_attribute_indices(part["y_attribute"], names)
        )
        if series_type == "component":
            widths = (0.3 + 1.1 * fraction[:, 0]) * min(cell_points / 60, 1)
            ellipses = list(np.stack([x, y], -1))
            axes.add_collection(
                LineCollection(ellipses, linewidths=widths, rasterized=True, **styles[class_name])
            )
        else:
            area = np.minimum(fraction, 0.1) * cell_points**2 / 15
            axes.scatter(x, y, area, styles[class_name]["color"], alpha=0.5, linewidths=0, rasterized=True)
    if len(pairs):
        add_legend(figure, styles)
    else:
        axes.set_axis_off()
        axes.set_title("The model has one attribute, and so no pairs.")
    caption = (
        f"Each dot is the mean of a bin of at least {MIN_DISCLOSED_COUNT} training rows, "
        "with area in proportion to their number. Ellipses are the "
        "mixture's components at two standard deviations; heavier lines have more weight. Each attribute spans "
        "the same range as in the figure of marginals."
    )
    if levels:
        caption += " Within a level of a category, a component is a line."
    return Plot(figure, pairs, "Fitted pairs", caption)


@apply_style()
def plot_bic(bic: pd.DataFrame, marginals: pd.DataFrame) -> Plot:
    """Plot `bic` against the component count, for each numeric attribute in `marginals` and each pair."""
    levels = _get_category_levels(marginals)  # categorical attributes have no component count
    names, styles = (
        [name for name in marginals["attribute"].unique() if name not in levels],
        assign_line_styles(marginals["class"].unique()),
    )
    figure, axes, cell_points = _create_triangular_grid(names, names)
    max_components = int(max([2, *bic["components"]]))
    height = np.log1p(bic["bic_above_least"].astype(float))
    height /= height.groupby([bic["x_attribute"], bic["y_attribute"]]).transform("max").clip(lower=1)
    inner_size = 1 - 4 * CELL_MARGIN
    column, row = (_get_attribute_indices(bic[name], names)[:, 0] for name in ("x_attribute", "y_attribute"))
    relative_x = (bic["components"] - 1) / (max_components - 1)
    points = bic.assign(
        x=column + 2 * CELL_MARGIN + inner_size * relative_x,
        y=len(names) - 1 - row + 2 * CELL_MARGIN + inner_size * height,
    )
    for class_name, part in points.groupby("class", sort=False):
        curves = np.split(part[["x", "y"]].to_numpy(), np.flatnonzero(part["components"] == 1)[1:])
        axes.add_collection(LineCollection(curves, linewidths=0.9, **styles[class_name]))
        selected = part[part["bic_above_least"] == 0]
        axes.scatter(
            selected["x"], selected["y"], min(cell_points / 4, 20), styles[class_name]["color"], linewidths=0
        )
    axes.set(
        xlabel=f"Components, from 1 to {max_components} in each cell",
        ylabel="BIC above its least value, log scale in each cell",
    )
    if names:
        add_legend(figure, styles)
    else:
        axes.set_axis_off()
        axes.set_title("All attributes are categories, which have no components to choose.")
    caption = (
        "BIC against the number of Gaussian components, for each attribute (diagonal) and pair. The dot is the "
        "chosen number. A curve ends early where the class has too few rows for more components."
    )
    return Plot(figure, bic, "Choice of components by BIC", caption)


def _create_triangular_grid(column_names: list[str], row_names: list[str]) -> tuple[Figure, Axes, float]:
    """Return a figure, one Axes with a lower triangle of unit cells, and the cell size in points.

    One Axes per cell would take seconds for hundreds of cells.
    """
    grid_size = max(len(column_names), 1)
    side_inches = min(max(1.05 * grid_size, 3.5), 11)
    figure, ((axes,),) = create_figure(size=(side_inches + 2.4, side_inches + 1.8))
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    cells = [
        corners + np.array([column, row]) for row in range(grid_size) for column in range(grid_size - row)
    ]
    axes.add_collection(LineCollection(cells, colors=GREY, linewidths=0.5))
    rotation_options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.arange(len(column_names)) + 0.5, map(truncate_label, column_names), **rotation_options)
    axes.set_yticks(np.arange(len(row_names)) + 0.5, map(truncate_label, reversed(row_names)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(xlim=(-0.01, grid_size + 0.01), ylim=(-0.01, grid_size + 0.01))
    return figure, axes, 72 * side_inches / grid_size


def _get_attribute_indices(attributes: pd.Series, names: list[str]) -> np.ndarray:
    return pd.Index(names).get_indexer(attributes)[:, np.newaxis]
