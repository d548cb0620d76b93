"""The schema of config/claims: a paper's statement, the table cells with the measured value, and the rule to test."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from srsflow.errors import InputError
from srsflow.settings.base import REQUIRED, BaseSettings, declare_setting
from srsflow.settings.validation import validate_settings
from srsflow.utils.yaml_file import read_yaml

RuleOperator = Literal["above", "below", "at_least", "at_most", "within", "equals", "among_splits"]


class ValueSelector(BaseSettings):
    table: str = declare_setting("", "The stem of a file in the analysis's tables/.")
    where: dict[str, Any] | None = declare_setting(
        None, "The value, or the list of values, that a row must have."
    )
    column: str = declare_setting("", "The column with the measured values.")


class Claim(ValueSelector):
    claim: str = declare_setting(REQUIRED, "The statement.")
    source: str = declare_setting(REQUIRED, "The paper, and the location in it.")
    paper: int | float | str = declare_setting(REQUIRED, "The paper's value.")
    type: Literal["finding", "sample size"] = declare_setting("finding", "The two are counted apart.")
    not_run: str = declare_setting("", "Why it cannot be tested, instead of a selection and a rule.")
    summary: Literal["mean", "median", "min", "max", "sum"] | None = declare_setting(
        None, "Of the selected values."
    )
    minus: ValueSelector | None = declare_setting(None, "Subtract the selection with these changes.")
    must_exist: bool = declare_setting(False, "Missing rows count as a failure to reproduce.")
    rule: dict[RuleOperator, Any] = declare_setting({}, "The tests that every value must pass.")
    chance: float | None = declare_setting(None, "The value that guessing, or no effect, would give.")
    test_rows: int | None = declare_setting(None, "The test set size behind the paper's accuracy.")
    error: float | Literal["interval", "binomial"] | None = declare_setting(
        None, "Half of a value's 95% interval."
    )
    needs: dict[str, int] = declare_setting(
        {}, "The minimum sample size, by column, below which a failure is inconclusive."
    )

    def __post_init__(self) -> None:
        if not (self.not_run or (self.table and self.column and self.rule)):
            raise InputError("a claim needs `table`, `column` and `rule`, or else `not_run`.")

    def build_subtrahend_claim(self) -> Self:
        """Return this claim with the selector fields that `minus` sets."""
        return replace(
            self, **{key: value for key, value in vars(self.minus).items() if value not in ("", None)}
        )


def read_claims(path: Path) -> list[Claim]:
    """Read and validate the list of claims in the YAML file at `path`."""
    return validate_settings(list[Claim], read_yaml(path), str(path))
