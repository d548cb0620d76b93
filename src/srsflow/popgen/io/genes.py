"""Genes from a GFF3, GTF or BED file."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.popgen.io.bed import group_rows_by_contig, read_bed
from srsflow.popgen.io.bed_text import NON_DATA_LINE_PATTERN, open_text
from srsflow.popgen.io.region import MAX_POSITION, normalise_contig_name
from srsflow.utils.files import StrPath

GENE_COLUMNS = ["contig", "start", "end", "name"]
GENE, TRANSCRIPT, TRANSCRIPT_PART = range(3)
FEATURE_TYPE_PATTERNS = {
    GENE: r"(\w+_|pseudo)?gene",
    TRANSCRIPT: r"\w*rna|(\w+_)?transcript",
    TRANSCRIPT_PART: r"exon|cds|(start|stop)_codon|\w*utr",
}
NAME_KEYS = ("gene_name", "Name", "gene", "gene_id", "ID")
# Without a gene record, the attributes that name the gene precede those that name the feature itself.
CHILD_NAME_KEYS = ("gene_name", "gene", "gene_id", "geneID", "Name", "Parent", "ID", "transcript_id")
# UCSC gives all copies of a gene one gene_id. Transcripts with more bp than this between them are separate loci.
MAX_TRANSCRIPT_DISTANCE = 100_000


class AnnotationFeature(NamedTuple):
    """A record with 1-based, inclusive coordinates. `contig` is the contig's key."""

    contig: str
    start: int
    end: int
    name: str
    level: int = GENE
    strand: str = "."
    gene_id: str = ""
    transcript_id: str = ""


def read_genes(path: StrPath) -> pd.DataFrame:
    """Read the genes of `path` as the columns `contig` (normalised), `start`, `end` (1-based, inclusive) and `name`."""
    records = _read_gff_features(Path(path)) if _is_gff(Path(path)) else _read_bed_features(path)
    columns = ["contig", "start", "end", "name", "level", "strand", "gene_id", "transcript_id"]
    features = pd.DataFrame(records, columns=columns)
    if features.empty:
        raise InputError(f"{path} has no genes, transcripts or exons. Give a GFF3, GTF or BED file.")
    genes = features[features["level"] == GENE]
    transcripts = _drop_overlapping(_merge_parts(features[features["level"] != GENE]), genes)
    return pd.concat([genes[GENE_COLUMNS], _merge_transcripts(transcripts)[GENE_COLUMNS]], ignore_index=True)


def _merge_parts(features: pd.DataFrame) -> pd.DataFrame:
    """Merge to one row per transcript. The transcript's record, if any, gives the name and gene_id."""
    groups = features.sort_values("level", kind="stable").groupby(["contig", "strand", "transcript_id"])
    return groups.agg({"start": "min", "end": "max", "name": "first", "gene_id": "first"}).reset_index()


