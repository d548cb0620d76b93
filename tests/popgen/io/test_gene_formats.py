import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.genes import find_overlapping_genes, read_genes


@pytest.mark.parametrize(
    "text",
    [
        "track name=x\nchr1\t99\t200\tA b\nchr1\t500\t600\tB\n",
        "chrom\tstart\tend\tname\r\nchr1\t99\t200\tA b\r\n\r\nchr1\t500\t600\tB\r\n",
        "##gff-version 3\n1\t.\tregion\t1\t900\t.\t+\t.\tID=r\n1\t.\tgene\t100\t200\t.\t+\t.\tID=g1;Name=A%20b\n"
        "1\t.\tmRNA\t100\t200\t.\t+\t.\tID=t\n1\t.\tgene\t501\t600\t.\t-\t.\tID=B\n##FASTA\n>1\nACGT\n",
        '1\t.\texon\t100\t120\t.\t+\t.\tgene_id "g"; gene_name "A b";\n1\t.\texon\t180\t200\t.\t+\t.\tgene_id "g"; '
        'gene_name "A b";\n1\t.\texon\t501\t600\t.\t+\t.\tgene_id "B";\n',
    ],
)
def test_read_genes_returns_same_genes_for_bed_gff_and_gtf(tmp_path, text):
    (tmp_path / "genes").write_text(text)
    genes = read_genes(tmp_path / "genes")
    assert genes[["name", "start", "end"]].to_numpy().tolist() == [["A b", 100, 200], ["B", 501, 600]]
    assert list(find_overlapping_genes(genes, "Chr1", 200, 500)["name"]) == ["A b"]


def test_read_genes_rejects_non_numeric_start(tmp_path):
    (tmp_path / "genes").write_text("1\t5\t9\tA\n1\tfive\t9\tB\n")
    with pytest.raises(InputError, match="row 2"):
        read_genes(tmp_path / "genes")
