"""The shared style of all figures, and the functions that save them."""

import logging
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from fontTools import subset
from fontTools.subset import load_font
from fontTools.ttLib import TTFont
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from srsflow.tables.write import write_table
from srsflow.utils.files import StrPath, mark_output_private, write_atomically

# The Okabe-Ito palette, which is colour-blind safe. Vary the marker or line style as well.
BLUE, VERMILION, ORANGE, SKY, BLACK = "#0072B2", "#D55E00", "#E69F00", "#56B4E9", "#000000"
COLOURS = (BLUE, VERMILION, "#009E73", ORANGE, "#CC79A7", SKY, "#F0E442", BLACK)
GREY = "#999999"
MARKERS = "os^Dv<>PX"
LINE_STYLES = ("-", "--", "-.", ":")
SRS_COLOURMAP = "viridis"
PROBABILITY_COLOURMAP = "RdBu_r"
SRS_LABEL = "SRS (log10 density)"
DPI = 130
PRIVATE_CHUNK = "Private"
# For users' names in Chinese, Japanese or Korean, which the default font lacks: those of Linux, macOS and Windows.
FALLBACK_FONTS = {
    "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS", "Microsoft YaHei",
}  # fmt: skip

RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.titlesize": 12,
    "font.family": ["DejaVu Sans", *sorted(FALLBACK_FONTS.intersection(fontManager.get_font_names()))],
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.hinting": "no_hinting",  # faster, and the PNG then has the text widths of the PDF
    "text.parse_math": False,  # a dollar sign in a user's column name is text
}
# The text of a PDF is already laid out. Subsetting these font tables takes a third of the time to save a figure.
UNUSED_FONT_TABLES = ["GDEF", "GPOS", "GSUB", "MATH"]


def _load_font_without_unused_tables(*arguments: Any, **options: Any) -> TTFont:
    """Call `load_font` and delete UNUSED_FONT_TABLES. The subsetter's `drop_tables` would parse them first."""
    font = load_font(*arguments, **options)
    for tag in filter(font.has_key, UNUSED_FONT_TABLES):
        del font[tag]
    return font


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply RC_PARAMS and UNUSED_FONT_TABLES within the block, and restore the libraries' settings after it.

    Artists read rcParams when they are created, so each function that builds a figure has `@apply_style()`.
    """
    font_logger = logging.getLogger("matplotlib.font_manager")
    log_level, previous_loader = font_logger.level, subset.load_font
    font_logger.setLevel(logging.ERROR)  # some FALLBACK_FONTS have no bold weight
    subset.load_font = _load_font_without_unused_tables
    try:
        with mpl.rc_context(RC_PARAMS):
            yield
    finally:
        font_logger.setLevel(log_level)
        subset.load_font = previous_loader


@dataclass(frozen=True)
class Plot:
    """A figure with its source data, title and caption."""

    figure: Figure
    data: pd.DataFrame
    title: str
    caption: str
    private: bool = False  # discloses single rows: their values, points, or bins of under MIN_DISCLOSED_COUNT


def create_figure(
    row_count: int = 1, column_count: int = 1, *, size: tuple[float, float], **options: Any
) -> tuple:
    """Return a figure of `size` inches and its `row_count` by `column_count` axes. `options` go to `subplots`."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **options)


def assign_colours(names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to a colour, cycling through COLOURS."""
    return {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}


def truncate_label(name: str, max_length: int = 30) -> str:
    """Shorten `name` to `max_length` characters with an ellipsis in the middle. The figure's TSV has the full name."""
    return name if len(name) <= max_length else f"{name[: max_length - 9]}…{name[-8:]}"


def wrap_label(name: str, width: int = 18) -> str:
    """Truncate `name` to twice `width` characters, and wrap it to lines of `width`."""
    return textwrap.fill(truncate_label(name, 2 * width), width)


def set_level_ticks(axis: Axis, levels: Sequence[str]) -> None:
    """Label the positions 0, 1, 2... of `axis` with `levels`, evenly subsampled to at most 12."""
    step, names = math.ceil(len(levels) / 12), [truncate_label(level, 20) for level in levels]
    needs_rotation = isinstance(axis, XAxis) and sum(map(len, names)) > 16
    rotation_options: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if needs_rotation else {}
    )
    axis.set_ticks(range(0, len(levels), step), names[::step], fontsize=7, **rotation_options)


