"""Input files of a run: detecting changes, preventing their deletion, and binding them into a container."""

import hashlib
import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from srsflow.errors import InputError
from srsflow.utils.files import write_atomically

RESULTS_DIRECTORY = Path("results")
# The entries of RESULTS_DIRECTORY that belong to no analysis.
RUN_OUTPUT_NAMES = ("report.html", "claims.tsv", "findings.txt", "logs")
HASH_CACHE_DIRECTORY = Path(".snakemake/input_hashes")
MAX_UNCACHED_FILE_BYTES = 1 << 26  # hashed in about 0.1 s


def find_producing_analysis(path: str, analysis_names: Iterable[str]) -> str | None:
    """Return the name in `analysis_names` whose results directory contains `path`, or None."""
    return next(
        (name for name in analysis_names if Path(path).is_relative_to(RESULTS_DIRECTORY / name)), None
    )


def validate_input_paths(input_paths: Mapping[str, Collection[str]], selected_names: Iterable[str]) -> None:
    """Raise InputError for an input that Snakemake would delete when it clears a job's outputs.

    `input_paths` maps each analysis name to its inputs, and `selected_names` are the analyses to run. Of an
    analysis's results, only its tables may be inputs of another analysis.
    """
    active_names = list(selected_names)
    for name in active_names:  # the loop appends each analysis's dependencies
        producers = {find_producing_analysis(path, input_paths) for path in input_paths[name]}
        active_names += [other for other in input_paths if other in producers and other not in active_names]
    for name in active_names:
        for path in input_paths[name]:
            producer = find_producing_analysis(path, active_names)
            if producer and producer != name and _is_result_table(Path(path), producer):
                continue
            # Neither a symbolic link nor its target may be deleted.
            locations = Path(path).resolve(), Path(path).parent.resolve() / Path(path).name
            for output_path in (RESULTS_DIRECTORY / part for part in (*active_names, *RUN_OUTPUT_NAMES)):
                if any(location.is_relative_to(output_path.resolve()) for location in locations):
                    raise InputError(
                        f"config > analyses > {name}: the input '{path}' is in {output_path}, which this run "
                        "clears and writes. Copy it to another directory, and set the path of that copy."
                    )


def _is_result_table(path: Path, analysis_name: str) -> bool:
    return path.parent in (RESULTS_DIRECTORY / analysis_name / part for part in ("", "tables", "statistics"))


def compute_content_hash(path: str) -> str | None:
    """Return a hash of the file at `path`, or None if there is no such file yet.

    Snakemake compares modification times, which restoring or copying a file can preserve.
    """
    if not Path(path).is_file():
        return None
    status = Path(path).stat()
    # Every write updates ctime, and no program can reset it.
    stat_signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return _hash_file(Path(path).resolve(), stat_signature, status.st_size > MAX_UNCACHED_FILE_BYTES)


@cache
def _hash_file(path: Path, stat_signature: str, use_disk_cache: bool) -> str:
    """With `use_disk_cache`, later runs and cluster jobs reuse the hash while `stat_signature` is unchanged."""
    cache_path = HASH_CACHE_DIRECTORY / hashlib.sha256(os.fsencode(path)).hexdigest()
    if use_disk_cache and cache_path.exists():
        cached_signature, _, digest = cache_path.read_text().partition("\n")
        if cached_signature == stat_signature:
            return digest
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except PermissionError:  # the job that reads the file reports the error
        return stat_signature
    if use_disk_cache:
        with suppress(OSError), write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(f"{stat_signature}\n{digest}")
    return digest


def add_apptainer_binds(arguments: str, paths: Iterable[str | Path]) -> str:
    """Return Apptainer's `arguments` with a `--bind` for each of `paths` outside the working directory.

    A file is bound without its directory, which could shadow the image's /opt or /usr.
    """
    existing_paths = [Path(path) for path in paths if Path(path).exists()]
    locations = {Path(os.path.abspath(path)) for path in existing_paths}  # noqa: PTH100
    locations |= {path.resolve() for path in existing_paths}
    for location in sorted(locations):
        if location.is_relative_to(Path.cwd()) or locations.intersection(location.parents):
            continue
        if {",", ":"} & set(str(location)):
            raise InputError(
                f"Apptainer cannot bind '{location}', which contains a comma or a colon. Rename it."
            )
        bind_argument = f"--bind {shlex.quote(str(location))}"
        # A cluster job receives arguments that already contain the binds.
        if f" {bind_argument} " not in f" {arguments} ":
            arguments = f"{arguments} {bind_argument}".lstrip()
    return arguments
