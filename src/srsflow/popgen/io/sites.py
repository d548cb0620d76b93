"""The in-memory representation of records, common to VCFs, tree sequences and arrays.

A segment is a contig, or a part of one with constant ploidies. A record's coordinate is its position plus
SEGMENT_STRIDE times its segment index, so that thousands of small contigs can be processed as one array.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from srsflow.popgen.io.region import Region

SEGMENT_STRIDE = 1 << 38  # over twice the longest position or distance
POLYPLOID = 3  # represents any ploidy above 2
MAX_REF_LENGTH = 1000  # bp of a record that is split into SNPs
FIRST_ALLELE_MASK = 0x55  # of the four samples in a byte


class RecordStatus(IntEnum):
    """Whether a record is used, or the reason why it is not."""

    USED = 0
    SHARED_POSITION = 1
    NOT_SNP = 2
    MULTIALLELIC = 3
    FILTERED = 4
    NO_ANCESTRAL = 5
    OTHER_ANCESTRAL = 6
    NOT_CALLED = 7
    MONOMORPHIC = 8
    NOT_IN_TARGET = 9
    MASKED = 10
    INVARIANT = 11  # it has no ALT, and its calls only show that the base could be read
    EXTRA_ALLELE = 12  # the row of a further ALT base of the MULTIALLELIC row before it; not a record


@dataclass(frozen=True, eq=False)
class SampleLayout:
    """The selected samples, the target's first. Sample i has bits 2i and 2i + 1, or only bit 2i if haploid."""

    ploidy: np.ndarray  # 0 for a sample without calls in the segment, such as a female on chrY
    population_bounds: np.ndarray  # where each population starts and ends among the samples
    contigs: list[str]  # the contig name of each segment read so far
    ploidy_changes: dict[int, str] = field(default_factory=dict)  # messages, by the segment that each starts

    @cached_property
    def haplotype_bits(self) -> list[np.ndarray]:
        """For each population, the bits that are its haplotypes."""
        bits = np.flatnonzero(self.ploidy[:, None] > [0, 1])
        return np.split(bits, np.searchsorted(bits, 2 * self.population_bounds[1:-1]))

    def get_ploidies(self, population: int) -> set[int]:
        """Return the distinct nonzero ploidies of the population with index `population`."""
        return set(
            self.ploidy[self.population_bounds[population] : self.population_bounds[population + 1]].tolist()
        ) - {0}

    def get_first_bits(self, population: int) -> np.ndarray:
        """Return the index of the first bit of each sample of `population` that has a nonzero ploidy."""
        members = self.haplotype_bits[population]
        return members[members % 2 == 0]

    def pack_bits(self, bits: np.ndarray) -> np.ndarray:
        """Return a packed row, as in `SiteBlock.alleles`, with the bit indices `bits` set."""
        row = np.zeros(2 * len(self.ploidy), bool)
        row[bits] = True
        return np.packbits(row, bitorder="little")

    @cached_property
    def diploid_bits(self) -> np.ndarray:
        """The first bit of each diploid, packed."""
        return self.pack_bits(2 * np.flatnonzero(self.ploidy == 2))

    def find_heterozygotes(self, alleles: np.ndarray) -> np.ndarray:
        """Return packed rows like `alleles`, with the first bit of each heterozygous diploid set."""
        return (alleles ^ alleles >> 1) & self.diploid_bits


@dataclass(frozen=True)
class SiteBlock:
    """Consecutive records, with a row for each base and ALT base of an MNP or multiallelic one.

    The counts have a column for each population.
    """

    sample_layout: SampleLayout
    coordinate: np.ndarray
    status: np.ndarray
    alleles: np.ndarray  # a row of packed bits a record, the lowest bit first; 1 is derived
    unknown_bits: np.ndarray  # likewise, for alleles that are missing, or unphased in phased data
    derived_counts: np.ndarray
    called_counts: np.ndarray  # alleles
    heterozygous_counts: np.ndarray  # diploids
    unphased_counts: np.ndarray  # heterozygotes
    masked_call_counts: (
        np.ndarray
    )  # calls set to missing: zero depth, failed FT, heterozygous in inbred lines
    filter_text: np.ndarray  # FILTER's text, where it failed
    span: np.ndarray  # (rows, 2): the coordinates of the first and last base of REF, or of a reference block
    alt_base: np.ndarray  # the ALT base that the counts are of; 0 if the row is no usable substitution
    alt_is_ancestral: np.ndarray  # the alleles are swapped, so `derived_counts` counts the non-ALT alleles

    def __len__(self) -> int:
        return len(self.coordinate)

    def __getitem__(self, rows: slice | np.ndarray) -> SiteBlock:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
            if len(rows) and rows[-1] - rows[0] == len(rows) - 1:  # a run, which needs no copy
                rows = slice(rows[0], rows[-1] + 1)
        if isinstance(rows, slice):
            return SiteBlock(self.sample_layout, *(array[rows] for array in self._get_arrays()))
        return SiteBlock(self.sample_layout, *(array.take(rows, axis=0) for array in self._get_arrays()))

    def _get_arrays(self) -> list[np.ndarray]:
        return [getattr(self, array_field.name) for array_field in fields(self)[1:]]

    @staticmethod
    def concatenate_blocks(blocks: Sequence[SiteBlock]) -> SiteBlock:
        """Return the rows of `blocks` as one block."""
        # Use the last block's layout: a sample's ploidy is unknown until its first call.
        arrays = zip(*(block._get_arrays() for block in blocks), strict=True)
        return SiteBlock(blocks[-1].sample_layout, *map(np.concatenate, arrays))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._get_arrays())

    @property
    def position(self) -> np.ndarray:
        return self.coordinate & (SEGMENT_STRIDE - 1)

    @property
    def is_snp(self) -> np.ndarray:
        """Whether a record is a usable SNP, with or without an ancestral allele."""
        return (
            (self.status == RecordStatus.USED)
            | (self.status == RecordStatus.NO_ANCESTRAL)
            | (self.status == RecordStatus.OTHER_ANCESTRAL)
        )

    @property
    def is_callable(self) -> np.ndarray:
        """Whether a record is a usable SNP, or a base that is known not to be one."""
        return self.is_snp | (self.status == RecordStatus.INVARIANT)

    @property
    def alt_counts(self) -> np.ndarray:
        """The copies of `alt_base`, of shape (rows, populations). Invalid for SNPs oriented by minor allele."""
        return np.where(
            self.alt_is_ancestral[:, None], self.called_counts - self.derived_counts, self.derived_counts
        )

    def iterate_segments(self) -> Iterator[tuple[str, slice]]:
        """Yield each segment's contig name and row slice."""
        return iterate_segments(self.coordinate, self.sample_layout.contigs)

    def format_location(self, row: int) -> str:
        """Format the location of `row` as CHROM:POS."""
        segment, position = divmod(int(self.coordinate[row]), SEGMENT_STRIDE)
        return f"{self.sample_layout.contigs[segment]}:{position}"


