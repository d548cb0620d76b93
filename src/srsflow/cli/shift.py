"""srsflow shift"""

from pathlib import Path
from typing import Any

import click

from srsflow.cli import options
from srsflow.cli.common import INPUT_FILE, SrsflowCommand


@click.command(cls=SrsflowCommand)
@options.model
@click.argument("reference", metavar="REFERENCE_TABLE", type=INPUT_FILE)
@options.table
@options.group
@options.priors
@options.formula
@options.alpha
@options.plot
@options.sheet
@options.missing
@options.model_seed
@options.output
def shift(
    model_path: Path,
    reference: Path,
    table: Path,
    group: str | None,
    plot: Path | None,
    sheet: str | None,
    missing: list[str],
    output: Path,
    **scoring_options: Any,
) -> None:
    """Test whether a table has shifted from a reference table.

    Compares the two tables' scores (Kolmogorov-Smirnov decides), their missingness and their share of unreliable
    rows, and finds the attributes that drive a shift. The reference may be the training table: its rows are
    then scored by models that did not see them. --alpha is also the level of the tests.

    \b
    Example:
      srsflow shift model.json patients.csv new.csv -o shift.tsv --plot shift.png
    """
    from srsflow.model.file_scoring import read_values_and_groups
    from srsflow.model.shift import build_shift_report, shift_findings
    from srsflow.tables.write import write_table

    model = options.load_model_with_options(model_path, **scoring_options)
    (reference_values, reference_groups), (new_values, new_groups) = (
        read_values_and_groups(path, model, group, sheet=sheet, missing=missing)
        for path in (reference, table)
    )
    report = build_shift_report(model, reference_values, new_values, reference_groups, new_groups)
    write_table(report, output)
    summary = shift_findings(report)
    click.echo("\n".join(summary))
    if plot:
        from srsflow.figures.shift import plot_shift
        from srsflow.figures.style import save_plot

        attribution = f"Data: {table.name} against {reference.name}"
        save_plot(plot_shift(report, summary), plot, attribution, include_data=False)
