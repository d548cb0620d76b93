import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.scan.detection import ranking


def test_overlapping_footprints_are_counted_once():
    row_count = [("1", 50, 0, 100), ("1", 90, 0, 130), ("1", 500, 450, 520), ("2", 10, 0, 100)]
    peaks = pd.DataFrame(row_count, columns=["chrom", "peak", "reach_start", "reach_end"])
    assert list(ranking._compute_exclusive_footprints(peaks)) == [70, 60, 70, 100]


def test_strength_intervals_correct_bias_and_cover_nine_in_ten():
    rng = np.random.default_rng(1)
    strengths = np.exp(rng.uniform(5, 8, 4000))
    estimates = strengths * rng.lognormal(0.3, 0.5, 4000)
    sweeps = pd.DataFrame(
        {"strength": strengths, "selection_strength": estimates, "evidence": rng.random(4000)}
    )
    sweeps = sweeps.assign(family="sweeps", **{"class": "hard_sweep"})
    regions = ranking.add_strength_intervals(sweeps[:2000], sweeps[2000:])
    is_covered = regions["strength"].between(
        regions["selection_strength_low"], regions["selection_strength_high"]
    )
    assert is_covered.mean() == pytest.approx(0.9, abs=0.03)
    assert (regions["selection_strength"] / regions["strength"]).median() == pytest.approx(1, abs=0.07)
