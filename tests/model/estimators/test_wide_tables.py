"""Wide tables, and supervised steps inside and before the estimators."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.cli import main
from srsflow.errors import InputError

SMALL_MODEL = {"max_attributes": 8, "max_components": 1}


def generate_table(row_count, column_count, seed, separation=0.0):
    """The last five columns differ between the classes by `separation` standard deviations."""
    y = np.arange(row_count) % 2
    X = np.random.default_rng(seed).normal(size=(row_count, column_count))
    X[:, -5:] += separation * y[:, np.newaxis]
    return pd.DataFrame(X).add_prefix("g"), y


def build_selecting_pipeline():
    return make_pipeline(SelectKBest(), LogisticRegression())


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, build_selecting_pipeline()])
def test_wide_noise_is_not_trusted(estimator):
    model = ReliableClassifier(estimator, **SMALL_MODEL).fit(*generate_table(100, 20_000, 0))
    table = model.score_table(generate_table(300, 20_000, 1)[0])
    assert table["trusted"].mean() < 0.02
    assert table["reliable"].mean() > 0.85


@pytest.mark.parametrize("estimator", [None, build_selecting_pipeline()])
def test_wide_signal_is_selected_and_trusted(estimator):
    (X, y), (new, expected) = generate_table(200, 400, 0, 2.0), generate_table(300, 400, 1, 2.0)
    model = ReliableClassifier(estimator, **SMALL_MODEL).fit(X, y)
    trusted_mask = model.score_table(new)["trusted"].to_numpy(bool)
    assert set(X.columns[-5:]) <= set(model.model_.attributes)
    assert trusted_mask.mean() > 0.6
    assert np.mean((model.predict(new) != expected)[trusted_mask]) <= 0.05
    assert model.explain(new[:3]).shape == (3, 400)


def test_estimator_receives_all_columns_with_missing_values_imputed():
    X, y = generate_table(100, 400, 0, 2.0)
    model = ReliableClassifier(build_selecting_pipeline(), **SMALL_MODEL).fit(X, y)
    new = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    expected = build_selecting_pipeline().fit(X, y).predict_proba(new.fillna(X.mean()))
    np.testing.assert_allclose(model.score_table(new)[["P(0)", "P(1)"]], expected)
    with pytest.raises(InputError, match="at most 300 columns with an estimator, not 400"):
        model.explain(new, "class")


def test_estimator_selects_as_the_command_does(tmp_path):
    X, y = generate_table(60, 301, 0, 2.0)
    X = X.assign(smoker=np.where((y == 1) ^ (np.arange(60) % 7 == 0), "yes", "no"))
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    arguments = [
        "--label",
        "y",
        "--classifier",
        "swifr",
        "--max-components",
        "1",
        "-o",
        str(tmp_path / "m.json"),
    ]
    CliRunner().invoke(main, ["train", str(tmp_path / "t.csv"), *arguments], catch_exceptions=False)
    model = SwifrClassifier(max_components=1, calibrate=False).fit(X, y)
    assert len(model.model_.attributes) == 50
    assert "smoker" in model.model_.attributes
    assert model.model_.attributes == SwifrClassifier.load(tmp_path / "m.json").model_.attributes
    model.save(tmp_path / "saved.json")
    loaded = SwifrClassifier.load(tmp_path / "saved.json")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("max_attributes", [0, 301, 2.5])
def test_invalid_max_attributes_is_rejected(max_attributes):
    with pytest.raises(InputError, match=f"from 1 to 300, not {max_attributes}"):
        ReliableClassifier(max_attributes=max_attributes).fit(*generate_table(40, 6, 0))


@pytest.mark.parametrize(
    ("step", "classifier", "name"),
    [
        (SelectKBest(), ReliableClassifier(), "SelectKBest"),
        (SelectKBest(), ReliableClassifier(LogisticRegression()), "SelectKBest"),
        (make_column_transformer((SelectKBest(), slice(0, 900))), SwifrClassifier(), "SelectKBest"),
        (LinearDiscriminantAnalysis(), ReliableClassifier(), "LinearDiscriminantAnalysis"),
    ],
)
def test_preceding_supervised_step_withholds_trust(step, classifier, name, caplog):
    pipeline = make_pipeline(step, classifier.set_params(max_components=1)).fit(*generate_table(100, 1000, 0))
    table = pipeline[-1].score_table(pipeline[:-1].transform(generate_table(200, 1000, 1)[0]))
    assert not table["trusted"].any()
    assert table["predicted"].notna().all()
    assert f"{name} precedes {type(classifier).__name__}" in caplog.text


@pytest.mark.parametrize(
    "steps",
    [[], [StandardScaler(), PCA(4)], [VarianceThreshold(100)], [SelectKBest(k="all")], [SelectKBest(k=4)]],
)
def test_preceding_step_without_leakage_keeps_trust(steps):
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:, 18:24]
    pipeline = make_pipeline(*steps, ReliableClassifier(LogisticRegression(max_iter=1000), max_components=1))
    for step in pipeline.fit(X, y).steps[:-1]:
        X = step[1].transform(X)
    assert pipeline[-1].score_table(X)["trusted"].mean() > 0.3
