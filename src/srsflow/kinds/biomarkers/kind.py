"""The kind `biomarkers`: select and explain features that separate cases from controls, after Bifarin's study."""

from dataclasses import replace

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import build_split_table, count_groups_per_class, hold_out
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study.feature_selection import FeatureMatrix
from srsflow.kinds.biomarkers.summary import TABLE_CAPTIONS, build_summary, describe_methods
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

MAIN_FIT = "main"
TEST_MASK_COLUMN = "srsflow test sample"
MIN_SAMPLES_PER_CLASS = 6  # 1 test sample, and sufficient for a t-test inside each fold


def add_main_split(data: Dataset, settings: Settings) -> Dataset:
    """Return `data` with TEST_MASK_COLUMN, drawn per `settings`, and a note if the feature filter was limited."""
    groups = compute_split_groups(data)
    group_counts = count_groups_per_class(data.labels, groups).reindex(data.classes, fill_value=0)
    if group_counts.min() < MIN_SAMPLES_PER_CLASS:
        raise InputError(
            f"{data.source}: class '{group_counts.idxmin()}' has {group_counts.min()} independent "
            "samples, and a biomarker "
            f"study needs at least {MIN_SAMPLES_PER_CLASS} of each class."
        )
    seed = derive_seed(settings.seed, "split")
    test_mask = hold_out(data.labels, settings.test_share, groups=groups, seed=seed)
    notes = _describe_paper_filter(data, settings, ~test_mask) if settings.method == "paper" else []
    frame = pd.concat([data.frame, pd.Series(test_mask, name=TEST_MASK_COLUMN)], axis=1)
    return replace(data, frame=frame, notes=data.notes + notes)


def _describe_paper_filter(data: Dataset, settings: Settings, train_mask: np.ndarray) -> list[str]:
    panel = FeatureMatrix.build_from_dataset(data, settings).select_panel(np.flatnonzero(train_mask))
    selection_text = f"the {len(panel.column_indices)} with the lowest p-values were used"
    if not panel.passing_count:
        return [f"No feature passed the filter, so {selection_text}."]
    if panel.passing_count > len(panel.column_indices):
        return [f"Of {panel.passing_count:,} features that passed the filter, {selection_text}."]
    return []


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of MAIN_FIT from TEST_MASK_COLUMN of `data`. `settings` and `seed` are unused."""
    test_mask = data.frame[TEST_MASK_COLUMN].to_numpy()
    return build_split_table({MAIN_FIT: {"train": ~test_mask, "test": test_mask}})


KIND = AnalysisKind(
    split_dataset, TABLE_CAPTIONS, build_summary, final_fit_name=MAIN_FIT, describe_methods=describe_methods
)
