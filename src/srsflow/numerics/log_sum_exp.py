"""Vectorised log-sum-exp kernels. Rows are the last axis of every array."""

import numpy as np

from srsflow.numerics.vector_math import compile_kernel, compute_exp, compute_log

LOG_ZERO = -1e300  # finite substitute for log 0, so that differences are never NaN
BLOCK_ROW_COUNT = 128


@compile_kernel
def compute_log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Return the log-sum-exp over the first axis of `terms` (terms, rows), of shape (rows,)."""
    term_count, row_count = terms.shape
    result, block = np.empty(row_count), np.empty((term_count + 1, BLOCK_ROW_COUNT))
    for start in range(0, row_count, BLOCK_ROW_COUNT):
        out = result[start : start + BLOCK_ROW_COUNT]
        for c in range(term_count):
            source = terms[c, start : start + BLOCK_ROW_COUNT]
            for b in range(len(out)):
                block[c, b] = source[b]
        fill_log_sum_exp(block, term_count, out)
    return result


@compile_kernel
def fill_log_sum_exp(terms: np.ndarray, term_count: int, out: np.ndarray) -> None:
    """Write the log-sum-exp of `terms[:term_count]` to `out`. `terms[term_count]` is overwritten as scratch space."""
    for b in range(len(out)):
        out[b] = terms[0, b] if term_count else LOG_ZERO
    if term_count < 2:
        return
    for c in range(1, term_count):
        for b in range(len(out)):
            out[b] = terms[c, b] if terms[c, b] > out[b] else out[b]
    total = terms[term_count]
    total[:] = 0.0
    for c in range(term_count):
        for b in range(len(out)):
            total[b] += compute_exp(terms[c, b] - out[b])
    for b in range(len(out)):
        out[b] += compute_log(total[b])
