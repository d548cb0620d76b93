"""The readers of BED, GFF3, GTF, genetic map and FASTA files, on what the specifications and common tools allow."""

import gzip
import os

import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io import bed_text
from srsflow.popgen.io.fasta import FastaReader
from srsflow.popgen.io.genes import find_overlapping_genes, read_genes
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.mask import AccessibilityMask

INTERVALS = [(0, 50), (100, 150), (200, 250), (270, 300)]


@pytest.fixture
def write_input(tmp_path):
    def write_text(text):
        (tmp_path / "input").write_text(text, encoding="utf-8", newline="")
        return tmp_path / "input"

    return write_text


def format_bed(template):
    return "".join(template.format(*interval) for interval in INTERVALS)


def format_gff(*records, seqid="1"):
    """Each record is (type, start, end, attributes), on the forward strand."""
    return "".join("{}\tx\t{}\t{}\t{}\t.\t+\t.\t{}\n".format(seqid, *record) for record in records)


def get_intervals(path):
    return list(map(tuple, AccessibilityMask(path).get_intervals("1").T.tolist()))


def get_genes(path):
    return list(read_genes(path)[["name", "start", "end"]].itertuples(index=False, name=None))


BED_FILES = {
    "quotes on two lines": '1\t0\t50\t"first\n1\t100\t150\tb\n1\t200\t250\tthird"\n1\t270\t300\td\n',
    "unpaired quotes": format_bed('1\t{}\t{}\t"5 prime\n'),
    "comments": "1\t0\t50\n# second batch\n1\t100\t150\n1\t200\t250\n1\t270\t300\n# end\n",
    "commented intervals": format_bed("1\t{}\t{}\n#1\t60\t70\n \n"),
    "long header": "# comment\n" * 300 + format_bed("1\t{}\t{}\n"),
    "BED12 with spaces": format_bed("1 {0} {1} n 0 + {0} {1} 255,0,0 1 50, 0,\n"),
    "aligned with spaces": format_bed("  chr1  {:5}  {:5}  a,b;c|d,e,f,g\n"),
    "mixed separators": format_bed("chr1 {}\t{}\n"),
    "several tracks": format_bed('browser hide all\ntrack name="a b" color=0,0,255\nchr1\t{}\t{}\n'),
    "concatenated BED3 and BED6": "1\t0\t50\n1\t100\t150\ta\t0\t+\n1\t200\t250\ta\t0\t+\n1\t270\t300\n",
    "bedtools intersect -wao": format_bed("1\t{}\t{}\t.\t-1\t-1\t0\n"),
    "R write.table": format_bed('"chr1"\t{}\t{:.1e}\n'),
    "title and header": "Accessible bases, 2 batches\nchrom\tstart\tend\n" + format_bed("1\t{}\t{}\n"),
    "carriage returns": "\ufeff" + format_bed("1\t{}\t{}\r"),
}


@pytest.mark.parametrize("name", BED_FILES)
@pytest.mark.parametrize("block_size", [10, 1000])
def test_mask_reads_all_intervals(write_input, monkeypatch, name, block_size):
    monkeypatch.setattr(bed_text, "BLOCK_CHARACTER_COUNT", block_size)
    assert get_intervals(write_input(BED_FILES[name])) == INTERVALS


def test_mask_reads_gzip(tmp_path):
    (tmp_path / "mask").write_bytes(gzip.compress(BED_FILES["comments"].encode()))
    assert get_intervals(tmp_path / "mask") == INTERVALS


def test_mask_reads_pipe():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "w") as pipe:
        pipe.write(BED_FILES["comments"])
    with os.fdopen(read_descriptor):
        assert get_intervals(f"/dev/fd/{read_descriptor}") == INTERVALS


