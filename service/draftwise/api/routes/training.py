"""POST /training."""

from typing import Annotated

from fastapi import APIRouter, Body, Request

from draftwise.advisor.training.answer import plan_training
from draftwise.api.dependencies import CurrentStore, RawBody
from draftwise.api.examples import TRAINING_EXAMPLES
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.pool import offload_request
from draftwise.schema.training import TrainingAnswer, TrainingRequest

router = APIRouter(tags=["Answers"])


@router.post(
    "/training",
    summary="Decide whether to train a drafter",
    responses=describe_error_responses(422),
)
def training(
    request: Annotated[TrainingRequest, Body(openapi_examples=TRAINING_EXAMPLES)],
    store: CurrentStore,
    body: RawBody,
    http: Request,
) -> TrainingAnswer:
    """Return the cost, the gain and the payback time of adapting a head or training a new one."""
    offload_request(http.scope, body)
    return plan_training(request, store.catalog, store.observations.get(request.scope or "", ()))
