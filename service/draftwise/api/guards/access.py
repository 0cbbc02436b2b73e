"""Authorize reads and writes, before the body is read."""

import hashlib
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from draftwise.api.problems import build_problem_response
from draftwise.settings import Settings
from draftwise.web.form.layout import PATH_PREFIX

_READ_ONLY_DETAIL = (
    "This service is read-only, because it listens beyond loopback and has no keys. "
    "Set DRAFTWISE_API_KEYS where it runs to allow writes."
)
_INVALID_KEY_DETAIL = (
    "This needs a valid key. Send one of DRAFTWISE_API_KEYS as Authorization: Bearer KEY."
)
_FOREIGN_ORIGIN_DETAIL = (
    "Without keys, this service takes writes only at a loopback address, and from no web page but"
    " its own. Call it as 127.0.0.1 or localhost, or set DRAFTWISE_API_KEYS where it runs."
)
_FOREIGN_HOST_DETAIL = (
    "Without keys, this service answers only at a loopback address. Call it as 127.0.0.1 or"
    " localhost. Behind a proxy, set DRAFTWISE_ALLOWED_HOSTS to the proxy's host name, or set"
    " DRAFTWISE_API_KEYS, where the service runs."
)

_READ_ONLY_POST_PATHS = frozenset(
    {"", "/recommend", "/timings", "/sweep", "/codesign", "/simulate", "/replay", "/training"}
)
_PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})


def is_write(method: str, path: str) -> bool:
    """Return whether the request may change stored data. An unknown route counts as a write."""
    return not (
        method in ("GET", "HEAD")
        or (method == "POST" and (is_page(path) or path.rstrip("/") in _READ_ONLY_POST_PATHS))
    )


def is_page(path: str) -> bool:
    return path == "/" or path.startswith(PATH_PREFIX)


def is_public(path: str) -> bool:
    """Return whether `path` needs no key: the probes, and Swagger UI, which prompts for one."""
    return path in _PUBLIC_PATHS or path.startswith("/docs/assets/")


class AccessControlMiddleware:
    """ASGI middleware that checks the API key, or without keys the `Host` and the origin."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self._key_digests = {_hash_key(key) for key in settings.api_keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = self._check_access(scope) if scope["type"] == "http" else None
        await (error_response or self.app)(scope, receive, send)

    def _check_access(self, scope: Scope) -> Response | None:
        """Return the error response for the request in `scope`, or None if it is allowed."""
        writes = is_write(scope["method"], scope["path"])
        if not writes and is_public(scope["path"]):
            return None
        headers = Headers(scope=scope)
        if not (writes or self.settings.reads_need_key):
            return self._check_read_host(headers, scope)
        if self._key_digests:
            challenge = {"WWW-Authenticate": "Bearer"}
            return (
                None
                if self._has_valid_key(headers)
                else build_problem_response(
                    401, "unauthorized", _INVALID_KEY_DETAIL, headers=challenge
                )
            )
        if not self.settings.on_loopback:
            return build_problem_response(403, "read-only", _READ_ONLY_DETAIL)
        if _is_local_host(headers, scope) and not _is_cross_origin(headers):
            return None
        return build_problem_response(403, "foreign-origin", _FOREIGN_ORIGIN_DETAIL)

    def _check_read_host(self, headers: Headers, scope: Scope) -> Response | None:
        """Return 403 for a foreign `Host` on a keyless loopback service, or else None."""
        if self._key_digests or not self.settings.on_loopback or "host" not in headers:
            return None
        if (
            _is_local_host(headers, scope)
            or _parse_host_name(headers) in self.settings.allowed_hosts
        ):
            return None
        return build_problem_response(403, "foreign-origin", _FOREIGN_HOST_DETAIL)

    def _has_valid_key(self, headers: Headers) -> bool:
        """Check the bearer token by its digest, which prevents timing attacks."""
        scheme, _, key = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _hash_key(key.strip()) in self._key_digests


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _parse_host_name(headers: Headers) -> str:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_local_host(headers: Headers, scope: Scope) -> bool:
    """Return whether the `Host` header names this machine.

    After DNS rebinding to 127.0.0.1, a page is same-origin, and only `Host` reveals it.
    """
    name = _parse_host_name(headers)
    try:
        return (
            name in ("localhost", (scope.get("server") or (None,))[0])
            or ip_address(name).is_loopback
        )
    except ValueError:
        return False


def _is_cross_origin(headers: Headers) -> bool:
    """Detect a cross-origin request from headers that browsers also send without a preflight."""
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return True
    source_url = headers.get("origin") or headers.get("referer")
    return source_url is not None and source_url.partition("://")[2].partition("/")[
        0
    ] != headers.get("host")
