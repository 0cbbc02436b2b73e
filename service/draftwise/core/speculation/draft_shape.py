"""The token counts of one request in one speculative step."""

from dataclasses import dataclass
from typing import Self, TypeVar

from draftwise.core.values import Array, Numbers

Length = TypeVar("Length", int, float, Array, Numbers)


@dataclass(frozen=True)
class DraftShape:
    """The only source of token counts: other modules do not compute `1 + D` themselves."""

    drafted_tokens: Numbers
    """The draft length D."""
    verified_tokens: Numbers
    """The target's query tokens, its last sampled token included: 1 + D if all drafts are run."""
    passes: Numbers
    """The drafter's forward passes. The host launches and samples from each."""
    host_lookups: Numbers = 0.0
    """Tokens that the host looks up, serially across requests."""
    has_python_lookup: Numbers = False
    """Whether the host updates and searches a pool in Python, serially across requests."""
    stalls_host: Numbers = False
    """Whether the host must wait for this step to end before it prepares the next."""

    draft_slots: Numbers = 0.0
    """Tokens of the step limit that drafting uses in addition to `verified_tokens`."""
    adaptive_length: Numbers = 0.0
    """AL at D if the engine may verify fewer drafts (adaptive verification), else 0."""
    useful_drafts: Numbers = 0.0
    """With `adaptive_length`: the drafts that can be accepted, at most the trained block."""

    @property
    def budget_tokens(self) -> Numbers:
        """The tokens that one request takes of the step limit."""
        return self.verified_tokens + self.draft_slots

    @classmethod
    def from_length(cls, draft_length: Numbers, passes: Numbers = 0.0) -> Self:
        """Build the shape of a chain of `draft_length` tokens that are all verified."""
        return cls(draft_length, cls.count_verified_tokens(draft_length), passes)

    @staticmethod
    def count_verified_tokens(draft_length: Length) -> Length:
        """Return the target's query tokens per request: the drafts and the last sampled token."""
        return 1 + draft_length

    @staticmethod
    def get_max_acceptance_length(draft_length: Length) -> Length:
        """Return the most tokens that a step can emit: every draft and the bonus token."""
        return 1 + draft_length


NO_DRAFT = DraftShape.from_length(0.0)
