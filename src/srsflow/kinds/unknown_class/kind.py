"""The kind `unknown_class`: exclude each class from training and detect its rows as outliers (Fig 2)."""

import numpy as np
import pandas as pd

from srsflow.evaluation.feature_selection import resolve_names, select_top_attributes
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import build_split_table, draw_test_masks, subsample_rows
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.unknown_class.names import (
    NO_UNKNOWN_CLASS,
)
from srsflow.kinds.unknown_class.settings import Settings
from srsflow.kinds.unknown_class.summary import TABLE_CAPTIONS, build_summary
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed


def plan_fits(classes: list[str], settings: Settings) -> dict[str, tuple[int, str]]:
    """Return the 1-based split number and the excluded class of each fit, for `classes` and `settings`."""
    unknown = resolve_names(settings.unknown or classes, classes, "unknown")
    return {"split1_all": (1, NO_UNKNOWN_CLASS)} | {
        f"split{split_number}_without{classes.index(name) + 1}": (split_number, name)
        for split_number in range(1, settings.repeats + 1)
        for name in unknown
    }


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `data` for the fits that `plan_fits` derives from `settings`, drawn with `seed`."""
    labels = data.labels
    split_indices: list[list[np.ndarray]] = []
    test_fraction, max_rows = settings.test_share, settings.max_class_rows
    for test in draw_test_masks(
        labels, test_fraction, settings.repeats, groups=compute_split_groups(data), seed=seed
    ):
        subsample_seed = derive_seed(seed, "rows", len(split_indices))
        split_indices.append(
            [
                np.flatnonzero(mask)[
                    subsample_rows(labels[mask], max_rows_per_class=max_rows, seed=subsample_seed)
                ]
                for mask in (~test, test)
            ]
        )
    sets = {}
    for fit, (split_number, unknown) in plan_fits(data.classes, settings).items():
        train, test = split_indices[split_number - 1]
        sets[fit] = {"train": train[labels[train] != unknown], "test": test}
    return build_split_table(sets)


KIND = AnalysisKind(split_dataset, TABLE_CAPTIONS, build_summary, select_top_attributes)
