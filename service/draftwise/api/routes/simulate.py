"""POST /simulate."""

from typing import Annotated

from fastapi import APIRouter, Body, Request
from fastapi.openapi.models import Example

from draftwise.advisor.simulate.answer import simulate_request
from draftwise.api.dependencies import CurrentStore, RawBody
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.pool import offload_request
from draftwise.schema.simulation import SimulateAnswer, SimulateRequest

router = APIRouter(tags=["Answers"])

_EXAMPLES: dict[str, Example] = {
    "rate": {
        "summary": "An arrival rate, with limits on the 99th percentile",
        "value": {
            "model": "Qwen/Qwen3-8B",
            "gpu": "h100-sxm",
            "workload": {"request_rate_per_s": 6, "input_tokens_sd": 800, "output_tokens_sd": 400},
            "limits": {"ttft_p99_ms": 500, "tpot_p99_ms": 12},
        },
    },
    "trace": {
        "summary": "Three requests, of which two share their first block",
        "value": {
            "model": "Qwen/Qwen3-8B",
            "gpu": "h100-sxm",
            "trace": {
                "requests": [
                    {
                        "arrival_s": 0,
                        "input_tokens": 900,
                        "output_tokens": 90,
                        "prefix_blocks": [1],
                    },
                    {"arrival_s": 0.2, "input_tokens": 4000, "output_tokens": 300},
                    {
                        "arrival_s": 1,
                        "input_tokens": 700,
                        "output_tokens": 50,
                        "prefix_blocks": [1],
                    },
                ]
            },
        },
    },
}


@router.post(
    "/simulate",
    summary="Replay your traffic, and choose by its percentiles",
    responses=describe_error_responses(422, 503),
)
def simulate(
    request: Annotated[SimulateRequest, Body(openapi_examples=_EXAMPLES)],
    body: RawBody,
    http: Request,
    store: CurrentStore,
) -> SimulateAnswer:
    """Run a trace, or requests sampled from the workload, through the engine's scheduler.

    It simulates the baseline and the best few settings, which takes seconds. It stores nothing.
    """
    offload_request(http.scope, body)
    return simulate_request(request, store.catalog, store.observations.get(request.scope or "", ()))
