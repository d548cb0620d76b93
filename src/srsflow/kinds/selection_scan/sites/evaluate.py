"""Evaluate the site classifier on simulations, against a baseline that uses only allele frequency."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from srsflow.evaluation.metrics import build_auc_table, build_curve_table, stack_tables
from srsflow.kinds.selection_scan.sites.prediction import compute_log_odds
from srsflow.popgen.names import BASELINE_LABEL, MATCHED_SPLIT, MODEL_LABEL, NEUTRAL, UNMATCHED_SPLIT
from srsflow.utils.seeds import derive_seed

MATCHES_PER_SITE = 20  # neutral sites for each selected one
BASELINE_BIN_COUNT = 20
FREQUENCY_BIN_EDGES = [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]


def sample_frequency_matches(
    requested: np.ndarray, available: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return indices into `available` of up to MATCHES_PER_SITE frequencies adjacent in rank to each of `requested`.

    Ties are broken with `rng`. The result is flat, and may repeat an index.
    """
    order = np.lexsort((rng.random(len(available)), available))
    first, last = (np.searchsorted(available[order], requested, side) for side in ("left", "right"))
    match_count = min(MATCHES_PER_SITE, len(available))
    start = np.clip(rng.integers(first, last + 1) - match_count // 2, 0, len(available) - match_count)
    return order[start[:, np.newaxis] + np.arange(match_count)].ravel()


def compute_baseline_score(training: pd.DataFrame, class_name: str, frequency: np.ndarray) -> np.ndarray:
    """Return the unnormalised likelihood ratio of `class_name` to neutral at each `frequency`.

    It is estimated from histograms of the derived allele frequencies in `training`.
    """

    def get_bin_indices(values: np.ndarray) -> np.ndarray:
        return np.minimum(values * BASELINE_BIN_COUNT, BASELINE_BIN_COUNT - 1).astype(int)

    selected, neutral = (
        np.bincount(
            get_bin_indices(training["daf"][training["class"] == label].to_numpy()),
            minlength=BASELINE_BIN_COUNT,
        )
        for label in (class_name, NEUTRAL)
    )
    return (selected / (neutral + 1))[get_bin_indices(frequency)]


def compute_roc_tables(
    training: pd.DataFrame, test: pd.DataFrame, classes: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the AUC and ROC curve tables of each selected class in `classes` (neutral first) on `test`.

    Each is compared with frequency-matched neutral sites, and with all of them. The baseline is fitted to `training`,
    and `seed` seeds the matching and the confidence intervals.
    """
    auc_tables, curves = {}, {}
    neutral = test[test["class"] == NEUTRAL]
    for class_name in classes[1:]:
        selected, rng = (
            test[test["class"] == class_name],
            np.random.default_rng(derive_seed(seed, class_name)),
        )
        matched = neutral.iloc[
            sample_frequency_matches(selected["daf"].to_numpy(), neutral["daf"].to_numpy(), rng)
        ]
        for split, negatives in {MATCHED_SPLIT: matched, UNMATCHED_SPLIT: neutral}.items():
            rows = pd.concat([selected, negatives])
            positive, groups = (rows["class"] == class_name).to_numpy(), rows["replicate"].to_numpy()
            baseline = compute_baseline_score(training, class_name, rows["daf"].to_numpy())
            for model, score in {
                MODEL_LABEL: compute_log_odds(rows, class_name),
                BASELINE_LABEL: baseline,
            }.items():
                auc_table = build_auc_table(positive, score, groups=groups, seed=seed)
                auc_tables[class_name, split, model] = auc_table[auc_table["metric"] == "roc_auc"]
                curves[class_name, split, model] = build_curve_table(positive, score).query("curve == 'roc'")
    return stack_tables(auc_tables, "class", "split", "model"), stack_tables(
        curves, "class", "split", "model"
    )


def compute_positive_rates(test: pd.DataFrame, priors: Mapping[str, float]) -> pd.DataFrame:
    """Return the fraction of `test` sites predicted as selected, by class and frequency, at `priors` and equal priors.

    This is the false positive rate for neutral sites, and the power for selected sites.
    """
    equal_prior_predictions = np.column_stack(
        [test[f"P({class_name})"] / prior for class_name, prior in priors.items()]
    ).argmax(axis=1)
    bins = pd.cut(test["daf"], FREQUENCY_BIN_EDGES, labels=False)
    rows = pd.DataFrame(
        {
            "class": test["class"],
            "daf_above": np.take(FREQUENCY_BIN_EDGES, bins),
            "daf_to": np.take(FREQUENCY_BIN_EDGES, bins + 1),
            "called": test["called"],
            "called_at_equal_priors": np.take(list(priors), equal_prior_predictions) != NEUTRAL,
        }
    ).groupby(["class", "daf_above", "daf_to"])
    table = pd.concat([rows.size().rename("sites"), rows.mean()], axis=1).reset_index()
    return table.sort_values("class", key=lambda names: names != NEUTRAL, kind="stable")
