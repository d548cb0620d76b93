"""The ensemble's speed against MAPIE and the authors' program, and that of SWIF(r) alone against srsflow 0.1.0.

    pip install mapie
    python benchmarks/pool_speed.py PEER/bin RELEASED/bin

PEER is an environment with swifr 2.2.2, as for classifier.py, and RELEASED one with srsflow 0.1.0.
"""

import logging
import sys
import tempfile
from pathlib import Path

from classifier import SRSFLOW, sample_table, time_peer_scoring
from mapie.classification import CrossConformalClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds, run_command, run_in_subprocess

from srsflow import ReliableClassifier
from srsflow.tables.write import open_table_writer, write_table

ROW_COUNT = 1_000_000


def compare_training():
    tables = {
        "correlated and skewed": sample_table(5000, 20, seed=1),
        "make_classification": make_classification(5000, 20, n_informative=10, random_state=0),
    }
    for name, (values, labels) in tables.items():
        ensemble = ReliableClassifier(n_jobs=1)
        ensemble.fit(values[:100], labels[:100]).score_table(values[:1])  # loads the kernels
        srsflow_seconds = measure_cpu_seconds(lambda: ensemble.fit(values, labels).score_table(values[:1]))  # noqa: B023
        mapie = CrossConformalClassifier(RandomForestClassifier(), cv=5, random_state=0)
        mapie_seconds = measure_cpu_seconds(lambda: mapie.fit_conformalize(values, labels))  # noqa: B023
        print(
            f"Train on 5,000 x 20, {name}: MAPIE {mapie_seconds:.2f} s, pool {srsflow_seconds:.2f} "
            f"s, {mapie_seconds / srsflow_seconds:.1f} times faster"
        )


def write_input_files(directory, attribute_count):
    values, labels = sample_table(1600, attribute_count, seed=1)
    write_table(values.assign(label=labels), directory / "train.tsv")
    for name in "ab":
        write_table(values[labels == name], directory / "simulations" / name / "rows.tsv")
    (directory / "classes.txt").write_text("a\nb\n")
    (directory / "component_stats.txt").write_text("\n".join(values) + "\n")
    with open_table_writer(directory / "new.tsv") as write:
        for seed in range(10):
            write(sample_table(ROW_COUNT // 10, attribute_count, seed + 3)[0])


def train_and_score(srsflow, directory, *options):
    """Return the Usage of training and of scoring. The first runs populate the cache of compiled kernels."""
    model = directory / "model.json"
    train_command = [srsflow, "train", directory / "train.tsv", "--label", "label", *options, "-o", model]
    training_usage = min(run_command(train_command) for _ in range(3))
    run_command([srsflow, "score", model, directory / "train.tsv", "-o", directory / "out.tsv"])
    return training_usage, run_command(
        [srsflow, "score", model, directory / "new.tsv", "-o", directory / "out.tsv"]
    )


def compare_commands(peer_bin, released_bin, directory, attribute_count):
    run_in_subprocess(write_input_files, directory, attribute_count)
    run_command([peer_bin / "swifr_train", "--path", f"{directory}/"])
    row_count = 160_000 // attribute_count**2
    peer_rate = (row_count - 1) / (
        time_peer_scoring(peer_bin, directory, row_count, attribute_count)
        - time_peer_scoring(peer_bin, directory, 1, attribute_count)
    )
    training_usage, scoring_usage = run_in_subprocess(train_and_score, SRSFLOW, directory)
    print(
        f"{attribute_count} attributes, pool: trains in {training_usage.cpu_seconds:.2f} s; scores a million rows in "
        f"{scoring_usage.cpu_seconds:.2f} s and {scoring_usage.peak_mb:.0f} MB, "
        f"{ROW_COUNT / scoring_usage.cpu_seconds / peer_rate:.0f} times "
        f"swifr_test's {peer_rate:,.0f} rows a second"
    )
    # Alternate the programs and take each minimum: the machine's speed drifts by as much as they differ.
    runs = [
        (
            train_and_score(SRSFLOW, directory, "--classifier", "swifr"),
            train_and_score(released_bin / "srsflow", directory),
        )
        for _ in range(2)
    ]
    current_usages, released_usages = (
        [min(job) for job in zip(*side, strict=True)] for side in zip(*runs, strict=True)
    )
    for job, new, old in zip(("train", "score"), current_usages, released_usages, strict=True):
        print(
            f"{attribute_count} attributes, --classifier swifr, {job}: {new.cpu_seconds:.2f} s against "
            f"{old.cpu_seconds:.2f} s, {old.cpu_seconds / new.cpu_seconds:.2f} of the speed"
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for attributes in (4, 8):
            compare_commands(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch, str(attributes)), attributes)
        compare_training()
