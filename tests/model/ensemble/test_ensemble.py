"""The ensemble's members against naive implementations and external references, and the stacked ensemble."""

import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.errors import InputError
from srsflow.model.ensemble.boosting import LEAF_L2_PENALTY, TREE_DEPTH, GradientBooster
from srsflow.model.ensemble.logistic import RidgeLogisticRegression
from srsflow.model.ensemble.tree_shap import TreeShap
from srsflow.model.explain import explanation_table


def generate_table(row_count, seed=0, class_count=2, missing_fraction=0.0):
    """Return numeric and categorical columns, labels and true probabilities. The logits include an interaction."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    X["site"] = rng.choice(["x", "y", "z"], row_count)
    logits = [0 * X["a"] + 1, 2 * X["a"] + 1.5 * X["b"] * X["c"] + (X["site"] == "x"), 2 * X["d"]][
        :class_count
    ]
    true_probability = softmax(np.array(logits).T, axis=1)
    y = (rng.random((row_count, 1)) > true_probability.cumsum(axis=1)).sum(axis=1)
    return X.mask(rng.random(X.shape) < missing_fraction), y, true_probability


def fit_trees(class_count, tree_count=6, row_count=300):
    X, y, _ = generate_table(row_count, class_count=class_count)
    design_matrix = X[list("abcd")].to_numpy(np.float32).T.copy()
    booster = GradientBooster(design_matrix, y, np.bincount(y) / row_count, seed=0)
    booster.add_trees(tree_count)
    return booster.get_trees(), design_matrix, y


def compute_leaf_indices(trees, tree, design_matrix):
    return sum(
        (design_matrix[trees.split_columns[tree, k]] > trees.split_thresholds[tree, k])
        << (TREE_DEPTH - 1 - k)
        for k in range(TREE_DEPTH)
    )


def assign_leaves(split_results):
    """Return each row's leaf index, given that a node splits only if both children get at least 5 rows."""
    node_indices = np.zeros(split_results.shape[1], int)
    for right_mask in split_results:
        child_counts = np.bincount(2 * node_indices + right_mask, minlength=2**TREE_DEPTH).reshape(-1, 2)
        node_indices = 2 * node_indices + (right_mask & (child_counts.min(axis=1) >= 5)[node_indices])
    return node_indices


@pytest.mark.parametrize("class_count", [2, 3])
def test_leaf_value_is_newton_step_on_at_least_five_rows(class_count):
    trees, design_matrix, y = fit_trees(class_count)
    logits = np.repeat(trees.initial_logits[:, None], len(y), axis=1)
    for tree in range(len(trees.leaf_values)):
        p = expit(logits) if class_count == 2 else softmax(logits, axis=0)
        residual, steps = (
            (np.arange(class_count)[-len(p) :, None] == y) - p,
            trees.leaf_values[tree][:, compute_leaf_indices(trees, tree, design_matrix)],
        )
        leaf_indices = assign_leaves(
            design_matrix[trees.split_columns[tree]] > trees.split_thresholds[tree][:, None]
        )
        for leaf_index in np.unique(leaf_indices):
            rows = leaf_indices == leaf_index
            (step,) = np.unique(steps[:, rows], axis=1).T
            newton = residual[:, rows].sum(axis=1) / ((p * (1 - p))[:, rows].sum(axis=1) + LEAF_L2_PENALTY)
            np.testing.assert_allclose(step, 0.06 * newton, atol=3e-5)
        logits = logits + steps
    np.testing.assert_allclose(trees.compute_logits(design_matrix), logits)
    assert not np.isin(trees.split_thresholds, design_matrix).any()


def compute_expected_value(trees, tree, row, coalition_columns, depth=0, path=0):
    """Lundberg's recursion, for the last output."""
    if depth == TREE_DEPTH:
        return trees.leaf_values[tree, -1, path]
    left_value, right_value = (
        compute_expected_value(trees, tree, row, coalition_columns, depth + 1, 2 * path + branch)
        for branch in (0, 1)
    )
    column = trees.split_columns[tree, depth]
    right_fraction = (
        row[column] > trees.split_thresholds[tree, depth]
        if column in coalition_columns
        else trees.right_child_fractions[tree, 2**depth - 1 + path]
    )
    return (1 - right_fraction) * left_value + right_fraction * right_value


