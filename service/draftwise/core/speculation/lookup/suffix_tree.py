"""Arctic Inference's suffix decoding.

It follows the most frequent continuation in two counted suffix trees: one of the request and one of
all responses. A node is an n-gram, whose state at any time is stored at its latest occurrence until
then.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.lookup.repeats import POSITION_MASK, Repeats, iter_repeats
from draftwise.core.speculation.lookup.steps import Drafts
from draftwise.core.speculation.lookup.token_buffer import (
    END,
    NO_MATCH,
    POSITION_BITS,
    Completion,
    TokenBuffer,
    Tokens,
    build_sliding_windows,
    compute_common_prefix_length,
    iter_chunks,
)
from draftwise.core.values import Indices

# vLLM's default. Its default speculation factor of 1 limits a draft to the length of its match.
_MIN_PROBABILITY = 0.1
# Two match lengths whose occurrence counts differ by less than this fraction give nearly the same
# draft. On looping text, following both would double the run time.
_OCCURRENCE_TOLERANCE = 0.01
# A draft's rank is one integer, whose maximum is Arctic's choice. From the high bits: the score,
# whether it is from the request's tree, the match length, the draft length, and the end of its
# source.
_SCORE_SHIFT, _REQUEST_TREE_BIT, _MATCH_SHIFT, _LENGTH_SHIFT, _LENGTH_MASK = 32, 1 << 31, 26, 21, 31

Ranks = NDArray[np.int64]


class TreeLevel(NamedTuple):
    """One level of a tree: the n-grams of one length, indexed by the position after each."""

    counts: Tokens
    """Occurrences so far, this one included."""
    previous: Tokens
    best_children: Tokens
    """The latest position of its most frequent next token, counting the token at this position."""


@dataclass(frozen=True)
class SuffixTreeLookup:
    depth: int
    """The maximum length of a match and its draft together."""

    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        text, responses = (
            TokenBuffer.from_requests(requests),
            TokenBuffer.from_requests(requests, prompt_tail=0),
        )
        max_length = min(max_draft_length, self.depth // 2)
        best = np.zeros((max_length, len(text.draft_positions)), np.int64)
        self._rank_drafts(best, text, across_requests=False)
        self._rank_drafts(best, responses, across_requests=True)
        # A shorter draft is also a candidate at every larger D.
        np.maximum.accumulate(best, axis=0, out=best)
        accepted, drafted = _verify_drafts(best, text, responses)
        rows = np.minimum(np.arange(max_draft_length), max_length - 1)
        return Drafts(accepted[rows], drafted[rows])

    def _rank_drafts(self, best: Ranks, text: TokenBuffer, *, across_requests: bool) -> None:
        """Update `best` in place with the highest rank of one tree's drafts per length (rows)."""
        levels = _build_levels(text, self.depth, across_requests=across_requests)
        for chunk in iter_chunks(len(text.draft_positions)):
            positions = text.draft_positions[chunk]
            counts = [level.counts.take(positions) for level in levels]
            for match in range(1, self.depth):
                is_tried = counts[match] > 1
                # Equal occurrences give the same path, and the middle match length gives the
                # longest draft.
                if toward_middle := np.sign(self.depth // 2 - match):
                    differing = abs(counts[match] - counts[match + toward_middle])
                    is_tried &= differing > _OCCURRENCE_TOLERANCE * counts[match]
                rank = match << _MATCH_SHIFT | (0 if across_requests else _REQUEST_TREE_BIT)
                path = levels[match : min(2 * match, match + len(best), self.depth) + 1]
                _follow_best_children(
                    best[:, chunk], positions, np.flatnonzero(is_tried), path, rank
                )


def _follow_best_children(
    best: Ranks, positions: Indices, steps: Indices, path: list[TreeLevel], rank: int
) -> None:
    """Descend `path` and update `best`, while the path probability reaches `_MIN_PROBABILITY`."""
    current = node = positions[steps]
    count = path[0].counts.take(node).astype(np.float32)
    probability, score = np.ones(len(steps), np.float32), np.zeros(len(steps), np.float32)
    for length, (level, child_level) in enumerate(pairwise(path), start=1):
        # The token at `current` has not been generated yet.
        if (is_current := node == current).any():
            node = np.where(is_current, level.previous.take(current), node)
        drafted_at = level.best_children.take(node)
        node = np.add(drafted_at, 1, dtype=np.intp)
        parent_count, count = count, child_level.counts.take(node).astype(np.float32)
        probability *= count / parent_count
        score += probability
        continuing = np.flatnonzero((drafted_at != NO_MATCH) & (probability >= _MIN_PROBABILITY))
        if not len(continuing):
            return
        if len(continuing) < len(steps):
            steps, current, node, count = (
                steps[continuing],
                current[continuing],
                node[continuing],
                count[continuing],
            )
            probability, score = probability[continuing], score[continuing]
        # Positive floats sort in the same order as their bit patterns.
        ranks = score.view(np.int32).astype(np.int64) << _SCORE_SHIFT | node
        np.maximum.at(best[length - 1], steps, ranks | (rank | length << _LENGTH_SHIFT))


def _verify_drafts(best: Ranks, text: TokenBuffer, responses: TokenBuffer) -> Drafts:
    """Decode the drafts from the ranks in `best`, and count their accepted tokens."""
    token_windows = build_sliding_windows(
        np.concatenate([text.tokens, responses.tokens]), len(best)
    )
    accepted, drafted = np.zeros((2, *best.shape), np.uint8)
    for chunk in iter_chunks(len(text.draft_positions)):
        actual_tokens = token_windows[text.draft_positions[chunk]]
        for row, ranks in enumerate(best[:, chunk]):
            drafted[row, chunk] = lengths = ranks >> _LENGTH_SHIFT & _LENGTH_MASK
            ends = (ranks & POSITION_MASK) + len(text.tokens) * (ranks & _REQUEST_TREE_BIT == 0)
            accepted[row, chunk] = np.minimum(
                compute_common_prefix_length(token_windows[ends - lengths], actual_tokens), lengths
            )
    return Drafts(accepted, drafted)


def _build_levels(text: TokenBuffer, depth: int, *, across_requests: bool) -> list[TreeLevel]:
    """Build the tree's levels for lengths 0 to `depth`. Lengths without repeats share one."""
    size = len(text.tokens)
    token_positions = (np.arange(size) * (text.tokens != END)).astype(np.int32)
    unrepeated = TreeLevel(np.ones(size, np.int32), np.zeros(size, np.int32), token_positions)
    levels, shorter = [unrepeated] * (depth + 1), None
    for repeats in iter_repeats(text, depth, across_requests=across_requests):
        levels[repeats.length] = level = TreeLevel(*(array.copy() for array in unrepeated))
        earlier = np.arange(len(repeats.positions)) - repeats.group_starts
        level.counts[repeats.positions] = earlier + 1
        level.previous[repeats.positions] = repeats.find_previous()
        if shorter:
            _fill_best_children(text, shorter, levels)
        shorter = repeats
    if shorter and shorter.length < depth:
        _fill_best_children(text, shorter, levels)
    return levels


def _fill_best_children(text: TokenBuffer, repeats: Repeats, levels: list[TreeLevel]) -> None:
    """Set each n-gram's most frequent next token so far.

    Among tokens seen once the first wins; otherwise the last to reach the highest count does.
    """
    positions = repeats.positions
    counts = levels[repeats.length + 1].counts.take(positions + 1, mode="clip").astype(np.intp)
    # With its bits flipped, the earliest position is the largest.
    order = positions ^ POSITION_MASK * (counts == 1)
    sort_keys = (counts << POSITION_BITS | order) * (text.tokens.take(positions) != END)
    running_max = np.maximum.accumulate(repeats.group_starts << 2 * POSITION_BITS | sort_keys)
    counts, order = running_max >> POSITION_BITS & POSITION_MASK, running_max & POSITION_MASK
    levels[repeats.length].best_children[positions] = order ^ POSITION_MASK * (counts == 1)
