"""References that released versions of `srsflow stats` saved give the same standardised values."""

from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow.cli import main

DIRECTORY = Path(__file__).parent
INPUT_DIRECTORY = DIRECTORY / "f8f1173/reference"
COMMITS = ["f8f1173", "28ea925"]


def run_stats(commit, output_path, *options):
    arguments = [
        *("stats", INPUT_DIRECTORY / "in.vcf.gz", "--samples", INPUT_DIRECTORY / "samples.txt"),
        *("--target", "A", "--outgroups", "B,C", "--truncate", "--region", "1:5000-9000"),
        *("--reference", DIRECTORY / commit / "reference/reference.json", "-o", output_path, *options),
    ]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("commit", COMMITS)
def test_reference_reproduces_released_values(commit, tmp_path):
    result = run_stats(commit, tmp_path / "output.tsv")
    assert result.exit_code == 0, result.output
    actual = pd.read_table(tmp_path / "output.tsv")
    expected = pd.read_table(DIRECTORY / commit / "reference/expected.tsv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
    # f8f1173 had no XP-nSL, so its reference cannot standardise it.
    assert actual["XP-nSL_z"].isna().all() == (commit == "f8f1173")


@pytest.mark.parametrize("options", [["--unphased"], ["--ancestral", "none"]], ids=" ".join)
@pytest.mark.parametrize("commit", COMMITS)
def test_reference_is_rejected_in_another_mode(commit, options, tmp_path):
    result = run_stats(commit, tmp_path / "output.tsv", *options)
    assert result.exit_code == 1
    assert "reference.json is for phased and polarised statistics" in result.output
