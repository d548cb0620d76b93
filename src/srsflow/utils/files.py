"""Atomic writes that never overwrite an input, with owner-only permissions for subject-level outputs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from srsflow.errors import InputError

StrPath = str | os.PathLike[str]

PARTIAL_FILE_PATTERN = re.compile(r"\.srsflow-(?P<pid>\d+)\.(?P<name>.+)")

_protected_input_paths: list[Path] = []
_private_output_paths: set[Path] = set()
_active_temporary_paths: set[Path] = set()


def is_stream(path: StrPath) -> bool:
    """Return whether `path` is a pipe or a device, such as /dev/stdout, instead of a regular file."""
    return Path(path).is_fifo() or Path(path).parent in (Path("/dev"), Path("/dev/fd"))


def get_calibration_path(model_path: StrPath) -> Path:
    """Return the path of the calibration file that belongs to the model file `model_path`."""
    path = Path(model_path)
    return path.with_name(f"{path.name.removesuffix('.json')}.calibration.npz")


@contextmanager
def protect_inputs(inputs: Iterable[StrPath]) -> Iterator[None]:
    """Within the context, `write_atomically` rejects any path that refers to a file in `inputs`."""
    previous_count = len(_protected_input_paths)
    _protected_input_paths.extend(Path(path) for path in inputs if Path(path).is_file())
    try:
        yield
    finally:
        del _protected_input_paths[previous_count:]


def validate_output_path(output: StrPath) -> None:
    """Raise InputError if `output` is the same file as an input registered by `protect_inputs`."""
    if Path(output).is_file() and any(map(Path(output).samefile, _protected_input_paths)):
        raise InputError(
            f"{output} is an input, and would be overwritten. Choose another name for the output."
        )


def mark_output_private(path: StrPath) -> None:
    """Make `write_atomically` use mode 0o600 for the file `path`, or for TSV files in the directory `path`."""
    _private_output_paths.add(Path(path).resolve())


def create_private_directory(path: StrPath) -> None:
    """Create the directory `path` with mode 0o700, for files whose names may identify subjects."""
    Path(path).mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which is renamed to `path` if the block succeeds."""
    output_path = Path(path)
    if is_stream(output_path):  # a rename would replace it
        yield output_path
        return
    validate_output_path(output_path)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    resolved_path = output_path.resolve()  # replace a symbolic link's target, not the link
    temporary_path = resolved_path.with_name(f".srsflow-{os.getpid()}.{output_path.name}")
    for stale_path in _find_stale_partial_files(resolved_path.parent).pop(output_path.name, []):
        with suppress(OSError):  # owned by another user, in a shared directory
            stale_path.unlink()
    _active_temporary_paths.add(temporary_path)
    try:
        if resolved_path in _private_output_paths or (
            resolved_path.parent in _private_output_paths and resolved_path.suffix == ".tsv"
        ):
            temporary_path.touch(mode=0o600)
        yield temporary_path
        temporary_path.replace(resolved_path)
    finally:
        temporary_path.unlink(missing_ok=True)
        _active_temporary_paths.discard(temporary_path)


def remove_partial_files() -> None:
    """Remove the temporary files that any thread of this process is writing."""
    for path in list(_active_temporary_paths):
        path.unlink(missing_ok=True)


@cache  # a directory with thousands of outputs is listed once
def _find_stale_partial_files(directory: Path) -> dict[str, list[Path]]:
    """Return the partial files of killed processes in `directory`, keyed by output name.

    Only a writer of the same output name removes one, because it may belong to a live process on another node.
    """
    paths_by_name: dict[str, list[Path]] = {}
    for path in directory.glob(".srsflow-*"):
        if (match := PARTIAL_FILE_PATTERN.fullmatch(path.name)) and not _is_other_live_process(
            int(match["pid"])
        ):
            paths_by_name.setdefault(match["name"], []).append(path)
    return paths_by_name


def _is_other_live_process(pid: int) -> bool:
    import psutil  # imported lazily: rarely needed

    return pid != os.getpid() and psutil.pid_exists(pid)
