"""Selection of a wide table's attributes within each fold, for `srsflow train` and the estimators."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd

from srsflow.model.settings import WidthSettings
from srsflow.model.training import MAX_ATTRIBUTE_COUNT
from srsflow.preprocessing.relevance import select_relevant_columns

log = logging.getLogger(__name__)


def build_attribute_selector(
    values: pd.DataFrame, labels: np.ndarray, max_attributes: int | None
) -> Callable[[np.ndarray], list[str]] | None:
    """Return the `select_attributes` of `train_model` for `values` and `labels`, or None if all columns are used.

    `max_attributes=None` uses all of up to MAX_ATTRIBUTE_COUNT columns, and else the default of `WidthSettings`.
    """
    column_count = values.shape[1]
    if column_count <= (max_attributes or MAX_ATTRIBUTE_COUNT):
        return None
    max_count = max_attributes or WidthSettings.get_default("max_attributes")
    log.warning(
        "Of %s attributes, taking the %d that separate the classes best.", f"{column_count:,}", max_count
    )
    values = values.astype(dict.fromkeys(values.select_dtypes(exclude="number"), "category"))
    return lambda row_mask: select_relevant_columns(values[row_mask], labels[row_mask], max_count)
