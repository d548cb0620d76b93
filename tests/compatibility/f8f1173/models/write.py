"""Wrote the files in this folder, run there with srsflow at commit f8f1173. Do not run it with a later one."""

import subprocess

import numpy as np
import pandas as pd

from srsflow import SwifrClassifier

random = np.random.default_rng(0)


def draw(rows, gaps):
    labels = random.choice(["a", "b", "c"], rows, p=[0.55, 0.38, 0.07])
    values = random.normal(size=(rows, 3)) @ (np.eye(3) + 0.3) + 1.5 * (labels == "b")[:, None]
    values[:, 0] = np.exp(values[:, 0] / 2)
    frame = pd.DataFrame(values, columns=list("xyz")).round(3)
    return frame.mask(random.random(values.shape) < gaps), labels


(X, y), (new, _) = draw(150, 0.1), draw(30, 0.25)
new.to_csv("new.csv", index=False)
SwifrClassifier(priors=[0.2, 0.7, 0.1], formula="swifr", random_state=7).fit(X, y).save("python.json")
table = X.assign(label=y).to_csv(index=False).encode()
subprocess.run(["srsflow", "train", "/dev/stdin", "--label", "label", "-o", "command.json"], input=table)
for name in ("python", "command"):
    subprocess.run(["srsflow", "score", f"{name}.json", "new.csv", "-o", f"{name}.tsv"])
