"""Edit YAML and JSON in the style of the surrounding text, preserving comments."""

import json
import re
from collections.abc import Sequence

import yaml
from pydantic import JsonValue

from draftwise.formats.commands.text.traced import Splice, TracedText
from draftwise.formats.commands.text.yaml_nodes import YamlMember, YamlNode

_BARE = re.compile(r"(?:--?)?[\w./][\w./=-]*", re.ASCII)
_BLOCK_KEY = re.compile(r"[^#:]*:(?: +&\S+)?(?= *(#|$))")
_WHOLE_NUMBER_OR_NAME = re.compile(r"[\w-]+", re.ASCII)


def format_json(value: JsonValue, *, compact: bool = False) -> str:
    """Format `value` as JSON.

    The `compact` form has no ": ", so it is valid inside an unquoted YAML string.
    """
    return json.dumps(value, ensure_ascii=False, separators=(",", ":") if compact else None)


def format_yaml(value: JsonValue) -> str:
    return str(value) if is_plain_scalar(value) else format_json(value)


def format_block(key: str, value: JsonValue, indent: str = "") -> str:
    """Format `key` and `value` as a block mapping entry."""
    name = key if _WHOLE_NUMBER_OR_NAME.fullmatch(key) else format_json(key)
    if isinstance(value, dict) and value:
        inner = [format_block(*pair, indent + "  ") for pair in value.items()]
        return "\n".join([f"{indent}{name}:", *inner])
    if isinstance(value, list) and value and all(isinstance(item, str | dict) for item in value):
        items = [f"{indent}  - {_format_item(item, indent + '  ', False)}" for item in value]
        return "\n".join([f"{indent}{name}:", *items])
    return f"{indent}{name}: {format_yaml(value)}"


def set_value(node: YamlNode, value: JsonValue, *, compact: bool) -> list[Splice]:
    if node.kind == "scalar" and node.style and isinstance(value, str | int | float):
        new = value if isinstance(value, str) else format_json(value)
        return node.text.replace(0, len(node.value), new)
    if node.kind == "scalar" and is_plain_scalar(value) and node.text.is_known:
        return node.document.replace(node.start, node.end, str(value))
    return node.document.replace(node.start, node.end, format_json(value, compact=compact))


def add_pair(mapping: YamlNode, key: str, value: JsonValue, *, compact: bool) -> list[Splice]:
    document, source = mapping.document, mapping.document.value
    if not mapping.members:
        pair = format_json({key: value}, compact=compact)[1:-1]
        return document.replace(mapping.start + 1, mapping.start + 1, pair)
    last = mapping.members[-1]
    if not mapping.style:
        end = _find_line_end(source, last.end)
        return document.replace(
            end, end, "\n" + format_block(key, value, _get_indent(source, last.start))
        )
    assert last.key
    compact = compact or source[last.key.end : last.key.end + 2] != ": "
    pair = format_json({key: value}, compact=compact)[1:-1]
    if not (compact or last.key.style) and is_plain_scalar(key):
        pair = f"{key}: {format_json(value)}"
    return document.replace(last.end, last.end, _get_separator(mapping, compact) + pair)


def fill_null(mapping: YamlNode, key: str, value: JsonValue) -> list[Splice]:
    """Return the splices that set `key` of `mapping`, which is null, to the collection `value`."""
    document, member = mapping.document, mapping.pairs[key]
    if mapping.style or member.node.value:
        return document.replace(member.node.start, member.node.end, format_json(value))
    block = format_block(key, value, _get_indent(document.value, member.start))
    end = _find_line_end(document.value, member.start)
    return document.replace(end, end, "\n" + block.partition("\n")[2])


def add_items(sequence: YamlNode, after: int, values: Sequence[JsonValue]) -> list[Splice]:
    """Return the splices that insert `values` behind the item at index `after`."""
    document, source = sequence.document, sequence.document.value
    if not sequence.members:
        items = ", ".join(map(format_json, values))
        return document.replace(sequence.start + 1, sequence.start + 1, items)
    member = sequence.members[after]
    if sequence.style:
        items = ", ".join(map(format_json, values))
        return document.replace(member.end, member.end, _get_separator(sequence, False) + items)
    indent = _get_indent(source, source.rfind("-", 0, member.start))
    always_quoted = all(item.style in ("'", '"') for item in sequence.items)
    lines = "".join(f"\n{indent}- {_format_item(value, indent, always_quoted)}" for value in values)
    end = _find_line_end(source, member.end)
    return document.replace(end, end, lines)


