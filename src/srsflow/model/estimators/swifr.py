"""SWIF(r) as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from srsflow.model.estimators.base import BaseReliabilityClassifier
from srsflow.model.fitted_model import Priors
from srsflow.model.settings import ModelSettings
from srsflow.utils.files import StrPath


class SwifrClassifier(BaseReliabilityClassifier):
    """Averaged one-dependence estimation on Gaussian mixtures, with a reliability score for each prediction.

    NaN is a missing value. Columns of text, booleans, pandas categories or two distinct numbers are categorical.
    After a fit on a data frame, columns are matched by name.

    Parameters
    ----------
    max_components : the maximum number of components in a mixture; BIC selects from 1 up to this.
    formula : "exact" for the paper's equations, or "swifr" for what the authors' program computes.
    priors : a probability for each class, by name or in the order of `classes_`. None means uniform.
    calibrate : also fit the fold models that `reliability`, `shift` and `calibrated_proba` require.
    random_state : seeds the mixture initialisation, the folds and sampled explanations.
    n_jobs : the thread count. None uses all cores. Results do not depend on it.
    categorical : additional numeric columns to treat as categorical, by name or index.
    max_attributes : the number of columns that each fold selects from a wider table. None uses all of up to 300
        columns, and else 50.

    Attributes
    ----------
    classes_ : the labels, in the order of the probabilities.
    inputs_ : the names of the training columns.
    model_ : the trained `srsflow.model.fitted_model.FittedModel`.
    """

    def __init__(
        self,
        max_components: int = ModelSettings.get_default("max_components"),
        formula: str = ModelSettings.get_default("formula"),
        priors: Priors = None,
        calibrate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        categorical: Sequence[str | int] | None = None,
        max_attributes: int | None = None,
    ) -> None:
        super().__init__(priors, max_components, random_state, n_jobs, categorical, max_attributes)
        self.formula = formula
        self.calibrate = calibrate

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to the rows `X` and labels `y`. Rows with equal `groups`, such as a family, are held out together."""
        self._fit_model(X, y, groups, calibrate=self.calibrate)
        self._discard_leaked_calibration()
        return self

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Return the estimator that `save` or `srsflow train` wrote to `path`; of an ensemble, its SWIF(r) member."""
        estimator = super().load(path)
        estimator.model_ = estimator.model_.extract_swifr_member()
        return estimator

    def _get_option_overrides(self) -> dict[str, Any]:
        return {"formula": self.formula}
