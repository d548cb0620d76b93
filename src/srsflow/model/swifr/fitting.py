"""Fit each class's mixtures to the training rows: standardisation, variance floors and model selection by BIC."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain, combinations_with_replacement, groupby
from typing import NamedTuple

import numpy as np

from srsflow.model.swifr.disclosure import (
    count_combinations,
    drop_random_rows,
    find_dominated_components,
    find_similar_subsets,
    get_small_subset_size,
    is_dominated,
    mask_disclosive_values,
    round_to_power_of_two,
    smooth_small_counts,
)
from srsflow.model.swifr.em import (
    MEAN_X,
    MEAN_Y,
    SEED_TRIAL_COUNT,
    SWAPPED_COLUMNS,
    VAR_X,
    WEIGHT,
    blend_components,
    convert_to_tails,
    search_mixtures,
)
from srsflow.model.swifr.frequencies import (
    fit_categorical_marginal,
    fit_categorical_numeric_pair,
    fit_categorical_pair,
    select_supported_levels,
)
from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.utils.parallel import map_in_threads

# In a wider table, the BIC search stops after EARLY_STOPPING_ROUNDS component counts without an improvement.
MAX_FULL_SEARCH_ATTRIBUTES, EARLY_STOPPING_ROUNDS = 12, 2
CELLS_PER_TASK = 100_000  # rows x mixtures

# (class index, i, j) for attribute indices i <= j. With i == j it is that attribute's marginal.
MixtureKey = tuple[int, int, int]


class MixtureFit(NamedTuple):
    mixtures: dict[MixtureKey, np.ndarray]  # in the units of the data
    bic: dict[MixtureKey, list[float]]  # by component count from 1; only for keys whose count was searched
    low_support_keys: list[MixtureKey]  # too few rows for a separate fit
    has_rounded_counts: bool  # whether a level count was below MIN_SUPPORT


def estimate_resolution(column: np.ndarray) -> float:
    """Return the median step between consecutive distinct values of `column`, or 0 if it is constant or empty."""
    distinct = np.unique(column[~np.isnan(column)])
    steps = np.diff(distinct)
    steps = np.sort(steps[steps > 1e-13 * np.abs(distinct[1:])])  # 0.1 + 0.2 and 0.3 are one value
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else 0.0


@dataclass(frozen=True)
class _StandardisedColumns:
    """One class's columns, standardised so that fitting is independent of the units."""

    columns: np.ndarray  # (attributes, rows)
    observed_mask: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    min_deviations: np.ndarray
    subjects: np.ndarray | None  # each row's subject index, if subjects have repeated rows

    @classmethod
    def standardise_columns(
        cls, values: np.ndarray, min_deviations: np.ndarray, subjects: np.ndarray | None
    ) -> _StandardisedColumns:
        observed_mask = ~np.isnan(values.T)
        observed_columns = [
            column[rows] if rows.any() else np.zeros(1)
            for column, rows in zip(values.T, observed_mask, strict=True)
        ]
        centre = np.array(
            [np.partition(column, len(column) // 2)[len(column) // 2] for column in observed_columns]
        )
        scale = np.maximum([column.std() for column in observed_columns], min_deviations)
        # Single precision removes the rounding error of a unit conversion, which could break a tie in k-means.
        columns = ((values - centre) / scale).T.astype(np.float32).astype(np.float64, order="C")
        return cls(columns, observed_mask, centre, scale, min_deviations / scale, subjects)

    def fit(
        self,
        searches: Sequence[tuple[int, int, int, int]],
        uniforms: np.ndarray,
        row_mask: np.ndarray | bool = True,
    ) -> list[tuple[np.ndarray, list[float]]]:
        """Return the mixture with the lowest BIC, and the BIC of each candidate, for each of `searches`.

        A search is (attribute i, attribute j, min count, max count). Its candidates are the component counts in that
        range that the rows in `row_mask` support. `uniforms` seeds k-means++.
        """
        search_array, row_mask = np.array(searches), np.full(self.columns.shape[1], row_mask)
        padded, component_counts, bic = search_mixtures(
            self.columns,
            row_mask,
            self.min_deviations,
            np.log(self.scale),
            search_array,
            EARLY_STOPPING_ROUNDS if len(self.columns) > MAX_FULL_SEARCH_ATTRIBUTES else len(uniforms),
            uniforms,
        )
        dominated_indices = []
        if self.subjects is not None:
            for index in np.flatnonzero(component_counts > 1).tolist():
                (i, j, *_), mixture = searches[index], padded[index, : component_counts[index]]
                rows = self.observed_mask[i] & self.observed_mask[j] & row_mask
                x, y = self.columns[i][rows], self.columns[j][rows] * (i != j)
                dominated = find_dominated_components(mixture, x, y, self.subjects[rows])
                if (dominated | (mixture[:, WEIGHT] * len(x) < MIN_SUPPORT)).all():
                    dominated_indices.append(index)
                else:
                    convert_to_tails(mixture, dominated, len(x), i != j)
        x_indices, y_indices = search_array.T[:2, :, np.newaxis]
        x_scale, y_scale = self.scale[x_indices], np.where(x_indices != y_indices, self.scale[y_indices], 0)
        padded[..., MEAN_X:] *= np.stack(
            [x_scale, y_scale, x_scale**2, x_scale * y_scale, y_scale**2], axis=-1
        )
        padded[..., MEAN_X] += self.centre[x_indices]
        padded[..., MEAN_Y] += np.where(x_indices != y_indices, self.centre[y_indices], 0)
        curve_lengths = (~np.isnan(bic)).sum(axis=1).tolist()
        fits = [
            (mixture[:count].copy(), curve[:length])
            for mixture, count, curve, length in zip(
                padded, component_counts.tolist(), bic.tolist(), curve_lengths, strict=True
            )
        ]
        for index in dominated_indices:
            (fits[index],) = self.fit([(*searches[index][:2], 1, 1)], uniforms, row_mask)
        return fits


def fit_mixtures(
    values: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    min_deviations: np.ndarray,
    level_counts: np.ndarray,
    *,
    max_components: int,
    component_counts: Mapping[MixtureKey, int] | None,
    seed: int,
    threads: int | None,
    progress_label: str | None = None,
    subjects: np.ndarray | None = None,
) -> MixtureFit:
    """Fit a mixture to each attribute and attribute pair of each class, on the rows where they are observed.

    Args:
        values: Shape (rows, attributes), with NaN for missing values.
        labels: Each row's class index, below `class_count`.
        min_deviations: Each attribute's minimum standard deviation.
        level_counts: Each attribute's number of levels, or 0 if it is numeric.
        max_components: Upper bound of the BIC search.
        component_counts: Fixed component counts, for mixtures that skip the search.
        seed: Seeds k-means++ and the subsampling for disclosure control.
        threads: Thread count.
        progress_label: Label of the progress messages, if any.
        subjects: The rows' subject indices from `encode_subjects`.
    """
    class_subjects = [None if subjects is None else subjects[labels == c] for c in range(class_count)]
    by_class = [
        mask_disclosive_values(values[labels == c], level_counts, min_deviations, class_subjects[c])
        for c in range(class_count)
    ]
    standardised = [
        _StandardisedColumns.standardise_columns(class_values, min_deviations, class_subjects[c])
        for c, class_values in enumerate(by_class)
    ]
    pairs = list(combinations_with_replacement(range(values.shape[1]), 2))
    keys = [(c, i, j) for c in range(class_count) for i, j in pairs]
    is_categorical = (level_counts > 0).tolist()
    categorical_keys = [(c, i, j) for c, i, j in keys if is_categorical[i] or is_categorical[j]]
    numeric_keys = [key for key in keys if not (is_categorical[key[1]] or is_categorical[key[2]])]
    pair_row_counts = [
        columns.observed_mask.astype(np.float32) @ columns.observed_mask.T.astype(np.float32)
        for columns in standardised
    ]
    subsampled = {
        (c, i, j)
        for c, class_values in enumerate(by_class)
        for i, j in _find_differenceable_pairs(class_values, level_counts, class_subjects[c])
    }

    def select_rows(key: MixtureKey) -> np.ndarray:
        c, i, j = key
        mask = _select_pair_rows(by_class[c], level_counts, class_subjects[c], i, j)
        return drop_random_rows(mask, (seed, *key)) if key in subsampled else mask

    for c, i, j in subsampled:
        pair_row_counts[c][i, j] -= MIN_SUPPORT - 1

    def has_low_support(key: MixtureKey) -> bool:
        c, i, j = key
        if pair_row_counts[c][i, j] < MIN_SUPPORT:
            return True
        return (row_subjects := class_subjects[c]) is not None and is_dominated(
            row_subjects[select_rows(key)]
        )

    low_support_keys = list(filter(has_low_support, numeric_keys))
    fixed_counts = component_counts or {}
    uniforms = np.random.default_rng(seed).random(
        (max([max_components, *fixed_counts.values()]), SEED_TRIAL_COUNT)
    )

    def fit_numeric_mixtures(batch: Sequence[MixtureKey]) -> list[tuple[np.ndarray, list[float]]]:
        searches = [
            (*key[1:], fixed_counts.get(key, 1), fixed_counts.get(key, max_components)) for key in batch
        ]
        return standardised[batch[0][0]].fit(
            searches, uniforms, batch[0] not in subsampled or select_rows(batch[0])
        )

    # A batch has one class and one row mask, so each subsampled key is a batch of its own.
    batches: list[tuple[MixtureKey, ...]] = [
        (key,) for key in sorted(subsampled.intersection(numeric_keys).difference(low_support_keys))
    ]
    unbatched_keys = subsampled.union(low_support_keys)
    for c, class_keys in groupby(
        (key for key in numeric_keys if key not in unbatched_keys), lambda key: key[0]
    ):
        batches += batched(class_keys, CELLS_PER_TASK // len(by_class[c]) + 1, strict=False)
    # With few rows a fit takes microseconds, and threads only contend for the GIL.
    threads = threads if len(values) > 300 else 1
    fits = dict(
        zip(
            chain.from_iterable(batches),
            chain.from_iterable(map_in_threads(fit_numeric_mixtures, batches, threads, progress_label)),
            strict=True,
        )
    )
    mixtures = {key: mixture for key, (mixture, _) in fits.items()}
    for c, i, j in low_support_keys:
        if i == j:
            # Exclude low-support classes, whose mean could be solved for from the pooled mean and the others' means.
            supported_columns = [
                class_values[:, i]
                for k, class_values in enumerate(by_class)
                if pair_row_counts[k][i, i] >= MIN_SUPPORT
            ]
            mixtures[c, i, i] = _fit_low_support_marginal(
                by_class[c][:, i], np.concatenate(supported_columns or [values[:, i]]), min_deviations[i]
            )
    mixtures |= {
        (c, i, j): _multiply_marginals(mixtures[c, i, i], mixtures[c, j, j])
        for c, i, j in low_support_keys
        if i != j
    }
    has_small_count = np.zeros(len(level_counts), dtype=bool)
    for i in np.flatnonzero(level_counts).tolist():
        column = np.concatenate([class_values[:, i] for class_values in by_class])
        table = count_combinations(np.sort(labels), column, class_count, level_counts[i])
        has_small_count[i] = table.min() < MIN_SUPPORT
        for c, class_counts in enumerate(smooth_small_counts(table)):
            mixtures[c, i, i] = fit_categorical_marginal(class_counts, table.sum(axis=0))

    def fit_categorical_mixture(key: MixtureKey) -> np.ndarray:
        c, i, j = key
        round_counts = has_small_count[i] or has_small_count[j]
        if level_counts[i] and level_counts[j]:
            return fit_categorical_pair(
                by_class[c][:, i],
                by_class[c][:, j],
                mixtures[c, i, i],
                mixtures[c, j, j],
                round_counts,
                class_subjects[c],
            )
        categorical_index, numeric_index = (i, j) if level_counts[i] else (j, i)
        max_count = min(len(mixtures[c, numeric_index, numeric_index]), max_components)
        mixture = fit_categorical_numeric_pair(
            np.where(standardised[c].observed_mask[numeric_index], by_class[c][:, categorical_index], np.nan),
            mixtures[c, categorical_index, categorical_index],
            mixtures[c, numeric_index, numeric_index],
            lambda rows: standardised[c].fit([(numeric_index, numeric_index, 1, max_count)], uniforms, rows)[
                0
            ][0],
            select_rows(key),
            round_counts,
        )
        return mixture if level_counts[i] else np.ascontiguousarray(mixture[:, SWAPPED_COLUMNS])

    categorical_pair_keys = [(c, i, j) for c, i, j in categorical_keys if i != j]
    mixtures |= dict(
        zip(
            categorical_pair_keys,
            map_in_threads(fit_categorical_mixture, categorical_pair_keys, threads),
            strict=True,
        )
    )
    bic = {key: curve for key, (_, curve) in fits.items() if key not in fixed_counts}
    has_remainder = any(mixtures[key][:, WEIGHT].sum() < 1 - 1e-9 for key in categorical_pair_keys)
    return MixtureFit(
        {key: mixtures[key] for key in keys},
        bic,
        low_support_keys,
        has_remainder or bool(has_small_count.any()),
    )


def _select_pair_rows(
    values: np.ndarray, level_counts: np.ndarray, subjects: np.ndarray | None, i: int, j: int
) -> np.ndarray:
    """Return the mask of the rows whose numeric values enter the mixture of `i` and `j` (at most one categorical)."""
    mask = ~np.isnan(values[:, i] + values[:, j])
    if level_counts[i] or level_counts[j]:
        return select_supported_levels(
            np.where(mask, values[:, i if level_counts[i] else j], np.nan), subjects
        )
    return mask


def _find_differenceable_pairs(
    values: np.ndarray, level_counts: np.ndarray, subjects: np.ndarray | None
) -> set[tuple[int, int]]:
    """Return the pairs i < j whose rows differ by only a few from another mixture's of the same numeric attribute.

    `values` are one class's rows, of shape (rows, attributes). Subtracting the means of two such mixtures would
    give the values of, for example, the only row with a missing cell.
    """
    observed_mask = np.ascontiguousarray(~np.isnan(values.T))
    # Pairing with a complete numeric attribute selects the same rows as the marginal.
    incomplete = np.flatnonzero((level_counts > 0) | ~observed_mask.all(axis=1)).tolist()
    pairs = set()
    for i in np.flatnonzero(level_counts == 0).tolist() if incomplete else ():
        masks = [
            _select_pair_rows(values, level_counts, subjects, i, j)
            if level_counts[j]
            else observed_mask[i] & observed_mask[j]
            for j in incomplete
        ]
        is_similar = find_similar_subsets(
            np.array([*masks, observed_mask[i]]), get_small_subset_size(subjects)
        )
        pairs |= {
            (min(i, j), max(i, j))
            for j, mask, similar in zip(incomplete, masks, is_similar, strict=False)
            if similar and (mask != observed_mask[i]).any()
        }
    return pairs


def _fit_low_support_marginal(
    class_values: np.ndarray, pooled_values: np.ndarray, min_deviation: float
) -> np.ndarray:
    """Return one Gaussian for `class_values`, padded to MIN_SUPPORT rows with the moments of `pooled_values`."""
    class_values, pooled_values = (
        class_values[~np.isnan(class_values)],
        pooled_values[~np.isnan(pooled_values)],
    )
    component, pooled = (
        np.array([1, sample.mean(), 0, sample.var(), 0, 0]) if len(sample) else np.array([1.0, 0, 0, 0, 0, 0])
        for sample in (class_values, pooled_values)
    )
    blend_components(component, pooled, 1 - len(class_values) / MIN_SUPPORT)
    # Quantise the parameters, or the values of these few subjects could be solved for.
    variance = max(pooled[VAR_X], min_deviation**2)
    step = math.sqrt(variance) / 4
    step_count = round((component[MEAN_X] - pooled[MEAN_X]) / step)
    component[MEAN_X] = pooled[MEAN_X] + step * (
        round_to_power_of_two(step_count) if abs(step_count) > 8 else step_count
    )
    component[VAR_X] = variance * round_to_power_of_two(max(component[VAR_X], min_deviation**2) / variance)
    component[VAR_X] = max(component[VAR_X], min_deviation**2)
    return component[np.newaxis]


def _multiply_marginals(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the product of two marginals, as a bivariate mixture."""
    return np.array(
        [(a[WEIGHT] * b[WEIGHT], a[MEAN_X], b[MEAN_X], a[VAR_X], 0, b[VAR_X]) for a in first for b in second]
    )
