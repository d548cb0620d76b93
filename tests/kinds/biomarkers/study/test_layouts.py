"""The same study in the file layouts of different programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.kinds.biomarkers.study.feature_selection import FeatureMatrix
from srsflow.kinds.biomarkers.study.reading import SAMPLE_COLUMN, read_features
from srsflow.kinds.biomarkers.study.scale import find_undetected_zero_columns
from srsflow.tables.samples import stream_samples
from srsflow.tables.training import read_dataset

CASES = Path(__file__).with_name("cases")
REFERENCE_TABLE = pd.read_csv(CASES / "control-name/in.csv", index_col=0)
MZMINE = CASES / "samples-in-columns/mzmine_quant.csv"
FOLD_CHANGES = [0.846, 1.295, 1.015]


@pytest.fixture
def read_study(make_settings):
    def read_and_contrast(path, **overrides):
        settings = make_settings(label="Label", **overrides)
        data = read_features(path, settings)
        return data, FeatureMatrix.build_from_dataset(data, settings).compute_contrast(
            np.arange(len(data.frame))
        )

    return read_and_contrast


@pytest.fixture
def labels(tmp_path):
    """A label file with a batch column, in a different row order than the table."""
    frame = REFERENCE_TABLE[["Label"]].assign(batch=[1, 2, 3] * 20).sample(frac=1, random_state=0)
    frame.rename(index="{}.mzML".format).to_csv(tmp_path / "labels.csv")
    return str(tmp_path / "labels.csv")


def assert_matches_reference(path, data, contrast):
    assert data.values.shape == (60, 12)
    np.testing.assert_allclose(contrast.effect[:3], FOLD_CHANGES, atol=5e-4)
    (new,) = stream_samples(path, data.attributes, columns=data.attributes)
    np.testing.assert_array_equal(new.numbers(data.attributes), data.values)


@pytest.mark.parametrize("case", ["control-name", "samples-in-columns", "repeated-names"])
def test_read_features_gives_expected_fold_changes(read_study, case):
    data, contrast = read_study(CASES / case / "in.csv")
    assert_matches_reference(CASES / case / "in.csv", data, contrast)
    assert data.frame[SAMPLE_COLUMN][0] == "S00"
    if case == "repeated-names":
        assert data.attributes[:3] == ["Citric acid (1)", "met1", "Citric acid (2)"]


@pytest.mark.parametrize("layout", ["no corner", "numbered classes", "two label rows", "workbook"])
def test_read_features_transposes_samples_in_columns(read_study, tmp_path, layout):
    frame, path = REFERENCE_TABLE.copy(), tmp_path / "t"
    if layout == "numbered classes":
        frame["Label"] = (frame["Label"] == "Cancer").astype(int)
    if layout == "two label rows":
        frame.insert(0, "Batch", ["x", "y", "z"] * 20)
    if layout == "workbook":
        frame.T.to_excel(path := tmp_path / "t.xlsx", index_label="Sample")
    else:
        frame.T.to_csv(path, index_label="" if layout == "no corner" else "Sample")
    assert_matches_reference(path, *read_study(path))
    assert read_dataset(path, "Label").values.shape == (60, 12)


def test_read_features_reports_invalid_cell_in_file_coordinates(read_study, tmp_path):
    frame = REFERENCE_TABLE.T
    frame.loc["met3", "S04"] = "x"
    frame.to_csv(tmp_path / "t.csv", index_label="Sample")
    with pytest.raises(InputError, match="column 6, row 'met3': 'x' is not a number"):
        read_study(tmp_path / "t.csv")


def test_read_features_requires_label_file_for_mzmine(read_study, labels):
    with pytest.raises(InputError, match=r"samples are in columns.*another file.*`labels`"):
        read_study(MZMINE)
    data, contrast = read_study(MZMINE, labels=labels)
    assert_matches_reference(MZMINE, data, contrast)
    assert (data.attributes[0], data.covariates) == ("1/363.7854mz/5.09min", ["batch"])


@pytest.mark.parametrize("layout", ["samples in rows", "matrix", "R matrix", "annotated"])
def test_read_features_joins_label_file(read_study, labels, tmp_path, layout):
    values, path = REFERENCE_TABLE.drop(columns="Label"), tmp_path / "t.tsv"
    frame = values if layout == "samples in rows" else values.T
    if layout == "annotated":
        frame.insert(0, "Description", [f"gene {name}" for name in frame.index])
    frame.to_csv(path, sep="\t", index_label=False if layout == "R matrix" else "name")
    assert_matches_reference(path, *read_study(path, labels=labels))


def test_read_features_counts_unmatched_samples(read_study, labels):
    frame = pd.read_csv(labels)
    frame.replace({"S00.mzML": "other"}).to_csv(labels, index=False)
    data, _ = read_study(MZMINE, labels=labels)
    assert len(data.frame) == 59
    assert "Left out 1 of the columns for not being in labels.csv, first column 4." in data.notes
    assert any(note.startswith("Left out 1 of the rows of labels.csv") for note in data.notes)
    pd.concat([frame, frame[:1]]).to_csv(labels, index=False)
    with pytest.raises(InputError, match="row 62, column 'Sample': this sample is in an earlier row"):
        read_study(MZMINE, labels=labels)
    frame.assign(Sample="x" + frame["Sample"]).to_csv(labels, index=False)
    with pytest.raises(InputError, match="Spell the names alike"):
        read_study(MZMINE, labels=labels)


def test_read_features_masks_zeros_among_logarithms(read_study):
    data, contrast = read_study(CASES / "logged-zeros/in.csv")
    np.testing.assert_allclose(contrast.p_value[:3], [1.1e-5, 2.6e-11, 3.6e-8], rtol=0.05)
    assert data.missing_codes["met0"] == ["0"]
    assert read_study(CASES / "logged-zeros/in.csv", missing=["not 0"])[0].values["met0"].min() == 0


def test_find_undetected_zero_columns_skips_log_counts_and_class_specific_features():
    rng = np.random.default_rng(0)
    assert not find_undetected_zero_columns(np.log2(1 + rng.poisson(rng.uniform(1, 5, 200), (40, 200)))).any()
    logs = rng.normal(14, 1, (40, 2))
    logs[:4, 0], logs[:20, 1] = 0, 0
    assert find_undetected_zero_columns(logs).tolist() == [True, False]


@pytest.mark.parametrize("scale", ["auto", "linear"])
def test_read_features_reports_negative_abundance(read_study, scale):
    data, contrast = read_study(CASES / "one-negative/in.csv", scale=scale)
    (row, column), *_ = np.argwhere(data.values < 0)
    assert f"-3.2 in row {row + 2}, for 'met{column}'" in data.notes[-1]
    np.testing.assert_allclose(contrast.effect[:3], FOLD_CHANGES, atol=5e-4)
