"""The built-in catalog of published drafters."""

from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.speculation.checkpoints import DrafterEntry


@cache
def load_builtin_drafters() -> tuple[DrafterEntry, ...]:
    """Load the drafters. One that is its own target ships inside that model's checkpoint."""
    text = (DATA_DIRECTORY / "drafters.json").read_bytes()
    return TypeAdapter(tuple[DrafterEntry, ...]).validate_json(text)
