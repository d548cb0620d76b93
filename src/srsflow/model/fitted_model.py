"""A trained model and its result columns."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.model.conformal.calibration_set import CalibrationSet, compute_min_calibration_rows
from srsflow.model.conformal.table_check import MIN_CHECKED_ROWS, TableCheck
from srsflow.model.conformal.thresholds import CellMask, ThresholdEstimator
from srsflow.model.conformal.trust import build_trust_columns, format_threshold_warnings
from srsflow.model.interface import (
    Classifier,
    ClassScores,
    ScoringOptions,
    compute_posterior,
    find_most_probable_class,
)
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.priors import validate_priors
from srsflow.model.settings import FORMULAS
from srsflow.model.swifr.aode import Aode
from srsflow.preprocessing.correction import SampleCorrection
from srsflow.preprocessing.levels import CategoryLevels, encode_table

log = logging.getLogger(__name__)

MAX_LISTED_LEVELS = 10  # unseen levels in messages
type Priors = Mapping[Any, float] | pd.Series | Sequence[float] | None


class EncodedTable(NamedTuple):
    """A table in a model's numeric encoding. Each field has shape (rows, attributes)."""

    matrix: np.ndarray  # a level as its index; NaN for a missing value, and for a rare or unseen level
    missing_mask: np.ndarray
    unseen_level_mask: np.ndarray  # levels that do not occur in the training rows


class ExternalPredictions(NamedTuple):
    """An external classifier's probabilities, for which the model computes the trust columns."""

    probability: np.ndarray  # (classes, rows)
    threshold_estimator: ThresholdEstimator | None  # from `FittedModel.build_threshold_estimator`


