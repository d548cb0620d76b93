"""Parsing and matching of contig names and genomic regions."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from srsflow.errors import InputError, quote_names

MAX_POSITION = 10**11  # exceeds any genomic position


class MissingContigError(InputError):
    """A file has no records on the contig of a region."""


def normalise_contig_name(name: str) -> str:
    """Return a key for `name` that is equal for `chr1` and `1`, and for `chrM` and `MT`."""
    key = name.strip().casefold().removeprefix("chr")
    return "mt" if key == "m" else key


@dataclass(frozen=True)
class Region:
    """An inclusive interval of `contig`, or the entire genome if `contig` is None."""

    contig: str | None = None
    start: int = 0
    end: int = MAX_POSITION
    extra_contigs: frozenset[str] = frozenset()  # further normalised names; only for unbounded regions

    @classmethod
    def parse_string(cls, text: str | None, contigs: Container[str] = ()) -> Region:
        """Parse `text`, such as `7:1000-2000`. An empty `text` is the entire genome.

        A contig name may contain colons. One that ends like a range must be in `contigs` or in braces.
        """
        if not (text := (text or "").strip()):
            return cls()
        name, separator, span = text.rpartition(":")
        match = re.fullmatch(r"(\d{1,15})[-\u2013](\d{0,15})", re.sub(r"[,\s]", "", span))
        if text in contigs or not (separator and match):
            return cls(text.strip("{}"))
        region = cls(
            name.strip("{} "),
            min(int(match[1]), MAX_POSITION),
            min(int(match[2] or MAX_POSITION), MAX_POSITION),
        )
        if region.end < region.start:
            raise InputError(f"The region '{text}' ends before it starts.")
        return region

    def includes_contig(self, contig: str) -> bool:
        """Return whether the region covers any part of `contig`."""
        key = normalise_contig_name(contig)
        return self.contig is None or key == normalise_contig_name(self.contig) or key in self.extra_contigs

    @property
    def is_unbounded(self) -> bool:
        return (self.start, self.end) == (0, MAX_POSITION)

    def align_to_windows(self, window_size: int | None) -> Region:
        """Return the region extended to complete windows of `window_size` bp, tiled from position 1."""
        if not window_size:
            return self
        start = (self.start - 1) // window_size * window_size + 1 if self.start > window_size else 0
        return replace(self, start=start, end=min(-(-self.end // window_size) * window_size, MAX_POSITION))

    def __str__(self) -> str:
        if self.is_unbounded:
            return self.contig or ""
        return f"{self.contig}:{self.start}-{'' if self.end == MAX_POSITION else self.end}"


def build_missing_contig_error(
    source: str, region: Region, available_contigs: Iterable[str]
) -> MissingContigError:
    """Build the error for a `region` whose contig is not among the `available_contigs` of the file `source`."""
    return MissingContigError(
        f"{source} has no records on contig '{region.contig}', only on {quote_names(available_contigs)}. "
        "A region is written like 7, 7:1000-2000 or 7:1000-."
    )
