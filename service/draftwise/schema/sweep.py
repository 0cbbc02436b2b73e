"""The body and answer of POST /sweep."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.planning.codesign import Parameter
from draftwise.core.serving.deployment import ParallelSize
from draftwise.core.serving.workload import Concurrency
from draftwise.core.values import (
    Count,
    MeanTokens,
    Method,
    Name,
    NotBoolean,
    ResponseWarning,
    Size,
    Value,
)
from draftwise.schema.answer import Baseline, Choice
from draftwise.schema.assessment import Assessment
from draftwise.schema.evidence import Evidence
from draftwise.schema.inputs import GpuInput
from draftwise.schema.launch import Launch
from draftwise.schema.request import RecommendRequest

MAX_LOADS = 128
MAX_VALUES = 16
MAX_PRICES = 128

Item = TypeVar("Item")
Values = Annotated[list[Item], Field(min_length=1, max_length=MAX_VALUES)]
MeanLimitMs = Annotated[float, Field(ge=1e-3, le=1e7), NotBoolean]
Price = Annotated[float, Field(ge=1e-6, le=1e9), NotBoolean]


class Vary(Value):
    """What to vary. The first four are crossed.

    Each of the others is tried alone, at the request's own load.
    """

    concurrency: Annotated[list[Concurrency], Field(min_length=1, max_length=MAX_LOADS)] | None = (
        None
    )
    """Default: those of `weight_by_concurrency`, else doublings from 1 to what memory holds."""
    input_tokens: Values[MeanTokens] | None = None
    """Prompt lengths. Default: the workload's."""
    tensor_parallel: Values[ParallelSize] | None = None
    """Sizes of a replica.

    Default: the deployment's, else the fewest GPUs that hold the highest load stated. With
    `gpu` here, prices, a rate or `ttft_limit_ms`, it is the best of those within a node.
    """
    gpu: Values[GpuInput] | None = None
    """GPUs to compare, in place of the request's own."""
    kv_heads: Values[Count] | None = None
    """KV heads of the target's attention, which set G."""
    head_dim: Values[Count] | None = None
    """Head sizes of the target's attention."""
    experts: Values[Count] | None = None
    """Numbers of routed experts."""
    experts_per_token: Values[Count] | None = None
    """Numbers of experts that a token visits."""
    drafter_layers: Values[Count] | None = None
    """Depths of the best drafter that has weights."""
    drafter_vocab_size: Values[Size] | None = None
    """Sizes of that drafter's output head."""


class SweepRequest(RecommendRequest):
    """A `/recommend` body, and what to vary.

    Here `workload.request_rate_per_s` is the rate of the whole fleet.
    """

    vary: Vary = Vary()
    """The values to try."""
    tpot_limit_ms: MeanLimitMs | None = None
    """A limit on the mean time per output token, to find the highest load that meets it."""
    ttft_limit_ms: MeanLimitMs | None = None
    """The same for the mean time to the first token."""
    gpu_prices_per_hour: Annotated[dict[Name, Price], Field(max_length=MAX_PRICES)] | None = None
    """What you pay for one GPU, by its name, in any one currency."""
    weight_by_concurrency: (
        Annotated[
            dict[Concurrency, Annotated[float, Field(ge=0, le=1e15), NotBoolean]],
            Field(min_length=1, max_length=MAX_LOADS),
        ]
        | None
    ) = None
    """How much of your traffic is served at each concurrency, in any unit.

    Default: every swept load alike.
    """

    @model_validator(mode="before")
    @classmethod
    def _default_to_first_varied_gpu(cls, body: Any) -> Any:
        match body:
            case {"vary": {"gpu": [first, *_]}} if "gpu" not in body:
                return {**body, "gpu": first}
        return body

    @model_validator(mode="after")
    def _require_positive_weight(self) -> Self:
        if self.weight_by_concurrency and not any(self.weight_by_concurrency.values()):
            raise InvalidValueError(
                build_phrase("every weight in {weight_by_concurrency} is 0."),
                remedy="Give some load a weight.",
            )
        return self

    @model_validator(mode="after")
    def _require_one_size_for_logged_cache(self) -> Self:
        if self.deployment.kv_cache_gib and len(set(self.vary.tensor_parallel or ())) > 1:
            raise InvalidValueError(
                build_phrase(
                    "{deployment.kv_cache_gib} was logged at one size, and several are varied."
                ),
                remedy=build_phrase("Remove it, or give {vary.tensor_parallel} one value."),
            )
        return self

    @property
    def compares_fleets(self) -> bool:
        """Whether the request sizes a fleet, and does not only evaluate one replica."""
        rate = self.workload.request_rate_per_s
        return bool(self.vary.gpu or self.gpu_prices_per_hour or rate or self.ttft_limit_ms)

    @property
    def chooses_size(self) -> bool:
        requested = self.vary.tensor_parallel or self.deployment.tensor_parallel
        return self.compares_fleets and not requested

    @property
    def seeks_limit(self) -> bool:
        return self.compares_fleets or bool(self.tpot_limit_ms)

    @property
    def requested_concurrencies(self) -> list[int]:
        return sorted({*(self.vary.concurrency or ()), *(self.weight_by_concurrency or ())})


class LoadPoint(Value):
    """One load."""

    concurrency: int
    """Requests in flight."""
    baseline: Baseline
    """Without speculation."""
    best: Choice
    """What `/recommend` would choose here."""
    current: Choice | None = None
    """With a `command`: its drafter here. Null where it drafts nothing or cannot be priced."""
    recommended: Choice | None = None
    """With a `command`: the setting for the range here, which is `current` if that is optimal and
    else that of `plan`. Null where its schedule drafts nothing.
    """


