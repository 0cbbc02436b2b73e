"""TensorRT-LLM's speculation methods.

The suffix automaton was read at commit a070a1f7, and the NGram that preceded it at 000a01de.
"""

from typing import NamedTuple

from draftwise.core.engines.methods.base import (
    LookupAlgorithm,
    LookupRules,
    MatchTokens,
    build_longest_match,
)
from draftwise.core.engines.version import Version
from draftwise.core.speculation.lookup.automaton import AutomatonLookup
from draftwise.core.values import Method

_MATCH_TOKENS = MatchTokens(1, 5)
_AUTOMATON_SINCE = Version(1, 3)


class TrtllmMethod(NamedTuple):
    name: str | None
    """The `decoding_type`, or None if no release has the method."""
    legacy_name: str | None = None
    """The `decoding_type` of 1.1 and 1.2."""
    legacy_length_key: str = "max_draft_len"
    """The key that takes D in 1.1 and 1.2."""
    settings: tuple[tuple[str, int], ...] = ()
    """Further keys of `speculative_config`."""
    class_prefix: str = ""
    """What the loader prepends to a head's class."""
    has_dspark_class: bool = False
    """For a block head, whether its class name contains `DSpark`."""
    needs_local_directory: bool = False
    """Whether its checkpoint's config is read only before a Hub id would be downloaded."""
    has_fixed_block: bool = False
    """Whether D must be the trained block size, which is also passed as `block_size`."""
    needs_full_batch_tokens: bool = False
    """Whether `max_num_tokens` must hold the verified tokens of `max_batch_size` requests."""
    overlaps_since: Version | None = None
    """The first release that runs it with the overlap scheduler. None if all known ones do."""
    samples_since: Version | None = None
    """The first release that applies a request's temperature with it. None if all known ones do."""
    has_context_buffer: bool = False
    """Whether its default attention backend preallocates a full-length cache for every request."""
    can_recompute_hits: bool = False
    """Whether it takes `context_recompute_tail`, in a release that has that key."""
    native_lookup_since: Version | None = None
    """For a lookup, the first release that does not run it in Python (`NGramPoolManager`)."""


# NGram is being removed, and the suffix automaton with a bounded match does the same lookup. Its
# pool is Python code, which needs the step's tokens before it can draft. MTP ignores
# `allow_advanced_sampling` up to 1.2.0rc8, which has the same `Version` as 1.2.0.
METHODS: dict[Method, TrtllmMethod] = {
    "external": TrtllmMethod("Draft_Target", "DraftTarget"),
    "mtp": TrtllmMethod(
        "MTP", "MTP", legacy_length_key="num_nextn_predict_layers", samples_since=Version(1, 3)
    ),
    "eagle3": TrtllmMethod("Eagle3", "Eagle", class_prefix="EAGLE3", samples_since=Version(1, 2)),
    "eagle": TrtllmMethod(None),
    "dflash": TrtllmMethod(
        "DFlash", needs_full_batch_tokens=True, has_context_buffer=True, can_recompute_hits=True
    ),
    "dspark": TrtllmMethod(
        "DSpark", has_dspark_class=True, needs_local_directory=True, has_fixed_block=True
    ),
    "ngram": TrtllmMethod(
        "SA",
        "NGram",
        settings=(("max_matching_ngram_size", _MATCH_TOKENS.longest),),
        overlaps_since=_AUTOMATON_SINCE,
        native_lookup_since=_AUTOMATON_SINCE,
    ),
    "suffix": TrtllmMethod("SA", settings=(("max_matching_ngram_size", -1),)),
}
CONTEXT_BUFFER_METHODS = tuple(
    method for method, spec in METHODS.items() if spec.has_context_buffer
)


def is_greedy_only(version: Version, method: Method) -> bool:
    """Return whether `version` may decode greedily with `method`, whatever a request sets."""
    since = METHODS[method].samples_since
    return since is not None and version < since


class TrtllmLookups(LookupRules):
    @property
    def launch_match_tokens(self) -> MatchTokens:
        return _MATCH_TOKENS

    def build_ngram(self, match: MatchTokens) -> LookupAlgorithm:
        return build_longest_match(match, across_requests=self.version < _AUTOMATON_SINCE)

    def build_suffix(self) -> LookupAlgorithm | None:
        if self.version < _AUTOMATON_SINCE:
            return None
        return LookupAlgorithm(
            AutomatonLookup(),
            "The longest match of any length in the request, continued from its earliest"
            " occurrence.",
        )
