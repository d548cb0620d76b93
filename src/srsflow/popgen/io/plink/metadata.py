"""The variant table (.bim, .pvar) and the sample table (.fam, .psam) of a PLINK fileset.

The formats are those of https://www.cog-genomics.org/plink/2.0/formats.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from compression import zstd
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.bed_text import BLOCK_CHARACTER_COUNT, open_text
from srsflow.popgen.io.region import MAX_POSITION, normalise_contig_name

# The columns of a file without a header line, by their number.
BIM_COLUMNS = {6: ("CHROM", "ID", "CM", "POS", "ALT", "REF"), 5: ("CHROM", "ID", "POS", "ALT", "REF")}
FAM_COLUMNS = {6: ("FID", "IID", "PAT", "MAT", "SEX", "PHENO1"), 5: ("FID", "IID", "PAT", "MAT", "SEX")}
UNPLACED_CONTIG, MISSING_ALLELE, MISSING_FAMILY = "0", "0", "0"


class FieldBlock(NamedTuple):
    """Consecutive rows of a table."""

    columns: dict[str, pa.Array]
    line_numbers: np.ndarray
    meta_lines: list[str]  # the file's lines that start with ##


@dataclass(frozen=True)
class PlinkVariants:
    """The variants in file order, and the order in which to read those that have a position."""

    meta_lines: list[str]
    position: np.ndarray
    vcf_fields: pa.Array  # CHROM to FORMAT of each variant's VCF line
    allele_counts: np.ndarray
    indices_by_contig: dict[str, np.ndarray]  # sorted by position; contigs in order of first appearance

    @property
    def unplaced_count(self) -> int:
        return len(self.position) - sum(map(len, self.indices_by_contig.values()))


class PlinkSamples(NamedTuple):
    """The samples in file order."""

    names: list[str]  # IID, or FID_IID if an IID is repeated
    qualified_names: list[str]  # FID_IID, as in a VCF that PLINK exports
    families: list[str]  # "" where there is none
    male_mask: np.ndarray


def read_variants(path: Path) -> PlinkVariants:
    """Read the .bim or .pvar file `path`. In a .bim, the first allele is ALT and the second is REF."""
    contigs, positions, vcf_fields, allele_counts = [], [], [], []
    for block in _read_field_blocks(path, BIM_COLUMNS, ("CHROM", "POS", "REF", "ALT")):
        positions.append(_parse_positions(path, block))
        contigs.append(block.columns["CHROM"])
        vcf_fields.append(_format_vcf_fields(block.columns, positions[-1]))
        allele_counts.append(pc.count_substring(block.columns["ALT"], ",").to_numpy() + 2)
    position = np.concatenate(positions)
    encoded = pa.chunked_array(contigs).dictionary_encode().combine_chunks()
    names, contig_codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    placed_contig_mask = np.array([normalise_contig_name(name) != UNPLACED_CONTIG for name in names])
    order = np.lexsort((position, contig_codes))
    order = order[(placed_contig_mask[contig_codes] & (position > 0))[order]]
    if not len(order):
        raise InputError(
            f"{path}: all {len(position):,} variants have chromosome 0 or position 0. Add their positions, for "
            "example with plink --update-chr and --update-map."
        )
    groups = np.split(order, np.flatnonzero(np.diff(contig_codes[order])) + 1)
    return PlinkVariants(
        block.meta_lines,
        position,
        pa.chunked_array(vcf_fields).cast(pa.large_string()).combine_chunks(),
        np.concatenate(allele_counts),
        {names[contig_codes[indices[0]]]: indices for indices in groups},
    )


def _parse_positions(path: Path, block: FieldBlock) -> np.ndarray:
    """R writes 100000 as 1e+05. A mantissa with more digits may have been rounded by a spreadsheet."""
    text = block.columns["POS"]
    valid_mask = pc.match_substring_regex(text, r"^-?\d+(\.0+|e\+\d\d)?$")
    position = pc.if_else(valid_mask, text, "inf").cast(pa.float64()).to_numpy()
    if (invalid_mask := np.abs(position) >= MAX_POSITION).any():
        row = int(invalid_mask.argmax())
        raise InputError(
            f"{path}, row {block.line_numbers[row]}: the position '{text[row].as_py()[:30]}' is not an integer "
            "of at most 11 digits."
        )
    return position.astype(np.int64)


def _format_vcf_fields(columns: Mapping[str, pa.Array], position: np.ndarray) -> pa.Array:
    ref, alt = columns["REF"], columns["ALT"]
    alt = pc.if_else(pc.equal(alt, MISSING_ALLELE), ".", alt)
    # Illumina's A/B coding and the 1/2 coding name no bases. Digits are read as a SNP without an ancestral allele.
    is_coded = pc.match_substring_regex(pc.binary_join_element_wise(ref, alt, ""), r"^(AB|BA)$")
    ref, alt = pc.if_else(is_coded, "1", ref), pc.if_else(is_coded, "2", alt)
    # The VCF parser needs a base in an invariant record.
    is_coded_invariant = pc.and_(pc.equal(alt, "."), pc.match_substring_regex(ref, r"^[B1-4]$"))
    ref = pc.if_else(is_coded_invariant, "A", ref)
    info = "."
    if "INFO" in columns:
        ancestral = pc.extract_regex(columns["INFO"], r"(?:^|;)(?P<entry>AA=[^;]*)")
        info = pc.struct_field(ancestral, "entry").fill_null(".")
    fields = columns["CHROM"], pa.array(position).cast(pa.string()), ".", ref, alt, "."
    return pc.binary_join_element_wise(*fields, columns.get("FILTER", "."), info, "GT\t", "\t")


def read_samples(path: Path) -> PlinkSamples:
    """Read the .fam or .psam file `path`."""
    blocks = [block.columns for block in _read_field_blocks(path, FAM_COLUMNS, ("IID",))]
    table = pa.concat_tables(map(pa.table, blocks))
    families, names, sexes = (
        table[name].to_pylist() if name in table.column_names else ["0"] * len(table)
        for name in ("FID", "IID", "SEX")
    )
    qualified_names = list(map("{}_{}".format, families, names, strict=True))
    if duplicates := [name for name, count in Counter(qualified_names).items() if count > 1]:
        raise InputError(f"{path} repeats the family and sample ID {quote_names(duplicates)}.")
    return PlinkSamples(
        names if len(set(names)) == len(names) else qualified_names,
        qualified_names,
        ["" if family == MISSING_FAMILY else family for family in families],
        np.isin(sexes, ["1", "M", "m"]),
    )


def _read_field_blocks(
    path: Path, default_columns: Mapping[int, Sequence[str]], required_columns: Sequence[str]
) -> Iterator[FieldBlock]:
    """Yield the whitespace-separated rows of `path`. Without a header line, they have `default_columns`."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. PLINK genotypes need it in the same directory.")
    try:
        with zstd.open(path, "rt", encoding="utf-8") if path.suffix == ".zst" else open_text(path) as text:
            header_lines = []
            while (line := text.readline()).startswith("#") or line.isspace():
                header_lines.append(line.strip())
            if not line:
                raise InputError(f"{path} has no rows.")
            header = [row for row in header_lines if row.startswith(("#CHROM", "#FID", "#IID"))]
            names = header[-1][1:].split() if header else default_columns.get(len(line.split()))
            names = names or next(iter(default_columns.values()))
            if missing_columns := [name for name in required_columns if name not in names]:
                raise InputError(f"{path}: the header line lacks the column {quote_names(missing_columns)}.")
            meta_lines, line_number = (
                [row for row in header_lines if row.startswith("##")],
                len(header_lines) + 1,
            )
            for lines in chain([[line]], iter(lambda: text.readlines(BLOCK_CHARACTER_COUNT), [])):
                yield FieldBlock(*_split_fields(path, lines, line_number, names), meta_lines)
                line_number += len(lines)
    except (zstd.ZstdError, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is corrupt or truncated: {error}") from None


def _split_fields(
    path: Path, lines: list[str], first_line_number: int, names: Sequence[str]
) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The columns `names` of the non-blank `lines`, and their line numbers."""
    text = pc.ascii_trim_whitespace(pa.array(lines, pa.string()))
    data_mask = pc.not_equal(text, "")
    text, line_numbers = text.filter(data_mask), first_line_number + np.flatnonzero(data_mask)
    # INFO may contain spaces.
    fields = (
        pc.split_pattern(text, "\t")
        if "INFO" in names and "\t" in lines[0]
        else pc.ascii_split_whitespace(text)
    )
    field_counts = pc.list_value_length(fields).to_numpy()
    if (invalid_mask := field_counts != len(names)).any():
        row = invalid_mask.argmax()
        raise InputError(
            f"{path}, row {line_numbers[row]}: expected {len(names)} fields separated by tabs or spaces "
            f"({' '.join(names)}), but found {field_counts[row]}."
        )
    # R's write.table encloses text in quotes.
    columns = {name: pc.ascii_trim(pc.list_element(fields, index), '"') for index, name in enumerate(names)}
    return columns, line_numbers
