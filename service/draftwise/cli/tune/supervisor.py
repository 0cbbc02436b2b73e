"""Run one program, and terminate all of its processes once it exits or standard input closes.

The pipe closes however Draftwise ends, even by SIGKILL. This file runs as a script, and imports
only the standard library.
"""

import ctypes
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_POLL_INTERVAL_S = 0.02
_PR_SET_CHILD_SUBREAPER = 36
_EXIT_CANNOT_RUN = 127


def main(grace_period_s: float, argv: list[str]) -> int:
    if sys.platform == "linux":
        # Orphaned workers, and those that leave the process group, then remain descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(signal_number, lambda received, _: sys.exit(128 + received))
    try:
        stdin_from_null = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
        pid = os.posix_spawnp(
            argv[0], argv, os.environ, file_actions=[stdin_from_null], setpgroup=0
        )
    except OSError as error:
        print(f"Cannot run {argv[0]}: {error.strerror}.", file=sys.stderr)
        return _EXIT_CANNOT_RUN
    try:
        while not select.select([sys.stdin], [], [], _POLL_INTERVAL_S)[0]:
            exited_pid, status = os.waitpid(pid, os.WNOHANG)
            if exited_pid:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
        return 0
    finally:
        _terminate_descendants(pid, grace_period_s)


def _terminate_descendants(process_group: int, grace_period_s: float) -> None:
    """Send SIGTERM to every descendant, SIGKILL after `grace_period_s`, and reap them all."""
    _send_signal(signal.SIGTERM, process_group)
    deadline = time.monotonic() + grace_period_s
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                if time.monotonic() > deadline:
                    _send_signal(signal.SIGKILL, process_group)
                time.sleep(_POLL_INTERVAL_S)


def _send_signal(signal_number: int, process_group: int) -> None:
    for pid in _list_descendants() if sys.platform == "linux" else [-process_group]:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal_number)


def _list_descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*/"):
        with suppress(OSError, IndexError):
            parent = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(process.name))
    descendants = children.get(os.getpid(), [])
    for pid in descendants:
        descendants += children.get(pid, [])
    return descendants


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
