"""An argv item with its source location, and the splices that add or remove items."""

import re
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from draftwise.formats.commands.text.traced import Quote, Splice, TextSpan, TracedText
from draftwise.formats.commands.text.yaml_edits import add_items, clear_collection, remove_members
from draftwise.formats.commands.text.yaml_nodes import YamlNode

_NEW_LINE = re.compile(r"[ \t\\]*\r?\n[ \t]*")
_MORE_ON_THE_LINE = re.compile(r"[ \t]+(?=[^\s\\#|&;>)])")


class ListItem(NamedTuple):
    sequence: YamlNode
    item_index: int
    quote: Quote
    """Escapes a string so that Compose or Kubernetes does not interpolate it."""


class Argument(NamedTuple):
    text: TracedText
    location: TextSpan | ListItem
    """A word of a script, with its quotes, or an item of a YAML list."""
    is_split_field: bool = False
    """Whether it is one of several fields that a variable was split into."""
    is_variadic: bool = False
    """Whether it expands to any number of unknown words, as `"$@"` does."""

    @property
    def value(self) -> str:
        return self.text.value


def parse_argument_list(
    sequence: YamlNode, read: Callable[[TracedText], TracedText], quote: Quote
) -> list[Argument]:
    """Return the items of `sequence` as arguments, each interpolated by `read`."""
    return [
        Argument(read(item.text), ListItem(sequence, position, quote))
        for position, item in enumerate(sequence.items)
    ]


def add_arguments(
    arguments: Sequence[Argument], after: Argument, words: Sequence[str]
) -> list[Splice]:
    """Insert `words` behind `after`, on a new line if `arguments` has one flag per line."""
    location = after.location
    if isinstance(location, ListItem):
        return add_items(
            location.sequence, location.item_index, [location.quote(word) for word in words]
        )
    (splice,) = location.text.replace(location.end, location.end, " " + shlex.join(words))
    if splice.new.startswith(" ") and (separator := _find_line_separator(arguments, location.text)):
        splice = splice._replace(new=separator + splice.new[1:])
    return [splice]


def remove_arguments(arguments: Sequence[Argument]) -> list[Splice]:
    """Return the splices that remove the consecutive `arguments`."""
    first, last = arguments[0].location, arguments[-1].location
    if any(argument.is_split_field for argument in arguments):
        texts = [argument.text for argument in arguments]
        return [splice for text in texts for splice in text.replace(0, len(text.value), "")]
    if isinstance(first, ListItem) and isinstance(last, ListItem):
        if first.sequence is last.sequence:
            if len(arguments) == len(first.sequence.members):
                return clear_collection(first.sequence)
            return remove_members(first.sequence, first.item_index, last.item_index)
    elif isinstance(first, TextSpan) and isinstance(last, TextSpan) and first.text is last.text:
        script = first.text.value
        if trailing_space := _MORE_ON_THE_LINE.match(script, last.end):
            return first.text.replace(first.start, trailing_space.end(), "")
        start = len(script[: first.start].rstrip(" \t"))
        if script[:start].endswith("\n"):
            start = len(script[: start - 1].removesuffix("\\").rstrip(" \t"))
        return first.text.replace(start, last.end, "")
    return [splice for argument in arguments for splice in remove_arguments([argument])]


def _find_line_separator(arguments: Sequence[Argument], script: TracedText) -> str | None:
    """Return the file's last line break before a flag, which is valid in every quoting layer."""
    for before, flag in reversed(list(pairwise(arguments))):
        left, right = before.location, flag.location
        if not (
            isinstance(left, TextSpan)
            and isinstance(right, TextSpan)
            and flag.value.startswith("-")
        ):
            continue
        if left.text is script and right.text is script:
            start = script.replace(left.end, left.end, "")[0]
            end = script.replace(right.start, right.start + 1, "")[0]
            between = start.file.value[start.end : end.start]
            if start.file is end.file and _NEW_LINE.fullmatch(between):
                return between
    return None
