"""POST /replay: measure the acceptance of an engine's lookup drafters on logged requests."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from draftwise.advisor.warnings import check_engine_version
from draftwise.catalog.catalog import Catalog
from draftwise.core.engines.methods.base import LookupAlgorithm, LookupRules, MatchTokens
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.lookup.steps import replay_lookup
from draftwise.core.speculation.lookup.token_buffer import Completion
from draftwise.core.values import LOOKUP_METHODS, LookupMethod, ResponseWarning
from draftwise.schema.replay import (
    ReplayAnswer,
    ReplayedDrafter,
    ReplayRequest,
    ReplaySettings,
    check_token_count,
)

# An estimate. Below this, a few requests decide the AL and shared lookups have seen little.
MIN_RELIABLE_REQUESTS = 50
MATCH_DIFFERS_CODE = "match_differs_from_launch"


def replay_request(request: ReplayRequest, catalog: Catalog) -> ReplayAnswer:
    logged = [
        Completion(record.prompt_token_ids, record.output_token_ids) for record in request.requests
    ]
    return Replayer(request, catalog).replay(logged)


class Replayer:
    """Replays request logs. The constructor validates `settings` before any log is read."""

    def __init__(self, settings: ReplaySettings, catalog: Catalog) -> None:
        engine = catalog.get_engine_profile(settings.engine, settings.engine_version)
        self._settings, self._version = settings, engine.version
        self.warnings = list(check_engine_version(engine, settings.engine_version))
        self._algorithms: dict[LookupMethod, LookupAlgorithm] = {}
        for method in dict.fromkeys(settings.methods or LOOKUP_METHODS):
            if method == "ngram":
                match = _resolve_match_tokens(settings, engine.lookups)
                self._algorithms[method] = engine.lookups.build_ngram(match)
                self.warnings += _check_match_tokens(settings, engine, match)
            elif algorithm := engine.lookups.build_suffix():
                self._algorithms[method] = algorithm
            elif settings.methods:
                raise InvalidInputError(
                    f"{engine.title} {engine.version} has no suffix decoding.",
                    "methods",
                    remedy="Replay ngram.",
                    suggestions=["ngram"],
                )

    def replay(self, requests: Sequence[Completion]) -> ReplayAnswer:
        """Replay each selected method on `requests`, and return its AL at each D."""
        check_token_count(sum(len(request.prompt) + len(request.output) for request in requests))
        if not any(len(request.output) > 1 for request in requests):
            raise InvalidInputError(
                "No output has two tokens, and prefill emits the first without a draft. Send whole"
                " completions.",
                "requests",
            )
        return ReplayAnswer(
            engine=self._settings.engine,
            engine_version=str(self._version),
            requests=len(requests),
            input_tokens=fmean(len(request.prompt) for request in requests),
            output_tokens=fmean(len(request.output) for request in requests),
            drafters=[self._replay_method(method, requests) for method in self._algorithms],
            warnings=[*self.warnings, *_check_sample_size(requests)],
        )

    def _replay_method(
        self, method: LookupMethod, requests: Sequence[Completion]
    ) -> ReplayedDrafter:
        lookup, description = self._algorithms[method]
        max_draft_length = self._settings.max_draft_length
        by_length = dict(enumerate(replay_lookup(lookup, requests, max_draft_length), start=1))
        lengths = {length: steps.acceptance_length for length, steps in by_length.items()}
        return ReplayedDrafter(
            method=method,
            algorithm=description,
            acceptance=ExplicitAcceptance(length_by_draft_length=lengths),
            drafted_tokens_by_draft_length={
                length: steps.drafted_tokens for length, steps in by_length.items()
            },
            steps=by_length[max_draft_length].count,
        )


def _resolve_match_tokens(settings: ReplaySettings, lookups: LookupRules) -> MatchTokens:
    """Return the n-gram match bounds. A default bound is clamped to an explicit one."""
    defaults = lookups.launch_match_tokens
    shortest = settings.min_match_tokens
    if shortest not in (None, 1) and not lookups.has_min_match_setting:
        raise InvalidInputError(
            "This engine has no minimum match length: one token always suffices.",
            "min_match_tokens",
            remedy="Remove it.",
        )
    longest = settings.max_match_tokens or max(defaults.longest, shortest or 1)
    return MatchTokens(shortest or min(defaults.shortest, longest), longest)


def _check_match_tokens(
    settings: ReplaySettings, engine: EngineProfile, match: MatchTokens
) -> Iterator[ResponseWarning]:
    defaults = engine.lookups.launch_match_tokens
    if match != defaults:
        message = (
            f"N-gram was replayed with matches of {match.shortest} to {match.longest} tokens, and"
            f" launch commands use {defaults.shortest} to {defaults.longest}. Change the command to"
            " get this AL."
        )
        yield ResponseWarning(code=MATCH_DIFFERS_CODE, message=message)


def _check_sample_size(requests: Sequence[Completion]) -> Iterator[ResponseWarning]:
    if len(requests) < MIN_RELIABLE_REQUESTS:
        message = (
            f"AL differs widely between requests, and this is the mean of only {len(requests)}."
            " Replay a few hundred."
        )
        yield ResponseWarning(code="few_requests", message=message)
