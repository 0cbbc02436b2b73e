"""Messages for pydantic and JSON parser errors. They never echo the input."""

import re
from collections.abc import Mapping
from json import JSONDecodeError
from typing import Any, get_args

from pydantic_core.core_schema import ErrorType

_INTEGER = "should be a whole number"
_OBJECT = "should be an object, in { }"
_LIST = "should be a list, in [ ]"
# Keyed by pydantic's error type or its first word, and formatted with the error's context.
_REQUIREMENTS = {
    "missing": "is required",
    "int": _INTEGER,
    "int_parsing_size": "has too many digits",
    "float": "should be a number",
    "finite_number": "should be a finite number",
    "bool": "should be true or false",
    "string": "should be a string, in double quotes",
    "string_unicode": "should be a string of valid Unicode",
    "string_too_short": "should not be empty",
    "string_too_long": "should have at most {max_length:,} characters",
    "string_pattern_mismatch": "should have the form {pattern}",
    "greater_than": "should be greater than {gt:.15g}",
    "greater_than_equal": "should be greater than or equal to {ge:.15g}",
    "less_than": "should be less than {lt:.15g}",
    "less_than_equal": "should be less than or equal to {le:.15g}",
    "too_short": "should hold at least {min_length:,}",
    "too_long": "should hold at most {max_length:,}",
    "literal_error": "should be {expected}",
    "union_tag_invalid": "needs a {discriminator} that is one of {expected_tags}",
    "union_tag_not_found": "needs a {discriminator}",
    "datetime": "should be a date and time, such as 2026-01-31T12:00:00Z",
    "dict": _OBJECT,
    "model": _OBJECT,
    "dataclass": _OBJECT,
    "list": _LIST,
    "tuple": _LIST,
}
_PYDANTIC_ERROR_TYPES = frozenset(get_args(ErrorType))

# Keyed by a prefix of the parser's message.
_JSON_CAUSES = {
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon is missing",
    "Expecting property": "a field's name should start, in double quotes",
    "Expecting value": "a value should start: text in double quotes, a number, true, false or null",
    "Unterminated": "a string starts that never ends",
    "Invalid control": "a string holds a raw line break or tab, which JSON writes as \\n or \\t",
    "Invalid \\": "a backslash starts no valid escape; write it as \\\\",
    "Extra data": "more text follows the end of the document",
}


def describe_validation_error(error: Mapping[str, Any]) -> str:
    """Return a sentence for `error`, one entry of `ValidationError.errors()`."""
    kind, context = error["type"], error.get("ctx", {})
    if kind == "value_error" or kind not in _PYDANTIC_ERROR_TYPES:
        message = str(context.get("error", error["msg"]))
        return f"{message.rstrip('.')}."
    if "\\x00" in context.get("pattern", ""):
        return "Remove the control characters."
    return f"This {describe_requirement(error)}."


def describe_requirement(error: Mapping[str, Any]) -> str:
    """Return the predicate that follows the field's name, such as `should be a number`."""
    kind, context = error["type"], error.get("ctx", {})
    template = _REQUIREMENTS.get(kind) or _REQUIREMENTS.get(kind.partition("_")[0], "is not valid")
    if kind in ("too_short", "too_long"):
        template += (
            " entry" if context.get("min_length", context.get("max_length")) == 1 else " entries"
        )
    return template if template == _OBJECT else template.format_map(context)


def list_valid_values(error: Mapping[str, Any]) -> list[str]:
    """Return the allowed values of the literal or discriminator that `error` reports."""
    context = error.get("ctx", {})
    listed = context.get("expected") or context.get("expected_tags") or ""
    return [text or number for text, number in re.findall(r"'([^']*)'|(\d+)", listed)]


def describe_json_error(error: ValueError | RecursionError) -> str:
    """Return the position and cause of a JSON syntax `error`, as a clause without a period."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if not isinstance(error, JSONDecodeError):
        return "it holds a number of thousands of digits"
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if error.msg.startswith("Illegal trailing"):  # Python 3.13+ points at the comma.
        before, after = f"{before},", after[1:].lstrip()
    if not (before or after):
        return "it is empty"
    if before.endswith(",") and after.startswith(("}", "]")):
        comma = JSONDecodeError("", error.doc, len(before) - 1)
        return f"at line {comma.lineno}, column {comma.colno}, a trailing comma has to go"
    if not after:
        cause = "it ends before its brackets are closed"
    elif after.startswith(("//", "/*", "#")):
        cause = "a comment starts, which JSON does not allow"
    else:
        matching_causes = (
            description
            for start, description in _JSON_CAUSES.items()
            if error.msg.startswith(start)
        )
        cause = next(matching_causes, "it cannot be read")
    return f"at line {error.lineno}, column {error.colno}, {cause}"
