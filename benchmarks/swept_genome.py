"""A genome with known sweeps, from msprime's sweep model, which has no code in common with the scan.

    python benchmarks/swept_genome.py resources/simulated      # the small genome that the default workflow scans

The population grew fivefold 5,000 generations ago. Recombination has hotspots and broad-scale variation. The VCF is
unphased, has 3% missing calls and has no ancestral alleles.
"""

import gzip
import sys
from pathlib import Path

import msprime
import numpy as np
import pandas as pd

SIZE, ANCESTRAL_SIZE, GROWTH_TIME = 20_000, 4000, 5000
MUTATION_RATE, RECOMBINATION_RATE = 1.2e-8, 1e-8
SELECTION_COEFFICIENT_RANGE = (0.01, 0.08)
LENGTH = 2_200_000
MISSING_FRACTION = 0.03
KINDS = ("hard", "partial", "soft")


def sample_recombination_map(length, rng, step=5000):
    """Return `(edges, rates)` for bins of `step` bp: a smooth background, times hotspots in a tenth of the bins."""
    bin_count = length // step
    log_background = np.interp(
        np.arange(bin_count),
        np.arange(0, bin_count + 80, 80),
        rng.normal(0, 0.5, bin_count // 80 + 2)[: -(-bin_count // 80) + 1],
    )
    hotspot_factors = np.where(rng.random(bin_count) < 0.1, rng.exponential(6, bin_count), 0) + 0.4
    return np.arange(bin_count + 1) * step, RECOMBINATION_RATE * np.exp(
        log_background - 0.08
    ) * hotspot_factors


def draw_sweep(kind, rng, s_range=SELECTION_COEFFICIENT_RANGE):
    """Return `(s, start_frequency, end_frequency, generations_since_end)` for a sweep of `kind`."""
    s = float(np.exp(rng.uniform(*np.log(s_range))))
    start_frequency = rng.uniform(0.002, 0.01) if kind == "soft" else 1 / (2 * SIZE)
    if kind == "partial":
        return s, start_frequency, rng.uniform(0.5, 0.9), 0.0
    return s, start_frequency, 1 - 1 / (2 * SIZE), rng.uniform(0, 400)


def simulate_contig(kind, individual_count, rng, s_range):
    demography = msprime.Demography.isolated_model([SIZE])
    demography.add_population_parameters_change(GROWTH_TIME, initial_size=ANCESTRAL_SIZE)
    edges, rates = sample_recombination_map(LENGTH, rng)
    model, truth = None, {"kind": kind}
    if kind != "neutral":
        site, (s, start_frequency, end_frequency, generations_since_end) = (
            int(LENGTH * rng.uniform(0.35, 0.65)),
            draw_sweep(kind, rng, s_range),
        )
        sweep = msprime.SweepGenicSelection(
            position=site,
            start_frequency=start_frequency,
            end_frequency=end_frequency,
            s=s,
            dt=1 / (40 * SIZE),
        )
        model = [
            msprime.StandardCoalescent(duration=generations_since_end),
            sweep,
            msprime.StandardCoalescent(),
        ]
        truth |= {"site": site, "s": round(s, 3), "frequency": round(end_frequency, 2)}
    seeds = rng.integers(1, 2**31, 2)
    rate = msprime.RateMap(position=edges, rate=rates)
    trees = msprime.sim_ancestry(
        individual_count, demography=demography, recombination_rate=rate, model=model, random_seed=seeds[0]
    )
    trees = msprime.sim_mutations(
        trees, MUTATION_RATE, model=msprime.BinaryMutationModel(), random_seed=seeds[1]
    )
    dosage = trees.genotype_matrix().reshape(trees.num_sites, -1, 2).sum(axis=2)
    return trees.sites_position.astype(int) + 1, dosage, truth


def simulate_genome(kinds, individual_count, seed, s_range=SELECTION_COEFFICIENT_RANGE):
    """Yield `(name, positions, dosages, truth)` for a contig of each of `kinds`."""
    for number, kind in enumerate(kinds, 1):
        yield (
            f"chr{number}",
            *simulate_contig(kind, individual_count, np.random.default_rng([seed, number]), s_range),
        )


def write_vcf(contigs, path, missing_fraction, seed):
    rng, calls = np.random.default_rng(seed), np.array(["0/0", "0/1", "1/1", "./."])
    with gzip.GzipFile(path, "wb", 6, mtime=0) as file:
        samples = "\t".join(f"s{number}" for number in range(contigs[0][2].shape[1]))
        file.write(
            b'##fileformat=VCFv4.2\n##source=msprime\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
        )
        file.writelines(
            f"##contig=<ID={name}>\n".encode() for name in dict.fromkeys(entry[0] for entry in contigs)
        )
        file.write(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}\n".encode())
        for name, positions, dosage, _ in contigs:
            unpolarised_dosage = np.where(
                rng.random((len(dosage), 1)) < dosage.mean(axis=1, keepdims=True) / 2, 2 - dosage, dosage
            )
            rows = calls[
                np.where(rng.random(unpolarised_dosage.shape) < missing_fraction, 3, unpolarised_dosage)
            ].tolist()
            lines = (
                f"{name}\t{position}\t.\tA\tG\t.\tPASS\t.\tGT\t" + "\t".join(row) + "\n"
                for position, row in zip(positions, rows, strict=True)
            )
            file.write("".join(lines).encode())


def build_truth_table(contigs):
    return pd.DataFrame([{"chrom": name} | truth for name, _, _, truth in contigs]).astype({"site": "Int64"})


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    kinds = ["neutral", "hard", "neutral", "partial", "neutral", "neutral", "hard", "soft", "neutral"]
    contigs = list(simulate_genome(kinds, 25, 1, (0.02, 0.06)))
    write_vcf(contigs, output_directory / "genome.vcf.gz", MISSING_FRACTION, 1)
    build_truth_table(contigs).dropna().to_csv(output_directory / "sweeps.tsv", sep="\t", index=False)
    starts = np.arange(50_000, LENGTH - 100_000, 130_000)
    rows = [(name, start, start + 30_000) for name, *_ in contigs for start in starts]
    lines = [f"{name}\t{start}\t{end}\tsim{number}\n" for number, (name, start, end) in enumerate(rows, 1)]
    (output_directory / "genes.bed").write_text("".join(lines))
