"""Detects active runs in the working directory, and removes the locks of killed runs.

Snakemake's locks do not identify their owner. So each run also holds a shared `flock` on RUN_LOCK_PATH, which the
kernel releases when the process exits, and records its host, because some file systems keep `flock` local to a host.
"""

import atexit
import errno
import fcntl
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from srsflow.errors import InputError
from srsflow.workflow.snakemake_internals import LOCK_DIRECTORY

RUN_LOCK_PATH = Path(".snakemake/run.lock")
OWNER_DIRECTORY = Path(".snakemake/lock_owners")
# The time to wait for a run that is still stopping its jobs.
SHUTDOWN_TIMEOUT_SECONDS = 3.0
# Raised by Lustre mounted with `noflock`, and by NFS without a lock daemon.
UNSUPPORTED_LOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def acquire_run_lock(require_idle: bool = False) -> BinaryIO:
    """Remove stale locks, and return an open file that marks the working directory as in use until it is closed.

    With `require_idle`, raise InputError if another run may be active. Otherwise Snakemake's locks decide that.
    """
    RUN_LOCK_PATH.parent.mkdir(exist_ok=True)
    lock_file = RUN_LOCK_PATH.open("a+b")
    try:
        if is_only_run := _wait_for_exclusive_lock(lock_file, require_idle):
            _remove_stale_locks()
        fcntl.flock(lock_file, fcntl.LOCK_SH)
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRORS:
            raise
        is_only_run = True  # Snakemake's locks alone decide, and none is known to be stale
    if require_idle and (not is_only_run or _list_snakemake_locks()):
        lock_file.close()
        raise InputError(
            f"{Path.cwd()} is locked by a run on another host or on a cluster. If that run and its jobs have ended, "
            "run `srsflow run --unlock` in that directory."
            if is_only_run
            else f"{Path.cwd()} is in use by another run. Wait for it to end, or choose another output directory."
        )
    return lock_file


def record_lock_owner(has_local_jobs: bool) -> None:
    """Record this process as an owner of Snakemake's locks until it exits.

    Without `has_local_jobs` no host is recorded: cluster jobs can outlive the process, so its locks are never stale.
    """
    OWNER_DIRECTORY.mkdir(parents=True, exist_ok=True)
    owner_path = OWNER_DIRECTORY.resolve() / f"{os.getpid()}@{socket.gethostname() if has_local_jobs else ''}"
    owner_path.touch()
    atexit.register(owner_path.unlink, missing_ok=True)


def _wait_for_exclusive_lock(lock_file: BinaryIO, require_idle: bool) -> bool:
    """Return whether the lock was acquired. Waits only if another run would block this one."""
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline or not (require_idle or _list_snakemake_locks()):
            return False
        time.sleep(0.05)


def _list_snakemake_locks() -> list[Path]:
    return list(LOCK_DIRECTORY.glob("*"))


def _remove_stale_locks() -> None:
    """Remove Snakemake's locks if all their owners ran on this host. Requires the exclusive `flock`."""
    lock_paths, owner_paths = _list_snakemake_locks(), list(OWNER_DIRECTORY.glob("*"))
    owner_hosts = {path.name.partition("@")[2] for path in owner_paths}
    if not lock_paths or owner_hosts == {socket.gethostname()}:
        for path in lock_paths + owner_paths:
            path.unlink(missing_ok=True)
