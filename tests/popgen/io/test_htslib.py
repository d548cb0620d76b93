import runpy
import warnings
from unittest.mock import Mock

import pytest

from srsflow.popgen.io.vcf import htslib
from srsflow.popgen.io.vcf.file import VcfFile


def test_import_changes_no_global_setting(monkeypatch):
    set_log_level = Mock()
    monkeypatch.setattr("cyvcf2.cyvcf2.set_htslib_log_level", set_log_level)
    expected_filters = list(warnings.filters)
    runpy.run_path(htslib.__file__)
    assert warnings.filters == expected_filters
    set_log_level.assert_not_called()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("writer_name", ["write_indexed_vcf", "write_bcf"])
def test_query_of_contig_without_records_is_silent_and_restores_filters(case, capfd, writer_name):
    reader = htslib.HtslibReader(getattr(case, writer_name)())
    expected_filters = list(warnings.filters)
    assert reader.find_first_position("2") == 0
    lines = reader.query_lines("1", 1)
    assert next(lines).startswith(f"1\t{case.position[0]}\t")
    assert warnings.filters == expected_filters
    assert capfd.readouterr().err == ""


def test_bcf_index_is_used_whatever_the_file_name(case):
    path, renamed = case.write_bcf(), case.directory / "renamed.vcf.gz"
    expected = case.compute_statistics(path, region="1:5000-9000").sites
    path.rename(renamed)
    path.with_name("case.bcf.csi").rename(f"{renamed}.csi")
    assert VcfFile(renamed).indexed
    assert case.compute_statistics(renamed, region="1:5000-9000").sites.equals(expected)
