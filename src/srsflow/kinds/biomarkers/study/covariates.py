"""The covariates that a study's tests may adjust for."""

import re

import numpy as np
import pandas as pd

from srsflow.numerics.design import encode_categories
from srsflow.numerics.missing import average_groups
from srsflow.tables.column_roles.metadata import BATCH_REASON
from srsflow.tables.column_roles.text_columns import get_name_exclusion_reason
from srsflow.tables.injections import strip_punctuation
from srsflow.tables.parsing.missing import MISSING_TOKENS

DEMOGRAPHIC_PATTERN = re.compile(r"age(in|at\w+)?(years|yrs?|y|months)?|sex|gender|bmi(kgm2)?")
MAX_CODED_LEVELS = 12  # of a site or plate that is written as a number
MIN_ROWS_PER_LEVEL = 4  # on average; a column with more levels is closer to an identifier
MIN_RESTATING_R_SQUARED = 0.7
MIN_NUMERIC_FRACTION = 0.9


def parse_covariate(column: pd.Series, *, is_categorical: bool = False) -> np.ndarray:
    """Return the text `column` as floats if it has numbers or ISO dates, and else as objects. Missing is NaN.

    With `is_categorical`, numbers are levels too.
    """
    text = column.astype("str").str.strip()
    text = text.mask(text.isin(MISSING_TOKENS))
    if get_name_exclusion_reason(str(column.name)) == BATCH_REASON and text.nunique() <= MAX_CODED_LEVELS:
        is_categorical = True
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    if text.nunique() > MAX_CODED_LEVELS and text.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        numbers = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).rank()
    if not is_categorical and numbers.count() >= MIN_NUMERIC_FRACTION * text.count():
        return numbers.where(np.isfinite(numbers)).to_numpy(float)
    return text.str.casefold().to_numpy(object)


def is_adjustable(covariate: np.ndarray) -> bool:
    """Return whether the parsed `covariate` varies, and has few enough levels for a term in a linear model."""
    level_count = pd.Series(covariate).nunique()
    return level_count > 1 and (
        covariate.dtype.kind == "f" or level_count * MIN_ROWS_PER_LEVEL <= len(covariate)
    )


def restates_class(name: str, covariate: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether `covariate` is another description of the class codes `labels`, such as a stage or a dose.

    Adjusting for it would remove the difference under study. Age, sex, BMI and the columns of sites and batches, by
    their `name`, never count as that: they are confounders however closely they follow the class.
    """
    if (
        DEMOGRAPHIC_PATTERN.fullmatch(strip_punctuation(name))
        or get_name_exclusion_reason(name) == BATCH_REASON
    ):
        return False
    indicators, cells = np.eye(labels.max() + 1)[labels], pd.Series(covariate)
    if covariate.dtype.kind == "f" and cells.nunique() > 2:
        if (
            cells.groupby(labels).nunique() < 2
        ).any():  # such as a tumour size that is 0 or empty in the controls
            return True
        # Quantile bins, since a score with a diagnostic cut-off determines the class without being linear in it.
        covariate = pd.qcut(
            cells, max(min(len(cells) // 8, 10), 2), labels=False, duplicates="drop"
        ).to_numpy()
    codes = np.unique(encode_categories(covariate), return_inverse=True)[1]
    r_squared = average_groups(indicators, codes)[codes].var(axis=0) / indicators.var(axis=0)
    return bool(r_squared.max() >= MIN_RESTATING_R_SQUARED)