class Tier(Value):
    """One step of a schedule."""

    max_concurrency: int
    """The largest batch of this tier. It starts above the tier before."""
    draft_length: int
    """Its D. At 0 the drafter is still loaded and still runs, which is priced."""


class Plan(Value):
    """One drafter for the whole range of loads.

    Its speedups are weighted geometric means over that range.
    """

    method: Method | Literal["none"]
    """The mechanism, or `none` where no available drafter gains 3% over the range."""
    checkpoint: str | None
    """Its weights."""
    draft_length: int
    """Its best fixed D."""
    speedup: float
    """With that fixed D."""
    schedule: list[Tier]
    """Its best D by batch size, which never rises.

    Empty where the engine has no schedule for it.
    """
    schedule_speedup: float | None
    """With that schedule."""
    schedule_recommended: bool
    """The schedule clearly beats the fixed D."""
    explanation: str
    """Why."""
    launch: Launch | None
    """The command for the fixed D."""
    schedule_launch: Launch | None
    """The command for the schedule, in the engine's own syntax."""


class Series(Value):
    """One GPU, size of replica and prompt length, across loads."""

    gpu: str
    """The GPU's name."""
    tensor_parallel: int
    """GPUs in the replica."""
    input_tokens: float
    """Mean prompt length."""
    points: list[LoadPoint]
    """By rising concurrency."""
    stops_paying_at_concurrency: int | None
    """The load from which no drafter gains 3%, up to the highest swept.

    Null if one still does there.
    """
    plan: Plan
    """What to deploy if the load moves over this range."""
    assessment: Assessment | None = None
    """With a `command`: how it compares with `plan` over the range. If `optimal`, keep it."""
    current_speedup: float | None = None
    """With a `command`: its speedup over the range, averaged as that of `plan` is."""


class OperatingPoint(Value):
    """One way to run a replica."""

    gpu: str
    """The GPU's name."""
    tensor_parallel: int
    """GPUs in the replica."""
    replicas: int | None
    """In `at_limit` at an arrival rate, the fewest replicas that share it within the limits."""
    concurrency: int
    """Running requests on one replica, without those that queue. At a rate, their mean."""
    method: Method | Literal["none"]
    """The mechanism."""
    checkpoint: str | None
    """Its weights."""
    draft_length: int
    """Its D."""
    tpot_ms: float
    """Time per output token."""
    ttft_ms: float
    """Time to the first token."""
    tokens_per_s_per_user: float
    """The inverse of that."""
    tokens_per_s_per_gpu: float
    """The replica's output over its GPUs."""
    cost_per_million_output_tokens: float | None
    """At your price, with the prompts' prefill and any idle time. Null without a price."""


class AtLimit(Value):
    """The loads that serve most per GPU within the limits, across sizes of replica."""

    baseline: OperatingPoint | None
    """Without speculation. Null if no load meets the limit."""
    speculative: OperatingPoint | None
    """With the best drafter, or none where none helps. Null if no load meets the limit."""
    gpus_saved: float | None
    """How many more GPUs the baseline needs to match the output of one speculative replica."""
    gpus_saved_share: float | None
    """The share of a baseline fleet that speculation frees, at the same output."""
    replicas: int | None = None
    """Of `speculative`. Null without an arrival rate."""
    cost_per_million_output_tokens: float | None = None
    """Of `speculative`. Null without a price."""
    launch: Launch | None = None
    """The command for one replica of `speculative`."""


class Frontier(Value):
    """The trade between speed for a user and output per GPU, for one GPU and prompt length, across
    sizes of replica.
    """

    gpu: str
    """The GPU's name."""
    input_tokens: float
    """Mean prompt length."""
    baseline: list[OperatingPoint]
    """The Pareto frontier without speculation, fastest for a user first."""
    speculative: list[OperatingPoint]
    """The same with every drafter that can be deployed, or none."""
    at_limit: AtLimit | None
    """Null without a limit, a rate, prices or varied GPUs."""


class Variant(Value):
    """The answer with one part of the architecture changed. Only a drafter's size moves AL."""

    parameter: Parameter | None
    """What was changed. Null for the unchanged design, which comes first."""
    value: int | None
    """Its new value."""
    total_parameters: int
    """Of the target."""
    group_size: int | None
    """G as one GPU sees it."""
    baseline: Baseline | None
    """Without speculation. Null if this design does not fit the same GPUs."""
    best: Choice | None
    """The same drafter at its best D, whether or not it is available or worth deploying."""
    required_acceptance_length: float | None
    """For a change to the drafter: the AL that it must keep, at this D, to match the unchanged one.
    """


class SweepAnswer(Value):
    """How the answer moves with load and design."""

    summary: str
    """The first frontier's `at_limit` in one paragraph, or else the first series."""
    headline: str
    """The same in one short sentence."""
    warnings: list[ResponseWarning]
    """What to know before acting."""
    series: list[Series]
    """One for each prompt length, GPU and size of replica."""
    frontiers: list[Frontier]
    """One for each prompt length and GPU. The cheapest is first, or else that with most output."""
    start_error: str | None = None
    """Why the engine would not start any of the set-ups. Null if it would start one."""
    variants: list[Variant]
    """Empty unless the architecture is varied."""
    evidence: Evidence
    """What the timings of the first frontier's GPU rest on."""
