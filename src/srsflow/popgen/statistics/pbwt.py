"""Integrals of EHH from a positional Burrows-Wheeler transform (Durbin 2014).

The transform keeps haplotypes sorted by reversed prefix at the current site. `divergence[i]` is one more than
the last site at which neighbours i - 1 and i differ, or 0. Any two haplotypes last differ at the maximum
divergence between them, so one pass counts the pairs that EHH loses at each site before the core. The counts
are integers, and so do not depend on where the transform was started.

Without phase the sequences are individuals, and a site is two steps of the transform with one divergence value:
by whether both alleles are derived, then by whether any is. That sorts them by dosage.
"""

# Casts to NumPy's integers choose the compiled types; to mypy they are not ints.
# mypy: disable-error-code="arg-type, assignment, return-value"

from typing import NamedTuple

import numpy as np

from srsflow.popgen.statistics.status_counts import UndefinedReason
from srsflow.utils.jit import njit

POOLED, USES_SITE_DISTANCE, POOLS_TOP_TWO = range(3)  # the columns of a statistic's flags
DEFINED, END, OFF_MAP, GAP = (int(UndefinedReason[name]) for name in ("DEFINED", "END", "OFF_MAP", "GAP"))
ALL, FIRST, SECOND = range(3)  # sets of haplotypes: by the core allele (0, 1), or for XP-EHH by population
# Without phase, the areas of iHS and nSL: each kind of homozygote, and all the other individuals.
ANCESTRAL, NOT_ANCESTRAL, DERIVED, NOT_DERIVED = range(4)
ONE, THREE, SEVEN = map(np.uint32, (1, 3, 7))  # unsigned indices avoid numba's wraparound check
BIT_MASKS = 1 << np.arange(8, dtype=np.uint8)

kernel = njit(cache=True, nogil=True, error_model="numpy")


class IntegrationLimits(NamedTuple):
    cutoff: float
    max_extend: int
    max_sites: int
    truncate: bool
    sparse: bool  # nSL then stops once both curves have decayed, and so before a gap or an end beyond that


class SiteTraversal(NamedTuple):
    """The included sites in traversal order. Step i joins site i to site i - 1."""

    row: np.ndarray  # in the matrix of alleles
    set_bit_counts: np.ndarray  # among the sorted sequences, for each of their one or two bits
    position: np.ndarray  # increasing
    genetic_width: np.ndarray  # cM, scaled down across a gap
    gap_scale_factor: np.ndarray  # the width for nSL
    stop_reason: np.ndarray  # the reason why the step cannot be taken, or DEFINED
    scored_mask: np.ndarray


