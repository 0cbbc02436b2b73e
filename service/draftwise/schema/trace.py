"""A trace of requests with their arrival times."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.values import NotBoolean, Size, Value

MAX_TRACE_REQUESTS = 100_000
MAX_TRACE_CHARACTERS = 32 * 2**20
MAX_TRACE_S = 366 * 86_400
BLOCK_TOKENS = 512

TraceText = Annotated[str, Field(min_length=1, max_length=MAX_TRACE_CHARACTERS)]


class TraceRequest(Value):
    """One request of a trace."""

    arrival_s: Annotated[float, Field(ge=0, le=1e12), NotBoolean]
    """When it arrived, from any origin. The requests may be in any order."""
    input_tokens: Size
    """The length of its prompt."""
    output_tokens: Size
    """The length of its output."""
    prefix_blocks: tuple[Annotated[int, NotBoolean], ...] = ()
    """An id for each block of its prompt. Two prompts share as many as agree from the start."""


class Trace(Value):
    """The requests to replay, as a list or as a file."""

    requests: (
        Annotated[list[TraceRequest], Field(min_length=1, max_length=MAX_TRACE_REQUESTS)] | None
    ) = None
    """One entry for each."""
    text: TraceText | None = None
    """A Mooncake, Azure, BurstGPT or AgentX trace, a CSV, or a scrape of an engine's `/metrics`.

    A CSV has the columns `arrival_s`, `input_tokens` and `output_tokens`. From a scrape, requests
    are drawn with the lengths and the hit rate that it shows, and what `workload` states wins.
    """
    earlier_text: TraceText | None = None
    """With a scrape: an earlier one of the same server. Only the traffic between them counts."""
    interval_s: Annotated[float, Field(ge=1e-3, le=MAX_TRACE_S), NotBoolean] | None = None
    """With a scrape: the time since the earlier one, or else since the server started.

    It gives the rate. Without it, `workload` must state the load.
    """
    block_tokens: Size = BLOCK_TOKENS
    """The tokens in one of `prefix_blocks`, unless the file states that."""
    time_scale: Annotated[float, Field(ge=0, le=1e6), NotBoolean] = 1.0
    """Multiplies the gaps between arrivals: 4 gives the replica a quarter of the rate."""

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if (self.requests is None) == (self.text is None):
            raise InvalidValueError(build_phrase("give either {trace.requests} or {trace.text}."))
        return self
