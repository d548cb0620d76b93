"""Inference of the rows that belong to one subject, if the user has not set `group`.

A model that is tested on a subject that it was trained on recognises the subject, so pure noise appears predictive.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from srsflow.tables.column_roles.identifiers import (
    MAX_LEADING_COLUMNS,
    is_subject_id_candidate,
    is_subject_name,
    normalise_column_name,
)
from srsflow.tables.column_roles.identifying_columns import FEW_ROWS_EVIDENCE
from srsflow.tables.column_roles.metadata import classify_metadata_name
from srsflow.tables.parsing.missing import MISSING_TOKENS
from srsflow.tables.parsing.numbers import compute_integer_column_mask

INFERRED_SUBJECT_COLUMN = "srsflow subject"  # added if no column has exactly one value per subject
MIN_SUBJECT_COUNT = 10  # without an informative column name, fewer groups are more probably categories
MIN_BALANCED_SUBJECT_COUNT = 6  # if the groups have equal sizes and one class each
MAX_ROWS_PER_SUBJECT = 30
MAX_REPLICATE_SEARCH_ROWS = 20_000  # the search for unmarked replicates compares all pairs of rows
_SAMPLED_ROW_COUNT, _SAMPLED_COLUMN_COUNT, _MAX_SPLIT_COUNT = 2000, 100, 8
_REPLICATE_SUFFIX = r"[^\pL\pN]+[\pL\pN]+$|(\d)\pL+\d*$"  # the suffix of P07_r2 or P07b
_AMBIGUOUS_SUBJECT_NAMES = (
    "sample",
    "specimen",
    "animal",
)  # such a column may also hold serum and urine, or cat and dog


class InferredSubjects(NamedTuple):
    subject_ids: pd.Series  # each row's subject
    source_column: str  # the column from which they were inferred, if any
    evidence: str


def infer_subjects(
    other_columns: pd.DataFrame,
    attributes: pd.DataFrame,
    labels: np.ndarray,
    user_selected_names: list[str],
    identifying: dict[str, str],
) -> InferredSubjects | None:
    """Return each row's subject and the evidence, or None if no subject has several rows.

    Args:
        other_columns: The text of the non-attribute columns.
        attributes: The parsed attributes. One may be returned as `source_column`, and is then no attribute.
        labels: The class of each row.
        user_selected_names: Attributes that are never the `source_column`.
        identifying: The result of `find_identifying_columns`, for columns of `other_columns`.
    """
    label_codes = pd.factorize(labels)[0]
    strong_evidence = {
        name: evidence for name, evidence in identifying.items() if evidence != FEW_ROWS_EVIDENCE
    }
    return (
        find_identified_subjects(other_columns, strong_evidence, label_codes.max() + 1)
        or _find_similar_rows(other_columns, attributes, label_codes, user_selected_names)
        or find_identified_subjects(other_columns, identifying, label_codes.max() + 1)
    )


def _find_similar_rows(
    other_columns: pd.DataFrame,
    attributes: pd.DataFrame,
    label_codes: np.ndarray,
    user_selected_names: list[str],
) -> InferredSubjects | None:
    """Return the subjects whose rows have similar `attributes`."""
    codes_by_column = {str(name): _factorize_subjects(column) for name, column in other_columns.items()}

    candidate_names = _find_candidate_id_attributes(
        attributes.iloc[:, :MAX_LEADING_COLUMNS].drop(columns=user_selected_names, errors="ignore")
    )
    values = attributes.select_dtypes("number").drop(columns=candidate_names, errors="ignore").to_numpy()
    if not values.size:
        return None
    values = values[:, :: -(-values.shape[1] // _SAMPLED_COLUMN_COUNT)]
    candidates = [
        (other_columns[name], codes_by_column[name], f"rows that share a value of '{name}'")
        for name in codes_by_column
    ]
    for name in codes_by_column:
        if codes_by_column[name].max() >= len(label_codes) / 2:
            description = f"rows that share a part of '{name}'"
            candidates += [
                (part.rename(INFERRED_SUBJECT_COLUMN), _factorize_subjects(part), description)
                for part in _iterate_name_parts(other_columns[name])
            ]
    # Attributes are tested last: if another column marks the subjects, they are subject-level measurements.
    columns = [attributes[name].astype("str").str.removesuffix(".0") for name in candidate_names]
    attribute_candidates = [
        (column, _factorize_subjects(column), f"rows that share a value of '{column.name}'")
        for column in columns
    ]
    for candidate_group in (candidates, attribute_candidates):
        correlations = [
            _compute_within_subject_correlation(
                subject_codes, values, label_codes, is_batch=bool(classify_metadata_name(str(column.name)))
            )
            for column, subject_codes, _ in candidate_group
        ]
        if any(correlations):
            column, subject_codes, description = candidate_group[np.argmax(correlations)]
            return InferredSubjects(
                _build_subject_column(column, subject_codes),
                str(column.name),
                f"{description} are much alike",
            )
    if (clusters := _cluster_replicates(values)) is not None:
        return InferredSubjects(_build_subject_column(None, clusters), "", "most rows have near copies")
    return None


def find_identified_subjects(
    other_columns: pd.DataFrame, identifying: dict[str, str], class_count: int
) -> InferredSubjects | None:
    """Return the subjects from one of `other_columns` that is named as a subject or is in `identifying`, or None.

    The minimum number of subjects grows with `class_count`.
    """
    codes_by_column = {
        str(name): _factorize_subjects(column)
        for name, column in other_columns.items()
        if name in identifying or is_subject_name(str(name))
    }
    subject_columns = [
        name
        for name in codes_by_column
        if _is_subject_column(other_columns[name], codes_by_column[name], class_count)
    ]
    repeating_columns = [name for name in identifying if codes_by_column[name].max() + 1 < len(other_columns)]
    if any(
        _is_patient_number_name(name) and codes_by_column[name].max() + 1 == len(other_columns)
        for name in codes_by_column
    ):
        # Each row has a unique patient number, so rows with one name are different subjects unless they are similar.
        subject_columns = [
            name for name in subject_columns if not normalise_column_name(name).endswith("name")
        ]
        repeating_columns = []
    if subject_columns:
        name = min(subject_columns, key=lambda name: codes_by_column[name].max())
        return InferredSubjects(
            _build_subject_column(other_columns[name], codes_by_column[name]),
            name,
            f"column '{name}' repeats its values",
        )
    # Fewer levels are more probably staff than subjects, and would leave too few groups to split.
    for name in sorted(
        repeating_columns, key=lambda name: codes_by_column[name].max() + 1 < MIN_SUBJECT_COUNT
    ):
        if codes_by_column[name].max() + 1 >= max(MIN_BALANCED_SUBJECT_COUNT, 2 * class_count):
            return InferredSubjects(
                _build_subject_column(other_columns[name], codes_by_column[name]),
                name,
                f"column '{name}' identifies them",
            )
    return None


def get_declared_subjects(other_columns: pd.DataFrame) -> np.ndarray | None:
    """Return each row's subject code from the first of `other_columns` that is named as a patient number."""
    return next(
        (
            _factorize_subjects(column)
            for name, column in other_columns.items()
            if _is_patient_number_name(str(name))
        ),
        None,
    )


