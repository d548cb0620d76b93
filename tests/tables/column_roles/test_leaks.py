"""Identifiers, metadata and repeated subjects are detected, and measurements are retained."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.splits import assign_cv_folds, build_cv_splits
from srsflow.tables.column_roles.identifiers import find_identifier_columns
from srsflow.tables.training import read_dataset

RNG = np.random.default_rng(0)


def make_noise_table(row_count=60, column_count=3):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(row_count, column_count))).add_prefix("x")
    return frame.assign(y=np.repeat(["a", "b"], row_count // 2))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("v", np.arange(1, 11)),
        ("v", RNG.permutation(60) + 1000),
        ("v", np.tile(np.arange(70), 3)),
        ("v", RNG.choice(600, 200, replace=False)),
        ("v", np.concatenate([RNG.permutation(60), [9001, 9002]])),
        ("v", np.concatenate([np.arange(101, 131), np.arange(201, 231)])),
        ("v", np.repeat(np.arange(24), 3)),
        ("v", np.repeat(np.sort(RNG.integers(10**5, 10**6, 24)), 3)),
        ("xref", np.sort(RNG.choice(9000, 30, replace=False))),
        ("eid", RNG.integers(10**6, 6 * 10**6, 50)),
        ("patientID", np.repeat([5, 9, 2], 4)),
        ("Sample no.", [17, 3, 250]),
        ("sample", [17, 3, 250]),
    ],
)
def test_find_identifier_columns_detects_identifiers(name, values):
    labels = np.arange(len(values)) < len(values) / 2
    assert name in find_identifier_columns([name], np.array(values, dtype=float)[:, None], labels)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", ["SUBJID", "PID", "ptid", "studyid", "hospital_number", "Kennung"])
def test_identifier_is_excluded_under_any_name(cases, read_frame, name, shuffled):
    frame = pd.read_csv(cases / "identifier/t.csv").rename(columns={"SUBJID": name})
    data = read_frame(frame.sample(frac=1, random_state=0) if shuffled else frame, "dx")
    assert data.attributes == ["x", "y"]
    assert f"'{name}': looks like an identifier" in data.notes[0]


@pytest.mark.parametrize("row_count", [6, 12, 30, 200])
def test_find_identifier_columns_has_no_false_positives(row_count):
    rng = np.random.default_rng(row_count)
    counts = rng.poisson(10 ** rng.uniform(0, 6, 3000), (row_count, 3000))
    frame = pd.DataFrame(counts, dtype=float).add_prefix("gene")
    frame["sorted weight"] = np.sort(rng.normal(3400, 500, row_count).round())
    frame["citric acid"] = rng.integers(10**6, 10**7, row_count)
    for name in ("lipid", "uric acid", "Body mass index", "NO", "cell number", "IDL"):
        frame[name] = np.resize([4, 9, 4, 30], row_count)
    assert find_identifier_columns(list(frame), frame.to_numpy(), np.arange(row_count) < row_count / 2) == {}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Batch", RNG.integers(1, 4, 60)),
        ("run_order", RNG.integers(1, 4000, 60)),
        ("redcap_repeat_instance", RNG.integers(1, 4, 60)),
        ("labs_complete", RNG.integers(0, 3, 60)),
        ("visit_date", RNG.uniform(45000, 45400, 60)),
        ("seen", 20240100 + RNG.integers(1, 29, 60)),
        ("v", np.sort(RNG.uniform(45000, 45400, 60))),
        ("v", np.repeat([1, 2, 3, 4, 5], 12)),
    ],
)
def test_metadata_columns_are_excluded_unless_listed(read_frame, name, values):
    frame = make_noise_table().assign(**{name: values})
    data = read_frame(frame)
    assert data.attributes == ["x0", "x1", "x2"]
    assert f"'{name}'" in data.notes[0]
    assert read_frame(frame, attributes=["x0", name]).attributes == ["x0", name]


def test_measurements_with_metadata_like_names_are_retained(read_frame):
    names = ["days in hospital", "birth order", "platelets", "SRS", "fold change", "P(31:1)", "tumour site"]
    frame = make_noise_table().assign(**{name: RNG.integers(1, 9, 60) for name in names})
    assert read_frame(frame).attributes[3:] == names


def test_score_result_columns_are_excluded(read_frame):
    added = [
        "P(a)",
        "P(b)",
        "SRS",
        "reliability",
        "reliability(a)",
        "n_missing",
        "typicality(x0)",
        "log_odds",
    ]
    frame = make_noise_table().assign(**{name: RNG.random(60) for name in [*added, "input SRS"]})
    assert read_frame(frame).attributes == ["x0", "x1", "x2", "input SRS"]


SUBJECT_ENCODINGS = {
    "named": lambda frame: frame,
    "unusual name": lambda frame: frame.iloc[:, 1:].rename(columns={"Subject ID": "Tier"}),
    "with missing IDs": lambda frame: frame.assign(
        **{"Subject ID": frame["Subject ID"].mask(frame.index == 0)}
    ),
    "in the sample's name": lambda frame: frame.drop(columns="Subject ID"),
    "numbered": lambda frame: frame.iloc[:, 2:].assign(q=frame.index // 3).sample(frac=1, random_state=0),
    "unmarked": lambda frame: frame.iloc[:, 2:],
}


@pytest.mark.parametrize("encoding", SUBJECT_ENCODINGS)
def test_rows_of_one_subject_share_a_fold(cases, read_frame, encoding):
    data = read_frame(
        SUBJECT_ENCODINGS[encoding](pd.read_csv(cases / "repeated-subjects/triplicates.csv")), "Group"
    )
    assert len(data.attributes) == 60
    assert len(set(data.groups)) == 24 + (encoding == "with missing IDs")
    folds = build_cv_splits(assign_cv_folds(data.labels, 6, groups=compute_split_groups(data), seed=0))
    probabilities = cross_val_predict(
        KNeighborsClassifier(1), data.values, data.labels, cv=folds, method="predict_proba"
    )
    assert roc_auc_score(data.labels, probabilities[:, 1]) < 0.75  # 1 without the groups


def test_weakly_correlated_visits_are_detected_in_ignored_column(read_frame):
    frame = make_noise_table(120, 8)
    frame.iloc[:, :8] += np.repeat(RNG.normal(size=(30, 8)), 4, axis=0)
    frame["who"] = np.repeat([f"K{number}" for number in range(30)], 4)
    assert read_frame(frame, ignore=["who"]).group == "who"
    pairs = np.repeat([f"K{number}" for number in range(60)], 2)
    assert read_frame(frame.assign(who=np.random.default_rng(0).permutation(pairs))).group is None


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_public_tables_are_read_without_exclusions(read_frame, name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame.sort_values("target")
    data = read_frame(frame, "target")
    assert (data.attributes, data.group, data.notes) == (list(frame)[:-1], None, [])


@pytest.mark.parametrize(
    ("file", "label", "attributes"),
    [("wheat/seeds.tsv", "variety", 7), ("sacurine/sacurine.tsv", "sex", 109)],
)
def test_packaged_tables_keep_their_attributes(root, file, label, attributes):
    data = read_dataset(root / "resources" / file, label)
    assert (len(data.attributes), data.group, data.missing_codes) == (attributes, None, {})


def test_equal_names_with_distinct_patient_numbers_are_distinct_subjects(read_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 4)), columns=list("abcd")).assign(y=["ill", "well"] * 60)
    frame["Patient name"] = [f"Name {number}" for number in rng.integers(150, size=120)]
    assert read_frame(frame).group == "Patient name"
    assert read_frame(frame.assign(MRN=rng.permutation(120) + 7000)).group is None


def test_read_dataset_excludes_text_columns_by_default(tmp_path):
    frame = pd.DataFrame({"x": np.sin(np.arange(60)), "sex": ["F", "M", "M"] * 20, "y": ["a", "b"] * 30})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    assert read_dataset(path, "y").attributes == ["x"]
    assert read_dataset(path, "y", with_words=True).attributes == ["x", "sex"]


def test_explain_result_columns_are_excluded(read_frame):
    columns = ["x", "P(a)", "shap(x)", "shap_output"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=columns)
    assert read_frame(frame.assign(y=["a", "b"] * 20)).attributes == ["x"]
