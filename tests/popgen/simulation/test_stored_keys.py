"""The keys in a .trees file are a file format, independent of the names of Python attributes."""

import json

from srsflow.popgen.simulation.engines import simulate_replicate
from srsflow.popgen.simulation.scenario import build_named_scenario


def test_simulate_writes_stable_metadata_and_provenance():
    settings = {
        "length": 1000,
        "populations": ["AFR"],
        "individuals": {"AFR": 2},
        "selection": {"fixed": {"age": 500, "s": 0.05, "h": 0.5}},
    }
    scenario = build_named_scenario("fixed", settings)
    trees = simulate_replicate(scenario, 1)
    allele = {"population": "AFR", "age": 500, "s": 0.05, "h": 0.5, "frequency": [0, 1]}
    assert trees.metadata == {"scenario": "fixed", "selected": allele | {"position": 500}}
    distributions = {key: [float(allele[key]), float(allele[key]), False] for key in ("age", "s", "h")}
    expected = {
        "name": "fixed",
        "demography": scenario.demography.demes_yaml,
        "individuals": {"AFR": 2},
        "length": 1000,
        "mutation_rate": 2.36e-8,
        "recombination_rate": 1e-8,
        "selection": allele | distributions,
        "seed": 1,
        "engine": "coalescent",
        "rescale": 1.0,
    }
    # Text, not dictionaries: an existing replicate is reused only if its record is identical, key order included.
    assert json.dumps(json.loads(trees.provenance(-1).record)["parameters"]) == json.dumps(expected)
