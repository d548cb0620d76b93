"""The interface that VCF, BCF and PLINK files share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from srsflow.popgen.io.region import Region, normalise_contig_name

BLOCK_BYTES = 1 << 22


class GenotypeFile(ABC):
    """A file of genotypes, presented as VCF text."""

    path: Path
    header: str
    sample_names: list[str]
    contig_lengths: dict[str, int]  # 0 where the file gives none
    indexed: bool
    indexed_contigs: dict[str, str]  # the names of the contigs that have records, by normalised name
    unplaced_count = 0  # records that are skipped because they have no contig or position

    @abstractmethod
    def read_text_blocks(self, region: Region) -> Iterator[memoryview]:
        """Yield blocks of complete lines, starting at or before `region`. Each is valid until the next is read."""

    @abstractmethod
    def _find_record_spans(self, region: Region) -> dict[str, range]:
        """From each contig's first record in the region to its last."""

    def _parse_contig_lengths(self) -> dict[str, int]:
        declared = re.findall(r"(?m)^##contig=<(?=.*?\bID=([^,>]+))(?:.*?\blength=(\d+))?", self.header)
        return {name: int(length or 0) for name, length in declared}

    def split_into_shards(self, region: Region, shard_count: int, window_size: int = 1) -> list[list[Region]]:
        """Split `region` into `shard_count` lists of regions of about equal length, at multiples of `window_size` bp.

        Without an index, the first shard has the entire region and the others are empty.
        """
        shards: list[list[Region]] = [[] for _ in range(shard_count)]
        if shard_count == 1 or not (spans := self._find_record_spans(region)):
            return [[region], *shards[1:]]
        shard_length, preceding_length = -(-sum(map(len, spans.values())) // shard_count), 0
        for contig, span in spans.items():
            split_positions = [
                max((position - 1) // window_size * window_size + 1, region.start)
                for position in span[-preceding_length % shard_length or shard_length :: shard_length]
            ]
            starts, ends = (
                [region.start, *split_positions],
                [*(position - 1 for position in split_positions), region.end],
            )
            for shard_index, (start, end) in enumerate(
                zip(starts, ends, strict=True), preceding_length // shard_length
            ):
                if start <= end:
                    shards[shard_index].append(Region(contig, start, end))
            preceding_length += len(span)
        return list(map(_merge_unbounded_regions, shards))


def _merge_unbounded_regions(regions: list[Region]) -> list[Region]:
    """Merge consecutive unbounded regions, so that many small contigs are read and scored in one pass."""
    merged = []
    for is_unbounded, run in groupby(regions, lambda region: region.is_unbounded):
        first, *rest = run
        extra_contigs = frozenset(normalise_contig_name(str(region.contig)) for region in rest)
        merged += [Region(first.contig, extra_contigs=extra_contigs)] if is_unbounded else [first, *rest]
    return merged
