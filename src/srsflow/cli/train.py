"""srsflow train"""

import logging
from pathlib import Path
from typing import Any

import click

from srsflow.cli import options
from srsflow.cli.common import (
    OUTPUT_FILE,
    SrsflowCommand,
    create_setting_option,
    list_figure_files,
    parse_comma_list,
    threads_option,
)
from srsflow.errors import quote_names
from srsflow.model.settings import ClassifierName, MethodSettings, ModelSettings, WidthSettings
from srsflow.utils.files import get_calibration_path

log = logging.getLogger(__name__)

DEFAULT_MAX_ATTRIBUTES = WidthSettings.get_default("max_attributes")


def _list_diagnostic_plots(plot_directory: Path | None) -> list[Path]:
    return (
        [plot_directory / f"{name}.png" for name in ("bic", "marginals", "pairs")] if plot_directory else []
    )


def _list_extra_outputs(output: Path, plots: Path | None, **_: object) -> list[Path]:
    return [get_calibration_path(output), *list_figure_files(*_list_diagnostic_plots(plots))]


@click.command(cls=SrsflowCommand, list_extra_outputs=_list_extra_outputs)
@options.table
@click.option("--label", required=True, metavar="COL", help="The column with each row's class.")
@click.option(
    "--attributes",
    callback=parse_comma_list,
    metavar="A,B",
    help="Columns to train on.  [default: all measurements]",
)
@click.option("--ignore", callback=parse_comma_list, metavar="A,B", help="Columns not to train on.")
@click.option(
    "--include",
    callback=parse_comma_list,
    metavar="A,B",
    help="Columns to train on although a guard would leave them out. The other guards stay.",
)
@click.option(
    "--categorical",
    callback=parse_comma_list,
    metavar="A,B",
    help="Columns of numbers that are codes of categories. Text and two-valued columns need no listing.",
)
@click.option("--classes", callback=parse_comma_list, metavar="A,B", help="Train only on these classes.")
@options.group
@options.sheet
@options.missing
@create_setting_option(MethodSettings, "classifier")
@click.option(
    "--priors",
    callback=options.parse_priors,
    metavar="A=0.9,B=0.1",
    help="How common each class is, for scoring.  [default: as in training, or for SWIF(r) equal]",
)
@create_setting_option(ModelSettings, "max_components", le=50)
@click.option(
    "--max-attributes",
    type=click.IntRange(1, 300),
    metavar="N",
    help="Train on those that separate the classes best.  "
    f"[default: all of up to 300, or else {DEFAULT_MAX_ATTRIBUTES}]",
)
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    help="A directory for figures of SWIF(r)'s fit.",
)
@options.seed
@threads_option
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="The model file, such as model.json.")
def train(
    table: Path,
    label: str,
    ignore: list[str] | None,
    include: list[str] | None,
    categorical: list[str] | None,
    classifier: ClassifierName,
    priors: options.PriorsByClass,
    max_components: int,
    max_attributes: int | None,
    plots: Path | None,
    seed: int,
    threads: int | None,
    output: Path,
    **reader_options: Any,
) -> None:
    """Train a classifier on a labelled table.

    TABLE is CSV, TSV, whitespace-separated, gzipped, Parquet or xlsx, with a header row.

    The model file holds no training row and can be shared. The calibration file written beside it gives
    reliability; it holds the training rows, so guard it as you do them.

    \b
    Example:
      srsflow train patients.csv --label diagnosis --ignore id -o model.json
    """
    from srsflow.evaluation.leakage import check_label_leakage, compute_split_groups
    from srsflow.model.attribute_selection import build_attribute_selector
    from srsflow.model.ensemble.classifier import StackedEnsemble
    from srsflow.model.priors import validate_priors
    from srsflow.model.serialization import save_model
    from srsflow.model.training import train_model
    from srsflow.tables.training import read_dataset

    data = read_dataset(
        table,
        label,
        ignore=ignore or (),
        include=include or (),
        categorical=categorical or (),
        with_words=True,
        **reader_options,
    )
    check_label_leakage(data)
    if priors := options.normalise_prior_names(priors, data.classes):
        validate_priors(priors, data.classes)  # fail before training starts
    class_sizes = ", ".join(f"{name} ({(data.labels == name).sum():,})" for name in data.classes[:20])
    log.info("Rows by class: %s.", class_sizes)
    model = train_model(
        data.values,
        data.labels,
        classifier=classifier,
        classes=data.classes,
        groups=compute_split_groups(data),
        select_attributes=build_attribute_selector(data.values, data.labels, max_attributes),
        max_components=max_components,
        missing_codes=data.missing_codes,
        limits=data.limits,
        mode=data.mode,
        seed=seed,
        threads=threads,
    )
    log.info("Trained on %d attributes: %s.", len(model.attributes), quote_names(model.attributes, 20))
    if model.levels:
        log.info("Categories: %s.", quote_names(model.levels, 20))
    if isinstance(model.classifier, StackedEnsemble):
        log.info("Weights in the pool: %s.", model.classifier.stacking.format_weights())
    model = model.replace_options(priors).record_group_column(data.group)
    if (estimator := model.threshold_estimator) is not None and len(estimator.labels):
        log.info(
            f"Held out in turn, {estimator.accuracy:.0%} of the rows were called rightly, "
            f"and {estimator.majority_class_fraction:.0%} "
            "are of the commonest class. For a full evaluation, see `srsflow init classify`."
        )
    model.log_threshold_warnings(model.threshold_estimator)
    save_model(model, output)
    log.info(
        "Wrote %s, and %s, which is as sensitive as the training data.", output, get_calibration_path(output)
    )
    if plots:
        from srsflow.figures.mixtures import save_diagnostic_plots
        from srsflow.model.diagnostics import compute_mixture_diagnostics

        save_diagnostic_plots(
            *compute_mixture_diagnostics(model, data), _list_diagnostic_plots(plots), data.attribution
        )
