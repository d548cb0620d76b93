"""`srsflow stats` on unphased, incomplete and many-contig data, with window statistics, and with two threads.

    python benchmarks/any_vcf.py DIRECTORY

DIRECTORY is that of selection_statistics.py; missing inputs are generated in it. The thread comparison measures
wall-clock time, so it requires two idle cores.
"""

import sys
import time
from pathlib import Path

from selection_statistics import POPULATIONS, measure_stats_command, write_case, write_chromosome
from timing import run_command, run_in_subprocess

MISSING_FRACTION, CONTIG_COUNT, WINDOW_LENGTH = 0.05, 20_000, 10_000


def write_variant(source: Path, directory: Path) -> None:
    """Copy the VCF of `source` to `directory`, with the modifications that the name of `directory` lists."""
    import numpy as np
    from isal import igzip

    directory.mkdir()
    (directory / "samples.tsv").write_bytes((source / "samples.tsv").read_bytes())
    rng, length = np.random.default_rng(0), 10**7 // CONTIG_COUNT
    with igzip.open(directory / "all.vcf.gz", "wb") as vcf:
        for line in igzip.open(source / "all.vcf.gz"):
            if line.startswith(b"#"):
                vcf.write(line)
                continue
            *fields, text = line.split(b"\t", 9)
            calls = np.frombuffer(bytearray(text), np.uint8).reshape(-1, 4)
            if "unphased" in directory.name:
                calls[:, 1] = ord("/")
            if "incomplete" in directory.name:
                calls[rng.random(len(calls)) < MISSING_FRACTION, ::2] = ord(".")
            if "contigs" in directory.name:
                contig, position = divmod(int(fields[1]) - 1, length)
                fields[:2] = b"scaffold%d" % contig, b"%d" % (position + 1)
            vcf.write(b"\t".join([*fields, calls.tobytes()]))


def compute_peer_windows(directory: Path) -> None:
    """Compute the window statistics that scikit-allel also has, from the VCF to a table in `directory`."""
    import allel
    import numpy as np
    import pandas as pd

    data = allel.read_vcf(str(directory / "all.vcf.gz"), fields=["variants/POS", "calldata/GT"])
    position, window_options = data["variants/POS"], {"size": WINDOW_LENGTH, "start": 1}
    groups = [allel.GenotypeArray(calls) for calls in np.split(data["calldata/GT"], len(POPULATIONS), axis=1)]
    target, outgroup = (group.count_alleles() for group in groups[:2])
    pi, windows, _, _ = allel.windowed_diversity(position, target, **window_options)
    haplotypes = groups[0].to_haplotypes()
    garud = [
        allel.garud_h(haplotypes[slice(*np.searchsorted(position, [start, end + 1]))])
        for start, end in windows
    ]
    table = pd.DataFrame(garud).assign(
        pi=pi,
        thetaW=allel.windowed_watterson_theta(position, target, **window_options)[0],
        TajimaD=allel.windowed_tajima_d(position, target, **window_options)[0],
        Fst=allel.windowed_hudson_fst(position, target, outgroup, **window_options)[0],
        dxy=allel.windowed_divergence(position, target, outgroup, **window_options)[0],
    )
    table.to_csv(directory / "peer_windows.tsv", sep="\t")


def measure_wall_time(directory: Path, threads: int) -> tuple[float, float]:
    """Return `(wall_seconds, peak_mb)` of `srsflow stats` on `directory` with `threads` threads."""
    start = time.perf_counter()
    usage = measure_stats_command(directory, "--threads", threads, repeats=1)
    return time.perf_counter() - start, usage.peak_mb


def main(input_directory: Path) -> None:
    if not (directory_10mb := input_directory / "long").exists():
        run_in_subprocess(write_case, "long", directory_10mb)
    baseline_seconds = measure_stats_command(directory_10mb).cpu_seconds
    print(f"10 Mb, complete and phased: {baseline_seconds:.2f} s")
    for name in ("unphased", "incomplete", "unphased_incomplete", "contigs"):
        if not (input_directory / name).exists():
            run_in_subprocess(write_variant, directory_10mb, input_directory / name)
        seconds = measure_stats_command(input_directory / name).cpu_seconds
        print(f"{name}: {seconds:.2f} s, {seconds / baseline_seconds:.2f} times as long")
    if not (directory_30mb := input_directory / "30Mb").exists():
        run_in_subprocess(write_chromosome, directory_10mb, directory_30mb, 3)
    for directory in (directory_10mb, directory_30mb):
        peer_seconds = run_command([sys.executable, __file__, "--peer", directory]).cpu_seconds
        for description, options in {
            "alone": ["--statistics", "none"],
            "with all of the sites' statistics": [],
        }.items():
            seconds = measure_stats_command(directory, "--windows", WINDOW_LENGTH, *options).cpu_seconds
            print(
                f"{directory.name}, windows {description}: {seconds:.2f} s, scikit-allel "
                f"{peer_seconds:.1f} s, {peer_seconds / seconds:.1f}"
            )
    if not (directory_100mb := input_directory / "100Mb").exists():
        run_in_subprocess(write_chromosome, directory_10mb, directory_100mb, 10)
    (one_thread_seconds, one_thread_mb), (two_thread_seconds, two_thread_mb) = (
        measure_wall_time(directory_100mb, threads) for threads in (1, 2)
    )
    print(
        f"100 Mb: {one_thread_seconds:.1f} s and {one_thread_mb:.0f} MB; two threads "
        f"{two_thread_seconds:.1f} s and {two_thread_mb:.0f} MB, {one_thread_seconds / two_thread_seconds:.2f}"
    )


if __name__ == "__main__":
    (compute_peer_windows if sys.argv[1] == "--peer" else main)(Path(sys.argv[-1]))
