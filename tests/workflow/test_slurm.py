"""The Slurm profile, with mock Slurm commands."""

import os
import re
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

REJECTION = "sbatch: error: Batch job submission failed: Invalid account or account/partition combination"
ARGUMENTS = ["--profile", "profiles/slurm", "--seconds-between-status-checks", "1"]
ARGUMENTS += ["--slurm-init-seconds-before-status-checks", "1", "--slurm-status-command", "squeue"]
SINGLE_JOB_TARGET = "results/scan/statistics/sampling.json"
GROUP_JOB_TARGET = "results/illustration/split.parquet"


def create_mock_commands(directory, **scripts):
    """Write each Slurm command as a shell script, and return an environment whose PATH finds them first."""
    defaults = dict.fromkeys(["sacct", "sacctmgr", "scancel", "sshare", "squeue"], "")
    defaults |= {"sinfo": "echo 'main*'", "scontrol": "echo 'MinJobAge = 600 sec'"}
    (directory / "bin").mkdir()
    for name, script in (defaults | scripts).items():
        (directory / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / "bin" / name).chmod(0o755)
    return os.environ | {"PATH": f"{directory / 'bin'}:{os.environ['PATH']}"}


@pytest.mark.parametrize("target", [SINGLE_JOB_TARGET, GROUP_JOB_TARGET], ids=["single job", "group job"])
def test_sbatch_rejection_is_displayed_once(srsflow, tmp_path, target):
    environment = create_mock_commands(tmp_path, sbatch=f"echo >> calls; echo '{REJECTION}' >&2; exit 1")
    analysis = "{kind: selection_scan, vcfs: resources/simulated/genome.vcf.gz}"
    (tmp_path / "my.yaml").write_text(f"run: [illustration]\nanalyses: {{scan: {analysis}}}")
    output = srsflow(
        tmp_path, "run", target, *ARGUMENTS, "--configfile", "my.yaml", env=environment, fails=True
    )
    assert len((tmp_path / "calls").read_text()) > 1
    assert output.count(REJECTION) == 1
    assert "Failed:" not in output
    assert "No SLURM account given" in output  # a warning of the executor
    (log_path,) = tmp_path.glob(".snakemake/log/*")
    assert "sbatch call:" in log_path.read_text()


def test_killing_the_command_cancels_its_slurm_jobs(tmp_path):
    sbatch = 'echo "$@" > submitted; echo 4711'
    environment = create_mock_commands(tmp_path, sbatch=sbatch, scancel='echo "$@" >> cancelled')
    command = [
        sys.executable,
        "-c",
        "from srsflow.cli import main; main()",
        "run",
        GROUP_JOB_TARGET,
        *ARGUMENTS,
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("SLURM jobid 4711" in line for line in process.stderr)
        process.send_signal(signal.SIGKILL)
        assert "Run the same command to resume" in process.stderr.read()  # returns when Snakemake exits
    job_name = re.search(r"--job-name (\S+)", (tmp_path / "submitted").read_text())[1]
    assert f"--name={job_name}\n" in (tmp_path / "cancelled").read_text()
    assert not (tmp_path / ".snakemake/locks").exists()
