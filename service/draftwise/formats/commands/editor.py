"""Set and remove engine settings in a user's command text.

Each edit is verified by parsing the result: it must set its key and leave all other settings
unchanged. Quoting that the editor cannot handle therefore raises an error, and never breaks a
command.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import JsonValue

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.containers.scope import MAX_STEPS
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.reader import CommandText
from draftwise.formats.commands.settings import normalize_value
from draftwise.formats.commands.splices import (
    build_removal_splices,
    iter_addition_splices,
    iter_replacement_splices,
)
from draftwise.formats.commands.text.traced import Splice

NEW_CONFIG_FILE = "draftwise.yaml"
MAX_EDITING_STEPS = 5 * MAX_STEPS


class NotEditableError(Exception):
    """The setting `key` cannot be changed safely. `explanation` says why, in one sentence."""

    def __init__(self, key: str, explanation: str = "") -> None:
        super().__init__(key)
        self.explanation = explanation or f"There is no safe way to write {key} in its text."


class SettingEdit(NamedTuple):
    key: str
    value: JsonValue
    """None removes the setting."""
    written_name: str = ""
    """The name under which to add a new setting: a flag with its dashes, or a config file key. The
    default is `key` as a flag.
    """
    reason: str = ""
    is_variable: bool = False
    """`key` names an environment variable."""


def apply_edits(
    command: CommandText, edits: Sequence[SettingEdit], environment: Mapping[str, str] | None = None
) -> CommandText:
    """Apply `edits` to each selected server of `command`.

    `environment` holds variables to add, or to raise where the text has a lower number.
    """
    for index in command.selected_indices:
        for edit in edits:
            command = _apply_edit(command, index, edit)
        for name, value in (environment or {}).items():
            command = _raise_variable(command, index, name, value)
    return command


def is_applied(start: ParsedServer, edit: SettingEdit) -> bool:
    """Return whether `start` already has the value that `edit` sets."""
    key, value = edit.key, edit.value
    if value is None:
        return not any(_is_key_or_child(name, key) for name in start.settings.occurrences)
    if isinstance(value, dict):
        inner = {
            start.dialect.resolve_key(f"{key}.{name}")[0]: member for name, member in value.items()
        }
        return all(is_applied(start, SettingEdit(*pair)) for pair in inner.items())
    setting = start.settings.get(key)
    if setting is None and edit.written_name.startswith("--no-"):
        return False  # The switch is on by default.
    return (setting is not None and setting.value) == normalize_value(value)


def _apply_edit(command: CommandText, index: int, edit: SettingEdit) -> CommandText:
    """Apply `edit` to the server at `index`."""
    start = command.servers[index]
    if edit.is_variable:
        return _set_variable(command, index, edit.key, edit.value)
    if is_applied(start, edit):
        return command
    if edit.key in start.invocation.fixed_keys:
        raise NotEditableError(edit.key)
    if edit.value is None:
        return _remove_setting(command, index, edit.key)
    setting = start.settings.get(edit.key)
    if setting and (setting.text or setting.node) and not setting.negated:
        options = iter_replacement_splices(start.settings.occurrences[edit.key], edit.value)
    else:
        root = edit.key.partition(".")[0]
        stale_key = (
            root
            if root in start.settings.occurrences and not start.settings.get(root)
            else edit.key
        )
        command = _remove_setting(command, index, stale_key)
        if _needs_config_file(command.servers[index], edit):
            command = replace(command, files={**command.files, NEW_CONFIG_FILE: ""})
            command = _apply_edit(
                command, index, SettingEdit("config", NEW_CONFIG_FILE, _get_config_flag(start))
            )
        spelling = edit.written_name or start.dialect.format_flag(edit.key)
        options = iter_addition_splices(
            command.servers[index].settings, edit.key, spelling, edit.value
        )
    return apply_verified_splices(
        command, index, edit.key, options, lambda start: is_applied(start, edit)
    )


def _raise_variable(command: CommandText, index: int, name: str, value: str) -> CommandText:
    """Add the variable `name`, or raise it to `value` if it is a lower integer."""
    current = command.servers[index].invocation.scope.environment.get(name)
    is_lower = (
        current
        and re.fullmatch(r"\d{1,9} \d{1,9}", f"{current.value} {value}")
        and int(current.value) < int(value)
    )
    return _set_variable(command, index, name, value) if current is None or is_lower else command


def _set_variable(command: CommandText, index: int, name: str, value: JsonValue) -> CommandText:
    """Add or replace the environment variable `name`. Removing one is not supported."""
    scope = command.servers[index].invocation.scope
    current = scope.environment.get(name)
    if (current.value if current else None) == value:
        return command
    if not isinstance(value, str):
        raise NotEditableError(name)
    if current is None:
        options = [scope.set_variable(name, value)] if scope.set_variable else []
    else:
        options = [current.replace(0, len(current.value), value)]
    return apply_verified_splices(
        command, index, name, iter(options), lambda start: start.environment.get(name) == value
    )


def _needs_config_file(start: ParsedServer, edit: SettingEdit) -> bool:
    """Return whether `edit` sets a config file key and `start` has no config file."""
    is_flag = not edit.written_name or edit.written_name.startswith("-")
    return not is_flag and start.settings.config is None and start.settings.config_text is None


def _get_config_flag(start: ParsedServer) -> str:
    """Return the flag that names a config file.

    All `trtllm-serve` releases accept the long name, and only later ones `--config`.
    """
    is_dynamo = any(word.value.startswith("dynamo.") for word in start.invocation.program)
    return "--extra-engine-args" if is_dynamo else "--extra_llm_api_options"


def _remove_setting(command: CommandText, index: int, key: str) -> CommandText:
    """Remove `key` and its children, repeating since a removal can expose an earlier value."""
    while names := [
        name for name in command.servers[index].settings.occurrences if _is_key_or_child(name, key)
    ]:
        settings, size = command.servers[index].settings, _count_characters(command)
        written = [
            s for name in names for s in settings.occurrences[name] if s.arguments or s.parent
        ]
        options = [build_removal_splices(written[0])] if written else []
        command = apply_verified_splices(command, index, key, iter(options), lambda _: True)
        if _count_characters(command) >= size:
            raise NotEditableError(key)
    return command


def apply_verified_splices(
    command: CommandText,
    index: int,
    key: str,
    options: Iterator[list[Splice]],
    is_expected: Callable[[ParsedServer], bool],
) -> CommandText:
    """Apply the first of `options` that satisfies `is_expected` and changes only `key`."""
    for splices in options:
        if sum(budget.steps for budget in command.parse_budgets) > MAX_EDITING_STEPS:
            break
        result = _apply_splices(command, splices)
        try:
            starts = result.servers
        except InvalidInputError:
            continue
        if (
            len(starts) == len(command.servers)
            and is_expected(starts[index])
            and _get_other_settings(starts[index], key)
            == _get_other_settings(command.servers[index], key)
        ):
            return result
    raise NotEditableError(key)


def _get_other_settings(start: ParsedServer, key: str) -> tuple[dict[str, JsonValue], int]:
    """Return the settings and the stray argument count that an edit of `key` must preserve."""
    leaves = start.settings.get_leaf_values().items()
    others = {
        name: v
        for name, v in leaves
        if not (_is_key_or_child(name, key) or _is_key_or_child(key, name))
    }
    return others, len(start.invocation.arguments) - sum(map(len, start.settings.flags))


def _apply_splices(command: CommandText, splices: list[Splice]) -> CommandText:
    contents = {"": command.text, **command.files}
    for splice in sorted(set(splices), key=lambda splice: (-splice.start, -splice.end)):
        name = splice.file.name or ""
        contents[name] = contents[name][: splice.start] + splice.new + contents[name][splice.end :]
    return replace(command, text=contents.pop(""), files=contents)


def _is_key_or_child(name: str, key: str) -> bool:
    return name == key or name.startswith(key + ".")


def _count_characters(command: CommandText) -> int:
    return len(command.text) + sum(map(len, command.files.values()))
