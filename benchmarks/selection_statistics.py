"""`srsflow stats` against scikit-allel, and its time and memory on a complete chromosome.

    python benchmarks/selection_statistics.py DIRECTORY [CASE ...]

The cases are paper, long and wide. Inputs that are missing from DIRECTORY are simulated, which takes a few minutes.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from timing import Usage, measure_cpu_seconds, run_command, run_in_subprocess

POPULATIONS = ("YRI", "CEU", "CHB")
# Length in bp, haplotypes a population, seed.
CASES = {"paper": (10**6, 400, 102), "long": (10**7, 400, 103), "wide": (10**6, 4000, 104)}
RECOMBINATION_RATE = 1e-8
MAX_PEER_SITE_COUNT = 150  # scikit-allel is quadratic in haplotypes, and would take 20 minutes on `wide`


def simulate_case(case):
    import msprime
    import stdpopsim

    length, haplotype_count, seed = CASES[case]
    trees = msprime.sim_ancestry(
        dict.fromkeys(POPULATIONS, haplotype_count // 2),
        demography=stdpopsim.get_species("HomSap").get_demographic_model("OutOfAfrica_3G09").model,
        recombination_rate=msprime.RateMap.uniform(length, RECOMBINATION_RATE),
        random_seed=seed,
    )
    return msprime.sim_mutations(trees, 2.36e-8, model=msprime.BinaryMutationModel(), random_seed=seed + 1000)


def write_case(case, directory):
    from isal import igzip

    trees = simulate_case(case)
    directory.mkdir(parents=True)
    rows = "".join(
        f"tsk_{individual.id}\t{POPULATIONS[individual.population]}\n" for individual in trees.individuals()
    )
    (directory / "samples.tsv").write_text(rows)
    with igzip.open(directory / "all.vcf.gz", "wt") as vcf:
        for line in trees.as_vcf(position_transform=lambda x: [int(p) + 1 for p in x]).splitlines(
            keepends=True
        ):
            vcf.write(line.replace("\t0\t1\t.\tPASS", "\tA\tG\t.\tPASS"))


def write_chromosome(source, directory, copy_count):
    """Write `copy_count` concatenated copies of the 10 Mb case in `source` to `directory`."""
    from isal import igzip

    directory.mkdir()
    (directory / "samples.tsv").write_bytes((source / "samples.tsv").read_bytes())
    with igzip.open(directory / "all.vcf.gz", "wb") as vcf:
        for copy in range(copy_count):
            for line in igzip.open(source / "all.vcf.gz"):
                if not line.startswith(b"#"):
                    contig, position, rest = line.split(b"\t", 2)
                    vcf.write(b"%s\t%d\t%s" % (contig, int(position) + copy * CASES["long"][0], rest))
                elif copy == 0:
                    vcf.write(line)


def measure_stats_command(directory: Path, *options: object, repeats: int = 3) -> Usage:
    with tempfile.TemporaryDirectory() as temporary_directory:
        argv = ["srsflow", "stats", directory / "all.vcf.gz", "--samples", directory / "samples.tsv"]
        argv += ["--target", "YRI", "--outgroups", "CEU,CHB", "--ancestral", "ref"]
        argv += ["--threads", 1, *options]
        return min(run_command([*argv, "-o", Path(temporary_directory, "out.tsv")]) for _ in range(repeats))


def time_peer_statistics(directory, max_site_count):
    """Return scikit-allel's CPU seconds for three statistics in memory, extrapolated from `max_site_count` sites."""
    import allel
    import numpy as np

    from srsflow.popgen.io.region import Region
    from srsflow.popgen.io.sites import SiteBlock
    from srsflow.popgen.io.vcf.source import VcfSource

    sites = SiteBlock.concatenate_blocks(
        list(
            VcfSource(
                directory / "all.vcf.gz", directory / "samples.tsv", POPULATIONS[:2], "ref"
            ).read_blocks(Region())
        )
    )
    alleles = np.unpackbits(sites.alleles, axis=1, bitorder="little").view(np.int8)
    target, outgroup = np.split(alleles, 2, axis=1)
    frequency, pooled, positions = target.mean(1), alleles.mean(1), sites.position
    common = np.flatnonzero((frequency >= 0.05) & (1 - frequency >= 0.05))
    segregating = np.flatnonzero((pooled > 0) & (pooled < 1))

    def extrapolate_seconds(function, rows):
        return (
            measure_cpu_seconds(lambda: function(rows[:max_site_count]))
            * len(rows)
            / len(rows[:max_site_count])
        )

    return (
        extrapolate_seconds(
            lambda i: allel.ihs(target[i], positions[i], positions[i] / 1e6, use_threads=False), common
        )
        + extrapolate_seconds(lambda i: allel.nsl(target[i], use_threads=False), common)
        + extrapolate_seconds(
            lambda i: allel.xpehh(
                target[i], outgroup[i], positions[i], positions[i] / 1e6, use_threads=False
            ),
            segregating,
        )
    )


