"""The body and the answer of POST /replay."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from draftwise.core.engines.version import EngineVersion
from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.lookup.token_buffer import (
    MAX_REPLAYED_LENGTH,
    MAX_REPLAYED_TOKENS,
    MAX_REQUESTS,
)
from draftwise.core.values import Engine, LookupMethod, NotBoolean, ResponseWarning, Value

MAX_TOKEN_ID = 2**31 - 1
MAX_MATCH_TOKENS = 32

TokenIds = list[Annotated[int, Field(ge=0, le=MAX_TOKEN_ID, strict=True)]]
MatchTokens = Annotated[int, Field(ge=1, le=MAX_MATCH_TOKENS), NotBoolean]


class LoggedRequest(Value):
    """One request, in the token ids of the model that served it."""

    prompt_token_ids: TokenIds
    """The whole prompt, with its chat template."""
    output_token_ids: TokenIds
    """All that the model wrote, reasoning included."""


class ReplaySettings(Value):
    """Whose lookups to replay."""

    engine: Engine = "vllm"
    """The serving engine, each of which has algorithms of its own."""
    engine_version: EngineVersion | None = None
    """A release such as `0.22.1`, as in `/recommend`. Default: the newest known."""
    methods: Annotated[list[LookupMethod], Field(min_length=1, max_length=2)] | None = None
    """Default: each that the engine has."""
    max_draft_length: Annotated[int, Field(ge=1, le=MAX_REPLAYED_LENGTH), NotBoolean] = 16
    """Every D from 1 to this is replayed."""
    min_match_tokens: MatchTokens | None = None
    """The shortest match that `ngram` drafts from. Default: what `launch` sets."""
    max_match_tokens: MatchTokens | None = None
    """The longest match that `ngram` looks for. Default: what `launch` sets."""

    @model_validator(mode="after")
    def _validate_match_bounds(self) -> Self:
        if (self.min_match_tokens or 1) > (self.max_match_tokens or MAX_MATCH_TOKENS):
            raise ValueError("the shortest match is above the longest. Swap them")
        return self

    @model_validator(mode="after")
    def _require_ngram_for_match_bounds(self) -> Self:
        has_bounds = self.min_match_tokens or self.max_match_tokens
        if has_bounds and self.methods and "ngram" not in self.methods:
            raise ValueError("the match lengths apply only to ngram. Replay ngram, or remove them")
        return self


class ReplayRequest(ReplaySettings):
    """Logged requests, and whose lookups to replay on them."""

    requests: Annotated[list[LoggedRequest], Field(min_length=1, max_length=MAX_REQUESTS)]
    """In the order of their arrival, with at most 2,000,000 tokens in all."""


class ReplayedDrafter(Value):
    """What one lookup would have drafted."""

    method: LookupMethod
    """Its mechanism."""
    algorithm: str
    """How this version of the engine looks up a draft."""
    acceptance: ExplicitAcceptance
    """AL at each D, over all steps. Pass it to `/recommend` as this drafter's `acceptance`."""
    drafted_tokens_by_draft_length: dict[int, float]
    """The mean tokens that the lookup finds for a step. Some engines fill the other slots."""
    steps: int
    """Decode steps at the longest D, summed over requests."""


class ReplayAnswer(Value):
    """The acceptance of each lookup on the logged requests."""

    engine: Engine
    """The serving engine."""
    engine_version: str
    """The version whose algorithms were replayed."""
    requests: int
    """How many were replayed."""
    input_tokens: float
    """Their mean prompt length."""
    output_tokens: float
    """Their mean output length."""
    drafters: list[ReplayedDrafter]
    """One for each method."""
    warnings: list[ResponseWarning]
    """What to know before acting on this."""


def check_token_count(tokens: int) -> None:
    if tokens > MAX_REPLAYED_TOKENS:
        raise InvalidInputError(
            f"The requests hold {tokens:,} tokens. Send a sample of at most"
            f" {MAX_REPLAYED_TOKENS:,}.",
            "requests",
        )
