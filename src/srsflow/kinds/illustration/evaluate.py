"""The result tables of the kind `illustration`."""

import numpy as np
import pandas as pd

from srsflow.kinds.illustration.kind import iterate_class_moments
from srsflow.kinds.illustration.summary import MIN_CONFIDENT_PROBABILITY
from srsflow.tables.dataset import Dataset

MAX_TYPICAL_DISTANCE, MIN_OUTLIER_DISTANCE = 2, 4
MAX_UNDECIDED_PROBABILITY = 0.75


def join_point_scores(data: Dataset, scores: pd.DataFrame) -> pd.DataFrame:
    """Return all rows of `data`, with the probability and SRS from `scores` for the test points."""
    return data.frame.join(scores.set_index("row")[["P(class 2)", "SRS"]])


def summarise_regions(points: pd.DataFrame, parameters: pd.DataFrame) -> pd.DataFrame:
    """Summarise the scores of `points` by region. The true `parameters` define the regions, not the SRS."""
    records = []
    for model, gaussians in parameters.groupby("model", sort=False):
        test_points = points[(points["model"] == model) & points["class"].isna()]
        masks = _build_region_masks(test_points, gaussians)
        typical_srs = test_points["SRS"][masks["typical"]].median()
        for region, mask in masks.items():
            srs, probability = test_points["SRS"][mask], test_points["P(class 2)"][mask]
            if mask.any():
                records.append(
                    {
                        "model": model,
                        "region": region,
                        "points": mask.sum(),
                        "median_SRS": srs.median(),
                        "SRS_drop": typical_srs - srs.median(),
                        "share_confident": (
                            np.maximum(probability, 1 - probability) > MIN_CONFIDENT_PROBABILITY
                        ).mean(),
                    }
                )
    return pd.DataFrame(records)


def _build_region_masks(test_points: pd.DataFrame, gaussians: pd.DataFrame) -> dict[str, np.ndarray]:
    values = test_points[["x", "y"]].dropna(axis=1).to_numpy()
    mahalanobis_distances, marginal_distances = [], []  # distances to each class, in standard deviations
    for mean, covariance in iterate_class_moments(gaussians):
        offsets = values - mean
        mahalanobis_distances.append(np.sqrt(np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1)))
        marginal_distances.append(np.abs(offsets / np.sqrt(covariance[0, 0])).max(axis=1))
    distance = np.min(mahalanobis_distances, axis=0)
    outlier_mask = distance > MIN_OUTLIER_DISTANCE
    masks = {"typical": distance < MAX_TYPICAL_DISTANCE, "far": outlier_mask}
    if values.shape[1] == 1:
        left, right = values[:, 0] < gaussians["mean_x"].min(), values[:, 0] > gaussians["mean_x"].max()
        return masks | {
            "far left": outlier_mask & left,
            "far between": outlier_mask & ~left & ~right,
            "far right": outlier_mask & right,
        }
    return masks | {
        "against the correlation": outlier_mask & (np.min(marginal_distances, axis=0) < MAX_TYPICAL_DISTANCE),
        "undecided": np.abs(test_points["P(class 2)"].to_numpy() - 0.5) < MAX_UNDECIDED_PROBABILITY - 0.5,
    }
