"""Read the config fields that an engine uses to find a checkpoint's model class."""

from collections.abc import Mapping
from typing import Any

from draftwise.core.model.packaging import Packaging

# Checkpoints of these types ship code that the newest vLLM and SGLang do not need.
_NATIVELY_SUPPORTED_TYPES = frozenset(
    {"deepseek_v2", "deepseek_v3", "minimax_m2", "minimax_m3_vl", "nemotron_h", "phi3"}
)
_MAX_NAME_CHARACTERS = 200


def read_packaging(config: Mapping[str, Any]) -> Packaging:
    """Return the class name, model type, format and need for remote code of `config`.

    Only `AutoConfig` in `auto_map` needs remote code: engines replace a draft head's model class.
    """
    classes, auto_map = config.get("architectures"), config.get("auto_map")
    model_type = _sanitize_name(config.get("model_type"))
    has_custom_config = isinstance(auto_map, dict) and "AutoConfig" in auto_map
    return Packaging(
        class_name=_sanitize_name(classes[0]) if isinstance(classes, list) and classes else None,
        model_type=model_type,
        format="speculators" if "speculators_config" in config else "transformers",
        remote_code=has_custom_config and model_type not in _NATIVELY_SUPPORTED_TYPES,
    )


def _sanitize_name(value: object) -> str | None:
    """Return `value` if it is a short printable string, and otherwise None."""
    usable = isinstance(value, str) and 0 < len(value) <= _MAX_NAME_CHARACTERS
    return value if isinstance(value, str) and usable and value.isprintable() else None
