"""The speculation setting of one simulation."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.speculation.drafters.base import NO_DRAFTER, Drafter
from draftwise.core.values import Method


@dataclass(frozen=True)
class Setting:
    """A drafter with its schedule and acceptance. The default is the baseline."""

    drafter: Drafter = NO_DRAFTER
    tiers: Tiers = ((1, 0),)
    acceptance_lengths: Mapping[int, float] = field(default_factory=dict)
    """The AL by D."""
    time_scale: float = 1.0
    """The factor on step times, learned from observed runs."""
    method: Method | None = None
    """The speculation method, which determines how an engine release runs the drafter."""
    decode_scale: float = 1.0
    """A further factor on decode times, but not on prefill."""

    @property
    def max_draft_length(self) -> int:
        return max(length for _, length in self.tiers)