def test_tree_shap_matches_shapley_definition_with_grouped_columns():
    trees, design_matrix, _ = fit_trees(2, tree_count=3)
    attribute = np.array([0, 1, 1, 2])
    actual = TreeShap.build_from_trees(trees, attribute, 2).compute_shapley_contrast(
        design_matrix[:, :3], np.ones(3, int), np.zeros(3, int), 3
    )

    def compute_coalition_value(row, players):
        coalition_columns = np.flatnonzero(np.isin(attribute, players))
        return sum(
            compute_expected_value(trees, tree, design_matrix[:, row], coalition_columns) for tree in range(3)
        )

    for row, player in np.ndindex(3, 3):
        others = [other for other in range(3) if other != player]
        weighted_contributions = [
            (compute_coalition_value(row, [*coalition, player]) - compute_coalition_value(row, coalition))
            / (3 * math.comb(2, size))
            for size in range(3)
            for coalition in combinations(others, size)
        ]
        assert actual[player, row] == pytest.approx(sum(weighted_contributions), abs=1e-12)


@pytest.mark.parametrize("class_count", [2, 3])
def test_regression_matches_scikit_learn_with_interactions(class_count):
    _, design_matrix, y = fit_trees(class_count, tree_count=1)
    model = RidgeLogisticRegression.create_intercept_only(4, np.bincount(y) / len(y)).refit_with_penalty(
        design_matrix, y, class_count, penalty=2
    )
    features = np.vstack(
        [design_matrix, (design_matrix[:, None] * design_matrix).reshape(16, -1) / math.sqrt(8)]
    ).T.astype(float)
    reference = LogisticRegression(C=1 / 2, tol=1e-10, max_iter=1000).fit(features, y).predict_proba(features)
    actual = (
        expit(model.compute_logits(design_matrix))
        if class_count == 2
        else softmax(model.compute_logits(design_matrix), axis=0)
    )
    np.testing.assert_allclose(actual[-1], reference[:, -1], atol=0.01)


@pytest.fixture(scope="module")
def fitted_ensemble():
    X, y, _ = generate_table(1000, class_count=3)
    return ReliableClassifier().fit(X, y), X, y


def test_ensemble_approaches_true_probabilities_and_outperforms_logistic_regression(fitted_ensemble):
    (model, X, y), (new, labels, true_probability) = fitted_ensemble, generate_table(5000, 1, 3)
    baseline = LogisticRegression().fit(pd.get_dummies(X), y).predict_proba(pd.get_dummies(new))
    actual = model.predict_proba(new)
    assert log_loss(labels, actual) < min(
        log_loss(labels, true_probability) + 0.04, 0.95 * log_loss(labels, baseline)
    )
    np.testing.assert_allclose(actual.mean(axis=0), np.bincount(y) / len(y), atol=0.02)


def test_probabilities_stay_calibrated_with_missing_values_after_complete_training(fitted_ensemble):
    new, labels, _ = generate_table(5000, 1, 3, missing_fraction=0.4)
    probability = fitted_ensemble[0].predict_proba(new)
    assert probability.max(axis=1).mean() == pytest.approx(
        (probability.argmax(axis=1) == labels).mean(), abs=0.04
    )


