"""Selection of the positive class, the one to be found, among two."""

import re
from typing import TYPE_CHECKING

import numpy as np

from srsflow.errors import InputError, suggest_name
from srsflow.tables.parsing.names import find_matching_class, normalise_label, normalise_name

if TYPE_CHECKING:
    from srsflow.model.fitted_model import FittedModel

# Matched against class names in lower case, with single spaces between tokens.
_CONTROL_PATTERN = re.compile(
    r"0|no|false|neg(ative)?|absent|con|nc|untreated|unaffected|"
    r"(.* )?(controls?|ctrl?|ctl|hc|healthy|normal|benign|sham|vehicle|placebo|mock|wt|wild ?type)( .*)?"
)
_CASE_PATTERN = re.compile(r"cases?|yes|true|pos(itive)?|affected")
_NEGATION_TEMPLATES = ("no {}", "non {}", "non{}", "not {}", "un{}", "ab{}", "without {}", "{} free")
# Either these or their negations may be the positive class.
_AMBIGUOUS_OUTCOME_PATTERN = re.compile(
    r"surviv\w*|stable|controlled|well|recover\w*|improve\w*|remission|fertile|viable"
)


def infer_positive_class(first: str, second: str) -> str | None:
    """Return whichever of the class names `first` and `second` denotes the cases, or None if that is ambiguous."""
    normalised_names = {
        name: " ".join(re.findall(r"[^\W_]+", normalise_label(name))) for name in (first, second)
    }
    pairs = ((first, second), (second, first))
    for name, other in pairs:
        if normalised_names[other] in (
            pattern.format(normalised_names[name]) for pattern in _NEGATION_TEMPLATES
        ):
            if _AMBIGUOUS_OUTCOME_PATTERN.fullmatch(normalised_names[name]):
                return None
            return (
                other if _CONTROL_PATTERN.fullmatch(normalised_names[name]) else name
            )  # "not healthy" is positive, "no cancer" is not
        sign_match = re.fullmatch(r"(.*)(\+|pos|positive)", normalise_name(name))
        if sign_match and re.fullmatch(re.escape(sign_match[1]) + "(-|neg|negative)", normalise_name(other)):
            return name
    controls = [name for name in normalised_names if _CONTROL_PATTERN.fullmatch(normalised_names[name])]
    if len(controls) == 1:
        return second if controls == [first] else first
    cases = [name for name in normalised_names if _CASE_PATTERN.fullmatch(normalised_names[name])]
    return cases[0] if len(cases) == 1 else None


def select_positive_class(model: FittedModel, requested_name: str | None) -> tuple[str | None, list[str]]:
    """Return the positive class of `model`, or None if it has over two classes, and a note if that was a guess.

    It is `requested_name`, or a biomarker study's, or the one that the names indicate, or the rarer in training.
    """
    from srsflow.model.panel.classifier import (
        PanelClassifier,  # deferred: reading a study needs no classifier
    )

    classes = model.classes
    if requested_name is not None and find_matching_class(requested_name, classes) is None:
        raise InputError(
            f"positive is '{requested_name}', which is not a class. {suggest_name(requested_name, classes)}"
        )
    if len(classes) != 2:
        return None, []
    if requested_name is not None:
        return find_matching_class(requested_name, classes), []
    if isinstance(model.classifier, PanelClassifier):
        return classes[1], []
    if name := infer_positive_class(*classes):
        return name, []
    calibration_set = model.calibration_set
    sizes = (
        model.get_prior_vector()
        if calibration_set is None
        else np.bincount(calibration_set.labels, minlength=2)
    )
    name = classes[int(sizes[1] < sizes[0])]
    return name, [f"Took '{name}' as the class to be found. Set `positive` or `--positive` to choose."]