class SiteSource(Protocol):
    """A source of blocks. Unphased heterozygotes are set in `unknown_bits`; unpolarised sites count ALT as derived."""

    name: str
    contig_lengths: dict[str, int]  # of the contigs that it declares; 0 where it gives none
    polarised: bool
    ref_is_ancestral: bool
    phase_break: str  # the location of a sample's second phase set, or ""
    sample_names: list[str]  # of the selected samples of a file; empty for data in memory
    unplaced_count: int  # records without a contig or position, which are in no block

    @property
    def indexed(self) -> bool: ...

    @property
    def has_invariant_sites(self) -> bool:
        """Whether invariant bases have records too, so that a base without one was not called."""

    def read_blocks(self, region: Region) -> Iterator[SiteBlock]:
        """Yield non-empty blocks from the start of `region` to the end of its contig."""


def iterate_segments(coordinate: np.ndarray, contigs: Sequence[str]) -> Iterator[tuple[str, slice]]:
    """Yield the name in `contigs` and the row slice of each run of `coordinate` within one segment."""
    segment = coordinate // SEGMENT_STRIDE
    for first, end in pairwise([*np.flatnonzero(np.diff(segment, prepend=-1)).tolist(), len(segment)]):
        yield contigs[segment[first]], slice(first, end)


def count_bits(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Count the bits of `mask` that are set in each of the packed `rows`. Returns the shape (rows,)."""
    nonzero_bytes = np.flatnonzero(mask)
    span = slice(nonzero_bytes[0], nonzero_bytes[-1] + 1) if len(nonzero_bytes) else slice(0)
    return np.bitwise_count(rows[:, span] & mask[span]).sum(1, np.int32)


def count_sample_bits(rows: np.ndarray, sample_count: int) -> np.ndarray:
    """In how many of the packed `rows` each sample's first bit is set, of shape (sample_count,)."""
    counts = [(rows >> shift & 1).sum(0, np.int32) for shift in range(0, 8, 2)]
    return np.column_stack(counts).ravel()[:sample_count]


def mark_shared_positions(blocks: Iterable[SiteBlock]) -> Iterator[SiteBlock]:
    """Yield `blocks` with the rows of overlapping records sorted, and shared positions marked SHARED_POSITION.

    Each block is buffered until the next is read, and rows that the next block's records could precede move to it.
    """
    pending = None
    for block in blocks:
        if pending is not None:
            distance = pending.coordinate - block.span[0, 0]
            if (overlaps := (distance >= 0) & (distance < MAX_REF_LENGTH)).any():
                pending, block = pending[~overlaps], SiteBlock.concatenate_blocks([pending[overlaps], block])
            if len(pending):
                yield _mark_block_shared_positions(pending)
        pending = block
    if pending is not None:
        yield _mark_block_shared_positions(pending)


def _mark_block_shared_positions(sites: SiteBlock) -> SiteBlock:
    """A row keeps its status if the other rows at its position are filtered or have no ALT allele in the samples."""
    if (np.diff(sites.coordinate) > 0).all():
        return sites
    if (np.diff(sites.span[:, 0]) >= 0).all():  # the records are sorted
        sites = sites[np.argsort(sites.coordinate, kind="stable")]
    group = np.cumsum(np.diff(sites.coordinate, prepend=-1) != 0)
    is_variant = ~np.isin(
        sites.status, (RecordStatus.INVARIANT, RecordStatus.FILTERED, RecordStatus.EXTRA_ALLELE)
    )
    is_carried = is_variant & (~sites.is_snp | sites.alt_counts.any(1))
    variant_count, carried_count = (np.bincount(group, mask)[group] for mask in (is_variant, is_carried))
    shared_mask = is_variant & (np.where(is_carried, carried_count, variant_count) > 1)
    return replace(sites, status=np.where(shared_mask, np.uint8(RecordStatus.SHARED_POSITION), sites.status))