def get_line_style(index: int) -> dict[str, Any]:
    """Return the `color` and `linestyle` of line `index`. The first 32 combinations are distinct."""
    line_style = LINE_STYLES[(index + index // len(COLOURS)) % len(LINE_STYLES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": line_style}


def assign_class_styles(classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Map `classes` to a `color` and `marker`, distinct for the first 63. Black is reserved for rows of no class."""
    colours = [colour for colour in COLOURS if colour != BLACK]
    return {
        name: {"color": colours[index % len(colours)], "marker": MARKERS[index % len(MARKERS)]}
        for index, name in enumerate(classes)
    }


def assign_line_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Map each of `names` to the `get_line_style` of its index."""
    return {name: get_line_style(index) for index, name in enumerate(names)}


def add_legend(figure: Figure, styles: Mapping[str, dict[str, Any]], title: str = "Class") -> None:
    """Add a legend of `styles` under `title` to the right of `figure`. A style without `linestyle` has no line."""
    default_style: dict[str, Any] = {"linestyle": ""}
    handles = [Line2D([], [], **default_style | style) for style in styles.values()]
    column_count = math.ceil(len(styles) / int(figure.get_figheight() * 4))
    figure.legend(
        handles, map(truncate_label, styles), loc="outside right center", title=title, ncols=column_count
    )


def add_shared_legend(axes: Axes) -> None:
    """Add the labelled artists of `axes` as the legend of its whole figure, to the right of the panels."""
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")


@apply_style()
def save_plot(
    plot: Plot, png_path: StrPath, attribution: str, *, include_data: bool = True, include_pdf: bool = True
) -> None:
    """Write `plot` to `png_path`, with a PDF beside it if `include_pdf`, and its data as TSV if `include_data`.

    The title is drawn at the top and `attribution`, the data source, in the footer. The PNG stores the title, caption
    and attribution as text chunks, which the report reads. The files of a `private` plot are readable only by their
    owner, and its PNG has the chunk PRIVATE_CHUNK.
    """
    figure, path = plot.figure, Path(png_path)
    width, height = figure.get_size_inches()
    figure.suptitle(textwrap.fill(plot.title, int(width * 10)), fontweight="bold")
    footer = textwrap.fill(attribution, int(width * 16))
    figure.text(0.05 / width, 0.05 / height, footer, fontsize=7.5, color="#444444", va="bottom")
    margin = (0.08 + 0.13 * len(footer.splitlines())) / height
    # Compute the layout once for both files. With any layout engine set, even "none", each save renders twice.
    figure.set_dpi(DPI)
    ConstrainedLayoutEngine(rect=(0, margin, 1, 1 - margin)).execute(figure)
    figure.set_layout_engine(None)
    for axes in figure.axes:  # the layout has positioned the titles; each save would measure all ticks again
        vars(axes)["_autotitlepos"] = False
    metadata = {"Title": plot.title, "Description": plot.caption, "Source": attribution}
    if plot.private:
        metadata[PRIVATE_CHUNK] = "true"
        for private_path in (path, path.with_suffix(".pdf"), path.with_suffix(".tsv")):
            mark_output_private(private_path)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=DPI, metadata=metadata, pil_kwargs={"compress_level": 3})
    if include_pdf:
        with write_atomically(path.with_suffix(".pdf")) as temporary_path:
            figure.savefig(temporary_path, dpi=DPI, metadata={"Title": plot.title, "CreationDate": None})
    if include_data:
        write_table(plot.data, path.with_suffix(".tsv"))


def save_plots(plots: Mapping[str, Plot], png_paths: Mapping[str, StrPath], attribution: str) -> None:
    """Save each of `plots` to the path with the same key in `png_paths`, with `attribution`."""
    for stem, plot in plots.items():
        save_plot(plot, png_paths[stem], attribution)


def save_plots_to_directory(plots: Mapping[str, Plot], output_directory: StrPath, attribution: str) -> None:
    """Save `plots` as `<key>.png` with `attribution`. `output_directory` is created even if there are none."""
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    save_plots(plots, {stem: Path(output_directory, f"{stem}.png") for stem in plots}, attribution)
