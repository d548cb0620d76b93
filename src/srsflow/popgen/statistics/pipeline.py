"""Computes all statistics over a record stream, one chunk at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_reader import GenotypeReader
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import (
    POLYPLOID,
    SEGMENT_STRIDE,
    RecordStatus,
    SiteBlock,
    count_bits,
    iterate_segments,
)
from srsflow.popgen.statistics import imputation
from srsflow.popgen.statistics.chunks import MAX_COORDINATE, SiteChunk, iterate_chunks
from srsflow.popgen.statistics.frequencies import compute_frequency_scores
from srsflow.popgen.statistics.haplotypes import compute_haplotype_scores
from srsflow.popgen.statistics.plan import StatisticsPlan
from srsflow.popgen.statistics.status_counts import (
    CALLS_SUBJECT,
    FILTER_SUBJECT,
    IMPUTED_CALL_LABEL,
    MASKED_CALL_LABELS,
    METHOD_SUBJECT,
    RECORDS_SUBJECT,
    StatusCounts,
    count_statuses,
)
from srsflow.popgen.statistics.windows import compute_window_statistics
from srsflow.utils.parallel import create_progress_bar, resolve_thread_count, stream_in_threads

MAX_CONCURRENT_CHUNKS = 6  # the reader cannot saturate more threads, and each chunk needs memory


@dataclass(frozen=True)
class StatisticRows:
    """Table rows. Row i is on `contigs[contig_indices[i]]`."""

    contigs: list[str]
    contig_indices: np.ndarray
    columns: dict[str, np.ndarray]
    reasons: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_segments(
        cls, segment: np.ndarray, sites: SiteBlock, *content: dict[str, np.ndarray]
    ) -> StatisticRows:
        """Build rows from their `segment` indices in `sites`. `content` is the columns and any reasons."""
        unique_segments, contig = np.unique(segment, return_inverse=True)
        return cls([sites.sample_layout.contigs[index] for index in unique_segments], contig, *content)


@dataclass(frozen=True)
class ChunkResult:
    """One chunk's results."""

    sites: StatisticRows  # pos, daf and the statistics
    windows: StatisticRows | None
    status_counts: StatusCounts
    haplotype_counts: list[int]  # by population


