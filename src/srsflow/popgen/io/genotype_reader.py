"""Genotypes prepared for the statistics, with phase, ploidy and polarisation inferred from the first records."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.in_memory import ArraySource, Genotypes, TreeSequenceSource
from srsflow.popgen.io.mask import AccessibilityMask
from srsflow.popgen.io.quality.frequency_filter import detect_frequency_filter, detect_snp_array
from srsflow.popgen.io.quality.pseudo_haploids import detect_pseudo_haploids, find_heterozygous_samples
from srsflow.popgen.io.quality.reference_calls import validate_reference_calls
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import (
    POLYPLOID,
    SEGMENT_STRIDE,
    RecordStatus,
    SampleLayout,
    SiteBlock,
    SiteSource,
    count_bits,
    mark_shared_positions,
)
from srsflow.utils.files import StrPath

if TYPE_CHECKING:
    import tskit

    from srsflow.popgen.io.vcf.source import VcfSource

type GenotypeInput = "StrPath | tskit.TreeSequence | Genotypes"

PREVIEW_SNP_COUNT, MAX_PREVIEW_BYTES = 20_000, 1 << 26
MAX_UNPHASED_FRACTION = 0.1  # of heterozygotes; up to this, unphased ones are missing values in phased data
MIN_COMMON_MAF = 0.1  # of the SNPs that are used to estimate inbreeding and spacing
MAX_INBRED_HETEROZYGOSITY = 0.2  # relative to the expectation under random mating
# Inferring inbreeding requires this many samples, and this many heterozygotes expected under random mating.
MIN_INBRED_SAMPLE_COUNT, MIN_EXPECTED_HETEROZYGOTES = 5, 100
MIN_SNP_INTERVAL_COUNT = 50  # required to estimate the SNP spacing
FILTER_PREVIEW_SNP_COUNT = 2000  # of all of a file's samples, to detect a frequency filter

log = logging.getLogger(__name__)


class GenotypeReader:
    """Reads `source`, inferring the data's properties from its first records so that all regions and shards agree.

    Args:
        mask: Accessible bases; records elsewhere get the status MASKED.
        unphased: Ignore phase.
        inbred: Whether each sample is an inbred line; None infers it from heterozygosity.
        haplotype_population_count: Number of leading populations whose haplotypes are used, and so need phase.
        missing_as_ref: The setting of that name. If None, a file without 0/0 calls is rejected.
        detect_filter: Computes `min_minor_count` from the first blocks.
    """

    def __init__(
        self,
        source: SiteSource,
        mask: AccessibilityMask | None,
        unphased: bool,
        inbred: bool | None,
        haplotype_population_count: int,
        missing_as_ref: bool | None = False,
        detect_filter: Callable[[list[SiteBlock]], int] | None = None,
    ) -> None:
        self.source, self.mask, self.haplotype_population_count = source, mask, haplotype_population_count
        self.name, self.contig_lengths = source.name, source.contig_lengths
        remaining_blocks = source.read_blocks(Region())
        blocks, is_complete = _read_preview(remaining_blocks, PREVIEW_SNP_COUNT)
        self._open_blocks: Iterator[SiteBlock] | None = chain(blocks, remaining_blocks)
        if not blocks:
            raise InputError(f"{self.name} has no records.")
        preview = SiteBlock.concatenate_blocks(blocks)
        preview = preview[preview.is_snp]
        self.polarised = source.polarised and not (
            is_complete and len(preview) and not (preview.status == RecordStatus.USED).any()
        )
        populations = range(preview.called_counts.shape[1])
        self.polyploid = [
            any(POLYPLOID in block.sample_layout.get_ploidies(i) for block in blocks) for i in populations
        ]
        self.inbred = _detect_inbreeding(blocks) if inbred is None else [inbred for _ in populations]
        self.inbred = [
            is_inbred and not is_polyploid
            for is_inbred, is_polyploid in zip(self.inbred, self.polyploid, strict=True)
        ]
        self._inbreeding_is_inferred = inbred is None
        self.phase_error = self._find_phase_error(preview, MAX_UNPHASED_FRACTION)
        self.phased = not (unphased or self.phase_error)
        self.snp_spacing = _estimate_snp_spacing(preview)
        self.is_snp_array = not (mask or source.has_invariant_sites) and detect_snp_array(preview)
        if missing_as_ref is None:
            validate_reference_calls(preview, self.name, source.sample_names)
        self.pseudo_haploid_mask = np.zeros(len(preview.sample_layout.ploidy), bool)
        if inbred is None and source.sample_names:
            self.pseudo_haploid_mask = detect_pseudo_haploids(preview, self.inbred, self._reread_blocks())
        self._population_bounds = preview.sample_layout.population_bounds
        if names := self.get_pseudo_haploids():
            log.info(
                "Pseudo-haploid samples are read as haploid, unless --outbred is given: %s.",
                quote_names(names),
            )
        # The minor allele count below which a filter has removed SNPs, or 0.
        self.min_minor_count = detect_filter(blocks) if detect_filter else 0

    def _reread_blocks(self) -> Iterator[SiteBlock]:
        """All blocks of the source, which is opened only when the first is requested."""
        yield from self.source.read_blocks(Region())

    def get_pseudo_haploids(self, population_count: int | None = None) -> list[str]:
        """The names of the pseudo-haploid samples in the first `population_count` populations, or in all."""
        end = self._population_bounds[: None if population_count is None else population_count + 1][-1]
        return [self.source.sample_names[sample] for sample in np.flatnonzero(self.pseudo_haploid_mask[:end])]

    def _find_phase_error(self, sites: SiteBlock, max_fraction: float, min_count: int = 0) -> str:
        """Return the location and cause of missing phase, or "" if haplotypes can be read."""
        outbred = [
            i for i, is_inbred in enumerate(self.inbred[: self.haplotype_population_count]) if not is_inbred
        ]
        unphased = sites.unphased_counts[:, outbred]
        if (
            unphased.sum(0)
            > np.maximum(max_fraction * sites.heterozygous_counts[:, outbred].sum(0), min_count)
        ).any():
            return f"{sites.format_location(int(unphased.any(1).argmax()))}: the calls are unphased"
        return self.source.phase_break if outbred else ""

    def read_blocks(self, region: Region) -> Iterator[SiteBlock]:
        """Yield blocks from the start of `region` to the end of its contig. A block may span several contigs."""
        blocks, self._open_blocks = self._open_blocks, None
        if blocks is None or region != Region():
            blocks = self.source.read_blocks(region)
        source_layout = sample_layout = None
        heterozygosity = np.zeros((2, len(self.inbred)))
        for sites in mark_shared_positions(blocks):
            if self.phased and (
                phase_error := self._find_phase_error(sites, max_fraction=0.5, min_count=100)
            ):
                raise InputError(
                    f"{self.name}, {phase_error}, although the file starts with one phase. Give --unphased (in a "
                    "config, unphased: true), or phase it all with SHAPEIT or Beagle. Phase sets that are left "
                    "over from before such phasing go with bcftools annotate -x FORMAT/PS."
                )
            if any(self.inbred) or self.pseudo_haploid_mask.any():
                heterozygosity += _count_heterozygotes(sites)
                self._validate_inbreeding(heterozygosity, sites)
                self._validate_pseudo_haploids(sites)
                if sites.sample_layout is not source_layout:
                    source_layout, is_inbred = (
                        sites.sample_layout,
                        np.repeat(self.inbred, np.diff(sites.sample_layout.population_bounds)),
                    )
                    sample_layout = replace(
                        source_layout,
                        ploidy=np.where(
                            is_inbred | self.pseudo_haploid_mask,
                            source_layout.ploidy > 0,
                            source_layout.ploidy,
                        ),
                    )
                assert sample_layout
                sites = _convert_to_haploid(sites, sample_layout, self.inbred)
            yield self._apply_mask(self._orient_alleles(self._clear_unknown_alleles(sites)))

    def _validate_inbreeding(self, heterozygosity: np.ndarray, sites: SiteBlock) -> None:
        observed, expected = heterozygosity
        outbred = (observed > expected / 2) & (expected > MIN_EXPECTED_HETEROZYGOTES) & self.inbred
        if outbred.any() and self._inbreeding_is_inferred:
            raise InputError(
                f"{self.name}: the samples look like inbred lines at the start of the file, but no longer by "
                f"{sites.format_location(-1)}. Give --inbred or --outbred (in a config, inbred: true or false)."
            )

    def _validate_pseudo_haploids(self, sites: SiteBlock) -> None:
        if not self.pseudo_haploid_mask.any():
            return
        if (
            heterozygous_mask := find_heterozygous_samples(sites[sites.is_snp]) & self.pseudo_haploid_mask
        ).any():
            raise InputError(
                f"{self.name}: sample '{self.source.sample_names[heterozygous_mask.argmax()]}' looks "
                "pseudo-haploid at the start of the file, but has heterozygous calls by "
                f"{sites.format_location(-1)}. Give --outbred (in a config, inbred: false), or put the sex "
                "chromosomes in a file of their own."
            )

    def _clear_unknown_alleles(self, sites: SiteBlock) -> SiteBlock:
        unknown = sites.unknown_bits
        if not self.phased:  # a missing call has equal bits
            heterozygous_bits = sites.sample_layout.find_heterozygotes(sites.alleles)
            unknown = unknown & ~(heterozygous_bits | heterozygous_bits << 1)
        return replace(sites, alleles=sites.alleles & ~unknown, unknown_bits=unknown)

    def _orient_alleles(self, sites: SiteBlock) -> SiteBlock:
        """Where the ancestral allele is unknown, treat the target's minor allele as derived."""
        unpolarised_mask = sites.is_snp & ((sites.status != RecordStatus.USED) | (not self.polarised))
        if not unpolarised_mask.any():
            return sites
        excess = 2 * sites.derived_counts[:, 0] - sites.called_counts[:, 0]
        tied_rows = np.flatnonzero(unpolarised_mask & (excess == 0))
        excess[tied_rows] = _get_first_homozygous_allele(sites[tied_rows])
        flipped = (unpolarised_mask & (excess > 0))[:, None]
        return replace(
            sites,
            status=sites.status
            if self.polarised
            else np.where(unpolarised_mask, np.uint8(RecordStatus.USED), sites.status),
            alleles=np.where(flipped, ~(sites.alleles | sites.unknown_bits), sites.alleles),
            derived_counts=np.where(
                flipped, sites.called_counts - sites.derived_counts, sites.derived_counts
            ),
        )

    def _apply_mask(self, sites: SiteBlock) -> SiteBlock:
        if not self.mask:
            return sites
        position = sites.position
        accessible_mask = np.concatenate(
            [self.mask.is_accessible(name, position[rows]) for name, rows in sites.iterate_segments()]
        )
        # A reference block may be only partly covered by the mask.
        is_block = (sites.status == RecordStatus.INVARIANT) & (sites.span[:, 1] > sites.span[:, 0])
        status = np.where(
            sites.is_callable & ~accessible_mask & ~is_block, np.uint8(RecordStatus.MASKED), sites.status
        )
        return replace(sites, status=status, alt_base=sites.alt_base * accessible_mask)


