"""`srsflow init`"""

from pathlib import Path

import click

from srsflow.cli.common import OUTPUT_FILE, SrsflowCommand
from srsflow.errors import InputError
from srsflow.utils.files import write_atomically
from srsflow.utils.resources import WORKFLOW_ROOT

EXAMPLES_DIRECTORY = WORKFLOW_ROOT / "config" / "examples"


@click.command(cls=SrsflowCommand)
@click.argument("kind", type=click.Choice(sorted(path.stem for path in EXAMPLES_DIRECTORY.glob("*.yaml"))))
@click.option("-o", "--out", type=OUTPUT_FILE, help="The config to write.  [default: KIND.yaml]")
def init(kind: str, out: Path | None) -> None:
    """Write a commented starter config for a kind of analysis.

    It runs as it is, on packaged data. Edit it to name your own.
    """
    out = out or Path(f"{kind}.yaml")
    if out.exists():
        raise InputError(f"{out} already exists. Remove it, or choose another name with -o.")
    with write_atomically(out) as temporary_path:
        temporary_path.write_bytes((EXAMPLES_DIRECTORY / f"{kind}.yaml").read_bytes())
    click.echo(f"Wrote {out}. Edit it, then: srsflow run --configfile {out}", err=True)
