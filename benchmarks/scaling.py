"""Every command and kind on a default-size input, with a cold and a warm kernel cache, and on ten times that input.

    python benchmarks/scaling.py [JOB ...]

All jobs together take about half an hour.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from selection_statistics import write_case
from timing import run_command, run_in_subprocess

SRSFLOW = Path(sys.executable).with_name("srsflow")
TABLE = {"table": "train.csv", "label": "class", "ignore": ["site"]}
POPULATIONS = {"target": "YRI", "outgroups": ["CEU", "CHB"], "ancestral": "ref", "samples": "vcf/samples.tsv"}

# Each job's default input. The first number is the one that is scaled.
INPUTS = {
    "train": "5,000 rows, 12 attributes",
    "score": "20,000 rows",
    "explain": "2,000 rows",
    "shift": "25,000 rows",
    "calibrate": "5,000 rows",
    "stats": "1 Mb, 1,200 haplotypes",
    "simulate": "20 replicates",
    "illustration": "1,000 training rows a class",
    "classify": "5,000 rows",
    "unknown_class": "5,000 rows",
    "cohort_shift": "5,000 rows",
    "missingness": "5,000 rows",
    "biomarkers": "150 samples, 500 features",
    "selection_scan": "40 replicates a class, and 1 Mb to scan",
}


def write_inputs(scale_factor):
    import numpy as np
    import pandas as pd
    from sklearn.datasets import make_classification

    def generate_table(rows, attributes, classes):
        values, labels = make_classification(
            rows, attributes, n_informative=8, n_redundant=0, n_classes=classes, random_state=scale_factor
        )
        values[np.random.default_rng(scale_factor).random(values.shape) < 0.02] = np.nan
        frame = pd.DataFrame(values).add_prefix("x")
        return frame.assign(**{"class": np.array(list("abc"))[labels], "site": np.resize(["N", "S"], rows)})

    rows = generate_table(25_000 * scale_factor, 12, 3).round(5)
    rows[: 5000 * scale_factor].to_csv("train.csv", index=False)
    rows[5000 * scale_factor :].to_csv("new.csv", index=False)
    rows[-2000 * scale_factor :].to_csv("few.csv", index=False)
    wide = generate_table(150 * scale_factor, 500, 2)
    wide.assign(**np.exp(wide.select_dtypes("number"))).to_csv("wide.csv", index=False)
    write_case("paper" if scale_factor == 1 else "long", Path("vcf"))


def build_arguments(job, scale_factor):
    commands = {
        "train": "train.csv --label class --ignore site -o model.json",
        "score": "model.json new.csv -o out.tsv",
        "explain": "model.json few.csv -o out.tsv",
        "shift": "model.json train.csv new.csv -o out.tsv",
        "calibrate": "model.json -o out.tsv",
        "stats": "vcf/all.vcf.gz --samples vcf/samples.tsv --target YRI --outgroups CEU,CHB --ancestral ref -o out.tsv",
        "simulate": f"--scenario balancing --replicates {20 * scale_factor} -o results",
    }
    if job in commands:
        return [job, *commands[job].split()]
    analyses = {
        "illustration": {"training_rows": 1000 * scale_factor, "test_rows": 1000 * scale_factor},
        "classify": {"kind": job, **TABLE, "apply_to": ["few.csv"]},
        "unknown_class": {"kind": job, **TABLE},
        "cohort_shift": {"kind": job, **TABLE, "cohort": "site", "matched": "N", "mismatched": "S"},
        "missingness": {"kind": job, **TABLE},
        "biomarkers": {"kind": job, **TABLE, "table": "wide.csv", "positive": "a"},
        "selection_scan": {
            "kind": job,
            "vcfs": ["vcf/all.vcf.gz"],
            "populations": ["AFR", "EUR", "ASI"],
            "training_replicates": 30 * scale_factor,
            "test_replicates": 10 * scale_factor,
            "sweep_replicates": 100 * scale_factor,
            "null_windows": 2000 * scale_factor,
            **POPULATIONS,
        },
    }
    Path("config.yaml").write_text(json.dumps({"run": [job], "analyses": {job: analyses[job]}}))
    return ["run", "--cores", "1", "--configfile", "config.yaml"]


def measure_job(job, directory, scale_factor):
    os.chdir(directory / str(scale_factor))
    shutil.rmtree("results", ignore_errors=True)
    return run_command([SRSFLOW, *build_arguments(job, scale_factor)])


def main(directory, jobs):
    for scale_factor in (1, 10):
        (directory / str(scale_factor)).mkdir()
        os.chdir(directory / str(scale_factor))
        run_in_subprocess(write_inputs, scale_factor)
        measure_job("train", directory, scale_factor)  # other commands need the model
    print(
        "| Job | Usual input | First run (s) | Later (s) | Ten times (s) | Peak, usual and ten times (MB) |"
    )
    print("|---|---|---|---|---|---|")
    for job in jobs:
        os.environ["NUMBA_CACHE_DIR"] = str(directory / "kernels" / job)
        cold, warm, large = (measure_job(job, directory, scale_factor) for scale_factor in (1, 1, 10))
        seconds = " | ".join(f"{usage.cpu_seconds:.1f}" for usage in (cold, warm, large))
        print(
            f"| `{job}` | {INPUTS[job]} | {seconds} | {warm.peak_mb:.0f}, {large.peak_mb:.0f} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or INPUTS)
