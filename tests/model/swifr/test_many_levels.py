"""Categories with many levels: sparse storage, its cost, and its agreement with dense tables."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.errors import InputError
from srsflow.model.ensemble import classifier
from srsflow.model.serialization import load_model, save_model
from srsflow.model.swifr.aode import Aode
from srsflow.model.swifr.em import WEIGHT
from srsflow.model.swifr.fitting import fit_mixtures
from srsflow.numerics.constants import MIN_SUPPORT


def generate_codes(row_count, category_count, level_count, class_count):
    """Return one numeric column followed by correlated level indices, and the class indices."""
    rng, labels = np.random.default_rng(0), np.arange(row_count) % class_count
    codes = rng.integers(level_count, size=(row_count, category_count))
    codes = np.where(rng.random(codes.shape) < 0.5, codes[:, :1], codes)
    return np.column_stack([rng.normal(labels), codes]), labels


def generate_table(*shape):
    values, labels = generate_codes(*shape)
    categories = pd.DataFrame(values[:, 1:].astype(int)).map("v{}".format).add_prefix("category")
    return categories.assign(x=values[:, 0]), labels


def fit_aode(values, labels, level_count):
    level_counts = np.array([0] + [level_count] * (values.shape[1] - 1))
    options = {"max_components": 2, "component_counts": None, "seed": 0, "threads": 1}
    return Aode(
        fit_mixtures(
            values, labels, labels.max() + 1, np.full(len(level_counts), 0.01), level_counts, **options
        ).mixtures
    )


@pytest.mark.parametrize("level_count", [2, 3, 12, 150])
def test_sparse_factors_and_their_means_equal_those_of_dense_tables(level_count):
    values, labels = generate_codes(500, 3, level_count, 2)
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    aode = fit_aode(values, labels, level_count)
    rows = np.random.default_rng(2).integers(level_count, size=(300, 4))
    rows[:150, 2] = rows[:150, 1]
    factors = aode.compute_log_factors(rows, 1)
    for i, j in combinations([1, 2, 3], 2):
        table = aode.expand_mixture(1, i, j)[:, WEIGHT].reshape(level_count, level_count)
        assert table.sum() == pytest.approx(1)
        for child, parent, axis in ((i, j, 0), (j, i, 1)):
            conditional = np.log(table / table.sum(axis=axis, keepdims=True))
            np.testing.assert_allclose(factors[child, parent], conditional[rows[:, i], rows[:, j]], rtol=1e-9)
            assert aode.expected_log_factors[1, child, parent] == pytest.approx((table * conditional).sum())


def test_table_without_small_counts_is_the_counts_shrunk_towards_independence():
    values, labels = generate_codes(2000, 2, 3, 2)
    aode = fit_aode(values, labels, 3)
    counts = pd.crosstab(*values[labels == 0, 1:].T).to_numpy()
    independent = np.outer(aode.mixtures[0, 1, 1][:, WEIGHT], aode.mixtures[0, 2, 2][:, WEIGHT])
    np.testing.assert_allclose(aode.mixtures[0, 1, 2][:, WEIGHT], (counts + 20 * independent).ravel() / 1020)


def test_sparse_table_retains_a_strong_association():
    values, labels = generate_codes(2000, 2, 40, 2)
    table = fit_aode(values, labels, 40).expand_mixture(0, 1, 2)[:, WEIGHT].reshape(40, 40)
    assert 0.4 < table.trace() < 0.55


@pytest.mark.parametrize("level_count", [40, 400])
def test_component_count_is_linear_in_levels_and_rows(level_count):
    values, labels = generate_codes(3000, 4, level_count, 2)
    mixtures = fit_aode(values, labels, level_count).mixtures
    assert max(len(mixtures[0, i, j]) for i, j in combinations(range(1, 5), 2)) <= 1500 / MIN_SUPPORT
    assert sum(map(len, mixtures.values())) < 2 * 4 * 6 * level_count


@pytest.mark.slow
def test_model_of_many_levels_has_small_files_and_a_low_memory_peak(tmp_path):
    table, labels = generate_table(600, 12, 40, 3)
    ReliableClassifier().fit(table, labels).save(tmp_path / "m.json")
    # Of this, up to 4.4 MB are the kernel centres of 11 models, whatever the number of levels.
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 12e6
    model, rows = ReliableClassifier.load(tmp_path / "m.json"), table[:100]
    operations = [model.score_table, model.explain, lambda new: model.shift(table[100:200], new)]
    for operation in operations:  # loads the kernels
        operation(rows)
    tracemalloc.start()
    try:
        load_model(tmp_path / "m.json")
        for operation in operations:
            operation(rows)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 30e6


def test_ensemble_results_do_not_depend_on_the_task_size(monkeypatch):
    table, labels = generate_table(200, 3, 6, 3)
    model = ReliableClassifier().fit(table, labels).model_
    arguments = (model.encode_matrix(table), model.get_prior_vector(), model.options)
    expected = model.classifier.explain_prediction(*arguments)
    monkeypatch.setattr(classifier, "DESIGN_CELLS_PER_TASK", 500)
    actual = model.classifier.explain_prediction(*arguments)
    np.testing.assert_allclose(actual.total, expected.total)
    np.testing.assert_allclose(actual.contributions, expected.contributions, atol=1e-12)


@pytest.mark.parametrize(
    "cells",
    [[(0.1, 0, 6)], [(0.1, -1, 0)], [(0.1, 0.5, 0)], [(0.1, 1, 1), (0.1, 1, 1)], [(0.7, 0, 0), (0.3, 1, 1)]],
)
def test_load_model_rejects_an_invalid_sparse_table(cells, tmp_path):
    model = SwifrClassifier(calibrate=False).fit(*generate_table(200, 2, 6, 2)).model_
    model.aode.mixtures[0, 0, 1] = np.pad(cells, ((0, 0), (0, 3)))
    save_model(model, tmp_path / "m.json")
    with pytest.raises(InputError, match=r"category0.*category1"):
        load_model(tmp_path / "m.json")
