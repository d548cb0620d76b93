"""Reliability as a conformal p-value: its validity, its definition and its calibration rows."""

import numpy as np
import pandas as pd
import pytest

from srsflow import SwifrClassifier


def generate_rows(row_count, rng, attribute_count=4, separation=8):
    labels = np.arange(row_count) % 2
    return rng.normal(size=(row_count, attribute_count)) @ (
        np.eye(attribute_count) + 0.2
    ) + separation * labels[:, None], labels


def mask_at_random(values, rng):
    return np.where(rng.random(values.shape) < 0.3, np.nan, values)


def mask_by_value(values, rng):
    """Mask the first attribute where the second is more than 1.2 from its class mean."""
    values = values.copy()
    values[np.abs(values[:, 1] - 8 * (np.arange(len(values)) % 2)) > 1.2, 0] = np.nan
    return values


def keep_values(values, rng):
    return values


@pytest.mark.parametrize(
    ("mask_training", "mask_test"),
    [
        (keep_values, keep_values),
        (keep_values, mask_at_random),
        (mask_at_random, mask_at_random),
        (mask_by_value, mask_by_value),
    ],
)
def test_flagged_fraction_of_in_distribution_rows_is_about_alpha(mask_training, mask_test):
    tables = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        values, labels = generate_rows(800, rng)
        model = SwifrClassifier(max_components=3).fit(mask_training(values, rng), labels)
        tables.append(model.score_table(mask_test(generate_rows(2000, rng)[0], rng)).dropna())
    flagged = 1 - pd.concat(tables).groupby("n_missing")["reliable"].mean()
    assert flagged.between(0.02, 0.06).all(), flagged


def test_p_values_equal_ranks_among_masked_calibration_rows():
    rng = np.random.default_rng(0)
    values, labels = generate_rows(120, rng)
    values[:20] = mask_at_random(values[:20], rng)
    model = SwifrClassifier().fit(values, labels)
    calibration_set, rows = model.model_.calibration_set, mask_at_random(generate_rows(30, rng)[0], rng)
    checked_count = 0
    for row, actual in zip(rows, model.score_table(rows)["reliability(0)"], strict=True):
        missing_mask = np.isnan(row)
        scores = [
            calibration_set.fold_classifiers[fold]
            .compute_scores(np.where(missing_mask, np.nan, calibration_row)[None])
            .conformity[0, 0]
            for calibration_row, label, fold in zip(values, labels, calibration_set.folds, strict=True)
            if label == 0 and not np.isnan(calibration_row[~missing_mask]).any()
        ]
        if below_count := (scores <= model.model_.aode.compute_scores(row[None]).conformity[0, 0]).sum() * (
            not missing_mask.all()
        ):
            checked_count += 1
            assert actual == pytest.approx((1 + below_count) / (1 + len(scores)))
        else:
            assert not actual > 1 / (1 + len(scores))
    assert checked_count > 10


def test_reliable_is_undefined_for_a_class_with_too_few_rows(caplog):
    values, labels = generate_rows(200, np.random.default_rng(0))
    retained_mask = (labels == 0) | (np.arange(200) < 20)
    model = SwifrClassifier().fit(values[retained_mask], labels[retained_mask])
    rows = np.array([[0.0] * 4, [8] * 4, [14] * 4, [-9] * 4])
    assert model.score_table(rows)["reliable"].tolist() == [True, pd.NA, pd.NA, False]
    assert "needs 19" in caplog.text
    assert model.score_table(rows, alpha=0.1)["reliable"].tolist() == [True, True, False, False]


def test_reliability_is_that_of_the_predicted_class():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=(200, 2)), rng.normal(0, 4, (200, 2))]
    model = SwifrClassifier(priors=[0.99, 0.01]).fit(values, np.repeat(["common", "rare"], 200))
    new = rng.normal(0, 3, (400, 2))
    table = model.score_table(new)
    expected = np.where(
        table["predicted"] == "rare", table["reliability(rare)"], table["reliability(common)"]
    )
    assert ((expected <= 0.05) & (table["reliability(rare)"] > 0.05)).sum() > 50
    np.testing.assert_array_equal(table["reliability"], expected)
    np.testing.assert_array_equal(model.reliability(new), expected)
    np.testing.assert_array_equal(table["reliable"], expected > 0.05)
    rejected_common = (table["predicted"] == "common") & (expected <= 0.05)
    assert (model.explain(new)[rejected_common].sum(axis=1) < 0).all()


@pytest.mark.parametrize("same_pattern_count", [0, 18, 25, 120])
@pytest.mark.parametrize("complete_count", [0, 25, 300])
def test_reliable_stays_defined_with_more_training_rows(same_pattern_count, complete_count):
    """Of 300 further rows, `complete_count` have all of the new row's attributes, and the others two of its three."""
    values = np.random.default_rng(0).normal(size=(same_pattern_count + 310, 4))
    values[:same_pattern_count, 0] = values[same_pattern_count + complete_count : -10, 1] = np.nan
    model = SwifrClassifier(max_components=1).fit(values, np.zeros(len(values)))
    new = np.array([[np.nan, 0, 0, 0], [np.nan, 0, 9, 0]])
    assert model.score_table(new, alpha=0.01)["reliable"].tolist() == [True, False]


def test_rare_pattern_is_calibrated_beyond_max_calibration_rows(monkeypatch):
    monkeypatch.setattr("srsflow.model.conformal.calibration_set.MAX_CALIBRATION_ROWS", 100)
    values = np.random.default_rng(0).normal(size=(1000, 6))
    values[:12, 1:] = values[12:24, 2:] = values[24:, 0] = np.nan
    model = SwifrClassifier(max_components=1).fit(values, np.zeros(1000))
    assert model.score_table(values[:2] * [[0], [1e3]])["reliable"].tolist() == [True, False]


def test_explain_identifies_the_shifted_attribute():
    rng = np.random.default_rng(0)
    model = SwifrClassifier().fit(*generate_rows(600, rng, attribute_count=8, separation=2))
    rows, shifted_indices = (
        generate_rows(400, rng, attribute_count=8, separation=2)[0],
        rng.integers(8, size=400),
    )
    rows[np.arange(400), shifted_indices] += 5 * rows[::2, 0].std() * rng.choice([-1, 1], 400)
    assert (model.explain(rows).argmin(axis=1) == shifted_indices).mean() >= 0.95


def test_reliable_is_defined_with_scattered_missing_values_in_many_attributes():
    rng = np.random.default_rng(0)
    values, labels = generate_rows(600, rng, attribute_count=24)
    model = SwifrClassifier(max_components=1).fit(mask_at_random(values, rng), labels)
    new = mask_at_random(generate_rows(2000, rng, attribute_count=24)[0], rng)
    reliable = model.score_table(new)["reliable"]
    assert reliable.notna().mean() > 0.99
    assert 0.01 < 1 - reliable.mean() < 0.06
    new[:, 0] = 40
    assert not model.score_table(new)["reliable"].any()
