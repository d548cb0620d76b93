"""The corrections that a saved model applies to raw samples: QC drift, normalisation and batch alignment."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.numerics.missing import compute_mean, compute_median
from srsflow.preprocessing.batches import MIN_NEW_BATCH_ROWS, BatchModel, group_batches
from srsflow.preprocessing.normalisation import LOG2_FACTORS, PSEUDOCOUNT, Normalisation, convert_to_log2
from srsflow.preprocessing.quality_control import DriftModel
from srsflow.tables.injections import find_qc_rows, parse_batches, parse_run_order

log = logging.getLogger(__name__)

CORRECTED_AXIS_NAME = "corrected"  # of the columns of a frame that `correct_frame` returned
MAX_QC_DIFFERENCE = 0.01  # median, in log2, between two fits of a drift curve to the same QC injections
MIN_REFERENCE_FRACTION = 0.5  # of the normalisation's reference features, which a new table must have


def subtract_log2(values: np.ndarray, offsets: np.ndarray, scale: str) -> np.ndarray:
    """Return `values`, on `scale`, lowered by `offsets` in log2 units. A linear 0 stays 0; counts get PSEUDOCOUNT."""
    if scale in LOG2_FACTORS:
        return values - offsets / LOG2_FACTORS[scale]
    return (np.maximum(values, 0) + PSEUDOCOUNT * (scale == "counts")) * 2.0**-offsets


@dataclass(frozen=True)
class SampleCorrection:
    """Corrections fitted to a training study. Each step's arrays have one entry for each of `features`."""

    features: list[str]  # the panel, then the further reference features of the normalisation
    panel_size: int
    scale: str  # as in `convert_to_log2`
    label: str  # the column that may mark QC injections
    batch_column: str | None
    run_order_column: str | None
    drift: DriftModel | None
    normalisation: Normalisation
    batch_model: BatchModel | None

    @property
    def is_row_wise(self) -> bool:
        """Whether a row's correction is independent of the other rows of its table."""
        return self.drift is None and self.batch_model is None

    def correct_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the corrected panel features of the raw `frame`, on its scale. A corrected frame is unchanged.

        `frame` has `features` as numbers, and optionally the batch, run-order and sample-type columns as text.
        Where batches are corrected, the rows of QC injections become NaN.
        """
        if frame.columns.name == CORRECTED_AXIS_NAME:
            return frame
        self._validate_columns(frame)
        values = frame.reindex(columns=self.features).to_numpy(float)
        logs = convert_to_log2(np.maximum(values, 0) if self.scale == "counts" else values, self.scale)
        offsets = np.zeros(values.shape)
        if self.is_row_wise:
            offsets += self.normalisation.compute_offsets(logs)[:, None]
        else:
            metadata = frame[frame.columns.difference(self.features, sort=False)]
            qc_mask, order = (
                find_qc_rows(metadata, self.label),
                parse_run_order(metadata, self.run_order_column),
            )
            for name, rows in group_batches(parse_batches(metadata, self.batch_column), len(frame)).items():
                offsets[rows] = self._compute_batch_offsets(
                    name, logs[rows], qc_mask[rows], None if order is None else order[rows]
                )
            if qc_mask.any():
                log.warning("The %d QC injections get no prediction.", qc_mask.sum())
                offsets[qc_mask] = np.nan
        corrected = subtract_log2(values, offsets, self.scale)[:, : self.panel_size]
        return pd.DataFrame(
            corrected, frame.index, pd.Index(self.features[: self.panel_size], name=CORRECTED_AXIS_NAME)
        )

    def _validate_columns(self, frame: pd.DataFrame) -> None:
        if missing := [name for name in self.features[: self.panel_size] if name not in frame]:
            raise InputError(f"The rows have no column for the model's attributes {quote_names(missing)}.")
        reference = [self.features[index] for index in self.normalisation.columns]
        missing = [name for name in reference if name not in frame]
        if len(missing) > (1 - MIN_REFERENCE_FRACTION) * len(reference):
            raise InputError(
                f"The model normalises each sample by {len(reference)} reference features, and the table lacks "
                f"{len(missing)} of them: {quote_names(missing, 5)}. Give the table with all measured features, or "
                "train with `normalisation: none` for an assay of the panel alone."
            )

    def _compute_batch_offsets(
        self, name: str, logs: np.ndarray, qc_mask: np.ndarray, order: np.ndarray | None
    ) -> np.ndarray:
        """Return the offsets (rows, features) of one batch.

        Laboratories reuse batch names, so a training batch's stored correction applies only if the data agree with it.
        """
        order = np.full(len(logs), np.nan) if order is None else order
        curve = self.drift.curves.get(name) if self.drift else None
        drift = np.zeros(logs.shape) if curve is None else curve.interpolate_offsets(order)
        stored = self._add_normalisation(logs, drift)
        if self.batch_model:
            stored += self.batch_model.offsets.get(name, 0)
        if self.drift and qc_mask.any():
            fitted = self.drift.fit_curve(logs[qc_mask], order[qc_mask], order).interpolate_offsets(order)
            difference = compute_mean(np.abs(fitted - drift))[~np.isnan(logs[qc_mask]).all(axis=0)]
            is_training_batch = curve is not None and not np.any(
                len(difference) and compute_median(difference) > MAX_QC_DIFFERENCE
            )
            return stored if is_training_batch else self._add_normalisation(logs, fitted)
        assert self.batch_model is not None
        has_stored_correction = curve is not None or name in self.batch_model.offsets
        if has_stored_correction and not self.batch_model.detect_shift((logs - stored)[~qc_mask]):
            return stored
        offsets = self._add_normalisation(logs, np.zeros(logs.shape))
        if self.batch_model.confounded:
            return offsets
        subject = f"Batch '{name}' is" if name else "The table is"
        if (~qc_mask).sum() < MIN_NEW_BATCH_ROWS:
            log.warning(
                "%s not aligned with the training batches: that needs QC injections or %d samples.",
                subject,
                MIN_NEW_BATCH_ROWS,
            )
            return offsets
        log.warning(
            "%s aligned with the training batches by the samples' means, for lack of QC injections. That can move all "
            "probabilities in one direction.",
            subject,
        )
        return offsets + self.batch_model.estimate_offset((logs - offsets)[~qc_mask])

    def _add_normalisation(self, logs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return offsets + self.normalisation.compute_offsets(logs - offsets)[:, None]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return {
            "features": self.features,
            "panel_size": self.panel_size,
            "scale": self.scale,
            "label": self.label,
            "batch_column": self.batch_column,
            "run_order_column": self.run_order_column,
            "drift": self.drift and self.drift.to_dict(),
            "normalisation": self.normalisation.to_dict(),
            "batch_model": self.batch_model and self.batch_model.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Parse the result `stored` of `to_dict`. Raises ValueError if its arrays do not match its features."""
        correction = cls(
            list(map(str, stored["features"])),
            int(stored["panel_size"]),
            stored["scale"],
            stored["label"],
            stored["batch_column"],
            stored["run_order_column"],
            DriftModel.from_dict(stored["drift"]) if stored["drift"] else None,
            Normalisation.from_dict(stored["normalisation"]),
            BatchModel.from_dict(stored["batch_model"]) if stored["batch_model"] else None,
        )
        drift, batch_model, width = correction.drift, correction.batch_model, len(correction.features)
        arrays = [drift.level, *(curve.offsets for curve in drift.curves.values())] if drift else []
        if batch_model:
            arrays += [batch_model.mean, batch_model.variance, batch_model.class_effects]
            arrays += batch_model.offsets.values()
        if (
            any(array.shape[-1] != width for array in arrays)
            or not np.isin(correction.normalisation.columns, range(width)).all()
            or (drift and not batch_model)
        ):
            raise ValueError(f"its correction needs a value for each of its {width} features.")
        return correction
