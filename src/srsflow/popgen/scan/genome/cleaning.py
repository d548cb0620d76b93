"""Remove from a packed genome what no neutral model describes: relatives, outliers, inversions and duplications."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.popgen.io.mask import merge_intervals
from srsflow.popgen.scan.genome.dosages import find_common_sites, standardise_dosages, unpack_dosages
from srsflow.popgen.scan.genome.duplications import (
    compute_max_depth,
    find_heterozygous_clusters,
    find_high_depth_runs,
)
from srsflow.popgen.scan.genome.genotypes import PackedGenotypes, SampleSpec
from srsflow.popgen.scan.genome.inversions import LinkageBackground, find_linkage_blocks
from srsflow.popgen.scan.genome.packing import (
    MAX_TARGET_HAPLOTYPES,
    MIN_TARGET_HAPLOTYPES,
    MONOMORPHIC_STATUS,
    USED_STATUS,
    ContigRecord,
    PackedGenome,
    pack_haplotype_words,
    select_evenly,
    write_packed_genome,
)
from srsflow.popgen.scan.genome.sample_filter import PairSums, find_exclusions
from srsflow.utils.files import StrPath

EXCLUSION_COLUMNS = ["sample", "reason", "value", "relative", "excluded"]
ARTIFACT_COLUMNS = ["chrom", "start", "end", "type", "snps", "frequency"]
INVERSION, DUPLICATION = "inversion", "collapsed_duplication"
ARTIFACT_MARGIN = 0.1  # of its length on each side, since its outermost SNPs lie inside its breakpoints
MAX_UNCLEANED_HAPLOTYPES = (
    2 * MAX_TARGET_HAPLOTYPES
)  # to pack, so that others can replace the excluded individuals
MAX_KINSHIP_SNP_COUNT, BLOCK_SNP_COUNT = 200_000, 10_000
BACKGROUND_SNP_COUNT, MIN_COMMON_MAF = 5000, 0.1
MIN_ADJACENT_R2, MIN_LINKAGE_Z_SCORE, MIN_PAIR_COUNT = 0.005, 3, 100


def find_sample_exclusions(genome: PackedGenome) -> pd.DataFrame:
    """Return a row for each outlier, duplicate and close relative to exclude from the target of `genome`."""
    sample, rows = genome.sample, []
    if genome.contig_entries:
        haplotype_names = Counter(tuple(entry["names"]) for entry in genome.contig_entries).most_common(1)[0][
            0
        ]
        names = list(dict.fromkeys(haplotype_names))
        entries = [entry for entry in genome.contig_entries if set(entry["names"]) == set(names)]
        step = sum(entry["snps"] for entry in entries) // MAX_KINSHIP_SNP_COUNT + 1

        def iterate_blocks() -> Iterator[np.ndarray]:
            for entry in entries:
                genotypes = genome.load_record(entry).genotypes
                columns = pd.Series(range(len(entry["names"])), entry["names"]).groupby(level=0).min()[names]
                indices = np.arange(0, entry["snps"], step)
                for block in np.array_split(indices, len(indices) // BLOCK_SNP_COUNT + 1):
                    yield unpack_dosages(genotypes.select_sites(block), sample)[
                        :, columns // (1 + sample.diploid)
                    ]

        snp_count = sum(-(-entry["snps"] // step) for entry in entries)
        sums = PairSums.from_blocks(iterate_blocks(), snp_count, len(names))
        rows = [
            (names[index], reason, round(value, 3), None if relative is None else names[relative], True)
            for index, reason, value, relative in find_exclusions(
                sums, sample.diploid, MIN_TARGET_HAPLOTYPES // (1 + sample.diploid)
            )
        ]
    return pd.DataFrame(rows, columns=EXCLUSION_COLUMNS)


def drop_artifact_peaks(peaks: pd.DataFrame, artifacts: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `peaks` whose `peak` is in none of `artifacts`, each extended by ARTIFACT_MARGIN."""
    retained_mask = np.ones(len(peaks), bool)
    for chrom, start, end in artifacts[["chrom", "start", "end"]].itertuples(index=False):
        margin = ARTIFACT_MARGIN * (end - start)
        retained_mask &= ~(
            (peaks["chrom"] == chrom) & peaks["peak"].between(start - margin, end + margin)
        ).to_numpy()
    return peaks[retained_mask].reset_index(drop=True)


