import shutil

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from srsflow.cli import main
from srsflow.popgen.io.vcf.file import VcfFile

SMALL_SCAN_SETTINGS = {"kind": "selection_scan", "sweep_replicates": 200, "null_windows": 4000, "pieces": 2}


@pytest.mark.slow
def test_scan_detects_sweep_and_reuses_simulations(tmp_path, root, srsflow):
    tables, chromosomes = tmp_path / "results/mine/tables", [f"chr{number}" for number in range(1, 10)]

    def run_scan(**keys):
        entry = SMALL_SCAN_SETTINGS | {"vcfs": "resources/simulated/genome.vcf.gz"} | keys
        (tmp_path / "my.yaml").write_text(yaml.safe_dump({"analyses": {"mine": entry}}))
        output = srsflow(tmp_path, "run", "--configfile", "my.yaml", "--cores", 1)
        logs = sorted(tmp_path.glob("results/mine/logs/simulate_*/*.log"))
        return output, [log.stat().st_mtime_ns for log in logs], pd.read_table(tables / "candidates.tsv")

    output, log_times, candidates = run_scan(region=chromosomes[:8])
    assert "fits the genome" in " ".join(output.split())
    assert len(log_times) == 2
    assert candidates["chrom"][0] == "chr2"
    assert list(candidates.columns[:8]) == ["chrom", "start", "end", "class", "calls", "peak", "P", "SRS"]
    assert pd.read_table(tables / "artifacts.tsv").empty
    assert (tables / "excluded_samples.tsv").stat().st_mode & 0o777 == 0o600
    assert "Methods, for a paper" in (tmp_path / "results/report.html").read_text()
    _, rerun_log_times, high_fdr_candidates = run_scan(fdr=0.9)
    assert rerun_log_times == log_times
    assert len(high_fdr_candidates) > len(candidates)
    assert "chr9" in set(pd.read_table(tables / "regions.tsv")["chrom"])
    assert "earlier run" in (tmp_path / "results/report.html").read_text()


@pytest.fixture
def invoke_scan(tmp_path, root, monkeypatch):
    """Return a function that invokes `srsflow scan` with a mock workflow whose exit code is 7."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("srsflow.cli.scan.run_workflow", lambda arguments: 7)
    shutil.copy(root / "resources/simulated/genome.vcf.gz", "my genome.vcf.gz")
    return lambda *arguments: CliRunner().invoke(main, ["scan", "my genome.vcf.gz", "-o", "out", *arguments])


def test_scan_writes_config_with_absolute_paths(invoke_scan, tmp_path):
    assert invoke_scan("--fdr", "0.05").exit_code == invoke_scan("--region", "chr2").exit_code == 7
    entry = yaml.safe_load((tmp_path / "out/scan.yaml").read_text())["analyses"]["scan"]
    assert (entry["vcfs"], entry["region"], entry["fdr"]) == (
        [str(tmp_path / "my genome.vcf.gz")],
        ["chr2"],
        0.1,
    )
    (tmp_path / "out/scan.yaml").write_text("mine")
    assert "would be lost" in invoke_scan().output
    assert (tmp_path / "out/scan.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stdpopsim", "HomSap/OutOfAfrica_3G09"], "has 'YRI', 'CEU', 'CHB'"),
        (["--populations", "EURO"], "Did you mean 'EUR'"),
        (["--outgroups", "CEU"], "need a target"),
        (["--genes", "my genome.vcf.gz"], "no start and end"),
        (["--fdr", "1.5"], "not in the range"),
    ],
)
def test_invalid_scan_creates_no_output_directory(invoke_scan, tmp_path, arguments, message):
    assert message in invoke_scan(*arguments).output
    assert not (tmp_path / "out").exists()


def test_scan_validation_leaves_warnings_to_the_jobs(invoke_scan, tmp_path, caplog):
    names = VcfFile(tmp_path / "my genome.vcf.gz").sample_names
    labels = ["Afshary"] + ["Afshari"] * (len(names) - 1)
    (tmp_path / "samples.tsv").write_text("".join(map("{}\t{}\n".format, names, labels, strict=True)))
    assert invoke_scan("--samples", "samples.tsv", "--target", "Afshari").exit_code == 7
    assert "Afshari 24" in caplog.text
    assert "misspelling" not in caplog.text
