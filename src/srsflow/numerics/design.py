"""The design of a study: its classes, subjects and covariates as error strata of a linear model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.numerics.missing import average_groups


class Stratum(NamedTuple):
    """Observations that share one error variance. The last `class_count - 1` columns of `matrix` are classes."""

    matrix: np.ndarray  # (observations, columns)
    blocks: np.ndarray  # codes of the observations that share an intercept
    residual_freedom: int
    contrasts: np.ndarray  # (observations, classes - 1): the class columns with all other terms regressed out


@dataclass(frozen=True)
class Design:
    """The result of `build_design`. A cell holds the rows of one subject in one class."""

    classes: tuple[str, ...]  # the first is the baseline of the effects
    labels: np.ndarray  # class code by row
    cells: np.ndarray  # cell code by row
    cell_subjects: np.ndarray  # subject code by cell
    within: Stratum | None  # of cell means, with an intercept for each subject
    between: Stratum | None  # of subject means
    adjusted: tuple[str, ...]  # covariates in the model
    confounded: tuple[str, ...]  # omitted, as a class difference cannot be separated from them
    saturating: tuple[str, ...]  # omitted, as they leave no residual degree of freedom

    @property
    def terms(self) -> tuple[str, ...]:
        """All the covariates that were requested."""
        return self.adjusted + self.confounded + self.saturating

    def describe_model(self, *, trend: bool = False) -> str:
        """Sentences for a report that name the test, the use of subjects and the covariates."""
        subject_count = self.cell_subjects.max() + 1
        text = f"Moderated {'t' if len(self.classes) == 2 else 'F'}-test of {len(self.classes)} classes "
        if self.within and self.between:
            text += f"within and between {subject_count} subjects, the two estimates weighted by precision"
        elif self.within:
            text += (
                f"within {(np.bincount(self.cell_subjects) > 1).sum()} subjects, each with its own baseline"
            )
        elif subject_count < len(self.labels):
            text += f"on the means of {subject_count} subjects ({len(self.labels)} samples)"
        else:
            text += f"on {subject_count} independent samples"
        if self.within and len(self.cell_subjects) < len(self.labels):
            text += ", with replicates averaged"
        if self.adjusted:
            text += f", adjusted for {', '.join(self.adjusted)}"
        text += ", with a mean-variance trend." if trend else "."
        if self.within and not self.between and (single := (np.bincount(self.cell_subjects) == 1).sum()):
            text += f" Subjects with only one class do not contribute ({single})."
        for name in self.confounded:
            text += f" '{name}' is confounded with the class and cannot be adjusted for: it may explain any finding."
        for name in self.saturating:
            text += f" '{name}' is not adjusted for, as no residual degree of freedom would remain."
        return text


def build_design(
    labels: np.ndarray,
    subjects: np.ndarray | None = None,
    covariates: Mapping[str, np.ndarray] | None = None,
) -> Design:
    """Build the design from arrays with one entry for each row.

    Classes are the sorted distinct `labels`. Rows with equal `subjects` are correlated; a row whose subject is
    None or NaN is its own subject. A covariate of numeric dtype is a slope and any other is a category, so pass
    batches as strings. Covariates enter in order; those that cannot are listed in the result.
    """
    covariates = covariates or {}
    for name, column in {"subjects": subjects, **covariates}.items():
        if column is not None and len(column) != len(labels):
            raise InputError(f"'{name}' has {len(column)} entries, but `labels` has {len(labels)}.")
    if missing_count := pd.isna(labels).sum():
        raise InputError(f"`labels` has {missing_count} missing entries. Remove those rows.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"`labels` has {len(classes)} class, but a test needs at least 2.")
    subject_codes = np.arange(len(codes))
    if subjects is not None:
        encoded_subjects = encode_categories(subjects)
        subject_codes = np.where(encoded_subjects < 0, len(codes) + subject_codes, encoded_subjects)
    keys, cells = np.unique(subject_codes * len(classes) + codes, return_inverse=True)
    if len(keys) == len(codes):  # row order is kept, so that no averaging is needed
        keys, cells = keys[cells], np.arange(len(codes))
    cell_subjects = np.unique(keys // len(classes), return_inverse=True)[1]
    if cell_subjects.max() + 1 == len(keys):
        cell_subjects = np.arange(len(keys))

    matrix = np.eye(len(classes))[codes, 1:]
    strata = _build_strata(matrix, len(classes) - 1, cells, cell_subjects)
    if _compute_class_rank(strata, min_freedom=1) < len(classes) - 1:
        raise InputError(
            f"{cell_subjects.max() + 1} subjects in {len(classes)} classes leave no residual degree of freedom "
            "for a test. More subjects are needed."
        )
    adjusted, confounded, saturating = [], [], []
    for name, column in covariates.items():
        extended = np.column_stack([_encode_covariate(name, np.asarray(column), codes), matrix])
        candidate = _build_strata(extended, len(classes) - 1, cells, cell_subjects)
        if _compute_class_rank(candidate, min_freedom=0) < len(classes) - 1:
            confounded.append(name)
        elif _compute_class_rank(candidate, min_freedom=1) < len(classes) - 1:
            saturating.append(name)
        else:
            adjusted.append(name)
            matrix, strata = extended, candidate
    within, between = (
        stratum if _compute_class_rank([stratum], min_freedom=1) else None for stratum in strata
    )
    if (
        within
        and np.ptp(average_groups(np.eye(len(classes))[keys % len(classes)], cell_subjects), 0).max() < 1e-9
    ):
        between = None
    if within and between and np.linalg.matrix_rank(within.contrasts, tol=1e-6) == len(classes) - 1:
        between = between if between.residual_freedom >= 3 else None
    names = tuple(map(str, classes))
    terms = tuple(adjusted), tuple(confounded), tuple(saturating)
    return Design(names, codes, cells, cell_subjects, within, between, *terms)


def encode_categories(column: np.ndarray) -> np.ndarray:
    """Codes from 0 for the distinct entries, and -1 for None and NaN."""
    missing, codes = pd.isna(column), np.full(len(column), -1)
    codes[~missing] = np.unique(np.asarray(column)[~missing].astype(str), return_inverse=True)[1]
    return codes


def _encode_covariate(name: str, column: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows that lack the covariate get an intercept in each class, so they cannot bias the class effect."""
    missing = pd.isna(column)
    indicators = missing[:, None] & (labels[:, None] == np.unique(labels[missing]))
    if missing.all():
        return np.empty((len(column), 0))
    if column.dtype.kind not in "iuf":
        codes = encode_categories(column)
        return np.column_stack([codes[:, None] == np.arange(1, codes.max() + 1), indicators])
    if np.isinf(column).any():
        raise InputError(f"Covariate '{name}' is infinite at row index {np.isinf(column).argmax()}.")
    centred = np.where(missing, 0, column - np.nanmean(column))
    return np.column_stack([centred / (centred.std() or 1), indicators])


def _build_strata(
    matrix: np.ndarray, contrast_count: int, cells: np.ndarray, subjects: np.ndarray
) -> list[Stratum]:
    cell_matrix = average_groups(matrix, cells)
    subject_matrix = average_groups(cell_matrix, subjects)
    strata = []
    for columns, blocks in (
        (cell_matrix, subjects),
        (subject_matrix, np.zeros(len(subject_matrix), dtype=int)),
    ):
        centred = columns - average_groups(columns, blocks)[blocks]
        basis, singular_values, _ = np.linalg.svd(centred[:, :-contrast_count], full_matrices=False)
        basis, contrasts = basis[:, singular_values > 1e-6], centred[:, -contrast_count:]
        freedom = len(blocks) - blocks.max() - 1 - np.linalg.matrix_rank(centred, tol=1e-6)
        strata.append(Stratum(centred, blocks, int(freedom), contrasts - basis @ (basis.T @ contrasts)))
    return strata


def _compute_class_rank(strata: list[Stratum], min_freedom: int) -> int:
    contrasts = [stratum.contrasts for stratum in strata if stratum.residual_freedom >= min_freedom]
    return int(np.linalg.matrix_rank(np.vstack(contrasts), tol=1e-6)) if contrasts else 0