def _drop_overlapping(transcripts: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Drop the transcripts that a gene record represents: those that overlap one on the same strand."""
    retained_mask = np.ones(len(transcripts), bool)
    transcript_rows = transcripts.groupby(["contig", "strand"]).indices
    for key, group in genes.sort_values("start").groupby(["contig", "strand"]):
        if (rows := transcript_rows.get(key)) is not None:
            start, end = transcripts.iloc[rows][["start", "end"]].to_numpy().T
            max_end = np.append(-1, group["end"].cummax())
            retained_mask[rows] = max_end[np.searchsorted(group["start"], end, side="right")] < start
    return transcripts[retained_mask]


def _merge_transcripts(transcripts: pd.DataFrame) -> pd.DataFrame:
    """One row for each locus of each gene_id, in order of position."""
    keys = ["contig", "strand", "gene_id"]
    ordered = transcripts.sort_values([*keys, "start"])
    previous_end = ordered.assign(end=ordered.groupby(keys)["end"].cummax()).groupby(keys)["end"].shift()
    locus_index = (~(ordered["start"] - previous_end <= MAX_TRANSCRIPT_DISTANCE)).cumsum()
    loci = ordered.groupby(locus_index).agg(
        {"contig": "first", "start": "min", "end": "max", "name": "first"}
    )
    return loci.sort_values(["contig", "start"])


def _read_bed_features(path: StrPath) -> Iterator[AnnotationFeature]:
    table, start, end = read_bed(path)
    contigs = table.get_strings(table.columns[0])
    names = table.get_strings(table.columns[3]) if len(table.columns) > 3 else [""] * len(table)
    for key, rows in group_rows_by_contig(table, table.columns[0]).items():
        for row in rows:
            name = f"{contigs[row]}:{start[row]}-{end[row]}" if names[row] in ("", ".") else names[row]
            yield AnnotationFeature(key, start[row] + 1, end[row], name)


def _read_fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each data line."""
    non_data_line = re.compile(NON_DATA_LINE_PATTERN)
    with open_text(path) as text:
        for line_number, line in enumerate(text, 1):
            if line.startswith(("##FASTA", ">")):  # in GFF3, a title line implies the directive
                return
            if not non_data_line.match(line):
                yield line_number, [field.strip() for field in line.split("\t" if "\t" in line else None)]


def _is_feature(fields: list[str]) -> bool:
    return len(fields) >= 8 and fields[3].isdecimal() and fields[4].isdecimal() and not fields[2].isdecimal()


def _is_gff(path: Path) -> bool:
    return any(_is_feature(fields) for _, fields in islice(_read_fields(path), 20))


def _read_gff_records(path: Path) -> Iterator[tuple[list[str], int, int]]:
    """The fields, start and end of each record. Titles and column headers above the first are skipped."""
    in_header = True
    for line_number, fields in _read_fields(path):
        if not _is_feature(fields):
            if in_header and not any(map(str.isdecimal, fields[3:5])):
                continue
            raise InputError(
                f"{path}, line {line_number}: a GFF or GTF file has nine columns, with the start and end in the fourth "
                "and fifth."
            )
        in_header, start, end = False, int(fields[3]), int(fields[4])
        if not start <= end <= MAX_POSITION:
            raise InputError(
                f"{path}, line {line_number}: start={start} and end={end} are not an interval. GFF and GTF require "
                "start <= end on both strands."
            )
        yield fields, start, end


def _read_gff_features(path: Path) -> Iterator[AnnotationFeature]:
    chromosome_keys: dict[str, str] = {}  # by seqid
    parent, parent_location = AnnotationFeature("", 0, 0, "", TRANSCRIPT_PART), ("", "")
    for fields, start, end in _read_gff_records(path):
        seqid, strand, level = fields[0], fields[6], _classify_feature_type(fields[2])
        if fields[2] == "region":  # NCBI's seqid is an accession, and this record has the chromosome's name
            attributes = _parse_attributes(fields[8:])
            if attributes.get("genome") in ("chromosome", "mitochondrion") and "Name" in attributes:
                chromosome_keys[seqid] = normalise_contig_name(attributes["Name"])
        if level is None:
            continue
        is_contained = (seqid, strand) == parent_location and parent.start <= start and end <= parent.end
        if is_contained and level > parent.level:  # most records: their attributes need no parsing
            continue
        feature = _build_feature(fields, start, end, level)
        if level != TRANSCRIPT_PART:
            parent, parent_location = feature, (seqid, strand)
        yield feature
        if chromosome_keys.get(seqid, feature.contig) != feature.contig:
            yield feature._replace(contig=chromosome_keys[seqid])


@cache
def _classify_feature_type(feature_type: str) -> int | None:
    patterns = FEATURE_TYPE_PATTERNS.items()
    return next((level for level, pattern in patterns if re.fullmatch(pattern, feature_type, re.I)), None)


def _build_feature(fields: list[str], start: int, end: int, level: int) -> AnnotationFeature:
    attributes, seqid = _parse_attributes(fields[8:]), unquote(fields[0])

    def get_attribute(*keys: str) -> str:
        return next((attributes[key] for key in keys if key in attributes), "")

    name = get_attribute(*(NAME_KEYS if level == GENE else CHILD_NAME_KEYS)) or f"{seqid}:{start}-{end}"
    if level == TRANSCRIPT_PART:
        transcript_id = get_attribute("Parent", "transcript_id", "gene_id", "ID").split(",")[0] or name
        gene_id = get_attribute("gene_id", "geneID")
    else:
        transcript_id = get_attribute("ID", "transcript_id") or f"{start}-{end} {name}"
        gene_id = get_attribute("gene_id", "geneID", "Parent")
    return AnnotationFeature(
        normalise_contig_name(seqid),
        start,
        end,
        name,
        level,
        fields[6],
        gene_id or transcript_id,
        transcript_id,
    )


def _parse_attributes(fields: list[str]) -> dict[str, str]:
    """Parse the non-empty attributes of column 9, which is several `fields` in a space-separated file."""
    text = " ".join(fields).strip()
    if text.startswith('"') and text.endswith('"'):  # quoted by a spreadsheet
        text = text[1:-1].replace('""', '"')
    if re.fullmatch(r"[^\s=;.][^\s=;]*", text):  # AUGUSTUS writes only the identifier
        return {"ID": text}
    # GFF3 has key=value with percent-encoding. GTF has key "value", where the value may contain a semicolon.
    pairs = re.findall(r'(?:^|;)\s*([^\s=;]+)(?:\s*=([^;]*)|\s+"([^"]*)"|\s+([^;]*))', text)
    return {
        key: value
        for key, encoded, in_quotes, bare in pairs
        if (value := in_quotes or unquote(encoded.strip(' "')) or bare.strip())
    }


def find_overlapping_genes(genes: pd.DataFrame, contig: str, start: float, end: float) -> pd.DataFrame:
    """Return the rows of `genes` that overlap `start` to `end` (1-based, inclusive) on `contig`."""
    return genes[
        (genes["contig"] == normalise_contig_name(contig)) & (genes["start"] <= end) & (genes["end"] >= start)
    ]
