"""Accuracy and error rates of the mixtures, reliability, explanations and the shift test. Takes a few minutes."""

import logging
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.covariance import EllipticEnvelope
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from srsflow import SwifrClassifier


def sample_classes(row_count, rng, class_separation=8):
    labels = np.arange(row_count) % 2
    values = rng.normal(size=(row_count, 8)) @ (np.eye(8) + 0.15)
    values[:, ::4] = np.exp(values[:, ::4] / 2)
    return values + class_separation * labels[:, None], labels


def mask_at_random(values, rng, fraction=0.3):
    return np.where(rng.random(values.shape) < fraction, np.nan, values)


def mask_by_value(values, rng):
    values = values.copy()
    values[values[:, 1] - 8 * (np.arange(len(values)) % 2) > 0.6, 0] = np.nan
    return values


def mask_nothing(values, rng):
    return values


def compare_held_out_likelihood():
    def sample_clusters(row_count, rng):
        return (
            rng.normal(size=(row_count, 2)) * (0.4, 1)
            + 4 * rng.normal(size=(5, 2))[rng.integers(5, size=row_count)]
        )

    samplers = {
        "five clusters": sample_clusters,
        "skewed": lambda row_count, rng: np.exp(rng.normal(size=(row_count, 2)) @ [[1, 0.5], [0, 0.8]]),
        "heavy tails": lambda row_count, rng: rng.standard_t(3, size=(row_count, 2)),
        "uniform": lambda row_count, rng: rng.random((row_count, 2)),
    }
    gains = []
    for (name, sampler), row_count, seed in product(samplers.items(), (60, 300, 1500), range(10)):
        train, test = np.split(sampler(row_count + 3000, np.random.default_rng(seed)), [row_count])
        fits = (GaussianMixture(k, random_state=0).fit(train) for k in range(1, 11))
        sklearn_score = min(fits, key=partial(GaussianMixture.bic, X=train)).score(test)
        mixture = (
            SwifrClassifier(calibrate=False).fit(train, np.zeros(row_count)).model_.aode.mixtures[0, 0, 1]
        )
        log_densities = [
            multivariate_normal.logpdf(test, component[1:3], component[[[3, 4], [4, 5]]], allow_singular=True)
            for component in mixture
        ]
        gains.append(
            (name, row_count, logsumexp(log_densities, axis=0, b=mixture[:, :1]).mean() - sklearn_score)
        )
    print("Held-out log-likelihood a row, less scikit-learn's:")
    print(pd.DataFrame(gains, columns=["data", "rows", "gain"]).pivot_table("gain", "data", "rows").round(3))


def measure_rejection_rate():
    cases = {
        "complete": (mask_nothing, mask_nothing),
        "30% missing in new rows": (mask_nothing, mask_at_random),
        "30% missing in both": (mask_at_random, mask_at_random),
        "missing by value": (mask_by_value, mask_by_value),
    }
    for name, (mask_training_rows, mask_new_rows) in cases.items():
        tables = []
        for rng in map(np.random.default_rng, range(30)):
            values, labels = sample_classes(1600, rng)
            model = SwifrClassifier().fit(mask_training_rows(values, rng), labels)
            tables.append(model.score_table(mask_new_rows(sample_classes(2000, rng)[0], rng)).dropna())
        table = pd.concat(tables)
        rejection_rates = (
            1 - table.groupby(table["n_missing"] * (mask_new_rows is mask_by_value))["reliable"].mean()
        )
        print(f"Flagged at 0.05, {name}:", ", ".join(f"{fraction:.1%}" for fraction in rejection_rates))


def measure_rejection_rate_with_missing_values():
    values, labels = load_breast_cancer(return_X_y=True)
    for fraction in (0.15, 0.3):
        reliabilities = []
        for seed in range(20):
            masked_values = mask_at_random(values, np.random.default_rng(seed), fraction)
            train, test, y, y_test = train_test_split(masked_values, labels, random_state=seed)
            reliabilities.append(
                SwifrClassifier()
                .fit(train, y)
                .score_table(test)[[f"reliability({label})" for label in (0, 1)]]
                .to_numpy()[np.arange(len(test)), y_test]
            )
        print(
            f"Rejected by own class, {fraction:.0%} of 30 missing: {(np.concatenate(reliabilities) <= 0.05).mean():.1%}"
        )


