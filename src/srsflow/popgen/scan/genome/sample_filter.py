"""Find the outliers, duplicates and close relatives of a sample, from pairwise sums over its SNPs.

Each statistic is also computed on the two halves of the genome. Their difference gives its standard error whatever
the linkage and the population structure, so a short or much drifted genome raises no false alarm.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

# The lower bounds of kinship in KING (Manichaikul et al. 2010).
DUPLICATE_KINSHIP, FIRST_DEGREE_KINSHIP, SECOND_DEGREE_KINSHIP = 2**-1.5, 2**-2.5, 2**-3.5
MIN_Z_SCORE = 6
MIN_SNP_COUNT, MIN_INDIVIDUAL_COUNT = 500, 5
# Limits relative to the sample's median.
MIN_CALL_RATE, HETEROZYGOSITY_RANGE, MAX_DIVERGENCE = 0.75, (0.6, 1.25), 1.04
MAX_OUTLIER_FRACTION = 0.15  # a larger group is a subpopulation, which the fit checks report
# The largest fraction of the remaining sample to exclude at each threshold. A small population has many second-degree
# relatives by chance, which a neutral model with a small recent size describes.
MAX_EXCLUDED_FRACTIONS = {SECOND_DEGREE_KINSHIP: 0.2, FIRST_DEGREE_KINSHIP: 0.5}
MAD_TO_SD = 1.4826


class Exclusion(NamedTuple):
    """An individual to leave out."""

    individual: int
    reason: str
    value: float  # the kinship, or the statistic relative to the sample's median
    relative: int | None = None


class PairSums(NamedTuple):
    """Sums over the SNPs called in both of two individuals, each of shape (genome halves, individuals, individuals)."""

    called: np.ndarray
    squared_distance: np.ndarray  # of the dosages
    heterozygous: np.ndarray  # the calls of the first individual

    @classmethod
    def from_blocks(cls, blocks: Iterable[np.ndarray], snp_count: int, individual_count: int) -> PairSums:
        """Sum `blocks` of dosages (-1 is missing), with `individual_count` columns and `snp_count` rows in all."""
        sums, first_row = np.zeros((3, 2, individual_count, individual_count)), 0
        for block in blocks:
            for half, dosages in enumerate(np.split(block, [max(snp_count // 2 - first_row, 0)])):
                called, values = (dosages >= 0).astype(np.float32), np.maximum(dosages, 0).astype(np.float32)
                squares = (values**2).T @ called
                sums[0, half] += called.T @ called
                sums[1, half] += squares + squares.T - 2 * values.T @ values
                sums[2, half] += (dosages == 1).astype(np.float32).T @ called
            first_row += len(block)
        return cls(*sums)

    def select_individuals(self, indices: np.ndarray) -> PairSums:
        """Return the sums among the individuals at `indices`."""
        return PairSums(*(array[:, indices][:, :, indices] for array in self))


def find_exclusions(sums: PairSums, diploid: bool, min_retained_count: int) -> list[Exclusion]:
    """Return the outliers of `sums`, and as few of the others as leave no pair of duplicates or close relatives.

    Unless `diploid`, the individuals are inbred lines or haploids. Relatives are kept, the most distant first, if
    fewer than `min_retained_count` individuals would remain or MAX_EXCLUDED_FRACTIONS be exceeded. Duplicates
    never are.
    """
    individual_count, call_counts = sums.called.shape[1], sums.called.sum(0).diagonal()
    if individual_count < MIN_INDIVIDUAL_COUNT or np.median(call_counts) < MIN_SNP_COUNT:
        return []
    outliers: dict[int, Exclusion] = {}
    for outlier in _find_outliers(sums, diploid):
        outliers.setdefault(outlier.individual, outlier)
    indices = np.setdiff1d(np.arange(individual_count), list(outliers))
    kinship, standard_error = compute_kinship(sums.select_individuals(indices), diploid)
    retained_mask = select_unrelated(
        kinship > max(DUPLICATE_KINSHIP, MIN_Z_SCORE * standard_error), call_counts[indices]
    )
    for threshold in [FIRST_DEGREE_KINSHIP, SECOND_DEGREE_KINSHIP][: 1 + diploid]:
        stricter_mask = select_unrelated(
            kinship > max(threshold, MIN_Z_SCORE * standard_error), call_counts[indices]
        )
        if stricter_mask.sum() < max(
            min_retained_count, (1 - MAX_EXCLUDED_FRACTIONS[threshold]) * retained_mask.sum()
        ):
            break
        retained_mask = stricter_mask
    exclusions = list(outliers.values())
    for index in np.flatnonzero(~retained_mask):
        relative = np.where(retained_mask, kinship[index], -np.inf).argmax()
        value = float(kinship[index, relative])
        exclusions.append(
            Exclusion(
                int(indices[index]), _classify_relationship(value, diploid), value, int(indices[relative])
            )
        )
    return sorted(exclusions)


def _classify_relationship(kinship: float, diploid: bool) -> str:
    if kinship > DUPLICATE_KINSHIP:
        return "duplicate" if diploid or kinship > 0.45 else "closely related line"
    if not diploid:
        return "closely related line"
    return "first-degree relative" if kinship > FIRST_DEGREE_KINSHIP else "second-degree relative"


def _divide_sums(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The ratios in the first half, the second half and the whole genome, stacked on axis 0."""
    return np.concatenate([numerator, numerator.sum(0, keepdims=True)]) / np.maximum(
        np.concatenate([denominator, denominator.sum(0, keepdims=True)]), 1
    )


