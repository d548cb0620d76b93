import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.statistics.scale import Scale


def generate_scores(count, seed=0):
    rng = np.random.default_rng(seed)
    daf = rng.integers(1, 201, count) / 200
    sites = pd.DataFrame({"daf": daf, "iHS": rng.normal(-3 * daf, 1 + daf), "iHH12": rng.random(count) / 1e4})
    return sites.assign(iHS=sites["iHS"].mask(rng.random(count) < 0.3))


def test_standardise_uses_selscan_bins_and_ignores_undefined_scores():
    sites = generate_scores(20_000)
    bins = [
        next((j for j in range(1, 101) if frequency < j * (1.0 / 100)), 100) for frequency in sites["daf"]
    ]
    grouped, z = sites["iHS"].groupby(bins), Scale.of(sites).standardise(sites)
    np.testing.assert_allclose(
        z["iHS_z"], (sites["iHS"] - grouped.transform("mean")) / grouped.transform("std")
    )
    np.testing.assert_allclose(z["iHH12_z"], (sites["iHH12"] - sites["iHH12"].mean()) / sites["iHH12"].std())


@pytest.mark.parametrize("count", [8, 300])
def test_standardise_defines_scores_in_sparse_bins(count):
    sites = generate_scores(count)
    z = Scale.of(sites).standardise(sites)["iHS_z"]
    assert (np.isnan(z) == sites["iHS"].isna()).all()
    assert np.nanstd(z) == pytest.approx(1, abs=0.15)
    if count == 300:
        assert abs(sites["daf"].corr(pd.Series(z))) < 0.15 < -sites["daf"].corr(sites["iHS"])


def test_equal_scores_give_no_infinite_z():
    sites = pd.DataFrame({"daf": [0.1] * 30 + [0.5] * 30, "Beta": [0.1] * 30 + [*range(30)], "Fst": 0.3})
    z = Scale.of(sites).standardise(sites)
    assert np.isfinite(z["Beta_z"]).all()
    assert np.isnan(z["Fst_z"]).all()


def test_scale_rejects_scores_of_another_mode():
    phased, unphased = generate_scores(100), generate_scores(100).assign(mode="unphased_polarised")
    assert Scale.of(unphased).standardise(unphased)
    with pytest.raises(InputError, match="for phased and polarised statistics, and these are unphased"):
        Scale.of(phased).standardise(unphased)
    with pytest.raises(InputError, match="for unphased"):
        Scale.of(unphased) + Scale.of(phased)


def test_pooling_is_exact_across_batches_and_serialisation(tmp_path):
    sites, new_sites = generate_scores(3000), generate_scores(100, seed=1)
    shuffled = sites.sample(frac=1, random_state=0)
    Scale.pool_scales(Scale.of(shuffled[start::7]) for start in range(7)).write_json(tmp_path / "scale.json")
    expected = Scale.of(sites).standardise(new_sites)
    np.testing.assert_equal(Scale.read_json(tmp_path / "scale.json").standardise(new_sites), expected)


@pytest.mark.parametrize(
    ("text", "message"), [("[1]", "not a reference"), ('{"format_version": 9}', "newer")]
)
def test_read_json_rejects_invalid_or_newer_file(tmp_path, text, message):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Scale.read_json(tmp_path / "other.json")
