import json

import pandas as pd
import pyarrow.parquet as pq

from srsflow.tables.dataset import Dataset


def test_parquet_round_trip_preserves_metadata_and_level_order(tmp_path):
    cohort = pd.Categorical(["mismatched", "matched", "mismatched"], ["absent", "matched", "mismatched"])
    frame = pd.DataFrame({"x": [1.0, None, 3.0], "class": list("aba"), "cohort": cohort})
    Dataset(frame, ["x"], "class", ["b", "a"], restricted=True, notes=["one"]).write_parquet(
        tmp_path / "data.parquet"
    )
    loaded = Dataset.read_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(loaded.frame, frame)
    assert (loaded.classes, loaded.restricted, loaded.notes) == (["b", "a"], True, ["one"])


def test_write_parquet_writes_fixed_keys(tmp_path):
    Dataset(pd.DataFrame({"x": [1.0], "y": ["a"]}), ["x"], "y", ["a"]).write_parquet(
        tmp_path / "data.parquet"
    )
    assert list(json.loads(pq.read_schema(tmp_path / "data.parquet").metadata[b"srsflow"])) == [
        *(
            "attributes",
            "label",
            "classes",
            "group",
            "source",
            "stand_in",
            "restricted",
            "simulated",
            "notes",
        ),
        *("missing_codes", "limits", "file_names", "covariates", "annotations"),
    ]
