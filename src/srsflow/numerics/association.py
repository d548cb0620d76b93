"""Model-free measures of association between a column and the class."""

import numpy as np


def compute_chi_squared(
    codes: np.ndarray, labels: np.ndarray, *, continuity_correction: bool = False
) -> tuple[float, int]:
    """Return Pearson's statistic and its degrees of freedom, for `codes` and `labels`: (rows,) integers from 0.

    `continuity_correction` applies Yates's correction if there is one degree of freedom.
    """
    if not len(codes):
        return 0.0, 0
    counts = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    deviations, degrees_of_freedom = np.abs(counts - expected), (counts.shape[0] - 1) * (counts.shape[1] - 1)
    if continuity_correction and degrees_of_freedom == 1:
        deviations = np.maximum(deviations - 0.5, 0)
    return float((deviations**2 / expected).sum()), degrees_of_freedom


def compute_attribute_importance(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return positive weights that sum to 1, for the univariate association of each attribute with `labels`.

    `values` has shape (rows, attributes). The measure is the chi-squared statistic of an attribute's quintiles in
    excess of its degrees of freedom.
    """
    excess_statistics = np.zeros(values.shape[1])
    for j, column in enumerate(values.T):
        observed_mask = ~np.isnan(column)
        quintiles = (
            np.searchsorted(np.sort(column[observed_mask]), column[observed_mask])
            * 5
            // max(observed_mask.sum(), 1)
        )
        statistic, degrees_of_freedom = compute_chi_squared(quintiles, labels[observed_mask])
        excess_statistics[j] = max(statistic - degrees_of_freedom, 0)
    weights = excess_statistics + excess_statistics.mean() / 4 + 1e-9
    return weights / weights.sum()
