"""Rank regions without a neutral model, by the empirical ranks of the detector and of the model-free statistics."""

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from srsflow.popgen.names import HARD_SWEEP, PARTIAL_SWEEP
from srsflow.popgen.scan.detection.selection_types import BALANCING_TYPE, SWEEP_TYPE
from srsflow.popgen.scan.detection.window_scores import HAPLOTYPE_STATISTICS, SMOOTHING_WEIGHTS

MAX_MATCH_DISTANCE = 3  # windows between a peak and the detector's region that describes it


def compute_selected_fraction(windows: pd.DataFrame) -> float:
    """Return the fraction of the accessible bp of `windows` (from `scan_contigs`) where a sweep has log odds > 0."""
    return float(np.average(windows[SWEEP_TYPE.name] > 0, weights=windows["accessible_bp"]))


def combine_window_scores(windows: pd.DataFrame, window_scores: pd.DataFrame) -> pd.DataFrame:
    """Return `windows` (from `scan_contigs`) with the columns `combined` and `class`.

    `combined` is the -log10 of the detector's upper-tail rank plus the mean of that of each of `window_scores` (from
    `compute_window_scores`), as in Fisher's method. It is NaN where no base nearby is accessible. `class` is a hard
    sweep where diversity has the most extreme rank, and otherwise a partial one.
    """
    accessible = windows.groupby("chrom", sort=False)["accessible_bp"].transform(
        maximum_filter1d, len(SMOOTHING_WEIGHTS)
    )
    scores = window_scores.assign(detector=windows[SWEEP_TYPE.name])[accessible > 0]
    log_ranks = -np.log10(scores.rank(ascending=False, pct=True)).reindex(windows.index)
    is_complete = log_ranks["diversity"] > log_ranks[list(HAPLOTYPE_STATISTICS)].max(axis=1)
    return windows.assign(
        combined=log_ranks["detector"] + log_ranks[window_scores.columns].mean(axis=1),
        **{"class": np.where(is_complete, HARD_SWEEP, PARTIAL_SWEEP)},
    )


def find_combined_peaks(windows: pd.DataFrame, regions: pd.DataFrame, window_length: float) -> pd.DataFrame:
    """Return a region for each local maximum of `combined` in `windows`, which are `window_length` bp long.

    Where the detector's `regions` have a sweep at the same locus, its row is used. Its interval is limited, since a
    detector that was trained on a wrong model can spread it over a whole contig.
    """
    combined = windows["combined"].fillna(-1)
    by_contig = combined.groupby(windows["chrom"], sort=False)
    is_maximum = combined == by_contig.transform(maximum_filter1d, 2 * SWEEP_TYPE.min_peak_distance + 1)
    is_rising = combined > by_contig.shift(fill_value=-1)  # the first window of a plateau
    peaks = windows[is_maximum & is_rising].rename(columns={"pos": "peak"})[
        ["chrom", "peak", "class", "combined"]
    ]
    limits = windows.groupby("chrom")["pos"].agg(["min", "max"]).loc[peaks["chrom"]].set_axis(peaks.index)
    peaks = peaks.assign(
        start=(
            np.maximum(peaks["peak"] - MAX_MATCH_DISTANCE * window_length, limits["min"] - window_length // 2)
        )
        .clip(1)
        .astype(int),
        end=np.minimum(peaks["peak"] + MAX_MATCH_DISTANCE * window_length, limits["max"]).astype(int),
        family=SWEEP_TYPE.name,
    )
    sweeps = regions[regions["family"] == SWEEP_TYPE.name]
    matches = _match_nearest(peaks, sweeps, MAX_MATCH_DISTANCE * window_length)
    matched = regions.loc[matches.dropna().astype(int)].assign(
        combined=peaks["combined"][matches.notna()].to_numpy()
    )
    max_radius = round(2 * MAX_MATCH_DISTANCE * window_length)
    matched = matched.assign(
        start=np.maximum(matched["start"], matched["peak"] - max_radius),
        end=np.minimum(matched["end"], matched["peak"] + max_radius),
    )
    return pd.concat([matched, peaks[matches.isna()]], ignore_index=True)


def _match_nearest(peaks: pd.DataFrame, others: pd.DataFrame, max_distance: float) -> pd.Series:
    """For each of `peaks`, the index label of the nearest of `others` within `max_distance` bp, or NaN."""
    left, right = (
        table[["chrom", "peak"]]
        .astype({"chrom": str, "peak": float})
        .reset_index(names=name)
        .sort_values("peak")
        for table, name in ((peaks, "peak_label"), (others, "other_label"))
    )
    pairs = pd.merge_asof(
        left, right, on="peak", by="chrom", tolerance=float(max_distance), direction="nearest"
    )
    return pairs.set_index("peak_label")["other_label"].reindex(peaks.index)


def rank_empirically(
    peaks: pd.DataFrame,
    regions: pd.DataFrame,
    candidate_count: int,
    windows: pd.DataFrame,
    window_length: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the ranked regions, and `windows` with scores on the same scale.

    The first `candidate_count` of the detector's `regions` stay first, and keep their p-values and q-values. Then come
    `peaks` (from `find_combined_peaks`) and the detector's balancing regions, at the ratio of their FDR weights. The
    score is -log10 of the fraction of regions that rank as high. `window_length` is in bp.
    """
    candidates, others = regions[:candidate_count], regions[candidate_count:]
    is_distinct = _match_nearest(peaks, candidates, SWEEP_TYPE.min_peak_distance * window_length).isna()
    groups = [
        (SWEEP_TYPE, peaks[is_distinct], "combined", "combined"),
        (BALANCING_TYPE, others[others["family"] == BALANCING_TYPE.name], "evidence", BALANCING_TYPE.name),
    ]
    remaining = pd.concat(
        [
            rows.assign(order=rows[key].rank(ascending=False, method="first") / kind.fdr_weight)
            for kind, rows, key, _ in groups
        ]
    )
    remaining = remaining.sort_values("order", kind="stable").assign(p_value=np.nan, q_value=np.nan)
    ranked = pd.concat([candidates, remaining], ignore_index=True)
    fractions = np.arange(1, len(ranked) + 1) / (len(ranked) + 1)
    ranked = ranked.assign(score=-np.log10(fractions), percentile=(100 * (1 - fractions)).round(2))
    scores = {}
    for kind, _, key, column in groups:
        rows = ranked[candidate_count:][lambda table, name=kind.name: table["family"] == name][::-1]
        scores[kind.name] = np.interp(windows[column], rows[key], rows["score"], left=0) if len(rows) else 0.0
    return ranked, windows.assign(**scores).drop(columns=["combined", "class"])
