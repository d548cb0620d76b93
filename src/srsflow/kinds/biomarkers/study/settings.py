"""The settings of a biomarker study. Hyperparameters are named as in scikit-learn and XGBoost."""

from typing import Annotated, Literal

from annotated_types import Ge, Interval

from srsflow.errors import InputError
from srsflow.settings.base import REQUIRED, BaseSettings, InputFile, SeededSettings, declare_setting
from srsflow.settings.constrained_types import NonEmptyList, PositiveInt
from srsflow.tables.settings import TableSettings

NO_COLUMN = "none"  # as `batch` or `run_order`
RateList = NonEmptyList[Annotated[float, Interval(gt=0, le=1)]]


class FilterThresholds(BaseSettings):
    log2_fold_change: Annotated[float, Ge(0)] | None = declare_setting(
        None,
        "The size that a selected feature's log2 fold change must exceed. With `method: paper`, 0.5 if left out.",
    )
    p_value: Annotated[float, Interval(gt=0, le=1)] | None = declare_setting(
        None,
        "The level that a selected feature's p-value must be below. With `method: paper`, 0.05 if left out.",
    )
    max_features: int = declare_setting(50, "The most features that are selected.", ge=1, le=300)

    @property
    def is_restrictive(self) -> bool:
        """Whether the config sets a threshold, which then limits the candidates for the panel."""
        return self.log2_fold_change is not None or self.p_value is not None

    def resolve_limits(self, method: str) -> tuple[float, float]:
        """Return the minimum absolute log2 fold change and the maximum p-value, with the defaults of `method`."""
        default_change = 0.5 if method == "paper" else 0
        return (
            default_change if self.log2_fold_change is None else self.log2_fold_change,
            self.p_value or 0.05,
        )


class QualityLimits(BaseSettings):
    max_rsd: Annotated[float, Interval(gt=0)] | None = declare_setting(
        None,
        "Of a feature's relative standard deviation in the QCs. If left out 0.3, or 0.2 for a workbook's `QC_RSD`.",
    )
    max_d_ratio: float = declare_setting(
        0.5, "Of its standard deviation in the QCs over that in the samples.", gt=0
    )
    min_detection_rate: float = declare_setting(
        0.7, "Of the share of the QCs in which it is detected.", ge=0, le=1
    )
    max_missing: float = declare_setting(0.1, "Of a workbook's `Perc_missing`, as a share.", ge=0, le=1)


class PlsGrid(BaseSettings):
    n_components: NonEmptyList[PositiveInt] = declare_setting([1, 2, 3, 4, 5], "Latent variables.")


class ForestGrid(BaseSettings):
    n_estimators: NonEmptyList[PositiveInt] = declare_setting([50, 100], "Trees.")
    max_depth: NonEmptyList[PositiveInt | None] = declare_setting(
        [None], "Levels of a tree. `null` is no limit."
    )
    max_features: NonEmptyList[Literal["sqrt", "log2"]] = declare_setting(
        ["sqrt"], "How many features a node tries."
    )
    min_samples_split: NonEmptyList[Annotated[int, Ge(2)]] = declare_setting(
        [2], "The fewest samples in a node that is split."
    )
    min_samples_leaf: NonEmptyList[PositiveInt] = declare_setting([1, 4], "The fewest samples in a leaf.")


class BoostingGrid(BaseSettings):
    n_estimators: NonEmptyList[PositiveInt] = declare_setting([20, 50, 100], "Trees.")
    max_depth: NonEmptyList[PositiveInt | None] = declare_setting(
        [1, 3], "Levels of a tree. `null` is no limit."
    )
    subsample: RateList = declare_setting([1.0], "The share of the samples that each tree sees.")
    learning_rate: RateList = declare_setting([0.1], "The weight of each tree.")


class XgboostGrid(BoostingGrid):
    max_depth: NonEmptyList[PositiveInt | None] = declare_setting(
        [2], "Levels of a tree. `null` is XGBoost's default, 6."
    )
    learning_rate: RateList = declare_setting([0.3], "The weight of each tree.")
    min_child_weight: NonEmptyList[Annotated[int | float, Ge(0)]] = declare_setting(
        [1], "The least sum of p(1 - p) in a leaf."
    )


