"""Collect an engine's settings under canonical keys, from flags, config files and chart values."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from pydantic import JsonValue

from draftwise.core.engines.version import Version
from draftwise.formats.commands.containers.programs import Invocation, Preset
from draftwise.formats.commands.dialects.base import Dialect
from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import UNKNOWN, TracedText, build_parse_error
from draftwise.formats.commands.text.yaml_nodes import YamlNode, parse_documents

_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(?==|$)")
_MODEL_FLAG = re.compile(r"--model([-_]path)?(=|$)")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,12})(\.\d{0,6}[1-9])?", re.ASCII)
_MISTYPED = re.compile(r"[\u2010-\u2015]-?\w|--[\w.-]+\s|-[tpd]p\d|[^\s\"]*\xa0+-")
_SECRET = re.compile("key|token$|secret|password")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class EngineSetting(NamedTuple):
    """One occurrence of a setting."""

    written_name: str
    """The flag with its dashes, or the key of a mapping."""
    text: TracedText | None = None
    """None for a switch, a mapping or a list."""
    node: YamlNode | None = None
    arguments: tuple[Argument, ...] = ()
    """The flag and its value. Empty for a member of a mapping."""
    parent: YamlNode | None = None
    """The mapping that contains it, if any."""
    negated: bool = False

    @property
    def value(self) -> JsonValue:
        if self.text is None and self.node:
            return convert_node(self.node, _parse_scalar)
        value = True if self.text is None else _parse_scalar(self.text.value)
        return not value if self.negated else value


class EngineSettings:
    """The settings of one invocation. Keys use underscores, and dots for nesting. The last
    occurrence wins.
    """

    def __init__(
        self, invocation: Invocation, dialect: Dialect, version: Version | None = None
    ) -> None:
        self.invocation, self.dialect = invocation, dialect
        self.occurrences: dict[str, list[EngineSetting]] = {}
        self.flags = list[tuple[Argument, ...]]()
        self.unknown_words = list[TracedText]()
        """Arguments of unknown value that could expand to flags."""
        self.config = invocation.config
        self.config_text: TracedText | None = None
        self.missing_config_path: TracedText | None = None
        """The path of a config file that was not supplied."""
        self.ignored_config_path: TracedText | None = None
        """The path of a config file that the engine does not read, as in `--config=FILE`."""
        for word in invocation.arguments:
            _refuse_mistyped(word, dialect)
        flags = self._parse_flags(invocation.arguments)
        for key, setting in flags:
            if key != "config" or not setting.text:
                continue
            if dialect.needs_literal_config_flag and setting.arguments[0].value != "--config":
                self.ignored_config_path = setting.text
            else:
                self.config_text = invocation.scope.find_file(setting.text.value)
                self.missing_config_path = None if self.config_text else setting.text
        if self.config_text:
            self.config = self._parse_mapping(self.config_text, required=False)
        for spelling, pair in self.config.pairs.items() if self.config else ():
            key, negated = dialect.resolve_key(spelling)
            self._add_setting(
                key, _build_node_setting(spelling, pair.node, self.config)._replace(negated=negated)
            )
        file_keys, overriding = set(self.occurrences), dialect.select_overriding_flags(version)
        self._add_presets(invocation.presets)
        dotted = [flag for flag in flags if "." in flag[1].written_name]
        for key, setting in flags:
            if overriding != "all" and key in file_keys:
                self.occurrences[key].insert(0, setting)
            elif overriding == "none" and key.partition(".")[0] in file_keys:
                continue
            elif "." not in setting.written_name:
                self._add_setting(key, setting)
        for root in {key.partition(".")[0] for key, _ in dotted if dialect.has_json_mappings}:
            self._add_setting(root, EngineSetting(root))
        for key, setting in dotted:
            self._add_setting(key, setting)
        self._add_presets(invocation.overrides)

    def get(self, key: str) -> EngineSetting | None:
        found = self.occurrences.get(key, [None])[-1]
        return None if found is None or (found.node and found.node.is_null) else found

    def get_leaf_values(self) -> dict[str, JsonValue]:
        """Return the values of the keys that have no children."""
        parents = {key.rpartition(".")[0] for key in self.occurrences}
        parents.update(
            key for key in self.dialect.mapping_keys if (s := self.get(key)) and not s.text
        )
        return {
            key: s.value for key in self.occurrences if key not in parents and (s := self.get(key))
        }

    def _add_presets(self, presets: dict[str, Preset]) -> None:
        for spelling, value in presets.items():
            text = None if isinstance(value, bool) else value
            setting = EngineSetting(spelling, text, negated=value is False)
            self._add_setting(self.dialect.resolve_key(spelling)[0], setting)

    def _parse_flags(self, arguments: list[Argument]) -> list[tuple[str, EngineSetting]]:
        """Group `arguments` into settings, and return each with its canonical key."""
        found, index, after_secret = list[tuple[str, EngineSetting]](), 0, False
        has_model_flag = any(_MODEL_FLAG.match(word.value) for word in arguments)
        while index < len(arguments):
            word, index = arguments[index], index + 1
            flag = _FLAG.match(word.value)
            if word.is_split_field and flag and any(word.text.iter_uncertain_segments()):
                self.unknown_words.append(word.text)
            if flag is None:
                is_first = not any(key == "model" for key, _ in found)
                is_model = word.text.is_known or (index == 1 and not has_model_flag)
                if is_first and not after_secret and is_model:
                    found.append(("model", EngineSetting("", word.text, arguments=(word,))))
                    self.flags.append((word,))
                elif word.value.lstrip("-").startswith(UNKNOWN):
                    self.unknown_words.append(word.text)
                continue
            key, negated = self._resolve_flag(flag[0], word)
            words: tuple[Argument, ...] = (word,)
            text = None
            is_last = index == len(arguments) or arguments[index].is_variadic
            following = "--end" if is_last else arguments[index].value
            if flag.end() < len(word.value):
                text = word.text.slice(flag.end() + 1)
            elif not _FLAG.match(following) and (
                following.lower() in _BOOLEANS or not (negated or self.dialect.is_switch(key))
            ):
                words, text, index = (word, arguments[index]), arguments[index].text, index + 1
            after_secret = bool(_SECRET.search(key))
            self.flags.append(words)
            setting = EngineSetting(flag[0], text, arguments=words, negated=negated)
            if key == "set" and text and "=" in text.value:
                path = text.value.partition("=")[0]
                key, setting = (
                    self.dialect.resolve_key(path)[0],
                    setting._replace(written_name=f"--set {path}", text=text.slice(len(path) + 1)),
                )
            found.append((key, setting))
        return found

    def _resolve_flag(self, flag: str, word: Argument) -> tuple[str, bool]:
        """Return the key of `flag` and whether it is negated.

        Raise if it is an ambiguous abbreviation.
        """
        if key := self.invocation.flag_aliases.get(flag.lstrip("-").replace("-", "_")):
            return key, False
        if len(candidates := self.dialect.expand_abbreviation(flag)) > 1:
            options = " or ".join(self.dialect.format_flag(key) for key in sorted(candidates))
            raise build_parse_error(
                word.text, 0, f"a flag is cut too short: it could be {options}."
            )
        return self.dialect.resolve_key(flag)

    def _add_setting(self, key: str, setting: EngineSetting) -> None:
        """Record `setting` and its members under `key`, replacing earlier members."""
        text = None if setting.node and setting.node.is_null else setting.text
        if key in self.dialect.mapping_keys and text and text.value.strip(UNKNOWN):
            setting = setting._replace(text=None, node=self._parse_mapping(text))
        for inner in [name for name in self.occurrences if name.startswith(key + ".")]:
            del self.occurrences[inner]
        self.occurrences.setdefault(key, []).append(setting)
        self.invocation.scope.budget.consume(len(self.occurrences))
        for name, pair in setting.node.pairs.items() if setting.node else ():
            inner = self.dialect.resolve_key(f"{key}.{name}")[0]
            self._add_setting(inner, _build_node_setting(name, pair.node, setting.node))

    def _parse_mapping(self, text: TracedText, *, required: bool = True) -> YamlNode | None:
        documents = [node for node in parse_documents(text) if not node.is_null]
        if not documents and not required:
            return None
        if len(documents) != 1 or documents[0].kind != "mapping":
            raise build_parse_error(text, 0, "the settings are not one mapping of names to values.")
        if required and self.dialect.has_json_mappings:
            try:
                json.loads(text.value.replace(UNKNOWN, "1"))
            except ValueError:
                raise build_parse_error(
                    text,
                    0,
                    "the engine would not get valid JSON. Put the whole value in single quotes,"
                    " and its names in double quotes.",
                ) from None
        return documents[0]


def normalize_value(value: JsonValue) -> JsonValue:
    """Normalize `value` for comparison.

    A flag cannot distinguish the number 3 from the string "3".
    """
    if isinstance(value, dict):
        return {key: normalize_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [normalize_value(inner) for inner in value]
    return _parse_scalar(value) if isinstance(value, str) else value


def _refuse_mistyped(word: Argument, dialect: Dialect) -> None:
    """Raise if `word` is a mistyped flag, which the engine would reject."""
    flag = _FLAG.match(word.value)
    if _MISTYPED.match(word.value) or (
        flag and flag[0] != flag[0].lower() and dialect.is_config_key(flag[0].lower())
    ):
        raise build_parse_error(
            word.text,
            0,
            "a flag is not written as the engine takes it. Use plain hyphens, plain spaces and"
            " small letters, and make the flag and its value two words.",
        )


def _build_node_setting(spelling: str, node: YamlNode, parent: YamlNode | None) -> EngineSetting:
    return EngineSetting(
        spelling, node.text if node.kind == "scalar" else None, node, parent=parent
    )


def _parse_scalar(text: str) -> JsonValue:
    if _NUMBER.fullmatch(text):
        number: JsonValue = json.loads(text)
        return number
    return _BOOLEANS.get(text.lower(), text)


def convert_node(node: YamlNode, parse_scalar: Callable[[str], JsonValue]) -> JsonValue:
    """Return `node` as a JSON value, with `parse_scalar` applied to its scalars."""
    if node.kind == "mapping":
        return {key: convert_node(pair.node, parse_scalar) for key, pair in node.pairs.items()}
    if node.kind == "sequence":
        return [convert_node(item, parse_scalar) for item in node.items]
    return parse_scalar(node.value)
