"""vLLM's GPU suffix decoding.

It drafts from the request's longest match, or by majority vote over finished responses if those
have longer matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.lookup.ngram import (
    NgramLookup,
    build_copied_drafts,
    count_accepted_tokens,
)
from draftwise.core.speculation.lookup.repeats import POSITION_MASK
from draftwise.core.speculation.lookup.steps import Drafts
from draftwise.core.speculation.lookup.token_buffer import (
    END,
    POSITION_BITS,
    Completion,
    TokenBuffer,
    Tokens,
    build_sliding_windows,
    compute_common_prefix_length,
    iter_chunks,
)
from draftwise.core.values import Indices

# vLLM's defaults and constants, from v1/worker/gpu/spec_decode/suffix/speculator.py in 0.35.0.
CORPUS_TOKENS = 2**20
_PROMPT_TAIL = 3
_KEY_LENGTHS = (4, 2)
_BUCKETS = CORPUS_TOKENS // 4
_SLOTS = 8
_HASH_FACTOR = 0x9E3779B97F4A7C15 - 2**64

# A multiple of every possible voter count, so that scores are integers and ties are exact.
_VOTE_SCALE = lcm(*range(1, len(_KEY_LENGTHS) * _SLOTS + 1))
_LENGTH_BITS = 8

VoterMask = NDArray[np.uint16]
"""A bitmask over a step's candidates."""


class CandidateMatches(NamedTuple):
    """One entry per (step, match length) that some corpus candidate reaches, in that order."""

    candidates: Tokens
    """A row for each step, of positions in the corpus, newest first."""
    rows: Indices
    match_lengths: Tokens
    voters: VoterMask
    """The candidates whose match is at least `match_lengths` long."""


@dataclass(frozen=True)
class CorpusLookup:
    max_match_tokens: int

    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        text, corpus = (
            TokenBuffer.from_requests(requests),
            TokenBuffer.from_requests(requests, _PROMPT_TAIL),
        )
        local_matches = NgramLookup(1, self.max_match_tokens, "latest").find_matches(text)
        drafts = build_copied_drafts(text, local_matches.sources, max_draft_length, fill=True)
        candidates = np.hstack([_look_up_buckets(corpus, length) for length in _KEY_LENGTHS])
        voting_steps = np.flatnonzero(
            (local_matches.lengths < self.max_match_tokens) & candidates.any(axis=1)
        )
        histories, corpus_histories = self._build_histories(text), self._build_histories(corpus)
        for chunk in iter_chunks(len(voting_steps)):
            steps = voting_steps[chunk]
            history = histories[text.draft_positions[steps]]
            matches = _match_candidates(
                candidates[steps], history, corpus_histories, local_matches.lengths[steps]
            )
            if len(matches.rows):
                _apply_corpus_drafts(drafts, steps, matches, corpus, local_matches.lengths)
        return drafts

    def _build_histories(self, text: TokenBuffer) -> Tokens:
        """Return a row per position with the preceding tokens, most recent first."""
        return build_sliding_windows(text.tokens[-2::-1], self.max_match_tokens)[::-1]


def _look_up_buckets(corpus: TokenBuffer, key_length: int) -> Tokens:
    """Return the corpus positions in each step's hash bucket, for keys of `key_length` tokens.

    Responses take the slots round-robin, and the newest overwrites.
    """
    positions = np.flatnonzero(corpus.tokens != END)
    hashes, is_complete = np.zeros_like(positions), np.ones(len(positions), bool)
    for offset in range(1, key_length + 1):
        token = corpus.tokens[np.maximum(positions - offset, 0)]
        hashes, is_complete = (hashes ^ token) * _HASH_FACTOR, is_complete & (token != END)
    keys = np.sort((((hashes >> 29 ^ hashes) % _BUCKETS) << POSITION_BITS | positions)[is_complete])
    positions = keys & POSITION_MASK
    buckets, requests = keys - positions, corpus.request_indices[positions]
    is_group_start = np.diff(buckets + requests, prepend=-1) != 0
    before_request = np.maximum.accumulate(np.arange(len(keys)) * is_group_start)
    request_starts = np.flatnonzero(corpus.tokens == END)[requests]
    oldest_kept = buckets + np.maximum(request_starts - CORPUS_TOKENS, 0)
    slots, found = requests % _SLOTS, np.zeros((_SLOTS, len(corpus.tokens)), np.int32)
    for slot in range(_SLOTS):
        newest = np.maximum.accumulate(np.append(0, keys * (slots == slot)))[before_request]
        found[slot, positions] = (newest & POSITION_MASK) * (newest > oldest_kept)
    return found.T[corpus.draft_positions]


