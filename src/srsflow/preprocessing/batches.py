"""Alignment of batches by the means of their samples.

A training batch's offset uses no class. Estimated beside the class effect, it would give held-out rows of a batch that
is rich in cases the training cases' noise, and so turn an unbalanced design into a signal.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.numerics.design import build_design
from srsflow.numerics.missing import average_groups, compute_mean, compute_variance, encode_array

MIN_STORED_ROWS = 5  # behind a stored mean, so that it reveals no single sample
MIN_NEW_BATCH_ROWS = 8
PROPORTION_VARIANCE = (
    1 / 6
)  # of each class's coefficient in a new batch: with two classes, a uniform proportion
# The median squared z-score of a batch's feature means. It is 0.45 for independent rows without a shift.
MAX_UNSHIFTED_SCORE = 2.5


def group_batches(batches: np.ndarray | None, row_count: int) -> dict[str, np.ndarray]:
    """Return the indices of the `row_count` rows by their name in `batches`. None is one batch, named ""."""
    if batches is None:
        return {"": np.arange(row_count)}
    if len(batches) != row_count:
        raise InputError(f"`batches` has {len(batches)} entries for {row_count} rows.")
    if (missing := pd.isna(batches)).any():
        raise InputError(f"`batches` is missing at row index {missing.argmax()}.")
    names = np.asarray(batches).astype(str)
    return {str(name): np.flatnonzero(names == name) for name in np.unique(names)}


@dataclass(frozen=True)
class BatchModel:
    """The result of `fit_batch_model`, in log2 units."""

    offsets: dict[str, np.ndarray]  # by training batch
    mean: np.ndarray  # (features,), of the aligned training rows
    class_effects: np.ndarray  # (classes, features): class means minus `mean`, shrunk
    variance: np.ndarray  # (features,), within classes
    confounded: bool  # if so, no batch is aligned

    def detect_shift(self, logs: np.ndarray) -> bool:
        """Return whether most feature means of `logs`, (rows, features), differ from those of the training rows."""
        if len(logs) < MIN_NEW_BATCH_ROWS:
            return False
        deviation = compute_mean(logs) - self.mean
        usable = np.isfinite(deviation) & (self.variance > 0)
        variance = (self.variance + (self.class_effects**2).max(axis=0) * len(logs))[usable] / len(logs)
        return bool(usable.any() and np.median(deviation[usable] ** 2 / variance) > MAX_UNSHIFTED_SCORE)

    def estimate_offset(self, logs: np.ndarray) -> np.ndarray:
        """Return the offset (features,) of a new batch from its unlabelled `logs`, (rows, features).

        The part of the batch's mean that its class proportions explain is kept, so a batch of cases stays one.
        """
        deviation, offset = compute_mean(logs) - self.mean, np.zeros(logs.shape[1])
        if not (usable := np.isfinite(deviation) & (self.variance > 0)).any():
            return offset
        noise = self.variance[usable] / (~np.isnan(logs[:, usable])).sum(axis=0)
        common = np.median(deviation[usable])
        deviation, effects = deviation[usable] - common, self.class_effects[:, usable]
        residual = deviation
        for _ in range(3):
            batch_variance = max(np.mean(residual**2 - noise), 0)
            weighted = effects / (batch_variance + noise)
            precision = weighted @ effects.T + np.eye(len(effects)) / PROPORTION_VARIANCE
            residual = deviation - np.linalg.solve(precision, weighted @ deviation) @ effects
        offset[usable] = residual * batch_variance / (batch_variance + noise)
        # In a panel where most features differ, a common shift cannot be separated from the class proportions.
        if np.mean(np.ptp(effects, axis=0) > 0.3 * np.sqrt(self.variance[usable])) < 0.5:
            offset[usable] += common
        return offset

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that the model file stores."""
        return {
            "offsets": {name: offset.tolist() for name, offset in self.offsets.items()},
            "mean": encode_array(self.mean),
            "class_effects": encode_array(self.class_effects),
            "variance": encode_array(self.variance),
            "confounded": self.confounded,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore the result of `to_dict` from `stored`."""
        mean, effects, variance = (
            np.array(stored[name], dtype=float) for name in ("mean", "class_effects", "variance")
        )
        offsets = {name: np.array(offset, dtype=float) for name, offset in stored["offsets"].items()}
        return cls(offsets, mean, effects, variance, stored["confounded"])


def compute_batch_offsets(
    logs: np.ndarray, batches: np.ndarray | None, subjects: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return each of `batches`' mean of `logs`, (rows, features), minus the overall mean.

    A batch of fewer than MIN_STORED_ROWS `subjects` has no entry, and a feature with fewer values has the offset 0.
    """
    centred, subjects = logs - compute_mean(logs), np.arange(len(logs)) if subjects is None else subjects
    return {
        name: np.where(
            (~np.isnan(logs[rows])).sum(axis=0) >= MIN_STORED_ROWS, compute_mean(centred[rows]), 0
        ).round(4)
        for name, rows in group_batches(batches, len(logs)).items()
        if len(set(subjects[rows])) >= MIN_STORED_ROWS
    }


def fit_batch_model(
    logs: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray | None,
    offsets: dict[str, np.ndarray],
    confounded: bool,
) -> BatchModel:
    """Summarise the training rows `logs`, (rows, features), by `labels`, after subtracting their `batches`' `offsets`.

    `confounded` states that the batches determine the class, so that no batch is aligned.
    """
    design, aligned = build_design(labels), logs.copy()
    for name, rows in group_batches(batches, len(logs)).items():
        aligned[rows] -= offsets.get(name, 0)
    counts = np.eye(len(design.classes))[design.labels].T @ ~np.isnan(logs)
    mean = np.where(counts.sum(axis=0) >= MIN_STORED_ROWS, compute_mean(aligned), np.nan)
    class_means = average_groups(aligned, design.labels)
    variance = compute_variance(aligned - class_means[design.labels], len(design.classes))
    effects = class_means - mean
    with np.errstate(divide="ignore", invalid="ignore"):  # threshold at two standard errors, then shrink
        noise = variance * (1 / counts - 1 / counts.sum(axis=0))
        effects = np.where(
            (counts >= MIN_STORED_ROWS) & (effects**2 > 4 * noise), effects - noise / effects, 0
        )
    return BatchModel(offsets, mean.round(4), effects.round(4), variance.round(6), confounded)
