"""Inputs are compared by content, are bound into a container, and are never overwritten."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from srsflow.cli import main
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.workflow import inputs

TABLE = "x,dx\n" + "".join(f"{row % 7}.5,{'ab'[row % 2]}\n" for row in range(20))
PREPARE = ("run", "results/mine/data.parquet", "--configfile", "my.yaml")


def overwrite_preserving_stat(path, text):
    """Write `text` to `path` without changing its modification time, size or inode."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.slow
def test_changed_content_with_same_mtime_and_size_reruns_job(srsflow, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    (tmp_path / "my.yaml").write_text("analyses: {mine: {kind: classify, table: t.csv, label: dx}}")
    srsflow(tmp_path, *PREPARE)
    assert "Nothing to be done" in srsflow(tmp_path, *PREPARE, "-n")
    (tmp_path / ".snakemake").rename(tmp_path / "records")
    assert "rule prepare_table" in srsflow(tmp_path, *PREPARE, "-n")
    (tmp_path / ".snakemake").rename(tmp_path / "other records")
    (tmp_path / "records").rename(tmp_path / ".snakemake")
    overwrite_preserving_stat(tmp_path / "t.csv", TABLE.replace("6.5", "7.5"))
    assert "rule prepare_table" in srsflow(tmp_path, *PREPARE, "-n")


def test_cached_hash_is_invalidated_by_a_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inputs, "MAX_UNCACHED_FILE_BYTES", 0)
    Path("big").write_text("one")
    first = inputs.compute_content_hash("big")
    inputs._hash_file.cache_clear()
    with monkeypatch.context() as patch:
        patch.delattr(inputs.hashlib, "file_digest")
        assert inputs.compute_content_hash("big") == first
    changed = Path("big").stat().st_ctime_ns
    while Path("big").stat().st_ctime_ns == changed:  # ctime has millisecond resolution
        overwrite_preserving_stat(Path("big"), "two")
    assert inputs.compute_content_hash("big") != first


STATS = "stats in.vcf --target A -o o.tsv"


@pytest.mark.parametrize(
    ("command", "input_path"),
    [
        ("train d/pairs.tsv --label dx --plots d -o new.json", "d/pairs.tsv"),
        ("train new.calibration.npz --label dx -o new.json", "new.calibration.npz"),
        ("score m.json t.csv -o t.csv", "t.csv"),
        ("score m.json t.csv -o m.calibration.npz", "m.calibration.npz"),
        ("explain m.json t.pdf -o o.tsv --plot t.png", "t.pdf"),
        (f"{STATS} --samples o.account.tsv", "o.account.tsv"),
        (f"{STATS} --samples o.region.tsv --plot", "o.region.tsv"),
        (f"{STATS} --samples t.csv --ancestral o.tsv", "o.tsv"),
        (f"{STATS} --samples t.csv --save-reference in.vcf.tbi", "in.vcf.tbi"),
    ],
)
def test_command_that_would_overwrite_input_writes_nothing(tmp_path, monkeypatch, command, input_path):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    for name in ("m.json", "t.csv", "in.vcf", input_path):
        Path(name).write_text(TABLE)
    before = set(tmp_path.rglob("*"))
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 1
    assert f"{input_path} is an input" in result.output
    assert set(tmp_path.rglob("*")) == before
    assert Path(input_path).read_text() == TABLE


APPTAINER = """#!/bin/sh
[ "$1" = --version ] && echo "apptainer version 1.4.5" && exit
printf '%s\\n' "$@" > arguments
exit 1
"""


@pytest.mark.slow
def test_apptainer_binds_packaged_workflow_and_config_inputs(srsflow, tmp_path):
    working_directory, table = tmp_path / "working_directory", tmp_path / "my data" / "t.csv"
    for directory in (working_directory, table.parent, tmp_path / "bin"):
        directory.mkdir()
    table.write_text(TABLE)
    (working_directory / "srsflow.sif").touch()
    (working_directory / "t.csv").symlink_to(table)
    (working_directory / "my.yaml").write_text("analyses: {mine: {kind: classify, table: t.csv, label: dx}}")
    (tmp_path / "bin" / "apptainer").write_text(APPTAINER)
    (tmp_path / "bin" / "apptainer").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    srsflow(
        working_directory, *PREPARE, "--sdm", "apptainer", "--apptainer-args=--cleanenv", env=env, fails=True
    )
    arguments = (working_directory / "arguments").read_text().splitlines()
    bound = {arguments[index + 1] for index, argument in enumerate(arguments) if argument == "--bind"}
    assert {str(WORKFLOW_ROOT), str(table)} <= bound
    assert "--cleanenv" in arguments


def test_add_apptainer_binds_is_idempotent(tmp_path):
    once = inputs.add_apptainer_binds("", [tmp_path])
    assert shlex.split(once) == ["--bind", str(tmp_path)]
    assert inputs.add_apptainer_binds(once, [tmp_path]) == once


def test_snakefile_prints_install_command_if_package_is_missing(tmp_path):
    program = "import sys; sys.modules['srsflow'] = None; from snakemake.cli import main; main()"
    command = [sys.executable, "-c", program, "-n", "-s", WORKFLOW_ROOT / "Snakefile"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode
    assert f"pip install '{WORKFLOW_ROOT}'" in process.stderr
    assert "Traceback" not in process.stderr
