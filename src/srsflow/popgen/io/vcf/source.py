"""The selected samples of a VCF, BCF or PLINK fileset, as blocks of sites."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.fasta import FastaReader
from srsflow.popgen.io.genotype_file import GenotypeFile
from srsflow.popgen.io.plink.file import PlinkFile
from srsflow.popgen.io.plink.paths import is_plink_path
from srsflow.popgen.io.plink.populations import select_plink_samples
from srsflow.popgen.io.region import MAX_POSITION, Region, build_missing_contig_error, normalise_contig_name
from srsflow.popgen.io.samples import select_samples
from srsflow.popgen.io.sites import (
    MAX_REF_LENGTH,
    SEGMENT_STRIDE,
    RecordStatus,
    SampleLayout,
    SiteBlock,
    iterate_segments,
)
from srsflow.popgen.io.vcf import field_parser, line_parser
from srsflow.popgen.io.vcf.file import VcfFile
from srsflow.popgen.io.vcf.phase_sets import PhaseSetTracker
from srsflow.utils.files import StrPath

LINE_START_PATTERN = re.compile(rb"([^\t\n]*)\t?([^\t\n]{0,30})")
FIELD_PATTERN = re.compile(rb"[^\t]{0,100}")
ANCESTRAL_BASE_PATTERN = re.compile(rb"AA=(?<=[\t;]AA=)[ACGTacgt0-9]")
BLOCK_LENGTH_PATTERN = re.compile(rb"(?:^|;)END=|\tGT.*:LEN\b")  # in INFO and FORMAT
PHASE_SET_KEY_PATTERN = re.compile(rb":PSL?[:\t]")
MAX_BLOCKS_WITHOUT_ANCESTRAL = 256  # 1 GB of text, after which a declared INFO/AA is taken as absent
SORT_HINT = "Sort the file, for example with bcftools sort. Only --statistics DDAF,Fst takes it as it is."
PARSE_ERROR_MESSAGES = {
    line_parser.TOO_FEW_COLUMNS: "the line has fewer tab-separated columns than the header. Is the file truncated?",
    line_parser.TOO_MANY_COLUMNS: "the line has more columns than the header.",
    line_parser.INVALID_POSITION: "POS is not an integer of at most 11 digits.",
    line_parser.INVALID_GENOTYPE: "the genotype of sample '{sample}' is not written like 0|1.",
}
MAX_UNCALLED_SNP_COUNT = 200  # a sample with no call in this many SNPs of a contig cannot be imputed
MAX_ALL_SITES_SPACING = (
    10  # bp between the records of an all-sites VCF; PLINK's invariant records are sparser
)

log = logging.getLogger(__name__)


class UnsortedVcfError(InputError):
    """A record is out of order."""


def open_genotype_file(path: StrPath) -> GenotypeFile:
    """Open `path` as a PLINK fileset if its suffix is .bed or .pgen, and otherwise as a VCF or BCF."""
    return PlinkFile(Path(path)) if is_plink_path(Path(path)) else VcfFile(Path(path))


class VcfSource:
    """The site source of the file `path`, or of all samples of a file that is already open.

    `samples`, `populations`, `ancestral`, `require_sorted` and `missing_as_ref` are as for `open_genotypes`.
    With `fixed_ploidy`, a ploidy change starts a new segment. With `phased`, a second phase set is recorded.
    """

    def __init__(
        self,
        path: StrPath | GenotypeFile,
        samples: StrPath | None,
        populations: Sequence[str],
        ancestral: StrPath | None,
        fixed_ploidy: bool = True,
        phased: bool = False,
        require_sorted: bool = True,
        missing_as_ref: bool = False,
    ) -> None:
        self.file = path if isinstance(path, GenotypeFile) else open_genotype_file(path)
        self.unplaced_count = self.file.unplaced_count
        self.name, self.contig_lengths = str(self.file.path), self.file.contig_lengths
        groups = (
            select_plink_samples(samples, populations, self.file)
            if isinstance(self.file, PlinkFile) and self.file is not path
            else select_samples(samples, populations, self.name, self.file.sample_names)
        )
        self.sample_indices = np.concatenate(groups).astype(np.uint32)
        self.sample_names = [self.file.sample_names[sample_index] for sample_index in self.sample_indices]
        self.population_bounds = np.cumsum([0, *map(len, groups)])
        self.ancestral_source = self._resolve_ancestral_source(ancestral)
        self.polarised, self.ref_is_ancestral = (
            self.ancestral_source != "none",
            self.ancestral_source == "ref",
        )
        self.fixed_ploidy, self.require_sorted, self.missing_as_ref = (
            fixed_ploidy,
            require_sorted,
            missing_as_ref,
        )
        self.has_phase_sets, self.phase_break = phased and self._detect_phase_sets(), ""

    def _detect_phase_sets(self) -> bool:
        """Whether the header declares FORMAT/PS or PSL, or the first records have either."""
        declared = re.search(r"##FORMAT=<ID=PSL?,", self.file.header)
        return bool(declared or PHASE_SET_KEY_PATTERN.search(next(self.file.read_text_blocks(Region()), b"")))

    @property
    def indexed(self) -> bool:
        return self.file.indexed

    @cached_property
    def has_invariant_sites(self) -> bool:
        """By the first records: one is a gVCF's block, or most lack an ALT and they are close together."""
        first_lines = bytes(next(self.file.read_text_blocks(Region()), b"")).split(b"\n", 1000)[:-1]
        records = [line.split(b"\t", 9) for line in first_lines if line.strip()]
        placeholders = field_parser.PLACEHOLDER_ALLELES.split()
        invariant = [
            fields for fields in records if fields[4] in placeholders and fields[8].startswith(b"GT")
        ]
        if any(BLOCK_LENGTH_PATTERN.search(b"\t".join(fields[7:9])) for fields in invariant):
            return True
        if len(invariant) <= max(len(records) / 2, 1):
            return False
        return bool(
            np.median(np.abs(np.diff([int(fields[1]) for fields in invariant]))) <= MAX_ALL_SITES_SPACING
        )

    def _resolve_ancestral_source(self, requested: StrPath | None) -> str | FastaReader:
        source_name = "info" if requested is None else str(requested).casefold()
        if source_name == "info":
            declared = "##INFO=<ID=AA," in self.file.header
            block_limit = 1 if not declared else MAX_BLOCKS_WITHOUT_ANCESTRAL if requested is None else None
            if any(
                map(ANCESTRAL_BASE_PATTERN.search, islice(self.file.read_text_blocks(Region()), block_limit))
            ):
                log.info("Ancestral alleles are from INFO/AA.")
                return source_name
            if requested is not None:
                raise InputError(
                    f"{self.name} has no INFO/AA with a base. Give --ancestral (in a config, ancestral:) an "
                    "ancestral FASTA file, 'ref' if REF is ancestral, as in simulations, or 'none'."
                )
            if declared:
                log.info("The header of %s declares INFO/AA, but its records have no base there.", self.name)
            return "none"
        if source_name == "ref":
            log.info("REF is taken as the ancestral allele.")
        if source_name in ("ref", "none"):
            return source_name
        if not Path(str(requested)).is_file():
            raise InputError(
                f"The ancestral source '{requested}' is neither info, ref, none nor an existing file."
            )
        log.info("Ancestral alleles are from %s.", requested)
        return FastaReader(Path(str(requested)))

    def read_blocks(self, region: Region) -> Iterator[SiteBlock]:
        """Yield blocks from the start of `region` to the end of its contig."""
        state, previous_coordinate = _ParserState(self, region), 0
        phase_sets = PhaseSetTracker(self.file.sample_names, self.sample_indices.tolist())
        # A padded SNP or an MNP can start before the region and vary inside it.
        for text in self.file.read_text_blocks(replace(region, start=max(region.start - MAX_REF_LENGTH, 0))):
            if self.has_phase_sets and not self.phase_break:
                self.phase_break = phase_sets.find_break(text)
            for sample_layout, *arrays in state.parse_block(text):
                sites = self._build_block(sample_layout, text, *arrays)
                if (
                    self.require_sorted
                    and (unsorted_mask := np.diff(sites.span[:, 0], prepend=previous_coordinate) < 0).any()
                ):
                    raise UnsortedVcfError(
                        f"{self.name}, {sites.format_location(int(unsorted_mask.argmax()))}: the position is "
                        f"lower than the one before it. {SORT_HINT}"
                    )
                previous_coordinate = sites.span[-1, 0]
                yield sites
            if state.has_passed_region:
                return
        if region.contig and not any(map(region.includes_contig, state.contigs)):
            available_contigs = self.file.indexed_contigs.values() or dict.fromkeys(state.contigs)
            raise build_missing_contig_error(self.name, region, available_contigs)

    def _build_block(
        self,
        sample_layout: SampleLayout,
        text: memoryview,
        records: np.ndarray,
        counts: np.ndarray,
        calls: np.ndarray,
    ) -> SiteBlock:
        coordinate, _, _, status, ref, alt, ancestral, filter_offsets, zero_depth_counts, failed_ft_counts = (
            records.T.copy()
        )
        alt_counts, called, heterozygous, unphased = counts.transpose(2, 0, 1).copy()
        if isinstance(self.ancestral_source, FastaReader):
            for contig, rows in iterate_segments(coordinate, sample_layout.contigs):
                ancestral[rows] = (
                    self.ancestral_source.fetch_bases(contig, coordinate[rows] % SEGMENT_STRIDE)
                    & field_parser.UPPER_CASE_MASK
                )
        elif self.ancestral_source != "info":
            ancestral = ref
        flipped = (ancestral == alt) & (ancestral != ref) & (alt > 0)
        has_ancestral_base = (ancestral[:, None] == list(b"ACGT")).any(1)
        unpolarised = np.where(has_ancestral_base, RecordStatus.OTHER_ANCESTRAL, RecordStatus.NO_ANCESTRAL)
        status = np.where(
            (status == RecordStatus.USED) & (ancestral != ref) & ~flipped, unpolarised, status
        ).astype(np.uint8)
        filters, failed = np.empty(len(status), object), status == RecordStatus.FILTERED
        filters[failed] = [
            next(FIELD_PATTERN.finditer(text, offset))[0].decode("latin-1")
            for offset in filter_offsets[failed]
        ]
        alleles, unknown = (
            np.packbits(calls.view(np.uint8) & bit, axis=1, bitorder="little") for bit in (1, 2)
        )
        alleles[flipped] ^= 0xFF
        derived = np.where(flipped[:, None], called - alt_counts, alt_counts)
        masked_call_counts = np.column_stack(
            [zero_depth_counts, failed_ft_counts, np.zeros_like(zero_depth_counts)]
        )
        return SiteBlock(
            sample_layout,
            coordinate,
            status,
            alleles,
            unknown,
            derived,
            called,
            heterozygous,
            unphased,
            masked_call_counts,
            filters,
            records[:, field_parser.FIRST_BASE : field_parser.LAST_BASE + 1].copy(),
            alt.astype(np.uint8),
            flipped,
        )


