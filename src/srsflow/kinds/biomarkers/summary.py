"""The report's table captions and opening sentences for the kind `biomarkers`."""

import pandas as pd

from srsflow.errors import quote_names
from srsflow.kinds.common.interface import ResultTables
from srsflow.kinds.common.summary import (
    COMMON_TABLE_CAPTIONS,
    add_common_summary,
    find_unresolved_confounders,
    format_with_interval,
)

TABLE_CAPTIONS = {
    "design": "How the samples were corrected and tested, as fitted to all samples. Each fold fits its own.",
    "study": "The samples and features. A discovery has `q_value_all` below 0.05 in tables/selection.tsv.",
    "panel_size": "Cross-validated ROC AUC of each panel size, within the main split's training samples.",
    "added_value": "The repeats' test ROC AUC of the covariates, if there are any, alone and with the panel.",
    "performance": "ROC AUC; with over two classes, the mean of each class against the rest. The repeated and test "
    "scores are free of leaks. A tuned model's `cv_auc` is the best of its grid, and so flatters it.",
    "hyperparameters": "What tuning chose on the main split.",
    "importance": "The selected features. Of two classes, `direction` is positive where high values speak for the "
    "positive one.",
    "correlations": "The correlation of the mean absolute SHAP value with VIP and with Gini importance.",
    "stability": "How often each feature is selected over the repeated splits, and its rank by SHAP there.",
    "errors": "The explained model's calls on the test samples, with their reliability.",
    "additivity": "The largest gap between each model's output and the sum of its SHAP values.",
    **COMMON_TABLE_CAPTIONS,
}


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    counts = tables["study"].set_index("quantity")["count"]
    performance = tables["performance"].dropna(subset="repeated_auc")
    # The reported model is prespecified, because the best of eight has an optimistic selection bias.
    follows_paper = "paper_cv_auc" in performance
    headline = performance.set_index("model").loc[
        "random forest baseline" if follows_paper else "linear discriminant tuned"
    ]
    is_informative = headline["repeated_low"] > 0.5
    top_features = tables["stability"].head(2)
    ranks = " and ".join(
        f"{row.feature} (among the top five in {row.share_top_5:.0%} of the splits)"
        for row in top_features.itertuples()
    )
    conclusion, caveat = "is better than chance", ""
    if not is_informative:
        conclusion, caveat = (
            "cannot be told from chance",
            " Without a model that beats chance, these may be noise.",
        )
    elif confounders := quote_names(find_unresolved_confounders(tables), 3):
        conclusion, caveat = (
            f"may be the work of {confounders} alone",
            f" These may mark {confounders}, and not the class.",
        )
    score = f"{format_with_interval(*headline[['repeated_auc', 'repeated_low', 'repeated_high']])}, which {conclusion}"
    splits = f"Over {counts['repeats']} splits of {counts['samples']:,} samples"
    if follows_paper:
        sentences = [
            f"{splits}, the models' mean test ROC AUC is {performance['repeated_auc'].min():.2f} to "
            f"{performance['repeated_auc'].max():.2f}. The baseline random forest's, with its 95% interval, "
            f"is {score}.",
            "The paper's protocol, which selects features before cross-validating, gives the same forest "
            f"{headline['paper_cv_auc']:.2f}, against {headline['cv_auc']:.2f} with selection inside the folds.",
            f"Of {counts['features']:,} features, {counts['features passing the filter']:,} pass the filter. The "
            f"steadiest by SHAP: {ranks}.{caveat}",
        ]
    else:
        test = tables["design"].set_index("step")["description"]["test"]
        size = counts["features selected"]
        size_limits = counts[["smallest panel of a repeat", "largest panel of a repeat"]].unique()
        sentences = [
            f"{counts['discoveries']:,} of {counts['features tested']:,} tested features differ between the classes "
            f"at a false discovery rate of 5%. {test}",
            f"The panel has {size} feature{'s' * int(size != 1)}. {splits}, each of which chose its own panel "
            f"(of {' to '.join(map(str, size_limits))}), the mean test ROC AUC with its 95% interval is {score}."
            f"{_describe_added_value(tables['added_value'])}",
            f"The steadiest features by SHAP: {ranks}.{caveat}",
        ]
    sentences.append(_describe_errors(tables["errors"].set_index("outcome"), counts["test samples"]))
    return add_common_summary(sentences, tables)


def describe_methods(tables: ResultTables) -> str:
    """Return a paragraph for a methods section from the result `tables`, or "" with the method "paper"."""
    if "design" not in tables:
        return ""
    steps = tables["design"].set_index("step")["description"]
    descriptions = steps.reindex(["quality control", "normalisation", "batches", "test"]).dropna()
    return " ".join(
        [
            *descriptions,
            "Variances were moderated by empirical Bayes (Smyth 2004), and p-values were adjusted by the method of "
            "Benjamini and Hochberg. A panel was chosen from the features with the lowest p-values by recursive "
            "elimination from a ridge-regularised linear discriminant, as the smallest within one standard error of "
            "the best cross-validated ROC AUC (smoothed over sizes, and paired by fold). Its weights were fitted with "
            "an adaptive ridge penalty. Normalisation, tests and the choice of the panel were repeated within "
            "the training samples of every split.",
        ]
    )


def _describe_added_value(added_value: pd.DataFrame) -> str:
    if added_value.empty:
        return ""
    rows = added_value.set_index("predictors")
    gain = format_with_interval(*rows[["roc_auc", "low", "high"]].loc["gain from the panel"])
    return (
        f" The covariates alone ({rows['covariates'].iloc[0]}) reach {rows['roc_auc']['covariates']:.2f}, and the "
        f"panel adds {gain}."
    )


def _describe_errors(errors: pd.DataFrame, test_count: int) -> str:
    correct, incorrect = errors.loc["right"], errors.loc["wrong"]
    flagged_count, undecided_count = (
        correct["unreliable"] + incorrect["unreliable"],
        correct["no_verdict"] + incorrect["no_verdict"],
    )
    text = f"The explained model calls {incorrect['samples']:.0f} of {test_count} test samples wrongly."
    if flagged_count:
        text += (
            f" The reliability check flags {flagged_count:.0f} of the {test_count} calls: "
            f"{incorrect['unreliable']:.0f} wrong and {correct['unreliable']:.0f} right."
        )
    elif not undecided_count:
        text += " No call is flagged as unreliable."
    elif undecided_count < test_count:
        text += (
            f" None of the {test_count - undecided_count:.0f} calls with a verdict is flagged as unreliable."
        )
    if undecided_count:
        text += f" There are too few training samples to judge {undecided_count:.0f} of the calls."
    return text
