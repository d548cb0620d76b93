import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.evaluation.leakage import check_label_leakage, compute_split_groups, validate_split
from srsflow.evaluation.splits import build_split_table
from srsflow.numerics.duplicates import compute_duplicate_codes
from srsflow.tables.dataset import Dataset


def make_dataset(row_count=60, group=None, **columns):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 3)), columns=list("xyz")).assign(
        **columns
    )
    attributes = list(frame.columns)
    frame = frame.assign(label=np.resize(["a", "b"], row_count), family=np.arange(row_count) // 4)
    return Dataset(frame, attributes, "label", ["a", "b"], group, "t.csv")


def test_split_groups_merge_duplicates_but_not_coincidental_matches():
    data = make_dataset(group="family")
    data.frame.loc[59, ["x", "y", "z"]] = data.frame.loc[0, ["x", "y", "z"]]
    split_groups = compute_split_groups(data)
    assert split_groups[1] == split_groups[58] != split_groups[5]
    discrete_values = np.random.default_rng(0).integers(5, size=(500, 3)).astype(float)
    assert len(set(compute_duplicate_codes(discrete_values))) == 500


def test_validate_split_detects_shared_rows_groups_and_duplicates(caplog):
    rows = np.arange(60)
    valid_split = build_split_table({"one": {"train": rows < 32, "test": rows >= 32}, "two": {"train": rows}})
    validate_split(make_dataset(group="family"), valid_split)
    with pytest.raises(InputError, match="2 rows are in both"):
        validate_split(make_dataset(), build_split_table({"one": {"train": rows < 32, "test": rows >= 30}}))
    with pytest.raises(InputError, match="1 groups of 'family'"):
        validate_split(
            make_dataset(group="family"), build_split_table({"one": {"train": rows < 30, "test": rows >= 30}})
        )
    assert not caplog.text
    validate_split(make_dataset().select_rows(rows % 50), valid_split)
    assert "10 test rows have an exact copy" in caplog.text


def test_check_label_leakage_detects_label_copy_and_perfect_separation(caplog):
    with pytest.raises(InputError, match="'code' copies the label"):
        check_label_leakage(make_dataset(code=np.resize([7, 3, 7, np.nan, 7, 3], 60)))
    check_label_leakage(make_dataset(constant=1.0, dose=np.arange(60) % 2 + np.linspace(0, 0.5, 60)))
    assert "'dose' separates the classes" in caplog.text
