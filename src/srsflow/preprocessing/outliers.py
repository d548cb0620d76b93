"""Principal components of the samples, with robust flags for outlying ones."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, norm

from srsflow.errors import InputError
from srsflow.numerics.missing import MAD_TO_SD, compute_median

MIN_ROWS = 5
MAX_STANDARD_SCORE = 4  # of one value in the fit, so that no single value determines a component


class Pca(NamedTuple):
    scores: np.ndarray  # (rows, components)
    explained: np.ndarray  # each component's fraction of the variance
    score_distance: np.ndarray  # by row, within the components
    orthogonal_distance: np.ndarray  # by row, from the components
    score_limit: float
    orthogonal_limit: float

    @property
    def outlying(self) -> np.ndarray:
        return (self.score_distance > self.score_limit) | (self.orthogonal_distance > self.orthogonal_limit)


def compute_pca(logs: np.ndarray, component_count: int = 2, alpha: float = 0.01) -> Pca:
    """Spherical PCA of `logs` (rows, features), scaled by median and MAD. Missing values count as the median.

    Every row has equal leverage, so outliers cannot mask themselves. The limits aim at a probability `alpha` of
    flagging any row of Gaussian data; they are approximate, and liberal with few rows.
    The result has at most `component_count` components.
    """
    if len(logs) < MIN_ROWS:
        raise InputError(f"A PCA needs at least {MIN_ROWS} samples, but has {len(logs)}.")
    centred = logs - compute_median(logs)
    robust_sd = MAD_TO_SD * compute_median(np.abs(centred))
    if not (varies := robust_sd > 0).any():
        raise InputError("A PCA needs a feature that varies in at least half of the samples.")
    scaled = np.nan_to_num(centred[:, varies] / robust_sd[varies])
    clipped = np.clip(scaled, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    directions = clipped / np.maximum(np.linalg.norm(clipped, axis=1, keepdims=True), 1e-12)
    eigenvalues, vectors = np.linalg.eigh(directions @ directions.T)
    leading = np.flatnonzero(eigenvalues > 1e-9)[::-1][:component_count]
    loadings = directions.T @ vectors[:, leading] / np.sqrt(eigenvalues[leading])
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(len(leading))])
    scores = scaled @ loadings
    deviations = scores - np.median(scores, axis=0)
    score_scale = np.maximum(MAD_TO_SD * np.median(np.abs(deviations), axis=0), 1e-6)
    orthogonal = np.linalg.norm(scaled - scores @ loadings.T, axis=1)
    transformed, tail = orthogonal ** (2 / 3), alpha / 2 / len(logs)  # Wilson-Hilferty: approximately normal
    centre = np.median(transformed)
    limit = (centre + norm.isf(tail) * MAD_TO_SD * np.median(np.abs(transformed - centre))) ** 1.5
    return Pca(
        scores,
        (scores**2).sum(axis=0) / (scaled**2).sum(),
        np.linalg.norm(deviations / score_scale, axis=1),
        orthogonal,
        float(np.sqrt(chi2.isf(tail, len(leading)))),
        float(max(limit, 1e-6)),
    )
