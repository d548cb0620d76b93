"""Test the neutral model's goodness of fit, by comparing the genome with simulations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.popgen.scan.genome.genotypes import GenomeSegment, SampleSpec
from srsflow.popgen.scan.genome.tracks import MIN_LD_MAF, compute_site_diversity
from srsflow.popgen.scan.null_model.window_statistics import (
    CLUSTER_COUNT_INDEX,
    ONE_WINDOW_LD_INDEX,
    SIMILAR_PAIRS_INDEX,
    WindowStatistics,
)

FIT_CHECK_COLUMNS = ["statistic", "genome", "simulations", "allowed", "fits", "cause"]
KINSHIP_SNP_COUNT = 40_000
LD_CHECK_FLOOR = 0.01  # added to r², so that differences near 0 do not count
INDEPENDENT_BLOCK_WINDOWS = 50  # block length for batch-means standard errors


class FitCheck(NamedTuple):
    """The observed `statistic` may differ from the simulated one by `tolerance` plus three standard errors."""

    statistic: str
    tolerance: float
    cause_if_higher: str  # what a higher value in the genome suggests
    cause_if_lower: str = ""  # empty if a lower value is harmless


HOMOZYGOSITY_CHECK = FitCheck(
    "Excess of homozygotes (F)",
    0.04,
    "individuals are more homozygous than random mating gives, as when the sample mixes populations, is inbred, "
    "or has heterozygotes that were missed",
    "there are too many heterozygotes, as when paralogues are merged or the sample holds hybrids",
)
STRUCTURE_CHECK = FitCheck(
    "Leading principal component (log of its variance over the mean)",
    0.35,
    "the individuals fall into groups, as when the sample mixes populations",
)
RELATEDNESS_CHECK = FitCheck(
    "Closest pair's relatedness",
    0.2,
    "some individuals are unusually alike, as are relatives, duplicates or members of a distinct group",
)
SHARING_CHECK = FitCheck(
    "Pairs that share a long haplotype (log share)",
    0.25,
    "long haplotypes are shared more widely than the history explains, as after a recent bottleneck or admixture",
    "long haplotypes are rarer than the history gives, as in a mixed sample or with errors of genotyping or phasing",
)
HAPLOTYPE_COUNT_CHECK = FitCheck(
    "Distinct haplotypes (log share)",
    0.25,
    "there are more distinct haplotypes than the history gives, as in a mixed sample or with errors of genotyping",
    "there are fewer distinct haplotypes than the history gives, as after a recent bottleneck",
)
FREQUENCY_DISPERSION_CHECK = FitCheck(
    "Spread of the mean allele frequency among windows (log)",
    0.15,
    "allele frequencies vary more along the genome than the history explains, as with admixture or inversions",
)
SPECTRUM_CHECK = FitCheck(
    "Mean allele frequency (log)",
    0.08,
    "rare alleles are scarcer than the model gives",
    "rare alleles are more common than the model gives",
)
SHORT_LD_CHECK = FitCheck(
    "Linkage within a window (log r²)",
    0.15,
    "neighbouring SNPs are more strongly linked than the model gives, as when the sample mixes populations",
    "neighbouring SNPs are less linked than the model gives, as after pruning by linkage or with errors of genotyping",
)
LONG_LD_CHECK = FitCheck(
    "Linkage over 4 to 12 windows (log r²)",
    0.25,
    "distant SNPs are more strongly linked than the model gives, as with admixture, relatives or mixed populations",
    "distant SNPs are less linked than the model gives",
)
FIT_CHECKS = {
    each.statistic: each
    for each in (
        HOMOZYGOSITY_CHECK,
        STRUCTURE_CHECK,
        RELATEDNESS_CHECK,
        SHARING_CHECK,
        HAPLOTYPE_COUNT_CHECK,
        FREQUENCY_DISPERSION_CHECK,
        SPECTRUM_CHECK,
        SHORT_LD_CHECK,
        LONG_LD_CHECK,
    )
}

FitStatistics = dict[str, tuple[float, float]]  # by statistic, its value and standard error


def compute_fit_statistics(
    segments: Sequence[GenomeSegment],
    statistics: WindowStatistics,
    sample: SampleSpec,
) -> FitStatistics:
    """Return each check's `(value, standard error)` for `segments` of `sample`, and their `statistics`."""
    results = _compute_individual_checks(segments, sample) | _compute_window_checks(statistics)
    return {check.statistic: (float(value), float(error)) for check, (value, error) in results.items()}