def open_genotypes(
    data: GenotypeInput,
    populations: Sequence[str] = (),
    samples: StrPath | None = None,
    ancestral: StrPath | None = None,
    mask: StrPath | None = None,
    *,
    unphased: bool = False,
    inbred: bool | None = None,
    haplotype_population_count: int = 2,
    require_sorted: bool = True,
    missing_as_ref: bool | None = None,
    needs_rare_alleles: bool = False,
) -> GenotypeReader:
    """Return a `GenotypeReader` of `data`: a VCF, BCF or PLINK path, a tree sequence or `Genotypes`.

    Args:
        populations: The target, then the outgroups. If empty, all samples are the target.
        samples: The table of samples and populations, for a file.
        ancestral: "info", "ref", "none" or a FASTA path. Only "none" applies to data in memory.
        mask: A BED file of accessible bases.
        require_sorted: Whether records must be in coordinate order.
        needs_rare_alleles: Whether to test a file for a frequency filter.

    `unphased`, `inbred`, `haplotype_population_count` and `missing_as_ref` are as for `GenotypeReader`.
    """
    if len({name.casefold() for name in populations}) < len(populations):
        raise InputError(f"The target and the outgroups must all differ: {', '.join(populations)}.")
    reader_arguments = AccessibilityMask(mask) if mask else None, unphased, inbred, haplotype_population_count
    if not isinstance(data, str | os.PathLike):
        source = (
            ArraySource(data, populations)
            if isinstance(data, Genotypes)
            else TreeSequenceSource(data, populations)
        )
        source.polarised = str(ancestral or "").casefold() != "none"
        return GenotypeReader(source, *reader_arguments)
    from srsflow.popgen.io.vcf.sorting import SortedVcfSource
    from srsflow.popgen.io.vcf.source import UnsortedVcfError, VcfSource

    phased = haplotype_population_count > 0 and not unphased
    vcf = VcfSource(
        data,
        samples,
        populations,
        ancestral,
        haplotype_population_count > 0,
        phased,
        require_sorted,
        bool(missing_as_ref),
    )
    detect_filter = partial(_detect_file_filter, vcf) if needs_rare_alleles else None
    try:
        return GenotypeReader(vcf, *reader_arguments, missing_as_ref, detect_filter)
    except UnsortedVcfError as unsorted_error:
        return GenotypeReader(
            SortedVcfSource(vcf, unsorted_error), *reader_arguments, missing_as_ref, detect_filter
        )


