"""Fuzz tests: any input file gives a result or an InputError."""

from collections import Counter

import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.genes import read_genes
from srsflow.popgen.io.mask import AccessibilityMask

MUTATION_TOKENS = [
    b"",
    *(bytes([byte]) for byte in b'\t\n\r .,:;=|/-019#>"\0\xff'),
    b"9" * 30,
    b"1e400",
    b"nan",
    b"NA",
]
MUTATION_TOKENS += ["²".encode(), "٣".encode(), b"\n\n", b"\t\t", b"chr", b"GT", b"./.", b"0/1/1", b"AA="]
GFF = b"1\t.\tgene\t100\t900\t.\t+\t.\tID=g1;Name=A\n1\t.\texon\t100\t200\t.\t+\t.\tParent=g1\n"
FILES = {
    "genetic_map": [
        b"1 a 0 1\n1 b 0.01 2000\n1 c 0.02 9000\n",
        b"pos\tchr\tcM\n1\t1\t0\n2000\t1\t0.01\n9000\t1\t0.02\n",
        b"0\t2000\t1e-8\n2000\t9000\t2e-8\n",
    ],
    "mask": [b"1\t0\t2000\n1\t2500\t9000\n", b"track name=a\n1\t0\t2000\tCALLABLE\n1\t2500\t9000\tREF_N\n"],
    "ancestral": [b">0\nAC\n>1 x\n" + b"A" * 900 + b"\n>2\nGG\n"],
}


def corrupt_text(text, rng):
    """Replace, repeat or delete 1 to 3 random spans of `text`."""
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(text) + 1)
        end = start + rng.choice([0, 1, 1, 2, 8, 40, len(text)])
        replacement = (
            MUTATION_TOKENS[rng.integers(len(MUTATION_TOKENS))] if rng.random() < 0.9 else 2 * text[start:end]
        )
        text = text[:start] + replacement + text[end:]
    return text


def fuzz_reader(path, texts, read, trial_count=120):
    rng, outcomes = np.random.default_rng(0), Counter()
    for trial_index in range(trial_count):
        path.write_bytes(corrupt_text(texts[trial_index % len(texts)], rng))
        try:
            read(path)
            outcomes["read"] += 1
        except InputError:
            outcomes["rejected"] += 1
        except Exception as error:
            error.add_note(repr(path.read_bytes()[:2000]))
            raise
    assert len(outcomes) == 2


@pytest.fixture
def small_case(create_case):
    return create_case(site_count=12, sample_counts=(3, 2, 2), spacings=(20, 40))


@pytest.mark.parametrize("kind", FILES)
def test_corrupt_map_mask_or_fasta_raises_only_input_error(small_case, kind):
    vcf = small_case.write_vcf()
    fuzz_reader(
        small_case.directory / "corrupt",
        FILES[kind],
        lambda path: small_case.compute_statistics(vcf, windows=100, **{kind: path}),
    )


def test_corrupt_sample_file_raises_only_input_error(small_case):
    vcf, fam = small_case.write_vcf(), "".join(f"{name[0]} {name} 0 0 1 -9\n" for name in small_case.samples)
    fuzz_reader(
        small_case.sample_file,
        [small_case.sample_file.read_bytes(), fam.encode()],
        lambda _: small_case.compute_statistics(vcf),
    )


@pytest.mark.parametrize(
    "text",
    [
        'browser position chr1:1-900\ntrack name=genes description="my genes"\nchr1\t99\t900\tA\nchr2\t4\t90\tB\n',
        'Chromosome,Start,End,Gene\n"1",99,900,"A"\n"2",4,90,"B"\n',
        "#chrom start end name\n1 99 9e2 A\n2 4 90 B\n",
        GFF.decode() + '2\tx\tgene\t5\t90\t.\t-\t.\tgene_id "g2"; gene_name "B";\n',
    ],
)
def test_read_genes_accepts_equivalent_formats(tmp_path, text):
    (tmp_path / "genes").write_text(text)
    assert read_genes(tmp_path / "genes").values.tolist() == [["1", 100, 900, "A"], ["2", 5, 90, "B"]]


@pytest.mark.parametrize("read", [read_genes, AccessibilityMask])
@pytest.mark.parametrize(
    "first", ["1\t\t900", "1\t900", "1\t\t900\tA", "1\tNA\t900", "\t5\t900", "1\t5\t1e30"]
)
def test_invalid_first_interval_is_not_skipped_as_header(tmp_path, read, first):
    (tmp_path / "a.bed").write_text(f"{first}\n1\t1000\t2000\n1\t3000\t4000\n")
    with pytest.raises(InputError, match="row 1"):
        read(tmp_path / "a.bed")


def test_corrupt_gene_file_raises_only_input_error(tmp_path):
    fuzz_reader(tmp_path / "corrupt", [GFF, b"1\t100\t900\tA\n2\t5\t90\tB\n"], read_genes)
