import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.scan.genome.gene_density import add_genes, has_fewer_snps_near_genes
from srsflow.popgen.scan.genome.genotypes import PackedContig, PackedGenotypes


def build_contig(name, position):
    words = np.ones((len(position), 1), np.uint64)
    return PackedContig(name, PackedGenotypes(position, words, words, np.zeros(len(position), bool)))


def test_overlapping_genes_are_counted_once():
    genes = pd.DataFrame({"contig": "1", "start": [11, 15, 41], "end": [20, 30, 41]})
    annotated, other = add_genes([build_contig(name, np.arange(1, 100)) for name in ("chr1", "chr2")], genes)
    positions = np.array([1, 11, 12, 31, 41, 42, 99])
    assert list(annotated.count_genic_before(positions)) == [0, 0, 1, 20, 20, 21, 21]
    assert not other.count_genic_before(positions).any()


@pytest.mark.parametrize(("genic_snp_fraction", "expected"), [(0.7, True), (1, False)])
def test_genes_are_informative_only_with_fewer_snps(genic_snp_fraction, expected):
    rng, starts = np.random.default_rng(1), np.arange(1, 10**7, 10**6)
    genes = pd.DataFrame({"contig": "1", "start": starts, "end": starts + 400_000})
    position = np.unique(rng.integers(1, 10**7, 100_000))
    position = position[(position % 10**6 > 400_000) | (rng.random(len(position)) < genic_snp_fraction)]
    assert has_fewer_snps_near_genes(add_genes([build_contig("1", position)], genes), 100) == expected
