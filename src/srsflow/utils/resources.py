"""Locations of the workflow's packaged files, and resolution of the paths in a config."""

from pathlib import Path

from srsflow.utils.source_hash import PACKAGE_DIRECTORY

# A wheel contains the Snakefile and its directories inside the package; a checkout has them beside src/.
WORKFLOW_ROOT = (
    PACKAGE_DIRECTORY / "bundle" if (PACKAGE_DIRECTORY / "bundle").is_dir() else PACKAGE_DIRECTORY.parents[1]
)
DOWNLOADS_DIRECTORY = Path("resources/downloads")


def resolve_config_path(configured_path: str, downloads_directory: str) -> str:
    """Return the file that `configured_path`, a path in a config, refers to.

    `resources/downloads/` maps to `downloads_directory`. Any other path under `resources/` maps to the packaged
    data, unless it exists in the working directory.
    """
    path = Path(configured_path).expanduser()
    if path.is_relative_to(DOWNLOADS_DIRECTORY):
        return str(Path(downloads_directory).expanduser() / path.relative_to(DOWNLOADS_DIRECTORY))
    if path.is_relative_to("resources") and not path.exists() and (WORKFLOW_ROOT / path).exists():
        return str(WORKFLOW_ROOT / path)
    return str(path)
