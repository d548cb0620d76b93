"""The summary of a run, for the terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any


def format_headlines(analyses: Sequence[Mapping[str, Any]]) -> str:
    """Return the headline, or else the first summary sentence, of each of `analyses` (from `describe_analysis`).

    Each sentence starts a line, and is wrapped to 110 columns.
    """
    lines = [
        textwrap.fill(
            sentence, 110, initial_indent="  " if index else f"{analysis['name']}: ", subsequent_indent="  "
        )
        for analysis in analyses
        for index, sentence in enumerate(analysis["headline"] or analysis["summary"][:1])
    ]
    return "".join(f"{line}\n" for line in lines)
