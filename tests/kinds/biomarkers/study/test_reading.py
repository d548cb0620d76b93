import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.kinds.biomarkers.study.feature_selection import FeatureMatrix
from srsflow.kinds.biomarkers.study.reading import SAMPLE_COLUMN, read_features
from srsflow.kinds.common.positive_class import infer_positive_class


def test_read_features_excludes_and_counts_quality_controls_and_blanks(read_frame, make_abundances):
    frame = make_abundances()
    frame.loc[:5, "status"] = ["QC", "QC", "pooled QC 2", "Blank", "", ""]
    data, _ = read_frame(frame, positive="Case")
    assert (data.classes, len(data.frame)) == (["control", "case"], 42)
    assert data.frame[SAMPLE_COLUMN][0] == "s6"
    assert "Left out 2 of the rows for having no" in data.notes[0]
    assert "Left out 4 of the rows for another class" in data.notes[1]


def test_read_features_excludes_labelled_quality_controls(read_frame, make_abundances):
    data, _ = read_frame(make_abundances().assign(SampleType=["Sample"] * 45 + ["QC"] * 3), positive="case")
    assert len(data.frame) == 45
    assert "Left out 3 of the rows for being quality controls, first row 47." in data.notes


def test_read_features_excludes_numeric_metadata_unless_listed(read_frame, make_abundances):
    frame = make_abundances(feature_count=2).assign(
        **{"Age (years)": np.linspace(20, 70, 48), "batch": [1, 2, 3] * 16}
    )
    data, _ = read_frame(frame, positive="case", ignore=["Batch"])
    assert data.attributes == ["m0", "m1"]
    assert "Took 'Age (years)' as metadata" in data.notes[-1]
    assert read_frame(frame, attributes=["m0", "Age (years)"])[0].attributes == ["m0", "Age (years)"]


def test_read_features_excludes_empty_sample(read_frame, make_abundances):
    frame = make_abundances()
    frame.iloc[3, 2:] = np.nan
    data, _ = read_frame(frame, positive="case")
    assert len(data.frame) == 47
    assert data.notes[-1] == "Left out 1 of the rows for having no values, first row 5."


def test_read_features_infers_positive_class(read_frame, make_abundances):
    data, _ = read_frame(make_abundances().drop(columns="id"))
    assert data.classes == ["control", "case"]
    assert "Took 'case' as the positive class" in data.notes[-1]
    assert data.frame[SAMPLE_COLUMN][0] == "row 2"


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        *(
            (name, "Cancer")
            for name in ("Healthy control", "HC", "CON", "NC", "sham", "vehicle", "No cancer")
        ),
        ("0", "1"),
        ("non-responder", "responder"),
        ("healthy", "not healthy"),
        ("normal", "abnormal"),
        ("HIV-", "HIV+"),
        ("reference", "case"),
    ],
)
def test_infer_positive_class_resolves_unambiguous_names(negative, positive):
    assert infer_positive_class(negative, positive) == infer_positive_class(positive, negative) == positive


@pytest.mark.parametrize(
    "names", ["A/B", "1/2", "male/female", "good control/poor control", "cancer/cirrhosis"]
)
def test_read_features_requires_positive_for_ambiguous_names(read_frame, make_abundances, names):
    with pytest.raises(InputError, match="Set `positive` to one of them"):
        read_frame(make_abundances().assign(status=names.split("/") * 24))


def test_read_features_treats_categories_and_batches_as_covariates(read_frame, make_abundances):
    frame = make_abundances(feature_count=2).assign(
        diet=["a", "b", "c"] * 16, batch=[1, 2, 3] * 16, stage=[1, 2, 3] * 16
    )
    data, _ = read_frame(frame, categorical=["stage"])
    assert (data.attributes, sorted(data.covariates)) == (["m0", "m1"], ["batch", "diet", "stage"])
    assert list(data.frame["diet"][:2]) == ["a", "b"]
    with pytest.raises(InputError, match="'diet' holds categories"):
        read_frame(frame, attributes=["m0", "diet"])


