"""The model-free statistics of a scan's windows: iHS, nSL, iHH12 and diversity, each higher in a sweep."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.scan.genome.genotypes import PackedContig, SampleSpec
from srsflow.popgen.statistics.api import Genotypes, selection_statistics
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.settings import DEFAULT_DISTANCES, Settings

HAPLOTYPE_STATISTICS = ("iHS", "nSL", "iHH12")
SMOOTHING_WEIGHTS = np.array([1, 2, 3, 2, 1.0])  # of a window and its neighbours
FREQUENCY_BIN_COUNT = 20
PRIOR_SITE_COUNT = (
    20  # weighted sites with the genome's mean, which keep a window with few SNPs from being extreme
)


def compute_site_scores(
    contigs: Iterable[PackedContig],
    sample: SampleSpec,
    window_length: float,
    genetic_map: GeneticMap | None = None,
) -> pd.DataFrame:
    """Return `chrom`, `pos` and the standardised HAPLOTYPE_STATISTICS of the target of `sample` in `contigs`.

    The distance limits grow with `window_length` (bp), for sparse SNPs. Without `genetic_map`, the rate is uniform.
    """
    factor = max(int(window_length / 3 / DEFAULT_DISTANCES["gap_scale"]), 1)
    options: dict = {key: factor * distance for key, distance in DEFAULT_DISTANCES.items()}
    settings, tables = (
        Settings(
            statistics=HAPLOTYPE_STATISTICS,
            truncate=True,
            inbred=False,
            unphased=not sample.phased,
            **options,
        ),
        [],
    )
    for contig in contigs:
        genotypes = contig.genotypes
        if sample.polarised:
            genotypes = genotypes.select_sites(np.flatnonzero(genotypes.polarised_mask))
        alleles, called = (
            np.unpackbits(
                plane.view(np.uint8), axis=1, count=sample.haplotype_counts[0], bitorder="little"
            ).view(np.int8)
            for plane in (genotypes.alleles, genotypes.called_bits)
        )
        if len(alleles):
            calls = (alleles | called - 1).reshape(len(alleles), -1, 1 if sample.phased else 2)
            data = Genotypes(genotypes.position, calls, phased=sample.phased, contig=contig.name)
            ancestral = None if sample.polarised else "none"
            tables.append(
                selection_statistics(
                    data, genetic_map=genetic_map, ancestral=ancestral, settings=settings, threads=1
                ).sites
            )
    sites = pd.concat(tables, ignore_index=True)
    scores = Scale.of(sites, FREQUENCY_BIN_COUNT).standardise(sites)
    return sites[["chrom", "pos"]].assign(**{name: scores[f"{name}_z"] for name in HAPLOTYPE_STATISTICS})


def compute_window_scores(sites: pd.DataFrame, windows: pd.DataFrame) -> pd.DataFrame:
    """Return the scores of each row of `windows` (from `scan_contigs`), given `sites` from `compute_site_scores`.

    The columns are the mean square of iHS and of nSL, the mean of iHH12, and minus the diversity, over the window and
    its neighbours.
    """
    values = sites[list(HAPLOTYPE_STATISTICS)].to_numpy() ** [2, 2, 1]
    # The last column is the diversity, weighted by the accessible fraction.
    sums, counts = np.zeros((2, len(windows), len(HAPLOTYPE_STATISTICS) + 1))
    counts[:, -1] = windows["accessible_bp"] / windows["accessible_bp"].max()
    sums[:, -1] = -windows["diversity"].fillna(0) * counts[:, -1]
    site_rows_by_contig, window_rows_by_contig = (
        table.groupby("chrom", observed=True).indices for table in (sites, windows)
    )
    for contig, rows in window_rows_by_contig.items():
        site_rows, centres = site_rows_by_contig.get(contig, []), windows["pos"].to_numpy()[rows]
        indices = rows[np.searchsorted((centres[1:] + centres[:-1]) / 2, sites["pos"].to_numpy()[site_rows])]
        np.add.at(sums[:, :-1], indices, np.nan_to_num(values[site_rows]))
        np.add.at(counts[:, :-1], indices, np.isfinite(values[site_rows]))
        for array in (sums, counts):
            array[rows] = convolve1d(array[rows], SMOOTHING_WEIGHTS, axis=0, mode="constant")
    prior_counts = np.append(np.full(len(HAPLOTYPE_STATISTICS), PRIOR_SITE_COUNT), 1)
    genome_means = sums.sum(0) / np.maximum(counts.sum(0), 1)
    scores = (sums + prior_counts * genome_means) / (counts + prior_counts)
    return pd.DataFrame(scores, windows.index, [*HAPLOTYPE_STATISTICS, "diversity"])