def test_mask_without_callable_state_has_no_accessible_bases(write_input):
    mask = AccessibilityMask(write_input("1\t0\t50\tNO_COVERAGE\n1\t50\t90\tLOW_COVERAGE\n"))
    assert mask.count_bases_up_to("1", np.array([90])).tolist() == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# a\n1\t0\t50\n\n# b\n1\t100\n", "row 5"),
        ("1\t0\t50\n1\t-1\t-1\n", "row 2.*'-1', '-1'"),
        ("@HD\tVN:1.6\n1\t1\t50\t+\ta\n", "Picard interval list"),
    ],
)
def test_mask_rejects_invalid_line(write_input, text, message):
    with pytest.raises(InputError, match=message):
        AccessibilityMask(write_input(text))


GENE_FILES = {
    "BED names": (
        '1\t9\t20\t"a b\n1\t29\t40\t.\n1\t49\t60\t"c"\n',
        [('"a b', 10, 20), ("1:29-40", 30, 40), ("c", 50, 60)],
    ),
    "GTF genes with one name": (
        format_gff(
            ("exon", 1000, 1100, 'gene_id "G0"; transcript_id "T0"; gene_name "U6";'),
            ("exon", 9000000, 9000100, 'gene_id "G1"; transcript_id "T1"; gene_name "U6";'),
        ),
        [("U6", 1000, 1100), ("U6", 9000000, 9000100)],
    ),
    "GFF3 adjacent genes with one name": (
        format_gff(*(("CDS", n * 100, n * 100 + 9, f"Parent=t{n // 3};gene=tnpA") for n in range(1, 5))),
        [("tnpA", 100, 209), ("tnpA", 300, 409)],
    ),
    "UCSC copies with one gene_id": (
        format_gff(
            ("exon", 10, 20, 'gene_id "A"; transcript_id "NR_1";'),
            ("exon", 500000, 500020, 'gene_id "A"; transcript_id "NR_1";'),
            ("exon", 9000000, 9000100, 'gene_id "A"; transcript_id "NR_1_dup1";'),
        ),
        [("A", 10, 500020), ("A", 9000000, 9000100)],
    ),
    "isoforms": (
        format_gff(
            ("exon", 10, 20, "Parent=t1"),
            ("mRNA", 10, 90, "ID=t1;geneID=g"),
            ("lnc_RNA", 50, 120, "ID=t2;geneID=g"),
        ),
        [("g", 10, 120)],
    ),
    "implied FASTA": (
        "##gff-version 3\n" + format_gff(("gene", 10, 200, "ID=g1;Name=abc")) + ">1\nACGTACGT\n",
        [("abc", 10, 200)],
    ),
    "implied FASTA after a directive": (
        format_gff(("CDS", 5, 9, "ID=c;Name=dnaA")) + "###\n\n>1 circular\r\nAC\r\n>2\r\nGT",
        [("dnaA", 5, 9)],
    ),
    "Ensembl GFF3": (
        format_gff(
            ("chromosome", 1, 9000, "ID=chromosome:1"),
            ("biological_region", 1, 5, "logic_name=cpg"),
            ("pseudogene", 10, 90, "ID=gene:E1;Name=DDX11L1;gene_id=E1"),
            ("pseudogenic_transcript", 10, 90, "ID=transcript:T1;Parent=gene:E1;Name=DDX11L1-201"),
            ("ncRNA_gene", 100, 190, "ID=gene:E2;description=novel%3B Name%3Dx;gene_id=E2"),
            ("exon", 20, 30, "Parent=transcript:T1;Name=ENSE1"),
        ),
        [("DDX11L1", 10, 90), ("E2", 100, 190)],
    ),
    "GTF with an appended transgene": (
        format_gff(("gene", 10, 90, 'gene_id "A";'), ("exon", 200, 300, 'gene_id "GFP"; transcript_id "t";')),
        [("A", 10, 90), ("GFP", 200, 300)],
    ),
    "GTF semicolon in a value": (
        format_gff(("gene", 10, 90, 'gene_id "g"; gene_name "PIP1;2"; note "a; gene_name b"; level 2;')),
        [("PIP1;2", 10, 90)],
    ),
    "NCBI GTF": (
        format_gff(("gene", 10, 90, 'gene_id "A_1"; transcript_id ""; gene "A";')),
        [("A", 10, 90)],
    ),
    "AUGUSTUS": (
        format_gff(("gene", 10, 90, "g1"), ("CDS", 10, 90, 'transcript_id "g1.t1"; gene_id "g1";')),
        [("g1", 10, 90)],
    ),
    "quoted by a spreadsheet": (format_gff(("gene", 10, 90, '"gene_id ""g"";"')), [("g", 10, 90)]),
    "no attribute column": ("1\tx\tgene\t10\t90\t.\t+\t.\n", [("1:10-90", 10, 90)]),
}


