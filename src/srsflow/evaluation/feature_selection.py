"""Univariate feature selection. Pass training rows only, or the selection leaks test labels."""

import numpy as np

from srsflow.errors import InputError, suggest_name
from srsflow.model.settings import WidthSettings
from srsflow.preprocessing.relevance import compute_relevance, select_relevant_columns
from srsflow.settings.names import find_name
from srsflow.tables.dataset import Dataset


def rank_attributes(data: Dataset) -> list[str]:
    """Return the attribute names of `data` in descending order of relevance."""
    order = np.argsort(-compute_relevance(data.values, data.labels), kind="stable")
    return [data.attributes[index] for index in order]


def select_top_attributes(training: Dataset, settings: WidthSettings) -> list[str]:
    """Return the `settings.max_attributes` most relevant attributes of `training`, in column order."""
    return select_relevant_columns(training.values, training.labels, settings.max_attributes)


def resolve_names(requested: list[str], names: list[str], key: str) -> list[str]:
    """Return the element of `names` that matches each of `requested`, ignoring case. Errors cite the setting `key`."""
    matches = [find_name(name, names) or "" for name in requested]
    if "" in matches:
        unknown_name = requested[matches.index("")]
        raise InputError(
            f"`{key}` names '{unknown_name}', which the analysis does not have. {suggest_name(unknown_name, names)}"
        )
    return matches
