"""`srsflow scan`: from a VCF to the regions under selection."""

import sys
import textwrap
from contextlib import chdir
from pathlib import Path
from typing import Any

import click

from srsflow.cli.common import INPUT_FILE, SrsflowCommand, create_setting_option, parse_comma_list
from srsflow.cli.run import run_workflow
from srsflow.errors import InputError
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.utils.files import write_atomically

ANALYSIS_NAME, CONFIG_FILE_NAME = "scan", "scan.yaml"
CONFIG_HEADER = (
    "# Written by `srsflow scan`, which replaces it. To set other keys: srsflow run --configfile scan.yaml\n"
)


@click.command(cls=SrsflowCommand, list_extra_outputs=lambda output, **_: [output / CONFIG_FILE_NAME])
@click.argument("vcfs", metavar="VCF...", type=INPUT_FILE, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The output directory. An interrupted scan there resumes.",
)
@click.option(
    "--samples", type=INPUT_FILE, help="A table of samples and populations.  [default: all are the target]"
)
@click.option("--target", metavar="POP", help="The population to scan: one of --samples, or a PLINK family.")
@click.option(
    "--outgroups",
    callback=parse_comma_list,
    metavar="POP,POP",
    help="To compare with. They need a named history.",
)
@click.option("--map", type=INPUT_FILE, multiple=True, help="A genetic map; may be repeated.")
@click.option("--mask", type=INPUT_FILE, help="A BED file of the accessible bases.")
@click.option(
    "--genes", type=INPUT_FILE, help="A GFF3, GTF or BED file, to name and draw each region's genes."
)
@click.option("--region", multiple=True, metavar="CHROM[:FROM-TO]", help="Scan only this; may be repeated.")
@click.option(
    "--ancestral", metavar="info|ref|none|FASTA", help="The ancestral allele.  [default: INFO/AA, if any]"
)
@click.option(
    "--demography", type=INPUT_FILE, help="A history in the demes format.  [default: fitted to the VCF]"
)
@click.option("--stdpopsim", metavar="ID", help="A history such as HomSap/OutOfAfrica_3G09.")
@click.option(
    "--populations",
    callback=parse_comma_list,
    metavar="A,B",
    help="The history's names for the target and each outgroup.",
)
@create_setting_option(Settings, "fdr")
@create_setting_option(Settings, "unphased")
@click.option(
    "--inbred/--outbred", default=None, help="Whether the samples are inbred lines.  [default: from the data]"
)
@create_setting_option(Settings, "missing_as_ref", "--missing-as-ref/--keep-missing")
@create_setting_option(Settings, "ignore_frequency_filter")
@create_setting_option(Settings, "keep_all_samples")
@create_setting_option(Settings, "keep_artifacts")
@click.option("--seed", type=int, default=1, help="Of the simulations.")
@click.option("--cores", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]")
def scan(output: Path, seed: int, cores: int | None, **options: Any) -> None:
    """Find sweeps and balancing selection in a VCF, BCF or PLINK .bed or .pgen, at a known false discovery rate.

    Fits a neutral model to the genome, trains a detector on simulations that look like the VCF, and writes the
    candidate regions and a report under DIR/results/. It needs no phase, ancestral alleles, map or history.
    """
    import yaml

    from srsflow.kinds.selection_scan.validation import validate_scan_inputs
    from srsflow.workflow.config import load_config
    from srsflow.workflow.locks import acquire_run_lock

    if options["demography"] and options["stdpopsim"]:
        raise InputError("Give --demography or --stdpopsim, not both.")
    if (ancestral := options["ancestral"]) and ancestral.casefold() not in ("info", "ref", "none"):
        options["ancestral"] = Path(ancestral)
    user_settings = {
        key: _convert_to_config_value(options[key])
        for key in Settings.get_fields()
        if options.get(key) not in (None, ())
    }
    config = {
        "seed": seed,
        "analyses": {ANALYSIS_NAME: {"kind": "selection_scan", "sites": False, **user_settings}},
    }
    settings = load_config(config).analyses[ANALYSIS_NAME]
    assert isinstance(settings, Settings)
    validate_scan_inputs(settings)
    config_path = output / CONFIG_FILE_NAME
    if config_path.exists() and not config_path.read_bytes().startswith(CONFIG_HEADER.encode()):
        raise InputError(
            f"{config_path} was not written by this command, and would be lost. "
            "Move it, or choose another output directory."
        )
    output.mkdir(parents=True, exist_ok=True)
    with chdir(output):
        run_lock = acquire_run_lock(require_idle=True)
    with run_lock:
        with write_atomically(config_path) as temporary_path:
            config_text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            temporary_path.write_text(CONFIG_HEADER + config_text, encoding="utf-8")
        with chdir(output):
            exit_code = run_workflow(["--configfile", CONFIG_FILE_NAME, "--cores", str(cores or "all")])
    if exit_code:
        sys.exit(exit_code)
    _print_summary(output / "results" / ANALYSIS_NAME / "tables")


def _convert_to_config_value(value: Any) -> Any:
    """Return an option's `value` for the config, with absolute paths: the workflow runs in the output directory."""
    if isinstance(value, tuple):
        return list(map(_convert_to_config_value, value))
    return str(value.absolute()) if isinstance(value, Path) else value


def _print_summary(table_directory: Path) -> None:
    """Print the summary of the tables in `table_directory`, except its first sentence, which the workflow prints."""
    from srsflow.kinds.selection_scan.summary import REGION_TABLE_CAPTIONS, build_region_summary
    from srsflow.tables.results import read_result_table

    click.echo(f"The candidates are in {table_directory.absolute() / 'candidates.tsv'}")
    for sentence in build_region_summary(
        {stem: read_result_table(table_directory / f"{stem}.tsv") for stem in REGION_TABLE_CAPTIONS}
    )[1:]:
        click.echo(f"\n{textwrap.fill(sentence, 100)}")
