"""Fit any scikit-learn classifier on a model's folds, so that the model can set trust thresholds for it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from srsflow.errors import InputError
from srsflow.model.conformal.calibration_set import CalibrationSet
from srsflow.model.conformal.thresholds import CellMask
from srsflow.model.shapley import compute_shapley_values
from srsflow.preprocessing.levels import is_numeric_column

MIN_PROBABILITY = 1e-6  # a forest can predict 0, whose logarithm is infinite
MAX_EXPLAINED_COLUMN_COUNT = 300  # the memory for Shapley values grows quadratically


@dataclass(frozen=True)
class _FittedEstimator:
    """A fitted estimator, and the preprocessing that it requires."""

    estimator: Any
    classes: np.ndarray
    fill_values: pd.Series  # each column's mean, or its mode
    imputed_columns: list[Any]  # the columns in which it rejects missing values
    levels: dict[Any, pd.Index]  # of the columns that it requires one-hot encoded
    accepts_data_frame: bool

    @classmethod
    def fit(
        cls,
        estimator: Any,
        rows: pd.DataFrame,
        labels: np.ndarray,
        classes: np.ndarray,
        accepts_data_frame: bool,
    ) -> Self:
        """Try the unprocessed rows first, since a pipeline may do its own imputation and encoding."""
        categories = rows.select_dtypes(exclude="number")
        fill_values = rows.select_dtypes("number").astype(float).mean().reindex(rows.columns).fillna(0.0)
        fill_values, levels = fill_values.astype(object), {}
        for name, column in categories.items():
            levels[name] = pd.Index(column.dropna().unique())
            if len(levels[name]):
                fill_values[name] = column.mode().iloc[0]
        for encoded_levels in ({}, levels) if levels else ({},):
            for imputed_columns in ([], list(rows)):
                fitted = cls(
                    clone(estimator),
                    classes,
                    fill_values,
                    imputed_columns,
                    encoded_levels,
                    accepts_data_frame,
                )
                try:
                    fitted.estimator.fit(fitted._preprocess_rows(rows), labels)
                except (ValueError, TypeError) as error:
                    last_error = error
                else:
                    return fitted._configure_imputation(rows)
        raise last_error

    def _configure_imputation(self, rows: pd.DataFrame) -> Self:
        """New rows may have missing values in columns that were complete in training."""
        try:
            self.predict_probabilities(rows.iloc[:1].mask(np.ones((1, rows.shape[1]), dtype=bool)))
        except ValueError, TypeError:
            return replace(self, imputed_columns=list(rows.columns[rows.notna().all()]))
        return self

    def predict_probabilities(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the class probabilities of `rows`, of shape (classes, rows)."""
        probability = np.zeros((len(self.classes), len(rows)))
        if len(rows):
            class_indices = np.searchsorted(self.classes, self.estimator.classes_)
            probability[class_indices] = self.estimator.predict_proba(self._preprocess_rows(rows)).T
        return probability

    def _preprocess_rows(self, rows: pd.DataFrame) -> Any:
        if self.imputed_columns:
            rows = self._impute_rows(rows)
        if not self.levels:
            return rows if self.accepts_data_frame else rows.to_numpy(dtype=np.float64)
        indicators = [
            levels.get_indexer(rows[name])[:, np.newaxis] == np.arange(len(levels))
            for name, levels in self.levels.items()
        ]
        numbers = rows.drop(columns=list(self.levels)).to_numpy(dtype=np.float64, na_value=np.nan)
        return np.column_stack([numbers, *indicators])

    def _impute_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Fill the missing cells of `imputed_columns`. Numeric columns are filled as one block, for wide tables."""
        incomplete_mask = rows.isna().any().to_numpy() & rows.columns.isin(self.imputed_columns)
        if not incomplete_mask.any():
            return rows
        numeric_mask = np.array([isinstance(value, float) for value in self.fill_values])
        blocks = [rows.loc[:, ~incomplete_mask]]
        for column_mask, dtype in (
            (incomplete_mask & numeric_mask, float),
            (incomplete_mask & ~numeric_mask, object),
        ):
            block = rows.loc[:, column_mask]
            cells = np.where(
                block.isna(),
                self.fill_values[column_mask].to_numpy(dtype),
                block.to_numpy(dtype, na_value=np.nan),
            )
            blocks.append(pd.DataFrame(cells, block.index, block.columns, dtype))
        return pd.concat(blocks, axis=1)[rows.columns]


@dataclass(frozen=True)
class SklearnAdapter:
    """An estimator's final and per-fold fits. Probabilities are (classes, rows), at the training frequencies."""

    final_estimator: _FittedEstimator
    fold_estimators: list[_FittedEstimator | None]  # None where the training rows have only one class
    calibration_rows: pd.DataFrame
    folds: np.ndarray
    attribute_indices: np.ndarray  # the column index of each of the model's attributes
    class_frequencies: np.ndarray
    _probability_by_missingness_bin: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def fit(
        cls,
        estimator: Any,
        rows: pd.DataFrame,
        classes: np.ndarray,
        calibration_set: CalibrationSet,
        attribute_indices: np.ndarray,
        accepts_data_frame: bool,
    ) -> Self:
        """Fit clones of `estimator` to all training `rows` and to each fold of `calibration_set`.

        `classes` has the sorted labels, and `attribute_indices` the column of each model attribute. The estimator
        receives an array unless `accepts_data_frame`.
        """
        if not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"{type(estimator).__name__} has no predict_proba. Wrap it in scikit-learn's CalibratedClassifierCV."
            )

        def fit_estimator(training_rows: np.ndarray | slice) -> _FittedEstimator:
            return _FittedEstimator.fit(
                estimator,
                rows[training_rows],
                classes[calibration_set.labels[training_rows]],
                classes,
                accepts_data_frame,
            )

        final_estimator = fit_estimator(slice(None))
        training_masks = [
            calibration_set.folds != fold for fold in range(len(calibration_set.fold_classifiers))
        ]
        fold_estimators = [
            fit_estimator(training_rows) if np.ptp(calibration_set.labels[training_rows]) else None
            for training_rows in training_masks
        ]
        frequencies = np.bincount(calibration_set.labels) / len(rows)
        adapter = cls(
            final_estimator,
            fold_estimators,
            rows.iloc[calibration_set.row_indices],
            calibration_set.folds[calibration_set.row_indices],
            attribute_indices,
            frequencies,
        )
        adapter.predict_out_of_fold()  # eagerly, so that `fit` raises the estimator's errors on those rows
        return adapter

    def predict_out_of_fold(self, cell_mask: CellMask | None = None) -> np.ndarray:
        """Return the calibration rows' out-of-fold probabilities, after `cell_mask`. Cached by missingness bin."""
        if (
            missingness_bin := cell_mask.missingness_bin if cell_mask else 0
        ) not in self._probability_by_missingness_bin:
            self._probability_by_missingness_bin[missingness_bin] = self._compute_out_of_fold_probability(
                cell_mask
            )
        return self._probability_by_missingness_bin[missingness_bin]

    def _compute_out_of_fold_probability(self, cell_mask: CellMask | None) -> np.ndarray:
        rows, folds = self.calibration_rows, self.folds
        if cell_mask is not None:
            # The estimator also uses the numeric columns that the model did not select. They are masked as often.
            rng = np.random.default_rng(cell_mask.missingness_bin)
            masked_fractions = cell_mask.masked_cells.mean(axis=1, keepdims=True)
            masked_cells = rng.random((len(masked_fractions), rows.shape[1])) < masked_fractions
            masked_cells &= rows.columns.isin(rows.select_dtypes("floating").columns)
            masked_cells[:, self.attribute_indices] = cell_mask.masked_cells
            rows, folds = rows.iloc[cell_mask.row_indices].mask(masked_cells), folds[cell_mask.row_indices]
        probability = np.repeat(self.class_frequencies[:, np.newaxis], len(rows), axis=1)
        for fold, fitted in enumerate(self.fold_estimators):
            if fitted is not None:
                probability[:, folds == fold] = fitted.predict_probabilities(rows[folds == fold])
        return probability

    def convert_to_log_likelihood(self, probability: np.ndarray) -> np.ndarray:
        """Return log(`probability` / training frequency), of shape (classes, rows)."""
        return np.log(np.maximum(probability, MIN_PROBABILITY) / self.class_frequencies[:, np.newaxis])

    def explain_prediction(self, rows: pd.DataFrame, predicted_class: np.ndarray, seed: int) -> np.ndarray:
        """Return the Shapley values of the log odds of each row's `predicted_class`, in the shape of `rows`.

        The baseline is a row of means and modes. `seed` draws the permutations for a wide table.
        """
        if rows.shape[1] > MAX_EXPLAINED_COLUMN_COUNT:
            raise InputError(
                f"explain(X, 'class') takes at most {MAX_EXPLAINED_COLUMN_COUNT} columns with an estimator, not "
                f"{rows.shape[1]:,}. Inspect `estimator_`, or fit ReliableClassifier() without an estimator."
            )

        def compute_log_odds(task_rows: slice, subsets: np.ndarray) -> np.ndarray:
            row_indices = np.arange(len(rows))[task_rows]
            repeated = rows.iloc[np.tile(row_indices, len(subsets))].reset_index(drop=True)
            excluded_mask = np.repeat(~subsets, len(row_indices), axis=0) & repeated.notna().to_numpy()
            for index, name in enumerate(repeated):
                column = repeated[name].astype(float if is_numeric_column(repeated[name]) else object)
                repeated[name] = column.mask(excluded_mask[:, index], self.final_estimator.fill_values[name])
            probability = self.final_estimator.predict_probabilities(repeated).reshape(
                -1, len(subsets), len(row_indices)
            )
            clipped_probability = np.clip(
                probability[predicted_class[row_indices], :, np.arange(len(row_indices))].T,
                MIN_PROBABILITY,
                1 - MIN_PROBABILITY,
            )
            return np.log(clipped_probability / (1 - clipped_probability))

        return compute_shapley_values(compute_log_odds, rows.isna().to_numpy(), seed, 1).contributions
