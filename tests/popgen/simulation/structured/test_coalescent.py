"""The coalescent engine against closed forms, a recursion and msprime, with a tolerance of 4 standard errors."""

import runpy
from dataclasses import replace
from pathlib import Path

import demes
import msprime
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from srsflow.errors import InputError
from srsflow.popgen.simulation.demography import Demography
from srsflow.popgen.simulation.forward_trajectory import (
    ForwardTrajectory,
    _simulate_until_survival,
    simulate_forward_trajectory,
)
from srsflow.popgen.simulation.scenario import Scenario, SelectedAllele, build_named_scenario
from srsflow.popgen.simulation.structured.coalescent import simulate_ancestry, simulate_conditional_ancestry
from srsflow.popgen.simulation.structured.segments import splice_lineages

ADMIXTURE_MODEL = """
time_units: generations
demes:
  - {name: root, epochs: [{start_size: 300, end_time: 400.5}]}
  - {name: A, ancestors: [root], epochs: [{start_size: 150, end_time: 90}, {start_size: 100, end_size: 500}]}
  - {name: B, ancestors: [root], epochs: [{start_size: 250}]}
  - {name: C, ancestors: [A, B], proportions: [0.3, 0.7], start_time: 60, epochs: [{start_size: 200}]}
migrations:
  - {source: A, dest: B, rate: 0.002, end_time: 150}
  - {source: C, dest: A, rate: 0.004}
pulses:
  - {sources: [B], dest: A, proportions: [0.2], time: 120}
"""


@pytest.fixture(scope="module")
def time_benchmark(root):
    return runpy.run_path(root / "benchmarks" / "coalescence_times.py")


def make_constant_scenario(size, individuals=5, length=1000, rate=0.0):
    builder = demes.Builder()
    builder.add_deme("A", epochs=[{"start_size": size}])
    return Scenario("test", Demography(builder.resolve(), "test"), {"A": individuals}, length, 0, rate)


def make_admixture_scenario(rate):
    return Scenario(
        "test", Demography(demes.loads(ADMIXTURE_MODEL), "test"), {"A": 6, "B": 3, "C": 3}, 1000, 0, rate
    )


def compute_absolute_z_scores(values, expected):
    values = np.asarray(values)
    return np.abs(values.mean(axis=0) - expected) / values.std(axis=0) * np.sqrt(len(values))


def test_overdominant_trajectory_matches_equilibrium_mean_and_variance():
    size, s, h = 10_000, 0.01, 3
    trajectory = simulate_forward_trajectory(
        make_constant_scenario(size), SelectedAllele("A", 300_000, s, h, (0, 1)), np.random.default_rng(1)
    )
    frequency = trajectory.derived_counts[:-2000:300, 0] / (2 * size)  # subsampled to remove autocorrelation
    assert compute_absolute_z_scores(frequency, h / (2 * h - 1)) < 4
    assert frequency.var() == pytest.approx(1 / (4 * size * s * (2 * h - 1)), rel=0.15)


def test_survival_probability_matches_branching_process():
    s, h, rng = 0.05, 2.0, np.random.default_rng(2)
    timeline, derived_counts = (
        make_constant_scenario(100_000).demography.timeline,
        np.zeros((101, 1), np.int64),
    )
    attempt_counts = [
        _simulate_until_survival(rng, derived_counts, *timeline, 0, s, h, 10**9)[1] for _ in range(5000)
    ]
    assert (
        compute_absolute_z_scores(
            attempt_counts, 1 / brentq(lambda u: 1 - np.exp(-(1 + h * s) * u) - u, 0.01, 1)
        )
        < 4
    )


def test_coalescence_times_near_balanced_allele_match_hudson_kaplan(time_benchmark):
    size, p, q, distances = 500, 0.7, 0.3, np.array([50, 150, 450])
    scenario = make_constant_scenario(size, rate=1e-5)
    constant_trajectory = ForwardTrajectory(np.array([[round(2 * size * p)]] * 20_000 + [[1]]), {"A": 5})
    r = 4 * size * scenario.recombination_rate * distances
    within = [2 * size * a * (1 + 2 * b + r * b) / (1 + r * p * q) for a, b in ((p, q), (q, p))]
    expected = np.column_stack([*within, 2 * size * (1 + 2 / r)])
    assert (
        compute_absolute_z_scores(
            time_benchmark["simulate_observed_times"](scenario, constant_trajectory, 0, 0, distances, 800, 3),
            expected,
        ).max()
        < 4
    )


