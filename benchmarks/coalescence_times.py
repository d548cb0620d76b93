"""Expected and observed pairwise coalescence times near a selected site, for the tests and the validation."""

import numpy as np
import pandas as pd

from srsflow.popgen.simulation.structured.coalescent import simulate_conditional_ancestry

PAIRS = {"T_DD": (0, 0), "T_AA": (1, 1), "T_DA": (0, 1)}  # D carries the derived allele, A the ancestral one


def compute_expected_times(scenario, derived_counts, s, h, distances):
    """Return the expected coalescence times in generations, of shape (distance, state, state).

    State 2d + 1 is derived in deme d. `derived_counts` is the trajectory, of shape (age + 1, demes), of an allele with
    selection coefficient `s` and dominance `h`. `distances` from it are in bp.

    The recursion is T(t) = 1 + P W P', where P moves a lineage one generation back and W is T(t + 1) times the
    probability of not coalescing. The demography of `scenario` must end in a single ancestral deme.
    """
    copy_counts, period, parents = scenario.demography.timeline
    rows = np.minimum(np.arange(max(len(derived_counts), len(copy_counts)) + 1), len(copy_counts) - 1)
    carriers = np.pad(derived_counts, ((0, len(rows) - len(derived_counts)), (0, 0)))
    counts = np.stack([copy_counts[rows] - carriers, carriers], axis=2)  # (time, deme, allele)
    frequency = counts / np.maximum(copy_counts[rows], 1)[..., None]
    genotypes = (
        frequency[..., :, None] * frequency[..., None, :] * np.array([[1, 1 + h * s], [1 + h * s, 1 + s]])
    )
    gametes, mates = _normalise_weights(genotypes.sum(axis=3)), _normalise_weights(genotypes)
    crossover = (1 - np.exp(-2 * scenario.recombination_rate * np.array(distances)))[:, None, None, None] / 2
    state_count = counts[0].size
    times = np.full((len(distances), state_count, state_count), float(copy_counts[-1].sum()))
    for time in range(len(rows) - 1, 0, -1):
        origins = _normalise_weights(
            parents[period[rows[time - 1]]][:, None, :] * gametes[time].T
        )  # (deme, allele, deme)
        switches = (1 - crossover) * np.eye(2) + crossover * mates[time]  # (distance, deme, allele, allele)
        if time == len(derived_counts):  # before the mutation, the derived copy was an ancestral one
            origins[:, 1], switches[:, :, 1] = origins[:, 0], [1, 0]
        transition = np.einsum("iaj,djab->diajb", origins, switches).reshape(times.shape)
        no_coalescence_probability = 1 - np.diag(1 / np.maximum(counts[time].ravel(), 1))
        times = 1 + transition @ (times * no_coalescence_probability) @ transition.swapaxes(1, 2)
    return times


def _normalise_weights(weights):
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)


def simulate_observed_times(scenario, trajectory, s, h, distances, replicate_count, seed):
    """Return the engine's mean times in the first population over both flanks, of shape (replicate, distance, pair)."""
    rng = np.random.default_rng(seed)
    sample_nodes = np.arange(2 * next(iter(scenario.individuals.values())))
    positions = scenario.selected_position + np.outer([-1, 1], distances)
    windows = np.unique([0, scenario.length, *positions.ravel(), *positions.ravel() + 1])
    results = []
    for _ in range(replicate_count):
        tables, carriers = simulate_conditional_ancestry(scenario, trajectory, s, h, rng)
        classes = [np.intersect1d(sample_nodes, carriers), np.setdiff1d(sample_nodes, carriers)]
        divergence = tables.tree_sequence().divergence(classes, list(PAIRS.values()), windows, mode="branch")
        results.append(divergence[np.searchsorted(windows, positions)].mean(axis=0) / 2)
    return np.array(results)


def compare_with_recursion(scenario, trajectory, s, h, distances, replicate_count, seed):
    """Return a row for each distance and pair, and a last row for the mean ratio of observed to expected times."""
    ancestral_state = 2 * scenario.demography.deme_names.index(next(iter(scenario.individuals)))
    first_states, second_states = ancestral_state + 1 - np.array(list(PAIRS.values())).T
    expected = compute_expected_times(scenario, trajectory.derived_counts, s, h, distances)[
        :, first_states, second_states
    ].ravel()
    observed = simulate_observed_times(scenario, trajectory, s, h, distances, replicate_count, seed).reshape(
        replicate_count, -1
    )
    observed = np.column_stack([observed, (observed / expected).mean(axis=1)])
    names = [f"{pair} at {distance:,} bp" for distance in distances for pair in PAIRS]
    table = pd.DataFrame(
        {
            "statistic": [*names, "mean ratio"],
            "recursion": [*expected, 1],
            "engine": observed.mean(axis=0),
            "standard_error": observed.std(axis=0, ddof=1) / np.sqrt(replicate_count),
        }
    )
    return table.assign(z=(table["engine"] - table["recursion"]) / table["standard_error"])
