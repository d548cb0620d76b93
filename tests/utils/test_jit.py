"""The kernel cache is reused until a kernel's sources change, in every location that numba may choose."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from srsflow.utils.source_hash import PACKAGE_DIRECTORY

KERNEL_TEMPLATE = "from srsflow.utils.jit import njit\n@njit(cache=True)\ndef {name}(): return {expression}\n"
USER_KERNEL = "import numba\n@numba.njit(cache=True)\ndef user_kernel(): return 0\n"
PROGRAM = """
import json, os
{first_import}
environment = dict(os.environ)
from srsflow.outer import outer
from user_module import user_kernel
result = {{"value": outer(), "user_value": user_kernel(), "environment_changed": environment != os.environ}}
hit_counts = {{"hit_count": len(outer.stats.cache_hits), "user_hit_count": len(user_kernel.stats.cache_hits)}}
print(json.dumps(result | hit_counts))
"""


@pytest.fixture
def package_directory(tmp_path):
    """A copy of the package whose kernel `outer` calls `inner` from another module, beside a user's kernel."""
    directory = tmp_path / "srsflow"
    (directory / "utils").mkdir(parents=True)
    for name in ("__init__.py", "utils/__init__.py", "utils/jit.py", "utils/source_hash.py"):
        shutil.copy(PACKAGE_DIRECTORY / name, directory / name)
    outer_kernel = KERNEL_TEMPLATE.format(name="outer", expression="inner()")
    (directory / "outer.py").write_text(f"from srsflow.inner import inner\n{outer_kernel}")
    (tmp_path / "user_module.py").write_text(USER_KERNEL)
    return directory


def run_program(package_directory, program, inner_value, **variables):
    """Make `inner` return `inner_value`, run `program` with the environment `variables`, and parse its output."""
    root = package_directory.parent
    (package_directory / "inner.py").write_text(KERNEL_TEMPLATE.format(name="inner", expression=inner_value))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"HOME": str(root / "home"), "XDG_CACHE_HOME": str(root / "home"), **variables}
    return json.loads(
        subprocess.check_output([sys.executable, "-B", "-c", program], cwd=root, env=environment)
    )


@pytest.mark.parametrize(
    ("is_read_only", "first_import", "variables", "cache_directory"),
    [
        pytest.param(False, "", {}, "srsflow/__pycache__", id="writable"),
        pytest.param(True, "import numba", {}, "home", id="read-only, numba imported first"),
        pytest.param(True, "", {"NUMBA_CACHE_DIR": "custom"}, "custom", id="NUMBA_CACHE_DIR"),
    ],
)
@pytest.mark.slow
def test_kernel_is_recompiled_only_when_imported_kernel_changes(
    package_directory, is_read_only, first_import, variables, cache_directory
):
    if is_read_only:  # unlike permissions, a file in place of the directory also blocks root
        (package_directory / "__pycache__").touch()
    program = PROGRAM.format(first_import=first_import)
    results = [run_program(package_directory, program, value, **variables) for value in (1, 1, 2)]
    assert [result["value"] for result in results] == [1, 1, 2]
    assert [result["hit_count"] for result in results] == [0, 1, 0]
    assert [result["user_hit_count"] for result in results] == [0, 1, 1]
    assert not any(result["environment_changed"] for result in results)
    assert any((package_directory.parent / cache_directory).rglob("outer.*.nbi"))


def test_importing_kernel_changes_no_numba_setting(package_directory):
    program = """
import json, numba
before = dict(vars(numba.config))
import srsflow.outer
print(json.dumps([name for name, value in vars(numba.config).items() if value != before.get(name)]))
"""
    assert run_program(package_directory, program, 1) == []


def test_kernel_runs_with_jit_disabled(package_directory):
    program = "from srsflow.outer import outer; print(outer())"
    assert run_program(package_directory, program, 3, NUMBA_DISABLE_JIT="1") == 3
