"""Normalisation between samples by each sample's median log ratio to a reference profile.

That is the median of ratios for counts and the probabilistic quotient for abundances. The reference is the
geometric mean of the training rows, in features that do not differ between their classes: markers that all change
in one direction would otherwise shift the median, and with it every other feature.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from srsflow.errors import InputError
from srsflow.numerics.design import Design
from srsflow.numerics.missing import average_groups, compute_mean, compute_median

LOG2_FACTORS = {"log2": 1.0, "ln": 1 / np.log(2), "log10": np.log2(10), "other": 1.0}
PSEUDOCOUNT = 0.5  # log(count + 0.5) is unbiased to second order, whatever the sequencing depth
MIN_MEAN_COUNT = 5
MIN_DETECTION_RATE = 0.8  # of a reference feature
MIN_ROWS = 5  # behind a stored mean
MIN_FEATURES = 20  # for automatic normalisation
MAX_PANEL_FEATURES = 100  # in a smaller table, a shift of most features may be biological
MAX_REFERENCE_FEATURES = 1000
MIN_SPLIT_HALF_CORRELATION = 0.5
ITERATION_COUNT = 4
CONVERGED_FRACTION = 0.02  # of the features, which enter or leave the reference in one iteration


def convert_to_log2(values: np.ndarray, scale: str) -> np.ndarray:
    """Log2 of `values` on the `scale` counts, linear, log2, ln or log10. Linear values up to 0 become NaN.

    Values on the scale "other" are returned as they are.
    """
    if scale in LOG2_FACTORS:
        return values * LOG2_FACTORS[scale]
    if scale == "linear":
        return np.log2(np.where(values > 0, values, np.nan))
    if scale != "counts":
        raise InputError(f"`scale` is '{scale}', but must be counts, linear, log2, ln or log10.")
    if (values < 0).any():
        raise InputError(f"`scale` is 'counts', but `values` has the negative value {np.nanmin(values):g}.")
    return np.log2(values + PSEUDOCOUNT)


def find_expressed_features(counts: np.ndarray) -> np.ndarray:
    """A mask of the columns with enough `counts` to test. The logarithm of fewer is biased by the depth."""
    return compute_mean(counts) >= MIN_MEAN_COUNT


@dataclass(frozen=True)
class Normalisation:
    """The result of `fit_normalisation`. With the method "none" it has no reference and changes nothing."""

    method: str  # "median_of_ratios", "probabilistic_quotient" or "none"
    reason: str  # a sentence for the report
    columns: np.ndarray  # indices of the reference features
    reference: np.ndarray  # their mean log2 over the training rows

    def compute_offsets(self, logs: np.ndarray) -> np.ndarray:
        """Each row's log2 size factor, from that row alone; NaN if it lacks every reference feature."""
        if not len(self.columns):
            return np.zeros(len(logs))
        return compute_median(logs[:, self.columns] - self.reference, axis=1)

    def normalise_rows(self, logs: np.ndarray) -> np.ndarray:
        """`logs` (rows, the features of the fit) minus each row's offset."""
        return logs - self.compute_offsets(logs)[:, None]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that the model file stores."""
        return {
            "method": self.method,
            "reason": self.reason,
            "columns": self.columns.tolist(),
            "reference": self.reference.tolist(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore the result of `to_dict` from `stored`."""
        columns, reference = (
            np.array(stored["columns"], dtype=int),
            np.array(stored["reference"], dtype=float),
        )
        return cls(stored["method"], stored["reason"], columns, reference)


def fit_normalisation(
    logs: np.ndarray,
    design: Design,
    *,
    counts: bool = False,
    mode: Literal["auto", "always", "never"] = "auto",
) -> Normalisation:
    """Fit on training rows: `logs` (rows, features) from `convert_to_log2`, and the `design` of those rows.

    `counts` selects the median of ratios, and otherwise probabilistic quotients are used. `mode` "auto" normalises
    only where the samples' totals or dilutions differ.
    """
    from srsflow.numerics.linear_model import fit_linear_model  # imports scipy, which scoring does not need

    if mode not in ("auto", "always", "never"):
        raise InputError(f"`mode` is '{mode}', but must be auto, always or never.")
    if mode == "never":
        return _skip_normalisation("it is switched off")
    detected = (logs > 0 if counts else ~np.isnan(logs)).sum(axis=0)
    columns = np.flatnonzero(detected >= max(MIN_DETECTION_RATE * len(logs), MIN_ROWS))
    if mode == "always" and not len(columns):
        raise InputError(f"Normalisation needs features detected in {MIN_DETECTION_RATE:.0%} of the samples.")
    if mode == "auto" and len(columns) < MIN_FEATURES:
        return _skip_normalisation(f"fewer than {MIN_FEATURES} features are detected in most samples")
    columns = columns[:: -(-len(columns) // MAX_REFERENCE_FEATURES)]
    candidates = logs[:, columns]
    reference = compute_mean(candidates).round(3)
    ratios = candidates - reference
    stable = np.ones(len(columns), dtype=bool)
    for _ in range(ITERATION_COUNT):
        offsets = compute_median(ratios[:, stable], axis=1)
        p_values = np.nan_to_num(fit_linear_model(ratios - offsets[:, None], design).p_value, nan=1)
        previous, stable = stable, p_values >= min(0.05, np.quantile(p_values, 0.6))
        if np.mean(stable != previous) < CONVERGED_FRACTION:
            break

    reason = "it is switched on"
    if mode == "auto":
        differing_fraction = np.mean(p_values < 0.05)
        class_shift = fit_linear_model(offsets[:, None], design).p_value[0]
        diluted = _detect_dilution(ratios[:, stable], design.labels)
        shifts_unequal = differing_fraction > 0.3
        if len(columns) < MAX_PANEL_FEATURES:
            biological = differing_fraction > 0.5 or (class_shift < 0.05 and (shifts_unequal or not counts))
        else:
            biological = shifts_unequal and not diluted and not counts
        if biological:
            return _skip_normalisation("many features differ between the classes, and that may be biological")
        if not diluted and not class_shift < 0.01:
            return _skip_normalisation("the samples do not differ in overall level")
        reason = "the overall level differs between " + ("the classes" if class_shift < 0.01 else "samples")
    method = "median_of_ratios" if counts else "probabilistic_quotient"
    sentence = f"Normalised by the {method.replace('_', ' ')} of {stable.sum()} features, as {reason}."
    return Normalisation(method, sentence, columns[stable], reference[stable])


def _skip_normalisation(reason: str) -> Normalisation:
    return Normalisation("none", f"Not normalised, as {reason}.", np.empty(0, dtype=int), np.empty(0))


def _detect_dilution(ratios: np.ndarray, labels: np.ndarray) -> bool:
    """Whether two disjoint halves of the features agree on the samples' offsets within classes."""
    halves = np.column_stack([compute_median(ratios[:, start::2], axis=1) for start in (0, 1)])
    first, second = np.nan_to_num(halves - average_groups(halves, labels)[labels]).T
    return bool(first @ second > MIN_SPLIT_HALF_CORRELATION * np.sqrt((first @ first) * (second @ second)))
