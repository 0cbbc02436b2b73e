"""Logged requests as one token array. A position identifies the history before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from draftwise.core.values import Indices

END = -1
"""The separator between two requests."""
NO_MATCH = 0
"""The position that marks a missing match. It holds an `END`."""

# Positions, with an `END` for each request, must fit in 21 bits: three are sorted as one integer.
POSITION_BITS = 21
MAX_REPLAYED_TOKENS = 2_000_000
MAX_REQUESTS = 50_000
# A tree of drafts is kept as the bits of one integer.
MAX_REPLAYED_LENGTH = 64

_CHUNK_POSITIONS = 2**13

Tokens = NDArray[np.int32]


class Completion(NamedTuple):
    """A prompt and the model's output for it."""

    prompt: Sequence[int]
    output: Sequence[int]


@dataclass(frozen=True)
class TokenBuffer:
    tokens: Tokens
    """Each request's prompt and output, with an `END` on both sides."""
    draft_positions: Indices
    """The positions where a step can start: every output token but the first, which prefill
    emits.
    """

    @classmethod
    def from_requests(
        cls, requests: Sequence[Completion], prompt_tail: int = MAX_REPLAYED_TOKENS
    ) -> "TokenBuffer":
        """Concatenate `requests`, keeping the last `prompt_tail` tokens of each prompt."""
        tokens, drafting = [END], []
        for prompt, output in requests:
            tokens += prompt[max(len(prompt) - prompt_tail, 0) :]
            drafting.append(np.arange(len(tokens) + 1, len(tokens) + len(output)))
            tokens += (*output, END)
        return cls(np.array(tokens, np.int32), np.concatenate(drafting))

    @cached_property
    def next_tokens(self) -> Tokens:
        """A row per position with the tokens from that position on."""
        return build_sliding_windows(self.tokens, MAX_REPLAYED_LENGTH)

    @cached_property
    def request_indices(self) -> Indices:
        """The request index of each position. An `END` belongs to the request before it."""
        ends = self.tokens == END
        ends_before: Indices = np.cumsum(ends) - ends
        return ends_before - 1

    @cached_property
    def remaining_tokens(self) -> Indices:
        """The number of tokens from each position to the end of its request."""
        ends = np.flatnonzero(self.tokens == END)
        left: Indices = ends[self.request_indices + 1] - np.arange(len(self.tokens))
        return left


def iter_chunks(count: int) -> Iterator[slice]:
    """Yield slices of `range(count)` that are small enough to fit in the CPU cache."""
    return (slice(start, start + _CHUNK_POSITIONS) for start in range(0, count, _CHUNK_POSITIONS))


def build_sliding_windows(tokens: Tokens, width: int) -> Tokens:
    """Return a view with a row of the next `width` tokens per position, padded with `END`."""
    padded = np.concatenate([tokens, np.full(width, END, np.int32)])
    return np.lib.stride_tricks.sliding_window_view(padded, width)


def compute_common_prefix_length(first: Tokens, second: Tokens) -> Indices:
    """Return the common prefix length of each pair of rows, stopping at an `END`."""
    differs = (first != second) | (first == END)
    lengths: Indices = differs.argmax(axis=1)
    lengths[(lengths == 0) & ~differs[:, 0]] = differs.shape[1]
    return lengths
