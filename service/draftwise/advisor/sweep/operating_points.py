"""Convert a replica's prediction to an operating point with its cost."""

from typing import NamedTuple

from draftwise.advisor.scenario import Scenario
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.serving.prediction import Prediction
from draftwise.schema.sweep import OperatingPoint

HOUR_S = 3600


class Operation(NamedTuple):
    scenario: Scenario
    prediction: Prediction
    candidate: DrafterCandidate | None = None
    replicas: int | None = None
    """The number of replicas that share the arrival rate, if there is one."""


def build_operating_point(operation: Operation, gpu_price_per_hour: float | None) -> OperatingPoint:
    scenario, prediction, candidate, replicas = operation
    metrics, gpus = prediction.metrics, scenario.replica.parallelism.gpus
    tokens_per_s_per_gpu, cost = float(metrics.tokens_per_s / gpus), None
    if gpu_price_per_hour is not None:
        cost = 1e6 * gpu_price_per_hour / (HOUR_S * tokens_per_s_per_gpu)
    return OperatingPoint(
        gpu=scenario.replica.gpu.name,
        tensor_parallel=gpus,
        replicas=replicas,
        concurrency=max(round(min(float(prediction.concurrency), float(prediction.requests))), 1),
        method=candidate.config.method if candidate else "none",
        checkpoint=candidate.config.checkpoint if candidate else None,
        draft_length=int(prediction.draft_length),
        tpot_ms=1e3 * metrics.tpot_s,
        ttft_ms=1e3 * metrics.ttft_s,
        tokens_per_s_per_user=1 / metrics.tpot_s,
        tokens_per_s_per_gpu=tokens_per_s_per_gpu,
        cost_per_million_output_tokens=cost,
    )
