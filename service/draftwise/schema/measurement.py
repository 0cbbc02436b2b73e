"""The metrics of one benchmark run."""

from typing import Annotated

from pydantic import Field, field_validator

from draftwise.core.engines.version import EngineVersion
from draftwise.core.speculation.acceptance.explicit import LengthByDraftLength, check_lengths
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.values import (
    MAX_DRAFT_LENGTH,
    Count,
    DraftLength,
    Engine,
    Method,
    NotBoolean,
    Value,
)

Milliseconds = Annotated[float, Field(ge=1e-3, le=1e7), NotBoolean]
AcceptanceLength = Annotated[float, Field(ge=1, le=1 + MAX_DRAFT_LENGTH), NotBoolean]
Share = Annotated[float, Field(ge=0, le=1), NotBoolean]
Mean = Annotated[float, Field(gt=0, le=1e9), NotBoolean]


class RunMetrics(Value):
    """What a run measured."""

    tpot_ms: Milliseconds | None = None
    """Mean time per output token. Not the inter-token latency, which is about one step."""
    output_tokens_per_s: Annotated[float, Field(ge=1e-3, le=1e9), NotBoolean] | None = None
    """For the whole replica."""
    acceptance_length: AcceptanceLength | None = None
    """AL: tokens emitted a step, the target's own included."""
    per_position: (
        Annotated[tuple[Share, ...], Field(min_length=1, max_length=MAX_DRAFT_LENGTH)] | None
    ) = None
    """The share of steps in which the first, second, … draft passed: unconditional, as vLLM reports
    it.
    """
    length_by_draft_length: LengthByDraftLength | None = None
    """AL at the run's D and at others, as `POST /replay` gives it. It replaces the two above."""
    steps: Annotated[int, Field(ge=1, le=10**15), NotBoolean] | None = None
    """Speculative steps behind the acceptance, summed over requests.

    The more, the more it is trusted.
    """

    @field_validator("length_by_draft_length")
    @classmethod
    def _check_lengths(cls, lengths: dict[int, float] | None) -> dict[int, float] | None:
        if lengths is not None:
            check_lengths(lengths)
        return lengths


class Measurement(RunMetrics):
    """A run's metrics, and the settings that its reports show."""

    ttft_ms: Milliseconds | None = None
    """Mean time to the first token."""
    acceptance_by_domain: dict[Domain, AcceptanceLength] = Field(default_factory=dict)
    """AL for each category of SPEED-Bench, where the report has them."""
    forced_acceptance: bool = False
    """Whether the engine was told what to accept.

    Such a run shows the cost of a step, but nothing of the drafter.
    """
    random_prompts: bool = False
    """Whether a report shows random or synthetic prompts.

    The observation's domain is then `random`, and its acceptance is not used for any other domain.
    """
    engine: Engine | None = None
    """The engine that the report shows to have run, where it does."""
    tensor_parallel: Count | None = None
    """The tensor parallel size that the report states."""
    engine_version: EngineVersion | None = None
    """The release that the report names."""
    kv_cache_gib: Annotated[float, Field(gt=0, le=1e5)] | None = None
    """One GPU's pool in this run, from the start-up log."""
    kv_cache_tokens: Annotated[int, Field(ge=1)] | None = None
    """The tokens that the log says it holds."""
    settings: dict[str, bool | str] = Field(default_factory=dict)
    """The `deployment` fields, such as `enforce_eager`, that the start-up log shows changed."""
    kv_cache_usage: Share | None = None
    """The share of it in use when the most requests were in flight."""
    waiting_requests: Annotated[float, Field(ge=0)] | None = None
    """The number of waiting requests at that time."""
    method: Method | None = None
    """The mechanism that the report names."""
    draft_length: DraftLength | None = None
    """The D that the report states or implies."""
    concurrency: Mean | None = None
    """The requests in flight that the report states."""
    input_tokens: Mean | None = None
    """The mean prompt length in the report."""
    output_tokens: Mean | None = None
    """The mean output length in the report."""
    formats: tuple[str, ...] = ()
    """The kinds of report that were read."""
    notes: tuple[str, ...] = ()
    """Conventions and conversions that were applied in reading them."""

    @property
    def is_empty(self) -> bool:
        metrics = self.tpot_ms, self.output_tokens_per_s, self.acceptance_length
        return not (any(metrics) or self.is_logged)

    @property
    def is_logged(self) -> bool:
        """Whether it has the engine version or the KV cache size from a startup log."""
        return bool(self.engine_version or self.kv_cache_gib)
