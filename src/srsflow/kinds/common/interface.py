"""The interface between an analysis kind and the shared workflow rules."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.model.settings import ClassifierName
from srsflow.tables.dataset import Dataset

ResultTables = Mapping[str, pd.DataFrame]  # by file stem


@dataclass(frozen=True)
class AnalysisKind[S: AnalysisSettings]:
    """The hooks of one kind, defined as `KIND` in its `kind.py`."""

    # Returns the columns `fit`, `set` and `row`. Rows of the set "train" are trained on; the others are scored.
    split_dataset: Callable[[Dataset, S, int], pd.DataFrame]
    # Captions of the report's tables, by file stem. None of these tables may have one row per subject.
    table_captions: Mapping[str, str]
    # Returns the report's opening sentences, from those tables.
    build_summary: Callable[[ResultTables], list[str]]
    # Returns the attributes of one model, selected on its training rows only.
    select_attributes: Callable[[Dataset, S], list[str]] = lambda training, settings: training.attributes
    # Returns the priors of the classes, used if the config sets no `priors`. None means equal priors.
    get_default_priors: Callable[[Sequence[str]], dict[str, float] | None] = lambda classes: None
    # Defaults to SWIF(r), as in the papers.
    get_classifier_name: Callable[[S], ClassifierName] = lambda settings: "swifr"
    # Whether the models have a calibration set, which `reliability` requires.
    is_calibrated: bool = True
    # The fit that scores the files of `apply_to`, in a kind that has that key.
    final_fit_name: str = "final"
    # Returns a paragraph for a paper's methods section, from the captioned tables.
    describe_methods: Callable[[ResultTables], str] = lambda tables: ""
    # Returns a few short lines to open the report, beside the figure `overview`. The summary is then collapsed.
    build_headline: Callable[[ResultTables], list[str]] = lambda tables: []


def load_kind(name: str) -> AnalysisKind:
    """Import and return `KIND` of the kind `name`."""
    return importlib.import_module(f"srsflow.kinds.{name}.kind").KIND
