"""The statistics that need no phase: Beta, DDAF and Fst. Each uses a site's own count of called haplotypes."""

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.sites import SiteBlock
from srsflow.popgen.statistics.haplotypes import SiteScores
from srsflow.popgen.statistics.pbwt import kernel
from srsflow.popgen.statistics.plan import StatisticsPlan
from srsflow.popgen.statistics.status_counts import UndefinedReason

MIN_BETA_HAPLOTYPES = 4


def compute_frequency_scores(sites: SiteBlock, core_mask: np.ndarray, plan: StatisticsPlan) -> SiteScores:
    """Return the Beta, DDAF and Fst that `plan` requests, for the rows of `sites` in `core_mask`."""
    scores = _compute_beta(sites, core_mask, plan) if {"Beta", "Beta_folded"} & set(plan.statistics) else {}
    with np.errstate(divide="ignore", invalid="ignore"):
        frequency = sites.derived_counts[core_mask] / sites.called_counts[core_mask]
        if "DDAF" in plan.statistics:
            ddaf = frequency[:, 0] - frequency[:, 1:].mean(1)
            scores["DDAF"] = (
                ddaf,
                np.where(np.isnan(ddaf), UndefinedReason.FEW_CALLS, UndefinedReason.DEFINED),
            )
        if "Fst" in plan.statistics:
            within, total_variation = compute_fst_terms(sites, [0, 1], plan.fst)
            fst = 1 - within[core_mask] / total_variation[core_mask]
            fixed, lost = (frequency[:, :2] == 1).all(1), (frequency[:, :2] == 0).all(1)
            reason = np.select(
                [fixed, lost, ~np.isfinite(fst)],
                [UndefinedReason.FIXED, UndefinedReason.RARE, UndefinedReason.FEW_CALLS],
            )
            scores["Fst"] = np.where(reason == UndefinedReason.DEFINED, fst, np.nan), reason
    return scores


def compute_fst_terms(
    sites: SiteBlock, population_pair: list[int], estimator: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-population and total variation of `population_pair` at `sites`, each of shape (sites,).

    Fst is 1 minus their ratio. `estimator` is "hudson" or "weir-cockerham".
    """
    called = sites.called_counts[:, population_pair]
    frequency = sites.derived_counts[:, population_pair] / called
    if estimator == "hudson":
        within = (2 * frequency * (1 - frequency) * called / (called - 1)).mean(1)
        between = (frequency * (1 - frequency[:, ::-1])).sum(1)
        return within, between
    ploidies = [sites.sample_layout.get_ploidies(population) for population in population_pair]
    if any(ploidy not in ({1}, {2}) for ploidy in ploidies):
        raise InputError(
            "Weir and Cockerham's Fst needs each population to be all diploid or all haploid. Use Hudson's, which "
            "is the default."
        )
    individual_counts = called / [max(ploidy) for ploidy in ploidies]
    return _compute_weir_cockerham_terms(
        frequency, individual_counts, sites.heterozygous_counts[:, population_pair].sum(1)
    )


def _compute_weir_cockerham_terms(
    frequency: np.ndarray, individual_counts: np.ndarray, heterozygotes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weir and Cockerham (1984), equations 2 to 4, for two populations. A haploid counts as a homozygote."""
    total = individual_counts.sum(1)
    size, effective_size = total / 2, total - (individual_counts**2).sum(1) / total
    mean = (individual_counts * frequency).sum(1) / total
    variance = (individual_counts * (frequency - mean[:, None]) ** 2).sum(1) / size
    observed = heterozygotes / total
    residual_variance = mean * (1 - mean) - variance / 2
    a = size / effective_size * (variance - (residual_variance - observed / 4) / (size - 1))
    b = (size * residual_variance - (2 * size - 1) * observed / 4) / (size - 1)
    return b + observed / 2, a + b + observed / 2


def _compute_beta(sites: SiteBlock, core_mask: np.ndarray, plan: StatisticsPlan) -> SiteScores:
    derived, called = sites.derived_counts[:, 0], sites.called_counts[:, 0]
    frequency = derived / np.maximum(called, 1)
    rare = (frequency <= plan.beta_maf) | (frequency >= 1 - plan.beta_maf)
    reason = np.select(
        [called < MIN_BETA_HAPLOTYPES, derived == called, rare],
        [UndefinedReason.FEW_CALLS, UndefinedReason.FIXED, UndefinedReason.RARE],
    )
    included_mask = (called >= MIN_BETA_HAPLOTYPES) & (derived > 0) & (derived < called)
    close_mask = np.diff(sites.coordinate[included_mask]) <= plan.beta_window / 2
    isolated_rows = np.flatnonzero(included_mask)[
        ~(np.append(close_mask, False) | np.append(False, close_mask))[: included_mask.sum()]
    ]
    reason[isolated_rows[reason[isolated_rows] == UndefinedReason.DEFINED]] = UndefinedReason.EMPTY_WINDOW
    scored = np.flatnonzero(core_mask & (reason == UndefinedReason.DEFINED))
    scored = scored[np.lexsort((derived[scored], called[scored]))]
    values = np.full((2, len(sites)), np.nan)
    beta = np.empty((2, len(scored)))
    position, derived, called = (
        array[included_mask].astype(np.int64) for array in (sites.coordinate, derived, called)
    )
    _fill_beta(
        position,
        derived,
        called,
        np.cumsum(included_mask)[scored] - 1,
        plan.beta_window / 2,
        float(plan.beta_power),
        beta,
    )
    values[:, scored] = beta
    return {
        "Beta": (values[0, core_mask], reason[core_mask]),
        "Beta_folded": (values[1, core_mask], reason[core_mask]),
    }


@kernel
def _compute_similarity(frequency: float, core_folded: float, power: float) -> float:
    max_difference = max(core_folded, 0.5 - core_folded)
    fraction = (max_difference - abs(core_folded - min(frequency, 1 - frequency))) / max_difference
    return fraction * fraction if power == 2 else max(fraction, 0.0) ** power


@kernel
def _fill_beta(
    position: np.ndarray,
    derived: np.ndarray,
    called: np.ndarray,
    core_rows: np.ndarray,
    flank_length: float,
    power: float,
    beta: np.ndarray,
) -> None:
    """Siewert and Voight (2017). `core_rows` is sorted by counts, since equal counts share the denominators."""
    derived_count = n = 0
    folded = unfolded_sum = folded_sum = harmonic = 0.0
    for index, core in enumerate(core_rows):
        if derived[core] != derived_count or called[core] != n:
            derived_count, n = derived[core], called[core]
            folded = min(derived_count / n, 1 - derived_count / n)
            unfolded_sum = folded_sum = harmonic = 0.0
            for i in range(1, n):
                similarity = _compute_similarity(i / n, folded, power)
                unfolded_sum += similarity
                folded_sum += similarity / i
                harmonic += 1 / i
        weighted = unweighted = watterson = 0.0
        for step in range(-1, 2, 2):
            site = core + step
            while 0 <= site < len(position) and abs(position[site] - position[core]) <= flank_length:
                similarity = _compute_similarity(derived[site] / called[site], folded, power)
                weighted += derived[site] * similarity
                unweighted += similarity
                watterson += 1
                site += step
        beta[0, index] = weighted / unfolded_sum - watterson / harmonic
        beta[1, index] = unweighted / folded_sum - watterson / harmonic
