"""Train a model: select the usable attributes, fit the mixtures, and cross-validate for calibration."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.model.conformal.calibration_set import CalibrationSet
from srsflow.model.ensemble.fitting import EnsembleFold, fit_ensemble
from srsflow.model.fitted_model import FittedModel
from srsflow.model.interface import ScoringOptions
from srsflow.model.settings import ClassifierName, ModelSettings
from srsflow.model.swifr.aode import Aode
from srsflow.model.swifr.disclosure import encode_subjects
from srsflow.model.swifr.fitting import MixtureFit, MixtureKey, estimate_resolution, fit_mixtures
from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.numerics.folds import assign_calibration_folds
from srsflow.preprocessing.levels import CategoryLevels, encode_table, find_category_levels, is_numeric_column

log = logging.getLogger(__name__)

MAX_ATTRIBUTE_COUNT = 300
MAX_CLASS_COUNT = 200
MAX_MIXTURE_COUNT = 300_000  # one for each class and pair; this many take minutes and gigabytes
MAX_ABSOLUTE_VALUE = 1e60


@dataclass(frozen=True)
class _EncodedColumns:
    """The usable attributes, in numeric encoding."""

    names: list[str]
    levels: dict[str, CategoryLevels]
    matrix: np.ndarray
    min_standard_deviations: np.ndarray

    @classmethod
    def encode_usable_columns(
        cls, values: pd.DataFrame, groups: np.ndarray | None, binary_as_categorical: bool
    ) -> Self:
        levels = find_category_levels(values, groups, binary_as_categorical)
        values = values.drop(
            columns=[name for name, category_levels in levels.items() if len(category_levels.common) < 2]
        )
        levels = {name: category_levels for name, category_levels in levels.items() if name in values}
        matrix, _ = encode_table(values, levels)
        # At half the resolution, Gaussians on adjacent rounded values merge, so a spike does not raise the likelihood.
        min_standard_deviations = np.array([estimate_resolution(column) / 2 for column in matrix.T])
        usable_mask = (min_standard_deviations > 0) & ~np.array(
            [_is_disclosive(column) for column in matrix.T], dtype=bool
        )
        return cls(
            list(values.columns[usable_mask]),
            levels,
            np.ascontiguousarray(matrix[:, usable_mask]),
            min_standard_deviations[usable_mask],
        )

    @property
    def level_counts(self) -> np.ndarray:
        return np.array([len(self.levels[name].common) if name in self.levels else 0 for name in self.names])

    def replace_columns(self, names: list[str], replacements: Self) -> Self:
        """Return a copy in which the first of `names` are replaced by the columns of `replacements`."""
        result = type(self)(
            self.names.copy(),
            self.levels | replacements.levels,
            self.matrix.copy(),
            self.min_standard_deviations.copy(),
        )
        for index, name in enumerate(names[: len(replacements.names)]):
            target_index = self.names.index(name)
            result.names[target_index], result.min_standard_deviations[target_index] = (
                replacements.names[index],
                replacements.min_standard_deviations[index],
            )
            result.matrix[:, target_index] = replacements.matrix[:, index]
        return result


def _is_disclosive(column: np.ndarray) -> bool:
    """Return whether all but one or two rows have the same value, or all but a few are missing.

    The mean and variance would disclose the remaining values.
    """
    observed = column[~np.isnan(column)]
    if len(observed) < MIN_SUPPORT:
        return len(column) >= 4 * MIN_SUPPORT
    return len(observed) >= 4 * MIN_SUPPORT and int((observed != np.median(observed[:5])).sum()) <= 2


def train_model(
    values: pd.DataFrame,
    labels: np.ndarray,
    *,
    classifier: ClassifierName = "swifr",
    classes: Sequence[str] | None = None,
    groups: np.ndarray | None = None,
    select_attributes: Callable[[np.ndarray], list[str]] | None = None,
    binary_as_categorical: bool = True,
    max_components: int = ModelSettings.get_default("max_components"),
    component_counts: Mapping[tuple[str, str, str], int] | None = None,
    calibrate: bool = True,
    missing_codes: Mapping[str, list[str]] | None = None,
    limits: Mapping[str, list] | None = None,
    mode: str | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> FittedModel:
    """Train and return a model.

    Args:
        values: A row per sample. NaN is missing, and non-numeric columns are categorical.
        labels: Each row's class name.
        classifier: "swifr", or "pooled" for the stacked ensemble.
        classes: The class order. The default is sorted.
        groups: Each row's group. A group is held out as a unit.
        select_attributes: Maps a row mask to the column names to use. It is called again for each fold.
        binary_as_categorical: Treat a numeric column with two distinct values as categorical.
        max_components: The upper bound of the BIC search.
        component_counts: Fixed counts by (class, attribute, attribute), which skip the BIC search. A marginal
            repeats its attribute.
        calibrate: Keep the calibration set that reliability requires.
        missing_codes, limits, mode: How `values` was parsed; stored for new files.
        seed: Seeds the mixture initialisation, the folds and the ensemble.
        threads: None uses all cores.
    """
    classes = sorted(set(labels)) if classes is None else list(classes)
    class_indices = pd.Index(classes).get_indexer(labels)
    selected_values = (
        values if select_attributes is None else values[select_attributes(np.ones(len(values), dtype=bool))]
    )
    _validate_model_size(selected_values.shape[1], len(classes))
    columns = _EncodedColumns.encode_usable_columns(selected_values, groups, binary_as_categorical)
    _log_excluded_attributes(selected_values, columns)
    _validate_training_values(columns, class_indices, classes)
    subjects = encode_subjects(groups)

    def fit_row_mixtures(
        fold_columns: _EncodedColumns,
        rows: np.ndarray | slice,
        fixed_counts: Mapping[MixtureKey, int],
        progress_label: str,
    ) -> MixtureFit:
        return fit_mixtures(
            fold_columns.matrix[rows],
            class_indices[rows],
            len(classes),
            fold_columns.min_standard_deviations,
            fold_columns.level_counts,
            max_components=max_components,
            component_counts=fixed_counts,
            seed=seed,
            threads=threads,
            progress_label=progress_label,
            subjects=None if subjects is None else subjects[rows],
        )

    index_by_name = {name: index for index, name in enumerate(columns.names)}
    requested_counts = {
        (
            classes.index(c),
            min(index_by_name[a], index_by_name[b]),
            max(index_by_name[a], index_by_name[b]),
        ): count
        for (c, a, b), count in (component_counts or {}).items()
        if a in index_by_name and b in index_by_name
    }
    full_fit = fit_row_mixtures(columns, slice(None), requested_counts, "Fitting")
    _log_low_support(full_fit.low_support_keys, classes, columns.names)
    fitted_counts = {
        key: len(full_fit.mixtures[key])
        for key in set(full_fit.mixtures).difference(full_fit.low_support_keys)
    }

    has_rounded_counts = full_fit.has_rounded_counts

    def fit_fold(rows: np.ndarray) -> tuple[Aode, _EncodedColumns]:
        nonlocal has_rounded_counts
        fold_columns, fixed_counts = columns, fitted_counts
        # Selecting columns with the held-out rows would leak, and inflate their typicality and accuracy.
        if select_attributes is not None and (fold_attributes := select_attributes(rows)) != list(
            selected_values
        ):
            replacements = _EncodedColumns.encode_usable_columns(
                values[[name for name in fold_attributes if name not in selected_values]],
                groups,
                binary_as_categorical,
            )
            fold_columns = columns.replace_columns(
                [name for name in columns.names if name not in fold_attributes], replacements
            )
            retained_indices = {
                index for index, name in enumerate(fold_columns.names) if name in index_by_name
            }
            fixed_counts = {
                (c, i, j): count for (c, i, j), count in fitted_counts.items() if {i, j} <= retained_indices
            }
        # No warm start, since the final mixtures were fitted to the held-out rows too.
        fold_fit = fit_row_mixtures(fold_columns, rows, fixed_counts, "Calibrating")
        has_rounded_counts |= fold_fit.has_rounded_counts
        return Aode(fold_fit.mixtures), fold_columns

    aode, is_ensemble = Aode(full_fit.mixtures, full_fit.bic), classifier == "pooled" and len(classes) > 1
    calibration_set, ensemble_folds = None, list[EnsembleFold]()
    if calibrate or is_ensemble:
        calibration_set, ensemble_folds = _build_calibration_set(
            aode, fit_fold, columns, class_indices, assign_calibration_folds(class_indices, groups, seed)
        )
        if has_rounded_counts and columns.level_counts.all() and calibration_set.final_column_values is None:
            calibration_set = replace(calibration_set, cap_conformity=True)
    if is_ensemble and calibration_set is not None:
        calibration_set = _add_ensemble_members(calibration_set, aode, columns, ensemble_folds, seed, threads)
    options = ScoringOptions(
        mode=mode,
        seed=seed,
        missing_codes={
            name: tokens for name, tokens in (missing_codes or {}).items() if name in index_by_name
        },
        limits={name: substitutes for name, substitutes in (limits or {}).items() if name in index_by_name},
    )
    final_classifier = aode if calibration_set is None else calibration_set.final_classifier
    return FittedModel(
        classes,
        columns.names,
        final_classifier,
        calibration_set if calibrate else None,
        options,
        columns.levels,
    )


def _build_calibration_set(
    final_classifier: Aode,
    fit_fold: Callable[[np.ndarray], tuple[Aode, _EncodedColumns]],
    columns: _EncodedColumns,
    labels: np.ndarray,
    folds: np.ndarray,
) -> tuple[CalibrationSet, list[EnsembleFold]]:
    """`fit_fold(mask)` returns the mixtures of the masked rows, and all rows in the columns that they use."""
    values, ensemble_folds = columns.matrix, list[EnsembleFold]()
    fold_indices, out_of_fold_values = np.full(len(values), -1), values.copy()
    for fold in np.unique(folds):
        training_mask = folds != fold
        if (~np.isnan(values[training_mask])).any(axis=0).all():
            aode, fold_columns = fit_fold(training_mask)
            validation_mask = (
                ~training_mask
                & np.isin(labels, labels[training_mask])
                & ~np.isnan(fold_columns.matrix).all(axis=1)
            )
            fold_indices[validation_mask], out_of_fold_values[~training_mask] = (
                len(ensemble_folds),
                fold_columns.matrix[~training_mask],
            )
            ensemble_folds.append(
                EnsembleFold(
                    aode, fold_columns.matrix, fold_columns.level_counts, training_mask, validation_mask
                )
            )
    final_column_values = values if any(fold.values is not values for fold in ensemble_folds) else None
    return CalibrationSet(
        final_classifier,
        out_of_fold_values,
        labels,
        fold_indices,
        [fold.aode for fold in ensemble_folds],
        final_column_values,
    ), ensemble_folds


def _add_ensemble_members(
    calibration_set: CalibrationSet,
    aode: Aode,
    columns: _EncodedColumns,
    folds: list[EnsembleFold],
    seed: int,
    threads: int | None,
) -> CalibrationSet:
    all_rows_mask = np.ones(len(calibration_set.labels), dtype=bool)
    full_data = EnsembleFold(aode, columns.matrix, columns.level_counts, all_rows_mask, ~all_rows_mask)
    final_ensemble, fold_ensembles = fit_ensemble(full_data, folds, calibration_set.labels, seed, threads)
    return replace(
        calibration_set,
        final_classifier=final_ensemble,
        fold_classifiers=list(fold_ensembles),
        numeric_indices=np.flatnonzero(columns.level_counts == 0),
    )


def _validate_model_size(attribute_count: int, class_count: int) -> None:
    if attribute_count > MAX_ATTRIBUTE_COUNT:
        raise InputError(
            f"SWIF(r) fits every pair of attributes and takes at most {MAX_ATTRIBUTE_COUNT}, not {attribute_count:,}. "
            "Choose the attributes to use."
        )
    if class_count > MAX_CLASS_COUNT:
        raise InputError(f"The label has {class_count:,} classes, above the limit of {MAX_CLASS_COUNT}.")
    if (mixture_count := class_count * math.comb(attribute_count + 1, 2)) > MAX_MIXTURE_COUNT:
        max_attribute_count = (math.isqrt(8 * (MAX_MIXTURE_COUNT // class_count) + 1) - 1) // 2
        raise InputError(
            f"{attribute_count} attributes in {class_count} classes take {mixture_count:,} mixtures, "
            f"above the limit of {MAX_MIXTURE_COUNT:,}. Choose at most {max_attribute_count} attributes, "
            "or fewer classes."
        )


def _validate_training_values(
    columns: _EncodedColumns, class_indices: np.ndarray, classes: list[str]
) -> None:
    matrix, names = columns.matrix, columns.names
    if not names:
        raise InputError(
            f"No attribute varies among the {len(matrix)} sample(s), so there is nothing to learn."
        )
    if (class_indices < 0).any():
        raise InputError(
            f"Row {np.argmin(class_indices) + 1} is in none of the classes {quote_names(classes)}."
        )
    for c, name in enumerate(classes):
        if np.isnan(matrix[class_indices == c]).all():
            raise InputError(f"Class '{name}' has no training row with a value.")
    if (too_large := np.abs(matrix) > MAX_ABSOLUTE_VALUE).any():
        row, column = np.argwhere(too_large)[0]
        raise InputError(
            f"Training row {row + 1} has {matrix[row, column]:g} for '{names[column]}', beyond the limit of "
            f"{MAX_ABSOLUTE_VALUE:g}."
        )


def _log_excluded_attributes(values: pd.DataFrame, columns: _EncodedColumns) -> None:
    excluded = [name for name in values if name not in columns.names]
    if constant := [name for name in excluded if values[name].nunique() < 2]:
        log.warning("Left out, as constant or empty: %s.", quote_names(constant))
    if near_constant := [
        name for name in excluded if name not in constant and is_numeric_column(values[name])
    ]:
        log.warning(
            "Left out, as constant or empty but for a few rows, whose values the model would show: %s.",
            quote_names(near_constant),
        )
    if rare_levels_only := [name for name in excluded if name not in constant + near_constant]:
        log.warning(
            "Left out, for lack of two levels that %d samples have: %s.",
            MIN_SUPPORT,
            quote_names(rare_levels_only),
        )
    for name, levels in columns.levels.items():
        if levels.rare:
            row_count = (
                np.isnan(columns.matrix[:, columns.names.index(name)]).sum() - values[name].isna().sum()
            )
            log.warning("Rare levels of '%s' count as missing, in %d of the rows.", name, row_count)


def _log_low_support(low_support_keys: list[MixtureKey], classes: list[str], attributes: list[str]) -> None:
    for c, name in enumerate(classes):
        sparse_indices = [i for k, i, j in low_support_keys if k == c and i == j]
        independent_pairs = [
            f"{attributes[i]} with {attributes[j]}"
            for k, i, j in low_support_keys
            if k == c and not {i, j} & {*sparse_indices}
        ]
        if sparse_indices:
            log.warning(
                "Class '%s' has fewer than %d values of %s, so it borrows from the other classes there.",
                *(name, MIN_SUPPORT, quote_names(attributes[i] for i in sparse_indices)),
            )
        if independent_pairs:
            log.warning(
                "Treated as independent in class '%s', as too few samples have both: %s.",
                name,
                quote_names(independent_pairs),
            )
