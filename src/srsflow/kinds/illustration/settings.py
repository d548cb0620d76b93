from srsflow.errors import InputError
from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.settings.base import REQUIRED, BaseSettings, declare_setting
from srsflow.settings.constrained_types import Pair


class UnivariateGaussian(BaseSettings):
    mean: float = declare_setting(REQUIRED, "The class's mean.")
    sd: float = declare_setting(REQUIRED, "Its standard deviation.", gt=0)


class BivariateGaussian(BaseSettings):
    mean: Pair[float] = declare_setting(REQUIRED, "The class's mean on each attribute.")
    variance: float = declare_setting(REQUIRED, "The variance of both attributes.", gt=0)
    covariance: float = declare_setting(0, "Their covariance.")

    def __post_init__(self) -> None:
        if abs(self.covariance) >= self.variance:
            raise InputError(
                f"the covariance must be smaller than the variance, but covariance={self.covariance:g} and "
                f"variance={self.variance:g}."
            )


class Settings(AnalysisSettings):
    """What do the class probability and the SRS look like on known Gaussians?"""

    line: Pair[UnivariateGaussian] = declare_setting(
        REQUIRED, "Two classes on one attribute.", chooses_data=True
    )
    planes: dict[str, Pair[BivariateGaussian]] = declare_setting(
        REQUIRED,
        "Models of two classes on two attributes, by name.",
        min_length=1,
        max_length=6,
        chooses_data=True,
    )
    training_rows: int = declare_setting(1000, "Rows drawn from each class.", ge=10)
    test_rows: int = declare_setting(2000, "Points scored for each model, spread uniformly.", ge=100)
    line_range: float = declare_setting(20, "The line is scored from minus this to plus this.", gt=0)
    plane_range: float = declare_setting(
        2, "Each plane is scored from minus this to plus this, on both axes.", gt=0
    )
