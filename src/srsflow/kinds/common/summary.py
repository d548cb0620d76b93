"""Report sentences on confounding and on the `apply_to` files, for the kinds that export a model."""

import math
import re

import pandas as pd

from srsflow.errors import quote_names
from srsflow.kinds.common.interface import ResultTables
from srsflow.tables.column_roles.identifiers import normalise_column_name
from srsflow.tables.table import MIN_DISCLOSED_COUNT

MAX_DETAILED_ITEMS = 3  # columns or files that get a separate sentence
# Excludes "group", which also names processing batches.
LABEL_NAME_PATTERN = re.compile(
    r"class|label|target|outcome|diagnosis|phenotype|(health|disease|case) ?(state|status)"
)
# By the column of validated.tsv. A row is counted under the first that applies.
EXCLUSION_REASONS = {
    "in_training_table": "in the training table",
    "no_known_class": "without one of the model's classes",
    "no_values": "without values",
}
COMMON_TABLE_CAPTIONS = {
    "confounding": "Whether a column that was not trained on goes with the class. `association` is Cramér's V, from 0 "
    "to 1, and `p_value` allows for the number of columns. `roc_auc_within`, with its 95% interval, compares only "
    "held-out rows that share the column's value, or for a quantity its fifth.",
    "applied": "The files that the model scored.",
    "shift": "Whether each of those files, taken as a whole, differs from the training rows.",
    "validated": "For each of those files that has the label, its rows that were left out and those that were used.",
    "validation": "External validation on those rows, with 95% intervals. Calibration: the Brier score is 0 at best, "
    "and 0.25 for a coin. `overconfidence` is the mean probability of the call less the accuracy. The slope is 1 for "
    "probabilities that mean what they say, and below 1 for those that are too extreme. Each file's full report is "
    "in the analysis's directory validation/.",
}


def format_with_interval(value: float, low: float, high: float, digits: int = 2) -> str:
    """Format `value` as "value (low to high)" with `digits` decimals, or alone if `low` is NaN.

    `low` and `high` are rounded outwards if they would otherwise be equal.
    """
    if pd.isna(low):
        return f"{value:.{digits}f}"
    if round(low, digits) == round(high, digits):
        low, high = math.floor(low * 10**digits) / 10**digits, math.ceil(high * 10**digits) / 10**digits
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def format_estimates(table: pd.DataFrame, digits: int) -> pd.Series:
    """Return `format_with_interval` with `digits` of each row's `value`, `low` and `high` in `table`, or NaN."""
    text = [
        None if pd.isna(value) else format_with_interval(value, low, high, digits)
        for value, low, high in table[["value", "low", "high"]].to_numpy()
    ]
    # Use U+2212: a cell that starts with a hyphen would be escaped against spreadsheet formula injection.
    return pd.Series(text, table.index, "str").str.replace("-", "\N{MINUS SIGN}")


def describe_exclusions(row_counts: dict[str, int] | pd.Series) -> str:
    """Return a sentence with the `row_counts` of each of EXCLUSION_REASONS, or "" if all are 0."""
    parts = [f"{row_counts[key]:,} {reason}" for key, reason in EXCLUSION_REASONS.items() if row_counts[key]]
    return f"Rows left out: {', '.join(parts)}." if parts else ""


def _find_label_duplicates(table: pd.DataFrame) -> pd.Series:
    """Return a mask of the columns that determine the class and whose name matches LABEL_NAME_PATTERN."""
    label_name_mask = table["column"].map(
        lambda name: bool(LABEL_NAME_PATTERN.fullmatch(normalise_column_name(str(name))))
    )
    return label_name_mask.astype(bool) & (table["association"].astype(float) > 0.999)


def find_confounders(tables: ResultTables) -> pd.DataFrame:
    """Return the rows of `tables["confounding"]` that predict the class, excluding duplicates of the label."""
    table = tables["confounding"]
    return table[table["predicts_class"].astype(bool) & ~_find_label_duplicates(table)]


def find_unresolved_confounders(tables: ResultTables) -> list[str]:
    """Return the confounders in `tables` whose stratified ROC AUC is not significantly above 0.5."""
    confounders = find_confounders(tables)
    return list(confounders["column"][~(confounders["low"].astype(float) > 0.5)])


def add_common_summary(sentences: list[str], tables: ResultTables) -> list[str]:
    """Return a kind's `sentences` with the shared ones from `tables`.

    Confounders come first, because they qualify all other results. The `apply_to` files come last.
    """
    confounders, columns = find_confounders(tables), tables["confounding"]["column"]
    duplicate_mask = _find_label_duplicates(tables["confounding"])
    tested_columns = columns[~duplicate_mask]
    leading_sentences = [
        _describe_confounder(row) for _, row in confounders.head(MAX_DETAILED_ITEMS).iterrows()
    ]
    if len(confounders) > MAX_DETAILED_ITEMS:
        leading_sentences.append(
            f"The class also goes with {quote_names(confounders['column'][MAX_DETAILED_ITEMS:], 5)}."
        )
    trailing_sentences = (
        [f"No confounding with {quote_names(tested_columns, 5)} was found."]
        if len(tested_columns) and confounders.empty
        else []
    )
    if duplicate_mask.any():
        trailing_sentences.append(
            f"Taken to restate the class, and not trained on: {quote_names(columns[duplicate_mask], 5)}."
        )
    if "shift" in tables:
        trailing_sentences += [_describe_scored_files(tables["applied"]), _describe_shift(tables["shift"])]
        trailing_sentences += _describe_validations(tables["validated"], tables["validation"])
    return [*leading_sentences, *sentences, *trailing_sentences]


