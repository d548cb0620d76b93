from srsflow.workflow.vcf_dependencies import list_vcf_dependencies


def test_list_vcf_dependencies_omits_downloaded_index_for_existing_vcf(tmp_path):
    vcf = tmp_path / "1000g" / "chr7_CFTR_1Mb.allvariants.vcf.gz"
    assert list_vcf_dependencies([str(vcf)], "info", str(tmp_path)) == [f"{vcf}.tbi"]
    vcf.parent.mkdir()
    vcf.touch()
    assert list_vcf_dependencies([str(vcf)], "info", str(tmp_path)) == []
