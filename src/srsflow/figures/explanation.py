"""Shapley explanations: a waterfall, and a summary of many rows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import BLUE, GREY, VERMILION, Plot, apply_style, create_figure, truncate_label
from srsflow.tables.disclosure_control import compute_smoothed_quantiles
from srsflow.tables.table import MIN_DISCLOSED_COUNT

MAX_BAR_COUNT = 12
QUANTILES = {"q05": 0.05, "median": 0.5, "q95": 0.95}
# (column prefix, base value column, axis label)
QUANTITIES: tuple[tuple[str, str | None, str], ...] = (
    ("typicality", None, "Typicality (log10; 0 is an average row)"),
    ("log_odds", "prior_log_odds", "Log odds of the call"),
)


def _get_explained_quantities(table: pd.DataFrame) -> list[tuple[str, str | None, str]]:
    quantities = [quantity for quantity in QUANTITIES if quantity[0] in table]
    if "shap_unit" in table:  # a biomarker model's
        unit = truncate_label(table["shap_unit"].iloc[0], 40)
        quantities.append(("shap", "shap_base", unit[0].upper() + unit[1:]))
    return quantities


def draw_waterfall(axes: Axes, contributions: pd.Series, base: float, label: str) -> None:
    """Draw `contributions` on `axes` as cumulative bars from `base`, largest at the top, with the x-axis `label`.

    Beyond MAX_BAR_COUNT, the smallest are summed into one bar.
    """
    steps = contributions.iloc[np.argsort(-contributions.abs().to_numpy(), kind="stable")]
    if len(steps) > MAX_BAR_COUNT:
        remaining = steps.iloc[MAX_BAR_COUNT - 1 :]
        steps = pd.concat(
            [steps.iloc[: MAX_BAR_COUNT - 1], pd.Series({f"{len(remaining)} others": remaining.sum()})]
        )
    steps = steps.iloc[::-1]
    ends = base + steps.cumsum().to_numpy()
    starts, rows = ends - steps.to_numpy(), np.arange(len(steps))
    axes.barh(rows, steps, left=starts, height=0.65, color=np.where(steps < 0, BLUE, VERMILION))
    for row, step, right in zip(rows, steps, np.maximum(starts, ends), strict=True):
        text = f"{step:+.3g}" if step else "0"
        axes.annotate(text, (right, row), (3, 0), textcoords="offset points", va="center", fontsize=8)
    axes.axvline(base, color=GREY, linestyle=":", linewidth=1, zorder=0)
    axes.axvline(ends[-1], color=GREY, linewidth=1, zorder=0)
    axes.set_yticks(rows, [truncate_label(str(name)) for name in steps.index])
    axes.set_xlabel(f"{label}\nfrom {base:.3g} (dotted) to {round(ends[-1], 9):z.3g} (solid)")
    axes.use_sticky_edges = False
    axes.margins(x=0.18)


@apply_style()
def plot_explanation_summary(table: pd.DataFrame, attributes: list[str]) -> Plot:
    """Plot quantiles of the Shapley values of `attributes` in `table` (from `srsflow explain`), without single rows."""
    quantities = _get_explained_quantities(table)
    displayed_count = min(len(attributes), 2 * MAX_BAR_COUNT)
    figure, (panels,) = create_figure(
        1, len(quantities), size=(5 * len(quantities), 2 + 0.3 * displayed_count)
    )
    reliable = table["reliable"].astype("boolean")
    status_groups = {
        "Reliable": (reliable.fillna(False).to_numpy(dtype=bool), BLUE, "o", 0.22),
        "Flagged": (~reliable.fillna(True).to_numpy(dtype=bool), VERMILION, "s", -0.22),
        "No verdict": (reliable.isna().to_numpy(), GREY, "^", 0),
    }
    title = "What drives reliability and the calls"
    status_groups = {
        status: group for status, group in status_groups.items() if group[0].sum() >= MIN_DISCLOSED_COUNT
    }
    if not status_groups:
        reason = (
            f"A summary needs {MIN_DISCLOSED_COUNT} rows with the same verdict. "
            "`srsflow explain --row` draws one row."
        )
        for axes in panels:
            axes.set_axis_off()
        figure.text(0.5, 0.5, reason, ha="center")
        return Plot(
            figure, pd.DataFrame(columns=["attribute", *QUANTILES, "quantity", "rows"]), title, reason
        )
    parts = []
    for axes, (prefix, _, label) in zip(panels, quantities, strict=True):
        values = table[[f"{prefix}({attribute})" for attribute in attributes]].set_axis(attributes, axis=1)
        order = values.abs().mean().nlargest(displayed_count).index[::-1]
        for status, (row_mask, colour, marker, offset) in status_groups.items():
            columns = values.loc[row_mask, order].to_numpy(float).T
            quantiles = pd.DataFrame(
                [compute_smoothed_quantiles(column, list(QUANTILES.values())) for column in columns],
                order,
                list(QUANTILES),
            )
            y = np.arange(displayed_count) + offset
            axes.hlines(y, quantiles["q05"], quantiles["q95"], color=colour)
            axes.plot(
                quantiles["median"],
                y,
                marker,
                color=colour,
                markersize=4,
                label=f"{status} ({row_mask.sum():,})",
            )
            parts.append(
                quantiles.rename_axis("attribute").reset_index().assign(quantity=prefix, rows=status)
            )
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_yticks(np.arange(displayed_count), map(truncate_label, order))
        axes.set_xlabel(f"Contribution to {label[0].lower()}{label[1:]}")
    panels[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=0.8, handletextpad=0.1)
    caption = (
        "Median and central 90% of each attribute's Shapley values, the most influential at the top. Left: "
        "negative values make rows less typical. Right: positive values speak for each row's call, or for the class "
        f"that the axis names. Each quantile is the mean of {MIN_DISCLOSED_COUNT} rows, "
        "and a verdict with fewer is omitted."
    )
    return Plot(figure, pd.concat(parts, ignore_index=True), title, caption)
