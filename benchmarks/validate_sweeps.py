"""The scan's sequential simulator beside SLiM, for each kind of sweep, on a map with a hotspot and a cold half.

    python benchmarks/validate_sweeps.py [REPLICATES]

It needs SLiM on the PATH, and writes its means to tests/popgen/simulation/slim_sweeps.tsv, for the tests.
"""

import subprocess
import sys
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path

import msprime
import numpy as np
import pandas as pd
import pyslim
import tskit

from srsflow.popgen.simulation.demography import Demography
from srsflow.popgen.simulation.sequential import RateMaps, simulate_haplotypes
from srsflow.popgen.simulation.smc.backward_trajectory import Sweep
from srsflow.popgen.simulation.smc.epochs import add_selected_allele, build_epochs_from_demography

SIZE, S, HAPLOTYPE_COUNT, SITE, MIGRATION_RATE, SPLIT_TIME = 1000, 0.1, 40, 100_000, 0.001, 5000
RATES = RateMaps(
    np.array([0, 100_000, 120_000, 125_000, 200_000.0]), np.array([3, 10, 60, 10]) * 1e-8, np.full(4, 2.5e-7)
)
BANDS = np.array([0, 60, 90, 110, 125, 200]) * 1000
CASES = {
    "complete": Sweep(S),
    "recently completed": Sweep(S, generations_since_end=200),
    "partial": Sweep(S, 0.6),
    "soft, one origin": Sweep(S, start_frequency=0.025),
    "soft, many origins": Sweep(S, start_frequency=0.025, has_single_origin=False),
    "local": Sweep(S, 0.95),
}
FIXTURE = Path(__file__).parents[1] / "tests" / "popgen" / "simulation" / "slim_sweeps.tsv"


def build_demography(case):
    if case != "local":
        return msprime.Demography.isolated_model([SIZE])
    model = msprime.Demography.island_model([SIZE] * 2, MIGRATION_RATE)
    model.add_population(name="ancestors", initial_size=SIZE)
    model.add_population_split(SPLIT_TIME, derived=[0, 1], ancestral="ancestors")
    return model


def summarise_haplotypes(position, alleles):
    """Return statistics for each of BANDS. `alleles` has shape (SNPs, haplotypes), with the target population first."""
    summary = {}
    for start, end in pairwise(BANDS):
        band_alleles, band = (
            alleles[(position >= start) & (position < end)],
            f"{start // 1000}-{end // 1000} kb",
        )
        target, outgroup = band_alleles[:, :HAPLOTYPE_COUNT], band_alleles[:, HAPLOTYPE_COUNT:]
        p, counts = (
            target.mean(axis=1),
            np.unique(target, axis=1, return_counts=True)[1] if len(target) else [HAPLOTYPE_COUNT],
        )
        summary |= {
            f"diversity, {band}": 2 * p @ (1 - p),
            f"singletons, {band}": np.count_nonzero(target.sum(axis=1) == 1),
            f"derived above 0.8, {band}": np.count_nonzero((p > 0.8) & (p < 1)),
            f"haplotypes, {band}": len(counts),
        }
        if outgroup.size:
            summary[f"squared difference, {band}"] = np.sum((p - outgroup.mean(axis=1)) ** 2)
    return summary


def summarise_srsflow_replicates(case, replicate_count):
    rng, demography = np.random.default_rng(1), Demography(build_demography(case).to_demes(), case)
    epochs = build_epochs_from_demography(demography, "pop_0")
    sampled = [
        demography.deme_names.index(name) for name in ("pop_0", "pop_1") if name in demography.deme_names
    ]
    demes, rows = np.repeat(sampled, HAPLOTYPE_COUNT), []
    for _ in range(replicate_count):
        selected = add_selected_allele(epochs, CASES[case].sample_trajectory(epochs, rng))
        position, words = simulate_haplotypes(selected, demes, np.arange(len(demes)), RATES, SITE, rng)
        rows.append(
            summarise_haplotypes(
                position, np.unpackbits(words.view(np.uint8), axis=1, count=len(demes), bitorder="little")
            )
        )
    return pd.DataFrame(rows)


def summarise_slim_replicate(case, seed, path):
    sweep = CASES[case]
    constants = {
        "SIZE": SIZE, "S": S, "SITE": SITE, "MIGRATION": MIGRATION_RATE if case == "local" else 0.0, "OUT": f"'{path}'",
        "END_FREQUENCY": sweep.end_frequency, "SINCE": int(sweep.generations_since_end),
        "ONE_ORIGIN": "T" if sweep.has_single_origin else "F",
        "STANDING": max(round(2 * SIZE * sweep.start_frequency), 1),
        "RATES": f"c{tuple(RATES.recombination.tolist())}",
        "ENDS": f"c{tuple((RATES.edges[1:] - 1).astype(int).tolist())}",
    }  # fmt: skip
    definitions = [token for name, value in constants.items() for token in ("-d", f"{name}={value}")]
    subprocess.run(
        ["slim", "-seed", str(seed), *definitions, Path(__file__).with_name("sweeps.slim")],
        check=True,
        capture_output=True,
    )
    trees, rng, model = tskit.load(path), np.random.default_rng(seed), build_demography(case)
    present_day_nodes = [trees.samples(deme, time=0) for deme in range(1 + (case == "local"))]
    samples = np.concatenate(
        [rng.choice(nodes, HAPLOTYPE_COUNT, replace=False) for nodes in present_day_nodes]
    )
    tables = trees.simplify(samples, keep_input_roots=True, filter_populations=False).dump_tables()
    for table in (tables.populations, tables.mutations, tables.sites):
        table.clear()
    model.insert_populations(tables)
    rate = msprime.RateMap(position=RATES.edges, rate=RATES.recombination)
    trees = pyslim.recapitate(
        tables.tree_sequence(), demography=model, recombination_rate=rate, random_seed=seed
    )
    trees = msprime.sim_mutations(
        trees.simplify(), RATES.mutation[0], discrete_genome=False, random_seed=seed
    )
    return summarise_haplotypes(trees.sites_position, (trees.genotype_matrix() > 0).astype(np.uint8))


def compare_with_slim(case, reference, replicate_count):
    """Return SLiM's `mean`, `sd` and `replicates` for each statistic, srsflow's mean, the difference in SD, and z."""
    table, summaries = (
        reference[reference["case"] == case].set_index("statistic"),
        summarise_srsflow_replicates(case, replicate_count),
    )
    difference = summaries.mean() - table["mean"]
    standard_error = np.sqrt(table["sd"] ** 2 / table["replicates"] + summaries.var() / replicate_count)
    return table.assign(
        ours=summaries.mean(), difference=difference / table["sd"], z=difference / standard_error
    )


def main(replicate_count=150):
    warnings.simplefilter("ignore", msprime.TimeUnitsMismatchWarning)
    tables = []
    with tempfile.TemporaryDirectory() as directory:
        for case in CASES:
            rows = pd.DataFrame(
                [
                    summarise_slim_replicate(case, seed, Path(directory, "out.trees"))
                    for seed in range(1, replicate_count + 1)
                ]
            )
            tables.append(
                pd.DataFrame({"case": case, "statistic": rows.columns, "mean": rows.mean(), "sd": rows.std()})
            )
    reference = pd.concat(tables).assign(replicates=replicate_count).round(3)
    reference.to_csv(FIXTURE, sep="\t", index=False)
    print(
        pd.concat(compare_with_slim(case, reference, 6 * replicate_count) for case in CASES)
        .round(2)
        .to_string()
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
