"""KV cache capacity and request limits of a replica. Sizes are per GPU."""

from math import inf
from typing import Literal

import numpy as np

from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.workload import MAX_CONCURRENCY
from draftwise.core.speculation.drafters.base import NO_DRAFTER, DrafterCostModel
from draftwise.core.values import Array, Numbers

BindingLimit = Literal["memory", "max_requests", "max_step_tokens"]

_LONG_CONTEXT_TOKENS = 2.0**20


def compute_pool_bytes(
    replica: Replica, drafter: DrafterCostModel = NO_DRAFTER, draft_length: Numbers = 0.0
) -> Array:
    """Return the size of the pool for KV caches and recurrent states.

    If the deployment sets `kv_cache_gib`, the drafter's estimated memory is subtracted from it.
    """
    pool = replica.memory.compute_pool_bytes(drafter.memory_upper_bound, draft_length)
    if (logged_gib := replica.deployment.kv_cache_gib) and _can_fit_weights(replica):
        drafter_bytes = replica.memory.compute_pool_bytes(NO_DRAFTER, 0.0) - pool
        pool = logged_gib * GIB - drafter_bytes
    return np.asarray(np.maximum(pool, 0.0))


def compute_request_bytes(
    replica: Replica,
    tokens: float,
    drafter: DrafterCostModel = NO_DRAFTER,
    draft_length: Numbers = 0.0,
) -> Array:
    """Return the pool bytes of one request whose context length is `tokens`."""
    return np.asarray(
        replica.memory.compute_request_bytes(tokens, drafter.memory_upper_bound, draft_length)
    )


def compute_shareable_token_bytes(
    replica: Replica, drafter: DrafterCostModel, draft_length: Numbers
) -> Array:
    """Return the KV bytes per token that a shared prefix saves.

    This is the slope at a very long context, since sliding windows and recurrent states are not
    shared.
    """
    long_bytes, doubled_bytes = (
        compute_request_bytes(replica, tokens, drafter, draft_length)
        for tokens in (_LONG_CONTEXT_TOKENS, 2 * _LONG_CONTEXT_TOKENS)
    )
    return (doubled_bytes - long_bytes) / _LONG_CONTEXT_TOKENS


def compute_capacity(
    replica: Replica, drafter: DrafterCostModel = NO_DRAFTER, draft_length: Numbers = 0.0
) -> Array:
    """Return how many requests fit in the replica's KV cache at their full length."""
    workload, shared_bytes = replica.workload, np.zeros(())
    if workload.shared_prefix_tokens:
        token_bytes = compute_shareable_token_bytes(replica, drafter, draft_length)
        shared_bytes = workload.shared_prefix_tokens * token_bytes
    private_bytes = (
        compute_request_bytes(replica, workload.reserved_tokens, drafter, draft_length)
        - shared_bytes
    )
    free_bytes = np.maximum(compute_pool_bytes(replica, drafter, draft_length) - shared_bytes, 0.0)
    per_group = np.floor(free_bytes / np.maximum(private_bytes, 1.0))
    return np.asarray(per_group * replica.parallelism.attention_data_parallel)


def can_fit_context(
    replica: Replica, tokens: float, drafter: DrafterCostModel = NO_DRAFTER, draft_length: int = 0
) -> bool:
    """Return whether the engine starts with a context limit of `tokens`."""
    required_bytes = replica.memory.compute_admission_bytes(
        tokens, drafter.memory_upper_bound, draft_length
    )
    return bool(required_bytes <= compute_pool_bytes(replica, drafter, draft_length))


def compute_request_limit(replica: Replica, budget_tokens: Numbers = 1.0) -> Numbers:
    """Return the maximum running requests under the server's limits, ignoring memory."""
    limits = replica.limits
    if not replica.engine.mixes_prefill:
        return limits.max_requests or inf
    per_group = np.maximum(replica.chunk_tokens // budget_tokens, 1.0)
    budget_requests = per_group * replica.parallelism.attention_data_parallel
    if limits.can_raise_step_tokens:
        budget_requests = np.maximum(budget_requests, limits.planned_requests)
    return np.asarray(np.minimum(budget_requests, limits.max_requests or inf))


def find_binding_limit(replica: Replica, prediction: Prediction) -> BindingLimit:
    """Return what caps the running requests. A limit derived from capacity counts as memory."""
    limit, limits = float(compute_request_limit(replica, prediction.budget_tokens)), replica.limits
    is_default = limits.reserves_for_default_requests
    if limit >= prediction.capacity:
        return "memory"
    if limit < (limits.max_requests or inf):
        return "max_step_tokens"
    return "max_requests" if replica.deployment.max_requests or is_default else "memory"


def compute_max_concurrency(replica: Replica) -> int:
    """Return the maximum running requests without speculation."""
    total_requests = replica.workload.total_requests or MAX_CONCURRENCY
    return int(
        min(
            float(compute_capacity(replica)),
            compute_request_limit(replica),
            total_requests,
            MAX_CONCURRENCY,
        )
    )


def _can_fit_weights(replica: Replica) -> bool:
    return replica.memory.weight_bytes < replica.gpu.memory_bytes
