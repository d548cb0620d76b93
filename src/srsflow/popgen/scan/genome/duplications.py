"""Find collapsed duplications: clusters of SNPs with far more heterozygotes than random mating gives, or reads.

Reads of two paralogs that map to one locus make each difference between them look heterozygous in everyone, and double
the depth.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln
from scipy.stats import median_abs_deviation

from srsflow.popgen.scan.genome.dosages import find_common_sites, unpack_dosages
from srsflow.popgen.scan.genome.genotypes import PackedGenotypes, SampleSpec

MIN_MAF = 0.25  # rarer alleles cannot be heterozygous in most individuals
MAX_SNP_P_VALUE, MAX_SNP_GAP = (
    1e-3,
    25,
)  # of the SNPs of a cluster, and the other common SNPs between two of them
MAX_GAP_LENGTH = (
    20_000  # bp between adjacent SNPs of a cluster, unless they are adjacent among the common SNPs too
)
MIN_CLUSTER_SNP_COUNT = 3
MAX_INBREEDING_COEFFICIENT = -0.25
GENOME_ERROR_RATE = 0.01
MAX_SHARED_HOMOZYGOTE_FRACTION = 0.5  # of two SNPs that count as independent evidence
MAX_COMPARED_SNP_COUNT = 50
MIN_DEPTH_RATIO, MIN_DEPTH_Z_SCORE = 1.6, 5  # relative to the genome's median, and on the log scale
MIN_GENOME_BIN_COUNT, MIN_RUN_BIN_COUNT = 50, 2


def compute_max_depth(depths: np.ndarray) -> float:
    """Return the depth above which a bin is duplicated, given the `depths` of all of the genome's bins."""
    if len(depths) < MIN_GENOME_BIN_COUNT:
        return np.inf
    log_depths = np.log(np.maximum(depths, 1))
    standard_deviation = median_abs_deviation(log_depths, scale="normal")
    return float(
        np.exp(np.median(log_depths) + max(np.log(MIN_DEPTH_RATIO), MIN_DEPTH_Z_SCORE * standard_deviation))
    )


def find_high_depth_runs(depth_bins: np.ndarray, max_depth: float) -> list[tuple[int, int]]:
    """Return the first and last position of each run of `depth_bins` (from `read_depth_bins`) above `max_depth`."""
    first, stop = (
        np.flatnonzero(np.diff(depth_bins[2] > max_depth, prepend=False, append=False)).reshape(-1, 2).T
    )
    long_mask = stop - first >= MIN_RUN_BIN_COUNT
    return list(
        zip(
            depth_bins[0, first[long_mask]].tolist(), depth_bins[1, stop[long_mask] - 1].tolist(), strict=True
        )
    )


def compute_excess_log_p(
    heterozygous: np.ndarray, allele_counts: np.ndarray, called: np.ndarray
) -> np.ndarray:
    """Return the natural log of the exact p-value for an excess of heterozygotes (Wigginton et al. 2005).

    Each site has `heterozygous` calls and `allele_counts` copies of one allele among `called` diploids.
    """
    cases, inverse = np.unique(
        np.column_stack([heterozygous, allele_counts, called]), axis=0, return_inverse=True
    )
    observed, copies, size = cases.T[..., None]
    counts = observed + 2 * np.arange(called.max(initial=0) // 2 + 1)
    first, second = (copies - counts) / 2, size - (copies + counts) / 2  # the two kinds of homozygotes
    log_terms = counts * np.log(2) - gammaln(counts + 1) - gammaln(first + 1) - gammaln(second + 1)
    log_total = (
        gammaln(2 * size + 1) - gammaln(size + 1) - gammaln(copies + 1) - gammaln(2 * size - copies + 1)
    )
    return np.logaddexp.reduce(log_terms - log_total, axis=1)[inverse]


def find_heterozygous_clusters(
    genotypes: PackedGenotypes, sample: SampleSpec, genome_snp_count: int
) -> Iterator[tuple[int, int]]:
    """Yield the first and last position of each cluster in one contig's `genotypes`.

    A cluster must be significant among `genome_snp_count` tests. There is none unless `sample` is diploid.
    """
    if not sample.diploid:
        return
    common = genotypes.select_sites(find_common_sites(genotypes, sample, MIN_MAF))
    dosages = unpack_dosages(common, sample)
    heterozygous, called, allele_counts = (
        (dosages == 1).sum(1),
        (dosages >= 0).sum(1),
        np.maximum(dosages, 0).sum(1),
    )
    expected = allele_counts * (2 * called - allele_counts) / (2 * called - 1)
    rows = np.flatnonzero(heterozygous > (1 - MAX_INBREEDING_COEFFICIENT) * expected)
    log_p = np.zeros(len(dosages))
    log_p[rows] = compute_excess_log_p(heterozygous[rows], allele_counts[rows], called[rows])
    rows = np.flatnonzero(log_p < np.log(MAX_SNP_P_VALUE))
    gap_mask = np.diff(rows) > np.where(np.diff(common.position[rows]) > MAX_GAP_LENGTH, 1, MAX_SNP_GAP)
    for cluster in np.split(rows, np.flatnonzero(gap_mask) + 1):
        if len(cluster) >= MIN_CLUSTER_SNP_COUNT and _combine_log_p(
            dosages[cluster], log_p[cluster]
        ) < np.log(GENOME_ERROR_RATE / genome_snp_count):
            yield int(common.position[cluster[0]]), int(common.position[cluster[-1]])


def _combine_log_p(dosages: np.ndarray, log_p: np.ndarray) -> float:
    """Linked SNPs repeat one chance deviation, so only those with other homozygotes add to the best one's evidence."""
    best, *others = np.argsort(log_p)[:MAX_COMPARED_SNP_COUNT]
    homozygous_mask, independent = (dosages == 0) | (dosages == 2), [best]
    for row in others:
        shared_counts = (homozygous_mask[independent] & homozygous_mask[row]).sum(1)
        sizes = np.minimum(homozygous_mask[independent].sum(1), homozygous_mask[row].sum())
        if (shared_counts < MAX_SHARED_HOMOZYGOTE_FRACTION * sizes).all():
            independent.append(row)
    return float(log_p[independent].sum() - (len(independent) - 1) * np.log(MAX_SNP_P_VALUE))
