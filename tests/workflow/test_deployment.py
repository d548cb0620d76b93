"""End-to-end tests of each deployment method. They need a network and take minutes: `make test-deployment`."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from srsflow.tables.results import read_result_table
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.utils.yaml_file import read_yaml

pytestmark = pytest.mark.deployment

# SRSFLOW_TEST_RUN=illustration,wheat restricts the tiny config to these analyses.
RUN = ["--config", f"run=[{names}]"] if (names := os.environ.get("SRSFLOW_TEST_RUN")) else []
TINY = ["--configfile", "config/tiny.yaml", *RUN]


def run_command(*command, directory=None, **variables):
    """Run `command` and return its output. PYTHONPATH is unset, because it may point to the checkout."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | variables
    process = subprocess.run(list(map(str, command)), cwd=directory, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout + process.stderr


def require_programs(*programs):
    if missing_programs := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing_programs)}")


def install_package(requirement, directory):
    """Install `requirement` with the pinned versions in a new environment at `directory`. Return its bin/."""
    run_command("uv", "venv", "--python", sys.executable, directory)
    pins = WORKFLOW_ROOT / "envs" / "requirements.txt"
    options = ["--link-mode", "copy", "--constraints", pins]  # links would share permissions with uv's cache
    run_command("uv", "pip", "install", "--python", directory, *options, requirement)
    return directory / "bin"


def assert_same_tables(results, expected_results):
    """Compare within a tolerance, because rounding differs between builds of Python and its libraries."""
    paths = list(expected_results.glob("*/tables/*.tsv"))
    assert paths
    assert (results / "report.html").exists()
    for path in paths:
        pd.testing.assert_frame_equal(
            read_result_table(results / path.relative_to(expected_results)), read_result_table(path)
        )


@pytest.fixture(scope="module")
def wheel_bin(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command("uv", "build", "--wheel", "--out-dir", directory, WORKFLOW_ROOT)
    return install_package(next(directory.glob("*.whl")), directory / "env")


@pytest.fixture(scope="module")
def expected_results(srsflow, tmp_path_factory):
    """The checkout's results, which every deployment method must reproduce."""
    directory = tmp_path_factory.mktemp("checkout")
    srsflow(directory, "run", *TINY)
    return directory / "results"


def test_read_only_wheel_install_reproduces_results(wheel_bin, expected_results, tmp_path):
    # Root ignores file permissions unless it drops CAP_DAC_OVERRIDE.
    unprivileged_prefix = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    run_command("chmod", "-R", "a-w", wheel_bin.parent)
    try:
        run_command(
            *unprivileged_prefix,
            wheel_bin / "srsflow",
            "run",
            *TINY,
            directory=tmp_path,
            XDG_CACHE_HOME=tmp_path / "cache",
        )
    finally:
        run_command("chmod", "-R", "u+w", wheel_bin.parent)
    assert_same_tables(tmp_path / "results", expected_results)
    assert list((tmp_path / "cache").rglob("*.nbi"))
    assert not list(wheel_bin.parent.rglob("*.nbi"))


def test_git_url_install_reproduces_results(expected_results, tmp_path):
    binaries = install_package(f"git+{WORKFLOW_ROOT.as_uri()}", tmp_path / "env")  # what is committed
    (tmp_path / "empty").mkdir()
    run_command(binaries / "srsflow", "run", *TINY, directory=tmp_path / "empty")
    assert_same_tables(tmp_path / "empty" / "results", expected_results)


def test_snakemake_module_reproduces_results(wheel_bin, expected_results, tmp_path):
    guide = (WORKFLOW_ROOT / "docs" / "deployment.md").read_text()
    (tmp_path / "Snakefile").write_text(guide.split("```snakemake\n")[1].split("```")[0])
    module_config = read_yaml(WORKFLOW_ROOT / "config" / "tiny.yaml") | (
        {"run": names.split(",")} if names else {}
    )
    (tmp_path / "config.yaml").write_text(json.dumps({"srsflow": module_config}))
    run_command(wheel_bin / "snakemake", "--cores", "all", directory=tmp_path)
    assert_same_tables(tmp_path / "classified" / "results", expected_results)


def test_conda_environments_reproduce_results(wheel_bin, expected_results, tmp_path):
    require_programs("conda")
    (tmp_path / "condarc").write_text("channels: [conda-forge]\ndefault_channels: [conda-forge]\n")
    run_command(
        wheel_bin / "srsflow",
        "run",
        *TINY,
        "--sdm",
        "conda",
        directory=tmp_path,
        CONDARC=tmp_path / "condarc",
    )
    assert_same_tables(tmp_path / "results", expected_results)
    # Jobs fall back on the host's packages, which masks missing dependencies. The container's definition file
    # builds the same environment, and these are its remaining steps.
    pythons = list(tmp_path.glob(".snakemake/conda/*/bin/python"))
    assert pythons
    for python in pythons:
        run_command(python, "-m", "pip", "install", "--no-deps", *wheel_bin.parents[1].glob("*.whl"))
        run_command(python, "-m", "pip", "check")
        run_command(python.with_name("slim"), "-version")


SLURM_CONF = """\
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
MinJobAge=3600
ReturnToService=2
NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes={node} Default=YES State=UP
"""


def test_single_node_slurm_reproduces_results(wheel_bin, expected_results, tmp_path):
    require_programs("slurmctld", "slurmd", "munged", "unshare", "ip")
    if os.geteuid():
        pytest.skip("needs root")
    cluster, working_directory = tmp_path / "cluster", tmp_path / "work"
    for directory in (cluster / "etc", cluster / "state", cluster / "spool", working_directory):
        directory.mkdir(parents=True)
    node = socket.gethostname().split(".")[0]
    (cluster / "etc" / "slurm.conf").write_text(SLURM_CONF.format(node=node, directory=cluster))
    (cluster / "etc" / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    unshare_prefix = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    polling = ["--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", "3"]
    output = run_command(
        *(*unshare_prefix, "sh", Path(__file__).with_name("one_node_slurm.sh"), cluster),
        *(wheel_bin / "srsflow", "run", *TINY, "--profile", "profiles/slurm", "--cores", "2", *polling),
        *("--seconds-between-status-checks", "3"),
        directory=working_directory,
    )
    assert_same_tables(working_directory / "results", expected_results)
    assert (
        0
        < output.count("has been submitted with SLURM jobid")
        < len(list(working_directory.rglob("logs/*.log"))) / 2
    )
