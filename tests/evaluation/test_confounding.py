import numpy as np
import pandas as pd
import pytest

from srsflow.evaluation.confounding import OutOfSampleScores, build_confounding_table, compute_stratified_auc
from srsflow.kinds.common.summary import add_common_summary
from srsflow.tables.training import read_dataset


def make_out_of_sample_scores(score, fit_count=5):
    probability = 1 / (1 + np.exp(-score))
    rows = np.arange(len(score))
    return OutOfSampleScores(rows, rows // 2 % fit_count, np.column_stack([1 - probability, probability]))


def make_dataset(tmp_path, row_count=200, **columns):
    frame = pd.DataFrame(
        {"dx": np.tile(["a", "b"], row_count // 2), "x": np.sin(np.arange(row_count)), **columns}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    return read_dataset(tmp_path / "t.csv", "dx", ignore=list(columns))


def test_stratified_auc_counts_all_pairs_with_same_stratum_and_model():
    rng = np.random.default_rng(0)
    labels, strata, score = (
        rng.integers(2, size=90),
        rng.integers(3, size=90),
        rng.normal(size=90).round(1),
    )
    scores = make_out_of_sample_scores(score)
    pair_outcomes = [
        (np.sign(score[i] - score[j]) + 1) / 2
        for i in np.flatnonzero(labels == 1)
        for j in np.flatnonzero(labels == 0)
        if (strata[i], scores.fit_ids[i]) == (strata[j], scores.fit_ids[j])
    ]
    assert compute_stratified_auc(scores, labels, strata, np.arange(90))[0] == pytest.approx(
        np.mean(pair_outcomes)
    )


@pytest.mark.parametrize(
    ("marker_effect", "expected_text"), [(0, "may have learnt 'batch'"), (3, "about the class beyond it")]
)
def test_confounded_batch_is_reported_first_in_summary(tmp_path, marker_effect, expected_text):
    rng, case = np.random.default_rng(0), np.arange(200) % 2
    batch = np.where(rng.permutation(200) < 180, case, 1 - case)
    data = make_dataset(tmp_path, batch=batch + 1, plate=rng.choice(list("pqr"), 200))
    table = build_confounding_table(
        data, make_out_of_sample_scores(4 * batch + marker_effect * case + rng.normal(size=200)), None
    )
    assert table.set_index("column")["predicts_class"].to_dict() == {"batch": True, "plate": False}
    assert table["roc_auc"][0] > 0.85
    assert (table["low"][0] < 0.5 < table["high"][0]) == (not marker_effect)
    warning, model_sentence = add_common_summary(["Ours."], {"confounding": table})
    assert warning.startswith("The class is confounded with 'batch'")
    assert expected_text in warning
    assert model_sentence == "Ours."


def test_confounding_table_detects_continuous_date_and_identical_covariates(tmp_path):
    rng, case = np.random.default_rng(0), np.arange(200) % 2
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=200) + 150 * case, "D")
    columns = {"age": rng.normal(50 + 12 * case, 9).round(1), "run date": days.strftime("%d.%m.%Y")}
    table = build_confounding_table(
        make_dataset(tmp_path, site=np.array(["x", "y"])[case], **columns),
        make_out_of_sample_scores(case),
        None,
    )
    assert table["predicts_class"].all()
    assert table.set_index("column")["levels"].to_dict() == {
        "site": "2",
        "age": "fifths",
        "run date": "fifths",
    }
    assert "cannot tell which of the two" in add_common_summary([], {"confounding": table})[0]


def test_label_synonym_is_not_reported_as_confounder(tmp_path):
    case = np.arange(200) % 2
    table = build_confounding_table(
        make_dataset(tmp_path, site=np.array(["x", "y"])[case]), make_out_of_sample_scores(case), None
    )
    summary = add_common_summary(["The model."], {"confounding": table.assign(column="HealthState")})
    assert summary == ["The model.", "Taken to restate the class, and not trained on: 'HealthState'."]
    assert "confounded with 'box'" in add_common_summary([], {"confounding": table.assign(column="box")})[0]


def test_repeated_rows_of_subject_do_not_inflate_false_positive_rate(tmp_path):
    rng, subject = np.random.default_rng(0), np.arange(240) // 20 * 2 + np.arange(240) % 2
    data, false_positive_count = make_dataset(tmp_path, 240, batch=subject % 3), 0
    for _ in range(40):
        data.frame["batch"] = rng.choice(list("pq"), 24)[subject]
        false_positive_count += build_confounding_table(
            data, make_out_of_sample_scores(rng.normal(size=240)), subject
        )["predicts_class"].any()
    assert false_positive_count <= 4
