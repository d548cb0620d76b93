"""The pooled classifier, or any scikit-learn classifier, with reliability and trust for each prediction."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srsflow.errors import InputError
from srsflow.model.conformal.thresholds import CellMask
from srsflow.model.estimators.base import BaseReliabilityClassifier
from srsflow.model.estimators.data_frames import convert_to_pandas
from srsflow.model.estimators.sklearn_adapter import SklearnAdapter
from srsflow.model.fitted_model import ExternalPredictions, FittedModel, Priors
from srsflow.model.interface import compute_posterior
from srsflow.model.probability import ProbabilityCalibrator
from srsflow.model.settings import ModelSettings
from srsflow.utils.files import StrPath


class ReliableClassifier(BaseReliabilityClassifier):
    """A classifier whose predictions come with `reliable`, `possible`, `trusted` and `reason`; see `score_table`.

    NaN is a missing value. Columns of text, booleans, pandas categories or two distinct numbers are categorical.
    After a fit on a data frame, columns are matched by name.

    Parameters
    ----------
    estimator : a scikit-learn classifier with `predict_proba`, which is cloned and fitted once for each fold and
        once for all rows. If it rejects missing values or categories, they are imputed or one-hot encoded.
        None selects the stacked ensemble of SWIF(r), a logistic regression, boosted trees and a kernel regression.
    priors : a probability for each class, by name or in the order of `classes_`. None uses the training frequencies.
    alpha : the maximum fraction of a class's rows that are flagged, and that `possible` excludes.
    max_error : the maximum error rate among trusted predictions.
    max_components : the maximum number of components in a SWIF(r) mixture.
    random_state : seeds the folds, the ensemble and sampled explanations.
    n_jobs : the thread count. None uses all cores. Results do not depend on it.
    categorical : additional numeric columns to treat as categorical, by name or index.
    max_attributes : the number of columns that each fold selects from a wider table. None uses all of up to 300
        columns, and else 50. An `estimator` receives all columns regardless.

    Attributes
    ----------
    classes_ : the labels, in the order of the probabilities.
    inputs_ : the names of the training columns.
    model_ : the trained `srsflow.model.fitted_model.FittedModel`.
    estimator_ : `estimator` fitted to all rows, or None.
    """

    _adapter: SklearnAdapter | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        priors: Priors = None,
        alpha: float = ModelSettings.get_default("alpha"),
        max_error: float = ModelSettings.get_default("max_error"),
        max_components: int = ModelSettings.get_default("max_components"),
        random_state: Any = 0,
        n_jobs: int | None = None,
        categorical: Sequence[str | int] | None = None,
        max_attributes: int | None = None,
    ) -> None:
        super().__init__(priors, max_components, random_state, n_jobs, categorical, max_attributes)
        self.estimator = estimator
        self.alpha = alpha
        self.max_error = max_error

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to the rows `X` and labels `y`. Rows with equal `groups`, such as a family, are held out together."""
        X, is_ensemble = convert_to_pandas(X), self.estimator is None
        retained_mask = self._fit_model(X, y, groups, classifier="pooled" if is_ensemble else "swifr")
        self._adapter = self.estimator_ = None
        if not is_ensemble:
            self.model_ = self.model_.add_neighbour_score()
            assert self.model_.calibration_set is not None
            rows, is_data_frame = self._select_input_columns(X)[retained_mask], isinstance(X, pd.DataFrame)
            self._adapter = SklearnAdapter.fit(
                self.estimator,
                rows,
                self.classes_,
                self.model_.calibration_set,
                self._get_attribute_indices(),
                is_data_frame,
            )
            self.estimator_ = self._adapter.final_estimator.estimator
        self._discard_leaked_calibration()
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the class probabilities of `X` under the priors, of shape (rows, classes)."""
        if self._adapter is None:
            return super().predict_proba(X)
        self._validate_input(X)
        return self._adjust_to_priors(
            self._adapter.final_estimator.predict_probabilities(self._select_input_columns(X))
        ).T

    def explain(self, X: ArrayLike, what: str = "reliability") -> np.ndarray:
        """Return the Shapley values of `X`, of shape (rows, columns), in the order of the training columns.

        For `what="reliability"` the most negative value marks the least typical column. For "class" the values
        are terms of the predicted class's log odds: against the runner-up for the ensemble, and against all other
        classes for an `estimator`. A missing attribute gets 0.
        """
        if self._adapter is None or what != "class":
            return super().explain(X, what)
        predicted_class = self.predict_proba(X).argmax(axis=1)
        return self._adapter.explain_prediction(
            self._select_input_columns(X), predicted_class, self.model_.options.seed
        )

    def calibrated_proba(self, X: ArrayLike) -> np.ndarray:
        """Like `predict_proba(X)`, after isotonic regression on held-out rows. The ensemble rarely needs it."""
        if (adapter := self._adapter) is None or (calibration_set := self.model_.calibration_set) is None:
            return super().calibrated_proba(X)
        self._validate_input(X)
        labels = calibration_set.labels[calibration_set.row_indices]
        calibrator = ProbabilityCalibrator.fit(
            adapter.convert_to_log_likelihood(adapter.predict_out_of_fold()), labels, self._get_prior_vector()
        )
        return calibrator.predict_probabilities(
            adapter.convert_to_log_likelihood(
                adapter.final_estimator.predict_probabilities(self._select_input_columns(X))
            )
        ).T

    def save(self, path: StrPath) -> None:
        """Write the ensemble to `path` as JSON, and beside it the calibration file, with the training rows."""
        if self.estimator is not None:
            raise InputError(
                f"save writes only the pooled classifier: a {type(self.estimator).__name__} has no JSON form. "
                "Fit ReliableClassifier() without an estimator, or keep this one with joblib, which stores the "
                "training rows too."
            )
        super().save(path)

    def _get_option_overrides(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "max_error": self.max_error}

    def _get_external_predictions(self, model: FittedModel, X: ArrayLike) -> ExternalPredictions | None:
        if (adapter := self._adapter) is None:
            return None

        def predict_out_of_fold(cell_mask: CellMask | None) -> np.ndarray:
            return self._adjust_to_priors(adapter.predict_out_of_fold(cell_mask))

        return ExternalPredictions(
            self.predict_proba(X).T,
            model.build_threshold_estimator(predict_out_of_fold, self._get_prior_vector()),
        )

    def _get_prior_vector(self) -> np.ndarray:
        assert self._adapter is not None
        return (
            self._adapter.class_frequencies
            if self.priors is None
            else self._get_configured_model().get_prior_vector()
        )

    def _adjust_to_priors(self, probability: np.ndarray) -> np.ndarray:
        assert self._adapter is not None
        if self.priors is None:
            return probability
        return compute_posterior(
            self._adapter.convert_to_log_likelihood(probability), self._get_prior_vector()
        )

    def _select_input_columns(self, X: Any) -> pd.DataFrame:
        """Return the training columns of X, with their original dtypes."""
        if not isinstance(X := convert_to_pandas(X), pd.DataFrame):
            return pd.DataFrame(np.asarray(X, dtype=np.float64), columns=self.inputs_)
        names = pd.Index(map(str, X.columns))
        if hasattr(self, "feature_names_in_") and names.is_unique and set(self.inputs_) <= set(names):
            return X.iloc[:, names.get_indexer(self.inputs_)].reset_index(drop=True)
        return X.reset_index(drop=True)
