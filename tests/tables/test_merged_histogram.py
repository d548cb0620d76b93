import numpy as np
import pytest

from srsflow.tables.disclosure_control import compute_merged_histogram


@pytest.mark.parametrize("count", [5, 9, 23, 400])
def test_compute_merged_histogram_counts_all_values_in_bins_of_at_least_five(count):
    values = np.random.default_rng(count).standard_cauchy(count)
    bins = compute_merged_histogram(values, np.linspace(-4, 4, 31))
    assert bins["people"].sum() == count
    assert bins["people"].min() >= 5
    edges = [*bins["from"], 4]
    assert bins["people"].tolist() == np.histogram(values.clip(-4, 4), edges)[0].tolist()
