import errno
import socket
import threading

import pytest

from srsflow.errors import InputError
from srsflow.workflow import locks
from srsflow.workflow.locks import OWNER_DIRECTORY, acquire_run_lock
from srsflow.workflow.snakemake_internals import LOCK_DIRECTORY

LOCAL_OWNER = f"1@{socket.gethostname()}"  # PID 1 exists, as a reused PID would
LOCK_PATH = LOCK_DIRECTORY / "0.output.lock"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(locks, "SHUTDOWN_TIMEOUT_SECONDS", 0)


def create_snakemake_lock(*owner_names):
    for path in [LOCK_PATH, *(OWNER_DIRECTORY / name for name in owner_names)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize(
    ("owner_names", "is_stale"),
    [([LOCAL_OWNER], True), ([LOCAL_OWNER, "2@"], False), ([f"{LOCAL_OWNER}2"], False), ([], False)],
    ids=["local", "cluster", "other host", "other workflow"],
)
def test_locks_are_removed_only_if_all_owners_ran_on_this_host(owner_names, is_stale):
    create_snakemake_lock(*owner_names)
    acquire_run_lock().close()
    assert LOCK_PATH.exists() != is_stale


def test_locks_of_an_active_run_are_retained():
    with acquire_run_lock():
        create_snakemake_lock(LOCAL_OWNER)
        acquire_run_lock().close()
    assert LOCK_PATH.exists()


def test_require_idle_rejects_an_active_run_that_has_no_snakemake_lock_yet():
    with acquire_run_lock(), pytest.raises(InputError, match="in use by another run"):
        acquire_run_lock(require_idle=True)


def test_require_idle_gives_the_unlock_command_for_a_cluster_run():
    create_snakemake_lock("2@")
    with pytest.raises(InputError, match="srsflow run --unlock"):
        acquire_run_lock(require_idle=True)


def test_acquire_run_lock_waits_for_a_run_that_is_stopping(monkeypatch):
    monkeypatch.setattr(locks, "SHUTDOWN_TIMEOUT_SECONDS", 60)
    lock_file = acquire_run_lock()
    create_snakemake_lock(LOCAL_OWNER)
    threading.Timer(0.1, lock_file.close).start()
    acquire_run_lock().close()
    assert not LOCK_PATH.exists()


def test_snakemake_locks_decide_on_file_system_without_flock(monkeypatch):
    def reject_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", reject_flock)
    acquire_run_lock(require_idle=True).close()
    create_snakemake_lock(LOCAL_OWNER)
    with pytest.raises(InputError, match="--unlock"):
        acquire_run_lock(require_idle=True)
    assert LOCK_PATH.exists()
