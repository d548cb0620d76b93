import shutil

import pytest

from srsflow.tables.dataset import Dataset


@pytest.mark.slow
def test_angle_brackets_in_file_name_are_literal(srsflow, root, tmp_path):
    shutil.copy(root / "resources/wheat/seeds.tsv", tmp_path / "area <raw> >5.tsv")
    analysis = "{kind: classify, table: 'area <raw> >5.tsv', label: variety}"
    (tmp_path / "c.yaml").write_text(f"run: [mine]\nanalyses:\n  mine: {analysis}\n")
    srsflow(tmp_path, "run", "results/mine/data.parquet", "--cores", 1, "--configfile", "c.yaml")
    assert Dataset.read_parquet(tmp_path / "results/mine/data.parquet").source == "area <raw> >5.tsv"
