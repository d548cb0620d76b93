"""The discrete-time structured coalescent with recombination, conditioned on the selected allele's trajectory.

Lineages are grouped in pools: pool 2d holds those in deme d with the ancestral allele at the selected site, and
pool 2d + 1 those with the derived allele. Each generation visits only the lineages that have an event.
"""

import math
import random  # in numba, each thread has its own generator

import numpy as np

from srsflow.popgen.simulation.forward_trajectory import compute_gamete_frequency
from srsflow.popgen.simulation.structured.segments import NODE, merge_lineages, splice_lineages
from srsflow.utils.jit import njit


@njit(cache=True, nogil=True, error_model="numpy")
def _sample_next_event_index(stop: int, probability: float) -> int:
    """Return the highest index below `stop` with an event of the given `probability`, or a negative number if none."""
    draw = random.random()
    if draw >= stop * probability:  # the union bound on any event, which avoids the logarithms in most calls
        return -1
    return stop - 1 - int(math.log1p(-draw) / math.log1p(-min(probability, 1.0)))


@njit(cache=True, nogil=True)
def _swap_remove(pool: list, index: int) -> None:
    """Replace `pool[index]` with the last element, so that a reverse iteration still visits each lineage once."""
    pool[index] = pool[-1]
    pool.pop()


@njit(cache=True, nogil=True, error_model="numpy")
def _migrate_lineages(
    pool: list, pool_index: int, weights: np.ndarray, emigration_weight: float, pending: list
) -> None:
    """Move migrants from `pool` to `pending`. `weights` are the demes' contributions of gametes with their allele."""
    current_deme = pool_index // 2
    probability = emigration_weight / (emigration_weight + weights[current_deme])
    index = _sample_next_event_index(len(pool), probability)
    while index >= 0:
        draw, source = random.random() * emigration_weight, current_deme
        for deme in range(len(weights)):
            if deme != current_deme and weights[deme] > 0 and draw >= 0:
                draw, source = draw - weights[deme], deme
        pending.append((2 * source + pool_index % 2, pool[index]))
        _swap_remove(pool, index)
        index = _sample_next_event_index(index, probability)


@njit(cache=True, nogil=True, error_model="numpy")
def _recombine_lineage(
    lineage: np.ndarray, length: int, selected_position: int, recombination_rate: float, probability: float
) -> tuple[np.ndarray, np.ndarray]:
    """Split `lineage` between its parent's haplotypes, conditioned on at least one crossover, which has `probability`.

    The haplotype that transmitted the selected site is returned first.
    """
    first, second, swapped = lineage, lineage[:0], False
    position = -math.log1p(-random.random() * probability) / recombination_rate
    while position < length - 1:
        split_position = int(position) + 1
        first, second = (
            splice_lineages(first, second, split_position),
            splice_lineages(second, first, split_position),
        )
        swapped ^= split_position <= selected_position
        position -= math.log1p(-random.random()) / recombination_rate
    return (second, first) if swapped else (first, second)


@njit(cache=True, nogil=True, error_model="numpy")
def _coalesce_lineages(
    pool: list,
    copy_count: int,
    sample_count: int,
    first_node: int,
    next_node: int,
    edges: list,
) -> int:
    """Assign each lineage one of `copy_count` parental copies, and merge collisions. Return the next free node.

    Occupied copies are numbered first, so only assignments below `max_occupied` need to be sampled.
    """
    max_occupied, index = min(len(pool) - 1, copy_count), len(pool) - 1
    while True:
        index = _sample_next_event_index(index, max_occupied / copy_count)
        if index < 0:
            return next_node
        partner = index + 1 + int(random.random() * max_occupied)
        if partner >= len(pool):
            continue
        partner_lineage, parent, edge_count = pool[partner], next_node, len(edges)
        if next_node > first_node:  # the copy may have been given a node already in this generation
            for row in range(len(partner_lineage)):
                if partner_lineage[row, NODE] >= first_node:
                    parent = partner_lineage[row, NODE]
        pool[partner] = merge_lineages(partner_lineage, pool[index], parent, sample_count, edges)
        next_node += parent == next_node and len(edges) > edge_count
        if len(pool[partner]) == 0:
            _swap_remove(pool, partner)
        _swap_remove(pool, index)


