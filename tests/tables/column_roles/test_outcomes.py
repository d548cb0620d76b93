"""Columns that are only known after the outcome, and `include`."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow.cli import main
from srsflow.errors import InputError
from srsflow.tables.column_roles.outcomes import FOLLOW_UP_REASON, SINGLE_CLASS_REASON
from srsflow.tables.settings import INCLUDE_REMEDY, ColumnSettings
from srsflow.tables.training import read_dataset

ROW_COUNT = 240
IS_DEAD = np.arange(ROW_COUNT) % 4 == 0
FOLLOW_UP_NAMES = [
    "survival_time", "Survival (months)", "OS_MONTHS", "OS.time", "futime", "followUpDays", "months of follow-up",
    "days_to_death", "days_to_last_followup", "Time to event", "Overall Survival (Months)", "pfs_days", "rfstime",
    "length_of_stay", "ICU LOS", "hospital_stay_days", "los", "time", "N_Days", "survival", "days", "rectime",
    "time from diagnosis to death (years)",
]  # fmt: skip
PREDICTOR_NAMES = [
    "prothrombin time", "duration of symptoms", "time since diagnosis", "diabetes_duration", "duration", "weeks",
    "bleeding_time", "time_to_treatment", "pack_years", "age_months", "pre_icu_los_days", "father_age_at_death",
    "age_at_death", "predicted_survival", "osm", "osmo", "FUM", "PS", "dead", "time_to_peak", "days_since_onset",
    "discharge_duration", "mortality",
]  # fmt: skip


def generate_cohort(**columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.normal(60, 9, ROW_COUNT).round(),
            "marker": rng.normal(size=ROW_COUNT) + IS_DEAD,
            **columns,
            "y": np.where(IS_DEAD, "dead", "alive"),
        }
    )


def generate_durations(names):
    rng = np.random.default_rng(1)
    return {name: rng.exponential(np.where(IS_DEAD, 20, 70)).round() + 1 for name in names}


def test_follow_up_times_are_excluded_and_predictors_retained(read_frame):
    data = read_frame(generate_cohort(**generate_durations(FOLLOW_UP_NAMES + PREDICTOR_NAMES)))
    assert data.attributes == ["age", "marker", *PREDICTOR_NAMES]
    assert data.notes[0].startswith("Not trained on 'survival_time'")
    assert data.notes[0].endswith(f"{FOLLOW_UP_REASON}; {INCLUDE_REMEDY} to use it.")


def test_details_of_death_and_discharge_are_excluded(read_frame):
    rng = np.random.default_rng(2)
    frame = generate_cohort(
        cause_of_death=np.where(IS_DEAD, rng.choice(["cancer", "stroke"], ROW_COUNT), "none"),
        year_of_death=np.where(IS_DEAD, rng.integers(2010, 2020, ROW_COUNT), 0),
        discharge_destination=rng.choice(["home", "hospice", "rehabilitation"], ROW_COUNT),
        in_hospital_death=(IS_DEAD & (rng.random(ROW_COUNT) < 0.5)).astype(int),
        nipple_discharge=rng.choice(["yes", "no"], ROW_COUNT),
    )
    assert read_frame(frame).attributes == ["age", "marker", "nipple_discharge"]


def test_ambiguous_name_requires_matching_values_and_label(read_frame):
    rng = np.random.default_rng(3)
    unrelated = generate_cohort(time=rng.exponential(30, ROW_COUNT), os=rng.normal(size=ROW_COUNT) - IS_DEAD)
    assert read_frame(unrelated).attributes == ["age", "marker", "time", "os"]
    diagnosed = generate_cohort(**generate_durations(["time", "os"])).assign(
        y=np.where(IS_DEAD, "ill", "well")
    )
    assert read_frame(diagnosed).attributes == ["age", "marker", "time", "os"]


@pytest.mark.parametrize(("label", "name"), [("cens", "time"), ("E", "T"), ("observed", "duration")])
def test_conventional_names_of_survival_analysis_are_excluded(read_frame, label, name):
    frame = generate_cohort(**generate_durations([name])).assign(y=IS_DEAD.astype(int))
    assert read_frame(frame.rename(columns={"y": label}), label).attributes == ["age", "marker"]


def test_tumour_stage_is_no_follow_up_time(read_frame):
    frame = generate_cohort(T=np.random.default_rng(7).binomial(4, 0.3 + 0.3 * IS_DEAD))
    assert "T" in read_frame(frame.rename(columns={"y": "event"}), "event").attributes


def test_length_of_stay_predicts_readmission(read_frame):
    frame = generate_cohort(**generate_durations(["length_of_stay"])).assign(y=IS_DEAD)
    assert "length_of_stay" in read_frame(frame.rename(columns={"y": "readmitted"}), "readmitted").attributes


def test_column_filled_in_one_class_is_excluded(read_frame):
    rng = np.random.default_rng(4)
    weights, is_sampled = rng.normal(300, 40, ROW_COUNT).round(1), rng.random(ROW_COUNT) < 0.5
    data = read_frame(
        generate_cohort(
            heart_weight=np.where(IS_DEAD, weights, np.nan),
            autopsy=np.where(IS_DEAD & is_sampled, rng.choice(["full", "partial"], ROW_COUNT), ""),
            troponin=np.where(IS_DEAD, weights.astype(str), "<LOD"),
            lactate=np.where(IS_DEAD | is_sampled, weights, np.nan),
            rare_test=np.where(~IS_DEAD & (np.arange(ROW_COUNT) < 12), weights, np.nan),
        )
    )
    assert data.attributes == ["age", "marker", "troponin", "lactate", "rare_test"]
    assert f"Not trained on 'heart_weight', 'autopsy': {SINGLE_CLASS_REASON}" in data.notes[0]


@pytest.mark.parametrize(("feature_count", "options"), [(150, {}), (5, {"are_features": True})])
def test_omics_feature_detected_in_one_class_is_retained(read_frame, feature_count, options):
    features = pd.DataFrame(np.random.default_rng(5).lognormal(size=(ROW_COUNT, feature_count))).add_prefix(
        "f"
    )
    frame = generate_cohort(**features.assign(f0=features["f0"].where(IS_DEAD)))
    assert "f0" in read_frame(frame, **options).attributes


def test_include_restores_only_the_listed_columns(tmp_path):
    rng = np.random.default_rng(6)
    generate_cohort(
        id=np.arange(ROW_COUNT),
        site=rng.choice(["north", "south"], ROW_COUNT),
        batch=rng.integers(1, 5, ROW_COUNT),
        **generate_durations(["length_of_stay", "survival_time"]),
    ).to_csv(tmp_path / "t.csv", index=False)
    arguments = [
        "--label",
        "y",
        "--include",
        "Site,length_of_stay",
        "--classifier",
        "swifr",
        "--max-components",
        "1",
    ]
    CliRunner().invoke(main, ["train", str(tmp_path / "t.csv"), *arguments, "-o", str(tmp_path / "m.json")])
    expected = ["age", "marker", "site", "length_of_stay"]
    assert json.loads((tmp_path / "m.json").read_text())["attributes"] == expected
    settings = ColumnSettings(label="y", include=["site", "length_of_stay"])
    data = read_dataset(tmp_path / "t.csv", with_words=True, **vars(settings))
    assert data.attributes == expected
    assert [INCLUDE_REMEDY in note for note in data.notes] == [True] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["markr"]}, "no column 'markr'"),
        ({"include": ["age"], "ignore": ["age"]}, "both an attribute and ignored"),
        ({"include": ["y"]}, "both an attribute and the label"),
    ],
)
def test_invalid_include_is_rejected(read_frame, options, message):
    with pytest.raises(InputError, match=message):
        read_frame(generate_cohort(), **options)


def test_include_does_not_restore_levels_of_single_persons(read_frame):
    data = read_frame(
        generate_cohort(who=[f"patient {row % 40}" for row in range(ROW_COUNT)]), include=["who"]
    )
    assert data.attributes == ["age", "marker"]
    assert "`include` does not restore it" in data.notes[0]


def test_included_subject_number_still_groups_the_rows(read_frame):
    data = read_frame(generate_cohort(patient_id=np.arange(ROW_COUNT) % 40), include=["patient_id"])
    assert data.values["patient_id"].dtype == float
    assert len(set(data.groups)) == 40
