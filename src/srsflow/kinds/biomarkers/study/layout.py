"""What a study's table says about its design and quality: scale, batches, QC injections and covariates."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.kinds.biomarkers.study.covariates import is_adjustable, parse_covariate, restates_class
from srsflow.kinds.biomarkers.study.settings import QualityLimits, StudySettings
from srsflow.numerics.design import build_design
from srsflow.numerics.missing import encode_array
from srsflow.preprocessing.normalisation import MIN_MEAN_COUNT, convert_to_log2, find_expressed_features
from srsflow.preprocessing.quality_control import MIN_QCS, DriftModel, Limits, assess_features
from srsflow.tables.dataset import Dataset
from srsflow.tables.injections import parse_batches, parse_run_order

MAX_SMALLEST_COUNT = 5  # a table of counts that has zeros also has small counts; one of peak areas does not
SHEET_MAX_RSD = 0.2  # the convention of Data/Peak workbooks
REMOVAL_REASONS = {
    "rsd": "a high relative standard deviation in the QCs",
    "d_ratio": "varying nearly as much in the QCs as in the samples",
    "detection_rate": "being undetected in many QCs",
    "missing": "being missing in many samples, according to the sheet Peak",
    "low_count": f"a mean count below {MIN_MEAN_COUNT}",
}


@dataclass(frozen=True)
class Injections:
    """The pooled QC injections of a table."""

    values: np.ndarray  # (injections, features), on the table's scale
    metadata: pd.DataFrame  # their batch and run-order columns, as text


@dataclass(frozen=True)
class StudyLayout:
    """Decisions about the whole table, made once by the reader and stored as the dataset's `annotations`."""

    scale: str  # as in `convert_to_log2`
    batch_column: str | None = None
    run_order_column: str | None = None
    is_batch_confounded: bool = False
    covariates: list[str] = field(default_factory=list)  # that the tests may adjust for
    categorical: list[str] = field(default_factory=list)
    are_covariates_listed: bool = False  # by `adjust_for`, so that all are adjusted for
    restating: list[str] = field(default_factory=list)  # columns that restate the class
    qc_count: int = 0
    drift: dict[str, Any] | None = None  # `DriftModel.to_dict()`
    removal_reasons: list[str] = field(default_factory=list)  # by feature: a key of REMOVAL_REASONS, or ""
    quality: dict[str, list] = field(default_factory=dict)  # by measure and feature

    @classmethod
    def get_from_dataset(cls, data: Dataset) -> Self:
        """Return the layout that `convert_to_annotations` stored in `data`."""
        return cls(**data.annotations["layout"])

    def convert_to_annotations(self) -> dict[str, Any]:
        """Return the value of a dataset's `annotations`."""
        return {"layout": vars(self)}


def detect_counts(values: np.ndarray) -> bool:
    """Return whether the abundances `values` are counts of reads or molecules."""
    observed = values[~np.isnan(values)]
    if (observed < 0).any() or (observed != observed.round()).any():
        return False
    return bool(observed.all() or observed.min(where=observed > 0, initial=np.inf) <= MAX_SMALLEST_COUNT)


