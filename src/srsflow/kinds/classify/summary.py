"""The report's table captions and opening sentences for the kind `classify`."""

import pandas as pd

from srsflow.errors import quote_names
from srsflow.kinds.classify.names import (
    ALL_CLASSES,
    CLASSIFIER_DISPLAY_NAMES,
    CV_SPLIT,
    HELD_OUT_SPLIT,
    MEMBER_DISPLAY_NAMES,
    SITE_SPLIT,
    TEST_SPLIT,
    find_primary_model,
    format_model_name,
)
from srsflow.kinds.common.interface import ResultTables
from srsflow.kinds.common.summary import (
    COMMON_TABLE_CAPTIONS,
    add_common_summary,
    find_confounders,
    format_with_interval,
)
from srsflow.kinds.common.validation_summary import (
    CLASSIFIER_DESCRIPTIONS,
    VALIDATION_CAPTIONS,
    describe_outcomes,
    describe_validation_methods,
)
from srsflow.model.conformal.trust import format_percent

MIN_RECOMMENDED_TEST_ROWS = 10
TABLE_CAPTIONS = {
    "outcomes": f"The test set. {VALIDATION_CAPTIONS['outcomes']}",
    "subgroups": f"{VALIDATION_CAPTIONS['subgroups']} The split `held_out` joins the test set and the "
    "cross-validation. In `leave_one_site_out`, each site is scored by a model trained on the other sites.",
    "baseline": "The classifier's ROC area less that of an untuned logistic regression on the same rows and "
    "attributes, with the 95% interval of the paired difference.",
    "cohorts": VALIDATION_CAPTIONS["cohorts"],
    "validation_notes": "The choices and omissions behind the tables above.",
    "trusted_calls": "For all rows and by true class: the calls that could be trusted, and the `error` among them "
    "with its 95% interval. `covered` is how often the true class was among the `possible` ones.",
    "reasons": "Why the other calls were not trusted, and how many of them were wrong.",
    "summary": "The main metrics, with 95% intervals. Choose between models by cross-validation, and report the test.",
    "classes": "The classifier on the test set, for each class against all others.",
    "reliable_calls": "Accuracy by the verdict on each row's reliability. Too few training rows leave it undecided.",
    **COMMON_TABLE_CAPTIONS,
    "attributes": "The attributes that any model used. Relevance is Kruskal-Wallis, or chi-squared, on all rows.",
}


def build_headline(tables: ResultTables) -> list[str]:
    """Return the few lines that open the report and close the run, from the result `tables`."""
    outcomes = tables["outcomes"]
    sentences = describe_outcomes(outcomes, tables["trusted_calls"]["limit"].iloc[0])
    sentences[0] = f"In the test set, it {sentences[0][0].lower()}{sentences[0][1:]}"
    if len(confounders := find_confounders(tables)):
        sentences.append(f"Caution: the class is confounded with {quote_names(confounders['column'], 3)}.")
    overall_aucs = tables["subgroups"].query("subgroup == 'all'").drop_duplicates("split", keep=False)
    aucs = overall_aucs.set_index("split")["roc_auc"].dropna()
    if SITE_SPLIT in aucs:
        sentences.append(
            f"At a site that training never saw, the ROC area is {aucs[SITE_SPLIT]}, "
            f"against {aucs[HELD_OUT_SPLIT].split()[0]} at known sites."
        )
    return sentences


def describe_methods(tables: ResultTables) -> str:
    """Return a paragraph for a paper's methods section, from the result `tables`."""
    trusted_calls, subgroups = tables["trusted_calls"], tables["subgroups"]
    row_counts = trusted_calls.groupby("split")["rows"].max()
    is_pooled = find_primary_model(tables["summary"]["model"]) == CLASSIFIER_DISPLAY_NAMES["pooled"]
    design = (
        f"The model was {CLASSIFIER_DESCRIPTIONS['pooled' if is_pooled else 'swifr']}. Of {row_counts.sum():,} rows, "
        f"{row_counts[TEST_SPLIT]:,} were set aside as a test set, stratified by class and "
        "with related rows kept together, and the others were cross-validated. Attributes were selected within each "
        "fit. The variance of cross-validated estimates was doubled, because the folds share training rows. The ROC "
        "area was compared with that of a logistic regression on the same standardised attributes (median imputation, "
        "L2 penalty with C = 1)."
    )
    if (subgroups["split"] == SITE_SPLIT).any():
        design += " In an internal-external validation, each site was scored by a model trained without it."
    return describe_validation_methods(
        design, trusted_calls["limit"].iloc[0], subgroups["subgroup"].nunique() > 1
    )