def _describe_confounder(row: pd.Series) -> str:
    name = row["column"]
    p_value = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.2g}"
    evidence = f"Cramér's V {row['association']:.2f}, {p_value}"
    opening = f"The class is confounded with '{name}', which predicts it ({evidence})."
    stratum_text = f"within {'fifths' if row['levels'] == 'fifths' else 'each value'} of '{name}'"
    if pd.isna(row["roc_auc_within"]):
        return (
            f"{opening} No held-out rows of different classes could be compared {stratum_text}. "
            "Unless it only restates the "
            "class, this study cannot tell which of the two the model has learnt."
        )
    if row["low"] > 0.5:
        interpretation = "so the measurements say something about the class beyond it"
    else:
        interpretation = (
            f"which cannot be told from chance: the model may have learnt '{name}', and not the class"
        )
    return (
        f"{opening} The ROC area is {row['roc_auc']:.2f} over all held-out rows, and {row['roc_auc_within']:.2f} "
        f"{stratum_text} (95% interval {row['low']:.2f} to {row['high']:.2f}), {interpretation}."
    )


def _describe_scored_files(applied: pd.DataFrame) -> str:
    small_mask = applied["rows"] < MIN_DISCLOSED_COUNT
    row_count, trusted_count, flagged_count = (
        applied.loc[~small_mask, ["rows", "trusted", "unreliable"]].sum().astype(int)
    )
    sentences = []
    if row_count:
        sentences.append(
            f"Of {row_count:,} new rows, {trusted_count:,} got a trusted call and {flagged_count:,} "
            "were flagged as unreliable."
        )
    if small_mask.any():
        sentences.append(
            f"Scored, but not summarised for being in files of under {MIN_DISCLOSED_COUNT} rows: "
            f"{applied['rows'][small_mask].sum():,} of the new rows."
        )
    return " ".join([*sentences, "Their calls are in tables/scored/."])


def _describe_shift(shift: pd.DataFrame) -> str:
    if len(shift) == 1:
        return f"{shift['file'].iloc[0]}: {shift['finding'].iloc[0]}"
    shifted = shift["file"][shift["shifted"].eq(True)]
    names = f": {quote_names(shifted, 5)}" if len(shifted) else ""
    tested_count = shift["shifted"].count()
    untested_text = (
        f" The other {len(shift) - tested_count} could not be tested." if tested_count < len(shift) else ""
    )
    return (
        f"{len(shifted)} of {tested_count} scored files were found to differ from the training "
        f"rows{names}.{untested_text}"
    )


def _describe_validations(files: pd.DataFrame, metrics: pd.DataFrame) -> list[str]:
    sentences = [
        _describe_validation(file, metrics[metrics["file"] == file["file"]])
        for _, file in files.head(MAX_DETAILED_ITEMS).iterrows()
    ]
    if len(files) > MAX_DETAILED_ITEMS:
        sentences.append(
            f"The table `validation` has {len(files) - MAX_DETAILED_ITEMS} more files with the label."
        )
    return sentences


def _describe_validation(file: pd.Series, metrics: pd.DataFrame) -> str:
    note = f" {describe_exclusions(file)}".rstrip()
    if metrics.empty:
        return f"{file['file']} has the label, but too few new rows for an external validation.{note}"
    metrics_by_subset = dict(list(metrics.groupby("calls")))
    text = (
        f"External validation on {file['used']:,} rows of {file['file']}: "
        f"{_format_metrics(metrics_by_subset['all'])}."
    )
    if (reliable := metrics_by_subset.get("reliable")) is not None:
        text += f" Among the {reliable['rows'].iloc[0]:,} reliable calls: {_format_metrics(reliable)}."
    else:
        text += " Too few calls are reliable to be judged apart."
    if (trusted := metrics_by_subset.get("trusted")) is not None:
        text += f" Among the {trusted['rows'].iloc[0]:,} trusted calls: {_format_metrics(trusted)}."
    else:
        text += " No call is trusted."
    if file["known_group"]:
        text += (
            f" {file['known_group']:,} of the rows share their group with training rows, which flatters this."
        )
        if (new_group_metrics := metrics_by_subset.get("new groups")) is not None:
            text += f" Without them: {_format_metrics(new_group_metrics)}."
    return text + note


def _format_metrics(metrics: pd.DataFrame) -> str:
    names = {
        "accuracy": "accuracy",
        "roc_auc": "ROC area",
        "brier": "Brier score",
        "calibration_slope": "calibration slope",
    }
    defined_metrics = metrics.dropna(subset="value").set_index("metric")[["value", "low", "high"]]
    return ", ".join(
        f"{display_name} {format_with_interval(*defined_metrics.loc[name])}"
        for name, display_name in names.items()
        if name in defined_metrics.index
    )
