"""The command-line interface. Commands import the library inside their bodies, so that `--help` starts quickly."""

import importlib

import click

from srsflow.cli.common import CONTEXT_SETTINGS

COMMANDS = [
    "train",
    "score",
    "validate",
    "explain",
    "shift",
    "calibrate",
    "stats",
    "scan",
    "simulate",
    "init",
    "run",
]


class LazyCommandGroup(click.Group):
    """Imports each command on demand: the command NAME is the function NAME in `srsflow.cli.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"srsflow.cli.{cmd_name}"), cmd_name)


@click.group(cls=LazyCommandGroup, context_settings=CONTEXT_SETTINGS)
@click.version_option(package_name="srsflow")
def main() -> None:
    """Classification that says when not to trust it."""
