"""Two further checks of the model that `benchmarks/scan.py` trained in DIRECTORY.

    python benchmarks/scan_checks.py DIRECTORY balancing    # its power against Beta and NCD1
    python benchmarks/scan_checks.py DIRECTORY tail         # the null's fitted tail against a longer simulation

The balanced alleles come from the engine `coalescent`, which has no code in common with the scan's simulator.
"""

import sys
from dataclasses import replace
from pathlib import Path

import demes
import numpy as np
import pandas as pd
import swept_genome as species

from srsflow.kinds.selection_scan.regions.tables import load_null_distributions
from srsflow.popgen.io import in_memory as arrays
from srsflow.popgen.scan.detection.peaks import find_peaks
from srsflow.popgen.scan.detection.selection_types import BALANCING_TYPE
from srsflow.popgen.scan.detection.significance import simulate_null_peaks
from srsflow.popgen.scan.genome.genotypes import PackedContig, PackedGenotypes
from srsflow.popgen.scan.serialization import load_detectors, load_neutral_model
from srsflow.popgen.simulation.demography import Demography
from srsflow.popgen.simulation.engines import simulate_replicate
from srsflow.popgen.simulation.scenario import AlleleDistribution, ParameterDistribution, Scenario
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings

LENGTH, MAX_DISTANCE = (
    200_000,
    10_000,
)  # each method's score is its maximum within MAX_DISTANCE bp of the centre
NEUTRAL_COUNT, SELECTED_COUNT, FALSE_POSITIVE_RATES = 1000, 200, (0.05, 0.01)
AGES = (100_000, 300_000)
LENGTH_FACTOR = 5


def compute_max_scores(trees, model, detector, rng):
    """Return each method's score. Only srsflow has 3% missing calls; the others are run with several window widths."""
    position, first_indices = np.unique(trees.sites_position.astype(int) + 1, return_index=True)
    alleles = trees.genotype_matrix()[first_indices] > 0
    called_mask = (rng.random((len(position), trees.num_individuals)) > species.MISSING_FRACTION).repeat(
        2, axis=1
    )
    padding = ((0, 0), (0, -trees.num_samples % 64))
    words = [
        np.packbits(np.pad(bits, padding), axis=1, bitorder="little").view(np.uint64)
        for bits in (alleles & called_mask, called_mask)
    ]
    segment = PackedContig(
        "1", PackedGenotypes(position, *words, np.zeros(len(position), bool))
    ).build_segment(model.window_length)
    evidence = find_peaks(BALANCING_TYPE, detector, BALANCING_TYPE.compute_tracks(segment, model.sample))[1]
    centres = position[0] + (np.arange(len(evidence)) + 0.5) * segment.cell_length
    max_scores = {"srsflow scan": evidence[np.abs(centres - LENGTH / 2) <= MAX_DISTANCE].max()}
    central_mask = np.abs(position - LENGTH / 2) <= 2 * MAX_DISTANCE
    data = arrays.Genotypes(
        position[central_mask], alleles[central_mask].reshape(central_mask.sum(), -1, 2).astype(np.int8)
    )
    for width in (1000, 2000, 5000):
        result = selection_statistics(
            data, settings=Settings(statistics=("Beta_folded",), beta_window=width, windows=width), threads=1
        )
        sites = result.sites[(result.sites["pos"] - LENGTH / 2).abs() <= MAX_DISTANCE]
        max_scores[f"Beta, {width}"] = sites["Beta_folded"][sites["daf"].between(0.15, 0.85)].max()
        windows = result.windows[(result.windows["start"] + width / 2 - LENGTH / 2).abs() <= MAX_DISTANCE]
        for min_snp_count in (1, 4, 8):
            max_scores[f"NCD1, {width}, {min_snp_count}"] = -windows["NCD1"][
                windows["snps"] >= min_snp_count
            ].min()
    return max_scores


def compare_balancing_power(model, detectors):
    builder, rng = demes.Builder(time_units="generations"), np.random.default_rng(1)
    epochs = [
        {"start_size": species.ANCESTRAL_SIZE, "end_time": species.GROWTH_TIME},
        {"start_size": species.SIZE},
    ]
    builder.add_deme("all", epochs=epochs)
    sample = {"all": model.sample.haplotype_counts[0] // 2}
    neutral = Scenario(
        "neutral", Demography(builder.resolve(), "species"), sample, LENGTH, species.MUTATION_RATE, 0
    )

    def score_replicates(selection, replicate_count):
        rates = [
            species.sample_recombination_map(2 * MAX_DISTANCE, rng)[1].mean() for _ in range(replicate_count)
        ]
        scenarios = [replace(neutral, selection=selection, recombination_rate=rate) for rate in rates]
        tree_sequences = (simulate_replicate(scenario, int(rng.integers(1, 2**31))) for scenario in scenarios)
        return pd.DataFrame(
            compute_max_scores(trees, model, detectors[BALANCING_TYPE.name], rng) for trees in tree_sequences
        ).fillna(-1e9)

    null, rows = score_replicates(None, NEUTRAL_COUNT), {}
    for age in AGES:
        allele = AlleleDistribution(
            "all",
            ParameterDistribution(age, age),
            ParameterDistribution(0.01, 0.01),
            ParameterDistribution(1.5, 5),
            (0, 1),
        )
        selected = score_replicates(allele, SELECTED_COUNT)
        for rate in FALSE_POSITIVE_RATES:
            power = (selected > null.quantile(1 - rate)).mean()
            rows[f"age {age:,}, false rate {rate}"] = power.groupby(lambda name: name.split(",")[0]).max()
    print(pd.DataFrame(rows).round(2).to_string())


def validate_null_tail(model, detectors, directory):
    nulls = load_null_distributions(sorted(directory.glob("null/*.npz"))).nulls
    window_count = round(LENGTH_FACTOR * nulls[BALANCING_TYPE.name].length / model.window_length)
    peak_evidence, length = simulate_null_peaks(model, detectors, window_count, 1)
    for name, null in nulls.items():
        expected = np.exp(null.compute_log_peak_rate(peak_evidence[name])) * length
        counts = {
            expected_count: int((expected <= expected_count).sum())
            for expected_count in (300, 100, 30, 10, 3, 1, 0.1)
        }
        print(f"{name}, in {length / 1e9:.0f} Gb. Peaks that the tail expects, and those found: {counts}")


if __name__ == "__main__":
    [trained] = Path(sys.argv[1]).glob("ours/results/scan/regions/models/*")
    arguments = load_neutral_model(trained / "neutral.npz").model, load_detectors(trained / "detectors.npz")
    if sys.argv[2] == "tail":
        validate_null_tail(*arguments, trained)
    else:
        compare_balancing_power(*arguments)
