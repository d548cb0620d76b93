from typing import Literal

from srsflow.errors import InputError
from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.settings.base import REQUIRED, InputFile, declare_setting
from srsflow.settings.constrained_types import NonEmptyList, Pair
from srsflow.tables.settings import ColumnSettings


class Settings(ColumnSettings, AnalysisSettings):
    """Does this cohort differ from the training cohort?"""

    table: InputFile | None = declare_setting(
        None, "A table with a label and a cohort column. It precedes the next sources."
    )
    # These three describe the paper's own data, so setting them does not disable its claims.
    uk_biobank: InputFile | None = declare_setting(
        None,
        "A UK Biobank export, which takes precedence over `nhanes`. It gives the label `HbA1c`, the cohort "
        "columns `sex` and `ancestry`, and the paper's attributes.",
        chooses_data=False,
    )
    withdrawn: InputFile | None = declare_setting(
        None, "UK Biobank's list of who has withdrawn.", chooses_data=False
    )
    ancestry_file: InputFile | None = declare_setting(
        None, "A table of `eid` and `ancestry`, to replace the self-reported groups.", chooses_data=False
    )
    nhanes: Literal["extract", "cdc"] | None = declare_setting(
        None,
        "The open stand-in, with the same columns as `uk_biobank`. `extract` is packaged and has 5 attributes; "
        "`cdc` downloads 2005-2018, with all 23.",
    )
    cohort: str = declare_setting(
        REQUIRED, "The column with each person's cohort.", chooses_data=True, read_by="split"
    )
    matched: str = declare_setting(REQUIRED, "The cohort to train on.")
    mismatched: str = declare_setting(REQUIRED, "The cohort to compare with it.")
    only: dict[str, NonEmptyList[str]] = declare_setting(
        {}, "Keep only people with these values, such as `{ancestry: White}`."
    )
    complete_only: bool = declare_setting(
        True,
        "Leave out people who lack an attribute. The raw SRS moves with the attributes that are present, so "
        "with `false` rely on the calibrated shift report.",
    )
    training_size: int = declare_setting(
        800, "People of each class to train on, but at most half of the matched ones.", ge=20, read_by="split"
    )
    test_size: int = declare_setting(
        800, "The most people of each class and cohort to test on.", ge=20, read_by="split"
    )
    plane: Pair[str] | None = declare_setting(
        None, "Fig 3C's two attributes. If left out, those that differ most."
    )

    def __post_init__(self) -> None:
        if not (self.table or self.uk_biobank or self.nhanes):
            raise InputError("no data source is set: set one of 'table', 'uk_biobank' and 'nhanes'.")
        if not self.uk_biobank and (self.withdrawn or self.ancestry_file):
            raise InputError("'withdrawn' and 'ancestry_file' require 'uk_biobank', which is not set.")
