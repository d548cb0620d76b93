"""Detection of metadata columns, which record how a table was produced and do not describe the samples.

Classes are often collected or measured consecutively, so such a column leaks the label.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from srsflow.tables.column_roles.identifiers import MAX_LARGE_INTEGER_COLUMNS, normalise_column_name
from srsflow.tables.parsing.numbers import compute_integer_column_mask

_MONTH = r"(?i:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE_FORMATS = (
    r"\d{1,4}[./年-]\d{1,2}[./月-]\d{1,4}日?",
    r"(19|20)\d\d[/-](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d",
    rf"\d{{1,2}}\.?[ -]?{_MONTH}[ -]?(\d{{2,4}})?",
    rf"{_MONTH} (\d{{1,2}},? )?\d{{4}}",
)
_TIME = r"(0?[02-9]|01|[12]\d):[0-5]\d(\D.*)?|1:[0-5]\d[: ].*"  # 1:40 is a titre
DATE_PATTERN = rf"^\s*(({'|'.join(_DATE_FORMATS)})([\sT:].*)?|{_TIME})\s*$"
DATE_REASON, BATCH_REASON, EXPORT_METADATA_REASON = (
    "dates or times",
    "where or in what order rows were measured",
    "an export's bookkeeping",
)
MONOTONIC_REASON = "it only rises or falls from row to row, in a table sorted by class"
RESULT_COLUMN_REASON = "results of an earlier run of srsflow"

_PROCESS_TERMS = (
    r"study|trial|recruit\w*|enrol\w*|collection|sampl\w*|assessment|clinical|medical|hospital|source|lab|assay|"
    r"seq\w*|extraction|analysis|analytical|measurement|acquisition|injection|inj|run|processing|sort|row|entry|"
    r"referring|treating|kit|reagent|sentrix"
)
_BATCH_TERMS = (
    "site|cent(er|re)|hospital|clinic|ward|lab|laboratory|institution|study|dataset|cohort|plate|well|rack|run|"
    "lane|flow ?cell|chip|slide|instrument|machine|scanner|operator|technician|order|injection|rep|replicate|"
    "facility|department|practice|doctor|physician|surgeon|examiner|rater|hosp|zentrum|klinik|centro|"
    "analy[sz]er|sequencer|platform|lot|freezer"
)
_NAME_PATTERNS = {
    BATCH_REASON: re.compile(
        rf"((({_PROCESS_TERMS}) ?)?({_BATCH_TERMS})|(.* )?batch)( ?(id|no|nr|num|number|code|name|position|model))?|"
        rf"({_BATCH_TERMS}) of ({_PROCESS_TERMS})|sentrix position|(run|assay|analysis) day|data source|source file"
    ),
    DATE_REASON: re.compile(
        rf"(.* )?((?<!to )date|datetime|time ?stamp|dob)|.*datum|(date|fecha)( .*)?|"
        rf"(created|updated|modified|exported)( at| on)?|"
        rf"({_PROCESS_TERMS}|visit|export) ?(date|year)"
    ),
    EXPORT_METADATA_REASON: re.compile(
        r"redcap .*|level 0|filter|merge|(cv )?fold|split|(is )?(train|test) set|version|"
        r"(entered|created|modified|updated|verified) by"
    ),
}
_PER_CLASS_RESULT_COLUMN = re.compile(r"(?:P|calibrated_P|reliability|typicality|log_odds|shap)\((.+)\)")
_OVERALL_RESULT_COLUMNS = {
    "predicted", "SRS", "reliability", "reliable", "n_missing", "trusted", "reason", "possible", "scored_by",
    "unseen_level", "nearest_class", "least_typical", "typicality", "log_odds", "prior_log_odds", "log_odds_error",
    "log_odds_gaps", "log_odds_remainder", "runner_up", "shap_unit", "shap_output", "shap_base", "screen_positive",
}  # fmt: skip


def find_result_columns(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Return the `names` that `score` or `explain` added, for a table with `classes`.

    One matching name is insufficient: SRS is also an autism rating scale.
    """
    result_columns: list[str] = []
    for prefix in ("", "input "):  # "input " occurs in a file that was scored twice
        unprefixed_names = {name: name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        overall = [name for name in unprefixed_names if unprefixed_names[name] in _OVERALL_RESULT_COLUMNS]
        arguments = {
            name: match[1]
            for name in unprefixed_names
            if (match := _PER_CLASS_RESULT_COLUMN.fullmatch(unprefixed_names[name]))
        }
        if set(arguments.values()) & set(classes) or len(overall) + bool(arguments) >= 3:
            result_columns += [*overall, *arguments]
    return result_columns


def classify_metadata_name(name: str) -> str | None:
    """Return the exclusion reason if the column `name` denotes metadata, or else None."""
    normalised_name = normalise_column_name(name)
    return next(
        (reason for reason, pattern in _NAME_PATTERNS.items() if pattern.fullmatch(normalised_name)), None
    )


def is_form_status(name: str, levels: Iterable[str]) -> bool:
    """Return whether column `name` with `levels` is a REDCap form status, and not a yes/no or 0/1 answer."""
    return name.lower().rstrip("?").endswith("complete") and bool({"2", "Complete"} & set(levels))


def find_metadata_columns(names: list[str], values: np.ndarray, labels: np.ndarray) -> dict[str, str]:
    """Return the reason for each of the numeric columns `names` that is metadata.

    `values` is (rows, columns) with NaN for missing, and `labels` is (rows,).
    """
    integer_mask = compute_integer_column_mask(values)
    minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
    has_few_large_columns = np.count_nonzero(maximum > 1e7) <= MAX_LARGE_INTEGER_COLUMNS
    reasons = {}
    for index, name in enumerate(names):
        reason = classify_metadata_name(name)
        if reason == DATE_REASON or (reason and integer_mask[index]):
            reasons[name] = reason
        elif maximum[index] == 2 and is_form_status(name, ["2"]):
            reasons[name] = EXPORT_METADATA_REASON
        elif (
            integer_mask[index] and has_few_large_columns and 1e9 < minimum[index] <= maximum[index] < 2e9
        ):  # seconds since 1970
            reasons[name] = DATE_REASON
        elif integer_mask[index] and 19000101 <= minimum[index] <= maximum[index] <= 21001231:
            month, day = np.divmod(values[:, index] % 10_000, 100)
            if not ((month < 1) | (month > 12) | (day < 1) | (day > 31)).any():
                reasons[name] = DATE_REASON
    for index in _find_monotonic_columns(values, labels):
        reasons.setdefault(names[index], MONOTONIC_REASON)
    return reasons


def _find_monotonic_columns(values: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the monotonic columns of a table sorted by class. A measurement is rarely in the same order."""
    class_count = len(set(labels))
    if len(labels) < 20 or np.count_nonzero(labels[1:] != labels[:-1]) >= class_count:
        return []
    increase_counts, decrease_counts = (
        (values[1:] > values[:-1]).sum(axis=0),
        (values[1:] < values[:-1]).sum(axis=0),
    )
    complete_mask = np.isnan(values).mean(axis=0) < 0.1
    return np.flatnonzero(
        complete_mask
        & (np.minimum(increase_counts, decrease_counts) == 0)
        & (increase_counts + decrease_counts > class_count)
    ).tolist()
