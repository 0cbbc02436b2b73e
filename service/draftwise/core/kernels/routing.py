"""MoE routing statistics: the experts that a batch activates, and the load imbalance."""

from statistics import NormalDist

import numpy as np

from draftwise.core.values import Array, Numbers

# Estimates. Experts' popularity follows a gamma distribution of this shape (infinite would be
# uniform), which gives about the distinct counts of the kernel tables' skewed routing.
DEFAULT_EVENNESS = 2.0
LOAD_VARIANCE = 1.0  # Of one expert's share of the tokens, relative to its mean squared.

# The expected maximum of n standard normal samples, by Blom's formula.
_RANKS = 2.0 ** np.arange(13)
_EXPECTED_MAX_DEVIATIONS = np.array(
    [NormalDist().inv_cdf((n - 0.375) / (n + 0.25)) for n in _RANKS]
)


def estimate_active_experts(
    tokens: Numbers,
    experts: Numbers,
    experts_per_token: Numbers,
    evenness: float = DEFAULT_EVENNESS,
) -> Array:
    """Return the expected number of experts that independently routed `tokens` activate."""
    miss_probability = np.maximum(1 - experts_per_token / experts, 1e-12)
    later_hits = np.maximum(tokens - 1, 0) * (-np.log(miss_probability) / evenness)
    return np.asarray(experts - experts * miss_probability * (1 + later_hits) ** -evenness)


def estimate_max_rank_load(
    tokens: Numbers,
    experts: Numbers,
    experts_per_token: Numbers,
    active_experts: Numbers,
    ranks: Numbers,
) -> tuple[Numbers, Numbers]:
    """Return the active experts and token-expert pairs on the most loaded of `ranks` GPUs."""
    if not isinstance(ranks, np.ndarray) and ranks == 1:
        return active_experts, tokens * experts_per_token
    deviations = np.interp(ranks, _RANKS, _EXPECTED_MAX_DEVIATIONS)
    local_experts = experts / ranks
    mean_active = active_experts / ranks
    active = mean_active + deviations * np.sqrt(
        mean_active * np.maximum(1 - mean_active / local_experts, 0)
    )
    mean_rows = tokens * (experts_per_token / ranks)
    rows = mean_rows + deviations * np.sqrt(
        mean_rows * (1 + mean_rows * (LOAD_VARIANCE / local_experts))
    )
    max_rows = tokens * np.minimum(experts_per_token, local_experts)
    max_active = np.minimum(active_experts, local_experts)
    return np.minimum(np.maximum(active, 1), max_active), np.minimum(np.maximum(rows, 1), max_rows)