@dataclass
class StatisticsPipeline:
    """Scores the records of `reader`. `status_counts` and `haplotype_counts` update as `score_region` is consumed."""

    reader: GenotypeReader
    populations: Sequence[str]
    genetic_map: GeneticMap
    plan: StatisticsPlan
    threads: int | None = None
    status_counts: StatusCounts = field(default_factory=Counter)
    haplotype_counts: dict[str, int] = field(default_factory=dict)

    def score_region(self, region: Region) -> Iterator[ChunkResult]:
        """Yield the result of each chunk of `region`, in order."""
        stream = self._validate_constant_ploidy(iterate_chunks(self.reader, region, self.plan), region)
        worker_count = min(resolve_thread_count(self.threads), MAX_CONCURRENT_CHUNKS)
        with create_progress_bar(unit=" sites", unit_scale=True) as progress_bar:
            for chunk_result in stream_in_threads(
                partial(self._score_chunk, region=region), stream, worker_count
            ):
                self.status_counts.update(chunk_result.status_counts)
                if chunk_result.sites.contigs:
                    self.haplotype_counts = self.haplotype_counts or dict(
                        zip(self.populations, chunk_result.haplotype_counts, strict=True)
                    )
                progress_bar.update(len(chunk_result.sites.contig_indices))
                yield chunk_result

    def impute_alleles(self, snps: SiteBlock) -> np.ndarray:
        """Return the packed sequences of `snps` for the haplotype statistics: see `imputation.impute_alleles`."""
        population_count = self.plan.haplotype_population_count
        if any(
            POLYPLOID in snps.sample_layout.get_ploidies(population) for population in range(population_count)
        ):
            raise InputError(
                f"{self.reader.name}, by {snps.format_location(-1)}: a sample has more than two alleles, "
                "although the file starts with none. Choose a region, or --statistics that need no haplotypes."
            )
        return (
            imputation.impute_alleles(snps, population_count, self.plan.phased, self.plan.max_gap)
            if population_count
            else snps.alleles
        )

    def _validate_constant_ploidy(self, stream: Iterator[SiteChunk], region: Region) -> Iterator[SiteChunk]:
        """Yield `stream`, rejecting a ploidy change inside `region`. One outside it only ends the data."""
        first_segments: dict[str, int] = {}
        for chunk in stream:
            sites = chunk.sites
            for segment in np.unique(
                sites.coordinate[chunk.compute_scored_mask(region) & sites.is_snp] // SEGMENT_STRIDE
            ).tolist():
                if first_segments.setdefault(sites.sample_layout.contigs[segment], segment) != segment:
                    raise InputError(
                        f"{self.reader.name}, {sites.sample_layout.ploidy_changes[segment]}. Choose a region "
                        "with one ploidy, such as chrX without its pseudoautosomal ends."
                    )
            yield chunk

    def _score_chunk(self, chunk: SiteChunk, region: Region) -> ChunkResult:
        plan, scored_mask, is_snp = self.plan, chunk.compute_scored_mask(region), chunk.sites.is_snp
        status = self._classify_records(chunk.sites)
        status_counts = self._count_records(chunk.sites, status, scored_mask)
        snps, has_row = chunk.sites[is_snp], (scored_mask & (status == RecordStatus.USED))[is_snp]
        sequences, windows = self.impute_alleles(snps) if len(snps) else snps.alleles, None
        if plan.windows:
            segment, columns = compute_window_statistics(chunk, snps, sequences, self.reader, region, plan)
            windows = StatisticRows.from_segments(segment, snps, columns)
        sites = snps
        if not (usable := snps.status == RecordStatus.USED).all():
            sites, sequences, has_row = snps[usable], sequences[usable], has_row[usable]
        # Only the last chunk is multithreaded: until then, concurrent chunks use the cores.
        threads = self.threads if chunk.end == MAX_COORDINATE else 1
        interpolate_centimorgans = partial(self._interpolate_centimorgans, sites.sample_layout.contigs)
        scores = compute_haplotype_scores(sites, sequences, has_row, interpolate_centimorgans, plan, threads)
        scores |= compute_frequency_scores(sites, has_row, plan)
        segment, position = np.divmod(sites.coordinate[has_row], SEGMENT_STRIDE)
        columns = {"pos": position, "daf": sites.derived_counts[has_row, 0] / sites.called_counts[has_row, 0]}
        reasons = {}
        for name in plan.statistics:
            columns[name], reasons[name] = scores[name][0], scores[name][1].astype(np.int8)
            status_counts += count_statuses(name, reasons[name])
        status_counts += Counter({(METHOD_SUBJECT, note): len(position) for note in plan.notes})
        haplotype_counts = list(map(len, sites.sample_layout.haplotype_bits))
        return ChunkResult(
            StatisticRows.from_segments(segment, sites, columns, reasons),
            windows,
            status_counts,
            haplotype_counts,
        )

    def _classify_records(self, sites: SiteBlock) -> np.ndarray:
        derived, called = sites.derived_counts, sites.called_counts
        monomorphic, only_in_outgroups = ~derived.any(1), derived[:, 0] == 0
        if self.plan.includes_outgroup_snps:
            monomorphic, only_in_outgroups = (
                monomorphic | (derived == called).all(1),
                np.zeros_like(only_in_outgroups),
            )
        return np.select(
            [sites.status != RecordStatus.USED, called[:, 0] == 0, monomorphic, only_in_outgroups],
            [sites.status, RecordStatus.NOT_CALLED, RecordStatus.MONOMORPHIC, RecordStatus.NOT_IN_TARGET],
        )

    def _count_records(self, sites: SiteBlock, status: np.ndarray, scored_mask: np.ndarray) -> StatusCounts:
        status_counts = count_statuses(RECORDS_SUBJECT, status[scored_mask])
        status_counts.update(
            (FILTER_SUBJECT, text)
            for text in sites.filter_text[scored_mask & (status == RecordStatus.FILTERED)]
        )
        counts = dict(zip(MASKED_CALL_LABELS, sites.masked_call_counts[scored_mask].sum(0), strict=True))
        if self.plan.haplotype_population_count and not self.plan.drop_missing and sites.unknown_bits.any():
            sample_layout = sites.sample_layout
            samples = sample_layout.pack_bits(
                np.concatenate(
                    list(map(sample_layout.get_first_bits, range(self.plan.haplotype_population_count)))
                )
            )
            counts[IMPUTED_CALL_LABEL] = count_bits(sites.unknown_bits, samples)[
                scored_mask & (status == RecordStatus.USED)
            ].sum()
        return status_counts + Counter(
            {(CALLS_SUBJECT, outcome): int(count) for outcome, count in counts.items()}
        )

    def _interpolate_centimorgans(self, contigs: list[str], coordinate: np.ndarray) -> np.ndarray:
        position, distance = coordinate % SEGMENT_STRIDE, np.empty(len(coordinate))
        for contig, rows in iterate_segments(coordinate, contigs):
            distance[rows] = self.genetic_map.interpolate_centimorgans(contig, position[rows])
        return distance
