"""The detection rate of a simulated batch effect, and the coverage of the within-batch ROC AUC's interval.

The batch matches the class in 90% of 120 rows, and shifts 10 of 40 features. A marker shifts three others.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from srsflow.evaluation.confounding import OutOfSampleScores, build_confounding_table
from srsflow.evaluation.splits import assign_cv_folds, draw_test_masks
from srsflow.tables.dataset import Dataset

ROW_COUNT, STUDY_COUNT = 120, int(sys.argv[1]) if len(sys.argv) > 1 else 100


def simulate_study(seed, marker_effect, use_repeated_splits):
    rng, labels = np.random.default_rng(seed), np.arange(ROW_COUNT) % 2
    batch = np.where(rng.permutation(ROW_COUNT) < 0.9 * ROW_COUNT, labels, 1 - labels)
    values = rng.normal(size=(ROW_COUNT, 40))
    values[:, :10] += 1.5 * batch[:, None]
    values[:, 10:13] += marker_effect * labels[:, None]
    if use_repeated_splits:
        test_masks = draw_test_masks(labels, 1 / 6, 10, seed=seed)
    else:
        test_masks = assign_cv_folds(labels, 5, seed=seed) == np.arange(5)[:, None]
    forest = RandomForestClassifier(20, random_state=seed)
    probabilities = [
        forest.fit(values[~test], labels[~test]).predict_proba(values[test]) for test in test_masks
    ]
    fit_indices, row_indices = np.nonzero(test_masks)
    frame = pd.DataFrame(
        {"class": labels.astype(str), "batch": batch, "plate": rng.integers(4, size=ROW_COUNT)}
    )
    data = Dataset(frame, [], "class", ["0", "1"], covariates=["batch", "plate"])
    table = build_confounding_table(
        data, OutOfSampleScores(row_indices, fit_indices, np.concatenate(probabilities)), None
    ).set_index("column")
    batch_row = table.loc["batch"]
    return {
        "batch found": batch_row["predicts_class"],
        "plate blamed": table["predicts_class"]["plate"],
        "area": batch_row["roc_auc"],
        "within": batch_row["roc_auc_within"],
        "covers 0.5": batch_row["low"] < 0.5 < batch_row["high"],
    }


designs = {"10 splits": True, "5 folds": False}
results = {
    (design, marker): pd.DataFrame(
        [simulate_study(seed, marker, repeated) for seed in range(STUDY_COUNT)]
    ).mean()
    for design, repeated in designs.items()
    for marker in (0, 1.5)
}
print(pd.DataFrame(results).T.rename_axis(["design", "marker (SD)"]).round(2).to_string())
