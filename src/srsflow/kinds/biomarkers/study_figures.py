"""Study-level biomarker figures: feature selection, model performance and feature ranking."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from srsflow.figures.evaluation import draw_curves
from srsflow.figures.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    SKY,
    VERMILION,
    Plot,
    apply_style,
    create_figure,
    truncate_label,
)
from srsflow.kinds.biomarkers.study.settings import FilterThresholds

MAX_DISPLAYED_FEATURES = 20
MAX_LABELLED_FEATURES = 8
MEAN_SHAP_LABEL = "Mean |SHAP value|"


@apply_style()
def plot_volcano(
    selection: pd.DataFrame, classes: list[str], thresholds: FilterThresholds, method: str
) -> Plot:
    """Plot the table `selection` of a study with `method`. Two `classes` are (negative, positive).

    The paper's method shows the training samples and the filter's `thresholds`; the other, the tests to publish.
    """
    negative, positive = classes[:2]
    follows_paper, suffix = method == "paper", "" if method == "paper" else "_all"
    has_fold_change, tested = "log2_fold_change" in selection, selection.dropna(subset=f"p_value{suffix}")
    tested = tested.sort_values(f"p_value{suffix}", kind="stable")
    effect = tested[("log2_fold_change" if has_fold_change else "standardised_difference") + suffix]
    x_limit = 1.1 * max(effect[np.isfinite(effect)].abs().max(), 1, key=np.nan_to_num)
    x, y = effect.clip(-x_limit, x_limit), -np.log10(tested[f"p_value{suffix}"].clip(lower=1e-300))
    figure, ((axes, legend_axes),) = create_figure(1, 2, size=(8.5, 4.8), width_ratios=(2.2, 1))
    point_groups = {
        "Not selected": (~tested["selected"], GREY, "o"),
        f"Selected, higher in {positive}": (tested["selected"] & (x > 0), VERMILION, "^"),
        f"Selected, higher in {negative}": (tested["selected"] & (x <= 0), BLUE, "v"),
    }
    if not follows_paper:
        discovery_mask = tested["q_value_all"] < 0.05
        point_groups = {
            "q of 0.05 or more": (~discovery_mask, GREY, "o"),
            "q below 0.05": (discovery_mask, VERMILION, "o"),
        }
    for name, (rows, colour, marker) in point_groups.items():
        axes.scatter(
            x[rows], y[rows], 16, colour, marker=marker, label=f"{name} ({rows.sum():,})", rasterized=True
        )
    if not follows_paper:
        rows = tested["selected"]
        label = f"In the panel ({rows.sum():,})"
        axes.scatter(x[rows], y[rows], 48, "none", edgecolors=BLACK, linewidths=0.7, label=label)
    min_change, max_p_value = thresholds.resolve_limits(method)
    if follows_paper:
        axes.axhline(-np.log10(max_p_value), color=GREY, linestyle="--", linewidth=0.8)
        for sign in (-1, 1) if has_fold_change else ():
            axes.axvline(sign * min_change, color=GREY, linestyle="--", linewidth=0.8)
    positions = pd.DataFrame({"x": x / (2 * x_limit), "y": y / max(y.max(), 2)})
    labelled = tested.loc[_select_label_points(positions[tested["selected"]])]
    for number, row in enumerate(labelled.index, 1):
        axes.annotate(str(number), (x[row], y[row]), (5, 2), textcoords="offset points", fontsize=8)
    if len(classes) > 2:
        positive, negative = "highest class", "lowest class"
    x_label = (
        f"log2 fold change ({positive} / {negative})"
        if has_fold_change
        else f"{positive} minus {negative} (pooled SDs)"
    )
    test_name = "Student's t-test" if follows_paper else f"moderated {'t' if len(classes) == 2 else 'F'}-test"
    left_limit = -1.05 * x_limit if len(classes) == 2 else 0
    axes.set(xlabel=x_label, ylabel=f"-log10 p ({test_name})", xlim=(left_limit, 1.05 * x_limit))
    legend_axes.axis("off")
    legend_axes.legend(*axes.get_legend_handles_labels(), loc="upper left", borderaxespad=0)
    names = "\n".join(
        f"{number}  {truncate_label(name)}" for number, name in enumerate(labelled["feature"], 1)
    )
    if unlabelled_count := tested["selected"].sum() - len(labelled):
        names += f"\nand {unlabelled_count:,} more, in selection.tsv"
    legend_axes.text(0.03, 0.72, names, va="top", linespacing=1.6)
    caption = (
        "Training samples of the main split. Dashed lines are the filter's thresholds; p-values are not "
        "corrected for multiple tests. A feature that is zero throughout one class is drawn at the edge."
    )
    title = (
        "Features selected by fold change and t-test" if has_fold_change else "Features selected by t-test"
    )
    if not follows_paper:
        title = "Which features differ between the classes"
        caption = (
            "All samples, adjusted for the study's design. The panel was chosen on the training samples, for what its "
            "features say together: it omits a redundant marker, and may have a feature that only offsets noise."
        )
    elif not selection["passes"].any():
        caption += " No feature passed, so those with the lowest p-values were selected."
    if untested_count := len(selection) - len(tested):
        caption += (
            f" Not shown: {untested_count:,} that were removed, are constant or have too few values to test."
        )
    return Plot(figure, selection, title, caption)


def _select_label_points(positions: pd.DataFrame) -> list[int]:
    """Return the first points whose labels do not overlap. `positions` is in axes fractions."""
    selected_indices: list[int] = []
    for row in positions.index:
        if (
            len(selected_indices) < MAX_LABELLED_FEATURES
            and ((positions.loc[selected_indices] - positions.loc[row]).abs().max(axis=1) > 0.04).all()
        ):
            selected_indices.append(row)
    return selected_indices


@apply_style()
def plot_performance(performance: pd.DataFrame, repeats: pd.DataFrame, curves: pd.DataFrame) -> Plot:
    """Plot the ROC AUC in the tables `performance` and `repeats`, and the ROC `curves` of the tuned models."""
    follows_paper = "paper_cv_auc" in performance
    width_ratios = (1, 1, 1.15) if follows_paper else (1, 1.15)
    figure, (panels,) = create_figure(
        1, len(width_ratios), size=(12 if follows_paper else 9.5, 5), width_ratios=width_ratios
    )
    repeat_axes, protocol_axes, roc_axes = panels[0], panels[-2], panels[-1]
    rows = pd.Series(np.arange(len(performance)), performance["model"])
    offsets = 0.4 * (repeats["repeat"] / repeats["repeat"].max() - 0.5)
    repeat_axes.scatter(repeats["roc_auc"], repeats["model"].map(rows) + offsets, 10, SKY, label="One repeat")
    marks = [
        (repeat_axes, "repeated_auc", "Mean of the repeats", BLACK, "|", 16, 0),
        (repeat_axes, "test_auc", "Main split", VERMILION, "D", 5, 0),
        (protocol_axes, "cv_auc", "Cross-validation, selection inside the folds", BLUE, "o", 6, -0.15),
        (protocol_axes, "paper_cv_auc", "Paper: selection before the folds", ORANGE, "s", 6, 0),
        (protocol_axes, "paper_test_score", "Paper: test score from yes-or-no calls", BLACK, "x", 6, 0.15),
    ]
    marks = marks if follows_paper else marks[:2]
    for axes, column, label, colour, marker, size, offset in marks:
        axes.plot(performance[column], rows + offset, marker, color=colour, markersize=size, label=label)
    min_auc = min(0.5, repeats["roc_auc"].min(), *(performance[mark[1]].min() for mark in marks))
    titles = ("Test samples, free of leaks", "Beside the paper's protocol")
    for axes, title in zip(panels[:-1], titles, strict=False):
        axes.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
        axes.set(title=title, xlabel="ROC AUC", xlim=(min_auc - 0.03, 1.02), ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, rows.index if axes is repeat_axes else [""] * len(rows))
        axes.grid(axis="y", color="#EEEEEE")
        axes.set_axisbelow(True)
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.14))
    draw_curves(roc_axes, curves, "roc", group_column="model" if "model" in curves else "class")
    roc_axes.set_title(
        f"{'Tuned models' if 'model' in curves else 'Each class against the rest'} on the main split"
    )
    caption = (
        "The dotted line is chance. Trust the mean of the repeats: one small test set can fall anywhere "
        "among the dots. "
    )
    caption += (
        "Selecting features before cross-validation lets them see the held-out samples, and a tuned model's "
        "cross-validated score is the best of its grid, so both flatter. The paper's test score is the balanced "
        "accuracy of yes-or-no calls."
        if follows_paper
        else "All models use the panel's features. Quote the linear discriminant: the best of several flatters."
    )
    return Plot(figure, performance, "How well the models tell the classes apart", caption)


@apply_style()
def plot_importance(importance: pd.DataFrame, correlations: pd.DataFrame, model: str, unit: str) -> Plot:
    """Plot the tables `importance` and `correlations`, for the `model` name whose SHAP values are in `unit`."""
    height = 1 + 0.17 * min(len(importance), MAX_DISPLAYED_FEATURES)
    figure, (bars, scatters) = create_figure(2, 2, size=(10, height + 3.8), height_ratios=(height, 2.8))
    shap_label = f"{MEAN_SHAP_LABEL} ({unit})"
    _draw_bars(bars[0], importance, "vip", "VIP score", "A. PLS-DA tuned", BLUE)
    _draw_bars(
        bars[1], importance, "mean_abs_shap", shap_label, f"B. {model[0].upper()}{model[1:]}", VERMILION
    )
    labels = {
        "vip": "VIP score",
        "gini": "Gain importance"
        if model.startswith("XGBoost")
        else "Gini importance" + " in the random forest" * model.startswith("linear"),
    }
    for letter, axes, row in zip("CD", scatters, correlations.itertuples(), strict=True):
        axes.scatter(importance[row.measure], importance["mean_abs_shap"], 16, BLACK)
        correlation_text = (
            "undefined" if pd.isna(row.pearson_r) else f"= {row.pearson_r:.2f} (p = {row.p_value:.2g})"
        )
        axes.set(
            xlabel=labels[str(row.measure)],
            ylabel=shap_label,
            title=f"{letter}. Pearson's r {correlation_text}",
        )
    caption = (
        "VIP and Gini importance come from the training samples and SHAP values from the test samples. "
        f"The bars show at most {MAX_DISPLAYED_FEATURES} features, and the points all that were selected."
    )
    return Plot(figure, importance, "Three measures of the features' importance", caption)


def _draw_bars(axes: Axes, table: pd.DataFrame, column: str, label: str, title: str, colour: str) -> None:
    top = table.nlargest(MAX_DISPLAYED_FEATURES, column).iloc[::-1]
    axes.barh(
        range(len(top)),
        top[column],
        color=colour,
        tick_label=[truncate_label(name) for name in top["feature"]],
    )
    axes.set(xlabel=label, title=title, ymargin=0.01)


@apply_style()
def plot_stability(stability: pd.DataFrame, ranks: pd.DataFrame) -> Plot:
    """Plot the selection frequency (table `stability`) and the per-repeat `ranks` of the top features."""
    top, repeat_count = stability.head(MAX_DISPLAYED_FEATURES), ranks["repeat"].max()
    figure, ((fraction_axes, rank_axes),) = create_figure(1, 2, size=(9, 2.2 + 0.2 * len(top)), sharey=True)
    rows = pd.Series(np.arange(len(top)), top["feature"])
    fraction_axes.barh(rows, 100 * top["share_selected"], color=SKY, label="Selected")
    fraction_axes.barh(rows, 100 * top["share_top_5"], height=0.4, color=BLACK, label="Among the top five")
    fraction_axes.set_yticks(rows, map(truncate_label, rows.index))
    fraction_axes.set(
        xlabel=f"Share of the {repeat_count} repeats (%)", xlim=(0, 100), ylim=(len(top) - 0.4, -0.6)
    )
    displayed_ranks = ranks[ranks["feature"].isin(rows.index)]
    offsets = 0.5 * (displayed_ranks["repeat"] / repeat_count - 0.5)
    rank_axes.scatter(
        displayed_ranks["rank"],
        displayed_ranks["feature"].map(rows) + offsets,
        9,
        BLUE,
        alpha=0.6,
        label="One repeat",
    )
    rank_axes.plot(
        top["median_rank"], rows, "|", color=VERMILION, markersize=11, markeredgewidth=2, label="Median"
    )
    rank_axes.set_xlabel("Rank by mean |SHAP value|, where selected")
    rank_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for axes in (fraction_axes, rank_axes):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    caption = (
        "Each repeat selects, trains and explains afresh. A feature whose rank swings owes its place to the split. "
        "Repeats share most of their samples, so even a chance difference can look steady."
    )
    return Plot(figure, stability, "How stable each feature's rank is", caption)
