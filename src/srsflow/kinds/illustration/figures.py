"""Probability and SRS on known Gaussians."""

import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures import style
from srsflow.figures.style import Plot, apply_style, create_figure

PROBABILITY_COLUMN = "P(class 2)"


@apply_style()
def plot_line(points: pd.DataFrame) -> Plot:
    """Plot Fig 1A from the univariate model's `points` (see `join_point_scores`)."""
    figure, axes = create_figure(1, 3, size=(10, 3.4))
    histogram_axes, detail_axes, overview_axes = axes[0]
    training, test_points = points.dropna(subset="class"), points[points["class"].isna()]
    for (name, rows), line_style in zip(training.groupby("class"), ("--", "-"), strict=True):
        histogram_axes.hist(
            rows["x"], bins=25, density=True, histtype="step", ls=line_style, lw=1.5, label=name
        )
    histogram_axes.set(title="Training rows", xlabel="Attribute", ylabel="Density")
    histogram_axes.margins(y=0.2)
    histogram_axes.legend(loc="upper center", ncols=2)
    low, high = training["x"].min(), training["x"].max()
    detail_mask = test_points["x"].between(low - (high - low) / 4, high + (high - low) / 4)
    _draw_scores(detail_axes, test_points[detail_mask], "Test points near the classes")
    _draw_scores(overview_axes, test_points, "All test points")
    caption = (
        "Two classes on one attribute (left), and the scores of test points along it. The probability of "
        "class 2 (dashed) says which class fits better. The SRS (solid) says how well the better one fits: "
        "compare the two between the classes and beyond them. After Fig 1A of Ahlquist et al. (2023)."
    )
    return Plot(figure, points.drop(columns=["model", "y"]), "Probability and SRS on one attribute", caption)


def _draw_scores(axes: Axes, test_points: pd.DataFrame, title: str) -> None:
    axes.plot(test_points["x"], test_points["SRS"], color=style.BLACK)
    axes.set(title=title, xlabel="Attribute", ylabel=f"{style.SRS_LABEL}, solid")
    twin = axes.twinx()
    twin.plot(test_points["x"], test_points[PROBABILITY_COLUMN], color=style.VERMILION, ls="--")
    twin.set_ylabel(f"{PROBABILITY_COLUMN}, dashed", color=style.VERMILION)
    twin.spines["right"].set_visible(True)


@apply_style()
def plot_planes(points: pd.DataFrame) -> Plot:
    """Plot Fig 1B from the bivariate models' `points` (see `join_point_scores`)."""
    models = list(points.groupby("model", sort=False))
    figure, axes = create_figure(
        3, len(models), size=(1.2 + 2.6 * len(models), 8.2), sharex=True, sharey=True
    )
    marker_style = {"s": 9, "linewidths": 0, "rasterized": True}
    # One colour scale for all models, clipped below so that the outliers do not compress its range.
    max_srs = points["SRS"].max()
    for (model, rows), (top, middle, bottom) in zip(models, axes.T, strict=True):
        for (name, training), marker in zip(rows.groupby("class"), style.MARKERS, strict=False):
            top.scatter(training["x"], training["y"], marker=marker, alpha=0.5, label=name, **marker_style)
        test_points = rows[rows["class"].isna()]
        x, y = test_points["x"], test_points["y"]
        probability_scatter = middle.scatter(
            x,
            y,
            c=test_points[PROBABILITY_COLUMN],
            cmap=style.PROBABILITY_COLOURMAP,
            vmin=0,
            vmax=1,
            **marker_style,
        )
        srs_scatter = bottom.scatter(
            x,
            y,
            c=test_points["SRS"],
            cmap=style.SRS_COLOURMAP,
            vmin=max_srs - 8,
            vmax=max_srs,
            **marker_style,
        )
        middle.set_facecolor("#dddddd")  # undecided points are white
        top.set_title(model[0].upper() + model[1:])
        bottom.set_xlabel("Attribute x")
    for left, row_label in zip(axes[:, 0], ("Training rows", "Test points", "Test points"), strict=True):
        left.set_ylabel(f"{row_label}\nAttribute y")
    axes[0, 0].legend(markerscale=2)
    figure.colorbar(probability_scatter, ax=axes[1], label=PROBABILITY_COLUMN)
    figure.colorbar(srs_scatter, ax=axes[2], label=style.SRS_LABEL, extend="min")
    caption = (
        "Each column is a model of two classes on two attributes. Top: its training rows. Middle: uniformly "
        "drawn test points, coloured by the probability of class 2. Bottom: the same points coloured by SRS, "
        "which is high only where training rows lie. After Fig 1B of Ahlquist et al. (2023)."
    )
    return Plot(figure, points, "Probability and SRS on two attributes", caption)
