"""A PLINK 1 or PLINK 2 fileset, read through pgenlib and converted to VCF text for the line parser."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
import pgenlib

from srsflow.errors import InputError
from srsflow.popgen.io.genotype_file import BLOCK_BYTES, GenotypeFile
from srsflow.popgen.io.plink.metadata import read_samples, read_variants
from srsflow.popgen.io.plink.paths import find_metadata_paths
from srsflow.popgen.io.region import Region, normalise_contig_name

MAGIC_NUMBER = b"\x6c\x1b"
SEX_CONTIG_CODE_COUNT = 4  # PLINK numbers X, Y, XY and MT after the species' last autosome
# A numbered contig is X or Y if the males have under this fraction of their heterozygosity on the first contig.
MAX_HEMIZYGOUS_HETEROZYGOSITY = 0.2
MIN_MALE_COUNT, MIN_EXPECTED_HETEROZYGOTES, MAX_PREVIEW_VARIANT_COUNT = 5, 100, 500

log = logging.getLogger(__name__)


class PlinkFile(GenotypeFile):
    """The fileset of the .bed or .pgen file `path`, sorted by position and without unplaced variants."""

    indexed = True

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            if file.read(len(MAGIC_NUMBER)) != MAGIC_NUMBER:
                raise InputError(
                    f"{path} is not a PLINK genotype file: it lacks PLINK's first two bytes. Give a BED file of "
                    "intervals as --mask or --genes."
                )
        self.variant_path, self.sample_path = find_metadata_paths(path)
        self.variants, self.samples = read_variants(self.variant_path), read_samples(self.sample_path)
        self.sample_names, self.unplaced_count = self.samples.names, self.variants.unplaced_count
        self.header = "".join(f"{line}\n" for line in self.variants.meta_lines)
        self.contig_lengths = dict.fromkeys(self.variants.indices_by_contig, 0) | self._parse_contig_lengths()
        self.indexed_contigs = {normalise_contig_name(name): name for name in self.variants.indices_by_contig}
        with self._open_reader() as reader:
            self.haploid_masks = self._find_haploid_samples(reader)

    @contextmanager
    def _open_reader(self) -> Iterator[pgenlib.PgenReader]:
        allele_counts = self.variants.allele_counts
        offsets = np.append(0, allele_counts.cumsum()).astype(np.uintp) if allele_counts.max() > 2 else None
        try:
            with pgenlib.PgenReader(
                os.fsencode(self.path), len(self.sample_names), len(allele_counts), allele_idx_offsets=offsets
            ) as reader:
                yield reader
        except RuntimeError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise InputError(
                f"{self.path} cannot be read with the {len(allele_counts):,} variants of {self.variant_path.name} "
                f"and the {len(self.sample_names):,} samples of {self.sample_path.name}: {' '.join(cause.split())} "
                "The three files must be from one run of PLINK, with no row added or removed."
            ) from None

    def _read_calls(self, reader: pgenlib.PgenReader, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Allele indices of shape (variants, samples, 2), -1 if missing, and whether each call is phased."""
        alleles = np.empty((len(indices), 2 * len(self.sample_names)), np.int32)
        phased_mask = np.empty((len(indices), len(self.sample_names)), np.uint8)
        reader.read_alleles_and_phasepresent_list(indices.astype(np.uint32), alleles, phased_mask)
        return np.maximum(alleles, -1).reshape(len(indices), -1, 2), phased_mask.astype(bool)

    def _find_haploid_samples(self, reader: pgenlib.PgenReader) -> dict[str, np.ndarray]:
        """A mask of the haploid samples for each contig that has any. PLINK stores them as homozygotes."""
        male_mask = self.samples.male_mask
        masks_by_key = {"x": male_mask, "y": male_mask, "mt": np.ones_like(male_mask)}
        masks = {name: masks_by_key[key] for key, name in self.indexed_contigs.items() if key in masks_by_key}

        def count_male_calls(contig: str) -> tuple[int, int]:
            """The heterozygous calls and all calls at evenly spaced variants."""
            indices = self.variants.indices_by_contig[contig]
            calls = self._read_calls(reader, indices[:: len(indices) // MAX_PREVIEW_VARIANT_COUNT + 1])[0]
            first, second = calls[:, male_mask].transpose(2, 0, 1)
            return int((first != second).sum()), int((first >= 0).sum())

        numbered = [
            self.indexed_contigs[key] for key in sorted(filter(str.isdecimal, self.indexed_contigs), key=int)
        ]
        if male_mask.sum() >= MIN_MALE_COUNT and numbered and "x" not in self.indexed_contigs:
            heterozygous_count, call_count = count_male_calls(numbered[0])
            for contig in numbered[1:][-SEX_CONTIG_CODE_COUNT:]:
                observed, contig_call_count = count_male_calls(contig)
                expected = contig_call_count * heterozygous_count / max(call_count, 1)
                if (
                    expected >= MIN_EXPECTED_HETEROZYGOTES
                    and observed < MAX_HEMIZYGOUS_HETEROZYGOSITY * expected
                ):
                    masks[contig] = male_mask
                    log.info(
                        "Males are read as haploid on contig %s, where they have few heterozygotes.", contig
                    )
        return masks

    def _find_record_spans(self, region: Region) -> dict[str, range]:
        spans = {}
        for name, indices in self.variants.indices_by_contig.items():
            if region.includes_contig(name):
                first, last = self.variants.position[indices[[0, -1]]].tolist()
                first = max(first, region.start)
                spans[name] = range(first, max(min(last, region.end), first) + 1)
        return spans

    def read_text_blocks(self, region: Region) -> Iterator[memoryview]:
        """Yield blocks of VCF lines, from the start of `region` to the end of its contigs."""
        block, batch_size = bytearray(), BLOCK_BYTES // 4 // (4 * len(self.sample_names) + 30) + 1
        with self._open_reader() as reader:
            for contig in filter(region.includes_contig, self.variants.indices_by_contig):
                indices = self.variants.indices_by_contig[contig]
                for batch in batched(
                    indices[self.variants.position[indices] >= region.start], batch_size, strict=False
                ):
                    block += self._format_lines(reader, np.array(batch), self.haploid_masks.get(contig))
                    if len(block) >= BLOCK_BYTES:
                        yield memoryview(block)
                        block = bytearray()
        if block:
            yield memoryview(block)

    def _format_lines(
        self, reader: pgenlib.PgenReader, indices: np.ndarray, haploid_mask: np.ndarray | None
    ) -> bytes:
        alleles, phased_mask = self._read_calls(reader, indices)
        tokens = np.array([*map(str, range(alleles.max() + 1)), "."], "S")
        cells = np.empty((*phased_mask.shape, 4), tokens.dtype)  # shorter tokens are padded with NUL
        cells[..., ::2], cells[..., 3] = tokens[alleles], b"\t"
        cells[..., 1] = np.where(phased_mask, b"|", b"/")
        cells[:, -1, 3] = b"\n"
        if haploid_mask is not None:  # PLINK treats a heterozygous haploid call as missing
            cells[..., 0][haploid_mask & (alleles[..., 0] != alleles[..., 1])] = b"."
            cells[:, haploid_mask, 1:3] = b""
        fields = self.variants.vcf_fields.take(indices).to_pylist()
        lines = (start.encode() + row.tobytes() for start, row in zip(fields, cells, strict=True))
        return b"".join(lines).replace(b"\0", b"")
