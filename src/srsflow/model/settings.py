"""The classifier's settings, for configs and commands alike."""

from typing import Literal, get_args

from srsflow.settings.base import BaseSettings, declare_setting

Formula = Literal["exact", "swifr"]
FORMULAS = get_args(Formula)
ClassifierName = Literal["pooled", "swifr"]


class ModelSettings(BaseSettings):
    """Keys of the classifier, in every kind."""

    formula: Formula = declare_setting(
        "exact", "`exact` is the paper's Eq 1-3; `swifr` is what the authors' program computes."
    )
    priors: dict[str, float] | None = declare_setting(
        None,
        "A probability for each class, such as `{case: 0.1, control: 0.9}`. If left out, as in "
        "training for the pooled classifier, and equal for SWIF(r).",
    )
    alpha: float = declare_setting(
        0.05,
        "A call with this `reliability` or less is flagged, and `possible` may miss this share of a class.",
        gt=0,
        lt=1,
    )
    max_error: float = declare_setting(0.05, "The share of `trusted` calls that may be wrong.", gt=0, lt=1)
    max_components: int = declare_setting(
        10, "The most Gaussians in a mixture. BIC chooses from 1 to this.", ge=1
    )


class MethodSettings(BaseSettings):
    """Keys of the kinds that offer a choice of classifier."""

    classifier: ClassifierName = declare_setting(
        "pooled",
        "`pooled` combines SWIF(r), a logistic regression, boosted trees and a kernel regression. "
        "`swifr` is the paper's Eq 3 alone.",
        read_by="train",
    )


class WidthSettings(BaseSettings):
    """Keys of the kinds that narrow a wide table down."""

    max_attributes: int = declare_setting(
        50,
        "The most attributes in a model. From a wider table, each model takes those that separate the classes "
        "best in its own training rows. Training time grows with the square of this.",
        ge=1,
        le=290,
        read_by="train",
    )
