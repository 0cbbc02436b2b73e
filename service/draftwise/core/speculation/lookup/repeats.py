"""Detection of repeated n-grams: the other occurrences of the tokens before each position."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.lookup.token_buffer import NO_MATCH, POSITION_BITS, TokenBuffer
from draftwise.core.values import Indices

POSITION_MASK = 2**POSITION_BITS - 1


@dataclass(frozen=True)
class Repeats:
    """The positions whose preceding `length` tokens occur more than once."""

    length: int
    positions: Indices
    """Grouped by n-gram, and increasing within a group."""
    is_group_start: NDArray[np.bool_]
    """Whether each position is the first of its group."""

    @cached_property
    def group_starts(self) -> Indices:
        """For each position, the index at which its group starts."""
        return np.maximum.accumulate(np.arange(len(self.is_group_start)) * self.is_group_start)

    def find_earliest(self) -> Indices:
        """Return each n-gram's first occurrence, or `NO_MATCH` for the first itself."""
        return np.where(self.is_group_start, NO_MATCH, self.positions[self.group_starts])

    def find_previous(self) -> Indices:
        """Return each n-gram's previous occurrence, or `NO_MATCH` (0) for the first."""
        return np.roll(self.positions, 1) * ~self.is_group_start


def iter_repeats(
    text: TokenBuffer, max_length: int, *, across_requests: bool, at_ends: bool = True
) -> Iterator[Repeats]:
    """Yield the repeated n-grams of each length from 1 to `max_length`, until there are none.

    Each length refines the previous groups by one token, which takes one sort however repetitive
    the text is. `at_ends` includes the n-grams at the end of a request, which have no next token.
    """
    # `END` is the lowest, so its rank is 0.
    token_ranks = np.unique(text.tokens, return_inverse=True)[1].astype(np.int32)
    positions = np.arange(1, len(text.tokens)) if at_ends else np.flatnonzero(token_ranks)
    groups = np.zeros_like(positions) if across_requests else text.request_indices[positions]
    for length in range(1, max_length + 1):
        earlier = token_ranks.take(positions - length)
        keys = ((groups << POSITION_BITS | earlier) << POSITION_BITS | positions)[earlier > 0]
        if (keys[1:] < keys[:-1]).any():
            keys.sort()
        ngrams, is_group_start = keys >> POSITION_BITS, np.ones(len(keys), bool)
        is_group_start[1:] = ngrams[1:] != ngrams[:-1]
        repeated = np.flatnonzero(~(is_group_start & np.roll(is_group_start, -1)))
        positions, is_group_start = (
            keys.take(repeated) & POSITION_MASK,
            is_group_start.take(repeated),
        )
        if not len(positions):
            return
        groups = np.cumsum(is_group_start)
        yield Repeats(length, positions, is_group_start)
