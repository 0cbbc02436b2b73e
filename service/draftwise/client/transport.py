"""Send the client's requests, with authentication, timeouts and retries."""

import json
import os
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from draftwise.client.errors import ClientError, ProblemError, UnreachableError
from draftwise.schema.lenient_parsing import parse_response_leniently
from draftwise.schema.problem import Problem

_CONNECT_TIMEOUT_S = 10
_INITIAL_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 30
_RETRYABLE_STATUSES = (502, 503, 504)
# A read timeout is not retried: the service is still working, and a retry would add load.
_RETRYABLE_ERRORS = (httpx.NetworkError, httpx.ConnectTimeout, httpx.RemoteProtocolError)

Response = TypeVar("Response", bound=BaseModel)


class Transport:
    def __init__(self, url: str, api_key: str | None, timeout_s: float, retries: int) -> None:
        self._api_key = (
            os.environ.get("DRAFTWISE_API_KEY", "") if api_key is None else api_key
        ).strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ClientError(
                "The key holds a character that a header cannot. Set DRAFTWISE_API_KEY to one key."
            )
        address = _parse_base_url(url)
        self.display_url = str(address.copy_with(userinfo=b"", query=None))
        self._timeout_s, self._retries = timeout_s, retries
        headers = {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}
        self._http = httpx.Client(
            base_url=address, headers=headers | {"Content-Type": "application/json"}
        )

    def close(self) -> None:
        self._http.close()

    def fetch_json(
        self,
        response_class: type[Response],
        method: str,
        path: str,
        body: object = None,
        min_timeout_s: float = 0,
    ) -> Response:
        """Send a request, and parse its response as `response_class`."""
        content = self.send_request(method, path, body, min_timeout_s)
        try:
            return parse_response_leniently(response_class, content)
        except ValidationError as error:
            location = ".".join(map(str, error.errors()[0]["loc"])) or "it is not a JSON object"
        remedy = "Check the address, or upgrade Draftwise."
        raise ClientError(
            f"The answer from {self.display_url} cannot be read ({location}). {remedy}"
        )

    def send_request(
        self, method: str, path: str, body: object = None, min_timeout_s: float = 0
    ) -> bytes:
        """Send a request with retries, and return the response body.

        Every call is idempotent: a write names its target, or is stored under a digest of its
        content.
        """
        content = (
            None
            if body is None
            else json.dumps(body, default=_dump_set_fields, separators=(",", ":"))
        )
        timeout = httpx.Timeout(
            max(self._timeout_s, min_timeout_s), connect=min(self._timeout_s, _CONNECT_TIMEOUT_S)
        )
        attempts = count()
        while True:
            attempt = next(attempts)
            try:
                response = self._http.request(method, path, content=content, timeout=timeout)
            except httpx.RequestError as error:
                if isinstance(error, _RETRYABLE_ERRORS) and self._sleep_before_retry(attempt):
                    continue
                cause = self._redact_api_key(str(error).rstrip(".") or type(error).__name__)
                raise UnreachableError(f"No answer from {self.display_url}: {cause}.") from None
            is_already_deleted = attempt > 0 and method == "DELETE" and response.status_code == 404
            if response.is_success or is_already_deleted:
                return response.content
            if not (
                response.status_code in _RETRYABLE_STATUSES
                and self._sleep_before_retry(attempt, _parse_retry_after_s(response))
            ):
                raise ProblemError(self._parse_problem(response))

    def _sleep_before_retry(self, attempt: int, retry_after_s: float = 0) -> bool:
        """Sleep with jittered backoff and return True, or return False if no retry is allowed."""
        if attempt >= self._retries or retry_after_s > _MAX_BACKOFF_S:
            return False
        backoff_s = min(_INITIAL_BACKOFF_S * 2**attempt, _MAX_BACKOFF_S)
        time.sleep(max(retry_after_s, random.uniform(backoff_s / 2, backoff_s)))
        return True

    def _parse_problem(self, response: httpx.Response) -> Problem:
        with suppress(ValidationError):
            return Problem.model_validate_json(self._redact_api_key(response.text), extra="ignore")
        status = response.status_code
        title = httpx.codes.get_reason_phrase(status)
        remedy = "Try again later" if status in _RETRYABLE_STATUSES else "Check the address"
        detail = f"{self.display_url} answered {status} {title}, not as Draftwise does. {remedy}."
        return Problem(type="about:blank", title=title, status=status, detail=detail, errors=[])

    def _redact_api_key(self, text: str) -> str:
        """Mask the API key in `text`, because a proxy can echo the request headers."""
        return (
            re.sub(rf"(?<!\w){re.escape(self._api_key)}(?!\w)", "***", text)
            if self._api_key
            else text
        )


def is_http_url(url: httpx.URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.host) and 0 <= (url.port or 0) < 2**16


def _parse_base_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        if is_http_url(url := httpx.URL(text)):
            return url
    raise ClientError("The address is not a web address. Write it as http://127.0.0.1:8000.")


def _dump_set_fields(value: object) -> dict[str, Any] | str:
    """Return the explicitly set fields, so that the service applies its own defaults.

    A layer's `kind` is a discriminator with a default, and is always sent.
    """
    if isinstance(value, BaseModel):
        return {
            name: field for name, field in value if name in value.model_fields_set or name == "kind"
        }
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"A request cannot hold a {type(value).__name__}.")


def _parse_retry_after_s(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError, TypeError):
        return (
            float(value)
            if value.isdigit()
            else (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
        )
    return 0
