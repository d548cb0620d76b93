"""The report's table captions and opening sentences for the kind `unknown_class`."""

from srsflow.kinds.common.interface import ResultTables
from srsflow.kinds.unknown_class.names import (
    COMBINED_METHOD,
    MASKED_FRACTIONS,
    MIN_CONFIDENT_PROBABILITY,
    RELIABILITY_METHOD,
    SRS_METHOD,
    SRSFLOW_METHODS,
)

TABLE_CAPTIONS = {
    "auc": "ROC area for known against unknown rows: on the first split with its 95% interval, and over all splits.",
    "auc_missing": "The mean of those areas over the left-out classes, with a share of the test cells missing.",
    "flagged": "Over all splits, the shares of rows with a probability over 0.9, flagged, and without a verdict.",
    "srs_tests": "Two-sided Mann-Whitney tests of the SRS between classes, on the first split (the paper's S1 Table).",
    "sample_sizes": "Rows of the first split (the paper's S4 Table). Rows without any value cannot be scored.",
}


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    auc = tables["auc"]
    flagged = tables["flagged"].groupby("rows_of")[["confident", "flagged", "undecided"]].mean()
    srs = auc[auc["method"] == SRS_METHOD].sort_values("mean")
    means = auc.groupby("method")["mean"].agg(lambda values: values.mean(skipna=False))
    other_means = means.drop(list(SRSFLOW_METHODS)).dropna()
    hardest_text = f"; '{srs['unknown'].iloc[0]}' was the hardest to notice ({srs['mean'].iloc[0]:.2f})" * (
        len(srs) > 1
    )
    split_count = int(srs["splits"].max())
    sentences = [
        "The SRS told a class left out of training from the known ones with a mean ROC area of "
        f"{means[SRS_METHOD]:.2f} over {split_count} split{'s' * (split_count > 1)}, where 0.5 is "
        f"chance{hardest_text}.",
        f"Calibrated reliability flagged {flagged['flagged']['unknown']:.0%} of the unknown rows and "
        f"{flagged['flagged']['known']:.0%} of the known ones, while {flagged['confident']['unknown']:.0%} of the "
        f"unknown rows got a probability over {MIN_CONFIDENT_PROBABILITY} for a class that they are not in.",
    ]
    if (undecided := flagged["undecided"]).any():
        sentences[-1] += (
            f" Another {undecided['unknown']:.0%} of the unknown rows and {undecided['known']:.0%} of the known ones "
            "have no verdict, as their predicted class has too few training rows."
        )
    if len(other_means):
        sentences.append(
            f"Reliability had a mean area of {means[RELIABILITY_METHOD]:.3f}, and with neighbours, as the pool has "
            f"it, {means[COMBINED_METHOD]:.3f}. The best of the other detectors was {other_means.idxmax()}, "
            f"at {other_means.max():.3f}."
        )
        masked_auc = (
            tables["auc_missing"].query(f"missing == {MASKED_FRACTIONS[-1]}").set_index("method")["mean"]
        )
        sentences[-1] += (
            f" With {MASKED_FRACTIONS[-1]:.0%} of the test cells missing, the best of them had "
            f"{masked_auc[other_means.index].max():.3f}, the SRS {masked_auc[SRS_METHOD]:.3f}, reliability "
            f"{masked_auc[RELIABILITY_METHOD]:.3f}, and with neighbours {masked_auc[COMBINED_METHOD]:.3f}."
        )
    return sentences