class CleaningResult(NamedTuple):
    """What `clean_genome` found."""

    exclusions: pd.DataFrame  # names individuals, so it is private
    artifacts: pd.DataFrame


def clean_genome(
    genome: PackedGenome,
    genotype_path: StrPath,
    index_path: StrPath,
    keep_all_samples: bool = False,
    keep_artifacts: bool = False,
) -> CleaningResult:
    """Write `genome` to `genotype_path` and `index_path`, as `pack_genotypes` does, with up to MAX_TARGET_HAPLOTYPES.

    Outliers, duplicates and close relatives are left out unless `keep_all_samples`. The SNPs and bases of inversions
    and collapsed duplications are left out unless `keep_artifacts`.
    """
    exclusions = find_sample_exclusions(genome).assign(excluded=not keep_all_samples)
    excluded_names = set() if keep_all_samples else set(exclusions["sample"])
    status_counts = genome.status_counts.copy()
    snp_count, artifacts = status_counts.pop(USED_STATUS, 0), []
    depths = [np.empty(0)]
    contig_backgrounds: dict[tuple[str, ...], list[LinkageBackground]] = {}
    for entry in genome.contig_entries:
        record = _select_individuals(genome.load_record(entry), excluded_names)
        depths.append(record.depth_bins[2])
        contig_backgrounds.setdefault(record.names, []).append(
            LinkageBackground.from_contig(
                record.genotypes, record.sample, snp_count // BACKGROUND_SNP_COUNT + 1
            )
        )
    max_depth = compute_max_depth(np.concatenate(depths))
    backgrounds = {
        names: LinkageBackground(*map(np.concatenate, zip(*parts, strict=True)))
        for names, parts in contig_backgrounds.items()
    }

    def iterate_records() -> Iterator[ContigRecord]:
        for entry in genome.contig_entries:
            record = _select_individuals(genome.load_record(entry), excluded_names)
            status_counts[MONOMORPHIC_STATUS] += entry["snps"] - len(record.genotypes.position)
            for artifact in _find_artifacts(record, backgrounds[record.names], snp_count, max_depth):
                artifacts.append((record.name, *artifact))
                if not keep_artifacts:
                    previous_count, record = (
                        len(record.genotypes.position),
                        _remove_interval(record, *artifact[:2]),
                    )
                    status_counts["in an inversion or a collapsed duplication"] += previous_count - len(
                        record.genotypes.position
                    )
            yield record

    write_packed_genome(
        iterate_records(), status_counts, genome.contig_lengths, genome.inbred, genotype_path, index_path
    )
    return CleaningResult(exclusions, pd.DataFrame(artifacts, columns=ARTIFACT_COLUMNS))


