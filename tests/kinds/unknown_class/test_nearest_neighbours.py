import numpy as np
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import nan_euclidean_distances

from srsflow.kinds.unknown_class.nearest_neighbours import query_nearest_neighbours


def test_query_nearest_neighbours_matches_scikit_learn(make_gaussian_dataset):
    training, rows = (make_gaussian_dataset([n], 6, missing=0.2, seed=n).values.to_numpy() for n in (80, 40))
    distances, imputed = query_nearest_neighbours(rows, training)
    np.testing.assert_allclose(
        distances, np.sort(nan_euclidean_distances(rows, training))[:, :3].mean(axis=1)
    )
    np.testing.assert_allclose(imputed, KNNImputer().fit(training).transform(rows))
