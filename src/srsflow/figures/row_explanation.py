"""The explanation of one prediction for a clinician: its status, and each value's reference range and contribution."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import BLUE, GREY, VERMILION, Plot, apply_style, create_figure, truncate_label
from srsflow.model.conformal.trust import format_percent
from srsflow.model.fitted_model import FittedModel
from srsflow.model.reference_ranges import compute_reference_ranges

MAX_DISPLAYED_ATTRIBUTES = 15
LINE_HEIGHT = 0.27  # inches
FIGURE_WIDTH = 12.5
MISSING_LABEL = "missing"
RANGE_PANEL_MARGIN = 1.0  # extent of the panel beyond the reference range, in widths of that range
# The parts of the log odds that belong to no attribute.
NON_ATTRIBUTE_TERMS = {
    "log_odds_gaps": "estimates of missing values",
    "log_odds_remainder": "remainder from clipping",
    "prior_log_odds": "starting point",
    "shap_base": "starting point",
}
# The column with the total of each quantity. A model's explanation has one of these quantities.
TOTAL_COLUMNS = {"log_odds": "log_odds", "shap": "shap_output"}


@apply_style()
def plot_row_explanation(model: FittedModel, row: pd.Series, values: pd.Series, name: str) -> Plot:
    """Plot the explanation `row` (from `srsflow explain`) of the prediction of `model` for the attribute `values`.

    `name` identifies the row in the title. Text in a numeric attribute is printed but not plotted.
    """
    predicted_class, quantities = (
        truncate_label(row["predicted"], 24),
        [key for key in ("typicality", *TOTAL_COLUMNS) if TOTAL_COLUMNS.get(key, key) in row],
    )
    data = compute_reference_ranges(model, row["predicted"]).assign(
        value=values[model.attributes].astype(object)
    )
    for quantity in quantities:
        data[quantity] = row[[f"{quantity}({attribute})" for attribute in data.index]].to_numpy(dtype=float)
    displayed = _select_top_contributors(data, quantities)
    extra_terms = {
        label: row[key] for key, label in NON_ATTRIBUTE_TERMS.items() if abs(row.get(key, 0)) >= 0.005
    }
    status_lines = textwrap.wrap(_format_status(row, data, model.options.max_error), int(FIGURE_WIDTH * 12.5))
    line_count = len(displayed) + len(extra_terms) + 1

    header_height = 0.2 * len(status_lines) + 0.1
    size, width_ratios = (
        (FIGURE_WIDTH, 1.9 + header_height + LINE_HEIGHT * line_count),
        [5.8, 1.7, *[2.6] * len(quantities)],
    )
    figure, grid = create_figure(
        2,
        len(width_ratios),
        size=size,
        width_ratios=width_ratios,
        height_ratios=[header_height, LINE_HEIGHT * line_count],
    )
    for axes in grid[0]:
        axes.set_axis_off()
    status_text = grid[0, 0].text(0, 1, "\n".join(status_lines), va="top", fontsize=10.5)
    status_text.set_in_layout(False)
    table_axes, range_axes, *bar_axes = grid[1]
    _draw_table(table_axes, displayed, [*extra_terms, "total"], predicted_class)
    _draw_ranges(range_axes, displayed)
    _draw_bars(
        bar_axes[0],
        [*displayed["typicality"], *[np.nan] * len(extra_terms), row["typicality"]],
        len(displayed),
    )
    bar_axes[0].set(
        title=f"Fit to '{predicted_class}'", xlabel="← unusual      typical →\n(log10; 0 is an average row)"
    )
    for axes, quantity in zip(bar_axes[1:], quantities[1:], strict=True):
        _draw_bars(
            axes, [*displayed[quantity], *extra_terms.values(), row[TOTAL_COLUMNS[quantity]]], len(displayed)
        )
        if (
            quantity == "shap"
        ):  # a biomarker model's values refer to its positive class, whatever the prediction
            left_label, right_label, unit = (
                f"'{truncate_label(model.classes[0], 14)}'",
                model.classes[1],
                truncate_label(row["shap_unit"], 36),
            )
        else:
            left_label = f"'{truncate_label(row['runner_up'], 14)}'" if "runner_up" in row else "others"
            right_label, unit = predicted_class, "log odds"
        axes.set(
            title="Reasons for the call",
            xlabel=f"← {left_label}      '{truncate_label(right_label, 14)}' →\n({unit})",
        )
    for axes in grid[1]:
        axes.set(ylim=(line_count - 0.5, -0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        for line_index in range(0, len(displayed), 2):
            axes.axhspan(line_index - 0.5, line_index + 0.5, color="#F2F2F2", linewidth=0, zorder=0)
    caption = (
        "Each value beside the central 95% of the predicted class, or that class's commonest levels. The bars are "
        "Shapley values: how much each value makes the row unlike that class, and how much it speaks for the call."
    )
    trust_label = "trusted" if row["trusted"] else "not trusted"
    title = f"Why {name} is called '{predicted_class}', and why that is {trust_label}"
    return Plot(figure, data.reset_index(), title, caption, private=True)


def _format_status(row: pd.Series, data: pd.DataFrame, max_error: float) -> str:
    predicted_class, probability = row["predicted"], row[f"P({row['predicted']})"]
    probability_text = "over 99.9%" if probability > 0.999 else f"{probability:.1%}"
    if row["trusted"]:
        text = (
            f"Trusted: the row is like the training rows of '{truncate_label(predicted_class)}', "
            f"and at most {format_percent(max_error)} of the trusted calls of that class are wrong, on average."
        )
    else:
        text = f"Not trusted: {row['reason']}."
    if pd.notna(row["reliable"]) and not row["reliable"]:
        name, least_typical = truncate_label(row["least_typical"]), data.loc[row["least_typical"]]
        value_text = _format_value(least_typical["value"])
        text += f" Check {name} first: it is {value_text}, and {least_typical['usual']} is usual."
    text += f" The probability of '{truncate_label(predicted_class)}' is {probability_text}"
    text += "." if pd.isna(row["reliability"]) else f", and the reliability {row['reliability']:.2g}."
    if not row["trusted"] and probability >= 1 - max_error:
        text += " However high, that probability is no ground for acting on this call."
    if missing_names := [truncate_label(str(name)) for name in data.index[data["value"].isna()]]:
        overflow_text = f" and {len(missing_names) - 8} more" if len(missing_names) > 8 else ""
        text += f" Missing: {', '.join(missing_names[:8])}{overflow_text}."
    return text


def _select_top_contributors(data: pd.DataFrame, quantities: list[str]) -> pd.DataFrame:
    """Sort `data` by its largest relative contribution to any of `quantities`, and sum the excess rows into one."""
    weight = data[quantities].abs().div(data[quantities].abs().max().clip(lower=1)).max(axis=1)
    ordered = data.iloc[np.argsort(-weight.to_numpy(), kind="stable")]
    if len(ordered) <= MAX_DISPLAYED_ATTRIBUTES:
        return ordered
    remaining = ordered.iloc[MAX_DISPLAYED_ATTRIBUTES - 1 :]
    summed_row = pd.DataFrame(
        [{**remaining[quantities].sum(), "value": "", "usual": ""}], [f"{len(remaining)} others"]
    )
    return pd.concat([ordered.iloc[: MAX_DISPLAYED_ATTRIBUTES - 1], summed_row])


def _format_value(value: object) -> str:
    if pd.isna(value):
        return MISSING_LABEL
    return f"{value:.6g}" if isinstance(value, float) else truncate_label(str(value), 19)


def _compute_range_position(attribute_row: pd.Series) -> float:
    """Return the value's position in its reference range, 0 at `low` and 1 at `high`. NaN if categorical or missing."""
    if (
        isinstance(attribute_row["value"], str)
        or pd.isna(attribute_row["value"])
        or not attribute_row["low"] < attribute_row["high"]
    ):
        return np.nan
    return (attribute_row["value"] - attribute_row["low"]) / (attribute_row["high"] - attribute_row["low"])