@kernel
def integrate_ehh(
    alleles: np.ndarray,
    members: np.ndarray,
    second_population_start: int,
    traversal: SiteTraversal,
    statistics: np.ndarray,
    limits: IntegrationLimits,
    areas: np.ndarray,
    reasons: np.ndarray,
) -> None:
    """Fill `areas[statistic, site, set]` and `reasons[statistic, site]` for the side before each scored site.

    Args:
        alleles: Packed alleles, of shape (sites, bytes).
        members: The first bit of each sequence.
        second_population_start: The second population's first bit, or 0 to partition by the core allele.
        traversal: The sites, in order.
        statistics: Flags of shape (statistics, 3): POOLED, USES_SITE_DISTANCE and POOLS_TOP_TWO.
        limits: The stopping rules.
    """
    sequence_count = len(members)
    order, divergence = members.copy(), np.zeros(sequence_count, np.uint32)
    old_order, old_divergence, workspace = (
        order.copy(),
        divergence.copy(),
        np.zeros((6, sequence_count + 1), np.int64),
    )
    lost_pairs, heads = (
        np.zeros((len(traversal.row) + 1, 3), np.int64),
        np.zeros(len(traversal.row) + 1, np.int64),
    )
    phased, by_dosage = (
        traversal.set_bit_counts.shape[1] == 1,
        traversal.set_bit_counts.shape[1] == 2 and not second_population_start,
    )
    lost_pairs_by_any = np.zeros(
        (len(lost_pairs) if by_dosage else 0, 3), np.int64
    )  # split by having any derived allele
    second_bits, min_divergence = np.empty(alleles.shape[1], np.uint8), np.int64(0)
    for core in range(len(traversal.row)):
        row, zero_count = alleles[traversal.row[core]], sequence_count - traversal.set_bit_counts[core, 0]
        order, divergence, old_order, old_divergence = old_order, old_divergence, order, divergence
        _advance_pbwt(row, zero_count, core + 1, old_order, old_divergence, order, divergence)
        if not phased:
            for i in range(len(row)):
                second_bits[i] = row[i] >> 1
            order, divergence, old_order, old_divergence = old_order, old_divergence, order, divergence
            _advance_pbwt(
                second_bits,
                sequence_count - traversal.set_bit_counts[core, 1],
                core + 1,
                old_order,
                old_divergence,
                order,
                divergence,
            )
        if not traversal.scored_mask[core]:
            continue
        if by_dosage:
            group_count = _find_groups(
                order,
                divergence,
                min_divergence,
                sequence_count - traversal.set_bit_counts[core, 1],
                second_population_start,
                workspace[0],
                workspace[1],
            )
            _count_lost_pairs(
                divergence, group_count, workspace[0], workspace[1], workspace[2], lost_pairs_by_any
            )
        group_count = _find_groups(
            order, divergence, min_divergence, zero_count, second_population_start, workspace[0], workspace[1]
        )
        second, min_stop_site = workspace[1, group_count], core
        _count_lost_pairs(divergence, group_count, workspace[0], workspace[1], workspace[2], lost_pairs)
        for index in range(len(statistics)):
            statistic, area = statistics[index], areas[index, core]
            if by_dosage and not statistic[POOLS_TOP_TWO]:
                uses_site_distance = statistic[USES_SITE_DISTANCE]
                reasons[index, core] = _integrate_dosage_side(
                    uses_site_distance,
                    core,
                    lost_pairs_by_any,
                    lost_pairs,
                    sequence_count,
                    traversal,
                    limits,
                    area,
                )
                continue
            stop, reasons[index, core] = _integrate_side(
                statistic, core, lost_pairs, sequence_count - second, second, traversal, limits, area
            )
            min_stop_site = min(min_stop_site, stop)
            if statistic[POOLS_TOP_TWO]:
                area[ALL] += _integrate_top_two(
                    divergence, stop, core, traversal.genetic_width, heads, workspace[3:]
                ) / (sequence_count * (sequence_count - 1) / 2)
        if second_population_start:
            # Pooled EHH at a site only decreases as the core advances, so no later integral passes this site.
            min_divergence = min_stop_site
        for group in range(group_count):
            site = divergence[workspace[0, group]]
            lost_pairs[site, ALL] = lost_pairs[site, FIRST] = lost_pairs[site, SECOND] = 0
            if by_dosage:
                lost_pairs_by_any[site, ALL] = lost_pairs_by_any[site, FIRST] = lost_pairs_by_any[
                    site, SECOND
                ] = 0


@kernel
def _advance_pbwt(
    row: np.ndarray,
    zero_count: int,
    site_divergence: int,
    order: np.ndarray,
    divergence: np.ndarray,
    new_order: np.ndarray,
    new_divergence: np.ndarray,
) -> None:
    """Durbin's algorithm 2, one run of equal alleles at a time: the sort order makes runs few and long."""
    sequence_count = np.uint64(len(order))
    start, next_zero_index, next_one_index = np.uint64(0), np.uint64(0), np.uint64(zero_count)
    previous_run_max = np.uint32(
        site_divergence
    )  # the maximum divergence of the previous run, which has the other allele
    while start < sequence_count:
        allele = row[order[start] >> THREE] & BIT_MASKS[order[start] & SEVEN] != 0
        end = (
            sequence_count
            if (next_zero_index == zero_count if allele else next_one_index == sequence_count)
            else start + ONE
        )
        while (
            end < sequence_count and (row[order[end] >> THREE] & BIT_MASKS[order[end] & SEVEN] != 0) == allele
        ):
            end += ONE
        destination, largest = next_one_index if allele else next_zero_index, np.uint32(0)
        for i in range(end - start):
            new_order[destination + i], new_divergence[destination + i] = (
                order[start + i],
                divergence[start + i],
            )
            largest = max(largest, divergence[start + i])
        new_divergence[destination] = (
            site_divergence
            if destination == 0 or (allele and destination == zero_count)
            else max(previous_run_max, divergence[start])
        )
        if allele:
            next_one_index += end - start
        else:
            next_zero_index += end - start
        start, previous_run_max = end, largest


@kernel
def _find_groups(
    order: np.ndarray,
    divergence: np.ndarray,
    min_divergence: int,
    zero_count: int,
    second_population_start: int,
    start: np.ndarray,
    second_before: np.ndarray,
) -> int:
    """Count the groups that are identical back to site `min_divergence`, and store each one's `start`."""
    group_count, second_count = np.uint64(0), 0
    for i in range(len(order)):
        start[group_count], second_before[group_count] = i, second_count
        group_count += np.uint64(divergence[i] > min_divergence)
        second_count += order[i] >= second_population_start if second_population_start else i >= zero_count
    start[group_count], second_before[group_count] = len(order), second_count
    return np.int64(group_count)


