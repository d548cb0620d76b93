"""The engine `coalescent`: a forward trajectory, then a structured coalescent conditioned on it."""

import numpy as np
import tskit

from srsflow.popgen.simulation.forward_trajectory import ForwardTrajectory, simulate_forward_trajectory
from srsflow.popgen.simulation.scenario import Scenario, SelectedAllele
from srsflow.popgen.simulation.structured.lineages import trace_lineages


def simulate_ancestry(
    scenario: Scenario, allele: SelectedAllele, seed: int
) -> tuple[tskit.TableCollection, np.ndarray]:
    """Simulate `scenario` with `allele` and `seed`. Return the sample's genealogy and the carriers' sample indices."""
    rng = np.random.default_rng(seed)
    return simulate_conditional_ancestry(
        scenario, simulate_forward_trajectory(scenario, allele, rng), allele.s, allele.h, rng
    )


def simulate_conditional_ancestry(
    scenario: Scenario, trajectory: ForwardTrajectory, s: float, h: float, rng: np.random.Generator
) -> tuple[tskit.TableCollection, np.ndarray]:
    """Simulate `scenario` with `rng`, conditioned on the `trajectory` of an allele with coefficients `s` and `h`.

    Returns the sample's genealogy and the carriers' sample indices.
    """
    demography, individuals = scenario.demography, scenario.individuals
    demes = np.repeat(
        [demography.deme_names.index(name) for name in individuals], list(individuals.values())
    ).repeat(2)
    carrier_mask = np.concatenate(
        [rng.permutation(2 * count) < trajectory.sampled_counts[name] for name, count in individuals.items()]
    )
    samples = np.arange(len(demes))
    initial_segments = np.stack(np.broadcast_arrays(0, scenario.length, samples, 1), axis=1, dtype=np.int32)
    nodes, edges = trace_lineages(
        int(rng.integers(2**32)),
        initial_segments,
        2 * demes + carrier_mask,
        trajectory.derived_counts,
        *demography.timeline,
        float(s),
        float(h),
        scenario.length,
        scenario.selected_position,
        float(scenario.recombination_rate),
    )
    tables = tskit.TableCollection(scenario.length)
    demography.msprime_demography.insert_populations(tables)
    tables.individuals.set_columns(flags=np.zeros(len(samples) // 2, np.uint32))
    tables.nodes.set_columns(
        flags=np.full(len(samples), tskit.NODE_IS_SAMPLE, np.uint32),
        time=np.zeros(len(samples)),
        population=demes.astype(np.int32),
        individual=(samples // 2).astype(np.int32),
    )
    tables.nodes.append_columns(
        flags=np.zeros(len(nodes), np.uint32), time=nodes[:, 0], population=nodes[:, 1].astype(np.int32)
    )
    left, right, parent, child = edges.T.astype(np.int32)
    tables.edges.set_columns(left, right, parent, child)
    tables.edges.squash()  # also sorts, and parents are numbered in the order of their times
    return tables, np.flatnonzero(carrier_mask)