def _draw_table(axes: Axes, displayed: pd.DataFrame, extra_labels: list[str], predicted_class: str) -> None:
    column_positions = (0.01, 0.3, 0.59)
    for x, heading in zip(
        column_positions,
        ("Attribute", "This row", f"Usual in '{truncate_label(predicted_class, 18)}'"),
        strict=True,
    ):
        axes.text(x, 1.01, heading, transform=axes.transAxes, va="bottom", fontsize=10)
    for line_index, (name, attribute_row) in enumerate(displayed.iterrows()):
        is_out_of_range = abs(_compute_range_position(attribute_row) - 0.5) > 0.5
        text_style: dict[str, Any] = {"fontweight": "bold", "color": VERMILION} if is_out_of_range else {}
        axes.text(column_positions[0], line_index, truncate_label(str(name), 20), va="center")
        axes.text(
            column_positions[1],
            line_index,
            _format_value(attribute_row["value"]),
            va="center",
            style="italic" if pd.isna(attribute_row["value"]) else "normal",
            **text_style,
        )
        # A list of levels may extend into the range panel, which is empty for categorical attributes.
        axes.text(
            column_positions[2],
            line_index,
            truncate_label(attribute_row["usual"], 60),
            va="center",
            fontsize=8,
        ).set_in_layout(False)
    for line_index, label in enumerate(extra_labels, start=len(displayed)):
        axes.text(column_positions[0], line_index, label, va="center", style="italic")
    axes.set(xlim=(0, 1), xticks=[], zorder=1)
    axes.patch.set_visible(False)
    axes.spines["bottom"].set_visible(False)


