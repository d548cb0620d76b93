from typing import Literal

from srsflow.kinds.common.settings import AnalysisSettings, ApplySettings
from srsflow.model.settings import MethodSettings, WidthSettings
from srsflow.settings.base import declare_setting
from srsflow.tables.settings import TableSettings

ComparisonModelName = Literal["naive_bayes", "logistic_regression", "svm", "random_forest", "neural_network"]


class Settings(ApplySettings, MethodSettings, WidthSettings, TableSettings, AnalysisSettings):
    """How well can the classes of this table be told apart, and which calls can be trusted?"""

    test_share: float = declare_setting(
        0.25, "The share of each class that is set aside, and scored once.", gt=0, le=0.5, read_by="split"
    )
    folds: int = declare_setting(
        5, "Folds of the cross-validation on the other rows.", ge=2, le=100, read_by="split"
    )
    compare: list[ComparisonModelName] = declare_setting(
        [], "Other models to set beside the classifier, on the same folds and test set."
    )
    positive: str | None = declare_setting(
        None, "Of two classes, the one to be found. If left out, by the names, or else the rarer."
    )