@pytest.mark.slow
def test_carriers_form_clade_whose_branch_spans_allele_origin():
    size, allele = 200, SelectedAllele("A", 4000, 0.05, 3, (0.1, 0.9))
    scenario, split_times = make_constant_scenario(size, rate=1e-5), []
    for seed in range(400):
        tables, carriers = simulate_ancestry(scenario, allele, seed)
        tree = tables.tree_sequence().at(scenario.selected_position)
        clade = tree.mrca(*carriers, carriers[0])
        assert sorted(tree.samples(clade)) == list(carriers)
        assert tree.time(clade) <= allele.age < tree.time(tree.parent(clade))
        split_times.append(tree.time(tree.parent(clade)))
    assert compute_absolute_z_scores(split_times, allele.age + 2 * size) < 4


@pytest.mark.parametrize(("age", "s"), [(100_000, 0.01), (1000, 0.01), (3000, 0.002)])
def test_coalescence_times_in_gravel_model_match_recursion(time_benchmark, age, s):
    scenario = build_named_scenario(
        "neutral", {"length": 40_002, "individuals": {"AFR": 8, "EUR": 1, "ASI": 1}}
    )
    scenario, allele = (
        scenario.rescale_parameters(20),
        SelectedAllele("AFR", age, s, 3, (0.3, 0.7)).rescale_parameters(20),
    )
    trajectory = simulate_forward_trajectory(scenario, allele, np.random.default_rng(4))
    table = time_benchmark["compare_with_recursion"](
        scenario, trajectory, allele.s, allele.h, [0, 1000, 5000, 20_000], 700, 5
    )
    assert table["z"].abs().max() < 4


def test_coalescence_times_with_admixture_and_pulses_match_recursion(time_benchmark):
    scenario, allele = make_admixture_scenario(1e-5), SelectedAllele("C", 700, 0.02, 2, (0, 1))
    trajectory = simulate_forward_trajectory(scenario, allele, np.random.default_rng(6))
    trajectory = trajectory._replace(sampled_counts=trajectory.sampled_counts | {"A": 6})
    table = time_benchmark["compare_with_recursion"](
        scenario, trajectory, allele.s, allele.h, [0, 100, 450], 1000, 7
    )
    assert table["z"].abs().max() < 4


def test_recursion_matches_known_time_for_neutral_african_pairs(time_benchmark):
    scenario, empty_trajectory = build_named_scenario("neutral"), np.zeros((1, 3), np.int64)
    isolated = replace(scenario, demography=scenario.demography.drop_migration())
    remaining = np.exp(-5920 / 28_948)
    closed_form = 28_948 * (1 - remaining) + 14_620 * remaining
    assert time_benchmark["compute_expected_times"](isolated, empty_trajectory, 0, 0, [0])[
        0, 0, 0
    ] == pytest.approx(closed_form, abs=2)
    assert time_benchmark["compute_expected_times"](scenario, empty_trajectory, 0, 0, [0])[
        0, 0, 0
    ] == pytest.approx(17_350, abs=10)


def summarise_genealogy(trees):
    populations = [samples for index in range(4) if len(samples := trees.samples(index))]
    pairs = [(i, j) for i in range(len(populations)) for j in range(i + 1)]
    spectrum = trees.allele_frequency_spectrum(mode="branch", polarised=True)
    end_tmrcas = [tree.tmrca(0, 1) for tree in (trees.first(), trees.last())]
    divergences = trees.divergence(populations, pairs, mode="branch")
    return [
        trees.num_trees,
        trees.num_edges,
        trees.num_nodes,
        *spectrum[1:4],
        *divergences,
        np.prod(end_tmrcas),
    ]


