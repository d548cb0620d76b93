"""Training and scoring beside the authors' program, swifr 2.2.2.

It pins old libraries, so give it its own environment:

    python -m venv peer && peer/bin/pip install swifr==2.2.2
    python benchmarks/classifier.py peer/bin
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds, run_command

from srsflow import SwifrClassifier
from srsflow.tables.write import open_table_writer, write_table

SRSFLOW = Path(sys.executable).with_name("srsflow")
MIN_PEER_ROW_COUNT = 2000
REPEAT_COUNT = 3  # of the short scoring runs, for both programs; the minimum is reported


def sample_table(row_count, attribute_count, seed):
    """Return `(values, labels)`: two classes with correlated attributes, of which every second one is skewed."""
    mixing = np.eye(attribute_count) + 0.3 * np.random.default_rng(0).normal(
        size=(attribute_count, attribute_count)
    )
    values = np.random.default_rng(seed).normal(size=(row_count, attribute_count)) @ (
        mixing / np.linalg.norm(mixing, axis=0)
    )
    values[:, ::2] = np.exp(0.6 * values[:, ::2])
    class_indices = np.arange(row_count) % 2
    return pd.DataFrame(values + 0.5 * class_indices[:, None]).add_prefix("s").round(6), np.array(["a", "b"])[
        class_indices
    ]


def print_comparison(job, peer_result, srsflow_result, unit):
    ratio = peer_result / srsflow_result if unit == "s" else srsflow_result / peer_result
    print(
        f"| {job} | {peer_result:,.4g} {unit} | {srsflow_result:,.{2 if unit == 's' else 0}f} {unit} | {ratio:,.0f} |",
        flush=True,
    )


def compare_training(peer_bin, directory, row_count, attribute_count):
    values, labels = sample_table(row_count, attribute_count, seed=1)
    write_table(values.assign(label=labels), directory / "train.tsv")
    for name in "ab":
        write_table(values[labels == name], directory / "simulations" / name / "rows.tsv")
    (directory / "classes.txt").write_text("a\nb\n")
    (directory / "component_stats.txt").write_text("\n".join(values) + "\n")
    command = [
        SRSFLOW,
        "train",
        directory / "train.tsv",
        "--label",
        "label",
        "--classifier",
        "swifr",
        "-o",
        directory / "model.json",
    ]
    run_command(command)  # warms the cache of compiled kernels
    peer_result, srsflow_result = (
        run_command([peer_bin / "swifr_train", "--path", f"{directory}/"]),
        run_command(command),
    )
    print_comparison(
        f"Train: {row_count:,} rows, {attribute_count} attributes",
        peer_result.cpu_seconds,
        srsflow_result.cpu_seconds,
        "s",
    )


def time_peer_scoring(peer_bin, directory, row_count, attribute_count):
    write_table(sample_table(row_count, attribute_count, seed=2)[0], directory / "peer.txt")
    command = [
        peer_bin / "swifr_test",
        "--path2trained",
        f"{directory}/",
        "--pi",
        0.5,
        0.5,
        "--file",
        directory / "peer.txt",
    ]
    return min(run_command(command).cpu_seconds for _ in range(REPEAT_COUNT))


def score_file(directory, million_rows, attribute_count, missing_fraction=0.0):
    with open_table_writer(directory / "new.tsv") as write:
        for seed in range(round(10 * million_rows)):
            values = sample_table(100_000, attribute_count, seed + 3)[0]
            write(values.mask(np.random.default_rng(seed).random(values.shape) < missing_fraction))
    return run_command(
        [SRSFLOW, "score", directory / "model.json", directory / "new.tsv", "-o", directory / "out.tsv"]
    )


def compare_programs(peer_bin, directory, attribute_count):
    compare_training(peer_bin, directory, 1600, attribute_count)
    row_count = max(
        MIN_PEER_ROW_COUNT, 320_000 // attribute_count**2
    )  # so that start-up does not dominate the peer's time
    peer_total_seconds = time_peer_scoring(peer_bin, directory, row_count, attribute_count)
    peer_rate = (row_count - 1) / (
        peer_total_seconds - time_peer_scoring(peer_bin, directory, 1, attribute_count)
    )  # without its start-up
    model, values = (
        SwifrClassifier.load(directory / "model.json").set_params(n_jobs=1),
        sample_table(200_000, attribute_count, 2)[0],
    )
    seconds = measure_cpu_seconds(lambda: model.score_table(values), REPEAT_COUNT)
    print_comparison(
        f"Score in Python, all columns: {attribute_count} attributes",
        peer_rate,
        len(values) / seconds,
        "rows/s",
    )
    if attribute_count == 8:
        score_file(directory, 0.1, attribute_count)
        for million_rows in (1, 10):
            usage = score_file(directory, million_rows, attribute_count)
            job = f"Score a file: {million_rows} million rows, 8 attributes ({usage.peak_mb:.0f} MB)"
            print_comparison(job, peer_rate, million_rows * 1e6 / usage.cpu_seconds, "rows/s")
    if attribute_count == 22:
        usage = score_file(directory, 0.1, attribute_count, missing_fraction=0.2)
        job = (
            f"Score a file: 100,000 rows, 22 attributes, 20% missing (the peer: {row_count:,} complete rows)"
        )
        print_comparison(job, peer_total_seconds, usage.cpu_seconds, "s")


if __name__ == "__main__":
    print("| Job | swifr | srsflow | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for attributes in (4, 8, 22):
            compare_programs(Path(sys.argv[1]), Path(scratch, str(attributes)), attributes)
        compare_training(Path(sys.argv[1]), Path(scratch, "long"), 175_000, 4)
