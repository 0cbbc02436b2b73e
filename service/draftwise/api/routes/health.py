"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from draftwise.api.dependencies import CurrentStore, refresh_store
from draftwise.api.metrics import MEDIA_TYPE, Metrics
from draftwise.api.problems import (
    HttpProblemError,
    build_database_problem,
    describe_error_responses,
)
from draftwise.schema.listings import Health

router = APIRouter(tags=["Operations"])


@router.get("/healthz", summary="Is the process up?")
async def healthz() -> Health:
    return Health(status="ok")


@router.get(
    "/readyz",
    summary="Can it use its database?",
    response_model=Health,
    responses=describe_error_responses(503),
)
async def readyz(store: CurrentStore) -> Health | Response:
    if not await refresh_store(store):
        if store.failure == "gone":
            return build_database_problem("gone")
        detail = (
            "The database cannot be read, so answers come from what is loaded. The service's log"
            " has the cause."
        )
        raise HttpProblemError(503, "database-unavailable", detail)
    if store.is_disk_full:
        return build_database_problem("full")
    return Health(status="ok")


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(request: Request, store: CurrentStore) -> PlainTextResponse:
    """Return request counts and latencies by route, summed over this replica's workers."""
    registry: Metrics = request.app.state.metrics
    return PlainTextResponse(
        registry.render_text(database_up=store.is_reachable), media_type=MEDIA_TYPE
    )
