"""Queue heavy requests, and run them in the process pool of `anyio.to_process`.

A thread would not do: it cannot be killed, parsing a large body holds the GIL, and each numpy call
of a small request would wait for the GIL behind the long computation.
"""

import asyncio
import operator
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from anyio import (
    BrokenWorkerProcess,
    CancelScope,
    CapacityLimiter,
    create_task_group,
    fail_after,
    to_process,
)
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Scope

from draftwise.api.dependencies import StoreSnapshot, get_store, refresh_store
from draftwise.api.guards.access import is_write
from draftwise.api.problems import HttpProblemError, build_database_problem
from draftwise.api.workers.job import Job, JobResult, run_job
from draftwise.api.workers.process import initialize_process
from draftwise.core.errors import InvalidInputError
from draftwise.logs import request_id
from draftwise.settings import Settings
from draftwise.store.store import Store

JOB_TIMEOUT_S = 300
CLIENT_CLOSED_REQUEST = 499
"""nginx's status for a caller that disconnected. It reaches only the log and the metrics."""


class JobQueue(NamedTuple):
    """A FIFO queue that runs one job at a time."""

    job_name: str
    max_size: int
    """Counts the running job and the waiting ones."""
    crash_problem_type: str
    size_field: str = ""
    """The field of the body that determines a job's run time."""


# Each fit builds on the calibration that the previous one stored.
FIT_QUEUE = JobQueue("fit", 12, "fit-failed", "samples")
SIMULATION_QUEUE = JobQueue("simulation", 4, "simulation-failed", "requests")
REPLAY_QUEUE = JobQueue("replay", 4, "replay-failed", "requests")
DEFAULT_QUEUE = JobQueue("heavy request", 64, "busy")

_QUEUES_BY_PATH = {
    "/calibrations": FIT_QUEUE,
    "/calibrations/import": FIT_QUEUE,
    "/simulate": SIMULATION_QUEUE,
    "/replay": REPLAY_QUEUE,
}
_FORWARDED_SCOPE_KEYS = (
    *("type", "asgi", "http_version", "method", "scheme", "root_path", "path", "raw_path"),
    *("query_string", "headers", "client", "server"),
)


class WorkerPool:
    def __init__(self, create_app: Callable[[Settings], FastAPI]) -> None:
        """Store `create_app`, with which each pool process builds its application."""
        self._create_app = create_app
        self._queue_sizes = Counter[JobQueue]()
        self._locks = defaultdict[JobQueue, asyncio.Lock](asyncio.Lock)
        # The locks already bound the process count. anyio's default limit is the CPU count.
        self._limiter = CapacityLimiter(len({DEFAULT_QUEUE, *_QUEUES_BY_PATH.values()}))
        self._cached_snapshot: tuple[StoreSnapshot, bytes] | None = None

    async def serve_request(self, request: Request, body: bytes, queue: JobQueue) -> Response:
        """Serve `request`, whose `body` has been read, in a pool process.

        If the caller disconnects, the job leaves `queue`, or its process is killed.
        """
        if self._queue_sizes[queue] >= queue.max_size:
            detail = f"The {queue.job_name} queue is full ({queue.max_size}). Retry in a minute."
            raise HttpProblemError(503, "busy", detail)
        self._queue_sizes[queue] += 1
        response = Response(status_code=CLIENT_CLOSED_REQUEST)

        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        try:
            async with create_task_group() as tasks:
                tasks.start_soon(cancel_on_disconnect)
                async with self._locks[queue]:
                    response = await self._forward_request(request, body, queue)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._queue_sizes[queue] -= 1
        return response

    async def _forward_request(self, request: Request, body: bytes, queue: JobQueue) -> Response:
        """Run `request` as a job, and make what it wrote visible to this replica."""
        store, writes = await get_store(request), is_write(request.method, request.scope["path"])
        # A process that opened a deleted SQLite file would create an empty database.
        if writes and not await refresh_store(store):
            return build_database_problem(store.failure or "down")
        scope = {key: request.scope[key] for key in _FORWARDED_SCOPE_KEYS if key in request.scope}
        snapshot = None if writes else await self._pickle_snapshot(store)
        job = Job(
            self._create_app, request.app.state.settings, scope, body, request_id.get(), snapshot
        )
        result = await self._run_in_subprocess(job, queue)
        sys.stderr.write(result.log_text)
        store.disk_was_full |= result.disk_was_full
        if writes and result.status < 300:
            store.notify_workers()
            await refresh_store(store)
        response = Response(result.body, result.status)
        response.raw_headers = result.headers
        return response

    async def _pickle_snapshot(self, store: Store) -> bytes:
        """Return the pickled data of `store`, which is cached until the data changes."""
        snapshot, cached = StoreSnapshot(store.catalog, store.observations), self._cached_snapshot
        if not (cached and all(map(operator.is_, snapshot, cached[0]))):
            # `replace` drops the catalog's cached properties, which need not be picklable.
            fields_only = snapshot._replace(catalog=replace(snapshot.catalog))
            cached = snapshot, await run_in_threadpool(pickle.dumps, fields_only)
            self._cached_snapshot = cached
        return cached[1]

    async def _run_in_subprocess(self, job: Job, queue: JobQueue) -> JobResult:
        """Run `job`, and convert a timeout or a crash of its process to the API's errors."""
        remedy = f"send fewer {queue.size_field or 'items'} at once"
        try:
            # anyio has no initializer, but reuses the most recently idle process. The shield
            # matters, because anyio leaks a process that is cancelled while it starts.
            with CancelScope(shield=True):
                await to_process.run_sync(initialize_process, limiter=self._limiter)
            with fail_after(JOB_TIMEOUT_S):
                return await to_process.run_sync(
                    run_job, job, cancellable=True, limiter=self._limiter
                )
        except TimeoutError:
            raise InvalidInputError(
                f"The {queue.job_name} timed out after {JOB_TIMEOUT_S} s.",
                queue.size_field,
                remedy=f"{remedy.capitalize()}.",
            ) from None
        except BrokenWorkerProcess:
            detail = (
                f"The process of this {queue.job_name} died, possibly out of memory. Retry, or"
                f" {remedy}. Writes are atomic and idempotent."
            )
            raise HttpProblemError(503, queue.crash_problem_type, detail) from None


class OffloadedRequest(HTTPException):
    """Aborts a route's handler. FastAPI passes on only an `HTTPException` while it reads a body."""

    def __init__(self, body: bytes) -> None:
        super().__init__(503)
        self.body = body


def offload_request(scope: Scope, body: bytes) -> None:
    """Raise `OffloadedRequest` if the application has a pool. In a pool process it has none."""
    if scope["app"].state.worker_pool:
        raise OffloadedRequest(body)


async def handle_offloaded_request(request: Request, offloaded: OffloadedRequest) -> Response:
    pool: WorkerPool = request.app.state.worker_pool
    queue = _QUEUES_BY_PATH.get(request.scope["path"], DEFAULT_QUEUE)
    return await pool.serve_request(request, offloaded.body, queue)
