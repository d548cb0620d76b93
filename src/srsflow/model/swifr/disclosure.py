"""Disclosure control: prevent a single row's values from being computed from the parameters of a model."""

import numpy as np
import pandas as pd

from srsflow.model.swifr.em import COV, MEAN_X, MEAN_Y, VAR_X, VAR_Y, WEIGHT
from srsflow.numerics.constants import MIN_SUPPORT

MIN_SUBJECT_COUNT = 8  # fewer groups are assumed to be sites or batches
OUTLIER_DISTANCE = 8  # in standard deviations of the winsorised column


def encode_subjects(groups: np.ndarray | None) -> np.ndarray | None:
    """Return each row's subject index, or None unless `groups` are subjects who could dominate MIN_SUPPORT rows."""
    if groups is None:
        return None
    subjects, names = pd.factorize(groups, use_na_sentinel=False)
    return (
        subjects
        if len(names) >= MIN_SUBJECT_COUNT and 2 * np.bincount(subjects).max() > MIN_SUPPORT
        else None
    )


def is_dominated(subjects: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Return whether one of the subject indices `subjects` has more than half of the rows, or of their `weights`."""
    totals = np.bincount(subjects, weights, minlength=1)
    return bool(2 * totals.max() > totals.sum())


def find_dominated_rows(codes: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Return the mask of the rows in cells of MIN_SUPPORT rows or more, over half of which are one subject's.

    `codes` has each row's cell index or NaN, and `subjects` its subject index.
    """
    distinct, cells, counts = np.unique(codes, return_inverse=True, return_counts=True)
    subject_count, max_subject_counts = subjects.max(initial=0) + 1, np.zeros(len(counts), dtype=int)
    pairs, pair_counts = np.unique(cells * subject_count + subjects, return_counts=True)
    np.maximum.at(max_subject_counts, pairs // subject_count, pair_counts)
    return ((counts >= MIN_SUPPORT) & (2 * max_subject_counts > counts) & ~np.isnan(distinct))[cells]


def find_dominated_components(
    mixture: np.ndarray, x: np.ndarray, y: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Return, for each component of `mixture`, whether one subject has over half of its responsibility.

    `x`, `y` and `subjects` have an entry for each row that the mixture was fitted to.
    """
    columns = mixture.T[:, :, np.newaxis]
    slope, dx = columns[COV] / columns[VAR_X], x - columns[MEAN_X]
    residual_variance = columns[VAR_Y] - slope * columns[COV]
    squares = dx**2 / columns[VAR_X] + (y - columns[MEAN_Y] - slope * dx) ** 2 / residual_variance
    terms = np.log(columns[WEIGHT] / np.sqrt(columns[VAR_X] * residual_variance)) - squares / 2
    densities = np.exp(terms - terms.max(axis=0))
    return np.array([is_dominated(subjects, weights) for weights in densities / densities.sum(axis=0)])


def floor_counts(counts: np.ndarray) -> np.ndarray:
    """Round `counts` down to multiples of MIN_SUPPORT.

    Large counts are rounded too, or subtracting them from a total would give the small ones.
    """
    return counts // MIN_SUPPORT * MIN_SUPPORT


def replace_smallest_cell(table: np.ndarray) -> np.ndarray:
    """Return a table of shape (2, 2) with the margins of `table`, and a smallest cell that depends only on those.

    Such a table has one degree of freedom, which its four rounded counts could determine. Any other table, and
    one without a count below MIN_SUPPORT, is returned unchanged.
    """
    if table.shape != (2, 2) or table.min() >= MIN_SUPPORT:
        return table
    row, column = divmod(int(table.argmin()), 2)
    expected_count = table[row].sum() * table[:, column].sum() // max(table.sum(), 1)
    change = min(expected_count, MIN_SUPPORT // 2) - table[row, column]
    return table + change * (-1) ** (row + column) * np.array([[1, -1], [-1, 1]])


def smooth_small_counts(table: np.ndarray) -> np.ndarray:
    """Return a contingency table with the margins of `table`, in which no count below MIN_SUPPORT can be read.

    The rows that `floor_counts` removes are distributed as if independent. A table without such a count is
    returned unchanged.
    """
    if table.min() >= MIN_SUPPORT:
        return table
    table = replace_smallest_cell(table)
    residuals = table - floor_counts(table)
    return (
        table - residuals + np.outer(residuals.sum(axis=1), residuals.sum(axis=0)) / max(residuals.sum(), 1)
    )


def count_combinations(x: np.ndarray, y: np.ndarray, x_count: int, y_count: int) -> np.ndarray:
    """Return the contingency table, of shape (`x_count`, `y_count`), of `x` and `y`: level indices or NaN."""
    codes = x * y_count + y
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=x_count * y_count).reshape(
        x_count, y_count
    )


def round_outliers(column: np.ndarray, min_deviation: float, max_outlier_count: int) -> np.ndarray:
    """Return `column` with the distance of each isolated outlier rounded to a power of 2 standard deviations.

    An outlier dominates every moment that includes it, so its value could be solved for. The standard deviation
    is that of the winsorised column, and at least `min_deviation`. At most `max_outlier_count` values
    change on each side.
    """
    observed = column[~np.isnan(column)]
    if len(observed) < MIN_SUPPORT:
        return column
    tail_count = min(max_outlier_count, len(observed) // MIN_SUPPORT)
    low, high = np.partition(observed, [tail_count, -1 - tail_count])[[tail_count, -1 - tail_count]]
    winsorised = np.clip(observed, low, high)
    mean, deviation = winsorised.mean(), max(winsorised.std(), min_deviation)
    # The margin keeps a discrete value at exactly OUTLIER_DISTANCE on one side in all units.
    limit = OUTLIER_DISTANCE * deviation * (1 + 1e-6)
    outlier_mask = (column < min(low, mean - limit)) | (column > max(high, mean + limit))
    if not outlier_mask.any():
        return column
    rounded = column.copy()
    rounded[outlier_mask] = mean + deviation * round_to_power_of_two(
        (column[outlier_mask] - mean) / deviation
    )
    return rounded


def round_to_power_of_two(values: np.ndarray | float) -> np.ndarray:
    """Round the magnitude of nonzero `values` to the nearest power of 2 on the log scale."""
    return np.sign(values) * 2 ** np.log2(np.abs(values)).round()


def mask_disclosive_values(
    values: np.ndarray, level_counts: np.ndarray, min_deviations: np.ndarray, subjects: np.ndarray | None
) -> np.ndarray:
    """Return one class's `values`, of shape (rows, attributes), with outliers rounded and no subject dominant.

    `level_counts` (0 for a number) and `min_deviations` have an entry for each attribute. Where one of the rows'
    `subjects` dominates an attribute or a level, each subject keeps one value there, and the others become NaN.
    """
    result, max_outlier_count = values.copy(), get_small_subset_size(subjects)
    for column, level_count, min_deviation in zip(result.T, level_counts, min_deviations, strict=True):
        if subjects is not None:
            codes = column if level_count else 0 * column
            rows = np.flatnonzero(find_dominated_rows(codes, subjects))
            _, first_indices = np.unique([codes[rows], subjects[rows]], axis=1, return_index=True)
            column[np.delete(rows, first_indices)] = np.nan
        if not level_count:
            column[:] = round_outliers(column, min_deviation, max_outlier_count)
    return result


def get_small_subset_size(subjects: np.ndarray | None) -> int:
    """Return the largest number of rows that is below MIN_SUPPORT or belongs to one of `subjects`."""
    return (
        MIN_SUPPORT - 1
        if subjects is None
        else max(MIN_SUPPORT - 1, int(np.bincount(subjects, minlength=1).max()))
    )


def find_similar_subsets(masks: np.ndarray, max_distance: int) -> np.ndarray:
    """Return, for `masks` of shape (subsets, rows), whether another subset differs in 1 to `max_distance` rows.

    The difference between the sums of an attribute over two such subsets is the sum over those few rows.
    """
    packed = np.packbits(masks, axis=1)
    words = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)
    distances = np.array([np.bitwise_count(words ^ subset).sum(axis=1) for subset in words])
    return ((distances > 0) & (distances <= max_distance)).any(axis=1)


def drop_random_rows(mask: np.ndarray, seed: tuple[int, ...]) -> np.ndarray:
    """Return a copy of `mask` with MIN_SUPPORT - 1 fewer rows, which are selected by `seed`."""
    retained_mask = mask.copy()
    retained_mask[np.random.default_rng(seed).permutation(np.flatnonzero(mask))[: MIN_SUPPORT - 1]] = False
    return retained_mask
