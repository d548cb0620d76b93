"""Scoring, explanation and shift detection for the `apply_to` files."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from srsflow.errors import InputError
from srsflow.model.explain import explanation_table
from srsflow.model.file_scoring import read_sample_header, read_values_and_groups, write_scored_table
from srsflow.model.fitted_model import FittedModel
from srsflow.model.probability import ProbabilityCalibrator
from srsflow.model.screening import ScreeningRule, add_screening_column
from srsflow.model.shift import build_shift_report, shift_findings
from srsflow.tables.dataset import Dataset
from srsflow.utils.files import create_private_directory


def build_output_stems(paths: Sequence[str]) -> list[str]:
    """Return a safe file stem for each of `paths`. Case-insensitive duplicates get a suffix, starting at `_2`."""
    names: dict[str, str] = {}
    for path in paths:
        stem = Path(re.sub(r"(?i)\.gz$", "", path)).stem
        name = stem = re.sub(r"[^\w.-]+", "_", stem).strip("_.-")[:60] or "table"
        suffix_number = 1
        while name.casefold() in names:
            suffix_number += 1
            name = f"{stem}_{suffix_number}"
        names[name.casefold()] = name
    return list(names.values())


def score_files(
    model: FittedModel,
    files: Sequence[str],
    output_directory: str,
    calibrate: bool,
    threads: int,
    screening_rule: ScreeningRule | None = None,
) -> pd.DataFrame:
    """Write each of `files` with the scores of `model` to `output_directory`, using `threads` threads.

    `calibrate` adds calibrated probabilities, and `screening_rule` the column `screen_positive`.
    Returns one row per file, with its prediction counts by status.
    """
    calibrator = ProbabilityCalibrator.fit_to_model(model) if calibrate else None

    def score_chunk(values: pd.DataFrame) -> pd.DataFrame:
        return add_screening_column(
            model.score_table(values, calibrator=calibrator, check_table=False, threads=threads),
            screening_rule,
        )

    counts = []
    create_private_directory(output_directory)
    for file, name in zip(files, build_output_stems(files), strict=True):
        row_count = write_scored_table(
            file, output_path := Path(output_directory, f"{name}.tsv"), model, score_chunk
        )
        flags = pd.read_table(output_path, usecols=["reliable", "trusted"], dtype="boolean")
        reliable = flags["reliable"]
        status_counts = flags["trusted"].sum(), reliable.sum(), (~reliable).sum(), reliable.isna().sum()
        counts.append((Path(file).name, f"tables/scored/{output_path.name}", row_count, *status_counts))
    return pd.DataFrame(
        counts, columns=["file", "scores", "rows", "trusted", "reliable", "unreliable", "undecided"]
    )


def explain_files(model: FittedModel, files: Sequence[str], output_directory: str, threads: int) -> None:
    """Write each of `files` with the explanations of `model` to `output_directory`, using `threads` threads."""
    create_private_directory(output_directory)
    for file, name in zip(files, build_output_stems(files), strict=True):
        write_scored_table(
            file,
            Path(output_directory, f"{name}.tsv"),
            model,
            partial(explanation_table, model, threads=threads, check_table=False),
        )


def detect_file_shifts(model: FittedModel, data: Dataset, files: Sequence[str]) -> tuple[pd.DataFrame, dict]:
    """Test each of `files` for a distribution shift from `data`, the training table of `model`.

    Returns one row per file, and the plots of the testable files by file stem.
    """
    from srsflow.figures.shift import plot_shift  # deferred: `score_files` does not need matplotlib

    records: list[tuple] = []
    plots = {}
    for file, name in zip(files, build_output_stems(files), strict=True):
        group = data.group if data.group and data.group in read_sample_header(file, model) else None
        try:
            new_values, groups = read_values_and_groups(file, model, group)
            report = build_shift_report(model, data.frame, new_values, data.groups, groups)
        except InputError as error:  # the file has too few rows for the test
            records.append((Path(file).name, None, None, f"Not tested. {error}"))
            continue
        sentences, primary_test = shift_findings(report), report.iloc[0]
        if primary_test["significant"]:
            sentences.append("The limit on errors among trusted calls may not hold for this file.")
        records.append(
            (Path(file).name, primary_test["significant"], primary_test["p_value"], " ".join(sentences))
        )
        plots[name] = plot_shift(report, sentences, f"Shift of {Path(file).name} from the training table")
    return pd.DataFrame(records, columns=["file", "shifted", "p_value", "finding"]), plots
