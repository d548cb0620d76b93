"""The search for the required Python, and the files that name its version."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

INTERPRETER = Path(sys.executable).resolve()
VERSION = "{}.{}".format(*sys.version_info)


@pytest.fixture
def find_python(root, tmp_path):
    """Run the search on a PATH whose `python3` and versioned shim both fail, as unselected pyenv shims do."""
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    for program in ("cat", "dirname"):
        (bin_directory / program).symlink_to(shutil.which(program))
    for shim in ("python3", f"python{VERSION}"):
        (bin_directory / shim).symlink_to(shutil.which("false"))

    def run_search(**variables):
        environment = {"HOME": str(tmp_path), "PATH": f"{bin_directory}{os.pathsep}{tmp_path / 'later'}"}
        command = [shutil.which("sh"), root / "envs" / "find_python.sh"]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True)

    return run_search


@pytest.mark.parametrize(
    "location",
    [
        "later/python{version}",
        ".pyenv/versions/{version}.2/bin/python",
        ".local/share/uv/python/cpython-{version}.2-linux-x86_64-gnu/bin/python",
    ],
)
def test_find_python_skips_failing_shims(find_python, tmp_path, location):
    link = tmp_path / location.format(version=VERSION)
    link.parent.mkdir(parents=True)
    link.symlink_to(INTERPRETER)
    assert find_python().stdout == f"{INTERPRETER}\n"


def test_find_python_prints_one_line_remedy_without_interpreter(find_python):
    process = find_python()
    assert process.returncode == 1
    [message] = process.stderr.splitlines()
    assert f"uv python install {VERSION}" in message


def test_find_python_rejects_requested_interpreter_of_other_version(find_python):
    assert f"PYTHON=python3 is not Python {VERSION}" in find_python(PYTHON="python3").stderr


def test_environment_files_require_same_python_version(root):
    version = (root / ".python-version").read_text().strip()
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].startswith(f">={version},")
    assert f"python ={version}\n" in (root / "envs" / "srsflow.yaml").read_text()


def test_runtime_pins_exclude_test_dependencies(root):
    test_group = tomllib.loads((root / "pyproject.toml").read_text())["dependency-groups"]["test"]
    pins = (root / "envs" / "requirements.txt").read_text().splitlines()
    assert set(test_group) & {pin.partition("==")[0] for pin in pins} == set()