@njit(cache=True, nogil=True, error_model="numpy")
def trace_lineages(
    seed: int,
    initial_segments: np.ndarray,
    sample_pools: np.ndarray,
    derived_counts: np.ndarray,
    haploid_sizes: np.ndarray,
    period_indices: np.ndarray,
    migration_matrices: np.ndarray,
    s: float,
    h: float,
    length: int,
    selected_position: int,
    recombination_rate: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Trace the sample's lineages backwards until every position has coalesced.

    Args:
        seed: The seed of this thread's random number generator.
        initial_segments: The one segment of each sample, shape (samples, 4).
        sample_pools: The pool index of each sample.
        derived_counts: The allele's trajectory, shape (age + 1, demes).
        haploid_sizes, period_indices, migration_matrices: The fields of a `DemographyTimeline`.
        s, h: The selection and dominance coefficients.
        length, selected_position: In bp.
        recombination_rate: Per bp and generation.

    Returns:
        The ancestral nodes (time, deme), numbered after the samples, and the edges (left, right, parent, child).
    """
    random.seed(seed)
    sample_count, deme_count, last_row = len(initial_segments), haploid_sizes.shape[1], len(haploid_sizes) - 1
    pools = [[initial_segments for _ in range(0)] for _ in range(2 * deme_count)]
    pending = [
        (sample_pools[sample], initial_segments[sample : sample + 1]) for sample in range(sample_count)
    ]
    nodes, edges = [(0, 0) for _ in range(0)], [(0, 0, 0, 0) for _ in range(0)]
    pool_sizes, carrier_counts, weights = (
        np.zeros(2 * deme_count, np.int64),
        np.zeros(deme_count, np.int64),
        np.zeros(deme_count),
    )
    crossover_probability = -math.expm1(-recombination_rate * (length - 1))
    time, lineage_count = 0, sample_count
    _insert_pending_lineages(pending, pools, pool_sizes)
    while lineage_count:
        period = period_indices[min(time, last_row)]
        time += 1
        row = min(time, last_row)
        for deme in range(deme_count):
            carrier_counts[deme] = derived_counts[time, deme] if time < len(derived_counts) else 0
            if (
                time == len(derived_counts) and pool_sizes[2 * deme + 1]
            ):  # the origin: the last carrier becomes ancestral
                pending.append((2 * deme, pools[2 * deme + 1].pop()))
                pool_sizes[2 * deme + 1] = 0
                _insert_pending_lineages(pending, pools, pool_sizes)
        for pool_index in range(2 * deme_count):
            current_deme, is_carrier = pool_index // 2, pool_index % 2
            if pool_sizes[pool_index] and migration_matrices[period, current_deme, current_deme] < 1:
                emigration_weight = 0.0
                for deme in range(deme_count):
                    gamete_frequency = compute_gamete_frequency(
                        carrier_counts[deme], haploid_sizes[row, deme], s, h
                    )
                    weights[deme] = migration_matrices[period, current_deme, deme] * (
                        gamete_frequency if is_carrier else 1 - gamete_frequency
                    )
                    emigration_weight += weights[deme] if deme != current_deme else 0.0
                _migrate_lineages(pools[pool_index], pool_index, weights, emigration_weight, pending)
                pool_sizes[pool_index] = len(pools[pool_index])
        if len(pending):
            _insert_pending_lineages(pending, pools, pool_sizes)
        for pool_index in range(2 * deme_count):
            current_deme, is_carrier, index = pool_index // 2, pool_index % 2, pool_sizes[pool_index]
            while index:
                index = _sample_next_event_index(index, crossover_probability)
                if index < 0:
                    break
                pool = pools[pool_index]
                pool[index], recombinant = _recombine_lineage(
                    pool[index], length, selected_position, recombination_rate, crossover_probability
                )
                if len(pool[index]) == 0:
                    _swap_remove(pool, index)
                    pool_sizes[pool_index] -= 1
                if len(recombinant):
                    # The parent's other haplotype, weighted by the fitness of the genotype that it makes.
                    p = carrier_counts[current_deme] / haploid_sizes[row, current_deme]
                    derived_weight = p * (1 + s if is_carrier else 1 + h * s)
                    ancestral_weight = (1 - p) * (1 + h * s if is_carrier else 1.0)
                    other_is_carrier = random.random() * (derived_weight + ancestral_weight) < derived_weight
                    pending.append((2 * current_deme + other_is_carrier, recombinant))
        if len(pending):
            _insert_pending_lineages(pending, pools, pool_sizes)
        first_node, lineage_count = sample_count + len(nodes), 0
        for pool_index in range(2 * deme_count):
            current_deme = pool_index // 2
            if pool_sizes[pool_index] > 1:
                copy_count = (
                    carrier_counts[current_deme]
                    if pool_index % 2
                    else haploid_sizes[row, current_deme] - carrier_counts[current_deme]
                )
                next_node = _coalesce_lineages(
                    pools[pool_index], copy_count, sample_count, first_node, sample_count + len(nodes), edges
                )
                while sample_count + len(nodes) < next_node:
                    nodes.append((time, current_deme))
                pool_sizes[pool_index] = len(pools[pool_index])
            lineage_count += pool_sizes[pool_index]
    return np.array(nodes), np.array(edges)


@njit(cache=True, nogil=True)
def _insert_pending_lineages(pending: list, pools: list, pool_sizes: np.ndarray) -> None:
    while len(pending):
        pool_index, lineage = pending.pop()
        pools[pool_index].append(lineage)
        pool_sizes[pool_index] += 1
