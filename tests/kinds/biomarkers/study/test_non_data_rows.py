"""Decoys, contaminants and counters are not features, and subjects' names are not covariates."""

from pathlib import Path

import numpy as np
import pytest

from srsflow.kinds.biomarkers.study.reading import read_features

CASES = Path(__file__).with_name("cases")
NON_DATA_NAMES = [
    *("rev_sp|P12345|ALBU_HUMAN", "contam_sp|P00761|TRYP_PIG", "cRAP-P02769", "sp|Cont_P00761|TRYP_PIG"),
    *("__no_feature", "__alignment_not_unique", "Unassigned_NoFeatures", "UNCLASSIFIED", "UNMAPPED", "Total"),
]
FEATURE_NAMES = ["REV1", "REV3L", "CONT1", "Total protein", "N_acetylglycine", "g__Blautia_unclassified"]


@pytest.mark.parametrize(
    ("case", "file", "options", "feature_count"),
    [
        ("maxquant-decoys", "proteinGroups.txt", {"label": "group"}, 40),
        ("counter-rows", "counts.tsv", {"label": "condition"}, 50),
    ],
)
def test_non_data_rows_are_excluded_and_counted(make_settings, case, file, options, feature_count):
    data = read_features(
        CASES / case / file, make_settings(labels=str(CASES / case / "labels.csv"), **options)
    )
    assert len(data.attributes) == feature_count
    assert any(note.startswith("Left out 4 of the rows for not being measurements") for note in data.notes)


@pytest.mark.parametrize("samples_in_columns", [False, True])
def test_non_data_names_are_excluded_in_both_layouts(make_abundances, read_frame, samples_in_columns):
    frame = make_abundances(feature_count=16).set_axis(
        ["id", "status", *NON_DATA_NAMES, *FEATURE_NAMES], axis=1
    )
    data, _ = read_frame(frame.set_index("id").T.reset_index() if samples_in_columns else frame)
    assert data.attributes == FEATURE_NAMES


@pytest.mark.parametrize(
    ("column", "flagged", "unflagged"),
    [
        ("Contaminant", "TRUE", "FALSE"),
        ("Decoy", 1, 0),
        ("Only identified by site", "+", ""),
        ("Protein.Group", "Cont_P00761", "P04637"),
    ],
)
def test_flagged_rows_are_excluded(make_abundances, read_frame, column, flagged, unflagged):
    frame = make_abundances(feature_count=4).set_index("id").T.reset_index()
    data, _ = read_frame(frame.assign(**{column: ["", unflagged, flagged, unflagged, unflagged]}))
    assert data.attributes == ["m0", "m2", "m3"]


def test_read_features_retains_listed_counter(make_abundances, read_frame):
    data, _ = read_frame(make_abundances().rename(columns={"m0": "Total"}), attributes=["Total", "m1"])
    assert data.attributes == ["Total", "m1"]


@pytest.mark.parametrize("ignore", [[], ["resident"]])
def test_read_features_uses_subject_names_as_group_not_covariate(make_abundances, read_frame, ignore):
    names = [
        f"{first_name} {surname}"
        for first_name in ("Maria", "Wei", "John")
        for surname in ("Ash", "Oru", "Tev", "Kas")
    ]
    data, _ = read_frame(make_abundances().assign(resident=np.repeat(names, 4)), ignore=ignore)
    assert (data.group, data.covariates) == ("resident", [])
