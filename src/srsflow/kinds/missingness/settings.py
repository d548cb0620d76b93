from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.model.settings import WidthSettings
from srsflow.settings.base import declare_setting
from srsflow.settings.constrained_types import NonEmptyList, PositiveFloat
from srsflow.tables.settings import TableSettings


class Settings(WidthSettings, TableSettings, AnalysisSettings):
    """What does losing attributes cost, and does the SRS show it?"""

    noise_sd: NonEmptyList[PositiveFloat] = declare_setting(
        [1, 5, 15],
        "The standard deviation of each noise attribute that is added. As many real attributes are removed from "
        "each row, for comparison. The default is the authors'.",
        max_length=10,
    )
    rescaled_sd: float = declare_setting(
        0.1, "That of the same noise in other units, which move the SRS.", gt=0
    )
    lose: list[NonEmptyList[str]] = declare_setting(
        [], "Sets of attributes to remove together too, such as `[[iHS, nSL]]`."
    )
    folds: int = declare_setting(
        5, "Folds, in which every row is tested once.", ge=2, le=100, read_by="split"
    )
    max_class_rows: int = declare_setting(5000, "The most rows of a class. A larger class is sampled.", ge=10)
