"""Every use of Snakemake's undocumented API. `test_snakemake_internals.py` tests each assumption.

Snakemake is imported inside the functions, because the command line imports this module and must start quickly.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

# Contains files while a run holds Snakemake's lock, and after that run was killed.
LOCK_DIRECTORY = Path(".snakemake/locks")
# Imported by the preamble that Snakemake adds to each script.
SCRIPT_PREAMBLE_MODULES = ("snakemake.iocontainers", "snakemake.logging")
# `LogRecord.module` of the messages that describe each scheduling step.
SCHEDULING_MODULES = {"workflow", "dag", "jobs", "job_scheduler", "shell"}


@dataclass(frozen=True)
class RunOptions:
    """The command-line options of a Snakemake process."""

    config_files: list[Path]
    is_main_process: bool  # False inside a cluster job, which parses the Snakefile again
    is_dry_run: bool
    is_verbose: bool
    uses_apptainer: bool


@dataclass(frozen=True)
class ScriptJob:
    """A job of a rule with a Python `script:`."""

    name: str  # the file name of the rule's script
    path: str  # of the temporary copy that includes Snakemake's preamble
    thread_count: int
    temporary_directory: str
    is_isolated: bool  # by a conda environment, a container or environment modules
    run_in_new_interpreter: Callable[[], None]  # Snakemake's own implementation


def get_run_options(workflow: Any) -> RunOptions:
    """Return the options of `workflow`, the global variable of a Snakefile."""
    from snakemake.settings.types import DeploymentMethod

    return RunOptions(
        config_files=list(workflow.config_settings.configfiles),
        is_main_process=workflow.is_main_process,
        is_dry_run=workflow.output_settings.dryrun,
        is_verbose=workflow.output_settings.verbose,
        uses_apptainer=DeploymentMethod.APPTAINER in workflow.deployment_settings.deployment_method,
    )


def has_local_executor(workflow: Any) -> bool:
    """Return whether `workflow` runs its jobs on this host. The result is valid from `onstart` on."""
    return workflow.local_exec


def get_slurm_job_name(workflow: Any) -> str | None:
    """Return the name that all Slurm jobs of this run of `workflow` have, or None with another executor."""
    return getattr(workflow.scheduler._executor, "run_uuid", None)


def update_apptainer_arguments(workflow: Any, update: Callable[[str], str]) -> None:
    """Replace the `--apptainer-args` of `workflow` with `update(arguments)`."""
    settings = workflow.deployment_settings
    settings.apptainer_args = update(settings.apptainer_args)


def disable_path_variables(workflow: Any) -> None:
    """Make `workflow` treat `<name>` in a path as literal text."""
    workflow.pathvars.apply = lambda path: path


def set_script_runner(run_script: Callable[[ScriptJob], None]) -> None:
    """Make Snakemake call `run_script(job)`, in a worker thread, for each local Python script.

    `run_script` raises CalledProcessError for a failed job. If it raises KeyboardInterrupt, Snakemake removes the
    job's outputs and reports no error.
    """
    from snakemake.script import PythonScript

    original_method = PythonScript.execute_script

    def execute_script(script: Any, fname: str, edit: bool = False) -> None:
        job = ScriptJob(
            name=script.path.get_filename(),
            path=fname,
            thread_count=script.threads,
            temporary_directory=str(script.resources.tmpdir),
            is_isolated=bool(script.conda_env or script.container_img or script.env_modules),
            run_in_new_interpreter=partial(original_method, script, fname, edit),
        )
        run_script(job)

    PythonScript.execute_script = execute_script


def add_console_filter(log_filter: logging.Filter) -> None:
    """Add `log_filter` to Snakemake's console handler. The log file and logger plugins are not affected."""
    from snakemake.logging import logger

    for handler in logger.handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(log_filter)


def is_scheduling_record(record: logging.LogRecord, has_execution_started: bool) -> bool:
    """Return whether `record`, of level INFO and without an event, only describes a scheduling step.

    Until `has_execution_started`, SCHEDULING_MODULES log the results of options such as `--unlock`.
    """
    from snakemake.common import NOTHING_TO_BE_DONE_MSG

    if record.msg is NOTHING_TO_BE_DONE_MSG:
        return False
    return record.module == "api" or (has_execution_started and record.module in SCHEDULING_MODULES)


def log_group_error_messages() -> None:
    """Log the executor's message about a failed group job, which Snakemake discards.

    As for a single job, the message becomes the `rule_msg` attribute of the error record.
    """
    from snakemake.jobs import GroupJob
    from snakemake.logging import logger

    original_method = GroupJob.log_error

    def log_error(job: Any, msg: str | None = None, **details: Any) -> None:
        if msg:  # a separate record, because the log file's format for a group omits `rule_msg`
            logger.error(msg, extra={"rule_msg": msg})
        original_method(job, msg, rule_msg=msg, **details)

    GroupJob.log_error = log_error


@dataclass(frozen=True)
class JobFailure:
    """The content of a `job_error` or `group_error` log record."""

    rule_names: list[str]
    log_paths: list[str]
    was_rejected: bool  # the cluster did not accept the job, so its logs are empty
    is_group_member: bool  # the preceding `group_error` record includes this job


def parse_job_failure(record: logging.LogRecord) -> JobFailure:
    """Return the failure that `record`, a `job_error` or `group_error` event, describes."""
    fields = vars(record)
    jobs = fields.get("job_error_info", [fields])
    return JobFailure(
        rule_names=sorted({job["rule_name"] for job in jobs}),
        log_paths=fields.get("aux_logs") or [path for job in jobs for path in job["log"]],
        was_rejected=bool(fields.get("rule_msg")) and "external_jobid" not in jobs[0]["aux"],
        is_group_member=fields.get("indent", False),
    )


def get_executor_message(record: logging.LogRecord) -> str:
    """Return the executor's message in the error `record`, or "", without the job-specific `sbatch` command."""
    return (getattr(record, "rule_msg", None) or "").partition("\n    sbatch call:")[0]
