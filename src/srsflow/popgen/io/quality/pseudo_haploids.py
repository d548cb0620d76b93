"""Detects samples with one allele written twice, as for ancient DNA, among diploids.

Such a sample has no heterozygous call. In a short region, neither may a diploid that is homozygous for a swept
haplotype or autozygous, so the evidence must also rule these out.
"""

from collections.abc import Iterable

import numpy as np

from srsflow.popgen.io.sites import SiteBlock

MAX_VERIFIED_SNP_COUNT = 300_000  # read in search of a heterozygous call; more than a run of homozygosity has
MAX_COMPARED_CALL_COUNT = 1 << 22  # SNPs times samples
# Heterozygous calls expected under random mating: to count a sample once beside others, and to be evidence.
MIN_EXPECTED_COUNT, MIN_EVIDENCE_COUNT = 5, 25
MIN_SINGLE_SAMPLE_COUNT = (
    1000  # for one sample to be evidence, where the diploids' heterozygosity varies widely
)
MIN_DIPLOID_COUNT, MIN_Z_SCORE = 5, 7  # for one sample to be evidence otherwise
MAX_SHARED_MISMATCH = 0.1  # opposite homozygotes, relative to expectation, of samples that share a haplotype


def detect_pseudo_haploids(
    snps: SiteBlock, inbred: list[bool], all_blocks: Iterable[SiteBlock]
) -> np.ndarray:
    """Return a mask of shape (samples,), false in the populations that are `inbred`.

    `snps` are the first SNPs as the source gives them. `all_blocks` is read only if they show such a sample.
    """
    sample_layout = snps.sample_layout
    eligible = (sample_layout.ploidy == 2) & ~np.repeat(inbred, np.diff(sample_layout.population_bounds))
    candidates = eligible & ~find_heterozygous_samples(snps)
    if not candidates.any():
        return candidates
    subsampled_snps = snps[:: len(snps) * len(candidates) // MAX_COMPARED_CALL_COUNT + 1]
    dosages = _compute_dosages(subsampled_snps)
    expected_counts, evidence = np.zeros(len(candidates)), np.zeros_like(candidates)
    single_sample_evidence = np.zeros_like(candidates)
    for population in range(len(inbred)):
        samples = slice(*sample_layout.population_bounds[population : population + 2])
        if candidates[samples].any():
            derived, called = (
                subsampled_snps.derived_counts[:, population],
                subsampled_snps.called_counts[:, population],
            )
            heterozygosity = 2.0 * derived * (called - derived) / np.maximum(called * (called - 1.0), 1)
            expected_counts[samples], evidence[samples], single_sample_evidence[samples] = _assess_population(
                dosages[:, samples], heterozygosity, candidates[samples]
            )
    candidates &= expected_counts >= MIN_EXPECTED_COUNT

    def has_evidence() -> bool:
        return bool((candidates & evidence).sum() > 1 or (candidates & single_sample_evidence).any())

    blocks, snp_count = iter(all_blocks), 0
    while has_evidence() and snp_count < MAX_VERIFIED_SNP_COUNT and (block := next(blocks, None)):
        candidates &= ~find_heterozygous_samples(block[block.is_snp])
        snp_count += int(block.is_snp.sum())
    return candidates & has_evidence()


def find_heterozygous_samples(snps: SiteBlock) -> np.ndarray:
    """Return a mask of shape (samples,) of the diploids that have a heterozygous call in `snps`."""
    packed = np.bitwise_or.reduce(snps.sample_layout.find_heterozygotes(snps.alleles), axis=0)
    return np.unpackbits(packed, count=2 * len(snps.sample_layout.ploidy), bitorder="little")[::2].astype(
        bool
    )


def _compute_dosages(snps: SiteBlock) -> np.ndarray:
    """The derived alleles of each call, of shape (SNPs, samples); -1 if it is missing."""
    alleles, unknown = (
        np.unpackbits(bits, axis=1, count=2 * len(snps.sample_layout.ploidy), bitorder="little").view(np.int8)
        for bits in (snps.alleles, snps.unknown_bits)
    )
    dosages = alleles[:, ::2] + alleles[:, 1::2]
    return np.where((unknown[:, ::2] == 1) & (dosages != 1), np.int8(-1), dosages)


def _assess_population(
    dosages: np.ndarray, heterozygosity: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's expected heterozygous calls, whether it is evidence beside another, and whether alone.

    `dosages` has the shape (SNPs, samples), and `heterozygosity` is the expected one of each SNP.
    """
    called, ancestral, derived = (
        mask.astype(np.float32) for mask in (dosages >= 0, dosages == 0, dosages == 2)
    )
    weighted = called * heterozygosity[:, None].astype(np.float32)
    expected_counts = weighted.sum(0)
    observed_mismatch = ancestral[:, candidates].T @ derived + derived[:, candidates].T @ ancestral
    expected_mismatch = weighted[:, candidates].T @ called / 2
    shares_haplotype = (expected_mismatch >= MIN_EXPECTED_COUNT) & (
        observed_mismatch < MAX_SHARED_MISMATCH * expected_mismatch
    )
    shares_haplotype[np.arange(candidates.sum()), np.flatnonzero(candidates)] = False
    evidence = candidates & (expected_counts >= MIN_EVIDENCE_COUNT)
    evidence[candidates] &= ~shares_haplotype.any(1)
    diploids = ~candidates & (expected_counts >= MIN_EVIDENCE_COUNT)
    ratios = (dosages[:, diploids] == 1).sum(0) / expected_counts[diploids]
    is_uniform = len(ratios) >= MIN_DIPLOID_COUNT and ratios.mean() > MIN_Z_SCORE * ratios.std(ddof=1)
    return expected_counts, evidence, evidence & (is_uniform | (expected_counts >= MIN_SINGLE_SAMPLE_COUNT))