@pytest.mark.parametrize("name", GENE_FILES)
def test_read_genes_returns_one_row_for_each_gene(write_input, name):
    text, expected = GENE_FILES[name]
    assert get_genes(write_input(text)) == expected


@pytest.mark.parametrize("contig", ["NC_000002.12", "chr2"])
def test_ncbi_genes_are_found_by_accession_and_chromosome(write_input, contig):
    region = ("region", 1, 9000, "ID=NC_000002.12:1..9000;Name=2;chromosome=2;genome=chromosome")
    text = format_gff(region, ("gene", 10, 90, "ID=gene-LCT;Name=LCT"), seqid="NC_000002.12")
    assert find_overlapping_genes(read_genes(write_input(text)), contig, 1, 50)["name"].tolist() == ["LCT"]


def test_read_genes_rejects_start_after_end(write_input):
    with pytest.raises(InputError, match="line 1: start=90 and end=10"):
        read_genes(write_input(format_gff(("gene", 90, 10, "ID=g"))))


MAP_ROWS = ["1 a 0 1", "1 b 0.0001 100", "1 d 0.0002 200", "1 e 0.0004 400"]


@pytest.mark.parametrize("allele_columns", ["", " A G"])
@pytest.mark.parametrize("row_index", [0, 2])
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1 c 0.00015 -150", "a negative position"),
        ("1 c 0 -1", "a negative position"),
        ("0 c 5 150", "chromosome 0"),
        ("1 c 0.0003 0", "position 0"),
        ("1 c 0 150", "0 cM"),
    ],
)
def test_map_skips_and_counts_unmapped_marker(write_input, caplog, row, reason, row_index, allele_columns):
    caplog.set_level("INFO")
    rows = [*MAP_ROWS[:row_index], row, *MAP_ROWS[row_index:]]
    genetic_map = GeneticMap(write_input("".join(f"{line}{allele_columns}\n" for line in rows)))
    np.testing.assert_allclose(
        genetic_map.interpolate_centimorgans("1", np.array([0, 150, 300])), [np.nan, 1.5e-4, 3e-4]
    )
    assert f"skipped 1 of 5 markers for {reason}" in caplog.text


def test_map_rejects_file_with_only_excluded_markers(write_input):
    with pytest.raises(InputError, match="all 2 markers"):
        GeneticMap(write_input("1 a 0 -1\n1 b 1 -9\n"))


@pytest.mark.parametrize(
    "text",
    [
        ">1\nACG\n;a comment, 5'->3'\nTac\n>2\nGG\n",
        ";>1 old\n>1\n# a comment\nACGTac",
        "> chr1 with a space\nACG\t\nTac \n",
        ">0\rTT\r>1\rACG\rTac\r",
        ">1 dna:chromosome chromosome:GRCh38:1:3:6:1 REF\nACGTac\n",
    ],
)
def test_fasta_returns_bases_at_positions(write_input, text):
    assert FastaReader(write_input(text)).fetch_bases("1", np.arange(1, 7)).tobytes() == b"ACGTac"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">1\nAAAA\n>chr1\nCCCC\n", "2 sequences for contig '1'"),
        (">1\n1 ACGT\n5 ACGT\n", "character '1' after base 0"),
        (">chromosome:GRCh38:1:101:104:1\nACGT\n", "start=101"),
        (">1 dna:chromosome chromosome:GRCh38:1:1:4:-1\nACGT\n", "strand=-1"),
    ],
)
def test_fasta_rejects_sequence_with_ambiguous_coordinates(write_input, text, message):
    with pytest.raises(InputError, match=message):
        FastaReader(write_input(text)).fetch_bases("1", np.array([2]))
