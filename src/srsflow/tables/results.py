"""Reader of srsflow's own result tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from srsflow.tables.parsing.names import FORMULA_ESCAPE_PATTERN, remove_formula_escape
from srsflow.utils.files import StrPath


def read_result_table(path: StrPath, names: Sequence[str] = ()) -> pd.DataFrame:
    """Return the TSV file `path`. Text such as 007 and None stays text; in the columns `names`, so do 7 and NA."""
    options: dict[str, Any] = {"keep_default_na": False, "na_values": ["NA"]}
    text = pd.read_table(path, dtype=str, **options)
    zero_padded_columns = [column for column in text if text[column].str.match(r"0\d", na=False).any()]
    table = pd.read_table(path, dtype=dict.fromkeys([*zero_padded_columns, *names], str), **options)
    table = table.fillna(dict.fromkeys(names, "NA"))
    return table.replace(FORMULA_ESCAPE_PATTERN, r"\1", regex=True).rename(columns=remove_formula_escape)
