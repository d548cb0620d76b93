"""Figures of the SHAP values and the reliability of a biomarker study's test samples."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from srsflow.errors import suggest_name
from srsflow.figures.evaluation import draw_confusion_matrix
from srsflow.figures.explanation import draw_waterfall
from srsflow.figures.style import (
    BLUE,
    GREY,
    PROBABILITY_COLOURMAP,
    VERMILION,
    Plot,
    apply_style,
    assign_class_styles,
    create_figure,
    truncate_label,
)
from srsflow.kinds.biomarkers.study_figures import MAX_DISPLAYED_FEATURES
from srsflow.settings.names import find_name

log = logging.getLogger(__name__)

VALUE_COLOURMAP = colormaps["viridis"].with_extremes(bad=GREY)
VALUE_LABEL = "SDs from the training mean"
MAX_SAMPLE_LABELS = 60
MAX_MULTICLASS_EXAMPLES = 7


@dataclass(frozen=True)
class ShapPlotData:
    """The tables `samples` and `shap`, the features in descending importance, and the classes' display names."""

    samples: pd.DataFrame
    long_table: pd.DataFrame
    features: list[str]
    classes: list[str]
    alpha: float
    labels: list[str]  # the classes as `samples` has them

    @cached_property
    def shap_values(self) -> pd.DataFrame:
        return self._pivot_by_feature(self.long_table["shap"])

    @cached_property
    def feature_values(self) -> pd.DataFrame:
        """Scaled values, (samples, features), with NaN where imputed."""
        return self._pivot_by_feature(self.long_table["value"].mask(self.long_table["imputed"]))

    @property
    def explained_class(self) -> str:
        """The class that a positive SHAP value speaks for."""
        return self.classes[1] if len(self.classes) == 2 else "the predicted class"

    @property
    def unit(self) -> str:
        return f"{self.samples['unit'].iloc[0]} of {self.explained_class}"

    def _pivot_by_feature(self, cells: pd.Series) -> pd.DataFrame:
        wide = self.long_table.assign(cell=cells).pivot(index="sample", columns="feature", values="cell")
        return wide.loc[self.samples["sample"], self.features].reset_index(drop=True)

    def select_sample_rows(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `long_table` for `samples`, with their outcome, probability and reliability."""
        return self.long_table.merge(samples[["sample", "outcome", "probability", "reliability"]])


@apply_style()
def plot_shap_summary(plot_data: ShapPlotData) -> Plot:
    """Plot a beeswarm of the SHAP values in `plot_data`, and their principal components."""
    top_features = plot_data.features[:MAX_DISPLAYED_FEATURES]
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    panels = figure.subplot_mosaic("AB;AC", width_ratios=(1.6, 1))
    swarm_axes, shap = panels["A"], plot_data.shap_values[top_features].to_numpy()
    step = (np.ptp(shap) or 1) / 70
    y = np.column_stack([row + _compute_swarm_offsets(column, step) for row, column in enumerate(shap.T)])
    _draw_values(
        swarm_axes,
        shap.ravel(),
        y.ravel(),
        plot_data.feature_values[top_features].to_numpy().ravel(),
        "Feature's value",
        11,
    )
    swarm_axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    swarm_axes.set_yticks(range(len(top_features)), map(truncate_label, top_features))
    swarm_axes.set(
        xlabel=f"SHAP value ({plot_data.unit})",
        ylim=(len(top_features) - 0.4, -0.6),
        title="Every test sample",
    )
    for axes, feature, rank in (
        (panels["B"], top_features[0], "Most"),
        (panels["C"], plot_data.features[-1], "Least"),
    ):
        scatter = axes.scatter(
            *(plot_data.samples["pc1"], plot_data.samples["pc2"], 28, plot_data.shap_values[feature]),
            cmap=PROBABILITY_COLOURMAP, norm=_create_centred_norm(plot_data.shap_values[feature]),
            edgecolors=GREY, linewidths=0.5,
        )  # fmt: skip
        figure.colorbar(scatter, ax=axes, label="Its SHAP value")
        axes.set(
            xlabel="PC 1 of the SHAP values",
            ylabel="PC 2",
            title=f"{rank} important:\n{truncate_label(feature)}",
        )
    caption = (
        f"Left: dots to the right speak for {plot_data.explained_class}; grey ones were missing and imputed. "
        "Right: the samples, placed by their explanations and coloured by one feature's part in them."
    )
    return Plot(figure, plot_data.long_table, "What each feature does to the calls", caption, private=True)


@apply_style()
def plot_dependence(plot_data: ShapPlotData, requested_features: list[str]) -> Plot:
    """Plot SHAP value against feature value from `plot_data`.

    `requested_features` names the plotted feature and then the colouring feature; the defaults are the top two.
    """
    matched_features = []
    for name in requested_features:
        if match := find_name(name, plot_data.features):
            matched_features.append(match)
        else:
            log.warning(
                "`dependence`: '%s' is not a selected feature. %s",
                name,
                suggest_name(name, plot_data.features),
            )
    feature, colour_feature = [
        *dict.fromkeys([*matched_features, *plot_data.features]),
        plot_data.features[0],
    ][:2]
    figure, ((class_axes, interaction_axes),) = create_figure(1, 2, size=(9.5, 4.2), sharey=True)
    x, y = plot_data.feature_values[feature], plot_data.shap_values[feature]
    for name, (label, style) in zip(
        plot_data.classes, assign_class_styles(plot_data.labels).items(), strict=True
    ):
        rows = plot_data.samples["class"] == label
        class_axes.scatter(x[rows], y[rows], 24, label=name, **style)
    class_axes.legend(title="True class")
    class_axes.set_ylabel(f"Its SHAP value ({plot_data.unit})")
    _draw_values(
        interaction_axes,
        x.to_numpy(),
        y.to_numpy(),
        plot_data.feature_values[colour_feature].to_numpy(),
        truncate_label(colour_feature),
        28,
    )
    for axes in (class_axes, interaction_axes):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_xlabel(f"{truncate_label(feature)} ({VALUE_LABEL})")
    caption = "Each dot is a test sample in which the feature was measured. " + (
        "A linear discriminant has no interactions. Set `explain: random_forest` to look for them."
        if plot_data.samples["model"].iloc[0].startswith("linear")
        else "Colours that part vertically suggest an interaction."
    )
    data = plot_data.long_table[plot_data.long_table["feature"].isin([feature, colour_feature])]
    return Plot(
        figure,
        data,
        f"How the effect of {truncate_label(feature)} depends on its value",
        caption,
        private=True,
    )


@apply_style()
def plot_clustering(plot_data: ShapPlotData) -> Plot:
    """Plot a clustered heatmap of the SHAP values in `plot_data`, with each sample's probability and reliability."""
    samples, top_features = (
        plot_data.samples.sort_values("cluster_order"),
        plot_data.features[:MAX_DISPLAYED_FEATURES],
    )
    height, x = 0.8 + 0.17 * len(top_features), np.arange(len(samples))
    figure = Figure(figsize=(10.5, height + 4.4), layout="constrained")
    panels = figure.subplot_mosaic("P..;R..;HBC", width_ratios=(8, 1.2, 0.2), height_ratios=(1, 1, height))
    probability_axes, reliability_axes, heatmap_axes, bar_axes = (panels[letter] for letter in "PRHB")
    shap = plot_data.shap_values.loc[samples.index, top_features]
    image = heatmap_axes.imshow(
        shap.T, PROBABILITY_COLOURMAP, _create_centred_norm(shap), aspect="auto", interpolation="nearest"
    )
    figure.colorbar(image, cax=panels["C"], label=f"SHAP value\n({plot_data.unit})")
    heatmap_axes.set_yticks(range(len(top_features)), map(truncate_label, top_features))
    has_sample_labels = len(samples) <= MAX_SAMPLE_LABELS
    heatmap_axes.set_xticks(
        x if has_sample_labels else [],
        [truncate_label(name, 18) for name in samples["sample"]] if has_sample_labels else [],
        rotation=90,
        fontsize=7,
    )
    heatmap_axes.set_xlabel("Test samples, clustered by their explanations")
    bar_axes.barh(range(len(top_features)), shap.abs().mean(), color=GREY)
    bar_axes.set(ylim=heatmap_axes.get_ylim(), yticks=[], xlabel="Mean\n|SHAP value|")
    for axes, column, threshold in (
        (probability_axes, "probability", 0.5),
        (reliability_axes, "reliability", plot_data.alpha),
    ):
        _draw_predictions(axes, x, samples[column], samples)
        axes.axhline(threshold, color=GREY, linestyle=":", linewidth=1)
        axes.set(xlim=heatmap_axes.get_xlim(), xticks=[], ylim=(-0.08, 1.08))
    probability_axes.set_ylabel(f"Probability\nof {plot_data.explained_class}")
    reliability_axes.set_ylabel("Reliability")
    probability_axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    caption = (
        "Samples are numbered; tables/sample_key.tsv has their names. Neighbours got their call for similar "
        "reasons. A reliability at or below the dotted line marks a "
        "sample that is unlike the training samples of its called class on the selected features."
    )
    return Plot(
        figure,
        plot_data.select_sample_rows(samples),
        "Supervised clustering of the test samples",
        caption,
        private=True,
    )


@apply_style()
def plot_sample_explanation(plot_data: ShapPlotData) -> Plot:
    """Plot the true positive in `plot_data` with the median probability, or the median sample if there is none."""
    true_positives = plot_data.samples[plot_data.samples["outcome"] == "true positive"]
    ordered = (true_positives if len(true_positives) else plot_data.samples).sort_values(
        "probability", kind="stable"
    )
    row = ordered.index[len(ordered) // 2]
    figure = Figure(figsize=(10, 6.6), layout="constrained")
    panels = figure.subplot_mosaic("FF;WR", height_ratios=(1, 2.2), width_ratios=(1.5, 1))
    _draw_force(panels["F"], plot_data, row)
    _draw_sample(panels["W"], plot_data, row)
    _draw_reliability(panels["R"], plot_data)
    sample = plot_data.samples.loc[[row]]
    panels["R"].scatter(sample["probability"], sample["reliability"], 170, "none", edgecolors="black")
    panels["R"].set_title("This sample (ringed)\namong the test samples")
    caption = (
        f"Orange features push the call towards {plot_data.explained_class}, and blue ones away from it. "
        f"Their values are in {VALUE_LABEL}. SHAP explains any call, sound or not: the reliability says whether "
        "the model has seen samples like this one."
    )
    return Plot(
        figure, plot_data.select_sample_rows(sample), "Why one sample got its call", caption, private=True
    )


@apply_style()
def plot_errors(plot_data: ShapPlotData, confusion: pd.DataFrame) -> Plot:
    """Plot the `confusion` table, and the least and the most reliable sample of each outcome in `plot_data`."""
    by_outcome = plot_data.samples.sort_values("reliability", kind="stable").groupby("outcome")
    examples = pd.concat([by_outcome.head(1), by_outcome.tail(1)]).drop_duplicates("sample")
    examples = examples.sort_values("outcome", kind="stable")
    if len(plot_data.classes) > 2:
        examples = by_outcome.head(1).head(MAX_MULTICLASS_EXAMPLES)
    row_count = -(-(len(examples) + 2) // 3)
    figure, grid = create_figure(row_count, 3, size=(14.5, 0.8 + 3.3 * row_count))
    confusion_axes, reliability_axes, *sample_axes = grid.ravel()
    draw_confusion_matrix(confusion_axes, confusion)
    confusion_axes.set_title("Calls on the test samples")
    _draw_reliability(reliability_axes, plot_data)
    reliability_axes.set_title("Are the wrong calls the unreliable ones?")
    for axes, row in zip(sample_axes, examples.index, strict=False):
        _draw_sample(axes, plot_data, row)
    for axes in sample_axes[len(examples) :]:
        axes.remove()
    caption = (
        f"For each outcome, the least {'and the most ' * (len(plot_data.classes) == 2)}reliable sample. "
        "A wrong call with low reliability is on a "
        f"sample unlike its called class; one with high reliability resembles that wrong class. "
        f"Values are in {VALUE_LABEL}."
    )
    return Plot(figure, plot_data.select_sample_rows(examples), "Error analysis", caption, private=True)


def _create_centred_norm(values: pd.Series | pd.DataFrame) -> CenteredNorm:
    return CenteredNorm(halfrange=np.abs(values.to_numpy()).max() or 1)


def _compute_swarm_offsets(x: np.ndarray, step: float) -> np.ndarray:
    """Return vertical offsets that stack points with similar `x` on alternating sides of their row."""
    bin_rank = pd.Series(x).groupby(np.round(x / step)).cumcount().to_numpy()
    level = (bin_rank + 1) // 2 * np.where(bin_rank % 2, 1, -1)
    return level * 0.38 / max(level.max(), 3)


def _draw_values(axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, label: str, size: int) -> None:
    scatter = axes.scatter(
        x, y, size, values, cmap=VALUE_COLOURMAP, vmin=-2, vmax=2, plotnonfinite=True, rasterized=True
    )
    axes.figure.colorbar(scatter, ax=axes, label=f"{label} ({VALUE_LABEL})", extend="both", aspect=35)


def _draw_predictions(axes: Axes, x: np.ndarray, y: pd.Series, samples: pd.DataFrame) -> None:
    correct_mask = samples["outcome"].str.startswith("true").to_numpy()
    axes.scatter(x[correct_mask], y[correct_mask], 16, BLUE, label=f"Right call ({correct_mask.sum()})")
    axes.scatter(
        x[~correct_mask],
        y[~correct_mask],
        36,
        VERMILION,
        marker="X",
        label=f"Wrong call ({(~correct_mask).sum()})",
    )


def _draw_reliability(axes: Axes, plot_data: ShapPlotData) -> None:
    _draw_predictions(
        axes, plot_data.samples["probability"].to_numpy(), plot_data.samples["reliability"], plot_data.samples
    )
    axes.axhline(plot_data.alpha, color=GREY, linestyle=":", linewidth=1)
    axes.set(
        xlabel=f"Probability of {plot_data.explained_class}",
        ylabel=f"Reliability (dotted: alpha, {plot_data.alpha:g})",
        xlim=(-0.03, 1.03),
        ylim=(-0.03, 1.25),
    )
    axes.set_yticks(np.linspace(0, 1, 6))
    axes.legend(
        loc="upper center", ncols=2, fontsize=7.5, columnspacing=0.6, handletextpad=0.2, borderaxespad=0
    )


def _label_shap_values(plot_data: ShapPlotData, row: int) -> pd.Series:
    values = [
        "missing" if np.isnan(value) else f"{value:z.1f}" for value in plot_data.feature_values.loc[row]
    ]
    names = [
        f"{truncate_label(name, 27 - len(value))} = {value}"
        for name, value in zip(plot_data.features, values, strict=True)
    ]
    return pd.Series(plot_data.shap_values.loc[row].to_numpy(), names)


def _draw_sample(axes: Axes, plot_data: ShapPlotData, row: int) -> None:
    sample = plot_data.samples.loc[row]
    draw_waterfall(
        axes,
        _label_shap_values(plot_data, row),
        sample["base"],
        plot_data.unit[0].upper() + plot_data.unit[1:],
    )
    status_text = (
        " (no verdict)" if pd.isna(sample["reliable"]) else "" if sample["reliable"] else " (unreliable)"
    )
    axes.set_title(
        f"{truncate_label(sample['sample'], 20)}: {truncate_label(sample['outcome'])}\n"
        f"reliability {sample['reliability']:.2f}{status_text}"
    )


def _draw_force(axes: Axes, plot_data: ShapPlotData, row: int) -> None:
    """Draw a force plot: positive and negative contributions meet at the model output, the largest innermost."""
    sample, shap_values = plot_data.samples.loc[row], _label_shap_values(plot_data, row)
    for sign, colour in ((1, VERMILION), (-1, BLUE)):
        contributions = (sign * shap_values)[sign * shap_values > 0].sort_values(ascending=False)
        midpoints = sample["output"] - sign * (contributions.cumsum() - contributions / 2)
        axes.barh(
            0,
            contributions,
            0.7,
            midpoints - contributions / 2,
            color=colour,
            edgecolor="white",
            linewidth=0.8,
        )
        for level, (name, midpoint) in enumerate(midpoints.head(3).items()):
            line = {"arrowstyle": "-", "color": colour, "relpos": ((1 + sign) / 2, 0.5), "shrinkB": 0}
            align = "right" if sign > 0 else "left"
            axes.annotate(
                str(name),
                (midpoint, -0.35),
                (midpoint, -1.9 + 0.5 * level),
                ha=align,
                fontsize=8,
                arrowprops=line,
            )
    for position, label, y in ((sample["base"], "base", 0.55), (sample["output"], "output", 1.05)):
        axes.plot(
            [position, position],
            [-0.35, y],
            color="black",
            linewidth=1,
            linestyle=":" if label == "base" else "-",
        )
        axes.text(position, y, f"{label} {position:.2f}", ha="center", va="bottom")
    axes.use_sticky_edges = False
    axes.set(ylim=(-2.2, 1.6), yticks=[], xmargin=0.25, xlabel=plot_data.unit[0].upper() + plot_data.unit[1:])
    axes.spines["left"].set_visible(False)
