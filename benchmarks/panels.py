"""The chosen biomarker panel against an elastic net and PLS-DA, on held-out samples of Data/Peak workbooks.

    python benchmarks/panels.py resources/downloads/metabolomics/*.xlsx

The peers get all features, log-transformed, imputed and autoscaled, and are tuned by cross-validation. First, the
classes of a simulated study with batches, drift and QC injections are shuffled: that must give chance performance.
"""

import logging
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from srsflow.evaluation.splits import draw_test_masks
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix
from srsflow.kinds.biomarkers.study.discriminant import DISCRIMINANT
from srsflow.kinds.biomarkers.study.performance import fit_storable_model
from srsflow.kinds.biomarkers.study.pls import PlsDa
from srsflow.kinds.biomarkers.study.protocol import NESTED_PROTOCOL, choose_panel_size, get_tuned_parameters
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.preprocessing.scaling import FeatureScaler
from srsflow.settings.validation import validate_settings

SPLIT_COUNT, TEST_FRACTION, SEED = 30, 0.25, 2
DRIFT_STUDY = Path(__file__).parents[1] / "tests/kinds/biomarkers/study/cases/omics/drift.csv.gz"


def score_panel(matrix: DesignedMatrix, test_mask: np.ndarray, fold_count: int) -> tuple[float, int]:
    rows = np.flatnonzero(~test_mask)
    tuning, _ = choose_panel_size(matrix, rows, matrix.subjects, fold_count, SEED)
    (parameters,) = get_tuned_parameters(tuning.assign(split=0, protocol=NESTED_PROTOCOL)).values()
    panel = matrix.select_panel(rows, parameters["feature_count"])
    model = fit_storable_model(DISCRIMINANT, parameters, SEED, panel, rows, matrix.labels, "design")
    probability = model.predict_proba(panel.X[test_mask])[:, 1]
    return roc_auc_score(matrix.labels[test_mask], probability), len(panel.column_indices)


def score_peers(matrix: DesignedMatrix, test_mask: np.ndarray) -> tuple[float, int, float]:
    scaler = FeatureScaler.fit(matrix.values[~test_mask], "linear")
    X, y = scaler.impute_missing_values(scaler.scale_abundances(matrix.values)), matrix.labels
    net = LogisticRegressionCV(
        Cs=np.logspace(-2, 2, 9),
        l1_ratios=[0.5],
        solver="saga",
        scoring="roc_auc",
        tol=3e-3,
        random_state=SEED,
    )
    pls = GridSearchCV(PlsDa(), {"n_components": range(1, 6)}, scoring="roc_auc")
    net_auc, pls_auc = (
        roc_auc_score(y[test_mask], model.fit(X[~test_mask], y[~test_mask]).predict_proba(X[test_mask])[:, 1])
        for model in (net, pls)
    )
    return net_auc, np.count_nonzero(net.coef_), pls_auc


def read_matrix(path: str, label: str = "Class", positive: str = "1") -> tuple[DesignedMatrix, Settings]:
    entry = {"kind": "biomarkers", "table": path, "label": label, "positive": positive, "seed": SEED}
    settings = validate_settings(Settings, entry, "benchmark")
    return DesignedMatrix.build_from_dataset(read_features(Path(path), settings), settings), settings


def score_shuffled_classes() -> str:
    matrix, settings = read_matrix(str(DRIFT_STUDY), "dx", "case")
    rng, areas = np.random.default_rng(SEED), []
    for _ in range(SPLIT_COUNT):
        shuffled = replace(
            matrix, labels=rng.permutation(matrix.labels), normalisation="probabilistic_quotient"
        )
        (mask,) = draw_test_masks(shuffled.labels, TEST_FRACTION, 1, seed=SEED)
        areas.append(score_panel(shuffled, mask, settings.folds)[0])
    return f"Shuffled classes: {np.mean(areas):.3f}, standard error {np.std(areas, ddof=1) / np.sqrt(SPLIT_COUNT):.3f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(score_shuffled_classes())
    for path in sys.argv[1:]:
        matrix, settings = read_matrix(path)
        masks = draw_test_masks(matrix.labels, TEST_FRACTION, SPLIT_COUNT, groups=matrix.subjects, seed=SEED)
        results = np.array(
            [(*score_panel(matrix, mask, settings.folds), *score_peers(matrix, mask)) for mask in masks]
        )
        errors = (results[:, [0]] - results[:, [2, 4]]).std(axis=0, ddof=1) / np.sqrt(SPLIT_COUNT)
        print(
            "{}: panel {:.3f} with {:.0f} features; elastic net {:.3f} with {:.0f}; PLS-DA {:.3f}; "
            "standard errors of the differences over these splits {:.3f}, {:.3f}".format(
                Path(path).stem, *results.mean(axis=0), *errors
            )
        )
