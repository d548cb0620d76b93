"""The settings that all kinds share, and the lookup of a kind's settings class."""

import importlib
from pathlib import Path

from srsflow.model.settings import ModelSettings
from srsflow.settings.base import REQUIRED, BaseSettings, InputFile, SeededSettings, declare_setting
from srsflow.settings.constrained_types import OpenUnitFraction

KIND_NAMES = sorted(path.parent.name for path in Path(__file__).parents[1].glob("*/kind.py"))


class AnalysisSettings(ModelSettings, SeededSettings):
    """Keys of every analysis."""

    kind: str = declare_setting(
        REQUIRED, "The question that the analysis asks, which decides its other keys."
    )
    source: str | None = declare_setting(
        None, "Names the data on figures and in the report, in place of the file's name."
    )
    stand_in: bool = declare_setting(
        False, "The data replaces what a paper used. Figures and verdicts then say so."
    )
    public_data: bool = declare_setting(
        False, "The table is public or simulated, so the report may embed figures that show single rows."
    )
    claims: str | None = declare_setting(
        None, "The file in `config/claims/`, without its ending, to put to the test."
    )

    def requires_training(self) -> bool:
        """Return whether the analysis runs the shared rules `split` and `train`."""
        return True

    def get_configured_classes(self) -> list[str] | None:
        """Return the classes if the config determines them, or None if they are read from a table."""
        return None


class ApplySettings(BaseSettings):
    """Keys of the kinds that make a model to take away."""

    apply_to: list[InputFile] = declare_setting(
        [],
        "Tables of new rows, for the finished model to score. One that has the label also validates it.",
        chooses_data=False,
    )
    calibrate: bool = declare_setting(
        False, "Add calibrated probabilities to the scores of the `apply_to` files."
    )
    by: list[str] | None = declare_setting(
        None, "Columns to repeat each validation by. If left out, those named like sex, age and site."
    )
    min_sensitivity: dict[str, OpenUnitFraction] | None = declare_setting(
        None,
        "One class with the share of it to be found, such as `{ill: 0.9}`. Adds `screen_positive` to the scores of "
        "the `apply_to` files, and reports what that threshold costs.",
        max_length=1,
    )


def load_settings_class(kind: str) -> type[AnalysisSettings]:
    """Import and return the `Settings` class of `kind`. Its docstring is the question that the kind answers."""
    return importlib.import_module(f"srsflow.kinds.{kind}.settings").Settings
