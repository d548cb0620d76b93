import numpy as np
import pandas as pd
import pytest
from scipy import stats

from srsflow.numerics.association import compute_chi_squared

LEVEL_COUNTS = [(2, 2), (2, 5), (4, 3)]


def generate_codes(level_counts, seed):
    """Only even codes occur, so the contingency table has empty rows and columns."""
    return 2 * np.random.default_rng(seed).integers(level_counts, size=(40, 2)).T


@pytest.mark.parametrize("correction", [False, True])
@pytest.mark.parametrize("level_counts", LEVEL_COUNTS)
def test_chi_squared_matches_scipy(level_counts, correction):
    for seed in range(5):
        codes = generate_codes(level_counts, seed)
        expected = stats.chi2_contingency(pd.crosstab(*codes), correction=correction)
        actual = compute_chi_squared(*codes, continuity_correction=correction)
        assert actual == pytest.approx((expected.statistic, expected.dof))
