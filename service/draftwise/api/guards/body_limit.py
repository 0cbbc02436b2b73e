"""Reject a request body that exceeds a limit, and offload a large one before it is validated."""

from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from draftwise.api.guards.access import is_page
from draftwise.api.guards.item_limits import check_item_limits
from draftwise.api.guards.json_shape import estimate_max_shape, measure_shape
from draftwise.api.problems import HttpProblemError
from draftwise.api.workers.heavy_requests import MAX_LIGHT_BODY_BYTES
from draftwise.api.workers.pool import offload_request

MAX_BODY_BYTES = 16 * 2**20
MAX_NESTING = 64
MAX_JSON_VALUES = 1_000_000
# Each token id is one value. The remainder covers the objects and lists around them.
MAX_REPLAY_VALUES = 2_500_000


class BodyLimitMiddleware:
    """ASGI middleware that raises at a limit, so that the response is a problem document.

    Starlette's built-in limit responds in plain text.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(
            scope,
            (lambda: _receive_body(scope, receive)) if scope["type"] == "http" else receive,
            send,
        )


async def _receive_body(scope: Scope, receive: Receive) -> Message:
    """Return the whole checked body as one ASGI message, or the disconnect message."""
    _check_size(int(Headers(scope=scope).get("content-length", 0)))
    received = bytearray()
    while (message := await receive())["type"] == "http.request":
        received += message.get("body", b"")
        _check_size(len(received))
        if not message.get("more_body"):
            body = bytes(received)
            if len(body) <= MAX_LIGHT_BODY_BYTES:
                _check_json(scope, body)
            else:
                await run_in_threadpool(_check_json, scope, body)
                if not is_page(scope["path"]):  # A page selects its queue from the decoded form.
                    offload_request(scope, body)
            return {"type": "http.request", "body": body}
    return message


def _check_size(body_bytes: int) -> None:
    if body_bytes > MAX_BODY_BYTES:
        detail = f"The body exceeds the limit of {MAX_BODY_BYTES // 2**20} MiB. Send less at once."
        raise HttpProblemError(413, "body-too-large", detail)


def _check_json(scope: Scope, body: bytes) -> None:
    """Check the nesting depth, the value count and the item counts of a JSON `body`."""
    if "json" not in Headers(scope=scope).get("content-type", "").lower():
        return
    path = scope["path"].rstrip("/")
    max_values = MAX_REPLAY_VALUES if path == "/replay" else MAX_JSON_VALUES
    shape = estimate_max_shape(body)
    if shape.depth > MAX_NESTING or shape.values > max_values:
        shape = measure_shape(body)
    if shape.depth > MAX_NESTING:
        detail = f"The body's nesting depth exceeds {MAX_NESTING}. Remove the deeper values."
        raise HttpProblemError(400, "nesting-too-deep", detail)
    if shape.values > max_values:
        detail = f"The body has more than {max_values:,} JSON values. Send less at once."
        raise HttpProblemError(413, "body-too-large", detail)
    check_item_limits(path, body)
