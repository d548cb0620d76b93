"""Plots of a table's attribute values by class."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from srsflow.figures.style import (
    Plot,
    add_legend,
    apply_style,
    assign_class_styles,
    create_figure,
    set_level_ticks,
    wrap_label,
)
from srsflow.preprocessing.levels import CategoryLevels

MAX_DISPLAYED_ATTRIBUTES = 8


def jitter_levels(
    values: pd.DataFrame, groups: np.ndarray | None
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return `values` with categorical columns as jittered level indices, and the level names by column.

    `groups`, (rows,), is each row's subject, or None if rows are independent. A level with too few rows or
    subjects could identify a subject, so it becomes NaN.
    """
    rng, names, values = np.random.default_rng(1), {}, values.copy()
    for name in values.select_dtypes("category"):
        levels = CategoryLevels.fit(values[name], groups)
        names[name], positions = (
            levels.common,
            levels.encode_column(values[name])[0] if levels.common else np.nan,
        )
        values[name] = positions + rng.uniform(-0.25, 0.25, len(values))
    return values, names


@apply_style()
def plot_train_test_split(
    table: pd.DataFrame,
    labels: pd.Series,
    set_names: pd.Series,
    classes: list[str],
    groups: np.ndarray | None,
) -> Plot:
    """Plot Fig 2A: each column of `table` by `labels`, in the order of `classes`.

    `set_names` is "train" or "test" for each row. `groups` is as in `jitter_levels`.
    """
    attribute_count, (values, levels) = table.shape[1], jitter_levels(table, groups)
    column_count = min(attribute_count, 4 if len(classes) < 7 else 2)
    row_count = math.ceil(attribute_count / column_count)
    figure, grid = create_figure(
        row_count, column_count, size=(max(2.4 * min(attribute_count, 4), 4) + 1.2, 2.1 * row_count + 0.9)
    )
    class_offsets = labels.map(classes.index).to_numpy() - (len(classes) - 1) / 2
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
    x = (set_names == "test").to_numpy() + (class_offsets + jitter) * 0.8 / len(classes)
    for axes, attribute in zip(grid.flat, values, strict=False):
        for name, style in assign_class_styles(classes).items():
            class_mask = (labels == name).to_numpy()
            axes.plot(
                x[class_mask],
                values[attribute][class_mask],
                linestyle="",
                ms=2.5,
                alpha=0.7,
                rasterized=True,
                **style,
            )
        axes.set_xticks([0, 1], ["Training", "Test"])
        axes.set_title(wrap_label(attribute, 24))
        if levels.get(attribute):
            set_level_ticks(axes.yaxis, levels[attribute])
    for axes in grid.flat[attribute_count:]:
        axes.set_visible(False)
    add_legend(figure, assign_class_styles(classes))
    caption = (
        f"The first split, by class, for at most {MAX_DISPLAYED_ATTRIBUTES} attributes: those that separate the "
        "classes best. After Fig 2A of Ahlquist et al."
    )
    return Plot(
        figure, pd.concat([labels, set_names, table], axis=1), "Training and test rows", caption, private=True
    )


@apply_style()
def plot_attribute_pairs(
    table: pd.DataFrame, labels: pd.Series, classes: list[str], groups: np.ndarray | None
) -> Plot:
    """Plot S1 Fig: a scatter matrix of `table` by `labels`, styled in the order of `classes`.

    `groups` is as in `jitter_levels`.
    """
    attribute_count, (values, levels) = table.shape[1], jitter_levels(table, groups)
    figure_size = max(1.25 * attribute_count, 3.5)
    figure = Figure(figsize=(figure_size + 1.4, figure_size + 0.6), layout="constrained")
    grid = figure.add_gridspec(attribute_count, attribute_count)
    by_class = [(values[labels == name], style) for name, style in assign_class_styles(classes).items()]
    for row, column in np.transpose(np.tril_indices(attribute_count)).tolist():
        axes, x, y = figure.add_subplot(grid[row, column]), values.columns[column], values.columns[row]
        bins = np.arange(len(levels[x]) + 1) - 0.5 if levels.get(x) else 20
        edges = np.histogram_bin_edges(values[x].dropna(), bins)
        for class_rows, style in by_class:
            if row == column:
                axes.stairs(np.histogram(class_rows[x].dropna(), edges)[0], edges, color=style["color"])
            else:
                axes.plot(
                    class_rows[x], class_rows[y], linestyle="", ms=2, alpha=0.6, rasterized=True, **style
                )
        axes.set_xlim(edges[0] - np.ptp(edges) / 20, edges[-1] + np.ptp(edges) / 20)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
        if levels.get(x):
            set_level_ticks(axes.xaxis, levels[x])
        if levels.get(y) and row != column:
            set_level_ticks(axes.yaxis, levels[y])
        axes.set(xlabel=wrap_label(x), ylabel=wrap_label(y) if row else "Rows")
        axes.xaxis.set_visible(row == attribute_count - 1)
        axes.yaxis.set_visible(column == 0)
    add_legend(figure, assign_class_styles(classes))
    caption = (
        "Each pair of attributes, and on the diagonal each one's histogram. After S1 Fig of Ahlquist et al."
    )
    return Plot(figure, pd.concat([labels, table], axis=1), "The attributes in pairs", caption, private=True)
