"""The opening lines and the methods paragraph of a validation."""

from importlib import metadata

import pandas as pd

from srsflow.errors import quote_names

MAX_DESCRIBED_CLASSES = 3
CLASSIFIER_DESCRIPTIONS = {
    "pooled": "a weighted pool of SWIF(r), a logistic regression and boosted trees",
    "swifr": "a SWIF(r) classifier",
    "panel": "a tree ensemble",
}
VALIDATION_CAPTIONS = {
    "outcomes": "For each class: its `rows`, how many were `found` (`low` and `high` bound that share), the `calls` "
    "of it, how many of those were `trusted`, and "
    "how many of the trusted were wrong, with the lower limit of that share.",
    "subgroups": "Each class against all others, with 95% intervals. `precision` is the positive predictive value. "
    "Calibrated probabilities have an intercept of 0, a slope of 1 and an observed/expected ratio of 1. The trusted "
    "columns are about the calls of the class. NA: the subgroup has no rows for that metric.",
    "cohorts": "The cohorts' characteristics. A quartile is the mean of 5 neighbouring values, and levels of under 5 "
    "subjects are not named.",
}


def describe_outcomes(outcomes: pd.DataFrame, max_error: float) -> list[str]:
    """Return short sentences on the rows found, the false alarms and the trusted calls.

    `outcomes` is from `count_outcomes`, and `max_error` is the limit on the error rate of trusted predictions.
    """
    positive = outcomes[outcomes["positive"]]
    if len(positive):
        sentences = [_describe_sensitivity(positive.iloc[0]), _describe_false_alarms(positive.iloc[0])]
    else:
        present = outcomes[outcomes["rows"] > 0]
        worst = present.loc[(present["found"] / present["rows"]).idxmin()]
        sentences = [
            f"Calls {_format_count(outcomes['found'].sum(), outcomes['rows'].sum())} correctly.",
            f"The class missed most is '{worst['class']}'. {_describe_sensitivity(worst)}",
            _describe_false_alarms(worst),
        ]
    sentences += _describe_trusted_predictions(
        outcomes.sort_values("positive", ascending=False, kind="stable"), max_error
    )
    if "screen_calls" in outcomes:
        row = outcomes.dropna(subset="screen_calls").iloc[0]
        false_alarms = _format_count(row["screen_calls"] - row["screen_found"], row["screen_calls"])
        sentences.append(
            f"The screening threshold finds {_format_count(row['screen_found'], row['rows'])} with '{row['class']}', "
            f"and {false_alarms} of its alarms are false."
        )
    return sentences


def _format_count(count: float, total: float) -> str:
    return f"{count:,.0f} of {total:,.0f}" + (f" ({_format_fraction(count / total)})" if total else "")


def _format_fraction(fraction: float) -> str:
    """Format `fraction` as a percentage that is 0% or 100% only if it is exactly that."""
    if 0 < fraction < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def _describe_sensitivity(row: pd.Series) -> str:
    if not row["rows"]:
        return f"No row is '{row['class']}', so how many would be found is unknown."
    return (
        f"Finds {row['found']:,} of {row['rows']:,} with '{row['class']}': "
        f"{_format_fraction(row['found'] / row['rows'])} (95% interval {row['low']:.0%} to {row['high']:.0%})."
    )


def _describe_false_alarms(row: pd.Series) -> str:
    if not row["calls"]:
        return f"No row is called '{row['class']}'."
    return (
        f"False alarms: {_format_count(row['calls'] - row['found'], row['calls'])} calls of '{row['class']}'."
    )


def _describe_trusted_predictions(outcomes: pd.DataFrame, max_error: float) -> list[str]:
    if not outcomes["trusted"].any():
        return ["No call is trusted, so none should be acted on alone."]
    limit, exceeding_mask = (
        f"{100 * max_error:g}%",
        outcomes["trusted_error_low"] > max_error,
    )
    if len(outcomes) > MAX_DESCRIBED_CLASSES:
        total, exceeding_names = (
            outcomes.sum(numeric_only=True),
            quote_names(outcomes["class"][exceeding_mask], 3),
        )
        return [
            f"Trusted, to act on: {_format_count(total['trusted'], total['calls'])} calls. "
            f"Of those, {total['trusted_wrong']:,.0f} proved wrong.",
            *(
                [f"Over {limit} are wrong among the trusted calls of {exceeding_names}."]
                if exceeding_names
                else []
            ),
        ]
    sentences = []
    for (_, row), is_exceeding in zip(outcomes.iterrows(), exceeding_mask, strict=True):
        if row["trusted"]:
            calls = f"{row['trusted']:,} of {row['calls']:,} calls of '{row['class']}'"
            error = f"{row['trusted_wrong']:,} ({row['trusted_wrong'] / row['trusted']:.0%})"
            sentences.append(
                f"Not to act on here: {calls} are trusted, but {error} of those are wrong. The limit is {limit}."
                if is_exceeding
                else f"Trusted, to act on: {calls}. Of those, {error if row['trusted_wrong'] else 'none'} proved wrong."
            )
        elif row["calls"]:
            sentences.append(f"No call of '{row['class']}' is trusted: confirm each one.")
    return sentences


def describe_validation_methods(design: str, max_error: float, has_subgroups: bool) -> str:
    """Return a methods paragraph that starts with the sentences `design`.

    `max_error` is the limit on trusted errors, and `has_subgroups` adds the sentence on subgroups.
    """
    subgroup_text = (
        "All measures were repeated in subgroups, with quantities cut at their rounded tertiles. Levels with fewer "
        "than five subjects were pooled. "
    )
    return (
        f"{design} Rows with missing attributes were scored from those that they had. Each row was assigned to its "
        "most probable class, and each class was evaluated against all others. Discrimination was measured by the area "
        "under the ROC curve, and calibration by the intercept (with the slope fixed at 1) and the slope of a logistic "
        "regression on the predicted log odds, the ratio of observed to expected cases, and a calibration curve in "
        "up to ten equal groups. Clinical utility was measured as net benefit (Vickers and Elkin 2006). Calls were "
        f"marked as trusted at an error limit of {100 * max_error:g}%. {subgroup_text if has_subgroups else ''}"
        "The 95% intervals are Wilson's for proportions, the wider of Wald's and the jackknife's "
        "for the calibration intercept "
        "and slope, and otherwise from a Bayesian bootstrap (Rubin 1981) with one extreme pseudo-observation. Related "
        f"rows were treated as clusters. The analysis used srsflow {metadata.version('srsflow')}."
    )
