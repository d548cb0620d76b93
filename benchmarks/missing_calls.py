"""The effect of missing genotype calls on the statistics: randomly masked against complete simulated data.

    python benchmarks/missing_calls.py

For each site statistic: the fraction of sites that retain a score, the correlation, and the bias in standard
deviations (for iHH12, as a fraction of its mean). Dropping the incomplete sites is the baseline.
"""

from itertools import product

import msprime
import numpy as np
import pandas as pd
import stdpopsim

from srsflow.popgen.statistics.api import Genotypes, selection_statistics
from srsflow.popgen.statistics.settings import Settings

LENGTH, SEED = 5 * 10**6, 11
SITE_STATISTICS = ("iHS", "nSL", "iHH12", "XP-EHH", "XP-nSL")


def simulate_genotypes(individual_count: int) -> tuple[np.ndarray, np.ndarray]:
    model = stdpopsim.get_species("HomSap").get_demographic_model("OutOfAfrica_3G09").model
    trees = msprime.sim_ancestry(
        {"YRI": individual_count, "CEU": individual_count},
        demography=model,
        sequence_length=LENGTH,
        recombination_rate=1e-8,
        random_seed=SEED,
    )
    trees = msprime.sim_mutations(trees, 2.36e-8, model="binary", random_seed=SEED)
    return trees.sites_position + 1, trees.genotype_matrix().astype(np.int8).reshape(
        -1, 2 * individual_count, 2
    )


def compute_statistics(position, calls, phased, **settings):
    data = Genotypes(position, calls, np.repeat(["YRI", "CEU"], calls.shape[1] // 2), phased)
    return selection_statistics(
        data, "CEU", ["YRI"], settings=Settings(windows=20_000, **settings), threads=1
    )


def format_agreement(complete, incomplete, name: str) -> str:
    full, partial = (result.sites.set_index("pos")[name] for result in (complete, incomplete))
    before, after = pd.concat([full, partial], axis=1).dropna().to_numpy().T
    if len(before) < 10:
        return f"{len(before) / full.count():.0%}"
    bias = (after - before).mean() / (before.mean() if name == "iHH12" else before.std())
    return f"{len(before) / full.count():.0%}, {np.corrcoef(before, after)[0, 1]:.3f}, {bias:+.3f}"


def main() -> None:
    print(
        f"| People | Phased | Missing | {' | '.join(SITE_STATISTICS)} | pi | Tajima's D | H12 | nSL, sites dropped |"
    )
    for individual_count in (30, 100):
        position, calls = simulate_genotypes(individual_count)
        for phased, missing_fraction in product((True, False), (0.05, 0.2)):
            missing_mask = np.random.default_rng(SEED).random((*calls.shape[:2], 1)) < missing_fraction
            masked_calls = np.where(missing_mask, np.int8(-1), calls)
            complete, incomplete = (
                compute_statistics(position, calls, phased),
                compute_statistics(position, masked_calls, phased),
            )
            before, after = (
                result.windows[["pi", "TajimaD", "H12"]].mean() for result in (complete, incomplete)
            )
            cells = [
                individual_count,
                phased,
                f"{missing_fraction:.0%}",
                *(format_agreement(complete, incomplete, name) for name in SITE_STATISTICS),
            ]
            cells += [f"{after.pi / before.pi - 1:+.1%}", f"{after.TajimaD - before.TajimaD:+.3f}"]
            cells.append(f"{after.H12 / before.H12 - 1:+.1%}")
            cells.append(
                format_agreement(
                    complete, compute_statistics(position, masked_calls, phased, drop_missing=True), "nSL"
                )
            )
            print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
