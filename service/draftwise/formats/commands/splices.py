"""Build the splices that replace, remove or add a setting. Alternatives are yielded best first."""

from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from draftwise.formats.commands.settings import EngineSetting, EngineSettings
from draftwise.formats.commands.text.arguments import ListItem, add_arguments, remove_arguments
from draftwise.formats.commands.text.traced import Splice
from draftwise.formats.commands.text.yaml_edits import (
    add_pair,
    clear_collection,
    format_block,
    format_json,
    is_plain_scalar,
    remove_members,
    set_value,
)


def iter_replacement_splices(
    settings: Sequence[EngineSetting], value: JsonValue
) -> Iterator[list[Splice]]:
    """Yield alternative splices that set every one of `settings` to `value`.

    It then does not matter which of them the engine prefers.
    """
    last, word = settings[-1].arguments, _format_argument(value, False)
    in_place = [
        [splice for setting in settings for splice in _replace_value(setting, value, compact)]
        for compact in (False, True)
    ]
    item = last[-1].location if last and not last[-1].is_split_field else None
    if not isinstance(item, ListItem):
        yield from in_place
        return
    node = item.sequence.items[item.item_index]
    is_joined = len(last) == 1 and settings[-1].written_name
    # Without quotes, YAML would take a name such as "null" for something else.
    if is_joined or node.style or not isinstance(value, str) or is_plain_scalar(value):
        yield from in_place
    argument = f"{settings[-1].written_name}={word}" if is_joined else word
    yield set_value(node, item.quote(argument), compact=False)


def build_removal_splices(setting: EngineSetting) -> list[Splice]:
    """Return the splices that remove `setting` from its argv or mapping."""
    if setting.arguments:
        return remove_arguments(setting.arguments)
    mapping = setting.parent
    assert mapping
    keys = [member.key.value if member.key else "" for member in mapping.members]
    if keys == [setting.written_name]:
        return clear_collection(mapping)
    index = keys.index(setting.written_name) if setting.written_name in keys else None
    return [] if index is None else remove_members(mapping, index, index)


def iter_addition_splices(
    settings: EngineSettings, key: str, spelling: str, value: JsonValue
) -> Iterator[list[Splice]]:
    """Yield ways to add `key`: to its parent mapping, as a flag, or to the config file."""
    invocation, (root, _, inner) = settings.invocation, key.partition(".")
    parent = settings.get(root) if inner else None
    siblings = [
        s
        for name, occurrences in settings.occurrences.items()
        if name.startswith(root + ".")
        for s in occurrences
    ]
    dotted = [s for s in siblings if s.arguments and "." in s.written_name]
    in_flags = spelling.startswith("-") and not (invocation.config or invocation.create_config)
    for compact in (False, True):
        if parent and parent.node and parent.node.kind == "mapping":
            yield add_pair(parent.node, spelling.rpartition(".")[2], value, compact=compact)
        elif inner and dotted:
            flag = dotted[-1].written_name.partition(".")[0] + "." + inner
            yield _add_flag(settings, flag, value, compact, dotted[-1])
        elif in_flags and "." in spelling:
            yield _add_flag(settings, spelling.partition(".")[0], {inner: value}, compact)
        elif in_flags:
            yield _add_flag(settings, spelling, value, compact)
        else:
            name, dot, below = spelling.lstrip("-").partition(".")
            if value is False:
                name = name.removeprefix("no-")
            if not settings.dialect.allows_abbreviations:
                name, dot, below = key.partition(".")
            if invocation.has_keyword_config:
                name = name.replace("-", "_").removeprefix("no_")
            yield _add_to_config(settings, name, {below: value} if dot else value, compact)


def _replace_value(setting: EngineSetting, value: JsonValue, compact: bool) -> list[Splice]:
    if setting.node:
        return set_value(setting.node, value, compact=compact)
    if setting.text:
        return setting.text.replace(0, len(setting.text.value), _format_argument(value, compact))
    return []


def _add_flag(
    settings: EngineSettings,
    flag: str,
    value: JsonValue,
    compact: bool,
    after: EngineSetting | None = None,
) -> list[Splice]:
    """Append `flag` at the end, where it separates no flag from its values.

    Use `=` if most flags do.
    """
    invocation = settings.invocation
    arguments = invocation.program + invocation.arguments
    joined_count = sum(len(words) == 1 and "=" in words[0].value for words in settings.flags)
    separate_count = sum(len(words) == 2 for words in settings.flags)
    is_switch = value is True or (value is False and flag.startswith("--no-"))
    words = [flag] if is_switch else [flag, _format_argument(value, compact)]
    if not arguments:
        return invocation.add_first_arguments(words) if invocation.add_first_arguments else []
    fixed_arguments = [word for word in arguments if not word.is_variadic]
    last = after.arguments if after else fixed_arguments or arguments
    is_joined = joined_count > separate_count or words[-1].startswith("-")
    return add_arguments(arguments, last[-1], ["=".join(words)] if is_joined else words)


def _add_to_config(
    settings: EngineSettings, name: str, value: JsonValue, compact: bool
) -> list[Splice]:
    if settings.config:
        return add_pair(settings.config, name, value, compact=compact)
    if settings.invocation.create_config:
        return settings.invocation.create_config({name: value})
    file = settings.config_text
    if file is None:
        return []
    start = "\n" if file.value and not file.value.endswith("\n") else ""
    return file.replace(len(file.value), len(file.value), start + format_block(name, value) + "\n")


def _format_argument(value: JsonValue, compact: bool) -> str:
    return value if isinstance(value, str) else format_json(value, compact=compact)