def test_paper_method_requires_classes_for_three_classes(read_frame, make_abundances):
    frame = make_abundances()
    frame.loc[:5, "status"] = "benign"
    with pytest.raises(InputError, match="List them under `classes`"):
        read_frame(frame, positive="case", method="paper")
    assert read_frame(frame, positive="case", classes=["case", "benign"])[0].classes == ["benign", "case"]
    with pytest.raises(InputError, match="Did you mean 'case'"):
        read_frame(frame, positive="cases")


def write_workbook(path, frame, names, labels):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"Name": names, "Label": labels}).to_excel(writer, sheet_name="Peak", index=False)
        frame.to_excel(writer, sheet_name="Data", index=False)
    return path


def test_read_features_applies_peak_names_and_excludes_metadata(tmp_path, make_abundances, make_settings):
    frame = make_abundances(feature_count=6).assign(
        age=np.linspace(20, 70, 48), status=[0, 1] * 22 + [3, 3, None, 4]
    )
    names, labels = list(frame.columns[2:8]), ["leucine", "leucine", None, "status", "urea", "drug"]
    path = write_workbook(tmp_path / "tidy.xlsx", frame, names, labels)
    data = read_features(path, make_settings(positive=1, ignore=["Drug"]))
    assert data.attributes == ["leucine (m0)", "leucine (m1)", "m2", "status (m3)", "urea"]
    assert (data.classes, len(data.frame)) == (["0", "1"], 44)
    assert (data.source_column_names["urea"], data.covariates) == ("m4", ["age"])
    np.testing.assert_allclose(data.values, frame.loc[:43, names[:5]])


def test_read_features_reports_peak_without_column(tmp_path, make_abundances, make_settings):
    path = write_workbook(tmp_path / "tidy.xlsx", make_abundances(), ["m0", "m99"], ["a", "b"])
    with pytest.raises(InputError, match=r"row 3, column 'Name' of sheet Peak: .* no column 'm99'"):
        read_features(path, make_settings())


@pytest.mark.parametrize(("scale", "log"), [("log2", np.log2), ("ln", np.log), ("log10", np.log10)])
def test_logarithms_give_expected_fold_change_only_with_explicit_scale(
    read_frame, make_abundances, scale, log
):
    frame, rows = make_abundances(), np.arange(48)
    expected = FeatureMatrix.build_from_dataset(*read_frame(frame)).compute_contrast(rows)
    frame.iloc[:, 2:] = log(frame.iloc[:, 2:])
    np.testing.assert_allclose(
        FeatureMatrix.build_from_dataset(*read_frame(frame, scale=scale)).compute_contrast(rows), expected
    )
    data, settings = read_frame(frame)
    assert not FeatureMatrix.build_from_dataset(data, settings).feature_filter.has_abundances
    assert "no fold change" in data.notes[-1]


def test_read_features_rejects_inconsistent_scale(read_frame, make_abundances):
    frame = make_abundances()
    with pytest.raises(InputError, match="not on the log10 scale"):
        read_frame(frame, scale="log10")
    frame.loc[:20, "m4"] = -1.5
    with pytest.raises(InputError, match="column 'm4' has many negative values"):
        read_frame(frame, scale="linear")


@pytest.mark.parametrize(
    ("name", "positives", "negatives", "features", "passing"),
    [("MTBLS404", 101, 83, 120, 31), ("MTBLS547", 46, 51, 42, 20), ("ST000369", 49, 31, 181, 9)],
)
def test_paper_workbooks_give_published_counts(
    outside, make_settings, name, positives, negatives, features, passing
):
    settings = make_settings(label="Class", positive=1)
    study = FeatureMatrix.build_from_dataset(
        read_features(outside / "data" / "metabolomics" / f"{name}.xlsx", settings), settings
    )
    assert (study.positive_mask.sum(), study.values.shape) == (positives, (positives + negatives, features))
    assert study.feature_filter.has_abundances
    assert study.select_panel(np.arange(positives + negatives)).passing_count == passing
