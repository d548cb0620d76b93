"""Read the VCFs once and store their genotypes bit-packed, so that later passes over the genome are fast."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_reader import GenotypeReader
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.mask import AccessibilityMask, count_interval_bases, merge_intervals
from srsflow.popgen.io.region import MAX_POSITION, MissingContigError, Region, normalise_contig_name
from srsflow.popgen.io.sites import POLYPLOID, SEGMENT_STRIDE, RecordStatus, SiteBlock
from srsflow.popgen.io.vcf.depths import NO_DEPTH_BINS, read_depth_bins
from srsflow.popgen.scan.genome.genotypes import (
    PackedContig,
    PackedGenotypes,
    SampleSpec,
    swap_haplotype_bits,
)
from srsflow.popgen.statistics.status_counts import RECORD_STATUS_LABELS
from srsflow.utils.files import StrPath, write_atomically

# Pairwise statistics are quadratic in the sample size, and larger samples add little power.
MAX_TARGET_HAPLOTYPES, MAX_OUTGROUP_HAPLOTYPES = 256, 64
MIN_TARGET_HAPLOTYPES = 12
MIN_CONTIG_SNP_COUNT = 20
MIN_POLARISED_FRACTION = 0.2  # of the SNPs; below it the sample is treated as unpolarised
USED_STATUS, MONOMORPHIC_STATUS = "used", "does not vary among the samples used"
ALL_BASES = np.array([[0], [MAX_POSITION]])


class ContigRecord(NamedTuple):
    """A contig as it is stored."""

    name: str
    genotypes: PackedGenotypes
    accessible: (
        np.ndarray
    )  # (2, intervals): the 0-based, half-open intervals that could have a SNP, before any mask
    depth_bins: np.ndarray  # as from `read_depth_bins`
    sample: SampleSpec
    names: tuple[str, ...]  # the individual of each of the target's haplotypes
    available_count: int  # the target's haplotypes in the file


class Subsample(NamedTuple):
    sample: SampleSpec
    names: tuple[str, ...]
    available_count: int


def pack_genotypes(
    reader: GenotypeReader,
    regions: Sequence[Region],
    genotype_path: StrPath,
    index_path: StrPath,
    max_target_haplotypes: int = MAX_TARGET_HAPLOTYPES,
) -> None:
    """Pack the SNPs of `reader` in `regions`, with up to `max_target_haplotypes` of the target.

    `genotype_path` and `index_path` are as for `write_packed_genome`.
    """
    status_counts: Counter[str] = Counter()
    if Region() in regions:
        status_counts["unplaced: chromosome 0 or position 0"] = reader.source.unplaced_count

    def iterate_records() -> Iterator[ContigRecord]:
        for region in regions:
            depth_bins = read_depth_bins(Path(reader.name), region) if reader.source.sample_names else {}
            all_blocks = _iterate_blocks(reader, region, status_counts, max_target_haplotypes)
            for (name, _), group in groupby(all_blocks, key=lambda block: block[0]):
                _, subsamples, blocks, intervals = zip(*group, strict=True)
                # A sample's ploidy is unknown until its first call, so use the last block's specification.
                matching_blocks = [
                    block
                    for block, subsample in zip(blocks, subsamples, strict=True)
                    if subsample.sample == subsamples[-1].sample
                ]
                joined = PackedGenotypes(*map(np.concatenate, zip(*matching_blocks, strict=True)))
                status_counts["before a sample's first call shows its ploidy"] += sum(
                    len(block.position) for block in blocks
                ) - len(joined.position)
                yield ContigRecord(
                    name,
                    joined,
                    merge_intervals(*np.concatenate(intervals, axis=1)),
                    depth_bins.get(name, NO_DEPTH_BINS),
                    *subsamples[-1],
                )

    write_packed_genome(
        iterate_records(), status_counts, reader.contig_lengths, reader.inbred[0], genotype_path, index_path
    )


def write_packed_genome(
    records: Iterable[ContigRecord],
    status_counts: Counter[str],
    contig_lengths: dict[str, int],
    inbred: bool,
    genotype_path: StrPath,
    index_path: StrPath,
) -> None:
    """Write the arrays of `records` consecutively to `genotype_path`, and their offsets as JSON to `index_path`.

    The index also gets `contig_lengths`, `inbred`, and the `status_counts` of the records that are left out, which
    iterating `records` may update. Both files have data of individuals.
    """
    contigs, name_list_indices = [], dict[tuple[str, ...], int]()
    with write_atomically(genotype_path) as temporary, temporary.open("wb") as file:
        for record in records:
            position = record.genotypes.position
            if len(position) < MIN_CONTIG_SNP_COUNT:
                status_counts[f"on a contig with fewer than {MIN_CONTIG_SNP_COUNT} SNPs"] += len(position)
                continue
            contigs.append(
                {
                    "name": record.name,
                    "start": int(position[0]),
                    "end": int(position[-1]),
                    "polarised": int(record.genotypes.polarised_mask.sum()),
                    "snps": len(position),
                    "offset": file.tell(),
                    "sample": record.sample.to_json(),
                    "available": record.available_count,
                    "name_list": name_list_indices.setdefault(record.names, len(name_list_indices)),
                }
            )
            for array in (*record.genotypes, record.accessible, record.depth_bins):
                np.save(file, array)
    with write_atomically(index_path) as temporary:
        content = {
            "contigs": contigs,
            "account": +status_counts,
            "lengths": contig_lengths,
            "inbred": inbred,
            "name_lists": list(name_list_indices),
        }
        temporary.write_text(json.dumps(content))


def _iterate_blocks(
    reader: GenotypeReader, region: Region, status_counts: Counter[str], max_target_haplotypes: int
) -> Iterator[tuple[tuple[str, int], Subsample, PackedGenotypes, np.ndarray]]:
    """Yield `((contig, segment index), subsample, SNPs, accessible intervals)` for each segment of each block."""
    pending_intervals: dict[int, list[np.ndarray]] = {}  # by segment; a block of a gVCF may have no SNP
    with suppress(MissingContigError):
        for sites in reader.read_blocks(region):
            in_region = (sites.position >= region.start) & (sites.position <= region.end)
            for code, count in enumerate(
                np.bincount(
                    sites.status[in_region & ~sites.is_snp & (sites.status != RecordStatus.EXTRA_ALLELE)]
                )
            ):
                status_counts[RECORD_STATUS_LABELS[RecordStatus(code)]] += int(count)
            if reader.source.has_invariant_sites:
                for _, rows in sites.iterate_segments():
                    segment = int(sites.coordinate[rows.start]) // SEGMENT_STRIDE
                    pending_intervals.setdefault(segment, []).append(_find_called_intervals(sites[rows]))
            snps = sites[in_region & sites.is_snp]
            if len(snps):
                subsample, genotypes = _subsample_genotypes(reader, snps, max_target_haplotypes)
                allele_counts, called_counts = genotypes.count_alleles(slice(None))
                is_polymorphic = (allele_counts > 0) & (allele_counts < called_counts)
                status_counts[MONOMORPHIC_STATUS] += int(np.count_nonzero(~is_polymorphic))
                for name, rows in snps.iterate_segments():
                    segment = int(snps.coordinate[rows.start]) // SEGMENT_STRIDE
                    yield (
                        (name, segment),
                        subsample,
                        genotypes.select_sites(rows.start + np.flatnonzero(is_polymorphic[rows])),
                        np.concatenate(pending_intervals.pop(segment, [ALL_BASES]), axis=1),
                    )
            if sites.position[-1] > region.end:
                return


def _find_called_intervals(sites: SiteBlock) -> np.ndarray:
    """The bases of one segment that have a SNP, or at least half of the target's calls. Shape: (2, intervals)."""
    is_called = 2 * sites.called_counts[:, 0] >= len(sites.sample_layout.haplotype_bits[0])
    first, last = sites.span[sites.is_snp | (sites.is_callable & is_called)].T % SEGMENT_STRIDE
    return merge_intervals(first - 1, last) if len(first) else ALL_BASES[:, :0]