def _describe_baseline(baseline: pd.DataFrame) -> str:
    row = baseline.set_index("split").loc[TEST_SPLIT]
    return (
        f"A plain logistic regression had a ROC area of {row['logistic_roc_auc']:.3f} on the test rows. "
        f"The classifier differed from it by {format_with_interval(row['difference'], row['low'], row['high'], 3)}"
        f"{', which may be chance' if row['low'] <= 0 <= row['high'] else ''}."
    )


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    summary, classes = tables["summary"].set_index(["split", "model"]), tables["classes"]
    cv_results = summary.loc[CV_SPLIT]
    primary_model = find_primary_model(cv_results.index)
    test, name = summary.loc[TEST_SPLIT].loc[primary_model], format_model_name(primary_model)
    sentences = [
        _describe_trusted_predictions(tables["trusted_calls"], tables["reasons"]),
        f"On all {classes['rows'].sum():,} test rows, {name} had a ROC area of {test['roc_auc']} and a balanced "
        f"accuracy of {test['balanced_accuracy']}. Chance would give 0.50 and {1 / len(classes):.2f}. "
        f"In cross-validation the area was {cv_results['roc_auc'][primary_model]}.",
    ]
    if "baseline" in tables:
        sentences += [_describe_baseline(tables["baseline"]), *tables["validation_notes"]["note"]]
    if primary_model == CLASSIFIER_DISPLAY_NAMES["pooled"]:
        sentences.append(_describe_ensemble_members(cv_results))
    sentences.append(_describe_reliability(tables["reliable_calls"]))
    if cv_results.index.difference([primary_model, *MEMBER_DISPLAY_NAMES]).size:
        best_model = cv_results.index[0]
        sentences.append(
            f"Of {len(cv_results)} models, {best_model} had the highest cross-validated area. "
            f"Its area on the test set was {summary['roc_auc'][TEST_SPLIT, best_model]}."
        )
    if len(small_classes := classes["class"][classes["rows"] < MIN_RECOMMENDED_TEST_ROWS]):
        sentences.append(
            f"The test is rough: it has fewer than {MIN_RECOMMENDED_TEST_ROWS} rows of {quote_names(small_classes, 5)}."
        )
    return add_common_summary(sentences, tables)


def _describe_trusted_predictions(table: pd.DataFrame, reasons: pd.DataFrame) -> str:
    overall = table[table["class"] == ALL_CLASSES].drop_duplicates("split").set_index("split")
    test, cv_results = overall.loc[TEST_SPLIT], overall.loc[CV_SPLIT]
    limit, overall_error = (
        format_percent(test["limit"]),
        (test["wrong"] + test["wrong_untrusted"]) / test["rows"],
    )
    if test["trusted"]:
        interval = f", 95% interval {test['low']:.1%} to {test['high']:.1%}"
        text = (
            f"{test['share']:.0%} of the test calls could be trusted ({test['trusted']:,} of {test['rows']:,}), and "
            f"{test['wrong']:,} of those {'was' if test['wrong'] == 1 else 'were'} wrong "
            f"({test['error']:.1%}{interval}), against {overall_error:.1%} of all calls. The limit is "
            f"{limit}, on average."
        )
    else:
        text = f"None of the {test['rows']:,} test calls could be trusted to an error of {limit}."
        text += f" {overall_error:.1%} of them were wrong."
    if cv_results["trusted"]:
        text += f" In cross-validation {cv_results['share']:.0%} were trusted, with {cv_results['error']:.1%} wrong."
    if len(test_reasons := reasons.loc[reasons["split"] == TEST_SPLIT, "reason"]):
        text += f" The commonest reason for doubt: {test_reasons.iloc[0]}."
    return text


def _describe_ensemble_members(cv_results: pd.DataFrame) -> str:
    def format_scores(model: str) -> str:
        return " and ".join(cv_results.loc[model, metric].split()[0] for metric in ("roc_auc", "log_loss"))

    member_text = "; ".join(
        f"{name.removesuffix(' (member)')} {format_scores(name)}" for name in MEMBER_DISPLAY_NAMES
    )
    return (
        "In cross-validation the pool had a ROC area and a log loss (lower is better) of "
        f"{format_scores(CLASSIFIER_DISPLAY_NAMES['pooled'])}. Its members alone: {member_text}."
    )


def _describe_reliability(table: pd.DataFrame) -> str:
    table = table[table["split"] == TEST_SPLIT].set_index("calls")
    row_counts = table["rows"].reindex(["all", "reliable", "unreliable", "undecided"], fill_value=0)
    sentence = (
        f"Of {row_counts['all']:,} test calls, {row_counts['reliable']:,} were reliable and "
        f"{row_counts['unreliable']:,} flagged."
    )
    if row_counts["undecided"]:
        sentence += (
            f" The other {row_counts['undecided']:,} have no verdict, which needs about 1/alpha training rows of the "
            "predicted class."
        )
    if row_counts["reliable"]:
        reliable_accuracy, overall_accuracy = table["accuracy"][["reliable", "all"]]
        sentence += f" {reliable_accuracy:.1%} of the reliable were right, and {overall_accuracy:.1%} of all."
    return sentence
