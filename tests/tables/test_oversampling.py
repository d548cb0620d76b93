"""Interpolated rows are rejected, duplicated rows are excluded, and ordinary tables raise no alarm."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression

from srsflow import ReliableClassifier
from srsflow.errors import InputError
from srsflow.tables.oversampling import find_oversampled_duplicates, validate_not_interpolated
from srsflow.tables.training import read_dataset


def make_oversampled_table(column_count=8, decimals=3, weight_range=(0, 1), synthetic_count=150):
    """Return shuffled noise in which class `rare` has 50 rows, and `synthetic_count` more from SMOTE."""
    rng = np.random.default_rng(0)
    values = rng.normal(50, 10, (250, column_count)).round(decimals)
    rare = values[200:]
    sources = rng.integers(50, size=synthetic_count)
    targets = KDTree(rare).query(rare, 6)[1][sources, rng.integers(1, 6, synthetic_count)]
    weights = rng.uniform(*weight_range, (synthetic_count, 1))
    synthetic = (rare[sources] + weights * (rare[targets] - rare[sources])).round(decimals)
    frame = pd.DataFrame(np.vstack([values, synthetic])).add_prefix("x")
    return frame.assign(y=np.where(frame.index < 200, "common", "rare")).sample(frac=1, random_state=0)


def test_read_dataset_rejects_smote_rows(cases):
    with pytest.raises(InputError, match="class 'relapse' is oversampled"):
        read_dataset(cases / "smote/t.csv", "outcome")


@pytest.mark.parametrize(
    "options",
    [
        {"column_count": 3},
        {"column_count": 300},
        {"decimals": 1},
        {"decimals": 15, "column_count": 2},
        {"weight_range": (-1, 0)},
        {"synthetic_count": 25},
        {"synthetic_count": 3000},
    ],
)
def test_variants_of_interpolation_are_rejected(read_frame, options):
    with pytest.raises(InputError, match="class 'rare' is oversampled"):
        read_frame(make_oversampled_table(**options))


def test_classifier_rejects_interpolated_rows():
    frame = make_oversampled_table()
    with pytest.raises(InputError, match="oversampled"):
        ReliableClassifier().fit(frame.drop(columns="y").to_numpy(), frame["y"])


def test_interpolation_within_subjects_is_accepted_with_group(read_frame):
    rng = np.random.default_rng(0)
    ends = rng.normal(size=(2, 40, 6))
    values = np.linspace(*ends, 4, axis=1).reshape(160, 6)
    frame = pd.DataFrame(values).add_prefix("x").assign(who=np.arange(160) // 4, y=np.repeat(["a", "b"], 80))
    assert len(read_frame(frame, group="who").frame) == 160


ORDINARY_TABLES = {
    "two columns": lambda rng: rng.normal(size=(2000, 2)).round(3),
    "integers": lambda rng: rng.integers(0, 30, (2000, 4)),
    "binary": lambda rng: rng.integers(0, 2, (300, 6)),
    "sparse counts": lambda rng: rng.poisson(300, (600, 10)) * (rng.random((600, 10)) < 0.2),
    "derived columns": lambda rng: (rng.normal(size=(600, 2)) @ rng.normal(size=(2, 8))).round(3),
    "one quantity": lambda rng: np.outer(rng.normal(size=300), [1, 1.8, 5, -3]),
    "dose by weight": lambda rng: (
        rng.normal(70, 12, (400, 1)).round(1) * rng.choice([1, 5, 10], (400, 1)) ** [0, 1]
    ),
    "curve": lambda rng: (rng.uniform(1, 3, (600, 1)) ** np.arange(1, 5)).round(4),
    "compositions": lambda rng: rng.dirichlet(np.full(6, 0.1), 600).round(5),
    "random walk": lambda rng: rng.normal(size=(1000, 5)).cumsum(axis=0).round(2),
}


@pytest.mark.parametrize("kind", ORDINARY_TABLES)
def test_ordinary_tables_have_no_false_positives(kind):
    values = ORDINARY_TABLES[kind](np.random.default_rng(0)).astype(float)
    labels = np.resize(["a", "b"], len(values))
    validate_not_interpolated(values, labels, None, kind)
    assert not find_oversampled_duplicates(values, labels)[0].any()


def test_duplicated_rows_are_excluded_and_counted(read_frame):
    data = read_frame(make_oversampled_table(weight_range=(0, 0)))
    assert pd.Series(data.labels).value_counts().to_dict() == {"common": 200, "rare": 50}
    assert "Left out 150 of the rows of class 'rare'" in data.notes[-1]


@pytest.mark.slow
def test_classifier_excludes_duplicated_rows():
    frame = make_oversampled_table(column_count=3, weight_range=(0, 0))
    classifier = ReliableClassifier(LogisticRegression()).fit(frame.drop(columns="y"), frame["y"])
    assert len(classifier.model_.calibration_set.labels) == 250
    assert not classifier.score_table(frame.drop(columns="y")).query("predicted == 'rare'")["trusted"].any()
