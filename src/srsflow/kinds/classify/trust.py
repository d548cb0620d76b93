"""Coverage and error rate of trusted predictions, and the predictions of individual ensemble members."""

import numpy as np
import pandas as pd

from srsflow.kinds.classify.names import ALL_CLASSES, MEMBER_DISPLAY_NAMES
from srsflow.kinds.common.training import get_model_path
from srsflow.model.ensemble.classifier import StackedEnsemble
from srsflow.model.interface import compute_posterior
from srsflow.model.serialization import load_model
from srsflow.numerics.proportions import estimate_proportion
from srsflow.tables.dataset import Dataset


def summarise_trusted_predictions(
    scores: pd.DataFrame,
    labels: np.ndarray,
    classes: list[str],
    groups: np.ndarray,
    variance_inflation: float = 1,
) -> pd.DataFrame:
    """Return the trusted fraction of `scores` and its error rate, overall and for each of `classes`.

    `labels` and `groups`, of shape (rows,), are the true classes and the group codes. `variance_inflation`
    multiplies the variance of the error rate.
    """
    trusted_mask, error_mask = (
        scores["trusted"].to_numpy(dtype=bool),
        scores["predicted"].to_numpy() != labels,
    )
    prediction_sets = scores["possible"].fillna(";".join(classes))  # a row without values excludes no class
    covered_mask = np.array(
        [f";{label};" in f";{names};" for label, names in zip(labels, prediction_sets, strict=True)]
    )
    records = []
    for name, class_mask in [
        (ALL_CLASSES, np.ones(len(labels), bool)),
        *((name, labels == name) for name in classes),
    ]:
        accepted_mask = class_mask & trusted_mask
        error = estimate_proportion(error_mask[accepted_mask], groups[accepted_mask], variance_inflation)
        counts = (
            class_mask.sum(),
            accepted_mask.sum(),
            accepted_mask.sum() / class_mask.sum(),
            (accepted_mask & error_mask).sum(),
        )
        records.append(
            (
                name,
                *counts,
                *error,
                (class_mask & error_mask & ~trusted_mask).sum(),
                covered_mask[class_mask].mean(),
            )
        )
    columns = [
        "class",
        "rows",
        "trusted",
        "share",
        "wrong",
        "error",
        "low",
        "high",
        "wrong_untrusted",
        "covered",
    ]
    return pd.DataFrame(records, columns=columns)


def count_rejection_reasons(scores: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    """Count the rows of `scores`, and their errors against `labels`, by `reason`, most frequent first."""
    error_mask = scores["predicted"] != labels
    table = error_mask.groupby(scores["reason"]).agg(rows="size", wrong="sum").drop("", errors="ignore")
    return table.sort_values("rows", ascending=False, kind="stable").reset_index()


def score_ensemble_members(data: Dataset, scores: pd.DataFrame, model_directory: str) -> list[pd.DataFrame]:
    """Return each ensemble member's predictions for the rows of `data` in `scores`, one table per fit and member.

    The fits are loaded from `model_directory`. Members use the ensemble's priors.
    """
    parts = []
    for fit, rows in scores.groupby("fit", sort=False):
        model = load_model(get_model_path(model_directory, fit))
        if isinstance(ensemble := model.classifier, StackedEnsemble):
            values, rows = model.encode_matrix(data.frame.iloc[rows["row"]]), rows[["fit", "set", "row"]]
            swifr_log_likelihood = model.aode.compute_scores(values, model.options.formula).log_likelihood
            for name, log_likelihood in zip(
                MEMBER_DISPLAY_NAMES,
                ensemble.compute_member_likelihoods(values, swifr_log_likelihood),
                strict=True,
            ):
                probability = pd.DataFrame(
                    compute_posterior(log_likelihood, model.get_prior_vector()).T, rows.index, model.classes
                )
                predictions = rows.assign(model=name, predicted=probability.idxmax(axis=1))
                parts.append(predictions.join(probability.rename(columns="P({})".format)))
    return parts