def _detect_file_filter(vcf: VcfSource, blocks: list[SiteBlock]) -> int:
    """Look for a frequency filter in the target's first `blocks`, and then in all of the file's samples."""
    from srsflow.popgen.io.vcf.source import VcfSource

    if (min_minor_count := detect_frequency_filter(blocks)) or vcf.population_bounds[1] == len(
        vcf.file.sample_names
    ):
        return min_minor_count
    all_samples = VcfSource(
        vcf.file,
        None,
        [],
        "none",
        fixed_ploidy=False,
        require_sorted=False,
        missing_as_ref=vcf.missing_as_ref,
    )
    return detect_frequency_filter(
        _read_preview(all_samples.read_blocks(Region()), FILTER_PREVIEW_SNP_COUNT)[0]
    )


def _read_preview(blocks: Iterator[SiteBlock], snp_count: int) -> tuple[list[SiteBlock], bool]:
    """Read blocks up to `snp_count` SNPs or MAX_PREVIEW_BYTES. Returns them, and whether `blocks` is exhausted."""
    preview, preview_snp_count, byte_count = [], 0, 0
    for block in blocks:
        preview.append(block)
        preview_snp_count += block.is_snp.sum()
        byte_count += block.nbytes
        if preview_snp_count >= snp_count or byte_count >= MAX_PREVIEW_BYTES:
            return preview, False
    return preview, True


