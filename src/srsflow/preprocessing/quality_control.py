"""Correction and filtering of features by pooled QC injections. No class label is used."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from srsflow.errors import InputError
from srsflow.numerics.missing import compute_mean, compute_variance, encode_array
from srsflow.preprocessing.batches import group_batches
from srsflow.preprocessing.drift import estimate_drift

MIN_QCS = 3
MAX_CURVE_POINTS = 15


class Limits(NamedTuple):
    """Acceptance limits, as fractions. The defaults are the usual ones for untargeted mass spectrometry."""

    max_rsd: float = 0.3
    max_d_ratio: float = 0.5
    min_detection_rate: float = 0.7


class DriftCurve(NamedTuple):
    """One batch's offset from the reference level, as a piecewise linear function of the run order."""

    positions: np.ndarray  # (points,), ascending
    offsets: np.ndarray  # (points, features), in log2 units
    parameter_count: np.ndarray | float = 0  # by feature: the degrees of freedom spent on the QCs. Not stored

    def interpolate_offsets(self, order: np.ndarray) -> np.ndarray:
        """Return the offsets (rows, features) at the run positions `order`. A NaN position gets the mean offset."""
        weights = np.column_stack(
            [np.interp(order, self.positions, unit) for unit in np.eye(len(self.positions))]
        )
        weights[np.isnan(order)] = 1 / len(self.positions)
        return weights @ self.offsets


class FeatureQuality(NamedTuple):
    """By feature, after correction."""

    rsd: np.ndarray  # the QCs' relative standard deviation
    d_ratio: np.ndarray  # standard deviation of the QCs over that of the study samples, on the log scale
    detection_rate: np.ndarray  # in the QCs
    reason: np.ndarray  # "detection_rate", "rsd" or "d_ratio"; "" for a feature that passes

    @property
    def passed(self) -> np.ndarray:
        return self.reason == ""


@dataclass(frozen=True)
class DriftModel:
    """The drift curves of a study's batches. They derive from pooled QC injections, and from no single sample."""

    level: np.ndarray  # (features,): the mean log2 of the QCs
    aligns_batches: bool  # whether a curve includes its batch's offset from `level`, or only the drift
    curves: dict[str, DriftCurve]  # by batch, for those with QCs

    @classmethod
    def fit(
        cls,
        logs: np.ndarray,
        qc_mask: np.ndarray,
        batches: np.ndarray | None = None,
        run_order: np.ndarray | None = None,
        *,
        aligns_batches: bool = True,
    ) -> Self:
        """Fit a curve for each of `batches` to the rows `qc_mask` of `logs`, (rows, features), along `run_order`.

        With `aligns_batches` false, the curves remove only the drift.
        """
        if qc_mask.sum() < MIN_QCS:
            raise InputError(
                f"Quality control needs at least {MIN_QCS} QC injections, but has {qc_mask.sum()}."
            )
        model = cls(compute_mean(logs[qc_mask]).round(4), aligns_batches, {})
        order = np.full(len(logs), np.nan) if run_order is None else run_order
        for name, rows in group_batches(batches, len(logs)).items():
            if len(qc_rows := rows[qc_mask[rows]]):
                model.curves[name] = model.fit_curve(logs[qc_rows], order[qc_rows], order[rows])
        return model

    def fit_curve(self, qc_logs: np.ndarray, qc_order: np.ndarray, order: np.ndarray) -> DriftCurve:
        """Fit one batch's curve to `qc_logs`, (QCs, features), injected at `qc_order`, over the range of `order`.

        The curve is constant if a QC's position is NaN.
        """
        if np.isnan(qc_order).any():
            qc_order = order = np.zeros(len(qc_logs))
        point_count = min(len(qc_logs) + 2, MAX_CURVE_POINTS)
        positions = np.unique(np.linspace(np.nanmin(order), np.nanmax(order), point_count))
        level, parameter_count = estimate_drift(qc_logs, qc_order, positions)
        offsets = level - (self.level if self.aligns_batches else level.mean(axis=0))
        return DriftCurve(positions, np.nan_to_num(offsets).round(4), parameter_count)

    def compute_offsets(
        self, row_count: int, batches: np.ndarray | None = None, run_order: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the offsets (`row_count`, features) of rows in `batches` at `run_order`; 0 without a curve."""
        offsets = np.zeros((row_count, len(self.level)))
        order = np.full(row_count, np.nan) if run_order is None else run_order
        for name, rows in group_batches(batches, row_count).items():
            if name in self.curves:
                offsets[rows] = self.curves[name].interpolate_offsets(order[rows])
        return offsets

    def select_features(self, columns: np.ndarray) -> Self:
        """Return the model of the feature indices `columns`."""
        curves = {
            name: DriftCurve(curve.positions, curve.offsets[:, columns])
            for name, curve in self.curves.items()
        }
        return type(self)(self.level[columns], self.aligns_batches, curves)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that the model file stores."""
        curves = {
            name: {"positions": curve.positions.tolist(), "offsets": curve.offsets.tolist()}
            for name, curve in self.curves.items()
        }
        return {"level": encode_array(self.level), "aligns_batches": self.aligns_batches, "curves": curves}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore the result of `to_dict` from `stored`."""
        curves = {
            name: DriftCurve(np.array(curve["positions"], float), np.array(curve["offsets"], float))
            for name, curve in stored["curves"].items()
        }
        return cls(np.array(stored["level"], dtype=float), stored["aligns_batches"], curves)


def assess_features(
    corrected: np.ndarray,
    qc_mask: np.ndarray,
    drift: DriftModel,
    limits: Limits = Limits(),  # noqa: B008
) -> FeatureQuality:
    """Compare each feature of the logs `corrected` by `drift` with `limits`. Rows outside `qc_mask` are samples.

    The QCs' variance allows for the parameters fitted to them, so that a flexible curve cannot hide instability.
    """
    qc_logs, parameter_count = (
        corrected[qc_mask],
        sum(curve.parameter_count for curve in drift.curves.values()),
    )
    qc_variance = compute_variance(qc_logs, np.maximum(parameter_count, 1))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rsd = np.sqrt(np.expm1(qc_variance * np.log(2) ** 2))
        d_ratio = np.sqrt(qc_variance / compute_variance(corrected[~qc_mask]))
    detection_rate = (~np.isnan(qc_logs)).mean(axis=0)
    failures = [
        detection_rate < limits.min_detection_rate,
        rsd > limits.max_rsd,
        d_ratio > limits.max_d_ratio,
    ]
    return FeatureQuality(
        rsd, d_ratio, detection_rate, np.select(failures, ["detection_rate", "rsd", "d_ratio"], "")
    )
