"""The built-in engine overheads."""

from collections.abc import Mapping
from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.values import Engine

OVERHEADS_FILE = DATA_DIRECTORY / "engine_overheads.json"


@cache
def load_builtin_overheads() -> Mapping[Engine, EngineOverheads]:
    return TypeAdapter(dict[Engine, EngineOverheads]).validate_json(OVERHEADS_FILE.read_bytes())
