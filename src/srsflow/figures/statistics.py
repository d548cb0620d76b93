"""Selection statistics along a region, and the decay of EHH around a site."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from srsflow.figures.style import BLUE, GREY, LINE_STYLES, SKY, VERMILION, Plot, apply_style, create_figure
from srsflow.utils.files import StrPath

MAX_CONTIG_LABELS = 25
EXTREME_Z = 2
WINDOW_LABELS = {
    "pi": "Diversity, π\n(per bp)",
    "thetaW": "Watterson's θ\n(per bp)",
    "TajimaD": "Tajima's D",
    "FayWuH": "Fay and Wu's H\n(normalised)",
    "H12": "H12",
    "H2/H1": "H2/H1",
    "NCD1": "NCD1",
    "Fst": "Fst",
    "dxy": "dxy\n(per bp)",
    "PBS": "PBS",
}


def _configure_contig_axis(
    axis: Axes, contigs: pd.Series, positions: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """Label `axis`, and return each row's x coordinate in Mb and its contig index."""
    contig_indices, names = pd.factorize(contigs)
    x = positions.to_numpy() / 1e6
    if len(names) == 1:
        axis.set_xlabel(f"Position on contig {names[0]} (Mb)")
        axis.ticklabel_format(axis="x", useOffset=False)
        return x, contig_indices
    spans = pd.Series(x).groupby(contig_indices).agg(["min", "max"])
    lengths = (spans["max"] - spans["min"]).to_numpy()
    starts = np.cumsum(np.append(0, lengths + (0.2 * lengths.mean() or 1)))[:-1]
    midpoints, min_label_spacing = starts + lengths / 2, (starts[-1] + lengths[-1]) / (2 * MAX_CONTIG_LABELS)
    labelled_indices: list[int] = []
    for index in np.argsort(-lengths, kind="stable"):
        if (
            len(labelled_indices) < MAX_CONTIG_LABELS
            and (np.abs(midpoints[labelled_indices] - midpoints[index]) > min_label_spacing).all()
        ):
            labelled_indices.append(index)
    axis.set_xticks(
        midpoints[labelled_indices], names[labelled_indices], rotation=90 if len(names) > 8 else 0
    )
    axis.set_xlabel("Contig")
    return x + (starts - spans["min"].to_numpy())[contig_indices], contig_indices


def _draw_statistic_panel(
    axis: Axes, x: np.ndarray, contig_indices: np.ndarray, values: np.ndarray, label: str, empty_message: str
) -> bool:
    """Draw `values`, coloured by contig parity, or `empty_message` if all are NaN. Return whether any was drawn."""
    axis.set_ylabel(label, rotation=0, ha="right", va="center", labelpad=10)
    marker_size = 4.5 if len(x) < 3000 else 2.5
    for parity, colour in enumerate((BLUE, SKY)):
        parity_mask = contig_indices % 2 == parity
        axis.plot(
            x[parity_mask],
            values[parity_mask],
            ".",
            color=colour,
            ms=marker_size,
            mew=0,
            alpha=0.8,
            rasterized=True,
        )
    if np.isnan(values).all():
        axis.text(0.5, 0.5, empty_message, ha="center", transform=axis.transAxes)
        axis.set_yticks([])
        return False
    return True


def _format_mode_suffix(mode: str) -> str:
    """Return the title suffix for a `mode` that is unphased or unpolarised."""
    qualifiers = [token for token in mode.split("_") if token.startswith("un")]
    return f" ({', '.join(qualifiers)})" if qualifiers else ""


