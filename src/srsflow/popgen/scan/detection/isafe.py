"""Rank the SNPs of a region by iSAFE, to identify the selected site."""

import numpy as np

from srsflow.popgen.scan.genome.genotypes import PackedGenotypes, SampleSpec

WINDOW_SNP_COUNT, WINDOW_STRIDE = 300, 150  # of iSAFE's windows
MAX_DERIVED_FREQUENCY = 0.95
OUTGROUP_FRACTION = 0.1  # outgroup haplotypes added per target haplotype, so that fixed alleles segregate


def compute_safe_scores(carriers: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the SAFE score of each SNP of `carriers`, from the haplotypes' HAF scores in `window`.

    Both are 0/1 matrices of shape (SNPs, haplotypes).
    """
    haf = window.sum(axis=1) @ window
    values, value_indices = np.unique(haf, return_inverse=True)
    phi = carriers @ haf / haf.sum()
    kappa = np.count_nonzero(carriers @ np.eye(len(values), dtype=np.float32)[value_indices], axis=1) / len(
        values
    )
    frequency = carriers.mean(axis=1)
    return (phi - kappa) / np.sqrt(frequency * (1 - frequency))


def compute_isafe_scores(haplotypes: np.ndarray) -> np.ndarray:
    """Return the iSAFE score (Akbari et al. 2018) of each SNP of `haplotypes`, of shape (SNPs, haplotypes).

    It averages a SNP's SAFE over all windows, each weighted by its scores for the windows' top SNPs.
    """
    starts = range(0, max(len(haplotypes) - WINDOW_SNP_COUNT, 0) + 1, WINDOW_STRIDE)
    scores = np.array(
        [compute_safe_scores(haplotypes, haplotypes[start : start + WINDOW_SNP_COUNT]) for start in starts]
    )
    top_snps = np.unique(
        [
            start + row[start : start + WINDOW_SNP_COUNT].argmax()
            for start, row in zip(starts, scores, strict=True)
        ]
    )
    scores = np.maximum(scores, 0)
    weights = scores[:, top_snps].sum(axis=1)
    return weights @ scores / max(weights.sum(), 1e-12)


def rank_candidate_sites(
    genotypes: PackedGenotypes, sample: SampleSpec, start: float, end: float, count: int
) -> np.ndarray:
    """Return up to `count` positions from `start` to `end` (bp, inclusive), by descending iSAFE.

    The scores use all sites of `genotypes`, in `sample`'s target and a few haplotypes of its first outgroup.
    """
    outgroup_count = min(
        round(OUTGROUP_FRACTION * sample.haplotype_counts[0]), sum(sample.haplotype_counts[1:2])
    )
    bits = sample.haplotype_bits[: sample.haplotype_counts[0] + outgroup_count]
    alleles, called = (
        np.unpackbits(plane.view(np.uint8), axis=1, bitorder="little")[:, bits]
        for plane in (genotypes.alleles, genotypes.called_bits)
    )
    frequency = alleles.sum(axis=1) / np.maximum(called.sum(axis=1), 1)
    haplotypes = np.where(called, alleles, frequency[:, None] > 0.5).astype(np.float32)
    usable_mask = genotypes.polarised_mask & (frequency > 0) & (frequency < MAX_DERIVED_FREQUENCY)
    position = genotypes.position[usable_mask]
    interval_indices = np.flatnonzero((position >= start) & (position <= end))
    if not len(interval_indices):
        return position[:0]
    return position[
        interval_indices[
            np.argsort(-compute_isafe_scores(haplotypes[usable_mask])[interval_indices], kind="stable")[
                :count
            ]
        ]
    ]
