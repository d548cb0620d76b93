"""Detection of rows that oversampling added to a class: interpolated rows (SMOTE) and duplicated rows.

A held-out synthetic row is predicted from its source rows, so a model of pure noise appears accurate.
"""

from functools import partial

import numpy as np
import pandas as pd

from srsflow.errors import InputError

MIN_DISTINCT_VALUE_COUNT = 12  # columns with fewer values are collinear by chance, and are not searched
MAX_DISTANCE_COLUMN_COUNT = 2000
MAX_RESIDUAL_COLUMN_COUNT = 24
PROBE_BATCH_SIZE, MAX_PROBE_COUNT = 32, 160  # rows tested per class, which makes the time linear in the rows
ANCHOR_COUNT, NEIGHBOUR_COUNT = 12, 256  # candidates for the near and the far end of a row's segment
MAX_RESIDUAL = 0.62  # root mean square distance from the segment, in rounding steps
CONTROL_DISTANCE = 3.0  # in the same unit
MIN_END_DISTANCE = 2.0  # from a row to both ends, in the same unit: any line passes near a closer end
MAX_NULL_FRACTION = 0.55  # of probes among the probes and controls that are on a segment; 0.5 in theory
MAX_COLLINEAR_PAIR_FRACTION = 0.05
FALSE_POSITIVE_RATE = 1e-4
MIN_DUPLICATE_FRACTION, MAX_REFERENCE_DUPLICATE_FRACTION = 0.2, 0.02
_MAX_DISTANCE_CELL_COUNT = 1 << 22


