"""Middleware that assigns each request an id, logs it and counts it in the metrics."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from draftwise.api.metrics import Metrics
from draftwise.logs import request_id

_VALID_REQUEST_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
_MAX_PATH_CHARACTERS = 300

_log = logging.getLogger("draftwise.requests")


class AccessLogMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start_s, status = time.perf_counter(), 500
        supplied_id = Headers(scope=scope).get("x-request-id", "")
        # The variable is never reset: the task ends with the request, after the server has logged
        # any traceback under this id.
        request_id.set(
            supplied_id if _VALID_REQUEST_ID.fullmatch(supplied_id) else secrets.token_hex(16)
        )
        id_header = (b"x-request-id", request_id.get().encode())

        async def send_with_request_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), id_header]
            await send(message)

        try:
            await self.app(scope, receive, send_with_request_id)
        finally:
            self._record_request(scope, status, time.perf_counter() - start_s)

    def _record_request(self, scope: Scope, status: int, duration_s: float) -> None:
        """Log and count one request.

        The query, headers and body may hold a key, so they are omitted.
        """
        method, route = scope["method"], getattr(scope.get("route"), "path_format", "other")
        self.metrics.record_request(method, route, status, duration_s)
        path = scope["path"] if len(scope["path"]) <= _MAX_PATH_CHARACTERS else route
        client = (scope.get("client") or (None,))[0]
        duration_ms = round(1e3 * duration_s, 2)
        fields = {
            "method": method,
            "path": path,
            "status": status,
            "duration_ms": duration_ms,
            "client": client,
        }
        _log.info("request", extra={"fields": fields})