def remove_members(collection: YamlNode, first: int, last: int) -> list[Splice]:
    """Return the splices that remove the members from `first` to `last`, inclusive."""
    document, members = collection.document, collection.members
    if not collection.style:
        is_sequence_item = collection.kind == "sequence"
        return [
            splice
            for member in members[first : last + 1]
            for splice in _remove_lines(document, member, is_sequence_item)
        ]
    start, end = members[first].start, members[last].end
    before = document.value[members[first - 1].end : start] if first else "#"
    if "#" not in before and ("\n" not in before or not _has_next_on_same_line(collection, last)):
        return document.replace(members[first - 1].end, end, "")
    comma = re.compile(r"\s*,(?:\s*(?=[^\s#\]}]))?").match(document.value, end)
    return document.replace(start, comma.end() if comma else end, "")


def clear_collection(collection: YamlNode) -> list[Splice]:
    """Return the splices that empty `collection`. A block becomes `[]` or `{}`, and not null."""
    document, splices = (
        collection.document,
        remove_members(collection, 0, len(collection.members) - 1),
    )
    if collection.style:
        return splices
    empty = "[]" if collection.kind == "sequence" else "{}"
    lines = document.value[: collection.start].split("\n")[:-1]
    while lines and lines[-1].lstrip()[:1] in ("", "#"):
        lines.pop()
    if not (lines and (key := _BLOCK_KEY.match(lines[-1]))):
        return document.replace(collection.start, collection.end, empty)
    end = sum(len(line) + 1 for line in lines[:-1]) + key.end()
    return splices + document.replace(end, end, f" {empty}")


def _remove_lines(document: TracedText, member: YamlMember, is_sequence_item: bool) -> list[Splice]:
    source, node = document.value, member.node
    start = source.rfind("-", 0, member.start) if is_sequence_item else member.start
    end, splices = member.end, []
    if member.key and node.members and not node.style and node.start > start:
        splices = remove_members(node, 0, len(node.members) - 1)
        end = source.index(":", member.key.end) + 1
    rest = source[end : _find_line_end(source, end)]
    if rest.strip():
        return splices + document.replace(start, end + len(rest) - len(rest.lstrip()), "")
    before = source.rfind("\n", 0, start)
    if before < 0:
        return splices + document.replace(start, end + len(rest), "")
    return splices + document.replace(before, end + len(rest), "")


def _has_next_on_same_line(collection: YamlNode, index: int) -> bool:
    members = collection.members
    return index + 1 < len(members) and (
        "\n" not in collection.document.value[members[index].end : members[index + 1].start]
    )


def _format_item(value: JsonValue, indent: str, always_quoted: bool) -> str:
    if isinstance(value, dict):
        return "\n".join(format_block(*pair, indent + "  ") for pair in value.items()).lstrip()
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return format_json(value) if always_quoted else format_yaml(value)


def _get_separator(collection: YamlNode, compact: bool) -> str:
    """Return a new member's separator, with a line break if the last members start lines."""
    source = collection.document.value
    for member in reversed(collection.members[-2:]):
        line = source.rfind("\n", collection.start, member.start) + 1
        if line and source[line : member.start].isspace():
            return ",\n" + source[line : member.start]
    return "," if compact else ", "


def is_plain_scalar(value: JsonValue) -> bool:
    """Return whether `value` is a string that YAML reads unchanged without quotes."""
    return (
        isinstance(value, str)
        and bool(_BARE.fullmatch(value))
        and (
            yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
        )
    )


def _find_line_end(source: str, index: int) -> int:
    end = source.find("\n", index)
    return len(source) if end < 0 else end


def _get_indent(source: str, index: int) -> str:
    return " " * (index - source.rfind("\n", 0, index) - 1)
