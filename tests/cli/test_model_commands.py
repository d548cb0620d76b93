import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow import SwifrClassifier
from srsflow.cli import main
from srsflow.cli.swifr import swifr_test, swifr_train


def run_command(command, *args):
    return CliRunner().invoke(command, [str(arg) for arg in args], catch_exceptions=False)


def read_tsv(path, **options):
    return pd.read_csv(path, sep="\t", **options)


@pytest.fixture
def wheat(root):
    return read_tsv(root / "resources/wheat/seeds.tsv")


@pytest.fixture
def trained_model_directory(wheat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wheat.assign(id=[f"{row:03}" for row in wheat.index]).to_csv("seeds.csv", index=False)
    assert run_command(main, "train", "seeds.csv", "--label", "variety", "-o", "model.json").exit_code == 0


@pytest.mark.parametrize(
    "case", ["generated", "example_3classes", "section1_corr1", "section4_noise8", "wheat_rm_w1"]
)
def test_swifr_formula_matches_authors_program(case, request, root, tmp_path):
    if case == "generated":
        directory = root / "tests/cli/authors"
    else:
        directory = request.getfixturevalue("outside") / "reference/classifier" / case
    (tmp_path / "AODE_params").mkdir()
    shutil.copy(directory / "model.json", tmp_path / "AODE_params")
    priors = dict(line.split() for line in (directory / "priors.txt").read_text().splitlines())
    file_arguments = [
        "--path2trained",
        tmp_path,
        "--file",
        directory / "input.tsv",
        "--outfile",
        tmp_path / "out",
    ]
    run_command(swifr_test, "--pi", *priors.values(), *file_arguments, "--nb", "--ode", "--formula", "swifr")
    actual, reference = (
        read_tsv(path).drop(columns="id", errors="ignore")
        for path in (tmp_path / "out", directory / "expected.tsv")
    )
    assert list(actual) == list(reference)
    naive_bayes_columns, incomplete_mask = actual.filter(like="NB_P").columns, (reference == -998).any(axis=1)
    np.testing.assert_allclose(actual[naive_bayes_columns].sum(axis=1), 1)
    reference.loc[incomplete_mask, naive_bayes_columns] = actual.loc[
        incomplete_mask, naive_bayes_columns
    ]  # the authors' naive Bayes scores -998 as a measurement
    np.testing.assert_allclose(actual, reference, rtol=1e-9, atol=1e-290)

    priors_argument = ",".join(f"{name}={prior}" for name, prior in priors.items())
    run_command(
        main,
        "score",
        directory / "model.json",
        directory / "input.tsv",
        "--priors",
        priors_argument,
        "--formula",
        "swifr",
        "-o",
        tmp_path / "out",
    )
    common_columns = ["SRS", *(f"P({name})" for name in priors)]
    np.testing.assert_allclose(
        read_tsv(tmp_path / "out")[common_columns], reference[common_columns], rtol=1e-9, atol=1e-290
    )


def test_score_preserves_input_and_matches_python_api(trained_model_directory, wheat, tmp_path, caplog):
    names = ["id", *reversed(wheat.columns[:7])]
    (tmp_path / "new.csv").write_text(",".join(names) + "\n007,5.2,NA,-998,,nan,14.8,15\n008,,,,,,,\n")
    assert run_command(main, "score", "model.json", "new.csv", "-o", "out.tsv").exit_code == 0
    assert "they are as in training" in caplog.text
    scores = read_tsv("out.tsv", dtype=str, keep_default_na=False)
    assert scores.iloc[0, :8].tolist() == ["007", "5.2", "NA", "-998", "", "nan", "14.8", "15"]
    assert scores["n_missing"].tolist() == ["4", "7"]
    assert scores.loc[1, ["predicted", "SRS", "reliability", "reliable"]].tolist() == ["NA"] * 4
    row = pd.read_csv("new.csv", na_values="-998")[:1]
    assert float(scores["SRS"][0]) == pytest.approx(SwifrClassifier.load("model.json").score_samples(row)[0])


def test_swifr_classifier_uses_eq_3_and_max_error_limits_trust(trained_model_directory, wheat, caplog):
    run_command(main, "train", "seeds.csv", "--label", "variety", "--classifier", "swifr", "-o", "alone.json")
    run_command(main, "score", "alone.json", "seeds.csv", "-o", "alone.tsv")
    expected = SwifrClassifier().fit(wheat.iloc[:, :7], wheat["variety"]).predict_proba(wheat)
    np.testing.assert_allclose(read_tsv("alone.tsv").filter(regex=r"^P\("), expected, atol=1e-9)
    assert "they are equal" in caplog.text
    assert read_tsv("alone.tsv")["trusted"].mean() > 0.5
    run_command(main, "score", "model.json", "seeds.csv", "--max-error", 0.002, "-o", "strict.tsv")
    assert not read_tsv("strict.tsv")["trusted"].any()
    assert "No prediction can be trusted" in caplog.text
    assert read_tsv("strict.tsv")["SRS"].equals(read_tsv("alone.tsv")["SRS"])


def test_score_imports_no_training_dependencies(trained_model_directory):
    script = """
import sys
from srsflow.cli import main
main("score model.json seeds.csv -o out.tsv".split(), standalone_mode=False)
print(*{"scipy.special", "scipy.optimize", "sklearn", "matplotlib", "xgboost"}.intersection(sys.modules))
"""
    assert not subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()


def test_score_preserves_existing_result_columns(trained_model_directory):
    run_command(main, "score", "model.json", "seeds.csv", "-o", "once.tsv")
    run_command(main, "score", "model.json", "once.tsv", "-o", "twice.tsv", "--calibrate")
    rescored = read_tsv("twice.tsv")
    assert rescored["input SRS"].equals(rescored["SRS"])
    np.testing.assert_allclose(rescored.filter(like="calibrated_P").sum(axis=1), 1)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--priors", "Kama=1.5,Rosa=-0.5,Canadian=0"], "from 0 to 1"),
        (["--priors", "Kama=0.5,Rosa=0.2,Canadian=0.2"], "sum to 1"),
        (["--priors", "kamma=1"], "Did you mean 'Kama'"),
        (["--priors", "0.5,0.5"], "name each class"),
        (["-o", "seeds.csv"], "is an input"),
    ],
)
def test_score_writes_no_output_for_invalid_arguments(trained_model_directory, tmp_path, args, message):
    result = run_command(main, "score", "model.json", "seeds.csv", "-o", "out.tsv", *args)
    assert result.exit_code
    assert message in result.output
    assert not list(tmp_path.glob("*out.tsv"))