def _draw_ranges(axes: Axes, displayed: pd.DataFrame) -> None:
    for line_index, (_, attribute_row) in enumerate(displayed.iterrows()):
        if pd.notna(attribute_row["low"]):
            axes.barh(line_index, 1, height=0.3, color=GREY, alpha=0.6)
        if not np.isnan(position := _compute_range_position(attribute_row)):
            marker = "<" if position < 0 else ">" if position > 1 else "o"
            colour = BLUE if marker == "o" else VERMILION
            axes.plot(
                np.clip(position, -RANGE_PANEL_MARGIN, 1 + RANGE_PANEL_MARGIN),
                line_index,
                marker,
                color=colour,
                markersize=6,
            )
    axes.set_xlim(-RANGE_PANEL_MARGIN - 0.2, 1.2 + RANGE_PANEL_MARGIN)
    axes.set_xticks([-0.7 * RANGE_PANEL_MARGIN, 0.5, 1 + 0.7 * RANGE_PANEL_MARGIN], ["low", "usual", "high"])
    axes.tick_params(length=0)
    axes.set_title("Where it lies")


def _draw_bars(axes: Axes, contributions: list[float], attribute_count: int) -> None:
    """Draw `contributions` as bars. Those after the first `attribute_count` are grey."""
    colours = [
        GREY if line_index >= attribute_count else VERMILION if contribution < 0 else BLUE
        for line_index, contribution in enumerate(contributions)
    ]
    bars = axes.barh(range(len(contributions)), np.nan_to_num(contributions), height=0.6, color=colours)
    labels = [
        ""
        if np.isnan(value)
        else "0"
        if abs(value) < 0.005
        else f"{value:+.2f}"
        if abs(value) < 100
        else f"{value:+.3g}"
        for value in contributions
    ]
    axes.bar_label(bars, labels, padding=2, fontsize=8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    low, high = min(np.nanmin(contributions), -0.5), max(np.nanmax(contributions), 0.5)
    axes.set_xlim(low - 0.35 * (high - low), high + 0.35 * (high - low))
    axes.locator_params(axis="x", nbins=4)
