"""The base class of the scikit-learn estimators: input validation, and conversion to and from `FittedModel`."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.model.attribute_selection import build_attribute_selector
from srsflow.model.estimators.data_frames import convert_to_pandas
from srsflow.model.estimators.pipeline_leakage import find_leaking_step
from srsflow.model.explain import explain_reliability
from srsflow.model.fitted_model import ExternalPredictions, FittedModel, Priors
from srsflow.model.interface import ClassScores
from srsflow.model.probability import ProbabilityCalibrator
from srsflow.model.serialization import load_model, save_model, serialize_options
from srsflow.model.shift import build_shift_report
from srsflow.model.training import MAX_ATTRIBUTE_COUNT, train_model
from srsflow.numerics.duplicates import merge_duplicate_groups
from srsflow.tables.column_roles.identifying_columns import (
    find_identifying_columns,
    format_identifying_note,
    mask_single_subject_levels,
)
from srsflow.tables.column_roles.subjects import find_identified_subjects, get_declared_subjects
from srsflow.tables.column_roles.text_columns import IDENTIFIER_REASON, get_name_exclusion_reason
from srsflow.tables.oversampling import find_oversampled_duplicates, validate_not_interpolated
from srsflow.tables.parsing.numbers import replace_sas_zeros
from srsflow.utils.files import StrPath

log = logging.getLogger(__name__)

_NUMERIC_VALIDATION_OPTIONS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class BaseReliabilityClassifier(ClassifierMixin, BaseEstimator):
    """Base class of the estimators. `X` is an array or data frame of shape (rows, columns), with NaN for missing."""

    classes_: np.ndarray
    inputs_: list[str]
    model_: FittedModel
    _leaking_step: str | None

    def __init__(
        self,
        priors: Priors,
        max_components: int,
        random_state: Any,
        n_jobs: int | None,
        categorical: Sequence[str | int] | None,
        max_attributes: int | None,
    ) -> None:
        """Store the shared parameters. Subclasses repeat them, because scikit-learn inspects their signatures."""
        self.priors = priors
        self.max_components = max_components
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.categorical = categorical
        self.max_attributes = max_attributes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_model(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, **options: Any) -> np.ndarray:
        """Fit `model_`, and return the mask of the rows of X that it uses. `options` go to `train_model`."""
        if not isinstance(self.max_components, Integral) or self.max_components < 1:
            raise InputError(f"max_components must be an integer of at least 1, not {self.max_components!r}.")
        if self.max_attributes is not None and not (
            isinstance(self.max_attributes, Integral) and 1 <= self.max_attributes <= MAX_ATTRIBUTE_COUNT
        ):
            raise InputError(
                f"max_attributes must be None or an integer from 1 to {MAX_ATTRIBUTE_COUNT}, "
                f"not {self.max_attributes!r}."
            )
        X, y, groups = map(convert_to_pandas, (X, y, groups))
        if isinstance(y, pd.Series):  # scikit-learn would turn nullable integers and booleans into floats
            y = _validate_no_missing_values(y, "label")
        X = _convert_column_names_to_strings(_convert_text_array_to_frame(X))
        categorical_columns = (
            [name for name in _list_non_numeric_columns(X) if _is_categorical_column(X[name])]
            if isinstance(X, pd.DataFrame)
            else []
        )
        values, labels = validate_data(
            self, _convert_to_numeric(X, categorical_columns), y, **_NUMERIC_VALIDATION_OPTIONS
        )
        values = replace_sas_zeros(values)
        check_classification_targets(labels)
        check_consistent_length(labels, groups)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        class_names = [str(label) for label in self.classes_]
        self.inputs_ = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(values.shape[1]))))
        frame = self._build_frame(values, X, categorical_columns)
        for name in self._resolve_categorical_columns():
            if name not in frame.select_dtypes(exclude=float):
                frame[name] = frame[name].astype("category").cat.rename_categories("{:.15g}".format)
        if date_columns := list(frame.select_dtypes(["datetime", "datetimetz"])):
            log.warning("Left out, as dates: %s.", quote_names(date_columns))
        text_columns = frame.select_dtypes(exclude=[float, bool]).columns.difference(
            [*date_columns, *self._resolve_categorical_columns()], sort=False
        )
        if identifier_columns := [
            name for name in text_columns if get_name_exclusion_reason(name) == IDENTIFIER_REASON
        ]:
            log.warning(
                "Left out, as identifiers that are not under `categorical`: %s.",
                quote_names(identifier_columns),
            )
        row_labels = np.array(class_names, dtype=object)[class_indices]
        row_groups = None if groups is None else _validate_no_missing_values(pd.Series(groups), "group")
        validate_not_interpolated(frame.select_dtypes(float).to_numpy(), row_labels, row_groups, "X")
        frame, row_groups = _drop_identifying_columns(
            frame.drop(columns=date_columns), identifier_columns, row_groups, len(class_names)
        )
        duplicate_mask, notes = find_oversampled_duplicates(values, row_labels)
        for note in notes:
            log.warning(note)
        rows = ~duplicate_mask if notes else slice(None)
        frame, row_labels = frame.iloc[rows].reset_index(drop=True), row_labels[rows]
        model = train_model(
            frame,
            row_labels,
            classes=class_names,
            select_attributes=build_attribute_selector(frame, row_labels, self.max_attributes),
            groups=merge_duplicate_groups(values[rows], None if row_groups is None else row_groups[rows]),
            max_components=self.max_components,
            seed=_resolve_seed(self.random_state),
            threads=self.n_jobs,
            **options,
        )
        self.model_ = model.replace_options(self.priors, **self._get_option_overrides())
        self._leaking_step = find_leaking_step(frame, row_labels)
        return ~duplicate_mask

    def _discard_leaked_calibration(self) -> None:
        """Remove the calibration set, and with it all trust, if a preceding Pipeline step has seen its labels."""
        if step := self._leaking_step:
            self.model_ = replace(
                self.model_,
                calibration_set=None,
                uncalibrated_reason=f"{step} precedes {type(self).__name__} in a Pipeline and has seen the labels "
                "of the held-out rows, so no prediction is trusted. Remove the step, or move it inside, as in "
                f"ReliableClassifier(make_pipeline({step}(), classifier))",
            )

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the class probabilities of `X`, of shape (rows, classes). A row without values gets the priors."""
        scores = self._compute_scores(X)
        return self._get_configured_model().compute_probabilities(scores).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row of `X`. A row without values gets that of the highest prior."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the SRS (Eq 2) of each row of `X`, in log10 units. NaN for a row without values."""
        return self._compute_scores(X).srs

    def reliability(self, X: ArrayLike) -> np.ndarray:
        """Return the conformal p-value of the predicted class of each row of `X`. It is small for an atypical row."""
        return self.score_table(X)["reliability"].to_numpy(copy=True)

    def score_table(
        self, X: ArrayLike, alpha: float | None = None, max_error: float | None = None
    ) -> pd.DataFrame:
        """Return the result columns of `srsflow score` for each row of `X`, with class names as strings.

        `alpha` and `max_error` override the model's values unless None.
        """
        X = convert_to_pandas(X)
        values = self._validate_input(X)
        model = self._get_configured_model().replace_options(alpha=alpha, max_error=max_error)
        table = model.score_table(
            values, external_predictions=self._get_external_predictions(model, X), threads=self.n_jobs
        )
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def explain(self, X: ArrayLike, what: str = "reliability") -> np.ndarray:
        """Return the Shapley values of `X`, of shape (rows, columns), in the order of the training columns.

        For `what="reliability"` the most negative value marks the least typical column. For "class" the values
        sum to the log odds of the predicted class minus its prior log odds. A missing or constant attribute gets 0.
        """
        rows, model = self._validate_input(X), self._get_configured_model()
        encoded = model.encode_table(rows)
        if what == "reliability":
            predicted_class = self.predict_proba(X).argmax(axis=1)
            attribute_contributions = explain_reliability(model, encoded, predicted_class, self.n_jobs)
        elif what == "class":
            explanation = model.classifier.explain_prediction(
                encoded.matrix, model.get_prior_vector(), model.options, self.n_jobs
            )
            attribute_contributions = explanation.contributions
        else:
            raise InputError(f"explain takes what='reliability' or what='class', not {what!r}.")
        contributions = np.zeros((len(attribute_contributions), len(self.inputs_)))
        contributions[:, self._get_attribute_indices()] = attribute_contributions
        return contributions

    def calibrated_proba(self, X: ArrayLike) -> np.ndarray:
        """Like `predict_proba(X)`, calibrated on held-out rows for class frequencies equal to the priors."""
        scores = self._compute_scores(X)
        return ProbabilityCalibrator.fit_to_model(self._get_configured_model())(scores).T

    def shift(
        self,
        reference: ArrayLike,
        new: ArrayLike,
        reference_groups: ArrayLike | None = None,
        new_groups: ArrayLike | None = None,
        alpha: float | None = None,
    ) -> pd.DataFrame:
        """Return the report of `srsflow shift` for the tables `reference` and `new`. Row 0 is the primary test.

        `reference_groups` and `new_groups` label dependent rows. `alpha` overrides the significance level unless None.
        """
        reference_groups, new_groups = map(convert_to_pandas, (reference_groups, new_groups))
        check_consistent_length(reference, reference_groups)
        check_consistent_length(new, new_groups)
        tables = self._validate_input(reference), self._validate_input(new)
        return build_shift_report(
            self._get_configured_model(), *tables, reference_groups, new_groups, alpha=alpha
        )

    def save(self, path: StrPath) -> None:
        """Write the model to `path` as JSON, and beside it the calibration file, which contains the training rows."""
        check_is_fitted(self)
        model = self._get_configured_model()
        estimator = {
            "labels": self.classes_.tolist(),
            "inputs": self.inputs_,
            "named": hasattr(self, "feature_names_in_"),
            "settings": {
                "max_components": int(self.max_components),
                "max_attributes": self.max_attributes and int(self.max_attributes),
                "calibrate": model.calibration_set is not None,
                "categorical": self._resolve_categorical_columns() or None,
            },
        }
        save_model(replace(model, extra_metadata=model.extra_metadata | {"estimator": estimator}), path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Return the estimator that `save` or `srsflow train` wrote to `path`."""
        model = load_model(path)
        stored_estimator = model.extra_metadata.get("estimator", {})
        parameters = (
            serialize_options(model.options)
            | {"random_state": model.options.seed}
            | stored_estimator.get("settings", {})
        )
        estimator = cls(
            **{name: parameters[name] for name in signature(cls).parameters if name in parameters}
        )
        estimator.model_ = model
        estimator.classes_ = np.array(stored_estimator.get("labels") or _parse_class_labels(model.classes))
        estimator.inputs_ = stored_estimator.get("inputs", model.attributes)
        estimator.n_features_in_ = len(estimator.inputs_)
        if stored_estimator.get("named", True):
            estimator.feature_names_in_ = np.array(estimator.inputs_, dtype=object)
        return estimator

    def _get_configured_model(self) -> FittedModel:
        """Return `model_` with the current `priors` and other options, which may be set after `fit`."""
        model_without_priors = replace(self.model_, options=replace(self.model_.options, priors=None))
        return model_without_priors.replace_options(self.priors, **self._get_option_overrides())

    def _get_option_overrides(self) -> dict[str, Any]:
        """Return the arguments of `FittedModel.replace_options`, except the priors."""
        raise NotImplementedError

    def _get_external_predictions(self, model: FittedModel, X: ArrayLike) -> ExternalPredictions | None:
        """Return None if the predictions are those of `model` itself."""
        return None

    def _get_attribute_indices(self) -> np.ndarray:
        return pd.Index(self.inputs_).get_indexer(self.model_.attributes)

    def _resolve_categorical_columns(self) -> list[str]:
        """Return the names of the columns in `categorical`."""
        name_by_index: dict[Any, str] = dict(enumerate(self.inputs_))
        name_by_key = name_by_index | {name: name for name in self.inputs_}
        requested = [] if self.categorical is None else list(self.categorical)
        if unknown := [
            name for name in requested if name not in name_by_key and str(name) not in name_by_key
        ]:
            raise InputError(
                f"categorical names '{unknown[0]}', not a column. {suggest_name(str(unknown[0]), self.inputs_)}"
            )
        return [name_by_key.get(str(name)) or name_by_key[name] for name in requested]

    def _build_frame(self, values: np.ndarray, X: Any, unconverted_columns: list[Any]) -> pd.DataFrame:
        """Return the validated `values` under the training column names, with `unconverted_columns` taken from X."""
        frame = pd.DataFrame(values, columns=self.inputs_, copy=False)
        for name in unconverted_columns:
            frame[self.inputs_[X.columns.get_loc(name)]] = X[name].array
        return frame

    def _validate_input(self, X: Any) -> pd.DataFrame | np.ndarray:
        check_is_fitted(self)
        model, unconverted_columns = self.model_, []
        X = _convert_text_array_to_frame(convert_to_pandas(X))
        if isinstance(X, pd.DataFrame):
            training_names = self.inputs_
            if hasattr(self, "feature_names_in_") and not X.columns.equals(pd.RangeIndex(X.shape[1])):
                X = _convert_column_names_to_strings(X)
                X = (
                    X[self.inputs_] if set(self.inputs_) <= set(X) else X
                )  # scikit-learn reports missing columns
                training_names = list(X)
            attributes, non_numeric_columns = set(model.attributes), set(_list_non_numeric_columns(X))
            text_attributes = {name for name, levels in model.levels.items() if levels.is_text}
            unconverted_columns = [
                name
                for name, training_name in zip(X, training_names, strict=False)
                if training_name in text_attributes
                or (name in non_numeric_columns and training_name not in attributes)
            ]
        values = replace_sas_zeros(
            validate_data(
                self, _convert_to_numeric(X, unconverted_columns), reset=False, **_NUMERIC_VALIDATION_OPTIONS
            )
        )
        if (
            len(self.inputs_) == len(model.attributes)
            and not model.levels
            and not model.options.missing_codes
        ):
            return values
        frame = self._build_frame(values, X, unconverted_columns)[model.attributes]
        for name, codes in model.options.missing_codes.items():  # of a model from the command line
            frame[name] = frame[name].mask(frame[name].isin([*codes, *pd.to_numeric(codes, errors="coerce")]))
        return frame

    def _compute_scores(self, X: ArrayLike) -> ClassScores:
        values = self._validate_input(X)
        return self._get_configured_model().compute_scores(self.model_.encode_matrix(values), self.n_jobs)


def _drop_identifying_columns(
    frame: pd.DataFrame, identifier_names: list[str], groups: np.ndarray | None, class_count: int
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Return `frame` without `identifier_names` and other columns that identify subjects, and the groups.

    If `groups` is None, the result has the subjects that those columns show, if any.
    """
    categories = frame.select_dtypes(exclude=[float, bool])
    if categories.columns.empty:
        return frame, groups
    text = categories.astype("str").fillna("")
    subjects = get_declared_subjects(text) if groups is None else groups
    identifying = find_identifying_columns(categories, frame.select_dtypes(float), subjects)
    notes = [
        format_identifying_note(name, kind)
        for name, kind in identifying.items()
        if name not in identifier_names
    ]
    frame = frame.drop(columns=[*identifier_names, *identifying])
    if groups is not None:
        frame = mask_single_subject_levels(frame, text, identifying, groups, notes)
    elif identified := find_identified_subjects(
        text[list(dict.fromkeys([*identifier_names, *identifying]))], identifying, class_count
    ):
        groups = identified.subject_ids.to_numpy()
        notes.append(
            f"Each subject's rows are held out together, as {identified.evidence}. Pass `groups` to choose."
        )
    for note in notes:
        log.warning(note)
    return frame, groups


def _resolve_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _convert_text_array_to_frame(X: Any) -> Any:
    """Convert an array that contains strings to a data frame, so that each column can have its own dtype."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OU":
        return pd.DataFrame(X) if any(isinstance(cell, str) for cell in X.flat) else X
    return X


def _convert_column_names_to_strings(X: Any) -> Any:
    """scikit-learn would match numeric column names, such as wavelengths, by position. A RangeIndex is kept."""
    if isinstance(X, pd.DataFrame) and not X.columns.equals(pd.RangeIndex(X.shape[1])):
        return X.set_axis([str(name) for name in X.columns], axis=1)
    return X


def _list_non_numeric_columns(X: pd.DataFrame) -> list[Any]:
    return [name for name, dtype in X.dtypes.items() if dtype.kind not in "iufc"]


def _is_categorical_column(column: Any) -> bool:
    """Of non-numeric columns, one of text that is mostly numbers is numeric, and its other tokens are errors."""
    if not isinstance(column, pd.Series):  # scikit-learn rejects a duplicate name
        return False
    if column.dtype.kind != "O" or column.dtype == "category":
        return True
    numbers = pd.to_numeric(column.dropna().astype(str), errors="coerce")
    return bool(numbers.isna().mean() > 0.5)


def _convert_to_numeric(X: Any, categorical_columns: list[Any]) -> Any:
    """Convert a data frame's object columns, which may hold `pd.NA`, to floats, and `categorical_columns` to codes."""
    if not isinstance(X, pd.DataFrame):
        return X
    X = X.copy(deep=False)
    for name in categorical_columns:
        X[name] = pd.factorize(X[name])[0]
    for name in [name for name, dtype in X.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        try:
            numbers = X[name].astype(object).to_numpy(dtype=np.float64, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Column '{name}' is not numeric ({error}). Correct it or leave it out."
            ) from None
        X[name] = numbers
    return X


def _validate_no_missing_values(column: pd.Series, description: str) -> np.ndarray:
    if len(missing_indices := column.index[column.isna()]):
        raise InputError(
            f"The {description} is missing in {len(missing_indices):,} of the rows, "
            f"first at index {missing_indices[0]}."
        )
    return column.to_numpy()


def _parse_class_labels(names: list[str]) -> list[Any]:
    """Parse class names from a file as pandas would: as integers or booleans if all of them are."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names):
        return [int(name) for name in names]
    if sorted(map(str.lower, names)) == ["false", "true"]:
        return [name.lower() == "true" for name in names]
    return names
