"""The built-in models."""

from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.model.architecture import ModelEntry


@cache
def load_builtin_models() -> tuple[ModelEntry, ...]:
    text = (DATA_DIRECTORY / "models.json").read_bytes()
    return TypeAdapter(tuple[ModelEntry, ...]).validate_json(text)
