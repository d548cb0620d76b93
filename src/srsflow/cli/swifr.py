"""swifr_train and swifr_test: commands compatible with the original SWIF(r) program."""

import logging
from functools import partial
from pathlib import Path

import click

from srsflow.cli import options
from srsflow.cli.common import CONTEXT_SETTINGS, INPUT_FILE, OUTPUT_FILE, SrsflowCommand

log = logging.getLogger(__name__)

INPUT_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


class MultiValueCommand(SrsflowCommand):
    """A command whose repeatable options also accept consecutive values, as in `--pi 0.9 0.1`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        repeatable_flags = {name for param in self.params if param.multiple for name in param.opts}
        expanded_args: list[str] = []
        current_flag = None
        for arg in args:
            if arg.startswith("--") or arg == "-h":
                current_flag = arg if arg in repeatable_flags else None
            elif current_flag and expanded_args[-1] != current_flag:
                expanded_args.append(current_flag)
            expanded_args.append(arg)
        return super().parse_args(ctx, expanded_args)


def _log_formula(formula: str) -> None:
    if formula == "exact":
        log.info(
            "Formula: exact, the paper's Eq 1-3. For the authors' program's numbers, use swifr_test --formula swifr."
        )


@click.command(cls=SrsflowCommand, context_settings=CONTEXT_SETTINGS)
@click.option(
    "--path",
    type=INPUT_DIRECTORY,
    default=".",
    help="Holds classes.txt, component_stats.txt and simulations/<class>/.",
)
@click.option(
    "--retrain", is_flag=True, help="Use the numbers of components in AODE_params/*_component_nums."
)
@options.formula
@options.seed
def swifr_train(path: Path, retrain: bool, formula: str | None, seed: int) -> None:
    """Train SWIF(r) on a directory laid out for the authors' program. swifr_test then defaults to its formula."""
    from srsflow.figures.mixtures import save_diagnostic_plots
    from srsflow.model import swifr_compatibility
    from srsflow.model.diagnostics import compute_mixture_diagnostics
    from srsflow.model.serialization import save_model
    from srsflow.model.training import train_model

    _log_formula(formula or options.DEFAULT_FORMULA)
    data = swifr_compatibility.read_training_directory(path)
    component_counts = swifr_compatibility.read_component_counts(path, data) if retrain else None
    model = train_model(
        data.values,
        data.labels,
        classes=data.classes,
        binary_as_categorical=False,
        component_counts=component_counts,
        seed=seed,
    )
    save_model(model.replace_options(formula=formula), path / swifr_compatibility.MODEL_PATH)
    if not retrain:  # with --retrain, the component counts are the user's input
        swifr_compatibility.write_component_counts(model, path)
    distribution_directory = path / "component_statistic_distributions"
    png_paths = [
        path / "BIC_plots" / "bic.png",
        distribution_directory / "marginals" / "marginals.png",
        distribution_directory / "joints" / "pairs.png",
    ]
    save_diagnostic_plots(*compute_mixture_diagnostics(model, data), png_paths, data.attribution)
    log.info("Trained. Now run swifr_test --path2trained %s", path)


def _list_model_files(path2trained: Path, **_: object) -> list[Path]:
    from srsflow.model.swifr_compatibility import MODEL_PATH

    return [path2trained / name for name in (MODEL_PATH, "classes.txt", "component_stats.txt")]


@click.command(cls=MultiValueCommand, context_settings=CONTEXT_SETTINGS, list_extra_inputs=_list_model_files)
@click.option(
    "--path2trained", type=INPUT_DIRECTORY, default=".", help="The directory that swifr_train was given."
)
@click.option(
    "--pi",
    type=float,
    multiple=True,
    metavar="P1 P2 ...",
    help="Priors, in the order of classes.txt.  [default: equal]",
)
@click.option("--file", type=INPUT_FILE, help="The table to classify.")
@click.option("--interactive", is_flag=True, help="Ask for one row's values instead.")
@click.option("--outfile", type=OUTPUT_FILE, help="[default: the file's name without .txt, plus _classified]")
@click.option("--nb", is_flag=True, help="Add naive Bayes probabilities.")
@click.option("--ode", is_flag=True, help="Add each class's likelihood and its terms.")
@click.option("--stats2use", multiple=True, metavar="A B ...", help="Use only these attributes.")
@options.formula
def swifr_test(
    path2trained: Path,
    pi: tuple[float, ...],
    file: Path | None,
    interactive: bool,
    outfile: Path | None,
    nb: bool,
    ode: bool,
    stats2use: tuple[str, ...],
    formula: str | None,
) -> None:
    """Classify rows, with the output columns of the authors' program. -998 is a missing value."""
    import numpy as np
    import pandas as pd

    from srsflow.model import swifr_compatibility
    from srsflow.model.file_scoring import write_scored_table

    if interactive == (file is not None):
        raise click.UsageError("Give either --file or --interactive.")
    model = swifr_compatibility.load_directory_model(path2trained, stats2use).replace_options(
        pi or None, formula
    )
    _log_formula(model.options.formula)
    options.log_scoring_options(model)
    score_chunk = partial(
        swifr_compatibility.build_swifr_test_table, model, include_naive_bayes=nb, include_ode_terms=ode
    )
    if file is None:
        values = np.array([[click.prompt(f"Value for {name}", type=float) for name in model.attributes]])
        row = score_chunk(np.where(values == swifr_compatibility.MISSING_TERM_CODE, np.nan, values)).iloc[0]
        for name in model.classes:
            click.echo(f"Probability of {name}: {row[f'P({name})']}")
        click.echo(f"SRS: {row['SRS']}")
    else:
        outfile = outfile or file.with_name(f"{file.name.removesuffix('.txt')}_classified")
        check = model.create_table_check(model.threshold_estimator)

        def add_rows(values: pd.DataFrame, results: pd.DataFrame) -> None:
            if check:
                check.add_rows(results, values, model.encode_matrix(values))

        row_count = write_scored_table(
            file, outfile, model, score_chunk, on_results=add_rows, check_table=False
        )
        if check and (check_result := check.compute_result()) and check_result.column_changes:
            log.warning("%s: %s", file, check_result.format_column_warning())
        log.info("Wrote %s: %d rows.", outfile, row_count)
