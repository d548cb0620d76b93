"""The engine `slim`: forward simulation in SLiM from the allele's origin, and recapitation before it."""

import json
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyslim
import tskit

from srsflow.errors import InputError
from srsflow.popgen.simulation.forward_trajectory import simulate_forward_trajectory
from srsflow.popgen.simulation.scenario import Scenario, SelectedAllele

SLIM_SCRIPT_PATH = Path(__file__).with_name("selection.slim")
MAX_ATTEMPTS = 100_000


def simulate_ancestry(
    scenario: Scenario, allele: SelectedAllele, seed: int
) -> tuple[tskit.TableCollection, np.ndarray]:
    """Simulate `scenario` with `allele` and `seed`. Return the sample's genealogy and the carriers' sample indices."""
    executable = _find_slim_executable()
    # An unreachable `frequency_range` fails here in seconds, whereas SLiM would retry for days.
    simulate_forward_trajectory(scenario, allele, np.random.default_rng(seed))
    with TemporaryDirectory() as directory:
        Path(directory, "model.json").write_text(json.dumps(_build_slim_constants(scenario, allele)))
        completed_process = subprocess.run(
            [executable, "-seed", str(seed), SLIM_SCRIPT_PATH], cwd=directory, capture_output=True, text=True
        )
        if completed_process.returncode:
            raise InputError(
                f"SLiM stopped with status {completed_process.returncode}: {completed_process.stderr.strip()}"
            )
        if not Path(directory, "present.trees").exists():
            raise allele.build_unreachable_error(MAX_ATTEMPTS)
        population_trees = tskit.load(Path(directory, "present.trees"))
    return _recapitate_sample(population_trees, scenario, seed)


def _find_slim_executable() -> str:
    executable = shutil.which("slim")
    version = executable and subprocess.run([executable, "-v"], capture_output=True, text=True).stdout
    if not (executable and version and version.startswith("SLiM version 5")):
        raise InputError(
            "The engine 'slim' needs SLiM 5 on the PATH. Get it with `conda install -c conda-forge slim`, "
            "or run the workflow with `--sdm conda`."
        )
    return executable


def _build_slim_constants(scenario: Scenario, allele: SelectedAllele) -> dict[str, object]:
    demography = scenario.demography
    haploid_sizes, period_indices, migration_matrices = demography.timeline
    row_count = min(len(haploid_sizes), allele.age + 1)
    min_count, max_count = allele.compute_count_range(2 * scenario.individuals[allele.population])
    return {
        "DEME_COUNT": len(demography.deme_names),
        "LAST_ROW": row_count - 1,
        "SIZES": (haploid_sizes[:row_count] // 2).ravel().tolist(),
        "PERIOD_INDICES": period_indices[:row_count].tolist(),
        "MIGRATION_MATRICES": migration_matrices.ravel().tolist(),
        "SAMPLED": [demography.deme_names.index(name) for name in scenario.individuals],
        "INDIVIDUALS": list(scenario.individuals.values()),
        "LENGTH": scenario.length,
        "SITE": scenario.selected_position,
        "RECOMBINATION_RATE": scenario.recombination_rate,
        "AGE": allele.age,
        "S": float(allele.s),
        "H": float(allele.h),
        "ORIGIN": demography.find_ancestral_deme(allele.population, allele.age),
        "TARGET": demography.deme_names.index(allele.population),
        "MIN_ALLELE_COUNT": min_count,
        "MAX_ALLELE_COUNT": max_count,
        "MAX_ATTEMPTS": MAX_ATTEMPTS,
    }


def _recapitate_sample(
    population_trees: tskit.TreeSequence, scenario: Scenario, seed: int
) -> tuple[tskit.TableCollection, np.ndarray]:
    pedigree_ids = population_trees.tables.individuals.metadata_vector("pedigree_id", dtype=np.int64)
    individual_by_pedigree_id = dict(zip(pedigree_ids.tolist(), range(len(pedigree_ids)), strict=True))
    sampled_ids = population_trees.metadata["SLiM"]["user_metadata"]["sampled"]
    samples = np.concatenate(
        [
            population_trees.individual(individual_by_pedigree_id[pedigree_id]).nodes
            for pedigree_id in sampled_ids
        ]
    )
    carriers = np.flatnonzero(population_trees.genotype_matrix(samples=samples)[0])
    tables = population_trees.dump_tables()
    tables.simplify(samples, keep_input_roots=True, filter_populations=False, record_provenance=False)
    tables.populations.clear()
    scenario.demography.msprime_demography.insert_populations(tables)
    recapitated = pyslim.recapitate(
        tables.tree_sequence(),
        demography=scenario.demography.msprime_demography,
        recombination_rate=scenario.recombination_rate,
        random_seed=seed,
    )
    tables = recapitated.dump_tables()
    for table in (tables.mutations, tables.sites, tables.individuals):
        table.clear()
    for table in (tables.mutations, tables.sites, tables.individuals, tables.nodes):
        table.drop_metadata()
    tables.individuals.set_columns(flags=np.zeros(len(sampled_ids), np.uint32))
    nodes = np.arange(tables.nodes.num_rows, dtype=np.int32)
    tables.nodes.individual = np.where(nodes < len(samples), nodes // 2, tskit.NULL)
    tables.simplify(nodes[: len(samples)], filter_populations=False, record_provenance=False)
    return tables, carriers
