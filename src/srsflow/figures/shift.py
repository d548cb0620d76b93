"""The shift report as a figure."""

import numpy as np
import pandas as pd

from srsflow.figures.style import BLUE, GREY, VERMILION, Plot, apply_style, create_figure, truncate_label
from srsflow.numerics.two_samples import format_p_value

MAX_DISPLAYED_ATTRIBUTES = 24
_OVERLAY_TEXT_STYLE: dict = {"ha": "center", "va": "center", "fontsize": 7.5, "backgroundcolor": "white"}


@apply_style()
def plot_shift(
    report: pd.DataFrame, summary: list[str], title: str = "Shift from the reference table"
) -> Plot:
    """Plot `report` (from `build_shift_report`) under `title`. The sentences of `summary` start the caption."""
    top_contributors = report[report["measure"] == "typicality"]
    displayed_index = (
        top_contributors["estimate"].abs().fillna(np.inf).nlargest(MAX_DISPLAYED_ATTRIBUTES).index
    )
    top_contributors = top_contributors.loc[displayed_index].sort_values(
        "estimate", ascending=False, na_position="first"
    )
    overall = report[report["attribute"].isna()].set_index("measure")
    y = np.arange(len(top_contributors))
    figure, ((effect_axes, missing_axes, flagged_axes),) = create_figure(
        1, 3, size=(10, max(2.2 + 0.22 * len(y), 3.8)), width_ratios=(3, 2, 1.5)
    )

    significant_mask = top_contributors["significant"].astype("boolean").fillna(False).to_numpy(dtype=bool)
    effect_axes.hlines(
        y,
        top_contributors["low"],
        top_contributors["high"],
        color=np.where(significant_mask, VERMILION, GREY),
    )
    effect_axes.plot(
        top_contributors["estimate"][significant_mask],
        y[significant_mask],
        "s",
        color=VERMILION,
        label="Significant",
    )
    effect_axes.plot(
        top_contributors["estimate"][~significant_mask],
        y[~significant_mask],
        "o",
        color=GREY,
        label="Not significant",
    )
    effect_axes.axvline(0, color="black", linewidth=0.8, zorder=0)
    for row in y[top_contributors["estimate"].isna()]:
        effect_axes.text(
            0.5,
            row,
            "No values to compare",
            transform=effect_axes.get_yaxis_transform(),
            **_OVERLAY_TEXT_STYLE,
        )
    effect_axes.set_yticks(y, map(truncate_label, top_contributors["attribute"]))
    effect_axes.set(xlabel="Change in contribution to typicality (log10)", ylim=(-0.7, len(y) - 0.3))
    effect_axes.set_title(
        f"Values: Kolmogorov-Smirnov {format_p_value(overall.loc['Kolmogorov-Smirnov', 'p_value'])}", pad=20
    )

    missing = report[report["measure"] == "missing"].set_index("attribute").loc[top_contributors["attribute"]]
    missing_axes.plot(
        100 * missing["reference"], y, "o", color=BLUE, fillstyle="none", label="Reference", clip_on=False
    )
    missing_axes.plot(100 * missing["new"], y, "x", color=VERMILION, label="New", clip_on=False)
    missing_axes.set(xlabel="Missing (% of rows)", yticks=y, yticklabels=[], ylim=effect_axes.get_ylim())
    missing_axes.set_xlim(0, max(missing_axes.get_xlim()[1], 5))
    missing_axes.set_title(f"Missingness: {format_p_value(overall.loc['missing cells', 'p_value'])}", pad=20)
    for axes in (effect_axes, missing_axes):
        axes.legend(
            loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=2, borderaxespad=0, handletextpad=0.1
        )

    flagged_percentages = 100 * overall.loc["flagged", ["reference", "new"]].to_numpy(dtype=float)
    undecided_fractions = overall.loc["without a verdict", ["reference", "new"]]
    names = [
        f"{name}\n{value:.0%}\nundecided" if value else name
        for name, value in zip(("Reference", "New"), undecided_fractions, strict=True)
    ]
    bars = flagged_axes.bar(names, np.nan_to_num(flagged_percentages), color=[BLUE, VERMILION])
    flagged_axes.bar_label(
        bars, ["NA" if np.isnan(value) else f"{value:.1f}" for value in flagged_percentages]
    )
    expected = 100 * overall.loc["flagged against expected", "reference"]
    flagged_axes.axhline(expected, color="black", linestyle=":", label="Expected")
    flagged_axes.margins(y=0.12)
    flagged_axes.set_ylabel("Flagged as unreliable (% of verdicts)")
    flagged_axes.set_title("Reliability", pad=20)
    flagged_axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), borderaxespad=0)
    caption = " ".join(
        [*summary, "Lines are 95% intervals; negative changes make the new rows less typical."]
    )
    return Plot(figure, report, title, caption)
