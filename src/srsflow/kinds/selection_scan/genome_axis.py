"""The x-axis that the genome-wide plots of regions and of sites share."""

from collections.abc import Collection, Sequence

import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import truncate_label

MAX_LABEL_COUNT, MIN_LABEL_WIDTH = 70, 0.012  # on one axis; the width is a fraction of it
PADDING_ITERATION_COUNT = 30


def configure_genome_axis(
    points: pd.DataFrame, axes: Axes, panels: Sequence[Axes] = (), priority_contigs: Collection[str] = ()
) -> pd.Series:
    """Label the x-axis of `axes` with the concatenated contigs. Return the x-coordinate in Mb of each of `points`.

    A short contig is padded to the width of its label. Beyond MAX_LABEL_COUNT contigs, only long ones and
    `priority_contigs` are labelled. Alternate contigs are shaded in `panels`, by default all axes of the figure.
    """
    positions = points["pos"] / 1e6
    spans = positions.groupby(points["chrom"], sort=False).agg(["min", "max"])
    if len(spans) == 1:
        axes.set_xlabel(f"Position on contig {truncate_label(spans.index[0])} (Mb)")
        axes.ticklabel_format(axis="x", useOffset=False)
        return positions
    lengths = spans["max"] - spans["min"]
    widths = lengths + min(0.005, 0.1 / len(spans)) * (lengths.sum() or 1)
    padded_mask = spans.index.isin(list(priority_contigs)[:MAX_LABEL_COUNT]) | (len(spans) <= MAX_LABEL_COUNT)
    for _ in range(PADDING_ITERATION_COUNT):
        widths = widths.clip(lower=padded_mask * MIN_LABEL_WIDTH * widths.sum())
    starts = widths.cumsum() - widths
    labelled_mask = padded_mask | (widths > MIN_LABEL_WIDTH * widths.sum())
    labels = [truncate_label(name, 20) for name in spans.index[labelled_mask]]
    axes.set_xticks((starts + widths / 2)[labelled_mask], labels, rotation=90)
    if len(labels) > 30:
        axes.tick_params(axis="x", labelsize=7)
    axes.set_xlabel("Contig")
    for panel in panels or axes.figure.axes:
        for start, width in list(zip(starts[labelled_mask], widths[labelled_mask], strict=True))[1::2]:
            panel.axvspan(start, start + width, color="#F0F0F0", zorder=0)
    return positions + points["chrom"].map(starts + (widths - lengths) / 2 - spans["min"])
