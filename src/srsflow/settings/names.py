"""Lookup of the names that settings refer to."""

from collections.abc import Collection


def find_name(name: str, candidates: Collection[str]) -> str | None:
    """Return the member of `candidates` that `name` refers to, or None.

    An exact match takes precedence over one that ignores letter case and the whitespace around `name`.
    """
    if name in candidates:
        return name
    return {candidate.casefold(): candidate for candidate in candidates}.get(name.strip().casefold())
