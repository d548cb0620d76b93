from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.model.settings import WidthSettings
from srsflow.settings.base import declare_setting
from srsflow.settings.constrained_types import NonEmptyList, Pair
from srsflow.tables.settings import TableSettings


class Settings(WidthSettings, TableSettings, AnalysisSettings):
    """Is a class that training never saw noticed?"""

    unknown: NonEmptyList[str] | None = declare_setting(
        None, "The classes to leave out of training, one at a time. If left out, each.", read_by="split"
    )
    repeats: int = declare_setting(
        10, "Random splits. The first is shown in detail.", ge=1, le=1000, read_by="split"
    )
    test_share: float = declare_setting(
        0.5, "The share of each class that is tested.", gt=0, lt=1, read_by="split"
    )
    max_class_rows: int = declare_setting(
        1000, "The most rows of a class on each side. Each split draws its own.", ge=10, read_by="split"
    )
    plane: Pair[str] | None = declare_setting(
        None, "The scatter plots' two attributes. If left out, the most telling."
    )
