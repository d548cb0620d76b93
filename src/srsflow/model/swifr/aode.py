"""SWIF(r)'s averaged one-dependence estimator (AODE): class likelihoods from the fitted mixtures (Eq 1)."""

import math
from collections.abc import Mapping
from functools import cache, cached_property, partial
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from srsflow.model.interface import ClassScores, ScoringOptions, ShapleyExplanation
from srsflow.model.shapley import explain_log_odds
from srsflow.model.swifr.density import add_log_factors, compute_subset_likelihoods
from srsflow.model.swifr.em import COV, MEAN_X, MEAN_Y, VAR_X, VAR_Y, WEIGHT
from srsflow.model.swifr.fitting import MixtureKey
from srsflow.model.swifr.frequencies import compute_expected_conditionals, expand_level_pair
from srsflow.numerics.log_sum_exp import compute_log_sum_exp
from srsflow.utils.parallel import map_in_threads

ROWS_PER_TASK = 8192


class Aode:
    """The mixtures of all classes. Implements both `Classifier` and `Density`."""

    def __init__(
        self, mixtures: Mapping[MixtureKey, np.ndarray], bic: Mapping[MixtureKey, list[float]] | None = None
    ) -> None:
        self.mixtures, self.bic = mixtures, bic or {}
        last_class, _, last_attribute = max(mixtures)
        self.class_count, self.attribute_count = last_class + 1, last_attribute + 1
        pairs = list(combinations_with_replacement(range(self.attribute_count), 2))
        by_class = [[mixtures[c, i, j] for i, j in pairs] for c in range(self.class_count)]
        self._packed = [
            (np.concatenate(class_mixtures), np.cumsum([0, *map(len, class_mixtures)]))
            for class_mixtures in by_class
        ]

    @property
    def density(self) -> Self:
        return self

    @property
    def class_frequencies(self) -> None:
        return None

    def compute_log_factors(
        self, values: np.ndarray, c: int, formula: str = "exact", summed: bool = False
    ) -> np.ndarray:
        """Return the log factors of `values` (rows, attributes) in class `c`, of shape (attributes, attributes, rows).

        `formula` selects the conditional density. If `summed`, the first axis is summed, which gives the terms
        log T(c, j) of Eq 1, of shape (attributes, rows).
        """
        factors = np.zeros((1 if summed else self.attribute_count, self.attribute_count, len(values)))
        # Copy to one memory layout and writability, so that the kernel is compiled once.
        add_log_factors(
            np.array(values, dtype=np.float64, order="C"), *self._packed[c], formula == "exact", factors
        )
        return factors[0] if summed else factors

    def compute_scores(
        self, values: np.ndarray, formula: str = "exact", threads: int | None = 1
    ) -> ClassScores:
        """Return the `ClassScores` of `values` (rows, attributes), using `threads` threads.

        `formula` applies to the log-likelihood and the SRS. Conformity always uses the exact formula.
        """
        (log_likelihood, conformity), srs = (
            np.empty((2, self.class_count, len(values))),
            np.empty(len(values)),
        )

        def score_rows(start: int) -> None:
            rows = slice(start, start + ROWS_PER_TASK)
            observed_mask = ~np.isnan(values[rows].T)
            parent_counts = observed_mask.sum(axis=0)
            for c in range(self.class_count):
                terms = self.compute_log_factors(values[rows], c, summed=True)
                # Conformity is the mean of the log terms. The likelihood is dominated by its largest term, so it
                # misses a violated correlation unless every parent's term includes that pair.
                conformity[c, rows] = (terms * observed_mask).sum(axis=0) / np.maximum(parent_counts, 1)
                if formula == "exact":
                    log_likelihood[c, rows] = compute_log_sum_exp(terms)
                else:  # the original SWIF(r) also halves each likelihood
                    terms = self.compute_log_factors(values[rows], c, formula, summed=True)
                    log_likelihood[c, rows] = compute_log_sum_exp(terms) - math.log(2)
            srs[rows] = np.where(parent_counts, log_likelihood[:, rows].max(axis=0) / math.log(10), np.nan)

        map_in_threads(score_rows, range(0, len(values), ROWS_PER_TASK), threads)
        return ClassScores(log_likelihood, conformity, srs)

    def explain_prediction(
        self, values: np.ndarray, priors: np.ndarray, options: ScoringOptions, threads: int | None = 1
    ) -> ShapleyExplanation:
        """Return the Shapley values of the predicted class's log odds for `values` (rows, attributes).

        `priors` has shape (classes,), `options` gives the formula and the seed, and `threads` is the thread count.
        """
        log_likelihood = partial(self.compute_subset_likelihoods, formula=options.formula)
        return explain_log_odds(log_likelihood, values, priors, options.seed, threads)

    def compute_subset_likelihoods(
        self, values: np.ndarray, subsets: np.ndarray, formula: str = "exact"
    ) -> np.ndarray:
        """Return the log-likelihoods under `formula` of `values` (rows, attributes) restricted to each of `subsets`.

        `subsets` is a mask of shape (subsets, attributes). The result has shape (classes, subsets, rows).
        """
        factors = (self.compute_log_factors(values, c, formula) for c in range(self.class_count))
        return np.array([compute_subset_likelihoods(class_factors, subsets) for class_factors in factors])

    def select_attributes(self, attribute_indices: list[int]) -> Aode:
        """Return the model restricted to `attribute_indices`, which must be ascending."""
        pairs = list(combinations_with_replacement(enumerate(attribute_indices), 2))
        return Aode(
            {(c, a, b): self.mixtures[c, i, j] for c in range(self.class_count) for (a, i), (b, j) in pairs}
        )

    def expand_mixture(self, class_index: int, i: int, j: int) -> np.ndarray:
        """Return the mixture of attributes `i` <= `j` in class `class_index`, with every level combination listed."""
        if self._is_level_pair(i, j):
            return expand_level_pair(
                self.mixtures[class_index, i, j],
                self.mixtures[class_index, i, i],
                self.mixtures[class_index, j, j],
            )
        return self.mixtures[class_index, i, j]

    def _is_level_pair(self, i: int, j: int) -> bool:
        return i != j and self.mixtures[0, i, i][0, VAR_X] == self.mixtures[0, j, j][0, VAR_X] == 0

    @cached_property
    def expected_log_factors(self) -> np.ndarray:
        """The mean log factors under each class's mixtures, of shape (classes, attributes, attributes)."""
        expected = np.empty((self.class_count, self.attribute_count, self.attribute_count))
        for (c, i, j), mixture in self.mixtures.items():
            if self._is_level_pair(i, j):
                expected[c, i, j], expected[c, j, i] = compute_expected_conditionals(
                    mixture, self.mixtures[c, i, i], self.mixtures[c, j, j]
                )
                continue
            column = mixture.T[:, :, np.newaxis]
            u, v, node_weights = _build_quadrature_grid(
                mixture[0, VAR_X] > 0, mixture[0, VAR_Y] > 0 or i == j
            )
            x = np.sqrt(column[VAR_X]) * u
            points = [column[MEAN_X] + x]
            if i != j:
                slope = column[COV] / np.where(column[VAR_X] > 0, column[VAR_X], 1)
                points.append(column[MEAN_Y] + slope * x + np.sqrt(column[VAR_Y] - slope * column[COV]) * v)
            pair_mixtures = [self.mixtures[c, i, i], mixture, self.mixtures[c, j, j]] if i != j else [mixture]
            factors = np.zeros((len(points), len(points), x.size))
            offsets = np.cumsum([0, *map(len, pair_mixtures)])
            add_log_factors(
                np.stack(points, -1).reshape(x.size, -1),
                np.concatenate(pair_mixtures),
                offsets,
                True,
                factors,
            )
            means = factors @ (column[WEIGHT] * node_weights).ravel()
            expected[c, i, j], expected[c, j, i] = means[0, -1], means[-1, 0]
        return expected


@cache
def _build_quadrature_grid(x_varies: bool, y_varies: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the Gauss-Hermite nodes along two axes, and their weights. A categorical axis has one node."""
    (u, u_weights), (v, v_weights) = (
        np.polynomial.hermite_e.hermegauss(5 if varies else 1) for varies in (x_varies, y_varies)
    )
    return (
        np.repeat(u, len(v)),
        np.tile(v, len(u)),
        np.outer(u_weights, v_weights).ravel() / (u_weights.sum() * v_weights.sum()),
    )
