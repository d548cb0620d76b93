"""Compare the engine `coalescent` with SLiM, and unscaled with a recursion. Needs SLiM on the PATH.

The tables go to results/validation/. SLiM's replicates are kept there, so an interrupted run resumes.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import tskit
from scipy.stats import norm

from srsflow.errors import InputError
from srsflow.popgen.simulation.engines import simulate_replicate, write_replicates
from srsflow.popgen.simulation.forward_trajectory import simulate_forward_trajectory
from srsflow.popgen.simulation.scenario import SelectedAllele, build_named_scenario
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings
from srsflow.tables.write import write_table
from srsflow.utils.parallel import map_in_threads

OUTPUT_DIRECTORY = Path("results/validation")
# Both engines run at the same rescaling Q. Above Qhs = 0.1, SLiM's variance in fitness shrinks Ne visibly.
CASES = {
    "old": ({"age": 100_000, "s": 0.001, "h": 3}, 50_000, 20, [0, 500, 2000, 10_000]),
    "young": ({"age": 1000, "s": 0.005, "h": 2}, 1_000_000, 10, [0, 20_000, 100_000, 400_000]),
}
PAIRS = {"T_DD": (0, 0), "T_AA": (1, 1), "T_DA": (0, 1)}
STATISTICS = Settings(statistics=("Beta", "iHS", "nSL", "XP-EHH"), truncate=True)
ENGINE_REPLICATE_FACTOR = 4  # engine replicates per SLiM replicate
EQUIVALENCE_MARGIN = 0.25  # standard deviations


def build_case_scenario(case):
    selection, length, _, _ = CASES[case]
    return build_named_scenario(case, {"length": length, "selection": {case: selection}})


def summarise_trees(trees, distances):
    """Return statistics of `trees`: mostly branch lengths in generations, which have no mutational noise."""
    site = trees.site(position=trees.sequence_length // 2)
    variant = tskit.Variant(trees)
    variant.decode(site.id)
    carrier_mask = variant.genotypes == 1
    african, european, asian = (trees.samples(population) for population in range(3))
    spectrum = trees.allele_frequency_spectrum([african], mode="branch", polarised=True)
    summary = {
        "frequency in AFR": carrier_mask[african].mean(),
        "frequency in the outgroups": carrier_mask[np.r_[european, asian]].mean(),
        "trees": trees.num_trees,
        "branch length in AFR": spectrum[1:-1].sum(),
        "singleton branch length in AFR": spectrum[1],
        "time between AFR and EUR": trees.divergence([african, european], mode="branch") / 2,
    }
    classes = [african[carrier_mask[african]], african[~carrier_mask[african]]]
    if min(map(len, classes)) > 1:
        offsets = np.array(distances)
        windows = np.unique([0, trees.sequence_length, *site.position - offsets, *site.position + offsets])
        times = trees.divergence(classes, list(PAIRS.values()), windows, mode="branch")[1:-1] / 2
        for band_index, both_sides in enumerate((times + times[::-1])[len(times) // 2 :] / 2):
            span = f"{offsets[band_index] / 1000:g} to {offsets[band_index + 1] / 1000:g} kb"
            summary |= {f"{pair}, {span}": time for pair, time in zip(PAIRS, both_sides, strict=True)}
    subsample = trees.simplify(np.r_[african[:100], european[:100]], filter_populations=False)
    sites = selection_statistics(subsample, "AFR", ["EUR"], settings=STATISTICS, threads=1).sites.set_index(
        "pos"
    )
    return summary | sites.reindex([site.position])[list(STATISTICS.statistics)].iloc[0].to_dict()


def summarise_engine_replicates(case, replicate_count):
    scenario, (_, _, rescale, distances) = build_case_scenario(case), CASES[case]

    def summarise_replicate(seed):
        return summarise_trees(simulate_replicate(scenario, seed, "coalescent", rescale), distances)

    return pd.DataFrame(map_in_threads(summarise_replicate, range(replicate_count), None, f"Engine, {case}"))


def summarise_slim_replicates(case, replicate_count):
    _, _, rescale, distances = CASES[case]
    paths = write_replicates(
        build_case_scenario(case), replicate_count, 1, OUTPUT_DIRECTORY / "slim", "slim", rescale, None
    )
    return pd.DataFrame([summarise_trees(tskit.load(path), distances) for path in paths])


def compute_moments(summaries, name):
    return summaries.agg(["mean", "std", "count"]).T.add_prefix(f"{name}_").rename_axis("statistic")


def compare_moments(slim, engine):
    """`difference` is in SLiM's standard deviations. `equivalent` is two one-sided tests at 5%."""
    table = slim.join(engine)
    standard_error = np.sqrt(
        sum(table[f"{name}_std"] ** 2 / table[f"{name}_count"] for name in ("slim", "engine"))
    )
    difference = table["engine_mean"] - table["slim_mean"]
    equivalent = difference.abs() + norm.ppf(0.95) * standard_error < EQUIVALENCE_MARGIN * table["slim_std"]
    return table.assign(
        difference=difference / table["slim_std"], z=difference / standard_error, equivalent=equivalent
    )


def validate_unscaled_engine(replicate_count):
    """The paper's allele with h = 3 on one trajectory. Pairwise times do not depend on the sample size."""
    compare_with_recursion = runpy.run_path(Path(__file__).with_name("coalescence_times.py"))[
        "compare_with_recursion"
    ]
    scenario = build_named_scenario(
        "neutral", {"length": 200_002, "populations": ["AFR"], "individuals": {"AFR": 10}}
    )
    allele = SelectedAllele("AFR", 100_000, 0.01, 3, (0.4, 0.7))
    trajectory = simulate_forward_trajectory(scenario, allele, np.random.default_rng(1))
    distances = [0, 100, 1000, 5000, 20_000, 100_000]
    return compare_with_recursion(
        scenario, trajectory, allele.s, allele.h, distances, replicate_count, seed=1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slim", type=int, default=300, help="SLiM replicates of each case")
    parser.add_argument("--unscaled", type=int, default=6000, help="replicates against the recursion")
    counts = parser.parse_args()
    cases = {
        case: compare_moments(
            compute_moments(summarise_slim_replicates(case, counts.slim), "slim"),
            compute_moments(
                summarise_engine_replicates(case, ENGINE_REPLICATE_FACTOR * counts.slim), "engine"
            ),
        )
        for case in CASES
    }
    tables = {
        "against_slim": pd.concat(cases, names=["case"]).reset_index(),
        "unscaled": validate_unscaled_engine(counts.unscaled),
    }
    for name, table in tables.items():
        write_table(table, OUTPUT_DIRECTORY / f"{name}.tsv")
        print(table.to_string(index=False, float_format="{:.5g}".format), end="\n\n")
    z = pd.concat(table["z"] for table in tables.values())
    limit = norm.isf(0.025 / len(z))
    print(f"The largest |z| of {len(z)} is {z.abs().max():.2f}; chance exceeds {limit:.2f} once in 20 runs.")
    return int(z.abs().max() > limit)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None
