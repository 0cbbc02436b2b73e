"""Read settings as typed values, and record those that are unknown or assumed."""

import json
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import TypeVar

from pydantic import JsonValue

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.dialects.base import SettingReader
from draftwise.formats.commands.settings import EngineSettings
from draftwise.formats.commands.text.traced import UNKNOWN, TracedText, build_parse_error

T = TypeVar("T")

# vLLM reads 1k as 1,000 and 1K as 1,024.
_COUNT = re.compile(r"(-?\d{1,12}(?:\.\d{1,6})?)([kmKM]?)")
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}
_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,200}")
_ADDRESS_WITH_KEY = re.compile(r"://.*[@?]")


class SettingValues(SettingReader):
    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self.unknown_fields: dict[str, str] = {}
        self.assumed_fields: dict[str, str] = {}

    def has_key(self, key: str) -> bool:
        return any(
            (name == key or name.startswith(key + ".")) and self._settings.get(name)
            for name in self._settings.occurrences
        )

    def is_null(self, key: str) -> bool:
        return key in self._settings.occurrences and self._settings.get(key) is None

    def get_data(self, key: str) -> JsonValue:
        """Return the list or mapping under `key`, which a flag gives as JSON text."""
        setting = self._settings.get(key)
        return setting and (_parse_json(setting.text.value) if setting.text else setting.value)

    def read_json_file(self, key: str) -> JsonValue:
        """Return the content of the JSON file that `key` names, or None if it is unavailable."""
        path = self.get_string(key)
        file = self._settings.invocation.scope.find_file(path) if path else None
        return _parse_json(file.value) if file else None

    def list_counts(self, key: str) -> list[int]:
        """Return the integers under `key`: a list, or all the words that follow a flag."""
        setting, data = self._settings.get(key), self.get_data(key)
        items: list[JsonValue] = data if isinstance(data, list) else [data]
        if setting and setting.arguments:
            arguments = self._settings.invocation.arguments
            following = arguments[arguments.index(setting.arguments[-1]) + 1 :]
            items += takewhile(
                lambda item: item is not None, (_parse_json(a.value) for a in following)
            )
        return [item for item in items if isinstance(item, int)]

    def is_on(self, key: str, field: str = "") -> bool:
        """Return whether `key` has a known value that is not false, `none` or empty."""
        setting = self._settings.get(key)
        if setting is None or (setting.text and self.get_string(key, field) is None):
            return False
        return setting.value not in (False, "none", "", {})

    def may_be_on(self, key: str) -> bool:
        """Return whether `key` is on, or has a value that cannot be known."""
        setting = self._settings.get(key)
        return self.is_on(key) or bool(setting and setting.text and not setting.text.is_known)

    def get_string(self, key: str, field: str = "") -> str | None:
        """Return the string under `key`. If it is unknown or assumed, record that under `field`."""
        setting = self._settings.get(key)
        return self._read_text(setting.text, field) if setting and setting.text else None

    def get_variable(self, name: str, field: str) -> str | None:
        text = self._settings.invocation.scope.environment.get(name)
        return self._read_text(text, field) if text else None

    def _read_text(self, text: TracedText, field: str) -> str | None:
        uncertain_sources = [
            s.uncertain_source
            for s in text.iter_uncertain_segments()
            if text.is_known or s.value == UNKNOWN
        ]
        if field and (uncertain_sources or not text.is_known):
            names = " and ".join(dict.fromkeys(uncertain_sources)) or "a value"
            (self.assumed_fields if text.is_known else self.unknown_fields)[field] = (
                f"{names} on {text.format_location()}"
            )
        return text.value if text.is_known else None

    def get_name(self, key: str, field: str) -> str | None:
        """Return the model or checkpoint name under `key`.

        A URL that may contain a secret counts as unknown.
        """
        name = self.get_string(key, field)
        if name and _ADDRESS_WITH_KEY.search(name):
            self.unknown_fields[field] = "an address that may hold a key"
            return None
        if name is not None and not _NAME.fullmatch(name):
            raise self._build_value_error(key, "a name of 1 to 200 characters on one line")
        return name

    def get_count(self, key: str, field: str = "") -> int | None:
        """Return the positive integer under `key`, or None if it is unset, unknown or automatic."""
        word = self.get_string(key, field)
        if word is None or word.lower() in ("auto", "-1", "none"):
            return None
        match = _COUNT.fullmatch(word)
        if (
            not match
            or (count := float(match[1]) * _MULTIPLES[match[2]]) < 1
            or ("." in match[1] and not match[2])
        ):
            raise self._build_value_error(key, "a whole number of 1 or more")
        return int(count)

    def get_fraction(self, key: str, field: str) -> float | None:
        word = self.get_string(key, field)
        if word is not None and not (re.fullmatch(r"\d?\.?\d+", word) and 0 < float(word) <= 1):
            raise self._build_value_error(key, "a number above 0 and at most 1")
        return None if word is None else float(word)

    def get_choice(self, key: str, field: str, choices: Mapping[str, T]) -> T | None:
        word = self.get_string(key, field)
        return None if word is None else choices.get(word.lower())

    def _build_value_error(self, key: str, expected: str) -> InvalidInputError:
        setting = self._settings.get(key)
        assert setting
        assert setting.text
        return build_parse_error(setting.text, 0, f"{key} must be {expected}. Correct it.")


def _parse_json(text: str) -> JsonValue:
    try:
        data: JsonValue = json.loads(text)
    except ValueError:
        return None
    return data
