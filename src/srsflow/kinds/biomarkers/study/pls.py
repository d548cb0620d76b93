"""Partial least squares discriminant analysis, and its variable importance in projection."""

import warnings
from typing import Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cross_decomposition import PLSRegression

from srsflow.kinds.biomarkers.study.histogram_trees import encode_targets, squeeze_outputs


class PlsDa(ClassifierMixin, BaseEstimator):
    """PLS regression on class indicators. `n_components` is limited to the rank of the centred features.

    With more than two classes, coefficients and responses have a last axis of classes.
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit to `X`, (samples, features), and the class codes `y`."""
        targets = squeeze_outputs(encode_targets(y))
        self.classes_, self.mean_, self.target_mean_ = np.unique(y), X.mean(axis=0), targets.mean(axis=0)
        component_count = min(self.n_components, np.linalg.matrix_rank(X - self.mean_))
        with warnings.catch_warnings():  # once the classes are fitted exactly, further components are zero
            warnings.filterwarnings("ignore", "y residual is constant")
            warnings.filterwarnings(
                "ignore", "Maximum number of iterations"
            )  # between equally strong components
            self.pls_ = PLSRegression(component_count, scale=False).fit(X, targets)
        return self

    def compute_coefficients(self, component_count: int | None = None) -> np.ndarray:
        """Return the coefficients, (features,), of the first `component_count` components.

        They are independent of the later components.
        """
        return self.pls_.x_rotations_[:, :component_count] @ squeeze_outputs(
            self.pls_.y_loadings_.T[:component_count]
        )

    def predict_response(self, X: np.ndarray, component_count: int | None = None) -> np.ndarray:
        """Return the response for `X`, (samples,), from `component_count` components. Above 0.5 means positive."""
        # Sum by row so that equal rows get identical values, which a matrix product does not guarantee.
        return self.target_mean_ + self.compute_contributions(X, component_count).sum(axis=1)

    def compute_contributions(self, X: np.ndarray, component_count: int | None = None) -> np.ndarray:
        """Return each feature's term, its SHAP value, in the response of `component_count` components for `X`."""
        return np.einsum("ij,j...->ij...", X - self.mean_, self.compute_coefficients(component_count))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return probabilities for `X`, (samples, classes), from the logistic curve tangent to the response at 0.5.

        Clipping the response to [0, 1] would create ties.
        """
        if (response := self.predict_response(X)).ndim > 1:
            return softmax(len(self.classes_) * response, axis=1)
        log_odds = 4 * (response - 0.5)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the class code of each row of `X`."""
        return self.predict_proba(X).argmax(axis=1)

    @property
    def vip(self) -> np.ndarray:
        """Each feature's VIP: from its squared weights, averaged by each component's explained label variance."""
        explained_variance = (self.pls_.x_scores_**2).sum(axis=0) * (self.pls_.y_loadings_**2).sum(axis=0)
        squared_weights = self.pls_.x_weights_**2  # each column sums to 1
        return np.sqrt(len(squared_weights) * squared_weights @ explained_variance / explained_variance.sum())