def normalise_group_names(group: pd.Series) -> pd.Series:
    """Return `group` with case variants, such as p07 and P07, replaced by the first of them."""
    return group.groupby(_factorize_subjects(group)).transform("first")


def _is_patient_number_name(name: str) -> bool:
    return bool(
        re.fullmatch(
            r"mrn|(patient|subject|participant|person) ?(id|no|nr|number)?", normalise_column_name(name)
        )
    )


def _is_subject_column(column: pd.Series, subject_codes: np.ndarray, class_count: int) -> bool:
    name, subject_count = str(column.name), subject_codes.max() + 1
    if (
        normalise_column_name(name) in _AMBIGUOUS_SUBJECT_NAMES
        and subject_count < MIN_SUBJECT_COUNT
        and not column.str.contains(r"\d").any()
    ):
        return False
    return is_subject_name(name) and max(3, class_count) < subject_count < len(subject_codes)


def _find_candidate_id_attributes(attributes: pd.DataFrame) -> list[str]:
    """Return the `attributes` that may be subject names or numbers that no other test has detected."""
    categories, numbers = attributes.select_dtypes("category"), attributes.select_dtypes("number")
    integer_columns = numbers.columns[compute_integer_column_mask(numbers.to_numpy())]
    return [
        *(name for name in categories if len(categories[name].cat.categories) >= MIN_SUBJECT_COUNT),
        *(name for name in integer_columns if is_subject_id_candidate(numbers[name].to_numpy())),
    ]


