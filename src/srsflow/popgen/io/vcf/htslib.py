"""BCF files and indexed regions, read through htslib and converted to VCF text for the line parser."""

import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import cyvcf2
import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.bgzf import read_bgzf_tail

MAX_QUERY_POSITION = 1 << 40
TAIL_BYTES = (1 << 17, 1 << 23)  # compressed sizes that contain a typical record and a biobank-scale one


class HtslibReader:
    """A cyvcf2 reader of `path`, which is binary if `is_bcf`. Each query invalidates the previous one."""

    def __init__(self, path: Path, is_bcf: bool = False) -> None:
        self.path, self.is_bcf = path, is_bcf
        cyvcf2.cyvcf2.set_htslib_log_level(0)  # htslib would log each contig without records as an error
        try:
            self.reader = cyvcf2.VCF(str(path), lazy=True)
        except Exception as error:  # cyvcf2 raises no narrower class
            raise InputError(f"{path} has a header that cannot be read: {error}") from None

    def iterate_lines(self) -> Iterator[str]:
        """Yield every record as a VCF line."""
        return self._format_records(self.reader)

    def query_lines(self, contig: str, start: int) -> Iterator[str]:
        """Yield the VCF lines of `contig` from position `start` to its end."""
        line = ""
        for line in self._format_records(self._query_records(contig, start)):
            yield line
        # A query ends silently at a corrupt block, so test for records beyond the last one returned.
        last = int(line.split("\t", 2)[1]) if line else start
        if any(self.find_first_position(contig, last + 4**power) for power in range(7, 15)):
            raise InputError(f"{self.path} is corrupt after {contig}:{last}. Copy or download it again.")

    def find_first_position(self, contig: str, start: int = 1) -> int:
        """Return the POS of the first record of `contig` at or after `start`, or 0 if there is none."""
        return next((record.POS for record in self._query_records(contig, start) if start <= record.POS), 0)

    def find_last_position(self, contig: str) -> int:
        """Return the POS of the last record of `contig`, by bisection."""
        return (
            bisect_left(
                range(MAX_QUERY_POSITION),
                True,
                key=lambda position: not self.find_first_position(contig, position),
            )
            - 1
        )

    def is_index_current(self) -> bool:
        """Whether the index locates the last record, which nearly any edit moves.

        Modification times are unreliable for this.
        """
        find_last_record = self._find_last_bcf_record if self.is_bcf else _find_last_text_record
        for byte_count in TAIL_BYTES:
            try:
                if last := find_last_record(read_bgzf_tail(self.path, byte_count)):
                    return self.find_first_position(*last) == last[1]
            except Exception:  # an index that cannot be loaded, or that points into a record
                return False
        return False

    def _find_last_bcf_record(self, tail: bytes) -> tuple[str, int] | None:
        """A record starts with its two lengths, its contig and its position (VCF 4.3, section 6.3.1)."""
        words = np.ndarray((max(len(tail) - 15, 0), 4), "<u4", tail, strides=(1, 4))
        ends = np.arange(len(words)) + 8 + words[:, :2].sum(1, np.int64)
        contigs = self.reader.seqnames
        candidates = words[(ends == len(tail)) & (words[:, 0] >= 24) & (words[:, 2] < len(contigs))]
        return (contigs[candidates[-1, 2]], int(candidates[-1, 3]) + 1) if len(candidates) else None

    def _query_records(self, contig: str, start: int) -> Iterator[cyvcf2.Variant]:
        # Calling the reader would choose the index type by the file name.
        query = self.reader._bcf_region if self.is_bcf else self.reader
        records = query(f"{{{contig}}}:{max(start, 1)}-")  # braces, since a name may contain a colon
        # For a contig without records, cyvcf2 warns when the first record is requested.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "no intervals found")
            first_records = list(islice(records, 1))
        yield from chain(first_records, records)

    def _format_records(self, records: Iterable[cyvcf2.Variant]) -> Iterator[str]:
        try:
            yield from map(str, records)
        except Exception as error:
            raise InputError(f"{self.path} has a corrupt record: {error}") from None


def _find_last_text_record(tail: bytes) -> tuple[str, int] | None:
    _, line_end, line = tail.rstrip().rpartition(b"\n")
    if not line_end:
        return None
    contig, position, _ = line.split(b"\t", 2)
    return contig.decode(), int(position)
