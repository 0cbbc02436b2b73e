"""Match untrusted globs and regular expressions in linear time."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_EXPRESSION_CHARACTERS = 8192

_REPEAT_COUNT = re.compile(r"\{[\s\d,]*\}")
_DIGITS = re.compile(r"\d+")
_ESCAPE = re.compile(r"\\.")
# Module names are ASCII, and the Unicode classes are slow to compile.
_ASCII_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[[:word:]]", r"\W": "[[:^word:]]"}


class PatternError(ValueError):
    """An unusable pattern. The message is a predicate whose subject is the config key."""


def match_glob(glob: str, name: str) -> bool:
    """Return whether `name` matches `glob`, in which only `*` is special."""
    first, *middle, last = glob.split("*")
    if not name.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        position = name.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return name.endswith(last, position)


def translate_glob(glob: str) -> str:
    """Return a regex for the modules that `glob` matches, and their submodules."""
    return ".*".join(map(re.escape, glob.split("*"))) + r"(?:\.|$)"


def compile_matcher(expressions: Sequence[str]) -> Callable[[str], bool]:
    """Return a predicate that is true where `re.match` would match any of `expressions`."""
    if any(
        sum(map(length, expressions)) > MAX_EXPRESSION_CHARACTERS
        for length in (len, _estimate_unrolled_length)
    ):
        raise PatternError(
            f"has over {MAX_EXPRESSION_CHARACTERS} characters of patterns, repeats included"
        )
    joined = "|".join(f"(?:{expression})" for expression in expressions)
    if not joined.isascii() or "\\p" in joined.lower():
        raise PatternError("has a pattern that is not plain ASCII")
    return _compile_regex(
        _ESCAPE.sub(lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), joined)
    )


def _estimate_unrolled_length(expression: str) -> int:
    """Return the length of `expression` times the product of its `{m,n}` repeat counts."""
    counts = (
        max(_DIGITS.findall(repeat), key=_parse_repeat_count, default="1")
        for repeat in _REPEAT_COUNT.findall(expression)
    )
    return len(expression) * prod(max(1, _parse_repeat_count(count)) for count in counts)


def _parse_repeat_count(digits: str) -> int:
    return int(digits) if len(digits) < 6 else MAX_EXPRESSION_CHARACTERS


@lru_cache(maxsize=32)
def _compile_regex(expression: str) -> Callable[[str], bool]:
    """Compile with pydantic's Rust engine, which unlike `re` never backtracks."""
    try:
        schema = core_schema.str_schema(pattern=f"^(?:{expression})", regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        raise PatternError(
            "has a pattern that is malformed, or uses look-around or a back-reference"
        ) from None
