"""Merge the peaks of both selection types into ranked regions, and compute their reliability and the scan's power."""

import numpy as np
import pandas as pd

from srsflow.model.estimators.swifr import SwifrClassifier
from srsflow.model.fitted_model import FittedModel
from srsflow.popgen.names import BALANCING_AGE_RANGE, NEUTRAL
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES, SWEEP_TYPE, compute_strength_range
from srsflow.popgen.scan.detection.significance import PeakSignificance, compute_q_values
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel

STRENGTH_BIN_COUNT = 5
MAX_COMPONENTS = 3
STRENGTH_ERROR_QUANTILES = (0.05, 0.5, 0.95)
STRENGTH_COLUMNS = ["selection_strength_low", "selection_strength", "selection_strength_high"]


def score_peaks(significance: PeakSignificance, rows: pd.DataFrame) -> np.ndarray:
    """Return -log10(p) under `significance` for `rows`, which has the columns `family` and `evidence`."""
    scores = np.empty(len(rows))
    for selection_type in SELECTION_TYPES:
        type_mask = (rows["family"] == selection_type.name).to_numpy()
        scores[type_mask] = significance.compute_scores(
            selection_type.name, rows["evidence"].to_numpy(float)[type_mask]
        )
    return scores


def calibrate_nulls(
    significance: PeakSignificance,
    peaks: pd.DataFrame,
    simulated: pd.DataFrame,
    genome_length: float,
    model_fits: bool,
) -> PeakSignificance:
    """Return `significance` rescaled to be no narrower than the `peaks` observed in `genome_length` bp.

    `simulated` is from `evaluate_replicates`. Unless `model_fits`, each null distribution is also inflated to match
    the genome's.
    """
    nulls = {}
    for name, null in significance.nulls.items():
        type_peaks = peaks[peaks["family"] == name].sort_values(["chrom", "peak"])
        evidence = type_peaks["evidence"].to_numpy()
        selected = simulated["evidence"][(simulated["family"] == name) & (simulated["class"] != NEUTRAL)]
        nulls[name] = null.calibrate_to_genome(
            evidence, _compute_exclusive_footprints(type_peaks), genome_length, selected.to_numpy()
        )
        if not model_fits:
            nulls[name] = nulls[name].inflate_to_genome(evidence, genome_length)
    return PeakSignificance(nulls)


def _compute_exclusive_footprints(peaks: pd.DataFrame) -> np.ndarray:
    """Return the footprint in bp of each of the sorted `peaks`, splitting overlaps between adjacent peaks."""
    previous, following = (
        peaks.groupby("chrom")[["peak", "reach_start", "reach_end"]].shift(step) for step in (1, -1)
    )
    start = np.fmax(
        peaks["reach_start"], np.minimum(previous["reach_end"], (previous["peak"] + peaks["peak"]) / 2)
    )
    end = np.fmin(
        peaks["reach_end"], np.maximum(following["reach_start"], (following["peak"] + peaks["peak"]) / 2)
    )
    return (end - start).to_numpy(float)


def rank_peaks(peaks: pd.DataFrame, significance: PeakSignificance, genome_length: float) -> pd.DataFrame:
    """Return `peaks` by descending score under `significance`, with p-values and q-values for `genome_length` bp.

    A peak in the footprint of a higher peak of the other selection type is secondary, and is dropped.
    """
    regions = peaks.assign(score=score_peaks(significance, peaks)).query("score >= 0")
    regions = regions.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    regions_by_type = [
        regions[regions["family"] == selection_type.name].reset_index() for selection_type in SELECTION_TYPES
    ]
    secondary_indices = []
    for weaker, stronger in (regions_by_type, regions_by_type[::-1]):
        pairs = weaker.merge(stronger, on="chrom", suffixes=("", "_other"))
        in_footprint = pairs["peak"].between(pairs["reach_start_other"], pairs["reach_end_other"])
        secondary_indices += pairs["index"][in_footprint & (pairs["index_other"] < pairs["index"])].tolist()
    regions = regions.drop(index=list(set(secondary_indices))).reset_index(drop=True)
    p_values = np.maximum(10 ** -regions["score"].to_numpy(), 1e-300)
    return regions.assign(
        p_value=p_values, q_value=compute_q_values(p_values, significance.tests_per_bp * genome_length)
    )


def compute_score_threshold(regions: pd.DataFrame, test_count: float, fdr: float) -> float:
    """Return the Benjamini-Hochberg score threshold at `fdr`, given the q-values of `regions` and `test_count`."""
    return float(-np.log10(fdr * min(max((regions["q_value"] <= fdr).sum(), 1) / test_count, 1)))


