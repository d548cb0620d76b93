"""The haplotype statistics: their site lists, and their scores from the left and right EHH integrals."""

from collections.abc import Callable

import numpy as np

from srsflow.popgen.io.sites import SEGMENT_STRIDE, SiteBlock, count_bits
from srsflow.popgen.statistics import pbwt
from srsflow.popgen.statistics.catalogue import Statistic
from srsflow.popgen.statistics.imputation import get_sequence_bits
from srsflow.popgen.statistics.plan import StatisticsPlan
from srsflow.popgen.statistics.status_counts import UndefinedReason
from srsflow.utils.parallel import map_in_threads

SiteScores = dict[str, tuple[np.ndarray, np.ndarray]]  # by statistic: each site's value and UndefinedReason

MAX_UNKNOWN_FRACTION = 0.5  # of a population's alleles at a site. Above it, imputation is unreliable


def compute_exclusion_reasons(sites: SiteBlock, pooled: bool, plan: StatisticsPlan) -> np.ndarray:
    """Return the `UndefinedReason` for which `plan` excludes each of `sites` from integration, or 0 if it is included.

    `pooled` selects the site list of the cross-population statistics instead of the target's.
    """
    derived = called = np.zeros(len(sites), np.int64)
    missing_mask = np.zeros(len(sites), bool)
    for population, members in enumerate(sites.sample_layout.haplotype_bits[: 1 + pooled]):
        derived, called = (
            derived + sites.derived_counts[:, population],
            called + sites.called_counts[:, population],
        )
        unknown = (
            len(members)
            - sites.called_counts[:, population]
            + 2 * plan.phased * sites.unphased_counts[:, population]
        )
        missing_mask |= unknown > (0 if plan.drop_missing else MAX_UNKNOWN_FRACTION * len(members))
    frequency = derived / np.maximum(called, 1)
    rare = derived == 0
    if not pooled:
        rare |= (frequency < plan.maf) | (1 - frequency < plan.maf)
    fixed = (derived == called) & (not pooled)
    return np.select(
        [missing_mask, fixed, rare], [UndefinedReason.MISSING, UndefinedReason.FIXED, UndefinedReason.RARE]
    ).astype(np.uint8)


def group_statistics_by_pooling(plan: StatisticsPlan) -> dict[bool, list[Statistic]]:
    """Group the haplotype statistics of `plan` by whether they use the pooled populations' site list."""
    groups: dict[bool, list[Statistic]] = {}
    for statistic in plan.selected_statistics:
        if statistic.uses_haplotypes:
            groups.setdefault(statistic.needs_outgroup, []).append(statistic)
    return groups


def compute_haplotype_scores(
    sites: SiteBlock,
    sequences: np.ndarray,
    core_mask: np.ndarray,
    interpolate_centimorgans: Callable,
    plan: StatisticsPlan,
    threads: int | None,
) -> SiteScores:
    """Return the haplotype statistics of `plan` for the rows of `sites` in `core_mask`, using up to `threads` threads.

    `sequences` are the packed, imputed alleles of `sites`. `interpolate_centimorgans` maps coordinates to cM.
    """
    scores: SiteScores = {}
    for pooled, statistics in group_statistics_by_pooling(plan).items():
        groups = [get_sequence_bits(sites, population, plan.phased) for population in range(1 + pooled)]
        exclusion_reasons = compute_exclusion_reasons(sites, pooled, plan)
        included_rows = np.flatnonzero(exclusion_reasons == UndefinedReason.DEFINED)
        if pooled:
            exclusion_reasons[
                included_rows[
                    (sites.derived_counts[included_rows, :2] == sites.called_counts[included_rows, :2]).all(1)
                ]
            ] = UndefinedReason.FIXED
        if min(map(len, groups)) < 2:
            exclusion_reasons[included_rows] = UndefinedReason.FEW_CALLS
        scored_mask = core_mask & (exclusion_reasons == UndefinedReason.DEFINED)
        needs_map = not all(statistic.uses_site_distance for statistic in statistics)
        genetic = (
            interpolate_centimorgans(sites.coordinate[included_rows])
            if needs_map
            else np.zeros(len(included_rows))
        )
        bits, rows = np.concatenate(groups), sequences[included_rows]
        set_bit_counts = np.column_stack(
            [count_bits(rows, sites.sample_layout.pack_bits(bits + bit)) for bit in range(2 - plan.phased)]
        )
        site_arrays = sites.coordinate[included_rows], genetic, set_bit_counts, scored_mask[included_rows]
        areas, stop_reasons = _compute_integrals(rows, groups, *site_arrays, statistics, plan, threads)
        few_carriers = (
            np.minimum(set_bit_counts[:, 0], len(bits) - set_bit_counts[:, -1])[scored_mask[included_rows]]
            < 2
        )
        for statistic, area, stop_reason in zip(statistics, areas, stop_reasons, strict=True):
            if not statistic.uses_site_distance:
                stop_reason[np.isnan(genetic[scored_mask[included_rows]])] = UndefinedReason.OFF_MAP
            if statistic.uses_ancestral:
                stop_reason[few_carriers] = (
                    UndefinedReason.FEW_CARRIERS if plan.phased else UndefinedReason.FEW_HOMOZYGOTES
                )
            value, reason = np.full(len(sites), np.nan), exclusion_reasons.copy()
            value[scored_mask], reason[scored_mask] = _compute_score(
                statistic, area, stop_reason, plan.phased
            )
            scores[statistic.name] = value[core_mask], reason[core_mask]
    return scores


