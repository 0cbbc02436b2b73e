"""The reader of JSON object streams, used for reports, traces and request logs."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from draftwise.core.validation_messages import describe_json_error

JsonObject = dict[str, Any]

# Whitespace, commas, byte-order marks, comment lines and Markdown fences.
_SEPARATORS = r"[\s,\ufeff]++|(?:#|//)[^\n]*+|```[^\n{\[]*+"
_GAP = re.compile(rf"(?:{_SEPARATORS})*+")
_LEADING_OBJECT = re.compile(rf"(?:{_SEPARATORS}|\[)*+\{{")
# In free text, a bracket starts JSON only if a quoted key or the end of the text follows it.
_JSON_START = r'((?:\[\s*+){0,8}+\{\s*+(?:"|\Z)|\[\s*+\Z)'
_START_IN_LINE = re.compile(rf"[^\n]*?{_JSON_START}")
_START_OF_LINE = re.compile(rf"^[ \t,`]*+{_JSON_START}", re.MULTILINE)
# A cut literal, number or escape is reported at its first character.
_MAX_TOKEN_CHARACTERS = 8


class JsonStreamError(Exception):
    """The value that starts on `line` is not a complete JSON object, for the reason `cause`.

    `offset` is the index in the text at which a caller can resume. `is_truncated` means that more
    text could have completed the value.
    """

    def __init__(self, line: int, cause: str, offset: int, *, is_truncated: bool = False) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause, self.offset, self.is_truncated = line, cause, offset, is_truncated


def starts_with_json_object(text: str) -> bool:
    return bool(_LEADING_OBJECT.match(text))


def iter_json_objects(
    text: str, *, skip_free_text: bool = False, parse_int: Callable[[str], float] = int
) -> Iterator[tuple[int, JsonObject]]:
    """Yield the line number and value of each object in `text`, or raise `JsonStreamError`.

    The objects may be concatenated, separated by whitespace or commas, or items of lists. With
    `skip_free_text`, other text outside lists is skipped, and an object must start a line or follow
    another on its line. `parse_int` is passed to `json.JSONDecoder`.
    """
    decoder = json.JSONDecoder(parse_int=parse_int)
    line, start, end = 1, 0, 0
    list_depth, list_line = 0, 0
    while True:
        next_start = _find_next_start(text, end, skip_free_text and not list_depth)
        if next_start == len(text):
            break
        line, start = line + text.count("\n", start, next_start), next_start
        if text[start] == "[":
            list_line = list_line if list_depth else line
            list_depth, end = list_depth + 1, start + 1
        elif text[start] == "]" and list_depth:
            list_depth, end = list_depth - 1, start + 1
        else:
            value, end = _decode_object(decoder, text, start, line)
            yield line, value
    if list_depth:
        raise JsonStreamError(list_line, "its list has no closing ]", len(text), is_truncated=True)


def _find_next_start(text: str, offset: int, skip_free_text: bool) -> int:
    """Return the index of the first value or bracket from `offset` on, or `len(text)`."""
    if not skip_free_text:
        return gap.end() if (gap := _GAP.match(text, offset)) else offset
    follows_value = _START_IN_LINE.match(text, offset) if offset else None
    match = follows_value or _START_OF_LINE.search(text, offset)
    return match.start(1) if match else len(text)


def _decode_object(
    decoder: json.JSONDecoder, text: str, start: int, line: int
) -> tuple[JsonObject, int]:
    """Return the object at index `start` of `text`, and the index after it."""
    try:
        value, end = decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        is_near_end = error.pos > len(text) - _MAX_TOKEN_CHARACTERS
        raise JsonStreamError(
            line,
            describe_json_error(error),
            max(error.pos, start + 1),
            is_truncated=is_near_end or error.msg.startswith("Unterminated"),
        ) from None
    except (ValueError, RecursionError) as error:
        raise JsonStreamError(line, describe_json_error(error), start + 1) from None
    if not isinstance(value, dict):
        raise JsonStreamError(line, "a record must be a JSON object", end)
    return value, end
