"""vLLM's speculation methods. The version gates were read from its packages."""

from typing import NamedTuple

import numpy as np

from draftwise.core.engines.methods.base import (
    LookupAlgorithm,
    LookupRules,
    MatchTokens,
    build_longest_match,
)
from draftwise.core.engines.version import Version
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.lookup.corpus import CorpusLookup
from draftwise.core.speculation.lookup.suffix_tree import SuffixTreeLookup
from draftwise.core.values import Method, Numbers

MATCH_TOKENS = MatchTokens(2, 5)
ASYNC_SCHEDULING_SINCE = Version(0, 14)
_NGRAM_ON_GPU_SINCE = Version(0, 32)
_ARCTIC_SUFFIX_SINCE = Version(0, 11, 1)
_SUFFIX_ON_GPU_SINCE = Version(0, 34)
_SUFFIX_DEPTH = 24
_DRAFT_SLOTS_SINCE = Version(0, 17)
_SLOTS_PER_RUNNING_REQUEST_SINCE = Version(0, 28)
_SEPARATE_BLOCK_PASS_SINCE = Version(0, 33)


class VllmMethod(NamedTuple):
    name: str
    """The `method` of `--speculative-config`."""
    settings: tuple[tuple[str, int], ...] = ()
    """Further keys of `--speculative-config`."""
    class_prefix: str = ""
    """What transformers_utils/configs/eagle.py prepends to a head's class, unless it is there."""
    class_marker: str = ""
    """The substring that a head's class must contain, if vLLM loads the class as it is named."""
    async_scheduling_since: Version = ASYNC_SCHEDULING_SINCE
    on_gpu_since: Version | None = None
    """For a lookup, the first release that does not run it on the host."""
    selects_backend_since: Version | None = None
    """The first release whose drafter does not inherit the target's attention backend."""
    arctic_feature: str | None = None
    """The registry feature of the releases that need the arctic-inference package for it."""
    has_bonus_query: bool = False
    """Whether a block's query is the bonus token and D masks, rather than D tokens in all."""


METHODS: dict[Method, VllmMethod] = {
    "external": VllmMethod("draft_model", async_scheduling_since=Version(0, 16)),
    "mtp": VllmMethod("mtp"),
    "eagle3": VllmMethod("eagle3", class_prefix="Eagle3"),
    "eagle": VllmMethod("eagle", class_prefix="Eagle"),
    "dflash": VllmMethod(
        "dflash", class_prefix="DFlash", selects_backend_since=Version(0, 21), has_bonus_query=True
    ),
    "dspark": VllmMethod("dspark", class_marker="DSpark", selects_backend_since=Version(0, 35)),
    "ngram": VllmMethod(
        "ngram",
        (("prompt_lookup_min", MATCH_TOKENS.shortest), ("prompt_lookup_max", MATCH_TOKENS.longest)),
        on_gpu_since=_NGRAM_ON_GPU_SINCE,
    ),
    "suffix": VllmMethod(
        "suffix", on_gpu_since=_SUFFIX_ON_GPU_SINCE, arctic_feature="suffix_needs_arctic"
    ),
}


def count_draft_slots(version: Version, method: Method, draft_length: Numbers) -> Numbers:
    """Return `SpeculativeConfig.max_num_new_slots_for_drafting` of release `version`."""
    mechanism = MECHANISMS[method]
    if version < _DRAFT_SLOTS_SINCE:
        return 0.0
    if mechanism.is_standalone:
        return np.minimum(draft_length, 1.0)
    if mechanism.head != "block" or version >= _SEPARATE_BLOCK_PASS_SINCE:
        return 0.0
    if METHODS[method].has_bonus_query and not has_slot_reservation(version):
        return draft_length
    return np.maximum(draft_length - 1, 0.0)


def has_slot_reservation(version: Version) -> bool:
    """Return whether draft slots are subtracted for all `max_num_seqs` requests, running or not.

    `VllmConfig._set_max_num_scheduled_tokens` does so, and the server needs a token left.
    """
    return _DRAFT_SLOTS_SINCE <= version < _SLOTS_PER_RUNNING_REQUEST_SINCE


class VllmLookups(LookupRules):
    @property
    def launch_match_tokens(self) -> MatchTokens:
        return MATCH_TOKENS

    @property
    def has_min_match_setting(self) -> bool:
        return True

    def build_ngram(self, match: MatchTokens) -> LookupAlgorithm:
        return build_longest_match(match, on_gpu=self.version >= _NGRAM_ON_GPU_SINCE)

    def build_suffix(self) -> LookupAlgorithm | None:
        if self.version < _ARCTIC_SUFFIX_SINCE:
            return None
        if self.version < _SUFFIX_ON_GPU_SINCE:
            return LookupAlgorithm(
                SuffixTreeLookup(_SUFFIX_DEPTH),
                "Arctic Inference's suffix trees: the most frequent continuation, in the request or"
                " in all responses.",
            )
        return LookupAlgorithm(
            CorpusLookup(_SUFFIX_DEPTH),
            f"The longest match of up to {_SUFFIX_DEPTH} tokens in the request, or a vote among"
            " finished responses that match further.",
        )
