import gzip

import pytest

from srsflow.errors import InputError
from srsflow.kinds.cohort_shift.datasets.hba1c import ATTRIBUTES
from srsflow.kinds.cohort_shift.datasets.nhanes import read_cdc_files, read_extract
from srsflow.workflow.downloads import load_download_catalogue


def count_strata(participants):
    return participants.table.cells.to_pandas().value_counts(["HbA1c", "sex", "ancestry"])


def test_read_extract_returns_expected_columns_and_counts(root):
    participants = read_extract(root / "resources/nhanes/nhanes_2017_2018.tsv")
    assert participants.table.columns[3:] == ["BMI", "DBP", "SBP", "HDL", "Cholesterol"]
    assert len(participants.table) == 4825
    assert count_strata(participants)["Elevated", "Female", "Black"] == 107
    assert participants.is_substitute
    assert "self-reported" in participants.source


def test_read_cdc_files_returns_all_attributes_in_consistent_units(outside):
    files = [outside / "data" / name for name in load_download_catalogue() if name.startswith("nhanes/")]
    assert len(files) == 68
    participants = read_cdc_files(files)
    assert participants.table.columns[3:] == list(ATTRIBUTES)
    assert count_strata(participants)["Elevated", "Male", "White"] == 791
    assert count_strata(participants)["Normal"].sum() == 15_039 + 16_382
    # CRP changed its unit: the early and late cycles must be on one scale.
    crp = participants.table.cells["CRP"].to_pandas()
    assert abs(crp[:10_000].mean() - crp[-8_000:].mean()) < 0.1


def test_read_cdc_files_rejects_html_error_page(tmp_path):
    (path := tmp_path / "GHB_J.xpt.gz").write_bytes(gzip.compress(b"<html>Page not found</html>"))
    with pytest.raises(InputError, match=r"GHB_J\.xpt\.gz is not a complete SAS transport file"):
        read_cdc_files([path])
