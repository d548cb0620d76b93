"""srsflow calibrate"""

from pathlib import Path
from typing import Any

import click

from srsflow.cli import options
from srsflow.cli.common import SrsflowCommand


@click.command(cls=SrsflowCommand)
@options.model
@options.priors
@options.formula
@options.plot
@options.output
def calibrate(model_path: Path, plot: Path | None, output: Path, **scoring_options: Any) -> None:
    """Check whether probabilities mean what they say.

    Writes the reliability diagram of the model's held-out rows, for classes as common as the priors, before and
    after smoothed isotonic regression. `srsflow score --calibrate` applies that regression to new rows.

    \b
    Example:
      srsflow calibrate model.json --priors healthy=0.9,ill=0.1 -o diagram.tsv --plot diagram.png
    """
    from srsflow.model.probability import reliability_diagram
    from srsflow.tables.write import write_table

    model = options.load_model_with_options(model_path, **scoring_options)
    diagram = reliability_diagram(model)
    write_table(diagram, output)
    brier_scores = diagram.drop_duplicates(["stage", "class"]).groupby("stage")["brier"].mean()
    click.echo(
        f"Brier score (lower is better): {brier_scores['before']:.3g} before calibration, "
        f"{brier_scores['after']:.3g} after."
    )
    if plot:
        from srsflow.figures.probability import plot_reliability_diagram
        from srsflow.figures.style import save_plot

        save_plot(
            plot_reliability_diagram(diagram),
            plot,
            f"Data: held-out training rows of {model_path.name}",
            include_data=False,
        )
