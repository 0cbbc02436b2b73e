"""Run a program for the duration of a `with` block, and report its failure from its log."""

import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

GRACE_PERIOD_S = 20.0
"""The time between SIGTERM and SIGKILL."""
EXCERPT_LINES = 15
_TAIL_BYTES = 2**18
_MAX_LINE_LENGTH = 400
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|No available memory|Not enough memory|available KV cache memory \(",
    re.IGNORECASE,
)
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")


class RunFailedError(Exception):
    """A run gave no measurement. It carries the last lines of the log at `log_path`."""

    def __init__(self, message: str, log_path: Path) -> None:
        super().__init__(message)
        self.log_path, text = log_path, _read_tail(log_path)
        self.out_of_memory = bool(_OUT_OF_MEMORY.search(text))
        self.last_lines = [line for line in text.splitlines() if line.strip()][-EXCERPT_LINES:]


@contextmanager
def run_supervised(
    argv: Sequence[str], environment: Mapping[str, str], log_path: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `argv` under a supervisor, in a new session so that Ctrl-C does not reach it directly."""
    script = Path(__file__).with_name("supervisor.py")
    with log_path.open("wb") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", str(script), str(GRACE_PERIOD_S), *argv],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield supervisor
    finally:
        supervisor.communicate()


def truncate_line(line: str) -> str:
    return line if len(line) <= _MAX_LINE_LENGTH else f"{line[:_MAX_LINE_LENGTH]}…"


def _read_tail(log_path: Path) -> str:
    with log_path.open("rb") as file:
        file.seek(max(log_path.stat().st_size - _TAIL_BYTES, 0))
        return _ANSI_COLOR.sub("", file.read().decode(errors="replace"))
