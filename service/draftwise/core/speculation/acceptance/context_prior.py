"""The drop in level at unmeasured context lengths, estimated from similar drafters."""

from collections.abc import Iterable
from functools import lru_cache
from math import exp, log

from draftwise.core.speculation.acceptance.context import UNMEASURED, ContextProfile
from draftwise.core.speculation.acceptance.samples import DrafterKey, get_publisher
from draftwise.core.speculation.drafters import MECHANISMS

# Separately trained heads often see only short sequences. MTP heads and draft models are trained at
# the model's full length, so neither group is evidence for the other.
SEPARATELY_TRAINED_METHODS = {method for method, mechanism in MECHANISMS.items() if mechanism.head}
# Estimates of the weight of another drafter's drop.
OTHER_MECHANISM_WEIGHT = 0.25
SAME_PUBLISHER_WEIGHT = 4.0


class ContextPrior:
    """The context profiles of all drafters that were measured at long context."""

    def __init__(self, profiles: Iterable[tuple[DrafterKey, ContextProfile]]) -> None:
        self.profiles = {drafter: profile for drafter, profile in profiles if profile != UNMEASURED}

    def estimate_extra_drop(
        self, drafter: DrafterKey, measured: ContextProfile, tokens: float
    ) -> float:
        """Estimate the additional drop from the end of `measured` to a context of `tokens`.

        Some drafters keep their level and some collapse, so exp(-drop) is averaged instead of the
        drop. The result is at least the smallest drop measured for the same method and model.
        """
        known_tokens = measured.tokens[-1]
        if tokens <= known_tokens:
            return 0.0
        retained = total_weight = 0.0
        same_model_drops = []
        for other, drop in _compute_drops(self, known_tokens, tokens).items():
            if weight := _compute_weight(other, drafter):
                retained, total_weight = retained + weight * exp(-drop), total_weight + weight
                if other.checkpoint and (other.method, other.model) == drafter[:2]:
                    same_model_drops.append(drop)
        return max(
            -log(retained / total_weight) if total_weight else 0.0,
            min(same_model_drops, default=0.0),
            measured.extrapolate_drop(tokens) - measured.extrapolate_drop(known_tokens),
        )


@lru_cache(maxsize=64)
def _compute_drops(
    prior: ContextPrior, known_tokens: float, tokens: float
) -> dict[DrafterKey, float]:
    """Return each measured drafter's drop between `known_tokens` and `tokens`."""
    return {
        drafter: profile.extrapolate_drop(tokens) - profile.extrapolate_drop(known_tokens)
        for drafter, profile in prior.profiles.items()
    }


@lru_cache(maxsize=4096)
def _compute_weight(other: DrafterKey, drafter: DrafterKey) -> float:
    """Return the weight of `other` as evidence for `drafter`, by method and publisher."""
    if (other.method in SEPARATELY_TRAINED_METHODS) != (
        drafter.method in SEPARATELY_TRAINED_METHODS
    ):
        return 0.0
    weight = 1.0 if other.method == drafter.method else OTHER_MECHANISM_WEIGHT
    publisher = get_publisher(drafter.checkpoint, "")
    same_publisher = publisher and publisher == get_publisher(other.checkpoint, "")
    return weight * SAME_PUBLISHER_WEIGHT if same_publisher else weight
