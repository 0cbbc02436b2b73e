"""POST /timings."""

from typing import Annotated

from fastapi import APIRouter, Body

from draftwise.advisor.timings import time_kernels
from draftwise.api.dependencies import CurrentCatalog
from draftwise.api.examples import TIMINGS_EXAMPLES
from draftwise.api.problems import describe_error_responses
from draftwise.schema.timings import Timings, TimingsRequest

router = APIRouter(tags=["Answers"])


@router.post("/timings", summary="Predict kernel times", responses=describe_error_responses(422))
def timings(
    request: Annotated[TimingsRequest, Body(openapi_examples=TIMINGS_EXAMPLES)],
    catalog: CurrentCatalog,
) -> Timings:
    """Predict each kernel's latency with the kernel models that `/recommend` uses."""
    return time_kernels(request, catalog)
