"""Evaluation of the papers' claims against result tables. docs/papers.md defines the statuses."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from srsflow.errors import InputError, suggest_name
from srsflow.report.claim import Claim
from srsflow.report.results import AnalysisResults

REPRODUCED, REPRODUCED_ON_SUBSTITUTE, INCONCLUSIVE, NOT_REPRODUCED, NOT_RUN = CLAIM_STATUSES = (
    "reproduced",
    "reproduced on stand-in data",
    "inconclusive",
    "not reproduced",
    "not run",
)
COMPARISONS = {"above": operator.gt, "below": operator.lt, "at_least": operator.ge, "at_most": operator.le}
CLAIM_COLUMNS = ["claim", "source", "paper", "ours", "data", "verdict", "rule", "analysis", "type", "note"]
MIN_SPLIT_COUNT = 5
ROUNDING_TOLERANCE = 0.005  # the papers give their scores to two decimals


class MissingResultError(Exception):
    """The run did not produce the table or rows that a claim selects."""


def evaluate_claims(
    claim_sets: Mapping[str, Sequence[Claim]], analyses: Sequence[AnalysisResults]
) -> pd.DataFrame:
    """Return a table of CLAIM_COLUMNS with a row for each claim of each analysis in `analyses`.

    `claim_sets` maps the values of the setting `claims` to their claims.
    """
    rows = [
        evaluate_claim(claim, results)
        for results in analyses
        for claim in claim_sets.get(results.settings.claims or "", [])
    ]
    return pd.DataFrame(rows, columns=CLAIM_COLUMNS)


def evaluate_claim(claim: Claim, results: AnalysisResults) -> dict[str, Any]:
    """Test `claim` against `results`. Return its row, keyed by CLAIM_COLUMNS, with the status under `verdict`."""
    row: dict[str, Any] = {
        "claim": claim.claim,
        "source": claim.source,
        "paper": claim.paper,
        "type": claim.type,
        "analysis": results.name,
        "verdict": NOT_RUN,
        "rule": None,
    }
    if claim.not_run:
        return row | {"note": claim.not_run}
    row |= {"rule": describe_rule(claim), "data": results.data.source}
    try:
        values, errors = measure_claim(claim, results)
    except MissingResultError as reason:
        if claim.must_exist:
            return row | {"ours": "absent", "verdict": NOT_REPRODUCED}
        return row | {"note": str(reason)}
    row["ours"] = _format_values(values, errors)
    if "among_splits" in claim.rule:
        if len(values) < MIN_SPLIT_COUNT:
            return row | {"verdict": INCONCLUSIVE, "note": "There are too few splits to show their spread."}
        # The paper's value is one further split, so use the prediction interval.
        quantile = stdtrit(len(values) - 1, (1 + claim.rule["among_splits"]) / 2)
        half_width = quantile * values.std(ddof=1) * np.sqrt(1 + 1 / len(values)) + ROUNDING_TOLERANCE
        row["ours"] = f"{values.mean():.3g} ± {half_width:.2g} over {len(values)} splits"
        claim, values = replace(claim, rule={"within": half_width}), values.mean(keepdims=True)
    if inconclusive_reason := _find_inconclusive_reason(claim, values, errors, results):
        return row | {"verdict": INCONCLUSIVE, "note": inconclusive_reason}
    if not evaluate_rule(values, claim).all():
        return row | {"verdict": NOT_REPRODUCED}
    return row | {"verdict": REPRODUCED_ON_SUBSTITUTE if results.data.is_substitute else REPRODUCED}


def _find_inconclusive_reason(
    claim: Claim, values: np.ndarray, errors: np.ndarray, results: AnalysisResults
) -> str | None:
    """Return why the test is inconclusive, or None. A rule that chance would pass still counts when it fails."""
    if claim.error:
        if np.isnan(errors).any():
            return "The sample is too small for an interval."
        interval_grid = values + np.outer(np.linspace(-1, 1, 201), errors)
        pass_mask = evaluate_rule(interval_grid, claim)
        if pass_mask.any(axis=0).all() and not pass_mask.all():
            return "Within its error, our value lies on both sides of the rule."
    if evaluate_rule(values, claim).all():
        if claim.chance is not None and evaluate_rule(np.array([claim.chance]), claim).all():
            return f"Chance, at {claim.chance}, would pass this test too."
        if claim.test_rows and abs(float(claim.paper) - 0.5) <= 1.96 * 0.5 / np.sqrt(claim.test_rows):
            return f"A coin could get the paper's score on its {claim.test_rows} test samples."
        return None
    for column, min_sample_size in claim.needs.items():
        if (sample_size := select_claim_rows(claim, results)[column].min()) < min_sample_size:
            return f"A sample of {sample_size} is too small: an effect of the paper's size needs {min_sample_size}."
    return None


def measure_claim(claim: Claim, results: AnalysisResults) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that `claim` selects from `results`, and the half-widths of their 95% intervals."""
    values, errors = _compute_values_and_errors(claim, select_claim_rows(claim, results))
    if claim.minus:
        subtrahend_claim = claim.build_subtrahend_claim()
        subtrahend, subtrahend_errors = _compute_values_and_errors(
            subtrahend_claim, select_claim_rows(subtrahend_claim, results)
        )
        values, errors = values - subtrahend, np.hypot(errors, subtrahend_errors)
    return values, np.full(len(values), claim.error) if isinstance(claim.error, float) else errors


