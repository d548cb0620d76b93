"""Kernels for Eq 1 of the SWIF(r) paper, in log space. Rows are the last array axis, so that the loops vectorise."""

import math

import numpy as np

from srsflow.model.swifr.em import COV, MEAN_X, MEAN_Y, VAR_X, VAR_Y, WEIGHT
from srsflow.numerics.log_sum_exp import BLOCK_ROW_COUNT, LOG_ZERO, fill_log_sum_exp
from srsflow.numerics.vector_math import compile_kernel, compute_log

MAX_ABSOLUTE_VALUE = 1e100  # values are clipped here, so that their squares stay finite
MIN_REMAINDER_FRACTION = 0.1  # of a level's proportional part of the remainder; keeps every cell positive


@compile_kernel
def add_log_factors(
    values: np.ndarray, components: np.ndarray, offsets: np.ndarray, exact: bool, factors: np.ndarray
) -> None:
    """Add log f(x_i | x_j) to `factors[i, j]`, and log f(x_j) to `factors[j, j]`, for one class.

    `values` has shape (rows, attributes) and `factors` (attributes, attributes, rows). If the first axis of `factors`
    has length 1, it receives the sum over i, which is log T(j). The mixture of the p-th pair i <= j is
    `components[offsets[p] : offsets[p + 1]]`. Conditionals are density ratios if `exact`, and otherwise follow the
    original SWIF(r). A missing attribute adds 0 as a child, and LOG_ZERO as a parent.
    """
    row_count, attribute_count = values.shape
    keep_children = len(factors) > 1
    max_component_count = 1
    for p in range(len(offsets) - 1):
        max_component_count = max(max_component_count, offsets[p + 1] - offsets[p])
    x, observed = np.empty((attribute_count, BLOCK_ROW_COUNT)), np.empty((attribute_count, BLOCK_ROW_COUNT))
    shape = (max_component_count + 1, BLOCK_ROW_COUNT)
    joint_terms, i_terms, j_terms = np.empty(shape), np.empty(shape), np.empty(shape)
    joint, log_i, log_j = np.empty(BLOCK_ROW_COUNT), np.empty(BLOCK_ROW_COUNT), np.empty(BLOCK_ROW_COUNT)
    for start in range(0, row_count, BLOCK_ROW_COUNT):
        block_size = min(BLOCK_ROW_COUNT, row_count - start)
        for b in range(block_size):
            for i in range(attribute_count):
                value = values[start + b, i]
                observed[i, b] = 0.0 if math.isnan(value) else 1.0
                x[i, b] = (
                    0.0 if math.isnan(value) else min(max(value, -MAX_ABSOLUTE_VALUE), MAX_ABSOLUTE_VALUE)
                )
        p = 0
        for i in range(attribute_count):
            for j in range(i, attribute_count):
                mixture = components[offsets[p] : offsets[p + 1]]
                component_count = len(mixture)
                p += 1
                j_given_i = factors[j if keep_children else 0, i, start : start + block_size]
                i_given_j = factors[i if keep_children else 0, j, start : start + block_size]
                if i == j:
                    _fill_marginal_terms(x[i, :block_size], mixture, MEAN_X, VAR_X, i_terms)
                    fill_log_sum_exp(i_terms, component_count, log_i[:block_size])
                    for b in range(block_size):
                        i_given_j[b] += log_i[b] if observed[i, b] else LOG_ZERO
                    continue
                x_marginal, y_marginal = (
                    _get_marginal(components, offsets, attribute_count, i),
                    _get_marginal(components, offsets, attribute_count, j),
                )
                x_is_level, y_is_level = x_marginal[0, VAR_X] == 0, y_marginal[0, VAR_X] == 0
                # The original SWIF(r) has no categorical attributes, and its formula would make them independent.
                use_density_ratio = exact or x_is_level or y_is_level
                if not (x_is_level and y_is_level):
                    _fill_marginal_terms(x[i, :block_size], mixture, MEAN_X, VAR_X, i_terms)
                    _fill_marginal_terms(x[j, :block_size], mixture, MEAN_Y, VAR_Y, j_terms)
                    _fill_joint_terms(x[i, :block_size], x[j, :block_size], mixture, i_terms, joint_terms)
                if x_is_level and y_is_level:
                    _fill_level_log_frequencies(
                        x[i, :block_size],
                        x[j, :block_size],
                        mixture,
                        x_marginal,
                        y_marginal,
                        joint,
                        log_i,
                        log_j,
                    )
                elif use_density_ratio:
                    fill_log_sum_exp(joint_terms, component_count, joint[:block_size])
                    fill_log_sum_exp(i_terms, component_count, log_i[:block_size])
                    fill_log_sum_exp(j_terms, component_count, log_j[:block_size])
                else:  # mix the components' conditionals with the prior weights
                    for c in range(component_count):
                        log_weight = math.log(mixture[c, WEIGHT])
                        for b in range(block_size):
                            i_terms[c, b] = joint_terms[c, b] - i_terms[c, b] + log_weight
                            j_terms[c, b] = joint_terms[c, b] - j_terms[c, b] + log_weight
                    fill_log_sum_exp(i_terms, component_count, log_i[:block_size])
                    fill_log_sum_exp(j_terms, component_count, log_j[:block_size])
                for b in range(block_size):
                    both_observed = observed[i, b] * observed[j, b]
                    j_given_i[b] += both_observed * (joint[b] - log_i[b] if use_density_ratio else log_i[b])
                for b in range(block_size):
                    both_observed = observed[i, b] * observed[j, b]
                    i_given_j[b] += both_observed * (joint[b] - log_j[b] if use_density_ratio else log_j[b])


