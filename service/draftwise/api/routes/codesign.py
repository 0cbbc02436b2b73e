"""POST /codesign."""

from typing import Annotated

from fastapi import APIRouter, Body, Request

from draftwise.advisor.codesign import answer
from draftwise.api.dependencies import CurrentStore, RawBody
from draftwise.api.examples import CODESIGN_EXAMPLES
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.heavy_requests import is_heavy_codesign
from draftwise.api.workers.pool import offload_request
from draftwise.schema.codesign import CodesignAnswer, CodesignRequest

router = APIRouter(tags=["Answers"])


@router.post(
    "/codesign",
    summary="Compare designs of the next model under speculation",
    responses=describe_error_responses(422),
)
def codesign(
    request: Annotated[CodesignRequest, Body(openapi_examples=CODESIGN_EXAMPLES)],
    store: CurrentStore,
    body: RawBody,
    http: Request,
) -> CodesignAnswer:
    """Return each design's frontier, the effect of each parameter, and where speculation changes
    the ranking. Model quality is not predicted.
    """
    scope = store.observations.get(request.scope or "", ())
    if is_heavy_codesign(request, len(scope)):
        offload_request(http.scope, body)
    return answer.codesign(request, store.catalog, scope)
