"""The paper's feature selection by fold change and t-test, and scaling, both fitted on training rows only."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from srsflow.errors import InputError
from srsflow.kinds.biomarkers.study.scale import resolve_scale
from srsflow.kinds.biomarkers.study.settings import StudySettings
from srsflow.preprocessing.abundances import convert_to_abundances
from srsflow.preprocessing.scaling import FeatureScaler
from srsflow.tables.dataset import Dataset

if TYPE_CHECKING:  # it imports XGBoost, which the jobs that only read or report do not need
    from srsflow.kinds.biomarkers.study.discriminant import Discriminant

FALLBACK_FEATURE_COUNT = 5  # selected by p-value if no feature passes the filter
CELLS_PER_BLOCK = 1 << 15  # a block of columns fits in the CPU cache


class FeatureContrast(NamedTuple):
    """Positive against negative samples, for each feature. NaN where a feature cannot be tested."""

    effect: np.ndarray  # log2 of the ratio of means; without abundances, their difference in pooled SDs
    p_value: np.ndarray


@dataclass(frozen=True)
class UnivariateFilter:
    """A fold-change and t-test filter. The paper uses the thresholds 0.5 and 0.05, and no `max_features`."""

    scale: str  # of the file
    log2_fold_change: float
    p_value: float
    max_features: int

    @property
    def has_abundances(self) -> bool:
        """Whether the values are abundances, so that they have fold changes and logarithms."""
        return self.scale != "other"

    def compute_contrast(
        self, values: np.ndarray, rows: np.ndarray, positive_mask: np.ndarray
    ) -> FeatureContrast:
        """Return the effect and Student's t-test of each column of `values`, (samples, features), ignoring NaN.

        Uses the sample indices `rows`; `positive_mask`, (samples,), marks the cases.
        """
        class_indices, block_width = (
            (rows[positive_mask[rows]], rows[~positive_mask[rows]]),
            max(CELLS_PER_BLOCK // len(rows), 32),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks = [
                [
                    _compute_column_moments(values[indices, start : start + block_width])
                    for indices in class_indices
                ]
                for start in range(0, values.shape[1], block_width)
            ]
            (n1, mean1, squares1), (n0, mean0, squares0) = np.concatenate(blocks, axis=-1)
            degrees_of_freedom = np.where(np.minimum(n1, n0) >= 2, n1 + n0 - 2, np.nan)
            difference = (mean1 - mean0) / np.sqrt((squares1 + squares0) / degrees_of_freedom)
            p_value = 2 * stdtr(degrees_of_freedom, -np.abs(difference) / np.sqrt(1 / n1 + 1 / n0))
            return FeatureContrast(np.log2(mean1 / mean0) if self.has_abundances else difference, p_value)

    def compute_passing_mask(self, contrast: FeatureContrast) -> np.ndarray:
        """Return a mask of the features of `contrast` that pass the thresholds."""
        effect_mask = np.abs(contrast.effect) > self.log2_fold_change if self.has_abundances else True
        return effect_mask & (contrast.p_value < self.p_value)

    def select_panel(self, values: np.ndarray, rows: np.ndarray, positive_mask: np.ndarray) -> FeaturePanel:
        """Select features and fit their scaler. `values`, `rows` and `positive_mask` are as in `compute_contrast`."""
        contrast = self.compute_contrast(values, rows, positive_mask)
        passing_mask = self.compute_passing_mask(contrast)
        eligible = np.flatnonzero(passing_mask if passing_mask.any() else ~np.isnan(contrast.p_value))
        if not len(eligible):
            raise InputError(
                "No feature varies and has at least 2 values in each class among the training samples."
            )
        max_count = (
            self.max_features if passing_mask.any() else min(FALLBACK_FEATURE_COUNT, self.max_features)
        )
        columns = np.sort(eligible[np.argsort(contrast.p_value[eligible], kind="stable")[:max_count]])
        scaler = FeatureScaler.fit(values[np.ix_(rows, columns)], self.scale)
        X = scaler.impute_missing_values(scaler.scale_abundances(values[:, columns]))
        return FeaturePanel(columns, int(passing_mask.sum()), scaler, X)


@dataclass(frozen=True)
class FeaturePanel:
    """The selected features, and their scaler, fitted on the training rows."""

    column_indices: np.ndarray
    passing_count: int  # features that passed the filter, before any limit or fallback
    scaler: FeatureScaler
    X: np.ndarray  # (all samples, selected features): corrected, log-transformed, autoscaled and imputed
    discriminant: Discriminant | None = None  # with the method "design"


@dataclass(frozen=True)
class FeatureMatrix:
    """All samples as arrays, with the filter that selects their features."""

    values: np.ndarray  # (samples, features), with any logarithm undone
    positive_mask: np.ndarray
    feature_names: np.ndarray
    feature_filter: UnivariateFilter

    @classmethod
    def build_from_dataset(cls, data: Dataset, settings: StudySettings) -> Self:
        """Convert `data`, whose second class is positive, with the scale and filter thresholds of `settings`."""
        scale, _ = resolve_scale(data, settings.scale)
        thresholds = settings.selection
        return cls(
            convert_to_abundances(data.values.to_numpy(), scale),
            data.labels == data.classes[1],
            np.array(data.attributes, dtype=object),
            UnivariateFilter(scale, *thresholds.resolve_limits("paper"), thresholds.max_features),
        )

    @property
    def labels(self) -> np.ndarray:
        """The class codes."""
        return self.positive_mask.astype(int)

    @property
    def has_abundances(self) -> bool:
        """Whether the effects are log2 fold changes."""
        return self.feature_filter.has_abundances

    def compute_passing_mask(self, contrast: FeatureContrast) -> np.ndarray:
        """Return a mask of the features of `contrast` that pass the filter."""
        return self.feature_filter.compute_passing_mask(contrast)

    def compute_contrast(self, rows: np.ndarray) -> FeatureContrast:
        """Return the contrast of every feature among the sample indices `rows`."""
        return self.feature_filter.compute_contrast(self.values, rows, self.positive_mask)

    def select_panel(self, rows: np.ndarray, size: int | None = None) -> FeaturePanel:
        """Return the panel that the filter selects on the sample indices `rows`. `size` is unused."""
        return self.feature_filter.select_panel(self.values, rows, self.positive_mask)


def _compute_column_moments(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's count, mean and sum of squared deviations."""
    minima = np.fmin.reduce(block)
    offsets = np.fmax(block - minima, 0)  # 0 for NaN. The shift makes a constant column's variance exactly 0
    count, total = len(block) - np.isnan(block).sum(axis=0), offsets.sum(axis=0)
    return count, minima + total / count, np.einsum("ij,ij->j", offsets, offsets) - total**2 / count
