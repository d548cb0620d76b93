"""The exception that is displayed without a traceback, and helpers that format error messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Invalid user input. The message names the file, the location and the cause."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name` in `valid_names`, or else lists `valid_names`."""
    name_by_casefold = {option.casefold(): option for option in valid_names}
    matches = difflib.get_close_matches(name.casefold(), name_by_casefold, n=1)
    if matches:
        return f"Did you mean '{name_by_casefold[matches[0]]}'?"
    return f"Choose from {quote_names(name_by_casefold.values())}."


def quote_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return the first `max_count` of `names`, quoted and comma-separated, followed by the count of the others."""
    quoted_names = [f"'{name}'" for name in names]
    suffix = f" and {len(quoted_names) - max_count:,} more" if len(quoted_names) > max_count else ""
    return ", ".join(quoted_names[:max_count]) + suffix
