import json
import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from srsflow import SwifrClassifier
from srsflow.errors import InputError


@pytest.fixture
def iris():
    return load_iris(return_X_y=True, as_frame=True)


def generate_two_classes(class_size=200, attribute_count=3, separation=3, seed=0):
    labels = np.repeat(["a", "b"], class_size)
    values = (
        np.random.default_rng(seed).normal(size=(2 * class_size, attribute_count))
        + separation * (labels == "b")[:, None]
    )
    return pd.DataFrame(values, columns=list("xyzuvw")[:attribute_count]), labels


@pytest.mark.slow
def test_estimator_passes_scikit_learn_checks():
    results = check_estimator(SwifrClassifier(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ] == []


def test_estimator_works_in_cross_validated_pipeline(iris):
    assert cross_val_score(make_pipeline(StandardScaler(), SwifrClassifier()), *iris).mean() > 0.93


def test_predict_proba_matches_columns_by_name(iris):
    X, y = iris
    model = SwifrClassifier().fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X.iloc[:, ::-1].assign(id="p")), model.predict_proba(X))


@pytest.mark.parametrize("outlier_value", [20, -1e6, 1e30, 1e300])
def test_extreme_outlier_has_finite_srs(outlier_value):
    X, y = generate_two_classes()
    table = SwifrClassifier().fit(X, y).score_table(X[:1].assign(x=outlier_value, z=-outlier_value))
    assert np.isfinite(table["SRS"]).all()
    assert table[["P(a)", "P(b)"]].sum(axis=1).item() == pytest.approx(1)
    assert not table["reliable"].item()


def test_empty_row_gets_priors_and_no_prediction():
    X, y = generate_two_classes()
    row = SwifrClassifier(priors={"a": 0.9, "b": 0.1}).fit(X, y).score_table(X[:1] * np.nan).iloc[0]
    assert list(row[["P(a)", "P(b)"]]) == pytest.approx([0.9, 0.1])
    assert row[["predicted", "SRS", "reliability", "reliable"]].isna().all()


@pytest.mark.parametrize("class_size", [9, 12, 15])
def test_small_class_has_high_recall(class_size):
    X, y = generate_two_classes()
    model = SwifrClassifier().fit(X[: 200 + class_size], y[: 200 + class_size])
    assert {len(mixture) for (c, _, _), mixture in model.model_.aode.mixtures.items() if c == 1} == {1}
    assert model.score(X[200 + class_size :], y[200 + class_size :]) > 0.9


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_probability_reliability_and_explanation_are_unit_invariant(iris, factor):
    X, y = iris
    new = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    scale = [factor, 1, factor, 1]
    unscaled, scaled = SwifrClassifier().fit(X, y), SwifrClassifier().fit(X * scale, y)
    for method in ("predict_proba", "reliability", "explain"):
        np.testing.assert_allclose(
            getattr(scaled, method)(new * scale), getattr(unscaled, method)(new), atol=1e-7
        )


def test_rounded_column_causes_no_density_spikes():
    X, y = generate_two_classes(class_size=2000)
    model = SwifrClassifier().fit(X.round({"x": 0}), y)
    on_grid, off_grid, at_midpoint = (model.score_samples(X[:50].assign(x=x)) for x in (1, 1.01, 0.5))
    assert np.abs(on_grid - off_grid).max() < 0.05
    assert np.abs(on_grid - at_midpoint).max() < 0.5


def test_constant_column_is_excluded_and_logged(caplog):
    X, y = generate_two_classes()
    model = SwifrClassifier().fit(X.assign(y=7.0), y)
    assert "'y'" in caplog.text
    np.testing.assert_array_equal(model.score_samples(X), model.score_samples(X.assign(y=7.0)))
    assert (model.explain(X)[:, 1] == 0).all()


def test_pair_without_joint_observations_is_independent_and_logged(caplog):
    X, y = generate_two_classes(attribute_count=2)
    odd_mask = np.arange(len(X)) % 2 == 1
    with caplog.at_level(logging.WARNING):
        model = SwifrClassifier().fit(X.mask(np.c_[odd_mask, ~odd_mask]), y)
    assert "x with y" in caplog.text
    row = pd.DataFrame({"x": [0.1, 0.1, np.nan], "y": [-0.2, np.nan, -0.2]})
    joint_srs, x, y = model.score_samples(row)
    assert joint_srs == pytest.approx(x + y + np.log10(2))


def test_training_outlier_affects_neither_accuracy_nor_stored_means(tmp_path):
    X, y = generate_two_classes()
    model = SwifrClassifier().fit(X.assign(x=np.r_[123456.0, X["x"][1:]]), y)
    assert model.score(*generate_two_classes(seed=1)) > 0.97
    model.save(tmp_path / "model.json")
    marginal = json.loads((tmp_path / "model.json").read_text())["marginals"][0]
    assert np.abs(marginal["means"]).max() < 3


@pytest.mark.parametrize(
    "priors", [[1.2, -0.2], [0.5, 0.6], [1.0], {"a": 1.0}, {"a": 0.5, "c": 0.5}, [np.nan, 1]]
)
def test_fit_rejects_invalid_priors(priors):
    with pytest.raises(InputError, match=r"[Pp]rior"):
        SwifrClassifier(priors=priors).fit(*generate_two_classes())


