"""Goodness-of-fit tables for a model's mixtures: BIC curves, and fitted densities beside the binned data."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.model.fitted_model import FittedModel
from srsflow.model.swifr.em import MEAN_X, VAR_X, WEIGHT
from srsflow.tables.dataset import Dataset
from srsflow.tables.disclosure_control import compute_merged_histogram, compute_smoothed_quantiles
from srsflow.tables.table import MIN_DISCLOSED_COUNT

MAX_DISPLAYED_ATTRIBUTES = 24
MARGINAL_BIN_COUNT, CURVE_POINT_COUNT = 24, 121
PAIR_BIN_COUNTS = (18, 12, 8, 6, 4, 3)  # per axis, tried in this order
MIN_BINNED_FRACTION = 0.8  # of a class's rows, in bins of at least MIN_DISCLOSED_COUNT rows


class MixtureDiagnostics(NamedTuple):
    bic: pd.DataFrame
    marginals: pd.DataFrame
    pairs: pd.DataFrame


def compute_mixture_diagnostics(model: FittedModel, training: Dataset) -> MixtureDiagnostics:
    """Compare the mixtures of `model` with its `training` rows, for the first MAX_DISPLAYED_ATTRIBUTES.

    Returns long-format tables of BIC curves, marginal densities and pairwise components. Small bins are merged
    or suppressed, so no table discloses a row.
    """
    displayed_indices = range(min(len(model.attributes), MAX_DISPLAYED_ATTRIBUTES))
    values, labels = model.encode_matrix(training.frame), training.labels
    levels = [model.levels[name].names if name in model.levels else [] for name in model.attributes]
    ranges = [
        (-0.5, len(levels[i]) - 0.5) if levels[i] else _compute_display_range(model, i)
        for i in displayed_indices
    ]
    marginals, pairs = [], []
    for c, name in enumerate(model.classes):
        class_rows = values[labels == name]
        for i in displayed_indices:
            key_columns: dict = {"class": name, "attribute": model.attributes[i]} | (
                {"level": levels[i]} if levels[i] else {}
            )
            edges = np.linspace(*ranges[i], (len(levels[i]) or MARGINAL_BIN_COUNT) + 1)
            density = _compute_binned_density(class_rows[:, i], edges, categorical=bool(levels[i]))
            marginals.append(
                key_columns | {"what": "data", "x": _compute_bin_centres(edges), "density": density}
            )
            x = _compute_bin_centres(edges) if levels[i] else np.linspace(*ranges[i], CURVE_POINT_COUNT)
            fitted_density = np.exp(
                model.aode.select_attributes([i]).compute_log_factors(x[:, np.newaxis], c)[0, 0]
            )
            marginals.append(key_columns | {"what": "fit", "x": x, "density": fitted_density})
        for i, j in combinations(displayed_indices, 2):
            key_columns = {
                "class": name,
                "x_attribute": model.attributes[i],
                "y_attribute": model.attributes[j],
            }
            bins = _bin_pair(
                class_rows[:, [i, j]], np.array([ranges[i], ranges[j]]), [len(levels[i]), len(levels[j])]
            )
            pairs.append(key_columns | {"what": "data"} | bins)
            columns = ("share", "x", "y", "x_variance", "covariance", "y_variance")
            components = dict(zip(columns, model.aode.expand_mixture(c, i, j).T, strict=True))
            pairs.append(key_columns | {"what": "component"} | components)
    bic = pd.DataFrame(
        [
            (model.classes[c], model.attributes[i], model.attributes[j], count, value - min(curve))
            for (c, i, j), curve in model.aode.bic.items()
            for count, value in enumerate(curve, start=1)
            if j in displayed_indices
        ],
        columns=["class", "x_attribute", "y_attribute", "components", "bic_above_least"],
    )
    return MixtureDiagnostics(bic, _concatenate_records(marginals), _concatenate_records(pairs))


def _compute_binned_density(column: np.ndarray, edges: np.ndarray, *, categorical: bool) -> np.ndarray:
    """Return the density per bin. A bin below MIN_DISCLOSED_COUNT rows is merged, or is 0 if `categorical`."""
    observed = column[~np.isnan(column)]
    if len(observed) < MIN_DISCLOSED_COUNT:
        return np.zeros(len(edges) - 1)
    if categorical:
        counts = np.histogram(observed, edges)[0]
        return counts * (counts >= MIN_DISCLOSED_COUNT) / len(observed)
    # The outer bins end at the mean of the MIN_DISCLOSED_COUNT most extreme rows, and include all rows beyond it.
    first, last = np.searchsorted(edges[1:-1], compute_smoothed_quantiles(observed, [0, 1]))
    retained_edges = edges[first : last + 2]
    bins = compute_merged_histogram(observed, retained_edges)
    density = bins["people"].to_numpy() / len(observed) / (bins["to"] - bins["from"]).to_numpy()
    return np.pad(
        density[np.searchsorted(bins["to"], _compute_bin_centres(retained_edges))],
        (first, len(edges) - 2 - last),
    )


def _bin_pair(points: np.ndarray, ranges: np.ndarray, level_counts: list[int]) -> dict[str, np.ndarray]:
    """Return the `share` of rows and their mean `x` and `y`, for each bin with at least MIN_DISCLOSED_COUNT rows.

    `points` is (rows, 2), `ranges` has the (low, high) of each axis, and `level_counts` is 0 for a numeric axis.
    The grid is the finest of PAIR_BIN_COUNTS that retains MIN_BINNED_FRACTION of the rows within `ranges`.
    """
    positions = (points - ranges[:, 0]) / (ranges[:, 1] - ranges[:, 0])
    inside_mask = ((positions >= 0) & (positions < 1)).all(axis=1)
    points, positions = points[inside_mask], positions[inside_mask]
    for bin_count in PAIR_BIN_COUNTS:
        shape = [level_count or bin_count for level_count in level_counts]
        bin_indices = (positions * shape).astype(int) @ [shape[1], 1]
        counts = np.bincount(bin_indices)
        retained_mask = counts >= MIN_DISCLOSED_COUNT
        if counts[retained_mask].sum() >= MIN_BINNED_FRACTION * len(points):
            break
    x, y = (np.bincount(bin_indices, axis)[retained_mask] / counts[retained_mask] for axis in points.T)
    return {"share": counts[retained_mask] / max(len(points), 1), "x": x, "y": y}


def _concatenate_records(records: list[dict]) -> pd.DataFrame:
    """Concatenate records of scalars and arrays as long as `x`. Hundreds of small data frames would take 1 s."""
    columns = dict.fromkeys(name for record in records for name in record)
    return pd.DataFrame(
        {
            name: np.concatenate(
                [
                    np.broadcast_to(np.array(record.get(name, np.nan), object), len(record["x"]))
                    for record in records
                ]
            )
            for name in columns
        }
    ).infer_objects()


def _compute_display_range(model: FittedModel, attribute_index: int) -> tuple[float, float]:
    """Return the range of the marginals' mass. It uses the model, as the data's extremes are subjects' values."""
    mixture = np.concatenate(
        [model.aode.mixtures[c, attribute_index, attribute_index] for c in range(len(model.classes))]
    )
    mixture = mixture[mixture[:, WEIGHT] >= min(0.03, mixture[:, WEIGHT].max())]
    half_width = np.sqrt(mixture[:, VAR_X]) * (1.5 + 1.5 * mixture[:, WEIGHT] ** 0.5)
    return (mixture[:, MEAN_X] - half_width).min(), (mixture[:, MEAN_X] + half_width).max()


def _compute_bin_centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2