def compare_novelty_detectors():
    wheat = pd.read_csv(Path(__file__).parents[1] / "resources/wheat/seeds.tsv", sep="\t")
    tables = {
        "wheat": (wheat.drop(columns="variety").to_numpy(), wheat["variety"].to_numpy()),
        "wine": load_wine(return_X_y=True),
        "iris": load_iris(return_X_y=True),
    }
    rows = []
    for (name, (values, labels)), seed in product(tables.items(), range(20)):
        train, test, y, y_test = train_test_split(
            values, labels, test_size=0.5, stratify=labels, random_state=seed
        )
        for unknown in np.unique(labels):
            model = SwifrClassifier().fit(train[y != unknown], y[y != unknown])
            scorers = {"reliability": model.reliability, "SRS": model.score_samples}
            for peer in (
                LocalOutlierFactor(novelty=True),
                IsolationForest(random_state=0),
                EllipticEnvelope(random_state=0),
            ):
                pipeline = make_pipeline(StandardScaler(), KNNImputer(), peer).fit(train[y != unknown])
                scorers[type(peer).__name__] = pipeline.score_samples
            for fraction in (0, 0.3):
                new = mask_at_random(test, np.random.default_rng(seed), fraction)
                retained_mask = ~np.isnan(new).all(axis=1)
                aucs = {
                    key: roc_auc_score(y_test[retained_mask] != unknown, score(new[retained_mask]))
                    for key, score in scorers.items()
                }
                rows.append({"missing": fraction, "table": name, **aucs})
    by_table = pd.DataFrame(rows).groupby(["missing", "table"]).mean()
    print(by_table.round(3).to_string(), by_table.groupby("missing").mean().round(3).to_string(), sep="\n")


def measure_attribution_accuracy():
    hit_masks = []
    for rng in map(np.random.default_rng, range(10)):
        model = SwifrClassifier().fit(*sample_classes(1600, rng, class_separation=2))
        rows, shifted_columns = sample_classes(1000, rng, class_separation=2)[0], rng.integers(8, size=1000)
        rows[np.arange(1000), shifted_columns] += (
            5 * rows[::2].std(axis=0)[shifted_columns] * rng.choice([-1, 1], 1000)
        )
        hit_masks.append(model.explain(rows).argmin(axis=1) == shifted_columns)
    print(f"The attribute moved by 5 SD is ranked first: {np.mean(hit_masks):.1%}")


def measure_false_shift_rate():
    rows = []
    for rng in map(np.random.default_rng, range(300)):
        values, labels = sample_classes(200, rng)
        model, other, new = (
            SwifrClassifier().fit(values, labels),
            sample_classes(200, rng)[0],
            sample_classes(200, rng)[0],
        )
        groups = np.arange(240) // 6
        related = [sample_classes(40, rng)[0][groups] + 0.2 * rng.normal(size=(240, 8)) for _ in range(2)]
        reports = {
            "a held-out reference": model.shift(other, new),
            "the training table": model.shift(values, new),
            "the training table, missingness changed": model.shift(values, mask_at_random(new, rng)),
            "families of 6, with groups": model.shift(*related, groups, groups),
        }
        rows.append({name: report["significant"][0] for name, report in reports.items()})
    for name, fraction in pd.DataFrame(rows).mean().items():
        print(f"Shift found where there is none, against {name}: {fraction:.1%}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # the elliptic envelope warns of wheat's nearly singular covariance
    for check in (
        compare_held_out_likelihood,
        measure_rejection_rate,
        measure_rejection_rate_with_missing_values,
        compare_novelty_detectors,
        measure_attribution_accuracy,
        measure_false_shift_rate,
    ):
        check()
