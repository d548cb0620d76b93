import json
import shutil

import numpy as np
import pytest
import tskit

from srsflow.popgen.simulation.engines import simulate_replicate
from srsflow.popgen.simulation.scenario import PRESETS, build_named_scenario

needs_slim = pytest.mark.skipif(not shutil.which("slim"), reason="SLiM is not on the PATH")

SMALL_SETTINGS = {"length": 20_001, "individuals": {"AFR": 20, "EUR": 10, "ASI": 5}}


def get_selected_genotypes(trees):
    return trees.genotype_matrix()[trees.site(position=trees.sequence_length // 2).id]


@pytest.mark.parametrize("name", ["neutral", *PRESETS])
@pytest.mark.parametrize(
    ("engine", "rescale"), [("coalescent", 1), pytest.param("slim", 20, marks=needs_slim)]
)
def test_simulate_replicate_returns_complete_tree_sequence(name, engine, rescale):
    trees = simulate_replicate(build_named_scenario(name, SMALL_SETTINGS), 1, engine, rescale)
    assert [population.metadata["name"] for population in trees.populations()] == ["AFR", "EUR", "ASI"]
    assert list(trees.individuals_population) == [0] * 20 + [1] * 10 + [2] * 5
    assert trees.individuals_nodes.ravel().tolist() == list(trees.samples()) == list(range(70))
    assert trees.time_units == "generations"
    assert all(tree.num_roots == 1 for tree in trees.trees())
    assert 30 < trees.num_sites < 600  # about 150 in unscaled time
    assert trees.as_vcf(allow_position_zero=True).count("|") == 35 * trees.num_sites
    record = json.loads(trees.provenance(-1).record)
    tskit.validate_provenance(record)
    assert record["parameters"]["engine"] == ("msprime" if name == "neutral" else engine)
    if selected := trees.metadata["selected"]:
        [mutation] = trees.site(position=10_000).mutations
        assert mutation.time == pytest.approx(selected["age"], abs=rescale / 2)
        assert get_selected_genotypes(trees)[:40].any()
    if name == "young_balancing":
        assert not get_selected_genotypes(trees)[40:].any()


@pytest.mark.parametrize("engine", ["coalescent", pytest.param("slim", marks=needs_slim)])
def test_complete_sweep_fixes_allele_only_in_selected_population(engine):
    sweep = {"population": "EUR", "age": 800, "s": 0.04, "frequency": [1, 1]}
    scenario = build_named_scenario(
        "sweep", SMALL_SETTINGS | {"migration": False, "selection": {"sweep": sweep}}
    )
    assert (
        list(get_selected_genotypes(simulate_replicate(scenario, 2, engine, 10)))
        == [0] * 40 + [1] * 20 + [0] * 10
    )


RECENT_MIGRATION_MODEL = """
time_units: generations
demes:
  - {name: A, epochs: [{start_size: 500}]}
  - {name: B, ancestors: [A], start_time: 5000, epochs: [{start_size: 10}]}
migrations: [{source: B, dest: A, rate: 0.01, start_time: 1}]
"""


@needs_slim
def test_slim_sample_is_not_biased_towards_migrants(tmp_path):
    (tmp_path / "model.yaml").write_text(RECENT_MIGRATION_MODEL)
    settings = {"demography": str(tmp_path / "model.yaml"), "populations": ["A", "B"], "length": 10}
    selection = {"mine": {"population": "B", "age": 2, "s": 0.1, "h": 1}}
    scenario = build_named_scenario(
        "mine", settings | {"individuals": {"A": 3, "B": 10}, "selection": selection}
    )
    migrants = [simulate_replicate(scenario, seed, "slim").first().tmrca(0, 6) < 5000 for seed in range(6)]
    assert sum(migrants) <= 1


def test_sampled_parameters_have_no_survival_bias():
    class_settings = {"age": 30, "s": 0.1, "h": {"log_uniform": [0.1, 10]}}
    scenario = build_named_scenario(
        "mine", SMALL_SETTINGS | {"length": 10, "selection": {"mine": class_settings}}
    ).rescale_parameters(100)
    log_dominance = np.log10(
        [simulate_replicate(scenario, seed).metadata["selected"]["h"] for seed in range(150)]
    )
    assert -1 <= log_dominance.min() < -0.9
    assert 0.9 < log_dominance.max() <= 1
    assert abs(log_dominance.mean()) < 3 * log_dominance.std() / np.sqrt(len(log_dominance))


def test_packaged_demography_matches_stdpopsim():
    packaged = build_named_scenario("neutral").demography.timeline
    settings = {"stdpopsim": "HomSap/AmericanAdmixture_4B18", "populations": ["AFR", "EUR", "ASIA"]}
    reference = build_named_scenario("neutral", settings).demography
    order = [reference.deme_names.index(name) for name in settings["populations"]]
    haploid_sizes, period_indices, migration_matrices = reference.timeline
    np.testing.assert_allclose(haploid_sizes[:, order], packaged.haploid_sizes, atol=2)
    np.testing.assert_allclose(
        migration_matrices[period_indices][:, order][..., order],
        packaged.migration_matrices[packaged.period_indices],
        atol=1e-12,
    )


def test_recombination_rate_defaults_to_species_rate():
    cow = {"stdpopsim": "BosTau/HolsteinFriesian_1B16", "populations": ["Holstein_Friesian"]}
    cow["individuals"] = {"Holstein_Friesian": 10}
    assert build_named_scenario("neutral", cow).recombination_rate == 3.66e-9
    assert build_named_scenario("neutral", cow | {"recombination_rate": 0}).recombination_rate == 0
    cress = {"stdpopsim": "AraTha/African2Epoch_1H18", "populations": ["SouthMiddleAtlas"]}
    assert build_named_scenario("neutral", cress).recombination_rate == pytest.approx(8.03e-10, abs=1e-12)
    assert build_named_scenario("neutral").recombination_rate == 1e-8
