"""Simulation of a scenario's replicates as tree sequences, with any engine."""

import json
from functools import cache
from importlib.metadata import version
from itertools import count, takewhile
from pathlib import Path

import msprime
import numpy as np
import tskit

from srsflow.errors import InputError
from srsflow.popgen.simulation.scenario import (
    AlleleDistribution,
    ParameterDistribution,
    Scenario,
    SelectedAllele,
)
from srsflow.utils.files import write_atomically
from srsflow.utils.parallel import map_in_threads
from srsflow.utils.seeds import derive_seed


def simulate_replicate(
    scenario: Scenario, seed: int, engine: str = "coalescent", rescale: float = 1
) -> tskit.TreeSequence:
    """Simulate `scenario` with `seed`. Samples are ordered as `scenario.individuals`; times are unscaled generations.

    `engine` and the factor `rescale` apply only with selection: msprime simulates neutral regions, unscaled.
    """
    if scenario.selection is None:
        allele = None
        tables = _simulate_neutral_ancestry(scenario, derive_seed(seed, "ancestry"))
    else:
        allele = scenario.selection.sample_allele(np.random.default_rng(derive_seed(seed, "allele")))
        tables = _simulate_selected_ancestry(scenario, allele, derive_seed(seed, "ancestry"), engine, rescale)
    tables.time_units = "generations"
    tables.metadata_schema = tskit.MetadataSchema.permissive_json()
    selected = allele and _serialise_allele(allele, scenario.selected_position)
    tables.metadata = {"scenario": scenario.name, "selected": selected}
    tables.provenances.add_row(_build_provenance(scenario, seed, engine, rescale))
    rate = scenario.mutation_rate
    # The mutation rate is 0 at the selected site, to prevent recurrent mutation.
    breakpoints = [0, scenario.selected_position, scenario.selected_position + 1, scenario.length]
    return msprime.sim_mutations(
        tables.tree_sequence(),
        msprime.RateMap(position=breakpoints, rate=[rate, 0, rate]) if allele else rate,
        random_seed=derive_seed(seed, "mutations"),
        record_provenance=False,
    )


def write_replicates(
    scenario: Scenario,
    replicate_count: int,
    seed: int,
    output_directory: Path,
    engine: str,
    rescale: float,
    threads: int | None,
) -> list[Path]:
    """Write `replicate_count` .trees files of `scenario` to `output_directory`, using `threads`. Return their paths.

    `seed`, `engine` and `rescale` are as in `simulate_replicate`. A file with identical provenance is reused.
    """

    def plan_replicate(replicate: int) -> tuple[Path, tuple[Scenario, int, str, float]]:
        parameters = (scenario, derive_seed(seed, scenario.name, replicate), engine, rescale)
        return output_directory / f"{scenario.name}_{replicate:05d}.trees", parameters

    for path, parameters in takewhile(
        lambda planned: planned[0].exists(), map(plan_replicate, count(replicate_count))
    ):
        if not _has_provenance(path, _build_provenance(*parameters)):
            raise InputError(
                f"{path} is from a run with another seed or other settings, and would be mixed with the new "
                "replicates. Choose another output directory, or delete that run's files."
            )

    def write_replicate(replicate: int) -> Path:
        path, parameters = plan_replicate(replicate)
        if not _has_provenance(path, _build_provenance(*parameters)):
            trees = simulate_replicate(*parameters)
            with write_atomically(path) as temporary_path:
                trees.dump(temporary_path)
        return path

    return map_in_threads(write_replicate, range(replicate_count), threads, "Simulating")


def _has_provenance(path: Path, provenance: str) -> bool:
    try:
        return any(row.record == provenance for row in tskit.load(path).provenances())
    except OSError, EOFError, tskit.FileFormatError:
        return False


def _simulate_neutral_ancestry(scenario: Scenario, seed: int) -> tskit.TableCollection:
    return msprime.sim_ancestry(
        scenario.individuals,
        demography=scenario.demography.msprime_demography,
        sequence_length=scenario.length,
        recombination_rate=scenario.recombination_rate,
        random_seed=seed,
        record_provenance=False,
    ).dump_tables()


def _simulate_selected_ancestry(
    scenario: Scenario, allele: SelectedAllele, seed: int, engine: str, rescale: float
) -> tskit.TableCollection:
    if engine == "slim":
        from srsflow.popgen.simulation.slim import simulate_ancestry
    else:
        from srsflow.popgen.simulation.structured.coalescent import simulate_ancestry
    if rescale != 1:
        scenario, allele = scenario.rescale_parameters(rescale), allele.rescale_parameters(rescale)
    tables, carriers = simulate_ancestry(scenario, allele, seed)
    tables.nodes.time *= rescale
    tree = tables.tree_sequence().at(scenario.selected_position)
    node = tree.mrca(*carriers) if len(carriers) > 1 else carriers[0]
    tables.mutations.add_row(
        tables.sites.add_row(scenario.selected_position, "A"), node, "T", time=allele.age * rescale
    )
    return tables


def _build_provenance(scenario: Scenario, seed: int, engine: str, rescale: float) -> str:
    """Return the provenance record. Its keys and their order are a file format: `_has_provenance` compares the JSON."""
    parameters = {
        "name": scenario.name,
        "demography": scenario.demography.demes_yaml,
        "individuals": scenario.individuals,
        "length": scenario.length,
        "mutation_rate": scenario.mutation_rate,
        "recombination_rate": scenario.recombination_rate,
        "selection": scenario.selection and _serialise_selection(scenario.selection),
        "seed": seed,
        "engine": "msprime",
    }
    if scenario.selection:
        parameters |= {"engine": engine, "rescale": float(rescale)}
    return json.dumps(_get_software_provenance() | {"parameters": parameters})


def _serialise_allele(allele: SelectedAllele, position: int) -> dict[str, object]:
    """The value of the metadata key `selected`. `position` is 0-based."""
    return {
        "population": allele.population,
        "age": allele.age,
        "s": allele.s,
        "h": allele.h,
        "frequency": allele.frequency_range,
        "position": position,
    }


def _serialise_selection(selection: AlleleDistribution) -> dict[str, object]:
    return {
        "population": selection.population,
        "age": _serialise_distribution(selection.age),
        "s": _serialise_distribution(selection.s),
        "h": _serialise_distribution(selection.h),
        "frequency": selection.frequency_range,
    }


def _serialise_distribution(distribution: ParameterDistribution) -> tuple[float, float, bool]:
    return distribution.low, distribution.high, distribution.logarithmic


@cache
def _get_software_provenance() -> dict[str, object]:
    libraries = {name: {"version": version(name)} for name in ("msprime", "numba", "numpy")}
    return {
        "schema_version": "1.0.0",
        "software": {"name": "srsflow", "version": version("srsflow")},
        "environment": tskit.provenance.get_environment(libraries),
    }