@compile_kernel
def compute_subset_likelihoods(factors: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of each row restricted to each attribute subset, of shape (subsets, rows).

    `factors`, of shape (attributes, attributes, rows), is from `add_log_factors`. `subsets` is a mask of shape
    (subsets, attributes); a superset of the preceding subset is computed incrementally. The result is 0 where all of
    a subset's attributes are missing.
    """
    attribute_count, _, row_count = factors.shape
    result = np.empty((len(subsets), row_count))
    block = np.empty((attribute_count, attribute_count, BLOCK_ROW_COUNT))
    terms, selected_terms = (
        np.empty((attribute_count, BLOCK_ROW_COUNT)),
        np.empty((attribute_count + 1, BLOCK_ROW_COUNT)),
    )
    for start in range(0, row_count, BLOCK_ROW_COUNT):
        block_size = min(BLOCK_ROW_COUNT, row_count - start)
        for i in range(attribute_count):
            for j in range(attribute_count):
                source = factors[i, j, start : start + block_size]
                for b in range(block_size):
                    block[i, j, b] = source[b]
        for s in range(len(subsets)):
            extends_previous = s > 0
            for i in range(attribute_count):
                extends_previous = extends_previous and (subsets[s, i] or not subsets[s - 1, i])
            if not extends_previous:
                terms[:] = 0.0
            for i in range(attribute_count):
                if subsets[s, i] and not (extends_previous and subsets[s - 1, i]):
                    for j in range(attribute_count):
                        for b in range(block_size):
                            terms[j, b] += block[i, j, b]
            term_count = 0
            for j in range(attribute_count):
                if subsets[s, j]:
                    for b in range(block_size):
                        selected_terms[term_count, b] = terms[j, b]
                    term_count += 1
            out = result[s, start : start + block_size]
            fill_log_sum_exp(selected_terms, term_count, out)
            for b in range(block_size):
                out[b] = out[b] if out[b] > LOG_ZERO / 2 else 0.0
    return result


@compile_kernel
def _fill_marginal_terms(
    x: np.ndarray, mixture: np.ndarray, mean_column: int, variance_column: int, terms: np.ndarray
) -> None:
    """Write log(weight * marginal density at `x`) of each component to `terms`."""
    for c in range(len(mixture)):
        centre = mixture[c, mean_column]
        if mixture[c, variance_column] == 0:  # categorical level
            log_normaliser = math.log(mixture[c, WEIGHT])
            for b in range(len(x)):
                terms[c, b] = log_normaliser if x[b] == centre else LOG_ZERO
            continue
        half_precision = 0.5 / mixture[c, variance_column]
        log_normaliser = math.log(mixture[c, WEIGHT] * math.sqrt(half_precision / math.pi))
        for b in range(len(x)):
            terms[c, b] = log_normaliser - half_precision * (x[b] - centre) ** 2


@compile_kernel
def _fill_joint_terms(
    x: np.ndarray, y: np.ndarray, mixture: np.ndarray, x_terms: np.ndarray, terms: np.ndarray
) -> None:
    """Write log(weight * joint density) of each component to `terms`: `x_terms` plus the log conditional of `y`."""
    for c in range(len(mixture)):
        mean_x, mean_y = mixture[c, MEAN_X], mixture[c, MEAN_Y]
        if mixture[c, VAR_Y] == 0:  # categorical level
            for b in range(len(x)):
                terms[c, b] = x_terms[c, b] if y[b] == mean_y else LOG_ZERO
            continue
        slope = mixture[c, COV] / mixture[c, VAR_X] if mixture[c, VAR_X] else 0.0
        half_precision = 0.5 / (mixture[c, VAR_Y] - slope * mixture[c, COV])
        log_normaliser = 0.5 * math.log(half_precision / math.pi)
        for b in range(len(x)):
            terms[c, b] = (
                x_terms[c, b]
                + log_normaliser
                - half_precision * (y[b] - mean_y - slope * (x[b] - mean_x)) ** 2
            )


@compile_kernel
def _get_marginal(components: np.ndarray, starts: np.ndarray, attribute_count: int, index: int) -> np.ndarray:
    pair_index = index * attribute_count - index * (index - 1) // 2
    return components[starts[pair_index] : starts[pair_index + 1]]


@compile_kernel
def distribute_remainder(cells: np.ndarray, axis: int, marginal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays of shape (levels,): each level's total weight, and its fraction of the remainder.

    `cells` are the listed combinations of two categories, and the remainder is 1 minus their total weight. `axis`
    is MEAN_X or MEAN_Y, and `marginal` is the mixture of that category. A level's fraction is proportional to the
    part of its marginal frequency that `cells` do not account for.
    """
    totals, fractions = np.zeros(len(marginal)), np.empty(len(marginal))
    remainder, fraction_sum = 1.0, 0.0
    for c in range(len(cells)):
        totals[int(cells[c, axis])] += cells[c, WEIGHT]
        remainder -= cells[c, WEIGHT]
    remainder = max(remainder, 1e-300)
    for level in range(len(marginal)):
        frequency = marginal[level, WEIGHT]
        fractions[level] = max(frequency - totals[level], MIN_REMAINDER_FRACTION * remainder * frequency)
        fraction_sum += fractions[level]
    for level in range(len(marginal)):
        fractions[level] /= fraction_sum
        totals[level] += remainder * fractions[level]
    return totals, fractions


@compile_kernel
def _fill_level_log_frequencies(
    x: np.ndarray,
    y: np.ndarray,
    cells: np.ndarray,
    x_marginal: np.ndarray,
    y_marginal: np.ndarray,
    joint: np.ndarray,
    log_x: np.ndarray,
    log_y: np.ndarray,
) -> None:
    """Write the joint and marginal log frequencies of two categorical columns to `joint`, `log_x` and `log_y`.

    `cells` are sorted by level. A combination has its listed weight, if any, plus its fraction of the remainder.
    """
    x_totals, x_fractions = distribute_remainder(cells, MEAN_X, x_marginal)
    y_totals, y_fractions = distribute_remainder(cells, MEAN_Y, y_marginal)
    x_count, y_count = len(x_marginal), len(y_marginal)
    codes, remainder = np.empty(len(cells), np.int64), 1.0
    for c in range(len(cells)):
        codes[c] = int(cells[c, MEAN_X]) * y_count + int(cells[c, MEAN_Y])
        remainder -= cells[c, WEIGHT]
    for b in range(len(x)):
        row, column = int(min(max(x[b], 0), x_count - 1)), int(min(max(y[b], 0), y_count - 1))
        code = row * y_count + column
        index = code if len(cells) == x_count * y_count else np.searchsorted(codes, code)
        joint[b] = max(remainder, 0.0) * x_fractions[row] * y_fractions[column]
        if index < len(cells) and codes[index] == code:
            joint[b] += cells[index, WEIGHT]
        log_x[b], log_y[b] = x_totals[row], y_totals[column]
    for b in range(len(x)):
        joint[b], log_x[b], log_y[b] = (
            compute_log(joint[b] + 1e-300),
            compute_log(log_x[b]),
            compute_log(log_y[b]),
        )
