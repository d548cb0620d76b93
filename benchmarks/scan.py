"""`srsflow scan` against diploS/HIC and a diversity baseline, on the species of swept_genome.py.

    python benchmarks/scan.py DIRECTORY [DIPLOSHIC]

DIPLOSHIC is the path of that program, from `pip install diploshic 'pandas<3'` in a separate environment. Unlike
srsflow, it is given the true demography, rates and sweep types and complete calls, and its training simulations
are not timed. Steps that are complete in DIRECTORY are not repeated.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import swept_genome as species
from timing import run_command

from srsflow.popgen.simulation.sequential import RateMaps, simulate_haplotypes
from srsflow.popgen.simulation.smc.backward_trajectory import Sweep
from srsflow.popgen.simulation.smc.epochs import add_selected_allele, build_epochs_from_sizes

KINDS = ["neutral"] * 120 + [*species.KINDS] * 30
INDIVIDUAL_COUNT, SEED = 40, 7
# For diploS/HIC: the replicates per class, and its default window.
REPLICATE_COUNT, SUBWINDOW_COUNT, WINDOW_LENGTH = 1000, 11, 1_100_000
CENTRES = np.arange(
    WINDOW_LENGTH // 2, species.LENGTH - WINDOW_LENGTH // 2 + 1, WINDOW_LENGTH // SUBWINDOW_COUNT
)
FALSE_POSITIVE_RATE, MAX_PEAK_DISTANCE = 0.025, 200_000


def write_genome(directory):
    """Write the inputs. diploS/HIC gets its training format, because it computes ZnS differently from a VCF."""
    contigs = list(species.simulate_genome(KINDS, INDIVIDUAL_COUNT, SEED))
    species.write_vcf(contigs, directory / "genome.vcf.gz", species.MISSING_FRACTION, SEED)
    write_ms(directory / "genome.ms", list(iterate_windows(contigs)))
    rows = []
    for name, positions, dosage, _ in contigs:
        frequency = dosage.mean(axis=1) / 2
        sums = np.bincount(positions // 20_000, frequency * (1 - frequency))
        negative_diversity = -np.convolve(sums, np.ones(5), "same")
        rows.append(
            pd.DataFrame(
                {"chrom": name, "peak": 20_000 * np.arange(len(sums)) + 10_000, "score": negative_diversity}
            )
        )
    pd.concat(rows).to_csv(directory / "diversity.tsv", sep="\t", index=False)
    species.build_truth_table(contigs).to_csv(directory / "truth.tsv", sep="\t", index=False)


def iterate_windows(contigs):
    for _, positions, dosage, _ in contigs:
        alleles = np.stack([dosage > 0, dosage > 1], axis=2).reshape(len(positions), -1).astype(np.uint8)
        for start in CENTRES - WINDOW_LENGTH // 2:
            window_mask = (
                (positions > start) & (positions < start + WINDOW_LENGTH) & (np.ptp(alleles, axis=1) > 0)
            )
            yield positions[window_mask] - start, alleles[window_mask]


def simulate_training_replicates(kinds, subwindow, replicate_count, rng):
    neutral_epochs = build_epochs_from_sizes(
        np.array([0, species.GROWTH_TIME]), np.array([species.SIZE, species.ANCESTRAL_SIZE])
    )
    samples, site = np.arange(2 * INDIVIDUAL_COUNT), (subwindow + 0.5) / SUBWINDOW_COUNT * WINDOW_LENGTH
    for index in range(replicate_count):
        epochs = neutral_epochs
        if kinds:
            kind = kinds[index % len(kinds)]
            s, start_frequency, end_frequency, generations_since_end = species.draw_sweep(kind, rng)
            sweep = Sweep(
                s,
                end_frequency,
                generations_since_end,
                start_frequency if kind == "soft" else 0,
                has_single_origin=kind != "soft",
            )
            epochs = add_selected_allele(neutral_epochs, sweep.sample_trajectory(neutral_epochs, rng))
        edges, rates = species.sample_recombination_map(WINDOW_LENGTH, rng)
        rates = RateMaps(edges.astype(float), rates, np.full(len(rates), species.MUTATION_RATE))
        positions, words = simulate_haplotypes(epochs, 0 * samples, samples, rates, site, rng)
        yield positions, np.unpackbits(words.view(np.uint8), axis=1, count=len(samples), bitorder="little")


def write_ms(path, replicates):
    with path.open("wb") as file:
        file.write(f"ms {2 * INDIVIDUAL_COUNT} {len(replicates)}\n1 2 3\n".encode())
        for positions, alleles in replicates:
            position_text = " ".join(f"{position:.7f}" for position in positions / WINDOW_LENGTH)
            file.write(f"\n//\nsegsites: {len(positions)}\npositions: {position_text}\n".encode())
            file.writelines(row.tobytes() + b"\n" for row in alleles.T + ord("0"))


def run_diploshic(program, directory):
    """Return its CPU seconds. It has no class for partial sweeps, so they are half of its soft training sweeps."""
    work_directory, rng, seconds = directory / "diploshic", np.random.default_rng(SEED), 0.0
    (work_directory / "sets").mkdir(parents=True, exist_ok=True)

    def run_step(*arguments):
        nonlocal seconds
        seconds += run_command([program, *arguments]).cpu_seconds

    middle, linked = (
        SUBWINDOW_COUNT // 2,
        [index for index in range(SUBWINDOW_COUNT) if index != SUBWINDOW_COUNT // 2],
    )
    sets = {"neutral": ((), middle, REPLICATE_COUNT)}
    for name, kinds in {"hard": ("hard",), "soft": ("soft", "partial")}.items():
        for subwindow in range(SUBWINDOW_COUNT):
            sets[f"{name}_{subwindow}"] = (
                kinds,
                subwindow,
                REPLICATE_COUNT // (1 if subwindow == middle else len(linked)),
            )
    for name, parameters in sets.items():
        write_ms(work_directory / "replicates.ms", list(simulate_training_replicates(*parameters, rng)))
        run_step("fvecSim", "diploid", work_directory / "replicates.ms", work_directory / f"{name}.fvec")
    run_step(
        "makeTrainingSets",
        work_directory / "neutral.fvec",
        work_directory / "soft",
        work_directory / "hard",
        middle,
        ",".join(map(str, linked)),
        f"{work_directory}/sets/",
    )
    run_step("train", f"{work_directory}/sets/", f"{work_directory}/sets/", work_directory / "model")
    run_step("fvecSim", "diploid", directory / "genome.ms", work_directory / "genome.fvec")
    model = work_directory / "model.json", work_directory / "model.weights.h5"
    run_step("predict", "--simData", *model, work_directory / "genome.fvec", work_directory / "calls.tsv")
    return seconds


def read_diploshic_scores(directory):
    predictions = pd.read_table(directory / "diploshic" / "calls.tsv")
    names = [f"chr{index + 1}" for index in range(len(KINDS))]
    windows = pd.MultiIndex.from_product([names, CENTRES], names=["chrom", "peak"]).to_frame(index=False)
    sweep_probability = predictions["prob(hard)"] + predictions["prob(soft)"]
    return [
        windows.assign(score=score)
        for score in (
            sweep_probability,
            -predictions["prob(neutral)"],
            sweep_probability / (predictions["prob(neutral)"] + 1e-6),
        )
    ]


def compute_power(truth, peaks):
    """Return the power of the best peak in each contig's middle half, at FALSE_POSITIVE_RATE on neutral contigs."""
    best = (
        peaks[(peaks["peak"] / species.LENGTH).between(0.25, 0.75)]
        .sort_values("score")
        .groupby("chrom")
        .tail(1)
    )
    best = truth.merge(best, "left", on="chrom").fillna({"score": -1e300})
    threshold = best["score"][best["kind"] == "neutral"].quantile(1 - FALSE_POSITIVE_RATE)
    swept = best[best["kind"] != "neutral"]
    error = (swept["peak"] - swept["site"]).abs()
    detected_mask = (swept["score"] > threshold) & (error <= MAX_PEAK_DISTANCE)
    return {
        "power": detected_mask.mean(),
        **detected_mask.groupby(swept["kind"]).mean(),
        "median error (kb)": error[detected_mask].median() / 1e3,
    }


