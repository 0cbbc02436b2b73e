"""The active expert count under the synthetic routing of aiconfigurator's MoE tables."""

from functools import cache

import numpy as np

TRIAL_COUNT = 64


@cache
def estimate_active_experts(
    distribution: str, tokens: int, experts: int, experts_per_token: int
) -> float:
    """Estimate the mean number of experts that receive a token.

    `balanced` assigns tokens round-robin. `power_law_A` draws each expert a weight of density w^−A,
    splits the tokens by weight and rounds. A shortfall then goes to the least loaded experts, and a
    surplus comes from the most loaded.
    """
    assignments = tokens * experts_per_token
    if distribution == "balanced":
        return min(assignments, experts)
    power = 1 - float(distribution.removeprefix("power_law_"))
    low, high = (1, 0.8 * tokens) if assignments > experts else (0.01, 2)
    quantiles = np.random.default_rng(0).random((TRIAL_COUNT, experts))
    weights = (low**power + quantiles * (high**power - low**power)) ** (1 / power)
    loads = np.minimum(np.round(assignments * weights / weights.sum(axis=1, keepdims=True)), tokens)
    shortfall = np.maximum(assignments - loads.sum(axis=1), 0)
    return float(
        np.minimum(np.count_nonzero(loads, axis=1) + shortfall, min(assignments, experts)).mean()
    )
