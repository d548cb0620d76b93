"""The columns that describe how samples were measured: QC injections, batches and the run order."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from srsflow.tables.parsing.missing import MISSING_TOKENS
from srsflow.tables.parsing.names import normalise_name

_QC_TERMS = r"[a-z]?qc|quality.?control|pool(ed)?"
# Matched against cells.
QC_PATTERN = re.compile(rf"(?!.*blank)(.*[\W_])?({_QC_TERMS})s?([\W\d_].*)?")
QC_OR_BLANK_PATTERN = re.compile(rf"(.*[\W_])?({_QC_TERMS}|blank(?!.?control))s?([\W\d_].*)?")
# Matched against the result of `strip_punctuation` for column names. Earlier patterns take precedence.
BATCH_PATTERNS = (re.compile(r"\w*batch(no|nr|number|id|name)?"), re.compile(r"plate(no|nr|number|id|name)?"))
RUN_ORDER_PATTERNS = (
    re.compile(r"(injection|inj|run|acquisition|analysis|analytical|measurement)(order|sequence|index)"),
    re.compile(r"order|(injection|inj)(no|nr|number)?"),
)
SAMPLE_TYPE_PATTERN = re.compile(r"(sample|injection|qc)?type|samplerole")
QC_FLAG_PATTERN = re.compile(r"(is)?qc")
_SAMPLE_NAME_PATTERN = re.compile(r"(sample|file)(name|id)?|id|name")


def strip_punctuation(name: str) -> str:
    """Return the letters and digits of `name`, in lower case."""
    return re.sub(r"[\W_]", "", normalise_name(name))


def find_column(names: Iterable[str], patterns: Iterable[re.Pattern]) -> str | None:
    """Return the first of `names` that matches the earliest possible of `patterns`, or None."""
    keys = {name: strip_punctuation(name) for name in names}
    return next((name for pattern in patterns for name in keys if pattern.fullmatch(keys[name])), None)


def select_injection_columns(names: Iterable[str], label: str) -> list[str]:
    """Return those of `names` that `find_qc_rows` reads, given the class column `label`."""
    patterns, label_key = (
        (SAMPLE_TYPE_PATTERN, QC_FLAG_PATTERN, _SAMPLE_NAME_PATTERN),
        strip_punctuation(label),
    )
    keys = {name: strip_punctuation(name) for name in names}
    return [
        name
        for name, key in keys.items()
        if key == label_key or any(pattern.fullmatch(key) for pattern in patterns)
    ]


def find_qc_rows(metadata: pd.DataFrame, label: str, pattern: re.Pattern = QC_PATTERN) -> np.ndarray:
    """Return a mask of the rows of the text table `metadata` that are pooled QC injections.

    The class column `label` or a sample-type column matches `pattern`. In a row without a class, the sample's name
    may match instead, or a column `QC` may be true.
    """
    typed_mask, named_mask, has_class = np.zeros((3, len(metadata)), bool)
    for name in select_injection_columns(map(str, metadata), label):
        key, cells = strip_punctuation(name), metadata[name].astype("str").fillna("").map(normalise_name)
        matches = np.array([bool(pattern.fullmatch(cell)) for cell in cells], bool)
        if is_label := key == strip_punctuation(label):
            has_class = ~metadata[name].astype("str").fillna("").isin(MISSING_TOKENS).to_numpy()
        if is_label or SAMPLE_TYPE_PATTERN.fullmatch(key):
            typed_mask |= matches
        elif QC_FLAG_PATTERN.fullmatch(key):
            flags = cells.isin(["1", "1.0", "true", "yes"]).to_numpy()
            named_mask |= matches | (flags & (flags.mean() < 0.5))  # a majority means "passed QC"
        else:
            named_mask |= matches
    return typed_mask | (named_mask & ~has_class)


def parse_batches(metadata: pd.DataFrame, column: str | None) -> np.ndarray | None:
    """Return each row's batch name from `column` of `metadata`, "" where missing; None without that column."""
    if column not in metadata:
        return None
    cells = metadata[column].astype("str").fillna("").str.strip().str.casefold().str.removesuffix(".0")
    return cells.mask(cells.isin(MISSING_TOKENS), "").to_numpy(object)


def parse_run_order(metadata: pd.DataFrame, column: str | None) -> np.ndarray | None:
    """Return `column` of `metadata` as floats, with NaN for any other cell; None without that column."""
    if column not in metadata:
        return None
    order = pd.to_numeric(metadata[column].astype("str").str.replace(",", "."), errors="coerce").to_numpy(
        float
    )
    return np.where(np.isfinite(order), order, np.nan)
