"""SGLang's speculation methods. The version gates were read from its packages."""

from typing import NamedTuple

from draftwise.core.engines.methods.base import LookupAlgorithm, LookupRules, MatchTokens
from draftwise.core.engines.version import Version
from draftwise.core.speculation.lookup.trie import TrieLookup
from draftwise.core.values import Method

# SGLang's defaults. Before `_FULL_DEPTH_SINCE` a match is bounded by a window.
_MATCH_TOKENS, _WINDOW_TOKENS = MatchTokens(1, 17), MatchTokens(1, 12)
_FULL_DEPTH_SINCE = Version(0, 5, 10)
_INSERTS_PROMPTS_SINCE = Version(1, 0, 0)
_TRIE_DEPTH = 18
_PROMPT_TAIL_TOKENS = 1024


class SglangMethod(NamedTuple):
    """The limits are those of arg_groups/deepseek_v4_hook.py and speculative_hook.py."""

    name: str | None
    """The value of `--speculative-algorithm`, or None if no release has the method."""
    draft_length_key: str | None = None
    """The setting that takes D, if the method has one of its own."""
    class_marker: str = ""
    """The substring that a head's class must contain. Other classes have other layers."""
    excluded_class_marker: str | None = None
    """The substring that a head's class must not contain."""
    disaggregation_since: Version | None = None
    """The first release with its speculative/*_disaggregation.py. None if all known ones do."""
    supports_attention_dp: bool = True
    attention_dp_feature: str | None = None
    """The registry feature that it needs to run with data-parallel attention."""
    supports_deepep: bool = True
    """Whether it runs with DeepEP for models other than DeepSeek-V4."""
    supports_deepseek_v4: bool = False
    supports_schedule: bool = False


METHODS: dict[Method, SglangMethod] = {
    "external": SglangMethod("STANDALONE", supports_attention_dp=False),
    "mtp": SglangMethod("EAGLE", supports_deepseek_v4=True, supports_schedule=True),
    "eagle3": SglangMethod("EAGLE3", class_marker="Eagle3", supports_schedule=True),
    "eagle": SglangMethod("EAGLE", class_marker="Eagle", supports_schedule=True),
    "dflash": SglangMethod(
        "DFLASH",
        excluded_class_marker="DSpark",
        disaggregation_since=Version(0, 5, 18),
        attention_dp_feature="dflash_with_attention_groups",
    ),
    "dspark": SglangMethod(
        "DSPARK",
        draft_length_key="speculative_dspark_block_size",
        class_marker="DSpark",
        disaggregation_since=Version(0, 5, 17),
        supports_deepep=False,
        supports_deepseek_v4=True,
    ),
    "ngram": SglangMethod(
        "NGRAM", disaggregation_since=Version(1, 0, 1), supports_attention_dp=False
    ),
    "suffix": SglangMethod(None),
}


class SglangLookups(LookupRules):
    @property
    def launch_match_tokens(self) -> MatchTokens:
        return _WINDOW_TOKENS if self.version < _FULL_DEPTH_SINCE else _MATCH_TOKENS

    @property
    def has_min_match_setting(self) -> bool:
        return self.version < _FULL_DEPTH_SINCE

    def build_ngram(self, match: MatchTokens) -> LookupAlgorithm:
        """Build the trie lookup.

        A step inserts the request's last tokens, so the first step inserts the prompt's tail.
        """
        min_depth = _TRIE_DEPTH if self.version < _FULL_DEPTH_SINCE else 0
        depth = max(match.longest + 1, min_depth)
        prompt_tail = _PROMPT_TAIL_TOKENS if self.version >= _INSERTS_PROMPTS_SINCE else depth - 1
        return LookupAlgorithm(
            TrieLookup(*match, depth, prompt_tail),
            f"Matches of {match.shortest} to {match.longest} tokens, continued as most recently, in"
            f" one trie of all responses and the last {prompt_tail:,} tokens of each prompt.",
        )
