"""The kind `classify`: train on a table, evaluate by cross-validation and on a test set, and score new rows."""

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.feature_selection import select_top_attributes
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import (
    assign_cv_folds,
    build_split_table,
    count_groups_per_class,
    encode_groups,
    hold_out,
)
from srsflow.kinds.classify.names import (
    DEVELOPMENT_FIT,
    FINAL_FIT,
    TEST_SPLIT,
)
from srsflow.kinds.classify.settings import Settings
from srsflow.kinds.classify.summary import (
    TABLE_CAPTIONS,
    build_headline,
    build_summary,
    describe_methods,
)
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

MIN_GROUPS_PER_CLASS = 3  # one each for training, validation and testing


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `data`: cross-validation folds, DEVELOPMENT_FIT and FINAL_FIT.

    `settings` gives the test fraction and the fold count, and `seed` the random assignment.
    """
    labels, split_groups = data.labels, compute_split_groups(data)
    groups = encode_groups(split_groups, len(labels))
    group_counts = count_groups_per_class(labels, groups)
    if len(small_classes := group_counts.index[group_counts < MIN_GROUPS_PER_CLASS]):
        unit_name = f"groups of '{data.group}'" if data.group else "distinct rows"
        raise InputError(
            f"{data.source}: a class needs at least {MIN_GROUPS_PER_CLASS} {unit_name}, for training, validation and "
            f"testing. Too few in '{data.label}': {quote_names(small_classes)}. Add data, merge "
            "classes, or list the others "
            "under `classes`."
        )
    test_mask = hold_out(labels, settings.test_share, groups=groups, seed=seed)
    for name in data.classes:  # uneven group sizes can leave a class with too few groups to cross-validate
        while len(set(groups[~test_mask & (labels == name)])) < MIN_GROUPS_PER_CLASS - 1:
            test_mask[groups == groups[test_mask & (labels == name)][0]] = False
    development_indices = np.flatnonzero(~test_mask)
    fold_indices = assign_cv_folds(
        labels[development_indices],
        settings.folds,
        groups=groups[development_indices],
        seed=derive_seed(seed, "folds"),
    )
    folds = {
        f"fold{k + 1}": {
            "train": development_indices[fold_indices != k],
            "validation": development_indices[fold_indices == k],
        }
        for k in np.unique(fold_indices)
    }
    return build_split_table(
        folds
        | {
            DEVELOPMENT_FIT: {"train": development_indices, TEST_SPLIT: test_mask},
            FINAL_FIT: {"train": np.arange(len(labels))},
        }
    )


KIND = AnalysisKind(
    split_dataset,
    TABLE_CAPTIONS,
    build_summary,
    select_top_attributes,
    get_classifier_name=lambda settings: settings.classifier,
    final_fit_name=FINAL_FIT,
    describe_methods=describe_methods,
    build_headline=build_headline,
)
