"""POST /sweep."""

from typing import Annotated

from fastapi import APIRouter, Body, Request

from draftwise.advisor.sweep import answer
from draftwise.api.dependencies import CurrentStore, RawBody
from draftwise.api.examples import SWEEP_EXAMPLES
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.heavy_requests import is_heavy_sweep
from draftwise.api.workers.pool import offload_request
from draftwise.schema.sweep import SweepAnswer, SweepRequest

router = APIRouter(tags=["Answers"])


@router.post(
    "/sweep",
    summary="See how the answer moves with load and design",
    responses=describe_error_responses(422),
)
def sweep(
    request: Annotated[SweepRequest, Body(openapi_examples=SWEEP_EXAMPLES)],
    store: CurrentStore,
    body: RawBody,
    http: Request,
) -> SweepAnswer:
    """Return the best setting at each load, the Pareto frontier, one plan for all loads, and
    what-ifs.
    """
    scope = store.observations.get(request.scope or "", ())
    if is_heavy_sweep(request, len(scope)):
        offload_request(http.scope, body)
    return answer.sweep(request, store.catalog, scope)
