"""Confusion matrices and curves on given axes, from the tables of `srsflow.evaluation.metrics`."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import GREY, get_line_style, truncate_label

MAX_LABELLED_ITEMS = 12  # lines in a legend, and classes in a confusion matrix with printed counts
AXIS_LABELS = {
    "roc": ("False positive rate", "True positive rate (sensitivity)"),
    "pr": ("Recall (sensitivity)", "Precision"),
}


def draw_confusion_matrix(axes: Axes, confusion: pd.DataFrame) -> None:
    """Draw the counts of `confusion` (from `build_confusion_table`) on `axes`, shaded by fraction of the true class."""
    true_classes, predicted_classes = confusion["true"].unique(), confusion["predicted"].unique()
    fractions = confusion["share"].to_numpy(float).reshape(len(true_classes), len(predicted_classes))
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    font_size = min(9, 220 / len(predicted_classes))
    rotation_options: dict[str, Any] = {
        "rotation": 45 if len(predicted_classes) <= MAX_LABELLED_ITEMS else 90,
        "ha": "right",
        "rotation_mode": "anchor",
    }
    needs_rotation = len(predicted_classes) * max(len(str(name)) for name in predicted_classes) > 30
    axes.set_xticks(
        range(len(predicted_classes)),
        map(truncate_label, predicted_classes),
        fontsize=font_size,
        **(rotation_options if needs_rotation else {}),
    )
    axes.set_yticks(range(len(true_classes)), map(truncate_label, true_classes), fontsize=font_size)
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(true_classes) > MAX_LABELLED_ITEMS:
        axes.figure.colorbar(image, ax=axes, label="Share of the true class", shrink=0.7)
        return
    for cell, (row_count, fraction) in enumerate(zip(confusion["rows"], confusion["share"], strict=True)):
        y, x = divmod(cell, len(predicted_classes))
        colour = "white" if fraction > 0.55 else "black"
        axes.text(
            x,
            y,
            f"{row_count:,}",
            ha="center",
            va="center",
            color=colour,
            fontsize=min(10, 65 / len(predicted_classes)),
        )


def draw_curves(axes: Axes, curves: pd.DataFrame, curve: str, group_column: str) -> None:
    """Draw the `curve` "roc" or "pr" of `curves` on `axes`: a line and its AUC for each value of `group_column`."""
    lines = list(curves[curves["curve"] == curve].groupby(group_column, sort=False))
    # With more than MAX_LABELLED_ITEMS lines, the legend lists only the five lowest AUCs.
    auc_order = sorted(range(len(lines)), key=lambda index: lines[index][1]["area"].iloc[0])
    labelled_indices = sorted(auc_order if len(lines) <= MAX_LABELLED_ITEMS else auc_order[:5])
    handles, labels = [], []
    for index, (name, points) in enumerate(lines):
        style = (
            get_line_style(labelled_indices.index(index))
            if index in labelled_indices
            else {"color": "#CCCCCC", "zorder": 1}
        )
        draw_style = "steps-pre" if curve == "pr" else "default"
        (line,) = axes.plot(points["x"], points["y"], drawstyle=draw_style, linewidth=1.4, **style)
        if index in labelled_indices:
            handles.append(line)
            labels.append(f"{truncate_label(str(name))} ({points['area'].iloc[0]:.3f})")
    if curve == "roc":
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, zorder=0)
    axes.set(
        xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=AXIS_LABELS[curve][0], ylabel=AXIS_LABELS[curve][1]
    )
    if handles:
        title = "Area" if len(labelled_indices) == len(lines) else f"Lowest areas of {len(lines)}"
        frame_options: dict[str, Any] = {"frameon": True, "framealpha": 0.85, "edgecolor": "none"}
        axes.legend(
            handles,
            labels,
            title=title,
            loc="lower right" if curve == "roc" else "best",
            fontsize=7.5,
            title_fontsize=7.5,
            **frame_options,
        )
