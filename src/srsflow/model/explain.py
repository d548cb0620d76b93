"""Shapley explanations of a row's reliability and of its predicted class."""

import math

import numpy as np
import pandas as pd

from srsflow.model.fitted_model import EncodedTable, FittedModel, Priors
from srsflow.model.interface import Density, compute_expected_conformity
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.shapley import CELLS_PER_TASK
from srsflow.utils.parallel import map_in_threads

# In log10: the typicality of an unseen level, relative to the row's least typical other attribute.
UNSEEN_LEVEL_PENALTY = -3


def explain_typicality(
    density: Density,
    values: np.ndarray,
    unseen_level_mask: np.ndarray,
    class_indices: np.ndarray,
    threads: int | None = 1,
) -> np.ndarray:
    """Return each attribute's Shapley value in a row's conformity minus the class mean, in log10.

    `values`, `unseen_level_mask` and the result have shape (rows, attributes). `class_indices` has each row's
    class in `density`. `threads=None` uses all cores.
    """
    row_observed_mask = ~np.isnan(values)
    contributions = np.empty(values.shape)
    task_row_count = max(CELLS_PER_TASK // values.shape[1] ** 2, 1)

    def explain_rows(start: int) -> None:
        for c, expected in enumerate(density.expected_log_factors):
            rows = start + np.flatnonzero(class_indices[start : start + task_row_count] == c)
            observed_mask = row_observed_mask[rows].T
            excess = density.compute_log_factors(values[rows], c) - expected[:, :, np.newaxis]
            contributions[rows] = _compute_mean_game_shapley_values(
                excess * (observed_mask[:, np.newaxis] & observed_mask), observed_mask
            ).T

    map_in_threads(explain_rows, range(0, len(values), task_row_count), threads)
    contributions /= math.log(10)
    if unseen_level_mask.any():
        contributions += unseen_level_mask * (contributions.min(axis=1, keepdims=True) + UNSEEN_LEVEL_PENALTY)
    return contributions


def explain_reliability(
    model: FittedModel, encoded: EncodedTable, class_indices: np.ndarray, threads: int | None = 1
) -> np.ndarray:
    """Return `explain_typicality` of the `encoded` rows, plus the nearest-neighbour term if `model` has one.

    `class_indices` has each row's class. The result has shape (rows, attributes) and does not depend on `threads`.
    """
    contributions = explain_typicality(
        model.classifier.density, encoded.matrix, encoded.unseen_level_mask, class_indices, threads
    )
    for c, combined_score in enumerate(
        model.calibration_set.combined_scores if model.calibration_set else ()
    ):
        if combined_score is not None and (rows := class_indices == c).any():
            contributions[rows] += combined_score.compute_typicality(encoded.matrix[rows])
    return contributions


def _compute_mean_game_shapley_values(factors: np.ndarray, observed_mask: np.ndarray) -> np.ndarray:
    """Return the exact Shapley values of v(S) = sum of factors[i, j] over i and j in S, divided by |S|.

    By linearity each factor is a separate game, with value 1 / m for m players. Averaged over permutations, the
    attribute of a marginal receives H(m) / m, and each attribute of a conditional (m - H(m)) / (m (m - 1)), where
    H is the harmonic number. The remainder is divided equally among the other players.
    """
    m = np.maximum(observed_mask.sum(axis=0), 1)
    harmonic = np.cumsum(1 / np.arange(1, len(observed_mask) + 1))[m - 1]
    marginal = np.einsum("iin->in", factors)
    conditional = factors.sum(axis=0) + factors.sum(axis=1) - 2 * marginal
    marginal_weight, conditional_weight = harmonic / m, (m - harmonic) / (m * np.maximum(m - 1, 1))
    other_marginal_weight, other_conditional_weight = (
        (1 / m - marginal_weight) / np.maximum(m - 1, 1),
        (1 / m - 2 * conditional_weight) / np.maximum(m - 2, 1),
    )
    return observed_mask * (
        marginal_weight * marginal
        + other_marginal_weight * (marginal.sum(axis=0) - marginal)
        + conditional_weight * conditional
        + other_conditional_weight * (conditional.sum(axis=0) / 2 - conditional)
    )


def explanation_table(
    model: FittedModel,
    values: pd.DataFrame | np.ndarray,
    *,
    priors: Priors = None,
    formula: str | None = None,
    alpha: float | None = None,
    seed: int | None = None,
    check_table: bool = True,
    threads: int | None = None,
) -> pd.DataFrame:
    """Return the result columns of `srsflow explain` for each row of `values`: scores, then explanations.

    `priors`, `formula`, `alpha` and `seed` override the options of `model` unless None. `threads=None` uses all cores.
    `check_table` is as in `FittedModel.score_table`.
    """
    model = model.replace_options(priors, formula, alpha, seed)
    encoded, density = model.encode_table(values), model.classifier.density
    matrix, missing_mask, unseen_level_mask = encoded
    class_names, attributes = np.array(model.classes, dtype=object), np.array(model.attributes, dtype=object)
    scores = model.compute_scores(matrix, threads)
    typicality_contributions = explain_reliability(
        model, encoded, model.compute_probabilities(scores).argmax(axis=0), threads
    )
    typicality = scores.conformity - compute_expected_conformity(density, ~np.isnan(matrix))
    columns = {
        "nearest_class": class_names[typicality.argmax(axis=0)],
        "least_typical": attributes[
            np.where(np.isnan(matrix) & ~unseen_level_mask, np.inf, typicality_contributions).argmin(axis=1)
        ],
        "typicality": typicality_contributions.sum(axis=1),
        **{
            f"typicality({name})": contribution
            for name, contribution in zip(attributes, typicality_contributions.T, strict=True)
        },
    }
    if isinstance(model.classifier, PanelClassifier):
        explanation = model.classifier.explain_prediction(
            matrix, model.get_prior_vector(), model.options, threads
        )
        columns |= {
            "shap_unit": np.full(
                len(matrix), model.classifier.describe_shap_unit(model.classes), dtype=object
            ),
            "shap_output": explanation.total,
            "shap_base": explanation.base_value,
            **{
                f"shap({name})": contribution
                for name, contribution in zip(attributes, explanation.contributions.T, strict=True)
            },
        }
    elif (model.get_prior_vector() > 0).sum() > 1:
        explanation = model.classifier.explain_prediction(
            matrix, model.get_prior_vector(), model.options, threads
        )
        columns |= {
            "log_odds": explanation.total,
            "prior_log_odds": explanation.base_value,
            **{
                f"log_odds({name})": contribution
                for name, contribution in zip(attributes, explanation.contributions.T, strict=True)
            },
            "log_odds_error": explanation.standard_error,
        }
        if explanation.runner_up_class is not None:
            runner_up_names = pd.array(class_names[explanation.runner_up_class], dtype="str")
            columns |= {
                "log_odds_gaps": explanation.imputed_contribution,
                "log_odds_remainder": explanation.clipping_remainder,
                "runner_up": runner_up_names,
            }
    table = pd.DataFrame(columns).astype({"nearest_class": "str", "least_typical": "str"})
    table.loc[missing_mask.all(axis=1)] = np.nan
    score_table = model.score_table(values, check_table=check_table, threads=threads)
    return pd.concat([score_table, table.set_axis(score_table.index)], axis=1)