def _iterate_name_parts(names: pd.Series) -> Iterator[pd.Series]:
    """Yield the parts that sample `names` may share: all but the suffix, the leading tokens, or one token."""
    sample = names[:: -(-len(names) // _SAMPLED_ROW_COUNT)]
    if sample.str.replace(_REPLICATE_SUFFIX, r"\1", regex=True).nunique() >= MIN_BALANCED_SUBJECT_COUNT:
        yield names.str.replace(_REPLICATE_SUFFIX, r"\1", regex=True)
    if (
        len(names) <= MAX_REPLICATE_SEARCH_ROWS
        and (_split_tokens(sample[:: -(-len(sample) // 200)]).nunique() > 1).sum() > 1
    ):
        tokens = _split_tokens(names)
        prefix = tokens[0]
        yield prefix
        for index in tokens.columns[1:]:
            prefix = prefix + " " + tokens[index]
            yield from (tokens[index], prefix)


def _split_tokens(names: pd.Series) -> pd.DataFrame:
    return names.str.split(re.compile(r"[\W_]+"), n=_MAX_SPLIT_COUNT, expand=True).fillna("")


def _factorize_subjects(column: pd.Series) -> np.ndarray:
    """Return integer codes that ignore letter case. Each row with a missing value gets a unique code."""
    text = column.str.lower()
    codes = pd.factorize(text.mask(text.isin([token.lower() for token in MISSING_TOKENS])))[0]
    if codes.min() >= 0:
        return codes
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def _build_subject_column(column: pd.Series | None, subject_codes: np.ndarray) -> pd.Series:
    """Return `column` if it has one value per subject, or else a column of subject numbers."""
    if column is not None and not column.hasnans and np.array_equal(pd.factorize(column)[0], subject_codes):
        return column
    return pd.Series(subject_codes + 1, name=INFERRED_SUBJECT_COLUMN).astype(str)


def _standardise_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks with mean 0 and variance 1, and 0 for a missing value."""
    ranks = pd.DataFrame(values).rank()
    return ((ranks - ranks.mean()) / ranks.std()).dropna(axis=1, how="all").fillna(0).to_numpy()


def _compute_within_subject_correlation(
    subject_codes: np.ndarray, values: np.ndarray, labels: np.ndarray, is_batch: bool
) -> float:
    """Return the correlation of class residuals between rows of a subject, or 0 if the groups are not subjects."""
    row_counts = np.bincount(subject_codes)
    if (
        len(row_counts) < MIN_BALANCED_SUBJECT_COUNT
        or len(subject_codes) - len(row_counts) < MIN_SUBJECT_COUNT
    ):
        return 0
    # Shuffled, since adjacent rows are correlated if values drift.
    order = np.lexsort([np.random.default_rng(0).random(len(subject_codes)), subject_codes])
    pairs = np.column_stack([order[:-1], order[1:]])[np.diff(subject_codes[order]) == 0]
    pairs = pairs[:: -(-len(pairs) // _SAMPLED_ROW_COUNT)]
    same_class_fraction = np.mean(labels[pairs[:, 0]] == labels[pairs[:, 1]])
    is_balanced_design = (
        same_class_fraction == 1
        and not is_batch
        and row_counts.max() <= 1.5 * row_counts.min()
        and len(row_counts) >= 3 * (labels.max() + 1)
    )
    has_small_groups = (
        len(row_counts) >= MIN_SUBJECT_COUNT
        and row_counts.mean() <= MAX_ROWS_PER_SUBJECT
        and row_counts.max() <= len(subject_codes) / 5
    )
    is_category = same_class_fraction <= 0.9 and row_counts.mean() > 4  # such as a country
    if is_category or not (has_small_groups or is_balanced_design):
        return 0
    scaled = pd.DataFrame(_standardise_ranks(values[pairs.ravel()]))
    residuals = (scaled - scaled.groupby(labels[pairs.ravel()]).transform("mean")).to_numpy()
    if not residuals.any():
        return 0
    products = (residuals[::2] * residuals[1::2]).mean(axis=1) / np.mean(residuals**2)
    is_significant = products.mean() > 4 * products.std() / np.sqrt(len(products))
    median_correlation = (
        pd.Series(products).groupby(subject_codes[pairs[:, 0]]).mean().median()
    )  # robust to one outlying group
    return products.mean() if is_significant and products.mean() > 0.1 and median_correlation > 0.05 else 0


def _cluster_replicates(values: np.ndarray) -> np.ndarray | None:
    """Return each row's cluster code if most rows are in small, tight clusters, or else None."""
    row_count = len(values)
    if not 2 * MIN_SUBJECT_COUNT <= row_count <= MAX_REPLICATE_SEARCH_ROWS:
        return None
    sample = values[:: -(-row_count // 200)]
    continuous_mask = (
        pd.DataFrame(sample).nunique().to_numpy() > len(sample) / 5
    )  # coarse values coincide by chance
    if continuous_mask.sum() < 3:
        return None
    points = np.nan_to_num(
        (values[:, continuous_mask] - np.nanmean(sample[:, continuous_mask], 0))
        / np.nanstd(sample[:, continuous_mask], 0)
    )
    spectrum = np.linalg.svd(points[:: -(-row_count // 200)], compute_uv=False) ** 2
    if (
        spectrum.sum() ** 2 / np.sum(spectrum**2) < 2.5
    ):  # in few effective dimensions, clusters arise by chance
        return None
    if (
        np.mean(
            [len(_find_near_duplicates(points, row)) > 1 for row in range(0, row_count, -(-row_count // 40))]
        )
        < 0.6
    ):
        return None
    subject_codes = np.arange(row_count)
    for row in range(row_count):
        merged_codes = subject_codes[_find_near_duplicates(points, row)]
        subject_codes[np.isin(subject_codes, merged_codes)] = merged_codes.min()
    subject_codes = pd.factorize(subject_codes)[0]
    return subject_codes if subject_codes.max() + 1 >= MIN_SUBJECT_COUNT else None


def _find_near_duplicates(points: np.ndarray, row: int) -> np.ndarray:
    """Return `row` and its nearest neighbours, if the next one is over twice as distant as any of them."""
    squared_distances = (
        np.einsum("ij,ij->i", points, points) - 2 * points @ points[row] + points[row] @ points[row]
    )
    max_count = min(MAX_ROWS_PER_SUBJECT, len(points) // MIN_SUBJECT_COUNT)
    nearest = np.argpartition(squared_distances, max_count)[: max_count + 1]
    nearest = nearest[np.argsort(squared_distances[nearest])]
    jump_indices = np.flatnonzero(
        squared_distances[nearest[2:]] > 4 * squared_distances[nearest[1:-1]] + 1e-9
    )
    return nearest[: jump_indices[-1] + 2] if len(jump_indices) else np.array([row])
