"""Correction, tests and panel selection that follow a study's design, each fitted on given training rows."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.biomarkers.study.covariates import parse_covariate
from srsflow.kinds.biomarkers.study.discriminant import Discriminant, eliminate_features
from srsflow.kinds.biomarkers.study.feature_selection import (
    FALLBACK_FEATURE_COUNT,
    FeatureContrast,
    FeatureMatrix,
    FeaturePanel,
)
from srsflow.kinds.biomarkers.study.layout import StudyLayout
from srsflow.kinds.biomarkers.study.settings import FilterThresholds, StudySettings
from srsflow.numerics.design import Design, build_design
from srsflow.numerics.linear_model import ClassTest, compute_association, fit_linear_model
from srsflow.numerics.missing import average_groups, compute_median, compute_variance
from srsflow.preprocessing.abundances import convert_to_abundances
from srsflow.preprocessing.batches import compute_batch_offsets, fit_batch_model, group_batches
from srsflow.preprocessing.correction import SampleCorrection, subtract_log2
from srsflow.preprocessing.normalisation import Normalisation, convert_to_log2, fit_normalisation
from srsflow.preprocessing.quality_control import DriftModel
from srsflow.preprocessing.scaling import FeatureScaler
from srsflow.tables.dataset import Dataset
from srsflow.tables.injections import parse_batches, parse_run_order
from srsflow.tables.table import MIN_DISCLOSED_COUNT

# A covariate is adjusted for below this p-value of its association with the class. At 0.05, a confounder with a
# large effect on the features is omitted too often (Maldonado and Greenland 1993).
MAX_ASSOCIATION_P_VALUE = 0.2
CANDIDATE_COUNT = 200  # the features with the lowest p-values, from which a panel is chosen
NORMALISATION_MODES: dict[str, Any] = {"auto": "auto", "none": "never"}


class StudyFit(NamedTuple):
    """The design, the normalisation and the tests of some training rows."""

    rows: np.ndarray
    design: Design
    normalisation: Normalisation
    sample_offsets: np.ndarray  # (all samples,): the log2 size factors
    test: ClassTest  # of the retained features


class PanelPath(NamedTuple):
    """Nested panels from one set of training rows."""

    candidates: FeaturePanel
    discriminants: dict[int, Discriminant]  # by size, over the columns of `candidates.X`

    def get_panel(self, size: int) -> FeaturePanel:
        """Return the panel of `size` features."""
        discriminant, scaler = self.discriminants[size], self.candidates.scaler
        arrays = {item.name: getattr(scaler, item.name) for item in fields(scaler)}
        columns = discriminant.columns
        selected = {name: array[columns] for name, array in arrays.items() if isinstance(array, np.ndarray)}
        return FeaturePanel(
            self.candidates.column_indices[columns],
            self.candidates.passing_count,
            replace(scaler, **selected),
            self.candidates.X[:, columns],
            discriminant,
        )


@dataclass(frozen=True)
class DesignedMatrix:
    """All samples as arrays, with their design. It has the interface of `FeatureMatrix`."""

    values: np.ndarray  # (samples, features), as in the file
    labels: np.ndarray  # class codes
    feature_names: np.ndarray
    layout: StudyLayout
    retained: np.ndarray  # the indices of the features that pass quality control
    logs: (
        np.ndarray
    )  # (samples, retained features), corrected for drift; NaN for a missing value or a linear zero
    zero_mask: np.ndarray | None  # of the linear zeros in `logs`, if there are any
    drift: DriftModel | None  # of the retained features
    subjects: np.ndarray | None
    batches: np.ndarray | None
    run_order: np.ndarray | None
    covariates: dict[str, np.ndarray]
    normalisation: str  # the setting
    thresholds: FilterThresholds

    @classmethod
    def build_from_dataset(cls, data: Dataset, settings: StudySettings) -> Self:
        """Convert `data`, from `read_features`, with the normalisation and the thresholds of `settings`."""
        layout, values = StudyLayout.get_from_dataset(data), data.values.to_numpy()
        retained = np.flatnonzero(np.array(layout.removal_reasons) == "")
        batches = parse_batches(data.frame, layout.batch_column)
        run_order = parse_run_order(data.frame, layout.run_order_column)
        retained_values = np.ascontiguousarray(values[:, retained])
        logs, zero_mask = convert_to_log2(retained_values, layout.scale), retained_values <= 0
        if drift := DriftModel.from_dict(layout.drift).select_features(retained) if layout.drift else None:
            logs -= drift.compute_offsets(len(logs), batches, run_order)
        covariates = {
            name: parse_covariate(data.frame[name], is_categorical=name in layout.categorical)
            for name in layout.covariates
        }
        if layout.run_order_column and not layout.are_covariates_listed:
            batch_names = np.zeros(len(logs)) if batches is None else batches
            covariates[layout.run_order_column] = (
                pd.Series(run_order).groupby(batch_names).rank(pct=True).to_numpy()
            )
        return cls(
            values,
            pd.Index(data.classes).get_indexer(data.labels),
            np.array(data.attributes, dtype=object),
            layout,
            retained,
            logs,
            zero_mask if layout.scale == "linear" and zero_mask.any() else None,
            drift,
            compute_split_groups(data),
            batches,
            run_order,
            covariates,
            settings.normalisation,
            settings.selection,
        )

    @property
    def has_abundances(self) -> bool:
        """Whether the effects are log2 fold changes."""
        return self.layout.scale != "other"

    @property
    def scaler_scale(self) -> str:
        """The scale of the corrected values, as `FeatureScaler` names it."""
        return "linear" if self.layout.scale == "counts" else self.layout.scale

    @property
    def centres_batches(self) -> bool:
        """Whether the batches are aligned by their samples' means, because some have no QC injections."""
        if self.batches is None or self.layout.is_batch_confounded:
            return False
        return self.drift is None or not set(self.batches) <= self.drift.curves.keys()

    def fit_study(self, rows: np.ndarray) -> StudyFit:
        """Choose the covariates, normalise and test every retained feature, on the sample indices `rows` alone."""
        labels, subjects = self.labels[rows], None if self.subjects is None else self.subjects[rows]
        terms = {} if self.batches is None else {str(self.layout.batch_column): self.batches[rows]}
        for name, covariate in self.covariates.items():
            if (
                self.layout.are_covariates_listed
                or compute_association(covariate[rows], labels, subjects) < MAX_ASSOCIATION_P_VALUE
            ):
                terms[name] = covariate[rows]
        design, logs = build_design(labels, subjects, terms), self.logs[rows]
        is_counts, mode = self.layout.scale == "counts", NORMALISATION_MODES.get(self.normalisation, "always")
        normalisation = fit_normalisation(logs, design, counts=is_counts, mode=mode)
        sample_offsets = normalisation.compute_offsets(self.logs)
        logs -= sample_offsets[rows, None]
        if self.zero_mask is not None:  # half the lowest detected value, so that absence from a class counts
            logs = np.where(self.zero_mask[rows], np.fmin.reduce(logs) - 1, logs)
        return StudyFit(
            rows, design, normalisation, sample_offsets, fit_linear_model(logs, design, trend=is_counts)
        )

    def convert_to_contrast(self, fit: StudyFit) -> FeatureContrast:
        """Return the tests of `fit` for all features. With over two classes, the effect is the largest difference."""
        effects = fit.test.effects
        effect = effects[0] if len(effects) == 1 else np.ptp(np.vstack([0 * effects[0], effects]), axis=0)
        if not self.has_abundances:
            logs, labels = self.logs[fit.rows] - fit.sample_offsets[fit.rows, None], self.labels[fit.rows]
            with np.errstate(divide="ignore", invalid="ignore"):
                effect = effect / np.sqrt(
                    compute_variance(logs - average_groups(logs, labels)[labels], len(effects) + 1)
                )
        columns = np.full((2, len(self.feature_names)), np.nan)
        columns[:, self.retained] = effect, fit.test.p_value
        return FeatureContrast(*columns)

    def compute_contrast(self, rows: np.ndarray) -> FeatureContrast:
        """Return the contrast of every feature among the sample indices `rows`."""
        return self.convert_to_contrast(self.fit_study(rows))

    def compute_passing_mask(self, contrast: FeatureContrast) -> np.ndarray:
        """Return a mask of the features of `contrast` that pass `thresholds`, or else have a p-value below 0.05."""
        min_effect, max_p_value = self.thresholds.resolve_limits("design")
        return (contrast.p_value < max_p_value) & (
            np.abs(contrast.effect) >= min_effect * self.has_abundances
        )

    def fit_path(self, rows: np.ndarray, sizes: list[int]) -> PanelPath:
        """Return a panel for each of `sizes`, selected on the sample indices `rows`."""
        fit = self.fit_study(rows)
        contrast = self.convert_to_contrast(fit)
        passing_mask = self.compute_passing_mask(contrast)
        p_values = np.where(np.isnan(fit.test.effects).any(axis=0), np.nan, fit.test.p_value)
        ranked = np.argsort(p_values, kind="stable")[: np.isfinite(p_values).sum()]
        max_count = max(CANDIDATE_COUNT, self.thresholds.max_features)
        if self.thresholds.is_restrictive:
            if passing_mask.any():
                ranked = ranked[passing_mask[self.retained[ranked]]]
            else:
                max_count = FALLBACK_FEATURE_COUNT
        ranked = ranked[: 2 * max_count]
        candidates = np.sort(
            ranked[_find_storable_columns(self.values[np.ix_(rows, self.retained[ranked])])][:max_count]
        )
        if not len(candidates):
            raise InputError(
                "No feature varies and has at least 2 values in each class among the training samples."
            )
        abundances = self.correct_abundances(fit, candidates)
        scaler = FeatureScaler.fit(abundances[rows], self.scaler_scale)
        X = scaler.impute_missing_values(scaler.scale_abundances(abundances))
        effects = fit.test.effects[:, candidates] / scaler.standard_deviation
        # The test ignores missing values, and their imputation attenuates a difference.
        effects *= 1 - np.isnan(abundances[rows]).mean(axis=0)
        return PanelPath(
            FeaturePanel(self.retained[candidates], int(passing_mask.sum()), scaler, X),
            eliminate_features(X[rows], self.labels[rows], effects, sizes),
        )

    def select_panel(self, rows: np.ndarray, size: int | None = None) -> FeaturePanel:
        """Return the panel of `size` features, by default the maximum, selected on the sample indices `rows`."""
        size = size or self.thresholds.max_features
        return self.fit_path(rows, [size]).get_panel(size)

    def correct_abundances(self, fit: StudyFit, columns: np.ndarray) -> np.ndarray:
        """Return all samples' abundances in `columns`, which index `retained`, with the corrections of `fit`."""
        offsets = np.tile(fit.sample_offsets[:, None], len(columns))
        batch_offsets = self._compute_batch_offsets(fit, columns)
        for name, rows in group_batches(self.batches, len(offsets)).items():
            offsets[rows] += batch_offsets.get(name, 0)
        if self.drift:
            offsets += self.drift.select_features(columns).compute_offsets(
                len(offsets), self.batches, self.run_order
            )
        corrected = subtract_log2(self.values[:, self.retained[columns]], offsets, self.layout.scale)
        return convert_to_abundances(corrected, self.scaler_scale)

    def build_correction(
        self, fit: StudyFit, column_indices: np.ndarray, label: str
    ) -> SampleCorrection | None:
        """Return the corrections of `fit` for the panel of the features `column_indices`; None if there are none.

        `label` is the name of the class column.
        """
        has_batches, reference = self.batches is not None or self.drift is not None, fit.normalisation.columns
        if not (has_batches or len(reference) or self.layout.scale == "counts"):
            return None
        panel_columns = np.searchsorted(self.retained, column_indices)
        columns = np.concatenate([panel_columns, np.setdiff1d(reference, panel_columns)])
        batch_model = None
        if has_batches:
            batch_model = fit_batch_model(
                self.logs[np.ix_(fit.rows, columns)] - fit.sample_offsets[fit.rows, None],
                self.labels[fit.rows],
                None if self.batches is None else self.batches[fit.rows],
                self._compute_batch_offsets(fit, columns),
                self.layout.is_batch_confounded,
            )
        return SampleCorrection(
            list(self.feature_names[self.retained[columns]]),
            len(panel_columns),
            self.layout.scale,
            label,
            self.layout.batch_column,
            self.layout.run_order_column,
            self.drift and self.drift.select_features(columns),
            replace(fit.normalisation, columns=pd.Index(columns).get_indexer(pd.Index(reference))),
            batch_model,
        )

    def _compute_batch_offsets(self, fit: StudyFit, columns: np.ndarray) -> dict[str, np.ndarray]:
        if self.batches is None or not self.centres_batches:
            return {}
        return compute_batch_offsets(
            self.logs[np.ix_(fit.rows, columns)] - fit.sample_offsets[fit.rows, None],
            self.batches[fit.rows],
            None if self.subjects is None else self.subjects[fit.rows],
        )


type StudyMatrix = FeatureMatrix | DesignedMatrix


def build_matrix(data: Dataset, settings: StudySettings) -> StudyMatrix:
    """Return the arrays of `data` with the selection of `settings.method`."""
    return (FeatureMatrix if settings.method == "paper" else DesignedMatrix).build_from_dataset(
        data, settings
    )


def _find_storable_columns(values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `values` whose mean and variance would disclose no sample's value."""
    observed_mask = ~np.isnan(values)
    differing_counts = (observed_mask & (values != compute_median(values))).sum(axis=0)
    return (observed_mask.sum(axis=0) >= MIN_DISCLOSED_COUNT) & (differing_counts > 2)