def validate_not_interpolated(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, source: str
) -> None:
    """Raise InputError if rows of a class lie on segments between its other rows more often than by chance.

    `values` is (rows, numeric attributes) with NaN for missing; `labels` and `groups` are (rows,). Interpolation
    within one group is accepted, since no split separates it. `source` names the table in the message.
    """
    values = values[:, :: max(-(-values.shape[1] // MAX_DISTANCE_COLUMN_COUNT), 1)]
    differences = np.diff(np.sort(values[:: max(len(values) // 20_000, 1)], axis=0), axis=0)
    column_mask = (differences > 0).sum(axis=0) >= MIN_DISTINCT_VALUE_COUNT - 1
    column_mask &= np.isnan(values).sum(axis=0) <= len(values) / max(5, 2 * int(column_mask.sum()))
    if column_mask.sum() < 2:
        return
    rounding_steps = np.where(differences > 0, differences, np.inf).min(axis=0)[column_mask]
    values = values[:, column_mask]
    complete_mask = (np.abs(values) < 1e60).all(axis=1)
    group_codes = np.arange(len(values)) if groups is None else pd.factorize(groups)[0]
    values, group_codes = values[complete_mask], group_codes[complete_mask]
    if len(values) < MIN_DISTINCT_VALUE_COUNT:
        return
    centred, deviations = values - values.mean(axis=0), values.std(axis=0)
    scaled = centred / np.maximum(deviations, rounding_steps)
    stride = -(-values.shape[1] // MAX_RESIDUAL_COLUMN_COUNT)
    steps = np.maximum(rounding_steps, 1e-6 * deviations)[::stride]
    label_codes, class_names = pd.factorize(labels[complete_mask])
    for code, class_name in enumerate(class_names):
        rows = np.flatnonzero(label_codes == code)
        if len(rows) < MIN_DISTINCT_VALUE_COUNT:
            continue
        probes = np.random.default_rng(0).permutation(len(rows))[:MAX_PROBE_COUNT]
        count_interpolated = partial(
            _count_interpolated, values[rows, ::stride], steps, group_codes[rows], probes
        )
        # Neighbours are chosen before or after standardisation, and in Borderline-SMOTE 2 among all classes.
        interpolated_count = (
            count_interpolated(centred[rows])
            or count_interpolated(scaled[rows])
            or _count_interpolated(values[:, ::stride], steps, group_codes, rows[probes], centred)
        )
        if interpolated_count:
            raise InputError(
                f"{source}: class '{class_name}' is oversampled. {interpolated_count} of {len(probes)} tested rows "
                "are interpolated between two other rows, as SMOTE and ADASYN make them, so held-out error rates "
                "would be far too low. Train on the rows as they were before oversampling, and set `priors` to "
                "weight the classes. If the rows are interpolated within each subject, set `group` to the subject."
            )


def _count_interpolated(
    values: np.ndarray, steps: np.ndarray, groups: np.ndarray, probes: np.ndarray, points: np.ndarray
) -> int:
    """Return how many of the rows `probes` of `values` are interpolated, or 0 if the count is not significant.

    `steps` has each column's rounding step, and `points` the rows' coordinates for the search for neighbours.
    """
    interpolated_count = control_count = 0
    for start in range(0, len(probes), PROBE_BATCH_SIZE):
        batch = probes[start : start + PROBE_BATCH_SIZE]
        is_interpolated, is_control = _classify_probes(
            values, steps, groups, batch, _find_neighbours(points, batch)
        )
        interpolated_count += int(is_interpolated.sum())
        control_count += int(is_control.sum())
        if interpolated_count <= control_count:
            return 0
    from scipy.special import bdtrc

    p_value = bdtrc(interpolated_count - 1, interpolated_count + control_count, MAX_NULL_FRACTION)
    return interpolated_count if p_value < FALSE_POSITIVE_RATE else 0


def _find_neighbours(points: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return the indices of the rows of `points` nearest to each of `probes`, nearest first."""
    squared_norms, count = np.einsum("ij,ij->i", points, points), min(NEIGHBOUR_COUNT, len(points))
    batch_size, batches = max(_MAX_DISTANCE_CELL_COUNT // len(points), 1), []
    for start in range(0, len(probes), batch_size):
        distances = squared_norms - 2 * points[probes[start : start + batch_size]] @ points.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
        batches.append(np.take_along_axis(nearest, order, axis=1))
    return np.concatenate(batches)[:, 1:]


def _classify_probes(
    values: np.ndarray, steps: np.ndarray, groups: np.ndarray, probes: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks over `probes`: only the probe is on a segment between `neighbours`; only its control is.

    The control is the probe displaced by CONTROL_DISTANCE towards a distant neighbour. It keeps the probe's linear
    constraints and its frequent values, such as zeros, so by chance it is on a segment equally often.
    """
    # The relative tolerance covers single precision and output with 6 significant digits.
    tolerances = np.maximum(steps, 1e-5 * np.abs(values[probes]))
    offsets = (values[neighbours] - values[probes, np.newaxis]) / tolerances[:, np.newaxis]
    is_frequent = (offsets == 0).mean(axis=1) > 0.25
    directions = np.where(is_frequent, 0, offsets[:, min(3 * ANCHOR_COUNT, offsets.shape[1] - 1)])
    lengths = np.sqrt(np.mean(directions**2, axis=1, keepdims=True))
    displacements = directions * CONTROL_DISTANCE / np.maximum(lengths, CONTROL_DISTANCE)
    other_group_mask = groups[neighbours] != groups[probes, np.newaxis]
    probe_mask = _is_on_segment(offsets, other_group_mask)
    control_mask = _is_on_segment(offsets - displacements[:, np.newaxis], other_group_mask)
    return probe_mask & ~control_mask, control_mask & ~probe_mask


def _is_on_segment(offsets: np.ndarray, other_group_mask: np.ndarray) -> np.ndarray:
    """Return whether each probe lies between two of its neighbours, at least one of which is in another group.

    `offsets` is (probes, neighbours, columns), in rounding steps; `other_group_mask` is (probes, neighbours).
    """
    column_count, squares = offsets.shape[2], np.einsum("pnc,pnc->pn", offsets, offsets)
    products = offsets[:, :ANCHOR_COUNT] @ offsets.transpose(0, 2, 1)
    anchor_squares, endpoint_squares = squares[:, :ANCHOR_COUNT, np.newaxis], squares[:, np.newaxis]
    is_distant = np.minimum(anchor_squares, endpoint_squares) >= MIN_END_DISTANCE**2 * column_count
    limits = MAX_RESIDUAL**2 * column_count * (anchor_squares + endpoint_squares - 2 * products)
    probe, anchor, endpoint = np.nonzero(
        (products < 0) & is_distant & (anchor_squares * endpoint_squares - products**2 <= limits)
    )

    # A column is evidence only if both ends differ from the probe by more than its rounding step.
    margins = np.minimum(np.abs(offsets[probe, anchor]), np.abs(offsets[probe, endpoint]))
    valid_mask = np.count_nonzero(margins > 1.5, axis=1) >= min(column_count, 3)
    valid_mask &= other_group_mask[probe, anchor] | other_group_mask[probe, endpoint]
    pair_counts = np.bincount(probe[valid_mask], minlength=len(offsets))
    # A line through many rows is a formula, such as dose = 5 * weight, and not a segment.
    return (pair_counts > 0) & (pair_counts <= MAX_COLLINEAR_PAIR_FRACTION * products[0].size)


def find_oversampled_duplicates(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the rows that random oversampling duplicated, and a note for each affected class.

    `values` is (rows, attributes) and `labels` is (rows,). A class is oversampled if many of its rows are exact
    duplicates although its values are continuous, while the class with the most distinct rows has almost none.
    """
    label_codes, class_names = pd.factorize(labels)
    keys = np.array([row.tobytes() for row in np.column_stack([values, label_codes])], dtype=object)
    duplicate_mask = pd.Index(keys).duplicated()
    row_counts = np.bincount(label_codes)
    duplicate_counts = np.bincount(label_codes[duplicate_mask], minlength=len(row_counts))
    fractions = duplicate_counts / row_counts
    oversampled_mask, notes = np.zeros(len(values), bool), list[str]()
    if fractions[np.argmax(row_counts - duplicate_counts)] > MAX_REFERENCE_DUPLICATE_FRACTION:
        return oversampled_mask, notes
    for code in np.flatnonzero((fractions >= MIN_DUPLICATE_FRACTION) & (duplicate_counts >= 5)):
        class_mask = label_codes == code
        distinct = pd.DataFrame(values[class_mask & ~duplicate_mask])
        repeated_count = len(set(keys[class_mask & duplicate_mask]))
        # One frequent state, such as all zeros, is not oversampling, nor are the repeats of a coarse grid.
        combination_log_count = np.log(distinct.nunique().clip(lower=1)).sum()
        is_continuous = (distinct.nunique() >= max(len(distinct) ** 0.5, 4)).sum() >= 2
        if is_continuous and combination_log_count >= 2 * np.log(len(distinct)) - 0.5 and repeated_count >= 4:
            oversampled_mask |= class_mask & duplicate_mask
            notes.append(
                f"Left out {duplicate_counts[code]:,} of the rows of class '{class_names[code]}' for being exact "
                "duplicates, as random oversampling makes them. Set `priors` to weight the classes."
            )
    return oversampled_mask, notes
