import json
import random

import pytest

from draftwise.core.speculation.lookup import corpus
from draftwise.core.speculation.lookup.automaton import AutomatonLookup
from draftwise.core.speculation.lookup.corpus import CorpusLookup
from draftwise.core.speculation.lookup.ngram import NgramLookup
from draftwise.core.speculation.lookup.steps import replay_lookup
from draftwise.core.speculation.lookup.suffix_tree import SuffixTreeLookup
from draftwise.core.speculation.lookup.token_buffer import Completion
from draftwise.core.speculation.lookup.trie import TrieLookup
from tests.published_data import PUBLISHED_DATA
from tests.replay import reference_lookups

LOOKUPS = {
    "earliest": (
        NgramLookup(2, 5, "earliest"),
        reference_lookups.make_ngram_drafter(2, 5, min),
        False,
    ),
    "latest": (
        NgramLookup(2, 3, "latest", True),
        reference_lookups.make_ngram_drafter(2, 3, max),
        True,
    ),
    "automaton": (AutomatonLookup(), reference_lookups.make_ngram_drafter(1, 1000, min), False),
    "corpus": (CorpusLookup(24), reference_lookups.draft_from_corpus, True),
    "suffix tree": (SuffixTreeLookup(8), reference_lookups.make_suffix_tree_drafter(8), False),
    "trie": (
        TrieLookup(1, 6, 7, prompt_tail=7),
        reference_lookups.make_trie_drafter(6, 7, 7),
        False,
    ),
    "trie with a window": (
        TrieLookup(1, 3, 7, prompt_tail=7),
        reference_lookups.make_trie_drafter(3, 7, 7),
        False,
    ),
}


def generate_requests(seed):
    """Return mutated slices of one text, so that matches tie, overlap and reach a request's end."""
    rng = random.Random(seed)
    vocab_size = (2, 3, 9)[seed % 3]
    source = rng.choices(range(vocab_size), k=30)

    def sample_slice(max_length):
        start = rng.randrange(12)
        tokens = source[start : start + rng.randint(0, max_length)]
        return [rng.randrange(vocab_size) if rng.random() < 0.1 else token for token in tokens]

    return [Completion(sample_slice(10), sample_slice(18)) for _ in range(12)]


@pytest.mark.parametrize("name", LOOKUPS)
def test_replay_matches_reference_lookup(name):
    lookup, draft, fill = LOOKUPS[name]
    for seed in range(6):
        requests = generate_requests(seed)
        steps = replay_lookup(lookup, requests, 6)
        for draft_length in (1, 3, 6):
            actual = (
                steps[draft_length - 1].count,
                round(steps[draft_length - 1].drafted_tokens * steps[draft_length - 1].count),
            )
            assert actual == reference_lookups.replay_requests(
                draft, requests, draft_length, fill=fill
            ), (
                seed,
                draft_length,
            )


@pytest.mark.parametrize("name", LOOKUPS)
def test_unique_tokens_take_one_step_per_token(name):
    steps = replay_lookup(
        LOOKUPS[name][0], [Completion([1, 2], [3, 4, 5, 6]), Completion([], [7])], 64
    )
    assert {
        (result.count, result.acceptance_length, result.drafted_tokens) for result in steps
    } == {(3, 1, 0)}


def test_evicted_response_is_not_drafted_from(monkeypatch):
    repeated, other = Completion([1], list(range(2, 20))), Completion([], list(range(100, 200)))
    assert replay_lookup(CorpusLookup(24), [repeated, other, repeated], 16)[-1].count == 17 + 99 + 1
    monkeypatch.setattr(corpus, "CORPUS_TOKENS", 100)
    assert (
        replay_lookup(CorpusLookup(24), [repeated, other, repeated], 16)[-1].count == 17 + 99 + 17
    )


@pytest.mark.published_data("traces")
def test_ngram_replay_matches_published_counts():
    path = PUBLISHED_DATA / "traces" / "llama31_8b_requests.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    requests = [Completion(row["prompt_token_ids"], row["output_token_ids"]) for row in rows]
    emitted = NgramLookup(3, 7, "earliest").propose_drafts(requests, 20).accepted[-1] + 1
    published = [count for row in rows for count in row["ngram_length_at"][1:]]
    assert published
    # A few published counts run on past the logged output.
    remaining = [remaining for _, output in requests for remaining in range(len(output) - 1, 0, -1)]
    assert list(map(min, emitted.tolist(), remaining)) == list(map(min, published, remaining))
