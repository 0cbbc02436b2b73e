"""A client of Prometheus's range query API. Credentials come only from the environment."""

import math
import os
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import httpx
from pydantic import BaseModel, Field, ValidationError

from draftwise.cli.errors import UnavailableError, get_first_line
from draftwise.client.transport import is_http_url
from draftwise.core.errors import InvalidInputError
from draftwise.logs import redact_secrets

Labels = tuple[tuple[str, str], ...]
Matrix = dict[Labels, dict[int, float]]
"""Every series' finite values by Unix time."""

# Prometheus refuses a query of more than 11,000 points per series.
MAX_POINTS = 10_000
_TIMEOUT = httpx.Timeout(130, connect=10)  # Prometheus's default query timeout is 120 s.
_MAX_ERROR_CHARACTERS = 300
_VARIABLE_PREFIX = "DRAFTWISE_PROMETHEUS_"


class _Series(BaseModel):
    metric: dict[str, str]
    values: list[tuple[Annotated[float, Field(allow_inf_nan=False)], float]] = []


class _Data(BaseModel):
    result: list[_Series] | None = None


class _Reply(BaseModel):
    status: str
    data: _Data = _Data()
    error: str = ""
    warnings: list[str] | None = None


class PrometheusClient:
    def __init__(self, url: str) -> None:
        self._url = _parse_url(url)
        _read_authorization()
        self._http = httpx.Client(base_url=self._url, timeout=_TIMEOUT)

    def close(self) -> None:
        self._http.close()

    def query_range(self, query: str, times: range) -> Matrix:
        """Evaluate `query` at the Unix `times`, in as many requests as the limits require."""
        matrix = defaultdict[Labels, dict[int, float]](dict)
        for first in range(0, len(times), MAX_POINTS):
            for series in self._iter_series(query, times[first : first + MAX_POINTS]):
                matrix[tuple(sorted(series.metric.items()))].update(
                    (round(time), value) for time, value in series.values if math.isfinite(value)
                )
        return dict(matrix)

    def _iter_series(self, query: str, times: range) -> Iterator[_Series]:
        """Yield the series of one query, halving `times` if it loads too many samples."""
        form = {"query": query, "start": times[0], "end": times[-1], "step": times.step}
        status, reply = self._post_query(form)
        if "too many samples" in reply.error and (half := len(times) // 2):
            yield from self._iter_series(query, times[:half])
            yield from self._iter_series(query, times[half:])
        elif status == httpx.codes.BAD_REQUEST:
            raise InvalidInputError(f"Prometheus rejects prometheus_selector: {reply.error}")
        elif reply.status != "success":
            raise UnavailableError(f"Prometheus at {self._url} failed: {reply.error}")
        elif reply.warnings:
            raise UnavailableError(f"Prometheus returned partial data: {reply.warnings[0]}")
        else:
            yield from reply.data.result or ()

    def _post_query(self, form: dict[str, Any]) -> tuple[int, _Reply]:
        """Return the status and the reply, whose messages are redacted. No redirect is followed."""
        headers, secrets = _read_authorization()

        def redact(text: str) -> str:
            return redact_secrets(text, secrets)[:_MAX_ERROR_CHARACTERS]

        try:
            response = self._http.post("api/v1/query_range", data=form, headers=headers)
        except httpx.HTTPError as error:
            reason = redact(get_first_line(error)) or type(error).__name__
            raise UnavailableError(f"Cannot reach Prometheus at {self._url}: {reason}.") from None
        status = response.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise UnavailableError(
                f"Prometheus at {self._url} denies access (HTTP {status}). Set"
                f" {_VARIABLE_PREFIX}TOKEN, _TOKEN_FILE, or _USERNAME and _PASSWORD."
            )
        try:
            reply = _Reply.model_validate_json(response.content)
        except ValidationError:
            raise UnavailableError(
                f"{self._url} returned HTTP {status} and no query result. Check --prometheus-url."
            ) from None
        reply.error = redact(reply.error)
        # A warning that starts with "PromQL" is advice on the query. Others mean missing data.
        reply.warnings = [
            redact(text) for text in reply.warnings or () if not text.startswith("PromQL")
        ]
        return status, reply


def _parse_url(text: str) -> httpx.URL:
    """Validate `text`. No error repeats it, since it may hold a secret."""
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        if "@" in text or url.query or url.fragment:
            raise InvalidInputError(
                "--prometheus-url cannot have credentials or a query. Set"
                f" {_VARIABLE_PREFIX}TOKEN, or _USERNAME and _PASSWORD."
            )
        if is_http_url(url):
            return url
    raise InvalidInputError("Write --prometheus-url as http://127.0.0.1:9090.")


def _read_authorization() -> tuple[dict[str, str], list[str]]:
    """Return the headers and their secrets. The token file is read every time, as it can rotate."""
    token, token_file, username, password = (
        os.environ.get(_VARIABLE_PREFIX + name, "")
        for name in ("TOKEN", "TOKEN_FILE", "USERNAME", "PASSWORD")
    )
    if sum(map(bool, (token, token_file, username))) > 1 or (password and not username):
        raise InvalidInputError(
            f"Set only one of {_VARIABLE_PREFIX}TOKEN, _TOKEN_FILE, and _USERNAME with _PASSWORD."
        )
    if username:
        encoded = b64encode(os.fsencode(f"{username}:{password}")).decode()
        return {"Authorization": f"Basic {encoded}"}, list(filter(None, [encoded, password]))
    if not (token or token_file):
        return {}, []
    try:
        token = (token or Path(token_file).read_text("utf-8-sig", "replace")).strip()
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read {_VARIABLE_PREFIX}TOKEN_FILE: {error.strerror}."
        ) from None
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidInputError("The Prometheus token must be printable ASCII without spaces.")
    return {"Authorization": f"Bearer {token}"}, [token]
