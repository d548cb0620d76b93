"""The neighbour distance kernel against a naive implementation."""

import numpy as np
import pytest

from srsflow.model.conformal.neighbours import (
    GRAM_REGULARISATION,
    NeighbourIndex,
    compute_neighbour_distances,
)


def test_compute_neighbour_distances_matches_naive_affine_combination():
    rng = np.random.default_rng(0)
    values, folds = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 5)), np.arange(60) % 3
    index = NeighbourIndex.fit(values, folds, 3, values.var(axis=0))
    z, observed_indices, query_folds = rng.normal(size=(20, 5)), np.array([0, 2, 3]), np.arange(20) % 4
    distances, contributions = np.empty(20), np.zeros((20, 5))
    compute_neighbour_distances(
        index.kernel_arrays, 1024, observed_indices, z, query_folds, distances, contributions
    )
    for row, fold in enumerate(query_folds):
        offsets = (z[row] - index.standardise_values(values[folds != fold]))[:, observed_indices]
        precision = np.linalg.inv(index.covariances[fold][observed_indices][:, observed_indices])
        offsets = offsets[np.argsort((offsets @ precision * offsets).sum(axis=1))[:4]]
        gram = offsets @ precision @ offsets.T * (1 + GRAM_REGULARISATION * np.eye(4))
        weights = np.linalg.solve(gram, np.ones(4))
        assert distances[row] == pytest.approx(1 / weights.sum(), rel=1e-4)
        residual = weights @ offsets / weights.sum()
        np.testing.assert_allclose(
            contributions[row, observed_indices], residual * (precision @ residual), atol=1e-4
        )
