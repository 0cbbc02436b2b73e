"""Read the settings with which a command overrides the model's config, such as `hf_overrides`."""

import json
from collections.abc import Iterator
from typing import Literal

from pydantic import JsonValue

from draftwise.formats.commands.settings import EngineSetting, EngineSettings, convert_node
from draftwise.formats.commands.text.traced import UNKNOWN
from draftwise.formats.launch.base import Config

_LIMIT_KEYS = frozenset(
    {"max_position_embeddings", "model_max_length", "max_sequence_length", "seq_length"}
)
_ROPE_KEYS = frozenset({"rope_scaling", "rope_parameters"})


def read_config_overrides(settings: EngineSettings) -> Config | None:
    """Return the overrides by key, or None if one is not a mapping whose values are all known."""
    overrides: Config = {}
    for key in settings.occurrences:
        root, *path = key.split(".")
        setting = settings.get(key)
        if root not in settings.dialect.config_override_keys or not setting:
            continue
        if path and not setting.arguments:
            continue  # It was read with the mapping that contains it.
        *parents, name = root, *path
        section = overrides
        for parent in parents:
            child = section.setdefault(parent, {})
            if not isinstance(child, dict):
                return None
            section = child
        section[name] = _read_value(setting)
    is_known = json.dumps(UNKNOWN)[1:-1] not in json.dumps(overrides)
    are_mappings = all(isinstance(value, dict) for value in overrides.values())
    return overrides if is_known and are_mappings else None


def classify_context_override(overrides: Config) -> Literal["limit", "yarn"] | None:
    """Return whether `overrides` raise the context limit, only add YaRN scaling, or do neither."""
    members = list(_iter_members(overrides))
    keys = {key for key, _ in members}
    if keys & _LIMIT_KEYS:
        return "limit"
    if not keys & _ROPE_KEYS:
        return None
    is_yarn = any(value == "yarn" for _, value in members)
    return "yarn" if is_yarn and "original_max_position_embeddings" in keys else "limit"


def _iter_members(mapping: Config) -> Iterator[tuple[str, JsonValue]]:
    """Yield the keys and values of `mapping` at every depth."""
    pending = [mapping]
    while pending:
        for key, value in pending.pop().items():
            yield key, value
            if isinstance(value, dict):
                pending.append(value)


def _read_value(setting: EngineSetting) -> JsonValue:
    """Return the value of `setting`. Unlike in `EngineSetting.value`, `4.0` is a number."""
    if setting.text:
        return _parse_json_or_string(setting.text.value)
    return convert_node(setting.node, _parse_json_or_string) if setting.node else {}


def _parse_json_or_string(text: str) -> JsonValue:
    try:
        value: JsonValue = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value
