import numpy as np
import pandas as pd
import pytest

from srsflow.kinds.selection_scan.regions.model_selection import NeutralFitReport
from srsflow.kinds.selection_scan.regions.tables import add_detector_check
from srsflow.popgen.scan.detection.empirical_ranking import (
    combine_window_scores,
    find_combined_peaks,
    rank_empirically,
)
from srsflow.popgen.scan.detection.window_scores import compute_window_scores

WINDOW_LENGTH = 1000


@pytest.fixture
def windows():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "chrom": np.repeat(["a", "b", "c"], 200),
            "pos": np.tile(np.arange(200) * WINDOW_LENGTH + 500, 3),
            "accessible_bp": WINDOW_LENGTH,
            "diversity": rng.uniform(0.8, 1.2, 600),
            "sweeps": rng.normal(size=600),
            "balance": rng.normal(size=600),
        }
    )


@pytest.fixture
def sites():
    columns = {
        name: values
        for name, values in zip(
            ("iHS", "nSL", "iHH12"), np.random.default_rng(2).normal(size=(3, 6000)), strict=True
        )
    }
    return pd.DataFrame(
        {"chrom": np.repeat(["a", "b", "c"], 2000), "pos": np.tile(np.arange(2000) * 100 + 50, 3)} | columns
    )


def test_window_score_is_weighted_mean_within_contig(windows, sites):
    local = sites[(sites["chrom"] == "b") & (sites["pos"] < 3000)]
    weights = np.repeat([3, 2, 1], 10)
    expected = (weights @ local["iHS"] ** 2 + 20 * (sites["iHS"] ** 2).mean()) / (weights.sum() + 20)
    assert compute_window_scores(sites, windows)["iHS"][200] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("candidate_count", [0, 1])
def test_sweep_that_only_plain_statistics_show_ranks_after_candidates(windows, sites, candidate_count):
    sites.loc[(sites["chrom"] == "b") & sites["pos"].between(97_000, 103_000), ["iHS", "nSL", "iHH12"]] += 4
    windows.loc[300, "sweeps"] = 1.5
    windows.loc[410:500, ["accessible_bp", "diversity", "sweeps"]] = 0, np.nan, 9  # a gap
    regions = pd.DataFrame(
        {
            "chrom": "a",
            "peak": [20_500, 150_000],
            "family": ["sweeps", "balance"],
            "evidence": 1.0,
            "q_value": [0.01, 0.9],
        }
    )
    regions = regions.assign(start=1, end=200_000)
    windows = combine_window_scores(windows, compute_window_scores(sites, windows))
    peaks = find_combined_peaks(windows, regions, WINDOW_LENGTH)
    ranked, scored = rank_empirically(peaks, regions, candidate_count, windows, WINDOW_LENGTH)
    outside_gap = ranked[(ranked["chrom"] != "c")]
    top = outside_gap.iloc[candidate_count]
    assert (top["chrom"], top["class"]) == ("b", "partial_sweep")
    assert top["start"] < 100_000 < top["end"]
    assert ranked["q_value"].count() == candidate_count
    assert ranked["percentile"].is_monotonic_decreasing
    assert (ranked["family"] == "balance").sum() == 1
    assert not ranked["peak"][ranked["chrom"] == "c"].between(13_000, 98_000).any()
    assert scored["sweeps"][295:305].max() == pytest.approx(top["score"])


@pytest.mark.parametrize(
    ("shift", "has_sufficient_data", "expected"),
    [(-1, True, [True]), (2, True, [True, False]), (2, False, [True])],
)
def test_detector_that_favours_sweeps_everywhere_fails_a_check(windows, shift, has_sufficient_data, expected):
    report = NeutralFitReport(has_sufficient_data=has_sufficient_data, fit_checks={"fits": [True]})
    actual = add_detector_check(report, windows.assign(sweeps=windows["sweeps"] + shift))
    assert actual.fit_checks["fits"] == expected
