"""The result tables of the kind `missingness`."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from srsflow.evaluation.bootstrap import compute_mean_with_interval
from srsflow.evaluation.feature_selection import resolve_names
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import compute_mean_roc_auc, get_class_probabilities, stack_tables
from srsflow.evaluation.splits import encode_groups, factorize_values
from srsflow.kinds.common.training import get_model_path
from srsflow.kinds.missingness.kind import drop_noise_attributes, get_noise_attributes
from srsflow.kinds.missingness.settings import Settings
from srsflow.kinds.missingness.summary import ALL_CLASSES
from srsflow.model.fitted_model import FittedModel
from srsflow.model.serialization import load_model
from srsflow.model.training import train_model
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

MEASURES = ["SRS", "SRS_rescaled", "reliability", "flagged", "undecided", "accuracy"]


@dataclass(frozen=True)
class FittedFold:
    model: FittedModel
    train_indices: np.ndarray
    test_indices: np.ndarray
    seed: int


def build_result_tables(
    data: Dataset, split: pd.DataFrame, settings: Settings, model_directory: str, threads: int
) -> dict[str, pd.DataFrame]:
    """Return the result tables by file stem, and for the figure each row's scores (`points`) and their `means`.

    Evaluates the fits of `split`, loaded from `model_directory`, on `data` with `settings`, in `threads` threads.
    """
    seed, rows = settings.seed, split.groupby(["fit", "set"])["row"]
    folds = [
        FittedFold(
            load_model(get_model_path(model_directory, fit)),
            rows.get_group((fit, "train")).to_numpy(),
            rows.get_group((fit, "test")).to_numpy(),
            derive_seed(seed, "train", fit),
        )
        for fit in split["fit"].unique()
    ]
    groups = encode_groups(compute_split_groups(drop_noise_attributes(data)), len(data.frame))
    points = run_removal_experiment(data, folds, settings, threads)
    means = stack_tables(
        {name: _compute_measure_means(part, data, groups, seed) for name, part in points.items()}, "removed"
    )
    effects = means.pivot_table("mean", ["class", "removed"], "measure", dropna=False, sort=False)
    change = points["informative"][MEASURES] - points["noise"][MEASURES]
    return {
        "effects": effects.reset_index(),
        "contrasts": _compute_measure_means(change, data, groups, seed).rename(
            columns={"mean": "difference"}
        ),
        "costs": compute_removal_costs(data, folds, groups, settings),
        "points": stack_tables(points, "removed"),
        "means": means,
    }


def run_removal_experiment(
    data: Dataset, folds: list[FittedFold], settings: Settings, threads: int
) -> dict[str, pd.DataFrame]:
    """Return the MEASURES of each row of `data`, keyed by what is masked: "nothing", "noise" or "informative".

    "informative" masks as many real attributes as there are noise attributes. `folds` are also retrained, in
    `threads` threads, on noise rescaled to `settings.rescaled_sd`.
    """
    noise_attributes, rescaled_values = get_noise_attributes(data), data.values.copy()
    rescaled_values[noise_attributes] *= settings.rescaled_sd / np.array(
        settings.noise_sd[: len(noise_attributes)]
    )
    rescaled_folds = [
        _retrain_fold(fold, rescaled_values, data.labels, settings.max_components, threads) for fold in folds
    ]
    masks = {
        "nothing": np.zeros(rescaled_values.shape, bool),
        "noise": np.broadcast_to(rescaled_values.columns.isin(noise_attributes), rescaled_values.shape),
        "informative": _draw_informative_mask(data, folds, derive_seed(settings.seed, "removal")),
    }
    points = {}
    for removed, mask in masks.items():
        scores = _score_out_of_fold(folds, data.values.mask(mask))
        points[removed] = pd.DataFrame(
            {
                "class": data.labels,
                "SRS": scores["SRS"],
                "SRS_rescaled": _score_out_of_fold(rescaled_folds, rescaled_values.mask(mask))["SRS"],
                "reliability": scores["reliability"],
                "flagged": (~scores["reliable"].fillna(True)).astype(float),
                "undecided": scores["reliable"].isna().astype(float),
                "accuracy": (scores["predicted"] == data.labels).astype(float),
            }
        )
    return points


def compute_removal_costs(
    data: Dataset, folds: list[FittedFold], groups: np.ndarray, settings: Settings
) -> pd.DataFrame:
    """Return the loss of balanced accuracy and ROC AUC from masking each attribute, and each set of `settings.lose`.

    `folds` score the rows of `data`. The bootstrap resamples `groups`, of shape (rows,).
    """
    real_attributes = drop_noise_attributes(data).attributes
    used_attributes = {name for fold in folds for name in fold.model.attributes}
    attribute_sets = [[name] for name in real_attributes if name in used_attributes] + [
        resolve_names(names, real_attributes, "lose") for names in settings.lose
    ]
    # Reliability is not needed here.
    uncalibrated_folds = [replace(fold, model=replace(fold.model, calibration_set=None)) for fold in folds]

    def evaluate_without(names: list[str]) -> tuple[np.ndarray, float]:
        scores = _score_out_of_fold(
            uncalibrated_folds,
            data.values.assign(**dict.fromkeys(names + get_noise_attributes(data), np.nan)),
        )
        weighted_correct = _apply_class_weights((scores["predicted"] == data.labels).to_numpy(), data.labels)
        return weighted_correct, compute_mean_roc_auc(
            data.labels, get_class_probabilities(scores, data.classes)
        )

    max_weight = _apply_class_weights(np.ones(len(data.labels)), data.labels).max()
    (baseline_correct, baseline_auc), records = evaluate_without([]), []
    for names in dict.fromkeys(map(tuple, attribute_sets)):
        masked_correct, auc = evaluate_without(list(names))
        loss = compute_mean_with_interval(
            baseline_correct - masked_correct,
            groups,
            settings.seed,
            data.labels,
            bounds=(-max_weight, max_weight),
        )
        records.append((" + ".join(names), masked_correct.mean(), *loss, auc, baseline_auc - auc))
    columns = ["lost", "balanced_accuracy", "loss", "low", "high", "roc_auc", "roc_auc_loss"]
    return pd.DataFrame(records, columns=columns).sort_values(["loss", "roc_auc_loss"], ascending=False)


def _score_out_of_fold(folds: list[FittedFold], values: pd.DataFrame) -> pd.DataFrame:
    """Return each row's scores from the model that was not trained on it."""
    return pd.concat(
        [fold.model.score_table(values.iloc[fold.test_indices], assess_trust=False) for fold in folds]
    ).sort_index()


