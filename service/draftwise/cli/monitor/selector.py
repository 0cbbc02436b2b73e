"""Parse a PromQL label selector, so that only label matchers can reach a query."""

import re

from draftwise.core.errors import InvalidInputError

MAX_SELECTOR_CHARACTERS = 2000

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`)"""
_MATCHER = re.compile(rf"\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*({_STRING})\s*(?:,\s*|\Z)", re.ASCII)
_REMEDY = """Write it as '{namespace="chat"}', or as '{}' for every series."""


def parse_selector(text: str | None) -> list[str]:
    """Return the matchers of `text`, such as `namespace="chat"`. Raise for any other PromQL."""
    if text is None:
        raise InvalidInputError(f"prometheus_selector is required. {_REMEDY}")
    if len(text) > MAX_SELECTOR_CHARACTERS:
        raise InvalidInputError(
            f"prometheus_selector has over {MAX_SELECTOR_CHARACTERS:,} characters."
        )
    syntax_error = InvalidInputError(f"prometheus_selector is not a label selector. {_REMEDY}")
    text = text.strip()
    if not (text.startswith("{") and text.endswith("}")):
        raise syntax_error
    body, offset, matchers = text[1:-1].strip(), 0, []
    while offset < len(body):
        if not (match := _MATCHER.match(body, offset)):
            raise syntax_error
        if match[1].startswith("__"):
            raise InvalidInputError(f"prometheus_selector cannot match the label {match[1]}.")
        matchers.append("".join(match.groups()))
        offset = match.end()
    return matchers
