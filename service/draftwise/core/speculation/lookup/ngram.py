"""N-gram lookup: copy what followed the request's last tokens when they occurred before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from draftwise.core.speculation.lookup.repeats import iter_repeats
from draftwise.core.speculation.lookup.steps import Drafts, truncate_per_draft_length
from draftwise.core.speculation.lookup.token_buffer import (
    END,
    Completion,
    TokenBuffer,
    compute_common_prefix_length,
    iter_chunks,
)
from draftwise.core.values import Indices


class Matches(NamedTuple):
    """The match at each of `TokenBuffer.draft_positions`."""

    sources: Indices
    """The position that the draft is copied from."""
    lengths: Indices


@dataclass(frozen=True)
class NgramLookup:
    min_match_tokens: int
    max_match_tokens: int
    occurrence: Literal["earliest", "latest"]
    fills_with_last_token: bool = False
    """Whether slots without a draft repeat the last token, which the target may accept."""
    across_requests: bool = False

    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        text = TokenBuffer.from_requests(requests)
        sources = self.find_matches(text).sources
        return build_copied_drafts(text, sources, max_draft_length, fill=self.fills_with_last_token)

    def find_matches(self, text: TokenBuffer) -> Matches:
        """Find the longest match from `min_match_tokens` to `max_match_tokens` at each position."""
        sources, lengths = np.zeros((2, len(text.tokens)), np.intp)
        for repeats in iter_repeats(
            text, self.max_match_tokens, across_requests=self.across_requests, at_ends=False
        ):
            if repeats.length >= self.min_match_tokens:
                found = (
                    repeats.find_earliest()
                    if self.occurrence == "earliest"
                    else repeats.find_previous()
                )
                matched = repeats.positions[~repeats.is_group_start]
                sources[matched], lengths[matched] = found[~repeats.is_group_start], repeats.length
        return Matches(sources[text.draft_positions], lengths[text.draft_positions])


def build_copied_drafts(
    text: TokenBuffer, sources: Indices, max_draft_length: int, *, fill: bool
) -> Drafts:
    """Build drafts by copying from `sources`, up to the end of the history or source request."""
    drafted = np.minimum(text.draft_positions - sources, text.remaining_tokens[sources])
    accepted = count_accepted_tokens(
        text, text.draft_positions, sources, drafted, max_draft_length, fill=fill
    )
    return Drafts(
        truncate_per_draft_length(accepted, max_draft_length),
        truncate_per_draft_length(drafted, max_draft_length),
    )


def count_accepted_tokens(
    text: TokenBuffer,
    positions: Indices,
    sources: Indices,
    drafted: Indices,
    max_draft_length: int,
    *,
    fill: bool,
) -> Indices:
    """Count the accepted tokens when `drafted` tokens are copied from `sources` to `positions`.

    With `fill`, the remaining slots repeat the last token.
    """
    actual_tokens = text.next_tokens[:, :max_draft_length]
    accepted = np.zeros_like(positions)
    for chunk in iter_chunks(len(positions)):
        filler = text.tokens[positions[chunk] - 1, None] if fill else END
        is_drafted = np.arange(max_draft_length) < drafted[chunk, None]
        draft = np.where(is_drafted, actual_tokens[sources[chunk]], filler)
        accepted[chunk] = compute_common_prefix_length(draft, actual_tokens[positions[chunk]])
    return accepted