def test_saved_files_do_not_depend_on_thread_count(tmp_path):
    for threads in (1, 2):
        SwifrClassifier(n_jobs=threads).fit(*generate_two_classes()).save(tmp_path / f"{threads}.json")
    for suffix in ("json", "calibration.npz"):
        assert (tmp_path / f"1.{suffix}").read_bytes() == (tmp_path / f"2.{suffix}").read_bytes()


def test_loaded_model_gives_identical_results(iris, tmp_path):
    X, y = iris
    X = X.assign(constant=1.0)
    model = SwifrClassifier(priors=[0.2, 0.3, 0.5], formula="swifr").fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = SwifrClassifier.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.score_table(X), model.score_table(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_model_without_matching_calibration_file_scores_and_logs_reason(tmp_path, caplog):
    X, y = generate_two_classes()
    SwifrClassifier().fit(X, y).save(tmp_path / "model.json")
    SwifrClassifier(calibrate=False).fit(X + 1, y).save(tmp_path / "model.json")
    for reason in ("belongs to another model", "it needs"):
        table = SwifrClassifier.load(tmp_path / "model.json").score_table(X)
        assert table["SRS"].notna().all()
        assert table[["reliability", "reliable"]].isna().all(axis=None)
        assert reason in caplog.text
        (tmp_path / "model.calibration.npz").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("corrupt_document", "message"),
    [
        (lambda model: model.update(format_version=5), "format_version 5"),
        (lambda model: model["choices"].update(priors={"a": 1}), "none for 'b'"),
        (lambda model: model.update(choices=[]), "not a srsflow model"),
        (lambda model: model.pop("pairs"), "key 'pairs' is missing"),
        (lambda model: model["pairs"].pop(), "no mixture"),
        (lambda model: model["marginals"][0].update(variances=[-1]), "positive variances"),
    ],
)
def test_load_rejects_corrupt_model_file(tmp_path, corrupt_document, message):
    path = tmp_path / "model.json"
    SwifrClassifier().fit(*generate_two_classes()).save(path)
    document = json.loads(path.read_text())
    corrupt_document(document)
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"model.json.*{message}"):
        SwifrClassifier.load(path)


def test_priors_in_series_are_matched_by_name(iris):
    X, y = iris
    model = SwifrClassifier(priors=pd.Series({2: 0.7, 0: 0.2, 1: 0.1}), calibrate=False).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[:1] * np.nan), [[0.2, 0.1, 0.7]])


def test_numeric_column_names_are_matched_by_name(iris):
    X, y = iris[0].set_axis([450, 500, 550, 600], axis=1), iris[1]
    model = SwifrClassifier(calibrate=False).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X.iloc[:, ::-1]), model.predict_proba(X))


def test_nullable_labels_keep_dtype_and_na_is_missing(iris):
    X, y = iris
    model = SwifrClassifier(calibrate=False).fit(X.convert_dtypes(), y.astype("Int64"))
    scores = model.score_table(X.assign(**{X.columns[0]: pd.NA}))
    assert set(scores["predicted"]) == {"0", "1", "2"}
    assert (scores["n_missing"] == 1).all()


def test_fit_rejects_missing_labels_missing_groups_text_and_unknown_formula(iris):
    X, y = iris
    with pytest.raises(InputError, match="label is missing in 50 of the rows, first at index 50"):
        SwifrClassifier().fit(X, y.astype("string").where(y != 1))
    with pytest.raises(InputError, match="group is missing"):
        SwifrClassifier().fit(X, y, groups=[None, *range(149)])
    with pytest.raises(InputError, match="Column 'site' is not numeric"):
        SwifrClassifier().fit(X.assign(site=["Hull", *map(str, range(149))]), y)
    with pytest.raises(InputError, match="formula must be"):
        SwifrClassifier(formula="paper").fit(X, y)


def test_duplicate_rows_are_in_same_fold():
    X, y = generate_two_classes(class_size=30)
    folds = SwifrClassifier().fit(pd.concat([X, X]), np.tile(y, 2)).model_.calibration_set.folds
    np.testing.assert_array_equal(folds[:60], folds[60:])


def test_srs_detects_unknown_wheat_variety(root):
    wheat = pd.read_table(root / "resources/wheat/seeds.tsv")
    roc_aucs = []
    for seed in range(20):
        train = wheat.groupby("variety").sample(35, random_state=seed)
        test = wheat.drop(train.index)
        for unknown_variety in ("Kama", "Rosa", "Canadian"):
            known_rows = train[train["variety"] != unknown_variety]
            model = SwifrClassifier(calibrate=False).fit(
                known_rows.drop(columns="variety"), known_rows["variety"]
            )
            roc_aucs.append(roc_auc_score(test["variety"] != unknown_variety, model.score_samples(test)))
    assert (np.reshape(roc_aucs, (-1, 3)).mean(axis=0) > np.array([0.919, 0.976, 0.916]) - 0.02).all()
