"""Reliability diagrams before and after probability calibration."""

import math

import pandas as pd

from srsflow.figures.style import BLUE, GREY, VERMILION, Plot, apply_style, create_figure, truncate_label

STAGE_STYLES = {"before": (VERMILION, "s", "--"), "after": (BLUE, "o", "-")}
MAX_PANEL_COUNT = 12


@apply_style()
def plot_reliability_diagram(diagram: pd.DataFrame) -> Plot:
    """Plot `diagram` (from `reliability_diagram`), with a panel for each of its first MAX_PANEL_COUNT classes."""
    classes = diagram["class"].unique()[:MAX_PANEL_COUNT]
    classes = classes[1:] if len(classes) == 2 else classes  # two classes have complementary diagrams
    column_count = min(len(classes), 3)
    row_count = math.ceil(len(classes) / column_count)
    figure, panels = create_figure(
        row_count, column_count, size=(max(3.3 * column_count, 5), 3.5 * row_count + 0.9)
    )
    for axes, name in zip(panels.flat, classes, strict=False):
        class_rows = diagram[diagram["class"] == name]
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        for stage, (colour, marker, line_style) in STAGE_STYLES.items():
            bins = class_rows[class_rows["stage"] == stage]
            label = f"{stage.capitalize()}: Brier score {bins['brier'].iloc[0]:.3g}"
            axes.plot(bins["stated"], bins["observed"], line_style, color=colour, linewidth=1, label=label)
            marker_sizes = 8 + 150 * bins["share"]
            axes.scatter(
                bins["stated"], bins["observed"], marker_sizes, colour, marker=marker, alpha=0.7, lw=0
            )
        axes.set(
            xlabel="Stated probability", ylabel="Observed frequency", xlim=(-0.05, 1.05), ylim=(-0.05, 1.05)
        )
        axes.set_title(f"{truncate_label(name)}, at frequency {class_rows['frequency'].iloc[0]:.3g}", pad=30)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0, fontsize=8)
    for axes in panels.flat[len(classes) :]:
        axes.remove()
    caption = (
        "Held-out rows, weighted to the stated class frequencies, before and after smoothed isotonic regression. "
        "Points on the diagonal mean what they say; a marker grows with its share of the rows. A lower Brier score "
        "is better: with few rows, calibration can raise it."
    )
    return Plot(figure, diagram, "Probability calibration", caption)
