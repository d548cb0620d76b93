"""Bivariate Gaussian mixtures, fitted by expectation-maximisation (EM) with k-means initialisation.

A mixture is an array of shape (components, 6), with the columns WEIGHT to VAR_Y. A univariate mixture is fitted
as a pair whose second attribute is zero. The variance along a categorical attribute is zero.
"""

import math

import numpy as np

from srsflow.numerics.constants import MIN_SUPPORT
from srsflow.numerics.vector_math import compile_kernel, compute_exp

WEIGHT, MEAN_X, MEAN_Y, VAR_X, COV, VAR_Y = range(6)
# Column permutation that exchanges the two attributes.
SWAPPED_COLUMNS = [WEIGHT, MEAN_Y, MEAN_X, VAR_Y, COV, VAR_X]
MAX_ITERATIONS = 100
MIN_ROWS_PER_COMPONENT = 10
SEED_TRIAL_COUNT = 4
LLOYD_ITERATIONS = 8
LOG_ROW_COUNT = 64
SCAN_ROW_COUNT = 32  # k-means++ skips this many rows at a time, with a vectorised sum
BLOCK_ROW_COUNT = 256  # small enough for a block's responsibilities to fit in the L1 cache


@compile_kernel
def search_mixtures(
    columns: np.ndarray,
    row_mask: np.ndarray,
    min_deviations: np.ndarray,
    log_scales: np.ndarray,
    searches: np.ndarray,
    early_stopping_rounds: int,
    uniforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select a mixture by BIC for each of `searches`: rows of (attribute i, attribute j, min count, max count).

    `columns` (attributes, rows) are standardised, with NaN for missing values. Only rows in `row_mask` are used.
    `min_deviations` and `log_scales`, the logs of the columns' units, have shape (attributes,). A search stops after
    `early_stopping_rounds` component counts without a lower BIC. `uniforms` is as in `fit_mixture`.

    Returns the mixtures (searches, components, 6), padded with zeros; their component counts; and the BIC of each
    candidate in the units of the data (searches, components), padded with NaN.
    """
    mixtures, candidate = np.zeros((len(searches), len(uniforms), 6)), np.empty((len(uniforms), 6))
    component_counts, bic = np.zeros(len(searches), np.int64), np.full((len(searches), len(uniforms)), np.nan)
    x, y = np.empty(len(row_mask)), np.empty(len(row_mask))
    for search in range(len(searches)):
        i, j, min_count, max_count = searches[search]
        row_count = 0
        for row in range(len(row_mask)):
            x[row_count], y[row_count] = columns[i, row], columns[j, row] if i != j else 0.0
            row_count += row_mask[row] & (not math.isnan(columns[i, row] + columns[j, row]))
        max_count = min(max_count, max(row_count // MIN_ROWS_PER_COMPONENT, 1))
        min_count, min_bic = min(min_count, max_count), np.inf
        # BIC compares total log-likelihoods, so the tolerance per row decreases with the row count.
        tolerance = min(max(1 / row_count, 2e-4), 1e-3)
        # Converts one row's log-likelihood from standardised units to the units of the data.
        offset = (-log_scales[j] if i != j else math.log(2 * math.pi) / 2) - log_scales[i]
        for count in range(min_count, max_count + 1):
            log_likelihood = fit_mixture(
                x[:row_count],
                y[:row_count],
                min_deviations[i],
                min_deviations[j] if i != j else 1.0,
                i != j,
                uniforms,
                tolerance,
                candidate[:count],
            )
            parameter_count = count * (6 if i != j else 3) - 1
            candidate_bic = parameter_count * math.log(row_count) - 2 * row_count * (log_likelihood + offset)
            bic[search, count - min_count] = candidate_bic
            if candidate_bic < min_bic or count == min_count:
                min_bic, component_counts[search] = candidate_bic, count
                for c in range(count):
                    for column in range(6):
                        mixtures[search, c, column] = candidate[c, column]
            elif count - component_counts[search] >= early_stopping_rounds:
                break
    return mixtures, component_counts, bic


@compile_kernel
def fit_mixture(
    x: np.ndarray,
    y: np.ndarray,
    min_deviation_x: float,
    min_deviation_y: float,
    is_bivariate: bool,
    uniforms: np.ndarray,
    tolerance: float,
    mixture: np.ndarray,
) -> float:
    """Fit `mixture`, of shape (components, 6), in place, and return the mean log-likelihood per row.

    `x` and `y` have shape (rows,), and `y` is all zeros unless `is_bivariate`. `min_deviation_x` and
    `min_deviation_y` are lower bounds on the standard deviations. `uniforms`, of shape (components,
    SEED_TRIAL_COUNT), are the random draws for k-means++. EM stops when the result changes by less than `tolerance`.
    """
    scratch = np.empty((len(mixture) + 2, BLOCK_ROW_COUNT))
    moments = np.empty((len(mixture), 6))
    _run_k_means(x, y, uniforms, mixture, scratch, moments)
    log_likelihood = -np.inf
    for _ in range(MAX_ITERATIONS):
        _run_m_step(moments, min_deviation_x, min_deviation_y, mixture)
        previous, log_likelihood = log_likelihood, _run_e_step(x, y, mixture, scratch, moments)
        if abs(log_likelihood - previous) < tolerance:
            break
    if _replace_low_support_components(mixture, len(x), is_bivariate):
        return _run_e_step(x, y, mixture, scratch, moments)
    return log_likelihood


@compile_kernel
def _seed_means(x: np.ndarray, y: np.ndarray, uniforms: np.ndarray, mixture: np.ndarray) -> None:
    """Greedy k-means++: sample candidates by squared distance to the current means; keep the lowest inertia."""
    n = len(x)
    min_distances, total = np.empty(n), np.inf
    min_distances[:] = np.inf
    for c in range(len(mixture)):
        min_inertia = np.inf
        for trial in range(SEED_TRIAL_COUNT if c else 1):
            candidate = 0 if c else int(uniforms[c, trial] * n)
            remaining = uniforms[c, trial] * total
            while c and candidate + SCAN_ROW_COUNT < n:
                block, block_total = min_distances[candidate : candidate + SCAN_ROW_COUNT], 0.0
                for b in range(len(block)):
                    block_total += block[b]
                if remaining < block_total:
                    break
                remaining -= block_total
                candidate += SCAN_ROW_COUNT
            while c and candidate < n - 1 and remaining >= min_distances[candidate]:
                remaining -= min_distances[candidate]
                candidate += 1
            centre_x, centre_y, inertia = x[candidate], y[candidate], 0.0
            for row in range(n):
                squared_distance = (x[row] - centre_x) ** 2 + (y[row] - centre_y) ** 2
                inertia += squared_distance if squared_distance < min_distances[row] else min_distances[row]
            if inertia < min_inertia * (1 - 1e-9):
                min_inertia, mixture[c, MEAN_X], mixture[c, MEAN_Y] = inertia, centre_x, centre_y
        centre_x, centre_y, total = mixture[c, MEAN_X], mixture[c, MEAN_Y], min_inertia
        for row in range(n):
            squared_distance = (x[row] - centre_x) ** 2 + (y[row] - centre_y) ** 2
            min_distances[row] = (
                squared_distance if squared_distance < min_distances[row] else min_distances[row]
            )


@compile_kernel
def _run_k_means(
    x: np.ndarray,
    y: np.ndarray,
    uniforms: np.ndarray,
    mixture: np.ndarray,
    scratch: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Set the means of `mixture` by Lloyd's algorithm, and write the clusters' moments to `moments`."""
    k, n = len(mixture), len(x)
    _seed_means(x, y, uniforms, mixture)
    nearest, min_distances = scratch[k], scratch[k + 1]
    iteration_count = LLOYD_ITERATIONS if k > 1 else 1
    for iteration in range(iteration_count):
        for c in range(k):
            if iteration > 0 and moments[c, WEIGHT] > 0:
                mixture[c, MEAN_X] += moments[c, MEAN_X] / moments[c, WEIGHT]
                mixture[c, MEAN_Y] += moments[c, MEAN_Y] / moments[c, WEIGHT]
        moments[:] = 0.0
        for start in range(0, n, BLOCK_ROW_COUNT):
            xs, ys = x[start : start + BLOCK_ROW_COUNT], y[start : start + BLOCK_ROW_COUNT]
            min_distances[:] = np.inf
            for c in range(k):
                centre_x, centre_y = mixture[c, MEAN_X], mixture[c, MEAN_Y]
                for b in range(len(xs)):
                    squared_distance = (xs[b] - centre_x) ** 2 + (ys[b] - centre_y) ** 2
                    is_closer = squared_distance < min_distances[b]
                    nearest[b] = c if is_closer else nearest[b]
                    min_distances[b] = squared_distance if is_closer else min_distances[b]
            if iteration < iteration_count - 1:  # the next iteration needs only the first moments
                for c in range(k):
                    row_count = sum_x = sum_y = 0.0
                    for b in range(len(xs)):
                        weight = 1.0 if nearest[b] == c else 0.0
                        row_count += weight
                        sum_x += weight * xs[b]
                        sum_y += weight * ys[b]
                    moments[c, WEIGHT] += row_count
                    moments[c, MEAN_X] += sum_x - row_count * mixture[c, MEAN_X]
                    moments[c, MEAN_Y] += sum_y - row_count * mixture[c, MEAN_Y]
                continue
            min_distances[:] = 1.0
            for c in range(k):
                for b in range(len(xs)):
                    scratch[c, b] = 1.0 if nearest[b] == c else 0.0
                _add_moments(xs, ys, scratch[c], min_distances, mixture[c], moments[c])


@compile_kernel
def _run_e_step(
    x: np.ndarray, y: np.ndarray, mixture: np.ndarray, scratch: np.ndarray, moments: np.ndarray
) -> float:
    """Write each component's weighted moments about its mean to `moments`. Return the mean log-likelihood."""
    k = len(mixture)
    max_term, total = scratch[k], scratch[k + 1]
    log_likelihood = 0.0
    moments[:] = 0.0
    for start in range(0, len(x), BLOCK_ROW_COUNT):
        xs, ys = x[start : start + BLOCK_ROW_COUNT], y[start : start + BLOCK_ROW_COUNT]
        max_term[:] = -np.inf
        total[:] = 0.0
        for c in range(k):
            mean_x, mean_y = mixture[c, MEAN_X], mixture[c, MEAN_Y]
            slope = mixture[c, COV] / mixture[c, VAR_X]
            residual_variance = mixture[c, VAR_Y] - slope * mixture[c, COV]
            log_normaliser = math.log(
                mixture[c, WEIGHT] / (2 * math.pi * math.sqrt(mixture[c, VAR_X] * residual_variance))
            )
            x_coefficient, y_coefficient = 0.5 / mixture[c, VAR_X], 0.5 / residual_variance
            for b in range(len(xs)):
                dx = xs[b] - mean_x
                value = (
                    log_normaliser
                    - x_coefficient * dx * dx
                    - y_coefficient * (ys[b] - mean_y - slope * dx) ** 2
                )
                scratch[c, b] = value
                max_term[b] = value if value > max_term[b] else max_term[b]
        for c in range(k):
            for b in range(len(xs)):
                scratch[c, b] = compute_exp(scratch[c, b] - max_term[b])
                total[b] += scratch[c, b]
        # Each total is between 1 and k, so one log serves LOG_ROW_COUNT rows without overflow.
        for first_row in range(0, len(xs), LOG_ROW_COUNT):
            totals, product = total[first_row : min(first_row + LOG_ROW_COUNT, len(xs))], 1.0
            for b in range(len(totals)):
                product *= totals[b]
            log_likelihood += math.log(product)
        for b in range(len(xs)):
            log_likelihood += max_term[b]
            total[b] = 1.0 / total[b]
        for c in range(k):
            _add_moments(xs, ys, scratch[c], total, mixture[c], moments[c])
    return log_likelihood / len(x)


@compile_kernel
def _add_moments(
    x: np.ndarray,
    y: np.ndarray,
    responsibilities: np.ndarray,
    scale: np.ndarray,
    component: np.ndarray,
    moments: np.ndarray,
) -> None:
    mean_x, mean_y = component[MEAN_X], component[MEAN_Y]
    row_count = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for b in range(len(x)):
        weight, dx, dy = responsibilities[b] * scale[b], x[b] - mean_x, y[b] - mean_y
        row_count += weight
        sum_x += weight * dx
        sum_y += weight * dy
        sum_xx += weight * dx * dx
        sum_xy += weight * dx * dy
        sum_yy += weight * dy * dy
    for column, value in enumerate((row_count, sum_x, sum_y, sum_xx, sum_xy, sum_yy)):
        moments[column] += value


@compile_kernel
def _run_m_step(
    moments: np.ndarray, min_deviation_x: float, min_deviation_y: float, mixture: np.ndarray
) -> None:
    """Update `mixture` from `moments`. MIN_SUPPORT and the variance floor prevent degenerate components."""
    total = 0.0
    for c in range(len(mixture)):
        row_count = moments[c, WEIGHT] + 1e-10
        shift_x, shift_y = moments[c, MEAN_X] / row_count, moments[c, MEAN_Y] / row_count
        mixture[c, WEIGHT] = row_count
        mixture[c, MEAN_X] += shift_x
        mixture[c, MEAN_Y] += shift_y
        mixture[c, VAR_X] = moments[c, VAR_X] / row_count - shift_x * shift_x
        mixture[c, COV] = moments[c, COV] / row_count - shift_x * shift_y
        mixture[c, VAR_Y] = moments[c, VAR_Y] / row_count - shift_y * shift_y
        total += row_count
    for c in range(len(mixture)):
        if mixture[c, WEIGHT] < MIN_SUPPORT:
            blend_components(
                mixture[c],
                mixture[_find_nearest_supported_component(mixture, c, MIN_SUPPORT)],
                1 - mixture[c, WEIGHT] / MIN_SUPPORT,
            )
    for c in range(len(mixture)):
        mixture[c, WEIGHT] /= total
        _apply_variance_floor(mixture[c], min_deviation_x, min_deviation_y)


@compile_kernel
def _replace_low_support_components(mixture: np.ndarray, row_count: int, is_bivariate: bool) -> bool:
    """Replace each component below MIN_SUPPORT by its neighbour, with the variance scaled by a power of 4 to cover it.

    The blending in the M step is invertible; this retains only the rows' approximate distance. Returns whether any
    component was replaced.
    """
    has_replaced, min_weight = False, (MIN_SUPPORT - 1e-6) / row_count
    for c in range(len(mixture)):
        component = mixture[c]
        if component[WEIGHT] < min_weight:
            has_replaced, neighbour = True, mixture[_find_nearest_supported_component(mixture, c, min_weight)]
            dx, dy = component[MEAN_X] - neighbour[MEAN_X], component[MEAN_Y] - neighbour[MEAN_Y]
            xx, xy, yy = component[VAR_X] + dx * dx, component[COV] + dx * dy, component[VAR_Y] + dy * dy
            ratio = (xx * neighbour[VAR_Y] + yy * neighbour[VAR_X] - 2 * xy * neighbour[COV]) / 2
            ratio /= neighbour[VAR_X] * neighbour[VAR_Y] - neighbour[COV] ** 2
            variance_factor = 4.0 ** math.ceil(math.log(max(ratio, 1.0)) / math.log(4))
            component[MEAN_X], component[MEAN_Y] = neighbour[MEAN_X], neighbour[MEAN_Y]
            component[VAR_X], component[COV] = (
                neighbour[VAR_X] * variance_factor,
                neighbour[COV] * variance_factor,
            )
            component[VAR_Y] = neighbour[VAR_Y] * (variance_factor if is_bivariate else 1.0)
    return has_replaced


def convert_to_tails(
    mixture: np.ndarray, component_mask: np.ndarray, row_count: int, is_bivariate: bool
) -> None:
    """Treat the components in `component_mask` as `fit_mixture` treats those below MIN_SUPPORT, in place.

    `mixture` was fitted to `row_count` rows, of two attributes if `is_bivariate`. Its weights are unchanged.
    """
    weights = mixture[:, WEIGHT].copy()
    mixture[component_mask, WEIGHT] = 0
    _replace_low_support_components(mixture, row_count, is_bivariate)
    mixture[:, WEIGHT] = weights


@compile_kernel
def _find_nearest_supported_component(mixture: np.ndarray, index: int, min_weight: float) -> int:
    nearest, min_distance = index, np.inf
    for c in range(len(mixture)):
        dx, dy = mixture[c, MEAN_X] - mixture[index, MEAN_X], mixture[c, MEAN_Y] - mixture[index, MEAN_Y]
        if mixture[c, WEIGHT] >= min_weight and dx * dx + dy * dy < min_distance:
            nearest, min_distance = c, dx * dx + dy * dy
    return nearest


@compile_kernel
def blend_components(component: np.ndarray, other: np.ndarray, fraction: float) -> None:
    """Set the mean and covariance of `component` to those it would have with `fraction` of its rows from `other`."""
    dx, dy = other[MEAN_X] - component[MEAN_X], other[MEAN_Y] - component[MEAN_Y]
    component[MEAN_X] += fraction * dx
    component[MEAN_Y] += fraction * dy
    for column, mean_product in ((VAR_X, dx * dx), (COV, dx * dy), (VAR_Y, dy * dy)):
        component[column] += fraction * (other[column] - component[column] + (1 - fraction) * mean_product)


@compile_kernel
def _apply_variance_floor(component: np.ndarray, min_deviation_x: float, min_deviation_y: float) -> None:
    """Clip the covariance's eigenvalues at 1, in units of the minimum deviations: the constrained ML estimate."""
    xx, yy = component[VAR_X] / min_deviation_x**2, component[VAR_Y] / min_deviation_y**2
    xy = component[COV] / (min_deviation_x * min_deviation_y)
    eigenvalue_difference = math.sqrt((xx - yy) ** 2 + 4 * xy * xy)
    max_eigenvalue = (xx + yy + eigenvalue_difference) / 2
    min_eigenvalue = (xx * yy - xy * xy) / max_eigenvalue if max_eigenvalue > 1 else 0.0
    if min_eigenvalue < 1:
        shrinkage = (max_eigenvalue - 1) / eigenvalue_difference if max_eigenvalue > 1 else 0.0
        xx, xy, yy = (
            1 + shrinkage * (xx - min_eigenvalue),
            shrinkage * xy,
            1 + shrinkage * (yy - min_eigenvalue),
        )
    xx, yy = max(xx, 1.0), max(yy, 1.0)
    max_covariance = (1 - 1e-8) * math.sqrt(
        xx * yy
    )  # a correlation closer to 1 underflows the residual variance
    component[VAR_X], component[VAR_Y] = xx * min_deviation_x**2, yy * min_deviation_y**2
    component[COV] = min(max(xy, -max_covariance), max_covariance) * min_deviation_x * min_deviation_y
