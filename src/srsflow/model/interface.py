"""The classifier protocol that reliability, calibration, explanation and shift detection depend on.

`values` always has shape (rows, attributes), with NaN for a missing value and a level as its index.
Classes are identified by index.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from srsflow.model.settings import ModelSettings


@dataclass(frozen=True)
class ScoringOptions:
    """Options given to or inferred by training, which scoring reuses unless they are overridden."""

    priors: dict[str, float] | None = None  # None selects the classifier's default
    formula: str = ModelSettings.get_default("formula")
    alpha: float = ModelSettings.get_default("alpha")
    max_error: float = ModelSettings.get_default("max_error")
    seed: int = 0
    missing_codes: dict[str, list[str]] = field(
        default_factory=dict
    )  # by attribute, beyond the default codes
    limits: dict[str, list] = field(default_factory=dict)  # by attribute: substitutes for '< LOD' and similar
    # By attribute, where the column name in files differs from the attribute name.
    source_column_names: dict[str, str] = field(default_factory=dict)
    mode: str | None = None  # of the selection statistics in training, if unphased or unpolarised


class ClassScores(NamedTuple):
    log_likelihood: np.ndarray  # (classes, rows): free of priors, and up to a constant for each row
    conformity: np.ndarray  # (classes, rows): the sum of a row's factors over its number of attributes
    srs: np.ndarray  # Eq 2; NaN for a row without values


class ShapleyExplanation(NamedTuple):
    """For each row, `base_value`, the `contributions` and the optional terms sum to `total`."""

    base_value: np.ndarray
    total: np.ndarray
    contributions: np.ndarray  # (rows, attributes); 0 for a missing attribute
    standard_error: np.ndarray  # the largest standard error among a row's contributions; 0 if they are exact
    runner_up_class: np.ndarray | None = None  # the denominator of the odds; None for all other classes
    imputed_contribution: np.ndarray | None = None  # of the imputed values
    clipping_remainder: np.ndarray | None = None  # from clipping


class Density(Protocol):
    """Class-conditional densities in factorised form, so that any attribute can be masked."""

    def compute_log_factors(self, values: np.ndarray, c: int) -> np.ndarray:
        """Return the log factors of `values` in class `c`, of shape (attributes, attributes, rows).

        Entry [i, j] is log f(x_i | x_j), and entry [j, j] is log f(x_j).
        """

    @property
    def expected_log_factors(self) -> np.ndarray:
        """Each class's mean of each factor, as (classes, attributes, attributes)."""


class Classifier(Protocol):
    """A classifier fitted to all training rows, or to all but one fold."""

    @property
    def density(self) -> Density: ...

    @property
    def class_frequencies(self) -> np.ndarray | None:
        """The default priors. None means uniform."""

    def compute_scores(
        self, values: np.ndarray, formula: str = "exact", threads: int | None = 1
    ) -> ClassScores:
        """Score each row of `values` in each class. `formula` is one of FORMULAS; `threads=None` uses all cores."""

    def explain_prediction(
        self, values: np.ndarray, priors: np.ndarray, options: ScoringOptions, threads: int | None = 1
    ) -> ShapleyExplanation:
        """Return the Shapley values of the natural log odds of the most probable class of each row of `values`.

        `priors` has shape (classes,), `options` supplies the formula and the seed, and `threads=None` uses all cores.
        """


def compute_expected_conformity(density: Density, observed_mask: np.ndarray) -> np.ndarray:
    """Return each class's mean conformity under `density`, of shape (classes, rows).

    `observed_mask`, of shape (rows, attributes), selects the attributes. The result depends on their units exactly
    as a row's scores do, so the difference between the two is unit-invariant.
    """
    totals = [
        ((observed_mask @ expected) * observed_mask).sum(axis=1) for expected in density.expected_log_factors
    ]
    return np.array(totals) / np.maximum(observed_mask.sum(axis=1), 1)


def compute_log_joint(log_likelihood: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return `log_likelihood` + log(`priors`), of shape (classes, rows), up to a constant for each row."""
    positive_prior_mask = priors > 0
    # Subtracted first, or the priors would be lost in the rounding of an extreme outlier's log-likelihood.
    relative = log_likelihood - log_likelihood[positive_prior_mask].max(axis=0)
    return (
        relative + np.log(priors, where=positive_prior_mask, out=np.full(len(priors), -np.inf))[:, np.newaxis]
    )


def compute_posterior(log_likelihood: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the posterior (Eq 3) from `log_likelihood` and `priors`, of shape (classes, rows)."""
    joint = np.exp(compute_log_joint(log_likelihood, priors))
    return joint / joint.sum(axis=0)


def find_most_probable_class(probability: np.ndarray) -> np.ndarray:
    """Return `probability.argmax(axis=0)`, several times faster than numpy for few classes."""
    best_class, max_probability = np.zeros(probability.shape[1], np.int64), probability[0]
    for c in range(1, len(probability)):
        np.maximum(best_class, (probability[c] > max_probability) * np.uint8(c), out=best_class)
        max_probability = np.maximum(max_probability, probability[c])
    return best_class
