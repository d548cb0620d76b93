"""Site sources for genotypes in memory: arrays, or a tree sequence interpreted like its VCF."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from srsflow.errors import InputError, suggest_name
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import POLYPLOID, RecordStatus, SampleLayout, SiteBlock, count_bits

if TYPE_CHECKING:
    import tskit

BLOCK_ALLELE_COUNT = 1 << 20


@dataclass(frozen=True)
class Genotypes:
    """One contig. `calls` is (sites, individuals, ploidy): 0 is ancestral, 1 derived and -1 missing."""

    position: np.ndarray
    calls: np.ndarray
    populations: Sequence[str] | None = None  # of each individual
    phased: bool = True
    length: int = 0
    contig: str = "1"


class InMemorySource:
    """Base class of single-contig sources. `sample_counts` has the number of individuals in each population."""

    name: str
    recurrent_mask: np.ndarray  # the sites that may have an allele index above 1
    indexed = polarised = phased = True
    ref_is_ancestral, has_invariant_sites, phase_break, unplaced_count = False, False, "", 0

    def __init__(
        self, contig: str, length: int, position: np.ndarray, sample_counts: list[int], ploidy: int
    ) -> None:
        self.contig, self.contig_lengths, self.position = contig, {contig: length}, position
        self.sample_names: list[str] = []
        self.sample_layout = SampleLayout(
            np.full(sum(sample_counts), min(ploidy, POLYPLOID)), np.cumsum([0, *sample_counts]), [contig]
        )

    def get_selected_calls(self, rows: range) -> np.ndarray:
        """Return the allele indices of the selected samples at `rows`, of shape (sites, individuals, ploidy)."""
        raise NotImplementedError

    def get_all_calls(self, row: int) -> np.ndarray:
        """Return the allele indices of all samples at site `row`, including unselected samples."""
        raise NotImplementedError

    def read_blocks(self, region: Region) -> Iterator[SiteBlock]:
        """Yield blocks from the start of `region` to the end of the contig."""
        if not region.includes_contig(self.contig):
            raise InputError(
                f"There is only the contig '{self.contig}' in {self.name}, not '{region.contig}'."
            )
        block_size = max(BLOCK_ALLELE_COUNT // (2 * len(self.sample_layout.ploidy)), 64)
        for first in range(np.searchsorted(self.position, region.start), len(self.position), block_size):
            rows = range(first, min(first + block_size, len(self.position)))
            yield self._build_block(
                self.position[first : rows.stop], self.get_selected_calls(rows), self._find_multiallelic(rows)
            )

    def _find_multiallelic(self, rows: range) -> np.ndarray:
        """A mask of the sites at which the samples have several ALT alleles, as a VCF of all of them would show."""
        mask = np.zeros(len(rows), bool)
        for index in np.flatnonzero(self.recurrent_mask[rows.start : rows.stop]):
            calls = self.get_all_calls(rows[index])
            mask[index] = len(np.unique(calls[calls > 0])) > 1
        return mask

    def _build_block(
        self, position: np.ndarray, calls: np.ndarray, multiallelic_mask: np.ndarray
    ) -> SiteBlock:
        sample_layout, ploidy = self.sample_layout, calls.shape[2]
        alt_count = np.maximum(calls.max((1, 2)), 1)
        status = np.where(multiallelic_mask, RecordStatus.MULTIALLELIC, RecordStatus.USED).astype(np.uint8)
        alt_index = np.ones(len(calls), np.uint8)
        if (unused_alt := (alt_count > 1) & ~multiallelic_mask).any():
            calls[unused_alt], alt_count[unused_alt] = np.minimum(calls[unused_alt], 1), 1
        if (alt_count > 1).any():  # a row for each ALT allele
            rows = np.repeat(np.arange(len(calls)), alt_count)
            alt_index = (np.arange(len(rows)) - np.searchsorted(rows, rows) + 1).astype(np.uint8)
            position, calls = position[rows], calls[rows]
            status = np.where(alt_index > 1, np.uint8(RecordStatus.EXTRA_ALLELE), status[rows])
            split_mask = alt_count[rows] > 1
            calls[split_mask] = np.where(
                calls[split_mask] < 0,
                calls[split_mask],
                calls[split_mask] == alt_index[split_mask, None, None],
            )
        called = np.tile(ploidy * np.diff(sample_layout.population_bounds), (len(calls), 1))
        alleles = _pack_calls(calls)
        unknown = np.zeros_like(alleles)
        if calls.min() < 0:
            missing = calls.min(2, keepdims=True) < 0
            calls, unknown = np.where(missing, 0, calls), _pack_calls(missing)
            called -= ploidy * np.add.reduceat(missing[..., 0], sample_layout.population_bounds[:-1], 1, int)
            alleles &= ~unknown
        masks = [sample_layout.pack_bits(members) for members in sample_layout.haplotype_bits]
        if ploidy > 2:
            derived = np.add.reduceat(calls.sum(2), sample_layout.population_bounds[:-1], 1)
        else:
            derived = np.column_stack([count_bits(alleles, mask) for mask in masks])
        heterozygous_bits = sample_layout.find_heterozygotes(alleles)
        heterozygous = np.column_stack([count_bits(heterozygous_bits, mask) for mask in masks])
        unphased = np.zeros_like(heterozygous)
        if not self.phased:
            unphased, unknown = heterozygous, unknown | heterozygous_bits | heterozygous_bits << 1
        remaining_fields = (
            np.zeros((len(calls), 3), np.int32),
            np.empty(len(calls), object),
            np.column_stack([position, position]),
            alt_index,
            np.zeros(len(calls), bool),
        )
        return SiteBlock(
            sample_layout,
            position,
            status,
            alleles,
            unknown,
            derived,
            called,
            heterozygous,
            unphased,
            *remaining_fields,
        )


def _pack_calls(calls: np.ndarray) -> np.ndarray:
    pairs = np.broadcast_to(calls[..., :2], (*calls.shape[:2], 2))
    return np.packbits(pairs.reshape(len(calls), -1) != 0, axis=1, bitorder="little")


class ArraySource(InMemorySource):
    name = "the arrays"

    def __init__(self, data: Genotypes, populations: Sequence[str]) -> None:
        self.all_calls, self.phased = np.asarray(data.calls), data.phased
        position = np.asarray(data.position, np.int64)
        labels = np.asarray(
            [""] * self.all_calls.shape[1] if data.populations is None else data.populations, str
        )
        if self.all_calls.ndim != 3 or self.all_calls.shape[:2] != (len(position), len(labels)):
            raise InputError(
                f"calls must have the shape (sites, individuals, ploidy), with sites={len(position)} and "
                f"individuals={len(labels)}, but has the shape {self.all_calls.shape}."
            )
        if (np.diff(position, prepend=0) < 0).any():
            raise InputError("The positions must be sorted, and not negative.")
        groups = _select_groups(
            {name: np.flatnonzero(labels == name) for name in set(labels)}, populations, self.name
        )
        self.sample_indices = np.concatenate(groups)
        super().__init__(data.contig, data.length, position, list(map(len, groups)), self.all_calls.shape[2])
        self.recurrent_mask = self.all_calls.max((1, 2), initial=0) > 1

    def get_all_calls(self, row: int) -> np.ndarray:
        """Return the calls at site `row`, of shape (all individuals, ploidy)."""
        return self.all_calls[row]

    def get_selected_calls(self, rows: range) -> np.ndarray:
        """Return a copy of the calls at `rows`, of shape (sites, selected individuals, ploidy)."""
        return self.all_calls[rows.start : rows.stop].take(self.sample_indices, axis=1)


class TreeSequenceSource(InMemorySource):
    name = "the tree sequence"

    def __init__(self, tree_sequence: tskit.TreeSequence, populations: Sequence[str]) -> None:
        import tskit

        nodes_by_population = {
            population.metadata.get("name", str(population.id))
            if isinstance(population.metadata, dict)
            else str(population.id): nodes
            for population in tree_sequence.populations()
            if len(nodes := tree_sequence.samples(population.id))
        }
        groups = (
            _select_groups(nodes_by_population, populations, self.name)
            if populations
            else [tree_sequence.samples()]
        )
        groups = [nodes[np.argsort(tree_sequence.nodes_individual[nodes], kind="stable")] for nodes in groups]
        nodes = np.concatenate(groups)
        individuals, node_counts = np.unique(tree_sequence.nodes_individual[nodes], return_counts=True)
        self.ploidy = (
            int(node_counts[0])
            if individuals[0] != tskit.NULL and (node_counts == node_counts[0]).all()
            else 1
        )
        self.variant, self.all_samples_variant = (
            tskit.Variant(tree_sequence, nodes),
            tskit.Variant(tree_sequence),
        )
        position = tree_sequence.sites_position.round().astype(np.int64)
        individual_counts = [len(group) // self.ploidy for group in groups]
        super().__init__("1", int(tree_sequence.sequence_length), position, individual_counts, self.ploidy)
        self.recurrent_mask = np.bincount(tree_sequence.mutations_site, minlength=len(position)) > 1

    def get_all_calls(self, row: int) -> np.ndarray:
        """Decode site `row` for all sample nodes. The result is overwritten by the next call."""
        self.all_samples_variant.decode(row)
        return self.all_samples_variant.genotypes

    def get_selected_calls(self, rows: range) -> np.ndarray:
        """Decode `rows` to allele indices of shape (sites, selected individuals, ploidy)."""
        calls = np.empty((len(rows), len(self.variant.samples)), np.int8)
        for row, site in enumerate(rows):
            self.variant.decode(site)
            calls[row] = self.variant.genotypes
        return calls.reshape(len(rows), -1, self.ploidy)


def _select_groups(
    groups: Mapping[str, np.ndarray], populations: Sequence[str], source: str
) -> list[np.ndarray]:
    """Return the indices of each of `populations`, or of all samples as one group if it is empty."""
    for name in populations:
        if name not in groups:
            raise InputError(
                f"There are no samples of a population '{name}' in {source}. {suggest_name(name, groups)}"
            )
    return [groups[name] for name in populations] or [np.sort(np.concatenate(list(groups.values())))]
