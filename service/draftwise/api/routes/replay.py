"""POST /replay."""

from typing import Annotated

from fastapi import APIRouter, Body, Request
from fastapi.openapi.models import Example

from draftwise.advisor.replay import replay_request
from draftwise.api.dependencies import CurrentCatalog, RawBody
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.pool import offload_request
from draftwise.schema.fail_fast import SMALL_BODY_BYTES
from draftwise.schema.replay import ReplayAnswer, ReplayRequest

router = APIRouter(tags=["Answers"])

_EXAMPLES: dict[str, Example] = {
    "edit": {
        "summary": "An output that repeats its prompt, with one token changed",
        "value": {
            "engine": "vllm",
            "max_draft_length": 4,
            "requests": [
                {
                    "prompt_token_ids": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 1],
                    "output_token_ids": [11, 12, 13, 14, 15, 99, 17, 18, 19, 20, 21, 22, 2],
                }
            ],
        },
    }
}


@router.post(
    "/replay",
    summary="Measure n-gram and suffix acceptance on your own text",
    responses=describe_error_responses(422, 503),
)
def replay(
    request: Annotated[ReplayRequest, Body(openapi_examples=_EXAMPLES)],
    body: RawBody,
    http: Request,
    catalog: CurrentCatalog,
) -> ReplayAnswer:
    """Run the engine's lookup algorithms on logged token ids, and return AL at each D.

    It stores nothing and logs no tokens.
    """
    if len(body) > SMALL_BODY_BYTES:
        offload_request(http.scope, body)
    return replay_request(request, catalog)