class HyperparameterGrids(BaseSettings):
    pls_da: PlsGrid = declare_setting(PlsGrid(), "The grid of PLS-DA.")
    random_forest: ForestGrid = declare_setting(ForestGrid(), "The grid of the random forest.")
    gradient_boosting: BoostingGrid = declare_setting(BoostingGrid(), "The grid of gradient boosting.")
    xgboost: XgboostGrid = declare_setting(XgboostGrid(), "The grid of XGBoost.")


class StudySettings(TableSettings, SeededSettings):
    """Keys of a biomarker study."""

    table: InputFile = declare_setting(
        REQUIRED, "A table of samples and features, or a workbook with sheets `Data` and `Peak`."
    )
    labels: InputFile | None = declare_setting(
        None, "A second table with each sample's name and class, if `table` has none."
    )
    classes: list[str] | None = declare_setting(
        None, "The classes to compare. If left out, all but blanks and quality controls.", min_length=2
    )
    positive: str | None = declare_setting(
        None,
        "The class of the cases, where there are two. Needed unless their names tell it.",
        chooses_data=True,
    )
    method: Literal["design", "paper"] = declare_setting(
        "design",
        "`design` corrects the samples, follows the study's design and chooses a panel. `paper` is Bifarin's: a fold "
        "change and Student's t-test on two classes, with no correction.",
    )
    scale: Literal["auto", "linear", "counts", "log2", "ln", "log10", "other"] = declare_setting(
        "auto",
        "What the values are: `linear` abundances, read `counts`, logarithms, or `other` numbers that have no fold "
        "change. `auto` chooses among `linear`, `counts` and `other`.",
    )
    adjust_for: list[str] | None = declare_setting(
        None,
        "The covariate columns that the tests adjust for. If left out, those that go with the class. `[]` is none.",
    )
    normalisation: Literal["auto", "none", "median_of_ratios", "probabilistic_quotient"] = declare_setting(
        "auto",
        "Between samples. `auto` normalises where their levels differ: counts by the median of ratios, and abundances "
        "by probabilistic quotients.",
    )
    batch: str | None = declare_setting(
        None, "The column of batches, or `none`. If left out, one with a name such as `batch` or `plate`."
    )
    run_order: str | None = declare_setting(
        None, "The column of the order of measurement, or `none`. If left out, one such as `injection_order`."
    )
    quality_control: QualityLimits = declare_setting(
        QualityLimits(), "The limits beyond which a feature is removed."
    )
    selection: FilterThresholds = declare_setting(
        FilterThresholds(), "The filter that chooses features from training samples."
    )
    test_share: float = declare_setting(
        0.1667, "The share of each class that a split holds out.", gt=0, le=0.35
    )
    folds: int = declare_setting(10, "The folds that tune the main split. A smaller class lowers it.", ge=2)
    repeats: int = declare_setting(
        10, "Further splits, which give the spread of the scores and of the ranks.", ge=2
    )
    repeat_folds: Literal[0, 2, 3, 4, 5, 6, 7, 8, 9, 10] = declare_setting(
        3, "The folds that tune each repeat afresh. With 0, only the baseline models are repeated."
    )
    explain: Literal["linear_discriminant", "random_forest", "gradient_boosting", "xgboost"] | None = (
        declare_setting(
            None,
            "The model that is saved and explained. If left out, the panel's `linear_discriminant`, or with "
            "`method: paper` the `random_forest`.",
        )
    )
    grids: HyperparameterGrids = declare_setting(
        HyperparameterGrids(), "The values to try, named as in scikit-learn and XGBoost."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        design_settings = {
            "adjust_for": bool(self.adjust_for),
            "normalisation": self.normalisation not in ("auto", "none"),
            "batch": self.batch not in (None, NO_COLUMN),
            "run_order": self.run_order not in (None, NO_COLUMN),
            "explain": self.explain == "linear_discriminant",
        }
        if self.method == "paper" and (key := next(filter(design_settings.get, design_settings), None)):
            raise InputError(
                f"`{key}: {getattr(self, key)}` needs `method: design`, but `method` is 'paper'."
            )

    @property
    def explained_family(self) -> str:
        """The family of the saved model."""
        return self.explain or ("random_forest" if self.method == "paper" else "linear_discriminant")
