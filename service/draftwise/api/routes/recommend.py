"""POST /recommend."""

from typing import Annotated

from fastapi import APIRouter, Body, Request
from fastapi.concurrency import run_in_threadpool

from draftwise.advisor import recommend as advisor
from draftwise.api.dependencies import CurrentStore
from draftwise.api.examples import RECOMMEND_EXAMPLES
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.heavy_requests import can_run_inline, is_heavy_recommendation
from draftwise.api.workers.pool import offload_request
from draftwise.schema.answer import RecommendAnswer
from draftwise.schema.request import RecommendRequest

router = APIRouter(tags=["Answers"])


@router.post(
    "/recommend",
    summary="Choose a drafter and a draft length",
    responses=describe_error_responses(422),
)
async def recommend(
    request: Annotated[RecommendRequest, Body(openapi_examples=RECOMMEND_EXAMPLES)],
    store: CurrentStore,
    http: Request,
) -> RecommendAnswer:
    """Evaluate every drafter at every draft length, and recommend which to deploy, if any.

    It stores nothing.
    """
    scope = store.observations.get(request.scope or "", ())
    arguments = (request, store.catalog, scope)
    body = await http.body()
    if is_heavy_recommendation(request):
        offload_request(http.scope, body)
    elif can_run_inline(request, body, len(scope)):
        return advisor.recommend(*arguments)
    return await run_in_threadpool(advisor.recommend, *arguments)
