"""End-to-end runs of the workflow."""

import os
import re
import shutil
import zipfile

import pandas as pd
import pytest

from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.utils.yaml_file import read_yaml
from srsflow.workflow.config import load_config

pytestmark = pytest.mark.slow

TINY = ("run", "--configfile", "config/tiny.yaml")
SUMMARY_RULES = {"evaluate_claims", "write_report", "all"}


@pytest.fixture(scope="module")
def run_directory(srsflow, tmp_path_factory):
    """A directory, with a space in its name, in which the tiny config has run."""
    directory = tmp_path_factory.mktemp("tiny run")
    (directory / "output.txt").write_text(srsflow(directory, *TINY))
    return directory


def parse_dry_run(output):
    """Return the rule names and analysis names in the `output` of a dry run."""
    return set(re.findall(r"^ *rule (\w+):", output, re.M)), set(re.findall(r"analysis=([\w-]+)", output))


def test_report_contains_figures_and_summary_of_every_analysis(run_directory):
    page = (run_directory / "results" / "report.html").read_text()
    for name in load_config(read_yaml(WORKFLOW_ROOT / "config" / "tiny.yaml")).run:
        assert re.search(
            rf'href="#analysis-{name}">{name}</a>: [^<]+</h3>\s*(<div class="headline">\s*)?<ul>\s*<li>', page
        )
        pngs = list((run_directory / "results" / name / "figures").rglob("*.png"))
        assert pngs
        for png in pngs:
            assert png.with_suffix(".pdf").exists()
            assert png.with_suffix(".tsv").exists()
            assert str(png.relative_to(run_directory / "results")) in page
    assert str(WORKFLOW_ROOT) not in page
    assert str(run_directory) not in page


def test_report_and_figures_replace_sample_names_with_numbers(run_directory):
    directory = run_directory / "results" / "sacurine"
    key = pd.read_table(directory / "tables" / "sample_key.tsv")
    assert list(key["number"]) == list(range(1, len(key) + 1))
    assert key["sample"].str.startswith("HU_").all()
    for path in [run_directory / "results" / "report.html", *directory.glob("figures/*.tsv")]:
        assert not any(f"{name}{end}" in path.read_text() for name in key["sample"] for end in "\t< :"), path
    plotted_samples = pd.read_table(directory / "figures" / "clustering.tsv")["sample"]
    assert set(plotted_samples) == {f"sample {number}" for number in key["number"]}


def test_per_subject_files_are_private_and_summaries_are_not(run_directory):
    def get_modes(*patterns):
        matches = [list((run_directory / "results").glob(pattern)) for pattern in patterns]
        assert all(matches)
        return {path.stat().st_mode & 0o777 for paths in matches for path in paths}

    tables = ["predictions", "explanations", "samples", "sample_key", "shap", "scored/*", "explained/*"]
    others = ["*/*.parquet", "*/figures/**/*.tsv", "*/models/*/*.npz", "*/logs/*.log"]
    assert get_modes(*(f"*/tables/{name}.tsv" for name in tables), *others) == {0o600}
    (run_directory / "results" / "plain").touch()
    shared = ["report.html", "*/tables/metrics.tsv", "*/figures/model_*.png", "*/models/*/model.json"]
    assert get_modes(*shared) == get_modes("plain")


def test_console_shows_progress_and_summary_and_log_lists_files(run_directory):
    output, (log,) = (
        (run_directory / "output.txt").read_text(),
        sorted(run_directory.glob(".snakemake/log/*"))[:1],
    )
    assert re.search(r"^\[\d+/\d+\] train wheat$", output, re.M)
    assert "\nwheat: The SRS told" in output
    assert "split.parquet" not in output
    assert "results/wheat/split.parquet" in log.read_text()


def test_claims_are_evaluated(run_directory):
    claims = pd.read_csv(run_directory / "results" / "claims.tsv", sep="\t")
    assert list(claims.columns[:6]) == ["claim", "source", "paper", "ours", "data", "verdict"]
    evaluated_claims = claims[claims["verdict"] != "not run"]
    assert set(evaluated_claims["analysis"]) == set(claims["analysis"])
    assert evaluated_claims["data"].notna().all()


def test_second_run_executes_no_jobs(srsflow, run_directory):
    assert "Nothing to be done" in srsflow(run_directory, *TINY)


def test_changed_setting_reruns_only_dependent_rules(srsflow, run_directory):
    (run_directory / "edit.yaml").write_text("analyses: {illustration: {formula: swifr}}")
    rules, analyses = parse_dry_run(srsflow(run_directory, *TINY, "edit.yaml", "-n"))
    assert analyses == {"illustration"}
    assert rules == {
        "train",
        "score",
        "plot_model",
        "evaluate_illustration",
        "plot_illustration",
        *SUMMARY_RULES,
    }


def test_changed_module_reruns_only_importing_rules(srsflow, run_directory, tmp_path):
    for name in ("src", "config", "envs", "profiles", "rules", "scripts"):
        shutil.copytree(
            WORKFLOW_ROOT / name, tmp_path / name, copy_function=shutil.copy
        )  # with new modification times
    shutil.copy(WORKFLOW_ROOT / "Snakefile", tmp_path)
    with (tmp_path / "src" / "srsflow" / "kinds" / "illustration" / "figures.py").open("a") as file:
        file.write("EDITED = True\n")
    (run_directory / "one.yaml").write_text("run: [illustration]")
    output = srsflow(
        run_directory, *TINY, "one.yaml", "-n", env=os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    )
    assert parse_dry_run(output)[0] == {"plot_illustration", *SUMMARY_RULES}


def test_snakemake_report_contains_labelled_outputs(srsflow, run_directory):
    srsflow(run_directory, *TINY, "--report", "report.zip")
    names = {name.rpartition("/")[2] for name in zipfile.ZipFile(run_directory / "report.zip").namelist()}
    assert "one_attribute.png" in names
    assert not names & {"samples.tsv", "sample_key.tsv", "predictions.tsv"}


def test_invalid_config_fails_before_any_job(srsflow, tmp_path):
    (tmp_path / "my.yaml").write_text("analyses: {illustration: {training_row: 5}}")
    output = srsflow(tmp_path, "run", "--configfile", "my.yaml", fails=True)
    assert output.strip().endswith("unknown key 'training_row'. Did you mean 'training_rows'?")
    assert "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_invalid_data_fails_without_traceback_or_output(srsflow, tmp_path):
    (tmp_path / "my rows.csv").write_text("height,diagnosis\n1.5,a\n1.7,b\n")
    (tmp_path / "my.yaml").write_text(
        "analyses: {mine: {kind: classify, table: my rows.csv, label: diagnose}}"
    )
    output = srsflow(tmp_path, "run", "--configfile", "my.yaml", fails=True)
    assert re.search(r"^Error: .*my rows.csv.*Did you mean 'diagnosis'", output, re.M)
    assert "Traceback" not in output
    assert [path.name for path in (tmp_path / "results" / "mine").iterdir()] == ["logs"]


def test_init_writes_example_config_without_overwriting(srsflow, tmp_path):
    srsflow(tmp_path, "init", "illustration")
    assert read_yaml(tmp_path / "illustration.yaml")["analyses"]
    (tmp_path / "illustration.yaml").write_text("edited")
    assert "already exists" in srsflow(tmp_path, "init", "illustration", fails=True)
    assert (tmp_path / "illustration.yaml").read_text() == "edited"
