import numpy as np
import pandas as pd
import pytest

from srsflow.kinds.unknown_class import detectors
from srsflow.kinds.unknown_class import kind as unknown_class
from srsflow.kinds.unknown_class.evaluate import build_result_tables, mask_random_cells
from srsflow.kinds.unknown_class.figures import plot_auc_by_split, plot_plane, plot_scores
from srsflow.kinds.unknown_class.names import DISTANCE_METHOD, SRSFLOW_METHODS
from srsflow.kinds.unknown_class.summary import build_summary
from srsflow.tables.training import read_dataset


@pytest.fixture(scope="module")
def wheat(root):
    return read_dataset(root / "resources/wheat/seeds.tsv", "variety")


def test_unknown_wheat_variety_is_detected(make_kind_settings, fit_kind, wheat, tmp_path):
    settings = make_kind_settings(unknown_class, repeats=2, unknown=["rosa"])
    tables = build_result_tables(
        wheat, *fit_kind(unknown_class, wheat, settings, tmp_path), tmp_path, settings
    )
    auc = tables["auc"].set_index("method")
    assert len(auc) == 10
    assert auc.loc[[*SRSFLOW_METHODS, DISTANCE_METHOD, "local outlier factor"], "mean"].min() > 0.9
    assert tables["sample_sizes"].query("unknown == 'Rosa'")["train"].tolist() == [35, 35, 0]
    assert tables["srs_tests"].query("compares == 'unknown with known'")["p"].max() < 1e-6
    assert tables["flagged"].set_index("rows_of")["flagged"]["known"] < 0.1
    masked_auc = tables["auc_missing"].set_index(["missing", "method"])["mean"]
    pd.testing.assert_series_equal(masked_auc[0.0], auc["mean"])
    assert masked_auc[0.3, "reliability"] > 0.9
    assert masked_auc[0.3, "SRS"] < masked_auc[0.0, "SRS"]
    assert "over 2 splits," in build_summary(tables)[0]


def test_mask_random_cells_masks_fraction_and_retains_one_value_per_row(make_gaussian_dataset):
    values = make_gaussian_dataset([2000], 8, missing=0.2).values
    missing_mask = mask_random_cells(values, 0.3, 0).isna()
    assert missing_mask.to_numpy().mean() == pytest.approx(1 - 0.8 * 0.7, abs=0.02)
    assert (mask_random_cells(values, 1, 0).notna().sum(axis=1) == 1).all()


def test_unknown_class_accepts_two_small_classes_with_missing_values(
    make_kind_settings, make_gaussian_dataset, fit_kind, tmp_path
):
    data, settings = (
        make_gaussian_dataset([20, 20], 3, shift=5, missing=0.15),
        make_kind_settings(unknown_class, repeats=1),
    )
    data.frame.loc[:5, data.attributes] = np.nan
    tables = build_result_tables(data, *fit_kind(unknown_class, data, settings, tmp_path), tmp_path, settings)
    mean = tables["auc"].set_index("method")["mean"]
    assert mean["SRS"].min() > 0.8
    assert mean["mixture of 20"].isna().all()  # more components than training rows
    assert tables["sample_sizes"]["without_values"].sum() > 0
    assert "100% of the known ones have no verdict" in " ".join(build_summary(tables))
    plots = [
        plot_scores(tables["points"], data.classes, 0.05),
        plot_plane(tables["points"], data.frame[["x0"]], data.classes, data.groups),
        plot_auc_by_split(tables["auc_splits"]),
    ]
    assert all(set(plot.data["unknown"]) == {"c0", "c1"} for plot in plots)


def test_elliptic_envelope_runs_on_first_splits_only_for_large_table(
    make_kind_settings, make_gaussian_dataset, fit_kind, monkeypatch, tmp_path
):
    monkeypatch.setattr(detectors, "LARGE_ENVELOPE_ROW_COUNT", 10)
    monkeypatch.setattr(detectors, "MAX_LARGE_ENVELOPE_SPLITS", 1)
    data, settings = (
        make_gaussian_dataset([50, 50], 2, shift=4),
        make_kind_settings(unknown_class, repeats=2, unknown=["c1"]),
    )
    tables = build_result_tables(data, *fit_kind(unknown_class, data, settings, tmp_path), tmp_path, settings)
    auc = tables["auc"].set_index("method")
    assert auc.loc[["elliptic envelope", "SRS"], "splits"].tolist() == [1, 2]
    assert auc.loc["elliptic envelope", "mean"] > 0.9
    assert tables["auc_missing"]["mean"].notna().all()
    assert len(plot_auc_by_split(tables["auc_splits"]).data)


def test_unknown_class_accepts_categorical_attributes(
    make_kind_settings, make_gaussian_dataset, fit_kind, categorise_attributes, tmp_path
):
    data, settings = (
        categorise_attributes(make_gaussian_dataset([60] * 3, 4, shift=4)),
        make_kind_settings(unknown_class, repeats=1),
    )
    tables = build_result_tables(data, *fit_kind(unknown_class, data, settings, tmp_path), tmp_path, settings)
    mean = tables["auc"].groupby("method")["mean"].mean()
    assert mean["reliability"] > 0.9
    assert mean["isolation forest"] > 0.5
    assert (
        plot_plane(tables["points"], data.frame[["x0", "x1"]], data.classes, data.groups)
        .figure.axes[0]
        .get_yticks()
        .size
        == 4
    )
