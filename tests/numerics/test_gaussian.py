import numpy as np

from srsflow.numerics.gaussian import fit_gaussian, impute_missing_values


def test_impute_missing_values_returns_conditional_mean_of_fitted_gaussian():
    rng = np.random.default_rng(0)
    covariance = 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
    values = rng.multivariate_normal(np.arange(5), covariance, 3000)
    values[rng.random(values.shape) < 0.3] = np.nan
    mean, fitted_covariance = fit_gaussian(values, 1)
    np.testing.assert_allclose(fitted_covariance, covariance, atol=0.08)
    for row, actual in zip(
        values[:50], impute_missing_values(values[:50], mean, np.linalg.inv(fitted_covariance)), strict=True
    ):
        observed_mask = ~np.isnan(row)
        solution = np.linalg.solve(
            fitted_covariance[observed_mask][:, observed_mask], (row - mean)[observed_mask]
        )
        np.testing.assert_allclose(actual, mean + fitted_covariance[:, observed_mask] @ solution)