def _find_common_snps(sites: SiteBlock) -> np.ndarray:
    """Return a mask of shape (sites, populations) of the SNPs with MAF >= MIN_COMMON_MAF."""
    minor = np.minimum(sites.derived_counts, sites.called_counts - sites.derived_counts)
    return sites.is_snp[:, None] & (minor >= np.maximum(MIN_COMMON_MAF * sites.called_counts, 1))


def _count_heterozygotes(sites: SiteBlock) -> np.ndarray:
    """Each population's heterozygous calls at its common SNPs, and those expected under random mating."""
    derived, called, sample_layout = sites.derived_counts, sites.called_counts, sites.sample_layout
    diploid = [sample_layout.get_ploidies(population) == {2} for population in range(called.shape[1])]
    expected = derived * (called - derived) / np.maximum(called - 1, 1)
    return np.sum([sites.heterozygous_counts, expected], axis=1, where=_find_common_snps(sites) & diploid)


def _detect_inbreeding(blocks: list[SiteBlock]) -> list[bool]:
    """Return a flag per population. A small one can be homozygous by drift, so it is inbred only if the target is."""
    observed, expected = np.sum(
        [_count_heterozygotes(block) for block in blocks], axis=0
    )  # ploidies may differ
    homozygous = observed <= MAX_INBRED_HETEROZYGOSITY * expected
    informative = (expected >= MIN_EXPECTED_HETEROZYGOTES) & (
        np.diff(blocks[0].sample_layout.population_bounds) >= MIN_INBRED_SAMPLE_COUNT
    )
    return (homozygous & (informative | (homozygous[0] & informative[0]))).tolist()


