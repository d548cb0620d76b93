"""Public files that are downloaded when an analysis first needs them."""

import codecs
import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

from srsflow.errors import InputError
from srsflow.utils.files import StrPath, write_atomically
from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.utils.yaml_file import read_yaml


@cache
def load_download_catalogue() -> dict[str, dict[str, str]]:
    """Return the keyword arguments of `download_file` for each file, keyed by its path in the downloads directory."""
    catalogue_paths = sorted((WORKFLOW_ROOT / "config" / "downloads").glob("*.yaml"))
    return {name: origin for path in catalogue_paths for name, origin in read_yaml(path).items()}


def download_file(path: StrPath, url: str, sha256: str | None = None, member: str | None = None) -> None:
    """Download `url`, or the file `member` of the archive at `url`, to `path`.

    `sha256` is the expected hash of the download. The file is compressed if `path` ends in .gz and its source does
    not. Raises InputError, and leaves no file, if the download fails or is invalid.
    """
    import pooch  # slow to import, and every parse of the Snakefile imports this module

    extractor_class = pooch.Unzip if url.endswith(".zip") else pooch.Untar
    # Named after the file, so that a rerun removes the partial data of a killed download.
    staging_directory = Path(path).with_name(f".srsflow-download-{os.getuid()}.{Path(path).name}")
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        retrieved = pooch.retrieve(
            url, sha256, path=staging_directory, processor=extractor_class([member]) if member else None
        )
        if not retrieved:
            raise ValueError(f"the archive has no {member}")
        file = Path(retrieved[0] if member else retrieved)
        _validate_content(file, member or url)
        with write_atomically(path) as temporary_path:
            if temporary_path.suffix == ".gz" and not (member or url).endswith(".gz"):
                with file.open("rb") as source, gzip.open(temporary_path, "wb") as gzip_file:
                    shutil.copyfileobj(source, gzip_file)
            else:
                file.replace(temporary_path)
                # pooch creates files with mode 0o600.
                temporary_path.chmod(Path(path).parent.stat().st_mode & 0o666)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        raise InputError(
            f"Could not download {url}: {error}\nFetch it another way and save it as {path}, "
            "or set `downloads` to a directory that contains it."
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _validate_content(file: Path, name: str) -> None:
    """Raise ValueError if `file` does not have the format of `name`. Error pages can have HTTP status 200."""
    with file.open("rb") as stream:
        first_bytes = stream.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()
    if not first_bytes:
        raise ValueError("the server sent an empty file")
    if first_bytes.startswith(b"<"):
        raise ValueError("the server sent a web page, not the file")
    if name.endswith(".xpt") and not first_bytes.startswith(b"HEADER RECORD"):
        raise ValueError("the server sent no SAS transport file")
    if name.endswith((".gz", ".tbi")):
        with gzip.open(file) as gzip_file:  # reading to the end verifies the length and CRC
            while gzip_file.read(1 << 20):
                pass
