"""A drafter that is evaluated for a deployment."""

from dataclasses import dataclass
from typing import Literal

from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, ResponseWarning

Availability = Literal["available", "not_trained", "not_loadable"]


@dataclass(frozen=True, eq=False)
class DrafterCandidate:
    config: DrafterConfig
    drafter: Drafter
    draft_lengths: Array
    """The values of D to evaluate. The next three fields have one element per D."""
    draft: DraftShape
    engine_allows: Mask
    acceptance: AcceptanceEstimate
    availability: Availability
    reason: str
    """The explanation of `availability`."""
    warnings: tuple[ResponseWarning, ...]
    group: int
    """Candidates with the same `group` are alternatives, and only the best is reported."""

    @property
    def available(self) -> bool:
        return self.availability == "available"

    @property
    def has_published_acceptance(self) -> bool:
        """Whether its acceptance is from published data, not from the request or observations."""
        return self.acceptance.source.basis not in ("request", "observations")

    @property
    def title(self) -> str:
        title = MECHANISMS[self.config.method].title
        return f"{title} ({self.config.checkpoint})" if self.config.checkpoint else title
