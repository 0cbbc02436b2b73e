"""Persist the runs of a tuning, so that it can resume after an interruption."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Value


class RunSetting(Value):
    """A drafter at one draft length. The baseline has the method `none`."""

    method: str = "none"
    checkpoint: str | None = None
    draft_length: int = 0
    is_current: bool = False
    """The user's command as it stands, where that differs from the baseline."""

    @property
    def drafter(self) -> tuple[str, str | None]:
        """The method and checkpoint, which identify the drafter at any draft length."""
        return self.method, self.checkpoint

    @property
    def speculates(self) -> bool:
        return self.method != "none"

    def __str__(self) -> str:
        if not self.speculates:
            return "your command" if self.is_current else "the baseline"
        name = f"{self.method} ({self.checkpoint})" if self.checkpoint else self.method
        name += f" at D = {self.draft_length}" if self.draft_length else ""
        return f"your command with {name}" if self.is_current else name


BASELINE = RunSetting()


class JournalEntry(Value):
    """The result of one setting: either `run` or `failure`."""

    setting: RunSetting
    command_digest: str | None = None
    """Identifies the command that ran. Its text is not stored, since it can contain keys."""
    run: dict[str, Any] | None = None
    """The fields of a `RunRequest`."""
    completed_requests: int = 0
    is_repeated: bool = False
    """The setting was benchmarked twice, because it completed fewer requests than another."""
    failure: str | None = None
    out_of_memory: bool = False


_ENTRIES = TypeAdapter(list[JournalEntry])


class Journal:
    def __init__(self, directory: Path) -> None:
        self.directory, self._path = directory, directory / "runs.json"

    def read_entries(self) -> list[JournalEntry]:
        try:
            return _ENTRIES.validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (OSError, ValidationError):
            raise InvalidInputError(
                f"Cannot read {self._path}. Remove it to measure every setting again."
            ) from None

    def write_entries(self, entries: Iterable[JournalEntry]) -> None:
        """Replace the journal with `entries` atomically."""
        temporary_path = self._path.with_suffix(".partial")
        temporary_path.write_bytes(_ENTRIES.dump_json(list(entries), indent=1))
        temporary_path.replace(self._path)

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Create and lock the directory. Its mode is 0700, since it holds prompts and logs."""
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.directory, os.O_RDONLY)
        except OSError as error:
            raise InvalidInputError(
                f"--folder: Cannot create {self.directory}: {error.strerror}."
            ) from error
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidInputError(
                    f"Another draftwise tune is using {self.directory}. Wait for it, or stop it."
                ) from None
            yield
        finally:
            os.close(descriptor)
