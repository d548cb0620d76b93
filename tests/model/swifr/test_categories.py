"""Categorical attributes, and feature selection for wide tables."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.integrate import trapezoid
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from srsflow import ReliableClassifier, SwifrClassifier
from srsflow.cli import main
from srsflow.errors import InputError
from srsflow.model.explain import explanation_table
from srsflow.model.shift import shift_findings


def run_command(*args):
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def generate_patients(row_count, seed, missing_fraction=0):
    rng = np.random.default_rng(seed)
    ill, male = np.arange(row_count) % 2, rng.random(row_count) < 0.5
    pain = np.array(["none", "dull", "sharp"])[rng.binomial(2, 0.25 + 0.4 * ill)]
    X = pd.DataFrame(
        {
            "age": rng.normal(50, 10, row_count) + 5 * ill,
            "sex": np.where(male, "M", "F"),
            "height": rng.normal(160, 4, row_count) + 20 * male,
            "pain": pd.Categorical(pain, ["none", "dull", "sharp"]),
            "smokes": pd.array(rng.random(row_count) < 0.2 + 0.3 * ill, "boolean"),
            "carrier": 1.0 + (rng.random(row_count) < 0.1 + 0.2 * ill),
        }
    )
    return X.mask(rng.random(X.shape) < missing_fraction), np.array(["well", "ill"])[ill]


@pytest.fixture(scope="module")
def model():
    return SwifrClassifier().fit(*generate_patients(600, 0, missing_fraction=0.1))


def expand_pair(document, pair):
    """List every combination of two categories' levels, by the rule in docs/classifier.md."""
    marginals = {m["attribute"]: m["weights"] for m in document["marginals"] if m["class"] == pair["class"]}
    frequencies = [np.array(marginals[name]) for name in pair["attributes"]]
    table = np.zeros([len(marginal) for marginal in frequencies])
    for (row, column), weight in zip(pair["means"], pair["weights"], strict=True):
        table[int(row), int(column)] = weight
    remainder = max(1 - table.sum(), 1e-20)
    x, y = (
        np.maximum(p - table.sum(axis=1 - axis), remainder * p / 10) for axis, p in enumerate(frequencies)
    )
    table += remainder * np.outer(x / x.sum(), y / y.sum())
    means, covariances = list(np.ndindex(table.shape)), np.zeros((table.size, 2, 2))
    return pair | {"weights": table.ravel(), "means": means, "covariances": covariances}


def compute_naive_log_likelihood(document, class_name, row):
    """Evaluate Eq 1 from the model file."""

    def compute_density(attribute, means, variances):
        if attribute in document["levels"]:
            value = row[attribute] if attribute == "carrier" else str(row[attribute])
            return np.equal(means, document["levels"][attribute].index(value))
        return norm.pdf(row[attribute], means, np.sqrt(variances))

    terms = {
        m["attribute"]: np.log(compute_density(m["attribute"], m["means"], m["variances"]) @ m["weights"])
        for m in document["marginals"]
        if m["class"] == class_name and m["attribute"] in row
    }
    for pair in document["pairs"]:
        if pair["class"] == class_name and set(pair["attributes"]) <= set(terms):
            if set(pair["attributes"]) <= set(document["levels"]):
                pair = expand_pair(document, pair)
            means, covariances = np.array(pair["means"]), np.array(pair["covariances"])
            assert not covariances[:, 0, 1].any()
            densities = [
                compute_density(a, means[:, k], covariances[:, k, k])
                for k, a in enumerate(pair["attributes"])
            ]
            for parent, density in zip(pair["attributes"], densities, strict=True):
                terms[parent] += np.log(
                    (densities[0] * densities[1]) @ pair["weights"] / (density @ pair["weights"])
                )
    return logsumexp(list(terms.values()))


