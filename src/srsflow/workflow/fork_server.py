"""Runs local jobs as forks of a server that has imported the libraries. Imports take half of a short job's time.

Each job is a separate process. Jobs on a cluster, in a conda environment or in a container start a new interpreter.
The server reads one JSON line per job, `[script_path, environment_variables]`, and replies with the exit code.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import subprocess
import sys
from collections import deque

from srsflow.utils.process import set_up_process
from srsflow.workflow.snakemake_internals import SCRIPT_PREAMBLE_MODULES, ScriptJob
from srsflow.workflow.termination import stop_requested, terminate_descendants

PRELOADED_MODULES = (
    *SCRIPT_PREAMBLE_MODULES,
    *("pandas", "pyarrow.dataset", "pyarrow.parquet", "scipy.interpolate", "scipy.stats", "sklearn.metrics"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf"),
    "srsflow.figures.style",
    "srsflow.model.training",
)
# Forking a process that has threads can deadlock. Without these variables, importing numpy starts a BLAS thread
# pool, and importing pyarrow starts jemalloc's background thread.
SINGLE_THREAD_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}

_idle_servers = deque[subprocess.Popen]()


def run_script(job: ScriptJob) -> None:
    """Run `job`. Raise CalledProcessError if it fails, or KeyboardInterrupt if the run is being stopped."""
    try:
        if job.is_isolated or sys.platform != "linux":  # the system libraries of macOS are not fork-safe
            job.run_in_new_interpreter()
        else:
            _run_on_server(job)
    except subprocess.CalledProcessError, BrokenPipeError:
        if stop_requested.is_set():
            raise KeyboardInterrupt from None
        raise


def _run_on_server(job: ScriptJob) -> None:
    """Run `job` on an idle server, or on a new one, so that there is one server per concurrent job."""
    try:
        server = _idle_servers.pop()
    except IndexError:
        server = _start_server()
    assert server.stdin
    assert server.stdout
    variables = {"OMP_NUM_THREADS": str(job.thread_count), "TMPDIR": job.temporary_directory}
    print(json.dumps([job.path, variables]), file=server.stdin, flush=True)
    if reply := server.stdout.readline():  # empty if the server was killed
        _idle_servers.append(server)
    if exit_code := int(reply or server.wait()):
        raise subprocess.CalledProcessError(exit_code, f"python {job.name}")


def _start_server() -> subprocess.Popen:
    # -P keeps the working directory, which may contain a random.py, out of sys.path.
    command = [sys.executable, "-P", "-m", __name__]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def _serve_requests() -> str | None:
    """Fork for each request. Return the script's path in a child, and None in the server when the client exits."""
    sigint_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    set_up_process()
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    for module_name in PRELOADED_MODULES:
        importlib.import_module(module_name)
    # The first compilation registers numba's implementations, which each job would otherwise do for its first kernel.
    importlib.import_module("numba").njit(lambda: None)()
    gc.freeze()  # otherwise a garbage collection in a child copies every page that it traverses
    for request in sys.stdin:
        read_descriptor, write_descriptor = os.pipe()  # reaches end of file when the child exits
        if not (pid := os.fork()):
            script_path, variables = json.loads(request)
            os.environ.update(variables)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is reserved for the replies
            signal.signal(signal.SIGINT, sigint_handler)
            return script_path
        os.close(write_descriptor)
        # The client sends nothing during a job, so stdin becomes readable only if the client exits.
        if sys.stdin in select.select([sys.stdin, read_descriptor], [], [])[0]:
            terminate_descendants()
            break
        os.close(read_descriptor)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    return None


def _exit_without_finalization(exit_code: int) -> None:
    """Flush the output and exit. Interpreter finalization would copy all pages shared with the server."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(exit_code)


if __name__ == "__main__":
    process_exit_code = 1
    atexit.register(
        lambda: _exit_without_finalization(process_exit_code)
    )  # registered first, so it runs last
    if job_script_path := _serve_requests():
        runpy.run_path(job_script_path, run_name="__main__")
    process_exit_code = 0
