"""The early stopping of the BIC search in wide tables."""

import numpy as np

from srsflow.model.swifr.fitting import EARLY_STOPPING_ROUNDS, MAX_FULL_SEARCH_ATTRIBUTES, fit_mixtures


def fit_one_class(values):
    attribute_count = values.shape[1]
    return fit_mixtures(
        values,
        np.zeros(len(values), int),
        1,
        np.full(attribute_count, 1e-3),
        np.zeros(attribute_count, int),
        max_components=10,
        component_counts=None,
        seed=0,
        threads=1,
    )


def test_wide_table_stops_search_early_and_selects_same_mixtures():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, MAX_FULL_SEARCH_ATTRIBUTES + 1))
    values[:, :2] += 8 * rng.integers(2, size=(400, 2))
    narrow, wide = fit_one_class(values[:, :3]), fit_one_class(values)
    assert len(wide.mixtures[0, 0, 1]) == 4
    for key, expected in narrow.mixtures.items():
        np.testing.assert_allclose(wide.mixtures[key], expected)
        assert len(narrow.bic[key]) == 10
        np.testing.assert_allclose(wide.bic[key], narrow.bic[key][: len(expected) + EARLY_STOPPING_ROUNDS])
