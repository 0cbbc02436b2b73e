"""Parse YAML and JSON into a tree whose nodes have source spans."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import yaml

from draftwise.formats.commands.text.traced import (
    Quote,
    Segment,
    TextSpan,
    TracedText,
    build_parse_error,
)

MAX_DEPTH = 40
MAX_NODES = 20_000
"""Each alias counts as the nodes that it repeats."""

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_BREAK = r"(?<![ \t])[ \t]*\n[ \t\n]*"
_ESCAPES = {
    '"': re.compile(rf"\\\n[ \t]*|\\(?:x..|u....|U........|.)|{_BREAK}"),
    "'": re.compile(f"''|{_BREAK}"),
}
_BREAKS = re.compile(_BREAK)


class YamlMember(NamedTuple):
    """A mapping's pair or a sequence's item, with its source offsets."""

    key: "YamlNode | None"
    node: "YamlNode"
    start: int
    end: int


@dataclass(eq=False)
class YamlNode:
    document: TracedText
    start: int
    end: int
    kind: Literal["scalar", "sequence", "mapping"] = "scalar"
    value: str = ""
    style: str = ""
    """A scalar's quote or block indicator; "[" for a collection in brackets or braces."""
    members: list[YamlMember] = field(default_factory=list)
    size: int = 1

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and not self.style and self.value in ("", "~", "null")

    @cached_property
    def pairs(self) -> dict[str, YamlMember]:
        """The members by key, including those merged by `<<`."""
        members = {member.key.value: member for member in self.members if member.key}
        if merge := members.pop("<<", None):
            for source in merge.node.items or [merge.node]:
                members = source.pairs | members
        return members

    @property
    def items(self) -> list["YamlNode"]:
        return [member.node for member in self.members if member.key is None]

    def get(self, *path: str) -> "YamlNode | None":
        member = self.pairs.get(path[0])
        if member is None or member.node.is_null:
            return None
        return member.node.get(*path[1:]) if path[1:] else member.node

    def get_string(self, *path: str) -> str:
        return node.value if (node := self.get(*path)) else ""

    def get_items(self, *path: str) -> list["YamlNode"]:
        return node.items if (node := self.get(*path)) else []

    @cached_property
    def text(self) -> TracedText:
        """A scalar's value."""
        body = self._get_body_span()
        segments = list(self._align_segments(body))
        if sum(len(segment.value) for segment in segments) != len(self.value):
            segments = [Segment(self.value, body)]
        return TracedText(segments).anchor_if_empty(body)

    def _get_body_span(self) -> TextSpan:
        source = self.document.value
        if self.style in _ESCAPES:
            quote: Quote = _escape_double_quoted if self.style == '"' else _escape_single_quoted
            return TextSpan(self.document, self.start + 1, self.end - 1, quote)
        if not self.style:
            return TextSpan(self.document, self.start, self.end)
        lines = source[self.start : self.end].partition("\n")[2]
        start = self.end - len(lines.lstrip())
        indent = source[source.rfind("\n", 0, start) + 1 : start]
        newline = ("\n" if self.style == "|" else "\n\n") + indent
        return TextSpan(self.document, start, self.end, lambda new: new.replace("\n", newline))

    def _align_segments(self, body: TextSpan) -> Iterator[Segment]:
        """Yield the segments that map the parsed `value` to its source offsets in `body`."""
        is_block, taken, start = self.style in ("|", ">"), 0, body.start

        def take_segment(count: int, end: int) -> Segment:
            nonlocal taken, start
            segment = Segment(
                self.value[taken : taken + count], body._replace(start=start, end=end)
            )
            taken, start = taken + count, end
            return segment

        def count_blanks() -> int:
            return (
                next(
                    (i for i in range(taken, len(self.value)) if self.value[i] not in " \t\n"),
                    len(self.value),
                )
                - taken
            )

        if is_block and count_blanks():
            yield take_segment(count_blanks(), start)
        escapes = _ESCAPES.get(self.style, _BREAKS)
        for match in escapes.finditer(self.document.value, body.start, body.end):
            yield take_segment(match.start() - start, match.start())
            folded = 0 if match[0].startswith("\\\n") else max(1, match[0].count("\n") - 1)
            yield take_segment(count_blanks() if is_block else folded, match.end())
        yield take_segment(body.end - start, body.end)
        if is_block and count_blanks():
            yield take_segment(count_blanks(), body.end)


def _escape_double_quoted(new: str) -> str:
    return json.dumps(new, ensure_ascii=False)[1:-1]


def _escape_single_quoted(new: str) -> str:
    return new.replace("'", "''")


def parse_documents(text: TracedText) -> list[YamlNode]:
    try:
        events, anchors = yaml.parse(text.value, yaml.CSafeLoader), dict[str, YamlNode]()
        return [
            _parse_node(text, event, events, anchors, 0)[0]
            for event in events
            if isinstance(event, yaml.NodeEvent)
        ]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise build_parse_error(
            text,
            min(mark.index, len(text.value) - 1) if mark else 0,
            "the YAML or JSON is not valid. Correct it, or render it first if it is a template.",
        ) from None


def _parse_node(
    text: TracedText,
    event: yaml.Event,
    events: Iterator[yaml.Event],
    anchors: dict[str, YamlNode],
    depth: int,
) -> tuple[YamlNode, int, int]:
    """Parse the node that `event` opens.

    Return it with its offsets here, which for an alias are not the node's.
    """
    event_start, end = _get_offsets(event)
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise build_parse_error(
                text, event_start, "an alias has no complete anchor before it. Add one."
            )
        return anchors[event.anchor], event_start, end
    properties = _PROPERTIES.match(text.value, event_start, end)
    node = YamlNode(text, properties.end() if properties else event_start, end)
    if isinstance(event, yaml.ScalarEvent):
        node.value, node.style = event.value, event.style or ""
        node.end = node.start + len(text.value[node.start : end].rstrip())
    elif isinstance(event, yaml.CollectionStartEvent):
        if depth == MAX_DEPTH:
            raise build_parse_error(
                text, event_start, f"the YAML nests past {MAX_DEPTH} levels. Flatten it."
            )
        node.kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "sequence"
        node.style = "[" if event.flow_style else ""
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            key, (child, start, node.end) = (
                None,
                _parse_node(text, inner, events, anchors, depth + 1),
            )
            if node.kind == "mapping":
                key, (child, _, node.end) = (
                    child,
                    _parse_node(text, next(events), events, anchors, depth + 1),
                )
            node.members.append(YamlMember(key, child, start, node.end))
            node.size += child.size
            if node.size > MAX_NODES:
                message = f"the YAML passes {MAX_NODES:,} values. Send only the server's part."
                raise build_parse_error(text, start, message)
        if node.style:
            node.end = _get_offsets(inner)[1]
    if isinstance(event, yaml.NodeEvent) and event.anchor:
        anchors[event.anchor] = node
    return node, event_start, node.end


def _get_offsets(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark
    assert event.end_mark
    return event.start_mark.index, event.end_mark.index
