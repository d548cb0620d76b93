"""The vectorisable exp and log against numpy."""

import numba
import numpy as np

from srsflow.numerics import vector_math


def test_compute_exp_and_compute_log_have_double_precision():
    evaluate = numba.njit(lambda x: [(vector_math.compute_exp(-v), vector_math.compute_log(v)) for v in x])
    x = np.geomspace(1e-12, 299, 5000)
    np.testing.assert_allclose(evaluate(x), np.c_[np.exp(-x), np.log(x)], rtol=1e-13)
