"""A signal to the command's PID alone stops all of its processes, and the same command then resumes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, suppress

import psutil
import pytest
from click.testing import CliRunner

from srsflow.cli import main
from srsflow.workflow import locks
from srsflow.workflow.paths import SNAKEFILE
from srsflow.workflow.termination import is_process_alive

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the blocking job needs the fork server"),
]

SRSFLOW = [sys.executable, "-c", "from srsflow.cli import main; main()"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", SNAKEFILE]
TARGET = "results/illustration/data.parquet"
# Skips the fork server's imports, and replaces each job with a subprocess that ignores SIGTERM and sleeps.
SITECUSTOMIZE = """
import importlib, os, subprocess, sys

if "srsflow.workflow.fork_server" in sys.orig_argv:
    from unittest.mock import Mock

    importlib.import_module = Mock()
    command = ["sh", "-c", 'trap "" TERM; touch "$JOB_MARKER"; exec sleep 600']
    fork = os.fork
    os.fork = lambda: fork() or (subprocess.run(command), os._exit(1))
"""


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def run_until_signal(command, directory, signal_number):
    """Enter the block when `command` has a running job. Then send it the signal, and wait for all its processes."""
    marker_path, output_path = directory / "job_started", directory / "output.txt"
    marker_path.unlink(missing_ok=True)
    (directory / "hooks").mkdir(exist_ok=True)
    (directory / "hooks/sitecustomize.py").write_text(SITECUSTOMIZE)
    environment = os.environ | {"PYTHONPATH": str(directory / "hooks"), "JOB_MARKER": str(marker_path)}
    with output_path.open("w") as output:
        process = psutil.Popen(
            command, cwd=directory, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    processes = [process]
    try:
        wait_until(lambda: marker_path.exists() or process.poll() is not None)
        assert marker_path.exists(), output_path.read_text()
        processes += process.children(recursive=True)
        yield
        process.send_signal(signal_number)
        wait_until(lambda: not any(map(is_process_alive, processes)))
        assert process.wait() != 0
        assert "Traceback" not in output_path.read_text()
        assert "Failed" not in output_path.read_text()
    finally:
        for leftover in processes:
            with suppress(psutil.NoSuchProcess):
                leftover.kill()


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


def test_run_and_snakemake_stop_on_signal_and_resume(srsflow, tmp_path):
    for program in ([*SRSFLOW, "run"], SNAKEMAKE):
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with run_until_signal([*program, TARGET, "--cores", "1"], tmp_path, signal_number):
                assert not (tmp_path / TARGET).exists()
    srsflow(tmp_path, "run", TARGET, "--cores", 1)
    assert (tmp_path / TARGET).exists()


def test_scan_stops_on_signal_resumes_and_rejects_a_concurrent_scan(root, tmp_path, monkeypatch):
    arguments = ["scan", str(root / "resources/simulated/genome.vcf.gz"), "-o", "out", "--cores", "1"]
    with run_until_signal([*SRSFLOW, *arguments], tmp_path, signal.SIGKILL):
        monkeypatch.setattr(locks, "SHUTDOWN_TIMEOUT_SECONDS", 0)
        expected_times = get_modification_times(tmp_path / "out")
        with chdir(tmp_path):
            result = CliRunner().invoke(main, [*arguments, "--fdr", "0.5"])
        assert result.exit_code == 1
        assert "in use by another run" in result.output
        assert get_modification_times(tmp_path / "out") == expected_times
    with run_until_signal([*SRSFLOW, *arguments], tmp_path, signal.SIGTERM):
        assert any((tmp_path / "out/.snakemake/locks").iterdir())
    assert not (tmp_path / "out/.snakemake/locks").exists()
