"""Moderated tests of the class in every feature, following the design of the study.

Class differences are estimated within subjects, between subject means, or both. Each stratum has its own
moderated variance for each feature, so no correlation is assumed to be common to the features. With both strata,
the estimates are weighted by precision, with Meier's correction. The degrees of freedom are the strata's weighted
harmonic mean: Satterthwaite's give p-values below 0.001 about twice too often when there are few pairs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc
from scipy.stats import false_discovery_control, rankdata

from srsflow.errors import InputError
from srsflow.numerics.design import Design, Stratum, build_design, encode_categories
from srsflow.numerics.least_squares import (
    PIVOT_TOLERANCE,
    NormalEquations,
    build_equations,
    eliminate_columns,
)
from srsflow.numerics.missing import average_groups, compute_mean
from srsflow.numerics.moderation import moderate_variances

CHUNK_CELLS = 1 << 17  # of the features that are fitted together, to stay in the CPU cache
MAX_FREEDOM = 1e12  # stands for infinity in the F distribution


@dataclass(frozen=True)
class ClassTest:
    """Results by feature. All are NaN where a feature is constant or no class difference is estimable."""

    effects: np.ndarray  # (classes - 1, features): each class minus the first; NaN unless all are estimable
    statistic: np.ndarray  # moderated t for two classes, F for more
    freedom: np.ndarray  # denominator degrees of freedom, including the prior's
    p_value: np.ndarray

    def compute_q_values(self) -> np.ndarray:
        """Benjamini-Hochberg q-values among the features that have a p-value."""
        tested, q_value = ~np.isnan(self.p_value), np.full(len(self.p_value), np.nan)
        q_value[tested] = false_discovery_control(self.p_value[tested])
        return q_value


class _StratumFit(NamedTuple):
    information: np.ndarray  # (contrasts, contrasts, features), for unit variance
    score: np.ndarray  # (contrasts, features)
    variance: np.ndarray
    freedom: np.ndarray


def fit_linear_model(values: np.ndarray, design: Design, *, trend: bool = False) -> ClassTest:
    """Test the class in each column of `values` (rows of `design`, features), usually logarithms. NaN is missing.

    `trend` lets the prior variance depend on the feature's mean, as counts need.
    """
    values = np.asarray(values, dtype=float)
    if values.ndim != 2 or len(values) != len(design.labels) or not values.shape[1]:
        raise InputError(
            f"`values` has shape {values.shape}, but needs {len(design.labels)} rows and a column."
        )
    abundance = values.mean(axis=0)
    if len(incomplete := np.flatnonzero(~np.isfinite(abundance))):
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise InputError(
                f"`values` is infinite in column index {infinite.argmax()}. Use NaN for missing."
            )
        abundance[incomplete] = compute_mean(values[:, incomplete])
    contrast_count = len(design.classes) - 1
    cell_means = _average_rows(values, design.cells)
    fits = []
    if design.within:
        fits.append(_fit_stratum(cell_means, design.within, contrast_count))
    if design.between:
        fits.append(_fit_between(values, cell_means, design, design.between, fits[0] if fits else None))
    with np.errstate(divide="ignore", invalid="ignore"):
        return _combine_strata(
            [_moderate_stratum(fit, abundance if trend else None, contrast_count) for fit in fits]
        )


def compute_association(
    covariate: np.ndarray, labels: np.ndarray, subjects: np.ndarray | None = None
) -> float:
    """The p-value of a covariate's association with the class, with subjects as the units; 1 if it is untestable.

    Numbers are tested by rank. Categories are tested level by level, with Bonferroni's correction.
    """
    covariate, design = np.asarray(covariate), build_design(labels, subjects)
    if covariate.dtype.kind in "iuf":
        columns = [rankdata(covariate, nan_policy="omit")]
    else:
        codes = encode_categories(covariate)
        levels = range(int(codes.max() == 1), codes.max() + 1)
        columns = [np.where(codes < 0, np.nan, codes == level) for level in levels]
    p_values = [fit_linear_model(column[:, None], design).p_value[0] * len(columns) for column in columns]
    return float(np.nanmin([1, *p_values]))


def _average_rows(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values if groups.max() + 1 == len(groups) else average_groups(values, groups)


def _fit_between(
    values: np.ndarray, cell_means: np.ndarray, design: Design, stratum: Stratum, within: _StratumFit | None
) -> _StratumFit:
    """Means of unequal numbers of observations are weighted by the feature's own variance components."""
    means, contrast_count = _average_rows(cell_means, design.cell_subjects), len(design.classes) - 1
    fit = _fit_stratum(means, stratum, contrast_count)
    observations, subjects = (
        (cell_means, design.cell_subjects) if within else (values, design.cell_subjects[design.cells])
    )
    if np.ptp(np.bincount(subjects)) == 0:
        return fit
    counts = (np.arange(len(means))[:, None] == subjects).astype(float) @ ~np.isnan(observations)
    with np.errstate(divide="ignore", invalid="ignore"):
        if within:
            noise = within.variance
        else:
            noise = np.nansum((values - means[subjects]) ** 2, axis=0) / np.maximum(counts - 1, 0).sum(axis=0)
        inverse_counts = np.where(counts > 0, 1 / counts, np.nan)
        typical = compute_mean(inverse_counts)
        noise_fraction = np.nan_to_num(np.clip(noise * typical / fit.variance, 0, 1))
        weights = 1 / (1 - noise_fraction + noise_fraction * inverse_counts / typical)
    return _fit_stratum(means, stratum, contrast_count, np.nan_to_num(weights))


