"""A hash of a source file and its transitive imports. Snakemake and numba each track only the file itself."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# Ten times faster than `ast.parse`, which matters because every cluster job parses the workflow again.
IMPORT_PATTERN = re.compile(r"^\s*(?:from|import) (srsflow[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def find_module_file(module: str) -> Path | None:
    """Return the source file of `module`, a dotted name that starts with `srsflow`, or None if there is none."""
    path = PACKAGE_DIRECTORY.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@cache
def _find_dependencies(file: Path) -> set[Path]:
    """Return the srsflow modules that `file` imports, and the templates in its directory that it references."""
    if file.suffix != ".py":
        return set()
    text = file.read_text(encoding="utf-8")
    modules = {
        find_module_file(f"{module}.{name}") or find_module_file(module)
        for module, names in IMPORT_PATTERN.findall(text)
        for name in re.findall(r"\w+", names) or ["__init__"]
    }
    templates = {
        path for path in file.parent.iterdir() if path.suffix not in ("", ".py") and path.name in text
    }
    return {path for path in modules | templates if path}


def collect_source_files(*files: Path) -> set[Path]:
    """Return `files` and their transitive dependencies."""
    visited: set[Path] = set()
    pending = set(files)
    while pending:
        visited |= pending
        pending = set().union(*map(_find_dependencies, pending)) - visited
    return visited


@cache
def compute_source_hash(*files: Path) -> str:
    """Return 12 hexadecimal digits that identify the contents of `files` and their transitive dependencies.

    Paths are not hashed, so moving or reinstalling the same version reruns nothing.
    """
    return hashlib.sha256(
        b"".join(sorted(file.read_bytes() for file in collect_source_files(*files)))
    ).hexdigest()[:12]
