"""Identify the role of each column or JSON key of a trace."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from draftwise.core.errors import InvalidInputError
from draftwise.formats.csv_parsing import describe_garbled_unit, is_garbled, normalize_cell

PLAIN_HEADER = "arrival_s,input_tokens,output_tokens"

_UNITS_S = {
    "s|secs?|seconds?": 1.0,
    "ms|millis|milliseconds?": 1e-3,
    "us|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
    "h|hours?": 3600.0,
}
# Names are matched in lower case, without spaces or punctuation.
_LENGTH = "(?:(?:in)?(?:tokens?|toks?|length|len|count)){1,2}"
_ROLES = {
    "input": re.compile(
        f"(?:num)?(?:(?:input|prompt|context|request|prefill|isl){_LENGTH}|input|in|isl|tokensin)"
    ),
    "output": re.compile(
        f"(?:num)?(?:(?:output|completion|generated|generation|response|decode|osl){_LENGTH}"
        "|output|out|osl|tokensout)"
    ),
    "time": re.compile(
        "(?:(?:arrival|start|request)?time(?:stamp)?|arrival|arrived(?:at)?|start(?:ed)?(?:at)?"
        f"|created(?:at)?|datetime|ts|t)(?:utc|(?:in)?({'|'.join(_UNITS_S)}))?"
    ),
    "date": re.compile("date|day"),
    "blocks": re.compile("hashids|prefixblocks"),
    "model": re.compile("model(?:name)?"),
}
# The published formats name no time unit, so each is identified by a pair of its columns.
_FORMATS_UNIT_S = {
    ("timestamp", "hashids"): 1e-3,  # Mooncake
    ("timestamp", "logtype"): 1.0,  # BurstGPT
    ("t", "in"): 1.0,  # AgentX
}


@dataclass(frozen=True)
class Columns:
    """The column name for each role, as the file spells it."""

    input: str
    output: str
    time: str | None
    time_unit_s: float | None
    date: str | None = None
    """Set if the date and the time of day are separate columns."""
    blocks: str | None = None
    model: str | None = None


def has_length_columns(names: Sequence[str]) -> bool:
    """Return whether `names` include both an input length and an output length."""
    return {"input", "output"} <= set(map(_get_column_role, names))


def identify_columns(names: tuple[str, ...], location: str) -> Columns:
    """Assign roles to `names`, or raise an error that starts with `location`."""
    result = _match_columns(names)
    if isinstance(result, str):
        raise InvalidInputError(f"{location} {result}")
    return result


@lru_cache(maxsize=16)
def _match_columns(names: tuple[str, ...]) -> Columns | str:
    """Return the columns, or a description of the error."""
    by_role: dict[str, str] = {}
    for name in names:
        if (role := _get_column_role(name)) in by_role:
            return f"has both {by_role[role]!r} and {name!r} for the {role}. Remove one."
        if role == "time" and is_garbled(name):
            return describe_garbled_unit(name)
        if role:
            by_role[role] = name
    for role in ("input", "output"):
        if role not in by_role:
            return f"has no length of the {role}. Name it {role}_tokens."
    time = by_role.pop("time", None) or by_role.pop("date", None)
    return Columns(
        time=time, time_unit_s=_infer_time_unit_s(time, names) if time else None, **by_role
    )


def _normalize_column_name(name: str) -> str:
    return normalize_cell(name[:100]).replace("_", "")


def _get_column_role(name: str) -> str | None:
    normalized = _normalize_column_name(name)
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(normalized)), None)


def _infer_time_unit_s(time_column: str, names: Sequence[str]) -> float | None:
    """Return the unit in the name `time_column`, or that of the published format, or None."""
    if (match := _ROLES["time"].fullmatch(_normalize_column_name(time_column))) and match[1]:
        return next(unit_s for units, unit_s in _UNITS_S.items() if re.fullmatch(units, match[1]))
    normalized = set(map(_normalize_column_name, names))
    return next((unit_s for pair, unit_s in _FORMATS_UNIT_S.items() if normalized >= {*pair}), None)