@kernel
def _count_lost_pairs(
    divergence: np.ndarray,
    group_count: int,
    start: np.ndarray,
    second_before: np.ndarray,
    stack: np.ndarray,
    lost_pairs: np.ndarray,
) -> None:
    """A boundary separates the pairs between the nearest larger divergences on its left and right."""
    stack[0], depth = 0, 0
    for right in range(1, group_count + 1):
        limit = divergence[start[right]] if right < group_count else divergence[0]
        while depth > 0 and divergence[start[stack[depth]]] <= limit:
            left, middle = stack[depth - 1], stack[depth]
            site = divergence[start[middle]]
            before, after = start[middle] - start[left], start[right] - start[middle]
            seconds_before = second_before[middle] - second_before[left]
            seconds_after = second_before[right] - second_before[middle]
            lost_pairs[site, ALL] += before * after
            lost_pairs[site, FIRST] += (before - seconds_before) * (after - seconds_after)
            lost_pairs[site, SECOND] += seconds_before * seconds_after
            depth -= 1
        depth += 1
        stack[depth] = right


@kernel
def _compute_pair_counts(haplotype_count: int, cutoff: float) -> tuple[int, int]:
    """Return the pair count, and the maximum count whose fraction of it, as a float, is <= `cutoff`."""
    pairs = max(haplotype_count * (haplotype_count - 1) // 2, 1)
    cutoff_pairs = int(cutoff * pairs) + 1
    while cutoff_pairs / pairs > cutoff:
        cutoff_pairs -= 1
    return pairs, cutoff_pairs


@kernel
def _integrate_side(
    statistic: np.ndarray,
    core: int,
    lost_pairs: np.ndarray,
    first_count: int,
    second_count: int,
    traversal: SiteTraversal,
    limits: IntegrationLimits,
    area: np.ndarray,
) -> tuple[int, int]:
    """Integrate away from `core` by the trapezoidal rule. Returns the last site and the `UndefinedReason`."""
    pooled, uses_site_distance, top_two = (
        statistic[POOLED],
        statistic[USES_SITE_DISTANCE],
        statistic[POOLS_TOP_TWO],
    )
    all_pairs, all_cutoff = _compute_pair_counts(first_count + second_count, limits.cutoff)
    first_pairs, first_cutoff = _compute_pair_counts(first_count, limits.cutoff)
    second_pairs, second_cutoff = _compute_pair_counts(second_count, limits.cutoff)
    if pooled:
        first_cutoff = second_cutoff = -1
    identical_pairs = all_pairs - lost_pairs[core + 1, ALL]
    first_identical, second_identical = (
        first_pairs - lost_pairs[core + 1, FIRST],
        second_pairs - lost_pairs[core + 1, SECOND],
    )
    widths, position, stop_reasons = (
        traversal.gap_scale_factor if uses_site_distance else traversal.genetic_width,
        traversal.position,
        traversal.stop_reason,
    )
    max_distance = limits.max_sites if uses_site_distance else limits.max_extend
    all_area = first_area = second_area = 0.0
    site, reason = core, DEFINED
    while True:
        distance = core - site if uses_site_distance else position[core] - position[site]
        if distance >= max_distance or (
            identical_pairs <= all_cutoff if pooled else identical_pairs == 0 and site < core
        ):
            break
        both_decayed = first_identical <= first_cutoff and second_identical <= second_cutoff
        if uses_site_distance and both_decayed and limits.sparse:
            break
        stop_reason = stop_reasons[site]
        if stop_reason in (END, GAP):
            reason = DEFINED if stop_reason == END and limits.truncate else stop_reason
            break
        if identical_pairs <= all_cutoff if top_two else both_decayed and not uses_site_distance:
            break
        if stop_reason == OFF_MAP and not uses_site_distance:
            reason = stop_reason
            break
        width = widths[site]
        all_area += width * (2 * identical_pairs - lost_pairs[site, ALL])
        if first_identical > first_cutoff:
            first_area += width * (2 * first_identical - lost_pairs[site, FIRST])
        if second_identical > second_cutoff:
            second_area += width * (2 * second_identical - lost_pairs[site, SECOND])
        identical_pairs -= lost_pairs[site, ALL]
        first_identical -= lost_pairs[site, FIRST]
        second_identical -= lost_pairs[site, SECOND]
        site -= 1
    area[ALL] = all_area / (2 * all_pairs)
    area[FIRST], area[SECOND] = first_area / (2 * first_pairs), second_area / (2 * second_pairs)
    return site, reason


@kernel
def _integrate_dosage_side(
    uses_site_distance: bool,
    core: int,
    lost_pairs_by_any: np.ndarray,
    lost_pairs_by_both: np.ndarray,
    sequence_count: int,
    traversal: SiteTraversal,
    limits: IntegrationLimits,
    area: np.ndarray,
) -> int:
    """The four integrals of unphased iHS or nSL (Szpiech 2024). Returns the reason why they are undefined."""
    homozygote_count, carrier_count = traversal.set_bit_counts[core, 0], traversal.set_bit_counts[core, 1]
    cutoff = 0.0 if uses_site_distance else limits.cutoff
    ancestral_pairs, ancestral_cutoff = _compute_pair_counts(sequence_count - carrier_count, cutoff)
    derived_pairs, derived_cutoff = _compute_pair_counts(homozygote_count, cutoff)
    carrier_pairs, other_pairs = (
        max(carrier_count * (carrier_count - 1) // 2, 1),
        max((sequence_count - homozygote_count) * (sequence_count - homozygote_count - 1) // 2, 1),
    )
    ancestral, derived = ancestral_pairs, derived_pairs
    carriers, others = (
        carrier_pairs - lost_pairs_by_any[core + 1, SECOND],
        other_pairs - lost_pairs_by_both[core + 1, FIRST],
    )
    widths, position, stop_reasons = (
        traversal.gap_scale_factor if uses_site_distance else traversal.genetic_width,
        traversal.position,
        traversal.stop_reason,
    )
    max_distance = limits.max_sites if uses_site_distance else limits.max_extend
    ancestral_area = carrier_area = derived_area = other_area = 0.0
    site, reason = core, DEFINED
    while (core - site if uses_site_distance else position[core] - position[site]) < max_distance:
        if (
            ancestral <= ancestral_cutoff
            and derived <= derived_cutoff
            and not (uses_site_distance and carriers > 0)
        ):
            break
        stop_reason = stop_reasons[site]
        if stop_reason and not (stop_reason == OFF_MAP and uses_site_distance):
            reason = DEFINED if stop_reason == END and limits.truncate else stop_reason
            break
        width = widths[site]
        if ancestral > ancestral_cutoff:
            ancestral_area += width * (2 * ancestral - lost_pairs_by_any[site, FIRST])
        if derived > derived_cutoff:
            derived_area += width * (2 * derived - lost_pairs_by_both[site, SECOND])
        carrier_area += width * (2 * carriers - lost_pairs_by_any[site, SECOND])
        other_area += width * (2 * others - lost_pairs_by_both[site, FIRST])
        ancestral, carriers = (
            ancestral - lost_pairs_by_any[site, FIRST],
            carriers - lost_pairs_by_any[site, SECOND],
        )
        derived, others = derived - lost_pairs_by_both[site, SECOND], others - lost_pairs_by_both[site, FIRST]
        site -= 1
    area[ANCESTRAL], area[NOT_ANCESTRAL] = ancestral_area / ancestral_pairs, carrier_area / carrier_pairs
    area[DERIVED], area[NOT_DERIVED] = derived_area / derived_pairs, other_area / other_pairs
    return reason


@kernel
def _integrate_top_two(
    divergence: np.ndarray, stop: int, core: int, width: np.ndarray, heads: np.ndarray, workspace: np.ndarray
) -> float:
    """The integral of the product of the two largest groups' sizes, by merging groups from `stop` to the core.

    A group's size is kept at both its ends. The boundaries that a site makes are a linked list.
    """
    sequence_count = len(divergence)
    size, size_counts, next_boundary = workspace[0], workspace[1], workspace[2]
    for i in range(sequence_count + 1):
        size_counts[i] = 0
    begin = largest = runner_up = 0
    for i in range(1, sequence_count + 1):
        if i == sequence_count or divergence[i] > stop:
            size[begin] = size[i - 1] = i - begin
            size_counts[i - begin] += 1
            largest, runner_up = max(largest, i - begin), max(runner_up, min(largest, i - begin))
            begin = i
            if i < sequence_count and divergence[i] <= core:
                next_boundary[i], heads[divergence[i]] = heads[divergence[i]], i
    area = 0.0
    for site in range(stop + 1, core + 1):
        outer = largest * runner_up
        i, heads[site] = heads[site], 0
        while i:
            left, right = size[i - 1], size[i]
            size[i - left] = size[i + right - 1] = left + right
            size_counts[left] -= 1
            size_counts[right] -= 1
            size_counts[left + right] += 1
            largest, runner_up = max(largest, left + right), max(runner_up, min(largest, left + right))
            i = next_boundary[i]
        while runner_up and size_counts[runner_up] <= (runner_up == largest):
            runner_up -= 1
        area += width[site] * (outer + largest * runner_up) / 2
    return area
