"""The columns `possible`, `trusted` and `reason`, and reliability from the combined score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from srsflow import ReliableClassifier, SwifrClassifier


def generate_rows(row_count, seed, class_frequencies=(0.5, 0.5), separations=(1.8, 1, 0.5, 0)):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(class_frequencies), row_count, p=class_frequencies)
    return rng.normal(size=(row_count, len(separations))) + np.outer(y, separations), y


def tabulate_outcomes(table, y):
    """Return, for each row, whether it is trusted, whether it is misclassified and whether `possible` has its class."""
    possible = [
        str(label) in names.split(";")
        for label, names in zip(y, table["possible"].fillna("0;1"), strict=True)
    ]
    return pd.DataFrame(
        {
            "y": y,
            "trusted": table["trusted"],
            "misclassified": table["predicted"] != y.astype(str),
            "possible": possible,
        }
    )


def pool_outcomes(build_model, generate_training_rows, generate_test_rows, repeat_count=12):
    """Concatenate the outcomes of `repeat_count` training sets, since the guarantees hold on average over them."""
    outcomes = []
    for seed in range(repeat_count):
        new, y = generate_test_rows(seed + 100)
        outcomes.append(
            tabulate_outcomes(build_model().fit(*generate_training_rows(seed)).score_table(new), y)
        )
    return pd.concat(outcomes)


@pytest.mark.parametrize(
    "build_model", [SwifrClassifier, ReliableClassifier, lambda: ReliableClassifier(LogisticRegression())]
)
@pytest.mark.slow
def test_trusted_predictions_meet_max_error_and_possible_covers_each_class(build_model):
    rows = pool_outcomes(
        build_model, lambda seed: generate_rows(600, seed), lambda seed: generate_rows(2000, seed)
    )
    assert rows["trusted"].mean() > 0.45
    assert rows.loc[rows["trusted"], "misclassified"].mean() <= 0.055
    assert rows.groupby("y")["possible"].mean().between(0.935, 0.975).all()


def test_majority_predictions_for_a_rare_class_are_not_trusted():
    def build_generator(row_count):
        return lambda seed: generate_rows(row_count, seed, (0.96, 0.04), (0.8, 0, 0))

    rows = pool_outcomes(ReliableClassifier, build_generator(1200), build_generator(4000))
    assert rows["misclassified"].mean() < 0.05  # so max_error alone would trust every prediction
    assert (rows["trusted"] & rows["misclassified"])[rows["y"] == 1].mean() <= 0.07


def test_thresholds_are_refitted_under_priors():
    def generate_test_rows(seed):
        return generate_rows(3000, seed, (0.5, 0.5))

    def generate_training_rows(seed):
        return generate_rows(1000, seed, (0.85, 0.15))

    rows = pool_outcomes(
        lambda: ReliableClassifier(priors=[0.5, 0.5]), generate_training_rows, generate_test_rows
    )
    assert rows["trusted"].mean() > 0.4
    assert rows.loc[rows["trusted"], "misclassified"].mean() <= 0.055


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_max_error_holds_when_the_informative_attribute_is_missing(estimator):
    def generate_masked_rows(seed):
        new, y = generate_rows(2000, seed, separations=separations)
        new[:, 0] = np.nan
        return new, y

    separations = (6, 1, *[0] * 10)
    rows = pool_outcomes(
        lambda: ReliableClassifier(estimator),
        lambda seed: generate_rows(500, seed, separations=separations),
        generate_masked_rows,
        8,
    )
    assert (rows["trusted"] & rows["misclassified"]).mean() < 0.01
    assert rows["possible"].mean() > 0.93


def test_reason_describes_each_rejection(caplog):
    X, y = generate_rows(800, 0, separations=(2.5, 0))
    model = ReliableClassifier().fit(X, np.array(["well", "ill"])[y])
    table = model.score_table(np.array([[-0.5, 0], [1.25, 0], [-0.5, 40], [np.nan, np.nan]]))
    assert table["trusted"].tolist() == [True, False, False, False]
    assert table["possible"][:2].tolist() == ["well", "ill;well"]
    assert table["possible"].isna()[3]
    assert table["reason"][0] == ""
    assert table["reason"][1].startswith("cannot rule out")
    assert table["reason"][2].startswith("unlike the training rows")
    assert table["reason"][3] == "has no values"
    assert "confident enough for at most 2% errors" in set(
        model.score_table(X, max_error=0.02)["reason"].str[4:]
    )
    assert not caplog.records
    strict = model.score_table(X, max_error=0.001)
    assert not strict["trusted"].any()
    assert "No prediction can be trusted" in caplog.text
    assert "the training data cannot support a limit of 0.1% errors" in set(strict["reason"])


def test_small_class_is_reported_and_other_classes_stay_trusted(caplog):
    y = np.repeat([0, 1, 2], [200, 200, 8])
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + 6 * np.eye(3)[y]
    table = ReliableClassifier().fit(X, np.array(["a", "b", "scarce"])[y]).score_table(X + 0.05)
    assert "rows of 'scarce'" in caplog.text
    assert table["trusted"][y < 2].mean() > 0.85
    assert (table["possible"][y == 2] == "scarce").all()
    assert not table["trusted"][y == 2].any()


def test_class_with_zero_prior_is_never_possible():
    X, y = generate_rows(600, 0, (0.4, 0.3, 0.3))
    table = ReliableClassifier(priors=[0.5, 0.5, 0]).fit(X, y).score_table(X)
    assert not table["possible"].str.contains("2").any()
    assert table["trusted"].any()


def test_reliability_detects_and_attributes_a_violated_multivariate_constraint():
    def generate_constrained_rows(row_count, seed, offset=0.0):
        X = np.random.default_rng(seed).normal(size=(row_count, 10))
        X[:, 7] = X[:, :7].sum(axis=1) / 7**0.5 * 0.99 + 0.1 * X[:, 7] + offset
        return X

    X, y, outliers = (
        generate_constrained_rows(600, 0),
        np.arange(600) % 2,
        generate_constrained_rows(300, 1, 1),
    )
    assert (SwifrClassifier().fit(X, y).reliability(outliers) <= 0.05).mean() < 0.3
    model = ReliableClassifier().fit(X, y)
    assert (model.reliability(outliers) <= 0.05).mean() > 0.9
    assert model.explain(outliers).mean(axis=0).argmin() == 7


@pytest.mark.parametrize(
    ("training_missing_fraction", "test_missing_fraction"), [(0, 0), (0, 0.3), (0.3, 0.3), (0.3, 0)]
)
def test_rejected_fraction_under_the_true_class_is_about_alpha(
    training_missing_fraction, test_missing_fraction
):
    def generate_skewed_rows(row_count, seed, missing_fraction):
        X, y = generate_rows(row_count, seed, separations=[1] * 12)
        X = X @ (np.eye(12) + 0.3)
        X[:, ::3] = np.exp(X[:, ::3] / 3)
        return np.where(np.random.default_rng(seed).random(X.shape) < missing_fraction, np.nan, X), y

    rejected = []
    for seed in range(4):
        new, y = generate_skewed_rows(800, seed + 100, test_missing_fraction)
        table = (
            ReliableClassifier(LogisticRegression(), max_components=3)
            .fit(*generate_skewed_rows(500, seed, training_missing_fraction))
            .score_table(new)
        )
        rejected.append(table[["reliability(0)", "reliability(1)"]].to_numpy()[np.arange(800), y] <= 0.05)
    assert 0.02 < np.mean(rejected) <= 0.065


def test_shift_excludes_training_rows_from_their_neighbours():
    X, y = generate_rows(600, 0)
    report = ReliableClassifier().fit(X, y).shift(X, generate_rows(600, 1)[0]).set_index("measure")
    assert 0.02 < report.loc["flagged", "reference"] < 0.07
    assert not report["significant"].iloc[0]
