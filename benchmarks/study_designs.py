"""False discovery rate and power at q < 0.05 in simulated studies of each design, and the CPU time of a fit.

Usage: python benchmarks/study_designs.py [STUDY_COUNT]. Exits with 1 if a rate exceeds 5% by two standard errors.
"""

import sys
import time
import timeit
from functools import partial

import numpy as np

from srsflow.numerics.design import build_design
from srsflow.numerics.linear_model import compute_association, fit_linear_model
from srsflow.preprocessing.normalisation import convert_to_log2, find_expressed_features, fit_normalisation
from srsflow.preprocessing.quality_control import DriftModel, assess_features

FEATURE_COUNT, MARKER_COUNT = 300, 30
ROWS = np.arange(48)
HALVES = ROWS // 24
DESIGNS = {  # labels and subjects
    "independent": (HALVES, ROWS),
    "three classes": (ROWS // 16, ROWS),
    "replicates": (HALVES, ROWS // 2),
    "unbalanced replicates": (ROWS >= 8, np.r_[0:8, 8 + np.arange(40) // 2]),
    "paired": (HALVES, ROWS % 24),
    "partly paired": (HALVES, np.r_[0:24, 16:40]),
    "three visits": (ROWS // 16, ROWS % 16),
    "controls and pairs": (ROWS // 16, np.r_[0:32, 16:32]),
    "missing values": (HALVES, ROWS),
    "missing values in pairs": (HALVES, ROWS % 24),
    "age": (HALVES, ROWS),
    "batches": (HALVES, ROWS),
    "dilution": (HALVES, ROWS),
    "counts with unequal depth": (HALVES, ROWS),
    "drift": (HALVES, ROWS),
    "drift with class along run order": (HALVES, ROWS),
}


def simulate_drift(rng, logs, labels, ordered):
    """Corrected logs, passing features and covariates of two batches, with a QC at every fourth injection."""
    position = np.arange(64)
    is_qc, batches = position % 4 == 0, (position // 32).astype(str)
    rows = np.empty(48, dtype=int)
    for batch in range(2):
        members = ROWS[batch::2]
        order = np.argsort(ordered * labels[members] + rng.normal(size=24))
        rows[members[order]] = position[~is_qc][24 * batch : 24 * (batch + 1)]
    raw = 10 + rng.normal(0, 0.1, (64, FEATURE_COUNT))
    raw[rows] += logs - 10
    offset, slope = rng.normal(0, 0.7, (2, 2, FEATURE_COUNT))[:, position // 32]
    raw += offset + slope * (position % 32 / 32)[:, None]
    drift = DriftModel.fit(raw, is_qc, batches, position)
    corrected = raw - drift.compute_offsets(len(raw), batches, position)
    covariates = {"batch": batches[rows], "run order": rows % 32}
    return corrected[rows], assess_features(corrected, is_qc, drift).passed, covariates


def simulate_study(name, rng, marker_count):
    """The false discovery proportion and the power. Within-subject correlations range from 0 to 0.95."""
    labels, subjects = DESIGNS[name]
    correlation = rng.uniform(0, 0.95, FEATURE_COUNT)
    between, within = rng.normal(size=(2, 48, FEATURE_COUNT))
    logs = np.sqrt(correlation) * between[subjects] + np.sqrt(1 - correlation) * within
    logs = 10 + 0.5 * np.sqrt(8 / rng.chisquare(8, FEATURE_COUNT)) * logs
    logs[labels == 1, :marker_count] += 0.6  # all in one direction, the hard case for normalisation
    kept, covariates, counts = np.ones(FEATURE_COUNT, dtype=bool), {}, name.startswith("counts")
    if name.startswith("missing"):
        logs[rng.random(logs.shape) < 0.1] = np.nan
    elif name == "age":
        covariates["age"] = rng.normal(labels, 1)
        logs[:, -60:] += 0.3 * covariates["age"][:, None]
    elif name == "batches":
        batches = (rng.random(48) < 0.3 + 0.4 * labels).astype(int)
        logs += rng.normal(0, 0.5, (2, FEATURE_COUNT))[batches]
        covariates["batch"] = batches.astype(str)
    elif name == "dilution":
        logs += rng.normal(0.5 * labels, 0.7)[:, None]
    elif counts:
        depth = rng.normal(np.log2(1.6) * labels, 0.3)[:, None]
        reads = rng.poisson(2 ** (logs + depth + rng.uniform(-10, 1, FEATURE_COUNT)))
        logs, kept = convert_to_log2(reads, "counts"), find_expressed_features(reads)
    elif name.startswith("drift"):
        logs, kept, covariates = simulate_drift(rng, logs, labels, ordered=name != "drift")
    covariates = {
        key: column
        for key, column in covariates.items()
        if key == "batch" or compute_association(column, labels, subjects) < 0.2
    }
    design, logs = build_design(labels, subjects, covariates), logs[:, kept]
    normalised = fit_normalisation(logs, design, counts=counts).normalise_rows(logs)
    found = np.flatnonzero(kept)[fit_linear_model(normalised, design, trend=counts).compute_q_values() < 0.05]
    return (found >= marker_count).sum() / max(len(found), 1), (found < marker_count).sum() / MARKER_COUNT


def measure_times():
    rng, rows = np.random.default_rng(0), np.arange(100)
    values = rng.normal(size=(100, 20_000)) * rng.lognormal(0, 0.3, 20_000)
    incomplete = np.where(rng.random(values.shape) < 0.05, np.nan, values)
    plain = build_design(rows // 50)
    adjusted = build_design(rows // 50, None, {"age": rng.normal(size=100), "batch": (rows % 3).astype(str)})
    calls = {
        "independent": partial(fit_linear_model, values, plain),
        "age, batch and trend": partial(fit_linear_model, values, adjusted, trend=True),
        "paired": partial(fit_linear_model, values, build_design(rows // 50, rows % 50)),
        "partly paired": partial(fit_linear_model, values, build_design(rows // 50, rows % 70)),
        "age, batch and 5% missing": partial(fit_linear_model, incomplete, adjusted),
        "normalisation": partial(fit_normalisation, values, plain),
    }
    for name, call in calls.items():
        seconds = np.median(timeit.repeat(call, timer=time.process_time, repeat=5, number=1))
        print(f"20,000 x 100, {name}: {1000 * seconds:.0f} CPU ms")


def run_benchmark(study_count):
    print("design\tFDR\tstandard error\tpower\tFDR without markers")
    exceeded = False
    for index, name in enumerate(DESIGNS):
        rng = np.random.default_rng(index)
        proportions, power = np.array([simulate_study(name, rng, MARKER_COUNT) for _ in range(study_count)]).T
        null_rate = np.mean([simulate_study(name, rng, 0)[0] for _ in range(study_count)])
        error = proportions.std(ddof=1) / np.sqrt(study_count)
        exceeded |= proportions.mean() > 0.05 + 2 * error or null_rate > 0.05 + 2 * np.sqrt(
            0.0475 / study_count
        )
        print(
            f"{name}\t{proportions.mean():.3f}\t{error:.3f}\t{power.mean():.2f}\t{null_rate:.2f}", flush=True
        )
    measure_times()
    return int(exceeded)


if __name__ == "__main__":
    sys.exit(run_benchmark(int(sys.argv[1]) if len(sys.argv) > 1 else 100))
