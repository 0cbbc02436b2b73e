"""Propose faster deployments on the same GPUs. They are never applied automatically."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from draftwise.advisor.evaluation import (
    Evaluation,
    can_search_backends,
    change_deployment,
    compute_gain,
    evaluate_scenario,
    list_other_backends,
)
from draftwise.advisor.points import build_deployment
from draftwise.core.model.layers import Attention, Recurrent
from draftwise.core.serving.limit_selection import estimate_peak_requests
from draftwise.core.serving.memory import find_binding_limit
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import MAX_UTILIZATION
from draftwise.schema.answer import Alternative

MIN_GAIN = 1.1
# Halving attention's time gains `MIN_GAIN` from about this share of the time per token. Below it,
# and without a queue, a smaller cache is not priced.
MIN_ATTENTION_SHARE = 0.17


def list_alternatives(evaluation: Evaluation) -> list[Alternative]:
    """Evaluate each change that could help, and return those that gain `MIN_GAIN`, best first."""
    if evaluation.scenario.startup.model_error:
        return []
    alternatives = []
    for fields in _propose_changes(evaluation):
        if (scenario := change_deployment(evaluation.scenario, **fields)) is None:
            continue
        other = evaluate_scenario(scenario.drop_unavailable())
        if (gain := compute_gain(other.ranking, evaluation.ranking)) >= MIN_GAIN:
            config = other.config
            drafter = config.candidate.config if config.candidate else None
            alternatives.append(
                Alternative(
                    deployment=build_deployment(config.replica),
                    method=drafter.method if drafter else "none",
                    checkpoint=drafter.checkpoint if drafter else None,
                    draft_length=config.draft_length,
                    speedup_over_recommendation=gain,
                    max_concurrency=int(other.ranking.chosen.capacity),
                )
            )
    return sorted(alternatives, key=lambda alternative: -alternative.speedup_over_recommendation)


def _propose_changes(evaluation: Evaluation) -> Iterator[Mapping[str, object]]:
    """Yield deployment overrides that address the bottleneck of `evaluation`."""
    scenario, ranking, _ = evaluation
    replica, chosen, rate = (
        scenario.replica,
        ranking.chosen,
        scenario.replica.workload.request_rate_per_s,
    )
    yield from _propose_default_settings(replica)
    gpus, _, groups = replica.parallelism
    is_saturated = not chosen.fits or bool(rate and rate > MAX_UTILIZATION * chosen.max_rate_per_s)
    if is_saturated:
        yield from _propose_limits(replica, find_binding_limit(replica, chosen))
    if not can_search_backends(scenario):
        yield from ({"attention_backend": name} for name in list_other_backends(scenario))
    attention_per_token_s = chosen.step.gpu.attention_s / chosen.acceptance_length
    attention_share = attention_per_token_s / chosen.metrics.tpot_s
    if not (is_saturated or attention_share >= MIN_ATTENTION_SHARE):
        return
    if replica.target.placement.kv_dtype != "fp8":
        yield {"kv_dtype": "fp8", "attention_backend": None}
    if groups == 1 < gpus <= chosen.concurrency and _has_replicated_kv_cache(replica):
        experts = gpus if replica.target.stack.moes else 1
        limit = replica.deployment.max_requests
        yield {
            "attention_data_parallel": gpus,
            "expert_parallel": experts,
            "kv_cache_gib": None,
            "max_requests": limit and max(limit, gpus),
        }


def _propose_default_settings(replica: Replica) -> Iterator[Mapping[str, object]]:
    """Yield the reversal of each setting that only slows the server."""
    deployment = replica.deployment
    if deployment.enforce_eager:
        yield {"enforce_eager": False, "kv_cache_gib": None}
    if not deployment.overlap_scheduling:
        yield {"overlap_scheduling": True}
    if deployment.weight_dtype == "fp32":
        kv_dtype = "fp8" if deployment.kv_dtype == "fp8" else None
        yield {"weight_dtype": "bf16", "kv_dtype": kv_dtype, "kv_cache_gib": None}


def _propose_limits(replica: Replica, binding_limit: str) -> Iterator[Mapping[str, object]]:
    """Yield a higher value for `binding_limit`, if it is a scheduler limit."""
    unlimited = replica.deployment.model_copy(update={"max_requests": None})
    if binding_limit == "max_requests":
        requests = estimate_peak_requests(replace(replica, deployment=unlimited))
        yield {"max_requests": max(requests, replica.parallelism.attention_data_parallel)}
    elif binding_limit == "max_step_tokens":
        yield {"max_step_tokens": 4 * int(replica.chunk_tokens)}


def _has_replicated_kv_cache(replica: Replica) -> bool:
    """Return whether tensor parallelism keeps copies of some layer's KV cache on several GPUs."""
    return any(
        not isinstance(layer, Attention) or layer.kv_heads < replica.parallelism.gpus
        for layer in replica.target.stack.mixers
        if not isinstance(layer, Recurrent)
    )
