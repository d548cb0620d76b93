"""Probability and SRS on known Gaussians: Fig 1 and S3 Table of Ahlquist et al. (2023)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.illustration.settings import Settings
from srsflow.kinds.illustration.summary import TABLE_CAPTIONS, build_summary
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

CLASSES = ["class 1", "class 2"]
LINE_MODEL_NAME = "one attribute"


def build_gaussian_table(settings: Settings) -> pd.DataFrame:
    """Return one row per model and class of `settings`. `mean_y` and `covariance` are NaN for the univariate model."""
    rows: list[tuple] = [
        (LINE_MODEL_NAME, name, gaussian.mean, np.nan, round(gaussian.sd**2, 15), np.nan)
        for name, gaussian in zip(CLASSES, settings.line, strict=True)
    ]
    for plane, gaussians in settings.planes.items():
        for name, gaussian in zip(CLASSES, gaussians, strict=True):
            rows.append((f"model {plane}", name, *gaussian.mean, gaussian.variance, gaussian.covariance))
    return pd.DataFrame(rows, columns=["model", "class", "mean_x", "mean_y", "variance", "covariance"])


def iterate_class_moments(gaussians: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the mean vector and covariance matrix of each class in `gaussians`, one model's rows of the table."""
    for gaussian in gaussians.itertuples():
        dimension_count = 1 if gaussian.model == LINE_MODEL_NAME else 2
        covariance = np.where(np.eye(dimension_count), gaussian.variance, gaussian.covariance)
        yield np.array([gaussian.mean_x, gaussian.mean_y][:dimension_count]), covariance


def sample_dataset(settings: Settings) -> Dataset:
    """Return the training rows and the unlabelled test points of each model in `settings`."""
    parts = []
    for model, gaussians in build_gaussian_table(settings).groupby("model", sort=False):
        rng = np.random.default_rng(derive_seed(settings.seed, model))
        samples = [
            rng.multivariate_normal(mean, covariance, settings.training_rows, method="cholesky")
            for mean, covariance in iterate_class_moments(gaussians)
        ]
        if model == LINE_MODEL_NAME:
            test_points = settings.line_range * np.linspace(-1, 1, settings.test_rows)[:, None]
        else:
            test_points = settings.plane_range * rng.uniform(-1, 1, (settings.test_rows, 2))
        for name, values in zip([*CLASSES, None], [*samples, test_points], strict=True):
            parts.append(
                pd.DataFrame({"model": model, "class": name, **dict(zip("xy", values.T, strict=False))})
            )
    source = settings.source or "drawn from known Gaussians"
    return Dataset(pd.concat(parts, ignore_index=True), ["x", "y"], "class", CLASSES, source=source)


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `data`, with one fit per model. `settings` and `seed` are unused."""
    model_indices, _ = pd.factorize(data.frame["model"])
    return pd.DataFrame(
        {
            "fit": [f"plane_{index}" if index else "line" for index in model_indices],
            "set": np.where(data.frame["class"].isna(), "test", "train"),
            "row": data.frame.index,
        }
    )


# Uncalibrated, because the figures show the raw SRS.
KIND = AnalysisKind(split_dataset, TABLE_CAPTIONS, build_summary, is_calibrated=False)
