"""The SWIF(r) kernels and their Shapley values against naive reference implementations."""

import json
import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from sklearn.mixture import GaussianMixture

from srsflow.model import explain, shapley
from srsflow.model.interface import ScoringOptions, compute_expected_conformity
from srsflow.model.serialization import save_model
from srsflow.model.training import train_model


def generate_skewed_table(row_count, attribute_count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["a", "b", "c"], row_count)
    values = (
        rng.normal(size=(row_count, attribute_count)) @ (np.eye(attribute_count) + 0.4)
        + (labels == "b")[:, None]
    )
    values[:, ::2] = np.exp(values[:, ::2] / 2)
    return pd.DataFrame(values).add_prefix("x"), labels


@pytest.fixture(scope="module")
def model():
    return train_model(*generate_skewed_table(900, 4, 0), calibrate=False)


@pytest.fixture(scope="module")
def rows():
    values = generate_skewed_table(12, 4, 1)[0].to_numpy(copy=True)
    values[:, 1:][np.random.default_rng(0).random((12, 3)) < 0.3] = np.nan
    values[0] = 40
    return values


def compute_naive_log_terms(document, class_name, row):
    """Evaluate the terms of Eq 1 from the model file."""
    observed = {a: x for a, x in zip(document["attributes"], row, strict=True) if not np.isnan(x)}
    terms = {}
    for m in document["marginals"]:
        if m["class"] == class_name and m["attribute"] in observed:
            densities = norm.logpdf(observed[m["attribute"]], m["means"], np.sqrt(m["variances"]))
            terms[m["attribute"]] = logsumexp(densities, b=m["weights"])
    for pair in document["pairs"]:
        if pair["class"] == class_name and observed.keys() >= set(pair["attributes"]):
            point, components = (
                [observed[a] for a in pair["attributes"]],
                [*zip(pair["means"], pair["covariances"], strict=True)],
            )
            joint = logsumexp(
                [multivariate_normal.logpdf(point, m, c) for m, c in components], b=pair["weights"]
            )
            for k, parent in enumerate(pair["attributes"]):
                marginal_terms = [norm.logpdf(point[k], m[k], np.sqrt(c[k][k])) for m, c in components]
                terms[parent] += joint - logsumexp(marginal_terms, b=pair["weights"])
    return list(terms.values())


def test_exact_formula_matches_scipy(model, rows, tmp_path):
    save_model(model, tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    assert max(len(pair["weights"]) for pair in document["pairs"]) > 1
    terms = [[compute_naive_log_terms(document, name, row) for row in rows] for name in model.classes]
    scores = model.aode.compute_scores(rows)
    np.testing.assert_allclose(scores.log_likelihood, [[*map(logsumexp, t)] for t in terms], rtol=1e-10)
    np.testing.assert_allclose(scores.conformity, [[*map(np.mean, t)] for t in terms], rtol=1e-10)


@pytest.mark.parametrize("parent", [0.2, 1.0, 6.0])
def test_conditionals_integrate_to_one(model, parent):
    grid = np.linspace(-30, 30, 6001)
    values = np.c_[np.full(len(grid), parent), grid, grid, grid]
    np.testing.assert_allclose(
        trapezoid(np.exp(model.aode.compute_log_factors(values, 0)[1:, 0]), grid), 1, atol=1e-6
    )


def test_held_out_likelihood_is_not_below_scikit_learn():
    gains = []
    for seed in range(6):
        values = generate_skewed_table(2300, 2, seed)[0]
        train, test = values[:300], values[300:].to_numpy()
        fits = [GaussianMixture(k, random_state=0).fit(train.to_numpy()) for k in range(1, 11)]
        reference = min(fits, key=lambda fit: fit.bic(train.to_numpy()))
        actual = train_model(train, np.full(300, "a"), calibrate=False)
        mixture = actual.aode.mixtures[0, 0, 1]
        densities = [multivariate_normal.logpdf(test, c[1:3], c[[[3, 4], [4, 5]]]) for c in mixture]
        gains.append(logsumexp(densities, axis=0, b=mixture[:, :1]).mean() - reference.score(test))
        assert actual.aode.bic[0, 0, 1][0] == pytest.approx(fits[0].bic(train.to_numpy()), rel=1e-5)
    assert np.mean(gains) > -0.005


def compute_naive_shapley_values(coalition_value, row):
    values = np.zeros(len(row))
    for order in permutations(range(len(row))):
        coalition, before = np.full((1, len(row)), np.nan), coalition_value(None)
        for i in order:
            coalition[0, i] = row[i]
            after = coalition_value(coalition if not np.isnan(coalition).all() else None)
            values[i], before = values[i] + after - before, after
    return values / math.factorial(len(row))


def test_explain_typicality_equals_naive_shapley_values(model, rows):
    class_indices = np.arange(len(rows)) % 3
    result = explain.explain_typicality(model.aode, rows, np.zeros(rows.shape, bool), class_indices)
    for row, c, contributions in zip(rows, class_indices, result, strict=True):

        def compute_coalition_value(x, c=c):
            if x is None:
                return 0
            expected = compute_expected_conformity(model.aode, ~np.isnan(x))
            return (model.aode.compute_scores(x).conformity - expected)[c, 0]

        np.testing.assert_allclose(
            contributions, compute_naive_shapley_values(compute_coalition_value, row) / np.log(10), atol=1e-9
        )


def test_explain_prediction_equals_naive_shapley_values_and_sums_to_log_odds(model, rows):
    priors = np.array([0.2, 0.3, 0.5])
    result = model.aode.explain_prediction(rows, priors, model.options)
    np.testing.assert_allclose(result.base_value + result.contributions.sum(axis=1), result.total)
    predicted = model.replace_options(priors).compute_probabilities(model.compute_scores(rows)).argmax(axis=0)
    for row, c, contributions in zip(rows, predicted, result.contributions, strict=True):

        def compute_coalition_value(x, c=c):
            joint = np.log(priors) + (0 if x is None else model.aode.compute_scores(x).log_likelihood[:, 0])
            return joint[c] - logsumexp(np.delete(joint, c))

        np.testing.assert_allclose(
            contributions, compute_naive_shapley_values(compute_coalition_value, row), atol=1e-9
        )


def test_sampled_shapley_values_sum_to_log_odds_and_match_their_standard_error(monkeypatch):
    values, labels = generate_skewed_table(300, 8, 0)
    aode, rows, priors = (
        train_model(values, labels, calibrate=False).aode,
        values[:50].to_numpy(),
        np.full(3, 1 / 3),
    )
    exact = aode.explain_prediction(rows, priors, ScoringOptions())
    monkeypatch.setattr(shapley, "MAX_EXACT_ATTRIBUTE_COUNT", 2)
    sampled = aode.explain_prediction(rows, priors, ScoringOptions())
    np.testing.assert_allclose(sampled.contributions.sum(axis=1), exact.total - exact.base_value)
    assert (
        np.abs(sampled.contributions - exact.contributions) < 3 * sampled.standard_error[:, None]
    ).mean() > 0.98
    assert np.median(sampled.standard_error) < 0.1
