"""srsflow explain"""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from srsflow.cli import options
from srsflow.cli.common import SrsflowCommand, threads_option
from srsflow.errors import InputError

if TYPE_CHECKING:
    from srsflow.tables.table import Table

log = logging.getLogger(__name__)

MAX_PLOTTED_ROWS = 100_000  # rows in the summary figure


@click.command(cls=SrsflowCommand)
@options.add_scoring_parameters
@options.plot
@click.option(
    "--row",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --plot, draw the Nth row of data with its prediction and values, not a summary.",
)
@click.option(
    "--id",
    "identifier",
    metavar="TEXT",
    help="As --row, for the row with this sample name or patient number.",
)
@options.sheet
@options.missing
@options.model_seed
@threads_option
@options.output
def explain(
    model_path: Path,
    table: Path,
    plot: Path | None,
    row: int | None,
    identifier: str | None,
    sheet: str | None,
    missing: list[str],
    threads: int | None,
    output: Path,
    **scoring_options: Any,
) -> None:
    """Say why each row is unreliable, and why it got its class.

    Writes the columns of `srsflow score`, and then Shapley values over the attributes:

    \b
      least_typical            the attribute that lowers the row's fit most
      typicality(<attribute>)  adds up to `typicality`: the fit to the predicted class,
                               in log10 from that class's average row
      log_odds(<attribute>)    adds up, from `prior_log_odds`, to the call's `log_odds`
      log_odds_gaps,           for the pool, whose odds are against the `runner_up`: the
      log_odds_remainder       parts of estimated values, and of clipping
      log_odds_error           their standard error; 0 with up to 12 attributes
      shap(<feature>)          for a biomarker model, instead: Tree SHAP, which
                               adds up from `shap_base` to `shap_output`

    \b
    Example:
      srsflow explain model.json new.csv -o why.tsv --plot row3.png --row 3
    """
    import numpy as np
    import pandas as pd

    from srsflow.model.explain import explanation_table
    from srsflow.model.file_scoring import find_rows_by_name, write_scored_table

    if row and identifier:
        raise click.UsageError("Give either --row or --id.")
    if (row or identifier) and not plot:
        raise click.UsageError(f"{'--row' if row else '--id'} chooses what --plot draws, so give --plot too.")
    model = options.load_model_with_options(model_path, **scoring_options)
    plotted_chunks, selected_values, processed_row_count, searched_row_count = [], [], 0, 0
    max_plotted_rows = MAX_PLOTTED_ROWS if plot and not identifier else 0

    def find_row(chunk: Table) -> None:
        nonlocal row, searched_row_count
        for index in find_rows_by_name(chunk, model, identifier) if identifier else ():
            if row:
                raise InputError(
                    f"Rows {row:,} and {searched_row_count + index + 1:,} of the data in {table} "
                    f"both have '{identifier}'. "
                    "Choose one with --row."
                )
            row = searched_row_count + index + 1
        searched_row_count += len(chunk)

    def collect_plotted_rows(values: pd.DataFrame, explanations: pd.DataFrame) -> None:
        nonlocal processed_row_count
        row_numbers = processed_row_count + 1 + np.arange(len(values))
        plotted_chunks.append(explanations[row_numbers == row if row else row_numbers <= max_plotted_rows])
        selected_values.append(values[row_numbers == row])
        processed_row_count += len(values)

    def write_plot() -> None:
        if not plot:
            return
        from srsflow.figures.explanation import plot_explanation_summary
        from srsflow.figures.row_explanation import plot_row_explanation
        from srsflow.figures.style import save_plot

        if identifier and not row:
            raise InputError(f"No row of {table} has '{identifier}' in a column other than the attributes.")
        if row and row > processed_row_count:
            raise InputError(f"--row is {row:,}, but the last row of {table} is {processed_row_count:,}.")
        plotted_rows = pd.concat(plotted_chunks).dropna(subset="typicality")
        if plotted_rows.empty:
            raise InputError(f"{table} has no values to draw{f' in row {row} of its data' if row else ''}.")
        figure = (
            plot_row_explanation(
                model, plotted_rows.iloc[0], pd.concat(selected_values).iloc[0], f"row {row}"
            )
            if row
            else plot_explanation_summary(plotted_rows, model.attributes)
        )
        truncation_note = (
            f", first {MAX_PLOTTED_ROWS:,} rows" if not row and processed_row_count > MAX_PLOTTED_ROWS else ""
        )
        save_plot(figure, plot, f"Data: {table.name}{truncation_note}", include_data=False)

    write_scored_table(
        table,
        output,
        model,
        partial(explanation_table, model, threads=threads, check_table=False),
        sheet=sheet,
        missing=missing,
        on_chunk=find_row,
        on_results=collect_plotted_rows,
        on_complete=write_plot,
    )
    log.info("Wrote %s: %s rows.", output, f"{processed_row_count:,}")