def test_explain_shift_and_calibrate_write_tables_and_figures(trained_model_directory, wheat, tmp_path):
    wheat.assign(asymmetry=wheat["asymmetry"] + 9).to_csv("new.csv", index=False)
    run_command(main, "explain", "model.json", "new.csv", "-o", "why.tsv", "--plot", "why.png", "--row", 3)
    explanation = read_tsv("why.tsv")
    assert (explanation["least_typical"] == "asymmetry").mean() > 0.95
    np.testing.assert_allclose(explanation.filter(like="typicality(").sum(axis=1), explanation["typicality"])
    contribution_sums = explanation.filter(regex=r"^log_odds(\(|_gaps|_remainder)").sum(axis=1)
    np.testing.assert_allclose(contribution_sums + explanation["prior_log_odds"], explanation["log_odds"])
    result = run_command(
        main, "shift", "model.json", "seeds.csv", "new.csv", "-o", "shift.tsv", "--plot", "shift.png"
    )
    assert "have shifted" in result.output
    assert "most are 'asymmetry'" in result.output
    run_command(main, "calibrate", "model.json", "-o", "diagram.tsv", "--plot", "diagram.png")
    assert set(read_tsv("diagram.tsv")["stage"]) == {"before", "after"}
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_swifr_commands_train_retrain_and_score_authors_directory(tmp_path):
    (tmp_path / "classes.txt").write_text("sweep\nneutral\n")
    (tmp_path / "component_stats.txt").write_text("H2/H1\nFst\n")
    rng = np.random.default_rng(0)
    for name, mean in (("sweep", 4), ("neutral", 0)):
        (directory := tmp_path / "simulations" / name).mkdir(parents=True)
        (directory / ".DS_Store").write_bytes(b"\0\1")
        pd.DataFrame(rng.normal(mean, size=(80, 3)), columns=["Fst", "other", "H2/H1"]).to_csv(
            directory / "a", sep="\t", index=False
        )
    assert run_command(swifr_train, "--path", tmp_path).exit_code == 0
    joint_counts_path = tmp_path / "AODE_params/joint_component_nums"
    joint_counts_path.write_text("stat1\tstat1\tsweep\tneutral\nH2/H1\tFst\t3\t2\n\n")
    run_command(swifr_train, "--path", tmp_path, "--retrain")
    assert read_tsv(joint_counts_path).iloc[0].tolist() == ["H2/H1", "Fst", 3, 2]

    (tmp_path / "new.txt").write_text("Fst\tH2/H1\n4\t-998\n4\t-9\n")
    run_command(
        swifr_test,
        "--path2trained",
        tmp_path,
        "--file",
        tmp_path / "new.txt",
        "--pi",
        0.5,
        0.5,
        "--stats2use",
        "Fst",
    )
    assert (read_tsv(tmp_path / "new_classified")["P(sweep)"] > 0.99).all()
    result = run_command(
        swifr_test, "--path2trained", tmp_path, "--file", tmp_path / "new.txt", "--pi", 1.5, -0.5
    )
    assert result.exit_code == 1
    result = CliRunner().invoke(
        swifr_test, ["--path2trained", str(tmp_path), "--interactive"], input="4\n-998\n"
    )
    assert "Probability of sweep: 0.99" in result.output


