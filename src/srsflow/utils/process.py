"""Process-wide settings for a command or a job. Importing the library changes none of them."""

import atexit
import gc
import signal
import sys
import threading

from srsflow.utils.files import remove_partial_files


def reduce_gc_frequency() -> None:
    """Raise the garbage collector's threshold. Traversing the imported objects takes a sixth of a short run."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def set_up_process() -> None:
    """Reduce garbage collection, and make SIGTERM and SIGHUP remove partial output files before exiting."""
    reduce_gc_frequency()
    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup ignores SIGHUP
                signal.signal(signal_number, _handle_termination_signal)


def _handle_termination_signal(signal_number: int, frame: object) -> None:
    """Remove partial files first, as SIGKILL may follow while threads finish. A second signal exits immediately."""
    signal.signal(signal_number, signal.SIG_DFL)
    remove_partial_files()
    sys.exit(128 + signal_number)