def _match_candidates(
    candidates: Tokens, history: Tokens, corpus_histories: Tokens, local_lengths: Indices
) -> CandidateMatches:
    """Match `candidates` against `history`, keeping steps where one exceeds `local_lengths`."""
    # Both buckets may hold one position, and a bucket also holds other keys.
    candidates[:, :_SLOTS] *= candidates[:, :_SLOTS] != candidates[:, _SLOTS:]
    rows, columns = np.nonzero(candidates)
    lengths = np.zeros_like(candidates)
    lengths[rows, columns] = compute_common_prefix_length(
        corpus_histories[candidates[rows, columns]], history[rows]
    )
    lengths *= lengths >= np.repeat(_KEY_LENGTHS, _SLOTS)
    lengths[lengths.max(axis=1) <= local_lengths] = 0
    newest_first = np.sort(candidates << _LENGTH_BITS | lengths, axis=1)[:, ::-1]
    candidates, lengths = np.divmod(newest_first, 2**_LENGTH_BITS)
    ordered = np.sort(lengths, axis=1)
    rows, columns = np.nonzero(np.diff(ordered, prepend=0))
    match_lengths = ordered[rows, columns]
    return CandidateMatches(
        candidates, rows, match_lengths, _pack_mask(lengths[rows] >= match_lengths[:, None])
    )


def _pack_mask(chosen: NDArray[np.bool_]) -> VoterMask:
    return np.packbits(chosen, bitorder="little").view("<u2")


def _find_newest(voters: VoterMask) -> NDArray[np.uint8]:
    """Return the column of the lowest set bit of `voters`, which is the newest candidate."""
    up_to_lowest: NDArray[np.uint8] = np.bitwise_count(voters ^ (voters - 1))
    return up_to_lowest - 1


def _vote_on_chains(
    matches: CandidateMatches, corpus: TokenBuffer, draft_length: int
) -> tuple[Indices, Tokens]:
    """At each depth up to `draft_length`, keep the candidates with the most frequent next token.

    Return the corpus position of each winning chain, and its vote count at each depth (rows).
    """
    voters, votes = matches.voters.copy(), np.ones((draft_length, len(matches.rows)), np.int32)
    active = np.arange(len(voters))
    for depth in range(draft_length):
        tokens = corpus.tokens.take(matches.candidates + depth, mode="clip")
        continuing = voters[active] & _pack_mask(tokens != END)[matches.rows[active]]
        active, continuing = active[continuing > 0], continuing[continuing > 0]
        voters[active] = winners = _select_plurality(continuing, tokens, matches.rows[active])
        votes[depth, active] = count = np.bitwise_count(winners)
        if not len(active := active[count > 1]):
            break
    chains = matches.candidates[matches.rows, _find_newest(voters)].astype(np.intp)
    return chains, votes * (np.arange(draft_length)[:, None] < corpus.remaining_tokens[chains])


def _select_plurality(voters: VoterMask, tokens: Tokens, rows: Indices) -> VoterMask:
    """Return the mask of `voters` that have their row's most frequent token.

    The newest wins ties.
    """
    leading = voters & _pack_mask(
        tokens.take(rows, axis=0) == tokens[rows, _find_newest(voters)][:, None]
    )
    others = voters ^ leading
    if len(undecided := np.flatnonzero(np.bitwise_count(others) > np.bitwise_count(leading))):
        challenger = _select_plurality(others[undecided], tokens, rows[undecided])
        is_larger = np.bitwise_count(challenger) > np.bitwise_count(leading[undecided])
        leading[undecided[is_larger]] = challenger[is_larger]
    return leading


def _apply_corpus_drafts(
    drafts: Drafts,
    steps: Indices,
    matches: CandidateMatches,
    corpus: TokenBuffer,
    local_lengths: Indices,
) -> None:
    """Overwrite `drafts` with the winning corpus chain where it matches more than the local one.

    At each D, the chain with the most votes per voter wins, and the longer match breaks a tie.
    """
    max_draft_length = len(drafts.accepted)
    chains, votes = _vote_on_chains(matches, corpus, max_draft_length)
    drafted, positions = (
        corpus.remaining_tokens[chains],
        corpus.draft_positions[steps[matches.rows]],
    )
    accepted = count_accepted_tokens(
        corpus, positions, chains, drafted, max_draft_length, fill=True
    )
    rows, firsts = np.unique(matches.rows, return_index=True)
    steps, vote_weights = (
        steps[rows],
        _VOTE_SCALE // np.bitwise_count(matches.voters).astype(np.intp),
    )
    # The low bits hold the entry's index, which increases with its match length.
    ranks = np.arange(len(chains))
    for row in range(max_draft_length):
        ranks += votes[row] * vote_weights << POSITION_BITS
        chosen = np.maximum.reduceat(ranks, firsts) & POSITION_MASK
        is_longer = matches.match_lengths[chosen] > local_lengths[steps]
        chosen, replaced = chosen[is_longer], steps[is_longer]
        drafts.accepted[row, replaced] = np.minimum(accepted[chosen], row + 1)
        drafts.drafted[row, replaced] = np.minimum(drafted[chosen], row + 1)
