"""The names of the models, fits and splits in the result tables of the kind `classify`."""

from collections.abc import Iterable

# Values of the column `model` in the result tables.
CLASSIFIER_DISPLAY_NAMES = {"pooled": "pooled", "swifr": "SWIF(r)"}
MEMBER_DISPLAY_NAMES = (
    CLASSIFIER_DISPLAY_NAMES["swifr"],
    "logistic regression (member)",
    "boosted trees (member)",
    "kernel regression (member)",
)
ALL_CLASSES = "(all)"
DEVELOPMENT_FIT, FINAL_FIT = "development", "final"  # the fits on all rows but the test set, and on all rows
TEST_SPLIT, CV_SPLIT = "test", "cross_validation"
HELD_OUT_SPLIT, SITE_SPLIT = "held_out", "leave_one_site_out"  # the former joins the two above


def find_primary_model(models: Iterable[str]) -> str:
    """Return the display name of the analysis's classifier among `models`."""
    return CLASSIFIER_DISPLAY_NAMES[
        "pooled" if CLASSIFIER_DISPLAY_NAMES["pooled"] in set(models) else "swifr"
    ]


def format_model_name(model: str) -> str:
    """Return the display name `model` as a noun phrase."""
    return "the pooled classifier" if model == CLASSIFIER_DISPLAY_NAMES["pooled"] else model
