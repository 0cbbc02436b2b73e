"""Notifying a replica's other workers of a write, without a database query."""

import mmap
import os
from pathlib import Path

_TOKEN_BYTES = 8


class WriteToken:
    """A random token in shared memory that changes on every write.

    With a single worker, `directory` is None and the memory is anonymous.
    """

    def __init__(self, directory: Path | None) -> None:
        if directory is None:
            self._memory = mmap.mmap(-1, _TOKEN_BYTES)
            return
        with (directory / "write-mark").open("a+b") as file:
            file.truncate(_TOKEN_BYTES)
            self._memory = mmap.mmap(file.fileno(), _TOKEN_BYTES)

    def read(self) -> bytes:
        return self._memory[:]

    def regenerate(self) -> None:
        self._memory[:] = os.urandom(_TOKEN_BYTES)
