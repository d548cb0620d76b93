"""`ReliableClassifier` as a scikit-learn estimator and as a wrapper of one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from srsflow import ReliableClassifier
from srsflow.errors import InputError


def generate_rows(row_count, seed, class_frequencies=(0.5, 0.5), separations=(1.8, 1, 0.5, 0)):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(class_frequencies), row_count, p=class_frequencies)
    return rng.normal(size=(row_count, len(separations))) + np.outer(y, separations), y


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
@pytest.mark.slow
def test_reliable_classifier_passes_scikit_learn_estimator_checks(estimator):
    results = check_estimator(ReliableClassifier(estimator), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.fixture
def mixed_table():
    X, y = generate_rows(300, 0)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(sex=np.array(["f", "m"])[np.arange(300) % 2])
    return frame.assign(d=frame["d"].mask(frame["d"] > 1)), np.array(["well", "ill"])[y]


def test_pipeline_receives_the_unmodified_table_and_determines_predictions(mixed_table):
    X, y = mixed_table
    columns = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    pipeline = make_pipeline(columns, RandomForestClassifier(20, random_state=0))
    model, new = ReliableClassifier(pipeline).fit(X, y), X.assign(a=X["a"] + 0.3)
    table = pickle.loads(pickle.dumps(model)).score_table(new[new.columns[::-1]])
    np.testing.assert_allclose(table[["P(ill)", "P(well)"]], pipeline.fit(X, y).predict_proba(new))
    np.testing.assert_array_equal(table["predicted"], model.predict(new))
    assert table["trusted"].any()
    assert table["SRS"].notna().all()


def test_numeric_estimator_receives_imputed_and_encoded_values(mixed_table, tmp_path):
    X, y = mixed_table
    model = ReliableClassifier(LogisticRegression()).fit(X, y)
    assert model.score(X, y) > 0.8
    assert model.calibrated_proba(X).shape == (300, 2)
    contributions, probability = model.explain(X[:30], "class"), model.predict_proba(X[:30])
    sign = np.where(probability[:, 1] > 0.5, 1, -1)
    np.testing.assert_allclose(
        contributions[:, 0], sign * model.estimator_.coef_[0, 0] * (X["a"][:30] - X["a"].mean())
    )
    with pytest.raises(InputError, match="only the pooled classifier: a LogisticRegression"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="LinearSVC has no predict_proba"):
        ReliableClassifier(LinearSVC()).fit(X, y)
