import pandas as pd
import pytest

from srsflow.kinds.classify.settings import Settings
from srsflow.report.results import AnalysisResults
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table


@pytest.fixture
def make_results(tmp_path):
    def write_results(tables, settings=None, label="a", **dataset_fields):
        frame = pd.DataFrame({"id": ["patient-17", "patient-18"], "x": [1.0, 2.0], "class": [label, "b"]})
        directory = tmp_path / "mine"
        Dataset(frame, ["x"], "class", [label, "b"], **dataset_fields).write_parquet(
            directory / "data.parquet"
        )
        output_paths = [directory / "tables" / f"{stem}.tsv" for stem in tables]
        for path, table in zip(output_paths, tables.values(), strict=True):
            write_table(pd.DataFrame(table), path)
        return AnalysisResults(
            "mine",
            Settings(kind="classify", seed=1, **{"label": "class", "table": "t.csv"} | (settings or {})),
            directory / "data.parquet",
            output_paths,
        )

    return write_results
