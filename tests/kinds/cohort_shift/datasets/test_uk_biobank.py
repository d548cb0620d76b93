import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.kinds.cohort_shift.datasets.hba1c import compute_egfr
from srsflow.kinds.cohort_shift.datasets.uk_biobank import read_uk_biobank

NAN = np.nan
EIDS = [4100001, 4100002, 4100003, 4100004, 4100005, 4100006]
# By field, visit and reading.
EXPORT = {
    (31, None, None): [0, 1, 1, 0, 1, 0],
    (21000, 0, None): [1001, 4002, -3, 3001, 1, 2002],
    (21003, 0, None): [50, 60, 45, 55, 66, 41],
    (30750, 0, None): [48.1, 42, 30, 48, NAN, 60],
    (30750, 1, None): [30, 60, 60, 60, 60, 30],
    (21001, 0, None): [31.25, 22, 25, 28, 24, 35],
    (21001, 2, None): [1, 2, 3, 4, 5, 6],
    (4080, 0, 0): [140, NAN, NAN, 120, 130, 150],
    (4080, 0, 1): [144, 118, NAN, 122, 130, 152],
    (93, 0, 0): [99, NAN, 135, NAN, NAN, NAN],
    (30700, 0, None): [61.88, 88.4, 70, 90, 100, 50],
    (210010, 0, None): ["a", "b, c", "d", "e", "f", "g"],
}
LABELS = {
    31: ["Female", "Male", "Male", "Female", "Male", "Female"],
    21000: ["British", "African", "Prefer not to answer", "Indian", "White", "White and Black African"],
}


def format_rap_column(field, visit, reading):
    return f"p{field}" + f"_i{visit}" * (visit is not None) + f"_a{reading}" * (reading is not None)


COLUMN_FORMATS = {
    "eid": lambda field, visit, reading: f"{field}-{visit or 0}.{reading or 0}",
    "f.eid": lambda field, visit, reading: f"f.{field}.{visit or 0}.{reading or 0}",
    "EID": format_rap_column,
    "participant.eid": lambda *key: f"participant.{format_rap_column(*key)}",
}


def write_export(directory, identifier="eid", labels=False, change=None):
    columns = {
        COLUMN_FORMATS[identifier](*key): LABELS.get(key[0], values) if labels else values
        for key, values in EXPORT.items()
    }
    is_tab_separated = identifier == "f.eid"
    frame = pd.DataFrame({identifier: EIDS} | columns | (change or {}))
    frame.to_csv(
        directory / "ukb.csv",
        sep="\t" if is_tab_separated else ",",
        na_rep="NA" * is_tab_separated,
        index=False,
    )
    return directory / "ukb.csv"


def standardise_labelled_rows(values):
    return ((np.array(values) - np.mean(values)) / np.std(values, ddof=1))[[0, 1, 2, 5]]


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("identifier", COLUMN_FORMATS)
def test_read_uk_biobank_accepts_every_column_format(tmp_path, identifier, labels):
    participants = read_uk_biobank(write_export(tmp_path, identifier, labels))
    table = participants.table
    assert table.columns == ["HbA1c", "sex", "ancestry", "BMI", "SBP", "eGFR"]
    assert list(table.get_strings("HbA1c")) == ["Elevated", "Normal", "Normal", "Elevated"]
    assert list(table.get_strings("sex")) == ["Female", "Male", "Male", "Female"]
    assert list(table.get_strings("ancestry")) == ["White", "Black", "", "Mixed"]
    np.testing.assert_allclose(
        table.numbers(["BMI"]).ravel(), standardise_labelled_rows(EXPORT[21001, 0, None])
    )
    np.testing.assert_allclose(
        table.numbers(["SBP"]).ravel(), standardise_labelled_rows([142, 118, 135, 121, 130, 151])
    )
    assert "1 were left out for having no HbA1c, and 1 for a value between" in participants.notes[0]
    assert not participants.is_substitute


def test_read_uk_biobank_rejects_title_headers_with_remedy(tmp_path):
    (tmp_path / "ukb.csv").write_text(
        "Participant ID,Sex,Glycated haemoglobin (HbA1c) | Instance 0\n1,Male,40\n"
    )
    with pytest.raises(InputError, match="header style FIELD-NAME"):
        read_uk_biobank(tmp_path / "ukb.csv")


def test_compute_egfr_matches_ckd_epi_2021():
    creatinine, age = np.meshgrid([0.5, 0.7, 0.8, 0.9, 2.0], [20, 70])
    for sex, kappa, alpha, factor in (("Female", 0.7, -0.241, 1.012), ("Male", 0.9, -0.302, 1)):
        frame = pd.DataFrame({"creatinine": creatinine.ravel(), "age": age.ravel(), "sex": sex})
        expected = [
            142 * min(s / kappa, 1) ** alpha * max(s / kappa, 1) ** -1.2 * 0.9938**years * factor
            for s, years, _ in frame.to_numpy()
        ]
        np.testing.assert_allclose(compute_egfr(frame["creatinine"], frame["age"], frame["sex"]), expected)


def test_read_uk_biobank_applies_withdrawal_and_ancestry_files(tmp_path):
    (tmp_path / "w.csv").write_bytes(b"\xef\xbb\xbf4100001\r\n\r\n9999999\r\n")
    (tmp_path / "a.txt").write_text("FID eid Ancestry\n1 4100003 AFR\n2 4100002 EUR\n")
    participants = read_uk_biobank(write_export(tmp_path), tmp_path / "w.csv", tmp_path / "a.txt")
    assert list(participants.table.get_strings("ancestry")) == ["EUR", "AFR", ""]
    assert participants.notes[0].startswith("Left out 1 of the participants")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"21001-0.0": [1, "secret", 3, 4, 5, 6]}, "row 3, column '21001-0.0': the value is not a number"),
        ({"31-0.0": [0, 1, "secret", 0, 1, 0]}, "row 4, column '31-0.0': the value is not a code"),
        ({"eid": EIDS[:5] + EIDS[:1]}, "row 7, column 'eid': the identifier is in an earlier row"),
    ],
)
def test_errors_contain_cell_location_but_not_value(tmp_path, change, message):
    with pytest.raises(InputError, match=message) as error:
        read_uk_biobank(write_export(tmp_path, change=change))
    assert "secret" not in str(error.value)
    assert "41000" not in str(error.value)


def test_read_uk_biobank_rejects_malformed_files_without_quoting_them(tmp_path):
    (other := tmp_path / "other.csv").write_text("4100001,EUR\n4100002,AFR\n")
    export = write_export(tmp_path)
    for files in ([other], [export, other], [export, None, other]):
        with pytest.raises(InputError, match=r"other\.csv") as error:
            read_uk_biobank(*files)
        assert "41000" not in str(error.value)
