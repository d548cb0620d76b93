"""Options of the commands that train or apply a model."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from srsflow.cli.common import INPUT_FILE, OUTPUT_FILE, parse_comma_list
from srsflow.model.settings import FORMULAS, ModelSettings

if TYPE_CHECKING:
    from srsflow.model.fitted_model import FittedModel

log = logging.getLogger(__name__)

DEFAULT_FORMULA, DEFAULT_ALPHA, DEFAULT_MAX_ERROR = map(
    ModelSettings.get_default, ("formula", "alpha", "max_error")
)
PriorsByClass = dict[str, float] | None


def parse_priors(ctx: click.Context, param: click.Parameter, text: str | None) -> PriorsByClass:
    """Parse `text`, written A=0.9,B=0.1, into priors by class. A click callback, with its `ctx` and `param`."""
    if text is None:
        return None
    parts = [part.rpartition("=") for part in parse_comma_list(ctx, param, text) or ()]
    try:
        priors = {name.strip(): float(value) for name, _, value in parts}
    except ValueError:
        priors = {}
    if not priors or "" in priors or len(priors) < len(parts):
        raise click.BadParameter(
            f"cannot parse '{text}': name each class once with its probability, as in healthy=0.9,ill=0.1"
        )
    return priors


def _parse_min_sensitivity(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> dict[str, float] | None:
    if text is None:
        return None
    name, _, value = text.rpartition("=")
    with suppress(ValueError):
        if name.strip() and 0 < float(value) < 1:
            return {name.strip(): float(value)}
    raise click.BadParameter(
        f"cannot parse '{text}': name one class with a fraction between 0 and 1, as in ill=0.9"
    )


def _parse_missing_tokens(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str]:
    return parse_comma_list(ctx, param, text) or []


def _parse_plot_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is None:
        return None
    if path.suffix.lower() not in (".png", ".pdf"):
        raise click.BadParameter(f"'{path}' must have the suffix .png; a PDF is written beside it")
    return path.with_suffix(".png")


def load_model_with_options(path: Path, priors: PriorsByClass = None, **scoring_options: Any) -> FittedModel:
    """Load the model at `path`, override its stored options with `priors` and `scoring_options`, and log them."""
    from srsflow.model.serialization import load_model

    model = load_model(path)
    model = model.replace_options(normalise_prior_names(priors, model.classes), **scoring_options)
    log_scoring_options(model)
    return model


def normalise_prior_names(priors: PriorsByClass, classes: list[str]) -> PriorsByClass:
    """Return `priors` with each key spelled as the matching name in `classes`. Unmatched keys are unchanged."""
    from srsflow.tables.parsing.names import find_matching_class

    if priors is None:
        return None
    return {find_matching_class(name, classes) or name: prior for name, prior in priors.items()}


def log_scoring_options(model: FittedModel) -> None:
    """Log the priors of `model`, and its formula, alpha and max_error unless all three are the defaults."""
    options, class_priors = model.options, zip(model.classes, model.get_prior_vector(), strict=True)
    formatted_priors = ", ".join(f"{name}={prior:.4g}" for name, prior in class_priors)
    default_description = "equal" if model.classifier.class_frequencies is None else "as in training"
    log.info(
        "%s: %s.",
        f"No priors given, so they are {default_description}" if options.priors is None else "Priors",
        formatted_priors,
    )
    if (options.formula, options.alpha, options.max_error) != (
        DEFAULT_FORMULA,
        DEFAULT_ALPHA,
        DEFAULT_MAX_ERROR,
    ):
        log.info(
            "Formula: %s. Alpha: %g. Error limit: %g.", options.formula, options.alpha, options.max_error
        )


model = click.argument("model_path", metavar="MODEL", type=INPUT_FILE)
table = click.argument("table", type=INPUT_FILE)
output = click.option(
    "-o", "--output", type=OUTPUT_FILE, required=True, help="TSV, CSV or Parquet, by its suffix."
)
priors = click.option(
    "--priors",
    callback=parse_priors,
    metavar="A=0.9,B=0.1",
    help="How common each class is.  [default: the model's; else as in training, or for SWIF(r) equal]",
)
formula = click.option(
    "--formula",
    type=click.Choice(FORMULAS, case_sensitive=False),
    help=f"The paper's equations, or what the authors' program computes.  [default: the model's, or {DEFAULT_FORMULA}]",
)
alpha = click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help=f"Predictions with this reliability or less are flagged, and `possible` may miss this fraction of a class.  "
    f"[default: the model's, or {DEFAULT_ALPHA}]",
)
max_error = click.option(
    "--max-error",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help=f"The fraction of trusted predictions that may be wrong.  [default: the model's, or {DEFAULT_MAX_ERROR}]",
)
min_sensitivity = click.option(
    "--min-sensitivity",
    callback=_parse_min_sensitivity,
    metavar="CLASS=0.9",
    help="Screen with a threshold that finds at least this fraction of the class, as the column screen_positive.",
)
missing = click.option(
    "--missing",
    callback=_parse_missing_tokens,
    metavar="A,B",
    help="Further cells that are missing, besides empty ones, NA, ., -998 and the like, and those that a model "
    "was trained with. 'not -998' keeps a code as a value.",
)
sheet = click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
group = click.option(
    "--group", metavar="COL", help="The column that marks related rows, such as one family's."
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same result."
)
model_seed = click.option(
    "--seed", type=click.IntRange(min=0), help="The same seed gives the same result.  [default: the model's]"
)
plot = click.option(
    "--plot",
    type=OUTPUT_FILE,
    callback=_parse_plot_path,
    metavar="PNG",
    help="Also draw a figure, as PNG and PDF.",
)


def add_scoring_parameters(command: Callable) -> Callable:
    """Decorate `command` with MODEL, TABLE and the options that override the model's scoring defaults."""
    for add_parameter in reversed([model, table, priors, formula, alpha, max_error]):
        command = add_parameter(command)
    return command
