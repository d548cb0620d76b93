"""Reader of Parquet files, whose cells keep their stored types."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from srsflow.tables.layout.detection import ColumnSelector, select_column_indices
from srsflow.tables.table import Table

PARQUET_CHUNK_CELLS = 1 << 20


def read_parquet(path: Path, stream: IO[bytes], columns: ColumnSelector, header: bool) -> Iterator[Table]:
    """Yield at least one chunk of `path`, read from `stream`. `columns` and `header` are as in `read_table`."""
    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
    schema = file.schema_arrow
    stored_names = schema.names
    names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(stored_names)]
    if not header:
        names = [str(number + 1) for number in range(len(stored_names))]
    selected_indices = select_column_indices(path, names, columns)
    selected_names, column_names = (
        [stored_names[i] for i in selected_indices],
        [names[i] for i in selected_indices],
    )
    batch_size = max(PARQUET_CHUNK_CELLS // max(len(selected_indices), 1), 500)
    row_count = 0
    for batch in file.iter_batches(batch_size, columns=selected_names, use_threads=False):
        yield Table(path, pa.table(batch.columns, names=column_names), row_count + 1 + np.arange(len(batch)))
        row_count += len(batch)
    if not row_count:
        yield Table(
            path, schema.empty_table().select(selected_indices).rename_columns(column_names), np.arange(0)
        )
