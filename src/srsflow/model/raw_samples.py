"""Reading of raw samples for a biomarker model that corrects them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.model.fitted_model import FittedModel
from srsflow.tables.injections import select_injection_columns
from srsflow.tables.parsing.missing import format_missing_notes
from srsflow.tables.read import concatenate_chunks
from srsflow.tables.samples import stream_samples
from srsflow.tables.table import Table
from srsflow.utils.files import StrPath

log = logging.getLogger(__name__)


def read_corrected_chunks(
    path: StrPath, model: FittedModel, *, sheet: str | None, missing: Iterable[str]
) -> Iterator[tuple[Table, pd.DataFrame]]:
    """Yield each chunk of `path` with its attribute values after `model.correction`.

    A correction by batch needs all rows, which are then one chunk. `sheet` and `missing` are as in `read_chunks`.
    """
    correction, options = model.correction, model.options
    assert correction is not None
    source_names = {name: options.source_column_names.get(name, name) for name in correction.features}
    chunks: Iterable[Table] = stream_samples(path, list(source_names.values()), sheet=sheet)
    if not correction.is_row_wise:
        chunks = [concatenate_chunks(list(chunks))]
    row_count, missing_counts = 0, Counter[Any]()
    for chunk in chunks:
        present = {name: column for name, column in source_names.items() if column in chunk.header}
        if missing_columns := [source_names[name] for name in model.attributes if name not in present]:
            raise InputError(
                f"{chunk.path} has no column {quote_names(missing_columns)}, which the model uses. Rename a "
                "column, or add an empty one if it was not measured."
            )
        if not len(chunk):
            continue
        codes = {present[name]: tokens for name, tokens in options.missing_codes.items() if name in present}
        limits = {present[name]: bounds for name, bounds in options.limits.items() if name in present}
        values = chunk.numbers(present.values(), missing, codes, missing_counts, limits)
        metadata_names = [
            *select_injection_columns(chunk.columns, correction.label),
            *(
                name
                for name in (correction.batch_column, correction.run_order_column)
                if name and name in chunk.header
            ),
        ]
        metadata = pd.DataFrame(
            {name: chunk.get_strings(name) for name in metadata_names if name not in present}
        )
        try:
            corrected = correction.correct_frame(
                pd.concat([pd.DataFrame(values, columns=list(present)), metadata], axis=1)
            )
        except InputError as error:
            raise InputError(f"{chunk.path}: {error}") from None
        row_count += len(chunk)
        yield chunk, corrected
    if not row_count:
        raise InputError(f"{path} has a header but no rows.")
    for note in format_missing_notes(missing_counts):
        log.warning("%s: %s", path, note)
