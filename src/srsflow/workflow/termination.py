"""Stopping all processes of a run when it is terminated or killed.

- `srsflow run` and `srsflow scan` start Snakemake as a child process, which receives SIGTERM when they exit.
- On SIGTERM, Snakemake terminates its descendants and cancels its cluster jobs.
- If Snakemake itself is killed, each fork server terminates its own job: see `fork_server.py`.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from srsflow.utils.process import reduce_gc_frequency

KILL_TIMEOUT_SECONDS = 1.0  # between SIGTERM and SIGKILL
POLL_INTERVAL_SECONDS = 0.02

stop_requested = threading.Event()


def supervise_snakemake(arguments: Sequence[str]) -> int:
    """Run Snakemake with `arguments` in a child process that stops if this process exits. Return its exit code."""
    read_descriptor, write_descriptor = os.pipe()
    program = f"from {__name__} import run_snakemake_child; run_snakemake_child({read_descriptor})"
    # -P keeps the working directory, which may contain a random.py, out of sys.path.
    process = subprocess.Popen([sys.executable, "-P", "-c", program, *arguments], pass_fds=[read_descriptor])
    os.close(read_descriptor)
    try:
        exit_code = process.wait()
    finally:
        os.close(write_descriptor)  # after SIGKILL, the kernel closes it
        process.wait()
    return exit_code if exit_code >= 0 else 128 - exit_code


def run_snakemake_child(read_descriptor: int) -> None:
    """Run Snakemake's command line, and send it SIGTERM when the pipe `read_descriptor` reaches end of file."""
    main_thread_id = threading.get_ident()

    def wait_for_parent_exit() -> None:
        os.read(read_descriptor, 1)
        signal.pthread_kill(main_thread_id, signal.SIGTERM)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
    reduce_gc_frequency()
    from snakemake.cli import main

    main()


def install_stop_handler(has_local_jobs: bool = False) -> None:
    """Make SIGTERM, SIGHUP and SIGINT stop this Snakemake process and its jobs.

    Snakemake's own SIGTERM handler waits for running jobs. Its scheduler installs that handler before `onstart`,
    so call this function again there. `has_local_jobs` says that the executor is the local one.
    """

    def stop_run(signal_number: int, frame: object) -> None:
        if not stop_requested.is_set():
            stop_requested.set()
            terminate_descendants()
            if has_local_jobs:  # with a cluster executor, this thread would terminate `scancel`
                threading.Thread(target=_terminate_new_descendants, daemon=True).start()
        elif signal_number != signal.SIGINT:  # only a second Ctrl-C interrupts the cleanup
            return
        raise KeyboardInterrupt  # Snakemake cancels its cluster jobs and removes its locks

    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                signal.signal(signal_number, stop_run)


def cancel_slurm_jobs(job_name: str) -> None:
    """Cancel the jobs named `job_name`. The executor misses those that it was submitting or polling at the signal."""
    subprocess.run(["scancel", f"--name={job_name}"])


def terminate_descendants() -> None:
    """Send SIGTERM to all descendants of this process, and SIGKILL to those alive after KILL_TIMEOUT_SECONDS."""
    descendants = psutil.Process().children(recursive=True)
    _send_signal(descendants, signal.SIGTERM)
    deadline = time.monotonic() + KILL_TIMEOUT_SECONDS
    # psutil.wait_procs would reap the children, and their Popen objects would then report exit code 0.
    while any(map(is_process_alive, descendants)) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
    _send_signal(descendants, signal.SIGKILL)


def is_process_alive(process: psutil.Process) -> bool:
    """Return whether `process` exists and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _send_signal(processes: list[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # Apptainer's starter may be setuid
            process.send_signal(signal_number)


def _terminate_new_descendants() -> None:
    """Until this process exits, terminate the jobs that worker threads were about to start at the signal."""
    while True:
        time.sleep(POLL_INTERVAL_SECONDS)
        terminate_descendants()