@pytest.mark.parametrize("labels", [[1, 2, 10], [False, True, True]])
def test_train_matches_python_api(labels, wheat, tmp_path):
    X, y = wheat.drop(columns="variety").iloc[:, :3], np.array(labels)[pd.factorize(wheat["variety"])[0]]
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    run_command(main, "train", tmp_path / "t.csv", "--label", "y", "-o", tmp_path / "m.json")
    loaded, fitted = SwifrClassifier.load(tmp_path / "m.json"), SwifrClassifier().fit(X, y)
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X), strict=True)
    np.testing.assert_allclose(loaded.predict_proba(X), fitted.predict_proba(X))


def test_score_uses_saved_options_unless_overridden(wheat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = wheat.drop(columns="variety").iloc[:, :3], np.where(wheat.index < 70, "Ill, badly", "well")
    model = SwifrClassifier(priors=[0.1, 0.9], formula="swifr", calibrate=False).fit(X, y)
    model.save("m.json")
    X.to_csv("t.csv", index=False)
    run_command(main, "score", "m.json", "t.csv", "-o", "out.tsv")
    np.testing.assert_allclose(read_tsv("out.tsv")["P(well)"], model.predict_proba(X)[:, 1])
    overrides = ["--priors", '"ill, badly"=0.6,WELL=0.4', "--formula", "exact"]
    run_command(main, "score", "m.json", "t.csv", *overrides, "-o", "out.tsv")
    model.set_params(priors=[0.6, 0.4], formula="exact")
    np.testing.assert_allclose(read_tsv("out.tsv")["P(well)"], model.predict_proba(X)[:, 1])


def test_explain_writes_no_output_for_out_of_range_row(trained_model_directory, tmp_path):
    result = run_command(
        main, "explain", "model.json", "seeds.csv", "-o", "why.tsv", "--plot", "why.png", "--row", 999
    )
    assert result.exit_code == 1
    assert "last row of seeds.csv is 210" in result.output
    assert not list(tmp_path.glob("*why*"))


def test_train_rejects_label_copy_and_continuous_label(wheat, tmp_path):
    wheat.assign(code=pd.factorize(wheat["variety"])[0]).to_csv(tmp_path / "t.csv", index=False)
    train = ["train", tmp_path / "t.csv", "-o", tmp_path / "m.json", "--label"]
    assert "'code' copies the label" in run_command(main, *train, "variety", "--attributes", "code").output
    assert (
        "does not look like classes"
        in run_command(main, *train, wheat.select_dtypes(float).columns[0]).output
    )
    assert not (tmp_path / "m.json").exists()


def test_train_rejects_unwritable_output_before_reading_input(trained_model_directory, monkeypatch):
    train = ["train", "seeds.csv", "--label", "no such column", "-o"]
    assert "seeds.csv is not a directory" in run_command(main, *train, "seeds.csv/m.json").output
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)  # root ignores permission bits
    assert "is read-only" in run_command(main, *train, "new/m.json").output


def test_train_rejects_figure_output_that_overwrites_input(wheat, tmp_path):
    wheat.to_csv(table := tmp_path / "pairs.tsv", sep="\t", index=False)
    result = run_command(
        main, "train", table, "--label", "variety", "--plots", tmp_path, "-o", tmp_path / "m.json"
    )
    assert "is an input" in result.output
    assert list(tmp_path.iterdir()) == [table]


def test_score_lists_all_missing_columns(trained_model_directory, wheat):
    dropped_columns = list(wheat.select_dtypes(float).columns[:2])
    wheat.drop(columns=dropped_columns).to_csv("new.csv", index=False)
    message = run_command(main, "score", "model.json", "new.csv", "-o", "out.tsv").output
    assert f"no column '{dropped_columns[0]}', '{dropped_columns[1]}'" in message
    assert "empty one" in message


def test_score_warns_of_columns_in_other_units(trained_model_directory, wheat, caplog):
    run_command(main, "score", "model.json", "seeds.csv", "-o", "same.tsv")
    assert "Check the units" not in caplog.text
    wheat.assign(asymmetry=wheat["asymmetry"] / 10, area=wheat["area"] * 10).to_csv("new.csv", index=False)
    run_command(main, "score", "model.json", "new.csv", "-o", "other.tsv")
    assert "Most values of 'area', 'asymmetry' are unlike those in training" in caplog.text
    assert not read_tsv("other.tsv")["trusted"].any()


def test_explain_selects_plotted_row_by_identifier(trained_model_directory, tmp_path):
    explain = ["explain", "model.json", "seeds.csv", "-o", "why.tsv", "--plot"]
    assert "No row of seeds.csv has '7'" in run_command(main, *explain, "a.png", "--id", "7").output
    assert "both have 'Kama'" in run_command(main, *explain, "a.png", "--id", "Kama").output
    assert not list(tmp_path.glob("why*"))
    run_command(main, *explain, "a.png", "--id", "007")
    run_command(main, *explain, "b.png", "--row", 8)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
