from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from srsflow.errors import InputError
from srsflow.numerics.design import build_design
from srsflow.numerics.linear_model import compute_association, fit_linear_model

DATA = Path(__file__).parent / "data"
LABELS = np.repeat(["a", "b"], 12)


@pytest.mark.parametrize(
    ("model", "label", "covariates"),
    [
        ("two", "two", []),
        ("covariates", "two", ["age", "batch"]),
        ("paired", "two", []),
        ("three", "three", ["age"]),
        ("trend", "two", []),
        ("missing", "two", ["age"]),
        ("missing_paired", "two", []),
        ("homoscedastic", "two", []),
        ("homoscedastic_three", "three", []),
    ],
)
def test_statistics_equal_limma(model, label, covariates):
    values, samples = np.loadtxt(DATA / "values.tsv"), pd.read_table(DATA / "samples.tsv")
    expected = pd.read_table(DATA / "limma.tsv").query("model == @model")
    if "missing" in model:
        values[(np.arange(1, 41) + 3 * np.arange(1, 13)[:, None]) % 7 == 0] = np.nan
    if "homoscedastic" in model:
        values /= values.std(axis=0, ddof=1)
    subjects = samples.pair.to_numpy() if "paired" in model else None
    design = build_design(
        samples[label].to_numpy(), subjects, {name: samples[name].to_numpy() for name in covariates}
    )
    result = fit_linear_model(values, design, trend=model == "trend")
    actual = np.column_stack([result.effects[0], result.statistic, result.p_value, result.compute_q_values()])
    np.testing.assert_allclose(actual, expected.iloc[:, 1:], rtol=1e-7, atol=1e-12)


def test_replicates_equal_the_test_of_subject_means():
    values = np.random.default_rng(0).normal(size=(24, 50))
    replicated = fit_linear_model(values, build_design(LABELS, np.arange(24) // 3))
    averaged = fit_linear_model(values.reshape(8, 3, 50).mean(axis=1), build_design(LABELS[::3]))
    np.testing.assert_allclose(replicated.p_value, averaged.p_value)


def test_row_order_does_not_change_a_mixed_design():
    rng = np.random.default_rng(0)
    values, subjects, order = rng.normal(size=(24, 50)), np.r_[0:12, 6:18], rng.permutation(24)
    expected = fit_linear_model(values, build_design(LABELS, subjects))
    shuffled = fit_linear_model(values[order], build_design(LABELS[order], subjects[order]))
    np.testing.assert_allclose(shuffled.p_value, expected.p_value)


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("subjects", [np.r_[0:12, 6:18], np.r_[np.arange(12) // 4, 3:15]])
def test_unbalanced_designs_control_type_one_error(subjects, correlation):
    rng = np.random.default_rng(0)
    values = np.sqrt(correlation) * rng.normal(size=(24, 5000))[subjects]
    values += np.sqrt(1 - correlation) * rng.normal(size=values.shape)
    assert np.mean(fit_linear_model(values, build_design(LABELS, subjects)).p_value < 0.05) < 0.065


def test_single_feature_equals_student_t_test():
    values = np.random.default_rng(0).normal(size=(24, 1))
    expected = stats.ttest_ind(values[12:], values[:12]).pvalue
    np.testing.assert_allclose(fit_linear_model(values, build_design(LABELS)).p_value, expected)


def test_untestable_features_have_no_q_value():
    values = np.random.default_rng(0).normal(size=(24, 6))
    values[:, 0], values[:, 1], values[:12, 2] = 0.1, np.nan, np.nan
    q_values = fit_linear_model(values, build_design(LABELS)).compute_q_values()
    assert np.isnan(q_values).tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize("subjects", [None, np.arange(24) % 12, np.arange(24) // 2])
def test_confounded_batch_is_reported(subjects):
    design = build_design(
        LABELS, subjects, {"plate": np.repeat(list("wxyz"), 6), "age": np.sin(np.arange(24))}
    )
    assert design.confounded == ("plate",)
    assert design.adjusted == ("age",)
    assert "'plate' is confounded" in design.describe_model()


def test_association_counts_subjects_and_not_rows():
    labels, subjects, age = (
        np.repeat(["a", "b"], 40),
        np.arange(80) // 10,
        np.repeat([1, 2, 4, 6, 3, 5, 7, 8], 10),
    )
    assert compute_association(age, labels) < 0.001
    assert compute_association(age, labels, subjects) > 0.05


def test_association_of_categories():
    assert compute_association(LABELS, LABELS) < 1e-10
    assert compute_association(np.tile(["f", "m"], 12), LABELS) == pytest.approx(1)
    assert compute_association(np.tile(["f", "m"], 12), LABELS, np.arange(24) % 12) == 1


def test_one_subject_in_each_class_is_refused():
    with pytest.raises(InputError, match="no residual degree of freedom"):
        build_design(LABELS, LABELS)


def test_few_pairs_control_the_tail_of_p_values():
    rng, subjects = np.random.default_rng(0), np.r_[0:12, 9:21]
    correlation = rng.uniform(0, 0.95, 50_000)
    between, within = rng.normal(size=(2, 24, 50_000)) * np.sqrt(8 / rng.chisquare(8, 50_000))
    values = np.sqrt(correlation) * between[subjects] + np.sqrt(1 - correlation) * within
    assert np.mean(fit_linear_model(values, build_design(LABELS, subjects)).p_value < 0.001) < 0.0012