def _select_individuals(record: ContigRecord, excluded_names: set[str]) -> ContigRecord:
    """Drop `excluded_names` and any individuals beyond MAX_TARGET_HAPLOTYPES, and the SNPs that then do not vary."""
    names = np.array([name for name in dict.fromkeys(record.names) if name not in excluded_names])
    max_ploidy = max(Counter(record.names).values())
    retained_mask = np.isin(record.names, select_evenly(names, MAX_TARGET_HAPLOTYPES // max_ploidy))
    if retained_mask.all():
        return record
    counts = record.sample.haplotype_counts
    sample = replace(record.sample, haplotype_counts=(int(retained_mask.sum()), *counts[1:]))
    bits = np.delete(record.sample.haplotype_bits, np.flatnonzero(~retained_mask))
    alleles, called = (
        np.concatenate(
            [
                pack_haplotype_words(block.view(np.uint8), bits, sample)
                for block in np.array_split(plane, len(plane) // BLOCK_SNP_COUNT + 1)
            ]
        )
        for plane in (record.genotypes.alleles, record.genotypes.called_bits)
    )
    genotypes = record.genotypes._replace(alleles=alleles, called_bits=called)
    allele_counts, called_counts = genotypes.count_alleles(slice(None))
    return record._replace(
        genotypes=genotypes.select_sites(
            np.flatnonzero((allele_counts > 0) & (allele_counts < called_counts))
        ),
        sample=sample,
        names=tuple(np.array(record.names)[retained_mask].tolist()),
    )


def _find_artifacts(
    record: ContigRecord, background: LinkageBackground, genome_snp_count: int, max_depth: float
) -> list[tuple[int, int, str, int, float]]:
    """The rows of ARTIFACT_COLUMNS without `chrom`, by position."""
    intervals = [
        *find_heterozygous_clusters(record.genotypes, record.sample, genome_snp_count),
        *find_high_depth_runs(record.depth_bins, max_depth),
    ]
    position = record.genotypes.position
    duplications = [
        (start, end, DUPLICATION, int(np.count_nonzero((position >= start) & (position <= end))), np.nan)
        for start, end in (merge_intervals(*np.transpose(intervals)).T.tolist() if intervals else [])
    ]
    for start, end, *_ in duplications:
        record = _remove_interval(record, start, end)
    inversions: list[tuple[int, int, str, int, float]] = []
    for block in sorted(
        find_linkage_blocks(record.genotypes, record.sample, background), key=lambda block: -block.tag_count
    ):
        if block.is_inversion and not any(
            start <= block.start and block.end <= end for start, end, *_ in inversions
        ):
            inversions.append((block.start, block.end, INVERSION, block.tag_count, round(block.frequency, 3)))
    return sorted(duplications + inversions)


def _remove_interval(record: ContigRecord, start: int, end: int) -> ContigRecord:
    """Drop the SNPs and the accessible bases from position `start` to `end`, inclusive."""
    position = record.genotypes.position
    intervals = np.concatenate(
        [np.minimum(record.accessible, start - 1), np.maximum(record.accessible, end)], axis=1
    )
    return record._replace(
        genotypes=record.genotypes.select_sites(np.flatnonzero((position < start) | (position > end))),
        accessible=intervals[:, intervals[0] < intervals[1]],
    )


def find_linkage_error(genome: PackedGenome) -> str:
    """Return why `genome` supports no scan if it has one population and its adjacent SNPs are unlinked, or else ""."""
    if len(genome.sample.haplotype_counts) > 1 or genome.sample.haplotype_counts[0] < MIN_TARGET_HAPLOTYPES:
        return ""
    excess = np.concatenate(
        [
            np.empty(0),
            *(
                _compute_adjacent_excess_r2(contig.genotypes, genome.sample)
                for contig in genome.iterate_contigs()
            ),
        ]
    )
    if len(excess) < MIN_PAIR_COUNT or excess.mean() >= max(
        MIN_ADJACENT_R2, MIN_LINKAGE_Z_SCORE * excess.std() / len(excess) ** 0.5
    ):
        return ""
    return (
        f"The {genome.status_counts[USED_STATUS]:,} SNPs are unlinked: the r² of adjacent common SNPs exceeds that of "
        f"distant ones by only {max(excess.mean(), 0):.3f}. In one population, selection shows only in linked SNPs. "
        "Give denser or unpruned SNPs, or compare populations with `srsflow stats --outgroups`."
    )


def _compute_adjacent_excess_r2(genotypes: PackedGenotypes, sample: SampleSpec) -> np.ndarray:
    """Each of the first common SNPs' r² with the next, minus that with one half of them away, up to that by chance."""
    rows = find_common_sites(genotypes, sample, MIN_COMMON_MAF)[:BLOCK_SNP_COUNT]
    snps = standardise_dosages(unpack_dosages(genotypes.select_sites(rows), sample))
    adjacent, distant = (
        np.einsum("ij,ij->i", snps, np.roll(snps, step, axis=0)) ** 2 for step in (1, len(snps) // 2)
    )
    # Within one haplotype block distant SNPs are linked too, which is no evidence against linkage.
    return adjacent[1:] - min(distant.sum() / max(len(distant), 1), 3 / snps.shape[1])
