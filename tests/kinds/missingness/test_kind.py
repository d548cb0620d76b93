import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.kinds.missingness import kind as missingness
from srsflow.kinds.missingness.evaluate import build_result_tables
from srsflow.kinds.missingness.summary import build_summary


def test_noise_units_shift_srs_and_only_real_attributes_affect_accuracy(
    make_kind_settings, make_gaussian_dataset, fit_kind, tmp_path
):
    settings = make_kind_settings(missingness, folds=2, lose=[["X0", "x1"]])
    data = missingness.add_noise(make_gaussian_dataset([150, 100], 5, shift=2), settings)
    tables = build_result_tables(
        data, fit_kind(missingness, data, settings, tmp_path)[0], settings, tmp_path, 1
    )
    change = tables["contrasts"].query("`class` == '(all)'").set_index("measure")["difference"]
    assert change["SRS_rescaled"] - change["SRS"] == pytest.approx(np.log10(1 * 5 * 15 / 0.1**3))
    assert change["accuracy"] < -0.05
    assert abs(change["reliability"]) < 0.1
    costs = tables["costs"].set_index("lost")
    assert costs.index[0] == "x0 + x1"
    assert costs["balanced_accuracy"].iloc[0] == pytest.approx(0.5, abs=0.1)
    assert costs["loss"][["x2", "x3", "x4"]].abs().max() < 0.03
    assert "reverses" in build_summary(tables)[0]


def test_add_noise_prefers_complete_rows_and_counts_excluded_rows(make_kind_settings, make_gaussian_dataset):
    settings = make_kind_settings(missingness)
    mostly_complete, sparse = (
        missingness.add_noise(make_gaussian_dataset([60, 60], 6, missing=m), settings) for m in (0.03, 0.3)
    )
    assert mostly_complete.values.notna().all(axis=None)
    assert f"Left out {120 - len(mostly_complete.frame)} of 120 rows" in mostly_complete.notes[0]
    assert "Used incomplete rows" in sparse.notes[0]
    assert (
        len(
            missingness.get_noise_attributes(
                missingness.add_noise(make_gaussian_dataset([9, 9], 2), settings)
            )
        )
        == 1
    )
    with pytest.raises(InputError, match="has one attribute"):
        missingness.add_noise(make_gaussian_dataset([9, 9], 1), settings)


def test_missingness_accepts_categorical_attributes(
    make_kind_settings, make_gaussian_dataset, fit_kind, categorise_attributes, tmp_path
):
    data = categorise_attributes(make_gaussian_dataset([60] * 3, 4, shift=4))
    settings = make_kind_settings(missingness, folds=2)
    noisy = missingness.add_noise(data, settings)
    split, _ = fit_kind(missingness, noisy, settings, tmp_path)
    costs = build_result_tables(noisy, split, settings, tmp_path, 1)["costs"]
    assert set(costs["lost"][:2]) == {"x0", "x1"}
