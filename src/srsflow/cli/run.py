"""`srsflow run`"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from srsflow.cli.common import SrsflowCommand
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.workflow.paths import SNAKEFILE

CORES_OPTION_PATTERN = re.compile(r"-[cje]|--(cores|jobs|executor|profile)(=|$)")


@click.command(
    cls=SrsflowCommand, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(arguments: tuple[str, ...]) -> None:
    """Run the workflow, writing results/ in the working directory.

    ARGUMENTS go to Snakemake; `snakemake --help` lists them. With none, the papers' experiments run on all cores.

    \b
      srsflow run --configfile my.yaml       your own analyses; `srsflow init` starts the file
      srsflow run --configfile my.yaml -n    check the config and list the jobs
      srsflow run --cores 4                  use four cores
      srsflow run --profile profiles/slurm   submit the jobs to a cluster
    """
    sys.exit(run_workflow(arguments))


def run_workflow(arguments: Sequence[str]) -> int:
    """Run the workflow in the working directory with Snakemake's command-line `arguments`. Return the exit code."""
    from srsflow.utils.yaml_file import validate_config_file
    from srsflow.workflow.termination import supervise_snakemake

    arguments = list(map(_resolve_packaged_path, arguments))
    for path in parse_config_paths(arguments):
        validate_config_file(path)
    if _has_results_without_metadata(arguments):
        click.echo("results/ exists without its metadata in .snakemake/, so all jobs run again.", err=True)
        arguments.insert(0, "--forceall")
    return supervise_snakemake(add_default_arguments(arguments))


def _has_results_without_metadata(arguments: list[str]) -> bool:
    """Without metadata, Snakemake compares only modification times, and would keep results of other settings."""
    from srsflow.workflow.locks import OWNER_DIRECTORY  # created by the first run, but not by a dry run

    sets_directory = any(argument.startswith(("-d", "--directory")) for argument in arguments)
    return not sets_directory and not OWNER_DIRECTORY.exists() and any(Path("results").glob("*/data.parquet"))


def parse_config_paths(arguments: list[str]) -> list[str]:
    """Return the values of `--configfile` in Snakemake's `arguments`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", default=[])
    return parser.parse_known_args(arguments)[0].configfile


def add_default_arguments(arguments: list[str]) -> list[str]:
    """Return `arguments` with the Snakefile, and with `--cores all` unless they set cores, executor or profile."""
    # On a cluster, `--cores all` would limit the entire run to the login node's core count.
    sets_cores = "SNAKEMAKE_PROFILE" in os.environ or any(map(CORES_OPTION_PATTERN.match, arguments))
    return [*([] if sets_cores else ["--cores", "all"]), "--snakefile", str(SNAKEFILE), *arguments]


def _resolve_packaged_path(argument: str) -> str:
    """Return `argument` with a path under profiles/ or config/ resolved in the package, unless it exists locally."""
    option, separator, path = argument.rpartition("=")
    if (
        path.startswith(("profiles/", "config/"))
        and not Path(path).exists()
        and (WORKFLOW_ROOT / path).exists()
    ):
        return f"{option}{separator}{WORKFLOW_ROOT / path}"
    return argument
