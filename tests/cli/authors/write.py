"""Writes the reference files in this directory by running the authors' program, swifr 2.2.2, on generated data.

Run it here, with the Python of an environment that has swifr. Their fit is not seeded, so each run differs.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np

CLASSES, ATTRIBUTES, PRIORS = ["a", "b", "c"], ["x", "y", "z"], ["0.6", "0.3", "0.1"]
rng, program_directory = np.random.default_rng(0), Path(sys.executable).parent


def write_values(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, values, "%g", "\t", header="\t".join(ATTRIBUTES), comments="")


def generate_values(row_count, shift):
    return np.exp(rng.normal(size=(row_count, 3)) @ (np.eye(3) + 0.3) / 2).round(3) + shift


def read_fitted_mixture(stem, name):
    mixture = pickle.loads((directory / "AODE_params" / f"{stem}_GMMparams.p").read_bytes())
    entry = {"class": name, "weights": mixture.weights_.tolist()}
    if mixture.means_.shape[1] == 2:
        return entry | {"means": mixture.means_.tolist(), "covariances": mixture.covariances_.tolist()}
    return entry | {
        "means": mixture.means_.ravel().tolist(),
        "variances": mixture.covariances_.ravel().tolist(),
    }


with tempfile.TemporaryDirectory() as temporary_directory:
    directory = Path(temporary_directory)
    (directory / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    (directory / "component_stats.txt").write_text("\n".join(ATTRIBUTES) + "\n")
    for shift, name in enumerate(CLASSES):
        write_values(directory / "simulations" / name / "rows.tsv", generate_values(200, shift))
    new = generate_values(24, np.arange(24)[:, None] % 3)
    new[::4, 0] = new[::6, 1] = -998
    write_values(Path("input.tsv"), new)
    subprocess.run([program_directory / "swifr_train", "--path", f"{directory}/"], check=True)
    files = ["--path2trained", f"{directory}/", "--file", "input.tsv", "--outfile", "expected.tsv"]
    subprocess.run([program_directory / "swifr_test", *files, "--pi", *PRIORS, "--nb", "--ode"], check=True)
    model = {
        "format_version": 1,
        "classes": CLASSES,
        "attributes": ATTRIBUTES,
        "marginals": [
            read_fitted_mixture(f"{a}_{c}_1D", c) | {"attribute": a} for c in CLASSES for a in ATTRIBUTES
        ],
        "pairs": [
            read_fitted_mixture(f"{a}_{b}_{c}", c) | {"attributes": [a, b]}
            for c in CLASSES
            for a, b in combinations(ATTRIBUTES, 2)
        ],
    }
Path("model.json").write_text(json.dumps(model) + "\n")
Path("priors.txt").write_text(
    "".join(f"{name} {prior}\n" for name, prior in zip(CLASSES, PRIORS, strict=True))
)
