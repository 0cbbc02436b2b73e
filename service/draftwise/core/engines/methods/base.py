"""The interface through which an engine selects its algorithms for `ngram` and `suffix`."""

from typing import Literal, NamedTuple

from draftwise.core.engines.version import Version
from draftwise.core.speculation.lookup.ngram import NgramLookup
from draftwise.core.speculation.lookup.steps import Lookup


class MatchTokens(NamedTuple):
    """The bounds on the length of an n-gram match."""

    shortest: int
    longest: int


class LookupAlgorithm(NamedTuple):
    lookup: Lookup
    description: str


class LookupRules:
    """The lookup algorithms of one release of an engine."""

    def __init__(self, version: Version) -> None:
        self.version = version

    @property
    def launch_match_tokens(self) -> MatchTokens:
        """The match bounds that a launch command runs with."""
        raise NotImplementedError

    @property
    def has_min_match_setting(self) -> bool:
        """Whether the minimum match length can be set. If not, it is one token."""
        return False

    def build_ngram(self, match: MatchTokens) -> LookupAlgorithm:
        """Build the n-gram algorithm for the bounds `match`."""
        raise NotImplementedError

    def build_suffix(self) -> LookupAlgorithm | None:
        """Build the suffix decoding algorithm, or return None if the release has none."""
        return None


def build_longest_match(
    match: MatchTokens, *, on_gpu: bool = False, across_requests: bool = False
) -> LookupAlgorithm:
    """Build an n-gram lookup that continues the longest match within `match`.

    With `on_gpu` it takes the latest occurrence, and pads a short draft with the last token.
    """
    occurrence: Literal["earliest", "latest"] = "latest" if on_gpu else "earliest"
    return LookupAlgorithm(
        NgramLookup(
            *match, occurrence, fills_with_last_token=on_gpu, across_requests=across_requests
        ),
        f"The longest match of {match.shortest} to {match.longest} tokens in"
        f" {'all requests' if across_requests else 'the request'}, continued from its"
        f" {occurrence} occurrence.",
    )
