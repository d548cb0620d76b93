"""Entries of a table that are not measurements: decoys, contaminants, read counters and totals."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.errors import quote_names
from srsflow.tables.column_roles.identifiers import normalise_column_name
from srsflow.tables.parsing.categories import TRUE_TOKENS
from srsflow.tables.parsing.numbers import stack_columns
from srsflow.tables.settings import INCLUDE_REMEDY
from srsflow.tables.table import Table

DECOYS, CONTAMINANTS, SITE_ONLY = "decoys", "contaminants", "only identified by site"
COUNTERS = "counters or totals"

_ACCESSION = r"(sp\||tr\||[A-Z]\w*\d|[A-Z0-9]+_[A-Z]{3})"
_TOTAL = r"(grand |column )?(totals?|sum)|summe|gesamt"
# Names that no measurement has, in any kind of table.
_NAME_PATTERNS = {
    DECOYS: re.compile(rf"REV__|(rev|REV|[Rr]everse|REVERSED?|decoy|DECOY|XXX)_{_ACCESSION}"),
    CONTAMINANTS: re.compile(rf"CON__|(sp\||tr\|)?([Cc]ontam|CONTAM|Cont|CON|cRAP)[-_]{_ACCESSION}"),
    COUNTERS: re.compile(
        r"(?i)(N_(unmapped|multimapping|noFeature|ambiguous)|X?__ambiguous|Unassigned_\w+|"
        r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique))$"
    ),
}
# These may name a measurement in a clinical table, but not in a table of features.
_FEATURE_COUNTER = re.compile(
    rf"(?i){_TOTAL}|(total|(un)?mapped|(un)?assigned|unclassified)[ _.](reads|counts?)|lib(rary)?[ _.]size|\*|"
    r"([dk]__)?(un(classified|assigned|mapped|integrated|grouped|aligned|known))([;|][a-z]?_*)*|"
    r"assigned|ambiguous|root|cellular organisms"
)
_FLAG_COLUMNS = {
    DECOYS: re.compile(r"reverse|(\w\w )?(is ?)?decoy"),
    CONTAMINANTS: re.compile(r"(\w\w )?(potential |is ?)?contaminant"),
    SITE_ONLY: re.compile(r"only identified by site"),
}
_ACCESSION_COLUMN = re.compile(r"(pg |majority |leading )?(proteins?( ?(ids?|groups?))?|accessions?)")
_SUMMARY_ROW = re.compile(
    rf"(?i)({_TOTAL}|mean|average|median|sd|std|st\.? ?dev|min(imum)?|max(imum)?|count):?"
)
_UNLABELLED_SUMMARY_ROW = re.compile(rf"(?i)({_TOTAL}|mean|average):?")  # Max and SD may name a sample
_MAX_SUMMARY_ROW_COUNT = 8


def get_flag_reason(column_name: str) -> str | None:
    """Return the kind of entry that a search engine flags in the column `column_name`, or None."""
    normalised_name = normalise_column_name(column_name)
    return next(
        (reason for reason, pattern in _FLAG_COLUMNS.items() if pattern.fullmatch(normalised_name)), None
    )


def find_non_data_names(names: Sequence[str], *, are_features: bool) -> dict[str, str]:
    """Return the reason for each of `names` that denotes a decoy, a contaminant or a counter.

    With `are_features`, the names are those of omics features, so generic ones such as `Total` match too.
    """
    reasons = {name: COUNTERS for name in names if are_features and _FEATURE_COUNTER.fullmatch(name)}
    for reason, pattern in _NAME_PATTERNS.items():
        reasons |= dict.fromkeys(filter(pattern.match, names), reason)
    return reasons


def find_non_data_rows(table: Table, feature_names: Sequence[str]) -> dict[str, str]:
    """Return the reason for each non-data row of `table`, keyed by its entry of `feature_names` (one per row)."""
    reasons = find_non_data_names(feature_names, are_features=True)
    for index, column_name in enumerate(table.columns):
        flag_reason = get_flag_reason(column_name)
        if not flag_reason and not _ACCESSION_COLUMN.fullmatch(normalise_column_name(column_name)):
            continue
        cells = pc.utf8_trim_whitespace(stack_columns(table.cells.select([index])))
        if flag_reason:
            flags = pa.array([*TRUE_TOKENS, "+", "'+", "x", "1.0"])
            flagged_rows = np.flatnonzero(pc.is_in(pc.utf8_lower(cells), flags))
            reasons |= {feature_names[row]: flag_reason for row in flagged_rows.tolist()}
        else:
            accessions = cells.to_pylist()
            matches = find_non_data_names(accessions, are_features=False)
            reasons |= {
                name: matches[accession]
                for name, accession in zip(feature_names, accessions, strict=True)
                if accession in matches
            }
    return reasons


def drop_non_data_columns(table: Table, retained_names: Collection[str]) -> tuple[Table, list[str]]:
    """Return `table` without its non-data columns, except for `retained_names`, and notes that count them."""
    reasons = find_non_data_names(table.columns, are_features=False) | table.non_data_columns
    reasons = {
        name: reasons[name] for name in table.columns if name in reasons and name not in retained_names
    }
    if not reasons:
        return table, []
    summaries = []
    for reason in sorted(set(reasons.values())):
        names = [name for name in reasons if reasons[name] == reason]
        summaries.append(f"{reason} ({len(names):,}: {quote_names(names, 5)})")
    note = (
        f"Left out {len(reasons):,} of the {'rows' if table.is_transposed else 'columns'} for not being measurements: "
        f"{'; '.join(summaries)}. To use one, {INCLUDE_REMEDY}."
    )
    indices = [index for index, name in enumerate(table.columns) if name not in reasons]
    return replace(table, cells=table.cells.select(indices)), [note]


def drop_summary_rows(table: Table, label: str | None) -> tuple[Table, list[str]]:
    """Return `table` without trailing rows such as `Total`, and a note that counts them.

    A row that has a class in the column `label` is data. For new rows, `label` is None.
    """
    pattern = _UNLABELLED_SUMMARY_ROW if label is None else _SUMMARY_ROW
    first_cells = stack_columns(table.cells.select([0]))
    row_count = len(table)
    for cell in reversed(first_cells[-_MAX_SUMMARY_ROW_COUNT:].to_pylist()):
        if not pattern.fullmatch(cell.strip()):
            break
        # A value that other rows share is a class or a level, such as a total gastrectomy.
        keys = first_cells.to_numpy() if label is None else table.get_strings(label)
        if keys[row_count - 1] != "" and np.count_nonzero(keys == keys[row_count - 1]) > 1:
            break
        row_count -= 1
    if row_count == len(table):
        return table, []
    note = (
        f"Left out {len(table) - row_count} of the {table.row_axis_name}s for being totals or other summaries, "
        f"first {table.row_axis_name} {table.row_numbers[row_count]}."
    )
    return table.filter_rows(np.arange(len(table)) < row_count), [note]