def time_vcf_readers(directory):
    """Return the CPU seconds of srsflow's parser and of cyvcf2, from gzipped text to the alleles of all samples."""
    import cyvcf2

    from srsflow.popgen.io.region import Region
    from srsflow.popgen.io.vcf.source import VcfSource

    path = directory / "all.vcf.gz"
    vcf = VcfSource(path, directory / "samples.tsv", POPULATIONS, "ref")
    srsflow_seconds = measure_cpu_seconds(lambda: sum(map(len, vcf.read_blocks(Region()))), 3)
    return srsflow_seconds, measure_cpu_seconds(
        lambda: sum(len(record.genotype.array()) for record in cyvcf2.VCF(str(path))), 3
    )


def time_tree_sequence_statistics():
    from srsflow.popgen.statistics.api import selection_statistics

    trees = simulate_case("paper")
    return measure_cpu_seconds(
        lambda: selection_statistics(
            trees, "YRI", POPULATIONS[1:], genetic_map=RECOMBINATION_RATE, threads=1
        ),
        5,
    )


def main(input_directory: Path, cases: Iterable[str]) -> None:
    input_directory.mkdir(parents=True, exist_ok=True)
    (genetic_map := input_directory / "uniform.map").write_text("chr pos cM\n1 0 0\n1 1000000000 1000\n")
    print("| Input | srsflow (s) | Peak (MB) | scikit-allel (s) | Ratio |\n|---|---|---|---|---|")
    for case in cases:
        if not (input_directory / case).exists():
            run_in_subprocess(write_case, case, input_directory / case)
        srsflow_result = measure_stats_command(input_directory / case, "--map", genetic_map)
        peer_seconds = run_in_subprocess(
            time_peer_statistics, input_directory / case, MAX_PEER_SITE_COUNT if case == "wide" else None
        )
        print(
            f"| {case} | {srsflow_result.cpu_seconds:.2f} | {srsflow_result.peak_mb:.0f} | "
            f"{peer_seconds:.1f} | {peer_seconds / srsflow_result.cpu_seconds:.1f} |"
        )
        if case == "paper":
            seconds = run_in_subprocess(time_tree_sequence_statistics)
            print(
                f"| paper, from a tree sequence | {seconds:.3f} | | {peer_seconds:.1f} | {peer_seconds / seconds:.0f} |"
            )
    srsflow_result, peer_seconds = run_in_subprocess(time_vcf_readers, input_directory / "long")
    print(
        f"| reading long, against cyvcf2 | {srsflow_result:.2f} | | {peer_seconds:.2f} | "
        f"{peer_seconds / srsflow_result:.1f} |"
    )
    for copy_count in (5, 10):
        if not (directory := input_directory / f"{10 * copy_count}Mb").exists():
            write_chromosome(input_directory / "long", directory, copy_count)
        srsflow_result = measure_stats_command(directory, "--map", genetic_map, repeats=1)
        print(
            f"| {10 * copy_count} Mb | {srsflow_result.cpu_seconds:.2f} | {srsflow_result.peak_mb:.0f} | | |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or CASES)
