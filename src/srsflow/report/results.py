"""The outputs of a completed analysis, as input to the claims and the report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.tables.dataset import Dataset
from srsflow.tables.results import read_result_table


@dataclass(frozen=True)
class AnalysisResults:
    name: str
    settings: AnalysisSettings
    dataset_path: Path
    output_paths: list[
        Path
    ]  # of this run only: the directories may also hold stale files from earlier settings

    @cached_property
    def data(self) -> Dataset:
        return Dataset.read_parquet(self.dataset_path)

    def read_table(self, stem: str) -> pd.DataFrame | None:
        """Read tables/`stem`.tsv, or return None if this run did not write it."""
        path = self.dataset_path.parent / "tables" / f"{stem}.tsv"
        return read_result_table(path) if path in self.output_paths else None


def collect_results(analyses: dict[str, AnalysisSettings], files: list[str]) -> list[AnalysisResults]:
    """Group a run's output `files`, which include each `<name>/data.parquet`, by the names in `analyses`."""
    paths = list(dict.fromkeys(map(Path, files)))
    dataset_paths = {path.parent.name: path for path in paths if path.name == "data.parquet"}
    return [
        AnalysisResults(
            name,
            settings,
            dataset_paths[name],
            [path for path in paths if dataset_paths[name].parent in path.parents],
        )
        for name, settings in analyses.items()
    ]
