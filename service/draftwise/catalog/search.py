"""Substring search over catalog entries."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.name_normalization import matches_query
from draftwise.core.speculation.checkpoints import DrafterEntry

Entry = TypeVar("Entry", bound=ModelEntry | GpuEntry | DrafterEntry)


def search_entries(entries: Sequence[Entry], search: str | None) -> Sequence[Entry]:
    """Return the `entries` whose name contains `search`.

    A GPU also matches by alias, and a drafter by method and target.
    """
    if not search:
        return entries
    return [
        entry
        for entry in entries
        if any(matches_query(text, search) for text in _list_search_keys(entry))
    ]


def _list_search_keys(entry: ModelEntry | GpuEntry | DrafterEntry) -> Iterable[str]:
    if isinstance(entry, DrafterEntry):
        return [f"{entry.name}/{entry.method}/{target}" for target in ("", *entry.targets)]
    return (entry.name, *entry.aliases) if isinstance(entry, GpuEntry) else [entry.name]
