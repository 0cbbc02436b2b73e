"""Reject a body whose main list is too long, before it is queued for the worker pool."""

import json
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.lookup.token_buffer import MAX_REPLAYED_TOKENS, MAX_REQUESTS
from draftwise.schema.calibrations import MAX_SAMPLES
from draftwise.schema.replay import check_token_count
from draftwise.schema.timings import MAX_KERNELS
from draftwise.schema.trace import MAX_TRACE_REQUESTS


class _ListLimit(NamedTuple):
    field: str
    max_items: int


_LIMITS_BY_PATH = {
    "/calibrations": _ListLimit("samples", MAX_SAMPLES),
    "/calibrations/import": _ListLimit("samples", MAX_SAMPLES),
    "/replay": _ListLimit("requests", MAX_REQUESTS),
    "/simulate": _ListLimit("trace.requests", MAX_TRACE_REQUESTS),
    "/timings": _ListLimit("kernels", MAX_KERNELS),
}


def check_item_limits(path: str, body: bytes) -> None:
    """Raise `InvalidInputError` if `body` has more items or tokens than the route at `path` takes.

    `body` is parsed only if its punctuation suggests that. The schemas enforce the same limits.
    """
    limit = _LIMITS_BY_PATH.get(path)
    if limit is None:
        return
    object_count = body.count(b"{")
    total_items = body.count(b",") + body.count(b"[") + object_count - body.count(b'":')
    if path == "/replay":  # Most of its items are token ids.
        is_suspect = object_count > limit.max_items + 1 or total_items > MAX_REPLAYED_TOKENS
    else:
        is_suspect = total_items > limit.max_items
    if not is_suspect:
        return
    items = _parse_list(body, limit.field)
    if len(items) > limit.max_items:
        raise InvalidInputError(
            f"{limit.field} has {len(items):,} items.",
            limit.field,
            remedy=f"Send at most {limit.max_items:,}.",
        )
    if path == "/replay":
        values = (value for item in items if isinstance(item, dict) for value in item.values())
        check_token_count(sum(len(value) for value in values if isinstance(value, list)))


def _parse_list(body: bytes, field: str) -> list[object]:
    """Return the list at the dotted path `field` of `body`, or `[]` if there is none."""
    try:
        # A Python hook lets the parser release the GIL between objects.
        value = json.loads(body, object_hook=lambda fields: fields)
    except ValueError:
        return []
    for key in field.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) else []
