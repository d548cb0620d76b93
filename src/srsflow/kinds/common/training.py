"""Training and scoring of the fits that a kind's `split_dataset` defines, shared by all kinds."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.model.serialization import load_model, save_model
from srsflow.model.training import train_model
from srsflow.tables.dataset import Dataset
from srsflow.utils.parallel import map_in_threads
from srsflow.utils.seeds import derive_seed

log = logging.getLogger(__name__)


def get_model_path(model_directory: str | Path, fit: str) -> Path:
    """Return the path of the model named `fit` in `model_directory`."""
    return Path(model_directory, fit, "model.json")


def train_fits(
    data: Dataset,
    split: pd.DataFrame,
    kind: AnalysisKind,
    settings: AnalysisSettings,
    model_directory: str,
    threads: int,
) -> None:
    """Train a model on the rows of `data` for each fit of `split`, and save it in `model_directory`.

    `kind` and `settings` determine the classifier, attributes and priors. Uses `threads` threads.
    """
    fits = list(split[split["set"] == "train"].groupby("fit", sort=False, observed=True)["row"])
    priors = settings.priors or kind.get_default_priors(data.classes)
    classifier = kind.get_classifier_name(settings)
    log.info("Priors: %s.", priors or ("equal" if classifier == "swifr" else "as in training"))
    parallelise_fits = len(fits) >= 4 * threads  # otherwise parallelise over the mixtures of each fit

    def train_fit(item: tuple[str, pd.Series]) -> None:
        fit, rows = item
        training = data.select_rows(rows.to_numpy())
        training_classes, observed_mask = set(training.labels), training.frame.notna().any()

        def select_attributes(rows: np.ndarray) -> list[str]:
            return [
                name
                for name in kind.select_attributes(training.select_rows(rows), settings)
                if observed_mask[name]
            ]

        model = train_model(
            training.frame,
            training.labels,
            classifier=classifier,
            classes=[name for name in data.classes if name in training_classes],
            groups=compute_split_groups(training),  # keeps duplicates in one calibration fold
            select_attributes=select_attributes,
            max_components=settings.max_components,
            calibrate=kind.is_calibrated,
            missing_codes=data.missing_codes,
            limits=data.limits,
            mode=data.mode,
            seed=derive_seed(settings.seed, "train", fit),
            threads=1 if parallelise_fits else threads,
        )
        model = model.record_group_column(data.group)
        fit_priors = drop_class_priors(priors, set(data.classes) - training_classes)
        save_model(
            model.replace_options(fit_priors, settings.formula, settings.alpha, max_error=settings.max_error),
            get_model_path(model_directory, fit),
        )

    map_in_threads(train_fit, fits, threads if parallelise_fits else 1, "Training")
    log.info("Trained %d models.", len(fits))


def drop_class_priors(
    priors: Mapping[str, float] | None, unseen_classes: set[str]
) -> dict[str, float] | None:
    """Return `priors` without `unseen_classes`, renormalised to sum to 1. None is returned unchanged."""
    if priors is None:
        return None
    remaining_probability = 1 - sum(priors.get(name, 0) for name in unseen_classes)
    return {
        name: prior / remaining_probability for name, prior in priors.items() if name not in unseen_classes
    }


def score_fits(
    data: Dataset, split: pd.DataFrame, kind: AnalysisKind, model_directory: str, threads: int
) -> pd.DataFrame:
    """Return the non-training rows of `split`, with the scores of the corresponding rows of `data`.

    Each fit of `kind` is loaded from `model_directory`. Uses `threads` threads.
    """
    parts = []
    for fit, rows in split[split["set"] != "train"].groupby("fit", sort=False, observed=True):
        model = replace(load_model(get_model_path(model_directory, fit)), threshold_warnings_enabled=False)
        if not kind.is_calibrated:
            model = replace(model, uncalibrated_reason="")
        scores = model.score_table(
            data.frame[model.attributes].iloc[rows["row"]], check_table=False, threads=threads
        )
        parts.append(pd.concat([rows.reset_index(drop=True), scores.reset_index(drop=True)], axis=1))
    return pd.concat(parts, ignore_index=True)


def find_largest_fit(data: Dataset, split: pd.DataFrame) -> tuple[str, Dataset]:
    """Return the name and the training rows of the fit of `split` with the most observed values in `data`."""
    training = split[split["set"] == "train"]
    values = data.values.notna().sum(axis=1).to_numpy()[training["row"]]
    fit = training.assign(values=values).groupby("fit", sort=False, observed=True)["values"].sum().idxmax()
    return fit, data.select_rows(training.loc[training["fit"] == fit, "row"].to_numpy())