def _compute_score(
    statistic: Statistic, area: np.ndarray, reason: np.ndarray, phased: bool
) -> tuple[np.ndarray, np.ndarray]:
    def compute_log_ratio(numerator: int, denominator: int) -> np.ndarray:
        reason[
            (reason == UndefinedReason.DEFINED) & ((area[:, numerator] == 0) | (area[:, denominator] == 0))
        ] = UndefinedReason.ZERO_INTEGRAL
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log10(area[:, numerator] / area[:, denominator])

    if statistic.pools_top_two:
        value = area[:, pbwt.ALL]
    elif statistic.needs_outgroup:
        value = compute_log_ratio(pbwt.FIRST, pbwt.SECOND)
    elif phased:
        value = compute_log_ratio(pbwt.SECOND, pbwt.FIRST)
    else:
        derived, ancestral = (
            compute_log_ratio(pbwt.DERIVED, pbwt.NOT_DERIVED),
            compute_log_ratio(pbwt.ANCESTRAL, pbwt.NOT_ANCESTRAL),
        )
        value = np.where(derived > ancestral, derived, -ancestral)
    return np.where(reason == UndefinedReason.DEFINED, value, np.nan), reason


def _compute_integrals(
    sequences: np.ndarray,
    groups: list[np.ndarray],
    coordinate: np.ndarray,
    genetic: np.ndarray,
    set_bit_counts: np.ndarray,
    scored_mask: np.ndarray,
    statistics: list[Statistic],
    plan: StatisticsPlan,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two-sided areas, of shape (statistics, scored sites, 4), and the reasons why they are undefined."""
    if not scored_mask.any():
        return np.empty((len(statistics), 0, 4)), np.empty((len(statistics), 0), np.uint8)
    members = np.concatenate(groups).astype(np.uint32)
    second_population_start = int(groups[1][0]) if len(groups) == 2 else 0
    statistic_flags = np.array(
        [
            (statistic.needs_outgroup, statistic.uses_site_distance, statistic.pools_top_two)
            for statistic in statistics
        ]
    )
    limits = pbwt.IntegrationLimits(
        float(plan.ehh_cutoff), plan.max_extend, int(plan.max_extend_nsl), bool(plan.truncate), plan.sparse
    )

    def integrate_side(direction: int) -> tuple[np.ndarray, np.ndarray]:
        traversal_rows = np.arange(len(scored_mask))[::direction]
        traversal_rows = traversal_rows[: np.flatnonzero(scored_mask[traversal_rows])[-1] + 1]
        position = direction * coordinate[traversal_rows]
        steps = _compute_steps(position, genetic[traversal_rows], plan)
        traversal = pbwt.SiteTraversal(
            traversal_rows.copy(),
            set_bit_counts[traversal_rows].astype(np.int64),
            position,
            *steps,
            scored_mask[traversal_rows],
        )
        areas, reasons = (
            np.zeros((len(statistic_flags), len(traversal_rows), 4)),
            np.zeros((len(statistic_flags), len(traversal_rows)), np.uint8),
        )
        pbwt.integrate_ehh(
            sequences, members, second_population_start, traversal, statistic_flags, limits, areas, reasons
        )
        return areas[:, traversal.scored_mask][:, ::direction], reasons[:, traversal.scored_mask][
            :, ::direction
        ]

    left, right = map_in_threads(integrate_side, [1, -1], threads)
    return left[0] + right[0], np.maximum(left[1], right[1])


def _compute_steps(
    position: np.ndarray, genetic: np.ndarray, plan: StatisticsPlan
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the genetic width, gap scale factor and stop reason of the step from each site to the previous one."""
    length, distance = np.diff(position), np.abs(np.diff(genetic))
    scale = np.minimum(1, plan.gap_scale / length)
    stop_reason = np.select(
        [length > SEGMENT_STRIDE // 2, length > plan.max_gap, np.isnan(distance) & (not plan.truncate)],
        [UndefinedReason.END, UndefinedReason.GAP, UndefinedReason.OFF_MAP],
    )
    return (
        np.append(0, np.nan_to_num(distance) * scale),
        np.append(0, scale),
        np.append(UndefinedReason.END, stop_reason),
    )
