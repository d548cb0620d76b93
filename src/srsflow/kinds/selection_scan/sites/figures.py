"""Figures of the site classifier: its performance, the SRS by source (Fig 4A), and predictions along the genome."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from srsflow.figures.evaluation import draw_curves
from srsflow.figures.style import (
    BLACK,
    GREY,
    MARKERS,
    SRS_LABEL,
    Plot,
    apply_style,
    assign_colours,
    create_figure,
    get_line_style,
    truncate_label,
)
from srsflow.kinds.selection_scan.genome_axis import configure_genome_axis
from srsflow.popgen.names import BASELINE_LABEL, MATCHED_SPLIT, NEUTRAL, SCANNED_SOURCE, UNMATCHED_SPLIT

SRS_BIN_COUNT = 50
MIN_DISPLAYED_SRS = -40  # so that one outlier does not compress the axis
MIN_DISPLAYED_LOG_ODDS = -10


@apply_style()
def plot_performance(curves: pd.DataFrame, positive_rates: pd.DataFrame) -> Plot:
    """Plot the ROC `curves` of `compute_roc_tables`, and the neutral sites' `positive_rates` by frequency."""
    figure, [[matched, unmatched, rates]] = create_figure(1, 3, size=(11.5, 4.1))
    has_multiple_classes = curves["class"].nunique() > 1
    lines = curves.assign(
        line=curves["class"] + ", " + curves["model"] if has_multiple_classes else curves["model"]
    )
    for axes, split, title in (
        (matched, MATCHED_SPLIT, "of the same frequency"),
        (unmatched, UNMATCHED_SPLIT, "of any frequency"),
    ):
        draw_curves(axes, lines[lines["split"] == split], "roc", group_column="line")
        axes.set_title(f"Against neutral sites {title}")
    neutral = positive_rates[positive_rates["class"] == NEUTRAL]
    bin_centres = (neutral["daf_above"] + neutral["daf_to"]) / 2
    for index, (column, label) in enumerate(
        {"called": "this analysis's priors", "called_at_equal_priors": "equal priors"}.items()
    ):
        rates.plot(
            bin_centres,
            neutral[column],
            marker=MARKERS[index],
            label=label,
            clip_on=False,
            **get_line_style(index),
        )
    max_rate = max(neutral[["called", "called_at_equal_priors"]].max().max(), 0.01)
    rates.set(xlim=(0, 1), ylim=(0, 1.3 * max_rate), title="Neutral sites called selected")
    rates.set(xlabel="Derived allele frequency", ylabel="False positive rate")
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    rates.legend(loc="upper left", fontsize=7.5)
    return Plot(
        figure,
        pd.concat([curves, neutral], ignore_index=True),
        "Selected against neutral sites, in simulations that the model has not seen",
        "Selected sites are common and most neutral sites are rare, so a classifier that knows the "
        f"{BASELINE_LABEL} looks good against all neutral sites (centre). Matching frequencies (left) shows what "
        "the statistics add. Right: the false positive rate at each frequency.",
    )


