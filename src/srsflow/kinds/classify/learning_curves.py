"""Learning and validation curves: training and validation ROC AUC as a function of one parameter."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.evaluation.feature_selection import rank_attributes
from srsflow.evaluation.metrics import compute_mean_roc_auc
from srsflow.evaluation.splits import subsample_rows
from srsflow.kinds.classify.settings import Settings
from srsflow.kinds.common.training import get_model_path
from srsflow.model.fitted_model import FittedModel
from srsflow.model.serialization import load_model
from srsflow.model.training import train_model
from srsflow.tables.dataset import Dataset
from srsflow.utils.parallel import map_in_threads
from srsflow.utils.seeds import derive_seed

log = logging.getLogger(__name__)

MAX_FOLD_COUNT, LARGE_TABLE_FOLD_COUNT = 5, 3  # the variance between folds is low on a large table
MAX_CURVE_ROWS_PER_CLASS = 2000  # for training in the validation curves, and for scoring
MAX_REFIT_ROWS = 20_000  # the last point of the learning curve reuses the fold's model
COMPONENT_COUNTS = (1, 2, 3, 5)
ATTRIBUTE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)


class CurvePointParameters(NamedTuple):
    attribute_count: int
    max_components: int
    row_fraction: float = 1  # of the fold's training rows
    max_rows_per_class: float = np.inf


def plan_curve_points(
    class_row_counts: np.ndarray, full_parameters: CurvePointParameters
) -> dict[tuple[str, int], CurvePointParameters]:
    """Return the training parameters of each point, keyed by (varied parameter, value).

    `class_row_counts`, (classes,), are a fold's training rows; `full_parameters` are those of the fold's model.
    """
    row_count = round(class_row_counts.sum())
    min_size, max_size = (
        max(5 * len(class_row_counts), row_count // 100),
        min(0.6 * row_count, MAX_REFIT_ROWS),
    )
    sizes = np.geomspace(min(min_size, max_size / 2), max_size, 4).round().astype(int).tolist()
    subsampled_parameters = (
        full_parameters._replace(max_rows_per_class=MAX_CURVE_ROWS_PER_CLASS)
        if class_row_counts.max() > MAX_CURVE_ROWS_PER_CLASS
        else full_parameters
    )
    return (
        {
            ("rows", size): full_parameters._replace(row_fraction=size / row_count)
            for size in [*sizes, row_count]
        }
        | {
            ("components", count): subsampled_parameters._replace(max_components=count)
            for count in _truncate_steps(full_parameters.max_components, COMPONENT_COUNTS)
        }
        | {
            ("attributes", count): subsampled_parameters._replace(attribute_count=count)
            for count in _truncate_steps(full_parameters.attribute_count, ATTRIBUTE_COUNTS)
        }
    )


def _truncate_steps(maximum: int, steps: tuple[int, ...]) -> list[int]:
    return [*(step for step in steps if step < maximum), maximum]


def compute_learning_curves(
    data: Dataset, split: pd.DataFrame, settings: Settings, model_directory: str, threads: int
) -> pd.DataFrame:
    """Return the training and validation ROC AUC of each point in each cross-validation fold of `split`.

    Refits on `data` with `settings` in `threads` threads, and loads the full models from `model_directory`.
    The test set is not used.
    """
    rows = split.groupby(["fit", "set"], sort=False)["row"]
    max_fold_count = LARGE_TABLE_FOLD_COUNT if len(data.frame) > MAX_CURVE_ROWS_PER_CLASS else MAX_FOLD_COUNT
    folds = split["fit"][split["set"] == "validation"].unique()[:max_fold_count]
    full_parameters = CurvePointParameters(
        min(len(data.attributes), settings.max_attributes), settings.max_components
    )
    training_indices = split["row"][split["fit"].isin(folds) & (split["set"] == "train")]
    points = plan_curve_points(
        pd.Series(data.labels[training_indices]).value_counts().to_numpy() / len(folds), full_parameters
    )

    def evaluate_fold(fold: str) -> list[tuple]:
        seed = derive_seed(settings.seed, "curves", fold)
        training, validation = (
            data.select_rows(rows.get_group((fold, name)).to_numpy()) for name in ("train", "validation")
        )
        auc_by_parameters = {}
        for parameters in set(points.values()):
            subsample = training.select_rows(
                subsample_rows(
                    training.labels,
                    fraction=parameters.row_fraction,
                    max_rows_per_class=parameters.max_rows_per_class,
                    seed=seed,
                )
            )
            try:
                model = (
                    load_model(get_model_path(model_directory, fold)).extract_swifr_member()
                    if parameters == full_parameters
                    else _train_curve_model(subsample, parameters, seed)
                )
            except InputError as error:  # a small subsample of a sparse table may have no usable attribute
                log.info("Skipped a curve point of %s. %s", fold, error)
                continue
            auc_by_parameters[parameters] = [
                _compute_auc(model, dataset, settings, seed) for dataset in (subsample, validation)
            ]
        return [
            (*point, fold, *auc_by_parameters[parameters])
            for point, parameters in points.items()
            if parameters in auc_by_parameters
        ]

    results = [
        row
        for subsample in map_in_threads(evaluate_fold, list(folds), threads, "Curves")
        for row in subsample
    ]
    return pd.DataFrame(results, columns=["varies", "value", "fold", "training", "validation"])


def _train_curve_model(subsample: Dataset, parameters: CurvePointParameters, seed: int) -> FittedModel:
    values = subsample.frame[rank_attributes(subsample)[: parameters.attribute_count]]
    return train_model(
        values,
        subsample.labels,
        max_components=parameters.max_components,
        calibrate=False,
        seed=seed,
        threads=1,
    )


def _compute_auc(model: FittedModel, data: Dataset, settings: Settings, seed: int) -> float:
    data = data.select_rows(
        subsample_rows(data.labels, max_rows_per_class=MAX_CURVE_ROWS_PER_CLASS, seed=seed)
    )
    model = model.replace_options(settings.priors, settings.formula)
    probabilities = model.compute_probabilities(model.compute_scores(model.encode_matrix(data.frame), 1)).T
    return compute_mean_roc_auc(data.labels, pd.DataFrame(probabilities, columns=model.classes))