def _estimate_snp_spacing(sites: SiteBlock) -> float:
    """Return the 0.9 quantile of the distances (bp) between the target's common SNPs, or 0 if they are too few."""
    distances = np.diff(np.sort(sites.coordinate[_find_common_snps(sites)[:, 0]]))
    distances = distances[distances < SEGMENT_STRIDE // 2]
    return float(np.quantile(distances, 0.9)) if len(distances) >= MIN_SNP_INTERVAL_COUNT else 0


def _convert_to_haploid(sites: SiteBlock, sample_layout: SampleLayout, inbred: list[bool]) -> SiteBlock:
    """Recount inbred lines and pseudo-haploids with the ploidy of `sample_layout`, masking heterozygous calls."""
    heterozygous_bits = sites.sample_layout.find_heterozygotes(sites.alleles) & ~sample_layout.diploid_bits
    unknown = sites.unknown_bits | heterozygous_bits | heterozygous_bits << 1
    derived, called = sites.derived_counts.copy(), sites.called_counts.copy()
    for population, is_inbred in enumerate(inbred):
        mask = sample_layout.pack_bits(sample_layout.haplotype_bits[population])
        if is_inbred:
            derived[:, population] = count_bits(sites.alleles & ~unknown, mask)
            called[:, population] = count_bits(~unknown, mask)
        else:
            second_copies = (
                sites.sample_layout.pack_bits(sites.sample_layout.haplotype_bits[population]) & ~mask
            )
            derived[:, population] -= count_bits(sites.alleles & ~unknown, second_copies)
            called[:, population] -= count_bits(~unknown, second_copies)
    outbred, masked_call_counts = np.logical_not(inbred), sites.masked_call_counts.copy()
    masked_call_counts[:, 2] = sites.heterozygous_counts[:, inbred].sum(1)
    return replace(
        sites,
        sample_layout=sample_layout,
        unknown_bits=unknown,
        derived_counts=derived,
        called_counts=called,
        heterozygous_counts=sites.heterozygous_counts * outbred,
        unphased_counts=sites.unphased_counts * outbred,
        masked_call_counts=masked_call_counts,
    )


def _get_first_homozygous_allele(sites: SiteBlock) -> np.ndarray:
    """Return the allele of each site's first homozygous or haploid sample: a tie-break independent of REF."""
    heterozygous_bits = sites.sample_layout.find_heterozygotes(sites.alleles)
    homozygous_mask, alleles = (
        np.unpackbits(bits, axis=1, count=2 * len(sites.sample_layout.ploidy), bitorder="little")[:, ::2]
        for bits in (~(heterozygous_bits | sites.unknown_bits), sites.alleles)
    )
    return alleles[np.arange(len(sites)), homozygous_mask.argmax(1)]