def compute_cached(path, function):
    if not path.exists():
        path.write_text(json.dumps(function()))
    return json.loads(path.read_text())


def main(directory, program=None):
    directory.mkdir(parents=True, exist_ok=True)
    compute_cached(directory / "genome.done", lambda: write_genome(directory))
    truth, rows = pd.read_table(directory / "truth.tsv"), {}
    command = [
        shutil.which("srsflow"),
        "scan",
        directory / "genome.vcf.gz",
        "--cores",
        1,
        "-o",
        directory / "ours",
    ]
    seconds = compute_cached(directory / "ours.done", lambda: run_command(command).cpu_seconds)
    regions = pd.read_table(directory / "ours/results/scan/tables/regions.tsv")
    rows["srsflow scan"] = compute_power(truth, regions) | {"CPU minutes": seconds / 60}
    if program:
        seconds = compute_cached(directory / "diploshic.done", lambda: run_diploshic(program, directory))
        best = max(
            (compute_power(truth, peaks) for peaks in read_diploshic_scores(directory)),
            key=lambda row: row["power"],
        )
        rows["diploS/HIC, best of three scores"] = best | {"CPU minutes": seconds / 60}
    rows["Low diversity in 100 kb"] = compute_power(truth, pd.read_table(directory / "diversity.tsv"))
    print(pd.DataFrame(rows).T.round(2).to_string())
    significant_regions = regions[regions["q_value"] <= 0.1].merge(truth, on="chrom")
    detected_count = significant_regions[
        (significant_regions["peak"] - significant_regions["site"]).abs() <= MAX_PEAK_DISTANCE
    ]["chrom"].nunique()
    print(
        f"At a false discovery rate of 0.1 we call {len(significant_regions)} regions, which "
        f"hold {detected_count} of the sweeps."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *sys.argv[2:])