def _compute_values_and_errors(claim: Claim, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    values, errors = rows[claim.column], np.zeros(len(rows))
    if claim.summary:
        return np.array([values.agg(claim.summary, skipna=False)]), errors[:1]
    if claim.error == "interval":
        errors = ((rows["high"] - rows["low"]) / 2).to_numpy()
    elif claim.error == "binomial":  # each value is a fraction, and the column `rows` is its numerator
        errors = (1.96 * values * np.sqrt((1 - values) / rows["rows"])).to_numpy()
    return values.to_numpy(), errors


def select_claim_rows(claim: Claim, results: AnalysisResults) -> pd.DataFrame:
    """Return the rows of `results` that `claim` selects. Raise MissingResultError if there are none."""
    table, where = results.read_table(claim.table), claim.where or {}
    if table is None:
        raise MissingResultError("This run made no such table.")
    if missing_columns := sorted({*where, claim.column} - set(table)):
        raise InputError(
            f"The claim '{claim.claim}' needs a column '{missing_columns[0]}' in {claim.table}.tsv of "
            f"{results.name}. {suggest_name(missing_columns[0], table.columns)}"
        )
    for column, requested in where.items():
        # Every listed value must occur, or a claim about three values could be evaluated on two.
        matches = [_compute_match_mask(table[column], value) for value in _convert_to_list(requested)]
        table = table[np.any(matches, axis=0)] if all(match.any() for match in matches) else table[:0]
    if table.empty:
        raise MissingResultError("This run made no such rows.")
    return table


def evaluate_rule(values: np.ndarray, claim: Claim) -> np.ndarray:
    """Return a mask of the `values` that pass every test in the rule of `claim`. NaN fails every test."""

    def apply_operator(name: str, bound: Any) -> Any:
        if name == "equals":
            return _compute_match_mask(pd.Series(values), bound)
        if name == "within":  # rounded, so that 0.95 is within 0.05 of 0.9
            return np.abs(values - float(claim.paper)).round(12) <= bound
        return COMPARISONS[name](values, bound)

    return np.all([apply_operator(name, bound) for name, bound in claim.rule.items()], axis=0)


def describe_rule(claim: Claim) -> str:
    """Return the selector and the rule of `claim` as text."""

    def describe_selector(selector: Claim) -> str:
        text = f"{selector.summary or 'each'} {selector.column} in {selector.table}.tsv"
        conditions = [
            f"{key} is {' or '.join(map(str, _convert_to_list(value)))}"
            for key, value in (selector.where or {}).items()
        ]
        return f"{text} where {' and '.join(conditions)}" if conditions else text

    templates = {"within": "within {} of the paper's", "among_splits": "the paper's is in their {:.0%} range"}
    tests = [
        templates.get(name, name.replace("_", " ") + " {}").format(bound)
        for name, bound in claim.rule.items()
    ]
    subtrahend_text = f", minus {describe_selector(claim.build_subtrahend_claim())}" if claim.minus else ""
    return f"{describe_selector(claim)}{subtrahend_text}: {' and '.join(tests)}"


def _convert_to_list(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _compute_match_mask(column: pd.Series, value: Any) -> np.ndarray:
    return ((column == value) | (column.astype(str) == str(value))).to_numpy(dtype=bool)


def _format_values(values: np.ndarray, errors: np.ndarray) -> str:
    if len(values) > 6 and values.dtype.kind in "fi":
        return f"from {format_number(values.min())} to {format_number(values.max())} ({len(values)} values)"
    text = ", ".join(
        f"{format_number(value)} ± {error:.2g}" if error > 0 else format_number(value)
        for value, error in zip(values, errors, strict=True)
    )
    # Without brackets, a spreadsheet would read a leading minus as a formula.
    return f"[{text}]" if len(values) > 1 or errors.any() else text


def format_number(value: Any) -> str:
    """Format a float `value` with three significant digits, or all its integer digits. Other types use `str`."""
    if pd.isna(value):
        return "NA"
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
    return str(value)
