"""The report's table captions and opening sentences for the kind `cohort_shift`."""

from srsflow.kinds.common.interface import ResultTables

TABLE_CAPTIONS = {
    "srs_by_cohort": (
        "Mean SRS of the two test cohorts, and Welch's t-test of the difference (mismatched minus matched) with "
        "its 95% interval; p_rank is from the Mann-Whitney test, which outliers do not sway. "
        "The model 'matched' was trained on the matched cohort, and 'both' on both."
    ),
    "shift": (
        "The calibrated shift report of each model. The reference is the matched test cohort and the new table "
        "the mismatched one, both cut to the same numbers of each class."
    ),
    "performance": "How well each model classifies each test cohort.",
    "attribute_differences": (
        "How far the mismatched cohort's mean lies from the matched one's, in standard deviations within a "
        "cohort and class, averaged over the classes."
    ),
    "sample_sizes": "People available in each cohort and class, and how many were trained and tested on.",
}


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    comparison, performance = tables["srs_by_cohort"], tables["performance"]
    matched, mismatched = comparison.iloc[0][["matched", "mismatched"]]

    def format_differences(fit: str) -> str:
        rows = comparison[comparison["model"] == fit]
        return " and ".join(
            f"{row['difference']:+.2f} in class {row['class']} (p = {row['p']:.2g})"
            for _, row in rows.iterrows()
        )

    accuracy = performance.query("model == 'matched' and metric == 'balanced_accuracy'").set_index("set")[
        "value"
    ]
    shift = tables["shift"].query("model == 'matched' and measure == 'Kolmogorov-Smirnov'").iloc[0]
    largest_difference = tables["attribute_differences"].iloc[0]
    return [
        f"Under the model trained on {matched} alone, the mean SRS of {mismatched} differed from that of "
        f"{matched} by {format_differences('matched')}. A lower SRS means less like the training data.",
        f"The calibrated shift report {'finds a' if shift['significant'] else 'finds no'} shift "
        f"(Kolmogorov-Smirnov p = {shift['p_value']:.2g}). The cohorts differ most in "
        f"{largest_difference['attribute']}, "
        f"by {largest_difference['difference']:+.2f} standard deviations.",
        f"That model's balanced accuracy was {accuracy['matched']:.0%} for {matched} and "
        f"{accuracy['mismatched']:.0%} for {mismatched}.",
        f"After training on both cohorts, the differences in mean SRS were {format_differences('both')}.",
    ]
