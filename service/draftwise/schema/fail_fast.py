"""Validate a large body, stopping at its first errors.

Pydantic would collect every error, at about a kilobyte each.
"""

from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

T = TypeVar("T")

SMALL_BODY_BYTES = 2**14
"""Up to this size, collecting every error is cheap."""

_MAX_UNKNOWN_KEYS = 20
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
_NOT_SCHEMAS = ("default", "metadata", "serialization")


def validate_fail_fast(kind: type[T], body: object) -> T:
    """Validate like `kind.model_validate(body)`. The models in `kind` must forbid unknown keys."""
    validated: T = _build_validator(cast(type, kind)).validate_python(body)
    return validated


@cache
def _build_validator(kind: type) -> SchemaValidator:
    return SchemaValidator(_enable_fail_fast(TypeAdapter(kind).core_schema), _use_prebuilt=False)


def _enable_fail_fast(schema: Any) -> Any:
    """Copy `schema` so that validation stops early.

    A collection stops at its first invalid item, and an object after `_MAX_UNKNOWN_KEYS` unknown
    keys.
    """
    if isinstance(schema, list):
        return [_enable_fail_fast(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    is_schema = isinstance(schema.get("type"), str)
    copy = {
        key: value if is_schema and key in _NOT_SCHEMAS else _enable_fail_fast(value)
        for key, value in schema.items()
    }
    if copy.get("type") in _COLLECTIONS:
        return copy | {"fail_fast": True}
    if copy.get("type") == "model-fields":
        return core_schema.no_info_before_validator_function(
            _build_key_trimmer(set(copy["fields"])), copy
        )
    return copy


def _build_key_trimmer(fields: set[str]) -> Callable[[object], object]:
    def trim_keys(value: object) -> object:
        if not isinstance(value, dict) or len(value) <= len(fields) + _MAX_UNKNOWN_KEYS:
            return value
        first = dict(islice(value.items(), len(fields) + _MAX_UNKNOWN_KEYS))
        return first | {key: value[key] for key in fields if key in value}

    return trim_keys
