"""Serve one request in a pool process, with the same application as the server."""

import asyncio
import gc
import logging.config
import pickle
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache, lru_cache
from io import StringIO
from typing import Any, NamedTuple

from fastapi import FastAPI
from starlette.types import Message

from draftwise.api.workers.process import initialize_process
from draftwise.logs import build_log_config, request_id
from draftwise.settings import Settings
from draftwise.store.database import extract_passwords
from draftwise.store.store import Store

_log = logging.getLogger(__name__)
_load_snapshot = lru_cache(maxsize=1)(pickle.loads)
_open_store = cache(Store)


class Job(NamedTuple):
    create_app: Callable[[Settings], FastAPI]
    settings: Settings
    scope: dict[str, Any]
    body: bytes
    request_id: str
    pickled_snapshot: bytes | None
    """The `StoreSnapshot` that answers a read. None for a write, which opens the database."""


class JobResult(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    disk_was_full: bool
    log_text: str
    """The job's log lines. Nothing reads a pool process's stderr, so the server writes them."""


def run_job(job: Job) -> JobResult:
    """Pass the request in `job` through the application, and return its response."""
    initialize_process()
    request_id.set(job.request_id)
    settings = job.settings
    with redirect_stderr(StringIO()) as log:
        secrets = [*settings.api_keys, *extract_passwords(settings.database_url)]
        logging.config.dictConfig(build_log_config(settings.log_level, secrets))
        app = _get_app(job.create_app, settings)
        if job.pickled_snapshot:
            app.state.store = _load_snapshot(job.pickled_snapshot)
        else:
            app.state.store = store = _open_store(settings.database_url)
            store.disk_was_full = False
            store.refresh()
        start, *chunks = asyncio.run(_call_app(app, job))
    body = b"".join(chunk.get("body", b"") for chunk in chunks)
    disk_was_full = not job.pickled_snapshot and app.state.store.disk_was_full
    return JobResult(start["status"], start["headers"], body, disk_was_full, log.getvalue())


@cache
def _get_app(create_app: Callable[[Settings], FastAPI], settings: Settings) -> FastAPI:
    """Build the application without the access log and metrics, which the server records."""
    app = create_app(settings.model_copy(update={"shared_directory": None}))
    app.middleware_stack = FastAPI.build_middleware_stack(app)
    gc.freeze()
    gc.set_threshold(20_000)
    return app


async def _call_app(app: FastAPI, job: Job) -> list[Message]:
    """Return the ASGI messages that `app` sends in response to `job`."""
    messages: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request", "body": job.body}

    async def send(message: Message) -> None:
        messages.append(message)

    try:
        await app(job.scope, receive, send)
    except Exception:  # The application has sent its 500 response, and re-raises for the log.
        _log.exception("The request failed in a pool process.")
    return messages
