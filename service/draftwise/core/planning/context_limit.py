"""Selection of a server's context limit (`max_model_len`)."""

from bisect import bisect_left
from math import ceil, inf

import numpy as np

from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.serving.memory import can_fit_context, compute_pool_bytes
from draftwise.core.serving.replica import ROUND_TOKENS, Replica
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import Mask

# vLLM starts only if its KV cache holds one request at the limit, and our cache size is an
# estimate.
MEMORY_MARGIN = 1.1


def select_context_limit(
    replica: Replica, candidate: DrafterCandidate | None, draft_length: int
) -> int:
    """Return the explicit or workload-derived context limit, lowered until the server starts."""
    mean_tokens, explicit_tokens = (
        ceil(replica.workload.full_tokens),
        replica.limits.max_context_tokens,
    )
    longest_tokens = replica.limits.min_context_tokens
    limit = int(min(replica.planned_context_tokens, _get_draft_model_limit(replica, candidate)))
    margin = 1.0 if explicit_tokens else MEMORY_MARGIN
    drafter = candidate.drafter if candidate else NO_DRAFTER

    def exceeds_kv_cache(tokens: int) -> bool:
        return not can_fit_context(replica, margin * tokens, drafter, draft_length)

    if limit <= mean_tokens or not exceeds_kv_cache(limit):
        return limit
    first_limit = (mean_tokens // ROUND_TOKENS + 1) * ROUND_TOKENS
    limits = sorted(
        {
            mean_tokens,
            *range(first_limit, limit, ROUND_TOKENS),
            min(max(longest_tokens, mean_tokens), limit),
            limit,
        }
    )
    return limits[bisect_left(limits, True, lo=1, key=exceeds_kv_cache) - 1]


def can_keep_context_limit(replica: Replica, candidate: DrafterCandidate) -> Mask | bool:
    """Return, per D, whether the server starts at its required context limit with `candidate`.

    If the baseline does not start at that limit either, the limit is lowered for all candidates,
    and no D is excluded.
    """
    explicit_tokens = replica.limits.max_context_tokens
    tokens = explicit_tokens or replica.limits.min_context_tokens
    reserved_tokens = tokens * (1.0 if explicit_tokens else MEMORY_MARGIN)
    if not (tokens and can_fit_context(replica, reserved_tokens)):
        return True
    drafter, lengths = candidate.drafter, candidate.draft_lengths
    required_bytes = replica.memory.compute_admission_bytes(
        reserved_tokens, drafter.memory_upper_bound, lengths
    )
    fits = np.less_equal(required_bytes, compute_pool_bytes(replica, drafter, lengths))
    return np.asarray(fits & (tokens <= _get_draft_model_limit(replica, candidate)))


def _get_draft_model_limit(replica: Replica, candidate: DrafterCandidate | None) -> float:
    draft_model = candidate.config.architecture if candidate else None
    if draft_model and replica.engine.support.draft_model_limits_context:
        return draft_model.max_context_tokens or inf
    return inf
