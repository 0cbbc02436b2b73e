"""SGLang's NGRAM at a breadth of 1, on one trie that all requests share.

Each match, from the longest down, adds the chain of its most recent continuation to a tree, until
the tree has D tokens. A chain ends at the trie's depth, so even at this breadth a draft can branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.lookup.repeats import iter_repeats
from draftwise.core.speculation.lookup.steps import Drafts, truncate_per_draft_length
from draftwise.core.speculation.lookup.token_buffer import (
    END,
    NO_MATCH,
    Completion,
    TokenBuffer,
    Tokens,
    compute_common_prefix_length,
    iter_chunks,
)
from draftwise.core.values import Indices


@dataclass(frozen=True)
class TrieLookup:
    min_match_tokens: int
    max_match_tokens: int
    depth: int
    """The maximum length of a match and its chain together."""
    prompt_tail: int
    """How many of a prompt's last tokens enter the trie."""

    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        text = TokenBuffer.from_requests(requests, self.prompt_tail)
        latest, actual_tokens = (
            self._find_latest_occurrences(text),
            text.next_tokens[:, : self.depth],
        )
        accepted_mask, sizes = (
            np.zeros(len(text.draft_positions), np.uint64),
            np.zeros_like(text.draft_positions),
        )
        for chunk in iter_chunks(len(text.draft_positions)):
            positions = text.draft_positions[chunk]
            trees = _DraftTrees(actual_tokens[positions])
            for match in range(self.max_match_tokens, self.min_match_tokens - 1, -1):
                has_match = latest[match, positions] != NO_MATCH
                steps = np.flatnonzero(has_match & (trees.sizes < max_draft_length))
                trees.insert_chains(steps, _build_chains(text, latest[match:], positions[steps]))
            accepted_mask[chunk], sizes[chunk] = trees.accepted_mask, trees.sizes
        first_nodes = (np.uint64(2**length - 1) for length in range(1, max_draft_length + 1))
        accepted = np.array([np.bitwise_count(accepted_mask & nodes) for nodes in first_nodes])
        return Drafts(accepted, truncate_per_draft_length(sizes, max_draft_length))

    def _find_latest_occurrences(self, text: TokenBuffer) -> Tokens:
        """Return, by n-gram length (rows), the latest earlier occurrence that has a next token."""
        latest = np.zeros((self.depth, len(text.tokens)), np.int32)
        for repeats in iter_repeats(text, self.depth - 1, across_requests=True):
            positions = repeats.positions
            continued = np.where(text.tokens[positions] != END, np.arange(len(positions)), -1)
            before = np.maximum.accumulate(np.append(-1, continued[:-1]))
            in_group = before >= repeats.group_starts
            latest[repeats.length, positions] = np.where(in_group, positions[before], NO_MATCH)
        return latest


def _build_chains(text: TokenBuffer, latest: Tokens, current: Indices) -> Tokens:
    """Follow the most recent child at each depth. At a source's end, use an older occurrence."""
    chains = np.empty((len(latest), len(current)), np.int32)
    source = current.copy()
    for depth, earlier in enumerate(latest):
        token = text.tokens.take(source)
        exhausted = np.flatnonzero((source == current) | (token == END))
        source[exhausted] = earlier.take(source[exhausted])
        token[exhausted] = text.tokens.take(source[exhausted])
        chains[depth] = token
        source += source != NO_MATCH
    return chains.T


class _DraftTrees:
    """The draft tree of each step, with nodes numbered in insertion order."""

    def __init__(self, actual_tokens: Tokens) -> None:
        self._actual_tokens = actual_tokens
        self._branches = np.full((actual_tokens.shape[1], *actual_tokens.shape), END, np.int32)
        self._branch_counts = np.zeros(len(actual_tokens), np.intp)
        self.sizes = np.zeros(len(actual_tokens), np.intp)
        self.accepted_mask: NDArray[np.uint64] = np.zeros(len(actual_tokens), np.uint64)
        """A bitmask of the nodes that the target accepts."""

    def insert_chains(self, steps: Indices, chains: Tokens) -> None:
        """Insert `chains` into the trees of `steps`, sharing prefixes and extending branches."""
        width, counts = chains.shape[1], self._branch_counts[steps]
        shared, branch = np.zeros_like(steps), counts.copy()
        for index in range(counts.max(initial=0)):
            rows = np.flatnonzero(counts > index)
            known = self._branches[index, steps[rows], :width]
            common = compute_common_prefix_length(known, chains[rows])
            shared[rows] = np.maximum(shared[rows], common)
            # Earlier chains are shorter, so each row of `known` has an `END`.
            branch[rows[known[np.arange(len(rows)), common] == END]] = index
        self._branches[branch, steps, :width] = chains
        self._branch_counts[steps] = np.maximum(counts, branch + 1)

        accepted = compute_common_prefix_length(chains, self._actual_tokens[steps, :width])
        gained = np.maximum(accepted - shared, 0).astype(np.uint64)
        self.accepted_mask[steps] |= (2**gained - 1) << self.sizes[steps].astype(np.uint64)
        self.sizes[steps] += np.count_nonzero(chains != END, axis=1) - shared
