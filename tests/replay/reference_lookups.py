"""Reference lookups, as each engine documents them: one draft per step, by exhaustive search."""

from collections import Counter
from fractions import Fraction

import numpy as np


def count_common_suffix(first, second, max_length):
    pairs = list(zip(reversed(first), reversed(second), strict=False))[:max_length]
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))


def find_request_match(history, min_length, max_length, occurrence):
    """Return the length of the longest suffix match within `history`, and the tokens after it."""
    ends = range(1, len(history))
    lengths = {end: count_common_suffix(history[:end], history, max_length) for end in ends}
    length = max(lengths.values(), default=0)
    if length < min_length:
        return 0, []
    return length, history[occurrence(end for end in ends if lengths[end] == length) :]


def make_ngram_drafter(min_length, max_length, occurrence):
    return lambda earlier, prompt, output, draft_length: [
        find_request_match(prompt + output, min_length, max_length, occurrence)[1][:draft_length]
    ]


def draft_from_corpus(earlier, prompt, output, draft_length):
    """Draft from earlier responses by majority vote, or from the request if it matches longer."""
    history = prompt + output
    documents = [before[-3:] + after for before, after in earlier]
    slots = {
        (key, number % 8): (number, offset)
        for number, document in enumerate(documents)
        for key in (2, 4)
        for offset in range(key, len(document))
        if document[offset - key : offset] == history[-key:]
    }
    matches = [
        (count_common_suffix(documents[number][:offset], history, 24), documents[number][offset:])
        for number, offset in sorted(set(slots.values()), reverse=True)
    ]
    chains = []
    for length in {length for length, _ in matches}:
        candidates = [following for matched, following in matches if matched >= length]
        chain, score, candidate_count = [], 0, len(candidates)
        while len(chain) < draft_length and (
            candidates := [tokens for tokens in candidates if tokens]
        ):
            ((token, votes),) = Counter(tokens[0] for tokens in candidates).most_common(1)
            chain, score = [*chain, token], score + Fraction(votes, candidate_count)
            candidates = [tokens[1:] for tokens in candidates if tokens[0] == token]
        chains.append((score, length, chain))
    local_length, local_tokens = find_request_match(history, 1, 24, max)
    _, length, chain = max(chains, default=(0, 0, []))
    return [chain if length > local_length else local_tokens[:draft_length]]


def list_next_tokens(documents, pattern):
    """Return the token after each occurrence of `pattern`, or None at a document's end."""
    return [
        [*document, None][end]
        for document in documents
        for end in range(len(pattern), len(document) + 1)
        if document[end - len(pattern) : end] == pattern
    ]


def make_suffix_tree_drafter(depth):
    def extend_greedily(documents, pattern, max_tokens):
        chain, probability, score = [], np.float32(1), np.float32(0)
        while len(chain) < max_tokens:
            following = list_next_tokens(documents, pattern + chain)
            counts, best_token = Counter(), None
            for token in filter(lambda token: token is not None, following):
                counts[token] += 1
                if best_token is None or counts[token] >= max(counts[best_token], 2):
                    best_token = token
            probability *= np.float32(counts[best_token]) / np.float32(len(following))
            if probability < 0.1:
                break
            chain, score = [*chain, best_token], score + probability
        return score, chain

    def draft(earlier, prompt, output, draft_length):
        candidates = []
        for is_local, documents in enumerate(
            ([*(o for _, o in earlier), output], [prompt + output])
        ):
            for match in range(1, min(depth - 1, len(documents[-1])) + 1):
                score, chain = extend_greedily(
                    documents, documents[-1][-match:], min(draft_length, match, depth - match)
                )
                candidates.append((score, is_local, match, chain))
        return [max(candidates)[-1]]

    return draft


def make_trie_drafter(max_length, depth, prompt_tail):
    def draft(earlier, prompt, output, draft_length):
        documents = [
            before[-prompt_tail:] + after for before, after in [*earlier, (prompt, output)]
        ]
        nodes = {}
        for match in range(min(max_length, len(documents[-1])), 0, -1):
            chain = []
            while match + len(chain) < depth:
                following = list_next_tokens(documents, documents[-1][-match:] + chain)
                if not (tokens := [token for token in following if token is not None]):
                    break
                chain.append(tokens[-1])
                nodes[tuple(chain)] = None
        return [list(node) for node in nodes][:draft_length] or [[]]

    return draft


def replay_requests(draft, requests, draft_length, *, fill=False):
    """Return the step count and the drafted token count. `draft` returns a list of token paths."""
    steps = drafted = 0
    for number, (prompt, output) in enumerate(requests):
        done = 1
        while done < len(output):
            paths = draft(requests[:number], prompt, output[:done], draft_length)
            drafted += len({tuple(path[: n + 1]) for path in paths for n in range(len(path))})
            filled = [
                path + [output[done - 1]] * (draft_length - len(path)) * fill for path in paths
            ]
            done += 1 + max(
                count_common_suffix(path[::-1], output[done:][::-1], draft_length)
                for path in filled
            )
            steps += 1
    return steps, drafted
