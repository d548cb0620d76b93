"""The paper's comparison outlier detectors, with scikit-learn's defaults, and a nearest-neighbour distance."""

import logging
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

from srsflow.kinds.unknown_class.names import DISTANCE_METHOD
from srsflow.kinds.unknown_class.nearest_neighbours import query_nearest_neighbours
from srsflow.preprocessing.levels import encode_one_hot

log = logging.getLogger(__name__)

# Validation is redundant: the values are imputed and the parameters are constants.
SKLEARN_NO_VALIDATION_CONFIG = {"assume_finite": True, "skip_parameter_validation": True}
# Above this row count, the elliptic envelope takes as long as all other detectors and varies little between splits.
LARGE_ENVELOPE_ROW_COUNT, MAX_LARGE_ENVELOPE_SPLITS = 500, 3


def fit_detectors(
    values: pd.DataFrame, seed: int, split_number: int = 1
) -> Callable[[pd.DataFrame], dict[str, np.ndarray]]:
    """Fit the detectors to `values` with `seed`, and return a function from rows to each detector's scores, (rows,).

    Scores are high for typical rows, and NaN for a detector that failed or is skipped for this `split_number`.
    Only the distance accepts missing values, and some detectors depend on units. So attributes are one-hot encoded,
    standardised and imputed from nearest neighbours, all based on the training rows only.
    """
    detectors = {
        "local outlier factor": LocalOutlierFactor(novelty=True),
        "isolation forest": IsolationForest(random_state=seed),
        "elliptic envelope": EllipticEnvelope(random_state=seed),
    } | {
        f"mixture of {component_count}": GaussianMixture(component_count, random_state=seed)
        for component_count in (5, 10, 20)
    }
    encoded = encode_one_hot(values).to_numpy()
    scaler, fitted_names = StandardScaler().fit(encoded), set()
    standardised = scaler.transform(encoded)
    training = (
        query_nearest_neighbours(standardised, standardised)[1] if np.isnan(encoded).any() else standardised
    )
    for name, detector in detectors.items():
        if (
            isinstance(detector, EllipticEnvelope)
            and len(values) > LARGE_ENVELOPE_ROW_COUNT
            and split_number > MAX_LARGE_ENVELOPE_SPLITS
        ):
            continue
        try:
            # Suppress the warnings about near-singular covariances, which recur in every split.
            with warnings.catch_warnings(action="ignore"), config_context(**SKLEARN_NO_VALIDATION_CONFIG):
                detector.fit(training)
            fitted_names.add(name)
        except ValueError as error:
            log.warning("Fitting the detector '%s' failed, so it has no result. %s", name, error)

    def score_rows(rows: pd.DataFrame) -> dict[str, np.ndarray]:
        distances, imputed_rows = query_nearest_neighbours(
            scaler.transform(encode_one_hot(rows, values).to_numpy()), standardised
        )
        with config_context(**SKLEARN_NO_VALIDATION_CONFIG):
            return {DISTANCE_METHOD: -distances} | {
                name: detector.score_samples(imputed_rows)
                if name in fitted_names
                else np.full(len(imputed_rows), np.nan)
                for name, detector in detectors.items()
            }

    return score_rows
