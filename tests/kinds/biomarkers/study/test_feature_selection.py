import numpy as np
import pytest
from scipy import stats

from srsflow.errors import InputError
from srsflow.kinds.biomarkers.study.feature_selection import FALLBACK_FEATURE_COUNT, UnivariateFilter

PAPER_FILTER = UnivariateFilter(scale="linear", log2_fold_change=0.5, p_value=0.05, max_features=50)
POSITIVE = np.arange(40) % 2 == 1
ROWS = np.arange(30)


def make_values_with_zeros_and_nans(seed, feature_count=25):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(5, 1, (40, feature_count))
    values[POSITIVE, :4] *= 5
    values[rng.random(values.shape) < 0.1] = 0
    values[rng.random(values.shape) < 0.1] = np.nan
    return values


@pytest.mark.parametrize("seed", range(3))
def test_compute_contrast_matches_scipy_with_missing_values_and_zeros(seed):
    values = make_values_with_zeros_and_nans(seed, 1500)  # more than one block
    cases, controls = values[ROWS][POSITIVE[ROWS]], values[ROWS][~POSITIVE[ROWS]]
    contrast = PAPER_FILTER.compute_contrast(values, ROWS, POSITIVE)
    expected = stats.ttest_ind(cases[:, -100:], controls[:, -100:], nan_policy="omit")
    np.testing.assert_allclose(contrast.p_value[-100:], expected.pvalue)
    np.testing.assert_allclose(
        contrast.effect, np.log2(np.nanmean(cases, axis=0) / np.nanmean(controls, axis=0))
    )


def test_select_panel_skips_untestable_features_and_selects_class_specific_ones():
    values = make_values_with_zeros_and_nans(0)
    values[:, 5], values[:, 6], values[POSITIVE, 7], values[~POSITIVE, 8] = 0.1, np.nan, np.nan, 0
    contrast, panel = (
        PAPER_FILTER.compute_contrast(values, ROWS, POSITIVE),
        PAPER_FILTER.select_panel(values, ROWS, POSITIVE),
    )
    assert np.isnan(contrast.p_value[5:8]).all()
    assert contrast.effect[8] == np.inf
    assert {5, 6, 7, 8} & set(panel.column_indices) == {8}
    scaled = panel.X
    assert np.isfinite(scaled).all()
    np.testing.assert_allclose([scaled[ROWS].mean(axis=0) + 1, scaled[ROWS].std(axis=0)], 1, atol=0.01)


def test_select_panel_is_independent_of_non_training_rows():
    values, changed = make_values_with_zeros_and_nans(1), make_values_with_zeros_and_nans(1)
    changed[30:] = make_values_with_zeros_and_nans(2)[30:] / 1000
    first, second = (PAPER_FILTER.select_panel(table, ROWS, POSITIVE).X[ROWS] for table in (values, changed))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("level", "max_features", "expected_count"), [(1e-30, 50, FALLBACK_FEATURE_COUNT), (1, 3, 3)]
)
def test_select_panel_uses_lowest_p_values_if_none_or_too_many_pass(level, max_features, expected_count):
    values, feature_filter = (
        make_values_with_zeros_and_nans(0),
        UnivariateFilter("linear", 0, level, max_features),
    )
    lowest = np.argsort(feature_filter.compute_contrast(values, ROWS, POSITIVE).p_value)[:expected_count]
    assert set(feature_filter.select_panel(values, ROWS, POSITIVE).column_indices) == set(lowest)


def test_select_panel_raises_without_testable_feature():
    with pytest.raises(InputError, match="No feature varies"):
        PAPER_FILTER.select_panel(np.ones((40, 3)), ROWS, POSITIVE)
