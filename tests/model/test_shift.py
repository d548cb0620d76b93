"""The shift test between a reference table and a new one."""

import numpy as np
import pytest

from srsflow import SwifrClassifier
from srsflow.model.shift import shift_findings


def generate_rows(row_count, rng, attribute_count=4, separation=8):
    labels = np.arange(row_count) % 2
    return rng.normal(size=(row_count, attribute_count)) @ (
        np.eye(attribute_count) + 0.2
    ) + separation * labels[:, None], labels


def mask_at_random(values, rng):
    return np.where(rng.random(values.shape) < 0.3, np.nan, values)


def test_shift_expects_flags_of_misclassified_rows_and_counts_undefined_reliability():
    def generate_overlapping_rows(row_count):
        labels = np.arange(row_count) % 2
        return rng.normal(size=(row_count, 2)) + 2 * labels[:, None], labels

    rng = np.random.default_rng(0)
    values, labels = generate_overlapping_rows(2000)
    model, new = (
        SwifrClassifier(priors=[0.999, 0.001]).fit(values, labels),
        generate_overlapping_rows(4000)[0],
    )
    flagged = model.shift(values, new).set_index("measure").loc["flagged against expected"]
    assert flagged["new"] == pytest.approx(1 - model.score_table(new)["reliable"].mean())
    assert flagged["reference"] > 0.15
    assert abs(flagged["estimate"]) < 0.03

    values, labels = generate_rows(200, rng)
    retained_mask = (labels == 0) | (np.arange(200) < 20)
    report = (
        SwifrClassifier()
        .fit(values[retained_mask], labels[retained_mask])
        .shift(values[retained_mask], generate_rows(34, rng)[0])
    )
    assert "Of 34 new rows, 17 have no verdict" in shift_findings(report)[-1]


def test_shift_reports_means_when_only_class_frequencies_change():
    rng = np.random.default_rng(0)
    values, labels = generate_rows(400, rng)
    model = SwifrClassifier(max_components=1).fit(values, labels)
    summary = shift_findings(model.shift(values, generate_rows(200, rng, separation=0)[0]))
    assert summary[0].startswith("No shift")
    assert "mean or share of 'x0'" in summary[1]


def generate_families(family_count, rng):
    values, labels = generate_rows(family_count, rng)
    return (
        np.repeat(values, 8, axis=0) + 0.3 * rng.normal(size=(8 * family_count, 4)),
        np.repeat(labels, 8),
        np.arange(8 * family_count) // 8,
    )


def test_shift_has_low_false_positive_rate_against_the_training_table():
    rejected = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        values, labels = generate_rows(100, rng, attribute_count=6)
        model = SwifrClassifier(max_components=1).fit(values, labels)
        rejected.append(model.shift(values, generate_rows(200, rng, attribute_count=6)[0])["significant"][0])
    assert sum(rejected) <= 4


def test_shift_with_groups_controls_false_positive_rate():
    rng = np.random.default_rng(0)
    model = SwifrClassifier(max_components=1).fit(*generate_families(200, rng))
    with_groups, without_groups = [], []
    for _ in range(20):
        (a, _, groups), (b, _, _) = generate_families(40, rng), generate_families(40, rng)
        with_groups.append(model.shift(a, b, groups, groups)["p_value"][:3])
        without_groups.append(model.shift(a, b)["p_value"][:3])
    assert (np.array(with_groups) < 0.05).mean() < 0.15 < (np.array(without_groups) < 0.05).mean()


def test_shift_distinguishes_values_from_missingness():
    rng = np.random.default_rng(0)
    values, labels = generate_rows(1000, rng)
    model, new = SwifrClassifier().fit(values * 1000, labels), generate_rows(1000, rng)[0]
    masked_summary = shift_findings(model.shift(values * 1000, mask_at_random(new, rng) * 1000))
    assert masked_summary[0].startswith("No shift")
    assert masked_summary[1].startswith("Missingness has changed")
    shifted_summary = shift_findings(model.shift(values * 1000, (new + np.array([0, 0, 1, 0])) * 1000))
    assert shifted_summary[0].startswith("The values have shifted")
    assert "'x2' (mean " in shifted_summary[1]
    assert not any("Missingness" in line for line in shifted_summary)
    unmeasured = model.shift(values * 1000, new * [1000, np.nan, 1000, 1000]).query("measure == 'typicality'")
    assert unmeasured["attribute"][unmeasured["estimate"].isna()].tolist() == ["x1"]
