from srsflow.kinds.biomarkers.study.settings import StudySettings
from srsflow.kinds.common.settings import AnalysisSettings, ApplySettings
from srsflow.settings.base import declare_setting


class Settings(ApplySettings, StudySettings, AnalysisSettings):
    """Which features separate the classes, and why for this sample?"""

    dependence: list[str] = declare_setting(
        [],
        "The feature of the dependence plot, and the one that colours it. If left out, the top two.",
        max_length=2,
    )
    max_components: int = declare_setting(3, "As above.", ge=1)
