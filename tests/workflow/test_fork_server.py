import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fork server runs only on Linux")


@pytest.fixture(scope="module")
def run_job(tmp_path_factory):
    """Return a function that runs Python source on one server and returns `(exit_code, server_stderr)`."""
    directory = tmp_path_factory.mktemp("server")
    (directory / "json.py").write_text("raise SystemExit('a module in the working directory was imported')")
    environment = os.environ | {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4", "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-P", "-m", "srsflow.workflow.fork_server"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (directory / "stderr").open("w") as stderr,
        subprocess.Popen(command, cwd=directory, env=environment, stderr=stderr, **pipes) as server,
    ):

        def run_source(source):
            (directory / "job.py").write_text(source)
            print(json.dumps(["job.py", {"OMP_NUM_THREADS": "3"}]), file=server.stdin, flush=True)
            return int(server.stdout.readline()), (directory / "stderr").read_text()

        yield run_source
    assert server.returncode == 0


def test_server_has_one_os_thread_when_it_forks(run_job):
    _, stderr = run_job("import os; print('thread_count', len(os.listdir(f'/proc/{os.getppid()}/task')))")
    assert "thread_count 1\n" in stderr
    assert "DeprecationWarning" not in stderr  # os.fork warns if there are other threads


@pytest.mark.parametrize(
    ("source", "expected_exit_code"),
    [
        ("import os; assert os.environ['OMP_NUM_THREADS'] == '3'", 0),
        ("import sys; assert {'numba', 'pandas', 'pyarrow'} <= set(sys.modules)", 0),
        ("raise ValueError", 1),
        ("import os; os.kill(os.getpid(), 9)", -9),
    ],
)
def test_server_replies_with_exit_code_of_job(run_job, source, expected_exit_code):
    assert run_job(source)[0] == expected_exit_code


def test_jobs_are_isolated_from_each_other(run_job):
    assert run_job("import pandas; pandas.MARKER = 1")[0] == 0
    assert run_job("import pandas; assert not hasattr(pandas, 'MARKER')")[0] == 0