def test_priors_follow_bayes_rule_and_empty_row_gets_priors(fitted_ensemble):
    model, X, y = fitted_ensemble
    new, priors = pd.concat([X[:20], X[:1].mask(np.ones((1, 5), bool))]), np.array([0.7, 0.2, 0.1])
    before = model.predict_proba(new)
    after = model.set_params(priors=priors).predict_proba(new)
    model.set_params(priors=None)
    odds = before * priors / (np.bincount(y) / len(y))
    np.testing.assert_allclose(after, odds / odds.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(after[-1], priors)


def test_shapley_values_sum_to_log_odds_against_runner_up(fitted_ensemble):
    new = generate_table(200, 2, 3, missing_fraction=0.15)[0]
    new.loc[:20, "a"] *= 30  # extreme values, so that a member is clipped
    table = explanation_table(fitted_ensemble[0].model_, new).dropna(subset="predicted")
    ranked = np.sort(table.filter(regex=r"^P\(").to_numpy(), axis=1)
    np.testing.assert_allclose(table["log_odds"], np.log(ranked[:, -1] / ranked[:, -2]))
    contributions = table.filter(regex=r"^log_odds\(").to_numpy()
    other_terms = table[["prior_log_odds", "log_odds_gaps", "log_odds_remainder"]].sum(axis=1)
    np.testing.assert_allclose(contributions.sum(axis=1) + other_terms, table["log_odds"], atol=1e-9)
    assert not contributions[new.loc[table.index].isna()].any()
    assert (table["runner_up"] != table["predicted"]).all()
    clipped = table["log_odds_remainder"].abs() > 1e-9
    assert clipped[:21].any()
    assert clipped[21:].mean() < 0.2
    assert (table.loc[table["n_missing"] == 0, "log_odds_gaps"] == 0).all()


def test_results_are_invariant_to_units_thread_count_and_other_rows():
    (X, y, _), new = (
        generate_table(400, missing_fraction=0.1),
        generate_table(100, 1, missing_fraction=0.2)[0],
    )
    expected = ReliableClassifier(n_jobs=1).fit(X, y).score_table(new).drop(columns="SRS")

    def convert_units(rows):
        return rows.assign(a=rows["a"] * 1e-4, b=rows["b"] * 88.4 + 1000)

    model = ReliableClassifier(n_jobs=3).fit(convert_units(X), y)
    for rows in (slice(None), slice(7, 8)):
        actual = model.score_table(convert_units(new[rows])).drop(columns="SRS")
        pd.testing.assert_frame_equal(actual, expected[rows], atol=1e-5)


def test_saved_ensemble_gives_identical_scores_and_contains_no_training_value(fitted_ensemble, tmp_path):
    (model, X, y), new, path = (
        fitted_ensemble,
        generate_table(100, 1, 3, missing_fraction=0.2)[0],
        tmp_path / "model.json",
    )
    model.save(path)
    pd.testing.assert_frame_equal(ReliableClassifier.load(path).score_table(new), model.score_table(new))
    numbers = []
    json.loads(path.read_text(), parse_float=lambda text: numbers.append(float(text)))
    assert not np.isin(X[list("abcd")], numbers).any()

    swifr_scores = SwifrClassifier().fit(X, y).score_table(new)
    pd.testing.assert_frame_equal(SwifrClassifier.load(path).score_table(new), swifr_scores)
    pd.testing.assert_series_equal(model.score_table(new)["SRS"], swifr_scores["SRS"])

    path.with_suffix(".calibration.npz").unlink()
    uncalibrated = ReliableClassifier.load(path).score_table(new)
    pd.testing.assert_frame_equal(uncalibrated.filter(like="P("), model.score_table(new).filter(like="P("))
    assert not uncalibrated["trusted"].any()
    assert set(uncalibrated["reason"]) == {"the model has no calibration"}


@pytest.mark.parametrize(
    ("key", "value"), [("trees.columns", 99), ("design.attribute", -1), ("trees.leaves", None)]
)
def test_load_rejects_corrupt_ensemble(fitted_ensemble, tmp_path, key, value):
    fitted_ensemble[0].save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["pool"][key] = [] if value is None else np.full_like(document["pool"][key], value).tolist()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"model\.json"):
        ReliableClassifier.load(path)


@pytest.mark.parametrize("class_sizes", [(1, 1), (3, 2), (30, 1), (6,) * 30])
def test_noise_in_small_classes_gives_no_trusted_prediction(class_sizes):
    y = np.repeat(range(len(class_sizes)), class_sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 3))
    table = ReliableClassifier().fit(X, y).score_table(X + 0.1)
    np.testing.assert_allclose(table.filter(regex=r"^P\(").sum(axis=1), 1)
    assert not table["trusted"].any()
    assert (table["reason"] != "").all()


def test_ensemble_uses_informative_missingness():
    X, y, _ = generate_table(400)
    X = X[["d"]].assign(test=X["a"].sample(frac=1, random_state=0).to_numpy()).mask(np.c_[0 * y, y] == 1)
    model = ReliableClassifier().fit(X, y)
    assert model.score(X.assign(d=-X["d"]), y) > 0.95


def test_grouped_rows_do_not_cause_overconfidence_on_noise():
    rng, groups = np.random.default_rng(0), np.arange(300) // 5
    X, y = rng.normal(size=(60, 6))[groups] + 0.05 * rng.normal(size=(300, 6)), groups % 2
    table = ReliableClassifier().fit(X, y, groups).score_table(rng.normal(size=(500, 6)))
    assert table["P(0)"].between(0.2, 0.8).mean() > 0.95
    assert table["trusted"].mean() < 0.05
