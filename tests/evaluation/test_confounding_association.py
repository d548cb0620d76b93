"""The confounding table's association measure against scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from srsflow.evaluation.confounding import _compute_association

LEVEL_COUNTS = [(2, 2), (2, 5), (4, 3)]


def generate_codes(level_counts, seed):
    """Only even codes occur, so the contingency table has empty rows and columns."""
    return 2 * np.random.default_rng(seed).integers(level_counts, size=(40, 2)).T


@pytest.mark.parametrize("level_counts", LEVEL_COUNTS)
def test_confounding_association_matches_scipy(level_counts):
    codes = generate_codes(level_counts, 0)
    counts = pd.crosstab(*codes).to_numpy()
    expected = stats.contingency.association(counts), stats.chi2_contingency(counts).pvalue
    assert _compute_association(*codes, None, np.arange(40)) == pytest.approx(expected)