def compare_fit_statistics(observed: FitStatistics, simulated: FitStatistics) -> pd.DataFrame:
    """Compare `observed` with `simulated`, one row per statistic. `cause` is empty where the model fits."""
    rows = []
    for statistic, (value, error) in observed.items():
        check, (expected, expected_error) = FIT_CHECKS[statistic], simulated[statistic]
        allowed = check.tolerance + 3 * np.hypot(error, expected_error)
        cause = ""
        if abs(value - expected) > allowed:
            cause = check.cause_if_higher if value > expected else check.cause_if_lower
        rows.append((statistic, value, expected, allowed, not cause, cause))
    return pd.DataFrame(rows, columns=FIT_CHECK_COLUMNS)


def _compute_individual_checks(
    segments: Sequence[GenomeSegment], sample: SampleSpec
) -> dict[FitCheck, tuple[float, float]]:
    stride = sum(len(segment.genotypes.position) for segment in segments) // KINSHIP_SNP_COUNT + 1
    ploidy = 2 if sample.diploid else 1

    def unpack_dosages(planes: list[np.ndarray]) -> np.ndarray:
        rows = np.concatenate([plane[::stride, sample.word_slices[0]] for plane in planes])
        bits = np.unpackbits(rows.view(np.uint8), axis=1, count=sample.haplotype_counts[0], bitorder="little")
        return bits.reshape(len(bits), -1, ploidy).sum(axis=2, dtype=np.float32)

    alleles = unpack_dosages([segment.genotypes.alleles for segment in segments])
    called = unpack_dosages([segment.genotypes.called_bits for segment in segments])
    allele_counts, called_counts = alleles.sum(axis=1), called.sum(axis=1)
    frequency = (allele_counts / np.maximum(called_counts, 1))[:, None]
    common_mask = np.abs(frequency[:, 0] - 0.5) <= 0.5 - MIN_LD_MAF
    scores = (alleles - called * frequency)[common_mask] / np.sqrt(frequency * (1 - frequency))[common_mask]
    relatedness = scores.T @ scores
    relatedness /= np.sqrt(np.outer(relatedness.diagonal(), relatedness.diagonal())) + 1e-9
    # A short genome has few independent genealogies, so its sampling error is large.
    sampling_error = (sum(segment.window_count for segment in segments) / 10) ** -0.5
    results = {
        STRUCTURE_CHECK: (np.log(np.linalg.eigvalsh(relatedness)[-1] + 1e-9), sampling_error / 2),
        RELATEDNESS_CHECK: (np.triu(relatedness, 1).max(), sampling_error / 5),
    }
    if not sample.diploid:
        return results
    heterozygote_count = np.count_nonzero((alleles == 1) & (called == 2))
    expected = compute_site_diversity(allele_counts, called_counts) @ np.count_nonzero(called == 2, axis=1)
    return {HOMOZYGOSITY_CHECK: (1 - heterozygote_count / expected, sampling_error / 10)} | results


def _compute_window_checks(statistics: WindowStatistics) -> dict[FitCheck, tuple[float, float]]:
    def estimate_mean(values: np.ndarray) -> tuple[float, float]:
        blocks = np.array_split(values, max(len(values) // INDEPENDENT_BLOCK_WINDOWS, 2))
        return values.mean(), np.std([block.mean() for block in blocks], ddof=1) / np.sqrt(len(blocks))

    def estimate_log_ld(distances: slice) -> tuple[float, float]:
        sums, pair_counts = statistics.ld_sums[retained_mask, :, distances].sum(axis=2).T
        mean = max(sums.sum(), 0) / (pair_counts.sum() + 1)
        error = estimate_mean(sums - mean * pair_counts)[1] / (pair_counts.mean() + 1e-9)
        return np.log(mean + LD_CHECK_FLOOR), error / (mean + LD_CHECK_FLOOR)

    retained_mask = statistics.retained_mask
    frequency = statistics.diversity[retained_mask] / (statistics.spectrum[retained_mask, 1:].sum(axis=1) + 1)
    variance, error = estimate_mean((frequency - frequency.mean()) ** 2)
    average, average_error = estimate_mean(frequency)
    return {
        SPECTRUM_CHECK: (np.log(average), average_error / average),
        SHARING_CHECK: estimate_mean(statistics.sharing[retained_mask, -1, SIMILAR_PAIRS_INDEX]),
        HAPLOTYPE_COUNT_CHECK: estimate_mean(statistics.sharing[retained_mask, 0, CLUSTER_COUNT_INDEX]),
        FREQUENCY_DISPERSION_CHECK: (np.log(variance) / 2, error / variance / 2),
        SHORT_LD_CHECK: estimate_log_ld(slice(ONE_WINDOW_LD_INDEX)),
        LONG_LD_CHECK: estimate_log_ld(slice(ONE_WINDOW_LD_INDEX + 1, None)),
    }