def _retrain_fold(
    fold: FittedFold, values: pd.DataFrame, labels: np.ndarray, max_components: int, threads: int
) -> FittedFold:
    """Retrain with the same rows, seed and component counts. BIC selection is invariant to the units."""
    classes, names, aode = fold.model.classes, fold.model.attributes, fold.model.aode
    component_counts = {(classes[c], names[i], names[j]): len(aode.mixtures[c, i, j]) for c, i, j in aode.bic}
    model = train_model(
        values[fold.model.attributes].iloc[fold.train_indices],
        labels[fold.train_indices],
        classes=fold.model.classes,
        max_components=max_components,
        component_counts=component_counts,
        calibrate=False,
        seed=fold.seed,
        threads=threads,
    )
    return replace(fold, model=replace(model, options=fold.model.options))


def _draw_informative_mask(data: Dataset, folds: list[FittedFold], seed: int) -> np.ndarray:
    """Return a mask with one random value per noise attribute in each row, among the real attributes of its model."""
    noise_attributes, eligible_mask = get_noise_attributes(data), data.values.notna().to_numpy(copy=True)
    for fold in folds:
        eligible_mask[fold.test_indices] &= np.isin(
            data.attributes, [name for name in fold.model.attributes if name not in noise_attributes]
        )
    random_keys = np.where(eligible_mask, np.random.default_rng(seed).random(eligible_mask.shape), np.inf)
    return eligible_mask & (random_keys <= np.sort(random_keys, axis=1)[:, [len(noise_attributes) - 1]])


def _apply_class_weights(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weight `values` so that their mean is the mean of the class means."""
    label_codes = factorize_values(labels)
    return values * len(label_codes) / (label_codes.max() + 1) / np.bincount(label_codes)[label_codes]


def _compute_measure_means(
    points: pd.DataFrame, data: Dataset, groups: np.ndarray, seed: int
) -> pd.DataFrame:
    """Return each measure's `mean`, `low` and `high`, overall and by class."""
    labels, means = data.labels, []
    subsets = {ALL_CLASSES: np.ones(len(labels), bool)} | {name: labels == name for name in data.classes}
    for (name, subset), measure in product(subsets.items(), MEASURES):
        if (mask := subset & points[measure].notna().to_numpy()).any():
            values = points[measure].to_numpy()[mask]
            if measure == "accuracy":
                weights = _apply_class_weights(np.ones(len(values)), labels[mask])
                estimate = compute_mean_with_interval(
                    values * weights, groups[mask], seed, labels[mask], bounds=(0, weights.max())
                )
            else:
                estimate = compute_mean_with_interval(values, groups[mask], seed)
            means.append((name, measure, *estimate))
    return pd.DataFrame(means, columns=["class", "measure", "mean", "low", "high"])
