"""Clean up after a test process that is killed, and so runs no fixture's teardown."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def run_if_killed(*command: str | Path, user: str | None = None) -> Iterator[None]:
    """Run `command` as `user` if this process dies inside the block, even by SIGKILL.

    A shell in its own session reads from a pipe, which the kernel closes when this process dies.
    """
    watchdog = subprocess.Popen(
        ["sh", "-c", 'read -r _ || "$@"', "watchdog", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        user=user,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")
