"""Conversion of other libraries' data frames and columns, such as those of polars and pyarrow, to pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd


def convert_to_pandas(data: Any) -> Any:
    """Return `data` as a pandas DataFrame or Series if it is one of another library, and else unchanged."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    wrapped = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas()
    if not isinstance(wrapped, nw.DataFrame):
        return data
    frame, schema = wrapped.to_pandas(), wrapped.schema
    for name, dtype in schema.items():
        if dtype == nw.Date:  # pyarrow converts dates to Python objects
            frame[name] = pd.to_datetime(frame[name])
        elif dtype == nw.Categorical and not frame[name].cat.ordered:  # its levels are in order of appearance
            frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    return frame
