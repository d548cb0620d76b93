"""The output directory of one external validation: its tables, its figures and a self-contained page."""

from itertools import product
from pathlib import Path

from srsflow.figures.style import save_plot
from srsflow.kinds.common.external_validation import ExternalValidation
from srsflow.kinds.common.summary import format_estimates
from srsflow.kinds.common.validation_summary import VALIDATION_CAPTIONS, describe_outcomes
from srsflow.kinds.common.validation_tables import ALL, build_validation_plots
from srsflow.report.page import embed_figure, render_template
from srsflow.tables.write import write_table
from srsflow.utils.files import write_atomically

FIGURE_STEMS = ("overview", "clinical_utility", "subgroups")
METRICS_CAPTION = (
    "Every metric on all rows, with 95% intervals. The column `all` has the mean over the classes, except that "
    "calibration is that of the class to be found. The file also has each subgroup."
)


def write_validation_report(
    validation: ExternalValidation, max_error: float, output_directory: Path, include_pdf: bool = True
) -> list[str]:
    """Write report.html, the tables and figures/ of `validation` to `output_directory`. Returns the opening lines.

    `max_error` is the model's limit on the error rate of trusted predictions. `include_pdf` adds a PDF of each figure.
    """
    assert validation.rows is not None
    tables, figure_directory = validation.tables, output_directory / "figures"
    plots = build_validation_plots(
        tables, validation.rows, f"the {len(validation.rows.labels):,} validated rows"
    )
    headline = describe_outcomes(tables["outcomes"], max_error)
    metrics = tables["metrics"][
        (tables["metrics"]["subgroup"] == ALL) & (tables["metrics"]["metric"] != "rows")
    ]
    metric_cells = (
        metrics.assign(text=format_estimates(metrics, 3))
        .pivot(index="metric", columns="class", values="text")
        .loc[metrics["metric"].unique(), metrics["class"].unique()]
    )
    for stem, suffix in product(FIGURE_STEMS, ("png", "pdf", "tsv")):
        if stem not in plots or (
            suffix == "pdf" and not include_pdf
        ):  # an earlier run's would contradict the tables
            (figure_directory / f"{stem}.{suffix}").unlink(missing_ok=True)
    for stem, plot in plots.items():
        save_plot(
            plot, figure_directory / f"{stem}.png", f"Data: {validation.file_name}", include_pdf=include_pdf
        )
    page = render_template(
        "validation.html",
        validation=validation,
        headline=headline,
        include_pdf=include_pdf,
        directory=output_directory,
        figures={stem: embed_figure(figure_directory / f"{stem}.png", False) for stem in plots},
        tables=[
            ("metrics", METRICS_CAPTION, metric_cells.reset_index(allow_duplicates=True)),
            *((stem, caption, tables[stem]) for stem, caption in VALIDATION_CAPTIONS.items()),
        ],
    )
    for stem, table in tables.items():
        write_table(table, output_directory / f"{stem}.tsv")
    with write_atomically(output_directory / "report.html") as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return headline
