"""Initialize a pool process. This module must not import numpy or prometheus_client."""

import os
import signal
import sys
import time
from functools import cache
from threading import Thread
from types import ModuleType

_PARENT_POLL_INTERVAL_S = 0.2
_BLAS_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@cache
def initialize_process() -> None:
    """Set the environment and the signal handlers of a pool process, once."""
    # One BLAS thread leaves the other cores to the server, and keeps the summation order fixed.
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    # Ctrl-C and service managers signal the whole process group, while the server still awaits
    # its running jobs.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    # `inspect` needs a `__main__`, and anyio removes it if it has no file, as with `python -c`.
    sys.modules.setdefault("__main__", ModuleType("__main__"))
    start_parent_watchdog()


def start_parent_watchdog() -> None:
    """Start a thread that exits this process when its parent dies, even by SIGKILL."""
    parent_pid = os.getppid()

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_INTERVAL_S)
        os._exit(1)

    Thread(target=watch_parent, name="draftwise-watchdog", daemon=True).start()