@pytest.mark.parametrize("missing_attribute", ["age", "height"])
def test_log_likelihood_matches_naive_evaluation_of_the_model_file(model, tmp_path, missing_attribute):
    model.save(tmp_path / "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    assert document["format_version"] == 4
    assert document["levels"] == {
        "sex": ["F", "M"],
        "pain": ["none", "dull", "sharp"],
        "smokes": ["False", "True"],
        "carrier": [1, 2],
    }
    new = generate_patients(15, 1, missing_fraction=0.2)[0].assign(**{missing_attribute: np.nan})
    rows = [row.dropna() for _, row in new.iterrows()]
    expected = [
        [compute_naive_log_likelihood(document, name, row) for row in rows] for name in model.classes_
    ]
    actual = model.model_.compute_scores(model.model_.encode_matrix(new)).log_likelihood
    np.testing.assert_allclose(actual, expected)
    pd.testing.assert_frame_equal(model.load(tmp_path / "m.json").score_table(new), model.score_table(new))


def test_conditionals_sum_to_one_and_expected_factors_are_their_means(model):
    aode, grid = model.model_.aode, np.linspace(100, 250, 3001)
    rows = np.zeros((len(grid), 6))
    rows[:, 2] = grid
    female, male = (aode.compute_log_factors(rows + np.eye(6)[1] * sex, 0) for sex in (0, 1))
    np.testing.assert_allclose(np.exp(female[1, 2]) + np.exp(male[1, 2]), 1)
    assert trapezoid(np.exp(male[2, 1]), grid) == pytest.approx(1)
    mean = sum(trapezoid(np.exp(f[2, 1] + f[1, 1]) * f[2, 1], grid) for f in (female, male))
    assert aode.expected_log_factors[0, 2, 1] == pytest.approx(mean, abs=0.03)
    frequencies = np.exp([female[1, 1, 0], male[1, 1, 0]])
    assert aode.expected_log_factors[0, 1, 1] == pytest.approx(frequencies @ np.log(frequencies))


def test_predict_proba_matches_class_frequency_among_carriers():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    X = np.c_[rng.random(4000) < np.where(y, 0.32, 0.01), rng.normal(size=4000)]
    carriers = X[:, 0] == 1
    actual = SwifrClassifier().fit(X, y).predict_proba(X[carriers])[:, 1]
    assert actual.mean() == pytest.approx(y[carriers].mean(), abs=0.01)


def test_value_atypical_for_its_level_is_flagged(model):
    X, _ = generate_patients(200, 1)
    assert model.score_table(X)["reliable"].mean() > 0.9
    atypical = X.assign(height=np.where(X["sex"] == "M", 155, 185))
    assert (model.explain(atypical)[:, [1, 2]].sum(axis=1) < -0.8).all()
    assert model.reliability(atypical).mean() < 0.5 * model.reliability(X).mean()


@pytest.mark.parametrize("missing_fraction", [0, 0.25])
def test_flagged_fraction_of_in_distribution_rows_is_about_alpha(missing_fraction):
    fits = (SwifrClassifier().fit(*generate_patients(400, seed, missing_fraction)) for seed in range(8))
    new = generate_patients(2000, 99, missing_fraction)[0]
    assert 0.01 < np.mean([1 - fit.score_table(new)["reliable"].mean() for fit in fits]) < 0.06


def test_unseen_level_is_flagged_reported_and_least_typical(model, caplog):
    X = generate_patients(60, 1)[0]
    new = X.assign(sex="other", carrier=X["carrier"].mask(X.index == 0, 9))
    table = explanation_table(model.model_, new)
    assert not table["reliable"].any(skipna=False)
    assert (table["n_missing"] == 0).all()
    assert list(table["unseen_level"][:2]) == ["sex=other; carrier=9.0", "sex=other"]
    assert (table["least_typical"] == "sex").all()
    assert "never saw 'other' in 'sex'" in caplog.text
    np.testing.assert_allclose(table["P(ill)"][1:], model.predict_proba(X.assign(sex=None))[1:, 0])
    summary = " ".join(shift_findings(model.shift(generate_patients(300, 2)[0], new)))
    assert "have shifted" in summary
    assert "drives it is 'sex'" in summary
    assert "never saw, in 'sex'" in summary
    assert "Missingness" not in summary


def test_level_variants_are_normalised_but_genotypes_stay_distinct(model):
    X = generate_patients(40, 1)[0]
    variants = X.assign(
        sex=X["sex"].map({"M": "male", "F": "f"}), smokes=X["smokes"].map({True: "TRUE", False: "FALSE"})
    )
    pd.testing.assert_frame_equal(model.score_table(variants), model.score_table(X))
    genotypes = pd.DataFrame({"g": ["AA", "Aa"] * 30})
    fitted = SwifrClassifier().fit(genotypes, [0, 1] * 30)
    assert list(fitted.score_table(pd.DataFrame({"g": ["AA", "Aa", "aa"]}))["reliable"]) == [
        True,
        True,
        False,
    ]


def test_shift_reports_the_frequency_of_each_level(model):
    reference, new = generate_patients(300, 2)[0], generate_patients(300, 3)[0].assign(pain="sharp")
    row = model.shift(reference, new).set_index("attribute").loc["pain=sharp"]
    assert (row["reference"], row["new"]) == ((reference["pain"] == "sharp").mean(), 1)
    assert row["significant"]


def test_model_file_excludes_levels_of_few_subjects(tmp_path, caplog):
    X, y = generate_patients(300, 0)
    subjects = np.arange(300) // 6
    X = X.assign(
        name=[f"Name{n}" for n in subjects],
        job=np.select([subjects == 0, X.index == 7, X.index % 3 == 0], ["Mayor", "Bishop", "Clerk"], "Nurse"),
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index % 3, "D"),
    )
    model = SwifrClassifier().fit(X, y, groups=subjects)
    model.save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert "Nurse" in text
    assert not any(token in text for token in ("Name0", "Mayor", "Bishop", "2020-"))
    assert "'name'" in caplog.text
    assert "in 7 of the rows" in caplog.text
    assert "dates: 'seen'" in caplog.text
    table = SwifrClassifier.load(tmp_path / "m.json").score_table(X)
    assert table["unseen_level"].isna().all()
    assert (table["n_missing"] == 0).all()
    (tmp_path / "m.calibration.npz").unlink()
    np.testing.assert_array_equal(
        SwifrClassifier.load(tmp_path / "m.json").predict_proba(X), model.predict_proba(X)
    )


