"""Find polymorphic inversions by local PCA (Li and Ralph 2019) and the long-range linkage of their karyotypes.

The arrangements of an inversion do not recombine with each other, so many SNPs along it tag the karyotype. Three other
causes of such SNPs are told apart: a partial sweep leaves one haplotype class without diversity, a region of low
recombination also has linkage within each class, and a balanced allele's linkage spans too few SNPs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.genome.dosages import find_common_sites, standardise_dosages, unpack_dosages
from srsflow.popgen.scan.genome.genotypes import PackedGenotypes, SampleSpec

MIN_MAF = 0.07
PCA_WINDOW_SIZES = (100, 400)  # common SNPs
POWER_ITERATION_COUNT = 8
MIN_TAG_R2, MAX_TAG_GAP = 0.7, 150  # a tag's r² with the karyotype, and the common SNPs between adjacent tags
MIN_TAG_COUNT, MIN_SPAN_SNP_COUNT = 15, 80
MAX_COMPARED_SNP_COUNT = 400
# The limits of an inversion. See the fields of `LinkageBlock`.
MIN_FREQUENCY, MIN_TAG_RATIO, MAX_BACKGROUND_RATIO, MIN_LENGTH = 0.1, 6, 0.25, 120
MIN_DIVERSITY_RATIO, MIN_DIVERGENCE_RATIO, MAX_RESIDUAL_R2, MAX_CLUSTER_ERROR = 0.03, 1.7, 0.035, 0.15
MAX_UNVERIFIED_DIVERGENCE_RATIO = (
    6  # without a homozygote of the minor class, more suggests a swept major class
)


class LinkageBackground(NamedTuple):
    """Evenly spaced common SNPs of the genome, to compare a block with."""

    snps: np.ndarray  # standardised, of shape (SNPs, individuals)
    tag_counts: np.ndarray  # of the first principal components of windows

    @classmethod
    def from_contig(cls, genotypes: PackedGenotypes, sample: SampleSpec, step: int) -> LinkageBackground:
        """Take one in `step` of the common SNPs of `genotypes`, whose target is that of `sample`, and some windows."""
        common = genotypes.select_sites(find_common_sites(genotypes, sample, MIN_MAF))
        snps, size = standardise_dosages(unpack_dosages(common, sample)), PCA_WINDOW_SIZES[0]
        seeds = _find_seeds(snps, size, max(size // 2, 10 * step))
        return cls(snps[::step].copy(), np.array([len(_find_tags(snps, snps[seed], seed)) for seed in seeds]))


class LinkageBlock(NamedTuple):
    """A run of SNPs that tag one partition of the haplotypes."""

    start: int  # bp, of the first and last tag
    end: int
    frequency: float  # of the minor class
    tag_count: int
    tag_ratio: float  # relative to the median of the genome's windows
    length: float  # in the contig's mean distances between common SNPs
    background_ratio: float  # the fraction of tags in the whole genome, relative to that in the block
    diversity_ratio: (
        float  # within the less diverse class, relative to the other; NaN if one has no homozygote
    )
    divergence_ratio: float  # between the classes, relative to the diversity within the more diverse one
    residual_r2: float  # within the classes, beyond chance, at a quarter of the block's length
    cluster_error: float  # the mean distance of the individuals' tag dosage from 0, 1 or 2

    @property
    def is_inversion(self) -> bool:
        has_diverse_classes = (
            self.divergence_ratio <= MAX_UNVERIFIED_DIVERGENCE_RATIO
            if np.isnan(self.diversity_ratio)
            else self.diversity_ratio >= MIN_DIVERSITY_RATIO
        )
        return (
            has_diverse_classes
            and self.divergence_ratio >= MIN_DIVERGENCE_RATIO
            and self.residual_r2 <= MAX_RESIDUAL_R2
            and self.length >= MIN_LENGTH
            and self.tag_ratio >= MIN_TAG_RATIO
            and self.frequency >= MIN_FREQUENCY
            and self.background_ratio <= MAX_BACKGROUND_RATIO
            and self.cluster_error <= MAX_CLUSTER_ERROR
        )


def find_linkage_blocks(
    genotypes: PackedGenotypes, sample: SampleSpec, background: LinkageBackground
) -> Iterator[LinkageBlock]:
    """Yield the blocks of one contig's `genotypes`. `background` is of the same individuals, the target of `sample`."""
    common_rows = find_common_sites(genotypes, sample, MIN_MAF)
    dosages = unpack_dosages(genotypes.select_sites(common_rows), sample)
    standardised, tagged_mask = standardise_dosages(dosages), np.zeros(len(dosages), bool)
    for seed in (seed for size in PCA_WINDOW_SIZES for seed in _find_seeds(standardised, size, size // 2)):
        if tagged_mask[seed]:
            continue
        tags = _find_tags(standardised, standardised[seed], seed)
        if len(tags) < MIN_TAG_COUNT / 3:
            continue
        # The mean of the tags has fewer errors and missing calls than the seed.
        axis = np.sign(standardised[tags] @ standardised[seed]) @ standardised[tags]
        tags = _find_tags(standardised, axis := axis / np.linalg.norm(axis), seed)
        is_new, tagged_mask[tags] = not tagged_mask[tags].any(), True
        if (
            not is_new
            or len(tags) < MIN_TAG_COUNT
            or (snp_count := tags[-1] - tags[0] + 1) < MIN_SPAN_SNP_COUNT
        ):
            continue
        oriented = np.where((standardised[tags] @ axis > 0)[:, None], dosages[tags], 2 - dosages[tags])
        called_mask = dosages[tags] >= 0
        tag_dosage = (oriented * called_mask).sum(0) / np.maximum(called_mask.sum(0), 1)
        karyotype = tag_dosage.round() if sample.diploid else 2 * (tag_dosage / 2).round()
        first, last = common_rows[tags[[0, -1]]]
        inner_dosages = unpack_dosages(genotypes.select_sites(np.arange(first, last + 1)), sample)
        yield LinkageBlock(
            int(genotypes.position[first]),
            int(genotypes.position[last]),
            float(min(karyotype.mean() / 2, 1 - karyotype.mean() / 2)),
            len(tags),
            len(tags) / float(np.median(background.tag_counts)),
            float(
                (genotypes.position[last] - genotypes.position[first])
                * len(common_rows)
                / np.ptp(genotypes.position)
            ),
            float(np.mean((background.snps @ axis) ** 2 >= MIN_TAG_R2) * snp_count / len(tags)),
            *_compare_diversity(inner_dosages, karyotype, sample.diploid),
            _compute_residual_r2(standardised[tags[0] : tags[-1] + 1], axis),
            float(np.abs(tag_dosage - karyotype).mean()),
        )


def _find_seeds(standardised: np.ndarray, size: int, step: int) -> Iterator[int]:
    """Yield for each window the index of the SNP that is most correlated with its first principal component."""
    for first in range(0, len(standardised) - MIN_SPAN_SNP_COUNT + 1, step):
        window = standardised[first : first + size]
        loadings = window @ window[len(window) // 2]
        for _ in range(POWER_ITERATION_COUNT):
            loadings = window @ (loadings @ window) / len(window)
        yield first + int(np.abs(loadings).argmax())


def _find_tags(standardised: np.ndarray, axis: np.ndarray, seed: int) -> np.ndarray:
    """The indices of the run of SNPs around `seed` that are correlated with `axis`."""
    radius = 4 * MAX_TAG_GAP
    while True:
        first = max(seed - radius, 0)
        is_tag = (standardised[first : seed + radius] @ axis) ** 2 >= MIN_TAG_R2
        is_tag[seed - first] = True
        tags = first + np.flatnonzero(is_tag)
        run_indices = np.cumsum(np.diff(tags, prepend=tags[0]) > MAX_TAG_GAP)
        tags = tags[run_indices == run_indices[np.searchsorted(tags, seed)]]
        if max(seed - tags[0], tags[-1] - seed) < radius - MAX_TAG_GAP:
            return tags
        radius *= 4


def _compare_diversity(dosages: np.ndarray, karyotype: np.ndarray, diploid: bool) -> tuple[float, float]:
    """The `diversity_ratio` and `divergence_ratio` of a block."""
    diversities, frequencies = [], []
    for homozygotes in (dosages[:, karyotype == 0], dosages[:, karyotype == 2]):
        called_count = (homozygotes >= 0).sum(1)
        frequency = np.maximum(homozygotes, 0).sum(1) / np.maximum(2 * called_count, 1)
        allele_totals = called_count * (1 + diploid)
        if (allele_totals > 1).any():
            diversities.append(
                (2 * frequency * (1 - frequency) * allele_totals / np.maximum(allele_totals - 1, 1))[
                    allele_totals > 1
                ].mean()
            )
        frequencies.append(frequency)
    if not any(diversities):
        return 0, 0
    if (karyotype == 1).any():
        divergence = (dosages[:, karyotype == 1] == 1).sum() / (dosages[:, karyotype == 1] >= 0).sum()
    else:
        divergence = np.mean(frequencies[0] + frequencies[1] - 2 * frequencies[0] * frequencies[1])
    diversity_ratio = min(diversities) / max(diversities) if len(diversities) == 2 else np.nan
    return float(diversity_ratio), float(divergence / max(diversities))


def _compute_residual_r2(standardised: np.ndarray, axis: np.ndarray) -> float:
    correlation = standardised @ axis
    rows = np.flatnonzero(correlation**2 < 0.5)
    rows = rows[:: len(rows) // MAX_COMPARED_SNP_COUNT + 1]
    residuals = (standardised[rows] - correlation[rows, None] * axis) / np.sqrt(
        1 - correlation[rows, None] ** 2
    )
    distant_mask = rows[:, None] - rows >= len(standardised) / 4
    if not distant_mask.any():
        return np.nan
    return float(((residuals @ residuals.T)[distant_mask] ** 2).mean() - 1 / (len(axis) - 2))
