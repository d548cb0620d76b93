"""Hyperparameter tuning against GridSearchCV, on the same grids, folds and core.

    python benchmarks/tuning.py

The grids are slices of the SHAP paper's S1 Table. GridSearchCV gets each fold's features ready selected and scaled,
so that it is timed on fitting and scoring alone; our time includes that preparation.
"""

import numpy as np
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds

from srsflow.kinds.biomarkers.study.feature_selection import FeatureMatrix
from srsflow.kinds.biomarkers.study.models import create_estimator
from srsflow.kinds.biomarkers.study.protocol import prepare_tuning_folds
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.kinds.biomarkers.study.tuning import expand_parameter_grid, score_candidates
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.workflow.config import load_config

FOLD_COUNT, SEED = 3, 1
BOOSTING = {"n_estimators": [20, 50, 100, 150], "max_depth": [5, 10, 20], "learning_rate": [0.1]}
GRIDS = {
    "pls_da": {"n_components": list(range(1, 11))},
    "random_forest": {
        "n_estimators": [50, 100, 150, 200],
        "max_depth": [10, 20, 30],
        "min_samples_split": [2, 6],
        "min_samples_leaf": [1, 4],
    },
    "gradient_boosting": BOOSTING | {"subsample": [0.65, 1.0]},
    "xgboost": BOOSTING | {"subsample": [0.65, 1.0], "min_child_weight": [1, 3, 5]},
}


def compare_tuning(feature_matrix: FeatureMatrix, family: str) -> str:
    rows, candidates = np.arange(len(feature_matrix.positive_mask)), expand_parameter_grid(GRIDS[family])
    folds, scores = prepare_tuning_folds(feature_matrix, rows, None, FOLD_COUNT, SEED), {}

    def run_srsflow() -> None:
        scores["ours"] = score_candidates(
            family, candidates, prepare_tuning_folds(feature_matrix, rows, None, FOLD_COUNT, SEED), SEED
        ).T

    def run_grid_search() -> None:
        scores["theirs"] = []
        for fold in folds:
            X, y = (
                np.vstack([fold.X_train, fold.X_validation]),
                np.concatenate([fold.y_train, fold.y_validation]),
            )
            cv = [np.split(np.arange(len(y)), [len(fold.y_train)])]
            search = GridSearchCV(
                create_estimator(family, {}, SEED), GRIDS[family], scoring="roc_auc", cv=cv, refit=False
            )
            scores["theirs"].append(search.fit(X, y).cv_results_["mean_test_score"])

    srsflow_seconds, grid_search_seconds = (
        measure_cpu_seconds(run_srsflow),
        measure_cpu_seconds(run_grid_search),
    )
    max_difference = np.abs(scores["ours"] - scores["theirs"]).max()
    return (
        f"| {family} | {len(candidates)} | {grid_search_seconds:.2f} | {srsflow_seconds:.2f} | "
        f"{grid_search_seconds / srsflow_seconds:.1f} | {max_difference:.0e} |"
    )


if __name__ == "__main__":
    settings = load_config({}).analyses["sacurine"]
    study = FeatureMatrix.build_from_dataset(
        read_features(WORKFLOW_ROOT / settings.table, settings), settings
    )
    print(
        "| Model | Candidates | GridSearchCV (s) | srsflow (s) | Ratio | Largest gap in AUC |\n"
        + "|---" * 6
        + "|"
    )
    with threadpool_limits(1):
        for family in GRIDS:
            print(compare_tuning(study, family), flush=True)