def select_evenly(items: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced `items`."""
    return items[np.linspace(0, len(items) - 1, min(len(items), max_count)).astype(int)]


def pack_haplotype_words(plane: np.ndarray, bits: np.ndarray, sample: SampleSpec) -> np.ndarray:
    """Return the `bits` of each row of the uint8 array `plane`, as uint64 words in the layout of `sample`."""
    unpacked = np.zeros((len(plane), 64 * sample.word_slices[-1].stop), np.uint8)
    unpacked[:, sample.haplotype_bits] = np.unpackbits(plane, axis=1, bitorder="little").take(bits, axis=1)
    return np.packbits(unpacked, axis=1, bitorder="little").view(np.uint64)


def _subsample_genotypes(
    reader: GenotypeReader, sites: SiteBlock, max_target_haplotypes: int
) -> tuple[Subsample, PackedGenotypes]:
    """Subsample evenly spaced individuals of each population; only diploids if ploidy is mixed and phase unknown."""
    layout, selected_bits, available_counts = sites.sample_layout, [], []
    if (layout.ploidy == POLYPLOID).any():
        raise InputError(
            f"{reader.name}, {sites.format_location(0)}: ploidy is above 2, but a scan supports only haploids and "
            "diploids. `srsflow stats` supports any ploidy."
        )
    phased = reader.phased or bool((layout.ploidy <= 1).all())
    for population, (first, stop) in enumerate(pairwise(layout.population_bounds)):
        ploidy = layout.ploidy[first:stop].astype(int)
        individuals = np.flatnonzero(ploidy >= (1 if phased else 2))
        available_counts.append(int(ploidy[individuals].sum()))
        max_individuals = (MAX_OUTGROUP_HAPLOTYPES if population else max_target_haplotypes) // ploidy.max()
        individuals = select_evenly(individuals, max_individuals)
        individual_bits = 2 * (first + individuals)[:, None] + [0, 1]
        selected_bits.append(individual_bits[np.arange(2) < ploidy[individuals, None]])
    diploid = not phased or layout.get_ploidies(0) == {2}
    sample = SampleSpec(tuple(map(len, selected_bits)), phased, reader.polarised, diploid)
    bits = np.concatenate(selected_bits)
    called = pack_haplotype_words(~sites.unknown_bits, bits, sample)
    if not phased:  # a half-called genotype counts as missing
        called &= swap_haplotype_bits(called)
    polarised = (sites.status == RecordStatus.USED) & reader.polarised
    sample_names = reader.source.sample_names or range(len(layout.ploidy))
    names = tuple(str(sample_names[bit // 2]) for bit in selected_bits[0])
    alleles = pack_haplotype_words(sites.alleles, bits, sample) & called
    return Subsample(sample, names, available_counts[0]), PackedGenotypes(
        sites.position, alleles, called, polarised
    )


class PackedGenome:
    """The output of `pack_genotypes`: genotype `files` and their `indexes`, with an optional BED `mask` and `maps`.

    A neutral model applies to one `SampleSpec`, so only contigs with the one that covers the most SNPs are scanned.
    """

    def __init__(
        self,
        files: Sequence[StrPath],
        indexes: Sequence[StrPath],
        mask: StrPath | None = None,
        maps: Sequence[StrPath] = (),
        map_unit: str | None = None,
    ) -> None:
        contents = [json.loads(Path(index).read_bytes()) for index in indexes]
        entries = [
            entry
            | {
                "file": file,
                "sample": SampleSpec.from_json(entry["sample"]),
                "names": name_lists[entry["name_list"]],
            }
            for file, content in zip(files, contents, strict=True)
            for name_lists in [list(map(tuple, content["name_lists"]))]
            for entry in content["contigs"]
        ]
        _reject_overlaps(entries)
        self.status_counts: Counter[str] = sum(
            (Counter(content["account"]) for content in contents), Counter()
        )
        self.inbred = any(content["inbred"] for content in contents)
        self.mask = AccessibilityMask(mask) if mask else None
        self.contig_lengths = {
            name: length for content in contents for name, length in content["lengths"].items()
        }
        self.genetic_map = GeneticMap(maps, self.contig_lengths, map_unit) if maps else None
        snp_counts: Counter[SampleSpec] = Counter()
        for entry in entries:
            snp_counts[entry["sample"]] += entry["snps"]
        self.sample = snp_counts.most_common(1)[0][0] if snp_counts else SampleSpec((0,), False, False)
        self.contig_entries, map_error = [], None
        for entry in entries:
            status = "on a contig with another ploidy, sample size, phase or polarity, which needs a scan of its own"
            if entry["sample"] == self.sample:
                try:
                    if self.genetic_map:
                        self.genetic_map.interpolate_centimorgans(entry["name"], np.zeros(1))
                    status = USED_STATUS
                    self.contig_entries.append(entry)
                except InputError as error:
                    status, map_error = "on a contig that the map lacks", error
            self.status_counts[status] += entry["snps"]
        if map_error and not self.contig_entries:
            raise map_error
        # A header may declare ancestral alleles that are missing from the records.
        if (
            sum(entry["polarised"] for entry in self.contig_entries)
            < MIN_POLARISED_FRACTION * self.status_counts[USED_STATUS]
        ):
            self.sample = replace(self.sample, polarised=False)
        # Of the target, before subsampling.
        self.available_haplotype_count = self.contig_entries[0]["available"] if self.contig_entries else 0

    def load_record(self, entry: dict[str, Any]) -> ContigRecord:
        """Load the contig of `entry`, which is one of `contig_entries`."""
        with Path(entry["file"]).open("rb") as file:
            file.seek(entry["offset"])
            genotypes = PackedGenotypes(*(np.load(file) for _ in PackedGenotypes._fields))
            accessible, depth_bins = np.load(file), np.load(file)
        return ContigRecord(
            entry["name"],
            genotypes,
            accessible,
            depth_bins,
            entry["sample"],
            entry["names"],
            entry["available"],
        )

    def iterate_contigs(self, shard: slice = slice(None)) -> Iterator[PackedContig]:
        """Load and yield the contigs in the slice `shard` of `contig_entries`, one at a time."""
        for name, genotypes, accessible, *_ in map(self.load_record, self.contig_entries[shard]):
            is_restricted = self.mask or not np.array_equal(accessible, ALL_BASES)
            yield PackedContig(
                name,
                genotypes,
                partial(self._count_accessible_before, name, accessible) if is_restricted else None,
                partial(self._interpolate_morgans, name) if self.genetic_map else None,
            )

    def _count_accessible_before(
        self, contig: str, intervals: np.ndarray, position: np.ndarray
    ) -> np.ndarray:
        """Count the bases in both `intervals` and the mask, on an axis from which the masked bases are removed."""
        if not self.mask:
            return count_interval_bases(intervals, position - 1)
        return count_interval_bases(
            *(self.mask.count_bases_up_to(contig, bounds) for bounds in (intervals, position - 1))
        )

    def _interpolate_morgans(self, contig: str, position: np.ndarray) -> np.ndarray:
        assert self.genetic_map
        return self.genetic_map.interpolate_centimorgans(contig, position) / 100


def _reject_overlaps(entries: list[dict[str, Any]]) -> None:
    spans = sorted(
        (normalise_contig_name(entry["name"]), entry["start"], entry["end"], entry["name"])
        for entry in entries
    )
    for (key, _, end, _), (next_key, start, _, name) in pairwise(spans):
        if key == next_key and start <= end:
            raise InputError(
                f"`vcfs` or `region` entries overlap at {name}:{start}, so its SNPs would be counted twice."
            )