def _fit_stratum(
    values: np.ndarray, stratum: Stratum, contrast_count: int, weights: np.ndarray | None = None
) -> _StratumFit:
    width = max(CHUNK_CELLS // max(len(values), stratum.matrix.shape[1] ** 2), 64)
    chunks = [slice(start, start + width) for start in range(0, values.shape[1], width)]
    fits = [
        _fit_chunk(values[:, chunk], stratum, contrast_count, None if weights is None else weights[:, chunk])
        for chunk in chunks
    ]
    return _StratumFit(*(np.concatenate(parts, axis=-1) for parts in zip(*fits, strict=True)))


def _fit_chunk(
    values: np.ndarray, stratum: Stratum, contrast_count: int, weights: np.ndarray | None
) -> _StratumFit:
    matrix, blocks = stratum.matrix, stratum.blocks
    values = values - np.fmin.reduce(values)  # makes a constant feature exactly 0
    weights = np.ones((len(values), 1)) if weights is None else weights
    if np.isnan(values.sum()):
        weights, values = weights * ~np.isnan(values), np.fmax(values, 0)
    xx, xy, total = build_equations(matrix, values, weights)

    # Absorb the intercepts of the blocks. The columns of `matrix` are centred in them, for equal weights.
    membership = (np.arange(blocks.max() + 1)[:, None] == blocks).astype(float)
    block_weights = membership @ weights
    inverse = (block_weights > 0) / np.where(block_weights > 0, block_weights, 1)
    value_sums = membership @ (values if weights.shape[1] == 1 and (weights == 1).all() else values * weights)
    if (weights != 1).any():
        column_sums = (matrix.T[:, None, :] * membership) @ weights
        xx = xx - np.einsum("ibf,jbf->ijf", column_sums * inverse, column_sums)
        xy = xy - np.einsum("ibf,bf->if", column_sums, value_sums * inverse)
    yy = total - np.einsum("bf,bf->f", value_sums * inverse, value_sums)

    tolerance = PIVOT_TOLERANCE * len(values)
    adjusted, rank = eliminate_columns(
        NormalEquations(xx, xy, yy), matrix.shape[1] - contrast_count, tolerance
    )
    residual, class_rank = eliminate_columns(adjusted, contrast_count, tolerance)
    freedom = (weights > 0).sum(axis=0) - (block_weights > 0).sum(axis=0) - rank - class_rank
    varies = adjusted.yy > 1e-12 * total
    variance = np.maximum(residual.yy, 1e-14 * total) / np.where(varies & (freedom > 0), freedom, np.nan)
    informative = varies & (class_rank > 0)
    return _StratumFit(adjusted.xx * informative, adjusted.xy * informative, variance, freedom * varies)


def _moderate_stratum(fit: _StratumFit, abundance: np.ndarray | None, contrast_count: int) -> _StratumFit:
    """As in limma, the degrees of freedom of t, but not of F, are limited to their sum over the features."""
    variance, prior_freedom = moderate_variances(fit.variance, fit.freedom, abundance)
    freedom = np.minimum(
        fit.freedom + prior_freedom, fit.freedom.sum() if contrast_count == 1 else MAX_FREEDOM
    )
    return fit._replace(variance=np.nan_to_num(variance, nan=np.inf), freedom=np.maximum(freedom, 1e-9))


def _combine_strata(fits: list[_StratumFit]) -> ClassTest:
    information = np.sum([fit.information / fit.variance for fit in fits], axis=0)
    score = np.sum([fit.score / fit.variance for fit in fits], axis=0)
    contrast_count, feature_count = score.shape
    scale = np.trace(information)
    equations = NormalEquations(information, score, np.zeros(feature_count))
    residual, rank = eliminate_columns(equations, contrast_count, PIVOT_TOLERANCE * scale)
    f_statistic, freedom = np.abs(residual.yy) / np.where(rank > 0, rank, np.nan), fits[0].freedom
    if contrast_count == 1:
        covariance = 1 / information
    else:
        ridge = np.where(rank < contrast_count, PIVOT_TOLERANCE * scale + (scale == 0), 0)
        covariance = np.linalg.inv(information.T + ridge[:, None, None] * np.eye(contrast_count)).T
    if len(fits) > 1:
        projections = [np.einsum("ijf,jkf->ikf", covariance, fit.information / fit.variance) for fit in fits]
        rank_fractions = np.array([np.trace(projection) for projection in projections]) / rank
        squares = (
            np.array([np.einsum("ijf,jif->f", projection, projection) for projection in projections]) / rank
        )
        freedoms = np.array([fit.freedom for fit in fits])
        f_statistic = f_statistic / (1 + 4 * (np.maximum(rank_fractions - squares, 0) / freedoms).sum(axis=0))
        freedom = 1 / (np.maximum(rank_fractions, 0) / freedoms).sum(axis=0)
    effects = np.where(rank == contrast_count, np.einsum("ijf,jf->if", covariance, score), np.nan)
    statistic = np.sign(score[0]) * np.sqrt(f_statistic) if contrast_count == 1 else f_statistic
    return ClassTest(
        effects, statistic, np.where(rank > 0, freedom, np.nan), fdtrc(rank, freedom, f_statistic)
    )
