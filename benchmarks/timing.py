"""Single-threaded CPU time of function calls and of commands."""

import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Usage(NamedTuple):
    cpu_seconds: float
    peak_mb: float


def measure_cpu_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the minimum CPU seconds of `repeats` calls of `function`."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def run_command(argv: Sequence[object]) -> Usage:
    """Run `argv` with its output captured, and return its Usage. Exit with that output if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [str(arg) for arg in argv], stdout=log, stderr=log, env=os.environ | SINGLE_THREAD_ENVIRONMENT
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{argv[0]} failed:\n{log.read()}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_in_subprocess(function, *arguments):
    """Return `function(*arguments)` from a new process, because a command inherits its parent's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
