"""Each assumption about Snakemake's undocumented API, tested on a minimal workflow.

`test_slurm.py` tests those about Slurm: the job name, and the records of rejected jobs.
`test_inputs.py` tests the Apptainer arguments, and `test_termination.py` a KeyboardInterrupt in the script runner.
"""

import json
import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest

from srsflow.workflow import snakemake_internals
from srsflow.workflow.console import ConsoleFilter

pytestmark = pytest.mark.slow

SNAKEFILE = """
import atexit, dataclasses, json, signal
from pathlib import Path
from srsflow.workflow import snakemake_internals as internals
from srsflow.workflow.console import ConsoleFilter

observed = dataclasses.asdict(internals.get_run_options(workflow))
atexit.register(lambda: Path("observed.json").write_text(json.dumps(observed, default=str)))
internals.disable_path_variables(workflow)
internals.add_console_filter(ConsoleFilter())
signal.signal(signal.SIGTERM, signal.SIG_IGN)

def run_script(job):
    observed["job"] = vars(job) | {"source": Path(job.path).read_text()}
    observed["lock_count"] = len(list(internals.LOCK_DIRECTORY.iterdir()))
    job.run_in_new_interpreter()

onstart:
    observed["has_local_executor"] = internals.has_local_executor(workflow)
    observed["slurm_job_name"] = internals.get_slurm_job_name(workflow)
    observed["replaces_sigterm_handler"] = signal.getsignal(signal.SIGTERM) != signal.SIG_IGN
    internals.set_script_runner(run_script)
    logger.warning("a warning")

rule write:
    output: "<name>.txt"
    threads: 2
    resources: tmpdir="."
    script: "write.py"
"""


def run_snakemake(directory, *arguments):
    """Run the minimal workflow, and return its console output and the values that it observed."""
    (directory / "Snakefile").write_text(SNAKEFILE)
    if not (directory / "write.py").exists():
        (directory / "write.py").write_text("open(snakemake.output[0], 'w').close()")
        (directory / "config.yaml").write_text("key: 1")
    command = [sys.executable, "-m", "snakemake", "--cores", "2", "--scheduler", "greedy", *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)
    observed = json.loads((directory / "observed.json").read_text())
    return SimpleNamespace(directory=directory, output=process.stdout + process.stderr, **observed)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_snakemake(tmp_path_factory.mktemp("workflow"), "--configfile", "config.yaml")


def test_run_options_of_a_default_run(run):
    assert run.config_files == [str(run.directory / "config.yaml")]
    assert (run.is_main_process, run.is_dry_run, run.is_verbose, run.uses_apptainer) == (
        True,
        False,
        False,
        False,
    )


def test_run_options_follow_the_command_line(tmp_path):
    run = run_snakemake(tmp_path, "-n", "--verbose", "--sdm", "apptainer", "--mode", "remote")
    assert (run.is_main_process, run.is_dry_run, run.is_verbose, run.uses_apptainer) == (
        False,
        True,
        True,
        True,
    )


def test_executor_is_known_in_onstart(run):
    assert run.has_local_executor
    assert run.slurm_job_name is None


def test_scheduler_replaces_sigterm_handler_before_onstart(run):
    assert run.replaces_sigterm_handler


def test_lock_directory_has_files_only_during_a_run(run):
    assert run.lock_count > 0
    assert not any((run.directory / snakemake_internals.LOCK_DIRECTORY).glob("*"))


def test_angle_brackets_in_paths_are_literal(run):
    assert (run.directory / "<name>.txt").exists()


def test_script_runner_receives_the_job(run):
    expected = {"name": "write.py", "thread_count": 2, "temporary_directory": ".", "is_isolated": False}
    assert {key: run.job[key] for key in expected} == expected


@pytest.mark.parametrize("module_name", snakemake_internals.SCRIPT_PREAMBLE_MODULES)
def test_script_preamble_imports_module(run, module_name):
    assert module_name in run.job["source"]


def test_console_displays_no_scheduling_messages(run):
    lines = [line for line in run.output.splitlines() if not line.startswith("Complete log")]
    assert lines == ["a warning", "[1/1] write"]


def test_log_file_is_not_filtered(run):
    assert "<name>.txt" in min(run.directory.glob(".snakemake/log/*")).read_text()


@pytest.mark.parametrize(("arguments", "expected"), [([], "Nothing to be done"), (["--unlock"], "Unlocked")])
def test_console_displays_result_of_a_run_without_jobs(run, arguments, expected):
    assert expected in run_snakemake(run.directory, *arguments).output


def filter_group_error(monkeypatch, **details):
    """Return the console lines for an executor's error about a group of the rules `split` and `train`."""
    from snakemake.jobs import GroupJob, Job
    from snakemake.logging import logger

    class MockJob:
        get_log_error_info, log_error = Job.get_log_error_info, Job.log_error
        input = output = log = ()
        container_img = shellcmd = None
        workflow = SimpleNamespace(deployment_settings=SimpleNamespace(deployment_method=()))
        dag = SimpleNamespace(jobid=id, workflow=workflow)

        def __init__(self, rule_name):
            self.rule = SimpleNamespace(name=rule_name)

    records = []
    monkeypatch.setattr(logger, "handle", records.append)
    monkeypatch.setattr(GroupJob, "log_error", GroupJob.log_error)  # restores it after the test
    snakemake_internals.log_group_error_messages()
    group = SimpleNamespace(groupid="analysis", jobs=[MockJob("train"), MockJob("split")])
    GroupJob.log_error(group, "status is TIMEOUT", **details)
    return [record.msg for record in map(ConsoleFilter().filter, records) if record]


def test_failed_group_job_displays_executor_message_and_cluster_log(monkeypatch):
    lines = filter_group_error(monkeypatch, external_jobid="7", aux_logs=["7.log"])
    assert lines == ["Error: status is TIMEOUT", "Failed: split, train. Its log is 7.log"]


@pytest.mark.parametrize("level", [logging.WARNING, logging.ERROR])
@pytest.mark.parametrize("event", [None, "error", "run_info", "resources_info"])
def test_console_displays_warnings_and_errors_of_any_module(level, event):
    record = logging.makeLogRecord({"levelno": level, "event": event, "module": "api", "msg": "Provided x"})
    assert ConsoleFilter().filter(record) is True