def add_reliability(regions: pd.DataFrame, simulated: pd.DataFrame, alpha: float, seed: int) -> pd.DataFrame:
    """Return `regions` with the columns `SRS`, `reliability` and `reliable` (reliability > `alpha`).

    SWIF(r) is trained with `seed` on the descriptors of the `simulated` replicates, and tests whether a region is
    typical of its class.
    """
    srs, reliability = np.full((2, len(regions)), np.nan)
    for selection_type in SELECTION_TYPES:
        names = list(selection_type.descriptors)
        type_mask, training = (
            (regions["family"] == selection_type.name).to_numpy(),
            simulated[simulated["family"] == selection_type.name],
        )
        if type_mask.any():
            model = SwifrClassifier(MAX_COMPONENTS, random_state=seed, n_jobs=1).fit(
                training[names], training["class"]
            )
            values = regions.loc[type_mask, names].astype(float)
            srs[type_mask] = model.score_samples(values)
            reliability[type_mask] = _compute_class_reliability(
                model.model_, values, regions["class"][type_mask]
            )
    reliable = pd.array(reliability > alpha, "boolean")
    reliable[np.isnan(reliability)] = pd.NA
    return regions.assign(SRS=srs, reliability=reliability, reliable=reliable)


def _compute_class_reliability(
    model: FittedModel, descriptors: pd.DataFrame, classes: pd.Series
) -> np.ndarray:
    """Return p-values for the detector's `classes`, which may differ from SWIF(r)'s predictions."""
    values = model.encode_matrix(descriptors)
    p_values, _ = model.compute_p_values(values, model.compute_scores(values, 1).conformity, 1)
    return p_values[pd.Index(model.classes).get_indexer(classes), np.arange(len(values))]


def add_strength_intervals(regions: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """Return `regions` with `selection_strength` corrected for bias, and the bounds of its 90% interval.

    The errors are those of the held-out `simulated` sweeps whose evidence is at least their median, because
    candidates have high evidence (split conformal prediction).
    """
    sweeps = simulated[(simulated["family"] == SWEEP_TYPE.name) & (simulated["class"] != NEUTRAL)]
    sweeps = sweeps.nlargest(-(-len(sweeps) // 2), "evidence")
    factors = np.quantile(
        sweeps["strength"] / sweeps["selection_strength"], STRENGTH_ERROR_QUANTILES, method="weibull"
    )
    estimates = regions["selection_strength"].astype(float)
    return regions.assign(
        **{name: (estimates * factor).round() for name, factor in zip(STRENGTH_COLUMNS, factors, strict=True)}
    )


def build_power_table(
    simulated: pd.DataFrame, significance: PeakSignificance, score_threshold: float, model: NeutralModel
) -> pd.DataFrame:
    """Return the fraction of held-out `simulated` replicates that are detected, by class and strength.

    Detection is a score of at least `score_threshold` under `significance`. `model` is the one that the replicates
    were simulated under.
    """
    tables = []
    for selection_type in SELECTION_TYPES:
        cases = simulated[(simulated["family"] == selection_type.name) & (simulated["class"] != NEUTRAL)]
        low, high = compute_strength_range(model) if selection_type is SWEEP_TYPE else BALANCING_AGE_RANGE
        edges = np.geomspace(low, high, STRENGTH_BIN_COUNT + 1).round()
        strength_bin = np.clip(np.searchsorted(edges, cases["strength"]) - 1, 0, STRENGTH_BIN_COUNT - 1)
        detected_mask = score_peaks(significance, cases) >= score_threshold
        rows = pd.DataFrame(
            {
                "class": pd.Categorical(cases["class"], selection_type.classes),
                "strength": "2Ns" if selection_type is SWEEP_TYPE else "age / N",
                "from": edges[strength_bin],
                "to": edges[strength_bin + 1],
                "found": detected_mask,
                "error": (
                    cases["error"]
                    * model.window_length
                    * selection_type.cells_per_bin
                    / SWEEP_TYPE.cells_per_bin
                )
                .where(detected_mask)
                .to_numpy(),
                "covered": cases["covered"].astype(float).where(detected_mask).to_numpy(),
            }
        )
        tables.append(
            rows.groupby(["class", "strength", "from", "to"], observed=True, as_index=False).agg(
                replicates=("found", "size"),
                power=("found", "mean"),
                median_error_bp=("error", "median"),
                interval_holds_site=("covered", "mean"),
            )
        )
    return pd.concat(tables, ignore_index=True).round({"median_error_bp": 0})