class _ParserState:
    """The state of one pass over the file: the current segment and the ploidies inferred so far."""

    def __init__(self, vcf: VcfSource, region: Region) -> None:
        self.vcf, self.region = vcf, region
        self.contigs: list[str] = []
        self.segment_indices: dict[str, int] = {}  # the last of each contig, by its key
        self.ploidy = np.zeros(len(vcf.sample_indices), np.uint8)
        self.sample_layout = SampleLayout(np.full_like(self.ploidy, 2), vcf.population_bounds, self.contigs)
        self.contig, self.segment_index, self.is_contig_requested, self.has_passed_region = (
            b"",
            0,
            False,
            False,
        )
        self.snp_count = 0  # in the segment, counted while a sample has no call

    def parse_block(
        self, text: memoryview
    ) -> Iterator[tuple[SampleLayout, np.ndarray, np.ndarray, np.ndarray]]:
        """Parse `text`. Yields the layout and the arrays of `parse_lines` for each run of rows with equal ploidies."""
        vcf, data, offset = self.vcf, np.frombuffer(text, np.uint8), 0
        sample_arguments = (
            len(vcf.file.sample_names),
            vcf.sample_indices,
            vcf.population_bounds,
            self.ploidy,
            vcf.fixed_ploidy,
            vcf.missing_as_ref,
        )
        while offset < len(text) and not self.has_passed_region:
            # An estimate of the rows; parsing pauses when it is reached.
            max_row_count = (len(text) - offset) // (4 * len(vcf.file.sample_names) + 20) + 1
            capacity = max_row_count + field_parser.MAX_ROWS_PER_RECORD
            arrays = (
                np.empty((capacity, field_parser.RECORD_COLUMN_COUNT), np.int64),
                np.empty((capacity, len(vcf.population_bounds) - 1, 4), np.int32),
                np.empty((capacity, len(vcf.sample_indices)), np.uint16),
            )
            row, layouts_by_first_row = 0, {0: self.sample_layout}
            while offset < len(text) and row < max_row_count and not self.has_passed_region:
                first, start = row, self.region.start if self.is_contig_requested else MAX_POSITION + 1
                row, offset, status, sample_index = line_parser.parse_lines(
                    data,
                    offset,
                    row,
                    self.contig,
                    self.segment_index * SEGMENT_STRIDE,
                    start,
                    *sample_arguments,
                    *arrays,
                )
                if self._update_ploidy(arrays[0][first:row, field_parser.STATUS]):
                    layouts_by_first_row[first] = self.sample_layout
                if status != line_parser.PARSE_OK:
                    self._start_segment(next(LINE_START_PATTERN.finditer(text, offset)), status, sample_index)
            for first, end in pairwise([*layouts_by_first_row, row]):
                if first < end:
                    yield layouts_by_first_row[first], *(array[first:end] for array in arrays)  # type: ignore[misc]

    def _update_ploidy(self, statuses: np.ndarray) -> bool:
        """Return whether the layout changed. Before its first call on a contig, a sample keeps its ploidy or gets 0."""
        if self.ploidy.tobytes() == self.sample_layout.ploidy.tobytes():
            return False
        self.snp_count += int(np.count_nonzero(statuses == RecordStatus.USED))
        ploidy, bounds = (
            np.where(self.ploidy, self.ploidy, self.sample_layout.ploidy),
            self.vcf.population_bounds,
        )
        if self.snp_count >= MAX_UNCALLED_SNP_COUNT:  # but no population is left empty
            has_calls = np.repeat(np.maximum.reduceat(self.ploidy, bounds[:-1]), np.diff(bounds))
            ploidy = np.where(has_calls, self.ploidy, ploidy)
        if changed := ploidy.tobytes() != self.sample_layout.ploidy.tobytes():
            self.sample_layout = replace(self.sample_layout, ploidy=ploidy)
        return changed

    def _start_segment(self, line: re.Match, status: int, sample_index: int) -> None:
        """Switch to the segment that `line` starts, or raise InputError if `status` is a parse error."""
        vcf, name = self.vcf, line[1].decode(errors="replace")
        location, sample = f"{name[:60]}:{line[2].decode('latin-1')}", vcf.file.sample_names[sample_index]
        if status in PARSE_ERROR_MESSAGES:
            raise InputError(f"{vcf.name}, {location}: {PARSE_ERROR_MESSAGES[status].format(sample=sample)}")
        self.ploidy.fill(0)
        self.snp_count = 0
        key, is_requested = normalise_contig_name(name), self.region.includes_contig(name)
        if status == line_parser.PLOIDY_CHANGE:
            self.sample_layout.ploidy_changes[len(self.contigs)] = (
                f"{location}: the ploidy of sample '{sample}' changes"
            )
        elif self.is_contig_requested and not is_requested and (vcf.require_sorted or vcf.indexed):
            self.has_passed_region = True
        elif key in self.segment_indices and vcf.require_sorted:
            raise UnsortedVcfError(
                f"{vcf.name}, {location}: the contig's records are not together. {SORT_HINT}"
            )
        if status == line_parser.PLOIDY_CHANGE or key not in self.segment_indices:
            self.segment_indices[key] = len(self.contigs)
            self.contigs.append(name)
        self.contig, self.segment_index, self.is_contig_requested = (
            line[1],
            self.segment_indices[key],
            is_requested,
        )
