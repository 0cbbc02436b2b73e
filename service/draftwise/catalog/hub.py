"""Look up a model's config on the Hub that the operator configured.

A request supplies only the repository id. The scheme, host and port are always the operator's.
"""

import json
import re
from contextvars import ContextVar
from functools import lru_cache
from threading import BoundedSemaphore
from time import monotonic
from typing import Any

from draftwise.core.errors import DraftwiseError
from draftwise.core.model.architecture import Architecture
from draftwise.formats.hf_config import read_architecture

TIMEOUT_S = 5.0
MAX_FILE_BYTES = 4 * 2**20
MAX_REDIRECTS = 3
MAX_CONCURRENT_LOOKUPS = 4
CACHE_TTL_S = 600
MAX_CACHED_MODELS = 256

_REPOSITORY_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
# The Hub answers 401 for a repository that does not exist, and 403 for a gated one.
_MISSING_STATUS_CODES = (401, 403, 404)


class HubError(Exception):
    """The lookup failed. The message is safe to show: it has no address, token or response."""


class HubClient:
    def __init__(self, url: str, token: str | None = None) -> None:
        import httpx  # Only a service with lookups enabled pays for this import.

        headers = {"Accept-Encoding": "identity"}
        self._http = httpx.Client(
            base_url=url, headers=headers | ({"Authorization": f"Bearer {token}"} if token else {})
        )
        self._semaphore = BoundedSemaphore(MAX_CONCURRENT_LOOKUPS)
        self._fetch_cached = lru_cache(MAX_CACHED_MODELS)(self._fetch_uncached)

    def fetch_architecture(self, repository: str) -> Architecture | None:
        """Return the architecture of `repository`, or None if the Hub shows no config for it.

        Both results are cached for up to `CACHE_TTL_S`. A `HubError` is not.
        """
        if not _REPOSITORY_ID.fullmatch(repository):
            return None
        return self._fetch_cached(repository, int(monotonic() // CACHE_TTL_S))

    def _fetch_uncached(self, repository: str, _cache_epoch: int) -> Architecture | None:
        # A slow Hub must not occupy all the threads that serve requests.
        if not self._semaphore.acquire(blocking=False):
            raise HubError("too many lookups are in progress")
        try:
            deadline = monotonic() + TIMEOUT_S
            config = self._fetch_json(repository, "config.json", deadline)
            if config is None:
                return None
            quant_config = self._fetch_json(repository, "hf_quant_config.json", deadline)
        finally:
            self._semaphore.release()
        try:
            return read_architecture(config, quant_config)
        except DraftwiseError as error:
            error.field = "model"  # The request has no `hf_config` to point to.
            raise

    def _fetch_json(self, repository: str, name: str, deadline: float) -> dict[str, Any] | None:
        import httpx

        try:
            content = self._download(f"{repository}/resolve/main/{name}", deadline)
            document = None if content is None else json.loads(content)
        except httpx.TimeoutException:
            raise HubError("it timed out") from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise HubError("the connection failed") from None
        except (ValueError, RecursionError):
            raise HubError(f"{name} is not JSON") from None
        if content is not None and not isinstance(document, dict):
            raise HubError(f"{name} is not a JSON object")
        return document

    def _download(self, path: str, deadline: float) -> bytes | None:
        """Return the file at `path`, or None if it is missing. Redirects must keep the origin."""
        url, base_url = path, self._http.base_url
        for _ in range(1 + MAX_REDIRECTS):
            with self._http.stream("GET", url, timeout=_get_remaining_s(deadline)) as response:
                if redirect := response.next_request:
                    if (redirect.url.scheme, redirect.url.netloc) != (
                        base_url.scheme,
                        base_url.netloc,
                    ):
                        raise HubError("it redirects to another host")
                    url = str(redirect.url)
                    continue
                if response.status_code in _MISSING_STATUS_CODES:
                    return None
                if not response.is_success:
                    raise HubError(f"it answered with status {response.status_code}")
                content = bytearray()
                for chunk in response.iter_raw():
                    content += chunk
                    _get_remaining_s(deadline)
                    if len(content) > MAX_FILE_BYTES:
                        raise HubError(f"the file is over {MAX_FILE_BYTES // 2**20} MiB")
                return bytes(content)
        raise HubError("it redirects too often")


def _get_remaining_s(deadline: float) -> float:
    """Return the time until `deadline`, or raise `HubError` if it has passed."""
    if (remaining_s := deadline - monotonic()) <= 0:
        raise HubError("it timed out")
    return remaining_s


current_hub: ContextVar[HubClient | None] = ContextVar("current_hub", default=None)
"""The client for the request being served, or None if lookups are disabled."""
