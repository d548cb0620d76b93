"""Haplotype simulation under the sequentially Markov coalescent (SMC'), with demes and a selected allele.

The marginal tree at the selected site is built first, and then updated at each crossover, outwards in both
directions, so the run time is linear in the sequence length. Each branch is in one pool of `Epochs`; a lineage
that changes pool gets a unary node. The root's branch is infinite.
"""

import math
import random  # in numba, each thread has its own generator
from typing import NamedTuple

import numpy as np

from srsflow.popgen.simulation.smc.epochs import Epochs
from srsflow.utils.jit import njit

TIME, PARENT_TIME, LENGTH = range(3)  # rows of `MarginalTree.times`; the root's LENGTH is 0
# Rows of `MarginalTree.links`. CHILD_SUM is the sum of the child indices, so it identifies an only child.
PARENT, POOL, CHILD_COUNT, CHILD_SUM, FREE_LIST, CANDIDATE_BRANCHES = range(6)
ALLOCATED_COUNT, FREED_COUNT = range(2)
SPARE_NODE_COUNT = 2000
BUFFER_FULL = -1


class RateMaps(NamedTuple):
    """Piecewise constant rates per bp and generation, between `edges` in bp.

    `size_factors` multiply all population sizes, as linked selection does. They apply to the lineages that recoalesce
    in a segment, so the tree approaches a new size over the distance in which its branches recombine.
    """

    edges: np.ndarray
    recombination: np.ndarray
    mutation: np.ndarray
    size_factors: np.ndarray | None = None


class MarginalTree(NamedTuple):
    times: np.ndarray  # (3, nodes)
    links: np.ndarray  # (6, nodes); the rows FREE_LIST and CANDIDATE_BRANCHES are lists of nodes
    descendant_bits: np.ndarray  # (nodes, words): a bit for each sample that descends from the node
    node_counts: np.ndarray  # (2,): indexed by ALLOCATED_COUNT and FREED_COUNT


