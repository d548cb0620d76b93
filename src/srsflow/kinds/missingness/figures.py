"""Fig 4B and related figures, from the tables of `srsflow.kinds.missingness.evaluate`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import (
    BLUE,
    GREY,
    SRS_LABEL,
    VERMILION,
    Plot,
    apply_style,
    create_figure,
    truncate_label,
)
from srsflow.kinds.missingness.summary import ALL_CLASSES

REMOVAL_COLOURS = {"noise": VERMILION, "informative": BLUE}
MAX_DISPLAYED_COSTS = 25


def _draw_histograms(axes: Axes, points: pd.DataFrame, measure: str) -> None:
    """Draw the histograms of `measure`. Exactly two classes are drawn separately, as in the paper."""
    values, by_class = points[measure].dropna(), points["class"].nunique() == 2 and measure != "reliability"
    edges = np.linspace(0, 1, 11)
    if measure != "reliability":
        edges = np.histogram_bin_edges(
            values.clip(values.quantile(0.005)), int(np.clip(len(values) ** 0.5, 10, 30))
        )
    for removed, colour in REMOVAL_COLOURS.items():
        rows = points[points["removed"] == removed].dropna(subset=measure)
        for index, (name, class_rows) in enumerate(rows.groupby("class" if by_class else "removed")):
            fractions = np.histogram(class_rows[measure].clip(edges[0]), edges)[0] / len(class_rows)
            label = f"{removed.capitalize()} removed" + f": {truncate_label(name)}" * by_class
            is_outline = index if by_class else removed == "informative"
            histogram_style: dict[str, Any] = (
                {"linewidth": 1.4} if is_outline else {"fill": True, "alpha": 0.4}
            )
            axes.stairs(fractions, edges, color=colour, label=label, **histogram_style)
        axes.plot(rows[measure].mean(), 0.96, "v", color=colour, transform=axes.get_xaxis_transform())
    axes.set_ylabel("Share of the rows")
    axes.margins(y=0.15)


@apply_style()
def plot_removal(
    points: pd.DataFrame, means: pd.DataFrame, noise_sd: list[float], rescaled_sd: float
) -> Plot:
    """Plot Fig 4B from the tables `points` and `means`. `noise_sd` and `rescaled_sd` appear in the panel titles."""
    displayed_rows = points[points["removed"].isin(REMOVAL_COLOURS)]
    figure, grid = create_figure(2, 2, size=(11, 6.6))
    panels = {
        "SRS": (f"A. Noise with SD {', '.join(f'{sd:g}' for sd in noise_sd)}", SRS_LABEL),
        "SRS_rescaled": (f"B. The same noise in other units: SD {rescaled_sd:g}", SRS_LABEL),
        "reliability": ("C. Calibrated reliability, in either unit", "Reliability (p-value)"),
    }
    for axes, (measure, (title, label)) in zip(grid.flat, panels.items(), strict=False):
        _draw_histograms(axes, displayed_rows, measure)
        axes.set(title=title, xlabel=label)
    accuracy, axes = means[(means["class"] == ALL_CLASSES) & (means["measure"] == "accuracy")], grid[1, 1]
    colours, x = [REMOVAL_COLOURS.get(name, GREY) for name in accuracy["removed"]], np.arange(len(accuracy))
    axes.vlines(x, accuracy["low"], accuracy["high"], colors=colours)
    axes.scatter(x, accuracy["mean"], c=colours)
    axes.set_xticks(x, accuracy["removed"].str.capitalize())
    axes.set(
        title="D. What the calls lose",
        xlabel="Removed",
        ylabel="Balanced accuracy",
        xlim=(-0.5, len(x) - 0.5),
    )
    grid[0, 1].legend(fontsize=7.5, loc="upper left", bbox_to_anchor=(1, 1))
    grid[1, 0].margins(y=0.35)
    grid[1, 0].legend(fontsize=7.5, loc="upper left")  # a separate legend: this panel pools the classes
    caption = (
        "Each test row loses its noise attributes, or as many real ones at random. A is Fig 4B "
        "of Ahlquist et al. B repeats it with only the noise's units changed, which moves the SRS and no call. "
        "Triangles mark means, the first bar holds the lowest 0.5% of rows, and lines in D are 95% intervals."
    )
    return Plot(
        figure,
        pd.concat([displayed_rows, accuracy]),
        "Losing noise, and losing informative attributes",
        caption,
        private=True,
    )


@apply_style()
def plot_costs(costs: pd.DataFrame) -> Plot:
    """Plot the first MAX_DISPLAYED_COSTS rows of the table `costs`, with intervals."""
    displayed_rows = costs.head(MAX_DISPLAYED_COSTS)
    figure, ((axes,),) = create_figure(size=(6.5, 1.6 + 0.25 * len(displayed_rows)))
    y = np.arange(len(displayed_rows))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(y, 100 * displayed_rows["low"], 100 * displayed_rows["high"], color=BLUE)
    axes.plot(100 * displayed_rows["loss"], y, "o", color=BLUE)
    axes.set_yticks(y, [truncate_label(str(name)) for name in displayed_rows["lost"]])
    axes.set(xlabel="Balanced accuracy lost (percentage points)", ylim=(len(y) - 0.5, -0.5))
    caption = (
        f"The {len(displayed_rows)} costliest of {len(costs)}, with 95% intervals. An attribute costs "
        "little if others carry "
        "the same information, so two that are cheap alone can be costly together."
    )
    return Plot(figure, displayed_rows, "What losing an attribute costs", caption)
