"""The density of genes along contigs, which predicts the strength of background selection."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from srsflow.popgen.io.region import normalise_contig_name
from srsflow.popgen.scan.genome.genotypes import PackedContig

BLOCK_SNP_COUNT = 1000  # the mean number of SNPs in the blocks in which genes and SNPs are compared
MAX_CORRELATION_Z_SCORE = -3


def add_genes(contigs: Iterable[PackedContig], genes: pd.DataFrame | None) -> Iterator[PackedContig]:
    """Yield `contigs` with `count_genic_before` set from `genes`, a table from `read_genes`, unless it is None."""
    if genes is None:
        yield from contigs
        return
    rows_by_contig = genes.groupby("contig").indices
    for contig in contigs:
        rows = genes.iloc[rows_by_contig.get(normalise_contig_name(contig.name), [])]
        bounds = np.append(0, np.union1d(rows["start"], rows["end"] + 1)).astype(float)
        started, ended = (
            np.searchsorted(np.sort(rows[key]), bounds[:-1] + shift)
            for key, shift in (("start", 1), ("end", 0))
        )
        base_counts = np.append(0, np.cumsum(np.diff(bounds) * (started > ended)))
        count_genic_before: Callable = partial(np.interp, xp=bounds, fp=base_counts)
        yield contig._replace(count_genic_before=count_genic_before)


def has_fewer_snps_near_genes(contigs: Iterable[PackedContig], snp_distance: float) -> bool:
    """Return whether SNP density falls significantly with gene density in `contigs`, which are from `add_genes`.

    `snp_distance` is the genome's mean distance between SNPs, in bp.
    """
    columns = []
    for contig in contigs:
        segment = contig.build_segment(BLOCK_SNP_COUNT * snp_distance)
        assert segment.genic_fraction is not None
        snp_counts = np.bincount(segment.compute_bin_indices(1), minlength=len(segment.accessible_fraction))
        cell_values = np.array([segment.accessible_fraction, snp_counts, segment.genic_fraction])
        columns.append(cell_values.reshape(3, segment.window_count, -1).mean(axis=2))
    blocks = np.hstack(columns)
    accessible, snp_counts, genic = blocks[:, blocks[0] > 0.8]
    if len(genic) < 3 or not genic.std() or not snp_counts.std():
        return False
    return bool(
        np.corrcoef(snp_counts / accessible, genic)[0, 1] * np.sqrt(len(genic)) < MAX_CORRELATION_Z_SCORE
    )
