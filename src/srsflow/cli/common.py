"""Shared command behaviour: logging to standard error, errors without tracebacks, and common options."""

import csv
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from srsflow.errors import InputError
from srsflow.settings.base import BaseSettings, get_union_members
from srsflow.utils.files import get_calibration_path, is_stream, protect_inputs, validate_output_path
from srsflow.utils.process import set_up_process

CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

PathLister = Callable[..., Iterable[Path]]


class SrsflowCommand(click.Command):
    """A command that rejects outputs that would overwrite an input. Use as `@click.command(cls=SrsflowCommand)`.

    Parameters of the types INPUT_FILE and OUTPUT_FILE declare the paths. `list_extra_inputs` and
    `list_extra_outputs` receive all parameters by keyword and return any other paths.
    """

    def __init__(
        self,
        *args: Any,
        list_extra_inputs: PathLister = lambda **_: (),
        list_extra_outputs: PathLister = lambda **_: (),
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.list_extra_inputs, self.list_extra_outputs = list_extra_inputs, list_extra_outputs

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        set_up_process()
        # The kernels run their own threads; an idle BLAS thread pool only busy-waits at start-up.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("srsflow").setLevel(logging.INFO)
        try:
            input_paths, output_paths = (
                [*_get_path_arguments(ctx, INPUT_FILE), *self.list_extra_inputs(**ctx.params)],
                _get_path_arguments(ctx, OUTPUT_FILE),
            )
            pdf_paths = [path.with_suffix(".pdf") for path in output_paths if path.suffix == ".png"]
            with protect_inputs(file for path in input_paths for file in _list_with_sidecar_files(path)):
                _validate_output_paths([*output_paths, *pdf_paths, *self.list_extra_outputs(**ctx.params)])
                return super().invoke(ctx)
        except BrokenPipeError:  # for example from `| head`; click then exits without a message
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


def _get_path_arguments(ctx: click.Context, path_type: click.Path) -> list[Path]:
    values = [ctx.params[str(param.name)] for param in ctx.command.params if param.type is path_type]
    paths = [path for value in values for path in (value if isinstance(value, tuple) else [value])]
    return [path for path in paths if isinstance(path, Path)]


def _list_with_sidecar_files(path: Path) -> list[Path]:
    """Return `path` and the files that may be read with it: its indexes and a model's calibration file."""
    return [
        path,
        get_calibration_path(path),
        *(Path(f"{path}.{suffix}") for suffix in ("tbi", "csi", "fai", "gzi")),
    ]


def list_figure_files(*png_paths: Path) -> list[Path]:
    """Return the PNG, PDF and TSV paths that `save_plot` writes for each of `png_paths`."""
    return [png_path.with_suffix(suffix) for png_path in png_paths for suffix in (".png", ".pdf", ".tsv")]


def _validate_output_paths(output_paths: Iterable[Path]) -> None:
    """Reject unwritable or duplicate `output_paths`. Runs before the command, which may take long."""
    resolved_paths = set()
    for path in output_paths:
        if is_stream(path):
            continue
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        if not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: {directory} is {'read-only' if directory.is_dir() else 'not a directory'}."
            )
        validate_output_path(path)
        if path.resolve() in resolved_paths:
            raise InputError(f"Two outputs would be written as {path}. Give each its own name.")
        resolved_paths.add(path.resolve())


def parse_comma_list(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    """Parse an option's `text`, written A,B,C, into a list. As in CSV, an item with a comma is double-quoted.

    A click callback: `ctx` and `param` are unused, and an omitted option stays None.
    """
    if text is None:
        return None
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="Threads to use.  [default: all cores]", metavar="N"
)


def create_setting_option(
    settings_class: type[BaseSettings], key: str, flags: str = "", **bounds: Any
) -> Callable:
    """Return a click option with the default, help and bounds of the setting `key` of `settings_class`.

    `flags` replaces the name derived from `key`. `bounds` (ge, gt, le, lt) add to or override the setting's.
    """
    field = settings_class.get_fields()[key]
    annotation, bounds = get_union_members(field.type)[0], {**field.metadata, **bounds}
    option_type: Any = annotation
    if get_origin(annotation) is Literal:
        option_type = click.Choice(get_args(annotation), case_sensitive=False)
    elif annotation in (int, float):
        minimum, maximum = bounds.get("ge", bounds.get("gt")), bounds.get("le", bounds.get("lt"))
        option_type = (click.IntRange if annotation is int else click.FloatRange)(
            minimum, maximum, "gt" in bounds, "lt" in bounds
        )
    return click.option(
        flags or f"--{key.replace('_', '-')}",
        type=option_type,
        default=settings_class.get_default(key),
        help=field.metadata["description"],
        is_flag=annotation is bool,
    )


def create_setting_options(settings_class: type[BaseSettings], **flags: str) -> Callable:
    """Return a decorator that adds an option for each setting of `settings_class`. `flags` overrides names by key."""

    def add_options(command: Callable) -> Callable:
        for key in reversed(settings_class.get_fields()):
            command = create_setting_option(settings_class, key, flags.get(key, ""))(command)
        return command

    return add_options
