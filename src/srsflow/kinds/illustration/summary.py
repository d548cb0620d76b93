"""The report's table captions and opening sentences for the kind `illustration`."""

import numpy as np

from srsflow.kinds.common.interface import ResultTables

TABLE_CAPTIONS = {
    "regions": (
        "Scores of the test points by region. Typical points are within 2 standard deviations (Mahalanobis) "
        "of a class and far ones beyond 4 from both. Points against the correlation are far, though each "
        "attribute alone is within 2. A confident call has a probability above 0.99, an undecided one below "
        "0.75. SRS_drop is how far the median SRS lies below that of the typical points."
    ),
    "gaussians": "The Gaussians that the training rows were drawn from.",
}
MIN_CONFIDENT_PROBABILITY = 0.99


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    by_region = dict(list(tables["regions"].groupby("region")))
    sentences = []
    if (outliers := by_region.get("far")) is not None:
        confident_fraction = np.average(outliers["share_confident"], weights=outliers["points"])
        sentences.append(
            f"Of the points far from both classes, {confident_fraction:.0%} still got a probability over "
            f"{MIN_CONFIDENT_PROBABILITY}. In every model their median SRS was at least "
            f"{outliers['SRS_drop'].min():.1f} "
            "below that of typical points; each unit is a factor of ten in density."
        )
    if (correlation_outliers := by_region.get("against the correlation")) is not None:
        sentences.append(
            "Points that are ordinary in each attribute but break the correlation between them had a median "
            f"SRS at least {correlation_outliers['SRS_drop'].min():.1f} below that of typical points."
        )
    return sentences
