"""The traffic that a replica serves."""

from math import exp, hypot, log1p, sqrt
from typing import Annotated, Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.speculation.acceptance.text import Domain, Repetition
from draftwise.core.values import MAX_TOKENS, MeanTokens, NotBoolean, Value

MAX_CONCURRENCY = 65536
Concurrency = Annotated[int, Field(ge=1, le=MAX_CONCURRENCY), NotBoolean]


Deviation = Annotated[float, Field(ge=0, le=MAX_TOKENS), NotBoolean]


class Workload(Value):
    """The traffic on one replica."""

    concurrency: Concurrency = 1
    """Requests in flight on the replica."""
    input_tokens: MeanTokens = 1024.0
    """Mean prompt length."""
    output_tokens: MeanTokens = 512.0
    """Mean output length."""
    total_requests: Annotated[int, Field(ge=1, le=10**9), NotBoolean] | None = None
    """For a finite job, whose last requests drain at a falling batch size.

    Null is a steady load. At an arrival rate, only `/simulate` models the start and the end.
    """
    domain: Domain = "mixed"
    """What the text is about, which moves acceptance. `random` is for prompts of random tokens."""
    temperature: Annotated[float, Field(ge=0, le=5), NotBoolean] = 0.0
    """Sampling temperature."""
    prefix_cache_hit_rate: Annotated[float, Field(ge=0, le=1), NotBoolean] = 0.0
    """The share of prompt tokens that need no prefill."""
    repetition: Repetition = "low"
    """How much of the output repeats earlier text. It drives n-gram and suffix acceptance."""

    request_rate_per_s: Annotated[float, Field(ge=1e-6, le=1e6), NotBoolean] | None = None
    """Arrivals at the replica, in place of `concurrency`."""
    burstiness: Annotated[float, Field(ge=0.01, le=1e6), NotBoolean] = 1.0
    """The gamma shape of the gaps between arrivals: 1 is Poisson, and more is more even."""
    input_tokens_sd: Deviation = 0.0
    """The standard deviation of prompt lengths."""
    output_tokens_sd: Deviation = 0.0
    """The standard deviation of output lengths."""
    shared_prefix_tokens: Annotated[int, Field(ge=0, le=MAX_TOKENS), NotBoolean] = 0
    """The start of the prompt that all requests share. It is prefilled and held in memory once."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.request_rate_per_s and "concurrency" in self.model_fields_set:
            raise InvalidValueError(
                "A load is either a rate or a concurrency.",
                remedy=build_phrase(
                    "Remove {workload.concurrency} or {workload.request_rate_per_s}."
                ),
            )
        if self.shared_prefix_tokens > self.input_tokens:
            raise InvalidValueError(
                "The shared prefix is longer than the mean prompt.",
                remedy=build_phrase(
                    "Count {workload.shared_prefix_tokens} in {workload.input_tokens}."
                ),
            )
        return self

    @model_serializer(mode="wrap")
    def _serialize_one_load_field(self, serialized: SerializerFunctionWrapHandler) -> Any:
        """Omit `concurrency` if a rate is set, so that the output is a valid input."""
        fields = serialized(self)
        if self.request_rate_per_s:
            fields.pop("concurrency", None)
        return fields

    def with_concurrency(self, concurrency: int) -> "Workload":
        return self.model_copy(update={"concurrency": concurrency, "request_rate_per_s": None})

    @property
    def output_spread(self) -> float:
        """The coefficient of variation of output lengths."""
        return self.output_tokens_sd / self.output_tokens

    @property
    def batch(self) -> int:
        """The requests in flight: `concurrency`, capped at `total_requests`."""
        return min(self.concurrency, self.total_requests or self.concurrency)

    @property
    def context_tokens(self) -> float:
        """The mean context over all decode steps, which weights long outputs more."""
        return self.input_tokens + self.output_tokens * (1 + self.output_spread**2) / 2

    @property
    def full_tokens(self) -> float:
        """The mean length of a finished request."""
        return self.input_tokens + self.output_tokens

    @property
    def reserved_tokens(self) -> float:
        """The tokens reserved per request. With long-tailed outputs, the mean context."""
        return max(self.full_tokens, self.context_tokens)

    @property
    def longest_tokens(self) -> float:
        """An estimate of the 99.9th percentile request length, for lognormal lengths."""
        prompt = _compute_lognormal_p999(self.input_tokens, self.input_tokens_sd)
        output = _compute_lognormal_p999(self.output_tokens, self.output_tokens_sd)
        return self.full_tokens + hypot(prompt - self.input_tokens, output - self.output_tokens)

    @property
    def cached_tokens(self) -> float:
        return max(self.input_tokens * self.prefix_cache_hit_rate, self.shared_prefix_tokens)

    @property
    def prefill_tokens(self) -> float:
        return max(1.0, self.input_tokens - self.cached_tokens)

    @property
    def attended_tokens(self) -> float:
        """The prompt length at which `prefill_tokens` cost the mean prompt's attention.

        Attention grows with the square of the length, so a spread raises it.
        """
        hit_share = self.prefix_cache_hit_rate * (self.cached_tokens > self.shared_prefix_tokens)
        spread_pairs = self.input_tokens_sd**2 * (1 - hit_share**2) / 2
        return self.input_tokens + spread_pairs / self.prefill_tokens


def compute_lognormal_sigma(spread: float) -> float:
    """Return sigma of the lognormal distribution whose coefficient of variation is `spread`."""
    return sqrt(log1p(spread**2))


def _compute_lognormal_p999(mean: float, deviation: float) -> float:
    sigma = compute_lognormal_sigma(deviation / mean)
    return mean * exp(3.09 * sigma - sigma**2 / 2)


def list_doubling_loads(max_load: int) -> list[int]:
    """Return the powers of two below `max_load`, and `max_load`."""
    return sorted({max_load, *(2**power for power in range(max_load.bit_length()))})
