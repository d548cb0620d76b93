"""Ancestral bases from a FASTA file, which may be gzipped and needs no index."""

import re
from functools import cached_property
from pathlib import Path
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.bgzf import open_bytes
from srsflow.popgen.io.region import normalise_contig_name

BLOCK_BYTES = 1 << 24
SEQUENCE_CHARACTERS = f"{ascii_letters}-.*".encode()
# As in ANCESTOR_for_chromosome:GRCh37:22:1:51304566:1.
ENSEMBL_LOCATION_PATTERN = re.compile(
    r"[^\s:]+:[^\s:]*:(?P<contig>[^\s:]+):(?P<start>\d+):(?P<end>\d+):(?P<strand>-?1)\b"
)


class FastaRecord(NamedTuple):
    """A title without its '>', and the byte offsets of its sequence in the uncompressed file."""

    title: str
    start: int
    end: int


class FastaReader:
    """Random access to the bases of `path`, with one contig in memory at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.contig, self.sequence = "", np.empty(0, np.uint8)
        self.text_start, self.text = 0, b""
        self.invalid_character = b""  # the byte at which `sequence` was truncated, if any

    @cached_property
    def records_by_contig(self) -> dict[str, list[FastaRecord]]:
        return _index_records(self.path)

    def fetch_bases(self, contig: str, position: np.ndarray) -> np.ndarray:
        """Return the uint8 character codes of `contig` at each 1-based `position`."""
        if contig != self.contig:
            self._load_contig(contig)
        if position.max() >= len(self.sequence) and self.invalid_character:
            raise InputError(
                f"{self.path}: contig '{contig}' has the character {self.invalid_character.decode('latin-1')!r} "
                f"after base {len(self.sequence) - 1:,}. A FASTA sequence has only letters, '-', '.' and '*'."
            )
        if position.max() >= len(self.sequence):
            raise InputError(
                f"{self.path}: contig '{contig}' has {len(self.sequence) - 1:,} bases, but there is a record at "
                f"{position.max():,}. Is it the same genome build?"
            )
        return self.sequence[position]

    def _load_contig(self, contig: str) -> None:
        records = self.records_by_contig.get(normalise_contig_name(contig))
        if not records:
            raise InputError(
                f"{self.path} has {quote_names(self.records_by_contig)}, but no sequence for contig '{contig}'."
            )
        if len(records) > 1:
            raise InputError(
                f"{self.path} has {len(records)} sequences for contig '{contig}': "
                f"{quote_names((record.title for record in records), 3)}. Keep only one."
            )
        [(title, start, end)] = records
        if not self.text_start <= start <= end <= self.text_start + len(self.text):
            with open_bytes(self.path) as stream:  # at least BLOCK_BYTES, which buffers many small contigs
                self.text_start, self.text = stream.seek(start), stream.read(max(end - start, BLOCK_BYTES))
        text = self.text[start - self.text_start : end - self.text_start]
        if b";" in text or b"#" in text:
            text = re.sub(rb"[\r\n][;#][^\r\n]*", b"", text)  # comment lines
        text = text.translate(None, b" \t\r\n")
        self.invalid_character = text.translate(None, SEQUENCE_CHARACTERS)[:1]
        if self.invalid_character:  # the coordinates of all later bases are unreliable
            text = text[: text.index(self.invalid_character)]
        _validate_origin(self.path, title, len(text))
        self.contig, self.sequence = contig, np.frombuffer(b"N" + text, np.uint8)  # positions start at 1


def _validate_origin(path: Path, title: str, base_count: int) -> None:
    """Reject an Ensembl export of a region or of the reverse strand, whose indexes are not positions."""
    if location := ENSEMBL_LOCATION_PATTERN.search(title):
        start, end = int(location["start"]), int(location["end"])
        # A sequence that is padded with N from position 1 is longer than its title states.
        if location["strand"] == "-1" or (start > 1 and base_count <= end - start + 1):
            raise InputError(
                f"{path}: sequence '{title}' has start={start:,} and strand={location['strand']}. Give the "
                "forward strand of the whole contig, from position 1."
            )


def _index_records(path: Path) -> dict[str, list[FastaRecord]]:
    """Return the records of `path` by normalised contig name."""
    titles, starts, ends, offset = [], [], [], 0
    with open_bytes(path) as stream:
        while block := stream.read(BLOCK_BYTES) + stream.readline():
            for match in re.finditer(rb">([^\r\n]*)", block):
                if not block.startswith((b";", b"#"), block.rfind(b"\n", 0, match.start()) + 1):
                    titles.append(match[1].decode(errors="replace").strip())
                    starts.append(offset + match.end())
                    ends.append(offset + match.start())
            offset += len(block)
    if not titles:
        raise InputError(f"{path} is not a FASTA file: no line starts with '>'.")
    records_by_contig: dict[str, list[FastaRecord]] = {}
    for record in map(FastaRecord, titles, starts, [*ends[1:], offset], strict=True):
        location = ENSEMBL_LOCATION_PATTERN.match(record.title)
        name = location["contig"] if location else re.split(r"\s", record.title, maxsplit=1)[0]
        records_by_contig.setdefault(normalise_contig_name(name), []).append(record)
    return records_by_contig
