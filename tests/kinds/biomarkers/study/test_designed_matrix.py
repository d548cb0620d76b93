from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from srsflow.errors import InputError
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.kinds.biomarkers.study.tuning import compute_class_auc

CASES = Path(__file__).parent / "cases" / "omics"
MARKERS = {f"f{index}" for index in range(20)}


def fit_all_rows(data, settings):
    matrix = DesignedMatrix.build_from_dataset(data, settings)
    return matrix, matrix.fit_study(np.arange(len(matrix.labels)))


def find_discoveries(matrix, fit):
    p_values = pd.Series(matrix.convert_to_contrast(fit).p_value, matrix.feature_names).dropna()
    return set(p_values.index[false_discovery_control(p_values) < 0.05])


@pytest.fixture
def read_case(make_settings):
    def read_and_fit(name, **overrides):
        settings = make_settings(label="dx", **overrides)
        return fit_all_rows(read_features(CASES / f"{name}.csv.gz", settings), settings)

    return read_and_fit


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, set()) for name in ("replicates", "depth", "age")),
        *((name, MARKERS) for name in ("paired", "drift", "three_classes")),
    ],
)
def test_discoveries_follow_the_design_without_settings(read_case, name, expected):
    assert find_discoveries(*read_case(name)) == expected


def test_unstable_features_are_removed(read_case):
    matrix, _ = read_case("drift")
    assert list(matrix.retained) == list(range(90))


def test_settings_override_the_automatic_choices(read_case):
    assert read_case("age", adjust_for=["Age"])[1].design.adjusted == ("age",)
    assert len(find_discoveries(*read_case("age", adjust_for=[]))) > 10
    assert len(find_discoveries(*read_case("depth", normalisation="none"))) > 50
    assert (
        read_case("drift", batch="none", quality_control={"max_rsd": 9, "max_d_ratio": 9})[0].batches is None
    )


def test_columns_that_restate_the_class_are_not_adjusted_for(read_frame, make_abundances):
    frame, rng = make_abundances(row_count=80), np.random.default_rng(0)
    case_mask = frame["status"] == "case"
    frame = frame.assign(
        stage=np.where(case_mask, rng.choice(["I", "II"], 80), "none"),
        referral=np.where(case_mask ^ (np.arange(80) < 2), "oncology", "screening"),
        tumour_size=case_mask * rng.lognormal(size=80).round(2),
        age=rng.normal(50 + 30 * case_mask, 5).round(1),
    )
    matrix, fit = fit_all_rows(*read_frame(frame, ignore=["stage", "referral", "tumour_size"]))
    assert fit.design.terms == ("age",)
    assert set(matrix.layout.restating) == {"stage", "referral", "tumour_size"}


def test_confounded_batch_is_reported_and_not_aligned(read_frame, make_abundances):
    matrix, fit = fit_all_rows(*read_frame(make_abundances().assign(batch=["a", "b"] * 24)))
    assert "'batch' is confounded with the class" in fit.design.describe_model()
    np.testing.assert_array_equal(matrix.correct_abundances(fit, matrix.retained), matrix.values)


def test_feature_that_is_absent_from_one_class_is_discovered(read_frame, make_abundances):
    frame = make_abundances(marker_count=0)
    frame.loc[frame["status"] == "control", "m3"] = 0
    matrix, fit = fit_all_rows(*read_frame(frame))
    assert find_discoveries(matrix, fit) == {"m3"}
    assert list(matrix.select_panel(fit.rows, 1).column_indices) == [3]


def test_workbook_quality_measures_remove_features(tmp_path, make_abundances, make_settings):
    frame = make_abundances(feature_count=4)
    peaks = {"Name": ["m3", "m2", "m1", "m0"], "Perc_missing": [0, 40, 0, 0], "QC_RSD": [5, 8, 12, 35]}
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        pd.DataFrame(peaks).to_excel(writer, sheet_name="Peak", index=False)
        frame.to_excel(writer, sheet_name="Data", index=False)
    matrix, _ = fit_all_rows(read_features(tmp_path / "t.xlsx", make_settings()), make_settings())
    assert matrix.layout.removal_reasons == ["rsd", "", "missing", ""]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"adjust_for": ["weigth"]}, "has no column 'weigth'"),
        ({"batch": "status"}, "the label 'status' cannot be"),
        ({"run_order": "id"}, "the run order 'id' is not a number in 48 of the rows"),
        ({"method": "paper", "batch": "id"}, "needs `method: design`"),
    ],
)
def test_invalid_design_settings_are_rejected(read_frame, make_abundances, overrides, message):
    with pytest.raises(InputError, match=message):
        read_frame(make_abundances(), **overrides)


@pytest.mark.parametrize("has_qcs", [True, False])
def test_labels_that_follow_only_the_batch_give_chance_performance(read_frame, make_study, has_qcs):
    areas = []
    for seed in range(6):
        frame = make_study(seed=seed, effect=0, case_fractions=(0.25, 0.5, 0.75), has_qcs=has_qcs)
        matrix, _ = fit_all_rows(*read_frame(frame))
        for test_mask in np.arange(len(matrix.labels)) % 3 == np.arange(3)[:, None]:
            path = matrix.fit_path(np.flatnonzero(~test_mask), [10])
            scores = path.discriminants[10].compute_scores(path.candidates.X[test_mask])
            areas.append(compute_class_auc(matrix.labels[test_mask], scores))
    assert np.mean(areas) == pytest.approx(0.5, abs=0.07)  # about 2.5 standard errors


def test_panel_is_independent_of_held_out_classes(read_frame, make_study):
    frame, rows = make_study(has_qcs=False), np.flatnonzero(np.arange(90) % 5)
    changed = frame.copy()
    changed.loc[::5, "status"] = np.random.default_rng(0).permutation(frame["status"][::5])
    first, second = (
        fit_all_rows(*read_frame(table))[0].select_panel(rows, 8).X for table in (frame, changed)
    )
    np.testing.assert_array_equal(first, second)
