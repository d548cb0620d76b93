"""Training of the explained model: feature panel, scaler, tree ensemble, and SWIF(r) for reliability."""

from dataclasses import replace

import numpy as np
import pandas as pd

from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.biomarkers.kind import MAIN_FIT
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix, build_matrix
from srsflow.kinds.biomarkers.study.feature_selection import FeaturePanel
from srsflow.kinds.biomarkers.study.performance import fit_storable_model, get_panel_size
from srsflow.kinds.biomarkers.study.protocol import (
    MAIN_SPLIT,
    NESTED_PROTOCOL,
    derive_model_seed,
    get_tuned_parameters,
)
from srsflow.kinds.biomarkers.study.pruning import PrunedEnsemble
from srsflow.model.fitted_model import FittedModel
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.training import train_model
from srsflow.numerics.folds import assign_calibration_folds
from srsflow.preprocessing.scaling import FeatureScaler
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed


def train_panel(
    data: Dataset, split: pd.DataFrame, tuning: pd.DataFrame, settings: Settings, threads: int
) -> FittedModel:
    """Train the explained model on the training samples of `split` in `data`, with the hyperparameters in `tuning`.

    The test samples are not used, so they give an unbiased evaluation. Uses `threads` threads.
    """
    matrix, tuned, family = (
        build_matrix(data, settings),
        get_tuned_parameters(tuning),
        settings.explained_family,
    )
    train_indices = split["row"][split["set"] == "train"].to_numpy()
    groups, seed = (
        compute_split_groups(data.select_rows(train_indices)),
        derive_seed(settings.seed, "train", MAIN_FIT),
    )
    parameters, model_seed = (
        tuned[MAIN_SPLIT, NESTED_PROTOCOL, family],
        derive_model_seed(settings, MAIN_SPLIT),
    )

    def fit_ensemble(row_mask: np.ndarray) -> tuple[FeaturePanel, PrunedEnsemble]:
        rows = train_indices[row_mask]
        panel = matrix.select_panel(rows, get_panel_size(tuned, MAIN_SPLIT))
        return panel, fit_storable_model(
            family, parameters, model_seed, panel, rows, matrix.labels, settings.method
        )

    # Select per fold: selection that includes the calibration samples would make new samples score as atypical.
    folds, all_rows_mask = (
        assign_calibration_folds(matrix.labels[train_indices], groups, seed),
        train_indices >= 0,
    )
    row_masks = [all_rows_mask, *(folds != fold for fold in np.unique(folds))]
    fits = {row_mask.tobytes(): fit_ensemble(row_mask) for row_mask in row_masks}
    panel, ensemble = fits[all_rows_mask.tobytes()]
    used_indices = np.unique(np.concatenate([fold_panel.column_indices for fold_panel, _ in fits.values()]))
    abundances, correction = matrix.values[:, used_indices], None
    if isinstance(matrix, DesignedMatrix):
        study_fit = matrix.fit_study(train_indices)
        abundances = matrix.correct_abundances(study_fit, np.searchsorted(matrix.retained, used_indices))
        correction = matrix.build_correction(study_fit, panel.column_indices, data.label)
    scaler = FeatureScaler.fit(abundances[train_indices], panel.scaler.input_scale)
    model = train_model(
        pd.DataFrame(
            scaler.scale_abundances(abundances[train_indices]), columns=matrix.feature_names[used_indices]
        ),
        data.labels[train_indices],
        classes=data.classes,
        groups=groups,
        select_attributes=lambda row_mask: list(
            matrix.feature_names[fits[row_mask.tobytes()][0].column_indices]
        ),
        binary_as_categorical=False,
        max_components=settings.max_components,
        seed=seed,
        threads=threads,
    )
    assert model.calibration_set is not None
    out_of_fold_probability = np.full((len(train_indices), *np.shape(ensemble.trees.offset)), np.nan)
    for fold in np.unique(folds):
        fold_panel, fold_ensemble = fits[(folds != fold).tobytes()]
        validation_values = fold_panel.X[train_indices[folds == fold]]
        out_of_fold_probability[folds == fold] = fold_ensemble.trees.predict_probability(validation_values)
    frequencies = np.bincount(matrix.labels[train_indices]) / len(train_indices)
    frequencies[0] = 1 - frequencies[1:].sum()  # as a model file of two classes gives it back
    classifier = PanelClassifier(
        model.aode, panel.scaler, ensemble.trees, frequencies, out_of_fold_probability, correction
    )
    input_names = set(correction.features if correction else model.attributes)

    def select_inputs(by_feature: dict) -> dict:
        return {name: value for name, value in by_feature.items() if name in input_names}

    options = replace(
        model.options,
        missing_codes=select_inputs(data.missing_codes),
        limits=select_inputs(data.limits),
        source_column_names=select_inputs(data.source_column_names),
    )
    model = replace(model, classifier=classifier, options=options)
    return model.replace_options(
        settings.priors or frequencies.tolist(),
        settings.formula,
        settings.alpha,
        max_error=settings.max_error,
    )
