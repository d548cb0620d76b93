"""Detection of columns that are only known after the outcome, such as a follow-up time or a cause of death.

A model that is trained on one appears accurate, and cannot be applied before the outcome.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from srsflow.tables.column_roles.identifiers import FALSE_POSITIVE_RATE, normalise_column_name

FOLLOW_UP_REASON = "a follow-up time or another value that is only known after the outcome"
SINGLE_CLASS_REASON = "filled in only one class, so it is probably recorded after the outcome"
MAX_STATUS_VALUE_COUNT = 3
MAX_STAGE_COUNT = 6  # a column T with so few values is a tumour stage
MAX_ASSOCIATION_P_VALUE = 0.01  # for a column whose name is ambiguous
MAX_OTHER_CLASS_FRACTION = 0.02  # of the filled cells of a single-class column, for errors of entry

_UNIT = r"(days?|weeks?|wks?|months?|mos?|years?|yrs?|hours?|hrs?)"
_DURATION = rf"(times?|duration|length|period|{_UNIT})"
_UNIT_SUFFIX = rf"( (in )?({_UNIT}|[dmy]))?"
_SEPARATOR = r"( |(?=time|day|month|year))"  # futime is a follow-up time, but osmo is osmolality
_EVENT = r"death|event|relapse|recurrence|progression|censor(ing)?|failure|outcome|readmission"
_FOLLOW_UP = (
    r"((overall|(disease|relapse|recurrence|progression|event|metastasis) (free|specific)) )?surv(ival)?|"
    r"(last |total )?(follow ?up|fup?)|os|([depr]|d?m)fs|dss"
)
_FOLLOW_UP_TIME = re.compile(
    rf"(({_FOLLOW_UP}){_SEPARATOR}(in )?{_DURATION}|{_DURATION} (of |to )?({_FOLLOW_UP}|survived|alive)|"
    rf"{_DURATION} ?(to|until|till) ?(first |last )?({_EVENT}|contact|known alive)|"
    rf"{_DURATION} (from|between) .* (to|and|until) (death|last (observation|contact|follow ?up))|"
    rf"[dp]fi time|lenfol|permth (int|exm)){_UNIT_SUFFIX}"
)
_LENGTH_OF_STAY = re.compile(
    r"(((total|hosp(ital)?|icu|inpatient|post ?op\w*) )*"
    rf"((length|duration) ?of ?((hospital|icu) )?(stay|hospitali[sz]ation)|(los|stay) {_DURATION})|"
    rf"(total )?(hosp(ital)?|icu) ?(los|stay|days)|(days|time) to discharge){_UNIT_SUFFIX}"
)
_DEATH_DETAIL = re.compile(
    r"((primary|underlying) )?(cause|date|year|place|manner) ?of ?death|death ?(cause|date|year|place|reason)"
)
_DISCHARGE_DETAIL = re.compile(
    r"((hospital|icu|unit) ?)?(discharged? ?(destination|disposition|location|status|to))( id| code)?|"
    r"(ed|hospital|patient) disposition"
)
_VITAL_STATUS = re.compile(
    r"((in )?hosp(ital)? ?|icu )?(death|died|dead|deceased|mortality|expire flag)( event)?|vital status|"
    rf"({_FOLLOW_UP}) (status|event)"
)
# The remaining names also denote predictors, so they count only if the values are associated with the label.
_AMBIGUOUS_STAY, _AMBIGUOUS_FOLLOW_UP = (
    r"s?los|(days|time) in (hospital|icu)",
    r"(overall |\w+ free )?survival|follow ?up",
)
# These also require a label that denotes an event.
_AMBIGUOUS_TIME = (
    rf"({_FOLLOW_UP}|tte|ttd|n days|((obs(ervation)?|[dsr]|rec|{_EVENT}) ?)?time|"
    rf"({_EVENT}) {_UNIT}){_UNIT_SUFFIX}"
)
_EVENT_LABEL = re.compile(
    rf"\b({_EVENT}|status|died?|dead|deceased|alive|mortality|surviv\w+|cens\w*|fustat|relapsed|recur\w*)\b"
)


def find_outcome_columns(
    columns: pd.DataFrame, label: str, labels: np.ndarray, all_names: Iterable[str]
) -> list[str]:
    """Return the `columns`, floats or categories, that their names and values mark as known only after the outcome.

    `label` is the name of the class column, `labels` has shape (rows,), and `all_names` is the table's header.
    """
    label_text = normalise_column_name(" ".join([label, *set(labels)]))
    is_event = bool(_EVENT_LABEL.search(label_text))
    is_readmission = "readmi" in label_text  # which follows the stay and the discharge
    has_age = any("age" in normalise_column_name(name).split() for name in all_names)

    ambiguous_patterns = [
        pattern
        for pattern, is_applicable in {
            _AMBIGUOUS_FOLLOW_UP: True,
            _AMBIGUOUS_STAY: not is_readmission,
            _AMBIGUOUS_TIME: is_event,
            "days|months": is_event and has_age,  # without another age, they may be one
            "t|duration|weeks?|years": re.search(
                r"\b(e|event|cens\w*|observed)\b", normalise_column_name(label)
            ),
        }.items()
        if is_applicable
    ]
    ambiguous_time = re.compile("|".join(ambiguous_patterns))

    def is_outcome(name: str) -> bool:
        key = normalise_column_name(name)
        if _DEATH_DETAIL.fullmatch(key) or (_DISCHARGE_DETAIL.fullmatch(key) and not is_readmission):
            return True
        if _VITAL_STATUS.fullmatch(key):
            return columns[name].nunique() <= MAX_STATUS_VALUE_COUNT
        if _FOLLOW_UP_TIME.fullmatch(key) or (_LENGTH_OF_STAY.fullmatch(key) and not is_readmission):
            return _is_duration(columns[name])
        return (
            bool(ambiguous_time.fullmatch(key))
            and columns[name].nunique() > MAX_STAGE_COUNT
            and _is_duration(columns[name])
            and _is_associated(columns[name], labels)
        )

    return list(filter(is_outcome, columns))


def find_single_class_columns(filled_mask: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the indices of the columns of `filled_mask`, (rows, columns), that only one class of `labels` fills."""
    label_codes = pd.factorize(labels)[0]
    counts = np.array([filled_mask[label_codes == code].sum(axis=0) for code in range(label_codes.max() + 1)])
    totals, class_counts = counts.sum(axis=0), counts.max(axis=0)
    candidates = np.flatnonzero((totals > 0) & (totals - class_counts <= MAX_OTHER_CLASS_FRACTION * totals))
    class_sizes = np.bincount(label_codes)[counts.argmax(axis=0)]
    # In a large majority class, a complete column also has nearly all of its cells.
    other_fractions = (totals - class_counts) / np.maximum(len(labels) - class_sizes, 1)
    candidates = candidates[(other_fractions <= 0.1 * class_counts / class_sizes)[candidates]]
    if not len(candidates):
        return candidates
    from scipy.stats import hypergeom

    p_values = hypergeom.sf(
        class_counts[candidates] - 1, len(labels), class_sizes[candidates], totals[candidates]
    )
    return candidates[p_values < FALSE_POSITIVE_RATE / filled_mask.shape[1]]


def _is_duration(column: pd.Series) -> bool:
    """Return whether `column` has several numbers, nearly all non-negative. A negative one may be a missing code."""
    return (
        column.dtype != "category" and column.nunique() > MAX_STATUS_VALUE_COUNT and column.quantile(0.2) >= 0
    )


def _is_associated(column: pd.Series, labels: np.ndarray) -> bool:
    from scipy.stats import kruskal

    samples = [sample for _, sample in column.dropna().groupby(labels[column.notna()])]
    return len(samples) > 1 and kruskal(*samples).pvalue < MAX_ASSOCIATION_P_VALUE
