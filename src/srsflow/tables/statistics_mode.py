"""The column `mode`, which marks a table of selection statistics as unphased or unpolarised."""

import re
from collections.abc import Iterable

DEFAULT_MODE = "phased_polarised"  # the mode of a table without the column


def build_mode_name(phased: bool, polarised: bool) -> str:
    """Return the mode for `phased` and `polarised`. Scores of different modes share names but are not comparable."""
    return f"{'phased' if phased else 'unphased'}_{'polarised' if polarised else 'unpolarised'}"


def detect_non_default_mode(cells: Iterable[object]) -> str | None:
    """Return the mode in the first of `cells`, or None if it is the default or the column holds other data."""
    first = str(next(iter(cells), ""))
    return first if first != DEFAULT_MODE and re.fullmatch("(un)?phased_(un)?polarised", first) else None


def format_mode(mode: str | None) -> str:
    """Return `mode` (None for the default) as text for a message."""
    return (mode or DEFAULT_MODE).replace("_", " and ")