def _estimate_standard_error(values: np.ndarray) -> float:
    """From the differences between the halves in `values`, of shape (3, items)."""
    return float(np.std(values[0] - values[1]) / 2)


def _find_outliers(sums: PairSums, diploid: bool) -> Iterator[Exclusion]:
    called = sums.called.diagonal(axis1=1, axis2=2)
    call_rate = _divide_sums(called, np.ones_like(called))
    # The mean difference between an allele of each of two individuals, which inbreeding does not change.
    divergence = _divide_sums(sums.squared_distance + sums.heterozygous + sums.heterozygous.mT, sums.called)
    off_diagonal = ~np.eye(called.shape[1], dtype=bool)
    divergence = np.median(divergence[:, off_diagonal].reshape(3, called.shape[1], -1), axis=2)
    checks = [("many missing calls", call_rate, MIN_CALL_RATE)]
    if diploid:
        heterozygosity = _divide_sums(sums.heterozygous.diagonal(axis1=1, axis2=2), called)
        checks += zip(
            ("low heterozygosity", "high heterozygosity"),
            [heterozygosity] * 2,
            HETEROZYGOSITY_RANGE,
            strict=True,
        )
    for reason, values, limit in [*checks, ("distant ancestry", divergence, MAX_DIVERGENCE)]:
        medians = np.median(values, axis=1, keepdims=True)
        if not medians.all():
            continue
        ratios = values / medians
        deviation = np.sign(limit - 1) * (ratios[2] - 1)
        standard_deviation = max(MAD_TO_SD * np.median(np.abs(deviation)), _estimate_standard_error(ratios))
        threshold = max(abs(limit - 1), MIN_Z_SCORE * standard_deviation)
        is_subpopulation = (deviation > threshold / 2).sum() > max(MAX_OUTLIER_FRACTION * len(deviation), 1)
        if values is not divergence or not is_subpopulation:
            for index in np.flatnonzero(deviation > threshold):
                yield Exclusion(int(index), reason, float(ratios[2, index]))


def compute_kinship(sums: PairSums, diploid: bool) -> tuple[np.ndarray, float]:
    """Return the kinship of each pair of `sums`, 0 on the diagonal, and its standard error.

    Kinship is (1 - d / D) / 2 for a squared distance d, where D is that of unrelated individuals. If `diploid`, D is
    the sum of their heterozygous calls, as in KING-robust, rescaled by the sample's excess of homozygotes. For lines it
    is the distance to the nearest quarter of the sample, so that a subpopulation is not taken for a family.
    """
    individual_count = sums.called.shape[1]
    pairs = np.triu_indices(individual_count, 1)
    denominator = sums.heterozygous + sums.heterozygous.mT if diploid else sums.called
    distance = _divide_sums(sums.squared_distance, denominator)
    ordered = np.sort(distance, axis=2)
    if diploid:
        neighbour_distance = ordered[..., min(max(individual_count // 10, 3), individual_count - 1)]
        baseline = np.maximum(
            np.median(neighbour_distance, axis=1), np.minimum(np.median(distance[:, *pairs], axis=1), 1)
        )
        baseline = baseline[:, None, None]
    else:
        neighbour_distance = ordered[..., min(max(individual_count // 4, 3), individual_count - 1)]
        baseline = np.minimum(neighbour_distance[:, :, None], neighbour_distance[:, None, :])
        baseline = np.maximum(baseline, np.median(distance[:, *pairs], axis=1)[:, None, None] / 4)
    kinship = (1 - distance / np.maximum(baseline, 1e-9)) / 2
    # Distant pairs of a structured sample vary more, and cannot be taken for relatives.
    pair_kinship = kinship[:, *pairs]
    close_mask = pair_kinship[2] >= np.median(pair_kinship[2])
    np.fill_diagonal(kinship[2], 0)
    return np.where(sums.called.sum(0) >= MIN_SNP_COUNT / 2, kinship[2], 0), _estimate_standard_error(
        pair_kinship[:, close_mask]
    )


def select_unrelated(related_mask: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Return a mask of a large independent set of the graph `related_mask`, of shape (individuals, individuals).

    Repeatedly retains the individual with the fewest relatives, and among those the highest `priority`. That is
    optimal for trios, sibships and any pedigree without loops.
    """
    remaining_mask, retained_mask = np.ones(len(priority), bool), np.zeros(len(priority), bool)
    while len(indices := np.flatnonzero(remaining_mask)):
        degrees = related_mask[np.ix_(indices, indices)].sum(1)
        selected = indices[np.lexsort((-priority[indices], degrees))[0]]
        retained_mask[selected], remaining_mask[selected] = True, False
        remaining_mask &= ~related_mask[selected]
    return retained_mask
