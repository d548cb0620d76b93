"""The kind `cohort_shift`: compare a cohort with the training cohort (Fig 3, S6-S11 Figs of Ahlquist et al., 2023)."""

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import encode_groups
from srsflow.kinds.cohort_shift.settings import Settings
from srsflow.kinds.cohort_shift.summary import TABLE_CAPTIONS, build_summary
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.tables.dataset import Dataset
from srsflow.tables.table import MIN_DISCLOSED_COUNT

FIT_NAMES = ("matched", "both")
TEST_SET_NAMES = ("matched", "mismatched")  # the test cohorts
MIN_CLASS_ROWS_PER_SET = 20  # a reliability of 0.05 requires 19 calibration rows


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `data` for FIT_NAMES, with the sizes in `settings`, drawn with `seed`.

    Both fits have the same test rows, and neither is trained on any of them.
    """
    rng = np.random.default_rng(seed)
    cohorts = data.frame[settings.cohort].cat
    groups = encode_groups(compute_split_groups(data) if len(data.frame) else None, len(data.frame))
    order = np.argsort(rng.permutation(groups.max(initial=0) + 1)[groups], kind="stable")
    codes, labels = cohorts.codes.to_numpy()[order], data.labels[order]
    strata = {
        (cohort_index, name): order[(codes == cohort_index) & (labels == name)]
        for name in data.classes
        for cohort_index in (0, 1)
    }

    training_sizes = {}
    for name in data.classes:
        training_sizes[0, name] = min(settings.training_size, len(strata[0, name]) // 2)
        training_sizes[1, name] = min(training_sizes[0, name] // 2, len(strata[1, name]) // 2)
    training_group_mask = _select_training_groups(strata, training_sizes, groups)
    train = {
        key: rows[training_group_mask[groups[rows]]][: training_sizes[key]] for key, rows in strata.items()
    }
    test = {
        key: rows[~training_group_mask[groups[rows]]][: settings.test_size] for key, rows in strata.items()
    }

    parts = []
    for name in data.classes:
        matched_indices, mismatched_indices = train[0, name], train[1, name]
        sets = matched_indices, test[0, name], test[1, name]
        if not len(mismatched_indices) or any(
            len(rows) < MIN_CLASS_ROWS_PER_SET or len(set(groups[rows])) < MIN_DISCLOSED_COUNT
            for rows in sets
        ):
            raise InputError(_format_sample_size_error(data, list(cohorts.categories), strata))
        for fit, rows in zip(
            FIT_NAMES,
            (
                matched_indices,
                np.concatenate([matched_indices[len(mismatched_indices) :], mismatched_indices]),
            ),
            strict=True,
        ):
            parts += [
                (fit, "train", rows),
                *((fit, TEST_SET_NAMES[cohort_index], test[cohort_index, name]) for cohort_index in (0, 1)),
            ]
    frames = [
        pd.DataFrame({"fit": fit, "set": set_name, "row": np.sort(rows)}) for fit, set_name, rows in parts
    ]
    return pd.concat(frames, ignore_index=True)


def _select_training_groups(strata: dict, training_sizes: dict, groups: np.ndarray) -> np.ndarray:
    """Return a mask of the groups eligible for training. A group can span strata, so the smallest is assigned first."""
    training_group_mask, assigned_mask = np.zeros((2, groups.max(initial=0) + 1), dtype=bool)
    for key in sorted(strata, key=lambda key: len(strata[key])):
        stratum_groups = groups[strata[key]]
        required_count = max(training_sizes[key] - training_group_mask[stratum_groups].sum(), 0)
        training_group_mask[stratum_groups[~assigned_mask[stratum_groups]][:required_count]] = True
        assigned_mask[stratum_groups] = True
    return training_group_mask


def _format_sample_size_error(data: Dataset, cohorts: list[str], strata: dict) -> str:
    counts = "; ".join(
        f"{cohorts[cohort_index]}, {name}: {len(rows):,}" for (cohort_index, name), rows in strata.items()
    )
    group_requirement = (
        f", with each '{data.group}' in either training or test, and {MIN_DISCLOSED_COUNT} groups in each set"
        if data.group
        else ""
    )
    return " ".join(
        [
            f"Too few people ({counts}). Each class needs {MIN_CLASS_ROWS_PER_SET} of the matched cohort for training, "
            f"{MIN_CLASS_ROWS_PER_SET} more of each cohort for testing, and at least 1 of the mismatched cohort for "
            f"the model 'both'{group_requirement}. At most half of a class is used for training.",
            *data.notes,
        ]
    )


KIND = AnalysisKind(split_dataset, TABLE_CAPTIONS, build_summary)
