"""srsflow validate"""

import logging
from pathlib import Path
from typing import Any

import click

from srsflow.cli import options
from srsflow.cli.common import SrsflowCommand, list_figure_files, parse_comma_list, threads_option

log = logging.getLogger(__name__)

TABLE_STEMS = ("metrics", "net_benefit", "calibration_curve", "subgroups", "outcomes", "cohorts")
FIGURE_STEMS = ("overview", "clinical_utility", "subgroups")


def _list_output_files(output_directory: Path, **_: Any) -> list[Path]:
    return [
        output_directory / "report.html",
        *(output_directory / f"{stem}.tsv" for stem in TABLE_STEMS),
        *list_figure_files(*(output_directory / "figures" / f"{stem}.png" for stem in FIGURE_STEMS)),
    ]


@click.command(cls=SrsflowCommand, list_extra_outputs=_list_output_files)
@options.add_scoring_parameters
@click.option("--label", required=True, metavar="COL", help="The column with each row's true class.")
@click.option(
    "--by",
    "subgroup_columns",
    callback=parse_comma_list,
    metavar="COL,COL",
    help="Columns to repeat every result by, such as sex, age and site. Quantities are cut into thirds.",
)
@click.option(
    "--positive",
    metavar="CLASS",
    help="Of two classes, the one to be found.  [default: by the names, or else the rarer in training]",
)
@options.min_sensitivity
@click.option("--group", metavar="COL", help="The column that marks related rows.  [default: the model's]")
@click.option("--pdf", "include_pdf", is_flag=True, help="Also write each figure as PDF, for a paper.")
@options.sheet
@options.missing
@options.model_seed
@threads_option
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The directory for report.html, the tables and the figures.",
)
def validate(
    model_path: Path,
    table: Path,
    label: str,
    subgroup_columns: list[str] | None,
    positive: str | None,
    min_sensitivity: dict[str, float] | None,
    group: str | None,
    include_pdf: bool,
    sheet: str | None,
    missing: list[str],
    threads: int | None,
    output_directory: Path,
    **scoring_options: Any,
) -> None:
    """Measure a model on a labelled table of new subjects.

    Reports discrimination, sensitivity, specificity, predictive values, calibration, a decision curve and the trusted
    calls, each with a 95% interval, and a table of the cohorts and a methods paragraph for a paper. Copies of
    training rows are left out. No output names a subject.

    \b
    Example:
      srsflow validate model.json hospital_b.csv --label diagnosis --by sex,age -o validation
    """
    from srsflow.kinds.common.external_validation import ValidationOptions, require_usable_rows, validate_file
    from srsflow.model.screening import ScreeningRule
    from srsflow.report.validation_page import write_validation_report

    model = options.load_model_with_options(model_path, **scoring_options)
    validation_options = ValidationOptions(
        label,
        subgroup_columns or (),
        group,
        positive,
        ScreeningRule.fit(model, min_sensitivity),
        sheet,
        missing,
    )
    validation = validate_file(model, table, validation_options, threads=threads)
    require_usable_rows(validation, model, label)
    headline = write_validation_report(validation, model.options.max_error, output_directory, include_pdf)
    for note in validation.notes:
        log.info("%s", note)
    click.echo("\n".join([*headline, f"The report is {output_directory / 'report.html'}"]))
