"""TensorRT-LLM's suffix automaton: copy from the earliest occurrence of the longest repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from draftwise.core.speculation.lookup.ngram import build_copied_drafts
from draftwise.core.speculation.lookup.steps import Drafts
from draftwise.core.speculation.lookup.token_buffer import NO_MATCH, Completion, TokenBuffer

_ROOT = 0


@dataclass(frozen=True)
class AutomatonLookup:
    def propose_drafts(self, requests: Sequence[Completion], max_draft_length: int) -> Drafts:
        text = TokenBuffer.from_requests(requests)
        sources = [NO_MATCH]
        for prompt, output in requests:
            start = len(sources)
            ends = _iter_repeat_ends([*prompt, *output])
            sources += (NO_MATCH, *[start + end if end else NO_MATCH for end in ends])
        return build_copied_drafts(
            text, np.array(sources)[text.draft_positions], max_draft_length, fill=False
        )


def _iter_repeat_ends(tokens: Sequence[int]) -> Iterator[int]:
    """Yield, per token, where the longest repeated suffix first ended, or 0 if there is none.

    This is the online construction of Blumer et al. (1985). A state represents the substrings with
    the same end positions, and its suffix link their longest suffix that also ends elsewhere.
    """
    transitions: list[dict[int, int]] = [{}]
    suffix_links, max_lengths, first_ends = [-1], [0], [0]
    last_state = _ROOT
    for end, token in enumerate(tokens, start=1):
        state, last_state = last_state, len(transitions)
        transitions.append({})
        suffix_links.append(_ROOT)
        max_lengths.append(end)
        first_ends.append(end)
        while state >= _ROOT and token not in transitions[state]:
            transitions[state][token] = last_state
            state = suffix_links[state]
        if state >= _ROOT:
            suffix_links[last_state] = repeat = transitions[state][token]
            if max_lengths[repeat] > max_lengths[state] + 1:
                clone = len(transitions)
                transitions.append(transitions[repeat].copy())
                suffix_links.append(suffix_links[repeat])
                max_lengths.append(max_lengths[state] + 1)
                first_ends.append(first_ends[repeat])
                suffix_links[repeat] = suffix_links[last_state] = clone
                while state >= _ROOT and transitions[state][token] == repeat:
                    transitions[state][token] = clone
                    state = suffix_links[state]
        yield first_ends[suffix_links[last_state]]
