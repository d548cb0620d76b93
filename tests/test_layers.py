import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("module", "imported", "expected_message"),
    [
        ("model/priors.py", "srsflow.model.training", "There are no import cycles BROKEN"),
        ("tables/settings.py", "srsflow.model.priors", "from those below it BROKEN"),
        ("kinds/classify/kind.py", "srsflow.kinds.missingness.kind", "nothing of each other BROKEN"),
        ("popgen/names.py", "srsflow.popgen.scan.serialization", "The layers of popgen BROKEN"),
    ],
)
def test_import_linter_rejects_forbidden_import(root, tmp_path, module, imported, expected_message):
    shutil.copytree(root / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(root / "pyproject.toml", tmp_path)
    with (tmp_path / "src" / "srsflow" / module).open("a") as file:
        file.write(f"import {imported}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode != 0
    assert expected_message in process.stdout
