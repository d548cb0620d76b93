"""`srsflow stats`: selection statistics from a VCF."""

import math
from pathlib import Path
from typing import Any

import click

from srsflow.cli.common import (
    INPUT_FILE,
    OUTPUT_FILE,
    SrsflowCommand,
    create_setting_options,
    list_figure_files,
    parse_comma_list,
    threads_option,
)
from srsflow.errors import InputError
from srsflow.popgen.io.plink.paths import find_metadata_paths, is_plink_path
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.popgen.statistics.settings import Settings, StatisticSettings
from srsflow.utils.files import is_stream


class _CommandLineSettings(Settings):
    def validate_values(self) -> None:
        """Validate only if a value is NaN: click has checked types and bounds, but accepts NaN in any range."""
        if any(isinstance(value, float) and math.isnan(value) for value in vars(self).values()):
            super().validate_values()


def _strip_table_suffix(output: Path) -> Path:
    return output.with_name(Path(output.name.removesuffix(".gz")).stem)


def _list_extra_outputs(
    output: Path, plot: bool, ehh: str | None, windows: int | None, **_: Any
) -> list[Path]:
    stem, requested = _strip_table_suffix(output), {"region": plot, "ehh": ehh, "windows": plot and windows}
    figure_paths = list_figure_files(*(Path(f"{stem}.{name}.png") for name in requested if requested[name]))
    table_paths = [
        Path(f"{stem}.{name}.tsv") for name in (["account", "windows"] if windows else ["account"])
    ]
    # The windows table is also the TSV of its figure, so remove the duplicate path.
    return [] if is_stream(output) else list(dict.fromkeys([*table_paths, *figure_paths]))


def _list_extra_inputs(vcf: Path, ancestral: str | None, **_: Any) -> list[Path]:
    return ([Path(ancestral)] if ancestral else []) + (find_metadata_paths(vcf) if is_plink_path(vcf) else [])


@click.command(
    cls=SrsflowCommand, list_extra_inputs=_list_extra_inputs, list_extra_outputs=_list_extra_outputs
)
@click.argument("vcf", type=INPUT_FILE)
@click.option(
    "--samples",
    type=INPUT_FILE,
    help="A table of samples and populations, such as PLINK's.  [default: all are the target]",
)
@click.option("--target", metavar="POP", help="The population to scan: one of --samples, or a PLINK family.")
@click.option(
    "--outgroups",
    callback=parse_comma_list,
    metavar="POP,POP",
    help="DDAF uses all, PBS two, and the rest the first.",
)
@click.option(
    "--map",
    "maps",
    type=INPUT_FILE,
    multiple=True,
    help="PLINK, HapMap, SHAPEIT or pyrho genetic map; may be repeated.  [default: 1 cM/Mb]",
)
@click.option(
    "--region", metavar="CHROM[:FROM-TO]", help="Write only these sites. Their flanks are still read."
)
@click.option(
    "--ancestral",
    metavar="info|ref|none|FASTA",
    help="Where the ancestral allele is from.  [default: INFO/AA, if any]",
)
@click.option(
    "--mask", type=INPUT_FILE, help="A BED file of the accessible bases. SNPs elsewhere are left out."
)
@click.option(
    "-o", "--output", type=OUTPUT_FILE, required=True, help="The table; beside it goes <name>.account.tsv."
)
@click.option(
    "--statistics",
    default="",
    show_default=False,
    callback=parse_comma_list,
    metavar="A,B",
    help=f"Any of {', '.join(STATISTICS)}, or none.  [default: all that the data allows]",
)
@click.option("--reasons", is_flag=True, help="Add columns that say why a score is NA.")
@click.option(
    "--reference",
    "references",
    type=INPUT_FILE,
    multiple=True,
    help="Standardise against this saved reference; several are pooled.",
)
@click.option("--save-reference", type=OUTPUT_FILE, help="Save this data's scale as a reference (JSON).")
@click.option(
    "--bins", type=click.IntRange(1, 1000), default=100, help="Frequency bins of this data's scale."
)
@click.option(
    "--plot",
    is_flag=True,
    help="Draw the statistics along the region, as <name>.region.png, and any windows.",
)
@click.option("--ehh", metavar="CHROM:POS", help="Draw EHH decay around this site, as <name>.ehh.png.")
@create_setting_options(
    StatisticSettings, inbred="--inbred/--outbred", missing_as_ref="--missing-as-ref/--keep-missing"
)
@threads_option
def stats(
    vcf: Path,
    samples: Path | None,
    target: str | None,
    outgroups: list[str] | None,
    maps: tuple[Path, ...],
    region: str | None,
    ancestral: str | None,
    mask: Path | None,
    output: Path,
    reasons: bool,
    references: tuple[Path, ...],
    save_reference: Path | None,
    bins: int,
    plot: bool,
    ehh: str | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Compute selection statistics from a VCF, BCF or PLINK .bed or .pgen.

    Writes iHS, nSL, iHH12, XP-EHH, XP-nSL, Beta, DDAF and Fst for each SNP, unstandardised and as <name>_z.
    Any VCF will do: the command says which of them it could compute, and why not the rest. --windows adds
    <name>.windows.tsv.
    """
    from srsflow.popgen.io.region import Region
    from srsflow.popgen.statistics.api import open_pipeline
    from srsflow.popgen.statistics.ehh_decay import compute_ehh_decay
    from srsflow.popgen.statistics.output import write_sites, write_status_counts
    from srsflow.popgen.statistics.scale import Scale

    settings, stem = _CommandLineSettings(**options), _strip_table_suffix(output)
    if is_stream(output) and settings.windows:
        raise InputError(
            f"--windows writes a second table beside the first, so -o must be a file, not {output}."
        )
    pipeline = open_pipeline(vcf, target, outgroups or [], samples, maps, ancestral, mask, settings, threads)
    scales = Scale.load_references(
        references, pipeline.plan.statistics, require_all=bool(settings.statistics)
    )
    ehh_curves = compute_ehh_decay(pipeline, ehh) if ehh else None
    requested_region = Region.parse_string(region, pipeline.reader.contig_lengths)
    windows_path = f"{stem}.windows.tsv" if settings.windows else None
    write_result = write_sites(
        pipeline,
        requested_region,
        output,
        windows_path,
        scales,
        bins,
        reasons,
        collect_plot_data=plot and bool(pipeline.plan.statistics),
    )
    if save_reference:
        write_result.scale.write_json(save_reference)
    if not is_stream(output):
        write_status_counts(pipeline.status_counts, f"{stem}.account.tsv")
    if plot or ehh:
        from srsflow.figures.statistics import plot_ehh_decay, plot_region, plot_windows, read_windows
        from srsflow.figures.style import save_plot

        attribution, target_name = f"Data: {vcf.name}", pipeline.populations[0]
        if write_result.plot_data is not None:
            figure = plot_region(
                write_result.plot_data.to_pandas(), target_name, write_result.row_count, pipeline.plan.mode
            )
            save_plot(figure, f"{stem}.region.png", attribution)
        if plot and windows_path:
            save_plot(
                plot_windows(read_windows(windows_path), target_name),
                f"{stem}.windows.png",
                attribution,
                include_data=False,
            )
        if ehh_curves is not None:
            save_plot(plot_ehh_decay(ehh_curves, settings.ehh_cutoff), f"{stem}.ehh.png", attribution)
