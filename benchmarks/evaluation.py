"""Bootstrap intervals and grouped folds, timed against scikit-learn and scipy."""

import numpy as np
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from timing import measure_cpu_seconds

from srsflow.evaluation.bootstrap import MAX_RESAMPLE_COUNT
from srsflow.evaluation.metrics import build_auc_table
from srsflow.evaluation.splits import assign_cv_folds


def compare_timings(row_count: int) -> None:
    rng = np.random.default_rng(0)
    positive_mask, groups = rng.random(row_count) < 0.3, rng.integers(row_count // 2, size=row_count)
    score = positive_mask + rng.normal(size=row_count)
    options = {"paired": True, "n_resamples": MAX_RESAMPLE_COUNT, "method": "percentile"}
    tasks = {
        "Interval of a ROC area": (
            lambda: build_auc_table(positive_mask, score),
            lambda: bootstrap((positive_mask, score), roc_auc_score, **options),
        ),
        "Five grouped, stratified folds": (
            lambda: assign_cv_folds(positive_mask, 5, groups=groups, seed=0),
            lambda: list(StratifiedGroupKFold(5).split(score, positive_mask, groups)),
        ),
    }
    for task, functions in tasks.items():
        srsflow_seconds, peer_seconds = map(measure_cpu_seconds, functions)
        print(
            f"| {task} | {row_count:,} | {srsflow_seconds:.3f} | {peer_seconds:.2f} | "
            f"{peer_seconds / srsflow_seconds:.0f} |"
        )


if __name__ == "__main__":
    print("| Task | Rows | srsflow (CPU s) | Peer (CPU s) | Ratio |\n|---|---|---|---|---|")
    for rows in (1000, 20_000):
        compare_timings(rows)
