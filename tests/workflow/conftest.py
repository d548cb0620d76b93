import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def srsflow():
    """Return a function that runs srsflow in `directory`, asserts that it `fails` or not, and returns its output."""

    def run_command(directory, *arguments, fails=False, env=None):
        command = [sys.executable, "-c", "from srsflow.cli import main; main()", *map(str, arguments)]
        process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        output = process.stdout + process.stderr
        assert (process.returncode != 0) == fails, output
        return output

    return run_command
