"""The built-in registries of what each engine's releases load."""

from functools import cache

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.engines.support.registry import Registry
from draftwise.core.values import Engine

ENGINE_SUPPORT_DIRECTORY = DATA_DIRECTORY / "engine_support"


@cache
def load_builtin_registry(engine: Engine) -> Registry:
    return Registry.model_validate_json((ENGINE_SUPPORT_DIRECTORY / f"{engine}.json").read_bytes())