@apply_style()
def plot_srs_by_source(counts: pd.DataFrame, sources: pd.DataFrame) -> Plot:
    """Plot Fig 4A: for each row of `sources`, a histogram of the SRS in `counts` and the missing fractions."""
    figure, rows = create_figure(
        len(sources), 2, size=(10, 1.3 + 1.25 * len(sources)), sharex="col", width_ratios=[2.6, 1]
    )
    scored = counts.dropna(subset="SRS").assign(SRS=lambda table: table["SRS"].clip(MIN_DISPLAYED_SRS))
    width = max(np.ceil((scored["SRS"].max() - scored["SRS"].min()) / SRS_BIN_COUNT * 4), 1) / 4
    binned = (
        scored.assign(SRS=np.floor(scored["SRS"] / width) * width).groupby(["source", "SRS"])["sites"].sum()
    )
    digit_count = len(str(binned.max()))
    colours = assign_colours([name for name in sources["source"] if name != SCANNED_SOURCE]) | {
        SCANNED_SOURCE: BLACK
    }
    for (histogram, missing_axes), (_, source) in zip(rows, sources.iterrows(), strict=True):
        name = source["source"]
        bars = binned[binned.index.get_level_values("source") == name].droplevel("source")
        histogram.bar(bars.index, bars, width, align="edge", color=colours[name], log=True)
        histogram.set(ylim=(0.5, 2 * binned.max()), ylabel="Sites")
        histogram.set_yticks(10 ** np.arange(0, digit_count, -(-digit_count // 5)))
        histogram.minorticks_off()
        histogram.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        origin = "Real: " if name == SCANNED_SOURCE else "Simulated: "
        status_text = f"{source['flagged'] / source['sites']:.1%} flagged"
        if source["undecided"]:
            status_text += f", {source['undecided'] / source['sites']:.1%} undecided"
        histogram.set_title(
            f"{origin}{truncate_label(name, 50)} ({source['sites']:,}; {status_text})", loc="left"
        )
        missing_fractions = source.filter(like="missing(")
        missing_axes.bar(
            [key[len("missing(") : -1] for key in missing_fractions.index],
            missing_fractions,
            color=colours[name],
        )
        missing_axes.set(ylim=(0, 1), ylabel="Missing", title=f"{source['missing']:.2f} missing on average")
        missing_axes.yaxis.set_major_formatter(PercentFormatter(1))
    clipping_note = (
        f"; the first bar includes all below {MIN_DISPLAYED_SRS}"
        if counts["SRS"].min() < MIN_DISPLAYED_SRS
        else ""
    )
    rows[-1, 0].set_xlabel(SRS_LABEL + clipping_note)
    rows[-1, 1].set_xlabel("Attribute")
    rows[-1, 1].tick_params(axis="x", rotation=45 if len(missing_fractions) > 5 else 0, labelsize=8)
    return Plot(
        figure,
        binned.reset_index(),
        "SRS and missing attributes, by source of sites",
        "After Fig 4A of Ahlquist et al. (2023). Counts are on a log scale. The SRS rises when an attribute is "
        "missing, since it is a density over fewer dimensions. A site is flagged by its reliability, which "
        "compares it with its predicted class's training sites, seen through the same attributes.",
    )


@apply_style()
def plot_genome(points: pd.DataFrame, classes: list[str]) -> Plot:
    """Plot the log odds and SRS of `points` (`SiteScanResult.plot_data`) along the genome, coloured by `classes`."""
    figure, [[odds], [srs]] = create_figure(2, 1, size=(11, 5.6), sharex=True, height_ratios=[2, 1])
    points = points.dropna(subset="SRS")
    x_positions = configure_genome_axis(points, srs)
    colours = assign_colours(classes)
    layers = {
        "unreliable": (~points["reliable_call"], {"color": GREY, "marker": "x", "linewidths": 0.6, "s": 12})
    }
    for index, name in enumerate(classes):
        style = {"color": colours[name], "marker": MARKERS[index % len(MARKERS)], "linewidths": 0}
        layer_mask = points["reliable_call"] & (points["predicted"] == name)
        layers[f"reliable, {truncate_label(name)}"] = (
            layer_mask,
            style | {"s": 6 if name == NEUTRAL else 28},
        )
    for label, (layer_mask, style) in layers.items():
        for axes, column, min_value in (
            (odds, "log_odds", MIN_DISPLAYED_LOG_ODDS),
            (srs, "SRS", MIN_DISPLAYED_SRS),
        ):
            axes.scatter(
                x_positions[layer_mask],
                points[column][layer_mask].clip(min_value),
                label=label,
                rasterized=True,
                **style,
            )
    odds.axhline(0, color=BLACK, linewidth=0.7, linestyle="--", label="even odds")
    odds.set_ylabel("Odds of selection (log10)")
    srs.set_ylabel(SRS_LABEL)
    odds.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, markerscale=1.5)
    return Plot(
        figure,
        points,
        "Calls along the scanned regions",
        "The odds of the most probable selected class against neutral, priors included. A call is grey where the "
        "site is unlike the training sites of the class that it was given. "
        f"Odds below {MIN_DISPLAYED_LOG_ODDS} and SRS below {MIN_DISPLAYED_SRS} are drawn at those values. "
        "Large scans show every call of selection and an even sample of the other sites.",
    )