@dataclass(frozen=True)
class FittedModel:
    """A classifier with its class names, attribute names, calibration set and scoring options.

    In the methods, `values` is a data frame, matched by name, or an array of shape (rows, attributes), and
    `threads=None` uses all cores.
    """

    classes: list[str]
    attributes: list[str]
    classifier: Classifier
    calibration_set: CalibrationSet | None = None
    options: ScoringOptions = field(default_factory=ScoringOptions)
    levels: dict[str, CategoryLevels] = field(default_factory=dict)  # of the categorical attributes
    # Why `calibration_set` is None. An empty string suppresses the warning.
    uncalibrated_reason: str = "the model was trained without calibration"
    extra_metadata: dict[str, Any] = field(default_factory=dict)  # additional keys of the model file
    # False for a model that is only evaluated, since its results contain the same information.
    threshold_warnings_enabled: bool = True
    _logged_topics: set[str] = field(default_factory=set, repr=False, compare=False)

    @property
    def aode(self) -> Aode:
        """SWIF(r)'s mixtures, which give the SRS for every type of classifier."""
        assert isinstance(self.classifier.density, Aode)
        return self.classifier.density

    @property
    def correction(self) -> SampleCorrection | None:
        """The corrections that a biomarker panel applies to a data frame of raw samples."""
        return self.classifier.correction if isinstance(self.classifier, PanelClassifier) else None

    def extract_swifr_member(self) -> Self:
        """Return the model that `classifier="swifr"` would have trained."""
        if (calibration_set := self.calibration_set) is not None:
            aodes = [model.density for model in calibration_set.fold_classifiers]
            calibration_set = replace(
                calibration_set,
                final_classifier=self.aode,
                fold_classifiers=cast(list[Classifier], aodes),
                numeric_indices=None,
            )
        return replace(self, classifier=self.aode, calibration_set=calibration_set)

    def add_neighbour_score(self) -> Self:
        """Return a copy with the same predictions, whose reliability includes the nearest-neighbour score."""
        numeric_indices = np.flatnonzero([name not in self.levels for name in self.attributes])
        return replace(
            self,
            calibration_set=self.calibration_set
            and replace(self.calibration_set, numeric_indices=numeric_indices),
        )

    def record_group_column(self, group: str | None) -> Self:
        """Return a copy whose file names the column `group`, which marked related training rows, unless it is None."""
        return self if group is None else replace(self, extra_metadata=self.extra_metadata | {"group": group})

    def replace_options(
        self,
        priors: Priors = None,
        formula: str | None = None,
        alpha: float | None = None,
        seed: int | None = None,
        max_error: float | None = None,
    ) -> Self:
        """Return a copy with validated `priors`, `formula`, `alpha`, `seed` and `max_error`. None keeps a value."""
        if formula not in (None, *FORMULAS):
            raise InputError(f"The formula must be one of {quote_names(FORMULAS)}, not {formula!r}.")
        error_rates = {"alpha": alpha, "max_error": max_error}
        for name, rate in error_rates.items():
            if rate is not None and not 0 < rate < 1:
                raise InputError(f"{name} must be between 0 and 1, not {rate}.")
        if priors is not None:
            priors = dict(zip(self.classes, self.get_prior_vector(priors).tolist(), strict=True))
        arguments: dict[str, Any] = {"priors": priors, "formula": formula, "seed": seed, **error_rates}
        overrides = {name: value for name, value in arguments.items() if value is not None}
        return replace(self, options=replace(self.options, **overrides))

    def encode_table(self, values: pd.DataFrame | np.ndarray) -> EncodedTable:
        """Select the model's attributes from `values`, encode their levels and apply a panel's scaling."""
        if not isinstance(values, pd.DataFrame):
            if not self.levels:
                return EncodedTable(values, np.isnan(values), np.zeros(values.shape, dtype=bool))
            values = pd.DataFrame(values, columns=self.attributes)
        if self.correction:
            values = self.correction.correct_frame(values)
        if missing_columns := [name for name in self.attributes if name not in values.columns]:
            raise InputError(
                f"The rows have no column for the model's attributes {quote_names(missing_columns)}."
            )
        matrix, unseen_level_mask = encode_table(values[self.attributes], self.levels)
        if isinstance(self.classifier, PanelClassifier):
            matrix = self.classifier.scaler.scale_input_values(matrix)
        return EncodedTable(matrix, values[self.attributes].isna().to_numpy(), unseen_level_mask)

    def encode_matrix(self, values: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Return `values` as the (rows, attributes) matrix that `compute_scores` and `compute_p_values` take."""
        return self.encode_table(values).matrix

    def get_prior_vector(self, priors: Priors = None) -> np.ndarray:
        """Return the validated `priors` in the order of `classes`, or the model's priors for None."""
        priors = self.options.priors if priors is None else priors
        if priors is None:
            frequencies = self.classifier.class_frequencies
            return np.full(len(self.classes), 1 / len(self.classes)) if frequencies is None else frequencies
        if not isinstance(priors, Mapping | pd.Series):
            if np.shape(priors) != (len(self.classes),):
                raise InputError(
                    f"priors has shape {np.shape(priors)}. Give one prior for each class, in the order "
                    f"{quote_names(self.classes)}."
                )
            priors = dict(zip(self.classes, priors, strict=True))
        return np.array(validate_priors({str(name): value for name, value in priors.items()}, self.classes))

    def compute_scores(self, values: np.ndarray, threads: int | None = None) -> ClassScores:
        """Score the encoded `values`, of shape (rows, attributes), with the model's formula on `threads` threads."""
        return self.classifier.compute_scores(values, self.options.formula, threads)

    def compute_probabilities(self, scores: ClassScores) -> np.ndarray:
        """Return the posterior of `scores` under the model's priors, of shape (classes, rows)."""
        return compute_posterior(scores.log_likelihood, self.get_prior_vector())

    def compute_p_values(
        self,
        values: np.ndarray,
        conformity: np.ndarray,
        threads: int | None = None,
        training_indices: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's conformal p-values and calibration row counts, both of shape (classes, rows).

        `values` is encoded, and `conformity` is its `ClassScores.conformity`. `training_indices` has each row's index
        among the training rows, or -1. Without calibration the p-values are NaN. `threads` does not affect them.
        """
        if self.calibration_set is None:
            if self.uncalibrated_reason:
                self._log_warning_once("uncalibrated", f"Reliability is NA: {self.uncalibrated_reason}.")
            return np.full(conformity.shape, np.nan), np.zeros(conformity.shape)
        return self.calibration_set.compute_p_values(
            values, conformity, compute_min_calibration_rows(self.options.alpha), threads, training_indices
        )

    def compute_reliability(
        self, encoded: EncodedTable, scores: ClassScores, threads: int | None = None
    ) -> np.ndarray:
        """Return the p-value of each `encoded` row's predicted class, given its `scores`, of shape (rows,).

        It is faster than `score_table`, which evaluates every class. `threads` does not affect the result.
        """
        predicted_class = find_most_probable_class(self.compute_probabilities(scores))
        reliability = np.full(len(encoded.matrix), np.nan)
        assert self.calibration_set is not None
        for c in np.unique(predicted_class):
            rows, min_row_count = predicted_class == c, compute_min_calibration_rows(self.options.alpha)
            p_values, _ = self.calibration_set.compute_p_values(
                encoded.matrix[rows], scores.conformity[:, rows], min_row_count, threads, class_index=c
            )
            reliability[rows] = p_values[c]
        return np.where(encoded.unseen_level_mask.any(axis=1), 0, reliability)

    def compute_out_of_fold_likelihood(self, cell_mask: CellMask | None = None) -> np.ndarray | None:
        """Return the out-of-fold log-likelihood of the calibration rows, of shape (classes, rows).

        `cell_mask` selects rows and masks cells. With a mask, a panel returns None: its folds' trees are not stored.
        """
        assert self.calibration_set is not None
        if (
            isinstance(panel := self.classifier, PanelClassifier)
            and panel.out_of_fold_probability is not None
        ):
            return (
                None
                if cell_mask
                else panel.convert_to_log_likelihood(
                    panel.out_of_fold_probability[self.calibration_set.row_indices]
                )
            )
        return self.calibration_set.compute_out_of_fold_scores(self.options.formula, cell_mask).log_likelihood

    @cached_property
    def threshold_estimator(self) -> ThresholdEstimator | None:
        """The estimator of the trust thresholds for the model's own predictions. None without calibration."""

        def predict_out_of_fold(cell_mask: CellMask | None) -> np.ndarray | None:
            log_likelihood = self.compute_out_of_fold_likelihood(cell_mask)
            return (
                None if log_likelihood is None else compute_posterior(log_likelihood, self.get_prior_vector())
            )

        return self.build_threshold_estimator(predict_out_of_fold, self.get_prior_vector())

    def build_threshold_estimator(
        self, predict_out_of_fold: Callable[[CellMask | None], np.ndarray | None], priors: np.ndarray
    ) -> ThresholdEstimator | None:
        """Return the estimator of the trust thresholds for any classifier, or None without calibration.

        `predict_out_of_fold(cell_mask)` returns the calibration rows' (classes, rows) probabilities under `priors`.
        """
        if (calibration_set := self.calibration_set) is None:
            return None
        # Without explicit priors, new rows are assumed to have the training class frequencies.
        frequencies = None if self.options.priors is None else priors
        return ThresholdEstimator(
            calibration_set.final_matrix[calibration_set.row_indices],
            calibration_set.labels[calibration_set.row_indices],
            predict_out_of_fold,
            priors,
            frequencies,
            self.options.alpha,
            self.options.max_error,
        )

    def log_threshold_warnings(self, threshold_estimator: ThresholdEstimator | None) -> None:
        """Log each warning about the baseline thresholds of `threshold_estimator` once."""
        if threshold_estimator is not None:
            options = self.options
            for note in format_threshold_warnings(
                self.classes,
                threshold_estimator.baseline_thresholds,
                len(threshold_estimator.labels),
                options.alpha,
                options.max_error,
            ):
                self._log_warning_once(note, note)

    def score_table(
        self,
        values: pd.DataFrame | np.ndarray,
        *,
        external_predictions: ExternalPredictions | None = None,
        calibrator: Callable[[ClassScores], np.ndarray] | None = None,
        assess_trust: bool = True,
        check_table: bool = True,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Return the result columns of `srsflow score` for each row of `values`, using `threads` threads.

        `external_predictions` replaces the model's probabilities, and `calibrator` adds `calibrated_P` columns. With
        `assess_trust=False` no prediction is trusted, which avoids fitting thresholds for each missingness bin.
        `check_table` withdraws trust where the rows together show other units, codes or class shares than training.
        Without it, each row's result is independent of the other rows.
        """
        matrix, missing_mask, unseen_level_mask = self.encode_table(values)
        scores = self.compute_scores(matrix, threads=threads)
        probability, threshold_estimator = external_predictions or (
            self.compute_probabilities(scores),
            self.threshold_estimator if assess_trust else None,
        )
        p_values, calibration_row_counts = self.compute_p_values(matrix, scores.conformity, threads)
        has_unseen: Any = unseen_level_mask.any(axis=1) if self.levels else np.zeros(len(matrix), dtype=bool)
        p_values[:, has_unseen] = 0
        missing_counts = np.einsum("ij->i", missing_mask, dtype=np.int64)  # `sum` is slow along a short axis
        empty_row_mask = missing_counts == len(self.attributes)
        predicted_class = find_most_probable_class(probability)
        reliability = p_values[predicted_class, np.arange(len(predicted_class))]
        reliable = self.compute_reliable_mask(
            reliability, calibration_row_counts, predicted_class, ~np.isnan(scores.srs)
        )
        if self.threshold_warnings_enabled:
            self.log_threshold_warnings(threshold_estimator)
        unusable_mask = np.isnan(matrix) if self.levels else missing_mask
        decisions = (
            None
            if threshold_estimator is None
            else threshold_estimator.compute_decisions(probability, predicted_class, unusable_mask)
        )
        columns = {
            "predicted": pd.array(self.classes, dtype="str").take(
                np.where(empty_row_mask, -1, predicted_class), allow_fill=True
            ),
            **{f"P({name})": row for name, row in zip(self.classes, probability, strict=True)},
            "SRS": scores.srs,
            "reliability": reliability,
            "reliable": reliable,
            **{f"reliability({name})": row for name, row in zip(self.classes, p_values, strict=True)},
            "n_missing": missing_counts,
            **build_trust_columns(
                self.classes,
                probability,
                predicted_class,
                decisions,
                reliable,
                has_unseen,
                empty_row_mask,
                self.options.max_error,
            ),
        }
        if self.levels:
            self._log_substituted_values(values)
            columns["unseen_level"] = self._format_unseen_levels(values, unseen_level_mask)
        if calibrator is not None:
            calibrated = zip(self.classes, calibrator(scores), strict=True)
            columns |= {f"calibrated_P({name})": row for name, row in calibrated}
        table = pd.DataFrame(columns, values.index if isinstance(values, pd.DataFrame) else None, copy=False)
        if (
            check_table
            and len(table) >= MIN_CHECKED_ROWS
            and (check := self.create_table_check(threshold_estimator))
        ):
            check.add_rows(table, values, matrix)
            if (check_result := check.compute_result()) and check_result.has_changes:
                for message in check_result.format_warnings() if self.threshold_warnings_enabled else ():
                    self._log_warning_once(message, message)
                return check_result.withdraw_trust(table, matrix)
        return table

    def create_table_check(self, threshold_estimator: ThresholdEstimator | None) -> TableCheck | None:
        """Return an empty check of new rows against the calibration rows of `threshold_estimator`, if it has any."""
        if threshold_estimator is None or not len(threshold_estimator.labels):
            return None
        return TableCheck(self.classes, self.attributes, self.levels, threshold_estimator)

    def compute_reliable_mask(
        self,
        p_value: np.ndarray,
        calibration_row_counts: np.ndarray,
        predicted_class: np.ndarray,
        has_values: np.ndarray,
    ) -> pd.arrays.BooleanArray:
        """Return whether each row's `p_value`, that of its `predicted_class`, exceeds alpha.

        The result is NA where `calibration_row_counts`, of shape (classes, rows), is too low to reject any row. A
        p-value of 0 (an unseen level) needs no calibration rows. `has_values` is False for rows with no observed value.
        """
        alpha, insufficient_mask = self.options.alpha, np.zeros(len(predicted_class), dtype=bool)
        if calibration_row_counts.min(initial=np.inf) < compute_min_calibration_rows(alpha):
            row_counts = calibration_row_counts[predicted_class, np.arange(len(predicted_class))]
            insufficient_mask = (
                (row_counts < compute_min_calibration_rows(alpha)) & (p_value != 0) & has_values
            )
        if self.calibration_set is not None:
            for c in np.unique(predicted_class[insufficient_mask]):
                self._log_warning_once(
                    f"class {c} at {alpha}",
                    f"`reliable` is NA for some calls of '{self.classes[c]}': alpha {alpha:g} needs "
                    f"{compute_min_calibration_rows(alpha)} held-out training rows of that class with most of a "
                    "row's attributes, "
                    f"and it has as few as {row_counts[insufficient_mask & (predicted_class == c)].min():.0f}.",
                )
        return pd.arrays.BooleanArray(p_value > alpha, insufficient_mask | np.isnan(p_value))

    def _format_unseen_levels(
        self, values: pd.DataFrame | np.ndarray, unseen_level_mask: np.ndarray
    ) -> pd.api.extensions.ExtensionArray:
        """Return each row's unseen levels, as in `cp=sharp; sex=X`."""
        descriptions = np.full(len(unseen_level_mask), "", dtype=object)
        for index in np.flatnonzero(unseen_level_mask.any(axis=0)):
            name, rows = self.attributes[index], unseen_level_mask[:, index]
            column = values[name] if isinstance(values, pd.DataFrame) else pd.Series(values[:, index])
            level_names = column[rows].astype(str)
            descriptions[rows] += f"; {name}=" + level_names.to_numpy(dtype=object)
            self._log_warning_once(
                f"levels of {name}",
                f"Training never saw {quote_names(level_names.unique(), MAX_LISTED_LEVELS)} in '{name}', so those rows "
                "are unreliable. "
                f"It knows {quote_names(self.levels[name].names, MAX_LISTED_LEVELS)}.",
            )
        return pd.Series(descriptions, dtype="str").str.removeprefix("; ").where(descriptions != "").array

    def _log_substituted_values(self, values: pd.DataFrame | np.ndarray) -> None:
        for name, levels in self.levels.items():
            column = (
                values[name] if isinstance(values, pd.DataFrame) else values[:, self.attributes.index(name)]
            )
            if substituted := [f"{value:g}" for value in levels.find_substituted_values(column)]:
                self._log_warning_once(
                    f"values of {name}",
                    f"Training saw only {' and '.join(levels.names)} in '{name}'. Scored as the nearer of them, or "
                    f"midway as missing: {quote_names(substituted, MAX_LISTED_LEVELS)}. Check that the codes are the "
                    "same.",
                )

    def _log_warning_once(self, topic: str, message: str) -> None:
        """Log `message` once per `topic`. A streamed file would otherwise repeat it for every chunk."""
        if topic not in self._logged_topics:
            self._logged_topics.add(topic)
            log.warning(message)
