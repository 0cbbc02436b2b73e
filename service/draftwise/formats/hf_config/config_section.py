"""Typed, validating accessors for a JSON object of a config."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from draftwise.core.errors import DraftwiseError, InvalidInputError, UnsupportedModelError
from draftwise.core.message_templates import Part, Phrase, build_field_part, build_phrase

MAX_COUNT = 4096
MAX_SIZE = 2**24
MAX_LAYERS = 1024

MappedValue = TypeVar("MappedValue")
ErrorType = TypeVar("ErrorType", bound=DraftwiseError)


class MissingKeyError(InvalidInputError):
    """A required key is absent or null."""


def format_value(value: object) -> str:
    """Format the untrusted `value` for an error message, as at most 80 escaped characters."""
    if isinstance(value, str):
        return ascii(value[:80])
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "a list"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return "a huge number" if isinstance(value, int) and abs(value) > 10**18 else str(value)


def build_key_message(path: str, problem: str) -> Phrase:
    """Build a message that starts with the config key `path`, such as `hf_config.hidden_size`."""
    return build_phrase(
        "{key} {finding}", key=build_field_part(f"model.{path}", path), finding=problem
    )


class ConfigSection:
    """One JSON object of a config, located at the dotted `path`.

    A null value counts as absent. Every key that is looked up is added to `accessed_keys`. Where a
    method takes several `keys`, they are aliases, and it reads the first that is present.
    """

    def __init__(self, values: Mapping[str, Any], path: str) -> None:
        self.values = values
        self.path = path
        self.accessed_keys: set[str] = set()

    @staticmethod
    def from_value(value: object, path: str) -> ConfigSection:
        """Wrap `value`, or raise `InvalidInputError` if it is not a JSON object."""
        if not isinstance(value, Mapping):
            raise InvalidInputError(
                build_key_message(path, f"must be a JSON object, not {format_value(value)}."), path
            )
        return ConfigSection(value, path)

    def find_key(self, *keys: str) -> str | None:
        """Return the first of `keys` whose value is not null."""
        self.accessed_keys.update(keys)
        for key in keys:
            if self.values.get(key) is not None:
                return key
        return None

    def find_truthy_key(self, *keys: str) -> str | None:
        """Return the first of `keys` whose value is not null, false, 0 or empty."""
        self.accessed_keys.update(keys)
        return next((key for key in keys if self.values.get(key)), None)

    def get(self, key: str) -> Any:
        self.accessed_keys.add(key)
        return self.values.get(key)

    def get_int(self, *keys: str, maximum: int = MAX_SIZE) -> int:
        """Return an integer from 0 to `maximum`, or 0 if the key is absent."""
        key = self.find_key(*keys)
        return self.validate_int(key, self.values[key], 0, maximum) if key else 0

    def get_size(self, *keys: str, default: int | None = None, maximum: int = MAX_SIZE) -> int:
        """Return an integer from 1 to `maximum`. The key is required unless `default` is given."""
        if key := self.find_key(*keys):
            return self.validate_int(key, self.values[key], 1, maximum)
        if default is None or not 1 <= default <= maximum:
            raise self.make_missing_error(keys[0])
        return default

    def get_count(self, *keys: str, default: int | None = None) -> int:
        """Return an integer from 1 to `MAX_COUNT`, as `get_size` does."""
        return self.get_size(*keys, default=default, maximum=MAX_COUNT)

    def get_bool(self, *keys: str, default: bool = False) -> bool:
        key = self.find_key(*keys)
        if key and not isinstance(self.values[key], bool):
            raise self.make_type_error(key, "true or false")
        return bool(self.values[key]) if key else default

    def get_string(self, *keys: str) -> str:
        key = self.find_key(*keys)
        if key and not isinstance(self.values[key], str):
            raise self.make_type_error(key, "a string")
        return str(self.values[key]) if key else ""

    def get_strings(self, key: str) -> list[str]:
        items = self.get_list(key)
        if not all(isinstance(item, str) for item in items):
            raise self.make_invalid_error(key, "must hold only strings")
        return items

    def get_list(self, key: str) -> list[Any]:
        value = self.get(key)
        if value is not None and not isinstance(value, list | tuple):
            raise self.make_type_error(key, "a list")
        return list(value or ())

    def get_section(self, *keys: str) -> ConfigSection:
        """Return the nested object, which is empty if the key is absent."""
        key = self.find_key(*keys)
        return ConfigSection.from_value(
            self.values[key] if key else {}, f"{self.path}.{key or keys[0]}"
        )

    def get_indices(self, key: str) -> set[int]:
        """Return the list at `key` as a set of layer indices."""
        return {self.validate_int(key, item, 0, MAX_SIZE) for item in self.get_list(key)}

    def map_layers(
        self, key: str, num_layers: int, mapping: Mapping[Any, MappedValue]
    ) -> list[MappedValue]:
        """Map the first `num_layers` items of the list or string at `key` through `mapping`."""
        value = self.get(key)
        entries = (value if isinstance(value, str) else self.get_list(key))[:num_layers]
        if len(entries) < num_layers:
            raise self.make_invalid_error(
                key, f"has {len(entries)} entries, but needs one for each of {num_layers} layers"
            )
        for entry in entries:
            if not isinstance(entry, str | int):
                raise self.make_invalid_error(key, f"cannot hold {format_value(entry)}")
            if entry not in mapping:
                raise self.make_unsupported_error(key, f"has a layer of type {format_value(entry)}")
        return [mapping[entry] for entry in entries]

    def validate_int(self, key: str, value: object, minimum: int, maximum: int) -> int:
        """Return `value` as an integer, or raise an error about `key` if it is out of range."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value <= maximum:
            raise self.make_invalid_error(
                key, f"needs a whole number from {minimum} to {maximum}, not {format_value(value)}"
            )
        return value

    def make_error(
        self, error_type: type[ErrorType], key: str, problem: str, remedy: str | Phrase
    ) -> ErrorType:
        """Build an error whose `field` is the path of `key`, and whose message starts with it."""
        field = f"{self.path}.{key}"
        return error_type(build_key_message(field, f"{problem}."), field, remedy=remedy)

    def make_missing_error(self, key: str) -> MissingKeyError:
        remedy = "Send the checkpoint's whole file."
        return self.make_error(MissingKeyError, key, "is missing", remedy)

    def make_type_error(self, key: str, expected: str) -> InvalidInputError:
        """Build the error for a value of `key` that is not what `expected` describes."""
        return self.make_invalid_error(
            key, f"must be {expected}, not {format_value(self.values.get(key))}"
        )

    def make_invalid_error(self, key: str, problem: str) -> InvalidInputError:
        remedy = "Correct it, or send the file as published."
        return self.make_error(InvalidInputError, key, problem, remedy)

    def make_unsupported_error(self, key: str, feature: str) -> UnsupportedModelError:
        remedy = build_phrase(
            "To price the nearest shape that it does, {describe}.",
            describe=Part("describe its layers", "describe_layers"),
        )
        problem = f"{feature}, which Draftwise does not model"
        return self.make_error(UnsupportedModelError, key, problem, remedy)
