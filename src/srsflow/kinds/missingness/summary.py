"""The report's table captions and opening sentences for the kind `missingness`."""

from srsflow.kinds.common.interface import ResultTables

ALL_CLASSES = "(all)"
TABLE_CAPTIONS = {
    "effects": "Means over the test rows, by what was removed from them. Accuracy over all classes is balanced.",
    "contrasts": "Real attributes removed minus noise removed, on the same rows, with 95% intervals.",
    "costs": "Balanced accuracy lost when test rows lack these attributes, with 95% intervals. No noise is present.",
}


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's opening sentences from the result `tables`."""
    contrasts, effects, largest_loss = tables["contrasts"], tables["effects"], tables["costs"].iloc[0]
    change = contrasts[contrasts["class"] == ALL_CLASSES].set_index("measure")["difference"]
    mean = effects[effects["class"] == ALL_CLASSES].set_index("removed")
    reversal_text = ": the conclusion reverses" * bool(change["SRS"] * change["SRS_rescaled"] < 0)
    undecided = mean["undecided"][["noise", "informative"]]
    undecided_text = (
        ", and gave no verdict on {:.1%} and {:.1%}".format(*undecided) if undecided.any() else ""
    )
    return [
        f"Removing real attributes in place of noise changed the mean SRS by {change['SRS']:+.1f}. With the same "
        f"noise in other units the change was {change['SRS_rescaled']:+.1f}{reversal_text}.",
        f"Balanced accuracy, which does not depend on units, was {mean['accuracy']['noise']:.1%} without the noise "
        f"and {mean['accuracy']['informative']:.1%} without real attributes. Calibrated reliability flagged "
        f"{mean['flagged']['noise']:.1%} and {mean['flagged']['informative']:.1%} of the rows{undecided_text}: it asks "
        "whether what is left is typical, not how much is left.",
        f"The costliest loss was '{largest_loss['lost']}': {100 * largest_loss['loss']:.1f} points of "
        "balanced accuracy.",
    ]
