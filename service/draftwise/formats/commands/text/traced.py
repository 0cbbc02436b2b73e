"""Text with a source map.

A JSON value can be nested in a shell word, a script, a YAML string and a file. Each layer is a
`TracedText` that points into the enclosing one and can quote for it. An edit of the innermost layer
thus becomes a few splices of the user's file, and the rest is unchanged.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError

UNKNOWN = "\ue000"
"""The placeholder for a value that only running the command would give."""
PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
"""Text that needs no escaping in any shell quoting context."""

Quote = Callable[[str], str]


class TextSpan(NamedTuple):
    text: "TracedText"
    start: int
    end: int
    quote: Quote = str
    """Escapes a string so that it is literal in this span."""

    def replace(self, new: str) -> list["Splice"]:
        return self.text.replace(self.start, self.end, self.quote(new) if new else "")


class Segment(NamedTuple):
    """A run of text and its source span. If their lengths are equal, they correspond character by
    character.
    """

    value: str
    span: TextSpan
    reference: TextSpan | None = None
    """The `$NAME` whose expansion this is."""
    is_shared: bool = False
    """Whether the variable has other uses. If so, a new value replaces the reference."""
    uncertain_source: str = ""
    """The name of the source of an unknown or assumed value. It never contains the value."""

    def get_subspan(self, start: int, end: int) -> TextSpan:
        """Return the source span of `value[start:end]`, or the whole span if the lengths differ."""
        if len(self.value) != self.span.end - self.span.start:
            return self.span
        return self.span._replace(start=self.span.start + start, end=self.span.start + end)


class Splice(NamedTuple):
    file: "TracedText"
    start: int
    end: int
    new: str


class TracedText:
    def __init__(self, segments: Iterable[Segment] = ()) -> None:
        self.segments = tuple(segments)
        self.value = "".join(segment.value for segment in self.segments)
        self.name: str | None = None
        """The file name: empty for the command itself, and None for a nested layer."""

    @classmethod
    def from_file(cls, name: str, content: str) -> "TracedText":
        """Wrap `content`, normalizing line ends and removing a byte-order mark.

        Inserted lines use the file's line ends.
        """
        file = cls()
        file.name, file.value = name, content
        ending = "\r\n" if "\r\n" in content else "\n"
        file_span = TextSpan(file, 0, len(content), lambda new: new.replace("\n", ending))
        return cls(unescape_span(file_span, re.compile("^\ufeff|\r(\n)"))).anchor_if_empty(
            file_span
        )

    def anchor_if_empty(self, span: TextSpan) -> "TracedText":
        """Return this text, or if it is empty, one that can be written to at the end of `span`."""
        return self if self.segments else TracedText([Segment("", span._replace(start=span.end))])

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.value

    def slice(self, start: int, end: int | None = None) -> "TracedText":
        return TracedText(
            [build_literal_segment(TextSpan(self, start, len(self.value) if end is None else end))]
        )

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        """Return the file splices that replace `value[start:end]` with `new`."""
        if self.name is not None:
            return [Splice(self, start, end, new)]
        if start == end:
            return self._insert(start, new)
        parts, splices = list(self._iter_overlapping(start, end)), []
        for segment, low, high in parts:
            span, is_whole = segment.get_subspan(low, high), high - low == len(segment.value)
            keeps_reference = len(parts) == 1 and not segment.is_shared and PLAIN.fullmatch(new)
            if segment.reference and is_whole and not keeps_reference:
                span = segment.reference
            elif span is segment.span:
                new = segment.value[:low] + new + segment.value[high:]
            splices += span.replace(new)
            new = ""
        return splices

    def iter_uncertain_segments(self, start: int = 0, end: int | None = None) -> Iterator[Segment]:
        """Yield the unknown or assumed segments between `start` and `end`, in all layers."""
        for segment, low, high in self._iter_overlapping(
            start, len(self.value) if end is None else end
        ):
            if segment.uncertain_source:
                yield segment
            span = segment.get_subspan(low, high)
            yield from span.text.iter_uncertain_segments(span.start, span.end)

    def format_location(self, index: int = 0) -> str:
        """Return the location of `index`, such as "line 3 of the command"."""
        at = self.replace(index, min(index + 1, len(self.value)), "")[0]
        line = at.file.value.count("\n", 0, at.start) + 1
        return f"line {line} of {at.file.name or 'the command'}"

    def _iter_overlapping(self, start: int, end: int) -> Iterator[tuple[Segment, int, int]]:
        for index in range(bisect_right(self._ends, start), len(self.segments)):
            segment, after = self.segments[index], self._ends[index]
            offset = after - len(segment.value)
            if offset >= end:
                return
            yield segment, max(start, offset) - offset, min(end, after) - offset

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(len(segment.value) for segment in self.segments))

    def _insert(self, index: int, new: str) -> list[Splice]:
        segment, _, at = next(self._iter_overlapping(index - 1, index), (self.segments[0], 0, 0))
        span = segment.get_subspan(at, at)
        if at == len(segment.value):
            span = segment.reference or segment.span
            return span._replace(start=span.end).replace(new)
        if at == 0:
            span = segment.reference or segment.span
            return span._replace(end=span.start).replace(new)
        if span is segment.span:
            new = segment.value[:at] + new + segment.value[at:]
        return span.replace(new)


def build_literal_segment(span: TextSpan) -> Segment:
    return Segment(span.text.value[span.start : span.end], span)


def unescape_span(span: TextSpan, escape: re.Pattern[str]) -> Iterator[Segment]:
    """Yield the segments of `span`, replacing each match of `escape` by its last group."""
    start = span.start
    for match in escape.finditer(span.text.value, span.start, span.end):
        if match.start() > start:
            yield build_literal_segment(span._replace(start=start, end=match.start()))
        value = match[match.lastindex] if match.lastindex else ""
        yield Segment(value, span._replace(start=match.start(), end=match.end()))
        start = match.end()
    if span.end > start:
        yield build_literal_segment(span._replace(start=start))


def build_parse_error(text: TracedText, index: int, message: str) -> InvalidInputError:
    """Build an error that names the line of `index` without quoting it: it may hold a secret."""
    return InvalidInputError(f"On {text.format_location(index)}, {message}", "command")
