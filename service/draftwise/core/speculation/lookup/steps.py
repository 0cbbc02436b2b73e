"""Conversion of per-position drafts to the decode steps that an engine would run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.lookup.token_buffer import Completion, TokenBuffer
from draftwise.core.values import Indices

Counts = NDArray[np.uint8]


class Drafts(NamedTuple):
    """Token counts by D (rows, from 1) and by `TokenBuffer.draft_positions` (columns)."""

    accepted: Counts
    drafted: Counts
    """The tokens that the lookup found, without an engine's filler tokens."""


class Lookup(Protocol):
    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        """Draft at every output position of `requests`, for D = 1 to `max_draft_length`."""


@dataclass(frozen=True)
class ReplayStats:
    """The statistics of a replay at one D."""

    count: int
    acceptance_length: float
    drafted_tokens: float
    """The mean per step."""


def replay_lookup(
    lookup: Lookup, requests: Sequence[Completion], max_draft_length: int
) -> list[ReplayStats]:
    """Replay `requests` in sequence with `lookup`, for D = 1 to `max_draft_length`.

    At least one request must have two output tokens.
    """
    outputs = TokenBuffer.from_requests(requests, prompt_tail=0)
    tokens_left = outputs.remaining_tokens[outputs.draft_positions]
    return [
        _count_steps(np.minimum(accepted + 1, tokens_left), drafted)
        for accepted, drafted in zip(
            *lookup.propose_drafts(requests, max_draft_length), strict=True
        )
    ]


def truncate_per_draft_length(tokens: Indices, max_draft_length: int) -> Counts:
    """Cap `tokens` at each D (rows), for lookups whose shorter drafts are prefixes."""
    lengths = np.arange(1, max_draft_length + 1, dtype=np.uint8)
    return np.minimum(np.minimum(tokens, max_draft_length).astype(np.uint8), lengths[:, None])


def _count_steps(emitted: Indices, drafted: Counts) -> ReplayStats:
    """Count the steps and mean drafted tokens, given the tokens `emitted` at each position.

    Only a step that emits several tokens skips positions, so only those are traversed.
    """
    skipping = np.flatnonzero(emitted > 1)
    skipping_before = np.concatenate([[0], np.cumsum(emitted > 1)])
    following = memoryview(skipping_before[skipping + emitted[skipping]].data)
    taken, index, count = [], 0, len(skipping)
    while index < count:
        taken.append(index)
        index = following[index]
    starts = skipping[taken]
    ends = starts + emitted[starts]
    drafted_before = np.concatenate([[0], np.cumsum(drafted, dtype=np.intp)])
    steps = len(emitted) - int((ends - starts - 1).sum())
    skipped_drafts = (drafted_before[ends] - drafted_before[starts + 1]).sum()
    return ReplayStats(
        steps, len(emitted) / steps, float(drafted_before[-1] - skipped_drafts) / steps
    )