@pytest.mark.slow
def test_engine_without_selection_matches_msprime():
    scenario, rng, replicates = make_admixture_scenario(1e-5), np.random.default_rng(8), 600
    empty_trajectory = ForwardTrajectory(np.zeros((1, 4), np.int64), dict.fromkeys("ABC", 0))
    actual = [
        simulate_conditional_ancestry(scenario, empty_trajectory, 0, 0, rng)[0].tree_sequence()
        for _ in range(replicates)
    ]
    reference = msprime.sim_ancestry(
        scenario.individuals,
        demography=scenario.demography.msprime_demography,
        sequence_length=scenario.length,
        recombination_rate=scenario.recombination_rate,
        model="dtwf",
        num_replicates=replicates,
        random_seed=9,
    )
    differences = [
        np.subtract(*map(summarise_genealogy, pair)) for pair in zip(actual, reference, strict=True)
    ]
    assert compute_absolute_z_scores(differences, 0).max() < 4


@pytest.mark.parametrize(("size", "rate"), [(1, 0.01), (3, 0.0), (20, 0.004), (500, 1e-4)])
def test_small_populations_and_high_recombination_give_complete_simplified_trees(size, rate):
    scenario = make_constant_scenario(size, individuals=min(size, 20), rate=rate)
    for seed in range(10):
        tables, _ = simulate_ancestry(scenario, SelectedAllele("A", 1 + 3 * seed, 0.3, 0.5, (0, 1)), seed)
        trees = tables.tree_sequence()
        assert all(tree.num_roots == 1 for tree in trees.trees())
        simplified = trees.simplify()
        assert (simplified.num_edges, simplified.num_nodes) == (trees.num_edges, trees.num_nodes)


def test_splice_lineages_matches_per_base_reference():
    rng = np.random.default_rng(10)

    def expand_to_bases(lineage):
        bases = np.full(30, -1)
        for left, right, node, _ in lineage:
            assert left < right
            bases[left:right] = node
        return bases

    def draw_lineage():
        bounds = np.sort(rng.choice(31, 2 * rng.integers(5), replace=False)).reshape(-1, 2)
        return np.column_stack([bounds, rng.integers(1, 9, bounds.shape)]).astype(np.int32)

    for _ in range(500):
        head, tail, cut = draw_lineage(), draw_lineage(), int(rng.integers(1, 30))
        assert list(expand_to_bases(splice_lineages(head, tail, cut))) == [
            *expand_to_bases(head)[:cut],
            *expand_to_bases(tail)[cut:],
        ]


def test_linear_growth_timeline_matches_msprime():
    model = ADMIXTURE_MODEL.replace("end_size: 500", "end_size: 50000, size_function: linear")
    demography = Demography(demes.loads(model), "test")
    sizes = demography.msprime_demography.debug().population_size_trajectory(np.arange(90))[:, 1]
    np.testing.assert_allclose(demography.timeline.haploid_sizes[:90, 1] / 2, sizes, rtol=2e-3)
    assert sizes[45] == pytest.approx(25_050, rel=1e-3)


def test_unreachable_frequency_range_raises_input_error(monkeypatch):
    monkeypatch.setattr("srsflow.popgen.simulation.forward_trajectory.MAX_GENERATIONS", 200_000)
    for allele in (SelectedAllele("A", 10, 0.01, 0.5, (1, 1)), SelectedAllele("A", 5000, -0.2, 0.5, (0, 1))):
        with pytest.raises(InputError, match="never reached the sample of A"):
            simulate_ancestry(make_constant_scenario(1000), allele, 1)


@pytest.mark.parametrize(("case", "replicates"), [("old", 100), ("young", 30)])
@pytest.mark.slow
def test_engine_matches_stored_slim_results(root, case, replicates):
    """The file is the SLiM columns of results/validation/against_slim.tsv."""
    validation = runpy.run_path(root / "benchmarks" / "validate_simulation.py")
    slim = pd.read_table(Path(__file__).with_name("slim_summaries.tsv"), index_col=["case", "statistic"])
    engine = validation["compute_moments"](
        validation["summarise_engine_replicates"](case, replicates), "engine"
    )
    assert (validation["compare_moments"](slim.loc[case], engine)["z"].abs() < 4).all()