@apply_style()
def plot_region(sites: pd.DataFrame, target: str, site_count: int, mode: str) -> Plot:
    """Plot the `_z` columns of `sites` along `chrom` and `pos`, titled with the population `target` and the `mode`.

    `sites` holds all `site_count` sites, or only their local extremes.
    """
    columns = [column for column in sites if column.endswith("_z")]
    figure, axes = create_figure(len(columns), size=(9, 1.4 + 0.95 * len(columns)), sharex=True)
    x, contig_indices = _configure_contig_axis(axes[-1, 0], sites["chrom"], sites["pos"])
    for axis, column in zip(axes[:, 0], columns, strict=True):
        label, empty_message = (
            f"{column.removesuffix('_z')}\n(z)",
            "Undefined at every site: the account says why",
        )
        if _draw_statistic_panel(axis, x, contig_indices, sites[column].to_numpy(), label, empty_message):
            for threshold in (-EXTREME_Z, EXTREME_Z):
                axis.axhline(threshold, color=GREY, lw=0.7, ls="--")
    figure.align_ylabels()
    title = f"Selection statistics in {target}{_format_mode_suffix(mode)}"
    caption = (
        f"Standardised statistics at {site_count:,} SNPs. "
        f"Dashed lines are at z = ±{EXTREME_Z}, and are not a test."
    )
    if len(sites) < site_count:
        title += ", local extremes"
        caption += " Only the sites with a locally highest or lowest value are drawn."
    return Plot(figure, sites, title, caption)


def read_windows(path: StrPath) -> pd.DataFrame:
    """Read the windows TSV at `path`, with `chrom` as text."""
    return pd.read_table(path, dtype={"chrom": str}, keep_default_na=False, na_values=["NA"])


@apply_style()
def plot_windows(windows: pd.DataFrame, target: str) -> Plot:
    """Plot each statistic of `windows` at the window midpoints, titled with the population `target`."""
    columns = [column for column in WINDOW_LABELS if column in windows]
    figure, axes = create_figure(len(columns), size=(9, 1.4 + 0.85 * len(columns)), sharex=True)
    x, contig_indices = _configure_contig_axis(
        axes[-1, 0], windows["chrom"], (windows["start"] + windows["end"]) / 2
    )
    for axis, column in zip(axes[:, 0], columns, strict=True):
        values, empty_message = windows[column].to_numpy(float), "Too few SNPs or samples in every window"
        if _draw_statistic_panel(axis, x, contig_indices, values, WINDOW_LABELS[column], empty_message):
            axis.axhline(np.nanmedian(values), color=GREY, lw=0.7, ls="--")
    figure.align_ylabels()
    width = (windows["end"] - windows["start"]).max() + 1
    mode = windows["mode"].iloc[0] if "mode" in windows else ""
    caption = (
        "Dashed lines are medians. A sweep lowers diversity, Tajima's D and Fay and Wu's H, and raises H12, Fst and "
        "PBS. Balancing selection raises diversity and Tajima's D, and lowers NCD1."
    )
    return Plot(figure, windows, f"Windows of {width:,} bp in {target}{_format_mode_suffix(mode)}", caption)


@apply_style()
def plot_ehh_decay(curves: pd.DataFrame, cutoff: float) -> Plot:
    """Plot `curves` (from `compute_ehh_decay`), with a horizontal line at the EHH `cutoff`."""
    caption = (
        "The chance that two haplotypes, or without phase two individuals, agree at every site from the core to a "
        "position. A sweep shows as a slow decay for the derived allele, or for the target population."
    )
    panels = list(curves.groupby("compares", sort=False))
    figure, axes = create_figure(1, max(len(panels), 1), size=(9, 4), sharey=True)
    if not panels:
        axes[0, 0].set_axis_off()
        axes[0, 0].text(0.5, 0.5, "No site has a haplotype statistic: the account says why", ha="center")
        return Plot(figure, curves, "Decay of EHH", caption)
    for axis, (comparison, panel) in zip(axes[0], panels, strict=True):
        groups = panel.groupby(["haplotypes", "count"], sort=False)
        for ((name, count), curve), colour, line_style in zip(
            groups, (VERMILION, BLUE), LINE_STYLES, strict=False
        ):
            distance = (curve["pos"] - curve["core"]) / 1000
            axis.plot(distance, curve["EHH"], color=colour, ls=line_style, label=f"{name} (n = {count:,})")
        axis.axhline(cutoff, color=GREY, lw=0.8, ls=":", label="Cutoff")
        axis.set(title=f"The two {comparison}", xlabel="Distance from the site (kb)", ylim=(0, 1.03))
        axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17))
    axes[0, 0].set_ylabel("EHH (share of pairs alike)")
    return Plot(figure, curves, f"Decay of EHH around {curves['chrom'][0]}:{curves['core'][0]:,}", caption)