def build_layout(
    data: Dataset,
    settings: StudySettings,
    scale: str,
    design_columns: tuple[str | None, str | None, list[str] | None],
    injections: Injections,
    sheet_quality: dict[str, np.ndarray],
) -> tuple[StudyLayout, list[str]]:
    """Return the layout of the samples `data` on `scale` under `settings`, and notes for the report.

    `design_columns` are the resolved batch, run-order and `adjust_for` columns. `sheet_quality` has a workbook's own
    measures by feature, as fractions; they replace those of `injections` for the removal of features.
    """
    batch_column, order_column, listed_covariates = design_columns
    labels, notes = pd.Index(data.classes).get_indexer(data.labels), []
    batches, values = parse_batches(data.frame, batch_column), data.values.to_numpy()
    is_confounded = batches is not None and bool(
        build_design(labels, compute_split_groups(data), {"batch": batches}).confounded
    )
    metadata = pd.concat([data.frame[list(injections.metadata)], injections.metadata], ignore_index=True)
    if (order := parse_run_order(metadata, order_column)) is not None and np.isnan(order).any():
        problem = f"the run order '{order_column}' is not a number in {np.isnan(order).sum():,} of the rows"
        if settings.run_order:
            raise InputError(f"{data.source}: {problem}. Fill it in, or set `run_order: none`.")
        notes.append(f"No drift was corrected, as {problem}.")
        order = order_column = None

    reasons, quality, drift = np.full(values.shape[1], "", object), {}, None
    if scale == "counts":
        reasons[~find_expressed_features(values)] = "low_count"
    if (qc_count := len(injections.values)) >= MIN_QCS:
        logs = convert_to_log2(np.vstack([values, injections.values]), scale)
        qc_mask, all_batches = np.arange(len(logs)) >= len(values), parse_batches(metadata, batch_column)
        drift = DriftModel.fit(logs, qc_mask, all_batches, order, aligns_batches=not is_confounded)
        limits = _resolve_limits(settings.quality_control, scale)
        assessed = assess_features(
            logs - drift.compute_offsets(len(logs), all_batches, order), qc_mask, drift, limits
        )
        quality = {"d_ratio": assessed.d_ratio, "qc_detection_rate": assessed.detection_rate}
        quality |= {} if scale == "other" else {"qc_rsd": assessed.rsd}
        if not sheet_quality:
            reasons = np.where(assessed.passed, reasons, assessed.reason)
    elif qc_count:
        notes.append(f"The {qc_count} QC injections were not used: quality control needs at least {MIN_QCS}.")
    for measure, reason, limit in (
        ("missing_share", "missing", settings.quality_control.max_missing),
        ("d_ratio", "d_ratio", settings.quality_control.max_d_ratio),
        ("qc_rsd", "rsd", settings.quality_control.max_rsd or SHEET_MAX_RSD),
    ):
        if measure in sheet_quality:
            reasons = np.where(sheet_quality[measure] > limit, reason, reasons)
    removal_counts = {
        reason: int((reasons == reason).sum()) for reason in REMOVAL_REASONS if reason in reasons
    }
    removals = "; ".join(
        f"{count:,} for {REMOVAL_REASONS[reason]}" for reason, count in removal_counts.items()
    )
    if (reasons != "").all():
        raise InputError(
            f"{data.source}: quality control removes all {len(reasons):,} features: {removals}. Raise the limits under "
            "`quality_control`, or check `scale`."
        )
    if removals:
        notes.append(
            f"Removed {sum(removal_counts.values()):,} of the {len(reasons):,} features: {removals}."
        )

    categorical = [
        name for name in data.frame.columns.difference(data.attributes) if name in settings.categorical
    ]
    covariates, restating = listed_covariates or [], list[str]()
    for name in data.covariates if listed_covariates is None else []:
        covariate = parse_covariate(data.frame[name], is_categorical=name in categorical)
        if name not in (batch_column, order_column, data.group) and is_adjustable(covariate):
            (restating if restates_class(name, covariate, labels) else covariates).append(name)
    if constant := [name for name in covariates if data.frame[name].nunique() < 2]:
        raise InputError(
            f"{data.source}: `adjust_for` has {quote_names(constant)}, with only one value. Remove it."
        )
    layout = StudyLayout(
        scale,
        batch_column,
        order_column,
        is_confounded,
        [name for name in covariates if name != batch_column],
        categorical,
        listed_covariates is not None,
        restating,
        qc_count if drift else 0,
        drift.to_dict() if drift else None,
        list(map(str, reasons)),
        {
            measure: encode_array(np.where(np.isinf(column), np.nan, column))
            for measure, column in (quality | sheet_quality).items()
        },
    )
    return layout, notes


def _resolve_limits(limits: QualityLimits, scale: str) -> Limits:
    """On the scale "other" the base of the logarithm, and so the relative standard deviation, is unknown."""
    max_rsd = np.inf if scale == "other" else limits.max_rsd or Limits().max_rsd
    return Limits(max_rsd, limits.max_d_ratio, limits.min_detection_rate)