def test_estimator_accepts_string_arrays_and_reports_missing_columns(model):
    X, y = generate_patients(200, 0)
    X = X[["age", "sex"]]
    expected = SwifrClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(SwifrClassifier().fit(X.to_numpy(), y).predict_proba(X.to_numpy()), expected)
    with pytest.raises(ValueError, match="now missing:\n- pain"):
        model.predict(generate_patients(20, 0)[0].drop(columns="pain").assign(note="text"))


def test_categorical_parameter_treats_numeric_codes_as_levels():
    X, y = generate_patients(200, 0)
    coded = X[["age"]].assign(pain=X["pain"].cat.codes * 10)
    expected = SwifrClassifier().fit(X[["age", "pain"]], y).predict_proba(X)
    for table, categorical in ((coded, ["pain"]), (coded.to_numpy(), [1])):
        np.testing.assert_allclose(
            SwifrClassifier(categorical=categorical).fit(table, y).predict_proba(table), expected
        )
    assert not SwifrClassifier().fit(coded, y).model_.levels
    with pytest.raises(InputError, match="Did you mean 'pain'"):
        SwifrClassifier(categorical=["pian"]).fit(coded, y)


@pytest.mark.parametrize("columns", [["age", "sex", "pain", "smokes", "carrier", "stage"], ["sex", "pain"]])
def test_commands_match_python_api(columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = generate_patients(200, 0, missing_fraction=0.1)
    X = X.assign(stage=X.index % 3)[columns]
    X.assign(dx=y).to_csv("t.csv", index=False)
    coded = ["--categorical", "stage"] if "stage" in columns else []
    run_command("train", "t.csv", "--label", "dx", *coded, "--plots", "fit", "-o", "m.json")
    run_command("explain", "m.json", "t.csv", "-o", "why.tsv", "--plot", "why.png")
    run_command("shift", "m.json", "t.csv", "t.csv", "-o", "shift.tsv")
    expected = SwifrClassifier(categorical=coded[1:]).fit(X, y).predict_proba(X)
    pooled = (
        ReliableClassifier(categorical=coded[1:])
        .fit(read := pd.read_csv("t.csv")[columns], y)
        .predict_proba(read)
    )
    np.testing.assert_allclose(pd.read_table("why.tsv")[["P(ill)", "P(well)"]], pooled, atol=1e-6)
    np.testing.assert_allclose(SwifrClassifier.load("m.json").predict_proba(pd.read_csv("t.csv")), expected)


def test_cleveland_model_generalises_to_hungary(outside, tmp_path):
    directory, model = outside / "data/clinical", tmp_path / "m.json"
    run_command(
        "train",
        directory / "cleveland.csv",
        "--label",
        "dx",
        "--ignore",
        "id,site",
        "--classifier",
        "swifr",
        "-o",
        model,
    )
    run_command("score", model, directory / "hungary.csv", "-o", tmp_path / "out.tsv")
    table = pd.read_table(tmp_path / "out.tsv")
    assert roc_auc_score(table["dx"] == "disease", table["P(disease)"]) >= 0.85


def test_feature_selection_runs_within_each_fold(tmp_path, monkeypatch):
    """On noise, features selected with the held-out rows would classify nearly all of those rows correctly."""
    monkeypatch.chdir(tmp_path)
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    units = 10 ** rng.uniform(-3, 3, 1000)
    train, new = (
        pd.DataFrame(rng.normal(size=(row_count, 1000)) * units).add_prefix("x") for row_count in (80, 200)
    )
    train.assign(y=y).to_parquet("t.parquet")
    run_command("train", "t.parquet", "--label", "y", "--max-components", 1, "-o", "m.json")
    model = SwifrClassifier.load("m.json")
    assert len(model.model_.attributes) == 50
    scores = model.model_.calibration_set.compute_out_of_fold_scores().log_likelihood
    assert roc_auc_score(y, scores[1] - scores[0]) < 0.7
    assert (
        model.score_table(new)["reliable"].mean()
        > 0.94
        > model.score_table(1.6 * new)["reliable"].mean() + 0.5
    )
    assert abs(model.shift(train, new).set_index("measure")["estimate"]["standardised difference"]) < 0.5
