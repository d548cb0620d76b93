"""The summary tables and figures of the external validations on the `apply_to` files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from srsflow.evaluation.calibration import compute_calibration_bins
from srsflow.evaluation.metrics import build_class_curve_table, stack_tables
from srsflow.evaluation.validation import LabelledScores, compute_validation_metrics
from srsflow.figures.style import Plot
from srsflow.figures.validation import plot_validation
from srsflow.kinds.common.external_validation import (
    ExternalValidation,
    ValidationOptions,
    validate_file,
)
from srsflow.kinds.common.inference import build_output_stems
from srsflow.kinds.common.summary import EXCLUSION_REASONS
from srsflow.model.file_scoring import read_chunks, read_sample_header
from srsflow.model.fitted_model import FittedModel
from srsflow.tables.dataset import Dataset
from srsflow.tables.table import MIN_DISCLOSED_COUNT

ROW_COUNT_COLUMNS = ["file", "rows", *EXCLUSION_REASONS, "used", "known_group"]
ESTIMATE_COLUMNS = ["metric", "value", "low", "high"]
SUMMARY_METRICS = ["accuracy", "balanced_accuracy", "roc_auc", "brier", "overconfidence", "calibration_slope"]


def validate_labelled_files(
    model: FittedModel, data: Dataset, files: Sequence[str], options: ValidationOptions, threads: int
) -> dict[str, ExternalValidation]:
    """Validate `model`, trained on `data`, on each of `files` that has labels. Returns the results by file stem.

    Each file is split by those subgroup columns of `options` that it has. Scoring uses `threads` threads.
    """
    validations = {}
    for file, stem in zip(files, build_output_stems(files), strict=True):
        header = read_sample_header(file, model)
        if options.label in header and any(
            chunk.get_strings(options.label).any()
            for chunk, _ in read_chunks(file, model, extra_columns=[options.label])
        ):
            subgroup_columns = [name for name in options.subgroup_columns if name in header]
            validations[stem] = validate_file(
                model, file, replace(options, subgroup_columns=subgroup_columns), data, threads
            )
    return validations


def summarise_validations(
    validations: Mapping[str, ExternalValidation],
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Plot]]:
    """Return the ROW_COUNT_COLUMNS of `validations`, their main metrics by subset of `calls`, and plots by stem."""
    counts, metrics, plots = [], [], {}
    file_names = [validation.file_name for validation in validations.values()]
    for stem, validation in validations.items():
        name = stem if file_names.count(validation.file_name) > 1 else validation.file_name
        counts.append((name, *validation.row_counts.values(), validation.training_group_mask.sum()))
        if validation.rows is not None:
            table, plots[stem] = _evaluate_subsets(validation.rows, validation.training_group_mask, name)
            metrics.append(table.assign(file=name))
    table = pd.concat(metrics or [pd.DataFrame()]).reindex(
        columns=["file", "calls", "rows", *ESTIMATE_COLUMNS]
    )
    return pd.DataFrame(counts, columns=ROW_COUNT_COLUMNS), table, plots


def _evaluate_subsets(
    rows: LabelledScores, training_group_mask: np.ndarray, name: str
) -> tuple[pd.DataFrame, Plot]:
    masks = {
        "all": np.ones(len(rows.labels), bool),
        "reliable": rows.scores["reliable"].fillna(False).to_numpy(bool),
    }
    if training_group_mask.any():
        masks["new groups"] = ~training_group_mask
    metrics, curves, bins = {}, {}, {}
    for subset_name, mask in masks.items():
        if mask.sum() >= MIN_DISCLOSED_COUNT:
            table = compute_validation_metrics(subset := rows.select_rows(mask))
            overall = table[table["class"].isna()].set_index("metric")
            metrics[subset_name, mask.sum()] = (
                overall.filter(SUMMARY_METRICS, axis=0).rename_axis("metric").reset_index()
            )
            curves[subset_name] = build_class_curve_table(subset.labels, subset.probabilities)
            if len(rows.classes) == 2:
                probabilities, observed = subset.probabilities.iloc[:, 1], subset.observed[:, 1]
            else:
                probabilities, observed = subset.probabilities.max(axis=1), subset.predicted == subset.labels
            bins[subset_name] = compute_calibration_bins(
                probabilities.to_numpy(), observed, subset.group_codes
            )
    plot = plot_validation(
        stack_tables(curves, "calls"), stack_tables(bins, "calls"), list(rows.classes), name
    )
    if (trusted_mask := rows.scores["trusted"].to_numpy(bool)).any():
        accuracy = rows.estimate_fraction(rows.predicted == rows.labels, trusted_mask)
        metrics["trusted", trusted_mask.sum()] = pd.DataFrame(
            [("accuracy", *accuracy)], columns=ESTIMATE_COLUMNS
        )
    return stack_tables(metrics, "calls", "rows"), plot
