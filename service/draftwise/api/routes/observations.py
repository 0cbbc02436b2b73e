"""Routes for the benchmark runs that users report."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, Response

from draftwise.advisor.history import MAX_HISTORIES, build_histories
from draftwise.api.dependencies import MAX_PAGE_ITEMS, CurrentStore, Limit, Offset, RawBody
from draftwise.api.examples import OBSERVATION_EXAMPLES
from draftwise.api.observing import observe_and_store
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.heavy_requests import has_long_command
from draftwise.api.workers.pool import offload_request
from draftwise.schema.diagnosis import ObservationAnswer
from draftwise.schema.history import History
from draftwise.schema.listings import Page
from draftwise.schema.observations import Observation, ObservationRequest
from draftwise.store.observations import build_unknown_observation_error, delete_observation

router = APIRouter(prefix="/observations", tags=["Observations"])

Id = Annotated[
    str,
    Path(
        pattern=r"^[\w-]{1,64}$",
        description="As `POST /observations` or an answer's evidence gives it.",
    ),
]
_DUPLICATE_RESPONSE = {200: {"model": ObservationAnswer, "description": "It was stored before"}}


@router.post(
    "",
    status_code=201,
    summary="Learn from a run",
    responses=describe_error_responses(409, 422, 503) | _DUPLICATE_RESPONSE,
)
def add_run(
    request: Annotated[ObservationRequest, Body(openapi_examples=OBSERVATION_EXAMPLES)],
    store: CurrentStore,
    body: RawBody,
    http: Request,
    response: Response,
) -> ObservationAnswer:
    """Store and diagnose a benchmark run. Later predictions in its scope use it."""
    if has_long_command(request):
        offload_request(http.scope, body)
    answer = observe_and_store(request, store)
    response.status_code = 200 if answer.repeat else 201
    return answer


@router.get("", summary="List observations", responses=describe_error_responses(422))
async def list_observations(
    store: CurrentStore,
    scope: Annotated[
        str | None, Query(max_length=200, description="Only this scope's. Default: every scope's.")
    ] = None,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE_ITEMS,
) -> Page[Observation]:
    matches = [
        observation
        for name, observations in store.observations.items()
        if scope in (None, name)
        for observation in observations
    ]
    return Page(items=matches[offset : offset + limit], total=len(matches))


@router.get("/history", summary="Acceptance over time", responses=describe_error_responses(422))
def list_histories(
    store: CurrentStore,
    scope: Annotated[str, Query(max_length=200, description="The scope to read.")] = "default",
    deployment_name: Annotated[
        str | None, Query(max_length=200, description="Only this deployment's. Default: all.")
    ] = None,
    offset: Offset = 0,
    limit: Annotated[
        int, Query(ge=1, le=MAX_HISTORIES, description="The most entries to return.")
    ] = MAX_HISTORIES,
) -> Page[History]:
    """List each deployment's observed AL over time, with the AL at which it breaks even."""
    observations = store.observations.get(scope, ())
    return build_histories(observations, store.catalog, deployment_name, offset, limit)


@router.get("/{id}", summary="Read one observation", responses=describe_error_responses(404, 422))
async def read_observation(id: Id, store: CurrentStore) -> Observation:
    for observations in store.observations.values():
        for observation in observations:
            if observation.id == id:
                return observation
    raise build_unknown_observation_error(id)


@router.delete(
    "/{id}",
    status_code=204,
    summary="Forget an observation",
    responses=describe_error_responses(404, 422, 503),
)
def forget_observation(id: Id, store: CurrentStore) -> None:
    """Delete the observation, so that predictions no longer use it."""
    with store.begin_write("observations") as connection:
        delete_observation(connection, id)
