import numpy as np
import pandas as pd

from srsflow.evaluation.cohorts import Cohort, build_cohort_table
from srsflow.evaluation.subgroups import build_subgroup_masks


def test_quantities_are_cut_at_rounded_tertiles_and_missing_values_are_a_subgroup():
    columns = pd.DataFrame(
        {"age": [*np.arange(20.5, 80), *[np.nan] * 6], "packs": [*np.zeros(50), *np.arange(1.0, 17)]}
    )
    masks, notes = build_subgroup_masks(columns, np.arange(66))
    assert {name: mask.sum() for name, mask in masks.items()} == {
        "age=under 40": 20,
        "age=40 to under 60": 20,
        "age=60 or more": 20,
        "age=(missing)": 6,
        "packs=under 1": 50,
        "packs=1 or more": 16,
    }
    assert not notes


def test_level_of_one_subject_with_many_rows_is_not_named():
    columns = pd.DataFrame({"job": pd.Categorical(["mayor"] * 8 + ["nurse"] * 12)})
    groups = np.array([0] * 8 + list(range(1, 13)))
    masks, notes = build_subgroup_masks(columns, groups)
    assert list(masks) == ["job=nurse"]
    assert "8 of the rows" in notes[0]
    assert "mayor" not in build_cohort_table({"all": Cohort(np.repeat("a", 20), columns, groups)}).to_string()


def test_cohort_table_has_quartiles_only_for_enough_subjects():
    cohorts = {
        name: Cohort(np.repeat("a", size), pd.DataFrame({"x": np.arange(size) + 1.0}), np.arange(size))
        for name, size in {"large": 99, "small": 6}.items()
    }
    row = build_cohort_table(cohorts).set_index("characteristic").loc["x, median (quartiles)"]
    assert row.tolist() == ["50 (25 to 75)", "too few values"]
