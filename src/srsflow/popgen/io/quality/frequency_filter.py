"""Detects a filter on minor allele frequency or count, from the sharp lower edge that it gives the spectrum.

A bottleneck also makes rare alleles scarce, but its spectrum rises gradually. In a short region a few branches
of the genealogy can hold all SNPs, so the SNPs at the edge must have many different sets of carriers.
"""

from collections.abc import Sequence

import numpy as np

from srsflow.popgen.io.sites import SEGMENT_STRIDE, SiteBlock

MAX_THRESHOLD = 0.2  # minor allele frequency
MAX_LEAK_RATIO = 0.03  # SNPs below the edge for each one at it; calls may have been removed after the filter
MIN_EDGE_RATIO = 0.7  # SNPs at the edge for each one in the next, equally wide, range of counts
MIN_STEP_RATIO = 0.6  # the density of SNPs in the first third of the edge's range, relative to all of it
MIN_PATTERN_COUNT = 20
MAX_COMPARED_SNP_COUNT = 500
MAX_INBRED_HETEROZYGOSITY = 0.2  # relative to random mating. Below it, two copies count as one
# An array's SNPs are sparse, and seldom rare. Sequence data with so few SNPs per bp has many rare ones.
MIN_ARRAY_SPACING, MIN_ARRAY_SNP_COUNT = (
    1000,
    200,
)  # the median bp between records, and the SNPs to estimate it
MAX_RARE_MAF, MAX_ARRAY_RARE_RATIO = (
    0.1,
    0.6,
)  # the fraction of SNPs that are rare, relative to a constant size


def detect_frequency_filter(blocks: Sequence[SiteBlock]) -> int:
    """Return the minor allele count below which the first population of `blocks` lacks SNPs, or 0 if there is none."""
    blocks = [block[block.is_snp] for block in blocks]
    snps = SiteBlock.concatenate_blocks(blocks)
    derived, called = snps.derived_counts[:, 0].astype(np.int64), snps.called_counts[:, 0].astype(np.int64)
    minor_counts = np.minimum(derived, called - derived)
    diploid = np.repeat(
        [block.sample_layout.get_ploidies(0) == {2} for block in blocks], list(map(len, blocks))
    )
    expected = (derived * (called - derived) / np.maximum(called - 1, 1))[diploid].sum()
    copy_count = 2 if snps.heterozygous_counts[diploid, 0].sum() < MAX_INBRED_HETEROZYGOSITY * expected else 1
    minor_counts = np.where(diploid, -(-minor_counts // copy_count), minor_counts)
    max_threshold = int(MAX_THRESHOLD * called.max(initial=0) / copy_count)
    # cumulative[k] is the number of SNPs with 0 < minor count < k
    cumulative = np.append(
        0, np.cumsum(np.bincount(minor_counts[minor_counts > 0], minlength=3 * max_threshold))
    )
    for threshold in range(2, max_threshold + 1):
        below_edge_count, edge_count, above_edge_count = np.diff(cumulative[threshold * np.arange(4)])
        is_edge = below_edge_count <= MAX_LEAK_RATIO * edge_count and edge_count >= max(
            MIN_EDGE_RATIO * above_edge_count, MIN_PATTERN_COUNT
        )
        step_width = -(-threshold // 3)
        step_density = (cumulative[threshold + step_width] - below_edge_count) / step_width
        if is_edge and step_density >= MIN_STEP_RATIO * edge_count / threshold:
            rows = np.flatnonzero(minor_counts // threshold == 1)[:MAX_COMPARED_SNP_COUNT]
            if _count_patterns(snps[rows]) >= MIN_PATTERN_COUNT:
                return threshold * copy_count
    return 0


def detect_snp_array(snps: SiteBlock) -> bool:
    """Return whether `snps` were chosen as for an array, by their spacing and the frequencies in all populations."""
    distances = np.diff(np.sort(snps.coordinate))
    distances = distances[distances < SEGMENT_STRIDE // 2]
    derived, called = snps.derived_counts.sum(1), snps.called_counts.sum(1)
    minor = np.minimum(derived, called - derived)
    if min(len(distances), int(np.count_nonzero(minor))) < MIN_ARRAY_SNP_COUNT:
        return False
    sample_size = int(np.median(called[minor > 0]))
    max_rare_count = max(int(MAX_RARE_MAF * sample_size), 1)
    counts = np.arange(1, sample_size)
    expected = np.average(np.minimum(counts, sample_size - counts) <= max_rare_count, weights=1 / counts)
    observed = np.mean(minor[minor > 0] <= max_rare_count)
    return bool(np.median(distances) >= MIN_ARRAY_SPACING and observed < MAX_ARRAY_RARE_RATIO * expected)


def _count_patterns(snps: SiteBlock) -> int:
    """Count the distinct sets of carriers of the first population's minor allele."""
    is_major = 2 * snps.derived_counts[:, :1] > snps.called_counts[:, :1]
    minor = np.where(is_major, ~(snps.alleles | snps.unknown_bits), snps.alleles & ~snps.unknown_bits)
    carriers = minor | minor >> 1 | snps.sample_layout.find_heterozygotes(snps.alleles)
    return len(
        np.unique(carriers & snps.sample_layout.pack_bits(snps.sample_layout.get_first_bits(0)), axis=0)
    )
