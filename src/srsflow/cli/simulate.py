"""srsflow simulate"""

import logging
from pathlib import Path

import click

from srsflow.cli.common import INPUT_FILE, SrsflowCommand, create_setting_options, threads_option
from srsflow.popgen.simulation.settings import EngineSettings, ScenarioSettings

log = logging.getLogger(__name__)


@click.command(cls=SrsflowCommand)
@click.option(
    "--scenario",
    required=True,
    metavar="NAME",
    help="neutral, balancing, young_balancing, sweep, or a class under `selection` in the settings.",
)
@click.option("--replicates", type=click.IntRange(min=1), default=1, metavar="N", help="Regions to simulate.")
@click.option("--seed", type=int, default=0, metavar="N", help="The same seed gives the same replicates.")
@click.option(
    "--length",
    type=int,
    metavar="BP",
    help=f"Base pairs in a region.  [default: {ScenarioSettings.get_default('length')}]",
)
@create_setting_options(EngineSettings)
@click.option(
    "--settings",
    type=INPUT_FILE,
    help=f"A YAML file with any of {', '.join(ScenarioSettings.get_fields())}.",
)
@threads_option
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory.",
)
def simulate(
    scenario: str,
    replicates: int,
    seed: int,
    length: int | None,
    engine: str,
    rescale: float,
    settings: Path | None,
    threads: int | None,
    out: Path,
) -> None:
    """Simulate regions with or without a selected site in the middle, one .trees file each."""
    from srsflow.popgen.simulation.engines import write_replicates
    from srsflow.popgen.simulation.scenario import build_named_scenario
    from srsflow.utils.yaml_file import read_yaml, validate_yaml

    if settings:
        validate_yaml(settings)
    raw_settings = (settings and read_yaml(settings)) or {}
    if length is not None and isinstance(raw_settings, dict):
        raw_settings["length"] = length
    resolved_scenario = build_named_scenario(scenario, raw_settings, str(settings or "options"))
    log.info(
        "Per bp and generation: mutation %.3g, recombination %.3g.",
        resolved_scenario.mutation_rate,
        resolved_scenario.recombination_rate,
    )
    paths = write_replicates(resolved_scenario, replicates, seed, out, engine, rescale, threads)
    log.info("Wrote %s.", paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1].name}")
