"""Wrote the files in this directory, with srsflow at commit 28ea925. Do not run it with a later commit.

Usage: python write.py models reference scan configs
"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from srsflow import ReliableClassifier
from srsflow.resources import ROOT

DIRECTORY = Path(__file__).resolve().parent
STATS_OPTIONS = "in.vcf.gz --samples samples.txt --target A --outgroups B,C --truncate"


def run_command(arguments):
    subprocess.run(["srsflow", *arguments.split()], check=True)


def run_workflow(analysis, target, file_names):
    """Make `target`, and copy the files that `file_names` maps from a glob in the results to a name."""
    output_directory = Path.cwd()
    with TemporaryDirectory() as directory, chdir(directory):
        Path("config.yaml").write_text(yaml.safe_dump({"analyses": {"stored": analysis}}))
        run_command(f"run results/stored/{target} --configfile config.yaml --cores 1")
        for pattern, name in file_names.items():
            (path,) = Path("results/stored").glob(pattern)
            shutil.copyfile(path, output_directory / name)


def generate_table(rng, row_count, missing_fraction):
    is_case = rng.random(row_count) < 0.4
    values = rng.normal(size=(row_count, 3)) @ (np.eye(3) + 0.3) + np.outer(is_case, [1.5, 1, 0])
    values[:, 2] *= 1 + is_case
    table = pd.DataFrame(values + 10, columns=list("xyz")).round(3)
    table["genotype"] = np.array(["AA", "AG", "GG"])[rng.binomial(2, 0.3 + 0.4 * is_case)]
    table["smoker"] = rng.binomial(1, 0.2 + 0.3 * is_case)
    table = table.mask(rng.random(table.shape) < missing_fraction)
    return table.assign(label=np.where(is_case, "case", "control"))


def generate_abundances(rng, row_count):
    is_case = np.arange(row_count) % 2
    log_values = rng.normal(8, 0.6, (row_count, 8)) + np.outer(is_case, [1, -1, 0.8, 0, 0, 0, 0, 0])
    table = pd.DataFrame(np.exp(log_values), columns=[f"M{index}" for index in range(8)]).round()
    table = table.mask(rng.random(table.shape) < 0.03)
    return table.assign(label=np.where(is_case, "case", "control"))


def write_models():
    rng = np.random.default_rng(0)
    training, new = generate_table(rng, 160, 0.08), generate_table(rng, 24, 0.2)
    training.loc[[3, 4], "genotype"] = "TT"  # a rare level, which only the calibration file names
    new.loc[[0, 1], "genotype"] = ["TT", "CC"]
    training.loc[::20, "y"] = new.loc[2, "y"] = 0
    new.loc[3, "x"] = 40
    training.to_csv("training.csv", index=False)
    new.to_csv("new.csv", index=False)
    train = "train training.csv --label label --missing 0 --max-components 2"
    run_command(f"{train} --attributes x,y,z --priors case=0.2,control=0.8 --seed 3 -o pooled.json")
    run_command(f"{train} -o categorical.json")
    run_command(f"{train} --classifier swifr --max-attributes 3 -o selected.json")
    estimator = ReliableClassifier(max_components=2, alpha=0.1, max_error=0.2, random_state=7)
    estimator.fit(training[["x", "z"]], (training["label"] == "case").astype(int)).save("python.json")

    generate_abundances(rng, 72).to_csv("abundances.csv", index=False)
    generate_abundances(rng, 12).to_csv("new_abundances.csv", index=False)
    grid = {"n_estimators": [10], "max_depth": [3]}
    analysis = {
        "kind": "biomarkers",
        "table": str(Path("abundances.csv").resolve()),
        "label": "label",
        "positive": "case",
        "folds": 2,
        "repeats": 2,
        "repeat_folds": 0,
        "max_components": 1,
        "grids": dict.fromkeys(["random_forest", "gradient_boosting", "xgboost"], grid),
    }
    file_names = {
        f"models/main/model.{suffix}": f"biomarker.{suffix}" for suffix in ("json", "calibration.npz")
    }
    run_workflow(analysis, "models", file_names)

    for name in ("pooled", "categorical", "selected", "python", "biomarker"):
        reference, table = "training.csv", "new.csv"
        if name == "biomarker":
            reference, table = "abundances.csv", "new_abundances.csv"
        run_command(f"score {name}.json {table} --calibrate -o {name}.score.tsv")
        run_command(f"explain {name}.json {table} -o {name}.explain.tsv")
        run_command(f"shift {name}.json {reference} {table} -o {name}.shift.tsv")


def write_reference():
    for name in ("in.vcf.gz", "samples.txt"):
        shutil.copy(DIRECTORY.parent / "f8f1173/reference" / name, name)
    run_command(f"stats {STATS_OPTIONS} --bins 4 --save-reference reference.json -o all.tsv")
    run_command(f"stats {STATS_OPTIONS} --region 1:5000-9000 --reference reference.json -o expected.tsv")
    for name in ("in.vcf.gz", "samples.txt", "all.tsv", "all.account.tsv", "expected.account.tsv"):
        Path(name).unlink()


def write_scan():
    analysis = {"kind": "selection_scan", "vcfs": ["resources/simulated/genome.vcf.gz"]}
    file_names = {
        "neutral_model.yaml": "neutral_model.yaml",
        "regions/fit.json": "fit.json",
        "regions/models/*/neutral.npz": "neutral.npz",
        "regions/genotypes/0.json": "genotypes.json",
    }
    run_workflow(analysis, "neutral_model.yaml", file_names)


def write_configs():
    for path in [*ROOT.glob("config/*.yaml"), *ROOT.glob("config/examples/*.yaml")]:
        copy = path.relative_to(ROOT / "config")
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)


WRITERS = {"models": write_models, "reference": write_reference, "scan": write_scan, "configs": write_configs}

for name in sys.argv[1:]:
    (DIRECTORY / name).mkdir(exist_ok=True)
    with chdir(DIRECTORY / name):
        WRITERS[name]()
