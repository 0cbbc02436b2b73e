"""The body and answer of POST /codesign."""

from math import prod
from typing import Annotated, Literal, Self, TypeVar, get_args

from pydantic import Field, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.planning.codesign import DesignParameter, ParameterCount
from draftwise.core.serving.deployment import ParallelSize
from draftwise.core.values import Count, Method, NotBoolean, ResponseWarning, Size, Value
from draftwise.schema.evidence import Evidence
from draftwise.schema.request import FixedAnswerRequest
from draftwise.schema.sweep import MeanLimitMs

MAX_DESIGNS = 4096
MAX_PARAMETER_VALUES = 1024

Item = TypeVar("Item")
DesignValues = Annotated[list[Item], Field(min_length=1, max_length=MAX_PARAMETER_VALUES)]
Metric = Literal["tokens_per_s_per_user", "tokens_per_s_per_gpu"]
METRICS: tuple[Metric, ...] = get_args(Metric)


class DesignSpace(Value):
    """The values of each parameter. Every combination is a design, up to 4,096."""

    kv_heads: DesignValues[Count] | None = None
    """KV heads of the target's attention, which set G."""
    head_dim: DesignValues[Count] | None = None
    """Head sizes of the target's attention."""
    layers: DesignValues[Count] | None = None
    """Depths of the target. Its layer types keep their proportions."""
    experts: DesignValues[Count] | None = None
    """Numbers of routed experts."""
    experts_per_token: DesignValues[Count] | None = None
    """Numbers of experts that a token visits."""
    mtp_layers: DesignValues[Annotated[int, Field(ge=0, le=64), NotBoolean]] | None = None
    """Numbers of MTP modules, one per drafted position. 0 is no MTP head."""
    drafter_layers: DesignValues[Count] | None = None
    """Depths of every drafter that has weights. For MTP, the depth of one module."""
    drafter_vocab_size: DesignValues[Size] | None = None
    """Sizes of their output heads."""
    tensor_parallel: DesignValues[ParallelSize] | None = None
    """GPUs in a replica. Default: the base model's, or more for a design that needs them."""

    @property
    def axes(self) -> dict[DesignParameter, list[int]]:
        """The distinct values of each varied parameter, with the drafter's parameters last."""
        return {
            name: list(dict.fromkeys(values))
            for name in get_args(DesignParameter)
            if (values := getattr(self, name))
        }

    @property
    def design_count(self) -> int:
        return prod(map(len, self.axes.values()))

    @model_validator(mode="after")
    def _check_design_count(self) -> Self:
        if self.design_count > MAX_DESIGNS:
            raise InvalidValueError(
                f"these values make {self.design_count:,} designs, and the limit is"
                f" {MAX_DESIGNS:,}.",
                remedy="Give fewer values, or split them into several requests.",
            )
        return self


class CodesignRequest(FixedAnswerRequest):
    """A `/recommend` body for the base model, and the designs to derive from it.

    A drafter in `drafters` is assumed to be trained for each design.
    """

    design_space: DesignSpace
    """The values to combine."""
    tpot_limit_ms: MeanLimitMs | None = None
    """A limit on the mean time per output token. Frontiers end there, and are compared there."""
    hold_constant: ParameterCount | None = None
    """The base model's count that every design keeps, by its MLP or expert width."""

    @model_validator(mode="after")
    def _reject_unused_inputs(self) -> Self:
        if self.workload.request_rate_per_s:
            raise InvalidValueError(
                "a frontier covers every load.",
                remedy=build_phrase("Remove {workload.request_rate_per_s}."),
            )
        if self.deployment.kv_cache_gib:
            raise InvalidValueError(
                "a logged cache size is of one design.",
                remedy=build_phrase("Remove {deployment.kv_cache_gib}."),
            )
        return self


class FrontierPoint(Value):
    """The choice at one load."""

    concurrency: int
    """Requests in flight. At the highest load, those that do not fit beside the drafter queue."""
    method: Method | Literal["none"]
    """The mechanism."""
    draft_length: int
    """Its D."""
    acceptance_length: float
    """Its AL."""
    acceptance_length_interval: tuple[float, float]
    """The 80% interval of AL, which is wider where no published figure covers the drafter."""
    tokens_per_s_per_user: float
    """The inverse of the time per output token."""
    tokens_per_s_per_gpu: float
    """The replica's output over its GPUs."""


class DesignScore(Value):
    """The two ends of a frontier, by which designs are ranked."""

    tokens_per_s_per_user: float
    """The highest, which is at the lowest load."""
    tokens_per_s_per_gpu: float
    """The highest within `tpot_limit_ms`, interpolated between loads. 0 if no load meets it."""


class Design(Value):
    """One combination of the design space."""

    parameters: dict[DesignParameter, int]
    """The combination."""
    total_parameters: int | None = None
    """Of the target, without its MTP head. Null if it cannot be built."""
    active_parameters: int | None = None
    """Those that one token uses."""
    intermediate_size: int | None = None
    """The width of a routed expert or of the MLP, which `hold_constant` adjusts."""
    tensor_parallel: int | None = None
    """GPUs in its replica."""
    is_pareto_optimal: bool = False
    """It has a point that no design beats in both metrics, or the best score at the limit."""
    error: str | None = None
    """Why it cannot be built or run."""
    score: DesignScore | None = None
    """With the best drafter and D at each load."""
    baseline_score: DesignScore | None = None
    """Without speculation."""
    frontier: list[FrontierPoint] = Field(default_factory=list)
    """Its Pareto frontier within `tpot_limit_ms`, fastest for a user first."""


class ParameterEffect(Value):
    """The effect of one parameter on one metric, with the other parameters equal."""

    best_value: int
    """The value with the highest geometric mean."""
    ratio: float
    """That mean over the worst value's."""
    baseline_ratio: float | None
    """The ratio of the same two values without speculation."""


class Sensitivity(Value):
    """How much one parameter matters. An effect is null if no two of its values can be compared."""

    parameter: DesignParameter
    """Its name."""
    tokens_per_s_per_user: ParameterEffect | None
    """The effect on this score."""
    tokens_per_s_per_gpu: ParameterEffect | None
    """The effect on this score."""


class RankingChange(Value):
    """The largest reversal by speculation of two designs that differ in one parameter."""

    metric: Metric
    """The score that they are ranked by."""
    parameter: DesignParameter
    """The parameter that differs."""
    reversed_pairs: int
    """How many such pairs speculation reverses."""
    baseline_winner: int
    """The index in `designs` of the better one without speculation."""
    winner: int
    """The index of the better one with it."""
    guideline: int
    """The guideline, 1 to 5, for the part of the step in which `winner` gains more."""
    explanation: str
    """The same in words."""


class CodesignAnswer(Value):
    """The serving speed of every design. Model quality is not predicted."""

    summary: str
    """The result in one paragraph."""
    headline: str
    """The best design, in one sentence."""
    warnings: list[ResponseWarning]
    """What to know before acting."""
    sensitivities: list[Sensitivity]
    """One per parameter with several values, by descending effect on tokens/s per GPU."""
    ranking_changes: list[RankingChange]
    """Where speculation changes which design is better."""
    designs: list[Design]
    """Every combination."""
    evidence: Evidence
    """What the timings rest on."""
