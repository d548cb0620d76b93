"""Logging and output permissions of a job's script."""

import atexit
import logging
import re
import resource
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

from srsflow.errors import InputError
from srsflow.utils.files import mark_output_private
from srsflow.utils.process import set_up_process

log = logging.getLogger(__name__)

MAX_CONSOLE_WARNINGS = 5


class WarningLimitFilter(logging.Filter):
    """Passes all errors, and the first MAX_CONSOLE_WARNINGS distinct warnings of srsflow's loggers."""

    def __init__(self, log_path: str) -> None:
        super().__init__("srsflow")
        self.log_path = log_path
        self.seen_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            return True
        if not super().filter(record) or record.getMessage() in self.seen_messages:
            return False
        self.seen_messages.add(record.getMessage())
        if len(self.seen_messages) == MAX_CONSOLE_WARNINGS + 1:
            print(f"There are more warnings in {self.log_path}.", file=sys.stderr)
        return len(self.seen_messages) <= MAX_CONSOLE_WARNINGS


def start_job(snakemake: Any) -> Any:
    """Set up the job that `snakemake`, a script's global variable, describes. Return the job's settings.

    All messages go to the job's log, and warnings and errors also to the console.
    """
    set_up_process()
    _restrict_output_permissions(snakemake)
    console_handler = logging.StreamHandler()
    console_handler.setLevel(logging.WARNING)
    console_handler.addFilter(WarningLimitFilter(snakemake.log[0]))
    job_name = snakemake.wildcards.get("analysis", snakemake.rule)
    console_handler.setFormatter(
        logging.Formatter("%(levelname)s in %(job)s: %(message)s", defaults={"job": job_name})
    )
    file_handler = logging.FileHandler(snakemake.log[0], "w", encoding="utf-8")
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", handlers=[file_handler, console_handler], force=True
    )
    logging.getLogger("srsflow").setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = _log_failure
    atexit.register(_log_usage)
    return snakemake.params.job["settings"]


def _restrict_output_permissions(snakemake: Any) -> None:
    """Make `private_outputs`, Parquet files and figure data owner-only: they may have a row per subject."""
    for name in snakemake.params.job["private_outputs"]:
        mark_output_private(snakemake.output[name])
    for path in map(Path, snakemake.output):
        if path.suffix == ".parquet" or (
            path.parent.name == "figures" and path.suffix not in (".png", ".pdf")
        ):
            mark_output_private(path)
    Path(snakemake.log[0]).touch()
    Path(snakemake.log[0]).chmod(0o600)  # a message may quote a cell


def _log_usage() -> None:
    """Log the CPU time and peak memory, from which users can set cluster resources."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak_memory_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    log.info("Used %.1f CPU seconds and at most %.0f MB.", usage.ru_utime + usage.ru_stime, peak_memory_mb)


def _log_failure(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Log `error` as the last entry: InputError and OSError as a message, other exceptions with a traceback."""
    atexit.unregister(_log_usage)
    if isinstance(error, InputError | OSError):
        log.error("%s", error)
    else:
        log.error("%r", error, exc_info=(error_type, error, traceback))


def collect_job_errors(start_time: float, results_directory: Path) -> list[str]:
    """Return the error message of each log in `results_directory` modified since `start_time`, in epoch seconds."""
    log_paths = sorted({*results_directory.glob("*/logs/**/*.log"), *results_directory.glob("logs/**/*.log")})
    log_texts = {
        path: path.read_text("utf-8", "replace") for path in log_paths if path.stat().st_mtime >= start_time
    }
    failures = {
        path: re.search(r"^\S+ \S+ ERROR (.*)", text, re.M | re.S) for path, text in log_texts.items()
    }
    return [f"\nError: {match[1].strip()}\n(from {path})" for path, match in failures.items() if match]
