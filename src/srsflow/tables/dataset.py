"""A validated, labelled table: the input of every kind of analysis."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from srsflow.tables.statistics_mode import detect_non_default_mode
from srsflow.utils.files import StrPath, write_atomically

# The key in a file's metadata for each field of Dataset. The keys are a stored format, and must not change.
_FIELD_BY_STORED_KEY = {
    "attributes": "attributes",
    "label": "label",
    "classes": "classes",
    "group": "group",
    "source": "source",
    "stand_in": "is_substitute",
    "restricted": "restricted",
    "simulated": "simulated",
    "notes": "notes",
    "missing_codes": "missing_codes",
    "limits": "limits",
    "file_names": "source_column_names",
    "covariates": "covariates",
    "annotations": "annotations",
}
# More numeric attributes are stored as one list column: each Parquet column costs about 0.1 ms to write or read.
MAX_SEPARATE_COLUMNS = 2000
MATRIX_COLUMN = "srsflow attributes"


def convert_to_floats(frame: pd.DataFrame) -> np.ndarray:
    """Return `frame` as floats of shape (rows, columns), with level codes for categories and NaN for missing."""
    codes = {
        name: column.cat.codes.where(column.notna())
        for name, column in frame.select_dtypes("category").items()
    }
    return (frame.assign(**codes) if codes else frame).to_numpy(dtype=float)


@dataclass(frozen=True)
class Dataset:
    """Labelled rows.

    `frame` has a default index. Its `attributes` columns are float64 or categorical, with NaN for missing. The
    others (the label, the group, identifiers) are unparsed, and are never trained on.
    """

    frame: pd.DataFrame
    attributes: list[str]
    label: str
    classes: list[str]
    group: str | None = None
    source: str = ""  # names the data on figures and in the report
    is_substitute: bool = False  # the data replaces what a paper used
    restricted: bool = False  # no output may show a row, or a bin of fewer than MIN_DISCLOSED_COUNT
    simulated: bool = False  # equal rows are then coincidences, not duplicates of one sample
    notes: list[str] = field(default_factory=list)  # exclusions, with counts and reasons
    # Additional missing tokens per attribute: the user's list, and sentinel codes such as -999.
    missing_codes: dict[str, list[str]] = field(default_factory=dict)
    limits: dict[str, list[float]] = field(default_factory=dict)  # substitutes for '<LOD' and '>ULOQ'
    # The column name in the source file, for each renamed attribute.
    source_column_names: dict[str, str] = field(default_factory=dict)
    # Columns that are not attributes but may be associated with the class, such as batch and age.
    covariates: list[str] = field(default_factory=list)
    annotations: dict[str, Any] = field(
        default_factory=dict
    )  # JSON values that a kind's reader passes to its steps

    @property
    def values(self) -> pd.DataFrame:
        return self.frame[self.attributes]

    @property
    def numeric_matrix(self) -> np.ndarray:
        """The attributes as floats, with the categories of a column numbered from 0."""
        return convert_to_floats(self.values)

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical attribute."""
        return {
            str(name): list(column.cat.categories)
            for name, column in self.values.select_dtypes("category").items()
        }

    @property
    def labels(self) -> np.ndarray:
        return self.frame[self.label].to_numpy(dtype=object)

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.group is None else self.frame[self.group].to_numpy(dtype=object)

    @property
    def mode(self) -> str | None:
        return detect_non_default_mode(self.frame.get("mode", ()))

    @property
    def attribution(self) -> str:
        """The footer of each figure."""
        return f"{'Stand-in data' if self.is_substitute else 'Data'}: {self.source}"

    def add_attribution(self, source: str | None, is_substitute: bool) -> Self:
        """Return the dataset with a config's `source`, if set, and its `is_substitute` flag."""
        return replace(self, source=source or self.source, is_substitute=is_substitute or self.is_substitute)

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the dataset restricted to `rows`, an array of indices or a mask."""
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True))

    def write_parquet(self, path: StrPath) -> None:
        """Write `frame` to `path` atomically, with the other fields in the schema's metadata."""
        # Not in `frame.attrs`, which pandas copies for every column.
        metadata = {key: getattr(self, name) for key, name in _FIELD_BY_STORED_KEY.items()}
        if len(self.attributes) > MAX_SEPARATE_COLUMNS and not self.levels:
            rows = pa.FixedSizeListArray.from_arrays(self.numeric_matrix.ravel(), len(self.attributes))
            table = pa.Table.from_pandas(self.frame.drop(columns=self.attributes), preserve_index=False)
            table = table.append_column(MATRIX_COLUMN, rows)
        else:
            table = pa.Table.from_pandas(self.frame, preserve_index=False)
        table = table.replace_schema_metadata(table.schema.metadata | {b"srsflow": json.dumps(metadata)})
        # Without dictionary encoding, levels are read back in order of appearance. Other columns are faster without it.
        categorical = [column.name for column in table.schema if pa.types.is_dictionary(column.type)]
        with write_atomically(path) as temporary_path:
            pq.write_table(table, temporary_path, use_dictionary=categorical, write_statistics=False)

    @classmethod
    def read_parquet(cls, path: StrPath) -> Self:
        """Return the dataset that `write_parquet` wrote to `path`."""
        table = pq.ParquetFile(path).read()
        stored = json.loads(table.schema.metadata[b"srsflow"])
        if MATRIX_COLUMN in table.column_names:
            matrix = table[MATRIX_COLUMN].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
            other_columns = table.drop_columns(MATRIX_COLUMN).to_pandas()
            frame = pd.concat([other_columns, pd.DataFrame(matrix, columns=stored["attributes"])], axis=1)
        else:
            frame = table.to_pandas()
        return cls(frame, **{_FIELD_BY_STORED_KEY[key]: value for key, value in stored.items()})
