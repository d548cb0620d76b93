"""A VCF or BCF on disk: its header, and its records as blocks of text."""

import logging
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.bgzf import MAX_BGZF_BLOCK_BYTES, open_bytes
from srsflow.popgen.io.genotype_file import BLOCK_BYTES, GenotypeFile
from srsflow.popgen.io.region import Region, normalise_contig_name
from srsflow.popgen.io.vcf.htslib import HtslibReader

BCF_PREAMBLE_BYTES = 9  # the signature and the header length
MAX_QUERIED_CONTIG_COUNT = 100  # with more contigs, shards are sized by the header's lengths

log = logging.getLogger(__name__)


class VcfFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_bytes(path) as stream:
            self.is_bcf = stream.read(3) == b"BCF"
            stream.seek(BCF_PREAMBLE_BYTES if self.is_bcf else 0)
            self.header = self._read_header(stream)
        self.sample_names = self.header.rstrip().rpartition("\n")[2].split("\t")[9:]
        if not self.sample_names:
            raise InputError(f"{path} has no genotypes: its #CHROM line names no tab-separated samples.")
        if duplicates := [name for name, count in Counter(self.sample_names).items() if count > 1]:
            raise InputError(f"{path}: the #CHROM line repeats the sample {quote_names(duplicates)}.")
        self.contig_lengths = self._parse_contig_lengths()

    def _read_header(self, stream: IO[bytes]) -> str:
        header = []
        for line in stream:
            header.append(line.decode("utf-8-sig", errors="replace"))
            if header[-1].startswith("#CHROM"):
                return "".join(header)
            if header[-1].strip()[:1] not in "#":
                break
        raise InputError(
            f"{self.path} is not a VCF or BCF file: no #CHROM line comes before its records. Of a PLINK fileset, "
            "give the .bed or .pgen file."
        )

    @cached_property
    def indexed_reader(self) -> HtslibReader | None:
        """A reader of regions, if the file has an index that matches it."""
        if not any(Path(f"{self.path}{suffix}").is_file() for suffix in (".tbi", ".csi")):
            return None
        if (reader := HtslibReader(self.path, self.is_bcf)).is_index_current():
            return reader
        log.warning("The index of %s does not match it, so the whole file is read. Make it again.", self.path)
        return None

    @cached_property
    def indexed(self) -> bool:  # type: ignore[override]
        return self.indexed_reader is not None

    @cached_property
    def indexed_contigs(self) -> dict[str, str]:  # type: ignore[override]
        names = self.indexed_reader.reader.seqnames if self.indexed_reader else []
        return {
            normalise_contig_name(name): name
            for name in names
            if self.indexed_reader and self.indexed_reader.find_first_position(name)
        }

    def _find_record_spans(self, region: Region) -> dict[str, range]:
        contigs = [name for name in self.indexed_contigs.values() if region.includes_contig(name)]
        spans = {}
        for name in contigs:
            assert self.indexed_reader
            use_index = len(contigs) <= MAX_QUERIED_CONTIG_COUNT
            last = (
                self.indexed_reader.find_last_position(name)
                if use_index
                else self.contig_lengths.get(name, 0)
            )
            first = max(self.indexed_reader.find_first_position(name), region.start)
            spans[name] = range(first, max(min(last, region.end), first) + 1)
        return spans

    def read_text_blocks(self, region: Region) -> Iterator[memoryview]:
        """Yield blocks of complete lines, starting at or before `region`. Each is valid until the next is read."""
        if region.contig and self.indexed_reader:
            contigs = list(filter(region.includes_contig, self.indexed_contigs.values()))
            if self.is_bcf or len(contigs) > MAX_QUERIED_CONTIG_COUNT:
                lines = (self.indexed_reader.query_lines(contig, region.start) for contig in contigs)
                yield from _batch_lines(chain.from_iterable(lines))
            else:
                for contig in contigs:
                    yield from self._read_contig_text(self.indexed_reader, contig, region.start)
        elif self.is_bcf:
            yield from _batch_lines(HtslibReader(self.path, self.is_bcf).iterate_lines())
        else:
            with open_bytes(self.path) as stream:
                self._read_header(stream)
                yield from map(self._normalise_line_endings, _read_line_blocks(stream))

    def _read_contig_text(self, reader: HtslibReader, contig: str, start: int) -> Iterator[memoryview]:
        """Read the text directly: htslib parses and reformats each record, which is several times slower."""
        if not (position := reader.find_first_position(contig, start)):
            return
        name = b"\n%s\t" % contig.encode()
        with open_bytes(self.path, self._find_offset_before(contig, position)) as stream:
            leading_text = stream.read(2 * MAX_BGZF_BLOCK_BYTES) + stream.readline() + stream.readline()
            if (first := leading_text.find(b"%s%d\t" % (name, position))) < 0:
                yield from _batch_lines(reader.query_lines(contig, start))
                return
            for text in chain([memoryview(bytearray(leading_text[first + 1 :]))], _read_line_blocks(stream)):
                lines = b"".join([b"\n", text, b"\n"])
                if (last := lines.rfind(name)) < 0:
                    return
                yield self._normalise_line_endings(text[: lines.index(b"\n", last + 1)])

    def _find_offset_before(self, contig: str, position: int) -> int:
        """Bisect for a file offset just before this record. Assumes that contigs are in the header's order."""
        contig_indices = {name.encode(): index for index, name in enumerate(self.indexed_contigs.values())}

        def is_reached(offset: int) -> bool:
            with open_bytes(self.path, offset) as stream:
                stream.readline()
                line = stream.readline()
            match = re.match(rb"([^\t]*)\t(\d+)", line)
            if not match or match[1] not in contig_indices:
                return not line
            return (contig_indices[match[1]], int(match[2])) >= (contig_indices[contig.encode()], position)

        return max(bisect_left(range(self.path.stat().st_size), True, key=is_reached) - 1, 0)

    def _normalise_line_endings(self, text: memoryview) -> memoryview:
        """End every line, including the last, with LF."""
        if text[-1:] == b"\n" and not self.header.endswith("\r\n"):
            return text
        return memoryview(bytearray(text).replace(b"\r", b"") + b"\n")


def _read_line_blocks(stream: IO[bytes]) -> Iterator[memoryview]:
    """Yield blocks of complete lines, which share one buffer."""
    buffer = bytearray(BLOCK_BYTES)
    while byte_count := stream.readinto(memoryview(buffer)[:BLOCK_BYTES]):  # type: ignore[attr-defined]
        line_remainder = stream.readline()
        if byte_count + len(line_remainder) > len(buffer):
            buffer = buffer + bytes(2 * len(line_remainder))
        buffer[byte_count : byte_count + len(line_remainder)] = line_remainder
        yield memoryview(buffer)[: byte_count + len(line_remainder)]


def _batch_lines(lines: Iterator[str]) -> Iterator[memoryview]:
    block = bytearray()
    for line in lines:
        block += line.encode()
        if len(block) >= BLOCK_BYTES:
            yield memoryview(block)
            block = bytearray()
    if block:
        yield memoryview(block)
