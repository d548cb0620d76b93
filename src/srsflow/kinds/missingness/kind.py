"""The kind `missingness`: the effect of masking noise or real attributes on scores and predictions (Fig 4B)."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.evaluation.feature_selection import select_top_attributes
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import (
    assign_cv_folds,
    build_split_table,
    count_groups_per_class,
    subsample_rows,
)
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.missingness.settings import Settings
from srsflow.kinds.missingness.summary import TABLE_CAPTIONS, build_summary
from srsflow.tables.dataset import Dataset
from srsflow.utils.seeds import derive_seed

log = logging.getLogger(__name__)

NOISE_PREFIX = "added noise "  # of each noise attribute's name
MIN_COMPLETE_ROWS_PER_CLASS = 30  # leaves the 19 training rows that reliability requires
MIN_GROUPS_PER_CLASS = 3


def add_noise(data: Dataset, settings: Settings) -> Dataset:
    """Return `data` with class-independent Gaussian noise attributes, one per element of `settings.noise_sd`.

    As in the paper, only complete rows are retained, unless a class has fewer than MIN_COMPLETE_ROWS_PER_CLASS.
    """
    standard_deviations = settings.noise_sd[: len(data.attributes) - 1]
    if not standard_deviations:
        raise InputError(
            f"{data.source} has one attribute. At least 2 are required: 1 to remove and 1 to retain."
        )
    data, notes = _select_usable_rows(data, len(standard_deviations), settings)
    if len(standard_deviations) < len(settings.noise_sd):
        notes.append(
            f"Added only {len(standard_deviations)} of the noise attributes, so that removing as many "
            "real ones leaves one."
        )
    for note in notes:
        log.warning("%s: %s", data.source, note)
    rng = np.random.default_rng(derive_seed(settings.seed, "noise"))
    noise = {
        f"{NOISE_PREFIX}{i} (SD {sd:g})": rng.normal(0, sd, len(data.frame))
        for i, sd in enumerate(standard_deviations, 1)
    }
    attributes = [*data.attributes, *noise]
    return replace(data, frame=data.frame.assign(**noise), attributes=attributes, notes=data.notes + notes)


def _select_usable_rows(data: Dataset, removed_count: int, settings: Settings) -> tuple[Dataset, list[str]]:
    def find_smallest_class(rows: np.ndarray, groups: np.ndarray | None = None) -> pd.Series:
        group_counts = count_groups_per_class(data.labels[rows], None if groups is None else groups[rows])
        return group_counts.reindex(data.classes, fill_value=0).nsmallest(1)

    observed_counts = data.values.notna().sum(axis=1).to_numpy()
    retained_mask, reason, notes = observed_counts == len(data.attributes), "a missing value", []
    if (
        not retained_mask.all()
        and (smallest_class := find_smallest_class(retained_mask)).iloc[0] < MIN_COMPLETE_ROWS_PER_CLASS
    ):
        notes.append(
            f"Used incomplete rows too, as class '{smallest_class.index[0]}' has "
            f"{smallest_class.iloc[0]} complete ones."
        )
        retained_mask, reason = observed_counts > removed_count, f"fewer than {removed_count + 1} values"
    if (smallest_class := find_smallest_class(retained_mask, data.groups)).iloc[0] < MIN_GROUPS_PER_CLASS:
        raise InputError(
            f"{data.source}: without the rows that have {reason}, class '{smallest_class.index[0]}' "
            f"has {smallest_class.iloc[0]} "
            f"{'groups' if data.group else 'rows'}, and needs {MIN_GROUPS_PER_CLASS}. Exclude sparse attributes "
            "or the class."
        )
    if not retained_mask.all():
        notes.append(
            f"Left out {(~retained_mask).sum():,} of {len(retained_mask):,} rows for having {reason}."
        )
    max_rows = settings.max_class_rows
    rows = np.flatnonzero(retained_mask)[
        subsample_rows(
            data.labels[retained_mask], max_rows_per_class=max_rows, seed=derive_seed(settings.seed, "rows")
        )
    ]
    if len(rows) < retained_mask.sum():
        notes.append(
            f"Left out {retained_mask.sum() - len(rows):,} rows at random, to keep {max_rows:,} a "
            "class (`max_class_rows`)."
        )
    return data.select_rows(rows), notes


def get_noise_attributes(data: Dataset) -> list[str]:
    """Return the names of the attributes that `add_noise` added to `data`."""
    return [name for name in data.attributes if name.startswith(NOISE_PREFIX)]


def drop_noise_attributes(data: Dataset) -> Dataset:
    """Return `data` without the noise columns in its `attributes`."""
    return replace(data, attributes=[name for name in data.attributes if not name.startswith(NOISE_PREFIX)])


def select_attributes(training: Dataset, settings: Settings) -> list[str]:
    """Return the top `settings.max_attributes` real attributes of `training`, and all noise attributes."""
    return select_top_attributes(drop_noise_attributes(training), settings) + get_noise_attributes(training)


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `settings.folds` cross-validation folds of `data`, assigned with `seed`."""
    fold_indices = assign_cv_folds(
        data.labels, settings.folds, groups=compute_split_groups(drop_noise_attributes(data)), seed=seed
    )
    return build_split_table(
        {
            f"fold{k + 1}": {"train": fold_indices != k, "test": fold_indices == k}
            for k in np.unique(fold_indices)
        }
    )


KIND = AnalysisKind(split_dataset, TABLE_CAPTIONS, build_summary, select_attributes)