def simulate_haplotypes(
    epochs: Epochs,
    demes: np.ndarray,
    bit_indices: np.ndarray,
    rates: RateMaps,
    selected_position: float,
    rng: np.random.Generator,
    min_mutation_age: float = 0.0,
    conversion_rate: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a sample under `epochs` and `rates` with `rng`. Return sorted SNP positions in bp, and their alleles.

    The alleles are 64-bit words of shape (SNPs, words), in which 1 is derived. Sample i is from `demes[i]` and has
    the bit `bit_indices[i]`. The site at `selected_position` has no row. Mutations occur only at least
    `min_mutation_age` generations ago. Gene conversion is approximated: at `conversion_rate` per SNP and
    generation, a lineage takes the allele of a random sample.
    """
    size_factors = np.ones(len(rates.mutation)) if rates.size_factors is None else rates.size_factors
    site_size_factor = size_factors[np.searchsorted(rates.edges[1:-1], selected_position)]
    carrier_mask = (demes == epochs.selected_deme[0]) & (rng.random(len(demes)) < epochs.frequency[0])
    pools = np.where(carrier_mask, epochs.coalescence_rates.shape[1] - 1, demes)
    seed, word_count = int(rng.integers(2**32)), bit_indices.max() // 64 + 1
    node_capacity, snp_capacity = 2 * len(demes) + SPARE_NODE_COUNT, 1 << 16
    emigration_rates = epochs.migration_rates.sum(axis=2)
    while True:
        tree = MarginalTree(
            np.zeros((3, node_capacity)),
            np.zeros((6, node_capacity), np.int32),
            np.zeros((node_capacity, word_count), np.uint64),
            np.zeros(2, np.int64),
        )
        if _build_initial_tree(seed, tree, epochs, emigration_rates, pools, bit_indices, site_size_factor):
            flanks = []
            for direction in (-1, 1):
                distances, alleles = np.empty(snp_capacity), np.empty((snp_capacity, word_count), np.uint64)
                snp_count = _simulate_flank(
                    MarginalTree(*map(np.copy, tree)),
                    epochs,
                    emigration_rates,
                    _get_flank_rates(rates, size_factors, selected_position, direction),
                    float(min_mutation_age),
                    float(conversion_rate),
                    distances,
                    alleles,
                )
                if snp_count != BUFFER_FULL:
                    flanks.append((distances[:snp_count], alleles[:snp_count]))
            if len(flanks) == 2:
                (left_distances, left_alleles), (right_distances, right_alleles) = flanks
                return np.append(
                    selected_position - left_distances[::-1], selected_position + right_distances
                ), np.concatenate([left_alleles[::-1], right_alleles])
        node_capacity, snp_capacity = (
            4 * node_capacity,
            4 * snp_capacity,
        )  # retry with larger buffers; the same seed gives the same genealogy


def _get_flank_rates(
    rates: RateMaps, size_factors: np.ndarray, selected_position: float, direction: int
) -> tuple[np.ndarray, ...]:
    """Return the fields of `rates` on the flank in `direction` (-1 or 1), with edges as distances from the site."""
    distances = (rates.edges[::direction] - selected_position) * direction
    flank_mask = distances[1:] > 0
    return (
        np.append(0.0, distances[1:][flank_mask]),
        *(values[::direction][flank_mask] for values in (rates.recombination, rates.mutation, size_factors)),
    )


@njit(cache=True, nogil=True, _nrt=False)
def _allocate_node(tree: MarginalTree, time: float, pool: int) -> int:
    times, links, descendant_bits, node_counts = tree
    if node_counts[FREED_COUNT]:
        node_counts[FREED_COUNT] -= 1
        node = links[FREE_LIST, node_counts[FREED_COUNT]]
    else:
        node = node_counts[ALLOCATED_COUNT]
        node_counts[ALLOCATED_COUNT] += 1
    times[TIME, node], times[PARENT_TIME, node], times[LENGTH, node] = time, math.inf, 0.0
    links[PARENT, node], links[POOL, node], links[CHILD_COUNT, node], links[CHILD_SUM, node] = -1, pool, 0, 0
    for word in range(descendant_bits.shape[1]):
        descendant_bits[node, word] = 0
    return node


@njit(cache=True, nogil=True, _nrt=False)
def _set_parent(tree: MarginalTree, node: int, parent: int) -> None:
    """Set the parent of `node` to `parent`, or detach it if `parent` is -1."""
    times, links = tree.times, tree.links
    old_parent = links[PARENT, node]
    if old_parent >= 0:
        links[CHILD_COUNT, old_parent] -= 1
        links[CHILD_SUM, old_parent] -= node
    links[PARENT, node] = parent
    times[PARENT_TIME, node], times[LENGTH, node] = math.inf, 0.0
    if parent >= 0:
        links[CHILD_COUNT, parent] += 1
        links[CHILD_SUM, parent] += node
        times[PARENT_TIME, node] = times[TIME, parent]
        times[LENGTH, node] = times[TIME, parent] - times[TIME, node]


@njit(cache=True, nogil=True, _nrt=False)
def _free_node(tree: MarginalTree, node: int) -> None:
    _set_parent(tree, node, np.int64(-1))
    tree.times[PARENT_TIME, node] = -1.0
    tree.links[FREE_LIST, tree.node_counts[FREED_COUNT]] = node
    tree.node_counts[FREED_COUNT] += 1


@njit(cache=True, nogil=True, _nrt=False)
def _toggle_descendants(tree: MarginalTree, node: int, source: int) -> None:
    """XOR the descendant bits of `source` into `node` and its ancestors, which adds or removes those samples."""
    links, descendant_bits = tree.links, tree.descendant_bits
    while node >= 0:
        for word in range(descendant_bits.shape[1]):
            descendant_bits[node, word] ^= descendant_bits[source, word]
        node = links[PARENT, node]


@njit(cache=True, nogil=True, _nrt=False)
def _move_lineage(tree: MarginalTree, node: int, time: float, pool: int) -> int:
    """Move the detached lineage `node` to `pool` at `time`, and return its new unary parent."""
    parent = _allocate_node(tree, time, pool)
    _set_parent(tree, node, parent)
    _toggle_descendants(tree, parent, node)
    return parent


@njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
def _coalesce_lineage(
    tree: MarginalTree,
    epochs: Epochs,
    emigration_rates: np.ndarray,
    node: int,
    time: float,
    pool: int,
    genetic_distance: float,
    size_factor: float,
) -> bool:
    """Trace the detached lineage `node` back from `time` until it coalesces. Return False if the node buffer is full.

    Uses rejection sampling: coalescence is proposed with each branch that ends above `time`, and accepted if the
    branch is in the same pool at the proposed time. `genetic_distance` from the selected site is in Morgans.
    """
    times, links, descendant_bits, node_counts = tree
    starts, coalescence_rates, migration_rates, selected_deme, frequency = epochs
    carrier_pool, last_epoch = coalescence_rates.shape[1] - 1, len(starts) - 1
    times[PARENT_TIME, node], candidate_count = -1.0, 0
    for other in range(node_counts[ALLOCATED_COUNT]):
        links[CANDIDATE_BRANCHES, candidate_count] = other
        candidate_count += times[PARENT_TIME, other] > time
    times[PARENT_TIME, node] = math.inf
    epoch, high = 0, last_epoch
    while epoch < high:
        middle = (epoch + high + 1) // 2
        epoch, high = (middle, high) if starts[middle] <= time else (epoch, middle - 1)
    if (
        frequency[epoch] > 0
        and genetic_distance > 0
        and (pool == carrier_pool or pool == selected_deme[epoch])
    ):
        pool = carrier_pool if random.random() < frequency[epoch] else selected_deme[epoch]
    hazard, pair_weight = -math.log(1 - random.random()), candidate_count / size_factor
    while node_counts[ALLOCATED_COUNT] + 3 < times.shape[1]:
        if pool != links[POOL, node]:
            node = _move_lineage(tree, node, time, pool)
        proposal_rate, switch_rate = pair_weight * coalescence_rates[epoch, pool], 0.0
        if frequency[epoch] > 0 and pool == carrier_pool:
            switch_rate = genetic_distance * (1 - frequency[epoch])
        elif pool == selected_deme[epoch]:
            switch_rate = genetic_distance * frequency[epoch]
        rate = proposal_rate + switch_rate + emigration_rates[epoch, pool]
        if epoch < last_epoch and hazard >= rate * (starts[epoch + 1] - time):
            hazard -= rate * (starts[epoch + 1] - time)
            time, epoch = starts[epoch + 1], epoch + 1
            continue
        if rate == 0:
            assert candidate_count == 0, "a lineage is in a pool that it can never leave"
            return True  # the tree's first lineage has no branch to coalesce with
        time += hazard / rate
        hazard, draw = -math.log(1 - random.random()), random.random() * rate
        if draw < proposal_rate:
            # Adding 0 promotes int32 to int64, so the callees are compiled for one signature.
            other = links[CANDIDATE_BRANCHES, int(draw / proposal_rate * candidate_count)] + 0
            if links[POOL, other] == pool and times[TIME, other] <= time < times[PARENT_TIME, other]:
                parent = _allocate_node(tree, time, pool)
                for word in range(descendant_bits.shape[1]):
                    descendant_bits[parent, word] = descendant_bits[other, word]
                _set_parent(tree, parent, np.int64(links[PARENT, other]))
                _set_parent(tree, other, parent)
                _set_parent(tree, node, parent)
                _toggle_descendants(tree, parent, node)
                return True
        elif draw < proposal_rate + switch_rate:
            pool = selected_deme[epoch] if pool == carrier_pool else carrier_pool
        else:
            draw, source = draw - proposal_rate - switch_rate, pool
            for deme in range(carrier_pool):
                if draw >= 0 and migration_rates[epoch, source, deme] > 0:
                    draw, pool = draw - migration_rates[epoch, source, deme], deme
    return False


@njit(cache=True, nogil=True, _nrt=False)
def _build_initial_tree(
    seed: int,
    tree: MarginalTree,
    epochs: Epochs,
    emigration_rates: np.ndarray,
    pools: np.ndarray,
    bit_indices: np.ndarray,
    size_factor: float,
) -> bool:
    """Build the tree at the selected site by adding one sample at a time. Return False if the node buffer is full."""
    random.seed(seed)
    for sample in range(len(pools)):
        node = _allocate_node(tree, 0.0, pools[sample])
        tree.descendant_bits[node, bit_indices[sample] // 64] = np.uint64(1) << np.uint64(
            bit_indices[sample] % 64
        )
        if not _coalesce_lineage(tree, epochs, emigration_rates, node, 0.0, pools[sample], 0.0, size_factor):
            return False
    return True


@njit(cache=True, nogil=True, _nrt=False)
def _recombine_branch(
    tree: MarginalTree,
    epochs: Epochs,
    emigration_rates: np.ndarray,
    node: int,
    time: float,
    genetic_distance: float,
    size_factor: float,
) -> bool:
    """Cut the branch of `node` at `time` and recoalesce it. Return False if the node buffer is full.

    The branch above the cut is pruned only afterwards, because SMC' allows coalescence with it.
    """
    links = tree.links
    pool = np.int64(links[POOL, node])
    stub = _allocate_node(tree, time, pool)
    _set_parent(tree, stub, np.int64(links[PARENT, node]))
    _toggle_descendants(tree, np.int64(links[PARENT, node]), node)
    _set_parent(tree, node, np.int64(-1))
    if not _coalesce_lineage(tree, epochs, emigration_rates, node, time, pool, genetic_distance, size_factor):
        return False
    while links[CHILD_COUNT, stub] == 0:
        parent = np.int64(links[PARENT, stub])
        _free_node(tree, stub)
        stub = parent
    child = np.int64(links[CHILD_SUM, stub])
    if links[POOL, child] == links[POOL, stub]:
        _set_parent(tree, child, np.int64(links[PARENT, stub]))
        _free_node(tree, stub)
    return True


@njit(cache=True, nogil=True, _nrt=False, fastmath={"reassoc"})
def _sum_branch_lengths(lengths: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for node in range(np.uint64(start), np.uint64(stop)):
        total += lengths[node]
    return total


@njit(cache=True, nogil=True, _nrt=False, inline="always")
def _sample_branch_point(tree: MarginalTree, total_length: float) -> tuple[int, float]:
    """Return the node and time of a uniform point on the branches. The node is -1 after a rounding error."""
    lengths, node_count = tree.times[LENGTH], tree.node_counts[ALLOCATED_COUNT]
    height, node = random.random() * total_length, 0
    while node + 32 < node_count:
        block_length = _sum_branch_lengths(lengths, node, node + 32)
        if height < block_length:
            break
        height, node = height - block_length, node + 32
    while node + 1 < node_count and height >= lengths[node]:
        height, node = height - lengths[node], node + 1
    return (node if height < lengths[node] else -1), tree.times[TIME, node] + height


@njit(cache=True, nogil=True, _nrt=False)
def _convert_alleles(
    tree: MarginalTree,
    total_length: float,
    conversion_rate: float,
    mutation_age: float,
    alleles: np.ndarray,
    all_sample_bits: np.ndarray,
) -> None:
    """Apply gene conversions since `mutation_age` to the words `alleles` of one SNP."""
    remaining_hazard = conversion_rate * total_length
    while (remaining_hazard := remaining_hazard + math.log(1 - random.random())) > 0:
        node, time = _sample_branch_point(tree, total_length)
        if node < 0 or time > mutation_age:
            continue
        donor_word, donor_bit = 0, np.uint64(0)
        while not all_sample_bits[donor_word] & donor_bit:
            donor = int(random.random() * 64 * len(alleles))
            donor_word, donor_bit = donor // 64, np.uint64(1) << np.uint64(donor % 64)
        is_derived = alleles[donor_word] & donor_bit
        for word in range(len(alleles)):
            bits = tree.descendant_bits[node, word]
            alleles[word] = alleles[word] | bits if is_derived else alleles[word] & ~bits


@njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
def _simulate_flank(
    tree: MarginalTree,
    epochs: Epochs,
    emigration_rates: np.ndarray,
    rates: tuple[np.ndarray, ...],
    min_mutation_age: float,
    conversion_rate: float,
    distances: np.ndarray,
    alleles: np.ndarray,
) -> int:
    """Write one flank's mutations to `distances` and `alleles`. Return their count, or BUFFER_FULL."""
    times, descendant_bits, node_counts = tree.times, tree.descendant_bits, tree.node_counts
    edges, recombination, mutation, size_factors = rates
    lengths, root = times[LENGTH], 0
    while tree.links[PARENT, root] >= 0:
        root = tree.links[PARENT, root]
    all_sample_bits = alleles[-1]
    for word in range(descendant_bits.shape[1]):
        all_sample_bits[word] = descendant_bits[root, word]
    total_length, snp_count, genetic_distance = (
        _sum_branch_lengths(lengths, 0, node_counts[ALLOCATED_COUNT]),
        0,
        0.0,
    )
    for segment in range(len(mutation)):
        position, rate = edges[segment], recombination[segment] + mutation[segment]
        while True:
            position -= math.log(1 - random.random()) / (rate * total_length)
            if not position < edges[segment + 1]:
                break
            node, time = _sample_branch_point(tree, total_length)
            if node < 0:
                continue
            if random.random() * rate < mutation[segment]:
                if time < min_mutation_age:
                    continue
                for word in range(descendant_bits.shape[1]):
                    alleles[snp_count, word] = descendant_bits[node, word]
                if conversion_rate > 0:
                    _convert_alleles(
                        tree, total_length, conversion_rate, time, alleles[snp_count], all_sample_bits
                    )
                has_derived = has_ancestral = False
                for word in range(descendant_bits.shape[1]):
                    has_derived |= alleles[snp_count, word] != 0
                    has_ancestral |= alleles[snp_count, word] != all_sample_bits[word]
                distances[snp_count] = position
                snp_count += has_derived and has_ancestral
                if snp_count == len(distances) - 1:
                    return BUFFER_FULL
            else:
                crossover_distance = genetic_distance + (position - edges[segment]) * recombination[segment]
                if not _recombine_branch(
                    tree, epochs, emigration_rates, node, time, crossover_distance, size_factors[segment]
                ):
                    return BUFFER_FULL
                total_length = _sum_branch_lengths(lengths, 0, node_counts[ALLOCATED_COUNT])
        genetic_distance += (edges[segment + 1] - edges[segment]) * recombination[segment]
    return snp_count
