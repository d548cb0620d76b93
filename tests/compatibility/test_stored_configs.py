"""Configs of released versions load with every value."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from srsflow.errors import InputError
from srsflow.utils.yaml_file import read_yaml, validate_config_file
from srsflow.workflow.config import load_config

DIRECTORY = Path(__file__).parent
CONFIG_PATHS = sorted(DIRECTORY.glob("*/configs/**/*.yaml"))


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: str(path.relative_to(DIRECTORY)))
def test_config_loads_with_every_value(path):
    validate_config_file(path)
    document = read_yaml(path)
    config = load_config(document)
    assert config.run == document.get("run", list(document["analyses"]))
    for name, entry in document["analyses"].items():
        for key, value in entry.items():
            if isinstance(value, int | float) or key == "label":
                assert getattr(config.analyses[name], key) in (value, str(value))


def create_scan_config(**settings):
    """Return a config with one analysis that sets `kind`, and one that overrides a packaged analysis."""
    scan = {"kind": "selection_scan", "vcfs": ["resources/simulated/genome.vcf.gz"]}
    return {"analyses": {"scan": scan | settings, "balancing": settings}}


def test_migration_drops_merge_distance_and_changes_nothing_else():
    document = create_scan_config(merge_distance=5000, fdr=0.2)
    actual, expected = load_config(document), load_config(create_scan_config(fdr=0.2))
    assert actual.analyses == expected.analyses
    assert len(actual.warnings) == 1
    assert "balancing, scan: the key 'merge_distance' has no effect" in actual.warnings[0]
    assert expected.warnings == []
    assert document == create_scan_config(merge_distance=5000, fdr=0.2)


def test_merge_distance_is_rejected_in_a_kind_that_never_had_it():
    with pytest.raises(InputError, match="merge_distance"):
        load_config({"analyses": {"wheat": {"merge_distance": 5000}}})


@pytest.mark.slow
def test_workflow_prints_migration_warning_once():
    Path("config.yaml").write_text(yaml.safe_dump(create_scan_config(merge_distance=5000)))
    program = "from srsflow.cli import main; main()"
    command = [sys.executable, "-c", program, "run", "--configfile", "config.yaml", "--dry-run"]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.returncode == 0, process.stdout
    assert process.stdout.count("'merge_distance' has no effect") == 1
